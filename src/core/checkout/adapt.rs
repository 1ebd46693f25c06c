//! Rewrites files that name the place where their workspace's source is.

use crate::{
    Kind, Name, Result, Workspace, WorkspacePath,
    tree::{Body, Content, Edit, Extent, Side},
};

impl Workspace {
    /// Replaces a file's content without adding an undo step. If the workspace has not changed the
    /// file, it still counts as unchanged, so that `apply` never writes the new content to the
    /// source. Nothing is done unless the file still has the version `seen`.
    pub async fn adapt(
        &self,
        path: &WorkspacePath,
        seen: crate::Version,
        bytes: &[u8],
    ) -> Result<()> {
        self.change(|txn| {
            let Some(ino) = txn.view().at(path)? else { return Ok(()) };
            let leaf = txn.view().leaf(ino)?;
            if leaf.kind() != Kind::File || txn.view().attr(ino)?.version != seen {
                return Ok(());
            }
            let mut node = txn.view().node(ino)?.into_owned();
            let base = txn.state.view(Side::Base);
            let is_unchanged = base.node(ino).is_ok_and(|it| it.places == node.places)
                && base.attr(ino).is_ok_and(|it| (it.version, it.mode) == (seen, leaf.meta.mode));
            let blob = txn.storage().write_blob(bytes)?;
            let mut content = Content::default();
            content.write(0, Extent::whole(*txn.blobs.push_mut(blob)));
            node.body = Body::File(content);
            node.meta = leaf.meta;
            node.meta.ctime = txn.now.after(node.meta.ctime);
            // `refresh` compares the base's version with the source's, so that one must stay.
            if !is_unchanged {
                node.meta.version = txn.storage().new_version();
            }
            txn.is_rebase = true;
            txn.is_step = false;
            txn.put(ino, node)?;
            if is_unchanged {
                txn.push(Edit::Mirror(ino))?;
            }
            Ok(())
        })
        .await
    }

    /// The paths with this name that the workspace has added or changed. It costs the changes.
    pub fn changed_paths_named(&self, name: &Name) -> Result<Vec<WorkspacePath>> {
        let state = self.state()?;
        let nodes = state.tree.live.values().filter_map(|slot| slot.0.as_ref());
        let places = nodes.flat_map(|node| &node.places).filter(|place| place.name == *name);
        Ok(places.filter_map(|place| state.live().path_of(place)).collect())
    }
}
