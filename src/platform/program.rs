//! Finds the `sandfs` command, and starts it as a child process.

use std::{
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::OnceLock,
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{Home, cannot, system};

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Tells a process that is not the `sandfs` command where that command is. Only the first call has
/// an effect.
pub fn set_program(path: PathBuf) {
    let _ = PROGRAM.set(path);
    use_workers();
}

/// Makes this process run the built-in shell and the parsers of documents in child processes.
pub(crate) fn use_workers() {
    sandfs_mcp::set_shell_worker(|| worker("shell"));
    sandfs_formats::set_worker(|| worker("parse"));
}

/// Returns the command line of the process that does one job of this kind.
fn worker(kind: &str) -> Command {
    // After an upgrade, the file at the daemon's path may speak another protocol.
    let is_own = cfg!(target_os = "linux") && PROGRAM.get().is_none();
    let mut command = Command::new(if is_own { "/proc/self/exe".into() } else { program() });
    command.args(["daemon", kind]).current_dir("/");
    system::detach_from_terminal(&mut command);
    command
}

/// Returns the path of the `sandfs` command. Unless [`set_program`] named one, that is the running
/// program, even after an upgrade has replaced its file.
pub fn program() -> PathBuf {
    if let Some(named) = PROGRAM.get() {
        return named.clone();
    }
    // `/proc/self` would name sudo when this path is passed to sudo.
    let running = || format!("/proc/{}/exe", std::process::id()).into();
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(running)
}

/// Returns a command that runs `sandfs` with `args` on `home`. It starts in `/`, so that it keeps
/// no mount busy.
pub(crate) fn sandfs_command(home: &Home, args: &[&str]) -> Command {
    let mut command = Command::new(program());
    command.args(args).env("SANDFS_HOME", home.dir()).current_dir("/");
    system::detach_from_terminal(&mut command);
    command
}

/// Returns the error that a child `sandfs` process printed before it failed.
pub(crate) fn child_error(stderr: &[u8], status: ExitStatus) -> Error {
    let text = String::from_utf8_lossy(stderr);
    match text.trim().trim_start_matches("sandfs: ") {
        "" => Error::new(ErrorKind::Io, format!("a process of sandfs ended with {status}")),
        text => Error::new(ErrorKind::Io, text),
    }
}

/// Builds the tokio runtime of one of the daemon's processes.
pub(crate) fn runtime(mut builder: tokio::runtime::Builder) -> Result<tokio::runtime::Runtime> {
    builder.enable_all().build().map_err(cannot("start the daemon's threads"))
}
