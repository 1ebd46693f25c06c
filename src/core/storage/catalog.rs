//! The catalog, which says where each chain of records ends.
//!
//! It is [saved](super::catalog_files) once a second. Later changes are recovered from the log.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use crate::{Globs, Timestamp};

/// How many tags of the latest changes are kept across a restart.
pub(super) const TAGS: usize = 256;

/// The identifier of a chain, and so of a workspace or an index. A store never reuses one.
pub(crate) type ChainId = u64;

/// Where a record lies in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub address: u64,
    pub len: u64,
}

/// How much stored content a state refers to, shared or not.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub live: u64,
    pub base: u64,
}

/// One entry of the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<'a> {
    /// The record before this one in its chain.
    pub previous: Option<Span>,
    /// The content that was written for this record. Recovery keeps the record only if that is
    /// intact.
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
    /// Nothing. The record is part of a compaction that a later record completes.
    None,
    /// The record becomes the head of a chain, whose state then holds `bytes` of content.
    Extend {
        id: ChainId,
        bytes: Usage,
    },
    /// The record becomes the head of a compacted chain, which starts with a saved state of `saved`
    /// bytes.
    Compact {
        id: ChainId,
        saved: u64,
    },
    /// The record starts a chain, and is its head.
    Start {
        id: ChainId,
        chain: Box<Chain>,
    },
    Describe {
        id: ChainId,
        info: Arc<ChainInfo>,
    },
    Remove {
        id: ChainId,
    },
    /// Adds these records to the merge bases, or removes them if `keep` is false.
    MergeBases {
        spans: Vec<Span>,
        keep: bool,
    },
    /// Like `None`, for a record whose body is compressed with DEFLATE.
    Deflated,
}

/// The catalog's entry for a chain: a linked list of records whose replay builds one workspace or
/// index.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chain {
    pub head: Option<Span>,
    /// The record at which the chain was forked. Compaction clears it.
    pub origin: Option<Span>,
    /// The length of the saved state that the chain starts with, before compression.
    pub saved: u64,
    /// The length of the later records that date from before the fork.
    pub inherited: u64,
    /// The length of the chain's own later records.
    pub own: u64,
    pub bytes: Usage,
    /// The workspace's description, or `None` for an index.
    pub info: Option<Arc<ChainInfo>>,
}

impl Chain {
    /// Returns the length of all its records.
    pub fn size(&self) -> u64 {
        self.saved + self.inherited + self.own
    }

    /// Returns whether replaying costs clearly more than loading a saved state. Inherited records
    /// count for half, because otherwise all forks of a nearly due parent would be compacted.
    pub fn is_long(&self) -> bool {
        self.own + self.inherited / 2 > self.saved.max(128 << 10)
    }

    /// Returns whether most of the chain is its own records, so that compacting it gives up little
    /// that is shared.
    pub fn is_wasteful(&self) -> bool {
        self.own > (self.saved + self.inherited).max(4 << 10)
    }
}

/// What [`Store::list`](crate::Store::list) shows of a workspace without loading it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChainInfo {
    pub name: String,
    pub parent: Option<String>,
    pub created: Timestamp,
    pub sources: Arc<[String]>,
    pub policy: Globs,
    /// The workspace's index. A deletion uses this to see whether an index has lost its last
    /// workspace.
    pub index: ChainId,
    pub note: Bytes,
}

/// All chains of a store, as of one position in the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// The number of saves so far, which identifies the newer copy.
    pub serial: u64,
    /// Whether the store was closed cleanly.
    pub closed: bool,
    /// The address up to which the log is durable. `data_end` is the same for the data heap.
    pub log_end: u64,
    pub data_end: u64,
    pub next_number: u64,
    pub next_chain: ChainId,
    /// An upper bound on the bytes that became garbage since the last garbage collection.
    pub garbage_bytes: u64,
    /// The tags of the latest changes, newest first.
    pub tags: VecDeque<u64>,
    pub chains: OrdMap<ChainId, Chain>,
    /// The states that were forked or merged, for as long as a later merge may start from them.
    pub merge_bases: OrdSet<Span>,
}

impl Catalog {
    /// Updates the catalog for the record at `span`, when that is written or recovered.
    pub fn apply(&mut self, span: Span, record: &Record<'_>) {
        self.log_end = span.address + span.len;
        self.data_end = record.blobs.iter().map(|blob| blob.end()).fold(self.data_end, u64::max);
        self.next_number = self.next_number.max(record.next_number);
        if let Some(tag) = record.tag {
            self.tags.truncate(TAGS - 1);
            self.tags.push_front(tag);
        }
        match &record.action {
            Action::None | Action::Deflated => {}
            Action::Extend { id, bytes } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    chain.head = Some(span);
                    chain.bytes = *bytes;
                    chain.own += span.len;
                }
            }
            Action::Compact { id, saved } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    chain.head = Some(span);
                    chain.origin = None;
                    chain.saved = *saved;
                    chain.inherited = 0;
                    chain.own = 0;
                }
            }
            Action::Start { id, chain } => {
                self.next_chain = self.next_chain.max(id + 1);
                let chain = Chain { head: Some(span), own: span.len, ..Chain::clone(chain) };
                self.merge_bases.extend(chain.origin);
                self.chains.insert(*id, chain);
            }
            Action::Describe { id, info } => {
                if let Some(chain) = self.chains.get_mut(id) {
                    chain.info = Some(info.clone());
                }
            }
            Action::Remove { id } => drop(self.chains.remove(id)),
            Action::MergeBases { spans, keep: true } => {
                self.merge_bases.extend(spans.iter().copied())
            }
            Action::MergeBases { spans, .. } => {
                for s in spans.iter() {
                    let _ = self.merge_bases.remove(s);
                }
            }
        }
    }
}
