//! Reads that may wait for a source or the disk. Their caller must hold a guard, and no lock.

use std::ops::Range;

use bytes::Bytes;

use super::{Backing, Content, Dentry, Extent, LastSymlink, Link, Stop, TreeResult, View};
use crate::{
    Attr, DataRanges, Error, ErrorKind, Ino, MAX_FILE_SIZE, Result, Version, WorkspacePath, boxed,
    index::{Index, ReadPurpose},
    storage::CHUNK,
};

impl View<'_> {
    /// Runs `operation`, and fetches the listings that it stops for, until it finishes.
    pub async fn with_listings<T>(&self, mut step: impl FnMut() -> TreeResult<T>) -> Result<T> {
        loop {
            let dirs = match step() {
                Ok(value) => return Ok(value),
                Err(Stop::NeedsListings(dirs)) => dirs,
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::NeedsBases(..)) => return Err(ErrorKind::Invalid.into()),
            };
            for dir in dirs {
                self.index.list(dir).await?;
            }
        }
    }

    /// Returns the node that a path leads to.
    pub async fn resolve(&self, path: &WorkspacePath, last: LastSymlink) -> Result<Ino> {
        self.with_listings(|| self.walk(path, last)).await?.ino()
    }

    /// Returns every entry under `top`, each directory before its entries. It stops for listings
    /// once for each level.
    pub fn descendants(&self, top: Ino) -> TreeResult<Vec<(Dentry, Link)>> {
        let mut dirs = vec![top];
        let mut all = Vec::new();
        let mut unlisted = Vec::new();
        while let Some(dir) = dirs.pop() {
            let entries = match self.dir(dir) {
                Err(Stop::NeedsListings(more)) => {
                    unlisted.extend(more);
                    continue;
                }
                open => open?.all(),
            };
            for (name, link) in entries {
                dirs.extend(link.is_dir.then_some(link.ino));
                all.push((Dentry { dir, name }, link));
            }
        }
        if unlisted.is_empty() { Ok(all) } else { Err(Stop::NeedsListings(unlisted)) }
    }

    /// Like [`Self::attr`], but asks the source about a file that follows it. If the source fails,
    /// the last description is used, provided that it has a size. Reading the file then reports the
    /// failure.
    pub async fn fresh_attr(&self, ino: Ino) -> Result<Attr> {
        let Some(mut found) = self.followed(ino)? else { return self.attr(ino) };
        if let Err(error) = self.index.restat(&mut found).await
            && found.meta().is_unsized
        {
            return Err(error);
        }
        self.attr_at(ino, &found)
    }

    /// Reads a range of a file, with the attributes of the one version that it belongs to.
    pub async fn read(
        &self,
        ino: Ino,
        offset: u64,
        len: u64,
        purpose: ReadPurpose,
    ) -> Result<(Bytes, Attr)> {
        if let Some(mut found) = self.followed(ino)? {
            let bytes = self.index.read(&mut found, offset, len, purpose).await?;
            return Ok((bytes, self.attr_at(ino, &found)?));
        }
        Ok((self.content(ino)?.read(self.index, offset, len).await?, self.attr(ino)?))
    }
}

impl Extent {
    async fn read(self, index: &Index, len: u64) -> Result<Bytes> {
        match self.backing {
            Backing::Stored(blob) => index.storage.read_blob(blob.range(self.offset, len)),
            Backing::Source(ino, version) => {
                index.read_version(ino, version, self.offset, len).await
            }
        }
    }
}

/// Returns the data ranges of one version of a source's file. Where the index no longer describes
/// that version, everything counts as data, and reading it reports the failure.
async fn source_ranges(index: &Index, ino: Ino, version: Version) -> Result<DataRanges> {
    if let Ok(found) = index.find(ino)
        && let Some(meta) =
            [found.meta(), found.listed_meta()].iter().find(|it| it.version == version)
    {
        return index.data_ranges(&found, version, meta.size).await;
    }
    Ok(DataRanges::whole(MAX_FILE_SIZE))
}

impl Content {
    pub async fn read(&self, index: &Index, offset: u64, len: u64) -> Result<Bytes> {
        let len = self.size.saturating_sub(offset).min(len);
        if let (1.., Some(extent)) = (len, self.piece(offset).1)
            && extent.len >= len
        {
            return extent.read(index, len).await;
        }
        let mut bytes = Vec::new();
        if !usize::try_from(len).is_ok_and(|len| bytes.try_reserve_exact(len).is_ok()) {
            return Err(Error::out_of_memory(len));
        }
        while let rest @ 1.. = len - bytes.len() as u64 {
            match self.piece(offset + bytes.len() as u64) {
                (len, Some(extent)) => {
                    bytes.extend_from_slice(&extent.read(index, len.min(rest)).await?)
                }
                (len, None) => bytes.resize(bytes.len() + len.min(rest) as usize, 0),
            }
        }
        Ok(bytes.into())
    }

    /// Returns the ranges that are not holes, here or in the file or the pin that an extent stands
    /// for.
    #[boxed]
    pub async fn data_ranges(&self, index: &Index) -> Result<DataRanges> {
        let mut ranges = Vec::new();
        // The extents of a file that come from a source are mostly of one version of one file.
        let mut of_source = (None, DataRanges::default());
        for (start, extent) in Vec::from_iter(self.extents()) {
            let Extent { backing, offset, len } = extent;
            let (found, skipped) = match backing {
                Backing::Stored(blob) => (index.storage.data_ranges(blob.range(offset, len))?, 0),
                Backing::Source(ino, version) => {
                    if of_source.0 != Some(backing) {
                        of_source = (Some(backing), source_ranges(index, ino, version).await?);
                    }
                    (of_source.1.within(offset..offset + len), offset)
                }
            };
            let position = |at| start + (at - skipped);
            ranges.extend(found.iter().map(|range| position(range.start)..position(range.end)));
        }
        Ok(ranges.into_iter().collect())
    }

    /// Returns whether both hold the same bytes. Reads only the ranges that they do not share.
    pub async fn equals(&self, index: &Index, other: &Self, other_index: &Index) -> Result<bool> {
        if self.size != other.size {
            return Ok(false);
        }
        // Files that differ mostly do so near their start, before it pays to look for holes.
        let head = 0..self.size.min(CHUNK);
        if !self.equals_in(head.clone(), index, other, other_index).await? {
            return Ok(false);
        }
        if head.end == self.size
            || self.extents().eq(other.extents()) && std::ptr::eq(index, other_index)
        {
            return Ok(true);
        }
        let data = self.data_ranges(index).await?.union(&other.data_ranges(other_index).await?);
        for range in Vec::from(data.within(head.end..self.size)) {
            if !self.equals_in(range, index, other, other_index).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn equals_in(
        &self,
        range: Range<u64>,
        index: &Index,
        other: &Self,
        other_index: &Index,
    ) -> Result<bool> {
        let mut position = range.start;
        while position < range.end {
            let (ours, a) = self.piece(position);
            let (theirs, b) = other.piece(position);
            let start = |extent: Extent| (extent.backing, extent.offset);
            let is_comparable = std::ptr::eq(&*index.storage, &*other_index.storage);
            let mut len = ours.min(theirs).min(range.end - position);
            if a.map(start) != b.map(start) || (a.is_some() && !is_comparable) {
                // The first reads are short.
                len = len.min(CHUNK).min(position.max(4096).saturating_mul(4));
                let ours = self.read(index, position, len).await?;
                if ours != other.read(other_index, position, len).await? {
                    return Ok(false);
                }
            }
            position += len;
        }
        Ok(true)
    }
}
