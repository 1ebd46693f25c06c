//! Space comes back, and history costs nothing to open.

use std::time::Duration;

use sandfs_core::{Store, StoreOptions, Workspace};
use sandfs_sources::{MemorySource, Opener};

use crate::{Files, create, files, noise, sim_disk::SimDisk};

const LIVE: usize = 1 << 20;

async fn rewrite_one_file(_: &Store, workspace: &Workspace) {
    for round in 0..10_000 {
        workspace.write("hot", noise(round, 1000)).await.unwrap();
    }
    workspace.remove("hot", false).await.unwrap();
}

async fn fork_write_and_delete(store: &Store, workspace: &Workspace) {
    for round in 0..1000 {
        let fork = workspace.fork().await.unwrap();
        fork.write("0", noise(round, 10_000)).await.unwrap();
        store.delete(fork.id()).unwrap();
    }
}

async fn list_a_large_source_and_delete(store: &Store, _: &Workspace) {
    let source = MemorySource::new((0..30_000).map(|i| (format!("{i:040}"), ""))).unwrap();
    let workspace = create(store, "large", source).await;
    workspace.list("/").await.unwrap();
    store.delete(workspace.id()).unwrap();
}

/// Runs `make_garbage` beside live data that lies among its garbage, with and without background threads.
async fn comes_back(make_garbage: impl AsyncFn(&Store, &Workspace)) {
    for background in [false, true] {
        let disk = SimDisk::default();
        let options = StoreOptions { background, ..<_>::default() };
        let store = disk.store_with(Opener::default(), options).unwrap();
        let workspace = store.create("w", Vec::new()).await.unwrap();
        let live: Files = (0..16).map(|i| (i.to_string(), noise(i, LIVE / 16))).collect();
        for (path, content) in &live {
            workspace.write(path, content).await.unwrap();
        }
        make_garbage(&store, &workspace).await;
        let is_small = || disk.size() <= 2 * LIVE as u64;
        if !background {
            assert!(!is_small());
            let sizes = store.gc().await.unwrap();
            assert!(sizes.after < sizes.before);
        }
        // The bound only ends a run that has failed.
        for _ in (0..1200).take_while(|_| background && !is_small()) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert!(is_small(), "{} bytes, background {background}", disk.size());
        store.close().unwrap();
        let store = disk.store(Opener::default()).unwrap();
        assert!(files(&store.workspace("w").await.unwrap()).await.unwrap() == live);
    }
}

#[tokio::test]
async fn space_comes_back_from_rewrites_forks_and_listings() {
    // Together, because each waits for its store to fall idle.
    tokio::join!(
        comes_back(rewrite_one_file),
        comes_back(fork_write_and_delete),
        comes_back(list_a_large_source_and_delete),
    );
}

#[tokio::test]
async fn a_collection_keeps_what_any_of_many_large_forks_needs() {
    let disk = SimDisk::default();
    let random = &mut fastrand::Rng::with_seed(1);
    let store = disk.store(Opener::default()).unwrap();
    let mut family = vec![(store.create("w", Vec::new()).await.unwrap(), Files::new())];
    for round in 0..24 {
        let (parent, expected) = &family[random.usize(..family.len())];
        let fork = parent.fork().await.unwrap();
        let mut expected = expected.clone();
        for _ in 0..if round == 0 { 5000 } else { random.usize(1..300) } {
            // The file `0` gets hundreds of extents.
            let path = (random.usize(..3000) * random.usize(..2)).to_string();
            let content = expected.entry(path.clone()).or_default();
            if content.is_empty() {
                fork.write(&path, "").await.unwrap();
            }
            let at = random.usize(..if path == "0" { 20_000 } else { 9 });
            let bytes = noise(random.u64(..), 20);
            crate::write_at(&fork, &path, at as u64, &bytes).await.unwrap();
            content.resize(content.len().max(at + 20), 0);
            content[at..at + 20].copy_from_slice(&bytes);
        }
        family.push((fork, expected));
        if round % 3 == 0 {
            store.delete(family.remove(random.usize(..family.len() - 1)).0.id()).unwrap();
        }
    }
    store.gc().await.unwrap();
    let store = disk.after_kill().store(Opener::default()).unwrap();
    store.gc().await.unwrap();
    for (workspace, expected) in family {
        let reopened = store.workspace_by_id(workspace.id()).await.unwrap();
        assert!(files(&workspace).await.unwrap() == expected);
        assert!(files(&reopened).await.unwrap() == expected);
    }
}

#[tokio::test]
async fn a_chain_of_forks_opens_with_few_more_reads_than_one() {
    let disk = SimDisk::default();
    let options = StoreOptions { background: false, ..StoreOptions::default() };
    let store = disk.store_with(Opener::default(), options).unwrap();
    let mut tip = store.create("0", Vec::new()).await.unwrap();
    for depth in 1..=1000 {
        tip = tip.fork_as(&depth.to_string()).await.unwrap();
        tip.write("depth", depth.to_string()).await.unwrap();
    }
    store.close().unwrap();
    let reads = async |depth: u32| {
        let disk = disk.after_kill();
        let store = disk.store_with(Opener::default(), options).unwrap();
        let workspace = store.workspace(&depth.to_string()).await.unwrap();
        assert_eq!(workspace.read("depth").await.unwrap(), depth.to_string());
        disk.state().reads
    };
    let one = reads(1).await;
    for depth in (100..=1000).step_by(100) {
        let many = reads(depth).await;
        assert!(many <= 2 * one, "{many} reads at depth {depth}, and {one} at depth 1");
    }
}

#[tokio::test]
async fn an_unsaved_family_keeps_its_content_through_its_own_collections() {
    let first = Workspace::new();
    first.write("kept", noise(1, 50_000)).await.unwrap();
    let fork = first.fork().await.unwrap();
    let large = noise(2, 4 << 20);
    drop(first);
    for _ in 0..40 {
        fork.write("hot", &large).await.unwrap();
    }
    assert!(fork.read("kept").await.unwrap() == noise(1, 50_000));
    assert!(fork.read("hot").await.unwrap() == large);
}
