//! The system calls of a folder source on Linux and macOS. Paths are absolute, and none follows a
//! symlink.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::Path,
    sync::LazyLock,
};

use rustix::{
    fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
    path::Arg,
};
use sandfs_core::{Kind, Name, Owner, SourceMeta, Timestamp, os_str};

pub(super) use super::platform::read_cached;
use super::{
    FolderSource,
    platform::{self, HANDLE_ONLY, open_cached},
};

/// The flags for reading a file. The open does not wait for a writer if a fifo has replaced the
/// file.
const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(super) static IS_ROOT: LazyLock<bool> = LazyLock::new(|| rustix::process::geteuid().is_root());

/// Opens a path, and refuses a symlink in any part of it.
pub(super) fn open(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    match platform::open(path, flags | OFlags::CLOEXEC) {
        // A kernel before 5.6, a system call filter, or a path longer than PATH_MAX.
        Err(Errno::NOSYS | Errno::PERM | Errno::NAMETOOLONG) => open_stepwise(path, flags),
        other => other,
    }
}

/// Does the same as [`open`] with one `openat` for each component.
fn open_stepwise(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let mut at = None::<OwnedFd>;
    let mut parts = path.iter().peekable();
    while let Some(part) = parts.next() {
        let flags = if parts.peek().is_some() { HANDLE_ONLY | OFlags::DIRECTORY } else { flags };
        let dir = at.as_ref().map_or(CWD, AsFd::as_fd);
        at =
            Some(fs::openat(dir, part, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, Mode::empty())?);
    }
    at.ok_or(Errno::NOENT)
}

pub(super) fn stat(path: &Path) -> io::Result<SourceMeta> {
    let Some((dir, name)) = path.parent().zip(path.file_name()) else { return describe_path(path) };
    match open(dir, HANDLE_ONLY | OFlags::DIRECTORY) {
        Ok(dir) => Ok(stat_at(&dir, name)?),
        // A symlink or a file stands where the path has a directory.
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Errno::NOENT.into()),
        Err(errno) => Err(errno.into()),
    }
}

/// Describes a path from the kernel's caches alone. Returns `None` for a symlink, if that might
/// need the disk, or if it fails for another reason than that nothing is there.
pub(super) fn stat_cached(path: &Path) -> Option<io::Result<SourceMeta>> {
    match open_cached(path, HANDLE_ONLY) {
        Ok(node) => describe(node).ok().filter(|meta| meta.kind != Kind::Symlink).map(Ok),
        Err(Errno::NOENT) => Some(Err(Errno::NOENT.into())),
        Err(_) => None,
    }
}

/// Describes a path, and follows symlinks in its parent directories.
pub(super) fn describe_path(path: &Path) -> io::Result<SourceMeta> {
    Ok(stat_at(CWD, path)?)
}

pub(super) fn stat_at(dir: impl AsFd, name: impl Arg + Copy) -> Result<SourceMeta, Errno> {
    let mut meta = meta_of(&fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?);
    if meta.kind == Kind::Symlink {
        let target = match fs::readlinkat(&dir, name, Vec::new()) {
            // The symlink was replaced after the `statat`, so it is gone.
            Err(Errno::INVAL) => Err(Errno::NOENT),
            other => other,
        }?;
        meta.size = target.as_bytes().len() as u64;
        meta.target = Some(target.as_bytes().into());
    }
    Ok(meta)
}

/// Lists the entries of `dir` whose host paths are `wanted`. No system call is made on the others.
pub(super) fn list(
    dir: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> io::Result<Vec<(Name, SourceMeta)>> {
    let opened = open(dir, OFlags::RDONLY | OFlags::DIRECTORY);
    let mut stream = Dir::new(opened.or_else(|errno| stat(dir).and(Err(errno.into())))?)?;
    let mut entries = Vec::new();
    while let Some(entry) = stream.read() {
        let entry = entry?;
        let bytes = entry.file_name().to_bytes();
        // This skips `.`, `..`, and the overlong names that some foreign filesystems allow.
        let Ok(name) = Name::new(bytes) else { continue };
        if !wanted(&dir.join(os_str(bytes))) {
            continue;
        }
        match stat_at(stream.fd()?, entry.file_name()) {
            Ok(meta) => entries.push((name, meta)),
            Err(Errno::NOENT) => {}
            // A dead or private mount cannot be examined. It is listed as a plain directory, so
            // that it fails only when it is entered.
            Err(Errno::ACCESS | Errno::NOTCONN | Errno::STALE)
                if entry.file_type() == FileType::Directory =>
            {
                entries.push((name, SourceMeta::dir(Timestamp::default())));
            }
            Err(errno) => return Err(io::Error::new(errno.kind(), format!("{name}: {errno}"))),
        }
    }
    // A name that is replaced while the directory is read can come up twice.
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|a, b| a.0 == b.0);
    Ok(entries)
}

/// Opens a regular file, and describes it.
pub(super) fn open_file(path: &Path) -> io::Result<(File, SourceMeta)> {
    let irregular = || io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file");
    let file = match open(path, READ_FLAGS) {
        Err(Errno::LOOP | Errno::NOTDIR | Errno::NXIO) => stat(path).and(Err(irregular()))?,
        other => other?,
    };
    let meta = describe(&file)?;
    match meta.kind {
        Kind::File => Ok((file.into(), meta)),
        Kind::Dir => Err(Errno::ISDIR.into()),
        _ => Err(irregular()),
    }
}

/// Does the same as [`open_file`] from the kernel's caches alone. Returns `None` if that might need
/// the disk, or fails.
pub(super) fn open_file_cached(path: &Path) -> Option<(File, SourceMeta)> {
    let file = open_cached(path, READ_FLAGS).ok()?;
    let meta = describe(&file).ok()?;
    (meta.kind == Kind::File).then(|| (file.into(), meta))
}

pub(super) fn read_exact(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Describes an open file, without a symlink's target.
pub(super) fn describe(file: impl AsFd) -> io::Result<SourceMeta> {
    Ok(meta_of(&fs::fstat(file)?))
}

#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between processors")]
fn meta_of(stat: &Stat) -> SourceMeta {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Kind::Dir,
        FileType::Symlink => Kind::Symlink,
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        FileType::CharacterDevice => Kind::CharDevice,
        FileType::BlockDevice => Kind::BlockDevice,
        FileType::RegularFile | FileType::Unknown => Kind::File,
    };
    let size = if kind == Kind::File { stat.st_size as u64 } else { 0 };
    let mtime = Timestamp::new(stat.st_mtime as i64, stat.st_mtime_nsec as u32);
    let ctime = Timestamp::new(stat.st_ctime as i64, stat.st_ctime_nsec as u32);
    SourceMeta {
        kind,
        mode: stat.st_mode as u32 & 0o7777,
        owner: IS_ROOT.then_some(Owner { uid: stat.st_uid, gid: stat.st_gid }),
        size,
        is_unsized: false,
        mtime,
        ctime,
        version: FolderSource::version_of(stat.st_ino as u64, size, [mtime, ctime]),
        target: None,
        device: (fs::major(stat.st_rdev), fs::minor(stat.st_rdev)),
    }
}
