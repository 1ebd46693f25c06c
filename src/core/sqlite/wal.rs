//! Reads a database as SQLite sees it: the main file with the commits of its write-ahead log.
//!
//! The last program that closes a database moves the log into the main file, even if it only read.
//! Comparing images distinguishes that from a write. The format is in section 4 of SQLite's
//! "Database File Format".

use std::collections::BTreeMap;

use crate::{Result, index::Index, storage::CHUNK, tree::Content};

/// The start of a log. The next byte gives the byte order of its checksums.
pub(super) const MAGIC: [u8; 3] = [0x37, 0x7f, 0x06];
const LOG_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;

/// Returns the big-endian numbers at the start of a header.
fn fields<const N: usize>(header: &[u8]) -> Option<[u32; N]> {
    let (words, _) = header.as_chunks::<4>();
    Some(words.first_chunk::<N>()?.map(u32::from_be_bytes))
}

/// The running checksum of a log.
struct Checksum {
    sums: [u32; 2],
    is_big_endian: bool,
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let number = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.sums;
        for &[a, b] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            *first = first.wrapping_add(number(a)).wrapping_add(*second);
            *second = second.wrapping_add(number(b)).wrapping_add(*first);
        }
    }
}

/// The pages of a database after its last commit.
pub(crate) struct Image {
    main: Content,
    log: Content,
    size: u64,
    page_size: u64,
    /// For each page that the log replaces: its offset in the image, and that in the log.
    pages: BTreeMap<u64, u64>,
}

impl Image {
    /// Reads the log once. Like SQLite, it stops at the first frame that is not valid.
    pub async fn new(index: &Index, main: Content, log: Content) -> Result<Self> {
        let header = log.read(index, 0, LOG_HEADER as u64).await?;
        let mut image = Self { size: main.size, main, log, page_size: 0, pages: BTreeMap::new() };
        let Some([magic, _, page_size, _, salt_1, salt_2, sum_1, sum_2]) = fields(&header) else {
            return Ok(image);
        };
        let mut checksum = Checksum { sums: [0; 2], is_big_endian: magic & 1 == 1 };
        checksum.add(&header[..24]);
        let is_valid = header.starts_with(&MAGIC)
            && page_size.is_power_of_two()
            && (512..=65536).contains(&page_size)
            && checksum.sums == [sum_1, sum_2];
        // SQLite discards the log of an empty main file.
        if is_valid && image.size > 0 {
            image.page_size = page_size.into();
            image.replay(index, [salt_1, salt_2], checksum).await?;
        }
        Ok(image)
    }

    async fn replay(
        &mut self,
        index: &Index,
        salts: [u32; 2],
        mut checksum: Checksum,
    ) -> Result<()> {
        let frame_size = FRAME_HEADER + self.page_size as usize;
        let batch_size = CHUNK as usize / frame_size * frame_size;
        let mut uncommitted = Vec::new();
        for start in (LOG_HEADER as u64..self.log.size).step_by(batch_size) {
            let batch = self.log.read(index, start, batch_size as u64).await?;
            for (position, frame) in batch.chunks_exact(frame_size).enumerate() {
                checksum.add(&frame[..8]);
                checksum.add(&frame[FRAME_HEADER..]);
                let Some([page, page_count, salt_1, salt_2, sum_1, sum_2]) = fields(frame) else {
                    return Ok(());
                };
                if page == 0 || [salt_1, salt_2] != salts || [sum_1, sum_2] != checksum.sums {
                    return Ok(());
                }
                let in_log = start + (position * frame_size + FRAME_HEADER) as u64;
                uncommitted.push((u64::from(page - 1) * self.page_size, in_log));
                // Only the last frame of a commit has the size of the database.
                if page_count > 0 {
                    self.pages.extend(uncommitted.drain(..));
                    self.size = u64::from(page_count) * self.page_size;
                }
            }
        }
        Ok(())
    }

    /// Reads the chunk at `offset`, which is a multiple of [`CHUNK`] and so of every page size.
    async fn chunk(&self, index: &Index, offset: u64) -> Result<Vec<u8>> {
        let len = CHUNK.min(self.size - offset);
        let mut chunk = Vec::from(self.main.read(index, offset, len).await?);
        chunk.resize(len as usize, 0);
        for (&in_image, &in_log) in self.pages.range(offset..offset + len) {
            let page = self.log.read(index, in_log, self.page_size).await?;
            chunk[(in_image - offset) as usize..][..page.len()].copy_from_slice(&page);
        }
        Ok(chunk)
    }

    /// Reads whole chunks of the start, until it has `len` bytes or more.
    pub async fn read(&self, index: &Index, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // A damaged log can claim more pages than both files hold.
        let end = self.size.min(len).min(self.main.size.saturating_add(self.log.size) + CHUNK);
        for offset in (0..end).step_by(CHUNK as usize) {
            bytes.extend(self.chunk(index, offset).await?);
        }
        Ok(bytes)
    }

    /// Returns whether both hold the same pages.
    pub async fn equals(&self, index: &Index, other: &Self) -> Result<bool> {
        // A log that claims more pages than both files hold is damaged, and could take hours.
        let is_plausible = |it: &Self| it.size <= it.main.size.saturating_add(it.log.size) + CHUNK;
        if self.size != other.size || !is_plausible(self) || !is_plausible(other) {
            return Ok(false);
        }
        for offset in (0..self.size).step_by(CHUNK as usize) {
            if self.chunk(index, offset).await? != other.chunk(index, offset).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
