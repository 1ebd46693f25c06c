//! What a family of forks knows about remotes: the commits that its workspaces were published as,
//! and the ids of its nodes.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Index, IndexEntry, data::IndexEdit, with_time_limit};
use crate::{
    CommitRef, Error, ErrorKind, Ino, NodeId, PublishedTree, Result, Source, storage::ChainId,
};

/// The record that a state of a workspace was published.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Publication {
    pub workspace: ChainId,
    /// The [order](crate::tree::StateRef::order) of the state.
    pub order: u64,
    pub commit: CommitRef,
    /// Whether a ref is known to have named the commit. The record is saved before the ref is
    /// written, so that a publish which is killed in between is not taken for someone else's.
    pub is_confirmed: bool,
}

/// One change to [`Publications`], as the journal holds it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum PublicationEdit {
    Salt(u64),
    NodeIds(Vec<(Ino, NodeId)>),
    Record(Publication),
}

#[derive(Clone, Default)]
pub(super) struct Publications {
    /// A random number that keeps the ids of this family's new nodes apart from all others.
    salt: Option<u64>,
    /// The ids of the nodes that a merge brought from a remote.
    ids: OrdMap<Ino, NodeId>,
    numbers: OrdMap<NodeId, Ino>,
    /// By workspace and by the commit's hash.
    records: OrdMap<(ChainId, [u8; 32]), Publication>,
}

impl Publications {
    pub fn apply(&mut self, edit: PublicationEdit) {
        match edit {
            PublicationEdit::Salt(salt) => self.salt = self.salt.or(Some(salt)),
            PublicationEdit::NodeIds(all) => {
                self.numbers.extend(all.iter().map(|&(ino, id)| (id, ino)));
                self.ids.extend(all);
            }
            PublicationEdit::Record(record) => {
                self.records.insert((record.workspace, record.commit.hash), record);
            }
        }
    }

    /// Returns the edits that build this from nothing.
    pub fn edits(&self) -> impl Iterator<Item = PublicationEdit> {
        let ids = self.ids.iter().map(|(&ino, &id)| PublicationEdit::NodeIds(vec![(ino, id)]));
        let records = self.records.values().copied().map(PublicationEdit::Record);
        self.salt.map(PublicationEdit::Salt).into_iter().chain(ids).chain(records)
    }
}

impl Index {
    /// Returns the published tree that an entry belongs to, if its source is one.
    pub fn published<'a>(&self, found: &'a IndexEntry) -> Option<&'a dyn PublishedTree> {
        if found.root.mutable || !found.root.perishable {
            return None;
        }
        self.source(found).ok()?.published()
    }

    /// Returns the published workspace of this remote that was added to the index last.
    pub fn last_source_from(&self, remote: u64) -> Option<Arc<dyn Source>> {
        let roots = Vec::from_iter(self.data.read().roots.keys().copied());
        let is_wanted = |root: &IndexEntry| {
            self.published(root).is_some_and(|tree| tree.commit().this.remote == remote)
        };
        let root = roots.into_iter().rev().filter_map(|ino| self.find(ino).ok()).find(is_wanted)?;
        self.shared_source(&root).ok()
    }

    /// Returns the id of a node. It depends only on the node's number.
    pub async fn node_id(&self, ino: Ino) -> Result<NodeId> {
        if ino == Ino::ROOT {
            return Ok(NodeId::ROOT);
        }
        if let Some(&id) = self.data.read().publications.ids.get(&ino) {
            return Ok(id);
        }
        let Ok(found) = self.find(ino) else {
            return Ok(NodeId::of([self.salt()?, ino.0].map(u64::to_le_bytes).as_flattened()));
        };
        let source = self.source(&found)?;
        let path = found.path();
        match source.published() {
            Some(tree) if !path.is_root() => with_time_limit(source, tree.node_id(&path)).await,
            _ => Ok(NodeId::of(&source.address(&path))),
        }
    }

    fn salt(&self) -> Result<u64> {
        loop {
            if let Some(salt) = self.data.read().publications.salt {
                return Ok(salt);
            }
            let salt = getrandom::u64().map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot get a random number: {cause}"))
            })?;
            self.add(vec![IndexEdit::Publications(PublicationEdit::Salt(salt))])?;
        }
    }

    /// Returns the number that an earlier merge gave to the node with this id.
    pub fn number_of(&self, id: NodeId) -> Option<Ino> {
        self.data.read().publications.numbers.get(&id).copied()
    }

    /// Saves the ids of new nodes that come from a remote.
    pub fn add_node_ids(&self, all: Vec<(Ino, NodeId)>) -> Result<()> {
        if all.is_empty() {
            return Ok(());
        }
        self.add(vec![IndexEdit::Publications(PublicationEdit::NodeIds(all))])
    }

    /// Returns the records of one workspace, in no order.
    pub fn publications(&self, workspace: ChainId) -> Vec<Publication> {
        let data = self.data.read();
        let all = (workspace, [0; 32])..=(workspace, [u8::MAX; 32]);
        data.publications.records.range(all).map(|(_, record)| *record).collect()
    }

    /// Saves a record, in place of an earlier one for the same commit.
    pub fn add_publication(&self, record: Publication) -> Result<()> {
        self.add(vec![IndexEdit::Publications(PublicationEdit::Record(record))])
    }
}
