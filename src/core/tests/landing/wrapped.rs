//! A real folder whose writes a test can watch, stop, fail or get ahead of.

use std::{io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{
    Destination, DirCapabilities, Name, Source, SourceMeta, SourceSpec, WorkspacePath, WriteOp,
};

pub enum Then {
    Go,
    Fail,
    /// Never returns, as if the process had ended.
    Hang,
}

type Hook = Box<dyn FnMut(&WriteOp) -> Then + Send>;

pub struct Wrapped {
    folder: Arc<dyn Source>,
    hook: Mutex<Hook>,
    pub is_windows: bool,
    /// The calls that read, so far.
    pub calls: Mutex<usize>,
}

impl Wrapped {
    /// Wraps `folder`. `hook` runs before each write operation.
    pub fn new(
        folder: Arc<dyn Source>,
        hook: impl FnMut(&WriteOp) -> Then + Send + 'static,
    ) -> Self {
        Self { folder, hook: Mutex::new(Box::new(hook)), is_windows: false, calls: Mutex::new(0) }
    }
}

#[async_trait]
impl Source for Wrapped {
    fn label(&self) -> String {
        self.folder.label()
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        self.folder.address(path)
    }

    fn spec(&self) -> Option<SourceSpec> {
        self.folder.spec()
    }

    fn is_mutable(&self) -> bool {
        true
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        *self.calls.lock() += 1;
        self.folder.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let entries = self.folder.list(dir).await?;
        *self.calls.lock() += entries.len();
        Ok(entries)
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        *self.calls.lock() += 1;
        self.folder.read(path, offset, len).await
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }
}

#[async_trait]
impl Destination for Wrapped {
    async fn perform(&self, op: WriteOp) -> io::Result<()> {
        let then = self.hook.lock()(&op);
        match then {
            Then::Go => self.folder.destination().unwrap().perform(op).await,
            Then::Fail => Err(io::ErrorKind::StorageFull.into()),
            Then::Hang => std::future::pending().await,
        }
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        let capabilities = self.folder.destination().unwrap().inspect(dir).await?;
        Ok(DirCapabilities {
            folds_case: self.is_windows,
            is_windows: self.is_windows,
            ..capabilities
        })
    }
}
