//! The system calls that change a folder on Linux. Paths are absolute, and none follows a symlink.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{
        self, Access, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid,
        XattrFlags,
    },
    io::Errno,
};
use sandfs_core::{Kind, Seal, Site, Version};

use super::host::{IS_ROOT, open, open_file, stat};

/// What `statfs` calls FAT, exFAT, NTFS (two drivers) and SMB (two versions).
const WINDOWS_DISKS: [u32; 6] =
    [0x4d44, 0x2011_bab0, 0x5346_544e, 0x7366_746e, 0xff53_4d42, 0xfe53_4d42];
/// A directory of ext4, f2fs or tmpfs that folds letter case.
const CASEFOLD: u32 = 0x4000_0000;

/// A name in an open directory.
struct At<'a>(OwnedFd, &'a OsStr);

fn at(path: &Path) -> io::Result<At<'_>> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    match open(dir, OFlags::PATH | OFlags::DIRECTORY) {
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Errno::NOENT.into()),
        dir => Ok(At(dir?, name)),
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

impl At<'_> {
    fn create(&self) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.0, self.1, flags, Mode::from_raw_mode(0o600))?;
        self.adopt();
        Ok(file.into())
    }

    /// What root makes in a user's folder is that user's.
    fn adopt(&self) {
        if *IS_ROOT && let Ok(dir) = fs::fstat(&self.0) {
            let (uid, gid) = (Uid::from_raw(dir.st_uid), Gid::from_raw(dir.st_gid));
            let _ = fs::chownat(&self.0, self.1, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW);
        }
    }
}

fn expect(path: &Path, version: Version) -> io::Result<()> {
    if stat(path)?.version == version { Ok(()) } else { Err(Errno::EXIST.into()) }
}

/// A disk that has no modes refuses them, and that loses nothing that it could have kept.
fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    match fs::fchmod(file, Mode::from_raw_mode(mode)) {
        Err(Errno::PERM | Errno::OPNOTSUPP) => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(super) fn write(draft: &Path, is_new: bool, offset: u64, bytes: &[u8]) -> io::Result<File> {
    let file = if is_new { at(draft)?.create()? } else { open(draft, OFlags::WRONLY)?.into() };
    file.write_all_at(bytes, offset).map(|()| file)
}

/// `like` is the host path of the seal's.
pub(super) fn seal(file: &File, seal: &Seal, like: Option<&Path>) -> io::Result<()> {
    file.set_len(seal.size)?;
    if let Some((old, _)) = like.and_then(|path| open_file(path).ok()) {
        inherit(file, &old);
    }
    set_file_mode(file, seal.mode)?;
    if let Some((tv_sec, nanos)) = seal.mtime.map(|time| time.split()) {
        let time = Timespec { tv_sec, tv_nsec: nanos.into() };
        fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?;
    }
    if seal.is_durable { file.sync_all() } else { Ok(()) }
}

/// Gives a file as much as it can of what an edit in place would have kept.
fn inherit(file: &File, old: &File) {
    if let Ok(old) = fs::fstat(old) {
        let uid = IS_ROOT.then(|| Uid::from_raw(old.st_uid));
        let _ = fs::fchown(file, uid, Some(Gid::from_raw(old.st_gid)));
    }
    let mut names = [0u8; 4096];
    let len = fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    // A write takes a file's capabilities away too.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names[..len].split(|&byte| byte == 0).filter(is_kept) {
        let mut value = vec![0u8; 64 << 10];
        if let Ok(len) = fs::fgetxattr(old, name, &mut value[..]) {
            let _ = fs::fsetxattr(file, name, &value[..len], XattrFlags::empty());
        }
    }
}

pub(super) fn reflink(draft: &Path, original: &File) -> io::Result<()> {
    let file = at(draft)?.create()?;
    fs::ioctl_ficlone(&file, original).or_else(|cause| discard(draft).and(Err(cause.into())))
}

pub(super) fn symlink(draft: &Path, target: &[u8]) -> io::Result<()> {
    let at = at(draft)?;
    Ok(fs::symlinkat(target, &at.0, at.1).map(|()| at.adopt())?)
}

pub(super) fn special(draft: &Path, kind: Kind, mode: u32) -> io::Result<()> {
    let kind = if kind == Kind::Fifo { FileType::Fifo } else { FileType::Socket };
    let at = at(draft)?;
    fs::mknodat(&at.0, at.1, kind, Mode::empty(), 0).map(|()| at.adopt())?;
    set_mode(draft, mode)
}

pub(super) fn discard(draft: &Path) -> io::Result<()> {
    unless_gone(at(draft).and_then(|at| Ok(fs::unlinkat(&at.0, at.1, AtFlags::empty())?)))
}

pub(super) fn install(draft: &Path, path: &Path, replaces: Option<Version>) -> io::Result<()> {
    let (from, to) = (at(draft)?, at(path)?);
    match replaces {
        Some(version) => expect(path, version)?,
        None => match fs::renameat_with(&from.0, from.1, &to.0, to.1, RenameFlags::NOREPLACE) {
            // Some network file systems cannot refuse by themselves.
            Err(Errno::INVAL | Errno::NOSYS) => {
                unless_gone(stat(path).and(Err(Errno::EXIST.into())))?
            }
            outcome => return Ok(outcome?),
        },
    }
    Ok(fs::renameat(&from.0, from.1, &to.0, to.1)?)
}

pub(super) fn remove(path: &Path, version: Version) -> io::Result<()> {
    unless_gone(expect(path, version).and_then(|()| discard(path)))
}

pub(super) fn make_dir(path: &Path, mode: u32) -> io::Result<()> {
    let at = at(path)?;
    match fs::mkdirat(&at.0, at.1, Mode::from_raw_mode(0o700)) {
        Err(Errno::EXIST) if stat(path)?.kind == Kind::Dir => return Ok(()),
        outcome => outcome.map(|()| at.adopt())?,
    }
    let dir = File::from(open(path, OFlags::RDONLY | OFlags::DIRECTORY)?);
    // A folder that hands its group down goes on doing so.
    set_file_mode(&dir, mode | (fs::fstat(&dir)?.st_mode & 0o2000))
}

pub(super) fn remove_dir(path: &Path) -> io::Result<()> {
    unless_gone(at(path).and_then(|at| Ok(fs::unlinkat(&at.0, at.1, AtFlags::REMOVEDIR)?)))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let node = open(path, OFlags::PATH)?;
    if FileType::from_raw_mode(fs::fstat(&node)?.st_mode) == FileType::Symlink {
        return Err(Errno::EXIST.into());
    }
    // Unlike opening it, this needs no permission on the file itself.
    Ok(fs::chmod(format!("/proc/self/fd/{}", node.as_raw_fd()), Mode::from_raw_mode(mode))?)
}

pub(super) fn sync(dirs: &[PathBuf], all: bool) -> io::Result<()> {
    let mut disks = HashSet::new();
    for dir in dirs.iter().filter_map(|dir| open(dir, OFlags::RDONLY | OFlags::DIRECTORY).ok()) {
        match all {
            true if disks.insert(fs::fstat(&dir)?.st_dev) => fs::syncfs(&dir)?,
            true => {}
            false => {
                fs::fsync(&dir).or_else(|e| if e == Errno::INVAL { Ok(()) } else { Err(e) })?
            }
        }
    }
    Ok(())
}

pub(super) fn inspect(dir: &Path) -> io::Result<Site> {
    let dir = open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let is_windows = WINDOWS_DISKS.contains(&(fs::fstatfs(&dir)?.f_type as u32));
    let folds_case = fs::ioctl_getflags(&dir).is_ok_and(|flags| flags.bits() & CASEFOLD != 0);
    let is_writable = fs::accessat(&dir, ".", Access::WRITE_OK, AtFlags::EACCESS).is_ok();
    Ok(Site { is_writable, folds_case: folds_case || is_windows, is_windows, needs_text: false })
}
