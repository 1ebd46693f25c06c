//! Takes the main file of a SQLite database from a checkout, when the source no longer has the
//! version that a program there has opened.

use super::{
    Baseline, ScannedEntry,
    ingest::{Item, ingest},
};
use crate::{
    Result, Version, Workspace, WorkspacePath, blocking, sqlite,
    tree::{Edit, Leaf, Meta, Side, Txn},
};

impl Workspace {
    /// Prepares the [import](Self::import) of a database's log. The checkout's main file `left` is
    /// still the `version` that was written there. If the workspace has followed its source to
    /// another one since, it goes back to this one, which the log belongs to. That is no change.
    pub async fn keep_main_file(
        &self,
        baseline: &mut Baseline,
        path: &WorkspacePath,
        left: ScannedEntry,
        version: Version,
    ) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let live = state.live();
        let Some(Leaf { ino, .. }) = live.leaf_at(path).await? else { return Ok(()) };
        let Some(found) = live.followed(ino)?.filter(|it| it.is_following()) else { return Ok(()) };
        if !sqlite::is_main_size(left.meta.size) || live.fresh_attr(ino).await?.version == version {
            return Ok(());
        }
        let index = state.index.clone();
        let item = Item { path: path.clone(), left, before: None };
        let mut ingested = blocking(move || ingest(&index, vec![item])).await?;
        let Some(read) = ingested.leaves.remove(path) else { return Ok(()) };
        let meta = Meta { version, mtime: read.meta.mtime, ..live.leaf(ino)?.meta };
        let kept = Leaf { ino, meta, body: read.body };
        let keep = |txn: &mut Txn<'_>| {
            let follows = |side| {
                let followed = txn.state.view(side).followed(ino);
                followed.is_ok_and(|it| it.is_some_and(|it| it.ino == found.ino))
            };
            if !follows(Side::Base) || !follows(Side::Live) {
                return Ok(false);
            }
            txn.is_step = false;
            txn.imports = true;
            txn.blobs.extend(&ingested.blobs);
            for side in [Side::Base, Side::Live] {
                txn.side = side;
                let mut node = txn.view().node(ino)?.into_owned();
                node.body = kept.body.clone();
                node.meta.version = version;
                node.meta.mtime = kept.meta.mtime;
                txn.put(ino, node)?;
            }
            if found.facts.first_read.is_some_and(|first| first != version) {
                txn.push(Edit::UnsafeBase(ino, true))?;
            }
            Ok(true)
        };
        if self.change_guarded(keep).await? {
            *baseline = baseline.with(&[(path.clone(), Some(kept))]).await?;
        }
        Ok(())
    }
}
