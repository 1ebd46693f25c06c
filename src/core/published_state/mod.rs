//! Turns a published workspace into a state, and reads only the directories in which it has
//! changes, hard links or sparse files.
//!
//! The published tree is mapped like any other source, so both layers show it. The base layer is
//! then edited until it shows the workspace's published base.

mod layout;
mod tree_edits;

use std::sync::Arc;

pub(crate) use self::{
    layout::PublishedLayout,
    tree_edits::{PathTest, TreeEdits},
};
use crate::{
    Error, ErrorKind, Ino, Pinning, PublishedTree, Result, Source, WorkspacePath,
    index::{Index, IndexEntry},
    tree::{BaseVersions, Mutation, State, Tree, TreeResult},
};

/// Returns the published tree of a source that must be one.
pub(crate) fn tree_of(source: &dyn Source) -> Result<&dyn PublishedTree> {
    let message = || format!("{} is not a published workspace", source.label());
    source.published().ok_or_else(|| Error::new(ErrorKind::Invalid, message()))
}

impl State {
    /// Returns the entry of the source at the root, if that is a published workspace.
    pub(crate) fn published_root(&self) -> Option<IndexEntry> {
        let root = self.index.find(*self.tree.mappings.get(&WorkspacePath::root())?).ok()?;
        self.index.published(&root).is_some().then_some(root)
    }

    /// Returns the paths that have ignore rules of their own. Those are the mappings, and those
    /// that a published workspace had.
    pub(crate) fn mapping_tops(&self) -> Vec<WorkspacePath> {
        let mut tops = Vec::from_iter(self.tree.mappings.keys().cloned());
        for (at, &root) in &self.tree.mappings {
            if let Ok(root) = self.index.find(root)
                && let Some(tree) = self.index.published(&root)
            {
                tops.extend(tree.commit().mappings.iter().map(|below| at.append(below)));
            }
        }
        tops.sort_unstable();
        tops.dedup();
        tops
    }

    /// Returns a copy of this state after `change`, without saving anything.
    async fn edited(&self, change: impl Fn(&mut Mutation<'_>) -> TreeResult<()>) -> Result<Self> {
        let bases = BaseVersions::new();
        let attempt = || {
            let mut mutation = Mutation::new(self.clone(), &bases);
            change(&mut mutation)?;
            Ok(mutation.state)
        };
        self.live().with_listings(attempt).await
    }

    /// Makes a state in which both layers show the source `root`.
    async fn showing(index: &Arc<Index>, root: &IndexEntry) -> Result<Self> {
        let empty = Self { tree: Tree::default(), index: index.clone(), at: None };
        let map = |mutation: &mut Mutation<'_>| {
            mutation.create_root()?;
            mutation.map(&WorkspacePath::root(), root)
        };
        empty.edited(map).await
    }
}

/// A published workspace as a state over the index of another workspace, which can then merge it.
/// The caller must hold a guard for as long as it uses this.
pub(crate) struct PublishedState {
    pub state: Arc<State>,
    pub root: IndexEntry,
    pub source: Arc<dyn Source>,
}

impl PublishedState {
    pub async fn new(index: &Arc<Index>, source: Arc<dyn Source>) -> Result<Self> {
        Self::of_root(index, index.add_root(source, Pinning::OnWrite).await?).await
    }

    /// Like [`Self::new`], for a source that the index has already.
    pub async fn of_root(index: &Arc<Index>, root: IndexEntry) -> Result<Self> {
        let source = index.shared_source(&root)?;
        let layout = PublishedLayout::read(index, &WorkspacePath::root(), &root).await?;
        let mapped = State::showing(index, &root).await?;
        let state = mapped.edited(|mutation| mutation.add_layout(&layout)).await?;
        Ok(Self { state: Arc::new(state), root, source })
    }

    /// Returns the state of an earlier commit, in which a node has the same number as here.
    ///
    /// It lacks the paths that this commit leaves out, so that those do not count as deleted. Where
    /// only the earlier commit leaves out a path that passes `is_filled`, it has this commit's
    /// base. Its base layer can only be read by path.
    pub async fn ancestor(
        &self,
        source: Arc<dyn Source>,
        is_filled: PathTest<'_>,
    ) -> Result<Arc<State>> {
        let index = &self.state.index;
        let [tree, old_tree] = [tree_of(&*self.source)?, tree_of(&*source)?];
        let [commit, old] = [tree.commit(), old_tree.commit()];
        let base = index.add_root(old_tree.base(), Pinning::OnWrite).await?;
        let root = index.add_root(source.clone(), Pinning::OnWrite).await?;
        // An inherited rule never removes what the same workspace had before.
        let is_same_line = commit.this.line == old.this.line;
        let count = if is_same_line { commit.applied_rules } else { usize::MAX };
        let is_left_out = |path: &WorkspacePath, is_dir| {
            commit.left_out.iter().take(count).any(|rule| rule.hides(path, is_dir))
        };
        let mut edits = TreeEdits::between(index, [&self.root, &root], true, &is_left_out).await?;

        let mut fills = TreeEdits::default();
        let was_withheld = |path: &WorkspacePath, is_dir| {
            old.left_out.iter().take(old.applied_rules).any(|rule| rule.hides(path, is_dir))
                && !commit.leaves_out(path, is_dir)
                && is_filled(path, is_dir)
        };
        if old.applied_rules > 0 {
            let own_base = index.add_root(tree.base(), Pinning::OnWrite).await?;
            fills = TreeEdits::between(index, [&self.root, &own_base], true, &|_, _| false).await?;
            fills.retain(&was_withheld);
            edits.keep_existing(&was_withheld);
        }

        let mut state = State::clone(&self.state);
        state.tree.base = state.tree.live.clone();
        let state = state.edited(|mutation| mutation.edit_base(&fills, false)).await?;
        let mut state = state.edited(|mutation| mutation.edit_base(&edits, false)).await?;
        state.tree.live = state.tree.base;
        state.tree.base = State::showing(index, &base).await?.tree.live;
        state.tree.stale_bases.clear();
        Ok(Arc::new(state))
    }
}

/// Returns the entry at `path` of the source `root`, and lists the directories on the way.
async fn entry_at(
    index: &Index,
    root: &IndexEntry,
    path: &WorkspacePath,
) -> Result<Option<IndexEntry>> {
    let mut ino: Ino = root.ino;
    for name in path.names() {
        match index.list(ino).await.map_err(|error| error.at(path))?.find(&name) {
            Some(entry) => ino = entry.ino,
            None => return Ok(None),
        }
    }
    index.find(ino).map(Some)
}
