//! Checks the changes of an import against the policies.

use crate::{
    Protection, Result,
    merge::{Incoming, same_leaf},
    tree::{Body, Leaf, View},
};

/// Moves the bytes that a program appended, from `start` on, behind what others have appended
/// meanwhile. A merge by lines would move the others' bytes.
async fn append_after(present: View<'_>, change: &mut Incoming, start: u64) -> Result<()> {
    let Some(ours) = present.leaf_at(&change.path).await? else { return Ok(()) };
    let Some(after) = &mut change.after else { return Ok(()) };
    // The addition is there already if an import is repeated after a crash.
    if let (Body::File(theirs), Body::File(added)) = (&ours.body, &after.body)
        && change.before.as_ref().map(|it| it.meta.version) != Some(ours.meta.version)
        && !same_leaf(present.index, &ours, after, false).await?
    {
        let mut joined = theirs.clone();
        let mut position = start;
        while position < added.size {
            let (len, extent) = added.piece(position);
            if let Some(extent) = extent {
                joined.write(theirs.size + position - start, extent);
            }
            position += len;
        }
        joined.resize(theirs.size + added.size - start);
        after.body = Body::File(joined);
        after.meta.mode = ours.meta.mode;
        change.before = Some(ours);
    }
    Ok(())
}

/// Returns whether `change`, which was made to `start`, is to be imported, and fails if a policy
/// refuses it. A change with no effect is left out without a refusal.
pub(super) async fn check_change(
    start: View<'_>,
    present: View<'_>,
    change: &mut Incoming,
) -> Result<bool> {
    let Some(before) = &change.before else {
        let is_dir = change.after.as_ref().is_some_and(Leaf::is_dir);
        start.rules.check_create(&change.path, is_dir)?;
        if start.rules.protection(&change.path, is_dir).is_some() {
            append_after(present, change, 0).await?;
        }
        return Ok(true);
    };
    let Some((rule_match, _)) = start.rule_match(before.ino) else { return Ok(true) };
    let index = start.index;
    let is_hidden = rule_match.protection == Protection::Hidden;
    match &change.after {
        None if is_hidden => return Ok(false),
        Some(after) if after.meta.mode == before.meta.mode && !is_hidden => {
            if same_leaf(index, before, after, false).await? {
                return Ok(false);
            }
            if rule_match.protection == Protection::AppendOnly
                && let (Ok(old), Ok(new)) = (before.content(index), after.content(index))
                && new.size > old.size
            {
                let mut beginning = new.into_owned();
                let size = old.size;
                beginning.resize(size);
                if old.equals(index, &beginning, index).await? {
                    return append_after(present, change, size).await.map(|()| true);
                }
            }
        }
        _ => {}
    }
    Err(rule_match.refusal().at(&change.path))
}
