//! Merging one workspace into another.

use sandfs_core::{ErrorKind, Merged, Resolution, Scope};
use sandfs_sources::MemorySource;

use crate::*;

async fn merge(ours: &Workspace, theirs: &Workspace) -> Merged {
    ours.merge(theirs, Scope::Reviewable).await.unwrap()
}

async fn forks(scene: &Scene) -> (Workspace, Workspace) {
    (scene.ws.fork_as("a").await.unwrap(), scene.ws.fork_as("b").await.unwrap())
}

#[tokio::test]
#[cfg_attr(windows, ignore = "Windows has no modes")]
async fn distant_edits_and_modes_are_both_kept_in_one_step() {
    let scene = Scene::new(&[("f", &lines(&[])), ("gone", "1")]).await;
    let (a, b) = forks(&scene).await;
    a.write("f", lines(&[(1, "a")])).await.unwrap();
    chmod(&a, "f", 0o755).await;
    b.write("f", lines(&[(100, "b")])).await.unwrap();
    b.remove("gone", false).await.unwrap();
    b.write("d/new", "2").await.unwrap();
    let ours = view(&a).await;
    let theirs = view(&b).await;
    let number = a.stat("f").await.unwrap().ino;
    let merged = merge(&a, &b).await;
    assert_eq!(
        (listed(&merged.changes.changes), merged.merged),
        ("A d/new, M f, D gone".into(), vec![path("f")])
    );
    let both = tree(&[("f", &format!("755 {}", lines(&[(1, "a"), (100, "b")]))), ("d/new", "2")]);
    assert_eq!((view(&a).await, view(&b).await), (both.clone(), theirs));
    assert_eq!(a.stat("f").await.unwrap().ino, number);
    a.undo(1).await.unwrap();
    assert_eq!(view(&a).await, ours);
    merge(&a, &b).await;
    apply(&a).await;
    assert_eq!(scene.host.tree(), both);
}

#[tokio::test]
async fn a_second_merge_brings_only_what_is_new() {
    for is_saved in [true, false] {
        let mut scene = Scene::new(&[("f", &lines(&[]))]).await;
        if !is_saved {
            scene.ws = Workspace::new();
            scene.ws.write("f", lines(&[])).await.unwrap();
        }
        let mut a = scene.ws.fork_as("a").await.unwrap();
        a.write("f", lines(&[(1, "first")])).await.unwrap();
        a.write("unwanted", "x").await.unwrap();
        merge(&scene.ws, &a).await;
        assert_eq!(listed(&merge(&scene.ws, &a).await.changes.changes), "");
        scene.ws.remove("unwanted", false).await.unwrap();
        a.write("f", lines(&[(1, "second")])).await.unwrap();
        if is_saved {
            scene.restart().await;
            a = scene.store.workspace("a").await.unwrap();
        }
        assert_eq!(clashes(&merge(&scene.ws, &a).await.conflicts), "");
        assert_eq!(view(&scene.ws).await, tree(&[("f", &lines(&[(1, "second")]))]));
        assert_eq!(listed(&merge(&a, &scene.ws).await.changes.changes), "D unwanted");
    }
}

#[tokio::test]
async fn siblings_merge_from_their_parents_state_after_it_is_deleted() {
    let scene = Scene::new(&[]).await;
    scene.ws.write("f", lines(&[])).await.unwrap();
    let (a, b) = forks(&scene).await;
    a.write("f", lines(&[(1, "a")])).await.unwrap();
    b.write("f", lines(&[(100, "b")])).await.unwrap();
    scene.store.delete(scene.ws.id()).unwrap();
    for fork in [&a, &b] {
        fork.forget_steps().await.unwrap();
    }
    scene.store.gc().await.unwrap();
    assert_eq!(clashes(&merge(&a, &b).await.conflicts), "");
    assert_eq!(text(&a, "f").await, lines(&[(1, "a"), (100, "b")]));
}

#[tokio::test]
async fn a_rename_and_an_edit_meet_in_either_direction() {
    for flip in [false, true] {
        let scene = Scene::new(&[("f", &lines(&[])), ("d/g", "1")]).await;
        let (a, b) = forks(&scene).await;
        a.rename("f", "moved").await.unwrap();
        a.write("moved", lines(&[(1, "a")])).await.unwrap();
        a.rename("d", "e").await.unwrap();
        b.write("f", lines(&[(100, "b")])).await.unwrap();
        b.write("d/g", "2").await.unwrap();
        b.write("d/new", "3").await.unwrap();
        let (ours, theirs, new) = if flip { (b, a, "d/new") } else { (a, b, "e/new") };
        assert_eq!(clashes(&merge(&ours, &theirs).await.conflicts), "");
        let expected =
            tree(&[("moved", &lines(&[(1, "a"), (100, "b")])), ("e/g", "2"), (new, "3")]);
        assert_eq!(view(&ours).await, expected);
        apply(&ours).await;
        assert_eq!(scene.host.tree(), expected);
    }
}

#[tokio::test]
async fn conflicts_are_saved_with_both_sides() {
    let files = [
        ("bin", "\x001"),
        ("dir/x", "1"),
        ("ours", "2"),
        ("text", "a\nb\n"),
        ("theirs", "3"),
        ("two", "4"),
    ];
    let mut scene = Scene::new(&files).await;
    let ws = scene.ws.clone();
    let b = scene.ws.fork_as("b").await.unwrap();
    for (side, word, other) in [(&ws, "ours", "theirs"), (&b, "theirs", "ours")] {
        side.write("bin", format!("\0{word}")).await.unwrap();
        side.write("text", format!("a\n{word}")).await.unwrap();
        side.write(word, "edited").await.unwrap();
        side.remove(other, false).await.unwrap();
        side.rename("two", format!("two-{word}")).await.unwrap();
    }
    ws.write("shape", "file").await.unwrap();
    b.write("shape/x", "dir").await.unwrap();
    ws.write("dir/new", "5").await.unwrap();
    b.remove("dir", true).await.unwrap();
    b.write("dir", "file").await.unwrap();
    let mut ours = view(&ws).await;
    let theirs = view(&b).await;
    let all = "/bin BothChanged, /dir FileAndDirectory, /ours DeletedThere, /shape FileAndDirectory, \
               /text BothChanged, /theirs DeletedHere, /two-theirs BothMoved";
    assert_eq!(clashes(&merge(&ws, &b).await.conflicts), all);
    scene.store.delete(b.id()).unwrap();
    scene.restart().await;

    let ws = &scene.ws;
    assert_eq!(clashes(&ws.conflicts().unwrap()), all);
    assert_eq!(text(ws, "text").await, "a\n<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n");
    scene.refuses(all).await;
    assert_eq!(
        ws.resolve(&[path("text")], Resolution::Done).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        ws.resolve(&[path("typo")], Resolution::Ours).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    ws.resolve(&[path("/")], Resolution::Theirs).await.unwrap();
    assert_eq!((view(ws).await, ws.conflicts().unwrap()), (theirs, vec![]));
    ws.undo(1).await.unwrap();
    ws.resolve(&[path("/")], Resolution::Ours).await.unwrap();
    ours.remove("dir/x");
    assert_eq!(view(ws).await, ours);
}

#[tokio::test]
async fn an_open_conflict_holds_up_only_a_merge_that_touches_it() {
    let scene = Scene::new(&[("f", "0\n")]).await;
    let (a, b) = forks(&scene).await;
    let c = scene.ws.fork().await.unwrap();
    for (side, text) in [(&scene.ws, "ws\n"), (&a, "a\n"), (&b, "b\n")] {
        side.write("f", text).await.unwrap();
    }
    c.write("other", "c").await.unwrap();
    merge(&scene.ws, &a).await;
    assert!(merge(&scene.ws, &b).await.is_blocked && !merge(&scene.ws, &c).await.is_blocked);
    assert_eq!(c.merge(&scene.ws, Scope::Reviewable).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn the_users_edit_between_two_forks_writes_is_not_taken_back() {
    let scene = Scene::new(&[("f", &lines(&[]))]).await;
    let a = scene.ws.fork().await.unwrap();
    a.write("f", lines(&[(1, "a")])).await.unwrap();
    scene.host.write("f", lines(&[(100, "user")]));
    merge(&scene.ws, &a).await;
    scene.lands(&[("f", &lines(&[(1, "a"), (100, "user")]))]).await;
}

#[tokio::test]
async fn unmapping_in_a_fork_deletes_nothing_and_ignored_files_stay_out() {
    let scene = Scene::new(&[(".gitignore", "*.log\n")]).await;
    scene.ws.map("data", MemorySource::new([("x", "1")]).unwrap()).await.unwrap();
    let a = scene.ws.fork().await.unwrap();
    a.unmap(&[path("data")]).await.unwrap();
    a.map("more", MemorySource::new([("y", "2")]).unwrap()).await.unwrap();
    for name in ["new", "x.log", ".git/index"] {
        a.write(name, "3").await.unwrap();
    }
    let found = merge(&scene.ws, &a).await.changes;
    assert_eq!((listed(&found.changes), found.ignored, found.in_git), ("A new".into(), 1, 1));
    let again = scene.ws.merge(&a, Scope::WithIgnored).await.unwrap();
    assert_eq!(listed(&again.changes.changes), "A x.log");
}

#[tokio::test]
async fn what_the_other_side_only_refreshed_is_no_change_to_apply() {
    let scene = Scene::new(&[("f", "1"), ("g", "2")]).await;
    let a = scene.ws.fork().await.unwrap();
    a.write("g", "a").await.unwrap();
    fs::rename(scene.host.at("f"), scene.host.at("away")).unwrap();
    refresh(&a).await;
    fs::rename(scene.host.at("away"), scene.host.at("f")).unwrap();
    let merged = merge(&scene.ws, &a).await;
    assert_eq!((listed(&merged.changes.changes), merged.from_sources), ("M g".into(), 2));
    scene.lands(&[("f", "1"), ("g", "a")]).await;
}

#[tokio::test]
async fn workspaces_that_share_only_their_folder_merge_too() {
    for is_one_store in [true, false] {
        let scene =
            Scene::new(&[("f", &lines(&[])), ("big", &"x".repeat(2 << 20)), ("d/x", "1")]).await;
        let other = if is_one_store {
            scene.store.create("other", vec![]).await.unwrap()
        } else {
            Workspace::new()
        };
        other.map("/", FolderSource::open(scene.host.at("")).unwrap()).await.unwrap();
        other.write("f", lines(&[(1, "other")])).await.unwrap();
        other.remove("big", false).await.unwrap();
        other.rename("d", "e").await.unwrap();
        scene.ws.write("f", lines(&[(100, "ws")])).await.unwrap();
        assert_eq!(clashes(&merge(&scene.ws, &other).await.conflicts), "");
        scene.lands(&[("f", &lines(&[(1, "other"), (100, "ws")])), ("e/x", "1")]).await;
    }
}

#[tokio::test]
async fn line_ends_and_foreign_bytes_come_through_as_they_are() {
    let ws = Workspace::new();
    ws.write("f", b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\nd\ne").await.unwrap();
    let other = ws.fork().await.unwrap();
    ws.write("f", b"\xef\xbb\xbfA\r\nb\r\n\xe9\r\nd\ne").await.unwrap();
    other.write("f", b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\nd\nE").await.unwrap();
    merge(&ws, &other).await;
    assert_eq!(&ws.read("f").await.unwrap()[..], b"\xef\xbb\xbfA\r\nb\r\n\xe9\r\nd\nE");
}
