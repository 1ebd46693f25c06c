//! A temporary folder with a home of its own, in which the real command runs.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::client::{Client, Handle};

/// A temporary home and its daemon. Dropping it stops the daemon and removes the folder.
pub struct Daemon(TempDir);

impl Daemon {
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::new()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes `dirs` folders of `files` empty files each, all named by numbers.
    pub fn create_files(&self, top: &str, dirs: usize, files: usize) -> Result<Vec<PathBuf>> {
        let dirs = Vec::from_iter((0..dirs).map(|number| self.path(&format!("{top}/{number}"))));
        for dir in &dirs {
            fs::create_dir_all(dir)?;
            (0..files).try_for_each(|n| File::create(dir.join(n.to_string())).map(drop))?;
        }
        rustix::fs::sync();
        Ok(dirs)
    }

    /// Runs `sandfs` with the arguments in `line`, and returns its output.
    pub fn run(&self, line: &str) -> Result<String> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("sandfs"));
        command.args(line.split(' ')).env("SANDFS_HOME", self.path("home")).current_dir(&self.0);
        let ran = command.output()?;
        ensure!(ran.status.success(), "sandfs {line}: {}", String::from_utf8_lossy(&ran.stderr));
        Ok(String::from_utf8(ran.stdout)?)
    }

    fn status(&self, key: &str) -> Result<u64> {
        let status: Value = serde_json::from_str(&self.run("daemon status --json")?)?;
        status[key].as_u64().context("no daemon runs")
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.status("port")?.try_into()?)
    }

    /// Opens a new connection, and returns it with the root handle of a share.
    pub fn mount(&self, name: &str) -> Result<(Client, Handle)> {
        let mut client = self.connect()?;
        client.mount(name).map(|root| (client, root))
    }

    /// Returns the serving process's peak memory, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.status("pid")?))?;
        let value = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        Ok(value.context("no VmHWM")?.parse::<f64>()? / 1024.0)
    }

    /// Returns how many threads (`task`) or descriptors (`fd`) the serving process has.
    pub fn count(&self, what: &str) -> Result<f64> {
        Ok(fs::read_dir(format!("/proc/{}/{what}", self.status("pid")?))?.count() as f64)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.run("daemon stop");
    }
}
