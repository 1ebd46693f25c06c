//! A description of one state of a workspace, from which a commit is made.

use std::sync::Arc;

use async_trait::async_trait;

use super::{ExportedFile, walk::Walker};
use crate::{
    Ancestry, CommitRef, Error, ErrorKind, Globs, IgnoreSettings, Kind, Name, NodeId, Policy,
    Result, Source, SourceMeta, Timestamp, TreeDetails, Workspace, WorkspacePath, boxed,
    git::Ignores,
    index::{Publication, with_time_limit},
    probe::SourceProbe,
    tree::{Side, State},
};

/// The remote that a state is described for.
#[async_trait]
pub trait ExportTarget: Send + Sync {
    /// Returns whether a commit can refer to the files of this source, and need not copy them.
    async fn can_refer_to(&self, source: &Arc<dyn Source>) -> Result<bool>;
}

/// An entry of a source that a commit can refer to.
#[derive(Clone)]
pub struct Original {
    /// The source.
    pub source: Arc<dyn Source>,
    /// The entry's path there.
    pub path: WorkspacePath,
    /// Its description when it was listed.
    pub meta: SourceMeta,
}

/// The content of an [`ExportedNode`].
#[derive(Clone)]
pub enum ExportedBody {
    /// A position in [`Export::files`].
    File(usize),
    /// A position in [`Export::dirs`].
    Dir(usize),
    /// A symlink's target.
    Symlink(Arc<[u8]>),
    /// A fifo, a socket, or a device with its numbers.
    Special(Kind, (u32, u32)),
    /// A file or a whole directory that is as its source has it.
    Unchanged(Box<Original>),
}

/// One node of an [`Export`].
#[derive(Clone)]
pub struct ExportedNode {
    /// Its identity.
    pub id: NodeId,
    /// Permission bits.
    pub mode: u32,
    /// The last change of content.
    pub mtime: Timestamp,
    /// Its content.
    pub body: ExportedBody,
}

/// A directory that has to be written.
#[derive(Default)]
pub struct ExportedDir {
    /// Its entries, sorted by name.
    pub entries: Vec<(Name, ExportedNode)>,
    /// The directory that it began as.
    pub original: Option<Original>,
}

/// Both layers of one state, without the hidden and the excluded paths. It keeps their content
/// readable.
pub struct Export {
    /// A read-only view of the state.
    pub(super) view: Workspace,
    pub(super) state: Arc<State>,
    /// The workspace that the state belongs to.
    owner: Workspace,
    /// The tree that users see.
    pub root: ExportedNode,
    /// The tree that changes are measured against. It shares what is unchanged with `root`.
    pub base: ExportedNode,
    /// The directories of both trees.
    pub dirs: Vec<ExportedDir>,
    /// The positions of all of `dirs`, each after those that it holds.
    pub dir_order: Vec<usize>,
    /// The files whose content has to be read.
    pub files: Vec<ExportedFile>,
    /// The details of `root`. The sparse files among `files` are found only by reading them.
    pub details: TreeDetails,
    /// The rules whose hidden paths were left out.
    pub rules: Vec<Globs>,
    /// The paths that were left out and that git tracks, each with whether a policy hides it.
    pub tracked_left_out: Vec<(WorkspacePath, bool)>,
    /// Each path that has ignore rules of its own, with its settings.
    pub mappings: Vec<(WorkspacePath, IgnoreSettings)>,
    /// The commits that the state contains.
    pub ancestry: Ancestry,
}

/// Returns the rule that leaves out what these globs hide, if they hide anything.
fn hiding_rule(Globs { hide, allow, .. }: Globs) -> Result<Option<Policy>> {
    let globs = Globs { hide, allow, ..Globs::default() };
    (!globs.is_empty()).then(|| Policy::new(globs)).transpose()
}

async fn ignore_settings(state: &State) -> Result<Vec<(WorkspacePath, IgnoreSettings)>> {
    let mut all = Vec::new();
    for top in state.mapping_tops() {
        let Some((root, below)) = SourceProbe::of(state).locate(&top)? else { continue };
        let source = state.index.source(&root)?;
        let has_dot_git = state.live().leaf_at(&top.join(&Name::new(".git")?)).await?.is_some();
        let settings = with_time_limit(source, source.ignore_settings(&below, has_dot_git)).await?;
        all.push((top, settings));
    }
    Ok(all)
}

/// Returns the paths in the base whose change may be based on an outdated read.
fn stale_paths(state: &State) -> Vec<WorkspacePath> {
    let base = state.view(Side::Base);
    state.tree.stale_bases.iter().filter_map(|&ino| base.reachable_path(ino)).collect()
}

impl Workspace {
    /// Describes the present state for `target`. Paths that match a glob of `exclude` are left out,
    /// like the hidden ones. It reads no file's content, and fails if there is a conflict.
    #[doc(hidden)]
    #[boxed]
    pub async fn export(&self, exclude: &[String], target: &dyn ExportTarget) -> Result<Export> {
        let excluded = hiding_rule(Globs { hide: exclude.to_vec(), ..Globs::default() })?;
        // If a source cannot be read now, the conflicts stay as they are.
        let _ = self.drop_obsolete_conflicts().await;
        let view = self.checkpoint().await?;
        let (_guard, state) = view.guarded_state()?;
        if let Some(path) = state.tree.stored_conflicts.keys().next() {
            let message = "it has a conflict; resolve that, and publish again";
            return Err(Error::new(ErrorKind::Invalid, message).at(path));
        }
        let mut hidden = Vec::from_iter(hiding_rule(state.tree.policy.globs())?);
        hidden.extend(self.limits().map_or(Ok(None), |limits| hiding_rule(limits.globs()))?);

        let mut walker = Walker::new(&state, hidden, excluded, target);
        let root = walker.walk(Side::Live).await?;
        let base = walker.walk(Side::Base).await?;
        let mut details = walker.details();
        details.stale = stale_paths(&state);
        details.stale.retain(|path| !walker.leaves_out(path, false));

        let mut tracked_left_out = Vec::new();
        let mut ignores = Ignores::new(&state, state.live());
        let mut pending = walker.left_out.clone();
        while let Some((path, is_dir)) = pending.pop() {
            if ignores.tracks(&path, is_dir).await? != Some(true) {
                continue;
            }
            let is_hidden = walker.hides(&path, is_dir);
            if is_dir && !is_hidden {
                let live = state.live();
                let Some(ino) = live.with_listings(|| live.at(&path)).await? else { continue };
                let entries = live.with_listings(|| live.dir(ino)).await?.all();
                pending.extend(entries.iter().map(|(name, link)| (path.join(name), link.is_dir)));
            } else {
                tracked_left_out.push((path, is_hidden));
            }
        }
        let order = view.0.past.as_ref().map_or(0, |past| past.order);
        Ok(Export {
            root,
            base,
            details,
            tracked_left_out,
            rules: walker.rules().map(Policy::globs).collect(),
            dirs: walker.dirs,
            dir_order: walker.dir_order,
            files: walker.files,
            mappings: ignore_settings(&state).await?,
            ancestry: state.ancestry(self.0.id, order),
            owner: self.clone(),
            state,
            view,
        })
    }
}

impl Export {
    /// Returns the state, as a workspace that can only be read.
    pub fn view(&self) -> &Workspace {
        &self.view
    }

    /// Returns the commits that any state of this very workspace was published as.
    pub fn own_commits(&self) -> Vec<CommitRef> {
        self.state.index.publications(self.owner.0.id).into_iter().map(|it| it.commit).collect()
    }

    /// Durably records that the state is the commit `commit`. `is_confirmed` says whether a ref has
    /// named that commit.
    pub async fn record(&self, commit: CommitRef, is_confirmed: bool) -> Result<()> {
        let workspace = self.owner.0.id;
        let index = &self.state.index;
        let earlier = index.publications(workspace).into_iter().find(|it| it.commit == commit);
        // An unchanged workspace keeps its commit, which its earlier forks contain too.
        let order = self.view.0.past.as_ref().map_or(0, |past| past.order);
        let order = earlier.map_or(order, |record| record.order.min(order));
        index.add_publication(Publication { workspace, order, commit, is_confirmed })?;
        self.owner.forget_fork_state();
        if index.storage.journal.is_some() { self.owner.sync().await } else { Ok(()) }
    }
}
