//! The two files that hold the catalog.
//!
//! Each file is the whole catalog, followed by the updates that later saves have appended. A save
//! therefore costs what has changed, and not the number of workspaces.

use std::io;

use imbl::{ordmap, ordset};
use serde::{Deserialize, Serialize};

use super::{
    catalog::{Catalog, ChainId, Span, TAGS},
    disk::Disk,
    format::read_file,
    frame,
};
use crate::{Error, Result};

pub(super) const FILES: [&str; 2] = ["catalog.a", "catalog.b"];
/// The updates may be as long as the whole catalog, or this long, before it is written again.
const MIN_UPDATES_LEN: u64 = 4096;

/// The difference between one save of the catalog and the next.
#[derive(Serialize, Deserialize)]
struct Update {
    /// The new counters, with only the tags, chains and merge bases that are new or have changed.
    changed: Catalog,
    removed_chains: Vec<ChainId>,
    removed_merge_bases: Vec<Span>,
}

impl Update {
    fn between(old: &Catalog, new: &Catalog) -> Self {
        let is_new = |tag: &&u64| Some(*tag) != old.tags.front();
        let tags = new.tags.iter().take_while(is_new).copied().collect();
        let mut update = Self {
            changed: Catalog { tags, chains: <_>::default(), merge_bases: <_>::default(), ..*new },
            removed_chains: Vec::new(),
            removed_merge_bases: Vec::new(),
        };
        for item in old.chains.diff(&new.chains) {
            match item {
                ordmap::DiffItem::Add(&id, chain)
                | ordmap::DiffItem::Update { new: (&id, chain), .. } => {
                    update.changed.chains.insert(id, chain.clone());
                }
                ordmap::DiffItem::Remove(&id, _) => update.removed_chains.push(id),
            }
        }
        for item in old.merge_bases.diff(&new.merge_bases) {
            match item {
                ordset::DiffItem::Add(&span) => drop(update.changed.merge_bases.insert(span)),
                ordset::DiffItem::Remove(&span) => update.removed_merge_bases.push(span),
            }
        }
        update
    }

    fn applied_to(self, old: Catalog) -> Catalog {
        let Catalog { tags: old_tags, mut chains, mut merge_bases, .. } = old;
        let mut new = self.changed;
        for id in &self.removed_chains {
            chains.remove(id);
        }
        for span in &self.removed_merge_bases {
            merge_bases.remove(span);
        }
        chains.extend(new.chains);
        merge_bases.extend(new.merge_bases);
        new.tags.extend(old_tags);
        new.tags.truncate(TAGS);
        Catalog { chains, merge_bases, ..new }
    }
}

/// What both files hold after a save that succeeded.
pub(super) struct SavedCatalog {
    pub catalog: Catalog,
    /// The length of the whole catalog with which the files begin.
    whole_len: u64,
    updates_len: u64,
}

impl SavedCatalog {
    pub fn has_updates(&self) -> bool {
        self.updates_len > 0
    }
}

/// Loads the newer of the copies that are intact.
pub(super) fn load(disk: &dyn Disk) -> Result<Catalog> {
    let copies = [load_copy(disk, FILES[0])?, load_copy(disk, FILES[1])?];
    let newest = copies.into_iter().flatten().max_by_key(|copy| copy.serial);
    newest.ok_or_else(|| Error::damaged("catalog.a and catalog.b both fail their checksums"))
}

/// Loads one copy as far as it is intact.
fn load_copy(disk: &dyn Disk, name: &str) -> Result<Option<Catalog>> {
    let bytes = match read_file(disk, name) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        outcome => outcome.map_err(|cause| Error::disk(name, cause))?,
    };
    let Some(mut catalog) = frame::open::<Catalog>(0, &bytes) else { return Ok(None) };
    let mut rest = frame::skip(&bytes);
    // An update's checksum covers its serial number, so one from an earlier time never fits.
    while let Some(update) = frame::open::<Update>(catalog.serial + 1, rest) {
        catalog = update.applied_to(catalog);
        rest = frame::skip(rest);
    }
    Ok(Some(catalog))
}

/// Saves `catalog` by appending to both files, or by writing them again if the updates have grown
/// long. `saved` is what they hold.
pub(super) fn update(
    disk: &dyn Disk,
    saved: &SavedCatalog,
    catalog: &Catalog,
) -> Result<SavedCatalog> {
    let bytes = frame::encode(saved.catalog.serial + 1, &Update::between(&saved.catalog, catalog))?;
    let updates_len = saved.updates_len + bytes.len() as u64;
    if updates_len > saved.whole_len.max(MIN_UPDATES_LEN) {
        return rewrite(disk, catalog, true);
    }
    for name in FILES {
        let append = || {
            let file = disk.open(name)?;
            file.write_at(&[&bytes], saved.whole_len + saved.updates_len)?;
            file.sync()
        };
        match append() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return rewrite(disk, catalog, true);
            }
            outcome => outcome.map_err(|cause| Error::disk(name, cause))?,
        }
    }
    Ok(SavedCatalog { catalog: catalog.clone(), whole_len: saved.whole_len, updates_len })
}

/// Overwrites one file after the other with the whole catalog, which needs no new space unless the
/// catalog grew. One copy is intact and durable at every instant.
///
/// `is_settled` says that the last save succeeded. After a failed one, a copy can look intact and
/// not yet be on the disk.
pub(super) fn rewrite(
    disk: &dyn Disk,
    catalog: &Catalog,
    is_settled: bool,
) -> Result<SavedCatalog> {
    let bytes = frame::encode(0, catalog)?;
    let serial = |name| Ok::<_, Error>(load_copy(disk, name)?.map(|copy| copy.serial));
    let mut copies = [(serial(FILES[0])?, FILES[0]), (serial(FILES[1])?, FILES[1])];
    copies.sort_unstable();
    if !is_settled && let (Some(_), newer) = copies[1] {
        let outcome = disk.open(newer).and_then(|file| file.sync());
        outcome.map_err(|cause| Error::disk(newer, cause))?;
    }
    for (_, name) in copies {
        let write = || {
            let file = match disk.open(name) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => disk.create(name),
                other => other,
            }?;
            file.write_at(&[&bytes], 0)?;
            if file.size()? > bytes.len() as u64 {
                file.truncate(bytes.len() as u64)?;
            }
            file.sync()
        };
        write().map_err(|cause| Error::disk(name, cause))?;
    }
    Ok(SavedCatalog { catalog: catalog.clone(), whole_len: bytes.len() as u64, updates_len: 0 })
}
