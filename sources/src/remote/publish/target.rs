//! Decides what a new commit can refer to instead of copying it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Export, ExportTarget, ExportedFile, Original, Result, Source};

use super::{
    PublishOptions,
    packer::{FILE_CHUNKS, KnownChunks, Packer},
};
use crate::remote::{
    Remote, RemoteSource,
    format::{Chunk, Extent, Hash, Node, OutsideSource},
    header::Header,
    reader::Visitor,
    source::outside_node,
};

/// The remote that is published to, as it was when the publish began.
pub(super) struct Target {
    pub remote: Arc<Remote>,
    pub header: Header,
    copies_sources: bool,
    resends: bool,
    /// The commits that were asked about, each with whether the new one can build on it.
    commits: Mutex<HashMap<Hash, bool>>,
    /// The outside sources that the new commit may refer to, by their ids.
    outside: Mutex<BTreeMap<u64, OutsideSource>>,
}

/// Adds the chunks of a tree to those that a packer knows.
struct Learner<'a>(&'a Header, &'a KnownChunks);

impl Visitor for Learner<'_> {
    fn enters(&mut self, digest: Hash) -> bool {
        self.1.get(&digest).is_none()
    }

    fn chunk(&mut self, chunk: &Chunk, _: bool) {
        if !self.0.condemns_pack(&chunk.pack) {
            self.1.add(*chunk);
        }
    }
}

impl Target {
    pub fn new(remote: Arc<Remote>, header: Header, options: &PublishOptions) -> Self {
        let PublishOptions { copies_sources, resends, .. } = *options;
        Self {
            remote,
            header,
            copies_sources,
            resends,
            commits: <_>::default(),
            outside: <_>::default(),
        }
    }

    /// Returns whether the new commit can build on this one. Unless `is_present`, the first call
    /// takes a request.
    async fn can_build_on(&self, hash: Hash, is_present: bool) -> Result<bool> {
        if let Some(&known) = self.commits.lock().get(&hash) {
            return Ok(known);
        }
        let is_usable = !self.resends
            && !self.header.condemns_commit(&hash)
            && (is_present || self.remote.place.exists(&hash.key()).await?);
        self.commits.lock().insert(hash, is_usable);
        Ok(is_usable)
    }

    /// Returns the commits that the new one builds on.
    pub fn used_commits(&self) -> Vec<Hash> {
        self.commits.lock().iter().filter(|(_, is_used)| **is_used).map(|(hash, _)| *hash).collect()
    }

    pub fn outside_sources(&self) -> Vec<OutsideSource> {
        self.outside.lock().values().cloned().collect()
    }

    /// Returns the node that stands for an entry of a source that [`Self::can_refer_to`] accepted.
    pub async fn node_of(&self, Original { source, path, meta }: &Original) -> Result<Node> {
        if let Some(published) = RemoteSource::of(&**source) {
            let outside = published.stored_commit().1.outside.iter();
            self.outside.lock().extend(outside.map(|it| (it.id(), it.clone())));
            let failed = |cause: std::io::Error| Error::new(ErrorKind::Source, cause.to_string());
            return published.node(path, meta).await.map_err(failed);
        }
        let outside = OutsideSource::of(&**source).ok_or(ErrorKind::Invalid)?;
        let id = outside.id();
        self.outside.lock().insert(id, outside);
        Ok(outside_node(id, path.clone(), meta))
    }

    /// Tells the packer the chunks of an earlier version of a file. A failure only makes the
    /// publish send more.
    pub async fn learn_from_original(
        &self,
        file: &ExportedFile,
        export: &Export,
        packer: &Packer<'_>,
    ) {
        let (source, path) = match &file.original {
            Some(original) => (original.source.clone(), &original.path),
            // A program may have replaced the file with a new one.
            None if file.state.size > FILE_CHUNKS[0] as u64
                && let Some(source) = export.view().published_source()
                && self.can_refer_to(&source).await.unwrap_or(false) =>
            {
                (source, &file.path)
            }
            None => return,
        };
        let Some(published) = RemoteSource::of(&*source) else { return };
        if let Some(node @ Node::File(_)) = published.stored_node(path).await {
            let _ = self.remote.walk(&node, &mut Learner(&self.header, &packer.known)).await;
        }
    }

    /// Tells the packer the chunks of a directory in both trees of the commit that it came from.
    pub async fn learn_from_dir(&self, original: &Original, packer: &Packer<'_>) {
        let Some(published) = RemoteSource::of(&*original.source) else { return };
        for tree in [published, &published.base_tree()] {
            if let Some(Node::Dir { listing, .. }) = tree.stored_node(&original.path).await {
                listing.iter().filter_map(Extent::chunk).for_each(|chunk| packer.learn(chunk));
            }
        }
    }

    /// Tells the packer all chunks of a commit, which takes reading its directories.
    pub async fn learn_from_commit(&self, hash: Hash, packer: &Packer<'_>) -> Result<()> {
        if !self.can_build_on(hash, false).await? {
            return Ok(());
        }
        let commit = self.remote.existing_commit(hash).await?;
        let mut learner = Learner(&self.header, &packer.known);
        self.remote.walk(&commit.root.node, &mut learner).await?;
        self.remote.walk(&commit.base.node, &mut learner).await
    }
}

#[async_trait]
impl ExportTarget for Target {
    async fn can_refer_to(&self, source: &Arc<dyn Source>) -> Result<bool> {
        let Some(published) = RemoteSource::of(&**source) else {
            return Ok(!self.copies_sources && OutsideSource::of(&**source).is_some());
        };
        let (hash, commit) = published.stored_commit();
        let theirs = published.remote();
        if theirs.id != self.remote.id || (self.copies_sources && !commit.outside.is_empty()) {
            return Ok(false);
        }
        // A copy of a remote has the same id, and may lack the commit.
        let is_present = theirs.place.objects.identity() == self.remote.place.objects.identity()
            && published.generation() == Some(self.header.generation());
        self.can_build_on(hash, is_present).await
    }
}
