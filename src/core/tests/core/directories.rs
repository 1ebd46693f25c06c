//! Listings that are under way while a directory changes, and names that are only held.

use std::collections::BTreeSet;

use fastrand::Rng;
use sandfs_core::{DirEntry, ErrorKind, Ino, Workspace};
use sandfs_sources::{MemorySource, Opener};

use crate::{changes, create, kind, memory, name, names, over, sim_disk::SimDisk};

/// Makes a workspace with the files `0` to `299` from a source, and `300` to `399` of its own.
async fn crowded() -> Workspace {
    let workspace = over(MemorySource::new((0..300).map(|i| (i.to_string(), ""))).unwrap()).await;
    for i in 300..400 {
        workspace.write(i.to_string(), "").await.unwrap();
    }
    workspace
}

async fn page(workspace: &Workspace, cookie: u64, len: usize) -> Vec<DirEntry> {
    let mut slots = 0..len;
    let page = workspace.nodes().read_dir(Ino::ROOT, cookie, |_| slots.next().is_some()).await;
    let page = page.unwrap();
    assert!(page.end || page.entries.len() == len);
    page.entries
}

#[tokio::test]
async fn a_loop_that_removes_what_it_lists_empties_the_directory() {
    let workspace = crowded().await;
    let mut cookie = 0;
    let mut count = 0;
    while let entries @ [_, ..] = &page(&workspace, cookie, 7).await[..] {
        for entry in entries {
            workspace.nodes().unlink(Ino::ROOT, &entry.name).await.unwrap();
            cookie = entry.cookie;
            count += 1;
        }
    }
    assert_eq!((count, names(&workspace, "/").await.len()), (400, 0));
}

#[tokio::test]
async fn a_name_that_is_never_removed_is_listed_once() {
    for seed in 0..10 {
        let workspace = crowded().await;
        let random = &mut Rng::with_seed(seed);
        let mut cookie = 0;
        let mut listed = Vec::new();
        let mut removed = BTreeSet::new();
        while let entries @ [.., last] = &page(&workspace, cookie, 5).await[..] {
            assert!(entries.is_sorted_by(|a, b| a.cookie < b.cookie) && entries[0].cookie > 2);
            listed.extend(entries.iter().map(|entry| entry.name.to_string()));
            cookie = last.cookie;
            for _ in 0..3 {
                let [a, b] = [(); 2].map(|()| random.usize(..500).to_string());
                let is_gone = match random.u8(..3) {
                    0 => workspace.remove(&a, false).await.is_ok(),
                    1 => workspace.rename(&a, &b).await.is_ok(),
                    _ => workspace.hard_link(&a, &b).await.map(|()| false).unwrap_or(false),
                };
                removed.extend(is_gone.then_some(a));
            }
        }
        for name in (0..400).map(|i| i.to_string()).filter(|name| !removed.contains(name)) {
            assert_eq!(listed.iter().filter(|&other| *other == name).count(), 1, "{seed}: {name}");
        }
    }
}

#[tokio::test]
async fn cookies_survive_compaction_and_a_restart() {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let workspace = create(&store, "w", memory(&[("a", ""), ("b", ""), ("c", "")])).await;
    for i in 0..100 {
        workspace.hard_link("b", i.to_string()).await.unwrap();
    }
    workspace.rename("c", "a").await.unwrap();
    let cookies = async |workspace| {
        let entries = page(workspace, 0, 1000).await.into_iter();
        entries.map(|entry| (entry.cookie, entry.name, entry.attr)).collect::<Vec<_>>()
    };
    store.gc().await.unwrap();
    let later = disk.after_kill().store(Opener::default()).unwrap().workspace("w").await.unwrap();
    assert_eq!(cookies(&later).await, cookies(&workspace).await);
}

#[tokio::test]
async fn a_held_file_lives_on_in_no_listing_change_or_fork() {
    let disk = SimDisk::default();
    let held = &name(".nfs1");
    let store = disk.store(Opener::default()).unwrap();
    let workspace = create(&store, "w", memory(&[("d/f", "base")])).await;
    let dir = workspace.stat("d").await.unwrap().ino;
    let ino = workspace.stat("d/f").await.unwrap().ino;
    workspace.nodes().hold(dir, &name("f"), held).await.unwrap();
    workspace.nodes().write(ino, 4, b" and more").await.unwrap();
    assert_eq!(names(&workspace, "d").await, [""; 0]);
    workspace.nodes().rmdir(Ino::ROOT, &name("d")).await.unwrap();
    assert_eq!(changes(&workspace).await, ["D /d/f"]);
    assert_eq!(kind(workspace.fork_as("fork").await.unwrap().nodes().attr(ino)), ErrorKind::Stale);

    store.gc().await.unwrap();
    let store = disk.after_kill().store(Opener::default()).unwrap();
    assert_eq!(kind(store.workspace("fork").await.unwrap().nodes().attr(ino)), ErrorKind::Stale);
    let workspace = store.workspace("w").await.unwrap();
    let nodes = workspace.nodes();
    assert_eq!(nodes.lookup(dir, held).await.unwrap(), ino);
    assert_eq!(nodes.read(ino, 0, 100).await.unwrap().0, "base and more");
    assert!(nodes.release(dir, held).await.unwrap());
    assert!(!nodes.release(dir, held).await.unwrap());
    assert_eq!((kind(nodes.attr(ino)), workspace.bytes()), (ErrorKind::Stale, 0));
}

#[tokio::test]
async fn releasing_a_held_name_leaves_the_other_names() {
    let workspace = over(memory(&[("f", "base"), ("d/g", "")])).await;
    workspace.hard_link("f", "link").await.unwrap();
    workspace.nodes().hold(Ino::ROOT, &name("f"), &name("held")).await.unwrap();
    assert_eq!(workspace.stat("link").await.unwrap().links, 2);
    assert_eq!(workspace.fork().await.unwrap().stat("link").await.unwrap().links, 1);
    let refusal = workspace.nodes().hold(Ino::ROOT, &name("d"), &name("held")).await;
    assert_eq!(kind(refusal), ErrorKind::IsDir);
    workspace.nodes().release_all().await.unwrap();
    let (bytes, attr) = workspace.read_range("link", 0, 9).await.unwrap();
    assert_eq!((&bytes[..], attr.links), (&b"base"[..], 1));
}
