//! Mounts on macOS, where a user needs no root for a folder of their own.

use std::{
    ffi::CStr,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use sandfs_core::{Result, os_str};

pub(crate) use super::fallback::processes_using;
pub(super) use super::fallback::{ChangeDetector, bind};
use super::{System, privileged::Force, programs::run_program, table::Row};
use crate::platform::{cannot, quote_path};

const ALLOW_VOLUMES: &str = "allow your terminal network volumes under Privacy & Security in \
    System Settings, and run \"sandfs daemon stop\"";
const FLUSH_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) const GET_CLIENT: &str = "/sbin/mount_nfs comes with macOS";

pub(crate) fn has_client() -> bool {
    Path::new("/sbin/mount_nfs").exists()
}

/// Reads the kernel's mount table.
#[allow(unsafe_code, reason = "neither std nor rustix lists mounts")]
pub(super) fn rows() -> Result<Vec<Row>> {
    // SAFETY: the first call only counts. The second fills at most the bytes that it is told of,
    // and says how many entries those are. Neither asks a server.
    let all = unsafe {
        let count = libc::getfsstat(std::ptr::null_mut(), 0, libc::MNT_NOWAIT).max(0) as usize;
        let mut all = Vec::<libc::statfs>::with_capacity(count + 16);
        let capacity = all.capacity() * size_of::<libc::statfs>();
        let filled =
            usize::try_from(libc::getfsstat(all.as_mut_ptr(), capacity as _, libc::MNT_NOWAIT));
        all.set_len(
            filled.map_err(|_| cannot("read the table of mounts")(io::Error::last_os_error()))?,
        );
        all
    };
    let bytes = |field: &[libc::c_char]| {
        let bytes = Vec::from_iter(field.iter().map(|&it| it as u8));
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_bytes().to_vec()
    };
    let text = |field: &[libc::c_char]| String::from_utf8_lossy(&bytes(field)).into_owned();
    let row = |it: &libc::statfs| {
        Row::from_source(
            os_str(&bytes(&it.f_mntonname)).into_owned().into(),
            &text(&it.f_fstypename),
            &text(&it.f_mntfromname),
        )
    };
    Ok(all.iter().map(row).collect())
}

pub(super) fn mount(device: &str, dir: &Path, options: &str, _: bool) -> Result<()> {
    run_program(&System::MacOs.mount_args(device, dir.as_os_str(), options)).map_err(|cause| {
        let error = cannot(format!("mount on {}", quote_path(dir)))(cause);
        error.with_advice("the privacy settings may have to allow this program network volumes")
    })
}

/// Like [`flush`], but gives up on a server that does not reply. The thread that waits for the
/// server ends when the mount is removed.
fn flush_with_timeout(dir: &Path) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    let dir = dir.to_owned();
    thread::Builder::new().spawn(move || sender.send(flush(&dir)))?;
    receiver.recv_timeout(FLUSH_TIMEOUT).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

pub(super) fn unmount(dir: &Path, force: Force) -> io::Result<()> {
    // The kernel flushes its cache before a plain unmount, but not before a forced one.
    if force == Force::Detach
        && let Err(cause) = flush_with_timeout(dir)
    {
        let warning = format!("the latest writes in {} may be lost: {cause}", quote_path(dir));
        let _ = writeln!(io::stderr(), "sandfs: warning: {warning}");
    }
    let flag = (force != Force::None).then(|| "-f".into());
    run_program(&Vec::from_iter(
        ["/sbin/umount".into()].into_iter().chain(flag).chain([dir.into()]),
    ))
}

/// Flushes all cached writes of the mount at `dir`.
#[allow(unsafe_code, reason = "neither std nor rustix syncs one volume")]
pub(crate) fn flush(dir: &Path) -> io::Result<()> {
    const WAIT: libc::c_int = 2;
    unsafe extern "C" {
        fn fsync_volume_np(descriptor: libc::c_int, flags: libc::c_int) -> libc::c_int;
    }
    let dir = File::open(dir).map_err(|cause| match cause.raw_os_error() {
        Some(libc::EPERM) => io::Error::new(cause.kind(), format!("{cause}; {ALLOW_VOLUMES}")),
        _ => cause,
    })?;
    // SAFETY: the descriptor is open, and the call touches no memory.
    match unsafe { fsync_volume_np(std::os::fd::AsRawFd::as_raw_fd(&dir), WAIT) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes the NFS client flush a node and fetch its attributes again. A `chmod` to a special mode
/// does the latter, and the server does not store that mode.
pub(crate) fn revalidate(path: &Path) {
    use rustix::fs::{AtFlags, Mode, OFlags, chmodat, fstatfs, open};
    if fs::symlink_metadata(path).is_ok_and(|it| it.is_file()) {
        let _ = File::open(path).map(rustix::fs::fsync);
    }
    // The `chmod` goes through an open directory that is checked to be on a sandfs mount. It
    // therefore cannot reach a host file if the mount has just been removed.
    let (dir, name) = match path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        true => (path, ".".as_ref()),
        false => (path.parent().unwrap_or(path), path.file_name().unwrap_or_default()),
    };
    if let Ok(dir) = open(dir, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())
        && fstatfs(&dir).is_ok_and(|it| is_sandfs_share(&it.f_mntfromname))
    {
        let _ = chmodat(
            &dir,
            name,
            Mode::from_raw_mode(sandfs_nfs::REVALIDATE_MODE as _),
            AtFlags::SYMLINK_NOFOLLOW,
        );
    }
}

/// Returns whether a mount's source names a share of a sandfs on this machine.
fn is_sandfs_share(source: &[libc::c_char]) -> bool {
    let text =
        String::from_iter(source.iter().take_while(|&&it| it != 0).map(|&it| it as u8 as char));
    !Row::from_source(Default::default(), "nfs", &text).options.is_empty()
}
