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

pub(crate) use super::plain::users;
pub(super) use super::plain::{Probe, bind};
use super::{System, root_step::Force, support::call, table::Row};
use crate::platform::{cannot, shown};

const ALLOW_VOLUMES: &str = "allow your terminal network volumes under Privacy & Security in \
    System Settings, and run \"sandfs daemon stop\"";
const FLUSH_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const GET_CLIENT: &str = "/sbin/mount_nfs comes with macOS";

pub(crate) fn has_client() -> bool {
    Path::new("/sbin/mount_nfs").exists()
}

#[allow(unsafe_code, reason = "neither std nor rustix lists mounts")]
pub(super) fn rows() -> Result<Vec<Row>> {
    // SAFETY: the first call only counts. The second fills at most the bytes that it is told of,
    // and says how many entries those are. Neither asks a server.
    let all = unsafe {
        let count = libc::getfsstat(std::ptr::null_mut(), 0, libc::MNT_NOWAIT).max(0) as usize;
        let mut all = Vec::<libc::statfs>::with_capacity(count + 16);
        let room = all.capacity() * size_of::<libc::statfs>();
        let filled =
            usize::try_from(libc::getfsstat(all.as_mut_ptr(), room as _, libc::MNT_NOWAIT));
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
        Row::unlabelled(
            os_str(&bytes(&it.f_mntonname)).into_owned().into(),
            &text(&it.f_fstypename),
            &text(&it.f_mntfromname),
        )
    };
    Ok(all.iter().map(row).collect())
}

pub(super) fn mount(device: &str, dir: &Path, options: &str, _: bool) -> Result<()> {
    call(&System::MacOs.words(device, dir.as_os_str(), options)).map_err(|cause| {
        let error = cannot(format!("mount on {}", shown(dir)))(cause);
        error.with_advice("the privacy settings may have to allow this program network volumes")
    })
}

/// Like [`flush`], but gives up on a server that does not answer. The thread that waits for it
/// ends with the mount.
fn flush_in_time(dir: &Path) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    let dir = dir.to_owned();
    thread::Builder::new().spawn(move || sender.send(flush(&dir)))?;
    receiver.recv_timeout(FLUSH_PATIENCE).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

pub(super) fn unmount(dir: &Path, force: Force) -> io::Result<()> {
    // The kernel writes out what it holds before a plain unmount, but not before a forced one.
    if force == Force::Detach
        && let Err(cause) = flush_in_time(dir)
    {
        let warning = format!("the latest writes in {} may be lost: {cause}", shown(dir));
        let _ = writeln!(io::stderr(), "sandfs: warning: {warning}");
    }
    let flag = (force != Force::None).then(|| "-f".into());
    call(&Vec::from_iter(["/sbin/umount".into()].into_iter().chain(flag).chain([dir.into()])))
}

/// Has the mount at `dir` write out all that it holds.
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

/// Has the client write out what it holds of a node, and ask about it again.
pub(crate) fn revalidate(path: &Path) {
    use rustix::fs::{AtFlags, Mode, OFlags, chmodat, fstatfs, open};
    if fs::symlink_metadata(path).is_ok_and(|it| it.is_file()) {
        let _ = File::open(path).map(rustix::fs::fsync);
    }
    // Through the open directory, so that a mount which has just gone leaves no other file a mode.
    let (dir, name) = match path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        true => (path, ".".as_ref()),
        false => (path.parent().unwrap_or(path), path.file_name().unwrap_or_default()),
    };
    if let Ok(dir) = open(dir, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())
        && fstatfs(&dir).is_ok_and(|it| is_own(&it.f_mntfromname))
    {
        let _ = chmodat(
            &dir,
            name,
            Mode::from_raw_mode(sandfs_nfs::REVALIDATE_MODE as _),
            AtFlags::SYMLINK_NOFOLLOW,
        );
    }
}

/// Whether a mount's source is that of a share of a sandfs on this machine.
fn is_own(source: &[libc::c_char]) -> bool {
    let text =
        String::from_iter(source.iter().take_while(|&&it| it != 0).map(|&it| it as u8 as char));
    !Row::unlabelled(Default::default(), "nfs", &text).options.is_empty()
}
