//! Policies, by path and by node, and what a guest's restore leaves alone.

use sandfs_core::{ErrorKind, Globs, Ino, Name, Policy, Progress, Protection};

use crate::*;

fn globs([read_only, append_only, hide, allow]: [&str; 4]) -> Globs {
    let list = |text: &str| text.split_whitespace().map(String::from).collect();
    Globs {
        read_only: list(read_only),
        append_only: list(append_only),
        hide: list(hide),
        allow: list(allow),
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: sandfs_core::Result<T>) {
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Policy);
}

const FILES: [(&str, &str); 6] = [
    ("a/x.lock", "L"),
    ("a/f", "f"),
    ("b/c/.env", "S"),
    ("b/g", "g"),
    ("logs/run", "1"),
    ("h", "h"),
];

#[tokio::test]
async fn no_sequence_of_operations_changes_what_is_protected_or_shows_what_is_hidden() {
    let paths = [
        "a", "a/x.lock", "a/f", "b", "b/c", "b/c/.env", "logs", "logs/run", "h", "n", "n/c", "a/n",
    ];
    for seed in 0..40 {
        let scene = Scene::new(&FILES).await;
        let mut random = fastrand::Rng::with_seed(seed);
        let ws = &scene.ws;
        ws.set_policy(globs(["*.lock", "/logs", ".env", ""])).await.unwrap();
        for _ in 0..150 {
            let [from, to] = [(); 2].map(|()| paths[random.usize(..paths.len())]);
            let _ = match random.u8(..8) {
                0 => ws.write(to, "new").await.map(drop),
                1 => ws.remove(to, true).await,
                2 => ws.rename(from, to).await,
                3 => ws.copy(from, to).await,
                4 => ws.hard_link(from, to).await,
                5 => ws.symlink(format!("/{from}"), to).await,
                6 => ws.set_attr(to, SetAttr { size: Some(0), ..SetAttr::default() }).await,
                _ => ws.mkdir(to, true).await,
            };
            assert!(ws.read(to).await.ok().is_none_or(|bytes| bytes != "S"), "seed {seed}");
        }
        ws.set_policy(Globs::default()).await.unwrap();
        for (path, text) in [FILES[0], FILES[2], FILES[4]] {
            assert_eq!(ws.read(path).await.unwrap(), text, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_policy_applies_to_earlier_hard_links_and_handles() {
    let scene = Scene::new(&FILES).await;
    let ws = &scene.ws;
    ws.hard_link("a/x.lock", "other").await.unwrap();
    let secret = ws.stat("b/c/.env").await.unwrap().ino;
    ws.set_policy(globs(["*.lock", "", ".env", ""])).await.unwrap();
    refused(ws.write("other", "x").await);
    assert_eq!(ws.protection("other").await.unwrap(), Some(Protection::ReadOnly));
    assert_eq!(ws.nodes().read(secret, 0, 9).await.unwrap_err().kind(), ErrorKind::Stale);
    refused(ws.nodes().write(secret, 0, b"x").await);
    refused(ws.push(Folder::with(&[("x.lock", "x")]).source(), "a", &Progress::default()).await);
}

#[tokio::test]
async fn an_append_only_file_takes_whole_pages_in_any_order_but_loses_no_byte() {
    let scene = Scene::new(&[("log", "abc")]).await;
    scene.ws.set_policy(globs(["", "log", "", ""])).await.unwrap();
    let ws = &scene.ws;
    let nodes = scene.ws.nodes();
    let ino = ws.stat("log").await.unwrap().ino;
    nodes.write(ino, 6, b"ghi").await.unwrap();
    nodes.write(ino, 0, b"abcdefg").await.unwrap();
    refused(nodes.write(ino, 2, b"Cdefghij").await);
    refused(nodes.set_attr(ino, SetAttr { size: Some(8), ..SetAttr::default() }, None).await);
    refused(nodes.unlink(Ino::ROOT, &Name::new("log").unwrap()).await);
    refused(ws.write("log", "abc").await);
    ws.write("log", "abcdefghij").await.unwrap();
    assert_eq!(ws.read("log").await.unwrap(), "abcdefghij");
}

#[tokio::test]
async fn only_allowed_paths_and_their_parents_show() {
    let scene = Scene::new(&FILES).await;
    let guest = scene.ws.for_guest(Policy::new(globs(["", "", "", "b/c /h"])).unwrap());
    assert_eq!(view(&guest).await, tree(&[("b/c/.env", "S"), ("h", "h")]));
    refused(guest.write("b/g", "x").await);
    refused(guest.remove("b", true).await);
    assert_eq!(view(&scene.ws).await, tree(&FILES));
}

#[tokio::test]
async fn a_guest_restores_all_but_what_is_protected_and_that_still_applies() {
    let scene = Scene::new(&FILES).await;
    let ws = &scene.ws;
    ws.snapshot(Some("start")).await.unwrap();
    for path in ["a/x.lock", "b/c/.env", "h", "new/y.lock", "new/z"] {
        ws.write(path, "later").await.unwrap();
    }
    ws.remove("logs/run", false).await.unwrap();
    let guest = ws.for_guest(Policy::new(globs(["*.lock", "logs/*", ".env", ""])).unwrap());
    let kept = guest.restore("start").await.unwrap().kept;
    assert_eq!(kept, ["a/x.lock", "logs/run", "new/y.lock"].map(path));
    assert_eq!(changes(ws).await, "M a/x.lock, M b/c/.env, D logs/run, A new/y.lock");
    assert!(ws.apply(&ApplyOptions::default()).await.unwrap().conflicts.is_empty());
    assert_eq!(scene.host.tree(), view(ws).await);

    ws.map("more", FolderSource::open(scene.host.at("a")).unwrap()).await.unwrap();
    refused(guest.undo(1).await);
}
