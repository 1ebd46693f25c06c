//! The state that a checkout is known to hold.

use std::sync::Arc;

use crate::{
    ErrorKind, Ino, Kind, Result, Timestamp, Version, Workspace, WorkspacePath, boxed,
    index::IndexEntry,
    probe::SourceProbe,
    storage::ChainInfo,
    tree::{BaseVersions, Leaf, Mutation, Side, State, StateRef},
};

/// What one saved baseline adds to the store's garbage once it is discarded.
const SAVED_BYTES: u64 = 4096;

/// A fixed state of a workspace that says what a directory of the host holds.
///
/// It usually is a state that the workspace really had. Single paths can differ from that state,
/// where the directory has a version that the workspace does not.
#[derive(Clone)]
pub struct Baseline {
    view: Workspace,
    /// The workspace's own state, from which `edits` lead to the view.
    origin: StateRef,
    edits: Arc<Vec<u8>>,
}

impl Workspace {
    /// Returns the present state as a baseline, with this handle's policy. It does not flush or
    /// import first.
    #[doc(hidden)]
    pub fn baseline(&self) -> Result<Baseline> {
        let _guard = self.guarded_state()?;
        let present = self.0.state.upgradable_read();
        let origin = self.state_ref(&present, false)?;
        let view = self.read_only_view(origin.clone(), present.clone());
        Ok(Baseline { view, origin, edits: Arc::default() })
    }
}

impl Baseline {
    /// Returns the state, as a workspace that can only be read.
    pub fn view(&self) -> &Workspace {
        &self.view
    }

    pub(super) fn state(&self) -> Arc<State> {
        self.view.0.state.read().clone()
    }

    /// Returns whether `workspace` still has exactly this state. It costs one comparison.
    pub fn is_present_in(&self, workspace: &Workspace) -> bool {
        Arc::ptr_eq(&self.state(), &workspace.0.state.read())
    }

    /// Returns whether the two are states of one family of forks, and hide the same paths.
    pub fn is_comparable(&self, other: &Self) -> bool {
        self.view.family() == other.view.family() && self.hides_same(other)
    }

    pub(super) fn hides_same(&self, other: &Self) -> bool {
        let hiding = |baseline: &Self| {
            let own = baseline.state().tree.policy.globs();
            let limits = baseline.view.limits().map(|it| it.globs()).unwrap_or_default();
            [own.hide, own.allow, limits.hide, limits.allow]
        };
        hiding(self) == hiding(other)
    }

    /// Returns about how many bytes must be written to get from this state to `target`. It costs
    /// the nodes that differ, and reads no content.
    pub fn distance(&self, target: &Self) -> u64 {
        let from = self.state();
        let to = target.state();
        let cost = |ino| match (from.live().attr(ino).ok(), to.live().attr(ino).ok()) {
            (Some(old), Some(new)) if (old.version, old.ctime) == (new.version, new.ctime) => 0,
            (_, Some(new)) => new.used.saturating_add(4096),
            (_, None) => 4096,
        };
        from.live().differing(to.live()).into_iter().map(cost).fold(0, u64::saturating_add)
    }

    /// Returns the same state, except that each of `leaves` replaces what its path has.
    pub(super) async fn with(&self, leaves: &[(WorkspacePath, Option<Leaf>)]) -> Result<Self> {
        if leaves.is_empty() {
            return Ok(self.clone());
        }
        let state = self.state();
        let bases = BaseVersions::new();
        let edit = || {
            let mut mutation = Mutation::new(State::clone(&state), &bases);
            mutation.is_rebase = true;
            mutation.body = Vec::clone(&self.edits);
            for (path, _) in leaves.iter().rev().filter(|(_, leaf)| leaf.is_none()) {
                mutation.remove_tree(path)?;
            }
            for (path, leaf) in leaves {
                leaf.iter().try_for_each(|leaf| mutation.put_leaf(path, leaf, false).map(drop))?;
            }
            Ok((mutation.state, mutation.body))
        };
        let (edited, edits) = state.live().with_listings(edit).await?;
        let view = self.view.read_only_view(self.origin.clone(), Arc::new(edited));
        Ok(Self { view, origin: self.origin.clone(), edits: Arc::new(edits) })
    }

    /// Returns the same state, except that `paths` have what they have in `older`. That is for the
    /// paths at which a directory could not be updated. They must be sorted.
    #[boxed]
    pub async fn with_paths_from(&self, older: &Self, paths: &[WorkspacePath]) -> Result<Self> {
        let _guard = self.view.storage().epoch.enter();
        let older = older.state();
        let mut leaves = Vec::new();
        for path in paths {
            leaves.push((path.clone(), older.live().leaf_at(path).await?));
        }
        self.with(&leaves).await
    }

    /// Saves the state as the workspace `NAME@.TAG`, where `NAME` is that of `owner`. That works on
    /// a nearly full disk too. Returns its id, or `None` if `owner` is not saved.
    pub fn save(&self, owner: &Workspace, tag: &str) -> Result<Option<u64>> {
        let storage = owner.storage();
        let Some(journal) = &storage.journal else { return Ok(None) };
        let _guard = storage.epoch.enter();
        let state = self.state();
        let parent = journal.chain(owner.id())?.info.ok_or(ErrorKind::Invalid)?;
        let info = ChainInfo {
            name: format!("{}@.{tag}", parent.name),
            parent: Some(parent.name.clone()),
            created: Timestamp::now(),
            note: Default::default(),
            ..ChainInfo::clone(&parent)
        };
        storage.check_writable()?;
        let from = Some((self.view.id(), self.origin.at));
        let start = || journal.start(from, Some(info.clone()), state.tree.bytes, &self.edits);
        let (id, _) = storage.with_reserve(start)?;
        owner.0.store.gc_barrier(owner.0.id, &state);
        Ok(Some(id))
    }

    /// Deletes what [`Self::save`] saved under this id.
    pub fn discard(owner: &Workspace, id: u64) -> Result<()> {
        let store = &owner.0.store;
        let storage = owner.storage();
        let journal = store.journal()?;
        storage.with_reserve(|| journal.remove(id))?;
        store.after_write(SAVED_BYTES, false);
        Ok(())
    }

    /// Records that a checkout now shows these versions of the files that follow a source. A
    /// program may read them unobserved, so writing one after its source has changed is a conflict.
    pub fn note_reads(&self, files: &[(Ino, Version)]) {
        let state = self.state();
        let entry = |&(ino, version): &(Ino, Version)| {
            // A frozen file cannot become stale, but a real read replaces the one that a refresh
            // assumed.
            let can_be_stale = |found: &IndexEntry| found.is_following() || found.status.is_assumed;
            let found = state.live().followed(ino).ok()?.filter(can_be_stale)?;
            Some((found.ino, Version(version.0 ^ found.status.salt)))
        };
        state.index.note_reads(files.iter().filter_map(entry));
    }

    /// Returns whether the source that is mapped at `at` can change.
    pub fn can_change(&self, at: &WorkspacePath) -> bool {
        let state = self.state();
        let root = state.tree.mappings.get(at).and_then(|&root| state.index.find(root).ok());
        root.is_some_and(|it| it.root.mutable)
    }

    /// Returns the paths at which the entry `below` of the source that is mapped at `at` may show.
    pub fn paths_showing(&self, at: &WorkspacePath, below: &WorkspacePath) -> Vec<WorkspacePath> {
        let state = self.state();
        let mut paths = vec![at.append(below)];
        if let Some(&root) = state.tree.mappings.get(at) {
            let entries = state.index.data().entries_at(root, below);
            paths.extend(entries.into_iter().filter_map(|ino| state.live().reachable_path(ino)));
        }
        paths.dedup();
        paths
    }

    /// Returns whether the source mapped at `at` was listed without an entry `below`, and the
    /// workspace has not taken one in since.
    pub fn lacks_entry(&self, at: &WorkspacePath, below: &WorkspacePath) -> bool {
        let state = self.state();
        let path = at.append(below);
        let base = state.view(Side::Base);
        let is_in_listed_dir = path.parent().is_some_and(|dir| {
            let dir = base.at(&dir).ok().flatten().and_then(|ino| base.attr(ino).ok());
            dir.is_some_and(|attr| attr.kind == Kind::Dir)
        });
        let is_private = SourceProbe::of(&state).is_private(&path).unwrap_or(false);
        is_in_listed_dir && !is_private && matches!(base.at(&path), Ok(None))
    }
}
