//! Reads what the sources have now at given paths of a workspace, without using the index's
//! listings.

pub(crate) mod spelling;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use imbl::OrdMap;

use self::spelling::Spellings;
use crate::{
    Error, ErrorKind, FileLocation, Ino, Kind, Name, Result, SourceMeta, Timestamp, WorkspacePath,
    index::{Index, IndexEntry, with_time_limit},
    path::is_in_git,
    tree::{Body, Leaf, Leaves, Meta, State},
};

/// For each path at which a source is mapped, the index entry of that source's root.
pub(crate) type Targets = OrdMap<WorkspacePath, Ino>;

/// A set of sources, addressed by the paths of a workspace.
#[derive(Clone, Copy)]
pub(crate) struct SourceProbe<'a> {
    pub index: &'a Index,
    pub targets: &'a Targets,
}

/// What the sources say about their entries, by the paths of the workspace.
pub(crate) type Metas = BTreeMap<WorkspacePath, SourceMeta>;

/// Turns the error for a path that the source no longer has into `None`.
fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::SourceChanged => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> SourceProbe<'a> {
    /// Makes a probe for a workspace's own sources.
    pub fn of(state: &'a State) -> Self {
        Self { index: &state.index, targets: &state.tree.mappings }
    }

    /// Returns the root of the source that has `path`, and the path there.
    pub fn locate(&self, path: &WorkspacePath) -> Result<Option<(IndexEntry, WorkspacePath)>> {
        let mut bound = Cow::Borrowed(path);
        while let Some((at, &root)) = self.targets.get_prev(&*bound) {
            if let Some(below) = path.strip_prefix(at) {
                return Ok(Some((self.index.find(root)?, below)));
            }
            // That source lies elsewhere, so one that has `path` sorts before it.
            let is_above = |dir: &WorkspacePath| dir < at;
            let Some(next) = bound.ancestors().find(is_above) else { break };
            bound = Cow::Owned(next);
        }
        Ok(None)
    }

    /// Like [`Self::locate`], with the source itself.
    pub fn location(&self, path: &WorkspacePath) -> Result<FileLocation> {
        let source = match self.locate(path)? {
            Some((root, below)) => Some((self.index.shared_source(&root)?, below)),
            None => None,
        };
        Ok(FileLocation { path: path.clone(), source })
    }

    /// Returns whether the source shows a private copy at `path`. See
    /// [`crate::Freezable::is_private`].
    pub fn is_private(&self, path: &WorkspacePath) -> Result<bool> {
        if !is_in_git(path) {
            return Ok(false);
        }
        let Some((root, below)) = self.locate(path)? else { return Ok(false) };
        Ok(self.index.source(&root)?.freezable().is_some_and(|it| it.is_private(&below)))
    }

    /// Returns whether another source is mapped somewhere under `path`.
    pub fn has_source_below(&self, path: &WorkspacePath) -> bool {
        self.targets.range(path.below()).next().is_some()
    }

    /// Describes what the source has at `path` now.
    pub async fn stat(&self, path: &WorkspacePath) -> Result<Option<SourceMeta>> {
        let Some((root, below)) = self.locate(path)? else { return Ok(None) };
        let source = self.index.source(&root)?;
        let meta = if_present(with_time_limit(source, source.stat_uncached(&below)).await)
            .map_err(|e| e.at(path))?;
        // A disk that is not mounted must not look like a folder whose files were all deleted.
        if below.is_root()
            && root.meta().kind == Kind::Dir
            && meta.as_ref().is_none_or(|it| it.kind != Kind::Dir)
        {
            let message = format!("the source {} is gone; put it back", root.root.label);
            return Err(Error::new(ErrorKind::Source, message));
        }
        Ok(meta)
    }

    /// Lists a directory, without the entries that another source covers.
    pub async fn list(&self, dir: &WorkspacePath) -> Result<Vec<(Name, SourceMeta)>> {
        let Some((root, below)) = self.locate(dir)? else { return Ok(Vec::new()) };
        let source = self.index.source(&root)?;
        let entries = if_present(with_time_limit(source, source.list(&below)).await)
            .map_err(|e| e.at(dir))?;
        self.index.keep_warnings(root.ino, source)?;
        let mut entries = entries.unwrap_or_default();
        if self.has_source_below(dir) {
            entries.retain(|(name, _)| !self.targets.contains_key(&dir.join(name)));
        }
        Ok(entries)
    }

    /// Gives each description a new entry in the index.
    pub fn leaves(&self, metas: Metas) -> Result<Leaves> {
        let mut paths = Vec::new();
        let mut loose_entries = Vec::new();
        for (path, meta) in metas {
            let (root, below) = self.locate(&path)?.ok_or(ErrorKind::Stale)?;
            loose_entries.push((root.ino, below, meta));
            paths.push(path);
        }
        Ok(paths
            .into_iter()
            .zip(self.index.add_loose_entries(&loose_entries)?.iter().map(Leaf::of_entry))
            .collect())
    }

    /// Reads the entries at `paths`, the directories above them, and all entries of the directories
    /// `opened`. It makes one call to the source for each path, and lists only `opened`.
    pub async fn around(
        &self,
        paths: impl Iterator<Item = &WorkspacePath>,
        opened: impl Iterator<Item = &WorkspacePath>,
    ) -> Result<Leaves> {
        let mut wanted = BTreeSet::new();
        for path in paths {
            for above in path.ancestors() {
                // If one directory is there already, so are all above it.
                if !wanted.insert(above) {
                    break;
                }
            }
        }
        let mut metas = Metas::new();
        let mut sourceless_dirs = Vec::new();
        let is_dir = |metas: &Metas, path: &WorkspacePath| {
            metas.get(path).is_some_and(|it| it.kind == Kind::Dir)
        };
        let mut spellings = Spellings::among(&wanted);
        for path in wanted {
            if self.targets.contains_key(&path)
                || path.parent().is_some_and(|up| is_dir(&metas, &up))
            {
                if let Some(meta) = self.stat(&path).await?
                    && !spellings.is_alias(self, &path).await?
                {
                    metas.insert(path, meta);
                }
            } else if path.is_root()
                || (self.has_source_below(&path) && self.locate(&path)?.is_none())
            {
                sourceless_dirs.push(path);
            }
        }
        for dir in opened.filter(|dir| is_dir(&metas, dir)).collect::<Vec<_>>() {
            for (name, meta) in self.list(dir).await? {
                metas.entry(dir.join(&name)).or_insert(meta);
            }
        }
        // These directories belong to no source, and only lead to one.
        let meta = Meta::new(0o755, Timestamp::now(), Default::default());
        let empty_dir = Leaf { ino: Ino(0), meta, body: Body::empty_dir() };
        let mut leaves = self.leaves(metas)?;
        leaves.extend(sourceless_dirs.into_iter().map(|path| (path, empty_dir.clone())));
        Ok(leaves)
    }

    /// Reads what is at `paths`, without the directories above them.
    pub async fn only(&self, paths: &[WorkspacePath]) -> Result<Leaves> {
        let mut around = self.around(paths.iter(), std::iter::empty()).await?;
        Ok(paths.iter().filter_map(|path| around.remove_entry(path)).collect())
    }
}
