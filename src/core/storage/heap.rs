//! An append-only address space, kept in segment files. An address never changes its meaning.

use std::{collections::BTreeMap, io, mem, ops::Range, path::Path, sync::Arc};

use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;

use super::{disk::Disk, segment::Segment};
use crate::{DataRanges, Error, ErrorKind, Result};

/// The most segment files that a heap keeps open for reading.
const OPEN_FILES: usize = 128;

/// An append-only address space. The store has one for content and one for records.
pub(crate) struct Heap {
    disk: Arc<dyn Disk>,
    prefix: &'static str,
    segment_size: u64,
    /// Whether the segment that starts at each address is packed.
    segments: RwLock<BTreeMap<u64, bool>>,
    open: Cache<u64, Arc<Segment>>,
    tail: Mutex<Tail>,
}

/// The end of a heap, where appends go.
#[derive(Default)]
struct Tail {
    end: u64,
    /// The segment that takes the next append. With `None` that starts a new one.
    active: Option<Arc<Segment>>,
    unsynced: BTreeMap<u64, Arc<Segment>>,
    /// Whether a segment was created since the last sync.
    new_names: bool,
}

impl Heap {
    pub fn new(disk: Arc<dyn Disk>, prefix: &'static str, segment_size: u64) -> Self {
        let open = Cache::new(OPEN_FILES);
        Self {
            disk,
            prefix,
            segment_size,
            segments: RwLock::default(),
            open,
            tail: Mutex::default(),
        }
    }

    /// Registers the segments among `names`, and removes what an interrupted sweep left behind.
    pub fn register_files(&self, names: &[String]) -> Result<()> {
        let mut segments = self.segments.write();
        for name in names {
            let Some(rest) = name.strip_prefix(self.prefix) else { continue };
            let (start, suffix) = rest.split_once('.').unwrap_or((rest, ""));
            match (u64::from_str_radix(start, 16), suffix) {
                (Ok(_), "new") => self.remove_file(name)?,
                (Ok(start), "" | "pack") => {
                    let is_twice = segments.insert(start, suffix == "pack").is_some();
                    if is_twice {
                        segments.insert(start, true);
                        // A process that was killed may have left the packed name unsynced.
                        self.sync_names()?;
                        self.remove_file(&self.name(start, false))?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn name(&self, start: u64, packed: bool) -> String {
        format!("{}{start:016x}{}", self.prefix, if packed { ".pack" } else { "" })
    }

    fn remove_file(&self, name: &str) -> Result<()> {
        self.disk.remove(name).map_err(|cause| Error::disk(name, cause))
    }

    /// Opens the segment that `address` would be in.
    pub(super) fn segment(&self, address: u64) -> Result<Arc<Segment>> {
        let segments = self.segments.read();
        let Some((&start, &packed)) = segments.range(..=address).next_back() else {
            return Err(Error::damaged(format_args!("no {}* file has {address:#x}", self.prefix)));
        };
        self.open.get_or_insert_with(&start, || {
            let name = self.name(start, packed);
            let file = self.disk.open(&name).map_err(|cause| Error::disk(&name, cause))?;
            Ok(Arc::new(match packed {
                true => Segment::packed(name, start, file)?,
                false => Segment::plain(name, start, file),
            }))
        })
    }

    pub(super) fn starts_segment(&self, address: u64) -> bool {
        self.segments.read().contains_key(&address)
    }

    /// Returns the first address that has not been given out.
    pub fn end(&self) -> u64 {
        self.tail.lock().end
    }

    /// Appends `payload`, then the bytes that `trailer` makes from the payload's address.
    pub fn append(
        &self,
        payload: &[u8],
        trailer: impl FnOnce(u64) -> Result<Vec<u8>>,
    ) -> Result<Range<u64>> {
        let mut tail = self.tail.lock();
        let address = tail.end;
        let trailer = trailer(address)?;
        let segment = match &tail.active {
            Some(active) if address - active.start < self.segment_size => active.clone(),
            _ => {
                let segment = self.create(address)?;
                self.register(&mut tail, &segment);
                tail.active.insert(segment).clone()
            }
        };
        let position = address - segment.start;
        if let Err(cause) = segment.file.write_at(&[payload, &trailer], position) {
            // This only tidies up. The next append overwrites whatever is left.
            let _ = segment.file.truncate(position);
            return Err(Error::disk(&segment.name, cause));
        }
        tail.end += (payload.len() + trailer.len()) as u64;
        tail.unsynced.entry(segment.start).or_insert(segment);
        Ok(address..tail.end)
    }

    fn create(&self, start: u64) -> Result<Arc<Segment>> {
        let name = self.name(start, false);
        let file = self.disk.create(&name).map_err(|cause| Error::disk(&name, cause))?;
        Ok(Arc::new(Segment::plain(name, start, file)))
    }

    fn register(&self, tail: &mut Tail, segment: &Arc<Segment>) {
        self.segments.write().insert(segment.start, false);
        self.open.insert(segment.start, segment.clone());
        tail.new_names = true;
    }

    /// Makes a new segment for `len` addresses, which the caller fills and syncs. An abandoned one
    /// is ordinary garbage.
    pub(super) fn reserve(&self, len: u64) -> Result<Arc<Segment>> {
        let mut tail = self.tail.lock();
        tail.active = None;
        let segment = self.create(tail.end)?;
        tail.end += len;
        self.register(&mut tail, &segment);
        Ok(segment)
    }

    /// Links the host file `original`, of `len` bytes, in as a segment, and reserves `extra`
    /// addresses after it in a second one. Returns `None` if the disk cannot link. The caller fills
    /// the extra addresses, and then calls [`Self::queue_sync`].
    pub(super) fn link(
        &self,
        original: &Path,
        len: u64,
        extra: u64,
    ) -> Result<Option<[Arc<Segment>; 2]>> {
        let mut tail = self.tail.lock();
        let name = self.name(tail.end, false);
        let Ok(file) = self.disk.link(&name, original) else { return Ok(None) };
        let linked = Arc::new(Segment::plain(name, tail.end, file));
        self.register(&mut tail, &linked);
        tail.end += len;
        tail.active = None;
        let next = self.create(tail.end)?;
        self.register(&mut tail, &next);
        tail.end += extra;
        tail.active = Some(next.clone());
        Ok(Some([linked, next]))
    }

    /// Includes these segments in the next sync.
    pub(super) fn queue_sync(&self, segments: [Arc<Segment>; 2]) {
        self.tail.lock().unsynced.extend(segments.map(|segment| (segment.start, segment)));
    }

    /// Ends the active segment, so that every address below the result can be swept.
    pub fn seal(&self) -> u64 {
        let mut tail = self.tail.lock();
        tail.active = None;
        tail.end
    }

    /// Makes all that was appended durable. The caller keeps other syncs out.
    pub fn sync(&self) -> Result<()> {
        let (segments, new_names) = {
            let mut tail = self.tail.lock();
            (mem::take(&mut tail.unsynced), mem::take(&mut tail.new_names))
        };
        for segment in segments.values() {
            segment.file.sync().map_err(|cause| Error::disk(&segment.name, cause))?;
        }
        if new_names { self.sync_names() } else { Ok(()) }
    }

    fn sync_names(&self) -> Result<()> {
        self.disk.sync_names().map_err(|cause| Error::disk("the folder", cause))
    }

    /// Continues after a restart. Drops every address from `end` on, and includes in the next sync
    /// what the previous process wrote from `durable` on.
    pub fn resume(&self, durable: u64, end: u64) -> Result<()> {
        let beyond = self.segments.write().split_off(&end);
        for (start, packed) in beyond {
            self.open.remove(&start);
            self.remove_file(&self.name(start, packed))?;
        }
        let segments = self.segments.read().clone();
        let first = segments.range(..=durable).next_back().map_or(0, |(&start, _)| start);
        let mut tail = self.tail.lock();
        for (&start, _) in segments.range(first..).filter(|&(_, &packed)| !packed) {
            let segment = self.segment(start)?;
            if start + segment.size()? > end {
                segment.file.truncate(end - start).map_err(|e| Error::disk(&segment.name, e))?;
            }
            tail.unsynced.insert(start, segment);
        }
        tail.end = end;
        tail.new_names = true;
        Ok(())
    }

    /// Returns the length of all files.
    pub fn size(&self) -> Result<u64> {
        let size = |name: String| match self.disk.open(&name).and_then(|file| file.size()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(0),
            outcome => outcome.map_err(|cause| Error::disk(&name, cause)),
        };
        let segments = self.segments.read().clone();
        segments.into_iter().map(|(start, packed)| size(self.name(start, packed))).sum()
    }

    /// Frees the addresses below `boundary` that no range of `live` covers. A segment is removed
    /// when all of it is dead, and packed when a quarter is.
    pub fn sweep(&self, mut live: Vec<Range<u64>>, boundary: u64) -> Result<()> {
        live.retain(|range| range.start < boundary);
        live.sort_unstable_by_key(|range| range.start);
        let segments: Vec<(u64, bool)> =
            self.segments.read().range(..boundary).map(|(&start, &p)| (start, p)).collect();
        let mut partly_live = Vec::new();
        for (start, packed) in segments.into_iter().rev() {
            let own = live.split_off(live.partition_point(|range| range.start < start));
            let ranges = Vec::from(DataRanges::from_iter(own));
            if ranges.is_empty() {
                self.segments.write().remove(&start);
                self.open.remove(&start);
                self.remove_file(&self.name(start, packed))?;
            } else {
                let bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
                partly_live.push((bytes, start, ranges));
            }
        }
        // The smallest go first, because on a full disk each one frees space for the next.
        partly_live.sort_unstable_by_key(|&(bytes, ..)| bytes);
        for (bytes, start, ranges) in partly_live {
            match self.shrink(start, bytes, &ranges) {
                // A damaged segment stays as it is, because parts of it can still be read.
                Err(error) if error.kind() == ErrorKind::Damaged => tracing::warn!("{error}"),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Packs a segment if a quarter of it is dead. On a full disk it punches holes instead.
    fn shrink(&self, start: u64, live_bytes: u64, live: &[Range<u64>]) -> Result<()> {
        let segment = self.segment(start)?;
        if live_bytes >= segment.held()? / 4 * 3 {
            return Ok(());
        }
        match self.pack(segment, live) {
            Err(error) if error.kind() == ErrorKind::NoSpace => {
                self.segment(start)?.punch_around(live)
            }
            outcome => outcome,
        }
    }

    /// Replaces a segment's file with one that holds only the ranges `live`.
    fn pack(&self, segment: Arc<Segment>, live: &[Range<u64>]) -> Result<()> {
        let (start, old_name) = (segment.start, segment.name.clone());
        let temp_name = format!("{}.new", self.name(start, false));
        let name = self.name(start, true);
        if let Err(error) = segment.pack_into(&*self.disk, &temp_name, live) {
            let _ = self.disk.remove(&temp_name);
            return Err(error);
        }
        {
            let mut segments = self.segments.write();
            // Some disks on Windows cannot replace a file that is open.
            drop((segment, self.open.remove(&start)));
            self.disk.rename(&temp_name, &name).map_err(|cause| Error::disk(&name, cause))?;
            segments.insert(start, true);
        }
        if old_name != name {
            self.sync_names()?;
            self.remove_file(&old_name)?;
        }
        Ok(())
    }
}
