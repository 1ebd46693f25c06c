//! Snapshots, steps, `restore`, `undo` and the log.

use std::time::Duration;

use sandfs_core::{ErrorKind, Ino, MAX_STEPS, Name};
use sandfs_sources::MemorySource;

use crate::*;

async fn log(workspace: &Workspace) -> Vec<String> {
    let entries = workspace.log(Default::default()).await.unwrap().entries;
    entries.iter().rev().map(|it| format!("{}: {}", it.step, listed(&it.changes))).collect()
}

#[tokio::test]
async fn a_snapshot_is_read_forked_and_restored_after_a_restart() {
    let mut scene = Scene::new(&[("d/a", "1"), ("b", "2")]).await;
    scene.ws.write("new", "3").await.unwrap();
    let then = view(&scene.ws).await;
    assert_eq!(scene.ws.snapshot(None).await.unwrap().label(), "s2");
    scene.ws.rename("d", "e").await.unwrap();
    scene.ws.remove("new", false).await.unwrap();
    scene.ws.map("more", MemorySource::new([("m", "4")]).unwrap()).await.unwrap();
    for round in 0..300 {
        scene.ws.write("b", round.to_string()).await.unwrap();
    }
    let now = view(&scene.ws).await;
    scene.restart().await;

    let ws = &scene.ws;
    let past = scene.ws.at("s2").await.unwrap();
    assert_eq!((view(&past).await, changes(&past).await), (then.clone(), "A new".into()));
    assert_eq!(past.write("x", "").await.unwrap_err().kind(), ErrorKind::NotPermitted);
    let fork = past.fork_as("fork").await.unwrap();
    ws.restore("s2").await.unwrap();
    assert_eq!((view(ws).await, ws.mappings().unwrap().len()), (then.clone(), 1));
    ws.undo(1).await.unwrap();
    assert_eq!((view(ws).await, scene.store.info("ws").unwrap().sources.len()), (now, 2));
    ws.undo(1).await.unwrap();
    assert_eq!(view(ws).await, then);

    ws.write("new", "other").await.unwrap();
    ws.delete_snapshot("s2").await.unwrap();
    ws.forget_steps().await.unwrap();
    scene.store.gc().await.unwrap();
    assert_eq!((view(&past).await, view(&fork).await), (then.clone(), then));
    assert_eq!(
        (fork.snapshots().unwrap(), ws.at("s2").await.unwrap_err().kind()),
        (vec![], ErrorKind::NotFound)
    );
}

#[tokio::test]
async fn a_name_is_given_once_and_is_never_a_number() {
    let ws = Workspace::new();
    ws.snapshot(Some("good")).await.unwrap();
    for (name, kind) in
        [("good", ErrorKind::Exists), ("7", ErrorKind::Invalid), ("a@b", ErrorKind::Invalid)]
    {
        assert_eq!(ws.snapshot(Some(name)).await.unwrap_err().kind(), kind);
    }
    assert_eq!(ws.undo(1).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn a_step_is_a_command_or_a_burst_that_ends_in_two_quiet_seconds() {
    let ws = Workspace::new();
    for (name, pause) in [("a", 1900), ("b", 1900), ("c", 2100), ("d", 0)] {
        ws.write(name, "").await.unwrap();
        tokio::time::advance(Duration::from_millis(pause)).await;
    }
    drop(ws.step("nothing"));
    let step = ws.step("tidy");
    ws.remove("a", false).await.unwrap();
    tokio::time::advance(Duration::from_secs(60)).await;
    ws.remove("b", false).await.unwrap();
    drop(step);
    ws.write("e", "").await.unwrap();
    ws.snapshot(Some("mark")).await.unwrap();
    ws.write("f", "").await.unwrap();
    let expected = [
        "writes: A f",
        "snapshot mark: ",
        "writes: A e",
        "tidy: D a, D b",
        "writes: A d",
        "writes: A a, A b, A c",
    ];
    assert_eq!(log(&ws).await, expected);
    ws.undo(3).await.unwrap();
    assert_eq!(changes(&ws).await, "A a, A b, A c, A d");
    assert_eq!(log(&ws).await[0], "undo: A a, A b, D e, D f");
}

#[tokio::test]
async fn restoring_keeps_numbers_and_moves_the_times_of_what_it_changes_alone() {
    let mut scene = Scene::new(&[("base", "1")]).await;
    scene.ws.write("still", "2").await.unwrap();
    scene.ws.snapshot(Some("s")).await.unwrap();
    let first = scene.ws.stat("base").await.unwrap();
    let written = scene.ws.write("base", "x").await.unwrap();
    scene.restart().await;
    let ws = &scene.ws;
    let edited = ws.stat("base").await.unwrap();
    let still = ws.stat("still").await.unwrap();
    ws.restore("s").await.unwrap();
    let back = ws.stat("base").await.unwrap();
    assert!(back.ino == first.ino && back.mtime > edited.mtime && back.ctime > edited.ctime);
    assert_eq!((back.version, ws.stat("still").await.unwrap()), (first.version, still));
    assert!(![first.version, written].contains(&ws.write("base", "y").await.unwrap()));
}

#[tokio::test]
async fn a_file_that_a_client_holds_open_outlives_a_restore() {
    let ws = Workspace::new();
    ws.snapshot(Some("empty")).await.unwrap();
    ws.write("f", "open").await.unwrap();
    let ino = ws.stat("f").await.unwrap().ino;
    let names = ["f", ".nfs1"].map(|it| Name::new(it).unwrap());
    ws.nodes().hold(Ino::ROOT, &names[0], &names[1]).await.unwrap();
    ws.restore("empty").await.unwrap();
    assert_eq!(&ws.nodes().read(ino, 0, 9).await.unwrap().0[..], b"open");
    assert!(ws.nodes().release(Ino::ROOT, &names[1]).await.unwrap());
    ws.undo(1).await.unwrap();
    assert_eq!(
        (ws.nodes().attr(ino).unwrap_err().kind(), changes(&ws).await),
        (ErrorKind::Stale, "".into())
    );
}

#[tokio::test]
async fn automatic_snapshots_expire_by_count_and_by_size() {
    let ws = Workspace::new();
    ws.snapshot(Some("named")).await.unwrap();
    for round in 0..MAX_STEPS + 20 {
        let _step = ws.step("small");
        ws.write("f", round.to_string()).await.unwrap();
    }
    let kept = ws.snapshots().unwrap();
    assert_eq!((kept.len(), kept[0].label(), kept[1].number), (MAX_STEPS + 1, "named".into(), 22));

    // Copies share their content, so this counts as 100 MiB and stores one.
    ws.write("seed", vec![1; 1 << 20]).await.unwrap();
    for round in 0..10 {
        let _step = ws.step("large");
        if round % 2 == 1 {
            ws.remove("d", true).await.unwrap();
            continue;
        }
        ws.mkdir("d", false).await.unwrap();
        for copy in 0..100 {
            ws.copy("seed", format!("d/{copy}")).await.unwrap();
        }
    }
    assert_eq!(ws.snapshots().unwrap().len(), 1 + 4);
}

#[tokio::test]
async fn a_full_disk_takes_back_what_only_undo_needs() {
    let scene = Scene::new(&[]).await;
    scene.ws.write("big", vec![1; 2 << 20]).await.unwrap();
    drop(scene.ws.step("pause"));
    scene.ws.snapshot(Some("tmp")).await.unwrap();
    scene.ws.delete_snapshot("tmp").await.unwrap();
    scene.ws.remove("big", false).await.unwrap();
    scene.disk.state().capacity = Some(3 << 20);
    scene.ws.write("next", vec![2; 2 << 20]).await.unwrap();
}
