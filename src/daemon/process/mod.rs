//! The daemon's processes. A supervisor holds the sockets and keeps one serving process running,
//! so that mounts only pause when that dies. Helpers make its system calls on its own mounts.

pub(crate) mod folder;
pub(crate) mod helper;
pub(crate) mod launch;
mod log;
pub(crate) mod serve;
pub(crate) mod supervise;

use std::{
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::OnceLock,
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{Home, cannot, system};

/// Held by the supervisor for as long as it lives.
const DAEMON_LOCK: &str = "daemon.lock";
/// Held while a daemon is being started, so that two commands that race start one.
const START_LOCK: &str = "start.lock";

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Names the `sandfs` command, in a process that is another program. The first call counts.
pub fn set_program(path: PathBuf) {
    let _ = PROGRAM.set(path);
    sandfs_mcp::set_shell_worker(shell_worker);
}

/// Starts the process that runs one script of the built-in shell.
fn shell_worker() -> Command {
    // After an upgrade, the file at the daemon's path may speak another protocol.
    let is_own = cfg!(target_os = "linux") && PROGRAM.get().is_none();
    let mut command = Command::new(if is_own { "/proc/self/exe".into() } else { program() });
    command.args(["daemon", "shell"]).current_dir("/");
    system::detached(&mut command);
    command
}

/// The `sandfs` command. Unless one was named it is this very program, also after an upgrade has
/// replaced its file.
pub fn program() -> PathBuf {
    if let Some(named) = PROGRAM.get() {
        return named.clone();
    }
    // Not `self`, which under sudo would be sudo.
    let running = || format!("/proc/{}/exe", std::process::id()).into();
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(running)
}

/// Runs one of this program's roles, in a folder that keeps no mount busy.
fn role(home: &Home, args: &[&str]) -> Command {
    let mut command = Command::new(program());
    command.args(args).env("SANDFS_HOME", home.dir()).current_dir("/");
    system::detached(&mut command);
    command
}

/// The error that another `sandfs` process printed before it failed.
pub(crate) fn relayed(stderr: &[u8], status: ExitStatus) -> Error {
    let text = String::from_utf8_lossy(stderr);
    match text.trim().trim_start_matches("sandfs: ") {
        "" => Error::new(ErrorKind::Io, format!("a process of sandfs ended with {status}")),
        text => Error::new(ErrorKind::Io, text),
    }
}

/// Waits until a supervisor that was told to stop has gone.
pub(super) fn await_end(home: &Home) -> Result<()> {
    let lock = home.lock_file(DAEMON_LOCK)?;
    // Not a blocking lock: another command may have started the next daemon by now.
    for _ in 0..1000 {
        if lock.try_lock_shared().is_ok() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    Ok(())
}

fn runtime(mut builder: tokio::runtime::Builder) -> Result<tokio::runtime::Runtime> {
    builder.enable_all().build().map_err(cannot("start the daemon's threads"))
}
