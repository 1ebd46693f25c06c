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
    host::{IS_ROOT, open, open_file, stat, stat_at},
    ignore_not_found,
    platform::{self, HANDLE_ONLY},
};

/// An open directory and a name in it, as the `*at` system calls take them.
pub(super) struct At<'a>(pub OwnedFd, pub &'a OsStr);

/// Opens the parent directory of `path`.
fn at(path: &Path) -> io::Result<At<'_>> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    match open(dir, HANDLE_ONLY | OFlags::DIRECTORY) {
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Errno::NOENT.into()),
        dir => Ok(At(dir?, name)),
    }
}

impl At<'_> {
    pub fn create(&self) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.0, self.1, flags, Mode::from_raw_mode(0o600))?;
        self.inherit_owner();
        Ok(file.into())
    }

    /// Gives a new node the owner of its directory, if this process is root.
    fn inherit_owner(&self) {
        if *IS_ROOT && let Ok(dir) = fs::fstat(&self.0) {
            let uid = Uid::from_raw(dir.st_uid);
            let gid = Gid::from_raw(dir.st_gid);
            let _ = fs::chownat(&self.0, self.1, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW);
        }
    }
}

/// Fails with `EEXIST` unless the file at `path` has this version.
fn check_version(path: &Path, version: Version) -> io::Result<()> {
    if stat(path)?.version == version { Ok(()) } else { Err(Errno::EXIST.into()) }
}

/// Sets a file's mode. A refusal is ignored, since it comes from a disk that cannot keep modes.
fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    match fs::fchmod(file, Mode::from_raw_mode(mode as _)) {
        Err(errno) if [Errno::PERM, Errno::NOTSUP].contains(&errno) => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(super) fn write(temp: &Path, is_new: bool, offset: u64, bytes: &[u8]) -> io::Result<File> {
    let file = if is_new { at(temp)?.create()? } else { open(temp, OFlags::WRONLY)?.into() };
    file.write_all_at(bytes, offset).map(|()| file)
}

/// Gives a temp file its final mode and time. `like` is the host path of
/// [`FinalAttrs::like`].
pub(super) fn finish(file: &File, attrs: &FinalAttrs, like: Option<&Path>) -> io::Result<()> {
    if let Some((old, _)) = like.and_then(|path| open_file(path).ok()) {
        copy_metadata(file, &old);
    }
    set_file_mode(file, attrs.mode)?;
    if let Some((tv_sec, nanos)) = attrs.mtime.map(|time| time.split()) {
        let time = Timespec { tv_sec, tv_nsec: nanos.into() };
        fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?;
    }
    if attrs.is_durable { file.sync_all() } else { Ok(()) }
}

/// Copies what an edit in place would have kept from `old`, as far as possible: the owner, the
/// group and the extended attributes.
fn copy_metadata(file: &File, old: &File) {
    if let Ok(old) = fs::fstat(old) {
        let uid = IS_ROOT.then(|| Uid::from_raw(old.st_uid));
        let _ = fs::fchown(file, uid, Some(Gid::from_raw(old.st_gid)));
    }
    let mut names = [0u8; 4096];
    let len = fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    // An edit in place would also clear the file's capabilities.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names[..len].split(|&byte| byte == 0).filter(is_kept) {
        let mut value = vec![0u8; 64 << 10];
        if let Ok(len) = fs::fgetxattr(old, name, &mut value[..]) {
            let _ = fs::fsetxattr(file, name, &value[..len], XattrFlags::empty());
        }
    }
}

pub(super) fn reflink(temp: &Path, original: &File) -> io::Result<()> {
    platform::reflink(&at(temp)?, original).or_else(|cause| discard(temp).and(Err(cause)))
}

pub(super) fn symlink(temp: &Path, target: &[u8]) -> io::Result<()> {
    let at = at(temp)?;
    fs::symlinkat(target, &at.0, at.1)?;
    at.inherit_owner();
    Ok(())
}

pub(super) fn special(temp: &Path, kind: Kind, mode: u32) -> io::Result<()> {
    let kind = if kind == Kind::Fifo { FileType::Fifo } else { FileType::Socket };
    let at = at(temp)?;
    platform::make_special(&at, kind)?;
    at.inherit_owner();
    set_mode(temp, mode)
}

pub(super) fn discard(temp: &Path) -> io::Result<()> {
    ignore_not_found(at(temp).and_then(|at| Ok(fs::unlinkat(&at.0, at.1, AtFlags::empty())?)))
}

/// Renames a temp file to `path`, which must hold the version `replaces`, or nothing.
pub(super) fn install(temp: &Path, path: &Path, replaces: Option<Version>) -> io::Result<()> {
    let from = at(temp)?;
    let to = at(path)?;
    match replaces {
        Some(version) if stat_at(&to.0, to.1)?.version == version => {}
        Some(_) => return Err(Errno::EXIST.into()),
        None => match fs::renameat_with(&from.0, from.1, &to.0, to.1, RenameFlags::NOREPLACE) {
            // Some network filesystems do not support `NOREPLACE`.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                ignore_not_found(stat(path).and(Err(Errno::EXIST.into())))?
            }
            outcome => return Ok(outcome?),
        },
    }
    Ok(fs::renameat(&from.0, from.1, &to.0, to.1)?)
}

pub(super) fn remove(path: &Path, version: Version) -> io::Result<()> {
    ignore_not_found(check_version(path, version).and_then(|()| discard(path)))
}

pub(super) fn make_dir(path: &Path, mode: u32) -> io::Result<()> {
    let at = at(path)?;
    match fs::mkdirat(&at.0, at.1, Mode::from_raw_mode(0o700)) {
        Err(Errno::EXIST) if stat(path)?.kind == Kind::Dir => return Ok(()),
        outcome => outcome?,
    }
    at.inherit_owner();
    let dir = File::from(open(path, OFlags::RDONLY | OFlags::DIRECTORY)?);
    // The set-group-ID bit that the directory got from its parent is kept.
    set_file_mode(&dir, mode | (super::host::describe(&dir)?.mode & 0o2000))
}

pub(super) fn remove_dir(path: &Path) -> io::Result<()> {
    ignore_not_found(at(path).and_then(|at| Ok(fs::unlinkat(&at.0, at.1, AtFlags::REMOVEDIR)?)))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    platform::set_mode(&at(path)?, Mode::from_raw_mode(mode as _))
}

/// Syncs each of `dirs`, or with `all` each filesystem that one of them is on.
pub(super) fn sync(dirs: &[PathBuf], all: bool) -> io::Result<()> {
    let mut disks = HashSet::new();
    for dir in dirs.iter().filter_map(|dir| open(dir, OFlags::RDONLY | OFlags::DIRECTORY).ok()) {
        match all {
            true if disks.insert(fs::fstat(&dir)?.st_dev) => platform::sync_disk(&dir)?,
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
    let [folds_case, is_windows] = platform::name_rules(&dir)?;
    let is_writable = fs::accessat(&dir, ".", Access::WRITE_OK, AtFlags::EACCESS).is_ok();
    Ok(DirCapabilities {
        is_writable,
        folds_case,
        is_windows,
        needs_text: cfg!(target_os = "macos"),
    })
}
