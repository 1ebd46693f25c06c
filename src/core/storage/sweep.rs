//! Frees the content that is not in use, and the content that an alias can stand for.

use std::{collections::BTreeMap, ops::Range};

use super::{
    Storage,
    aliases::{self, Alias, Table},
    blob::BlobRange,
    format,
};
use crate::{ErrorKind, Result};

/// The aliases that one garbage collection has found, on top of the saved ones.
pub(crate) struct NewAliases<'a> {
    storage: &'a Storage,
    /// Each alias's target, by its address.
    targets: BTreeMap<u64, BlobRange>,
}

impl<'a> NewAliases<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        Self { storage, targets: BTreeMap::new() }
    }

    /// Returns the first alias, saved or new, that ends after the start of `range`.
    fn next_alias(&self, range: BlobRange) -> Result<Option<Alias>> {
        let start = range.address();
        let alias = |(&address, &target): (&u64, &BlobRange)| Alias { address, target };
        let around = self.targets.range(..=start).next_back().map(alias);
        let new = around.filter(|it| it.end() > start);
        let new = new.or_else(|| self.targets.range(start..).next().map(alias));
        let saved = self.storage.aliases.reader().next_alias(range)?;
        Ok(new.into_iter().chain(saved).min_by_key(|alias| alias.address))
    }

    /// Returns the ranges that will hold the bytes of `range`.
    pub fn resolve(&self, range: BlobRange) -> Result<Vec<BlobRange>> {
        aliases::resolve(range, |part| self.next_alias(part))
    }

    /// Records that two ranges have the same bytes, so that only the earlier one is kept.
    pub fn unite(&mut self, mut first: BlobRange, mut second: BlobRange) -> Result<()> {
        while first.len > 0 {
            // Each alias can change what the rest resolves to, so only the first parts are used.
            let (Some(&a), Some(&b)) =
                (self.resolve(first)?.first(), self.resolve(second)?.first())
            else {
                break;
            };
            let len = a.len.min(b.len);
            if a.blob != b.blob {
                let (kept, freed) = if a.address() < b.address() { (a, b) } else { (b, a) };
                self.add(freed.address(), kept.take(len));
            }
            first = first.skip(len);
            second = second.skip(len);
        }
        Ok(())
    }

    /// Adds an alias, or extends the one that it continues. Checksums lie between two blobs, so
    /// adjacent addresses are always of the same blob.
    fn add(&mut self, address: u64, target: BlobRange) {
        match self.targets.range_mut(..address).next_back() {
            Some((&start, before))
                if start + before.len == address
                    && before.address() + before.len == target.address() =>
            {
                before.len += target.len;
            }
            _ => drop(self.targets.insert(address, target)),
        }
    }

    /// Returns the aliases through which `live` is read, by table.
    fn needed_for(&self, live: &[BlobRange]) -> Result<BTreeMap<u64, Table>> {
        let mut tables = BTreeMap::<u64, Table>::new();
        for &range in live {
            aliases::resolve(range, |part| {
                let alias = self.next_alias(part)?;
                if let Some(used) = alias.filter(|alias| alias.address <= part.address()) {
                    tables.entry(aliases::table_of(part)).or_default().push(used);
                }
                Ok(alias)
            })?;
        }
        for table in tables.values_mut() {
            table.sort_unstable_by_key(|alias| alias.address);
            table.dedup();
        }
        Ok(tables)
    }
}

impl Storage {
    /// Saves `new`, and frees all content below `boundary` that reading `live` does not need.
    ///
    /// What is kept is decided from the aliases that are durable. An alias that could not be saved
    /// therefore frees nothing. Returns whether there was room for all of them.
    pub fn sweep(&self, live: Vec<BlobRange>, new: NewAliases<'_>, boundary: u64) -> Result<bool> {
        let needed = new.needed_for(&live)?;
        drop(new);
        // The upgrade at the store's opening may have failed on a full disk.
        let is_upgraded = self.journal.as_ref().map_or(Ok(()), |_| format::upgrade(&*self.disk));
        let has_saved_all = match is_upgraded.and_then(|()| self.aliases.replace_all(needed)) {
            // What is freed now makes room for the aliases of the next collection.
            Err(error) if error.kind() == ErrorKind::NoSpace => false,
            outcome => outcome.map(|()| true)?,
        };
        self.aliases.sync()?;
        let mut addresses = Vec::new();
        for range in live {
            let reader = self.aliases.reader();
            for part in aliases::resolve(range, |part| reader.next_alias(part))? {
                for next in part.footprint() {
                    match addresses.last_mut() {
                        Some(Range { end, .. })
                            if *end == next.start && !self.data.starts_segment(next.start) =>
                        {
                            *end = next.end;
                        }
                        _ => addresses.push(next),
                    }
                }
            }
        }
        self.data.sweep(addresses, boundary).map(|()| has_saved_all)
    }
}
