//! A source that records its calls, and can be made to change, fail or stall.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Name, Source, SourceMeta, SourceOpener, SourceSpec, WorkspacePath};
use sandfs_sources::MemorySource;
use tokio::sync::watch;

/// Clones are the same source. It is also the opener that finds it again.
#[derive(Clone)]
pub struct Probe(Arc<Shared>);

struct Shared {
    tree: Mutex<Arc<MemorySource>>,
    mutable: bool,
    calls: Mutex<Vec<String>>,
    mood: watch::Sender<Mood>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Answering,
    Failing,
    Stalling,
}

impl Probe {
    pub const TIME_LIMIT: Duration = Duration::from_secs(600);

    pub fn fixed(tree: MemorySource) -> Self {
        Self::new(tree, false)
    }

    pub fn mutable(tree: MemorySource) -> Self {
        Self::new(tree, true)
    }

    fn new(tree: MemorySource, mutable: bool) -> Self {
        let tree = Mutex::new(Arc::new(tree));
        let mood = watch::Sender::new(Mood::Answering);
        Self(Arc::new(Shared { tree, mutable, calls: Mutex::default(), mood }))
    }

    pub fn replace(&self, tree: MemorySource) {
        *self.0.tree.lock() = Arc::new(tree);
    }

    pub fn set(&self, mood: Mood) {
        self.0.mood.send_replace(mood);
    }

    /// Returns the calls since this was last asked.
    pub fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.0.calls.lock())
    }

    async fn enter(&self, call: String) -> io::Result<Arc<MemorySource>> {
        self.0.calls.lock().push(call);
        let mut mood = self.0.mood.subscribe();
        match *mood.wait_for(|&mood| mood != Mood::Stalling).await.unwrap() {
            Mood::Failing => Err(io::Error::other("the probe is failing")),
            _ => Ok(self.0.tree.lock().clone()),
        }
    }
}

#[async_trait]
impl Source for Probe {
    fn label(&self) -> String {
        "probe".into()
    }

    fn spec(&self) -> Option<SourceSpec> {
        Some(SourceSpec { kind: "probe".into(), data: Bytes::new() })
    }

    fn is_mutable(&self) -> bool {
        self.0.mutable
    }

    fn time_limit(&self) -> Duration {
        Self::TIME_LIMIT
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.enter(format!("stat {path}")).await?.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.enter(format!("list {dir}")).await?.list(dir).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.enter(format!("read {path} {offset}+{len}")).await?.read(path, offset, len).await
    }
}

impl SourceOpener for Probe {
    fn open(&self, _: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        Ok(Arc::new(self.clone()))
    }
}
