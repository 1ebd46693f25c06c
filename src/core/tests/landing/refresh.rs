//! Refreshing from a folder that changes, and mapping and unmapping sources.

use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{ErrorKind, Name, SourceMeta, Timestamp, Version};
use sandfs_sources::{FolderWatch, MemorySource};

use crate::*;

#[tokio::test]
async fn a_refresh_reports_and_shows_the_folders_changes_in_one_workspace() {
    let files = [
        ("edit", "1"),
        ("gone/x", "2"),
        ("gone/unlisted/y", "3"),
        ("run", "4"),
        ("shape", "5"),
        ("still", "6"),
    ];
    let mut scene = Scene::new(&files).await;
    let host = &scene.host;
    let other = scene.ws.fork_as("other").await.unwrap();
    scene.ws.list("gone").await.unwrap();
    let numbers = (scene.ws.stat("edit").await.unwrap().ino, scene.ws.stat("still").await.unwrap());
    scene.ws.write("mine", "7").await.unwrap();
    host.write("edit", "one");
    host.write("new/deep/z", "8");
    host.chmod("run", 0o755);
    fs::remove_dir_all(host.at("gone")).unwrap();
    fs::remove_file(host.at("shape")).unwrap();
    host.write("shape/dir", "9");
    let report = "M edit, D gone/unlisted, D gone/x, A new/deep/z, M run, D shape, A shape/dir";
    assert_eq!(refresh(&scene.ws).await, report);
    assert_eq!(
        (scene.ws.stat("edit").await.unwrap().ino, scene.ws.stat("still").await.unwrap()),
        numbers
    );
    assert!(!other.exists("new").await.unwrap());
    scene.restart().await;
    let mut expected = scene.host.tree();
    expected.insert("mine".into(), "7".into());
    assert_eq!((view(&scene.ws).await, changes(&scene.ws).await), (expected, "A mine".into()));
    assert_eq!(refresh(&scene.ws).await, "");
    scene.ws.undo(1).await.unwrap();
    assert!(!scene.ws.exists("new").await.unwrap());
}

#[tokio::test]
async fn what_the_folder_gains_never_shows_as_deleted() {
    let scene = Scene::new(&[("deleted/x", "1"), ("moved/x", "2")]).await;
    let ws = &scene.ws;
    ws.remove("deleted", true).await.unwrap();
    ws.rename("moved", "there").await.unwrap();
    ws.list("there").await.unwrap();
    ws.write("both/deep/ours", "3").await.unwrap();
    ["deleted/new", "moved/new", "both/deep/theirs"]
        .into_iter()
        .for_each(|it| scene.host.write(it, "4"));
    refresh(ws).await;
    let all = [
        ("deleted/new", "4"),
        ("there/x", "2"),
        ("there/new", "4"),
        ("both/deep/ours", "3"),
        ("both/deep/theirs", "4"),
    ];
    assert_eq!(view(ws).await, tree(&all));
    scene.lands(&all).await;
}

#[tokio::test]
async fn a_file_that_both_changed_is_merged_unless_the_refresh_is_unattended() {
    let scene = Scene::new(&[("f", &lines(&[])), ("same", "1")]).await;
    scene.ws.write("f", lines(&[(1, "agent")])).await.unwrap();
    scene.ws.write("same", "2").await.unwrap();
    scene.host.write("f", lines(&[(100, "user")]));
    scene.host.write("same", "2");
    let steps = scene.ws.snapshots().unwrap();
    scene.ws.refresh(&RefreshOptions { unattended: true, ..Default::default() }).await.unwrap();
    assert_eq!(
        (text(&scene.ws, "f").await, scene.ws.snapshots().unwrap()),
        (lines(&[(1, "agent")]), steps)
    );
    refresh(&scene.ws).await;
    assert_eq!(
        (text(&scene.ws, "f").await, changes(&scene.ws).await),
        (lines(&[(1, "agent"), (100, "user")]), "M f".into())
    );
}

#[tokio::test]
async fn a_folder_that_is_gone_is_an_error_and_no_mass_deletion() {
    let scene = Scene::new(&[("f", "1")]).await;
    scene.ws.write("f", "2").await.unwrap();
    fs::remove_dir_all(scene.host.at("")).unwrap();
    let errors = [
        scene.ws.refresh(&Default::default()).await.err(),
        scene.ws.apply(&Default::default()).await.err(),
    ];
    assert!(errors.into_iter().all(|error| error.unwrap().to_string().contains("is gone")));
}

#[tokio::test]
async fn a_frozen_view_moves_only_when_it_is_refreshed() {
    let mut scene = Scene::pinning(&[("d/f", "1"), ("empty", "")], Pinning::Frozen).await;
    for round in ["2", "3"] {
        let seen = scene.host.tree();
        ["d/f", "empty", "new/g", &format!("d/{round}")]
            .into_iter()
            .for_each(|it| scene.host.write(it, round));
        scene.restart().await;
        assert_eq!(view(&scene.ws).await, seen);
        refresh(&scene.ws).await;
    }
    let seen = scene.host.tree();
    fs::remove_dir_all(scene.host.at("")).unwrap();
    assert_eq!(view(&scene.ws).await, seen);
}

/// One file whose description never changes, as under a program that has it mapped.
struct Sly(parking_lot::Mutex<Bytes>);

#[async_trait]
impl Source for Sly {
    fn label(&self) -> String {
        "sly".into()
    }

    fn is_mutable(&self) -> bool {
        true
    }

    async fn stat(&self, _: &WorkspacePath) -> io::Result<SourceMeta> {
        Ok(SourceMeta::file(3, Version(1), Timestamp(0)))
    }

    async fn list(&self, _: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        Err(io::ErrorKind::NotADirectory.into())
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        _: u64,
        _: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let bytes = self.0.lock().clone();
        Ok((bytes, self.stat(path).await?))
    }
}

#[tokio::test]
async fn verifying_finds_an_edit_that_kept_size_and_times() {
    let source = Arc::new(Sly(Bytes::from("old").into()));
    let ws = Workspace::new();
    ws.map_all(vec![NewMapping {
        at: path("f"),
        source: source.clone(),
        pinning: Pinning::OnWrite,
    }])
    .await
    .unwrap();
    let verify = async || {
        listed(
            &ws.refresh(&RefreshOptions { verify: true, ..Default::default() })
                .await
                .unwrap()
                .changes,
        )
    };
    assert_eq!(verify().await, "");
    for content in ["new", "two"] {
        let before = ws.stat("f").await.unwrap();
        *source.0.lock() = content.into();
        assert_eq!((refresh(&ws).await, verify().await), ("".into(), "M f".into()));
        let after = ws.stat("f").await.unwrap();
        assert!(after.version != before.version && after.mtime > before.mtime);
    }
}

#[tokio::test]
async fn a_watch_names_the_directory_of_an_event_and_rescans_now_and_then() {
    let scene = Scene::new(&[("d/f", "1")]).await;
    let mut watch = FolderWatch::default();
    view(&scene.ws).await;
    // On a slow machine a rescan can come first, so each kind of refresh is waited for.
    let mut kinds = std::collections::BTreeSet::new();
    for round in 0..100 {
        let options = watch.next_refresh();
        let found = scene.ws.refresh(&options).await.unwrap();
        watch.refreshed(&found);
        if round > 0 {
            kinds.insert(options.dirs);
        }
        if kinds.is_empty() || kinds.iter().all(Option::is_none) {
            scene.host.write(&format!("d/{round}"), "2");
        } else if kinds.len() == 2 {
            break;
        }
    }
    assert_eq!(Vec::from_iter(kinds), [None, Some(vec![path("d")])]);
    assert_eq!(view(&scene.ws).await, scene.host.tree());
}

#[tokio::test]
async fn unmapping_shows_what_was_covered_and_loses_no_change() {
    let scene = Scene::new(&[("d/covered", "1")]).await;
    let memory = || MemorySource::new([("m", "2")]).unwrap();
    let ws = &scene.ws;
    for at in ["d", "d/inner"] {
        ws.map(at, memory()).await.unwrap();
    }
    assert_eq!(
        (refresh(ws).await, view(ws).await),
        ("".into(), tree(&[("d/m", "2"), ("d/inner/m", "2")]))
    );
    ws.write("d/new", "3").await.unwrap();
    let kind = async |paths: &[&str]| {
        ws.unmap(&paths.iter().map(|it| path(it)).collect::<Vec<_>>()).await.err().map(|e| e.kind())
    };
    assert_eq!(kind(&["typo"]).await, Some(ErrorKind::NotFound));
    assert_eq!(kind(&["d"]).await, Some(ErrorKind::NotEmpty));
    assert_eq!(kind(&["d", "d/inner"]).await, Some(ErrorKind::Exists));
    ws.remove("d/new", false).await.unwrap();
    assert_eq!(kind(&["d", "d/inner"]).await, None);
    assert_eq!((view(ws).await, changes(ws).await), (tree(&[("d/covered", "1")]), "".into()));
    assert_eq!(kind(&["/"]).await, None);
    ws.map("a/b/c", memory()).await.unwrap();
    assert_eq!((kind(&["a/b/c"]).await, view(ws).await), (None, tree(&[])));
}

#[tokio::test]
async fn each_file_knows_its_original_through_moves_copies_and_edits() {
    let mut scene = Scene::new(&[("d/a", "1"), ("b", "2"), ("c", "3")]).await;
    let ws = &scene.ws;
    ws.rename("d", "e").await.unwrap();
    ws.copy("e/a", "copy").await.unwrap();
    ws.rename("b", "moved").await.unwrap();
    for name in ["moved", "tmp", "new"] {
        ws.write(name, "x").await.unwrap();
    }
    ws.rename("tmp", "c").await.unwrap();
    scene.restart().await;
    let top = FolderSource::open(scene.host.at("")).unwrap().root().display().to_string();
    let line = |it: &sandfs_core::Origin| {
        format!(
            "{} {}",
            it.path,
            String::from_utf8_lossy(&it.original).replace(&top, "").replace('\\', "/")
        )
    };
    let all: Vec<_> = scene.ws.origins(&[]).await.unwrap().iter().map(line).collect();
    assert_eq!(all, ["/c /c", "/copy /d/a", "/e/a /d/a", "/moved /b"]);
}
