//! Requests that show changes file by file: in their formats, as hunks, and for the review page.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use sandfs_core::{
    ChangeSet, Changes, Error, ErrorKind, FileChange, Hunk, Kind, Result, Scope, binary_media_type,
};
use sandfs_formats::{Image, RichFile, RichOptions};
use sandfs_sources::commits_with_subjects;

use crate::{
    api::*,
    host::{Session, session::not_open},
};

/// A batch of a rich diff ends once it has this many files, or this many rows and lines.
const BATCH_FILES: usize = 100;
const BATCH_ITEMS: usize = 10_000;
/// The most bytes of patches that a list of hunks may have.
const MAX_HUNK_BYTES: usize = 256 << 20;
/// The size of the largest text and of the largest picture that a [`FileView`] has.
const MAX_VIEWED_TEXT: u64 = 8 << 20;
const MAX_VIEWED_IMAGE: u64 = 24 << 20;
/// The key of the annotation with a workspace's comments. The number is that of the format.
const COMMENTS: &str = "review-comments-1";

/// A rich diff that a client has begun to read.
pub(in crate::host) struct OpenRichDiff {
    changes: ChangeSet,
    options: RichOptions,
    next: usize,
}

/// Returns the two sides of a file as pictures, if a browser can show them.
async fn images(
    changes: &ChangeSet,
    position: usize,
    is_picture: bool,
) -> Result<[Option<Image>; 2]> {
    let file = changes.file(position);
    let is_svg = file.change.path.as_bytes().to_ascii_lowercase().ends_with(b".svg");
    let fits = [file.old, file.new]
        .iter()
        .flatten()
        .all(|it| it.kind == Kind::File && it.size <= MAX_VIEWED_IMAGE);
    if !fits || !(is_picture || is_svg) {
        return Ok([None, None]);
    }
    Ok(changes.read(position, MAX_VIEWED_IMAGE).await?.map(|bytes| {
        let bytes = bytes?;
        let media_type = if is_svg { "image/svg+xml" } else { binary_media_type(&bytes)? };
        Some(Image::new(media_type, BASE64_STANDARD.encode(bytes)))
    }))
}

impl Session {
    async fn change_set(&mut self, of: ChangesOf) -> Result<ChangeSet> {
        match of {
            ChangesOf::Workspace(query) => {
                let (workspace, query) = self.resolve_query(query).await?;
                workspace.change_set(&query).await
            }
            ChangesOf::Merge { name, other, mut options } => {
                let other = self.workspace(&other).await?;
                options.paths = other.unaliased(options.paths).await?;
                self.workspace(&name).await?.incoming_change_set(&other, &options).await
            }
            ChangesOf::Conflict { name, path } => {
                self.workspace(&name).await?.conflict_change_set(&path).await
            }
        }
    }
}

impl Handles<BeginRichDiff> for Session {
    async fn handle(&mut self, BeginRichDiff { of, options }: BeginRichDiff) -> Result<Changes> {
        let changes = self.change_set(of).await?;
        let listed = changes.changes().clone();
        self.open.rich_diff = Some(OpenRichDiff { changes, options, next: 0 });
        Ok(listed)
    }
}

impl Handles<ContinueRichDiff> for Session {
    async fn handle(&mut self, _: ContinueRichDiff) -> Result<Vec<RichFile>> {
        let mut diff = self.open.rich_diff.take().ok_or_else(|| not_open("rich diff"))?;
        let mut files = Vec::new();
        let mut items = 0;
        while diff.next < diff.changes.files().len()
            && files.len() < BATCH_FILES
            && items < BATCH_ITEMS
        {
            let file = self.host.formats.compare(&diff.changes, diff.next, diff.options).await?;
            items +=
                file.diff.sections.iter().map(|it| it.lines.len() + it.rows.len()).sum::<usize>();
            files.push(file);
            diff.next += 1;
        }
        if !files.is_empty() {
            self.open.rich_diff = Some(diff);
        }
        Ok(files)
    }
}

impl Handles<ListFiles> for Session {
    async fn handle(&mut self, ListFiles { of }: ListFiles) -> Result<Vec<FileChange>> {
        Ok(self.change_set(of).await?.files().cloned().collect())
    }
}

impl Handles<ListHunks> for Session {
    async fn handle(&mut self, ListHunks { of }: ListHunks) -> Result<Vec<Hunk>> {
        let changes = self.change_set(of).await?;
        let mut all = Vec::new();
        let mut bytes = 0;
        for position in 0..changes.files().len() {
            let hunks = changes.hunks(position).await?;
            bytes += hunks.iter().map(|hunk| hunk.patch.len()).sum::<usize>();
            if bytes > MAX_HUNK_BYTES {
                let message = "the hunks take over 256 MiB; name fewer paths";
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            all.extend(hunks);
        }
        Ok(all)
    }
}

impl Handles<ViewFile> for Session {
    async fn handle(&mut self, ViewFile { of, path, options }: ViewFile) -> Result<FileView> {
        let changes = self.change_set(of).await?;
        let position = changes.files().position(|file| file.change.path == path);
        let unchanged = || Error::new(ErrorKind::NotFound, "it has no change any more").at(&path);
        let position = position.ok_or_else(unchanged)?;
        let rich = self.host.formats.compare(&changes, position, options).await?;
        let fits =
            [rich.file.old, rich.file.new].iter().flatten().all(|it| it.size <= MAX_VIEWED_TEXT);
        let lines = if fits { changes.lines(position).await? } else { None };
        let is_picture = rich.diff.format.as_deref() == Some("image");
        Ok(FileView { images: images(&changes, position, is_picture).await?, lines, rich })
    }
}

impl Handles<SurveyWork> for Session {
    async fn handle(&mut self, SurveyWork { name }: SurveyWork) -> Result<Survey> {
        let workspace = self.workspace(&name).await?;
        // If a source cannot be read now, the conflicts stay as they are.
        let _ = workspace.drop_obsolete_conflicts().await;
        let query = Query { name, scope: Scope::Reviewable, ..Query::default() };
        let changes = self.change_set(ChangesOf::Workspace(query)).await?;
        // A repository that git cannot read must not keep the files from being reviewed.
        let (commits, subjects) = match changes.changes().in_git {
            0 => Default::default(),
            _ => commits_with_subjects(&workspace, &self.host.sources.opener)
                .await
                .unwrap_or_default(),
        };
        Ok(Survey {
            files: changes.files().cloned().collect(),
            ignored: changes.changes().ignored,
            conflicts: workspace.conflicts()?,
            commits,
            subjects,
        })
    }
}

impl Handles<ReadActivity> for Session {
    async fn handle(&mut self, ReadActivity { name }: ReadActivity) -> Result<Activity> {
        let workspace = self.workspace(&name).await?;
        let last_command = self.host.sandboxes.last_command(&workspace).await?;
        Ok(Activity { revision: workspace.revision(), last_command })
    }
}

impl Handles<ReadComments> for Session {
    async fn handle(&mut self, ReadComments { name }: ReadComments) -> Result<Option<Bytes>> {
        self.workspace(&name).await?.annotation(COMMENTS)
    }
}

impl Handles<SaveComments> for Session {
    async fn handle(&mut self, SaveComments { name, json }: SaveComments) -> Result<()> {
        self.workspace(&name).await?.annotate(COMMENTS, json).await
    }
}
