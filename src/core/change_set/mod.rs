//! A workspace's changes file by file, for a caller that shows both sides or picks among them.

mod files;
mod hunks;
mod pick;

use std::sync::Arc;

use bytes::Bytes;

use self::files::ChangedFile;
pub(crate) use self::pick::{Picked, filter_for, keep_picked};
pub use self::{
    files::{FileChange, FileInfo},
    hunks::{Hunk, HunkId, LineDiff, LineHunk},
    pick::Pick,
};
use crate::{
    Change, ChangeKind, ChangeQuery, Changes, Error, ErrorKind, FileLocation, Kind, Result,
    Workspace, WorkspacePath, boxed,
    delta::Filter,
    history::Retained,
    index::{Index, ReadPurpose},
    merge::{Incoming, outgoing},
    probe::SourceProbe,
    review::{Selection, check_filters},
    sqlite,
    tree::{LastSymlink, State, View},
};

/// The changed files between two states, which later writes do not change. It does not block
/// garbage collection.
///
/// A rename is one file here, and so is a SQLite database with its log. The methods take a file's
/// position in [`Self::files`], and panic if there is no such file.
///
/// ```
/// use sandfs_core::{ChangeQuery, MergeOptions, Workspace};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let ours = Workspace::new();
/// ours.write("list", "1\n2\n3\n").await?;
/// let theirs = ours.fork().await?;
/// theirs.write("list", "one\n2\nthree\n").await?;
///
/// let mut options = MergeOptions::default();
/// let hunks = ours.incoming_change_set(&theirs, &options).await?.hunks(0).await?;
/// options.picks = Some(vec![hunks[1].pick()]);
/// ours.merge_with(&theirs, &options).await?;
/// assert_eq!(ours.read("list").await?, "1\n2\nthree\n");
/// # Ok(())
/// # }
/// ```
pub struct ChangeSet {
    files: Vec<ChangedFile>,
    changes: Changes,
    /// The index that the old sides refer to. The new sides refer to that of `state`.
    old_index: Arc<Index>,
    state: Arc<State>,
    _retained: Vec<Retained>,
}

impl ChangeSet {
    /// Groups `changes` into files. `incoming` has the two sides of each of them.
    pub(crate) async fn new(
        state: &Arc<State>,
        old_state: &State,
        views: [View<'_>; 2],
        (changes, incoming): (Changes, &[Incoming]),
        retained: Vec<Retained>,
    ) -> Result<Self> {
        Ok(Self {
            files: files::group(views, &changes.changes, incoming).await?,
            changes,
            old_index: old_state.index.clone(),
            state: state.clone(),
            _retained: retained,
        })
    }

    fn indexes(&self) -> [&Index; 2] {
        [&self.old_index, &self.state.index]
    }

    /// Returns the changed paths, and how many were left out.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// Returns the files, sorted by path.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &FileChange> {
        self.files.iter().map(|file| &file.summary)
    }

    /// Returns one of the files.
    pub fn file(&self, position: usize) -> &FileChange {
        &self.files[position].summary
    }

    /// Returns where a file is, with its source.
    pub fn location(&self, position: usize) -> Result<FileLocation> {
        SourceProbe::of(&self.state).location(&self.file(position).change.path)
    }

    /// Reads up to `len` bytes of the start of a file's old and new side. A database comes with the
    /// commits of its log, and a symlink gives its target. Anything else is `None`.
    #[boxed]
    pub async fn read(&self, position: usize, len: u64) -> Result<[Option<Bytes>; 2]> {
        self.files[position].read(self.indexes(), len).await
    }

    /// Compares a file's lines. Returns `None` unless both sides are text that a patch can carry.
    #[boxed]
    pub async fn lines(&self, position: usize) -> Result<Option<LineDiff>> {
        self.files[position].lines(self.indexes()).await
    }

    /// Returns the parts of a file's change that can be picked. There is at least one.
    #[boxed]
    pub async fn hunks(&self, position: usize) -> Result<Vec<Hunk>> {
        Ok(hunks::describe(self.file(position), self.lines(position).await?.as_ref()))
    }
}

impl Workspace {
    /// Returns the changes that `query` selects. If it names one end of a rename, the other end is
    /// included. Costs O(changes), and reads no file.
    #[boxed]
    pub async fn change_set(&self, query: &ChangeQuery) -> Result<ChangeSet> {
        let mut sides = self.sides(query).await?;
        let views = sides.views();
        check_filters(views, &query.paths).await?;
        let filter = Filter::within(&query.paths).with_both_ends_of_moves(views).await?;
        let selection = Selection::new(&sides.state, views, &filter, query.scope).await?;
        let mut incoming = Vec::new();
        match &sides.since {
            None => incoming = outgoing(&sides.state, &selection).await?,
            Some(_) => {
                for (delta, _) in &selection.entries {
                    incoming.push(delta.incoming(views).await?);
                }
            }
        }
        let old_state = sides.since.as_ref().unwrap_or(&sides.state);
        let changes = (selection.changes(), &incoming[..]);
        let mut set = ChangeSet::new(&sides.state, old_state, views, changes, Vec::new()).await?;
        sides.release_guards(query);
        set._retained = sides.retained;
        Ok(set)
    }

    /// Returns the conflict at `path` as one changed file, from this workspace's side to the other.
    #[boxed]
    pub async fn conflict_change_set(&self, path: &WorkspacePath) -> Result<ChangeSet> {
        self.flush_all().await?;
        let (guard, state) = self.guarded_state()?;
        let missing = || Error::new(ErrorKind::NotFound, "there is no conflict there").at(path);
        let stored = state.tree.stored_conflicts.get(path).ok_or_else(missing)?;
        let ours = async |path: &WorkspacePath| match &stored.ours {
            Some(leaves) => Ok(leaves.get(path).cloned()),
            None => state.live().leaf_at(path).await,
        };
        let leaves = [ours(path).await?, stored.theirs.get(path).cloned()];
        let mut logs = [None, None];
        if let Some(files) =
            sqlite::files_of(path).filter(|it| stored.paths.contains(&it[sqlite::WAL]))
        {
            logs =
                [ours(&files[sqlite::WAL]).await?, stored.theirs.get(&files[sqlite::WAL]).cloned()];
        }
        let kind = match &leaves {
            [None, _] => ChangeKind::Added,
            [_, None] => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let file_type = leaves.iter().flatten().next_back().map_or(Kind::File, |leaf| leaf.kind());
        let change = Change { kind, path: path.clone(), file_type, renamed_from: None };
        Ok(ChangeSet {
            files: vec![ChangedFile::new([&state.index; 2], change, leaves, logs)],
            changes: Changes::default(),
            old_index: state.index.clone(),
            _retained: vec![self.retain(&state, None, &guard)],
            state,
        })
    }

    /// Reads a whole file for a parser. A SQLite database comes with the commits of its log. Fails
    /// with [`ErrorKind::TooLarge`] beyond `max_size`. It does not count as a read in the audit log.
    #[doc(hidden)]
    #[boxed]
    pub async fn read_for_parser(&self, path: &WorkspacePath, max_size: u64) -> Result<Bytes> {
        self.flush_all().await?;
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let ino = view.resolve(path, LastSymlink::Follow).await.map_err(|it| it.at(path))?;
        if view.fresh_attr(ino).await?.size > max_size {
            return Err(Error::from(ErrorKind::TooLarge).at(path));
        }
        let real = view.reachable_path(ino).unwrap_or_else(|| path.clone());
        let mut log = None;
        if let Some(files) = sqlite::find(&[view], &real).await?
            && let Some(found) = view.leaf_at(&files[sqlite::WAL]).await?
        {
            log = Some(view.fresh_leaf(found.ino).await?);
        }
        let read = async {
            if log.is_none() {
                return Ok(view.read(ino, 0, max_size, ReadPurpose::Internal).await?.0);
            }
            let bytes = files::read(&state.index, &view.leaf(ino)?, log.as_ref(), max_size).await?;
            Ok::<_, Error>(bytes.unwrap_or_default())
        };
        read.await.map_err(|error| error.at(path))
    }
}
