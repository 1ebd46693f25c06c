//! Where each chain of records ends. It is saved twice, once a second; the log has the rest.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::{blob::Blob, disk::Disk, format::read_file, frame};
use crate::{Error, Globs, Result, Timestamp};

pub(super) const FILES: [&str; 2] = ["catalog.a", "catalog.b"];
/// How many tags of the latest changes are kept across a restart.
const TAGS: usize = 256;

/// Names a chain: a workspace, or a source index. Never reused in a store.
pub(crate) type ChainId = u64;

/// Where a record lies in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub address: u64,
    pub len: u64,
}

/// How much stored content a state refers to, shared or not.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub live: u64,
    pub base: u64,
}

/// One entry of the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<'a> {
    /// The record before this one in its chain.
    pub previous: Option<Span>,
    /// Content written for this record. Recovery keeps the record only if that is whole.
    pub blobs: Vec<Blob>,
    pub next_number: u64,
    pub tag: Option<u64>,
    pub action: Action,
    /// The edits, which the chain's owner encodes.
    #[serde(serialize_with = "as_bytes")]
    pub body: &'a [u8],
}

fn as_bytes<S: serde::Serializer>(body: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(body)
}

/// What a record does to the catalog.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Action {
    /// Nothing: it is part of a fold that a later record completes.
    None,
    /// It becomes the head of a chain, whose state then holds `bytes` of content.
    Extend {
        id: ChainId,
        bytes: Usage,
    },
    /// It becomes the head of a chain that now starts with a saved state of `saved` bytes.
    Fold {
        id: ChainId,
        saved: u64,
    },
    /// It starts a chain, and is its head.
    Start {
        id: ChainId,
        chain: Box<Chain>,
    },
    Describe {
        id: ChainId,
        about: Arc<About>,
    },
    Remove {
        id: ChainId,
    },
    /// Adds to the points, or takes from them.
    Points {
        spans: Vec<Span>,
        keep: bool,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Chain {
    pub head: Option<Span>,
    /// The record at which it was forked, until it is folded.
    pub origin: Option<Span>,
    /// The length of the saved state that it starts with.
    pub saved: u64,
    /// The length of the records after that: those from before the fork, and its own.
    pub inherited: u64,
    pub own: u64,
    pub bytes: Usage,
    /// `None` for an index.
    pub about: Option<Arc<About>>,
}

impl Chain {
    /// The length of all its records.
    pub fn size(&self) -> u64 {
        self.saved + self.inherited + self.own
    }

    /// Whether replaying costs clearly more than loading a saved state. Inherited records count
    /// for half, or all forks of a nearly due parent would fold.
    pub fn is_long(&self) -> bool {
        self.own + self.inherited / 2 > self.saved.max(128 << 10)
    }

    /// Whether most of it is its own records, so that folding it gives up little that is shared.
    pub fn is_wasteful(&self) -> bool {
        self.own > (self.saved + self.inherited).max(4 << 10)
    }
}

/// What `list` shows of a workspace without loading it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct About {
    pub name: String,
    pub parent: Option<String>,
    pub created: Timestamp,
    pub sources: Arc<[String]>,
    pub policy: Globs,
    /// Tells `delete` whether an index has lost its last workspace.
    pub index: ChainId,
    pub note: Bytes,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// Counts saves, to tell the newer copy.
    pub serial: u64,
    /// Whether the store was closed in order.
    pub closed: bool,
    /// Both heaps are durable up to here.
    pub log_end: u64,
    pub data_end: u64,
    pub next_number: u64,
    pub next_chain: ChainId,
    /// At most this many bytes became garbage since the last collection.
    pub churn: u64,
    pub tags: VecDeque<u64>,
    pub chains: OrdMap<ChainId, Chain>,
    /// The states that were forked or merged, for as long as a later merge may start from them.
    pub points: OrdSet<Span>,
}

impl Catalog {
    /// Takes in the record at `span`, as it is written or when it is recovered.
    pub fn apply(&mut self, span: Span, record: &Record<'_>) {
        self.log_end = span.address + span.len;
        self.data_end = record.blobs.iter().map(|blob| blob.end()).fold(self.data_end, u64::max);
        self.next_number = self.next_number.max(record.next_number);
        if let Some(tag) = record.tag {
            self.tags.truncate(TAGS - 1);
            self.tags.push_front(tag);
        }
        match &record.action {
            Action::None => {}
            Action::Extend { id, bytes } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    (chain.head, chain.bytes) = (Some(span), *bytes);
                    chain.own += span.len;
                }
            }
            Action::Fold { id, saved } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    (chain.head, chain.origin, chain.saved) = (Some(span), None, *saved);
                    (chain.inherited, chain.own) = (0, 0);
                }
            }
            Action::Start { id, chain } => {
                self.next_chain = self.next_chain.max(id + 1);
                let chain = Chain { head: Some(span), own: span.len, ..Chain::clone(chain) };
                self.points.extend(chain.origin);
                self.chains.insert(*id, chain);
            }
            Action::Describe { id, about } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    chain.about = Some(about.clone());
                }
            }
            Action::Remove { id } => drop(self.chains.remove(id)),
            Action::Points { spans, keep: true } => self.points.extend(spans.iter().copied()),
            Action::Points { spans, .. } => spans.iter().for_each(|s| _ = self.points.remove(s)),
        }
    }

    /// The newer of the copies that are whole.
    pub fn load(disk: &dyn Disk) -> Result<Self> {
        let mut copies = Vec::new();
        for name in FILES {
            copies.extend(read_copy(disk, name)?.and_then(|bytes| frame::open::<Self>(0, &bytes)));
        }
        let newest = copies.into_iter().max_by_key(|copy| copy.serial);
        newest.ok_or_else(|| Error::damaged("catalog.a and catalog.b both fail their checksums"))
    }

    /// Overwrites one copy after the other, which needs no new room unless the catalog grew.
    /// One is whole and durable at every instant. `is_settled` says that the last save succeeded;
    /// after any other, a copy can look whole and not yet be on the disk.
    pub fn save(&self, disk: &dyn Disk, is_settled: bool) -> Result<()> {
        let bytes = frame::seal(0, self)?;
        let mut names = FILES;
        if !read_copy(disk, names[1])?.is_some_and(|old| frame::is_whole(0, &old)) {
            names.reverse();
        }
        if !is_settled && read_copy(disk, names[1])?.is_some() {
            let outcome = disk.open(names[1]).and_then(|file| file.sync());
            outcome.map_err(|cause| Error::disk(names[1], cause))?;
        }
        for name in names {
            let steps = || {
                let file = match disk.open(name) {
                    Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => disk.create(name),
                    other => other,
                }?;
                file.write_at(&[&bytes], 0)?;
                if file.size()? > bytes.len() as u64 + 4096 {
                    file.truncate(bytes.len() as u64)?;
                }
                file.sync()
            };
            steps().map_err(|cause| Error::disk(name, cause))?;
        }
        Ok(())
    }
}

fn read_copy(disk: &dyn Disk, name: &str) -> Result<Option<Vec<u8>>> {
    match read_file(disk, name) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(|cause| Error::disk(name, cause)),
    }
}
