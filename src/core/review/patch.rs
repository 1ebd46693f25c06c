//! One file's part of a patch, in the form that `git apply` takes.

use std::collections::VecDeque;

use super::{
    DiffOptions,
    binary::{Literal, blob_id},
    chunks::Chunks,
    hunks::Hunks,
    unified::Unified,
};
use crate::{
    Attr, Error, ErrorKind, Kind, Result, WorkspacePath,
    file_format::{HEAD, MAX_TEXT, has_byte_lines},
    quote,
    storage::CHUNK,
    tree::View,
};

/// A piece of a patch ends once it has about this many bytes.
pub(super) const PIECE: usize = 256 << 10;
/// The largest file that a binary patch carries.
const MAX_BINARY: u64 = 1 << 30;

/// A file or a symlink on one side.
#[derive(Clone)]
pub(super) struct FileSide {
    pub path: WorkspacePath,
    pub attr: Attr,
}

impl FileSide {
    /// Returns the mode as git writes it. git keeps no permission but the owner's right to execute.
    fn mode(&self) -> &'static str {
        match self.attr.kind {
            Kind::Symlink => "120000",
            _ if self.attr.mode & 0o100 == 0 => "100644",
            _ => "100755",
        }
    }

    fn name(&self, prefix: &str) -> String {
        quote(&[prefix.as_bytes(), self.path.relative()].concat()).into_owned()
    }
}

/// The old and the new side. `None` where the file is not there.
pub(super) type FileSides<'a> = [Option<&'a FileSide>; 2];

enum PatchPart {
    Text(String),
    Unified(Box<Unified>),
    Literal(Box<Literal>),
}

/// What is left to write of a file's patch.
#[derive(Default)]
pub(super) struct Patch {
    parts: VecDeque<PatchPart>,
    pub added: u64,
    pub removed: u64,
    pub is_binary: bool,
}

/// Returns the lines about modes and names that follow `diff --git`.
fn extended_header([old, new]: FileSides<'_>, is_same: bool) -> String {
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(new)) => return format!("new file mode {}\n", new.mode()),
        (Some(old), None) => return format!("deleted file mode {}\n", old.mode()),
        (None, None) => return String::new(),
    };
    let mut header = String::new();
    if old.mode() != new.mode() {
        header += &format!("old mode {}\nnew mode {}\n", old.mode(), new.mode());
    }
    if old.path != new.path {
        header += if is_same { "similarity index 100%\n" } else { "" };
        header += &format!("rename from {}\nrename to {}\n", old.name(""), new.name(""));
    }
    header
}

fn labels([old, new]: FileSides<'_>) -> [String; 2] {
    [(old, "a/"), (new, "b/")]
        .map(|(end, prefix)| end.map_or("/dev/null".into(), |it| it.name(prefix)))
}

async fn open(sides: FileSides<'_>, views: [View<'_>; 2]) -> Result<[Chunks; 2]> {
    let mut contents = [Chunks::default(), Chunks::default()];
    for (side, end) in sides.into_iter().enumerate() {
        let Some(FileSide { path, attr }) = end else { continue };
        // Of a large file only the start is needed, unless it turns out to be text.
        let len = if attr.size <= CHUNK { CHUNK } else { HEAD as u64 };
        contents[side] = Chunks::open(views[side], *attr, len).await.map_err(|it| it.at(path))?;
    }
    Ok(contents)
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Adds the change between two sides of one kind, and counts its lines. `is_same` says that
    /// their content is equal, so that it is not read.
    pub async fn add(
        &mut self,
        sides: FileSides<'_>,
        views: [View<'_>; 2],
        is_same: bool,
        options: DiffOptions,
    ) -> Result<()> {
        let [old, new] = sides;
        let (Some(from), Some(to)) = (old.or(new), new.or(old)) else { return Ok(()) };
        let header = extended_header(sides, is_same);
        if is_same && header.is_empty() {
            return Ok(());
        }
        let names = format!("diff --git {} {}\n", from.name("a/"), to.name("b/"));
        self.parts.push_back(PatchPart::Text(names + &header));
        if is_same {
            return Ok(());
        }
        match self.add_content(sides, views, options).await {
            // If the source no longer has the content, the patch still names the file with its
            // sizes.
            Err(error) if error.kind() == ErrorKind::SourceChanged && !options.binary => {
                self.add_sizes(sides);
                Ok(())
            }
            outcome => outcome.map_err(|error| error.at(&to.path)),
        }
    }

    async fn add_content(
        &mut self,
        sides: FileSides<'_>,
        views: [View<'_>; 2],
        options: DiffOptions,
    ) -> Result<()> {
        if !options.binary && sides.iter().flatten().any(|end| end.attr.size > MAX_TEXT) {
            self.add_sizes(sides);
            return Ok(());
        }
        let mut contents = open(sides, views).await?;
        if contents.iter().all(|it| it.size <= MAX_TEXT && has_byte_lines(it.head())) {
            let hunks = Hunks::between(&mut contents, views).await?;
            self.add_hunks(sides, contents, hunks, options.context);
        } else if options.binary {
            self.add_literals(sides, contents, views).await?;
        } else {
            self.add_sizes(sides);
        }
        Ok(())
    }

    fn add_hunks(&mut self, sides: FileSides<'_>, texts: [Chunks; 2], hunks: Hunks, context: u32) {
        if hunks.all.is_empty() {
            return;
        }
        self.added += hunks.added();
        self.removed += hunks.removed();
        // The tab tells patch(1) where a name with a space ends.
        let [old, new] = labels(sides).map(|it| if it.contains(' ') { it + "\t" } else { it });
        self.parts.push_back(PatchPart::Text(format!("--- {old}\n+++ {new}\n")));
        self.parts.push_back(PatchPart::Unified(Box::new(Unified::new(texts, hunks, context))));
    }

    fn add_sizes(&mut self, sides: FileSides<'_>) {
        self.is_binary = true;
        let [old, new] = labels(sides);
        let [before, after] = sides.map(|end| end.map_or(0, |it| it.attr.size));
        // With an index line and this wording, `git apply` refuses the patch. Otherwise it would
        // skip the file.
        self.parts.push_back(PatchPart::Text(format!(
            "index 0000000..0000000\n\
             Binary files {old} ({before} bytes) and {new} ({after} bytes) differ\n"
        )));
    }

    async fn add_literals(
        &mut self,
        sides: FileSides<'_>,
        mut contents: [Chunks; 2],
        views: [View<'_>; 2],
    ) -> Result<()> {
        if contents.iter().any(|it| it.size > MAX_BINARY) {
            let message = "a patch cannot carry over 1 GiB; leave it out";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.is_binary = true;
        let mut ids = ["0".repeat(40), "0".repeat(40)];
        for (side, content) in contents.iter_mut().enumerate() {
            if sides[side].is_some() {
                ids[side] = blob_id(content, views[side]).await?;
            }
        }
        self.parts.push_back(PatchPart::Text(format!(
            "index {}..{}\nGIT binary patch\n",
            ids[0], ids[1]
        )));
        // The new content comes first, and then the old for reversing the patch.
        for (side, content) in contents.into_iter().enumerate().rev() {
            self.parts.push_back(PatchPart::Literal(Box::new(Literal::new(content, side))));
        }
        Ok(())
    }

    /// Returns the next piece, which is empty at the end.
    pub async fn next_piece(&mut self, views: [View<'_>; 2]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        while out.len() < PIECE
            && let Some(part) = self.parts.front_mut()
        {
            let is_done = match part {
                PatchPart::Text(text) => {
                    out.extend_from_slice(text.as_bytes());
                    true
                }
                PatchPart::Unified(hunks) => hunks.write(views, &mut out).await?,
                PatchPart::Literal(literal) => literal.write(views, &mut out).await?,
            };
            if is_done {
                self.parts.pop_front();
            }
        }
        Ok(out)
    }
}
