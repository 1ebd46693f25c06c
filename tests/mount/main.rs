//! Workspaces under the kernel's NFS client. Run them with `scripts/test mount`.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod cache;
mod cases;
mod conformance;
mod differences;
mod disks;
mod git_monitor;
mod kills;
mod landing;
mod main_job;
mod nocto;
mod overview;
mod tools;
mod unmount;
mod worktrees;

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::{Child, Stdio},
};

use support::TestEnv;

/// Like [`TestEnv::with_project`], with the project mounted at `ws` as the workspace `ws`.
fn mounted() -> TestEnv {
    let env = TestEnv::with_project();
    env.ok("mount ./project ./ws");
    env
}

/// Like [`mounted`], for a project that is a git work tree with the ignored file `build/out`.
fn mounted_work_tree() -> TestEnv {
    let env = TestEnv::with_project();
    env.write("project/build/out", "built\n");
    env.sh("git config --global user.name Test; git config --global user.email t@localhost
            cd project; echo build > .gitignore; git init -qb main; git add .; git commit -qm base
            cd ..; sandfs mount ./project ./ws");
    env
}

/// Returns how many calls of an NFS procedure the mount at `dir` has sent.
fn calls(env: &TestEnv, dir: &str, procedure: &str) -> u64 {
    let all = std::fs::read_to_string("/proc/self/mountstats").unwrap();
    let own = all.split_once(&format!(" mounted on {} ", env.path(dir).display())).unwrap().1;
    let counts = own.split_once(&format!(" {procedure}: ")).unwrap().1;
    counts.split(' ').next().unwrap().parse().unwrap()
}

/// Drops the kernel's cache of `ws` by mounting it again, so that later reads come from the store.
fn remount(env: &TestEnv) {
    env.ok("unmount ws");
    env.ok("mount ws ./ws");
}

/// Returns the folder that `scripts/test` provides in an environment variable.
fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("run these tests with scripts/test mount").into()
}

/// Returns the total size of the store's files.
fn store_size(env: &TestEnv) -> u64 {
    let files = std::fs::read_dir(env.home.join("store")).unwrap();
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
}

/// A program that has written 8 bytes to `ws/new`, which the kernel has not sent to the daemon yet.
///
/// The test cannot hold the file itself. Each process that it starts would close an inherited
/// descriptor, and so flush the file.
struct BufferedWriter(Child);

impl BufferedWriter {
    fn new(env: &TestEnv) -> Self {
        let program = "import os; file = os.open('ws/new', os.O_CREAT | os.O_WRONLY)
os.write(file, b'buffered'); print(flush=True); input(); os.close(file)";
        let mut command = env.program("python3");
        command.args(["-Sc", program]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }

    /// Asserts that closing the file reports no error.
    fn close(mut self) {
        writeln!(self.0.stdin.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}
