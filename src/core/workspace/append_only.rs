//! Writes to append-only files by offset.

use super::Workspace;
use crate::{ErrorKind, Ino, Result, Transition, storage::Guard, tree::Mutation};

/// How often an append is tried when other writers fill the same range first.
const ATTEMPTS: usize = 3;

impl Workspace {
    /// Writes to an append-only file. Bytes that the file already has at their position are not a
    /// change, because a kernel sends whole pages, and not in order.
    pub(super) async fn write_append_only(
        &self,
        ino: Ino,
        offset: u64,
        bytes: &[u8],
        _: &Guard,
    ) -> Result<Transition> {
        let end = offset.checked_add(bytes.len() as u64).ok_or(ErrorKind::TooLarge)?;
        let part = |from: u64, to: u64| &bytes[(from - offset) as usize..(to - offset) as usize];
        let mut attempts = 1;
        loop {
            let state = self.state()?;
            state.live().fresh_attr(ino).await?;
            let content = state.live().content(ino)?;
            let mut gaps = content.gaps(offset, end);
            let mut position = offset;
            for (from, to) in gaps.clone().into_iter().chain([(end, end)]) {
                if content.read(&state.index, position, from - position).await?
                    != part(position, from)
                {
                    // The bytes differ. Writing the whole range lets the ordinary policy check
                    // refuse it.
                    gaps = vec![(offset, end)];
                }
                position = to;
            }
            let mut write = |mutation: &mut Mutation<'_>| {
                self.enforce_policies(mutation);
                let fill = |mutation: &mut Mutation<'_>| {
                    gaps.iter()
                        .try_for_each(|&(from, to)| mutation.write(ino, from, part(from, to)))
                };
                Ok(mutation.with_transition(ino, fill)?.1)
            };
            match self.mutate_guarded(None, &mut write).await {
                Err(e) if e.kind() == ErrorKind::Policy && attempts < ATTEMPTS => attempts += 1,
                outcome => return Ok(outcome?.0),
            }
        }
    }
}
