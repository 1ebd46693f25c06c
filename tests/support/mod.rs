//! What the end-to-end tests share: a temporary home with the real command, and an NFS client.

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod remote;
mod test_env;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use self::{
    remote::Remote,
    test_env::{CommandOutput, DAEMON, NOBODY, ROOT, TestEnv, User, signal},
};

/// Waits for a condition that must become true. The time limit only keeps a failing test from
/// hanging.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(180), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A file's mode, its mtime and ctime, and its content or symlink target.
pub type FileState = (u32, [i64; 4], Vec<u8>);

/// Records everything under `dir` that a write could change.
pub fn fingerprint(dir: &Path) -> BTreeMap<PathBuf, FileState> {
    let mut all = BTreeMap::new();
    let mut pending = vec![dir.to_owned()];
    while let Some(path) = pending.pop() {
        let meta = fs::symlink_metadata(&path).unwrap();
        let mut content = Vec::new();
        if meta.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if meta.is_symlink() {
            content = fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes();
        } else if meta.is_file() {
            content = fs::read(&path).unwrap();
        }
        let times = [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()];
        all.insert(path, (meta.mode(), times, content));
    }
    all
}

/// Returns bytes that do not compress, and that are the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Returns the keys of a JSON object in order, separated by spaces.
pub fn keys(object: &serde_json::Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}
