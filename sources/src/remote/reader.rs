//! Reads the directories and the files of a remote.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use quick_cache::{Weighter, sync::Cache};
use sandfs_core::{Error, ErrorKind, Name, Result};

use super::{
    Remote,
    format::{self, Chunk, Content, Entry, Extent, Hash, Node, PackId, Totals, digest},
    packs::{PackWindow, Spans},
};
use crate::range::clamp_range;

/// The capacity of each cache of decoded values, in bytes.
const CAPACITY: u64 = 32 << 20;
/// A reader that gets this far into a file, chunk after chunk, is taken to read all of it.
const SEQUENTIAL_FROM: u64 = 4 << 20;

pub(super) struct Dir {
    /// Sorted by name.
    pub entries: Vec<(Name, Entry)>,
    totals: Totals,
}

impl Dir {
    pub fn find(&self, name: &Name) -> Option<&Entry> {
        let position = self.entries.binary_search_by(|(other, _)| other.cmp(name)).ok()?;
        Some(&self.entries[position].1)
    }
}

/// A file's extents, each with its offset.
pub(super) type Layout = Arc<[(u64, Extent)]>;

/// Weighs a value by about the memory that it takes. No value counts for more than a quarter of the
/// capacity, so that even a huge directory is decoded only once.
#[derive(Clone)]
struct ByMemory;

impl Weighter<Hash, Bytes> for ByMemory {
    fn weight(&self, _: &Hash, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + 100
    }
}

impl Weighter<Hash, Arc<Dir>> for ByMemory {
    fn weight(&self, _: &Hash, dir: &Arc<Dir>) -> u64 {
        (200 * (dir.entries.len() as u64 + 1)).min(CAPACITY / 4)
    }
}

impl Weighter<Hash, Layout> for ByMemory {
    fn weight(&self, _: &Hash, layout: &Layout) -> u64 {
        (size_of_val(&**layout) as u64 + 100).min(CAPACITY / 4)
    }
}

/// What the remotes of one process keep in memory. Values are keyed by the hash of their bytes.
pub(crate) struct RemoteCaches {
    /// The chunks of which only a part was read.
    chunks: Cache<Hash, Bytes, ByMemory>,
    dirs: Cache<Hash, Arc<Dir>, ByMemory>,
    layouts: Cache<Hash, Layout, ByMemory>,
    pub(super) windows: Cache<PackId, PackWindow>,
    /// How often a publish has saved its memo. It is locked meanwhile.
    pub(super) memo_saves: parking_lot::Mutex<u64>,
}

impl Default for RemoteCaches {
    fn default() -> Self {
        Self {
            chunks: Cache::with_weighter(32, CAPACITY, ByMemory),
            dirs: Cache::with_weighter(32, CAPACITY, ByMemory),
            layouts: Cache::with_weighter(32, CAPACITY, ByMemory),
            windows: Cache::new(1024),
            memo_saves: Default::default(),
        }
    }
}

fn layout_of(extents: &[Extent]) -> Layout {
    let mut offset = 0;
    let place = |extent: &Extent| {
        offset += extent.len();
        (offset - extent.len(), *extent)
    };
    extents.iter().map(place).collect()
}

/// Receives the chunks of a tree from [`Remote::walk`].
pub(super) trait Visitor: Send {
    /// Returns whether the directory or the list of extents with this digest is to be read.
    fn enters(&mut self, digest: Hash) -> bool;

    fn chunk(&mut self, chunk: &Chunk, is_metadata: bool);

    /// Returns whether the walk goes on without what it could not read.
    fn tolerates(&mut self, _error: &Error) -> bool {
        false
    }
}

/// Collects where the content of files is.
#[derive(Default)]
struct DataSpans {
    seen: HashSet<Hash>,
    spans: Spans,
}

impl Visitor for DataSpans {
    fn enters(&mut self, digest: Hash) -> bool {
        self.seen.insert(digest)
    }

    fn chunk(&mut self, chunk: &Chunk, is_metadata: bool) {
        if !is_metadata {
            self.spans.add(chunk);
        }
    }
}

impl Remote {
    /// Reads the bytes of a directory, a list of extents or a commit's details.
    pub(super) async fn metadata(self: &Arc<Self>, extents: &[Extent]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for chunk in extents.iter().filter_map(Extent::chunk) {
            bytes.extend_from_slice(&self.chunk(*chunk).await?);
        }
        Ok(bytes)
    }

    pub(super) async fn dir(
        self: &Arc<Self>,
        listing: &[Extent],
        totals: Totals,
    ) -> Result<Arc<Dir>> {
        let invalid = || self.damaged("a directory has a name or a size that is not allowed");
        let load = async {
            let entries = format::decode_dir(&self.metadata(listing).await?).ok_or_else(invalid)?;
            Ok::<_, Error>(Arc::new(Dir { totals: Totals::of(&entries), entries }))
        };
        let dirs = &self.opener.remote_caches.dirs;
        let dir = dirs.get_or_insert_async(&digest(listing), Box::pin(load)).await?;
        // Without this check a few directories that hold each other twice could unfold without
        // limit.
        if dir.totals == totals { Ok(dir) } else { Err(invalid()) }
    }

    pub(super) async fn layout(self: &Arc<Self>, content: &Content) -> Result<Layout> {
        if !content.is_indirect {
            return Ok(layout_of(&content.extents));
        }
        let invalid = || self.damaged("a file's extents do not add up to its size");
        let load = async {
            let extents = format::decode::<Vec<Extent>>(&self.metadata(&content.extents).await?);
            let extents = extents.filter(|it| format::checked_len(it).is_some());
            Ok::<_, Error>(layout_of(&extents.ok_or_else(invalid)?))
        };
        let layouts = &self.opener.remote_caches.layouts;
        let layout = layouts.get_or_insert_async(&digest(&content.extents), Box::pin(load)).await?;
        let size = layout.last().map_or(0, |(start, extent)| start + extent.len());
        if size == content.size { Ok(layout) } else { Err(invalid()) }
    }

    /// Reads `len` bytes of a file from `offset`, or fewer at its end.
    pub(super) async fn read(
        self: &Arc<Self>,
        content: &Content,
        offset: u64,
        len: usize,
    ) -> Result<Bytes> {
        let range = clamp_range(content.size, offset, len);
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let layout = self.layout(content).await?;
        let first = layout.partition_point(|(start, _)| *start <= range.start) - 1;
        let chunks = &self.opener.remote_caches.chunks;
        if range.contains(&SEQUENTIAL_FROM)
            && layout[first].1.chunk().is_some_and(|it| first == 0 || chunks.contains_key(&it.hash))
        {
            let mut spans = Spans::default();
            layout[first..].iter().filter_map(|(_, it)| it.chunk()).for_each(|it| spans.add(it));
            self.expect(spans);
        }

        let mut bytes = Vec::new();
        let total = (range.end - range.start) as usize;
        for (start, extent) in layout[first..].iter().take_while(|(start, _)| *start < range.end) {
            let wanted = range.start.saturating_sub(*start) as usize
                ..extent.len().min(range.end - start) as usize;
            let part = match *extent {
                Extent::Hole(_) => None,
                Extent::Chunk(it) if wanted.len() == it.len as usize => Some(self.chunk(it).await?),
                Extent::Chunk(it) => {
                    let whole =
                        chunks.get_or_insert_async(&it.hash, Box::pin(self.chunk(it))).await?;
                    if whole.len() != it.len as usize {
                        return Err(self.damaged("a chunk has two lengths"));
                    }
                    Some(whole.slice(wanted.clone()))
                }
            };
            if let Some(part) = part.as_ref().filter(|part| part.len() == total) {
                return Ok(part.clone());
            }
            bytes.try_reserve_exact(total - bytes.len()).map_err(|_| {
                Error::new(ErrorKind::TooLarge, format!("{total} bytes do not fit in memory"))
            })?;
            match part {
                Some(part) => bytes.extend_from_slice(&part),
                None => bytes.resize(bytes.len() + wanted.len(), 0),
            }
        }
        Ok(bytes.into())
    }

    /// Shows `visitor` all chunks at and under a node, in the order of their paths.
    pub(super) async fn walk(
        self: &Arc<Self>,
        top: &Node,
        visitor: &mut dyn Visitor,
    ) -> Result<()> {
        let mut pending = vec![top.clone()];
        while let Some(node) = pending.pop() {
            let (extents, is_metadata) = match &node {
                Node::File(content) => (&content.extents, content.is_indirect),
                Node::Dir { listing, .. } => (listing, true),
                _ => continue,
            };
            let is_entered = is_metadata && visitor.enters(digest(extents));
            extents.iter().filter_map(Extent::chunk).for_each(|it| visitor.chunk(it, is_metadata));
            let outcome = match &node {
                Node::File(content) if is_entered => self.layout(content).await.map(|layout| {
                    layout
                        .iter()
                        .filter_map(|it| it.1.chunk())
                        .for_each(|it| visitor.chunk(it, false))
                }),
                Node::Dir { listing, totals } if is_entered => {
                    self.dir(listing, *totals).await.map(|dir| {
                        pending.extend(dir.entries.iter().rev().map(|it| it.1.node.clone()))
                    })
                }
                _ => Ok(()),
            };
            outcome.or_else(|error| if visitor.tolerates(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// Announces that all files under a node are about to be read.
    pub(super) async fn expect_tree(self: &Arc<Self>, top: &Node) -> Result<()> {
        let mut visitor = DataSpans::default();
        self.walk(top, &mut visitor).await?;
        self.expect(visitor.spans);
        Ok(())
    }
}
