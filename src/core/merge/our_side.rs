//! Uses a workspace as our side of a merge: reads what it has, and later makes the planned edits.

use std::collections::{HashMap, HashSet};

use super::{Counterparts, Database, Incoming, Plan};
use crate::{
    Error, ErrorKind, Ino, Result, WorkspacePath,
    index::PinLevel,
    sqlite::MAIN,
    tree::{Leaf, Leaves, Mutation, TreeResult, View},
};

/// How often an operation plans when writers keep changing its paths.
pub(crate) const ATTEMPTS: usize = 8;

/// Returns whether an operation failed only because something changed while it planned.
pub(crate) fn lost_race(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Busy | ErrorKind::SourceChanged)
}

/// Finds where our side has what the ancestor had at a path.
struct MoveTracker<'a> {
    ancestor: View<'a>,
    ours: View<'a>,
    counterparts: &'a Counterparts,
    /// The paths that came in.
    taken: HashSet<WorkspacePath>,
    /// Those of them that are no longer directories.
    ended: HashSet<WorkspacePath>,
    /// For each path so far: where we have it, and whether we moved it against the other side.
    found: HashMap<WorkspacePath, (WorkspacePath, bool)>,
}

impl MoveTracker<'_> {
    /// Returns our path for `origin`, and whether our side moved it against the other side.
    async fn locate(&mut self, origin: &WorkspacePath) -> Result<(WorkspacePath, bool)> {
        let unknown: Vec<_> =
            origin.ancestors().take_while(|it| !self.found.contains_key(it)).collect();
        for origin in unknown.into_iter().rev() {
            let Some((dir, name)) = origin.parent().zip(origin.name()) else { continue };
            let (home, is_moved) = self.found[&dir].clone();
            let mut location = (home.join(&name), is_moved && self.ended.contains(&dir));
            let Self { ancestor, ours, .. } = *self;
            if ours.with_listings(|| ours.at(&location.0)).await?.is_none()
                && ancestor.is_related(ours)
                && let Ok(Some(ino)) = ancestor.at(&origin)
                && let Some(path) =
                    ours.reachable_path(*self.counterparts.get(&ino).unwrap_or(&ino))
            {
                location = (path, true);
            }
            if location.0 != origin && self.taken.contains(&location.0) {
                location = (origin.clone(), false);
            }
            self.found.insert(origin, location);
        }
        Ok(self.found[origin].clone())
    }
}

/// Sets the path on our side in each incoming change. Returns what our side has around those paths,
/// and the databases that the changes may touch. `counterparts` has the nodes whose numbers differ
/// between the ancestor and our side.
pub(crate) async fn read_our_side(
    ancestor: View<'_>,
    ours: View<'_>,
    counterparts: &Counterparts,
    incoming: &mut [Incoming],
) -> Result<(Leaves, Vec<Database>)> {
    let root = WorkspacePath::root();
    let mut tracker = MoveTracker {
        ancestor,
        ours,
        counterparts,
        taken: incoming.iter().map(|change| change.origin.clone()).collect(),
        ended: incoming
            .iter()
            .filter(|change| change.removes_dir())
            .map(|change| change.origin.clone())
            .collect(),
        found: HashMap::from([(root.clone(), (root.clone(), false))]),
    };
    let mut leaves = Leaves::from([(root, ours.leaf(Ino::ROOT)?)]);
    let mut used = HashSet::new();
    for change in incoming.iter_mut() {
        (change.path, change.is_moved) =
            tracker.locate(&change.origin).await.map_err(|e| e.at(&change.origin))?;
        if !used.insert(change.path.clone()) {
            change.path = change.origin.clone();
            change.is_moved = false;
        }
        add_leaves(ours, change, &mut leaves).await?;
    }
    let mut databases = Database::candidates(ours.index, incoming);
    for database in &mut databases {
        // The ancestor's leaves are meaningless if it has another index. In such a merge all files
        // of a database are among the incoming changes.
        if std::ptr::eq(ancestor.index, ours.index) {
            database.complete(ancestor).await?;
        }
        let main = &database.files[MAIN];
        let (path, is_moved) = if database.is_incoming[MAIN] {
            (main.path.clone(), main.is_moved)
        } else {
            tracker.locate(&main.origin).await?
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

/// Adds what our side has at the path of a change and above it. For a directory that is to be
/// removed, it adds the entries too.
async fn add_leaves(ours: View<'_>, change: &Incoming, leaves: &mut Leaves) -> Result<()> {
    if let Some(ino) = ours.with_listings(|| ours.at(&change.path)).await? {
        leaves.insert(change.path.clone(), ours.fresh_leaf(ino).await?);
        // A directory that was never listed holds nothing that the ancestor did not.
        let inside =
            if change.removes_dir() { ours.dir(ino).ok().map(|dir| dir.all()) } else { None };
        for (name, link) in inside.unwrap_or_default() {
            leaves.entry(change.path.join(&name)).or_insert(ours.leaf(link.ino)?);
        }
    }
    for dir in change.path.ancestors().skip(1) {
        if leaves.contains_key(&dir) {
            break;
        }
        leaves.extend(ours.leaf_at(&dir).await?.map(|leaf| (dir, leaf)));
    }
    Ok(())
}

impl Mutation<'_> {
    /// Makes the edits of a plan. Fails with `Busy` if the workspace has changed at a path that the
    /// plan depends on.
    pub(crate) fn apply_plan(&mut self, plan: &Plan, incoming: &[Incoming]) -> TreeResult<()> {
        let paths = incoming
            .iter()
            .map(|change| &change.path)
            .chain(plan.edits.keys())
            .chain(&plan.consulted);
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
            let replaced = plan.edits.keys().filter_map(|path| Some(plan.ours.get(path)?.ino));
            self.require_bases(replaced, PinLevel::SmallText)?;
        }
        // Removals come first, so that a node that moves finds its number free.
        for (path, _) in plan.edits.iter().rev().filter(|(_, new)| new.is_none()) {
            self.remove_tree(path)?;
        }
        for (path, leaf) in plan.edits.iter().filter_map(|(path, new)| Some((path, new.as_ref()?)))
        {
            self.put_leaf(path, leaf, true)?;
        }
        self.blobs.extend(&plan.blobs);
        Ok(())
    }
}
