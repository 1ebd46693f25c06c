//! Long operations block neither other operations nor garbage collection, and lose nothing to them.

use std::{sync::mpsc, time::Duration};

use sandfs_core::{DiffOptions, ErrorKind, WriteOp};

use crate::{
    wrapped::{Then, Wrapped},
    *,
};

/// A time limit that only ends a hang.
const PATIENCE: Duration = Duration::from_secs(120);

async fn without_hanging<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it waits for the slow operation")
}

/// Makes a garbage collection free all that `big` held, unless something else keeps it.
async fn overwrite_and_collect(scene: &Scene) {
    for text in ["later", "latest"] {
        scene.ws.write("big", text).await.unwrap();
        scene.ws.forget_steps().await.unwrap();
        without_hanging(scene.store.gc()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_slow_apply_holds_up_only_applies_to_the_same_place() {
    let scene = Scene::new(&[]).await;
    let big = lines(&[]).repeat(10_000);
    scene.ws.write("big", &big).await.unwrap();
    let other = scene.ws.fork().await.unwrap();
    other.write("big", "small").await.unwrap();
    scene.ws.write("big", format!("{big}more")).await.unwrap();

    let slow = Folder::with(&[]);
    let (arrived, arrival) = tokio::sync::oneshot::channel();
    let (resume, resumed) = mpsc::channel::<()>();
    let mut arrived = Some(arrived);
    let pause = move |_: &WriteOp| {
        if let Some(arrived) = arrived.take() {
            arrived.send(()).unwrap();
            let _ = tokio::task::block_in_place(|| resumed.recv());
        }
        Then::Go
    };
    let apply_to = |ws: &Workspace, to: Arc<dyn Source>| {
        let ws = ws.clone();
        let options = ApplyOptions { to: Some(to), ..ApplyOptions::default() };
        tokio::spawn(async move { ws.apply(&options).await.unwrap() })
    };
    let first = apply_to(&scene.ws, Arc::new(Wrapped::new(slow.source(), pause)));
    arrival.await.unwrap();

    let elsewhere = Folder::with(&[]);
    without_hanging(apply_to(&other, elsewhere.source())).await.unwrap();
    assert_eq!(elsewhere.read("big"), "small");
    let behind = apply_to(&other, slow.source());
    without_hanging(scene.ws.forget_apply()).await.unwrap();
    overwrite_and_collect(&scene).await;

    drop(resume);
    assert_eq!(clashes(&first.await.unwrap().conflicts), "");
    assert_eq!(clashes(&behind.await.unwrap().conflicts), "/big BothAdded");
    assert!(slow.read("big") == format!("{big}more"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_diff_that_is_read_slowly_keeps_its_content_through_a_collection() {
    let scene = Scene::new(&[]).await;
    scene.ws.write("big", lines(&[]).repeat(10_000)).await.unwrap();
    let query = ChangeQuery::default();
    let options = DiffOptions::default();
    let whole = scene.ws.diff(&query, options).await.unwrap().patch();
    let mut reader = scene.ws.read_diff(&query, options).await.unwrap();
    assert_eq!(reader.next_file().await.unwrap().unwrap().added, 1_000_000);
    let mut patch = reader.next_piece().await.unwrap().unwrap().to_vec();
    overwrite_and_collect(&scene).await;
    while let Some(piece) = reader.next_piece().await.unwrap() {
        patch.extend(piece);
    }
    assert!(patch == whole);
}

#[tokio::test]
async fn a_write_after_the_check_keeps_a_workspace_from_being_deleted() {
    let Scene { store, ws, host: _host, .. } = Scene::new(&[]).await;
    let checked = ws.checkpoint().await.unwrap();
    ws.write("late", "work").await.unwrap();
    let refusal = store.delete_if_unchanged(&ws, &checked).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::GuardFailed);
    assert_eq!(text(&ws, "late").await, "work");

    store.delete_if_unchanged(&ws, &ws.checkpoint().await.unwrap()).unwrap();
    assert_eq!(ws.write("later", "").await.unwrap_err().kind(), ErrorKind::Stale);
    assert!(store.list().is_empty());
}
