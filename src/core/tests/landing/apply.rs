//! `apply`, and taking it back.

#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::{fs, sync::Arc};

use sandfs_core::{ApplyOptions, ErrorKind, Pinning, Progress, Resolution, WriteOp};
use sandfs_sources::{FolderSource, MemorySource};

use crate::{wrapped::*, *};

async fn undo(scene: &Scene) -> Applied {
    scene.ws.undo_apply(false, &Progress::default()).await.unwrap()
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs modes and symlinks")]
async fn every_kind_of_change_is_applied_and_undone() {
    let files = [
        ("edit", "1"),
        ("gone", "2"),
        ("run", "3"),
        ("d/x", "4"),
        ("d/e/y", "5"),
        ("f", "6"),
        ("g/z", "7"),
    ];
    let mut scene = Scene::new(&files).await;
    let ws = &scene.ws;
    let before = scene.host.tree();
    ws.write("edit", "one").await.unwrap();
    ws.remove("gone", false).await.unwrap();
    chmod(ws, "run", 0o755).await;
    ws.rename("d", "moved").await.unwrap();
    ws.remove("f", false).await.unwrap();
    ws.write("f/now", "dir").await.unwrap();
    ws.remove("g", true).await.unwrap();
    ws.write("g", "file").await.unwrap();
    ws.symlink("../out", "link").await.unwrap();
    ws.mkdir("empty/deep", true).await.unwrap();
    let pending = changes(ws).await;
    let number = ws.stat("moved/e").await.unwrap().ino;

    let dry = ws.apply(&ApplyOptions { dry_run: true, ..Default::default() }).await.unwrap();
    assert_eq!(
        (listed(&dry.changes.changes), scene.host.tree()),
        (pending.clone(), before.clone())
    );
    let after = [
        ("edit", "one"),
        ("run", "755 3"),
        ("moved/x", "4"),
        ("moved/e/y", "5"),
        ("f/now", "dir"),
        ("g", "file"),
        ("link", "-> ../out"),
        ("empty/deep", "/"),
    ];
    assert_eq!(listed(&scene.lands(&after).await.changes.changes), pending);
    assert_eq!(scene.ws.stat("moved/e").await.unwrap().ino, number);

    scene.restart().await;
    assert_eq!(clashes(&undo(&scene).await.conflicts), "");
    assert_eq!(scene.host.tree(), before);
    assert_eq!(view(&scene.ws).await, tree(&after));
    let again = scene.ws.undo_apply(false, &Progress::default()).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    refresh(&scene.ws).await;
    assert_eq!(changes(&scene.ws).await, pending);
    scene.lands(&after).await;
}

#[tokio::test]
async fn distant_edits_of_both_sides_are_kept_again_and_again() {
    let scene = Scene::new(&[("f", &lines(&[]))]).await;
    scene.ws.write("f", lines(&[(1, "agent")])).await.unwrap();
    scene.host.write("f", lines(&[(100, "user")]));
    let applied = scene.lands(&[("f", &lines(&[(1, "agent"), (100, "user")]))]).await;
    assert_eq!(applied.merged, [path("f")]);

    scene.host.write("f", lines(&[(1, "agent"), (100, "again")]));
    refresh(&scene.ws).await;
    let read = text(&scene.ws, "f").await;
    scene.ws.write("f", read.replace("agent", "twice")).await.unwrap();
    scene.lands(&[("f", &lines(&[(1, "twice"), (100, "again")]))]).await;
    scene.host.write("f", lines(&[(1, "twice"), (50, "later"), (100, "again")]));
    undo(&scene).await;
    assert_eq!(scene.host.read("f"), lines(&[(1, "agent"), (50, "later"), (100, "again")]));
    scene.lands(&[("f", &lines(&[(1, "twice"), (50, "later"), (100, "again")]))]).await;
}

#[tokio::test]
async fn an_edit_that_an_apply_merged_is_not_erased_by_a_writer_that_never_saw_it() {
    let scene = Scene::new(&[("f", &lines(&[])), ("plain", "0")]).await;
    for word in ["first", "second"] {
        scene.ws.write("f", lines(&[(1, word)])).await.unwrap();
        scene.ws.write("plain", word).await.unwrap();
        if word == "first" {
            scene.host.write("f", lines(&[(100, "user")]));
            apply(&scene.ws).await;
        }
    }
    scene.refuses("/f StaleRead").await;
}

#[tokio::test]
async fn a_file_that_was_moved_into_git_stays_where_it_was() {
    let scene = Scene::new(&[(".git/HEAD", "main"), ("f", "1")]).await;
    scene.ws.rename("f", ".git/f").await.unwrap();
    assert_eq!((apply(&scene.ws).await.changes.in_git, scene.host.read("f")), (2, "1".into()));
}

#[tokio::test]
async fn a_conflict_touches_nothing_and_stays_until_it_is_resolved() {
    for (how, line) in
        [(Resolution::Ours, "agent"), (Resolution::Theirs, "user"), (Resolution::Done, "both")]
    {
        let mut scene = Scene::new(&[("f", &lines(&[]))]).await;
        scene.ws.write("f", lines(&[(5, "agent")])).await.unwrap();
        scene.ws.write("other", "new").await.unwrap();
        scene.host.write("f", lines(&[(5, "user")]));
        refresh(&scene.ws).await;
        scene.refuses("/f BothChanged").await;
        refresh(&scene.ws).await;
        scene.restart().await;
        scene.refuses("/f BothChanged").await;
        let folder = &scene.ws.mappings().unwrap()[0].label;
        let marked = format!("<<<<<<< ws\nagent\n=======\nuser\n>>>>>>> {folder}");
        assert_eq!(text(&scene.ws, "f").await, lines(&[(5, &marked)]));
        if how == Resolution::Done {
            scene.ws.write("f", lines(&[(5, "both")])).await.unwrap();
        }
        scene.ws.resolve(&[path("f")], how).await.unwrap();
        // Resolving overrides the edit that conflicted, and none made after it.
        scene.host.write("f", lines(&[(5, "user"), (90, "later")]));
        scene.lands(&[("f", &lines(&[(5, line), (90, "later")])), ("other", "new")]).await;
    }
}

#[tokio::test]
async fn a_write_of_what_was_read_before_the_users_edit_never_erases_it() {
    for how in [
        "in place",
        "by rename",
        "deleted",
        "watched",
        "refreshed",
        "pulled",
        "under a moved directory",
    ] {
        let scene = Scene::new(&[("d/f", &lines(&[]))]).await;
        let ws = &scene.ws;
        let copy = Folder::with(&[]);
        let stale = lines(&[(2, "agent")]);
        match how {
            "pulled" => _ = ws.pull("d/f", copy.source(), "f", &Default::default()).await.unwrap(),
            _ => _ = text(ws, "d/f").await,
        }
        if how == "under a moved directory" {
            ws.rename("d", "backup").await.unwrap();
        }
        scene.host.write("d/f", lines(&[(100, "user")]));
        if matches!(how, "watched" | "refreshed") {
            let options = RefreshOptions { unattended: how == "watched", ..Default::default() };
            ws.refresh(&options).await.unwrap();
        }
        match how {
            "by rename" => {
                ws.write("tmp", stale).await.map(drop).and(ws.rename("tmp", "d/f").await)
            }
            "deleted" => ws.remove("d/f", false).await,
            _ => ws.write("d/f", stale).await.map(drop),
        }
        .unwrap();
        assert_eq!(apply(ws).await.conflicts.len(), 1, "{how}");
        assert_eq!(scene.host.tree(), tree(&[("d/f", &lines(&[(100, "user")]))]), "{how}");
    }
}

#[tokio::test]
async fn each_mismatch_of_node_kinds_is_a_conflict() {
    let scene =
        Scene::new(&[("a", "1"), ("b", "2"), ("bin", "\x001"), ("d/x", "3"), ("m", "4")]).await;
    let ws = &scene.ws;
    let host = &scene.host;
    ws.write("a", "edited").await.unwrap();
    ws.remove("b", false).await.unwrap();
    ws.write("bin", "\x002").await.unwrap();
    ws.write("both", "ours").await.unwrap();
    ws.remove("d", true).await.unwrap();
    ws.write("d", "file").await.unwrap();
    ws.rename("m", "n").await.unwrap();
    ws.write("same", "same").await.unwrap();
    ["a", "m"].into_iter().for_each(|name| fs::remove_file(host.at(name)).unwrap());
    for (name, text) in
        [("b", "edited"), ("bin", "\x003"), ("both", "theirs"), ("d/new", "5"), ("same", "same")]
    {
        host.write(name, text);
    }
    let all = "/a DeletedThere, /b DeletedHere, /bin BothChanged, /both BothAdded, /d FileAndDirectory, /n DeletedThere";
    let ours = view(ws).await;
    let theirs = host.tree();
    scene.refuses(all).await;
    let other = ws.fork().await.unwrap();
    other.resolve(&[path("/")], Resolution::Theirs).await.unwrap();
    assert_eq!((view(&other).await, changes(&other).await), (theirs, "A same".into()));
    ws.resolve(&[path("/")], Resolution::Ours).await.unwrap();
    assert_eq!(clashes(&apply(ws).await.conflicts), "");
    assert_eq!(host.tree(), ours);
}

#[tokio::test]
async fn a_moved_file_takes_the_users_edit_along() {
    let scene = Scene::new(&[("f", &lines(&[])), ("d/g", "old")]).await;
    scene.ws.rename("f", "moved").await.unwrap();
    scene.ws.write("moved", lines(&[(1, "agent")])).await.unwrap();
    scene.ws.rename("d", "e").await.unwrap();
    scene.ws.list("e").await.unwrap();
    scene.host.write("f", lines(&[(100, "user")]));
    scene.host.write("d/g", "new");
    scene.lands(&[("moved", &lines(&[(1, "agent"), (100, "user")])), ("e/g", "new")]).await;
}

#[tokio::test]
async fn a_deleted_directory_keeps_what_the_user_added() {
    for is_made_again in [false, true] {
        let scene = Scene::new(&[("d/old", "1"), ("d/e/old", "2")]).await;
        scene.ws.remove("d", true).await.unwrap();
        if is_made_again {
            scene.ws.mkdir("d", false).await.unwrap();
        }
        scene.host.write("d/e/mine", "3");
        assert!(scene.lands(&[("d/e/mine", "3")]).await.kept.contains(&path("d/e")));
    }
}

#[tokio::test]
async fn other_forks_and_snapshots_keep_their_view_until_they_refresh() {
    let big = "x".repeat(5 << 20);
    for pinning in [Pinning::OnWrite, Pinning::Never] {
        let mut scene =
            Scene::pinning(&[("a", "1"), ("empty", ""), ("d/big", &big), ("run", "2")], pinning)
                .await;
        let before = scene.host.tree();
        scene.ws.fork_as("other").await.unwrap();
        scene.ws.snapshot(Some("start")).await.unwrap();
        scene.ws.write("a", "new").await.unwrap();
        scene.ws.write("empty", "full").await.unwrap();
        scene.ws.remove("d", true).await.unwrap();
        apply(&scene.ws).await;
        scene.ws.write("b", "later").await.unwrap();
        apply(&scene.ws).await;
        scene.restart().await;
        let other = scene.store.workspace("other").await.unwrap();
        assert!(
            view(&other).await == before
                && view(&scene.ws.at("start").await.unwrap()).await == before
        );
        assert_eq!(changes(&other).await, "");
        assert_eq!(refresh(&other).await, "M a, A b, D d/big, M empty");
        assert_eq!(view(&other).await, scene.host.tree());

        scene.ws.delete_snapshot("start").await.unwrap();
        for workspace in [&scene.ws, &other] {
            workspace.forget_steps().await.unwrap();
        }
        scene.store.delete(other.id()).unwrap();
        drop(other);
        assert!(scene.store.gc().await.unwrap().after < 1 << 20, "what nobody shows is freed");
    }
}

#[tokio::test]
async fn two_forks_apply_one_after_the_other() {
    let scene = Scene::new(&[("f", &lines(&[]))]).await;
    let early = scene.ws.fork().await.unwrap();
    let late = scene.ws.fork().await.unwrap();
    scene.ws.write("f", lines(&[(1, "a")])).await.unwrap();
    early.write("f", lines(&[(50, "b")])).await.unwrap();
    apply(&scene.ws).await;
    late.write("f", text(&late, "f").await.replace("100", "c")).await.unwrap();
    assert!(apply(&early).await.conflicts.is_empty() && apply(&late).await.conflicts.is_empty());
    assert_eq!(scene.host.read("f"), lines(&[(1, "a"), (50, "b"), (100, "c")]));
}

#[tokio::test]
async fn paths_and_ignore_rules_choose_and_git_is_never_written() {
    let scene =
        Scene::new(&[(".gitignore", "*.log\n.env\n"), (".git/HEAD", "main"), ("app/.env", "key")])
            .await;
    let ws = &scene.ws;
    for name in ["new/a", "new/b", "x.log", ".git/HEAD", "sub/.GIT/config"] {
        ws.write(name, "1").await.unwrap();
    }
    ws.rename("app", "service").await.unwrap();
    let only =
        ws.apply(&ApplyOptions { paths: vec![path("new/a")], ..Default::default() }).await.unwrap();
    assert_eq!(listed(&only.changes.changes), "A new/a");
    let rest = apply(ws).await.changes;
    assert_eq!((listed(&rest.changes), rest.ignored, rest.in_git), ("A new/b".into(), 3, 2));
    let all = ws.apply(&ApplyOptions { with_ignored: true, ..Default::default() }).await.unwrap();
    assert_eq!(listed(&all.changes.changes), "D app/.env, A service/.env, A x.log");
    assert_eq!(changes(ws).await, "M .git/HEAD, A sub/.GIT/config");
    assert!(scene.host.read(".git/HEAD") == "main" && !scene.host.at("sub").exists());
    let none = ws.apply(&ApplyOptions { paths: vec![path("typo")], ..Default::default() }).await;
    assert_eq!(none.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
#[cfg(unix)]
async fn no_symlink_on_the_host_is_followed() {
    let scene = Scene::new(&[("d/f", "1"), ("g", "2")]).await;
    let outside = Folder::with(&[("f", "1"), ("g", "2")]);
    for name in ["d/f", "d/new", "g"] {
        scene.ws.write(name, "agent").await.unwrap();
    }
    fs::remove_dir_all(scene.host.at("d")).unwrap();
    fs::remove_file(scene.host.at("g")).unwrap();
    symlink(outside.at(""), scene.host.at("d")).unwrap();
    symlink(outside.at("g"), scene.host.at("g")).unwrap();
    scene.refuses("/d FileAndDirectory, /d/f DeletedThere, /g BothChanged").await;
    scene.ws.resolve(&[path("/")], Resolution::Ours).await.unwrap();
    scene.lands(&[("d/f", "agent"), ("d/new", "agent"), ("g", "agent")]).await;
    assert_eq!(outside.tree(), tree(&[("f", "1"), ("g", "2")]));
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn modes_attributes_and_second_names_survive() {
    let scene = Scene::new(&[("run", "a\n"), ("touched", "t"), ("one", "1")]).await;
    let ws = &scene.ws;
    let host = &scene.host;
    host.chmod("run", 0o755);
    fs::hard_link(host.at("one"), host.at("two")).unwrap();
    let has_label =
        rustix::fs::setxattr(host.at("run"), "user.label", b"red", rustix::fs::XattrFlags::empty())
            .is_ok();
    ws.write_with("run", b"b\n", sandfs_core::WriteOptions { append: true, ..Default::default() })
        .await
        .unwrap();
    ws.set_attr(
        "touched",
        SetAttr { mtime: Some(sandfs_core::SetTime::Now), ..Default::default() },
    )
    .await
    .unwrap();
    for name in ["one", "two", "new"] {
        ws.write(name, name).await.unwrap();
    }
    ws.hard_link("new", "twin").await.unwrap();
    host.chmod("touched", 0o600);
    ws.stat("touched").await.unwrap();
    apply(ws).await;
    refresh(ws).await;
    let all = [
        ("run", "755 a\nb\n"),
        ("touched", "600 t"),
        ("one", "one"),
        ("two", "two"),
        ("new", "new"),
        ("twin", "new"),
    ];
    scene.lands(&all).await;
    assert_eq!(
        rustix::fs::getxattr(host.at("run"), "user.label", &mut [0u8; 8]).is_ok(),
        has_label
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "Windows has no modes")]
async fn another_users_program_does_not_become_set_uid_for_the_folders_owner() {
    let scene = Scene::new(&[]).await;
    for (name, owner) in
        [("own", None), ("other", Some(sandfs_core::Owner { uid: 4242, gid: 4242 }))]
    {
        scene.ws.write(name, "x").await.unwrap();
        scene
            .ws
            .set_attr(name, SetAttr { mode: Some(0o4755), owner, ..Default::default() })
            .await
            .unwrap();
    }
    scene.lands(&[("own", "4755 x"), ("other", "755 x")]).await;
}

#[tokio::test]
async fn an_apply_to_another_folder_merges_there_and_keeps_the_changes() {
    let scene = Scene::new(&[("f", &lines(&[])), ("gone", "1")]).await;
    scene.ws.write("f", lines(&[(1, "agent")])).await.unwrap();
    scene.ws.remove("gone", false).await.unwrap();
    let stamps = scene.host.stamps();
    let blank = Folder::with(&[]);
    let copy = Folder::with(&[("f", &lines(&[(100, "there")])), ("gone", "1")]);
    let before = copy.tree();
    for folder in [&blank, &copy] {
        scene
            .ws
            .apply(&ApplyOptions { to: Some(folder.source()), ..Default::default() })
            .await
            .unwrap();
    }
    assert_eq!(blank.tree(), tree(&[("f", &lines(&[(1, "agent")]))]));
    assert_eq!(copy.tree(), tree(&[("f", &lines(&[(1, "agent"), (100, "there")]))]));
    undo(&scene).await;
    assert_eq!((copy.tree(), scene.host.stamps()), (before, stamps));
    assert_eq!(changes(&scene.ws).await, "M f, D gone");
}

#[tokio::test]
async fn each_mapping_gets_its_own_changes_and_the_rest_has_nowhere_to_go() {
    let docs = Folder::with(&[("a", "1")]);
    let other = Folder::with(&[("one", "2"), ("near", "3")]);
    let ws = Workspace::new();
    ws.map("in/docs", FolderSource::open(docs.at("")).unwrap()).await.unwrap();
    ws.map("single", FolderSource::open(other.at("one")).unwrap()).await.unwrap();
    ws.map("fixed", MemorySource::new([("m", "4")]).unwrap()).await.unwrap();
    ws.write("in/docs/a", "one").await.unwrap();
    ws.write("single", "two").await.unwrap();
    for (name, kind) in [("in/loose", ErrorKind::Invalid), ("fixed/new", ErrorKind::NotPermitted)] {
        ws.write(name, "x").await.unwrap();
        let error = ws.apply(&ApplyOptions::default()).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.path(), docs.read("a")),
            (kind, Some(&path(name)), "1".into())
        );
        ws.remove(name, false).await.unwrap();
    }
    apply(&ws).await;
    assert_eq!(
        (docs.tree(), other.tree()),
        (tree(&[("a", "one")]), tree(&[("one", "two"), ("near", "3")]))
    );
    assert_eq!(changes(&ws).await, "");
    other.write("one", "user");
    assert_eq!(text(&ws, "single").await, "user");
}

#[tokio::test]
async fn names_that_the_disk_cannot_tell_apart_are_conflicts() {
    let host = Folder::with(&[("Readme", "1"), ("case", "2")]);
    let ws = Workspace::new();
    let mut folder = Wrapped::new(host.source(), |_| Then::Go);
    folder.is_windows = true;
    ws.map("/", folder).await.unwrap();
    for name in ["README", "new/a", "new/A", "con.txt", "fine"] {
        ws.write(name, "x").await.unwrap();
    }
    ws.rename("case", "CASE").await.unwrap();
    let before = host.stamps();
    let found = clashes(&apply(&ws).await.conflicts);
    assert_eq!(found, "/README BadName, /con.txt BadName, /new/A BadName, /new/a BadName");
    assert_eq!((host.stamps(), ws.conflicts().unwrap()), (before, vec![]));
}

#[tokio::test]
async fn an_edit_made_during_the_apply_is_not_overwritten() {
    for is_late in [false, true] {
        let host = Folder::with(&[("f", &lines(&[]))]);
        let ws = Workspace::new();
        let mut file = Some(host.at("f"));
        let meddle = move |op: &WriteOp| {
            if let Some(file) = file.take_if(|_| matches!(op, WriteOp::Install { .. }) == is_late) {
                fs::write(file, lines(&[(100, "user")])).unwrap();
            }
            Then::Go
        };
        ws.map("/", Wrapped::new(host.source(), meddle)).await.unwrap();
        ws.write("f", lines(&[(1, "agent")])).await.unwrap();
        assert_eq!(ws.apply(&ApplyOptions::default()).await.is_err(), is_late);
        apply(&ws).await;
        assert_eq!(host.tree(), tree(&[("f", &lines(&[(1, "agent"), (100, "user")]))]));
    }
}

#[tokio::test]
async fn an_apply_reads_only_the_changed_paths_of_a_folder() {
    let mut calls = Vec::new();
    for others in [10, 500] {
        let host = Folder::with(&[("d/f", "1")]);
        let ws = Workspace::new();
        (0..others).for_each(|i| host.write(&format!("d/{i}"), ""));
        let folder = Arc::new(Wrapped::new(host.source(), |_| Then::Go));
        ws.map_all(vec![NewMapping {
            at: path("/"),
            source: folder.clone(),
            pinning: Pinning::OnWrite,
        }])
        .await
        .unwrap();
        ws.write("d/f", "2").await.unwrap();
        *folder.calls.lock() = 0;
        apply(&ws).await;
        calls.push(*folder.calls.lock());
    }
    assert_eq!(calls[0], calls[1]);
}
