//! The system calls behind the store's files.

use std::{
    fs::File,
    io::{self, IoSlice},
    os::unix::fs::FileExt,
    path::Path,
};

use super::disk::{DiskFile, Space};

pub(super) fn space(dir: &Path) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(dir)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Ok(Space { total: bytes(disk.f_blocks), free: bytes(disk.f_bavail) })
}

impl DiskFile for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, parts: &[&[u8]], mut offset: u64) -> io::Result<()> {
        let mut slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while rest.iter().any(|slice| !slice.is_empty()) {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, rest, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        let result = self.sync_data();
        // Linux marks pages clean that it failed to write. Recovery must see the disk instead.
        #[cfg(target_os = "linux")]
        if result.is_err() {
            let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
        }
        result
    }

    #[cfg(target_os = "linux")]
    fn punch(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        use rustix::fs::{FallocateFlags as Flags, fallocate};
        let flags = Flags::PUNCH_HOLE | Flags::KEEP_SIZE;
        Ok(fallocate(self, flags, range.start, range.end - range.start)?)
    }

    #[cfg(target_os = "linux")]
    fn reflink(&self, original: &File) -> io::Result<()> {
        Ok(rustix::fs::ioctl_ficlone(self, original)?)
    }
}
