//! Which of a program's changes the policies let in.

use crate::{
    Protection, Result,
    merge::{Incoming, same},
    tree::{Body, Content, Extent, Leaf, View},
};

/// Has an addition of all from `start` on follow what others have added meanwhile, since merging
/// by lines would move their bytes.
async fn append_after(present: View<'_>, one: &mut Incoming, start: u64) -> Result<()> {
    let (Some(ours), Some(after)) = (present.leaf_at(&one.path).await?, &mut one.after) else {
        return Ok(());
    };
    // The addition is there already if an import is repeated after a crash.
    if let (Body::File(theirs), Body::File(added)) = (&ours.body, &after.body)
        && one.before.as_ref().map(|it| it.meta.version) != Some(ours.meta.version)
        && !same(present.index, &ours, after, false).await?
    {
        let (mut joined, mut position): (Content, _) = (theirs.clone(), start);
        while position < added.size {
            let (len, extent) = added.piece(position);
            extent
                .into_iter()
                .for_each(|it: Extent| joined.write(theirs.size + position - start, it));
            position += len;
        }
        joined.resize(theirs.size + added.size - start);
        (after.body, after.meta.mode) = (Body::File(joined), ours.meta.mode);
        one.before = Some(ours);
    }
    Ok(())
}

/// Whether `one` comes in, which was made to `start`. A change of nothing is left out without a
/// refusal.
pub(super) async fn admit(start: View<'_>, present: View<'_>, one: &mut Incoming) -> Result<bool> {
    let Some(before) = &one.before else {
        let is_dir = one.after.as_ref().is_some_and(Leaf::is_dir);
        start.rules.permit_new(&one.path, is_dir)?;
        if start.rules.protection(&one.path, is_dir).is_some() {
            append_after(present, one, 0).await?;
        }
        return Ok(true);
    };
    let Some((verdict, _)) = start.verdict(before.ino) else { return Ok(true) };
    let (index, is_hidden) = (start.index, verdict.protection == Protection::Hidden);
    match &one.after {
        None if is_hidden => return Ok(false),
        Some(after) if after.meta.mode == before.meta.mode && !is_hidden => {
            if same(index, before, after, false).await? {
                return Ok(false);
            }
            if verdict.protection == Protection::AppendOnly
                && let (Ok(old), Ok(new)) = (before.content(index), after.content(index))
                && new.size > old.size
            {
                let (mut beginning, size) = (new.into_owned(), old.size);
                beginning.resize(size);
                if old.equals(index, &beginning, index).await? {
                    return append_after(present, one, size).await.map(|()| true);
                }
            }
        }
        _ => {}
    }
    Err(verdict.refusal().at(&one.path))
}
