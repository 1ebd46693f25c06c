//! Mounts on Windows: drive letters of the Client for NFS.

use std::{
    io,
    path::{Path, PathBuf},
};

use sandfs_core::Result;
use windows_sys::Win32::{
    NetworkManagement::WNet::WNetGetConnectionW, Storage::FileSystem::GetLogicalDrives,
};

pub(crate) use super::plain::users;
pub(super) use super::plain::{Probe, bind};
use super::{System, root_step::Force, support::call, table::Row};
use crate::platform::{cannot, shown};

pub(crate) const GET_CLIENT: &str =
    "turn on the Windows feature \"Client for NFS\", which the Home editions lack";

/// Not by `PATH`, where git has a `mount` of its own.
fn program(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()))
        .join("System32")
        .join(name)
}

pub(crate) fn has_client() -> bool {
    program("mount.exe").exists()
}

#[allow(unsafe_code, reason = "std does not list drives")]
pub(super) fn rows() -> Result<Vec<Row>> {
    // SAFETY: it takes nothing.
    let drives = unsafe { GetLogicalDrives() };
    let row = |letter: u8| {
        let (name, mut remote, mut len) = ([letter.into(), b':'.into(), 0], [0u16; 1024], 1024);
        // SAFETY: the name ends in a NUL, and the call writes at most `len` units.
        let status = unsafe { WNetGetConnectionW(name.as_ptr(), remote.as_mut_ptr(), &mut len) };
        let remote = String::from_utf16_lossy(
            remote.split(|&unit| unit == 0).next().filter(|_| status == 0)?,
        );
        let source = remote.trim_start_matches('\\').replacen('\\', ":/", 1).replace('\\', "/");
        Some(Row::unlabelled(format!("{}:\\", letter as char).into(), "nfs", &source))
    };
    Ok((b'A'..=b'Z').filter(|letter| drives >> (letter - b'A') & 1 == 1).filter_map(row).collect())
}

pub(super) fn mount(device: &str, dir: &Path, options: &str, _: bool) -> Result<()> {
    let mut words = System::Windows.words(device, dir.as_os_str(), options);
    words[0] = program("mount.exe").into();
    call(&words).map_err(cannot(format!("mount on {}", shown(dir))))
}

pub(super) fn unmount(dir: &Path, force: Force) -> io::Result<()> {
    let (flag, drive) =
        ((force != Force::None).then(|| "-f".into()), dir.to_string_lossy().replace('\\', ""));
    call(&Vec::from_iter(
        [program("umount.exe").into()].into_iter().chain(flag).chain([drive.into()]),
    ))
}

/// The client writes a file out when it is closed, and cannot be asked to do so sooner.
pub(crate) fn flush(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Opening a node is the one thing that has the client ask about it again.
pub(crate) fn revalidate(path: &Path) {
    let _ = path.symlink_metadata();
}
