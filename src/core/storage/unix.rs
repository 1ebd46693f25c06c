//! The system calls behind the store's files on Linux and macOS.

use std::{
    fs::File,
    io::{self, IoSlice},
    os::unix::fs::FileExt,
    path::Path,
};

use super::disk::{DiskFile, Space};
use crate::DataRanges;

pub(super) fn space(dir: &Path) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(dir)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Ok(Space { total: bytes(disk.f_blocks), free: bytes(disk.f_bavail) })
}

pub(super) fn sync_names(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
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

    fn data_ranges(&self, size: u64) -> DataRanges {
        DataRanges::of_host_file(self, size)
    }

    #[cfg(target_os = "linux")]
    fn punch(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        use rustix::fs::{FallocateFlags as Flags, fallocate};
        // An adopted file may still be read by its other name.
        if rustix::fs::fstat(self)?.st_nlink > 1 {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let flags = Flags::PUNCH_HOLE | Flags::KEEP_SIZE;
        Ok(fallocate(self, flags, range.start, range.end - range.start)?)
    }

    #[cfg(target_os = "linux")]
    fn reflink(&self, original: &File) -> io::Result<()> {
        Ok(rustix::fs::ioctl_ficlone(self, original)?)
    }

    /// Clones `original`. A clone is always a new file, which then takes this one's name and
    /// descriptor.
    #[cfg(target_os = "macos")]
    #[allow(unsafe_code, reason = "dup2 asks for a descriptor that is owned")]
    fn reflink(&self, original: &File) -> io::Result<()> {
        use std::{
            fs,
            mem::ManuallyDrop,
            os::{
                fd::{AsRawFd, FromRawFd, OwnedFd},
                unix::fs::PermissionsExt,
            },
        };
        let path = std::path::PathBuf::from(&*crate::os_str(rustix::fs::getpath(self)?.as_bytes()));
        let temp_name = path.with_added_extension("new");
        rustix::fs::fclonefileat(
            original,
            rustix::fs::CWD,
            &temp_name,
            rustix::fs::CloneFlags::NOOWNERCOPY,
        )?;
        let take_over = || {
            fs::set_permissions(&temp_name, fs::Permissions::from_mode(0o600))?;
            let clone = File::options().read(true).write(true).open(&temp_name)?;
            // SAFETY: the descriptor is open for as long as `self` is, and is not closed here.
            let mut own = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(self.as_raw_fd()) });
            let earlier = self.try_clone()?;
            rustix::io::dup2(&clone, &mut own)?;
            let _ = rustix::io::fcntl_setfd(&*own, rustix::io::FdFlags::CLOEXEC);
            fs::rename(&temp_name, &path).or_else(|cause| {
                rustix::io::dup2(&earlier, &mut own).map_err(Into::into).and(Err(cause))
            })
        };
        let outcome = take_over();
        if outcome.is_err() {
            let _ = fs::remove_file(&temp_name);
        }
        outcome
    }
}
