//! Gives git's index the inode numbers that an NFS mount shows.
//!
//! git reads every file whose inode number differs from the one in its index. A mount has the
//! source's sizes and times, but numbers of its own, so the first `git status` would read all files.

use std::sync::Arc;

use gix_index::{
    File, State,
    entry::stat::Time,
    write::{Extensions, Options},
};

use super::{amend::store_chunks, layout::under};
use crate::{
    Error, ErrorKind, Ino, Result, Timestamp, Version, Workspace, WorkspacePath, blocking, boxed,
    git_index::GitIndex,
    storage::CHUNK,
    tree::{Body, View},
};

/// With fewer entries git reads the files quickly, and the store is spared a copy of the index.
const MIN_ENTRIES: usize = 500;

/// Returns the version that a source gives a file with this inode number, size, mtime and ctime.
type VersionOf = fn(u64, u64, [Timestamp; 2]) -> Version;

/// Updates the entries of the work tree at `top`, and makes git compare the content of each file that
/// is not the very one that it saw. `written` is the mtime of their index.
fn set_inodes(
    index: &mut State,
    view: View<'_>,
    top: &WorkspacePath,
    written: Timestamp,
    version_of: VersionOf,
) {
    for (entry, path) in index.entries_mut_with_paths() {
        let stat = &mut entry.stat;
        let times = [stat.mtime, stat.ctime].map(|it| Timestamp::new(it.secs.into(), it.nsecs));
        let seen = version_of(stat.ino.into(), stat.size.into(), times);
        let shows_seen = |ino: &Ino| {
            view.followed(*ino).ok().flatten().is_some_and(|found| found.meta().version == seen)
        };
        // git distrusts an entry that is as new as its index. The new index is newer than all.
        let is_racy = i64::from(stat.mtime.secs) >= written.split().0;
        let ino = under(top, &**path).ok().and_then(|path| view.at(&path).ok().flatten());
        match ino.filter(|ino| !is_racy && shows_seen(ino)) {
            Some(ino) => stat.ino = ino.0 as u32,
            None => stat.mtime = Time::default(),
        }
    }
}

impl Workspace {
    /// Updates the index of the work tree at `top`, if it is still the source's. That counts as no
    /// change.
    #[doc(hidden)]
    #[boxed]
    pub async fn set_git_index_inodes(
        &self,
        top: &WorkspacePath,
        version_of: VersionOf,
    ) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let view = state.live();
        let Some(git_dir) = view.git_dir(top).await? else { return Ok(()) };
        let path = under(&git_dir, "index")?;
        let leaf = view.leaf_at(&path).await?.filter(|it| matches!(it.body, Body::Follows(_)));
        let Some(written) = leaf.map(|leaf| leaf.meta.mtime) else { return Ok(()) };
        let Some(parts) = GitIndex::read(view, &git_dir).await? else { return Ok(()) };
        // The writer would drop the link of a split index, and the record of resolved conflicts.
        let [index] = &parts.0[..] else { return Ok(()) };
        if index.entries().len() < MIN_ENTRIES
            || index.link().is_some()
            || index.resolve_undo().is_some()
        {
            return Ok(());
        }
        let (mut index, top, planned_on) = (index.clone(), top.clone(), Arc::clone(&state));
        let (leaf, blobs) = blocking(move || {
            set_inodes(&mut index, planned_on.live(), &top, written, version_of);
            let extensions = Extensions::Given {
                tree_cache: true,
                untracked_cache: false,
                end_of_index_entry: false,
            };
            let mut bytes = Vec::new();
            File::from_state(index, "index")
                .write_to(&mut bytes, Options { extensions, skip_hash: false })
                .map_err(|cause| Error::new(ErrorKind::Io, cause.to_string()))?;
            let mut blobs = Vec::new();
            let chunks = bytes.chunks(CHUNK as usize).map(Ok);
            let leaf = store_chunks(&planned_on.index.storage, chunks, &mut blobs)?;
            Ok((leaf, blobs))
        })
        .await?;
        self.put_amendments(&state, &git_dir, &[(path, Some(leaf), false)], &blobs, false).await
    }
}
