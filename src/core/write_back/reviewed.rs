//! Checks that an apply would write what was reviewed.

use std::collections::BTreeSet;

use crate::{
    Error, ErrorKind, Result, Scope, Workspace, WorkspacePath,
    delta::Filter,
    merge::agree,
    review::Selection,
    tree::{Side, State},
};

/// How many further paths the error names.
const NAMED: usize = 5;

/// Fails if `state` and `reviewed` differ at a path that one of them has changed. `selection` has
/// the changes of `state` that `filter` and `scope` select.
pub(super) async fn check_reviewed(
    state: &State,
    selection: &Selection,
    reviewed: &Workspace,
    (filter, scope): (&Filter, Scope),
) -> Result<()> {
    let (_guard, then) = reviewed.guarded_state()?;
    if !std::sync::Arc::ptr_eq(&then.index, &state.index) {
        let message = "the reviewed state is not of this workspace; give one of its snapshots";
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let bases = [then.view(Side::Base), state.view(Side::Base)];
    let earlier = Selection::new(&then, [bases[0], reviewed.visible(&then)], filter, scope).await?;
    let paths = |selection: &Selection| {
        BTreeSet::from_iter(selection.entries.iter().map(|(delta, _)| delta.path.clone()))
    };
    let now = paths(selection);
    let before = paths(&earlier);
    let mut changed = Vec::<&WorkspacePath>::new();
    for path in now.union(&before) {
        // A reviewed change that has been applied since is not a difference.
        if !now.contains(path) && !agree(&state.index, bases, path).await? {
            continue;
        }
        if !before.contains(path) || !agree(&state.index, [then.live(), state.live()], path).await?
        {
            changed.push(path);
        }
    }
    let Some((first, others)) = changed.split_first() else { return Ok(()) };
    let mut named = Vec::from_iter(others.iter().take(NAMED).map(|path| path.to_string()));
    if others.len() > NAMED {
        named.push(format!("{} more", others.len() - NAMED));
    }
    let also =
        if named.is_empty() { String::new() } else { format!(" (also {})", named.join(", ")) };
    let message = format!(
        "it has changed since it was reviewed{also}, so nothing was written; review it again, or \
         name only the other paths"
    );
    Err(Error::new(ErrorKind::GuardFailed, message).at(first))
}
