//! Databases in an apply that is interrupted, and in an import. The Python tests have the rest,
//! with SQLite itself.

use std::io;

use async_trait::async_trait;
use sandfs_core::{ErrorKind, KernelCache, Progress, Resolution, Scan, ScannedEntry, WriteOp};

use crate::{
    wrapped::{Then, Wrapped},
    *,
};

fn database(version: &str) -> Tree {
    let main = format!("SQLite format 3\0{version:496}");
    tree(&[("db", &main), ("db-wal", version)])
}

#[tokio::test]
async fn an_apply_that_fails_at_any_point_leaves_a_database_old_new_or_absent() {
    let [old, new] = ["old", "new"].map(database);
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    for (point, (undoes, is_opened)) in (0..).flat_map(|point| cases.map(|case| (point, case))) {
        let host = Folder::with(&[("db", &old["db"]), ("db-wal", &old["db-wal"])]);
        let mut count = 0;
        let fail_once = move |_: &WriteOp| {
            count += 1;
            if count == point + 1 { Then::Fail } else { Then::Go }
        };
        let ws = Workspace::new();
        let source = Arc::new(Wrapped::new(host.source(), fail_once));
        let mapping = NewMapping { at: WorkspacePath::root(), source, pinning: Pinning::OnWrite };
        ws.map_all(vec![mapping]).await.unwrap();
        for (path, content) in &new {
            ws.write(path, content).await.unwrap();
        }
        if ws.apply(&ApplyOptions::default()).await.is_ok() {
            assert!(point > 4, "{point}");
            break;
        }
        let found = host.tree();
        assert!(found == old || found == new || !found.contains_key("db"), "{point}: {found:?}");

        if !found.contains_key("db") && is_opened {
            // That is what SQLite leaves when a program opens the database meanwhile.
            host.write("db", "");
        }

        let (outcome, expected) = if undoes && ws.is_applying().unwrap() {
            (ws.undo_apply(false, &Progress::default()).await.unwrap(), &old)
        } else {
            (apply(&ws).await, &new)
        };
        assert_eq!(
            (clashes(&outcome.conflicts), &host.tree()),
            (String::new(), expected),
            "{point}"
        );
        if expected == &new {
            ws.undo_apply(false, &Progress::default()).await.unwrap();
            assert_eq!(host.tree(), old, "{point}");
        }
    }
}

#[tokio::test]
async fn an_import_does_not_put_a_journal_beside_another_main_file() {
    let [old, new] = ["old", "new"].map(database);
    let ws = Workspace::new();
    ws.write("db", &old["db"]).await.unwrap();
    let mut baseline = ws.checkpoint().await.unwrap().baseline().unwrap();
    ws.write("db", &new["db"]).await.unwrap();

    let checkout = Folder::with(&[("db-journal", "hot")]);
    let host = checkout.at("db-journal");
    let meta = describe_host(&host).unwrap();
    let left = ScannedEntry { meta, host, identity: None, is_final: false, is_whole: false };
    let scan = Scan { changes: [(path("db-journal"), Some(left))].into(), ..Scan::default() };
    let imported = ws.import(&mut baseline, scan).await.unwrap();
    assert_eq!(clashes(&imported.returned.conflicts), "/db BothChanged");
    assert_eq!(view(&ws).await, tree(&[("db", &new["db"])]));

    ws.resolve(&[path("db")], Resolution::Theirs).await.unwrap();
    assert_eq!(view(&ws).await, tree(&[("db", &old["db"]), ("db-journal", "hot")]));
}

/// Stands for a mount that holds no unwritten data.
struct Mount;

#[async_trait]
impl KernelCache for Mount {
    async fn flush_all(&self) -> io::Result<()> {
        Ok(())
    }

    async fn revalidate(&self, _: Vec<WorkspacePath>) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_database_is_open_in_a_mount_for_as_long_as_it_has_its_shm_file() {
    let [old, new] = ["old", "new"].map(database);
    let scene = Scene::new(&[("db", &old["db"])]).await;
    let ws = &scene.ws;
    ws.set_kernel_cache(Some(Arc::new(Mount)));
    ws.write("db-shm", "index").await.unwrap();
    scene.host.write("db", &new["db"]);
    let refusal = ws.refresh(&RefreshOptions::default()).await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.path()), (ErrorKind::Busy, Some(&path("db"))));
    assert_eq!(view(ws).await["db"], old["db"]);

    ws.remove("db-shm", false).await.unwrap();
    ws.refresh(&RefreshOptions::default()).await.unwrap();
    assert_eq!(view(ws).await, tree(&[("db", &new["db"])]));
}
