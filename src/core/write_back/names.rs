//! Finds what a destination cannot hold as the workspace has it, before anything is written.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::tasks::{Task, Writer};
use crate::{
    ConflictKind, Kind, Name, Result, WorkspacePath,
    host::is_reserved_on_windows,
    merge::{Incoming, PlannedConflict},
    probe::spelling::{folded, folded_sibling},
    tree::Leaves,
};

fn is_text(name: &Name) -> bool {
    str::from_utf8(name.as_bytes()).is_ok_and(|text| !text.contains(char::is_control))
}

/// Returns the old and the new path of each file or directory whose name the tasks change only in
/// case.
pub(super) fn case_renames(tasks: &[Task]) -> Vec<(&WorkspacePath, &WorkspacePath)> {
    let removed = tasks.iter().filter(|task| task.after.is_none());
    let removed: HashMap<_, _> = removed.map(|it| (folded_sibling(&it.path), &it.path)).collect();
    let added = tasks.iter().filter(|task| task.before.is_none());
    added.filter_map(|it| Some((*removed.get(&folded_sibling(&it.path))?, &it.path))).collect()
}

/// Clears `before` for old names that are gone already. A rename in case removes the old name
/// first, so an interrupted one can have left neither name. The merge must then add the new name,
/// and not find a conflict between a move and a deletion.
fn forget_removed_names(incoming: &mut [Incoming], there: &Leaves) {
    let whole = |path: &WorkspacePath| {
        Vec::from_iter(path.ancestors().filter_map(|it| it.name()).map(|it| folded(&it)))
    };
    let added = incoming.iter().filter(|change| change.before.is_none());
    let added: HashSet<_> = added.map(|change| whole(&change.path)).collect();
    for change in incoming.iter_mut().filter(|change| change.after.is_none()) {
        if !there.contains_key(&change.path) && added.contains(&whole(&change.path)) {
            change.before = None;
        }
    }
}

impl Writer<'_> {
    /// Returns a conflict for each device, and for each name that the destination cannot hold.
    /// `there` is what the destination has around the incoming paths.
    pub async fn unwritable(
        &mut self,
        incoming: &mut [Incoming],
        there: &Leaves,
    ) -> Result<Vec<PlannedConflict>> {
        let mut conflicts = Vec::new();
        let mut added = BTreeMap::<WorkspacePath, Vec<Name>>::new();
        for Incoming { path, before, after, .. } in &*incoming {
            let Some(after) = after else { continue };
            if matches!(after.kind(), Kind::CharDevice | Kind::BlockDevice) {
                conflicts.push(PlannedConflict::new(path, ConflictKind::Device));
            } else if let (None, Some(dir), Some(name)) = (before, path.parent(), path.name())
                && !self.probe.targets.contains_key(path)
            {
                added.entry(dir).or_default().push(name);
            }
        }
        let deleted = incoming.iter().filter(|change| change.after.is_none());
        let deleted: HashSet<_> = deleted.map(|change| &change.path).collect();
        // A directory stays if the destination has files of its own in it.
        let is_vacated = |path: WorkspacePath| {
            deleted.contains(&path) && there.range(path.below()).all(|it| deleted.contains(it.0))
        };
        let mut folds_case = false;
        for (dir, names) in added {
            let capabilities = self.capabilities(&self.nearest_dir(&dir, there)).await?;
            let mut spellings = HashMap::<String, HashSet<Name>>::new();
            if capabilities.folds_case {
                folds_case = true;
                let listed = if there.contains_key(&dir) {
                    self.probe.list(&dir).await?
                } else {
                    Vec::new()
                };
                let listed = listed.into_iter().map(|(name, _)| name);
                let staying = listed.filter(|name| !is_vacated(dir.join(name)));
                for name in staying.chain(names.clone()) {
                    spellings.entry(folded(&name)).or_default().insert(name);
                }
            }
            let is_bad = |name: &&Name| {
                (capabilities.is_windows && is_reserved_on_windows(name.as_bytes()))
                    || (capabilities.needs_text && !is_text(name))
                    || (capabilities.folds_case
                        && spellings.get(&folded(name)).is_some_and(|all| all.len() > 1))
            };
            conflicts.extend(
                names
                    .iter()
                    .filter(is_bad)
                    .map(|name| PlannedConflict::new(&dir.join(name), ConflictKind::BadName)),
            );
        }
        if folds_case {
            forget_removed_names(incoming, there);
        }
        Ok(conflicts)
    }
}
