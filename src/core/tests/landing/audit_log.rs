//! The audit log: its entries, its size limit, and what damage costs it.

use sandfs_core::{Actor, Interface, LogQuery};

use crate::*;

fn agent(ws: &Workspace, name: &str) -> Workspace {
    ws.with_actor(Actor { door: Interface::Mcp, client: name.into() })
}

async fn entries(ws: &Workspace, reads: bool) -> Vec<String> {
    let log = ws.log(LogQuery { reads, limit: None }).await.unwrap();
    let line = |it: &sandfs_core::LogEntry| {
        format!(
            "{:?} {} {}: {} {:?}",
            it.number,
            it.actor.client,
            it.step,
            listed(&it.changes),
            it.reads
        )
    };
    log.entries.iter().map(line).collect()
}

#[tokio::test]
async fn calls_that_overlap_are_steps_of_their_own() {
    let mut scene = Scene::new(&[("f", "0")]).await;
    let a = agent(&scene.ws, "a");
    let b = agent(&scene.ws, "b");
    let calls = (a.call("one"), b.call("two"));
    a.write("d/x", "").await.unwrap();
    b.read("f").await.unwrap();
    b.rename("f", "g").await.unwrap();
    drop((calls, a, b));
    let expected = ["Some(1) a one: A d/x []", "None b two:  [/f]", "Some(2) b two: D f, A g []"];
    assert_eq!(entries(&scene.ws, true).await, expected);
    scene.restart().await;
    assert_eq!(entries(&scene.ws, false).await, [expected[0], expected[2]]);
    scene.ws.undo(1).await.unwrap();
    assert_eq!(changes(&scene.ws).await, "A d/x");
}

#[tokio::test]
async fn the_audit_log_is_bounded_and_is_deleted_with_its_workspace() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir, Opener::default()).unwrap();
    let ws = store.create("w", Vec::new()).await.unwrap();
    let size = || {
        let files = fs::read_dir(&dir).unwrap().map(Result::unwrap);
        let trails = files.filter(|it| it.file_name().to_string_lossy().starts_with("trail-"));
        trails.map(|it| it.metadata().unwrap().len()).sum::<u64>()
    };
    for round in 0..200 {
        let _call = ws.call(format!("{round} {}", "x".repeat(100_000)));
        ws.write("f", "").await.unwrap();
    }
    let log = ws.log(LogQuery::default()).await.unwrap();
    assert!((4 << 20..9 << 20).contains(&size()), "{}", size());
    assert!(log.entries.len() > 40 && log.entries.last().unwrap().step.starts_with("199 "));
    store.delete(ws.id()).unwrap();
    drop(ws);
    assert_eq!(size(), 0);
}

#[tokio::test]
async fn a_damaged_record_is_counted_and_costs_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let ws = Store::open(&dir, Opener::default()).unwrap().create("w", Vec::new()).await.unwrap();
    for name in ["first", "second", "third"] {
        let _call = ws.call(name);
        ws.write("f", name).await.unwrap();
    }
    let file = dir.path().join(format!("trail-{}-changes", ws.id()));
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(6).position(|it| it == b"second").unwrap();
    bytes[at] = b'S';
    fs::write(file, bytes).unwrap();
    let log = ws.log(LogQuery::default()).await.unwrap();
    assert_eq!(
        (log.damaged, Vec::from_iter(log.entries.iter().map(|it| &*it.step))),
        (1, vec!["first", "third"])
    );
}
