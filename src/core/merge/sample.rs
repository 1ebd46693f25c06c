//! A workspace as our side of a merge: reading what it has, and then taking the steps.

use std::collections::{HashMap, HashSet};

use super::{Database, Incoming, Plan};
use crate::{
    Error, ErrorKind, Ino, Result, WorkspacePath,
    index::Want,
    sqlite::MAIN,
    tree::{Leaf, Leaves, Step, Txn, View},
};

/// How often an operation plans anew when writers get ahead of it.
pub(crate) const ATTEMPTS: usize = 8;

/// Whether an operation failed only because something changed while it planned.
pub(crate) fn is_overtaken(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Busy | ErrorKind::SourceChanged)
}

/// Finds where our side has what the ancestor had at a path.
struct Tracker<'a> {
    ancestor: View<'a>,
    ours: View<'a>,
    /// The paths that came in, and those of them that are no longer directories.
    taken: HashSet<WorkspacePath>,
    ended: HashSet<WorkspacePath>,
    /// For each path so far: where we have it, and whether we moved it against the other side.
    found: HashMap<WorkspacePath, (WorkspacePath, bool)>,
}

impl Tracker<'_> {
    async fn follow(&mut self, origin: &WorkspacePath) -> Result<(WorkspacePath, bool)> {
        let unknown: Vec<_> =
            origin.ancestors().take_while(|it| !self.found.contains_key(it)).collect();
        for origin in unknown.into_iter().rev() {
            let Some((dir, name)) = origin.parent().zip(origin.name()) else { continue };
            let (home, is_moved) = self.found[&dir].clone();
            let mut place = (home.join(&name), is_moved && self.ended.contains(&dir));
            let Self { ancestor, ours, .. } = *self;
            if ours.settle(|| ours.at(&place.0)).await?.is_none()
                && let Some(ino) =
                    ancestor.at(&origin).ok().flatten().filter(|_| ancestor.is_related(ours))
                && let Some(path) = ours.whereabouts(ino)
            {
                place = (path, true);
            }
            if place.0 != origin && self.taken.contains(&place.0) {
                place = (origin.clone(), false);
            }
            self.found.insert(origin, place);
        }
        Ok(self.found[origin].clone())
    }
}

/// Gives each incoming change its path on our side, and returns what a merge must know of that,
/// and the databases that the changes may touch.
pub(crate) async fn sample(
    ancestor: View<'_>,
    ours: View<'_>,
    incoming: &mut [Incoming],
) -> Result<(Leaves, Vec<Database>)> {
    let root = WorkspacePath::root();
    let mut tracker = Tracker {
        ancestor,
        ours,
        taken: incoming.iter().map(|one| one.origin.clone()).collect(),
        ended: incoming.iter().filter(|one| one.ends_dir()).map(|one| one.origin.clone()).collect(),
        found: HashMap::from([(root.clone(), (root.clone(), false))]),
    };
    let mut leaves = Leaves::from([(root, ours.leaf(Ino::ROOT)?)]);
    let mut used = HashSet::new();
    for one in incoming.iter_mut() {
        (one.path, one.is_moved) =
            tracker.follow(&one.origin).await.map_err(|e| e.at(&one.origin))?;
        if !used.insert(one.path.clone()) {
            (one.path, one.is_moved) = (one.origin.clone(), false);
        }
        add_leaves(ours, one, &mut leaves).await?;
    }
    let mut databases = Database::candidates(ours.index, incoming);
    for database in &mut databases {
        // The leaves of another index mean nothing here. Such a merge brings all files along.
        if std::ptr::eq(ancestor.index, ours.index) {
            database.complete(ancestor).await?;
        }
        let main = &database.files[MAIN];
        let (path, is_moved) = if database.is_incoming[MAIN] {
            (main.path.clone(), main.is_moved)
        } else {
            tracker.follow(&main.origin).await?
        };
        database.move_to(&path, is_moved);
        for file in &database.files {
            if !leaves.contains_key(&file.path) {
                add_leaves(ours, file, &mut leaves).await?;
            }
        }
    }
    Ok((leaves, databases))
}

/// Adds what our side has at the path of a change, above it, and in it if it is to go.
async fn add_leaves(ours: View<'_>, one: &Incoming, leaves: &mut Leaves) -> Result<()> {
    if let Some(ino) = ours.settle(|| ours.at(&one.path)).await? {
        leaves.insert(one.path.clone(), ours.fresh_leaf(ino).await?);
        // One that was never listed holds nothing that the ancestor did not.
        let inside = ours.dir(ino).ok().filter(|_| one.ends_dir()).map(|dir| dir.all());
        for (name, link) in inside.unwrap_or_default() {
            leaves.entry(one.path.join(&name)).or_insert(ours.leaf(link.ino)?);
        }
    }
    for dir in one.path.ancestors().skip(1) {
        if leaves.contains_key(&dir) {
            break;
        }
        leaves.extend(ours.leaf_at(&dir).await?.map(|leaf| (dir, leaf)));
    }
    Ok(())
}

impl Txn<'_> {
    /// Takes the steps of a plan, unless the workspace has changed at a path that it rests on.
    pub(crate) fn carry_out(&mut self, plan: &Plan, incoming: &[Incoming]) -> Step<()> {
        let paths =
            incoming.iter().map(|one| &one.path).chain(plan.steps.keys()).chain(&plan.consulted);
        for path in paths.filter(|path| !plan.ours.contains_key(path)).chain(plan.ours.keys()) {
            let view = self.view();
            let now = view.at(path)?.map(|ino| view.leaf(ino)).transpose()?;
            let stays_dir = plan.result(path).is_some_and(Leaf::is_dir);
            let marks = |leaf: &Leaf| {
                (
                    leaf.ino,
                    leaf.meta.mode,
                    (!leaf.is_dir() || !stays_dir).then_some(leaf.meta.version),
                )
            };
            if now.as_ref().map(marks) != plan.ours.get(path).map(marks) {
                let message = "it keeps changing; try again once its writer pauses";
                return Err(Error::new(ErrorKind::Busy, message).at(path).into());
            }
        }
        if !self.is_rebase {
            let replaced = plan.steps.keys().filter_map(|path| Some(plan.ours.get(path)?.ino));
            self.require_bases(replaced, Want::SmallText)?;
        }
        // First, so that a node that moves finds its number free.
        for (path, _) in plan.steps.iter().rev().filter(|(_, new)| new.is_none()) {
            self.prune(path)?;
        }
        for (path, leaf) in plan.steps.iter().filter_map(|(path, new)| Some((path, new.as_ref()?)))
        {
            self.graft(path, leaf, true)?;
        }
        self.blobs.extend(&plan.blobs);
        Ok(())
    }
}
