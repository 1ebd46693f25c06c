//! Aliases, by which equal content is stored once.
//!
//! An alias says that a range of one blob has the same bytes as a range of an earlier blob. Reads
//! follow it, so the later range can be freed while every record that names it stays as it is. An
//! alias always leads to a lower address, so there are no cycles.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::{RwLock, RwLockReadGuard};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::{blob::BlobRange, disk::Disk, format::read_file, frame};
use crate::{Error, Result};

const PREFIX: &str = "aliases-";
/// One table has the aliases of all blobs that start within this many addresses.
const TABLE_SPAN: u64 = 64 << 20;
const CACHED_TABLES: usize = 64;

/// Says that the bytes from `address` on are those of `target`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Alias {
    pub address: u64,
    pub target: BlobRange,
}

impl Alias {
    pub fn end(self) -> u64 {
        self.address + self.target.len
    }
}

/// Aliases that do not overlap, sorted by address.
pub(super) type Table = Vec<Alias>;

/// Returns the number of the table that has the aliases of `range`.
pub(super) fn table_of(range: BlobRange) -> u64 {
    range.blob.address - range.blob.address % TABLE_SPAN
}

fn file_name(table: u64) -> String {
    format!("{PREFIX}{table:016x}")
}

/// Follows aliases until only ranges without one are left, and returns those in the order of their
/// bytes. `next_alias` returns the first alias that ends after the start of a range.
pub(super) fn resolve(
    range: BlobRange,
    mut next_alias: impl FnMut(BlobRange) -> Result<Option<Alias>>,
) -> Result<Vec<BlobRange>> {
    let mut resolved = Vec::new();
    let mut pending = vec![range];
    while let Some(range) = pending.pop() {
        let start = range.address();
        let len = match next_alias(range)? {
            Some(alias) if alias.address <= start => {
                let target = alias.target.skip(start - alias.address).take(range.len);
                pending.extend((target.len < range.len).then(|| range.skip(target.len)));
                pending.push(target);
                continue;
            }
            Some(alias) => range.len.min(alias.address - start),
            None => range.len,
        };
        resolved.push(range.take(len));
        pending.extend((len < range.len).then(|| range.skip(len)));
    }
    Ok(resolved)
}

/// The saved aliases of a store. Tables are loaded when they are needed.
pub(super) struct Aliases {
    disk: Arc<dyn Disk>,
    /// The numbers of the tables that exist. A read holds this lock until it has its bytes, so
    /// nothing reads a range any more once an alias for it is in place.
    tables: RwLock<BTreeSet<u64>>,
    cache: Cache<u64, Arc<Table>>,
}

/// Looks up aliases, which stay as they are until it is dropped.
pub(super) struct AliasReader<'a> {
    aliases: &'a Aliases,
    tables: RwLockReadGuard<'a, BTreeSet<u64>>,
}

impl AliasReader<'_> {
    /// Returns whether there may be an alias for `range`. This reads no table.
    pub fn may_cover(&self, range: BlobRange) -> bool {
        self.tables.contains(&table_of(range))
    }

    /// Returns the first alias that ends after the start of `range`.
    pub fn next_alias(&self, range: BlobRange) -> Result<Option<Alias>> {
        if !self.may_cover(range) {
            return Ok(None);
        }
        let table = self.aliases.table(table_of(range))?;
        Ok(table.get(table.partition_point(|alias| alias.end() <= range.address())).copied())
    }
}

impl Aliases {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, tables: RwLock::default(), cache: Cache::new(CACHED_TABLES) }
    }

    /// Registers the tables among `names`, and removes what an interrupted save left behind.
    pub fn register_files(&self, names: &[String]) -> Result<()> {
        for name in names {
            let Some(number) = name.strip_prefix(PREFIX) else { continue };
            if number.ends_with(".new") {
                self.disk.remove(name).map_err(|cause| Error::disk(name, cause))?;
            } else if let Ok(table) = u64::from_str_radix(number, 16) {
                self.tables.write().insert(table);
            }
        }
        Ok(())
    }

    pub fn reader(&self) -> AliasReader<'_> {
        AliasReader { aliases: self, tables: self.tables.read() }
    }

    /// Loads a table. Its file holds it twice, because it serves many workspaces.
    fn table(&self, table: u64) -> Result<Arc<Table>> {
        self.cache.get_or_insert_with(&table, || {
            let name = file_name(table);
            let bytes = read_file(&*self.disk, &name).map_err(|cause| Error::disk(&name, cause))?;
            let copies = [&bytes[..], &bytes[bytes.len() / 2..]];
            let intact = copies.into_iter().find_map(|copy| frame::open(table, copy));
            let damaged = || Error::damaged(format_args!("{name} fails its checksum"));
            intact.map(Arc::new).ok_or_else(damaged)
        })
    }

    /// Makes `wanted` the only aliases. A table that cannot be written stays as it was, and the
    /// first such error is returned. The caller keeps other saves out.
    pub fn replace_all(&self, wanted: BTreeMap<u64, Table>) -> Result<()> {
        let present = self.tables.read().clone();
        let mut outcome = Ok(());
        for &table in present.iter().filter(|table| !wanted.contains_key(table)) {
            outcome = outcome.and(self.remove(table));
        }
        for (table, aliases) in wanted {
            if !present.contains(&table) || !self.table(table).is_ok_and(|old| *old == aliases) {
                outcome = outcome.and(self.write(table, &aliases));
            }
        }
        outcome
    }

    fn remove(&self, table: u64) -> Result<()> {
        let name = file_name(table);
        let mut tables = self.tables.write();
        self.disk.remove(&name).map_err(|cause| Error::disk(&name, cause))?;
        tables.remove(&table);
        self.cache.remove(&table);
        Ok(())
    }

    fn write(&self, table: u64, aliases: &Table) -> Result<()> {
        let name = file_name(table);
        let temp_name = format!("{name}.new");
        let bytes = frame::encode(table, aliases)?;
        let write = || {
            let file = self.disk.create(&temp_name)?;
            file.write_at(&[&bytes, &bytes], 0)?;
            file.sync()?;
            let mut tables = self.tables.write();
            self.disk.rename(&temp_name, &name)?;
            tables.insert(table);
            self.cache.remove(&table);
            Ok(())
        };
        write().map_err(|cause| {
            let _ = self.disk.remove(&temp_name);
            Error::disk(&name, cause)
        })
    }

    /// Makes the tables that were written so far durable.
    pub fn sync(&self) -> Result<()> {
        if self.tables.read().is_empty() {
            return Ok(());
        }
        self.disk.sync_names().map_err(|cause| Error::disk("the folder", cause))
    }

    /// Returns the length of all files.
    pub fn size(&self) -> Result<u64> {
        let size = |name: String| {
            let size = self.disk.open(&name).and_then(|file| file.size());
            size.map_err(|cause| Error::disk(&name, cause))
        };
        self.tables.read().iter().map(|&table| size(file_name(table))).sum()
    }
}
