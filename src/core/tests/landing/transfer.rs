//! `pull`, `materialize` and `push`.

use sandfs_core::{ErrorKind, Progress, PullOptions, Strategy};

use crate::*;

async fn scene() -> Scene {
    let scene = Scene::new(&[("d/base", "1"), ("d/edit", "2")]).await;
    scene.ws.write("d/edit", "two").await.unwrap();
    chmod(&scene.ws, "d/edit", 0o750).await;
    scene.ws.symlink("base", "d/link").await.unwrap();
    scene.ws.mkdir("d/empty", false).await.unwrap();
    scene
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs modes and symlinks")]
async fn materializing_writes_the_view_with_its_modes_times_and_holes() {
    let scene = scene().await;
    let out = Folder::with(&[]);
    let options = PullOptions::default();
    scene.ws.write("sparse", "x").await.unwrap();
    scene
        .ws
        .set_attr("sparse", SetAttr { size: Some(8 << 20), ..Default::default() })
        .await
        .unwrap();
    let done = scene.ws.materialize(out.source(), &options).await.unwrap();
    assert!(out.tree() == view(&scene.ws).await);
    assert_eq!((done.files, options.progress.get()), (4, (done.bytes, (8 << 20) + 4)));
    let modified = |folder: &Folder| fs::metadata(folder.at("d/base")).unwrap().modified().unwrap();
    assert!(modified(&out) == modified(&scene.host));
    #[cfg(unix)]
    assert!(std::os::unix::fs::MetadataExt::blocks(&out.at("sparse").metadata().unwrap()) < 4096);

    let links = Folder::with(&[]);
    let options = PullOptions { strategy: Strategy::Symlink, ..options };
    scene.ws.materialize(links.source(), &options).await.unwrap();
    assert_eq!(
        fs::read_link(links.at("d/base")).unwrap(),
        scene.host.at("d/base").canonicalize().unwrap()
    );
    assert_eq!(links.tree()["d/edit"], "750 two");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs modes and symlinks")]
async fn pulling_overwrites_nothing_unless_it_is_told_to() {
    let scene = scene().await;
    let out = Folder::with(&[("x/edit", "mine"), ("x/base", "1"), ("x/other", "3")]);
    let before = out.stamps();
    let error = scene.ws.pull("d", out.source(), "x", &PullOptions::default()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Exists
            && error.to_string().contains("x/edit")
            && out.stamps() == before
    );
    scene
        .ws
        .pull("d", out.source(), "x", &PullOptions { overwrite: true, ..Default::default() })
        .await
        .unwrap();
    scene.ws.pull("d/edit", out.source(), "new/name", &PullOptions::default()).await.unwrap();
    let all = [
        ("x/edit", "750 two"),
        ("x/base", "1"),
        ("x/other", "3"),
        ("x/link", "-> base"),
        ("x/empty", "/"),
        ("new/name", "750 two"),
    ];
    assert_eq!(out.tree(), tree(&all));
}

#[tokio::test]
async fn pushing_copies_in_one_step_and_needs_the_folder_no_more() {
    let mut scene = scene().await;
    let progress = Progress::default();
    let from = Folder::with(&[("base", "new"), ("sub/run", "x"), ("nothing", "")]);
    let before = view(&scene.ws).await;
    from.chmod("sub/run", 0o755);
    from.write("big", vec![b'x'; 5 << 20]);
    let mut expected = before.clone();
    expected.extend(from.tree().into_iter().map(|(name, text)| (format!("d/{name}"), text)));
    let clash = scene.ws.push(from.source(), "d/edit", &progress).await;
    assert_eq!(clash.unwrap_err().kind(), ErrorKind::NotDir);
    assert_eq!(scene.ws.push(from.source(), "d", &progress).await.unwrap().files, 4);
    drop(from);
    scene.restart().await;
    assert!(view(&scene.ws).await == expected);
    scene.ws.undo(1).await.unwrap();
    assert_eq!(view(&scene.ws).await, before);
}
