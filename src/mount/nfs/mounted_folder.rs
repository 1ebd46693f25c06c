//! A folder inside one of the daemon's own mounts, read and written by a process of its own.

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

use crate::platform::{Home, frame, own_command, runtime, shown};

/// The kinds of error that a workspace tells apart.
const KINDS: [io::ErrorKind; 6] = {
    use io::ErrorKind::*;
    [NotFound, NotADirectory, IsADirectory, PermissionDenied, AlreadyExists, DirectoryNotEmpty]
};

#[derive(Serialize, Deserialize)]
enum Call {
    Stat(WorkspacePath),
    List(WorkspacePath),
    Read(WorkspacePath, u64, usize),
    Inspect(WorkspacePath),
    Perform(WriteOp),
    IsDatabaseOpen(WorkspacePath),
    Sibling(String),
}

/// An error is its place in [`KINDS`], and its text.
type Answer<T> = Result<T, (Option<usize>, String)>;

fn answer<T: Serialize>(outcome: io::Result<T>) -> io::Result<()> {
    let describe = |e: io::Error| (KINDS.iter().position(|kind| *kind == e.kind()), e.to_string());
    frame::send(&mut io::stdout().lock(), &outcome.map_err(describe))
}

/// The process's own side. Ends when the serving process has no more use for it.
pub(crate) fn run(path: &Path) -> sandfs_core::Result<()> {
    let folder = FolderSource::open(path);
    runtime(tokio::runtime::Builder::new_current_thread())?.block_on(async {
        while let Ok(call) = frame::receive(&mut io::stdin().lock()) {
            let _ = match (&folder, call) {
                (Err(error), _) => answer::<()>(Err(io::Error::other(error.clone()))),
                (Ok(folder), Call::Stat(path)) => answer(folder.stat(&path).await),
                (Ok(folder), Call::List(dir)) => answer(folder.list(&dir).await),
                (Ok(folder), Call::Read(path, at, len)) => {
                    answer(folder.read(&path, at, len).await)
                }
                (Ok(folder), Call::Inspect(dir)) => answer(folder.inspect(&dir).await),
                (Ok(folder), Call::Perform(deed)) => answer(folder.perform(deed).await),
                (Ok(folder), Call::Sibling(suffix)) => {
                    let sibling = folder.sibling(&suffix).await;
                    answer(sibling.map(|it| it.map(|it| it.address(&WorkspacePath::root()))))
                }
                (Ok(folder), Call::IsDatabaseOpen(path)) => {
                    answer(folder.is_database_open(&path).await)
                }
            };
        }
    });
    Ok(())
}

pub(crate) struct MountedFolder {
    home: Home,
    path: PathBuf,
    /// Taken for the length of a call, so that one which is given up ends its process.
    child: Mutex<Option<Child>>,
}

impl MountedFolder {
    pub const KIND: &str = "mounted folder";

    pub fn new(home: &Home, path: PathBuf) -> Self {
        Self { home: home.clone(), path, child: Mutex::default() }
    }

    fn start(&self) -> io::Result<Child> {
        let mut command =
            tokio::process::Command::from(own_command(&self.home, &["daemon", "folder", "--"]));
        command.arg(&self.path).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.kill_on_drop(true).spawn()
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> io::Result<T> {
        let mut place = self.child.lock().await;
        let mut child = place.take().map_or_else(|| self.start(), Ok)?;
        let (calls, answers) =
            child.stdin.as_mut().zip(child.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
        calls.write_all(&frame::encode(&call)?).await?;
        let answer: Answer<T> = frame::decode(&frame::receive_body(answers).await?)?;
        *place = Some(child);
        answer.map_err(|(kind, text)| {
            io::Error::new(kind.map_or(io::ErrorKind::Other, |it| KINDS[it]), text)
        })
    }
}

#[async_trait]
impl Source for MountedFolder {
    fn label(&self) -> String {
        shown(&self.path)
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
        self.call(Call::Stat(path.clone())).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.call(Call::List(dir.clone())).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.call(Call::Read(path.clone(), offset, len)).await
    }

    async fn sibling(&self, suffix: &str) -> io::Result<Option<Arc<dyn Source>>> {
        let address: Option<Vec<u8>> = self.call(Call::Sibling(suffix.into())).await?;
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
    async fn perform(&self, deed: WriteOp) -> io::Result<()> {
        self.call(Call::Perform(deed)).await
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        self.call(Call::Inspect(dir.clone())).await
    }

    async fn is_database_open(&self, path: &WorkspacePath) -> io::Result<bool> {
        self.call(Call::IsDatabaseOpen(path.clone())).await
    }
}
