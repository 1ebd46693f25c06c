//! The system calls of a folder source that are particular to macOS.

use std::{fs::File, io, os::fd::OwnedFd, path::Path};

use rustix::{
    fs::{self, AtFlags, CloneFlags, FileType, Mode, OFlags},
    io::Errno,
};

use super::write::At;

/// Opens a directory only as a handle for `*at` calls.
pub(super) const HANDLE_ONLY: OFlags = OFlags::RDONLY;
/// `O_NOFOLLOW_ANY`, which refuses a symlink in any part of a path.
const NO_SYMLINKS: OFlags = OFlags::from_bits_retain(0x2000_0000);

pub(super) fn open(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    fs::open(path, flags | NO_SYMLINKS, Mode::empty())
}

/// Returns `None`, because macOS cannot open a path from its caches alone.
pub(super) fn open_cached(_: &Path, _: OFlags) -> Result<OwnedFd, Errno> {
    Err(Errno::AGAIN)
}

pub(super) fn read_cached(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}

pub(super) fn reflink(at: &At<'_>, original: &File) -> io::Result<()> {
    fs::fclonefileat(original, &at.0, at.1, CloneFlags::NOOWNERCOPY)?;
    set_mode(at, Mode::from_raw_mode(0o600))
}

pub(super) fn make_special(_: &At<'_>, _: FileType) -> io::Result<()> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "no fifo or socket is written on macOS; name the other paths",
    ))
}

pub(super) fn set_mode(at: &At<'_>, mode: Mode) -> io::Result<()> {
    if FileType::from_raw_mode(fs::statat(&at.0, at.1, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
        == FileType::Symlink
    {
        return Err(Errno::EXIST.into());
    }
    Ok(fs::chmodat(&at.0, at.1, mode, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub(super) fn sync_disk(dir: &OwnedFd) -> io::Result<()> {
    fs::sync();
    // Some network disks have no cache of their own to flush.
    Ok(fs::fcntl_fullfsync(dir).or_else(|_| fs::fsync(dir))?)
}

/// Returns whether a directory ignores letter case, and whether Windows' rules for names apply in
/// it. The first is assumed, since most disks on macOS do.
pub(super) fn name_rules(dir: &OwnedFd) -> io::Result<[bool; 2]> {
    let kind = Vec::from_iter(
        fs::fstatfs(dir)?.f_fstypename.iter().map(|&it| it as u8).take_while(|&it| it != 0),
    );
    Ok([true, matches!(&kind[..], b"msdos" | b"exfat" | b"ntfs" | b"smbfs")])
}

/// Returns whether this process has the file open. It does not open the file, so it drops no lock.
pub(super) fn has_descriptor(path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    // The device number in `/dev/fd` is not always that of the file.
    let identity = |it: std::fs::Metadata| (it.ino(), it.size(), it.mtime(), it.mtime_nsec());
    let wanted = identity(path.symlink_metadata()?);
    let mut descriptors = std::fs::read_dir("/dev/fd")?.flatten();
    Ok(descriptors.any(|it| it.path().metadata().is_ok_and(|meta| identity(meta) == wanted)))
}
