//! Cuts content into chunks, puts the new ones into packs, and sends those.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fastcdc::v2020::FastCDC;
use parking_lot::RwLock;
use sandfs_core::{Error, ErrorKind, Result};
use tokio::task::JoinSet;

use super::memo::SentPacks;
use crate::remote::{
    Remote,
    format::{self, Chunk, Extent, Hash, Id, MAX_CHUNK, MAX_METADATA, PackId},
    header::Header,
};

/// A pack is sent once it has this many bytes.
const PACK_SIZE: usize = 16 << 20;
/// How many packs are under way at once.
const UPLOADS: usize = 4;
/// zstd's level 1 is half again as fast as its default, and its output a few percent larger.
const LEVEL: i32 = 1;

/// The least, the average and the greatest length of a chunk.
pub(super) type ChunkSizes = [usize; 3];
pub(super) const FILE_CHUNKS: ChunkSizes = [128 << 10, 512 << 10, MAX_CHUNK as usize];
/// These are short, so that one changed entry of a large directory costs little.
const METADATA_CHUNKS: ChunkSizes = [4 << 10, 16 << 10, 64 << 10];

/// Returns the lengths of the chunks of `bytes`. Each cut depends only on the content near it.
pub(super) fn cuts(bytes: &[u8], [min, average, max]: ChunkSizes) -> impl Iterator<Item = usize> {
    FastCDC::new(bytes, min, average, max).map(|chunk| chunk.length)
}

/// The chunks that the remote has, or will have once all packs are sent.
#[derive(Default)]
pub(super) struct KnownChunks(RwLock<HashMap<Hash, Chunk>>);

impl KnownChunks {
    pub fn get(&self, hash: &Hash) -> Option<Chunk> {
        self.0.read().get(hash).copied()
    }

    /// Adds a chunk, unless it is known in another place.
    pub fn add(&self, chunk: Chunk) {
        self.0.write().entry(chunk.hash).or_insert(chunk);
    }
}

/// A chunk that is ready for a pack.
pub(super) enum Piece {
    Known(Chunk),
    New { hash: Hash, len: u32, frame: Vec<u8> },
}

/// Hashes chunks, and compresses the new ones.
pub(super) struct Encoder(zstd::bulk::Compressor<'static>);

fn compression_failed(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot compress: {cause}"))
}

impl Encoder {
    pub fn new() -> Result<Self> {
        zstd::bulk::Compressor::new(LEVEL).map(Self).map_err(compression_failed)
    }

    pub fn encode(&mut self, bytes: &[u8], known: &KnownChunks) -> Result<Piece> {
        let hash = Hash::of(bytes);
        if let Some(chunk) = known.get(&hash) {
            return Ok(Piece::Known(chunk));
        }
        let frame = self.0.compress(bytes).map_err(compression_failed)?;
        Ok(Piece::New { hash, len: bytes.len() as u32, frame })
    }
}

pub(super) struct Packer<'a> {
    remote: &'a Arc<Remote>,
    header: &'a Header,
    pub known: Arc<KnownChunks>,
    /// It is `None` in a dry run, which sends nothing.
    pub sent_packs: Option<SentPacks>,
    is_prepared: bool,
    encoder: Encoder,
    /// The open pack, with its bytes and its chunks so far.
    pack: PackId,
    bytes: Vec<u8>,
    chunks: Vec<Chunk>,
    uploads: JoinSet<Result<()>>,
    /// The packs that the commit needs, apart from those of other commits that it refers to.
    pub used: HashSet<PackId>,
    /// The chunks of directories and lists.
    pub metadata_chunks: Vec<Chunk>,
    /// The bytes of the new chunks.
    pub sent: u64,
}

impl<'a> Packer<'a> {
    pub fn new(
        remote: &'a Arc<Remote>,
        header: &'a Header,
        sent_packs: Option<SentPacks>,
    ) -> Result<Self> {
        Ok(Self {
            remote,
            header,
            known: Arc::default(),
            sent_packs,
            is_prepared: false,
            encoder: Encoder::new()?,
            pack: Id(format::random()?),
            bytes: Vec::new(),
            chunks: Vec::new(),
            uploads: JoinSet::new(),
            used: HashSet::new(),
            metadata_chunks: Vec::new(),
            sent: 0,
        })
    }

    /// Lets later content share a chunk that a commit in the remote has.
    pub fn learn(&self, chunk: &Chunk) {
        if !self.header.condemns_pack(&chunk.pack) {
            self.known.add(*chunk);
        }
    }

    /// Returns where a chunk is, and puts it in the open pack if it is new.
    pub async fn add(&mut self, piece: Piece) -> Result<Chunk> {
        let chunk = match piece {
            Piece::Known(chunk) => chunk,
            Piece::New { hash, .. } if let Some(chunk) = self.known.get(&hash) => chunk,
            Piece::New { hash, len, frame } => {
                let offset = self.bytes.len() as u32;
                let chunk =
                    Chunk { hash, len, pack: self.pack, offset, frame_len: frame.len() as u32 };
                self.bytes.extend_from_slice(&frame);
                self.sent += frame.len() as u64;
                self.chunks.push(chunk);
                self.known.add(chunk);
                self.end_pack_from(PACK_SIZE).await?;
                chunk
            }
        };
        self.used.insert(chunk.pack);
        Ok(chunk)
    }

    /// Stores an encoded directory or list.
    pub async fn add_metadata(&mut self, bytes: &[u8]) -> Result<Vec<Extent>> {
        if bytes.len() as u64 > MAX_METADATA {
            let message =
                "a directory has millions of entries, or a file has terabytes; exclude it";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mut extents = Vec::new();
        let mut rest = bytes;
        for len in Vec::from_iter(cuts(bytes, METADATA_CHUNKS)) {
            let part;
            (part, rest) = rest.split_at(len);
            let piece = self.encoder.encode(part, &self.known)?;
            let chunk = self.add(piece).await?;
            self.metadata_chunks.push(chunk);
            extents.push(Extent::Chunk(chunk));
        }
        Ok(extents)
    }

    /// Creates the remote and checks its server, before the first write.
    async fn prepare(&mut self) -> Result<()> {
        if !self.is_prepared && !self.header.prepare_for_writes(&self.remote.place).await? {
            return Err(super::start_again("another publish has just made the remote"));
        }
        self.is_prepared = true;
        Ok(())
    }

    async fn await_upload(&mut self) -> Result<()> {
        let ended = |cause| Error::new(ErrorKind::Io, format!("an upload ended: {cause}"));
        self.uploads.join_next().await.map_or(Ok(()), |outcome| outcome.map_err(ended)?)
    }

    /// Begins to send the open pack, if it has at least `min_len` bytes.
    pub async fn end_pack_from(&mut self, min_len: usize) -> Result<()> {
        if self.bytes.len() < min_len.max(1) {
            return Ok(());
        }
        let pack = std::mem::replace(&mut self.pack, Id(format::random()?));
        let bytes = std::mem::take(&mut self.bytes);
        let chunks = std::mem::take(&mut self.chunks);
        if self.sent_packs.is_none() {
            return Ok(());
        }
        self.prepare().await?;
        if self.uploads.len() >= UPLOADS {
            self.await_upload().await?;
        }
        if let Some(sent_packs) = &mut self.sent_packs {
            sent_packs.add(chunks).await?;
        }
        let place = self.remote.place.clone();
        self.uploads.spawn(async move { place.put(&pack.key(), bytes.into()).await });
        Ok(())
    }

    /// Sends the open pack, and waits until all packs have arrived.
    pub async fn finish(&mut self) -> Result<()> {
        self.end_pack_from(0).await?;
        while !self.uploads.is_empty() {
            self.await_upload().await?;
        }
        if self.sent_packs.is_some() { self.prepare().await } else { Ok(()) }
    }
}
