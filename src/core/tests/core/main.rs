//! The core through its public interface. Every random choice is seeded.

mod catalog;
mod concurrency;
mod contents;
mod crashes;
mod damage;
mod directories;
mod duplicates;
mod fixture;
mod full_disk;
mod kernel;
mod layers;
mod long_paths;
mod mappings;
#[cfg(target_os = "linux")]
mod model;
mod pins;
mod probe;
mod read_cache;
#[cfg(target_os = "linux")]
mod real_dir;
mod rename;
mod review;
mod search;
mod sim_disk;
mod space;
#[cfg(target_os = "linux")]
mod sparse;

use std::{collections::BTreeMap, fmt::Debug, path::Path};

use sandfs_core::{
    ChangeKind, ChangeQuery, ErrorKind, Kind, Name, NewMapping, Result, Source, Store, Workspace,
};
use sandfs_sources::{FolderSource, MemorySource};

/// The content of each regular file, by its path without the leading slash.
type Files = BTreeMap<String, Vec<u8>>;

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

#[track_caller]
fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// Bytes that differ for each seed, and have no long run of zeros.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn memory(files: &[(&str, &str)]) -> MemorySource {
    MemorySource::new(files.iter().copied()).unwrap()
}

fn folder(path: impl AsRef<Path>) -> FolderSource {
    FolderSource::open(path).unwrap()
}

/// Returns an unsaved workspace with `source` at its root.
async fn over(source: impl Source) -> Workspace {
    let workspace = Workspace::new();
    workspace.map("/", source).await.unwrap();
    workspace
}

/// Returns a saved workspace with `source` at its root.
async fn create(store: &Store, name: &str, source: impl Source) -> Workspace {
    store.create(name, vec![NewMapping::new("/", source).unwrap()]).await.unwrap()
}

async fn write_at(workspace: &Workspace, path: &str, offset: u64, bytes: &[u8]) -> Result<()> {
    let ino = workspace.stat(path).await?.ino;
    workspace.nodes().write(ino, offset, bytes).await.map(drop)
}

async fn names(workspace: &Workspace, dir: &str) -> Vec<String> {
    workspace.list(dir).await.unwrap().iter().map(|entry| entry.name.to_string()).collect()
}

async fn files(workspace: &Workspace) -> Result<Files> {
    let mut found = Files::new();
    let mut dirs = vec![String::new()];
    while let Some(dir) = dirs.pop() {
        for entry in workspace.list(&dir).await? {
            let path = format!("{dir}{}", entry.name);
            match entry.attr.kind {
                Kind::Dir => dirs.push(path + "/"),
                Kind::File => drop(found.insert(path.clone(), workspace.read(path).await?.into())),
                _ => {}
            }
        }
    }
    Ok(found)
}

/// Returns each change as a line such as `M /src/app.py`.
async fn changes_by(workspace: &Workspace, query: &ChangeQuery) -> Vec<String> {
    let letter = |kind| match kind {
        ChangeKind::Added => 'A',
        ChangeKind::Modified => 'M',
        ChangeKind::Deleted => 'D',
    };
    let found = workspace.changes(query).await.unwrap().changes;
    found.iter().map(|change| format!("{} {}", letter(change.kind), change.path)).collect()
}

async fn changes(workspace: &Workspace) -> Vec<String> {
    changes_by(workspace, &ChangeQuery::default()).await
}
