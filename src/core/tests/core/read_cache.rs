//! The cache of small files is never outdated, and never shows a file to a handle that may not see
//! it.

use sandfs_core::{ErrorKind, Globs, LogQuery, Policy, Workspace, WorkspacePath};

use crate::{folder, kind, memory, over};

fn at_hand(workspace: &Workspace, path: &str) -> bool {
    workspace.reread(&WorkspacePath::new(path).unwrap()).is_some()
}

#[tokio::test]
async fn every_change_shows_in_the_next_read() {
    let workspace = over(memory(&[("a", "A"), ("b", "B")])).await;
    workspace.symlink("a", "link").await.unwrap();
    assert_eq!(workspace.read("link").await.unwrap(), "A");
    assert!(at_hand(&workspace, "link"));
    workspace.rename("b", "a").await.unwrap();
    assert_eq!(workspace.read("link").await.unwrap(), "B");
    // So many states that the allocator would give an address out again.
    for round in (0..2000).map(|number| number.to_string()) {
        workspace.write("a", &round).await.unwrap();
        assert_eq!(workspace.read("link").await.unwrap(), round);
    }
    workspace.remove("a", false).await.unwrap();
    assert_eq!(kind(workspace.read("link").await), ErrorKind::NotFound);
}

#[tokio::test]
async fn forks_share_cached_files_until_they_write() {
    let parent = over(memory(&[("f", "base")])).await;
    let one = parent.fork().await.unwrap();
    let two = parent.fork().await.unwrap();
    one.read("f").await.unwrap();
    assert!(at_hand(&two, "f"));
    one.write("f", "one").await.unwrap();
    parent.write("f", "later").await.unwrap();
    let three = parent.fork().await.unwrap();
    for (fork, text) in [(one, "one"), (two, "base"), (three, "later")] {
        assert_eq!(fork.read("f").await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_host_file_is_looked_at_each_time() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("f"), "old").unwrap();
    let workspace = over(folder(&dir)).await;
    assert_eq!(workspace.read("f").await.unwrap(), "old");
    std::fs::write(dir.path().join("f"), "newer").unwrap();
    assert_eq!(workspace.read("f").await.unwrap(), "newer");
}

#[tokio::test]
async fn cached_reads_obey_policies_and_are_logged() {
    let parent = over(memory(&[(".env", "secret")])).await;
    let one = parent.fork().await.unwrap();
    let two = parent.fork().await.unwrap();
    one.read(".env").await.unwrap();
    let hiding = Globs { hide: vec![".env".into()], ..Globs::default() };
    let guest = one.for_guest(Policy::new(hiding.clone()).unwrap());
    assert_eq!(kind(guest.read(".env").await), ErrorKind::NotFound);
    one.set_policy(hiding).await.unwrap();
    assert_eq!(kind(one.read(".env").await), ErrorKind::NotFound);

    assert!(at_hand(&two, ".env"));
    let log = two.log(LogQuery { reads: true, limit: None }).await.unwrap();
    let reads = log.entries.iter().flat_map(|entry| &entry.reads);
    assert_eq!(Vec::from_iter(reads.map(ToString::to_string)), ["/.env"]);
}
