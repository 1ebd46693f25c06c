//! Copies files into a workspace, with no mount.

use std::sync::Arc;

use super::{Progress, Transferred};
use crate::{
    Error, ErrorKind, Ino, IntoPath, Pinning, Result, Source, Workspace,
    index::{Index, Want},
    tree::{Body, Content, Leaf, Leaves, Meta},
};

/// All of a source, by its own paths, with the content in the store.
async fn take_in(index: &Index, source: Arc<dyn Source>, progress: &Progress) -> Result<Leaves> {
    let top = index.add_root(source, Pinning::OnWrite).await?;
    let (mut ahead, mut all) = (vec![top.ino], Vec::new());
    while let Some(ino) = ahead.pop() {
        let found = index.find(ino)?;
        if Leaf::of_entry(&found).is_dir() {
            let listing = index.list(ino).await.map_err(|error| error.at(&found.path()))?;
            ahead.extend(listing.entries.iter().map(|entry| entry.ino));
        }
        progress.expect(found.meta().size);
        all.push(found);
    }
    let mut leaves = Leaves::new();
    for found in all {
        let mut leaf = Leaf::of_entry(&found).hollow();
        if let Body::Follows(entry) = leaf.body {
            let basis =
                index.basis(entry, Want::Always).await.map_err(|error| error.at(&found.path()))?;
            let mut content = Content::of_source(entry, &basis.meta, basis.pin);
            // A source that never changes is not pinned, and so stays in use.
            content.origin = None;
            leaf.body = Body::File(content);
        }
        progress.advance(found.meta().size);
        let meta = Meta { owner: None, version: index.storage.new_version(), ..leaf.meta };
        leaves.insert(found.path(), Leaf { ino: Ino(0), meta, ..leaf });
    }
    Ok(leaves)
}

impl Workspace {
    /// Copies a file or a whole tree to `path` in one step, with its modes, by reflink where the
    /// disk can. Files that are there are replaced, and directories keep their other files.
    pub async fn push(
        &self,
        source: Arc<dyn Source>,
        path: impl IntoPath,
        progress: &Progress,
    ) -> Result<Transferred> {
        let path = path.into_path()?;
        let _command = self.command(format!("push {path}")).await?;
        let (_guard, state) = self.guarded_state()?;
        let leaves = take_in(&state.index, source, progress).await?;
        let view = self.seen(&state);
        let top = view.settle(|| view.real_path(&path)).await.map_err(|error| error.at(&path))?;
        let leaves: Leaves =
            leaves.into_iter().map(|(below, leaf)| (top.append(&below), leaf)).collect();
        for path in leaves.keys() {
            view.leaf_at(path).await?;
        }
        self.change_guarded(|txn| {
            self.police(txn);
            let mut replaced = Vec::new();
            for (path, leaf) in &leaves {
                let view = txn.view();
                let old = view.at(path)?.map(|ino| view.leaf(ino)).transpose()?;
                match &old {
                    Some(old) if !old.is_dir() => txn.permit_change(old.ino, || false)?,
                    Some(old) if old.meta.mode == leaf.meta.mode || path.is_root() => {}
                    _ => view.rules.permit_new(path, leaf.is_dir())?,
                }
                let Some(old) = old else { continue };
                match (old.is_dir(), leaf.is_dir()) {
                    (true, false) => return Err(Error::from(ErrorKind::IsDir).at(path).into()),
                    (false, true) => return Err(Error::from(ErrorKind::NotDir).at(path).into()),
                    _ => replaced.push(old.ino),
                }
            }
            txn.require_bases(replaced.into_iter(), Want::SmallText)?;
            leaves
                .iter()
                .filter(|(path, _)| !path.is_root())
                .try_for_each(|(path, leaf)| txn.graft(path, leaf, true).map(drop))
        })
        .await?;
        let files = leaves.values().filter(|leaf| !leaf.is_dir());
        let size =
            |leaf: &Leaf| if let Body::File(content) = &leaf.body { content.size } else { 0 };
        Ok(Transferred {
            files: files.clone().count() as u64,
            bytes: files.map(size).sum(),
            reflinked: 0,
        })
    }
}
