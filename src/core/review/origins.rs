//! Where the files of a workspace came from.

use serde::{Deserialize, Serialize};

use crate::{
    Ino, Kind, Result, Workspace, WorkspacePath,
    probe::Probe,
    tree::{Body, Last, Side, State},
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
    async fn original(&self, ino: Ino, path: &WorkspacePath) -> Result<Option<Vec<u8>>> {
        let entry = match self.live().leaf(ino)?.body {
            Body::Follows(entry) => Some(entry),
            Body::File(content) => content.origin,
            _ => None,
        };
        if let Some(found) = entry.and_then(|entry| self.index.find(entry).ok()) {
            return Ok(Some(self.index.source(&found)?.address(&found.path())));
        }
        // It was written anew: where its node began, or else what it took the place of.
        let base = self.view(Side::Base);
        let began = match base.whereabouts(ino) {
            None => base.leaf_at(path).await?.filter(|leaf| !leaf.is_dir()).map(|_| path.clone()),
            began => began,
        };
        let place = began.map(|path| Probe::of(self).locate(&path)).transpose()?.flatten();
        place.map(|(root, below)| Ok(self.index.source(&root)?.address(&below))).transpose()
    }
}

impl Workspace {
    /// The original of each file at or under `paths`, or with none given of every file, through
    /// moves, copies and edits. New files have none, and a `.git` counts only where it is named.
    /// Lists every directory that it goes through.
    pub async fn origins(&self, paths: &[WorkspacePath]) -> Result<Vec<Origin>> {
        let (_guard, state) = self.guarded_state()?;
        let (view, mut all) = (self.seen(&state), Vec::new());
        let mut ahead =
            Vec::from_iter(paths.is_empty().then(|| (WorkspacePath::root(), Ino::ROOT)));
        for path in paths {
            ahead.push((
                path.clone(),
                view.resolve(path, Last::Keep).await.map_err(|e| e.at(path))?,
            ));
        }
        while let Some((path, ino)) = ahead.pop() {
            if view.attr(ino)?.kind == Kind::Dir {
                let dir = view.settle(|| view.dir(ino)).await.map_err(|error| error.at(&path))?;
                let is_wanted = |path: &WorkspacePath| !path.as_bytes().ends_with(b"/.git");
                ahead.extend(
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
