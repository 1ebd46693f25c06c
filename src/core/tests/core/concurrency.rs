//! Writers, forks and collections at once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use fastrand::Rng;
use sandfs_core::{ErrorKind, Store, StoreOptions, Workspace, WriteOptions};
use sandfs_sources::{MemorySource, Opener};
use tokio::task::JoinSet;

use crate::{Files, create, files, kind, noise, probe::Probe, sim_disk::SimDisk, write_at};

fn base() -> Files {
    (0..4).map(|i| (format!("base/{i}"), noise(i, 6000))).collect()
}

/// Returns the files of one writer.
async fn own_files(workspace: &Workspace, dir: &str) -> Files {
    let mut found = Files::new();
    for entry in workspace.list(dir).await.unwrap() {
        let path = format!("{dir}/{}", entry.name);
        found.insert(path.clone(), workspace.read(path).await.unwrap().into());
    }
    found
}

/// Works in a directory of its own, and keeps moving on to forks that take and drop pins.
async fn work(store: Store, shared: Workspace, seed: u64) -> (String, Files) {
    let dir = format!("d{seed}");
    let random = &mut Rng::with_seed(seed);
    let mut expected = Files::new();
    shared.mkdir(&dir, false).await.unwrap();
    for round in 0..150 {
        let path = format!("{dir}/{}", random.u8(..5));
        let content = noise(random.u64(..), random.usize(1..9000));
        shared.write(&path, &content).await.unwrap();
        expected.insert(path.clone(), content);

        let fork = shared.fork_as(&format!("{dir}-{round}")).await.unwrap();
        let (pinned, mut patched) = base().into_iter().nth(random.usize(..4)).unwrap();
        write_at(&fork, &pinned, 0, b"!").await.unwrap();
        patched[0] = b'!';
        shared.remove(&path, false).await.unwrap();
        let child = fork.fork().await.unwrap().id();
        store.delete(fork.id()).unwrap();
        let child = store.workspace_by_id(child).await.unwrap();
        assert!(own_files(&child, &dir).await == expected, "a fork lost a file");
        assert!(child.read(&pinned).await.unwrap() == patched, "a fork lost its pin");
        store.delete(child.id()).unwrap();
        expected.remove(&path);
        if random.bool() {
            shared.copy("base/0", &path).await.unwrap();
            expected.insert(path, noise(0, 6000));
        }
    }
    (dir, expected)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn writers_forks_and_collections_lose_nothing() {
    let disk = SimDisk::default();
    let source = Probe::mutable(MemorySource::new(base()).unwrap());
    let options = StoreOptions { background: true, segment_size: 32 << 10 };
    let store = disk.store_with(source.clone(), options).unwrap();
    let shared = create(&store, "w", source.clone()).await;
    let is_done = Arc::<AtomicBool>::default();
    let collector = tokio::spawn({
        let store = store.clone();
        let is_done = is_done.clone();
        async move {
            while !is_done.load(Relaxed) {
                store.gc().await.unwrap();
            }
        }
    });
    let writers = (0..5).map(|seed| work(store.clone(), shared.clone(), seed));
    let results = writers.collect::<JoinSet<_>>().join_all().await;
    is_done.store(true, Relaxed);
    collector.await.unwrap();

    let expected: Files = results.into_iter().flat_map(|(_, files)| files).chain(base()).collect();
    assert!(files(&shared).await.unwrap() == expected);
    store.close().unwrap();
    let store = disk.after_power_cut(&mut Rng::with_seed(1)).store(source).unwrap();
    assert_eq!(store.list().len(), 1);
    assert!(files(&store.workspace("w").await.unwrap()).await.unwrap() == expected);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn edits_that_expect_a_version_all_take_effect() {
    let workspace = Workspace::new();
    workspace.write("count", "").await.unwrap();
    let add = async |workspace: Workspace| {
        let mut done = 0;
        while done < 50 {
            let (bytes, attr) = workspace.read_range("count", 0, u64::MAX).await.unwrap();
            let how = WriteOptions { expected_version: Some(attr.version), ..<_>::default() };
            match workspace.write_with("count", &[&bytes[..], b"x"].concat(), how).await {
                Ok(_) => done += 1,
                Err(error) => assert!(matches!(error.kind(), ErrorKind::VersionMismatch { .. })),
            }
        }
    };
    (0..20).map(|_| add(workspace.clone())).collect::<JoinSet<_>>().join_all().await;
    assert_eq!(workspace.stat("count").await.unwrap().size, 1000);
}

#[tokio::test]
async fn all_users_of_a_name_have_the_same_workspace_until_it_is_deleted() {
    let store = SimDisk::default().store(Opener::default()).unwrap();
    let first = store.create("w", Vec::new()).await.unwrap();
    assert_eq!(kind(store.create("w", Vec::new()).await), ErrorKind::Exists);
    assert_eq!(kind(first.fork_as("w").await), ErrorKind::Exists);
    assert_eq!(kind(first.fork_as("a/b").await), ErrorKind::Invalid);
    store.workspace("w").await.unwrap().write("f", "second").await.unwrap();
    assert_eq!(first.read("f").await.unwrap(), "second");

    store.delete(first.id()).unwrap();
    assert_eq!(kind(store.workspace("w").await), ErrorKind::NotFound);
    assert_ne!(store.create("w", Vec::new()).await.unwrap().id(), first.id());
    assert_eq!(kind(first.read("f").await), ErrorKind::Stale);
    assert_eq!(kind(first.write("f", "late").await), ErrorKind::Stale);
    assert_eq!(kind(first.fork().await), ErrorKind::Stale);
}

#[test]
fn a_folder_has_one_store_at_a_time() {
    let home = tempfile::TempDir::new().unwrap();
    let open = || Store::open(&home, Opener::default());
    let first = open().unwrap();
    assert_eq!(kind(open().map(drop)), ErrorKind::Busy);
    first.close().unwrap();
    open().unwrap();
}
