//! The journal: one ordered log of records for the whole store.
//!
//! Each record links to the previous one of its own chain. A state is the address of a record, so a
//! fork on disk is just one more record.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec};
use parking_lot::Mutex;

use super::{
    blob::Blob,
    catalog::{Action, Catalog, Chain, ChainId, ChainInfo, Record, Span, Usage},
    frame,
    heap::Heap,
    segment::ReadWindow,
};
use crate::{Error, ErrorKind, Result};

/// From this length on, a body is not kept while the rest of its chain is read.
const LONG_RECORD: u64 = 32 << 10;
/// A compaction compresses the bodies of at least this length, to about a third.
const MIN_DEFLATED: usize = 8 << 10;

/// The place of a record, and its encoded edits.
type RecordBody = (Span, Vec<u8>);

/// The log of records, with the catalog that is kept in step with it.
pub(crate) struct Journal {
    pub log: Heap,
    pub(super) named_catalog: Mutex<NamedCatalog>,
    /// The store's counter of node numbers, which every record saves.
    numbers: Arc<AtomicU64>,
    /// The tags of the last changes before the store was opened.
    pub(super) earlier_tags: HashSet<u64>,
}

/// The catalog, with the chain of each workspace by name.
pub(super) struct NamedCatalog {
    pub catalog: Catalog,
    names: HashMap<String, ChainId>,
}

/// The edits of one operation.
#[derive(Default)]
pub(crate) struct RecordContent<'a> {
    pub body: &'a [u8],
    pub blobs: Vec<Blob>,
    pub tag: Option<u64>,
}

impl Journal {
    pub(super) fn new(log: Heap, catalog: Catalog, numbers: Arc<AtomicU64>) -> Self {
        let named = |(&id, chain): (_, &Chain)| Some((chain.info.as_ref()?.name.clone(), id));
        let names = catalog.chains.iter().filter_map(named).collect();
        let earlier_tags = catalog.tags.iter().copied().collect();
        Self {
            log,
            named_catalog: Mutex::new(NamedCatalog { catalog, names }),
            numbers,
            earlier_tags,
        }
    }

    /// Appends one record, and applies it to the catalog.
    fn write(
        &self,
        catalog: &mut Catalog,
        previous: Option<Span>,
        action: Action,
        RecordContent { body, blobs, tag }: RecordContent<'_>,
    ) -> Result<Span> {
        let next_number = self.numbers.load(Relaxed);
        let record = Record { previous, blobs, next_number, tag, action, body };
        let range = self.log.append(&[], |address| frame::encode(address, &record))?;
        let span = Span { address: range.start, len: range.end - range.start };
        catalog.apply(span, &record);
        Ok(span)
    }

    pub fn chain(&self, id: ChainId) -> Result<Chain> {
        chain(&self.named_catalog.lock().catalog, id).cloned()
    }

    pub fn chains(&self) -> imbl::OrdMap<ChainId, Chain> {
        self.named_catalog.lock().catalog.chains.clone()
    }

    pub fn find(&self, name: &str) -> Option<ChainId> {
        self.named_catalog.lock().names.get(name).copied()
    }

    /// Adds a record to a chain, whose state then holds `bytes` of content.
    pub fn extend(
        &self,
        id: ChainId,
        bytes: Usage,
        entry: RecordContent<'_>,
    ) -> Result<(Span, Chain)> {
        let catalog = &mut self.named_catalog.lock().catalog;
        let head = chain(catalog, id)?.head;
        let span = self.write(catalog, head, Action::Extend { id, bytes }, entry)?;
        Ok((span, chain(catalog, id)?.clone()))
    }

    /// Starts a chain that continues from a record of a parent, or that starts empty.
    pub fn start(
        &self,
        parent: Option<(ChainId, Option<Span>)>,
        mut info: Option<ChainInfo>,
        bytes: Usage,
        body: &[u8],
    ) -> Result<(ChainId, Span)> {
        let NamedCatalog { catalog, names } = &mut *self.named_catalog.lock();
        let mut new = parent.map_or(Ok(Chain::default()), |p| chain(catalog, p.0).cloned())?;
        if let Some((info, parent)) = info.as_mut().zip(new.info.as_ref()) {
            // The parent may have been renamed since the caller read its name.
            let hidden_name = info.name.contains('@').then_some(&mut info.name);
            for name in info.parent.iter_mut().chain(hidden_name) {
                if !names.contains_key(owner_of(name)) {
                    *name = with_owner(name, owner_of(&parent.name));
                }
            }
        }
        let name = info.as_ref().map(|info| info.name.clone());
        if let Some(name) = &name {
            check_free(names, name)?;
        }
        new.origin = parent.and_then(|p| p.1);
        new.info = info.map(Arc::new);
        new.bytes = bytes;
        new.inherited += new.own;
        let id = catalog.next_chain;
        let previous = new.origin;
        let action = Action::Start { id, chain: Box::new(new) };
        let span = self.write(
            catalog,
            previous,
            action,
            RecordContent { body, ..RecordContent::default() },
        )?;
        names.extend(name.map(|name| (name, id)));
        Ok((id, span))
    }

    pub fn merge_bases(&self) -> imbl::OrdSet<Span> {
        self.named_catalog.lock().catalog.merge_bases.clone()
    }

    /// Adds `spans` to the merge bases, or removes them if `keep` is false.
    pub fn set_merge_bases(&self, mut spans: Vec<Span>, keep: bool) -> Result<()> {
        let catalog = &mut self.named_catalog.lock().catalog;
        spans.retain(|span| catalog.merge_bases.contains(span) != keep);
        if spans.is_empty() {
            return Ok(());
        }
        self.write(catalog, None, Action::MergeBases { spans, keep }, RecordContent::default())
            .map(drop)
    }

    /// Lets `change` edit a workspace's description, and saves the result.
    pub fn describe(&self, id: ChainId, change: impl FnOnce(&mut ChainInfo)) -> Result<()> {
        let catalog = &mut self.named_catalog.lock().catalog;
        let mut info = chain(catalog, id)?.info.clone().ok_or(ErrorKind::Invalid)?;
        change(Arc::make_mut(&mut info));
        self.write(catalog, None, Action::Describe { id, info }, RecordContent::default()).map(drop)
    }

    /// Renames a workspace, its saved checkpoints and snapshot forks, and the parent of its forks.
    /// Each takes one record. The workspace's own record comes last, so a second call finishes an
    /// interrupted one.
    pub fn rename(&self, id: ChainId, new: &str) -> Result<()> {
        let NamedCatalog { catalog, names } = &mut *self.named_catalog.lock();
        let own = chain(catalog, id)?.info.clone().ok_or_else(Error::deleted)?;
        if own.name == new {
            return Ok(());
        }
        check_free(names, new)?;
        let mut changes = Vec::new();
        // A chain that is older than the workspace can only refer to a deleted one of that name.
        for (&other, chain) in catalog.chains.range(id + 1..) {
            let Some(before) = &chain.info else { continue };
            let mut after = ChainInfo::clone(before);
            for name in after.parent.iter_mut().chain([&mut after.name]) {
                if owner_of(name) == own.name {
                    *name = with_owner(name, new);
                }
            }
            if after.name != before.name {
                check_free(names, &after.name)?;
            }
            if after.name != before.name || after.parent != before.parent {
                changes.push((other, before.name.clone(), after));
            }
        }
        changes.push((
            id,
            own.name.clone(),
            ChainInfo { name: new.into(), ..ChainInfo::clone(&own) },
        ));
        for (id, old_name, info) in changes {
            let new_name = info.name.clone();
            let action = Action::Describe { id, info: Arc::new(info) };
            self.write(catalog, None, action, RecordContent::default())?;
            names.remove(&old_name);
            names.insert(new_name, id);
        }
        Ok(())
    }

    pub fn remove(&self, id: ChainId) -> Result<()> {
        let NamedCatalog { catalog, names } = &mut *self.named_catalog.lock();
        let info = chain(catalog, id)?.info.clone();
        self.write(catalog, None, Action::Remove { id }, RecordContent::default())?;
        if let Some(info) = info {
            names.remove(&info.name);
        }
        Ok(())
    }

    /// Returns the place of the record before the one at `span`.
    pub fn previous(&self, span: Span, window: &mut ReadWindow) -> Result<Option<Span>> {
        Ok(self.read(span, window)?.previous)
    }

    fn read<'a>(&self, span: Span, window: &'a mut ReadWindow) -> Result<Record<'a>> {
        let segment = self.log.segment(span.address)?;
        let bytes = window.read(&segment, span.address, span.len)?;
        match frame::open::<Record<'_>>(span.address, bytes) {
            Some(record) => Ok(record),
            None => Err(Error::damaged(format_args!(
                "{} fails its checksum at {:#x}",
                segment.name, span.address
            ))),
        }
    }

    /// Reads a chain backwards from `next`, until `known` has a value for a record. Returns that
    /// value, and the bodies of the later records, oldest first.
    pub fn read_back<T>(
        &self,
        mut next: Option<Span>,
        known: impl Fn(Span) -> Option<T>,
    ) -> Result<(Option<T>, impl Iterator<Item = Result<RecordBody>>)> {
        let mut start = None;
        let mut bodies = Vec::new();
        let mut window = ReadWindow::default();
        while let Some(span) = next {
            start = known(span);
            if start.is_some() {
                break;
            }
            let record = self.read(span, &mut window)?;
            // A long record is read again when it is due, so that a large state is not in memory twice.
            let is_short = span.len < LONG_RECORD && !matches!(record.action, Action::Deflated);
            bodies.push((span, is_short.then(|| record.body.to_vec())));
            next = record.previous;
        }
        let with_body = move |(span, body): (Span, Option<Vec<u8>>)| match body {
            Some(body) => Ok((span, body)),
            None => Ok((span, edits_of(&self.read(span, &mut window)?)?)),
        };
        Ok((start, bodies.into_iter().rev().map(with_body)))
    }

    /// Replaces a chain up to the record `upto` with `saved`, the same state in fewer edits.
    /// Writers wait only while the records that they added meanwhile are carried over.
    pub fn compact(
        &self,
        id: ChainId,
        upto: Option<Span>,
        saved: impl Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<()> {
        let mut previous = None;
        let mut saved_len = 0;
        let mut add = |catalog: &mut Catalog, edits: &[u8], deflated: Option<Vec<u8>>| {
            let action = if deflated.is_some() { Action::Deflated } else { Action::None };
            let body = deflated.as_deref().unwrap_or(edits);
            let entry = RecordContent { body, ..RecordContent::default() };
            let span = self.write(catalog, previous, action, entry)?;
            previous = Some(span);
            saved_len += span.len - body.len() as u64 + edits.len() as u64;
            Ok::<_, Error>(())
        };
        for edits in saved {
            let edits = edits?;
            let deflated = (edits.len() >= MIN_DEFLATED).then(|| compress_to_vec(&edits, 1));
            add(&mut self.named_catalog.lock().catalog, &edits, deflated)?;
        }
        let catalog = &mut self.named_catalog.lock().catalog;
        let head = chain(catalog, id)?.head;
        for record in self.read_back(head, |span| (Some(span) == upto).then_some(()))?.1 {
            add(catalog, &record?.1, None)?;
        }
        let action = Action::Compact { id, saved: saved_len };
        self.write(catalog, previous, action, RecordContent::default()).map(drop)
    }
}

fn edits_of(record: &Record<'_>) -> Result<Vec<u8>> {
    match record.action {
        Action::Deflated => decompress_to_vec(record.body)
            .map_err(|cause| Error::damaged(format_args!("a record cannot be inflated: {cause}"))),
        _ => Ok(record.body.to_vec()),
    }
}

fn chain(catalog: &Catalog, id: ChainId) -> Result<&Chain> {
    catalog.chains.get(&id).ok_or_else(Error::deleted)
}

fn check_free(names: &HashMap<String, ChainId>, name: &str) -> Result<()> {
    if !names.contains_key(name) {
        return Ok(());
    }
    let message = format!("a workspace named {name} exists already; choose another name");
    Err(Error::new(ErrorKind::Exists, message))
}

/// Returns the `NAME` of a hidden workspace that is called `NAME@…`. Any other name is its own
/// owner.
fn owner_of(name: &str) -> &str {
    name.split_once('@').map_or(name, |(owner, _)| owner)
}

fn with_owner(name: &str, owner: &str) -> String {
    format!("{owner}{}", &name[owner_of(name).len()..])
}
