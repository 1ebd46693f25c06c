//! The system calls that change a folder on Windows. Paths are absolute, and none follows a
//! symlink or a junction. Of a mode, only the owner's right to write is kept.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    os::windows::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use sandfs_core::{DirCapabilities, FinalAttrs, Kind, Version, os_str};
use windows_sys::Win32::Storage::FileSystem::{FILE_ADD_FILE, MOVEFILE_WRITE_THROUGH, MoveFileExW};

use super::{
    host::{check_ancestors, open, stat},
    ignore_not_found,
};

/// Fails with `AlreadyExists` unless the file at `path` has this version.
fn check_version(path: &Path, version: Version) -> io::Result<()> {
    if stat(path)?.version == version { Ok(()) } else { Err(io::ErrorKind::AlreadyExists.into()) }
}

pub(super) fn write(temp: &Path, is_new: bool, offset: u64, bytes: &[u8]) -> io::Result<File> {
    check_ancestors(temp)?;
    let mut file = File::options().write(true).create_new(is_new).open(temp)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes).map(|()| file)
}

/// Gives a temp file its final size, time and mode. It always syncs the file, since [`sync`] cannot
/// sync a whole disk on Windows.
pub(super) fn finish(file: &File, attrs: &FinalAttrs, _like: Option<&Path>) -> io::Result<()> {
    if let Some(time) = attrs.mtime {
        file.set_modified(UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64))?;
    }
    file.sync_all()?;
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(attrs.mode & 0o200 == 0);
    file.set_permissions(permissions)
}

pub(super) fn reflink(_: &Path, _: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn symlink(temp: &Path, target: &[u8]) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    check_ancestors(temp)?;
    let target = PathBuf::from_iter(Path::new(&os_str(target)).components());
    let made = if temp.with_file_name(&target).is_dir() {
        symlink_dir(target, temp)
    } else {
        symlink_file(target, temp)
    };
    made.map_err(|cause| {
        io::Error::new(cause.kind(), format!("{cause}; a symlink needs Developer Mode"))
    })
}

pub(super) fn special(_: &Path, _: Kind, _: u32) -> io::Result<()> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "Windows has no fifo or socket in a folder; name the other paths",
    ))
}

pub(super) fn discard(temp: &Path) -> io::Result<()> {
    let remove = || match check_ancestors(temp)
        .and_then(|()| temp.symlink_metadata())?
        .file_type()
        .is_symlink_dir()
    {
        true => fs::remove_dir(temp),
        false => fs::remove_file(temp)
            .or_else(|_| set_mode(temp, 0o644).and_then(|()| fs::remove_file(temp))),
    };
    ignore_not_found(remove())
}

/// Renames a file, and fails if `to` exists.
#[allow(unsafe_code, reason = "std's rename always replaces")]
fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
    // `canonicalize` gives the form of a path that may be longer than 260 characters.
    let wide = |path: &Path| {
        let whole = path
            .parent()
            .unwrap_or(path)
            .canonicalize()?
            .join(path.file_name().unwrap_or_default());
        io::Result::Ok(Vec::from_iter(whole.as_os_str().encode_wide().chain([0])))
    };
    let from = wide(from)?;
    let to = wide(to)?;
    // SAFETY: both names end in a NUL, and are only read.
    match unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), MOVEFILE_WRITE_THROUGH) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub(super) fn install(temp: &Path, path: &Path, replaces: Option<Version>) -> io::Result<()> {
    check_ancestors(path)?;
    let Some(version) = replaces else { return rename_no_replace(temp, path) };
    check_version(path, version)?;
    fs::rename(temp, path).or_else(|cause| match stat(path)?.mode & 0o200 {
        0 => set_mode(path, 0o644).and_then(|()| fs::rename(temp, path)),
        _ => Err(cause),
    })
}

pub(super) fn remove(path: &Path, version: Version) -> io::Result<()> {
    ignore_not_found(check_version(path, version).and_then(|()| discard(path)))
}

pub(super) fn make_dir(path: &Path, _mode: u32) -> io::Result<()> {
    match check_ancestors(path).and_then(|()| fs::create_dir(path)) {
        Err(cause)
            if cause.kind() == io::ErrorKind::AlreadyExists && stat(path)?.kind == Kind::Dir =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

pub(super) fn remove_dir(path: &Path) -> io::Result<()> {
    ignore_not_found(stat(path).and_then(|meta| match meta.kind {
        Kind::Dir => fs::remove_dir(path),
        _ => Err(io::ErrorKind::NotADirectory.into()),
    }))
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.symlink_metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    match stat(path)?.kind {
        Kind::File => fs::set_permissions(path, permissions),
        Kind::Dir => Ok(()),
        _ => Err(io::ErrorKind::AlreadyExists.into()),
    }
}

/// Does nothing. [`finish`] has synced each file, and NTFS logs changes of names in order.
pub(super) fn sync(_: &[PathBuf], _: bool) -> io::Result<()> {
    Ok(())
}

pub(super) fn inspect(dir: &Path) -> io::Result<DirCapabilities> {
    stat(dir)?;
    let is_refused = open(dir, FILE_ADD_FILE)
        .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied);
    Ok(DirCapabilities {
        is_writable: !is_refused,
        folds_case: true,
        is_windows: true,
        needs_text: true,
    })
}
