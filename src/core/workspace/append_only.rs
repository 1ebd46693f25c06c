//! Writes to append-only files by offset.

use super::Workspace;
use crate::{ErrorKind, Ino, Result, Transition, storage::Guard, tree::Txn};

/// How often an append starts again because another filled the same range first.
const ATTEMPTS: usize = 3;

impl Workspace {
    /// Writes to an append-only file, which takes bytes that it already has there for no change.
    /// A kernel sends whole pages, and not in order. The caller holds a guard.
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
            let (mut gaps, mut position) = (content.gaps(offset, end), offset);
            for (from, to) in gaps.clone().into_iter().chain([(end, end)]) {
                if content.read(&state.index, position, from - position).await?
                    != part(position, from)
                {
                    // So that the one check there is refuses it.
                    gaps = vec![(offset, end)];
                }
                position = to;
            }
            let mut write = |txn: &mut Txn<'_>| {
                self.police(txn);
                let fill = |txn: &mut Txn<'_>| {
                    gaps.iter().try_for_each(|&(from, to)| txn.write(ino, from, part(from, to)))
                };
                Ok(txn.watching(ino, fill)?.1)
            };
            match self.persevere(None, &mut write).await {
                Err(e) if e.kind() == ErrorKind::Policy && attempts < ATTEMPTS => attempts += 1,
                outcome => return Ok(outcome?.0),
            }
        }
    }
}
