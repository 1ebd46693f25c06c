//! A disk in memory that knows which bytes a power cut would leave.

use std::{collections::HashMap, io, sync::Arc};

use parking_lot::Mutex;
use sandfs_core::{Disk, DiskFile, Space};

pub const SPACE: Space = Space { total: 1 << 40, free: 1 << 39 };

#[derive(Default)]
pub struct MemoryDisk(Mutex<HashMap<String, Arc<File>>>);

#[derive(Default)]
struct File {
    written: Mutex<Vec<u8>>,
    synced: Mutex<Vec<u8>>,
}

impl MemoryDisk {
    /// Returns the disk as the next process finds it, after a kill (`has_power`) or a power cut.
    pub fn after_crash(&self, has_power: bool) -> Self {
        let copy = |(name, file): (&String, &Arc<File>)| {
            let bytes = if has_power { &file.written } else { &file.synced }.lock().clone();
            (name.clone(), Arc::new(File { written: bytes.clone().into(), synced: bytes.into() }))
        };
        Self(Mutex::new(self.0.lock().iter().map(copy).collect()))
    }
}

impl Disk for MemoryDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.0.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.0.lock().insert(name.into(), Arc::default());
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(self.0.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound)?)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        Ok(SPACE)
    }
}

impl DiskFile for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        io::Read::read_exact(&mut self.written.lock().get(offset as usize..).unwrap_or(&[]), buffer)
    }

    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        let mut bytes = self.written.lock();
        let mut cursor = io::Cursor::new(&mut *bytes);
        cursor.set_position(offset);
        io::Write::write_all(&mut cursor, &parts.concat())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.written.lock().len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.written.lock().resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.synced.lock().clone_from(&self.written.lock());
        Ok(())
    }
}
