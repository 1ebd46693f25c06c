//! A source for a folder inside one of the daemon's own mounts.
//!
//! A child process reads and writes the folder, because the serving process must not make calls on
//! its own mounts. See [`helper`](super::helper).

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{
    Destination, DirCapabilities, Name, Source, SourceMeta, SourceSpec, WorkspacePath, WriteOp,
};
use sandfs_sources::FolderSource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{io::AsyncWriteExt, process::Child, sync::Mutex};

use crate::platform::{Home, frame, quote_path, runtime, sandfs_command};

/// The kinds of I/O error that a workspace distinguishes.
const KINDS: [io::ErrorKind; 6] = {
    use io::ErrorKind::*;
    [NotFound, NotADirectory, IsADirectory, PermissionDenied, AlreadyExists, DirectoryNotEmpty]
};

/// A call of a [`Source`] or [`Destination`] method, as it is sent to the child process.
#[derive(Serialize, Deserialize)]
enum FolderRequest {
    Stat(WorkspacePath),
    List(WorkspacePath),
    Read(WorkspacePath, u64, usize),
    Inspect(WorkspacePath),
    Perform(WriteOp),
    IsDatabaseOpen(WorkspacePath),
    Sibling(String),
}

/// The result of a [`FolderRequest`]. An error is its index in [`KINDS`] and its text.
type Reply<T> = Result<T, (Option<usize>, String)>;

fn send_reply<T: Serialize>(outcome: io::Result<T>) -> io::Result<()> {
    let describe = |e: io::Error| (KINDS.iter().position(|kind| *kind == e.kind()), e.to_string());
    frame::send(&mut io::stdout().lock(), &outcome.map_err(describe))
}

/// Runs `sandfs daemon folder`, which handles requests until the serving process closes stdin.
pub(crate) fn run(path: &Path) -> sandfs_core::Result<()> {
    let folder = FolderSource::open(path);
    runtime(tokio::runtime::Builder::new_current_thread())?.block_on(async {
        while let Ok(request) = frame::receive(&mut io::stdin().lock()) {
            let _ = match (&folder, request) {
                (Err(error), _) => send_reply::<()>(Err(io::Error::other(error.clone()))),
                (Ok(folder), FolderRequest::Stat(path)) => send_reply(folder.stat(&path).await),
                (Ok(folder), FolderRequest::List(dir)) => send_reply(folder.list(&dir).await),
                (Ok(folder), FolderRequest::Read(path, at, len)) => {
                    send_reply(folder.read(&path, at, len).await)
                }
                (Ok(folder), FolderRequest::Inspect(dir)) => send_reply(folder.inspect(&dir).await),
                (Ok(folder), FolderRequest::Perform(op)) => send_reply(folder.perform(op).await),
                (Ok(folder), FolderRequest::Sibling(suffix)) => {
                    let sibling = folder.sibling(&suffix).await;
                    send_reply(sibling.map(|it| it.map(|it| it.address(&WorkspacePath::root()))))
                }
                (Ok(folder), FolderRequest::IsDatabaseOpen(path)) => {
                    send_reply(folder.is_database_open(&path).await)
                }
            };
        }
    });
    Ok(())
}

/// The serving process's side of the source.
pub(crate) struct MountedFolder {
    home: Home,
    path: PathBuf,
    /// The child process. A request takes it out until the reply has come, so that cancelling the
    /// request kills the process.
    child: Mutex<Option<Child>>,
}

impl MountedFolder {
    /// The kind in this source's [`SourceSpec`].
    pub const KIND: &str = "mounted folder";

    pub fn new(home: &Home, path: PathBuf) -> Self {
        Self { home: home.clone(), path, child: Mutex::default() }
    }

    fn start(&self) -> io::Result<Child> {
        let mut command =
            tokio::process::Command::from(sandfs_command(&self.home, &["daemon", "folder", "--"]));
        command.arg(&self.path).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.kill_on_drop(true).spawn()
    }

    async fn request<T: DeserializeOwned>(&self, request: FolderRequest) -> io::Result<T> {
        let mut slot = self.child.lock().await;
        let mut child = slot.take().map_or_else(|| self.start(), Ok)?;
        let (requests, replies) =
            child.stdin.as_mut().zip(child.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
        requests.write_all(&frame::encode(&request)?).await?;
        let reply: Reply<T> = frame::decode(&frame::receive_body(replies).await?)?;
        *slot = Some(child);
        reply.map_err(|(kind, text)| {
            io::Error::new(kind.map_or(io::ErrorKind::Other, |it| KINDS[it]), text)
        })
    }
}

#[async_trait]
impl Source for MountedFolder {
    fn label(&self) -> String {
        quote_path(&self.path)
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        [self.path.as_os_str().as_encoded_bytes(), path.as_bytes()].concat()
    }

    fn spec(&self) -> Option<SourceSpec> {
        let data = Bytes::copy_from_slice(self.path.as_os_str().as_encoded_bytes());
        Some(SourceSpec { kind: Self::KIND.into(), data })
    }

    fn is_mutable(&self) -> bool {
        true
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.request(FolderRequest::Stat(path.clone())).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.request(FolderRequest::List(dir.clone())).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.request(FolderRequest::Read(path.clone(), offset, len)).await
    }

    async fn sibling(&self, suffix: &str) -> io::Result<Option<Arc<dyn Source>>> {
        let address: Option<Vec<u8>> = self.request(FolderRequest::Sibling(suffix.into())).await?;
        let Some(address) = address else { return Ok(None) };
        let path = sandfs_core::os_str(&address).into_owned().into();
        Ok(Some(Arc::new(Self::new(&self.home, path))))
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }
}

#[async_trait]
impl Destination for MountedFolder {
    async fn perform(&self, op: WriteOp) -> io::Result<()> {
        self.request(FolderRequest::Perform(op)).await
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        self.request(FolderRequest::Inspect(dir.clone())).await
    }

    async fn is_database_open(&self, path: &WorkspacePath) -> io::Result<bool> {
        self.request(FolderRequest::IsDatabaseOpen(path.clone())).await
    }
}
