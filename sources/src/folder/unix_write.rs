//! The system calls that change a folder on Linux and macOS. Paths are absolute, and none follows a
//! symlink.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::FileExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{
        self, Access, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid,
        XattrFlags,
    },
    io::Errno,
};
use sandfs_core::{DirCapabilities, FinalAttrs, Kind, Version};

use super::{
    host::{IS_ROOT, open, open_file, stat},
    own_calls::{self, PASSING},
    unless_gone,
};

/// A name in an open directory.
pub(super) struct At<'a>(pub OwnedFd, pub &'a OsStr);

fn at(path: &Path) -> io::Result<At<'_>> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    match open(dir, PASSING | OFlags::DIRECTORY) {
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Errno::NOENT.into()),
        dir => Ok(At(dir?, name)),
    }
}

impl At<'_> {
    pub fn create(&self) -> io::Result<File> {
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
    match fs::fchmod(file, Mode::from_raw_mode(mode as _)) {
        Err(errno) if [Errno::PERM, Errno::NOTSUP].contains(&errno) => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(super) fn write(draft: &Path, is_new: bool, offset: u64, bytes: &[u8]) -> io::Result<File> {
    let file = if is_new { at(draft)?.create()? } else { open(draft, OFlags::WRONLY)?.into() };
    file.write_all_at(bytes, offset).map(|()| file)
}

/// `like` is the host path of the seal's.
pub(super) fn seal(file: &File, seal: &FinalAttrs, like: Option<&Path>) -> io::Result<()> {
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
    own_calls::reflink(&at(draft)?, original).or_else(|cause| discard(draft).and(Err(cause)))
}

pub(super) fn symlink(draft: &Path, target: &[u8]) -> io::Result<()> {
    let at = at(draft)?;
    Ok(fs::symlinkat(target, &at.0, at.1).map(|()| at.adopt())?)
}

pub(super) fn special(draft: &Path, kind: Kind, mode: u32) -> io::Result<()> {
    let kind = if kind == Kind::Fifo { FileType::Fifo } else { FileType::Socket };
    let at = at(draft)?;
    own_calls::make_special(&at, kind).map(|()| at.adopt())?;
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
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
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
    set_file_mode(&dir, mode | (super::host::describe(&dir)?.mode & 0o2000))
}

pub(super) fn remove_dir(path: &Path) -> io::Result<()> {
    unless_gone(at(path).and_then(|at| Ok(fs::unlinkat(&at.0, at.1, AtFlags::REMOVEDIR)?)))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    own_calls::set_mode(&at(path)?, Mode::from_raw_mode(mode as _))
}

pub(super) fn sync(dirs: &[PathBuf], all: bool) -> io::Result<()> {
    let mut disks = HashSet::new();
    for dir in dirs.iter().filter_map(|dir| open(dir, OFlags::RDONLY | OFlags::DIRECTORY).ok()) {
        match all {
            true if disks.insert(fs::fstat(&dir)?.st_dev) => own_calls::sync_disk(&dir)?,
            true => {}
            false => {
                fs::fsync(&dir).or_else(|e| if e == Errno::INVAL { Ok(()) } else { Err(e) })?
            }
        }
    }
    Ok(())
}

pub(super) fn inspect(dir: &Path) -> io::Result<DirCapabilities> {
    let dir = open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let [folds_case, is_windows] = own_calls::naming(&dir)?;
    let is_writable = fs::accessat(&dir, ".", Access::WRITE_OK, AtFlags::EACCESS).is_ok();
    Ok(DirCapabilities {
        is_writable,
        folds_case,
        is_windows,
        needs_text: cfg!(target_os = "macos"),
    })
}
