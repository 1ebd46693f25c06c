//! Restores what a merge does not keep and a build depends on: times, owners and hard links.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::{
    Attr, ErrorKind, Ino, Result, WorkspacePath,
    merge::{Incoming, Plan},
    tree::{Body, Dentry, Leaf, Mutation, NodeEdit, TreeResult},
};

/// The attributes that an import restores after its merge.
pub(super) struct AttributeFixes {
    /// See [`ScannedEntry::identity`](super::ScannedEntry::identity).
    pub identities: HashMap<WorkspacePath, u64>,
    /// The directories that were there before, with their times now.
    pub dirs: Vec<(WorkspacePath, Leaf)>,
    /// The new paths of renamed files.
    pub renamed: HashSet<WorkspacePath>,
    /// The result: the files that the workspace has exactly as the checkout does.
    pub kept: Mutex<Vec<(WorkspacePath, Attr)>>,
}

/// Gives a node the modification time and the owner of `leaf`.
fn copy_attributes(mutation: &mut Mutation<'_>, ino: Ino, leaf: &Leaf) -> Result<()> {
    let attr = mutation.view().attr(ino)?;
    let wanted = (leaf.meta.mtime, leaf.meta.owner);
    if attr.mtime == wanted.0 && (attr.owner == wanted.1 || wanted.1.is_none()) {
        return Ok(());
    }
    mutation.update_meta(ino, |meta| (meta.mtime, meta.owner) = wanted)
}

impl AttributeFixes {
    /// Restores the attributes at each path that only the checkout changed.
    pub fn restore(
        &self,
        mutation: &mut Mutation<'_>,
        plan: &Plan,
        incoming: &[Incoming],
    ) -> TreeResult<()> {
        let mark = |leaf: &Leaf| (leaf.ino, leaf.meta.version);
        let version = |leaf: &Leaf| (leaf.kind(), (!leaf.is_dir()).then_some(leaf.meta.version));
        let is_undisturbed = |change: &&Incoming| {
            change.path == change.origin
                && plan.ours.get(&change.path).map(version) == change.before.as_ref().map(version)
                && !plan.databases.iter().any(|it| it.paths().any(|path| *path == change.path))
                && !plan.conflicts.iter().any(|planned| change.path.starts_with(&planned.path))
        };
        let removed =
            incoming.iter().filter(|change| change.after.is_none()).filter(is_undisturbed);
        let removed: HashSet<_> =
            removed.filter_map(|change| change.before.as_ref().map(mark)).collect();
        let mut linked = HashMap::new();
        let mut kept = Vec::new();
        let mut dirs = Vec::new();
        for Incoming { path, after, .. } in incoming.iter().filter(is_undisturbed) {
            let Some((leaf, own)) = after.as_ref().zip(mutation.view().at(path)?) else { continue };
            if leaf.is_dir() {
                dirs.push((path, leaf));
                continue;
            }
            let now = mutation.view().leaf(own)?;
            if self.renamed.contains(path)
                && matches!((&now.body, &leaf.body), (Body::Follows(_), Body::File(_)))
                && removed.contains(&mark(&now))
            {
                // Otherwise the file would be lost when its source deletes the old name.
                mutation.edit(own, NodeEdit::Body(leaf.body.clone()))?;
            }
            let ino = self.identities.get(path).map_or(own, |it| *linked.entry(*it).or_insert(own));
            if ino != own
                && let Some((parent, name)) = path.parent().zip(path.name())
            {
                let dir = mutation.view().at(&parent)?.ok_or(ErrorKind::Stale)?;
                mutation.remove_tree(path)?;
                mutation.link(ino, &Dentry { dir, name })?;
            }
            copy_attributes(mutation, ino, leaf)?;
            kept.push((path, ino));
        }
        if mutation.is_edited {
            for (path, leaf) in dirs.into_iter().chain(self.dirs.iter().map(|it| (&it.0, &it.1))) {
                if let Some(ino) = mutation.view().at(path)?
                    && mutation.view().leaf(ino)?.is_dir()
                {
                    copy_attributes(mutation, ino, leaf)?;
                }
            }
        }
        let described =
            kept.into_iter().map(|(path, ino)| Ok((path.clone(), mutation.view().attr(ino)?)));
        *self.kept.lock() = described.collect::<Result<_>>()?;
        Ok(())
    }
}
