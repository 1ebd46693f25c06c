//! Takes the main file of a SQLite database from a checkout, when the source no longer has the
//! version that a program there has opened.

use super::{
    Baseline, ScannedEntry,
    ingest::{IngestItem, ingest},
};
use crate::{
    Result, Version, Workspace, WorkspacePath, blocking, boxed, sqlite,
    tree::{Edit, Leaf, Meta, Mutation, Side},
};

impl Workspace {
    /// Prepares the [import](Self::import) of a database's log. The checkout's main file `scanned`
    /// is still the `version` that was written there. If the workspace has followed its source to
    /// another version since, it goes back to this one, which the log belongs to. That is not a
    /// change.
    #[doc(hidden)]
    #[boxed]
    pub async fn keep_main_file(
        &self,
        baseline: &mut Baseline,
        path: &WorkspacePath,
        scanned: ScannedEntry,
        version: Version,
    ) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let live = state.live();
        let Some(Leaf { ino, .. }) = live.leaf_at(path).await? else { return Ok(()) };
        let Some(found) = live.followed(ino)?.filter(|it| it.is_following()) else { return Ok(()) };
        if !sqlite::is_main_size(scanned.meta.size)
            || live.fresh_attr(ino).await?.version == version
        {
            return Ok(());
        }
        let index = state.index.clone();
        let item = IngestItem { path: path.clone(), scanned, before: None };
        let mut ingested = blocking(move || ingest(&index, vec![item])).await?;
        let Some(read) = ingested.leaves.remove(path) else { return Ok(()) };
        let meta = Meta { version, mtime: read.meta.mtime, ..live.leaf(ino)?.meta };
        let kept = Leaf { ino, meta, body: read.body };
        let keep = |mutation: &mut Mutation<'_>| {
            let follows = |side| {
                let followed = mutation.state.view(side).followed(ino);
                followed.is_ok_and(|it| it.is_some_and(|it| it.ino == found.ino))
            };
            if !follows(Side::Base) || !follows(Side::Live) {
                return Ok(false);
            }
            mutation.is_step = false;
            mutation.imports = true;
            mutation.blobs.extend(&ingested.blobs);
            for side in [Side::Base, Side::Live] {
                mutation.side = side;
                let mut node = mutation.view().node(ino)?.into_owned();
                node.body = kept.body.clone();
                node.meta.version = version;
                node.meta.mtime = kept.meta.mtime;
                mutation.put(ino, node)?;
            }
            if found.status.first_read.is_some_and(|first| first != version) {
                mutation.push(Edit::StaleBase(ino, true))?;
            }
            Ok(true)
        };
        if self.change_guarded(keep).await? {
            *baseline = baseline.with(&[(path.clone(), Some(kept))]).await?;
        }
        Ok(())
    }
}
