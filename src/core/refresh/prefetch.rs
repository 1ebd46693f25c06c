//! Reads files ahead of need, so that the sources' caches hold them.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{
    Ino, Kind, Progress, Result, Workspace, WorkspacePath, boxed,
    index::{ReadPurpose, with_time_limit},
    storage::CHUNK,
    tree::{LastSymlink, View},
};

/// How many listings or files are under way at once.
const AT_ONCE: usize = 16;

/// What [`Workspace::prefetch`] went through, whether it was cached already or not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Prefetched {
    /// The files that a source supplies.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

type PathAndNode = (WorkspacePath, Ino);

/// Tells the source of the directory `top` that everything under it is about to be read.
async fn announce_reads(view: View<'_>, top: Ino) -> Result<()> {
    let Some(lower) = view.node(top)?.body.lower() else { return Ok(()) };
    let found = view.index.find(lower)?;
    let source = view.index.source(&found)?;
    with_time_limit(source, source.expect_reads(&found.path())).await
}

async fn entries(view: View<'_>, (path, ino): PathAndNode) -> Result<Vec<PathAndNode>> {
    let dir = view.with_listings(|| view.dir(ino)).await.map_err(|error| error.at(&path))?;
    Ok(view.shown(&dir, &path).map(|(path, link)| (path, link.ino)).collect())
}

/// Reads a file, and returns its size.
async fn read(view: View<'_>, (path, ino): PathAndNode, progress: &Progress) -> Result<u64> {
    if let Some(mut found) = view.followed(ino)?.filter(|it| it.meta().is_unsized) {
        view.index.restat(&mut found).await.map_err(|error| error.at(&path))?;
        progress.expect(found.meta().size);
    }
    let size = view.attr(ino)?.size;
    for offset in (0..size).step_by(CHUNK as usize) {
        let chunk = view.read(ino, offset, CHUNK, ReadPurpose::Internal).await;
        progress.advance(chunk.map_err(|error| error.at(&path))?.0.len() as u64);
    }
    Ok(size)
}

impl Workspace {
    /// Lists and reads everything that the sources supply at or under `paths`, or everywhere if
    /// there are none. No content goes into the store.
    #[boxed]
    pub async fn prefetch(
        &self,
        paths: &[WorkspacePath],
        progress: &Progress,
    ) -> Result<Prefetched> {
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let root = [WorkspacePath::root()];
        let mut level = Vec::new();
        let mut files = Vec::new();
        let mut total = Prefetched::default();
        for path in if paths.is_empty() { &root } else { paths } {
            let ino =
                view.resolve(path, LastSymlink::Follow).await.map_err(|error| error.at(path))?;
            announce_reads(view, ino).await.map_err(|error| error.at(path))?;
            level.push((view.path(ino).unwrap_or(path.clone()), ino));
        }
        let mut seen = std::collections::HashSet::new();
        while !level.is_empty() {
            let mut listings = Vec::new();
            for (path, ino) in level.into_iter().filter(|(_, ino)| seen.insert(*ino)) {
                let attr = view.attr(ino)?;
                if attr.kind == Kind::Dir {
                    if state.tree.mappings.contains_key(&path) {
                        announce_reads(view, ino).await.map_err(|error| error.at(&path))?;
                    }
                    listings.push(entries(view, (path, ino)));
                } else if view.followed(ino)?.is_some() {
                    progress.expect(attr.size);
                    total.files += 1;
                    files.push(read(view, (path, ino), progress));
                }
            }
            level = stream::iter(listings).buffered(AT_ONCE).try_concat().await?;
            // A `.git` is read only if it is named, because most of it is never needed.
            level.retain(|(path, _)| path.name().is_none_or(|name| name.as_bytes() != b".git"));
            let sizes = stream::iter(files.drain(..)).buffer_unordered(AT_ONCE);
            total.bytes += sizes.try_collect::<Vec<_>>().await?.iter().sum::<u64>();
        }
        Ok(total)
    }
}
