//! A disk in memory that can fail, fill up and lose power. It keeps what [`Disk`] promises and no
//! more: writes and changes of names that were not synced survive in any combination.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Range,
    sync::Arc,
};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use sandfs_core::{Disk, DiskFile, Result, SourceOpener, Space, Store, StoreOptions};

const BLOCK: usize = 4096;
/// How many pieces a power cut tears a write into.
const PIECES: usize = 12;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The operation with this number fails.
    Once(u64),
    /// It and all later ones fail, as if the process had ended.
    From(u64),
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Write(at, bytes) => {
                content.resize(content.len().max(at + bytes.len()), 0);
                content[*at..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(size) => content.resize(*size, 0),
        }
    }
}

#[derive(Clone, Default)]
struct Inode {
    content: Vec<u8>,
    durable: Vec<u8>,
    pending: Vec<Change>,
    punched: BTreeSet<usize>,
}

impl Inode {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.content);
        self.pending.push(change);
    }

    /// Keeps, drops or tears each change that was not synced.
    fn lose_some(&mut self, random: &mut Rng) {
        let keep = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        for change in std::mem::take(&mut self.pending) {
            match change {
                _ if random.f64() < keep => change.apply(&mut self.durable),
                Change::Write(at, bytes) if random.bool() => {
                    let len = bytes.len().div_ceil(PIECES);
                    for (i, piece) in bytes.chunks(len).enumerate().filter(|_| random.bool()) {
                        Change::Write(at + i * len, piece.into()).apply(&mut self.durable);
                    }
                }
                _ => {}
            }
        }
        self.content = self.durable.clone();
    }

    fn allocated(&self) -> u64 {
        ((self.content.len().div_ceil(BLOCK) - self.punched.len()) * BLOCK) as u64
    }
}

/// Names that change in one step, each to an inode or to nothing.
type Renaming = Vec<(String, Option<usize>)>;

fn rename(names: &mut BTreeMap<String, usize>, renaming: &Renaming) {
    for (name, inode) in renaming {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

#[derive(Clone, Default)]
pub struct DiskState {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    pending_names: Vec<Renaming>,
    pub capacity: Option<u64>,
    pub fault: Option<Fault>,
    /// How many operations there were, how many of them read, and the longest read.
    pub operations: u64,
    pub reads: u64,
    pub longest_read: usize,
    pub bytes_written: u64,
    /// How many operations wrote to a file or changed a name.
    pub changes: u64,
    pub has_failed_to_sync: bool,
}

impl DiskState {
    fn step(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.fault {
            Some(Fault::Once(n)) if self.operations == n => Err(io::Error::other("injected")),
            Some(Fault::From(n)) if self.operations >= n => Err(io::Error::other("injected")),
            _ => Ok(()),
        }
    }

    fn inode(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn rename(&mut self, renaming: Renaming) {
        rename(&mut self.names, &renaming);
        self.pending_names.push(renaming);
        self.changes += 1;
    }

    pub fn allocated(&self) -> u64 {
        self.names.values().map(|&inode| self.inodes[inode].allocated()).sum()
    }

    fn free(&self) -> u64 {
        self.capacity.map_or(1 << 40, |capacity| capacity.saturating_sub(self.allocated()))
    }
}

#[derive(Clone, Default)]
pub struct SimDisk(Arc<Mutex<DiskState>>);

impl SimDisk {
    pub fn holding(files: &BTreeMap<String, Vec<u8>>) -> Self {
        let mut state = DiskState::default();
        for (name, bytes) in files {
            state.names.insert(name.clone(), state.inodes.len());
            let content = bytes.clone();
            let durable = bytes.clone();
            state.inodes.push(Inode { content, durable, ..Inode::default() });
        }
        state.durable_names = state.names.clone();
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock()
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state();
        let file = |(name, &i): (&String, &usize)| (name.clone(), state.inodes[i].content.clone());
        state.names.iter().map(file).collect()
    }

    /// Returns the length of all files.
    pub fn size(&self) -> u64 {
        let state = self.state();
        state.names.values().map(|&inode| state.inodes[inode].content.len() as u64).sum()
    }

    /// Opens a store without background threads, and with segments small enough that there are
    /// many.
    pub fn store(&self, opener: impl SourceOpener) -> Result<Store> {
        self.store_with(opener, StoreOptions { background: false, segment_size: 32 << 10 })
    }

    pub fn store_with(&self, opener: impl SourceOpener, options: StoreOptions) -> Result<Store> {
        Store::open_on(Arc::new(self.clone()), opener, options)
    }

    /// Returns a copy as the next process finds it. What was not synced is there, and still not
    /// synced.
    pub fn after_kill(&self) -> Self {
        let state = self.state().clone();
        let state = DiskState { fault: None, operations: 0, reads: 0, ..state };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Returns a copy as the next boot finds it.
    pub fn after_power_cut(&self, random: &mut Rng) -> Self {
        let disk = self.after_kill();
        let mut state = disk.state();
        state.inodes.iter_mut().for_each(|inode| inode.lose_some(random));
        for renaming in std::mem::take(&mut state.pending_names) {
            if random.bool() {
                rename(&mut state.durable_names, &renaming);
            }
        }
        state.names = state.durable_names.clone();
        drop(state);
        disk
    }

    fn step(&self) -> io::Result<MutexGuard<'_, DiskState>> {
        let mut state = self.state();
        state.step().map(|()| state)
    }
}

impl Disk for SimDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(SimFile(self.clone(), self.step()?.inode(name)?)))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.step()?;
        let inode = state.inode(name).unwrap_or(state.inodes.len());
        if inode == state.inodes.len() {
            state.inodes.push(Inode::default());
            state.rename(vec![(name.into(), Some(inode))]);
        }
        state.inodes[inode].change(Change::Resize(0));
        state.inodes[inode].punched.clear();
        Ok(Arc::new(SimFile(self.clone(), inode)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.step()?;
        let inode = state.inode(from)?;
        state.rename(vec![(from.into(), None), (to.into(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.step()?;
        state.inode(name)?;
        state.rename(vec![(name.into(), None)]);
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.step()?.names.keys().cloned().collect())
    }

    fn sync_names(&self) -> io::Result<()> {
        let mut state = self.step()?;
        state.durable_names = state.names.clone();
        state.pending_names.clear();
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let state = self.step()?;
        Ok(Space { total: state.capacity.unwrap_or(1 << 40), free: state.free() })
    }
}

struct SimFile(SimDisk, usize);

impl DiskFile for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.step()?;
        state.reads += 1;
        state.longest_read = state.longest_read.max(buffer.len());
        let rest = state.inodes[self.1].content.get(offset as usize..);
        let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        let mut state = self.0.state();
        let mut bytes = parts.concat();
        let at = offset as usize;
        let blocks = state.inodes[self.1].content.len().next_multiple_of(BLOCK);
        let slots = (blocks + state.free() as usize / BLOCK * BLOCK).saturating_sub(at);
        let mut outcome = state.step();
        if outcome.is_err() {
            let is_dead = matches!(state.fault, Some(Fault::From(n)) if state.operations > n);
            bytes.truncate(if is_dead { 0 } else { bytes.len() / 2 });
        } else if bytes.len() > slots {
            bytes.truncate(slots);
            outcome = Err(io::ErrorKind::StorageFull.into());
        }
        if !bytes.is_empty() {
            state.changes += 1;
            state.bytes_written += bytes.len() as u64;
            state.inodes[self.1].change(Change::Write(at, bytes));
        }
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.step()?.inodes[self.1].content.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let inode = &mut self.0.step()?.inodes[self.1];
        inode.change(Change::Resize(size as usize));
        inode.punched.split_off(&(size as usize).div_ceil(BLOCK));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        let outcome = state.step();
        state.has_failed_to_sync |= outcome.is_err();
        let fault = state.fault;
        let seed = state.operations;
        let inode = &mut state.inodes[self.1];
        match (&outcome, fault) {
            (Ok(()), _) => inode.pending.drain(..).for_each(|c| c.apply(&mut inode.durable)),
            // As on Linux, what could not be written is forgotten, and the next sync succeeds.
            (Err(_), Some(Fault::Once(_))) => inode.lose_some(&mut Rng::with_seed(seed)),
            (Err(_), _) => {}
        }
        outcome
    }

    fn punch(&self, range: Range<u64>) -> io::Result<()> {
        let start = range.start as usize;
        let end = range.end as usize;
        let inode = &mut self.0.step()?.inodes[self.1];
        inode.change(Change::Write(start, vec![0; end - start]));
        inode.punched.extend(start.div_ceil(BLOCK)..end / BLOCK);
        Ok(())
    }
}
