//! Where sources appear, and when they are asked.

use sandfs_core::{ErrorKind, Ino, NewMapping, Workspace};
use sandfs_sources::Opener;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    changes, create, files, kind, memory, names, over,
    probe::{Mood, Probe},
    sim_disk::SimDisk,
};

#[tokio::test]
async fn nested_and_single_file_mappings_are_no_change_and_survive_a_restart() {
    let disk = SimDisk::default();
    let mappings = vec![
        NewMapping::new("/src/vendor", memory(&[("lib", "inner")])).unwrap(),
        NewMapping::new("/", memory(&[("src/app", "app"), ("src/vendor/old", "x")])).unwrap(),
        NewMapping::new("/etc/deep/config", memory(&[("/", "one file")])).unwrap(),
    ];
    let store = disk.store(Opener::default()).unwrap();
    let workspace = store.create("w", mappings).await.unwrap();
    workspace.map("/late", memory(&[("f", "late")])).await.unwrap();
    let before = files(&workspace).await.unwrap();
    assert!(before.keys().eq(["etc/deep/config", "late/f", "src/app", "src/vendor/lib"]));

    let store = disk.after_kill().store(Opener::default()).unwrap();
    let workspace = store.workspace("w").await.unwrap();
    assert_eq!(files(&workspace).await.unwrap(), before);
    assert_eq!(changes(&workspace).await, [""; 0]);
    assert_eq!(store.info("w").unwrap().sources.len(), 4);

    workspace.write("etc/deep/config", "edited").await.unwrap();
    workspace.rename("src/vendor/lib", "src/lib").await.unwrap();
    assert_eq!(
        changes(&workspace).await,
        ["M /etc/deep/config", "A /src/lib", "D /src/vendor/lib"]
    );
}

#[tokio::test]
async fn a_mapping_covers_no_change_and_no_other_mapping() {
    let workspace = over(memory(&[("dir/deep/f", "base"), ("file", "base")])).await;
    workspace.write("dir/deep/f", "changed").await.unwrap();
    workspace.write("new/f", "added").await.unwrap();
    workspace.map("outer/inner", memory(&[])).await.unwrap();
    let before = files(&workspace).await.unwrap();
    for at in ["/", "dir", "dir/deep/f", "new", "outer", "outer/inner"] {
        assert_eq!(kind(workspace.map(at, memory(&[])).await), ErrorKind::Exists, "{at}");
    }
    assert_eq!(kind(workspace.map("file/below", memory(&[])).await), ErrorKind::NotDir);
    let both = ["fine", "dir"].map(|at| NewMapping::new(at, memory(&[("f", "")])).unwrap());
    assert_eq!(kind(workspace.map_all(both.into()).await), ErrorKind::Exists);
    assert_eq!(files(&workspace).await.unwrap(), before);
    assert_eq!(kind(Workspace::new().map("/", memory(&[("/", "")])).await), ErrorKind::NotDir);
}

#[tokio::test]
async fn a_mapping_in_a_fork_is_not_in_its_parent() {
    let parent = over(memory(&[("dir/f", "base")])).await;
    let fork = parent.fork().await.unwrap();
    fork.map("dir", memory(&[("g", "")])).await.unwrap();
    assert_eq!(names(&fork, "dir").await, ["g"]);
    assert_eq!(names(&parent, "dir").await, ["f"]);
    assert_eq!((parent.mappings().unwrap().len(), fork.mappings().unwrap().len()), (1, 2));
}

#[tokio::test]
async fn a_directory_is_listed_when_first_entered_and_never_again() {
    let source = Probe::fixed(memory(&[("a/deep/f", ""), ("b/g", ""), ("c/h", "")]));
    let disk = SimDisk::default();
    let workspace = create(&disk.store(source.clone()).unwrap(), "w", source.clone()).await;
    workspace.fork_as("fork").await.unwrap();
    assert_eq!(changes(&workspace).await, [""; 0]);
    assert_eq!(source.calls(), ["stat /"]);

    workspace.write("b/new", "").await.unwrap();
    assert_eq!(changes(&workspace).await, ["A /b/new"]);
    workspace.rename("a", "moved").await.unwrap();
    assert_eq!(source.calls(), ["list /", "list /b"]);
    let ino = workspace.stat("moved/deep").await.unwrap().ino;
    assert_eq!(source.calls(), ["list /a"]);

    let store = disk.after_kill().store(source.clone()).unwrap();
    let fork = store.workspace("fork").await.unwrap();
    assert_eq!(fork.stat("a/deep").await.unwrap().ino, ino);
    assert_eq!(fork.nodes().parent(fork.nodes().parent(ino).unwrap()).unwrap(), Ino::ROOT);
    assert_eq!(source.calls(), [""; 0]);
}

/// Waits, on the paused clock, until every other task is waiting.
async fn until_idle() {
    tokio::time::sleep(Probe::TIME_LIMIT / 100).await;
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_in_many_forks_make_one_call() {
    let source = Probe::fixed(memory(&[("f", "")]));
    let workspace = over(source.clone()).await;
    let mut readers = JoinSet::new();
    source.set(Mood::Stalling);
    for _ in 0..20 {
        let fork = workspace.fork().await.unwrap();
        readers.spawn(async move { fork.stat("f").await.unwrap().ino });
    }
    until_idle().await;
    source.set(Mood::Answering);
    let numbers = readers.join_all().await;
    assert_eq!(numbers, [numbers[0]; 20]);
    assert_eq!(source.calls(), ["stat /", "list /"]);
}

#[tokio::test(start_paused = true)]
async fn neither_a_failure_nor_a_time_out_is_remembered() {
    let source = Probe::fixed(memory(&[("f", "base")]));
    let workspace = over(source.clone()).await;
    for _unlisted_then_listed in 0..2 {
        source.set(Mood::Failing);
        let error = workspace.read("f").await.unwrap_err();
        assert_eq!(error.to_string(), "/f: cannot read the source: the probe is failing");
        source.set(Mood::Stalling);
        let began = Instant::now();
        assert_eq!(kind(workspace.read("f").await), ErrorKind::TimedOut);
        assert_eq!(began.elapsed(), Probe::TIME_LIMIT);
        source.set(Mood::Answering);
        // A whole file would be kept in memory.
        assert_eq!(workspace.read_range("f", 0, 9).await.unwrap().0, "base");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_source_stalls_only_its_own_users() {
    let slow = Probe::mutable(memory(&[("f", "slow"), ("dir/g", "")]));
    let workspace = over(memory(&[("quick", "quick")])).await;
    workspace.map("slow", slow.clone()).await.unwrap();
    let ino = workspace.stat("slow/f").await.unwrap().ino;
    slow.set(Mood::Stalling);
    let mut stalled = JoinSet::new();
    let [a, b] = [workspace.clone(), workspace.clone()];
    stalled.spawn(async move { a.nodes().write(ino, 0, b"S").await.map(drop) });
    stalled.spawn(async move { b.remove("slow/dir", true).await });
    until_idle().await;

    workspace.copy("quick", "slow/new").await.unwrap();
    assert_eq!(workspace.fork().await.unwrap().read("slow/new").await.unwrap(), "quick");
    assert!(stalled.try_join_next().is_none());
    slow.set(Mood::Answering);
    assert!(stalled.join_all().await.iter().all(Result::is_ok));
    assert_eq!(changes(&workspace).await, ["D /slow/dir/g", "M /slow/f", "A /slow/new"]);
}
