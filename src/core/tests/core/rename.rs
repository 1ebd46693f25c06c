//! Renaming a saved workspace.

use sandfs_core::{ErrorKind, Store};
use sandfs_sources::Opener;

use crate::{
    create, memory,
    sim_disk::{Fault, SimDisk},
};

/// Makes a workspace `old` with a file, a fork, a saved checkpoint and a snapshot fork. Returns its
/// id.
async fn family(store: &Store) -> u64 {
    let old = create(store, "old", memory(&[])).await;
    old.write("notes", "text").await.unwrap();
    old.snapshot(Some("good")).await.unwrap();
    old.fork_as("older").await.unwrap();
    old.save_checkpoint("tag").await.unwrap();
    old.fork_snapshot("good").await.unwrap();
    store.sync().await.unwrap();
    old.id()
}

fn names_and_parents(store: &Store) -> Vec<String> {
    let all = store.list().into_iter();
    all.map(|it| format!("{} {}", it.name, it.parent.unwrap_or_default())).collect()
}

const RENAMED: [&str; 4] = ["new ", "new@.tag new", "new@good new", "older new"];

#[tokio::test]
async fn a_refused_name_changes_nothing() {
    let store = SimDisk::default().store(Opener::default()).unwrap();
    let id = family(&store).await;
    let before = names_and_parents(&store);
    assert_eq!(store.rename(id, "older").unwrap_err().kind(), ErrorKind::Exists);
    assert_eq!(store.rename(id, "a@b").unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(names_and_parents(&store), before);
}

#[tokio::test]
async fn a_second_call_finishes_a_rename_that_a_crash_interrupted() {
    for operations in 0.. {
        let disk = SimDisk::default();
        let store = disk.store(Opener::default()).unwrap();
        let id = family(&store).await;
        let crash_at = disk.state().operations + 1 + operations;
        disk.state().fault = Some(Fault::From(crash_at));
        let was_whole = store.rename(id, "new").is_ok();

        let store = disk.after_kill().store(Opener::default()).unwrap();
        store.rename(id, "new").unwrap();
        assert_eq!(names_and_parents(&store), RENAMED, "after {operations} operations");
        assert_eq!(store.workspace("new").await.unwrap().read("notes").await.unwrap(), "text");
        if was_whole {
            assert!(operations >= RENAMED.len() as _, "no crash fell between two records");
            return;
        }
    }
}
