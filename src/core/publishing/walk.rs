//! Walks the two layers of a state, and collects the nodes that a commit must hold.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    ExportTarget, ExportedBody, ExportedDir, ExportedFile, ExportedNode, FileState, Original,
};
use crate::{
    Attr, CommitInfo, ErrorKind, Ino, Kind, Pinning, Policy, Result, TreeDetails, WorkspacePath,
    delta::touched_names,
    index::IndexEntry,
    tree::{Body, Side, State, View},
};

pub(super) struct Walker<'a> {
    state: &'a State,
    target: &'a dyn ExportTarget,
    hidden: Vec<Policy>,
    excluded: Option<Policy>,
    /// The nodes that differ between the layers, and the directories above them.
    touched: HashSet<Ino>,
    /// The directories above the nodes that the present layer has itself.
    above_own: HashSet<Ino>,
    /// For the root of each source so far, whether the target can refer to that source.
    referable: HashMap<Ino, bool>,
    /// The nodes of the present layer so far. For the base these include the untouched live ones.
    known: HashMap<Ino, ExportedNode>,
    /// The directories whose entries are still to be collected, with their positions in `dirs`.
    pending: Vec<(WorkspacePath, Ino, usize)>,
    /// The paths of the live nodes that have several.
    links: BTreeMap<Ino, Vec<WorkspacePath>>,
    /// The unchanged live files that have holes.
    sparse: Vec<WorkspacePath>,
    /// The live paths that were left out, each with whether it is a directory.
    pub left_out: Vec<(WorkspacePath, bool)>,
    pub dirs: Vec<ExportedDir>,
    pub dir_order: Vec<usize>,
    pub files: Vec<ExportedFile>,
}

/// Returns the directories above the nodes that a layer has itself.
fn dirs_above_own(view: View<'_>) -> HashSet<Ino> {
    let mut dirs = HashSet::new();
    for dentry in view.layer.values().flat_map(|slot| &slot.0).flat_map(|node| &node.dentries) {
        let above = view.ancestor_dentries(dentry.dir).map(|it| it.dir);
        let _ = [dentry.dir].into_iter().chain(above).all(|dir| dirs.insert(dir));
    }
    dirs
}

impl<'a> Walker<'a> {
    pub fn new(
        state: &'a State,
        hidden: Vec<Policy>,
        excluded: Option<Policy>,
        target: &'a dyn ExportTarget,
    ) -> Self {
        let views = [state.view(Side::Base), state.live()];
        let mut touched = HashSet::from_iter(views[0].differing(views[1]));
        touched.extend(touched_names(views).into_keys());
        Self {
            state,
            target,
            hidden,
            excluded,
            touched,
            above_own: HashSet::new(),
            referable: HashMap::new(),
            known: HashMap::new(),
            pending: Vec::new(),
            links: BTreeMap::new(),
            sparse: Vec::new(),
            left_out: Vec::new(),
            dirs: Vec::new(),
            dir_order: Vec::new(),
            files: Vec::new(),
        }
    }

    pub fn rules(&self) -> impl Iterator<Item = &Policy> {
        self.hidden.iter().chain(&self.excluded)
    }

    pub fn hides(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        self.hidden.iter().any(|rule| rule.hides(path, is_dir))
    }

    pub fn leaves_out(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        self.rules().any(|rule| rule.hides(path, is_dir))
    }

    /// Returns the details of the live layer, except for its stale files.
    pub fn details(&self) -> TreeDetails {
        let [base, live] = [Side::Base, Side::Live].map(|side| self.state.view(side));
        let is_moved = |ino| {
            let paths = base.reachable_path(ino).zip(live.reachable_path(ino));
            paths.is_some_and(|(old, new)| old != new)
        };
        let mut links = Vec::from_iter(self.links.values().filter(|it| it.len() > 1).cloned());
        links.sort_unstable();
        TreeDetails {
            links,
            sparse: self.sparse.clone(),
            stale: Vec::new(),
            has_moves: base.differing(live).into_iter().any(is_moved),
        }
    }

    /// Collects one layer, and returns its root. The live layer must come first.
    pub async fn walk(&mut self, side: Side) -> Result<ExportedNode> {
        let view = self.state.view(side);
        self.above_own = dirs_above_own(view);
        // Under a moved directory other paths may be left out, so each layer needs its own nodes.
        let moved_dirs_matter = self.rules().next().is_some() && self.details().has_moves;
        let touched = &self.touched;
        self.known.retain(|ino, node| {
            let is_dir = !matches!(node.body, ExportedBody::File(_));
            !(touched.contains(ino) || (is_dir && moved_dirs_matter))
        });

        let root = self.node(side, &WorkspacePath::root(), Ino::ROOT).await?;
        let mut visited = Vec::new();
        while let Some((path, ino, position)) = self.pending.pop() {
            let failed = |error: crate::Error| error.at(&path);
            let mut entries = view.with_listings(|| view.dir(ino)).await.map_err(failed)?.all();
            entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let first_child = self.pending.len();
            for (name, link) in entries {
                let path = path.join(&name);
                if self.is_skipped(side, &path, link.ino, link.is_dir) {
                    continue;
                }
                let node = self.node(side, &path, link.ino).await.map_err(|it| it.at(&path))?;
                self.dirs[position].entries.extend(node.map(|node| (name, node)));
            }
            // The subdirectories are then visited in the order of their names.
            self.pending[first_child..].reverse();
            visited.push(position);
        }
        self.dir_order.extend(visited.into_iter().rev());
        root.ok_or_else(|| ErrorKind::Stale.into())
    }

    fn is_skipped(&mut self, side: Side, path: &WorkspacePath, ino: Ino, is_dir: bool) -> bool {
        if self.rules().next().is_none() {
            return false;
        }
        let is_left_out = self.leaves_out(path, is_dir);
        if side == Side::Live {
            self.left_out.extend(is_left_out.then(|| (path.clone(), is_dir)));
            return is_left_out;
        }
        // The base has the content of a node that was moved to a hidden path.
        let live_path = || self.state.live().reachable_path(ino);
        is_left_out || live_path().is_some_and(|path| self.leaves_out(&path, is_dir))
    }

    /// Describes one node. The result is `None` for a file that has gone with its source's.
    async fn node(
        &mut self,
        side: Side,
        path: &WorkspacePath,
        ino: Ino,
    ) -> Result<Option<ExportedNode>> {
        let view = self.state.view(side);
        let own = view.own(ino)?;
        if side == Side::Live && own.is_some_and(|node| node.dentries.len() > 1) {
            self.links.entry(ino).or_default().push(path.clone());
        }
        if let Some(node) = self.known.get(&ino) {
            return Ok(Some(node.clone()));
        }
        if let Some(mut found) = view.followed(ino)? {
            match view.index.restat(&mut found).await {
                Err(error) if error.kind() == ErrorKind::SourceChanged => return Ok(None),
                outcome => outcome?,
            }
        }
        let attr = view.attr(ino)?;
        let body = match attr.kind {
            Kind::File => self.file(side, path, &attr).await?,
            Kind::Dir => self.dir(view, path, ino).await?,
            Kind::Symlink => ExportedBody::Symlink(view.target(ino)?),
            kind => ExportedBody::Special(kind, attr.device),
        };
        let id = view.index.node_id(ino).await?;
        let node = ExportedNode { id, mode: attr.mode, mtime: attr.mtime, body };
        self.known.insert(ino, node.clone());
        Ok(Some(node))
    }

    /// Describes an entry, if the target can refer to its source.
    async fn original(&mut self, entry: Option<Ino>) -> Result<Option<(IndexEntry, Original)>> {
        let index = &self.state.index;
        let Some(found) = entry.and_then(|entry| index.find(entry).ok()) else { return Ok(None) };
        if found.root.mutable {
            return Ok(None);
        }
        let source = index.shared_source(&found)?;
        if !self.referable.contains_key(&found.root.ino) {
            // A frozen copy of a bucket or a repository must not depend on it.
            let is_copy = found.root.pinning == Pinning::Frozen && source.published().is_none();
            let is_referable = !is_copy && self.target.can_refer_to(&source).await?;
            self.referable.insert(found.root.ino, is_referable);
        }
        if !self.referable[&found.root.ino] {
            return Ok(None);
        }
        let original = Original { source, path: found.path(), meta: found.meta().clone() };
        Ok(Some((found, original)))
    }

    async fn file(
        &mut self,
        side: Side,
        path: &WorkspacePath,
        attr: &Attr,
    ) -> Result<ExportedBody> {
        let view = self.state.view(side);
        let followed = view.followed(attr.ino)?.map(|found| found.ino);
        let began_as = followed.or(view.content(attr.ino)?.origin);
        let original = self.original(began_as).await?;
        if let Some((found, original)) = &original {
            // An outside source may lose a version that the store has pinned, and a remote may not.
            let is_unchanged = match original.source.published() {
                Some(_) => attr.version == original.meta.version,
                None => followed.is_some() && !found.status.frozen,
            };
            if is_unchanged {
                if side == Side::Live && attr.used < attr.size {
                    self.sparse.push(path.clone());
                }
                return Ok(ExportedBody::Unchanged(Box::new(original.clone())));
            }
        }
        self.files.push(ExportedFile {
            path: path.clone(),
            is_live: side == Side::Live,
            state: FileState::of(view, attr)?,
            original: original.map(|(_, original)| original),
            ino: attr.ino,
        });
        Ok(ExportedBody::File(self.files.len() - 1))
    }

    async fn dir(
        &mut self,
        view: View<'_>,
        path: &WorkspacePath,
        ino: Ino,
    ) -> Result<ExportedBody> {
        let has_names = match view.own(ino)?.map(|node| &node.body) {
            Some(Body::Dir(dir)) => !dir.names.is_empty(),
            _ => false,
        };
        let original = self.original(view.lower(ino)).await?;
        if let Some((found, original)) = &original
            && !has_names
            && !self.above_own.contains(&ino)
        {
            let is_unchanged = match original.source.published() {
                Some(tree) => self.leaves_out_nothing_more(tree.commit(), *path == original.path),
                // A bucket's directory that was listed must keep the versions of that listing.
                None => original.source.is_commit() || view.index.listing(found.ino).is_none(),
            };
            if is_unchanged {
                return Ok(ExportedBody::Unchanged(Box::new(original.clone())));
            }
        }
        self.pending.push((path.clone(), ino, self.dirs.len()));
        let original = original.map(|(_, original)| original);
        self.dirs.push(ExportedDir { entries: Vec::new(), original });
        Ok(ExportedBody::Dir(self.dirs.len() - 1))
    }

    /// Returns whether a directory of `commit` is known to hold no path that must be left out.
    fn leaves_out_nothing_more(&self, commit: &CommitInfo, is_at_same_path: bool) -> bool {
        let applied = &commit.left_out[..commit.applied_rules];
        let was_applied = |rule: &Policy| applied.iter().any(|it| it.globs() == rule.globs());
        self.rules().all(|rule| is_at_same_path && was_applied(rule))
    }
}
