//! The system calls behind the store's files on Windows.

use std::{
    fs::File,
    io,
    os::windows::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;

use super::disk::{DiskFile, Space};

#[allow(unsafe_code, reason = "std cannot tell a disk's room")]
pub(super) fn space(dir: &Path) -> io::Result<Space> {
    let name = Vec::from_iter(dir.as_os_str().encode_wide().chain([0]));
    let mut space = Space { total: 0, free: 0 };
    // SAFETY: the name ends in a NUL, and the call writes only the two numbers.
    match unsafe {
        GetDiskFreeSpaceExW(name.as_ptr(), &mut space.free, &mut space.total, std::ptr::null_mut())
    } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(space),
    }
}

/// Does nothing: NTFS logs names in order, and syncing any file writes that log out.
pub(super) fn sync_names(_: &Path) -> io::Result<()> {
    Ok(())
}

impl DiskFile for File {
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.seek_read(buffer, offset)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => {
                    buffer = &mut buffer[len..];
                    offset += len as u64;
                }
            }
        }
        Ok(())
    }

    fn write_at(&self, parts: &[&[u8]], mut offset: u64) -> io::Result<()> {
        for mut part in parts.iter().copied() {
            while !part.is_empty() {
                match self.seek_write(part, offset)? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    len => {
                        part = &part[len..];
                        offset += len as u64;
                    }
                }
            }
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
        self.sync_data()
    }
}
