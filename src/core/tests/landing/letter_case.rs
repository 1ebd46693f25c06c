//! Renames that change only letter case, on a disk that folds it as those of macOS and Windows do.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{Destination, DirCapabilities, Name, Progress, SourceMeta, TempFile, WriteOp};

use crate::*;

const FILES: [(&str, &str); 3] = [("Readme", "text"), ("Src/a", "a"), ("Src/deep/b", "b")];
const RENAMED: [(&str, &str); 3] = [("README", "text"), ("src/a", "edited"), ("src/deep/b", "b")];

/// A real folder that finds each name by any spelling.
struct Folding {
    folder: Arc<dyn Source>,
    /// The write operation at which this count reaches 0 fails.
    countdown: AtomicUsize,
}

impl Folding {
    async fn real(&self, path: &WorkspacePath) -> WorkspacePath {
        let mut real = WorkspacePath::root();
        for name in Vec::from_iter(path.ancestors().filter_map(|it| it.name())).iter().rev() {
            let listed = self.folder.list(&real).await.unwrap_or_default();
            let mut names = listed.iter().map(|(other, _)| other);
            let existing = names.find(|it| it.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
            real = real.join(existing.unwrap_or(name));
        }
        real
    }
}

#[async_trait]
impl Source for Folding {
    fn label(&self) -> String {
        self.folder.label()
    }

    fn is_mutable(&self) -> bool {
        true
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.folder.stat(&self.real(path).await).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.folder.list(&self.real(dir).await).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.folder.read(&self.real(path).await, offset, len).await
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }
}

#[async_trait]
impl Destination for Folding {
    async fn perform(&self, mut op: WriteOp) -> io::Result<()> {
        if self.countdown.fetch_sub(1, SeqCst) == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if let WriteOp::Install { path, .. }
        | WriteOp::Remove { path, .. }
        | WriteOp::MakeDir { path, .. }
        | WriteOp::RemoveDir { path }
        | WriteOp::SetMode { path, .. }
        | WriteOp::Discard { draft: TempFile { dir: path, .. } } = &mut op
        {
            *path = self.real(path).await;
        }
        self.folder.destination().unwrap().perform(op).await
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        let capabilities =
            self.folder.destination().unwrap().inspect(&self.real(dir).await).await?;
        Ok(DirCapabilities { folds_case: true, ..capabilities })
    }
}

/// Makes a workspace that has turned `FILES` into `RENAMED`.
async fn renamed(failing_deed: usize) -> (Folder, Workspace) {
    let host = Folder::with(&FILES);
    let ws = Workspace::new();
    ws.map("/", Folding { folder: host.source(), countdown: failing_deed.into() }).await.unwrap();
    assert_eq!(view(&ws).await, tree(&FILES));
    ws.rename("Readme", "README").await.unwrap();
    ws.rename("Src", "src").await.unwrap();
    ws.write("src/a", "edited").await.unwrap();
    (host, ws)
}

async fn assert_lands(host: &Folder, ws: &Workspace) {
    assert_eq!(clashes(&apply(ws).await.conflicts), "");
    assert_eq!(host.tree(), tree(&RENAMED));
    assert_eq!(view(ws).await, tree(&RENAMED));
    assert_eq!(changes(ws).await, "");
}

async fn assert_undoes(host: &Folder, ws: &Workspace) {
    assert_eq!(clashes(&ws.undo_apply(false, &Progress::default()).await.unwrap().conflicts), "");
    assert_eq!(host.tree(), tree(&FILES));
    assert_eq!(view(ws).await, tree(&RENAMED));
}

#[tokio::test]
async fn a_rename_in_case_is_applied_and_undone() {
    let (host, ws) = renamed(usize::MAX).await;
    assert_lands(&host, &ws).await;
    assert_eq!(refresh(&ws).await, "");
    assert_undoes(&host, &ws).await;
    assert_lands(&host, &ws).await;
}

#[tokio::test]
async fn an_interrupted_rename_in_case_can_be_finished_or_undone() {
    for undoes in [false, true] {
        for failing_deed in 0.. {
            let (host, ws) = renamed(failing_deed).await;
            if ws.apply(&ApplyOptions::default()).await.is_ok() {
                assert!(failing_deed > 10);
                break;
            }
            if undoes && ws.is_applying().unwrap() {
                assert_undoes(&host, &ws).await;
            }
            assert_lands(&host, &ws).await;
        }
    }
}

#[tokio::test]
async fn the_same_rename_by_the_user_deletes_nothing() {
    let host = Folder::with(&[("Readme", "text")]);
    let ws = Workspace::new();
    ws.map("/", Folding { folder: host.source(), countdown: usize::MAX.into() }).await.unwrap();
    ws.rename("Readme", "README").await.unwrap();
    fs::rename(host.at("Readme"), host.at("README")).unwrap();
    assert_eq!(clashes(&apply(&ws).await.conflicts), "");
    assert_eq!(host.tree(), tree(&[("README", "text")]));
}

#[tokio::test]
async fn what_the_user_has_under_the_old_name_is_a_conflict() {
    for (path, conflict) in [("Src/deep/own", "/src BadName"), ("Readme", "/README BothChanged")] {
        let (host, ws) = renamed(usize::MAX).await;
        ws.write("README", "the agent's").await.unwrap();
        host.write(path, "the user's");
        let before = host.stamps();
        let found = clashes(&apply(&ws).await.conflicts);
        assert_eq!(found, conflict);
        assert_eq!(host.stamps(), before);
    }
}
