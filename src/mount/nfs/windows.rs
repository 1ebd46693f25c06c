//! Mounts on Windows, which are drive letters of the Client for NFS.

use std::{
    io,
    path::{Path, PathBuf},
};

use sandfs_core::Result;
use windows_sys::Win32::{
    NetworkManagement::WNet::WNetGetConnectionW, Storage::FileSystem::GetLogicalDrives,
};

pub(crate) use super::fallback::processes_using;
pub(super) use super::fallback::{ChangeDetector, bind};
use super::{System, privileged::Force, programs::run_program, table::Row};
use crate::platform::{cannot, quote_path};

pub(crate) const GET_CLIENT: &str =
    "turn on the Windows feature \"Client for NFS\", which the Home editions lack";

/// Returns the path of a system program. `PATH` is not searched, because git puts its own `mount`
/// there.
fn program(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()))
        .join("System32")
        .join(name)
}

pub(crate) fn has_client() -> bool {
    program("mount.exe").exists()
}

/// Lists the network drives.
#[allow(unsafe_code, reason = "std does not list drives")]
pub(super) fn rows() -> Result<Vec<Row>> {
    // SAFETY: it takes nothing.
    let drives = unsafe { GetLogicalDrives() };
    let row = |letter: u8| {
        let name = [letter.into(), b':'.into(), 0];
        let mut remote = [0u16; 1024];
        let mut len = 1024;
        // SAFETY: the name ends in a NUL, and the call writes at most `len` units.
        let status = unsafe { WNetGetConnectionW(name.as_ptr(), remote.as_mut_ptr(), &mut len) };
        if status != 0 {
            return None;
        }
        let remote = String::from_utf16_lossy(remote.split(|&unit| unit == 0).next()?);
        let source = remote.trim_start_matches('\\').replacen('\\', ":/", 1).replace('\\', "/");
        Some(Row::from_source(format!("{}:\\", letter as char).into(), "nfs", &source))
    };
    Ok((b'A'..=b'Z').filter(|letter| drives >> (letter - b'A') & 1 == 1).filter_map(row).collect())
}

pub(super) fn mount(device: &str, dir: &Path, options: &str, _: bool) -> Result<()> {
    let mut words = System::Windows.mount_args(device, dir.as_os_str(), options);
    words[0] = program("mount.exe").into();
    run_program(&words).map_err(cannot(format!("mount on {}", quote_path(dir))))
}

pub(super) fn unmount(dir: &Path, force: Force) -> io::Result<()> {
    let flag = (force != Force::None).then(|| "-f".into());
    let drive = dir.to_string_lossy().replace('\\', "");
    run_program(&Vec::from_iter(
        [program("umount.exe").into()].into_iter().chain(flag).chain([drive.into()]),
    ))
}

/// Does nothing. The client flushes a file when it is closed, and cannot be asked to do so sooner.
pub(crate) fn flush(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Opens the node, which is the only way to make the client fetch its attributes again.
pub(crate) fn revalidate(path: &Path) {
    let _ = path.symlink_metadata();
}
