//! Equal content is stored once, and no file changes by that.

use std::time::Duration;

use fastrand::Rng;
use sandfs_core::{Disk, ErrorKind, SetAttr, Store, StoreOptions, Workspace};
use sandfs_sources::Opener;

use crate::{Files, files, kind, noise, sim_disk::SimDisk, write_at};

const MIB: usize = 1 << 20;

async fn write_in_parts(workspace: &Workspace, path: &str, bytes: &[u8], part: usize) {
    workspace.write(path, "").await.unwrap();
    for (number, chunk) in bytes.chunks(part).enumerate() {
        write_at(workspace, path, (number * part) as u64, chunk).await.unwrap();
    }
}

async fn workspaces(store: &Store, count: usize) -> Vec<Workspace> {
    let mut all = Vec::new();
    for number in 0..count {
        all.push(store.create(&number.to_string(), Vec::new()).await.unwrap());
    }
    all
}

#[tokio::test]
async fn a_file_is_stored_once_however_it_was_written() {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let content = noise(1, 3 * MIB + 5);
    let all = workspaces(&store, 4).await;
    for (workspace, part) in all.iter().zip([MIB, 4 * MIB, 70_001, MIB]) {
        write_in_parts(workspace, "file", &content, part).await;
    }
    let sizes = store.gc().await.unwrap();
    assert!(sizes.after < content.len() as u64 * 11 / 10, "{sizes:?}");

    // The other workspaces now read the bytes of the first.
    store.delete(all[0].id()).unwrap();
    store.gc().await.unwrap();
    let store = disk.after_kill().store(Opener::default()).unwrap();
    for name in ["1", "2", "3"] {
        let workspace = store.workspace(name).await.unwrap();
        assert!(workspace.read("file").await.unwrap() == content);
        store.delete(workspace.id()).unwrap();
        store.gc().await.unwrap();
    }
    assert!(store.gc().await.unwrap().after < 4096);
}

#[tokio::test]
async fn an_idle_store_finds_duplicates_by_itself() {
    let disk = SimDisk::default();
    let store = disk.store_with(Opener::default(), StoreOptions::default()).unwrap();
    for workspace in workspaces(&store, 10).await {
        workspace.write("file", noise(1, 2 * MIB)).await.unwrap();
    }
    let is_small = || disk.size() < 3 * MIB as u64;
    // The bound only ends a run that has failed.
    for _ in (0..1200).take_while(|_| !is_small()) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(is_small());
    store.close().unwrap();
}

#[tokio::test]
async fn damaged_content_never_replaces_an_intact_copy() {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let all = workspaces(&store, 3).await;
    for workspace in &all {
        workspace.write("file", noise(1, 50_000)).await.unwrap();
    }
    disk.open("data-0000000000000000").unwrap().write_at(&[b"damage"], 30_000).unwrap();
    assert!(store.gc().await.unwrap().after < 120_000);
    assert_eq!(kind(all[0].read("file").await), ErrorKind::Damaged);
    for workspace in &all[1..] {
        assert!(workspace.read("file").await.unwrap() == noise(1, 50_000));
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_table_of_aliases_loses_nothing() {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    for workspace in workspaces(&store, 2).await {
        workspace.write("file", noise(1, 50_000)).await.unwrap();
    }
    store.gc().await.unwrap();
    let name = "aliases-0000000000000000";
    for at in 0..disk.files()[name].len() {
        let mut image = disk.files();
        image.get_mut(name).unwrap()[at] ^= 1 << (at % 8);
        let store = SimDisk::holding(&image).store(Opener::default()).unwrap();
        let workspace = store.workspace("1").await.unwrap();
        assert!(workspace.read("file").await.unwrap() == noise(1, 50_000));
    }
}

#[tokio::test]
async fn duplicates_are_freed_on_a_full_disk() {
    let disk = SimDisk::default();
    disk.state().capacity = Some(4 << 20);
    let store = disk.store(Opener::default()).unwrap();
    let workspace = store.create("w", Vec::new()).await.unwrap();
    let mut count = 0;
    while workspace.write(count.to_string(), noise(1, 100_000)).await.is_ok() && count < 100 {
        count += 1;
    }
    assert!(count > 30 && store.gc().await.unwrap().after < 300_000);
    assert!(files(&workspace).await.unwrap().values().all(|it| *it == noise(1, 100_000)));
}

/// Files are made of a few pieces at a few positions, so that many are equal or nearly so.
#[tokio::test]
async fn any_mix_of_writes_and_collections_keeps_every_file_and_snapshot() {
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let disk = SimDisk::default();
        let store = disk.store(Opener::default()).unwrap();
        let mut all = vec![(store.create("first", Vec::new()).await.unwrap(), Files::new())];
        let mut snapshots = Vec::new();
        for round in 0..150 {
            let chosen = random.usize(..all.len());
            let (workspace, expected) = &mut all[chosen];
            let path = random.u8(..3).to_string();
            let bytes = noise(random.u64(..2), [300, 9000, 80_000][random.usize(..3)]);
            match (random.u8(..12), expected.get_mut(&path)) {
                (0, _) => drop(store.gc().await.unwrap()),
                (1, _) => {
                    let fork = workspace.fork_as(&round.to_string()).await.unwrap();
                    let expected = expected.clone();
                    all.push((fork, expected));
                }
                (2, _) => {
                    workspace.snapshot(Some(&format!("s{round}"))).await.unwrap();
                    snapshots.push((workspace.id(), format!("s{round}"), expected.clone()));
                }
                (3, _) if chosen > 0 => {
                    let id = all.remove(chosen).0.id();
                    snapshots.retain(|it| it.0 != id);
                    store.delete(id).unwrap();
                }
                (4, Some(content)) => {
                    content.resize([200, 9000, 100_000][random.usize(..3)], 0);
                    let size = Some(content.len() as u64);
                    workspace.set_attr(&path, SetAttr { size, ..<_>::default() }).await.unwrap();
                }
                (5..8, Some(content)) => {
                    let at = [0, 4000, 9000][random.usize(..3)];
                    content.resize(content.len().max(at + bytes.len()), 0);
                    content[at..][..bytes.len()].copy_from_slice(&bytes);
                    write_at(workspace, &path, at as u64, &bytes).await.unwrap();
                }
                _ => {
                    let part = [1000, 4096, MIB][random.usize(..3)];
                    write_in_parts(workspace, &path, &bytes, part).await;
                    expected.insert(path, bytes);
                }
            }
        }
        store.gc().await.unwrap();
        assert!(disk.files().keys().any(|name| name.starts_with("aliases-")));
        let store = disk.after_power_cut(random).store(Opener::default()).unwrap();
        for (workspace, expected) in all {
            let reopened = store.workspace_by_id(workspace.id()).await.unwrap();
            assert!(files(&reopened).await.unwrap() == expected, "seed {seed}");
        }
        for (id, name, expected) in snapshots {
            let past = store.workspace_by_id(id).await.unwrap().at(&name).await.unwrap();
            assert!(files(&past).await.unwrap() == expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_further_copy_of_many_small_files_costs_a_few_bytes_for_each() {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let mut sizes = Vec::new();
    for workspace in workspaces(&store, 2).await {
        for number in 0..2000 {
            workspace.write(format!("file-{number}.js"), noise(number, 1000)).await.unwrap();
        }
        sizes.push(store.gc().await.unwrap().after);
    }
    assert!(sizes[1] - sizes[0] < 2000 * 80, "{sizes:?}");
}
