//! Rewrites files that contain the host path of their workspace's source.

use crate::{
    Kind, Name, Result, Workspace, WorkspacePath, boxed,
    tree::{Body, Content, Edit, Extent, Side},
};

impl Workspace {
    /// Replaces a file's content without adding an undo step. If the workspace has not changed the
    /// file, it still counts as unchanged, so that `apply` never writes the new content to the
    /// source. Nothing is done unless the file still has the version `seen`.
    #[doc(hidden)]
    #[boxed]
    pub async fn rewrite_unchanged(
        &self,
        path: &WorkspacePath,
        seen: crate::Version,
        bytes: &[u8],
    ) -> Result<()> {
        self.change(|mutation| {
            let Some(ino) = mutation.view().at(path)? else { return Ok(()) };
            let leaf = mutation.view().leaf(ino)?;
            if leaf.kind() != Kind::File || mutation.view().attr(ino)?.version != seen {
                return Ok(());
            }
            let mut node = mutation.view().node(ino)?.into_owned();
            let base = mutation.state.view(Side::Base);
            let is_unchanged = base.node(ino).is_ok_and(|it| it.dentries == node.dentries)
                && base.attr(ino).is_ok_and(|it| (it.version, it.mode) == (seen, leaf.meta.mode));
            let blob = mutation.storage().write_blob(bytes)?;
            let mut content = Content::default();
            content.write(0, Extent::whole(*mutation.blobs.push_mut(blob)));
            node.body = Body::File(content);
            node.meta = leaf.meta;
            node.meta.ctime = mutation.now.after(node.meta.ctime);
            // `refresh` compares the base's version with the source's, so that one must stay.
            if !is_unchanged {
                node.meta.version = mutation.storage().new_version();
            }
            mutation.is_rebase = true;
            mutation.is_step = false;
            mutation.put(ino, node)?;
            if is_unchanged {
                mutation.push(Edit::Mirror(ino))?;
            }
            Ok(())
        })
        .await
    }

    /// Returns the paths with this name that the workspace has added or changed. Costs O(changes).
    #[doc(hidden)]
    pub fn changed_paths_named(&self, name: &Name) -> Result<Vec<WorkspacePath>> {
        let state = self.state()?;
        let nodes = state.tree.live.values().filter_map(|slot| slot.0.as_ref());
        let dentries = nodes.flat_map(|node| &node.dentries).filter(|dentry| dentry.name == *name);
        Ok(dentries.filter_map(|dentry| state.live().path_of(dentry)).collect())
    }
}
