//! Copies files out of a workspace, with no mount.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    IfOpen,
    apply::folder_target,
    tasks::{Writer, temp_files},
};
use crate::{
    Conflict, ConflictKind, Error, ErrorKind, Ino, IntoPath, Kind, Pinning, Progress, Result,
    Source, Workspace, WorkspacePath, boxed,
    index::IndexEntry,
    merge::{Database, Incoming, MergeMode},
    probe::SourceProbe,
    sqlite,
    tree::{Body, LastSymlink, Leaf, View},
};

/// How a file that the workspace has not changed is written out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// It shares the original's blocks where the disk can, and is else copied.
    #[default]
    Reflink,
    /// It is copied.
    Copy,
    /// It becomes a symlink to the original, so that writing to it changes the source.
    Symlink,
}

/// How [`Workspace::pull`] writes.
#[derive(Clone, Debug, Default)]
pub struct PullOptions {
    /// How files that the workspace has not changed are written.
    pub strategy: Strategy,
    /// Whether files that are there with different content are replaced. By default they fail the
    /// whole call.
    pub overwrite: bool,
    /// Counts the bytes that are written.
    pub progress: Progress,
}

/// What was copied in or out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transferred {
    /// The number of nodes that are not directories.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of them share their blocks with the original.
    pub reflinked: u64,
}

/// Returns whether the source's own file has the content that the workspace shows for an entry.
async fn is_in_source(view: View<'_>, entry: &IndexEntry) -> Result<bool> {
    if entry.is_following() {
        return Ok(true);
    }
    if entry.root.pinning == Pinning::Frozen || view.index.is_private(entry)? {
        return Ok(false);
    }
    let now = view.index.source(entry)?.stat(&entry.path()).await;
    Ok(now.is_ok_and(|now| now.version == entry.meta().version))
}

/// Returns a node and everything under it, as additions at `to`.
async fn gather(
    reader: &Workspace,
    view: View<'_>,
    top: Ino,
    to: WorkspacePath,
    strategy: Strategy,
) -> Result<Vec<Incoming>> {
    let from = view.path(top).ok_or(ErrorKind::Stale)?;
    let mut pending = vec![(from.clone(), top)];
    let mut all = Vec::new();
    while let Some((path, ino)) = pending.pop() {
        let mut leaf = view.fresh_leaf(ino).await?;
        if leaf.is_dir() {
            let dir =
                view.with_listings(|| view.dir(ino)).await.map_err(|error| error.at(&path))?;
            pending.extend(view.shown(&dir, &path).map(|(path, link)| (path, link.ino)));
        } else if let Some(found) = view.followed(ino)?.filter(|found| found.root.mutable) {
            // The copy may be edited and pushed back.
            view.index.note_read(&found, found.meta().version);
            let address = view.index.source(&found)?.address(&found.path());
            let is_plain = address.starts_with(b"/") && leaf.meta.mode == found.meta().mode;
            if strategy == Strategy::Symlink && is_plain && is_in_source(view, &found).await? {
                leaf = Leaf { body: Body::Symlink(address.into()), ..leaf }.with_mode(0o777);
            }
        }
        if leaf.kind() == Kind::File {
            reader.note_read(ino, || Some(path.clone()));
        }
        let below = path.strip_prefix(&from).ok_or(ErrorKind::Stale)?;
        all.push(Incoming::new(to.append(&below), None, Some(leaf)));
    }
    Ok(all)
}

/// If `main` is a database, returns its companions that hold data, and their paths beside `to`.
async fn companions(
    view: View<'_>,
    main: Ino,
    to: &WorkspacePath,
) -> Result<Vec<(Ino, WorkspacePath)>> {
    let path = view.path(main).ok_or(ErrorKind::Stale)?;
    let mut found = Vec::new();
    let Some((own, copies)) = sqlite::find(&[view], &path).await?.zip(sqlite::files_of(to)) else {
        return Ok(found);
    };
    for position in [sqlite::WAL, sqlite::JOURNAL] {
        if let Some(leaf) = view.leaf_at(&own[position]).await?
            && !view.rules.hides(&own[position], false)
            && !sqlite::is_blank(view.index, &leaf, position).await?
        {
            found.push((leaf.ino, copies[position].clone()));
        }
    }
    Ok(found)
}

impl Workspace {
    /// Copies the file or directory at `path` to the path `to` of `folder`, with modes and times.
    /// A directory that is there keeps its other files. Each file appears whole or not at all.
    /// A SQLite database is copied with its log, and one that is [open](IfOpen) is not replaced.
    pub async fn pull(
        &self,
        path: impl IntoPath,
        folder: Arc<dyn Source>,
        to: impl IntoPath,
        options: &PullOptions,
    ) -> Result<Transferred> {
        self.pull_with(path, folder, to, options, IfOpen::Refuse).await
    }

    /// Like [`Self::pull`], with a choice about files that are open.
    pub async fn pull_with(
        &self,
        path: impl IntoPath,
        folder: Arc<dyn Source>,
        to: impl IntoPath,
        options: &PullOptions,
        if_open: IfOpen,
    ) -> Result<Transferred> {
        self.pull_path(path.into_path()?, folder, to.into_path()?, options, if_open).await
    }

    #[boxed]
    async fn pull_path(
        &self,
        path: WorkspacePath,
        folder: Arc<dyn Source>,
        to: WorkspacePath,
        options: &PullOptions,
        if_open: IfOpen,
    ) -> Result<Transferred> {
        if options.overwrite && options.strategy == Strategy::Symlink {
            let message = "a link never replaces a file, which might be its own original; \
                           use an empty folder";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.flush_all().await?;
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let top = view.resolve(&path, LastSymlink::Keep).await.map_err(|error| error.at(&path))?;
        let mut incoming = gather(self, view, top, to.clone(), options.strategy).await?;
        for (ino, to) in companions(view, top, &to).await? {
            incoming.extend(gather(self, view, ino, to, options.strategy).await?);
        }
        let targets = folder_target(&state, folder.clone()).await?;
        let mut writer = Writer::new(
            SourceProbe { index: &state.index, targets: &targets },
            &options.progress,
            false,
            if_open,
        );
        writer.reflinks = options.strategy == Strategy::Reflink;
        let databases = Database::candidates(&state.index, &incoming);
        let merge_mode = MergeMode::Pull;
        let plan = writer.plan(&mut incoming, databases, merge_mode, options.overwrite).await?;
        if let Some(planned) = plan.conflicts.first() {
            let path = planned.path.clone();
            let kind = planned.kind;
            let (kind, why) = match kind {
                ConflictKind::BothAdded => {
                    (ErrorKind::Exists, "it exists with other content".into())
                }
                _ => (
                    ErrorKind::Invalid,
                    Conflict { path, kind, with: None, has_markers: false }.to_string(),
                ),
            };
            let address = folder.address(&planned.path);
            let message =
                format!("nothing was written, because of {}: {why}", crate::quote(&address));
            return Err(Error::new(kind, message));
        }
        let tasks = writer.tasks(&plan).await?;
        let written = async {
            let reflinked = writer.stage(&tasks).await?;
            writer.install(&tasks).await.map(|()| reflinked)
        };
        let reflinked = match written.await {
            Ok(reflinked) => reflinked,
            Err(error) => {
                let _ = writer.discard(&temp_files(&tasks)).await;
                return Err(error);
            }
        };
        let files =
            tasks.iter().filter_map(|task| task.after.as_ref()).filter(|leaf| !leaf.is_dir());
        let size = |leaf: &Leaf| {
            if leaf.kind() == Kind::File {
                leaf.content(&state.index).map_or(0, |it| it.size)
            } else {
                0
            }
        };
        Ok(Transferred {
            files: files.clone().count() as u64,
            bytes: files.map(size).sum(),
            reflinked,
        })
    }

    /// Copies the whole workspace into `folder`. See [`Self::pull`].
    pub async fn materialize(
        &self,
        folder: Arc<dyn Source>,
        options: &PullOptions,
    ) -> Result<Transferred> {
        self.pull("/", folder, "/", options).await
    }
}
