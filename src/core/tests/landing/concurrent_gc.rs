//! A concurrent garbage collection frees nothing that snapshots, merges or applies need.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sandfs_core::{Progress, Scope};

use crate::*;

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "takes minutes under Wine")]
async fn history_and_applies_survive_constant_garbage_collection() {
    let scene = Scene::new(&[("f", &lines(&[]))]).await;
    let store = scene.store.clone();
    let is_done = Arc::new(AtomicBool::new(false));
    let stop = is_done.clone();
    let collector = tokio::spawn(async move {
        let mut count = 0;
        while !stop.load(Relaxed) {
            store.gc().await.unwrap();
            count += 1;
        }
        count
    });
    let ws = &scene.ws;
    for round in 0..150 {
        let mark = |word: &str| format!("{word} {round}");
        let first = mark("first");
        let last = mark("last");
        let before = view(ws).await;
        let other = ws.fork().await.unwrap();
        ws.write("own", lines(&[(1, &mark("own"))])).await.unwrap();
        ws.snapshot(Some("s")).await.unwrap();
        ws.write("own", "overwritten").await.unwrap();
        let past = ws.at("s").await.unwrap();
        let fork = ws.at("s").await.unwrap().fork().await.unwrap();
        ws.restore("s").await.unwrap();
        ws.delete_snapshot("s").await.unwrap();
        ws.forget_steps().await.unwrap();

        let edited = |line: usize, word: &str| {
            let mut all: Vec<_> = before["f"].lines().collect();
            all[line] = word;
            all.join("\n") + "\n"
        };
        fork.write("f", edited(0, &first)).await.unwrap();
        ws.write("f", edited(99, &last)).await.unwrap();
        assert_eq!(clashes(&ws.merge(&fork, Scope::Everything).await.unwrap().conflicts), "");
        scene.store.delete(fork.id()).unwrap();
        let after =
            [("f", &*lines(&[(1, &first), (100, &last)])), ("own", &lines(&[(1, &mark("own"))]))];
        scene.lands(&after).await;
        ws.undo_apply(false, &Progress::default()).await.unwrap();
        assert_eq!(scene.host.tree(), before);
        scene.lands(&after).await;
        assert_eq!((view(&other).await, text(&past, "own").await), (before, after[1].1.into()));
        scene.store.delete(other.id()).unwrap();
    }
    is_done.store(true, Relaxed);
    assert!(collector.await.unwrap() > 0);
    assert!(scene.store.gc().await.unwrap().after < 100 << 10, "what the rounds left is freed");
}
