//! The user goes on editing the folder under a workspace.

use std::{fs, path::PathBuf};

use sandfs_core::{ErrorKind, NewMapping, Pinning, Store, Workspace};
use sandfs_sources::Opener;
use tempfile::TempDir;

use crate::{changes, folder, kind, names, noise, sim_disk::SimDisk, write_at};

struct Host {
    dir: TempDir,
    disk: SimDisk,
    store: Store,
    workspace: Workspace,
}

impl Host {
    /// Makes a workspace over a folder with the one file `f`.
    async fn with(content: impl AsRef<[u8]>, pinning: Pinning) -> Self {
        let dir = TempDir::new().unwrap();
        let disk = SimDisk::default();
        fs::write(dir.path().join("f"), content).unwrap();
        let mapping = NewMapping { pinning, ..NewMapping::new("/", folder(&dir)).unwrap() };
        let store = disk.store(Opener::default()).unwrap();
        let workspace = store.create("w", vec![mapping]).await.unwrap();
        workspace.list("/").await.unwrap();
        Self { dir, disk, store, workspace }
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("f")
    }

    /// Returns the bytes of content in the store.
    fn stored(&self) -> usize {
        let files = self.disk.files().into_iter();
        files.filter(|(name, _)| name.starts_with("data-")).map(|(_, bytes)| bytes.len()).sum()
    }

    async fn restarted(&self) -> Workspace {
        self.store.gc().await.unwrap();
        self.disk.after_kill().store(Opener::default()).unwrap().workspace("w").await.unwrap()
    }
}

#[tokio::test]
async fn an_untouched_file_follows_the_host_and_reading_stores_nothing() {
    let host = Host::with("short", Pinning::OnWrite).await;
    let workspace = &host.workspace;
    let before = host.workspace.stat("f").await.unwrap();
    assert_eq!(workspace.read("f").await.unwrap(), "short");
    fs::write(host.file(), "a longer text").unwrap();
    fs::write(host.dir.path().join("later"), "").unwrap();

    let (bytes, after) = workspace.nodes().read(before.ino, 0, 100).await.unwrap();
    assert_eq!((&bytes[..], after.size), (&b"a longer text"[..], 13));
    assert!(after.version != before.version && after.revision != before.revision);
    fs::write(host.file(), "cut").unwrap();
    assert_eq!(workspace.stat("f").await.unwrap().size, 3);
    assert_eq!(names(workspace, "/").await, ["f"]);
    assert_eq!((changes(workspace).await.len(), host.stored()), (0, 0));
}

#[tokio::test]
async fn a_file_that_left_the_host_is_an_error_to_read_but_can_be_replaced() {
    let host = Host::with("base", Pinning::OnWrite).await;
    fs::remove_file(host.file()).unwrap();
    assert_eq!(kind(host.workspace.read("f").await), ErrorKind::SourceChanged);
    assert_eq!(kind(write_at(&host.workspace, "f", 1, b"x").await), ErrorKind::SourceChanged);
    host.workspace.write("f", "mine").await.unwrap();
    assert_eq!(changes(&host.workspace).await, ["M /f"]);
}

#[tokio::test]
async fn a_written_copied_or_moved_file_no_longer_depends_on_the_host() {
    for (how, expected) in [("write", "Base"), ("copy", "base"), ("move", "base")] {
        let host = Host::with("base", Pinning::OnWrite).await;
        let path = if how == "write" { "f" } else { "g" };
        match how {
            "write" => write_at(&host.workspace, "f", 0, b"B").await.unwrap(),
            "copy" => host.workspace.copy("f", "g").await.unwrap(),
            _ => host.workspace.rename("f", "g").await.unwrap(),
        }
        fs::write(host.file(), "the user's edit").unwrap();
        assert_eq!(host.restarted().await.read(path).await.unwrap(), expected, "{how}");
    }
}

#[tokio::test]
async fn forks_share_one_pin_and_rows_then_cost_their_own_pages() {
    let mut content = noise(1, 6 << 20);
    let host = Host::with(&content, Pinning::OnWrite).await;
    let fork = host.workspace.fork().await.unwrap();
    write_at(&fork, "f", 0, b"fork").await.unwrap();
    let pinned = host.disk.state().bytes_written;
    let random = &mut fastrand::Rng::with_seed(1);
    assert!((6 << 20..7 << 20).contains(&pinned));

    for row in 0..200 {
        let at = random.usize(..1500) * 4096;
        let page = noise(row, 4096);
        write_at(&host.workspace, "f", at as u64, &page).await.unwrap();
        content[at..at + 4096].copy_from_slice(&page);
    }
    assert!(host.disk.state().bytes_written - pinned < 200 * (4096 + 256));
    fs::remove_file(host.file()).unwrap();
    host.store.delete(fork.id()).unwrap();
    assert!(host.restarted().await.read("f").await.unwrap() == content);
}

#[tokio::test]
async fn emptying_moving_or_deleting_a_large_file_pins_nothing() {
    let host = Host::with(noise(1, 2 << 20), Pinning::OnWrite).await;
    host.workspace.fork().await.unwrap().write("f", "").await.unwrap();
    host.workspace.fork().await.unwrap().remove("f", false).await.unwrap();
    host.workspace.rename("f", "g").await.unwrap();
    assert_eq!(host.stored(), 0);
    assert!(host.workspace.read("g").await.unwrap() == noise(1, 2 << 20));
}

#[tokio::test]
async fn the_pin_is_the_base_even_of_a_file_that_was_moved_before_it_was_written() {
    let content = noise(1, 2 << 20);
    let host = Host::with(&content, Pinning::OnWrite).await;
    host.workspace.rename("f", "g").await.unwrap();
    write_at(&host.workspace, "g", 0, &noise(2, 10_000)).await.unwrap();
    host.workspace.rename("g", "f").await.unwrap();
    fs::write(host.file(), "the user's edit").unwrap();

    let workspace = host.restarted().await;
    assert_eq!(changes(&workspace).await, ["M /f"]);
    workspace.write("f", &content).await.unwrap();
    assert_eq!(changes(&workspace).await, [""; 0]);
}

#[tokio::test]
async fn a_link_that_came_and_went_leaves_a_file_untouched() {
    let host = Host::with("base", Pinning::OnWrite).await;
    host.workspace.hard_link("f", "g").await.unwrap();
    host.workspace.remove("g", false).await.unwrap();
    fs::write(host.file(), "the user's edit").unwrap();
    assert_eq!(host.workspace.read("f").await.unwrap(), "the user's edit");
    assert_eq!(changes(&host.workspace).await, [""; 0]);
}

#[tokio::test]
async fn without_a_pin_lost_ranges_are_an_error_that_names_the_file() {
    let host = Host::with("0123456789", Pinning::Never).await;
    write_at(&host.workspace, "f", 2, b"ab").await.unwrap();
    assert_eq!(host.workspace.read("f").await.unwrap(), "01ab456789");
    assert!(host.stored() < 10);

    fs::write(host.file(), "ABCDEFGHIJ").unwrap();
    for workspace in [&host.workspace, &host.restarted().await] {
        let error = workspace.read("f").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SourceChanged);
        assert!(error.to_string().contains("/f changed in"), "{error}");
        assert_eq!(workspace.read_range("f", 2, 2).await.unwrap().0, "ab");
    }
}

#[tokio::test]
async fn a_pin_that_was_collected_is_taken_again() {
    let host = Host::with(noise(1, 50_000), Pinning::OnWrite).await;
    let fork = host.workspace.fork().await.unwrap();
    write_at(&fork, "f", 0, b"fork").await.unwrap();
    host.store.delete(fork.id()).unwrap();
    let workspace = host.restarted().await;
    assert_eq!(host.stored(), 0);
    write_at(&workspace, "f", 50_000, b"!").await.unwrap();
    assert!(workspace.read("f").await.unwrap() == [&noise(1, 50_000)[..], b"!"].concat());
}

#[tokio::test]
async fn a_large_pin_works_in_a_real_folder() {
    let dir = TempDir::new().unwrap();
    let home = TempDir::new().unwrap();
    let mut content = [noise(1, 1 << 20), vec![0; 3 << 20], noise(2, 777)].concat();
    fs::write(dir.path().join("f"), &content).unwrap();
    let store = Store::open(home.path().join("new/store"), Opener::default()).unwrap();
    let workspace = crate::create(&store, "w", folder(&dir)).await;
    write_at(&workspace, "f", 2 << 20, b"x").await.unwrap();
    content[2 << 20] = b'x';
    drop(dir);
    assert!(workspace.read("f").await.unwrap() == content);
}
