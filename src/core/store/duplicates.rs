//! Finds equal content among what a garbage collection has marked.
//!
//! Only files and blobs of the same length are read at all. A hash sorts those into groups, and the
//! bytes themselves decide, so no collision can change a file.

use std::{collections::HashMap, hash::BuildHasher};

use bytes::Bytes;

use crate::{
    ErrorKind, Result,
    storage::{BlobRange, CHUNK, NewAliases, Storage},
    tree::{Content, Extent},
};

/// Shorter content takes little more space than an alias for it.
const MIN_LEN: u64 = 128;
/// Content beyond this length is first sorted by its first [`HEAD`] bytes, where most of it differs.
const LONG: u64 = 64 << 10;
const HEAD: u64 = 4096;

/// A part of a file: its length, and where it is stored unless it is a hole.
type Part = (u64, Option<BlobRange>);

struct Finder<'a> {
    storage: &'a Storage,
    aliases: NewAliases<'a>,
    hasher: foldhash::quality::RandomState,
}

/// Returns aliases for the duplicates among whole blobs, and among `files`, which have several
/// extents each. Content below the address `examined` is compared only with later content.
pub(super) fn find<'a>(
    storage: &'a Storage,
    live: &[BlobRange],
    files: Vec<Content>,
    examined: u64,
) -> Result<NewAliases<'a>> {
    let mut finder = Finder { storage, aliases: NewAliases::new(storage), hasher: <_>::default() };
    let mut blobs = Vec::from_iter(live.iter().filter(|it| it.is_whole() && it.len >= MIN_LEN));
    blobs.sort_unstable_by_key(|it| (it.len, it.blob.address));
    let mut by_size = HashMap::<u64, Vec<Content>>::new();
    for file in files {
        by_size.entry(file.size).or_default().push(file);
    }
    for same in blobs.chunk_by(|a, b| a.len == b.len) {
        // A file in one blob can equal a file that was written in several parts.
        let mut group = by_size.remove(&same[0].len).unwrap_or_default();
        group.extend(same.iter().map(|range| Content::of_extent(Extent::whole(range.blob))));
        finder.examine(group, examined)?;
    }
    by_size.into_values().try_for_each(|group| finder.examine(group, examined))?;
    Ok(finder.aliases)
}

fn parts(file: &Content, mut position: u64, end: u64) -> Vec<Part> {
    let mut parts = Vec::new();
    while position < end {
        let (len, extent) = file.piece(position);
        let len = len.min(end - position);
        parts.push((len, extent.and_then(Extent::stored).map(|range| range.take(len))));
        position += len;
    }
    parts
}

impl Finder<'_> {
    /// Compares files of one length, a chunk at a time, for as long as they agree.
    fn examine(&mut self, mut group: Vec<Content>, examined: u64) -> Result<()> {
        let is_new = |file: &Content| {
            file.extents().filter_map(|it| it.1.stored()).any(|it| it.address() >= examined)
        };
        if group.len() < 2 || !group.iter().any(is_new) {
            return Ok(());
        }
        for file in &mut group {
            self.clear_holes(file)?;
        }
        let size = group[0].size;
        let mut classes = vec![Vec::from_iter(&group)];
        if size > LONG {
            let start = group.iter().filter_map(|file| file.next_data(0)).min().unwrap_or(0);
            classes = self.split(&classes[0], start, size.min(start + HEAD), false)?;
        }
        let mut pending = Vec::from_iter(classes.into_iter().map(|class| (class, 0)));
        while let Some((class, position)) = pending.pop() {
            let Some(start) = class.iter().filter_map(|file| file.next_data(position)).min() else {
                continue;
            };
            let end = size.min(start + CHUNK);
            pending.extend(self.split(&class, start, end, true)?.into_iter().map(|it| (it, end)));
        }
        Ok(())
    }

    /// Makes holes of the holes in a sparse pin, so that they are not read.
    fn clear_holes(&self, file: &mut Content) -> Result<()> {
        for (start, extent) in Vec::from_iter(file.extents().filter(|it| it.1.len > CHUNK)) {
            let data = match extent.stored().map(|range| self.storage.data_ranges(range)) {
                Some(Err(error)) if error.kind() != ErrorKind::Damaged => return Err(error),
                Some(Ok(data)) => data,
                _ => continue,
            };
            for hole in data.holes(extent.len).iter() {
                file.clear(start + hole.start, start + hole.end);
            }
        }
        Ok(())
    }

    /// Returns the classes of at least two files that agree from `start` to `end`. With `unites`,
    /// each class keeps one copy of those bytes.
    fn split<'c>(
        &mut self,
        files: &[&'c Content],
        start: u64,
        end: u64,
        unites: bool,
    ) -> Result<Vec<Vec<&'c Content>>> {
        // Files that share their storage agree, and need not be read.
        let mut by_storage = HashMap::<Vec<Part>, Vec<&Content>>::new();
        for file in files {
            by_storage.entry(self.resolved(parts(file, start, end))?).or_default().push(file);
        }
        if by_storage.len() == 1 {
            return Ok(by_storage.into_values().collect());
        }
        let mut candidates = Vec::from_iter(by_storage);
        candidates.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut classes = HashMap::<u64, (Vec<Part>, Vec<&Content>)>::new();
        for (parts, files) in candidates {
            let Some(bytes) = self.read(&parts)? else { continue };
            let hash = self.hasher.hash_one(&bytes[..]);
            let (first, class) = classes.entry(hash).or_insert_with(|| (parts.clone(), Vec::new()));
            if unites && !class.is_empty() {
                if self.read(first)?.as_ref() != Some(&bytes) {
                    continue;
                }
                self.unite(first.clone(), parts)?;
            }
            class.extend(files);
        }
        Ok(classes.into_values().map(|it| it.1).filter(|class| class.len() > 1).collect())
    }

    /// Replaces each part by the parts that hold its bytes.
    fn resolved(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        let mut resolved = Vec::new();
        for (len, range) in parts {
            match range {
                Some(range) => {
                    let held = self.aliases.resolve(range)?;
                    resolved.extend(held.into_iter().map(|range| (range.len, Some(range))));
                }
                None => resolved.push((len, None)),
            }
        }
        Ok(resolved)
    }

    /// Returns `None` for damaged content, which must never stand in for an intact copy.
    fn read(&self, parts: &[Part]) -> Result<Option<Bytes>> {
        let read = |&(len, range): &Part| match range {
            Some(range) => self.storage.read_blob(range),
            None => Ok(vec![0; len as usize].into()),
        };
        let outcome = match parts {
            [only] => read(only),
            _ => parts.iter().map(read).collect::<Result<Vec<_>>>().map(|it| it.concat().into()),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Unites two lists of parts that have the same bytes, wherever neither has a hole.
    fn unite(&mut self, mut ours: Vec<Part>, mut theirs: Vec<Part>) -> Result<()> {
        ours.reverse();
        theirs.reverse();
        while let (Some(a), Some(b)) = (ours.pop(), theirs.pop()) {
            let len = a.0.min(b.0);
            if let (Some(first), Some(second)) = (a.1, b.1) {
                self.aliases.unite(first.take(len), second.take(len))?;
            }
            for (rest, (whole_len, range)) in [(&mut ours, a), (&mut theirs, b)] {
                if whole_len > len {
                    rest.push((whole_len - len, range.map(|range| range.skip(len))));
                }
            }
        }
        Ok(())
    }
}
