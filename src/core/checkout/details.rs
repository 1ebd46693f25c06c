//! Restores what a merge does not keep and a build depends on: times, owners and hard links.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::{
    Attr, ErrorKind, Ino, Result, WorkspacePath,
    merge::{Incoming, Plan},
    tree::{Body, Leaf, NodeEdit, Place, Step, Txn},
};

pub(super) struct Details {
    /// See [`ScannedEntry::identity`](super::ScannedEntry::identity).
    pub identities: HashMap<WorkspacePath, u64>,
    /// The directories that were there before, with their times now.
    pub dirs: Vec<(WorkspacePath, Leaf)>,
    /// The new paths of renamed files.
    pub renamed: HashSet<WorkspacePath>,
    /// The result: the files that the workspace has just as the checkout does.
    pub kept: Mutex<Vec<(WorkspacePath, Attr)>>,
}

fn stamp(txn: &mut Txn<'_>, ino: Ino, leaf: &Leaf) -> Result<()> {
    let (attr, wanted) = (txn.view().attr(ino)?, (leaf.meta.mtime, leaf.meta.owner));
    if attr.mtime == wanted.0 && (attr.owner == wanted.1 || wanted.1.is_none()) {
        return Ok(());
    }
    txn.stamp(ino, |meta| (meta.mtime, meta.owner) = wanted)
}

impl Details {
    pub fn restore(&self, txn: &mut Txn<'_>, plan: &Plan, incoming: &[Incoming]) -> Step<()> {
        let mark = |leaf: &Leaf| (leaf.ino, leaf.meta.version);
        let version = |leaf: &Leaf| (leaf.kind(), (!leaf.is_dir()).then_some(leaf.meta.version));
        let is_undisturbed = |one: &&Incoming| {
            one.path == one.origin
                && plan.ours.get(&one.path).map(version) == one.before.as_ref().map(version)
                && !plan.databases.iter().any(|it| it.paths().any(|path| *path == one.path))
                && !plan.clashes.iter().any(|clash| one.path.starts_with(&clash.path))
        };
        let removed = incoming.iter().filter(|one| one.after.is_none()).filter(is_undisturbed);
        let removed: HashSet<_> = removed.filter_map(|one| one.before.as_ref().map(mark)).collect();
        let (mut linked, mut kept, mut dirs) = (HashMap::new(), Vec::new(), Vec::new());
        for Incoming { path, after, .. } in incoming.iter().filter(is_undisturbed) {
            let Some((leaf, own)) = after.as_ref().zip(txn.view().at(path)?) else { continue };
            if leaf.is_dir() {
                dirs.push((path, leaf));
                continue;
            }
            let now = txn.view().leaf(own)?;
            if self.renamed.contains(path)
                && matches!((&now.body, &leaf.body), (Body::Follows(_), Body::File(_)))
                && removed.contains(&mark(&now))
            {
                // Otherwise the file would be lost when its source deletes the old name.
                txn.edit(own, NodeEdit::Body(leaf.body.clone()))?;
            }
            let ino = self.identities.get(path).map_or(own, |it| *linked.entry(*it).or_insert(own));
            if ino != own
                && let Some((parent, name)) = path.parent().zip(path.name())
            {
                let dir = txn.view().at(&parent)?.ok_or(ErrorKind::Stale)?;
                txn.prune(path)?;
                txn.link(ino, &Place { dir, name })?;
            }
            stamp(txn, ino, leaf)?;
            kept.push((path, ino));
        }
        if txn.is_edited {
            for (path, leaf) in dirs.into_iter().chain(self.dirs.iter().map(|it| (&it.0, &it.1))) {
                if let Some(ino) = txn.view().at(path)?
                    && txn.view().leaf(ino)?.is_dir()
                {
                    stamp(txn, ino, leaf)?;
                }
            }
        }
        let described =
            kept.into_iter().map(|(path, ino)| Ok((path.clone(), txn.view().attr(ino)?)));
        *self.kept.lock() = described.collect::<Result<_>>()?;
        Ok(())
    }
}
