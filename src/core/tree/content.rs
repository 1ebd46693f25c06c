//! A file's content as an extent map: ranges of the store, ranges of a source's file, and holes.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::{
    Ino, SourceMeta, Version,
    storage::{Blob, BlobRange},
};

/// What holds an extent's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Backing {
    Stored(Blob),
    /// One version of a source's file, by its entry.
    Source(Ino, Version),
}

/// A range of a blob or of a source's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub backing: Backing,
    /// Where in the backing it starts.
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    pub fn whole(blob: Blob) -> Self {
        Self { backing: Backing::Stored(blob), offset: 0, len: blob.len }
    }

    fn skip(self, count: u64) -> Self {
        Self { offset: self.offset + count, len: self.len - count, ..self }
    }

    /// Returns the bytes in the store that it stands for, unless it is a range of a source's file.
    pub fn stored(self) -> Option<BlobRange> {
        let Backing::Stored(blob) = self.backing else { return None };
        Some(blob.range(self.offset, self.len))
    }

    fn stored_len(self) -> u64 {
        if matches!(self.backing, Backing::Stored(_)) { self.len } else { 0 }
    }
}

/// A file's content: extents by their position, with holes between them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "SavedContent", into = "SavedContent")]
pub(crate) struct Content {
    pub size: u64,
    extents: Extents,
    /// The entry of the source's file that this content began as.
    pub origin: Option<Ino>,
}

/// The extents of a file. Most files are in one blob, which takes no memory beyond the node.
#[derive(Clone, Default)]
enum Extents {
    #[default]
    None,
    /// The file is the whole blob at this address.
    Blob(u64),
    Map(Arc<ExtentMap>),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct ExtentMap {
    used: u64,
    stored: u64,
    /// The extent at position 0.
    first: Option<Extent>,
    later: OrdMap<u64, Extent>,
}

/// A [`Content`] as records hold it.
#[derive(Serialize, Deserialize)]
struct SavedContent {
    size: u64,
    map: ExtentMap,
    origin: Option<Ino>,
}

impl From<Content> for SavedContent {
    fn from(mut content: Content) -> Self {
        Self { size: content.size, map: content.take_map(), origin: content.origin }
    }
}

impl From<SavedContent> for Content {
    fn from(SavedContent { size, map, origin }: SavedContent) -> Self {
        Self { size, extents: map.into_extents(size), origin }
    }
}

impl ExtentMap {
    /// Returns the smallest form of these extents, for a file of `size` bytes.
    fn into_extents(self, size: u64) -> Extents {
        match self.first.and_then(Extent::stored) {
            Some(first) if first.is_whole() && first.len == size => {
                Extents::Blob(first.blob.address)
            }
            _ if self.used == 0 => Extents::None,
            _ => Extents::Map(Arc::new(self)),
        }
    }

    /// Returns the last extent that starts at or before `position`.
    fn before(&self, position: u64) -> Option<(u64, Extent)> {
        // Even in an empty map, the search allocates.
        let later = if self.later.is_empty() { None } else { self.later.get_prev(&position) };
        let later = later.map(|(&start, &extent)| (start, extent));
        later.or(self.first.map(|extent| (0, extent)))
    }

    /// Makes a hole of a range that is not empty.
    fn clear(&mut self, from: u64, to: u64) {
        while let Some((start, extent)) = self.before(to - 1)
            && start + extent.len > from
        {
            if start + extent.len > to {
                self.set(to, Some(extent.skip(to - start)));
            }
            self.set(start, (start < from).then(|| Extent { len: from - start, ..extent }));
        }
    }

    fn set(&mut self, start: u64, new: Option<Extent>) {
        let old = match new {
            _ if start == 0 => std::mem::replace(&mut self.first, new),
            Some(extent) => self.later.insert(start, extent),
            None => self.later.remove(&start),
        };
        self.used = self.used - old.map_or(0, |e| e.len) + new.map_or(0, |e| e.len);
        self.stored =
            self.stored - old.map_or(0, Extent::stored_len) + new.map_or(0, Extent::stored_len);
    }
}

impl Content {
    /// Makes the content of one version of a source's file. It refers to the pin, or without one to
    /// the source.
    pub fn of_source(ino: Ino, meta: &SourceMeta, pin: Option<Blob>) -> Self {
        let backing = pin.map_or(Backing::Source(ino, meta.version), Backing::Stored);
        let mut content = Self { origin: Some(ino), ..Self::default() };
        content.write(0, Extent { backing, offset: 0, len: meta.size });
        content
    }

    pub fn of_extent(extent: Extent) -> Self {
        let mut content = Self::default();
        content.write(0, extent);
        content
    }

    fn map(&self) -> Option<&ExtentMap> {
        if let Extents::Map(map) = &self.extents { Some(map) } else { None }
    }

    /// Returns the number of bytes that are not holes.
    pub fn used(&self) -> u64 {
        self.as_blob().map(|blob| blob.len).or(self.map().map(|map| map.used)).unwrap_or(0)
    }

    /// Returns the number of bytes that are in the store.
    pub fn stored(&self) -> u64 {
        self.map().map_or(self.used(), |map| map.stored)
    }

    /// Returns the extent at position 0.
    pub fn first(&self) -> Option<Extent> {
        self.as_blob().map(Extent::whole).or_else(|| self.map()?.first)
    }

    /// Returns the other extents, by their position.
    pub fn later(&self) -> OrdMap<u64, Extent> {
        self.map().map(|map| map.later.clone()).unwrap_or_default()
    }

    /// Returns every extent with its position.
    pub fn extents(&self) -> impl Iterator<Item = (u64, Extent)> {
        let later = self.map().into_iter().flat_map(|map| &map.later);
        let later = later.map(|(&start, &extent)| (start, extent));
        self.first().map(|extent| (0, extent)).into_iter().chain(later)
    }

    /// Returns the blob that holds exactly this content, if one does.
    pub fn as_blob(&self) -> Option<Blob> {
        let Extents::Blob(address) = self.extents else { return None };
        Some(Blob { address, len: self.size })
    }

    /// Returns the length of the rest of the extent or hole at `position`, and that rest if it is
    /// an extent.
    pub fn piece(&self, position: u64) -> (u64, Option<Extent>) {
        let before = match self.map() {
            Some(map) => map.before(position),
            None => self.first().map(|extent| (0, extent)),
        };
        match before {
            Some((start, extent)) if position - start < extent.len => {
                let rest = extent.skip(position - start);
                (rest.len, Some(rest))
            }
            _ => {
                let next = self.map().and_then(|map| map.later.get_next(&position));
                let end = next.map_or(self.size, |(&start, _)| start);
                (end.saturating_sub(position), None)
            }
        }
    }

    /// Returns the first position from `position` on that is not in a hole.
    pub fn next_data(&self, position: u64) -> Option<u64> {
        let next = match self.piece(position) {
            (_, Some(_)) => position,
            (hole, None) => position + hole,
        };
        (next < self.size).then_some(next)
    }

    /// Returns the parts of a range that hold no bytes yet: holes, and what lies past the end.
    pub fn gaps(&self, mut position: u64, end: u64) -> Vec<(u64, u64)> {
        let mut gaps = Vec::new();
        while position < end {
            let (len, extent) = self.piece(position);
            let next = if len == 0 { end } else { end.min(position + len) };
            match gaps.last_mut() {
                _ if extent.is_some() => {}
                Some((_, last)) if *last == position => *last = next,
                _ => gaps.push((position, next)),
            }
            position = next;
        }
        gaps
    }

    pub fn write(&mut self, position: u64, extent: Extent) {
        if extent.len > 0 {
            let mut map = self.take_map();
            map.clear(position, position + extent.len);
            map.set(position, Some(extent));
            self.size = self.size.max(position + extent.len);
            self.extents = map.into_extents(self.size);
        }
    }

    pub fn resize(&mut self, size: u64) {
        if size == 0 {
            *self = Self::default();
            return;
        }
        let mut map = self.take_map();
        if size < self.size {
            map.clear(size, self.size);
        }
        self.size = size;
        self.extents = map.into_extents(size);
    }

    /// Makes a hole of a range that is not empty.
    pub fn clear(&mut self, from: u64, to: u64) {
        let mut map = self.take_map();
        map.clear(from, to);
        self.extents = map.into_extents(self.size);
    }

    /// Removes the extents, and returns them as a map.
    fn take_map(&mut self) -> ExtentMap {
        let first = self.first();
        match std::mem::take(&mut self.extents) {
            Extents::Map(map) => Arc::unwrap_or_clone(map),
            Extents::None | Extents::Blob(_) => {
                let used = first.map_or(0, |extent| extent.len);
                ExtentMap { used, stored: used, first, later: OrdMap::new() }
            }
        }
    }
}

#[test]
fn agrees_with_a_vector_of_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut content = Content::default();
    let mut model = Vec::new();
    for address in 0..3000 {
        let position = random.usize(..80);
        let len = random.usize(1..30);
        if random.u8(..8) == 0 {
            content.resize(position as u64);
            model.resize(position, None);
        } else {
            content.write(position as u64, Extent::whole(Blob { address, len: len as u64 }));
            model.resize(model.len().max(position + len), None);
            (0..len).for_each(|i| model[position + i] = Some((address, i as u64)));
        }
        let mut found = Vec::new();
        while (found.len() as u64) < content.size {
            let (len, extent) = content.piece(found.len() as u64);
            found.extend((0..len).map(|i| match extent? {
                Extent { backing: Backing::Stored(b), offset, .. } => Some((b.address, offset + i)),
                _ => None,
            }));
        }
        assert_eq!(found, model);
        assert_eq!(content.stored(), model.iter().flatten().count() as u64);
    }
}
