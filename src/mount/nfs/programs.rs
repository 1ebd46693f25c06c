//! Finds and runs the programs that mounting needs.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{Command, Stdio},
};

/// Runs a program with its arguments. If it fails, the error holds what it printed.
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "Linux needs none"))]
pub(super) fn run_program(words: &[OsString]) -> io::Result<()> {
    let (program, args) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let output = Command::new(program).args(args).stdin(Stdio::null()).output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .replace(char::is_control, " ");
    let kind =
        if printed.contains("busy") { io::ErrorKind::ResourceBusy } else { io::ErrorKind::Other };
    if output.status.success() { Ok(()) } else { Err(io::Error::new(kind, printed.trim())) }
}

/// Returns the path of a program on `PATH`.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file())
}

/// Advice for a user who cannot mount.
pub(crate) const WITHOUT_MOUNT: &str = "These need no mount: mount --via copy, run, create, \
    fork, push, pull, materialize, changes, diff, merge, apply, and export, whose share a virtual \
    machine or a userspace client such as nfs-ls can use";
