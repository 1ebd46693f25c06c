//! What a mount's cache is told, and when.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{ErrorKind, Ino, KernelCache, Workspace, WorkspacePath, WriteOptions};

use crate::{changes, kind, memory, name, over};

/// Stands for a mount that holds unwritten bytes of the file `/d/f`.
struct Mount {
    workspace: Workspace,
    file: Ino,
    dirty: Mutex<Option<&'static str>>,
    calls: Mutex<Vec<String>>,
    is_broken: AtomicBool,
}

impl Mount {
    async fn new() -> Arc<Self> {
        let workspace = over(memory(&[("d/f", "base")])).await;
        workspace.symlink("d", "link").await.unwrap();
        let file = workspace.stat("d/f").await.unwrap().ino;

        let mount = Arc::new(Self {
            workspace,
            file,
            dirty: Mutex::default(),
            calls: Mutex::default(),
            is_broken: AtomicBool::new(false),
        });
        mount.workspace.set_kernel_cache(Some(mount.clone()));
        mount
    }

    /// Notes the call with the size that the file has at that instant.
    async fn answer(&self, call: String, flushes: bool) -> io::Result<()> {
        if self.is_broken.load(Relaxed) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let dirty = self.dirty.lock().take_if(|_| flushes);
        if let Some(text) = dirty {
            self.workspace.nodes().write(self.file, 0, text.as_bytes()).await.unwrap();
        }
        let size = self.workspace.nodes().attr(self.file).map_or(0, |attr| attr.size);
        self.calls.lock().push(format!("{call} at size {size}"));
        Ok(())
    }

    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock())
    }
}

#[async_trait]
impl KernelCache for Mount {
    async fn flush_all(&self) -> io::Result<()> {
        self.answer("flush".into(), true).await
    }

    async fn revalidate(&self, paths: Vec<WorkspacePath>) -> io::Result<()> {
        let flushes = paths.iter().any(|path| path.as_bytes() == b"/d/f");
        self.answer(format!("{paths:?}"), flushes).await
    }
}

#[tokio::test]
async fn a_write_by_path_comes_between_flush_and_revalidation() {
    let mount = Mount::new().await;
    *mount.dirty.lock() = Some("unwritten");
    let append = WriteOptions { append: true, ..WriteOptions::default() };
    mount.workspace.write_with("link/f", b"!", append).await.unwrap();
    assert_eq!(mount.calls(), ["[/d/f] at size 9", "[/d/f] at size 10"]);
    assert_eq!(mount.workspace.read("d/f").await.unwrap(), "unwritten!");
}

#[tokio::test]
async fn directories_are_revalidated_before_their_entries() {
    let mount = Mount::new().await;
    mount.workspace.write("d/new/g", "").await.unwrap();
    mount.workspace.rename("d/new/g", "g").await.unwrap();
    mount.workspace.remove("d/new", false).await.unwrap();
    let expected = ["[/d, /d/new, /d/new/g]", "[/, /d/new, /g]", "[/d]"];
    assert_eq!(mount.calls(), expected.map(|paths| format!("{paths} at size 4")));
}

#[tokio::test]
async fn whatever_reads_sees_what_the_mount_still_held() {
    let mount = Mount::new().await;
    let workspace = &mount.workspace;
    let hold = |text| *mount.dirty.lock() = Some(text);
    hold("1111");
    assert_eq!(changes(workspace).await, ["M /d/f", "A /link"]);
    hold("2222");
    assert_eq!(workspace.fork().await.unwrap().read("d/f").await.unwrap(), "2222");
    hold("3333");
    workspace.copy("d", "e").await.unwrap();
    assert_eq!(workspace.read("e/f").await.unwrap(), "3333");
    hold("44444");
    assert_eq!(workspace.stat("link/f").await.unwrap().size, 5);
}

#[tokio::test]
async fn the_mount_is_not_told_of_its_own_changes() {
    let mount = Mount::new().await;
    mount.workspace.nodes().write(mount.file, 0, b"x").await.unwrap();
    mount.workspace.nodes().unlink(Ino::ROOT, &name("link")).await.unwrap();
    assert_eq!(mount.calls(), [""; 0]);
}

#[tokio::test]
async fn a_failed_flush_stops_a_change_and_a_failed_revalidation_does_not() {
    let mount = Mount::new().await;
    mount.is_broken.store(true, Relaxed);
    assert_eq!(kind(mount.workspace.write("d/f", "new").await), ErrorKind::TimedOut);
    assert_eq!(kind(mount.workspace.fork().await), ErrorKind::TimedOut);
    mount.workspace.mkdir("new", false).await.unwrap();
    mount.workspace.set_kernel_cache(None);
    assert_eq!(changes(&mount.workspace).await, ["A /link", "A /new"]);
}
