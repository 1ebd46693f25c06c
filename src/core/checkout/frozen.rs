//! Lists the paths at which an overlay must hide a frozen source's folder, so that the folder's
//! later changes do not show in a sandbox.

use std::collections::BTreeMap;

use super::{Baseline, ManifestEntry};
use crate::{Ino, Kind, Result, WorkspacePath, boxed, tree::View};

/// The part of a workspace that does not follow the folder at its root.
#[derive(Default)]
#[non_exhaustive]
pub struct FrozenPart {
    /// Each node of that part, with the directories above it.
    pub entries: BTreeMap<WorkspacePath, ManifestEntry>,
    /// The directories in which nothing follows the folder, so that they can hide the folder's.
    pub closed_dirs: Vec<WorkspacePath>,
}

/// Returns whether a directory can be read without listing the folder as it is now.
fn is_frozen_dir(view: View<'_>, ino: Ino) -> Result<bool> {
    let Some(lower) = view.lower(ino) else { return Ok(true) };
    Ok(view.index.listing(lower).is_some() || view.index.is_private(&view.index.find(lower)?)?)
}

impl Baseline {
    /// Returns the frozen part, if the source at the root is [freezable](crate::Freezable). The
    /// cost grows with the directories that were listed so far.
    #[boxed]
    pub async fn frozen_part(&self) -> Result<FrozenPart> {
        let (_guard, state) = self.view().guarded_state()?;
        let view = state.live();
        let root = WorkspacePath::root();
        let mut part = FrozenPart::default();
        let Some(&source) = state.tree.mappings.get(&root) else { return Ok(part) };
        if state.index.source(&state.index.find(source)?)?.freezable().is_none() {
            return Ok(part);
        }
        // The root is always open, because an overlay merges the roots of all layers.
        let mut open = std::collections::HashSet::from([root.clone()]);
        let mut pending = vec![(root, Ino::ROOT)];
        while let Some((path, ino)) = pending.pop() {
            let is_dir = view.attr(ino)?.kind == Kind::Dir;
            let is_frozen = match is_dir {
                true => is_frozen_dir(view, ino)?,
                false => view.followed(ino)?.is_none_or(|it| !it.is_following()),
            };
            if !is_frozen {
                path.ancestors().skip(1).all(|dir| open.insert(dir));
                continue;
            }
            if is_dir {
                let dir =
                    view.with_listings(|| view.dir(ino)).await.map_err(|error| error.at(&path))?;
                pending.extend(view.shown(&dir, &path).map(|(path, link)| (path, link.ino)));
                part.closed_dirs.push(path.clone());
            }
            part.entries.extend(
                view.manifest_entry(ino, true).await?.map(|manifest_entry| (path, manifest_entry)),
            );
        }
        let is_topmost = |dir: &WorkspacePath| dir.parent().is_some_and(|it| open.contains(&it));
        part.closed_dirs.retain(|dir| !open.contains(dir) && is_topmost(dir));
        Ok(part)
    }
}
