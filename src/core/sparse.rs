//! The data ranges of sparse files, which let a copy or a comparison skip their holes.

use std::{fs::File, ops::Range};

/// A shorter file is not searched for holes.
pub(crate) const MIN_SPARSE: u64 = 64 << 10;

/// The ranges of a file that are not holes. They are sorted, and neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataRanges(Vec<Range<u64>>);

impl DataRanges {
    /// Returns the ranges of a file of `size` bytes that has no holes.
    pub fn whole(size: u64) -> Self {
        Self::from_iter(std::iter::once(0..size))
    }

    /// Asks the system for the ranges within the first `size` bytes of a host file. Where it cannot
    /// tell, the file has no holes. It blocks, and may move the file's position.
    pub fn of_host_file(file: &File, size: u64) -> Self {
        let found = if size < MIN_SPARSE { None } else { seek_data(file, size) };
        found.unwrap_or_else(|| Self::whole(size))
    }

    /// Iterates over the ranges in order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
    }

    /// Returns the number of bytes that are not holes.
    pub fn total(&self) -> u64 {
        self.iter().map(|range| range.end - range.start).sum()
    }

    /// Returns the ranges in which either file has data.
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    /// Returns the parts of the ranges that lie within `bounds`.
    pub fn within(&self, bounds: Range<u64>) -> Self {
        let later = &self.0[self.0.partition_point(|range| range.end <= bounds.start)..];
        let inside = later.iter().take_while(|range| range.start < bounds.end);
        inside.map(|range| range.start.max(bounds.start)..range.end.min(bounds.end)).collect()
    }

    /// Returns the holes of a file of `size` bytes.
    pub fn holes(&self, size: u64) -> Self {
        let starts = std::iter::once(0).chain(self.iter().map(|range| range.end));
        let ends = self.iter().map(|range| range.start).chain([size]);
        starts.zip(ends).map(|(start, end)| start..end.min(size)).collect()
    }

    /// Widens each range to multiples of `unit`, though not beyond `size`.
    pub fn aligned(&self, unit: u64, size: u64) -> Self {
        let end = |range: &Range<u64>| range.end.next_multiple_of(unit).min(size);
        self.iter().map(|range| range.start / unit * unit..end(&range)).collect()
    }

    /// Iterates over the ranges, cut at each multiple of `unit`.
    pub fn chunks(&self, unit: u64) -> impl Iterator<Item = Range<u64>> + Send + '_ {
        self.0.iter().flat_map(move |range| {
            let units = range.start / unit..range.end.div_ceil(unit);
            units.map(move |it| range.start.max(it * unit)..range.end.min((it + 1) * unit))
        })
    }
}

/// Sorts ranges and joins those that overlap or touch.
impl FromIterator<Range<u64>> for DataRanges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}

impl From<DataRanges> for Vec<Range<u64>> {
    fn from(ranges: DataRanges) -> Self {
        ranges.0
    }
}

/// Returns whether all bytes are zero. It is as fast as comparing memory.
pub fn is_all_zero(bytes: &[u8]) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| *chunk == ZEROS[..chunk.len()])
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn seek_data(file: &File, size: u64) -> Option<DataRanges> {
    use std::os::unix::fs::MetadataExt;

    use rustix::{
        fs::{SeekFrom, seek},
        io::Errno,
    };
    // What a file has lost of its length since it was described is no hole.
    let meta = file.metadata().ok()?;
    if meta.blocks().saturating_mul(512) >= size || meta.len() < size {
        return None;
    }
    let mut ranges = Vec::new();
    let mut end = 0;
    while end < size {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            found => found.ok()?,
        };
        end = seek(file, SeekFrom::Hole(start)).ok()?.max(start + 1).min(size);
        ranges.push(start..end);
    }
    Some(ranges.into_iter().collect())
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn seek_data(_: &File, _: u64) -> Option<DataRanges> {
    None
}

#[test]
fn each_operation_agrees_with_a_set_of_positions() {
    let random = &mut fastrand::Rng::with_seed(1);
    let positions = |ranges: &DataRanges| Vec::from_iter(ranges.iter().flatten());
    let select = |test: &dyn Fn(&u64) -> bool| Vec::from_iter((0..50).filter(test));
    for _ in 0..500 {
        let mut range = || random.u64(..=50)..random.u64(..=50);
        let given = [range(), range(), range()];
        let has = |at: &u64| given.iter().any(|range| range.contains(at));
        let ranges = DataRanges::from_iter(given.clone());
        let bounds = range();
        assert_eq!(positions(&ranges), select(&has));
        assert_eq!(positions(&ranges.holes(50)), select(&|at| !has(at)));
        let inside = ranges.within(bounds.clone());
        assert_eq!(positions(&inside), select(&|at| has(at) && bounds.contains(at)));
        let is_near = |at: &u64| (at / 8 * 8..at / 8 * 8 + 8).any(|near| has(&near));
        assert_eq!(positions(&ranges.aligned(8, 50)), select(&is_near));
        assert_eq!(Vec::from_iter(ranges.chunks(8).flatten()), select(&has));
        assert!(ranges.chunks(8).all(|chunk| chunk.start / 8 == (chunk.end - 1) / 8));
    }
}
