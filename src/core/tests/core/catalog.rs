//! A sync costs what has changed, however many workspaces the store has.

use sandfs_core::{ErrorKind, Store};
use sandfs_sources::Opener;

use crate::sim_disk::SimDisk;

async fn store_of(disk: &SimDisk, workspaces: usize) -> Store {
    let store = disk.store(Opener::default()).unwrap();
    let first = store.create("0", Vec::new()).await.unwrap();
    for number in 1..workspaces {
        first.fork_as(&number.to_string()).await.unwrap();
    }
    store.sync().await.unwrap();
    store
}

#[tokio::test]
async fn a_synced_write_costs_the_same_among_many_workspaces() {
    let mut costs = Vec::new();
    for workspaces in [1, 3000] {
        let disk = SimDisk::default();
        let workspace = store_of(&disk, workspaces).await.workspace("0").await.unwrap();
        let before = disk.state().bytes_written;
        for round in 0..100 {
            workspace.write("file", round.to_string()).await.unwrap();
            workspace.sync().await.unwrap();
        }
        costs.push(disk.state().bytes_written - before);
    }
    assert!(costs[1] < costs[0] * 3 / 2, "{costs:?}");
}

#[tokio::test]
async fn the_catalog_stays_short_and_whole_through_many_syncs() {
    let disk = SimDisk::default();
    let store = store_of(&disk, 20).await;
    let random = &mut fastrand::Rng::with_seed(1);
    for round in 0..400 {
        let all = store.list();
        let chosen = &all[random.usize(..all.len())];
        let workspace = store.workspace(&chosen.name).await.unwrap();
        match random.u8(..4) {
            0 => drop(workspace.fork_as(&format!("fork-{round}")).await.unwrap()),
            1 if all.len() > 10 => store.delete(chosen.id).unwrap(),
            2 => store.set_note(chosen.id, round.to_string().into()).unwrap(),
            _ => drop(workspace.write("file", vec![0; round]).await.unwrap()),
        }
        store.sync().await.unwrap();
        // Without its log, a store can know only what its catalog says.
        let mut image = disk.files();
        image.retain(|name, _| name.starts_with("catalog") || name == "format");
        assert!(image["catalog.a"].len() < 16 << 10);
        let reopened = SimDisk::holding(&image).store(Opener::default()).unwrap();
        assert_eq!(format!("{:?}", reopened.list()), format!("{:?}", store.list()));
    }
}

#[tokio::test]
async fn damage_to_a_synced_record_does_not_cut_off_later_ones() {
    let disk = SimDisk::default();
    let store = store_of(&disk, 200).await;
    for name in ["1", "2"] {
        store.workspace(name).await.unwrap().write(format!("file-of-{name}"), name).await.unwrap();
        store.sync().await.unwrap();
    }
    for copy in ["catalog.a", "catalog.b"] {
        let mut image = disk.files();
        *image.get_mut(copy).unwrap().iter_mut().nth_back(100).unwrap() ^= 1;
        let log = image.iter_mut().rfind(|(name, _)| name.starts_with("log-")).unwrap().1;
        let at = log.windows(9).position(|bytes| bytes == b"file-of-1").unwrap();
        log[at] ^= 1;
        let store = SimDisk::holding(&image).store(Opener::default()).unwrap();
        assert_eq!(crate::kind(store.workspace("1").await), ErrorKind::Damaged);
        assert_eq!(store.workspace("2").await.unwrap().read("file-of-2").await.unwrap(), "2");
    }
}
