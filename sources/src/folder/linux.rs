//! The system calls of a folder source that are particular to Linux.

use std::{
    fs::File,
    io::{self, IoSliceMut},
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags},
    io::{Errno, ReadWriteFlags},
};

use super::write::At;

/// Opens a node only as a handle for `fstat` or for `*at` calls.
pub(super) const HANDLE_ONLY: OFlags = OFlags::PATH;
/// The `statfs` types of FAT, exFAT, NTFS (two drivers) and SMB (two versions).
const WINDOWS_DISKS: [u32; 6] =
    [0x4d44, 0x2011_bab0, 0x5346_544e, 0x7366_746e, 0xff53_4d42, 0xfe53_4d42];
/// The inode flag of a case-insensitive directory on ext4, f2fs or tmpfs.
const CASEFOLD: u32 = 0x4000_0000;

/// Opens a path, and refuses a symlink in any part of it.
pub(super) fn open(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    fs::openat2(CWD, path, flags | OFlags::NOFOLLOW, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Opens a path from the kernel's caches alone. Fails with `EAGAIN` if that might need the disk.
pub(super) fn open_cached(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
    fs::openat2(CWD, path, flags, Mode::empty(), resolve)
}

/// Fills `buffer` from the page cache, and returns whether all of it was there.
pub(super) fn read_cached(file: &File, buffer: &mut [u8], offset: u64) -> bool {
    let len = buffer.len();
    let parts = &mut [IoSliceMut::new(buffer)];
    len == 0 || rustix::io::preadv2(file, parts, offset, ReadWriteFlags::NOWAIT) == Ok(len)
}

pub(super) fn reflink(at: &At<'_>, original: &File) -> io::Result<()> {
    Ok(fs::ioctl_ficlone(at.create()?, original)?)
}

pub(super) fn make_special(at: &At<'_>, kind: FileType) -> io::Result<()> {
    Ok(fs::mknodat(&at.0, at.1, kind, Mode::empty(), 0)?)
}

pub(super) fn set_mode(at: &At<'_>, mode: Mode) -> io::Result<()> {
    let node =
        fs::openat(&at.0, at.1, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    if FileType::from_raw_mode(fs::fstat(&node)?.st_mode) == FileType::Symlink {
        return Err(Errno::EXIST.into());
    }
    // Unlike opening it, this needs no permission on the file itself.
    Ok(fs::chmod(format!("/proc/self/fd/{}", node.as_raw_fd()), mode)?)
}

pub(super) fn sync_disk(dir: &OwnedFd) -> io::Result<()> {
    Ok(fs::syncfs(dir)?)
}

/// Returns whether a directory ignores letter case, and whether Windows' rules for names apply in
/// it.
pub(super) fn name_rules(dir: &OwnedFd) -> io::Result<[bool; 2]> {
    let is_windows = WINDOWS_DISKS.contains(&(fs::fstatfs(dir)?.f_type as u32));
    Ok([
        is_windows || fs::ioctl_getflags(dir).is_ok_and(|flags| flags.bits() & CASEFOLD != 0),
        is_windows,
    ])
}

/// Returns the mount id and the flags of a descriptor, from its file in `fdinfo`.
fn mount_and_flags(info: &Path) -> Option<(u64, OFlags)> {
    let text = std::fs::read_to_string(info).ok()?;
    let field = |key| Some(text.lines().find_map(|line| line.strip_prefix(key))?.trim());
    let flags = u32::from_str_radix(field("flags:")?, 8).ok()?;
    Some((field("mnt_id:")?.parse().ok()?, OFlags::from_bits_retain(flags)))
}

/// Returns whether a process that this one may inspect has the file open for reading and writing.
///
/// It compares paths and mounts, because `stat` on other processes' files could wait for a server.
/// A sandbox shows another file at the same path, on another mount.
pub(super) fn has_descriptor(path: &Path) -> io::Result<bool> {
    // Closing an `O_PATH` descriptor drops no lock.
    let own = super::host::open(path, HANDLE_ONLY)?;
    let own_info = format!("/proc/self/fdinfo/{}", own.as_raw_fd());
    let Some((own_mount, _)) = mount_and_flags(own_info.as_ref()) else { return Ok(false) };
    let entries = |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten();
    for process in entries("/proc".as_ref()) {
        for descriptor in entries(&process.path().join("fd")) {
            if !std::fs::read_link(descriptor.path()).is_ok_and(|target| target == path) {
                continue;
            }
            let info = process.path().join("fdinfo").join(descriptor.file_name());
            if mount_and_flags(&info)
                .is_some_and(|(mount, flags)| mount == own_mount && flags.contains(OFlags::RDWR))
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
