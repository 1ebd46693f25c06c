//! Writes a full copy of a workspace, after checking its size.

use std::path::Path;

use sandfs_core::{Baseline, Error, ErrorKind, Kind, Progress, Recheck, Result};

use crate::{
    mount::live::{
        LiveContext, Populated, SourceCursor, block_on,
        populate::{EntryMap, Purpose, host_original, populate},
    },
    platform::{quote_path, system},
};

/// A copy with more bytes or nodes than these is made only with `--via copy`. Bytes that can be
/// reflinked from the source do not count.
const MAX_BYTES: u64 = 8 << 30;
const MAX_NODES: u64 = 1_000_000;

/// Fails if copying `entries` into `dir` would cost more than users expect of a mount, or would not
/// fit on the disk.
fn check_size(entries: &EntryMap, dir: &Path) -> Result<()> {
    let files = Vec::from_iter(entries.values().flatten().filter(|it| it.attr.kind == Kind::File));
    let sample = files.iter().filter(|it| it.attr.size > 0).find_map(|it| host_original(it));
    let can_share = sample.is_some_and(|original| system::can_share_blocks(&original, dir));
    let copied = files.iter().filter(|it| !can_share || it.original.is_none());
    let bytes = copied.map(|it| it.attr.used.next_multiple_of(4096)).fold(0, u64::saturating_add);
    let free = system::free_space(dir).unwrap_or(u64::MAX);
    let mib = |bytes: u64| format!("{} MiB", bytes.div_ceil(1 << 20));
    let problem = match bytes {
        _ if entries.len() as u64 > MAX_NODES => format!("have more than {MAX_NODES} files"),
        _ if bytes > free => format!("need {}, and its disk has {} free", mib(bytes), mib(free)),
        ..=MAX_BYTES => return Ok(()),
        _ => format!("take {}, which is more than {} GiB", mib(bytes), MAX_BYTES >> 30),
    };
    let advice = "use \"sandfs run\", which needs no copy, or copy it anyway with --via copy";
    Err(Error::new(
        ErrorKind::TooLarge,
        format!("a copy at {} would {problem}; {advice}", quote_path(dir)),
    ))
}

/// Writes all of `state` into the empty folder `dir`. Without `any_size` it refuses a very large
/// copy. Returns what was written, a cursor for later changes in the sources, and warnings. Blocks.
pub(crate) fn write_copy(
    live: &LiveContext,
    state: &Baseline,
    dir: &Path,
    any_size: bool,
    progress: &Progress,
) -> Result<(Populated, SourceCursor, Vec<String>)> {
    let is_too_large = |nodes, _| !any_size && nodes > MAX_NODES;
    let (updates, mut warnings) = block_on(state.updates(None, &Recheck::default(), is_too_large))?;
    let entries =
        EntryMap::from_iter(updates.into_iter().map(|(path, update)| (path, update.after)));
    if !any_size {
        check_size(&entries, dir)?;
    }
    let mut source_cursor = SourceCursor::default();
    source_cursor.advance(live, state, true, false)?;
    let populated = populate(state, dir, &entries, Purpose::Copy, progress)?;
    warnings.extend(populated.warnings());
    Ok((populated, source_cursor, warnings))
}
