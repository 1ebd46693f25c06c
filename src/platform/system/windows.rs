//! The system calls for users, processes and files on Windows. `unix.rs` has the same items, and
//! documents what they do.
#![allow(unsafe_code, reason = "std does not reach these handles")]

use std::{
    fs::{self, File},
    io,
    os::windows::{
        ffi::OsStrExt,
        fs::OpenOptionsExt,
        io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use sandfs_core::{Attr, Kind, Owner, os_str};
use windows_sys::Win32::{
    Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_TIMEOUT},
    Storage::FileSystem::{
        BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_WRITE_ATTRIBUTES,
        GetDiskFreeSpaceExW, GetFileInformationByHandle,
    },
    System::{
        Console::{STD_ERROR_HANDLE, SetStdHandle},
        Threading::{
            CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, OpenProcess, PROCESS_SYNCHRONIZE,
            WaitForSingleObject,
        },
    },
};

pub(crate) use std::os::windows::fs::symlink_dir as link_dir;

/// Returns the user and group -2. The Client for NFS sends those under `anon`, so all files must
/// appear to belong to them.
pub(crate) fn owner() -> Owner {
    Owner { uid: u32::MAX - 1, gid: u32::MAX - 1 }
}

pub(crate) fn is_root() -> bool {
    false
}

pub(crate) fn is_owned_by_user(_: &Path) -> bool {
    true
}

pub(crate) fn boot_id() -> String {
    String::new()
}

/// Creates a folder and its missing parents. They inherit the parent's rights, and a user's profile
/// is private.
pub(crate) fn create_private_dirs(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)
}

pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    fs::create_dir(dir)
}

pub(crate) use create_private_dirs as create_public_dirs;

pub(crate) fn namespaces() -> String {
    String::new()
}

/// Does nothing. Only a sandbox init is killed by its id, and Windows has none.
pub(crate) fn kill(_: u32) {}

pub(crate) fn restrict_to_owner(_: &Path, _: bool) -> io::Result<Option<u32>> {
    Ok(None)
}

pub(crate) fn sync_dir(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

/// Returns the path unchanged, because std accepts paths of any length on Windows.
pub(crate) fn shorten_path(path: PathBuf, _: &mut Vec<File>) -> io::Result<PathBuf> {
    Ok(path)
}

pub(crate) fn set_attributes(path: &Path, attr: &Attr) -> io::Result<()> {
    let node = File::options()
        .access_mode(FILE_WRITE_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)?;
    node.set_modified(UNIX_EPOCH + Duration::from_nanos(attr.mtime.0.max(0) as u64))?;
    if attr.kind == Kind::File { set_mode(path, attr.mode) } else { Ok(()) }
}

/// Creates a symlink if this user may. Other kinds of node are skipped.
pub(crate) fn make_special(path: &Path, _: &Attr, target: Option<&[u8]>) -> io::Result<()> {
    if let Some(target) = target.map(|it| PathBuf::from_iter(Path::new(&os_str(it)).components())) {
        let _ = match path.with_file_name(&target).is_dir() {
            true => link_dir(target, path),
            false => std::os::windows::fs::symlink_file(target, path),
        };
    }
    Ok(())
}

pub(crate) fn make_whiteout(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn is_opaque(_: &Path) -> bool {
    false
}

pub(crate) fn make_opaque(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Returns true, because a listing on Windows does not give the number of links.
pub(crate) fn is_only_link(_: &std::fs::Metadata) -> bool {
    true
}

pub(crate) fn has_upper_events() -> bool {
    false
}

/// Returns an empty path. Only overlays need this function, and Windows has none.
pub(crate) fn path_of_open(_: &File) -> PathBuf {
    PathBuf::new()
}

/// Returns the folder's file index, which distinguishes it from a later folder at the same path.
pub(crate) fn folder_identity(dir: &Path) -> io::Result<(u64, i64)> {
    let open = File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(dir)?;
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the call fills in `about`.
    if unsafe { GetFileInformationByHandle(open.as_raw_handle(), &mut about) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow), 0))
}

pub(crate) fn free_space(dir: &Path) -> io::Result<u64> {
    let name = Vec::from_iter(dir.as_os_str().encode_wide().chain([0]));
    let mut free = 0;
    // SAFETY: the name ends in a NUL, and the call writes only the one number.
    match unsafe {
        GetDiskFreeSpaceExW(name.as_ptr(), &mut free, std::ptr::null_mut(), std::ptr::null_mut())
    } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(free),
    }
}

pub(crate) fn allocate(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

pub(crate) fn allocated(meta: &fs::Metadata) -> u64 {
    meta.len()
}

pub(crate) fn can_share_blocks(_: &Path, _: &Path) -> bool {
    false
}

/// Compares only the write permission of files, which is all that Windows keeps.
pub(crate) fn has_other_mode(mode: u32, attr: &Attr) -> bool {
    attr.kind == Kind::File && (mode ^ attr.mode) & 0o200 != 0
}

/// Removes a node. Windows removes a symlink to a directory with the call for directories.
pub(crate) fn remove_node(path: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path).or_else(|cause| fs::remove_dir(path).map_err(|_| cause))
    }
}

pub(crate) fn take_write_lease(_: &File) {}

/// Keeps child processes from inheriting handles. Windows cannot list a process's handles, but
/// their values are small multiples of four.
pub(crate) fn set_close_on_exec() {
    for number in (4..2048usize).step_by(4) {
        // SAFETY: it only clears a flag, and fails for a handle that is not open.
        unsafe { SetHandleInformation(number as _, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Starts a child in its own process group, with a hidden console.
pub(crate) fn new_process_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP)
}

pub(crate) use new_process_group as detach_from_terminal;

pub(crate) fn daemonize(_: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn close_stderr() -> io::Result<()> {
    let old = io::stderr().as_raw_handle();
    let null = File::options().write(true).open("NUL")?;
    // SAFETY: std asks for the standard handle anew at each write, so nothing keeps the old one.
    unsafe {
        SetStdHandle(STD_ERROR_HANDLE, null.into_raw_handle());
        CloseHandle(old);
    }
    Ok(())
}

pub(crate) fn raise_open_file_limit() {}

/// Kills the child, because Windows cannot ask it to stop. A serving process that is killed loses
/// nothing.
pub(crate) fn terminate(child: &mut tokio::process::Child) {
    let _ = child.start_kill();
}

/// A listener for Ctrl-C.
pub(crate) struct StopSignals(tokio::signal::windows::CtrlC);

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Returns an empty string while the process runs, because its start time is not read here.
pub(crate) fn process_start_time(pid: u32) -> Option<String> {
    // SAFETY: a handle that is not null is open, and is closed once.
    let is_running = unsafe {
        let handle = OpenProcess(PROCESS_SYNCHRONIZE, 0, pid);
        !handle.is_null()
            && WaitForSingleObject(OwnedHandle::from_raw_handle(handle).as_raw_handle(), 0)
                == WAIT_TIMEOUT
    };
    is_running.then(String::new)
}
