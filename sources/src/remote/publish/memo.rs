//! What this machine remembers of its earlier publishes, so that it sends and reads only what is
//! new. It lives in the cache, and losing it costs only time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use sandfs_core::{Fingerprint, Result, blocking};
use serde::{Deserialize, Serialize};

use crate::{
    Cache,
    cache::Key,
    remote::{
        AT_ONCE, Remote,
        format::{self, Chunk, Extent, Hash, PackId},
        header::Header,
    },
};

/// How many files, and how many other chunks, are kept beyond those of the last publish.
const MAX_OLDER: usize = 50_000;
const MAX_COMMITS: usize = 256;

/// The saved form of a [`Memo`]. Each list has the newest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The header's generation at which all of the packs could be built on.
    pub generation: u64,
    /// The commits whose chunks it has.
    pub commits: Vec<Hash>,
    pub files: Vec<(Fingerprint, Vec<Extent>)>,
    /// The chunks of directories and of lists.
    pub chunks: Vec<Chunk>,
}

/// The memo of one project in one remote.
pub(in crate::remote) struct Memo {
    key: Key,
    /// How often any memo had been saved when this one was loaded.
    saves: u64,
    contents: Contents,
    /// The position of each file in `contents`.
    positions: HashMap<Fingerprint, usize>,
}

fn read(cache: &Cache, key: Key) -> Contents {
    cache.get_once(key).and_then(|bytes| format::decode(&bytes)).unwrap_or_default()
}

fn key_of(remote: &Remote, what: &str, name: &str) -> Key {
    let identity = remote.place.objects.identity();
    Key::of(&[what.as_bytes(), identity.as_bytes(), &remote.id.to_le_bytes(), name.as_bytes()])
}

/// Returns those of `packs` that a publish cannot build on. If `may_be_gone`, that takes one
/// request for each.
pub(super) async fn unusable_packs(
    remote: &Remote,
    header: &Header,
    packs: HashSet<PackId>,
    may_be_gone: bool,
) -> Result<HashSet<PackId>> {
    let check = async |pack: PackId| -> Result<Option<PackId>> {
        let is_usable = !header.condemns_pack(&pack)
            && (!may_be_gone || remote.place.exists(&pack.key()).await?);
        Ok((!is_usable).then_some(pack))
    };
    let all = Vec::from_iter(packs.into_iter().map(check));
    let all: Vec<_> = stream::iter(all).buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(all.into_iter().flatten().collect())
}

impl Memo {
    fn new(key: Key, saves: u64, contents: Contents) -> Self {
        let positions = contents.files.iter().enumerate().map(|(at, file)| (file.0, at)).collect();
        Self { key, saves, contents, positions }
    }

    /// Loads the memo. Its packs may be gone.
    pub async fn load(remote: &Arc<Remote>, project: &str) -> Self {
        let key = key_of(remote, "remote memo 1", project);
        let opener = remote.opener.clone();
        let load = move || {
            let saves = *opener.remote_caches.memo_saves.lock();
            Ok(Self::new(key, saves, read(opener.cache(), key)))
        };
        blocking(load).await.unwrap_or_else(|_| Self::new(key, 0, Contents::default()))
    }

    /// Returns an empty memo, which replaces this one when it is saved.
    pub(super) fn cleared(self) -> Self {
        Self::new(self.key, self.saves, Contents::default())
    }

    /// Drops what garbage collection has condemned or deleted since the memo was saved.
    pub(super) async fn checked(self, remote: &Remote, header: &Header) -> Result<Self> {
        let packs = self.chunks().map(|chunk| chunk.pack).collect();
        let may_be_gone = self.contents.generation != header.generation();
        let lost = unusable_packs(remote, header, packs, may_be_gone).await?;
        if lost.is_empty() {
            return Ok(self);
        }
        let Self { key, saves, mut contents, .. } = self;
        let is_lost = |extent: &Extent| extent.chunk().is_some_and(|it| lost.contains(&it.pack));
        contents.files.retain(|(_, extents)| !extents.iter().any(is_lost));
        contents.chunks.retain(|chunk| !lost.contains(&chunk.pack));
        Ok(Self::new(key, saves, contents))
    }

    pub fn file(&self, fingerprint: &Fingerprint) -> Option<&[Extent]> {
        Some(&self.contents.files[*self.positions.get(fingerprint)?].1)
    }

    pub(super) fn has_commit(&self, hash: &Hash) -> bool {
        self.contents.commits.contains(hash)
    }

    /// Returns all chunks, the newest first.
    pub(super) fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        let of_files = self.contents.files.iter().flat_map(|(_, it)| it).filter_map(Extent::chunk);
        of_files.chain(&self.contents.chunks)
    }

    /// Saves `new`, with some of what was known before.
    pub(super) async fn save(self, remote: &Remote, mut new: Contents) -> Result<()> {
        let opener = remote.opener.clone();
        blocking(move || {
            let mut saves = opener.remote_caches.memo_saves.lock();
            let mut older = self.contents;
            if *saves != self.saves {
                // Another publish of this project may have ended meanwhile.
                let latest = read(opener.cache(), self.key);
                if latest.generation == new.generation {
                    older = latest;
                }
            }
            let files = HashSet::<_>::from_iter(new.files.iter().map(|file| file.0));
            let chunks = HashSet::<_>::from_iter(new.chunks.iter().map(|chunk| chunk.hash));
            older.files.retain(|file| !files.contains(&file.0));
            older.chunks.retain(|chunk| !chunks.contains(&chunk.hash));
            new.files.extend(older.files.into_iter().take(MAX_OLDER));
            new.chunks.extend(older.chunks.into_iter().take(MAX_OLDER));
            new.commits.extend(older.commits.into_iter().take(MAX_COMMITS));
            opener.cache().replace(self.key, &format::encode(&new));
            *saves += 1;
            Ok(())
        })
        .await
    }
}

/// The tables of the packs that unfinished publishes under one name began to send.
pub(super) struct SentPacks {
    key: Key,
    count: u64,
    cache: Arc<Cache>,
}

impl SentPacks {
    /// Opens the list, and returns the chunks of the packs that have arrived.
    pub async fn resume(
        remote: &Remote,
        header: &Header,
        name: &str,
    ) -> Result<(Self, Vec<Chunk>)> {
        let key = key_of(remote, "remote packs 1", name);
        let cache = remote.opener.shared_cache();
        let reader = cache.clone();
        let read = move || {
            let table =
                |number| format::decode::<Vec<Chunk>>(&reader.get_once(key.part("pack", number))?);
            Ok(Vec::from_iter((0..).map_while(table)))
        };
        let tables = blocking(read).await?;
        let mut chunks = tables.concat();
        let lost =
            unusable_packs(remote, header, chunks.iter().map(|it| it.pack).collect(), true).await?;
        chunks.retain(|chunk| !lost.contains(&chunk.pack));
        Ok((Self { key, count: tables.len() as u64, cache }, chunks))
    }

    /// Notes the chunks of a pack that is about to be sent.
    pub async fn add(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        let cache = self.cache.clone();
        let key = self.key.part("pack", self.count);
        self.count += 1;
        blocking(move || {
            cache.replace(key, &format::encode(&chunks));
            Ok(())
        })
        .await
    }

    /// Forgets all packs, once the memo has them.
    pub async fn clear(self) -> Result<()> {
        let Self { key, count, cache } = self;
        blocking(move || {
            (0..count).for_each(|it| cache.remove(key.part("pack", it)));
            Ok(())
        })
        .await
    }
}
