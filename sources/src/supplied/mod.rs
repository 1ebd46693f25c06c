//! A source whose content comes from other code, such as a Python object with `list` and `read`.

mod contents;
mod destination;
mod known;
mod ranges;
mod saved;
mod supplier;
mod tree;

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{
    Destination, DirCapabilities, Kind, Name, Source, SourceMeta, SourceSpec, WorkspacePath,
    WriteOp,
};

pub use self::{
    contents::ContentCache,
    saved::{SuppliedSources, SuppliedSpec},
    supplier::{OptionalMethods, SuppliedEntry, Supplier, SupplierCall, SupplierReply},
};
use self::{saved::Saved, tree::Tree};
use crate::{blocking::run_blocking, families};

enum State {
    Unsaved { tree: Box<Tree>, is_writable: bool },
    Saved(Arc<Saved>),
}

/// A tree of files and directories that a [`Supplier`] lists and reads, and may also write.
///
/// One from [`SuppliedSources`] can be mapped by a saved workspace. It keeps all that it has read,
/// and goes on showing that when its supplier has gone.
pub struct SuppliedSource(State);

impl SuppliedSource {
    /// Makes a source for unsaved workspaces. `is_writable` says whether changes can be applied.
    pub fn new(
        label: String,
        supplier: Arc<dyn Supplier>,
        is_writable: bool,
        cache: ContentCache,
    ) -> Self {
        Self(State::Unsaved { tree: Box::new(Tree::new(label, supplier, cache)), is_writable })
    }

    async fn tree(&self) -> io::Result<&Tree> {
        match &self.0 {
            State::Unsaved { tree, .. } => Ok(tree),
            State::Saved(saved) => saved.tree().await,
        }
    }
}

#[async_trait]
impl Source for SuppliedSource {
    fn label(&self) -> String {
        match &self.0 {
            State::Unsaved { tree, .. } => tree.label.clone(),
            State::Saved(saved) => saved.spec.label().into(),
        }
    }

    fn spec(&self) -> Option<SourceSpec> {
        if let State::Saved(saved) = &self.0 { saved.spec.encode() } else { None }
    }

    fn is_mutable(&self) -> bool {
        true
    }

    /// Returns no limit. The supplier enforces one, which excludes the time that a call waits for
    /// its turn.
    fn time_limit(&self) -> Duration {
        Duration::MAX
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.tree().await?.stat(path).await
    }

    async fn stat_uncached(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        if self.destination().is_none() {
            return self.stat(path).await;
        }
        self.tree().await?.look_up(path).await?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.tree().await?.list(dir).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.tree().await?.read(path, offset, len).await
    }

    async fn keep_for(&self, family: u64) -> io::Result<()> {
        let State::Saved(saved) = &self.0 else { return Ok(()) };
        let dir = saved.dir.clone();
        run_blocking(move || families::keep_for(&dir, family)).await
    }

    /// A saved source always has a destination, because its next supplier may be able to write.
    fn destination(&self) -> Option<&dyn Destination> {
        match self.0 {
            State::Unsaved { is_writable: false, .. } => None,
            _ => Some(self),
        }
    }
}

#[async_trait]
impl Destination for SuppliedSource {
    async fn perform(&self, op: WriteOp) -> io::Result<()> {
        self.tree().await?.perform(op).await
    }

    async fn check_change(
        &self,
        path: &WorkspacePath,
        before: Option<Kind>,
        after: Option<Kind>,
    ) -> io::Result<()> {
        self.tree().await?.check_change(path, before, after).await
    }

    async fn inspect(&self, _: &WorkspacePath) -> io::Result<DirCapabilities> {
        Ok(DirCapabilities {
            is_writable: true,
            folds_case: false,
            is_windows: false,
            needs_text: false,
        })
    }
}
