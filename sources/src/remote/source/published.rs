//! What a published workspace gives a merge beyond its files: its base, details and ancestors.

use std::{io, ops::Range, sync::Arc};

use async_trait::async_trait;
use sandfs_core::{
    Ancestry, CommitInfo, CommitRef, DataRanges, Fingerprint, NodeId, PublishedTree, Source,
    TreeDetails, WorkspacePath,
};

use super::{Found, Inner, RemoteSource, RemoteSpec};
use crate::remote::{
    format::{self, Details, digest},
    publish::Memo,
    to_io,
};

#[async_trait]
impl PublishedTree for RemoteSource {
    fn commit(&self) -> &CommitInfo {
        &self.0.info
    }

    fn base(&self) -> Arc<dyn Source> {
        Arc::new(self.base_tree())
    }

    async fn details(&self) -> io::Result<TreeDetails> {
        let extents = &self.0.spec.commit.details;
        if extents.is_empty() {
            return Ok(TreeDetails::default());
        }
        let bytes = self.0.remote.metadata(extents).await.map_err(to_io)?;
        let invalid = || to_io(self.0.remote.damaged("a commit lists a path that is not allowed"));
        let Details { links, sparse, stale, has_moves } =
            format::decode(&bytes).ok_or_else(invalid)?;
        Ok(TreeDetails { links, sparse, stale, has_moves })
    }

    async fn node_id(&self, path: &WorkspacePath) -> io::Result<NodeId> {
        Ok(match self.find(path).await? {
            Found::Entry(entry) => NodeId(entry.id),
            Found::Outside(source, path) => NodeId::of(&self.outside(source)?.address(&path)),
        })
    }

    async fn data_ranges(&self, path: &WorkspacePath) -> io::Result<Vec<Range<u64>>> {
        let size = self.stat(path).await?.size;
        let Some(layout) = self.extents(path).await.map_err(to_io)? else {
            return Ok(Vec::from_iter((size > 0).then_some(0..size)));
        };
        let data = layout.iter().filter(|(_, extent)| extent.chunk().is_some());
        Ok(DataRanges::from_iter(data.map(|(start, extent)| *start..start + extent.len())).into())
    }

    async fn common_ancestor(
        &self,
        ours: &Ancestry,
        theirs: &[CommitRef],
    ) -> io::Result<Option<Arc<dyn Source>>> {
        let Inner { remote, spec, .. } = &*self.0;
        let find = async {
            let Some(hash) = remote.common_ancestor(ours, theirs, spec.hash).await? else {
                return Ok(None);
            };
            let commit = remote.existing_commit(hash).await?;
            let spec =
                RemoteSpec { hash, commit, generation: None, is_base: false, ..spec.clone() };
            Ok(Some(Arc::new(Self::new(remote.clone(), spec)?) as Arc<dyn Source>))
        };
        find.await.map_err(to_io)
    }

    async fn is_copy_of(&self, path: &WorkspacePath, file: Fingerprint) -> bool {
        let load = || Memo::load(&self.0.remote, &self.0.spec.commit.project);
        let Some(published) = self.0.memo.get_or_init(load).await.file(&file) else { return false };
        self.content_digest(path).await == Some(digest(published))
    }
}
