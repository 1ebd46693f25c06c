//! Reviewing, merging and applying, on real folders. Every random choice is seeded.

mod apply;
mod audit_log;
mod concurrent_gc;
mod databases;
mod diff;
mod history;
mod kills;
mod letter_case;
mod merge;
mod model;
mod policy;
mod refresh;
#[path = "../core/sim_disk.rs"]
#[allow(dead_code, reason = "the store's own tests use the rest")]
mod sim_disk;
mod transfer;
mod waiting;
mod wrapped;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{
    Applied, ApplyOptions, Change, ChangeKind, ChangeQuery, Conflict, Kind, NewMapping, Pinning,
    RefreshOptions, SetAttr, Source, Store, Workspace, WorkspacePath,
};
use sandfs_sources::{FolderSource, Opener, describe_host};
use tempfile::TempDir;

use crate::sim_disk::SimDisk;

/// Each path without its leading slash: a file's text after its mode if that is not 644, a
/// symlink as `-> target`, and an empty directory as `/`.
type Tree = BTreeMap<String, String>;

fn tree(entries: &[(&str, &str)]) -> Tree {
    entries.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}

fn described(mode: u32, content: &[u8]) -> String {
    let mode = if mode & 0o7777 == 0o644 { String::new() } else { format!("{:o} ", mode & 0o7777) };
    mode + &String::from_utf8_lossy(content)
}

fn path(text: &str) -> WorkspacePath {
    WorkspacePath::new(text).unwrap()
}

/// Lines `1` to `100`, with some of them replaced.
fn lines(edits: &[(usize, &str)]) -> String {
    let edit = |number| edits.iter().find(|edit| edit.0 == number).map(|edit| edit.1.to_owned());
    (1..=100).map(|number| edit(number).unwrap_or(number.to_string()) + "\n").collect()
}

/// A folder that a user works in.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| folder.write(path, text));
        folder
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let is_new = !self.at(path).exists();
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
        if is_new {
            self.chmod(path, 0o644);
        }
    }

    fn chmod(&self, path: &str, mode: u32) {
        let mut permissions = self.at(path).metadata().unwrap().permissions();
        #[cfg(unix)]
        std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, mode);
        #[cfg(not(unix))]
        permissions.set_readonly(mode & 0o200 == 0);
        fs::set_permissions(self.at(path), permissions).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn source(&self) -> Arc<dyn Source> {
        Arc::new(FolderSource::open(&self.0).unwrap())
    }

    fn walk(&self) -> Vec<(String, fs::Metadata)> {
        let mut all = Vec::new();
        let mut dirs = vec![self.at("")];
        while let Some(dir) = dirs.pop() {
            for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
                let meta = fs::symlink_metadata(&path).unwrap();
                all.push((
                    path.strip_prefix(&self.0)
                        .unwrap()
                        .to_string_lossy()
                        .replace(std::path::is_separator, "/"),
                    meta.clone(),
                ));
                dirs.extend(meta.is_dir().then_some(path));
            }
        }
        all
    }

    fn tree(&self) -> Tree {
        let entry = |(name, meta): (String, fs::Metadata)| {
            let path: &Path = &self.at(&name);
            let text = match () {
                () if meta.is_dir() => {
                    fs::read_dir(path).unwrap().next().is_none().then_some("/")?.into()
                }
                () if meta.is_symlink() => format!("-> {}", fs::read_link(path).unwrap().display()),
                () if meta.is_file() => {
                    described(describe_host(path).unwrap().mode, &fs::read(path).unwrap())
                }
                () => "special".into(),
            };
            Some((name, text))
        };
        self.walk().into_iter().filter_map(entry).collect()
    }

    /// Returns the version of each path, which differs after any write.
    fn stamps(&self) -> BTreeMap<String, sandfs_core::Version> {
        self.walk()
            .into_iter()
            .map(|(name, _)| (name.clone(), describe_host(&self.at(&name)).unwrap().version))
            .collect()
    }
}

async fn view(workspace: &Workspace) -> Tree {
    let mut found = Tree::new();
    let mut dirs = vec![String::new()];
    while let Some(dir) = dirs.pop() {
        let entries = workspace.list(&dir).await.unwrap();
        found.extend(
            (entries.is_empty() && !dir.is_empty())
                .then(|| (dir.trim_end_matches('/').into(), "/".into())),
        );
        for entry in entries {
            let path = format!("{dir}{}", String::from_utf8_lossy(entry.name.as_bytes()));
            let text = match entry.attr.kind {
                Kind::Dir => {
                    dirs.push(path + "/");
                    continue;
                }
                Kind::Symlink => format!(
                    "-> {}",
                    String::from_utf8_lossy(&workspace.read_link(&path).await.unwrap())
                ),
                Kind::File => {
                    let (bytes, attr) = workspace.read_range(&path, 0, u64::MAX).await.unwrap();
                    described(attr.mode, &bytes)
                }
                _ => "special".into(),
            };
            found.insert(path, text);
        }
    }
    found
}

async fn text(workspace: &Workspace, path: &str) -> String {
    String::from_utf8(workspace.read(path).await.unwrap().into()).unwrap()
}

async fn chmod(workspace: &Workspace, path: &str, mode: u32) {
    workspace.set_attr(path, SetAttr { mode: Some(mode), ..SetAttr::default() }).await.unwrap();
}

/// Formats changes like `A a, M b/c`.
fn listed(changes: &[Change]) -> String {
    let letter = |kind| match kind {
        ChangeKind::Added => 'A',
        ChangeKind::Modified => 'M',
        ChangeKind::Deleted => 'D',
    };
    let line = |it: &Change| {
        format!("{} {}", letter(it.kind), String::from_utf8_lossy(it.path.relative()))
    };
    changes.iter().map(line).collect::<Vec<_>>().join(", ")
}

async fn changes(workspace: &Workspace) -> String {
    listed(&workspace.changes(&ChangeQuery::default()).await.unwrap().changes)
}

/// Formats conflicts like `/a BothChanged`.
fn clashes(conflicts: &[Conflict]) -> String {
    conflicts.iter().map(|it| format!("{} {:?}", it.path, it.kind)).collect::<Vec<_>>().join(", ")
}

async fn apply(workspace: &Workspace) -> Applied {
    workspace.apply(&ApplyOptions::default()).await.unwrap()
}

async fn refresh(workspace: &Workspace) -> String {
    listed(&workspace.refresh(&RefreshOptions::default()).await.unwrap().changes)
}

/// A folder, and a saved workspace `ws` over it.
struct Scene {
    host: Folder,
    disk: SimDisk,
    store: Store,
    ws: Workspace,
}

impl Scene {
    async fn new(files: &[(&str, &str)]) -> Self {
        Self::pinning(files, Pinning::OnWrite).await
    }

    async fn pinning(files: &[(&str, &str)], pinning: Pinning) -> Self {
        let host = Folder::with(files);
        let disk = SimDisk::default();
        let store = disk.store(Opener::default()).unwrap();
        let mapping = NewMapping { at: WorkspacePath::root(), source: host.source(), pinning };
        let ws = store.create("ws", vec![mapping]).await.unwrap();
        Self { host, disk, store, ws }
    }

    /// Collects garbage, simulates a kill, and opens the store again.
    async fn restart(&mut self) {
        self.store.gc().await.unwrap();
        self.disk = self.disk.after_kill();
        self.store = self.disk.store(Opener::default()).unwrap();
        self.ws = self.store.workspace("ws").await.unwrap();
    }

    /// Applies, and asserts that the folder and the workspace then both hold `expected`.
    async fn lands(&self, expected: &[(&str, &str)]) -> Applied {
        let applied = apply(&self.ws).await;
        assert_eq!(clashes(&applied.conflicts), "");
        assert_eq!(self.host.tree(), tree(expected));
        assert_eq!(changes(&self.ws).await, "");
        assert_eq!(view(&self.ws).await, tree(expected));
        applied
    }

    /// Asserts that an apply finds these conflicts, and touches nothing.
    async fn refuses(&self, conflicts: &str) {
        let before = self.host.stamps();
        assert_eq!(clashes(&apply(&self.ws).await.conflicts), conflicts);
        assert_eq!(self.host.stamps(), before);
    }
}
