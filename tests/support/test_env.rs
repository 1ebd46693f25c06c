//! A temporary folder with a home of its own, in which the real command runs.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use sandfs::{Home, api::Perform, client::Client, mount::nfs::MountTable};
use sandfs_core::{FileOp, WorkspacePath, WriteOptions};
use serde_json::Value;

use super::{Remote, eventually};

/// A user, whose group has the same number.
#[derive(Clone, Copy)]
pub struct User(pub u32);

pub const ROOT: User = User(0);
/// Two users that every Debian system has.
pub const DAEMON: User = User(1);
pub const NOBODY: User = User(65534);

/// Shell functions for test scripts. `same A B` asserts that two words are equal. `refuses TEXT
/// COMMAND...` asserts that a command fails and prints TEXT.
const PRELUDE: &str = r#"
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
same() { [[ $1 == "$2" ]] || { echo "got '$1', not '$2'" >&2; return 1; }; }
refuses() {
  local said
  if said=$(trap - ERR; "${@:2}" 2>&1) || [[ $said != *"$1"* ]]; then
    echo "'${*:2}' should fail with '$1', and said '$said'" >&2; return 1
  fi
}"#;

/// A command's exit status and output.
#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().unwrap_or(-1);
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts status 0, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        let Self { status, stdout, stderr } = self;
        assert!(status == 0, "status {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
        stdout
    }
}

/// A temporary folder with its own sandfs home. Dropping it unmounts what is left, stops the daemon
/// and removes the folder.
///
/// A `line` is the command's arguments, separated by spaces. In expected output, `$DIR` stands for
/// the folder.
pub struct TestEnv {
    /// Where commands run. It has no symlinks.
    pub dir: PathBuf,
    /// `$SANDFS_HOME`, by default `home` in the folder.
    pub home: PathBuf,
    program: PathBuf,
    user: Option<User>,
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

impl TestEnv {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
        let home = dir.join("home");
        let program = env!("CARGO_BIN_EXE_sandfs").into();
        Self { dir, home, program, user: None }
    }

    /// Like [`Self::new`], with a folder `project` that holds `README.md`, `src/main.py` and
    /// `src/lib/util.py`.
    pub fn with_project() -> Self {
        let env = Self::new();
        env.write("project/README.md", "readme\n");
        env.write("project/src/main.py", "main\n");
        env.write("project/src/lib/util.py", "util\n");
        env
    }

    /// Gives the folder to `user`, who runs all commands from now on. Needs root.
    pub fn owned_by(mut self, user: User) -> Self {
        // The user may not be allowed to enter the build folder.
        let program = self.program.display();
        let id = user.0;
        self.sh(&format!("mkdir -p bin; cp '{program}' bin/; chown -R {id}:{id} ."));
        self.program = self.path("bin/sandfs");
        self.user = Some(user);
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.join(path)
    }

    /// Writes a host file, with the folders above it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Prepares to run any program as the test's user, with `sandfs` and the folder `bin` on its
    /// path.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let first = [self.path("bin"), self.program.parent().unwrap().into()];
        let rest = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(first.into_iter().chain(std::env::split_paths(&rest)));
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env("PATH", path.unwrap());
        command.env("HOME", &self.dir).env("SANDFS_HOME", &self.home).env("LC_ALL", "C");
        if let Some(User(id)) = self.user {
            command.uid(id).gid(id);
        }
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(&self.program);
        command.args(line.split_whitespace());
        command
    }

    pub fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(line))
    }

    /// Asserts the command's exact status, stdout and stderr.
    #[track_caller]
    pub fn check(&self, line: &str, status: i32, stdout: &str, stderr: &str) {
        let expected =
            CommandOutput { status, stdout: self.expand(stdout), stderr: self.expand(stderr) };
        assert_eq!(self.run(line), expected, "sandfs {line}");
    }

    /// Asserts success with nothing on stderr, and returns stdout.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status == 0 && output.stderr.is_empty(), "sandfs {line}: {output:#?}");
        output.stdout
    }

    /// Asserts success under `--json`, and returns the result.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let output = self.run(&format!("--json {line}"));
        assert_eq!(output.status, 0, "sandfs {line}: {output:#?}");
        serde_json::from_str(&output.stdout).unwrap()
    }

    /// Asserts status 1, no result, and an error that holds each of `phrases`.
    #[track_caller]
    pub fn fails(&self, line: &str, phrases: &[&str]) {
        let output = self.run(line);
        let says_all = phrases.iter().all(|phrase| output.stderr.contains(&self.expand(phrase)));
        let is_error =
            output.status == 1 && output.stdout.is_empty() && output.stderr.contains("sandfs: ");
        assert!(is_error && says_all, "sandfs {line} should fail with {phrases:?}: {output:#?}");
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace("$DIR", self.dir.to_str().unwrap())
    }

    /// Prepares a bash script that stops at the first failing command, and has the functions of
    /// [`PRELUDE`].
    pub fn script(&self, script: &str) -> Command {
        let mut command = self.program("bash");
        command.args(["-Eeuo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")]);
        command
    }

    /// Asserts that a [script](Self::script) succeeds, and returns its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        CommandOutput::of(&mut self.script(script)).success()
    }

    /// Like [`Self::sh`], as another user. Needs root.
    #[track_caller]
    pub fn sh_as(&self, User(id): User, script: &str) -> String {
        CommandOutput::of(self.script(script).uid(id).gid(id)).success()
    }

    /// Returns the names of all workspaces, separated by spaces.
    pub fn names(&self) -> String {
        let all = self.json("list");
        let names = all.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    }

    /// Connects to the control socket of the running daemon.
    #[track_caller]
    pub fn client(&self) -> Client {
        self.connect().expect("a daemon runs")
    }

    fn connect(&self) -> Option<Client> {
        Client::connect(&Home::at(&self.home).ok()?, Client::GREETING_TIMEOUT).ok()?
    }

    /// Writes a workspace's file, with the folders above it, over the control socket.
    #[track_caller]
    pub fn put(&self, name: &str, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) {
        let path = WorkspacePath::new(path.as_ref()).unwrap();
        let bytes = content.as_ref().to_vec();
        let options = WriteOptions { parents: true, ..WriteOptions::default() };
        self.perform(name, FileOp::Write { path, bytes: bytes.into(), options }).unwrap();
    }

    pub fn perform(&self, name: &str, op: FileOp) -> sandfs_core::Result<()> {
        self.client().request(Perform { name: name.into(), ops: vec![op] }).map(drop)
    }

    /// Runs `export` with these arguments, and mounts the share with a userspace client.
    #[track_caller]
    pub fn remote(&self, line: &str) -> Remote {
        Remote::mount(&self.json(&format!("export {line}"))).unwrap()
    }

    /// Returns the id of the serving process.
    pub fn server(&self) -> u32 {
        self.client().greeting().pid
    }

    pub fn supervisor(&self) -> u32 {
        self.server_status("PPid") as u32
    }

    /// Returns a number from the serving process's `/proc` status, such as `VmHWM` in KiB.
    pub fn server_status(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Kills the serving process, and waits for the next.
    pub fn kill_server(&self) {
        let old = self.server();
        signal(old, Signal::KILL);
        eventually("another process serves", || self.server() != old);
    }

    /// Kills the supervisor and the serving process.
    pub fn kill_daemon(&self) {
        [self.supervisor(), self.server()].into_iter().for_each(|pid| signal(pid, Signal::KILL));
        eventually("the daemon is gone", || self.connect().is_none());
    }

    fn mounts(&self) -> Vec<PathBuf> {
        let table = Home::at(&self.home).and_then(|home| MountTable::read(&home));
        table.unwrap_or_default().mounts.into_iter().map(|mount| mount.dir).collect()
    }
}

impl Drop for TestEnv {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.home.join("daemon.log")).unwrap_or_default();
            log.lines().rev().take(20).for_each(|line| eprintln!("log, latest first: {line}"));
        }
        for dir in self.mounts().iter().rev() {
            self.run("daemon start");
            let _ = rustix::mount::unmount(dir, rustix::mount::UnmountFlags::DETACH);
        }
        if let Some(client) = self.connect() {
            let _ = client.stop();
        }
        if self.mounts().is_empty() {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}
