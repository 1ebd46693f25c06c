//! The store's disk fills up.

use fastrand::Rng;
use sandfs_core::{ErrorKind, Store, StoreOptions, Workspace};
use sandfs_sources::{MemorySource, Opener};

use crate::{Files, create, files, kind, noise, probe::Probe, sim_disk::SimDisk, write_at};

const CAPACITY: u64 = 2 << 20;

/// Makes a small store that is all in one segment, so that removing segment files alone frees
/// nothing.
fn small_store(opener: impl sandfs_core::SourceOpener) -> (SimDisk, Store) {
    let disk = SimDisk::default();
    disk.state().capacity = Some(CAPACITY);
    let options = StoreOptions { background: false, ..StoreOptions::default() };
    let store = disk.store_with(opener, options).unwrap();
    (disk, store)
}

/// Writes files to each workspace in turn until one is refused, and returns the first one's.
async fn fill(workspaces: &[&Workspace], len: usize) -> Files {
    let mut written = Files::new();
    for (i, workspace) in workspaces.iter().cycle().enumerate() {
        let path = format!("f{i}");
        let content = noise(i as u64, len);
        if let Err(error) = workspace.write(&path, &content).await {
            assert_eq!(error.kind(), ErrorKind::NoSpace);
            break;
        }
        written.extend((i % workspaces.len() == 0).then_some((path, content)));
    }
    written
}

#[tokio::test]
async fn a_write_is_refused_whole_and_nothing_earlier_is_lost() {
    for len in [10, 3000, 200_000] {
        let (disk, store) = small_store(Opener::default());
        let workspace = store.create("w", Vec::new()).await.unwrap();
        let written = fill(&[&workspace], len).await;
        assert!(disk.size() > CAPACITY * 3 / 4);
        assert_eq!(kind(workspace.write("f0", noise(9, 300_000)).await), ErrorKind::NoSpace);
        store.sync().await.unwrap();
        let store = disk.after_power_cut(&mut Rng::with_seed(1)).store(Opener::default()).unwrap();
        assert!(files(&store.workspace("w").await.unwrap()).await.unwrap() == written);
    }
}

#[tokio::test]
async fn removing_files_frees_space_for_the_next_write() {
    let (_, store) = small_store(Opener::default());
    let workspace = store.create("w", Vec::new()).await.unwrap();
    let mut written = fill(&[&workspace], 30_000).await;
    for path in written.keys().step_by(2).cloned().collect::<Vec<_>>() {
        workspace.remove(&path, false).await.unwrap();
        written.remove(&path);
    }
    workspace.write("large", noise(1, 500_000)).await.unwrap();
    written.insert("large".into(), noise(1, 500_000));
    assert!(files(&workspace).await.unwrap() == written);
}

#[tokio::test]
async fn delete_and_gc_work_after_another_program_took_the_last_byte() {
    let (disk, store) = small_store(Opener::default());
    let kept = store.create("kept", Vec::new()).await.unwrap();
    let written = fill(&[&kept, &kept.fork_as("doomed").await.unwrap()], 30_000).await;
    let disk = disk.after_kill();
    let full = disk.state().allocated();
    disk.state().capacity = Some(full);

    let store = disk.store(Opener::default()).unwrap();
    store.delete(store.info("doomed").unwrap().id).unwrap();
    store.gc().await.unwrap();
    assert!(disk.state().allocated() < full * 2 / 3);
    let store = disk.after_power_cut(&mut Rng::with_seed(1)).store(Opener::default()).unwrap();
    let kept = store.workspace("kept").await.unwrap();
    assert!(files(&kept).await.unwrap() == written);
    kept.write("more", noise(1, 100_000)).await.unwrap();
}

#[tokio::test]
async fn gc_frees_content_even_with_no_room_to_forget_pins() {
    let base = MemorySource::new((0..3000).map(|i| (format!("base/{i}"), i.to_string()))).unwrap();
    let source = Probe::mutable(base);
    let (disk, store) = small_store(source.clone());
    let kept = create(&store, "kept", source).await;
    let doomed = kept.fork().await.unwrap();
    doomed.remove("base", true).await.unwrap();
    fill(&[&doomed], 30_000).await;
    let full = disk.state().allocated();
    disk.state().capacity = Some(full);
    store.delete(doomed.id()).unwrap();
    store.gc().await.unwrap();
    assert!(disk.state().allocated() < full * 2 / 3);
    write_at(&kept, "base/2999", 0, b"x").await.unwrap();
    assert_eq!(kept.read("base/2999").await.unwrap(), "x999");
}

#[tokio::test]
async fn a_pin_that_does_not_fit_frees_its_space() {
    let source = Probe::mutable(MemorySource::new([("big", noise(1, 5 << 20))]).unwrap());
    let (disk, store) = small_store(source.clone());
    let workspace = create(&store, "w", source).await;
    assert_eq!(kind(write_at(&workspace, "big", 0, b"x").await), ErrorKind::NoSpace);
    assert!(disk.state().allocated() < CAPACITY / 8);
    assert!(workspace.read("big").await.unwrap() == noise(1, 5 << 20));
    workspace.write("big", "small now").await.unwrap();
}
