//! Where the files of a workspace came from.

use serde::{Deserialize, Serialize};

use crate::{
    Ino, Kind, Result, Workspace, WorkspacePath, boxed,
    probe::SourceProbe,
    tree::{Body, LastSymlink, Side, State},
};

/// A file of a workspace, and the source's file that it began as.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Where the file is now.
    pub path: WorkspacePath,
    /// The original's [address](crate::Source::address).
    pub original: Vec<u8>,
}

impl State {
    /// Returns the address of the source's file that the node at `path` began as.
    async fn original(&self, ino: Ino, path: &WorkspacePath) -> Result<Option<Vec<u8>>> {
        let entry = match self.live().leaf(ino)?.body {
            Body::Follows(entry) => Some(entry),
            Body::File(content) => content.origin,
            _ => None,
        };
        if let Some(found) = entry.and_then(|entry| self.index.find(entry).ok()) {
            return Ok(Some(self.index.source(&found)?.address(&found.path())));
        }
        // The file was rewritten. Its original is where its node began, or else the file that it
        // replaced.
        let base = self.view(Side::Base);
        let began = match base.reachable_path(ino) {
            None => base.leaf_at(path).await?.filter(|leaf| !leaf.is_dir()).map(|_| path.clone()),
            began => began,
        };
        let location = began.map(|path| SourceProbe::of(self).locate(&path)).transpose()?.flatten();
        location.map(|(root, below)| Ok(self.index.source(&root)?.address(&below))).transpose()
    }
}

impl Workspace {
    /// Finds the original of each file at or under `paths`, through moves, copies and edits. With
    /// no paths it does so for every file. New files have no original, and a `.git` counts only if
    /// it is named. Every directory on the way is listed.
    #[boxed]
    pub async fn origins(&self, paths: &[WorkspacePath]) -> Result<Vec<Origin>> {
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let mut all = Vec::new();
        let mut pending =
            Vec::from_iter(paths.is_empty().then(|| (WorkspacePath::root(), Ino::ROOT)));
        for path in paths {
            pending.push((
                path.clone(),
                view.resolve(path, LastSymlink::Keep).await.map_err(|e| e.at(path))?,
            ));
        }
        while let Some((path, ino)) = pending.pop() {
            if view.attr(ino)?.kind == Kind::Dir {
                let dir =
                    view.with_listings(|| view.dir(ino)).await.map_err(|error| error.at(&path))?;
                let is_wanted = |path: &WorkspacePath| !path.as_bytes().ends_with(b"/.git");
                pending.extend(
                    view.shown(&dir, &path)
                        .filter(|it| is_wanted(&it.0))
                        .map(|(path, link)| (path, link.ino)),
                );
            } else if let Some(original) = state.original(ino, &path).await? {
                all.push(Origin { path, original });
            }
        }
        all.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        all.dedup();
        Ok(all)
    }
}
