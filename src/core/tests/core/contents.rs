//! Versions, ranges and limits.

use sandfs_core::{
    ErrorKind, Ino, Kind, MAX_DEPTH, MAX_FILE_SIZE, MAX_LINKS, MAX_NAME, MAX_TARGET, NewNode,
    NewNodeKind, SetAttr, SetTime, Timestamp, Workspace, WriteOptions,
};

use crate::{changes, kind, memory, name, names, over, probe::Probe, write_at};

#[tokio::test]
async fn a_version_names_one_content() {
    let workspace = over(memory(&[("f", "base")])).await;
    let version = async |workspace: &Workspace, path| workspace.stat(path).await.unwrap().version;
    let base = version(&workspace, "f").await;
    workspace.set_attr("f", SetAttr { mode: Some(0o600), ..<_>::default() }).await.unwrap();
    workspace.rename("f", "g").await.unwrap();
    assert_eq!(version(&workspace, "g").await, base);

    let fork = workspace.fork().await.unwrap();
    let ours = workspace.write("g", "ours").await.unwrap();
    let theirs = fork.write("g", "them").await.unwrap();
    assert!(ours != base && theirs != base && ours != theirs);
    assert_eq!(workspace.read_range("g", 1, 1).await.unwrap().1.version, ours);
    write_at(&workspace, "g", 0, b"O").await.unwrap();
    assert_ne!(version(&workspace, "g").await, ours);
}

#[tokio::test]
async fn a_write_that_expects_another_version_changes_nothing() {
    let source = Probe::mutable(memory(&[("f", "first")]));
    let workspace = over(source.clone()).await;
    let expected = workspace.read_range("f", 0, 9).await.unwrap().1.version;
    let expecting = |version| WriteOptions { expected_version: Some(version), ..<_>::default() };
    source.replace(memory(&[("f", "the user's edit")]));

    let refusal = kind(workspace.write_with("f", b"mine", expecting(expected)).await);
    let actual = workspace.stat("f").await.unwrap().version;
    assert_eq!(refusal, ErrorKind::VersionMismatch { expected, actual: Some(actual) });
    let refusal = kind(workspace.write_with("g", b"mine", expecting(expected)).await);
    assert_eq!(refusal, ErrorKind::VersionMismatch { expected, actual: None });
    assert_eq!(changes(&workspace).await, [""; 0]);

    workspace.write_with("f", b"mine", expecting(actual)).await.unwrap();
    assert!(workspace.write_with("f", b"again", expecting(actual)).await.is_err());
    assert_eq!(workspace.read("f").await.unwrap(), "mine");
}

#[tokio::test]
async fn the_source_is_asked_only_for_ranges_that_are_read_and_not_overwritten() {
    let source = Probe::fixed(memory(&[("f", "0123456789")]));
    let workspace = over(source.clone()).await;
    workspace.list("/").await.unwrap();
    source.calls();
    assert_eq!(workspace.read_range("f", 2, 3).await.unwrap().0, "234");
    assert_eq!(source.calls(), ["read /f 2+3"]);

    write_at(&workspace, "f", 4, b"ab").await.unwrap();
    workspace.copy("f", "g").await.unwrap();
    assert_eq!(source.calls(), [""; 0]);
    assert_eq!(workspace.read_range("g", 3, 5).await.unwrap().0, "3ab67");
    assert_eq!(source.calls(), ["read /f 3+1", "read /f 6+2"]);
    assert_eq!(workspace.read_range("f", 8, u64::MAX).await.unwrap().0, "89");
    assert_eq!(workspace.read_range("f", u64::MAX, u64::MAX).await.unwrap().0, "");
}

#[tokio::test]
async fn a_file_may_be_sparse_up_to_the_largest_size() {
    let workspace = Workspace::new();
    workspace.write("f", "").await.unwrap();
    write_at(&workspace, "f", MAX_FILE_SIZE - 1, b"x").await.unwrap();
    let (bytes, attr) = workspace.read_range("f", MAX_FILE_SIZE - 3, 10).await.unwrap();
    assert_eq!((&bytes[..], attr.size, attr.used), (&b"\0\0x"[..], MAX_FILE_SIZE, 1));
    assert_eq!(kind(workspace.read("f").await), ErrorKind::TooLarge);
    assert_eq!(kind(write_at(&workspace, "f", MAX_FILE_SIZE, b"x").await), ErrorKind::TooLarge);
    assert_eq!(kind(write_at(&workspace, "f", u64::MAX, b"xy").await), ErrorKind::TooLarge);
    let grow = SetAttr { size: Some(MAX_FILE_SIZE + 1), ..SetAttr::default() };
    assert_eq!(kind(workspace.set_attr("f", grow).await), ErrorKind::TooLarge);
}

#[tokio::test]
async fn names_and_targets_have_limits() {
    let workspace = Workspace::new();
    workspace.write([0xff; MAX_NAME], "").await.unwrap();
    assert_eq!(workspace.list("/").await.unwrap()[0].name.as_bytes(), [0xff; MAX_NAME]);
    assert_eq!(kind(workspace.write([b'n'; MAX_NAME + 1], "").await), ErrorKind::NameTooLong);
    workspace.symlink([b't'; MAX_TARGET], "long").await.unwrap();
    assert_eq!(kind(workspace.symlink([b't'; MAX_TARGET + 1], "l").await), ErrorKind::NameTooLong);
    assert_eq!(kind(workspace.symlink("", "l").await), ErrorKind::Invalid);
    assert_eq!(kind(workspace.read("../etc/passwd").await), ErrorKind::Invalid);
}

#[tokio::test]
async fn directories_nest_to_a_limit() {
    let workspace = Workspace::new();
    let deepest = "/d".repeat(MAX_DEPTH);
    workspace.write(format!("{deepest}/f"), "deep").await.unwrap();
    assert_eq!(kind(workspace.mkdir(format!("{deepest}/d"), false).await), ErrorKind::NameTooLong);
    assert_eq!(changes(&workspace).await, [format!("A {deepest}/f")]);
    workspace.remove("d", true).await.unwrap();
    assert_eq!(names(&workspace, "/").await, [""; 0]);
}

#[tokio::test]
async fn links_have_a_limit_in_which_held_names_count() {
    let workspace = over(memory(&[("f", "")])).await;
    let nodes = workspace.nodes();
    let ino = workspace.stat("f").await.unwrap().ino;
    let link = name("l");
    for number in 1..MAX_LINKS {
        nodes.link(ino, Ino::ROOT, &link).await.unwrap();
        nodes.hold(Ino::ROOT, &link, &name(&number.to_string())).await.unwrap();
    }
    assert_eq!(nodes.attr(ino).unwrap().links, MAX_LINKS);
    assert_eq!(kind(workspace.hard_link("f", "l").await), ErrorKind::TooManyLinks);
}

#[tokio::test]
async fn making_parents_does_not_replace_a_dangling_symlink() {
    let workspace = Workspace::new();
    workspace.symlink("nowhere", "link").await.unwrap();
    assert_eq!(kind(workspace.mkdir("link", true).await), ErrorKind::Exists);
    workspace.mkdir("nowhere/below", true).await.unwrap();
    workspace.mkdir("link", true).await.unwrap();
    assert_eq!(names(&workspace, "link").await, ["below"]);
}

#[tokio::test]
async fn only_a_repeat_of_an_exclusive_creation_succeeds() {
    let workspace = Workspace::new();
    let create = async |verifier| {
        let new = NewNode { verifier, ..NewNodeKind::Special(Kind::Fifo, (0, 0)).into() };
        workspace.nodes().create(Ino::ROOT, &name("f"), &new).await.map(|made| made.0)
    };
    let first = create(Some(7)).await.unwrap();
    assert_eq!(create(Some(7)).await.unwrap(), first);
    assert_eq!(kind(create(Some(8)).await), ErrorKind::Exists);
    assert_eq!(kind(create(None).await), ErrorKind::Exists);
}

#[tokio::test]
async fn times_move_with_each_change_and_can_guard_one() {
    let workspace = over(memory(&[("f", "base")])).await;
    let nodes = workspace.nodes();
    let ino = workspace.stat("f").await.unwrap().ino;
    let write = nodes.write(ino, 0, b"x").await.unwrap();
    assert!(write.after.mtime > write.before.mtime && write.after.ctime > write.before.ctime);

    let set = SetAttr { mtime: Some(SetTime::To(Timestamp(123))), ..SetAttr::default() };
    let outdated = nodes.set_attr(ino, set, Some(&|ctime| ctime == write.before.ctime)).await;
    assert_eq!(kind(outdated), ErrorKind::GuardFailed);
    let set = nodes.set_attr(ino, set, Some(&|ctime| ctime == write.after.ctime)).await.unwrap();
    assert!(set.after.mtime == Timestamp(123) && set.after.ctime > set.before.ctime);
}
