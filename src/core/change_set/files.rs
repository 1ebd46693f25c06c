//! Groups changed paths into files, and reads their two sides.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{HunkId, LineDiff, Pick};
use crate::{
    Change, ChangeKind, Kind, Result, WorkspacePath, blocking,
    error::if_readable,
    file_format::{HEAD, MAX_TEXT, has_byte_lines},
    index::Index,
    merge::Incoming,
    sqlite::{self, Image},
    tree::{Body, Leaf, View},
};

/// One side of a changed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Its type.
    pub kind: Kind,
    /// Its permission bits.
    pub mode: u32,
    /// The size of a file. For a database this includes its log.
    pub size: u64,
    /// A number that changes when its content does.
    pub version: u64,
}

/// One changed file of a [`ChangeSet`](super::ChangeSet).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// The change. The old path of a rename has no entry of its own.
    pub change: Change,
    /// The id that picks the whole change. Each later write to the file gives it another.
    pub id: HunkId,
    /// The old side, if there is one.
    pub old: Option<FileInfo>,
    /// The new side, if there is one.
    pub new: Option<FileInfo>,
}

impl FileChange {
    /// Returns the pick of the whole change.
    pub fn pick(&self) -> Pick {
        Pick::new(self.change.path.clone(), self.id)
    }

    /// Returns whether only the content changes. Any other change is picked whole, so that no
    /// rename or new mode comes along with a hunk unseen.
    pub(super) fn is_edit(&self) -> bool {
        let sides = self.old.zip(self.new);
        self.change.renamed_from.is_none()
            && sides.is_some_and(|(old, new)| {
                (old.kind, new.kind, old.mode) == (Kind::File, Kind::File, new.mode)
            })
    }
}

/// A changed file with its content.
pub(super) struct ChangedFile {
    pub summary: FileChange,
    /// The old and the new side.
    pub leaves: [Option<Leaf>; 2],
    /// For a database, the write-ahead log of each side.
    logs: [Option<Leaf>; 2],
    /// The changed paths that it stands for.
    pub paths: Vec<WorkspacePath>,
}

/// Reads up to `len` bytes of a leaf's start, with the commits of `log` if it is a database.
pub(super) async fn read(
    index: &Index,
    leaf: &Leaf,
    log: Option<&Leaf>,
    len: u64,
) -> Result<Option<Bytes>> {
    let _guard = index.storage.epoch.enter();
    Ok(match (&leaf.body, log) {
        (Body::Symlink(target), _) => Some(Bytes::copy_from_slice(target)),
        _ if leaf.kind() != Kind::File => None,
        (_, Some(log)) if log.kind() == Kind::File && len > HEAD as u64 => {
            let main = leaf.content(index)?.into_owned();
            let image = Image::new(index, main, log.content(index)?.into_owned()).await?;
            Some(image.read(index, len).await?.into())
        }
        _ => Some(leaf.content(index)?.read(index, 0, len).await?),
    })
}

impl ChangedFile {
    pub fn new(
        indexes: [&Index; 2],
        change: Change,
        leaves: [Option<Leaf>; 2],
        logs: [Option<Leaf>; 2],
    ) -> Self {
        let [old, new] = [0, 1].map(|side| {
            let size = |leaf: &Leaf| leaf.content(indexes[side]).map_or(0, |content| content.size);
            let leaf = leaves[side].as_ref()?;
            let size = size(leaf) + logs[side].as_ref().map_or(0, size);
            Some(FileInfo {
                kind: leaf.kind(),
                mode: leaf.meta.mode,
                size,
                version: leaf.meta.version.0,
            })
        });
        let marks = |leaf: &Option<Leaf>| {
            leaf.as_ref().map_or([0; 2], |leaf| [leaf.meta.version.0, leaf.meta.mode.into()])
        };
        let marks = [marks(&leaves[1]), marks(&logs[1])].concat();
        let marks = Vec::from_iter(marks.into_iter().flat_map(u64::to_le_bytes));
        let from = change.renamed_from.as_ref().map_or(&[][..], WorkspacePath::as_bytes);
        let id = HunkId::of(&[change.path.as_bytes(), from, &marks]);
        Self { summary: FileChange { change, id, old, new }, leaves, logs, paths: Vec::new() }
    }

    pub async fn read(&self, indexes: [&Index; 2], len: u64) -> Result<[Option<Bytes>; 2]> {
        let mut contents = [None, None];
        for (side, leaf) in self.leaves.iter().enumerate() {
            let Some(leaf) = leaf else { continue };
            let content = read(indexes[side], leaf, self.logs[side].as_ref(), len).await;
            contents[side] = content.map_err(|error| error.at(&self.summary.change.path))?;
        }
        Ok(contents)
    }

    pub async fn lines(&self, indexes: [&Index; 2]) -> Result<Option<LineDiff>> {
        let FileChange { change, old, new, .. } = &self.summary;
        if [old, new].into_iter().flatten().any(|side| side.size > MAX_TEXT) {
            return Ok(None);
        }
        let heads = if_readable(self.read(indexes, HEAD as u64).await)?;
        if !heads.is_some_and(|heads| heads.iter().flatten().all(|head| has_byte_lines(head))) {
            return Ok(None);
        }
        let texts = self.read(indexes, MAX_TEXT).await?.map(Option::unwrap_or_default);
        let path = change.path.clone();
        let is_divisible = self.summary.is_edit();
        blocking(move || Ok(Some(LineDiff::new(&path, texts, is_divisible)))).await
    }
}

/// Returns the main file of the database that `path` is a companion of, or else `path` itself.
async fn main_path(views: [View<'_>; 2], path: &WorkspacePath) -> Result<WorkspacePath> {
    match sqlite::main_of(path) {
        Some((main, _)) if sqlite::find(&views, &main).await?.is_some() => Ok(main),
        _ => Ok(path.clone()),
    }
}

/// Returns the log beside a leaf that may be the main file of a database.
async fn log_of(view: View<'_>, path: &WorkspacePath, main: Option<&Leaf>) -> Result<Option<Leaf>> {
    let may_be_main = main.is_some_and(|leaf| sqlite::may_be_main(view.index, leaf));
    match sqlite::files_of(path) {
        Some(files) if may_be_main => view.leaf_at(&files[sqlite::WAL]).await,
        _ => Ok(None),
    }
}

/// Groups `changes` into files, sorted by path. `incoming` has the two sides of each change.
pub(super) async fn group(
    views: [View<'_>; 2],
    changes: &[Change],
    incoming: &[Incoming],
) -> Result<Vec<ChangedFile>> {
    let sides = HashMap::<_, _>::from_iter(incoming.iter().map(|it| (&it.path, it)));
    let deleted = changes.iter().filter(|change| change.kind == ChangeKind::Deleted);
    let mut deleted = HashSet::<_>::from_iter(deleted.map(|change| &change.path));
    let mut moves = HashMap::new();
    for change in changes.iter().filter(|it| it.kind == ChangeKind::Added) {
        let from = change.renamed_from.as_ref().and_then(|from| deleted.take(from));
        moves.extend(from.map(|from| (&change.path, from)));
    }

    // Each file's own change, if it has one, and all of its paths.
    let mut groups = BTreeMap::<WorkspacePath, (Option<Change>, Vec<WorkspacePath>)>::new();
    for change in changes {
        if change.kind == ChangeKind::Deleted && !deleted.contains(&change.path) {
            continue;
        }
        let main = main_path(views, &change.path).await?;
        let is_main = main == change.path;
        let renamed_from = moves.get(&change.path).copied().cloned();
        let (own, paths) = groups.entry(main).or_default();
        paths.extend([change.path.clone()].into_iter().chain(renamed_from.clone()));
        if is_main {
            *own = Some(Change { renamed_from, ..change.clone() });
        }
    }

    let mut files = Vec::with_capacity(groups.len());
    for (path, (own, paths)) in groups {
        let change = own.unwrap_or_else(|| Change {
            kind: ChangeKind::Modified,
            path: path.clone(),
            file_type: Kind::File,
            renamed_from: None,
        });
        let from = change.renamed_from.as_ref().unwrap_or(&path);
        let old = match sides.get(from) {
            _ if change.kind == ChangeKind::Added && *from == path => None,
            Some(found) => found.before.clone(),
            None => views[0].leaf_at(from).await?,
        };
        let new = match sides.get(&path) {
            _ if change.kind == ChangeKind::Deleted => None,
            Some(found) => found.after.clone(),
            None => views[1].leaf_at(&path).await?,
        };
        let logs = [
            log_of(views[0], from, old.as_ref()).await?,
            log_of(views[1], &path, new.as_ref()).await?,
        ];
        let file = ChangedFile::new(views.map(|view| view.index), change, [old, new], logs);
        files.push(ChangedFile { paths, ..file });
    }
    Ok(files)
}
