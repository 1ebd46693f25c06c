//! Tells which paths may have changed since an earlier question, as git asks of a file system
//! monitor.
//!
//! Unlike [`Workspace::changes`], this reads no content, and a new time counts as a change.

use std::collections::BTreeSet;

use crate::{
    Ino, Kind, Name, Result, Workspace, WorkspacePath, boxed,
    delta::touched_names,
    tree::{State, View},
    workspace::Observation,
};

/// Beyond this many paths, looking at the whole tree costs the caller little more.
const MAX_PATHS: usize = 100_000;

/// The answer of [`Workspace::touched_since`].
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct TouchedPaths {
    /// Stands for the present state in a later question.
    pub token: u64,
    /// The paths that may have changed, or `None` if any may have.
    pub paths: Option<Vec<WorkspacePath>>,
}

/// Returns the paths at which a node was added, removed, replaced or changed. Nothing in a `.git`
/// counts, and a directory that both views have counts only if it is the top of a repository.
async fn touched(views: [View<'_>; 2], top: &WorkspacePath) -> Result<Option<Vec<WorkspacePath>>> {
    let dot_git = Name::new(".git")?;
    let touched_names = touched_names(views);
    let mut tops = [None; 2];
    for (ino, view) in tops.iter_mut().zip(views) {
        *ino = view.with_listings(|| view.at(top)).await?;
    }
    let mut found = Vec::new();
    let mut pending = vec![(top.clone(), tops)];
    while let Some((path, inos)) = pending.pop() {
        let mut dirs = [None, None];
        for ((dir, ino), view) in dirs.iter_mut().zip(inos).zip(views) {
            if let Some(ino) = ino
                && view.attr(ino)?.kind == Kind::Dir
            {
                *dir = Some((ino, view.with_listings(|| view.dir(ino)).await?));
            }
        }
        let (is_same_dir, names): (_, BTreeSet<Name>) = match &dirs {
            [Some((a, _)), Some((b, _))] if a == b && views[0].lower(*a) == views[1].lower(*b) => {
                (true, touched_names.get(a).cloned().unwrap_or_default())
            }
            _ => {
                let entries = dirs.iter().flatten().flat_map(|(_, dir)| dir.after(0));
                (false, entries.map(|(name, _)| name.clone()).collect())
            }
        };
        for name in names.iter().filter(|name| **name != dot_git) {
            let inos = dirs.each_ref().map(|dir| Some(dir.as_ref()?.1.get(name)?.ino));
            pending.push((path.join(name), inos));
        }
        let is_repository = dirs.iter().flatten().any(|(_, dir)| dir.get(&dot_git).is_some());
        if path != *top && (!is_same_dir || is_repository) {
            found.push(path);
        }
        if found.len() + pending.len() > MAX_PATHS {
            return Ok(None);
        }
    }
    Ok(Some(found))
}

/// Returns the paths that may show the source's file `entry`.
fn paths_showing(state: &State, entry: Ino) -> Vec<WorkspacePath> {
    let mut paths = state.live().paths(entry);
    if let Ok(found) = state.index.find(entry) {
        let mappings = state.tree.mappings.iter().filter(|(_, root)| **root == found.root.ino);
        paths.extend(mappings.map(|(at, _)| at.append(&found.path())));
    }
    paths
}

impl Workspace {
    /// Returns the paths under `top` that may have changed since the call that returned `token`.
    /// The workspace's mounts show all those changes when it returns. It costs O(changes).
    #[doc(hidden)]
    #[boxed]
    pub async fn touched_since(
        &self,
        token: Option<u64>,
        top: &WorkspacePath,
    ) -> Result<TouchedPaths> {
        self.flush_all().await?;
        let (_guard, state) = self.guarded_state()?;
        let now = Observation::of(&state);
        let earlier = token.and_then(|token| self.0.monitor_tokens.lock().get(token));
        let earlier = earlier.filter(|it| it.state.tree.policy_time == state.tree.policy_time);
        let paths = match &earlier {
            // Garbage collection may have dropped entries that only the earlier state showed.
            Some(earlier) => self.paths_between(earlier, &now, top).await.ok().flatten(),
            None => None,
        };
        Ok(TouchedPaths { token: self.0.monitor_tokens.lock().add(now), paths })
    }

    /// Makes the next [`Self::touched_since`] answer that any path may have changed.
    #[doc(hidden)]
    pub fn forget_monitor_tokens(&self) {
        *self.0.monitor_tokens.lock() = Default::default();
    }

    async fn paths_between(
        &self,
        earlier: &Observation,
        now: &Observation,
        top: &WorkspacePath,
    ) -> Result<Option<Vec<WorkspacePath>>> {
        let state = &*now.state;
        let Some(mut paths) = touched([earlier.state.live(), state.live()], top).await? else {
            return Ok(None);
        };
        let own_count = paths.len();
        for entry in now.index.changed_since(&earlier.index) {
            paths.extend(paths_showing(state, entry));
        }
        paths.retain(|path| path.starts_with(top) && !self.visible(state).rules.hides(path, false));
        // A change that did not come through the mount may not have reached its cache yet. git would
        // then take the file for unchanged until it is named again.
        let has_others = state.tree.external_commits != earlier.state.tree.external_commits;
        if has_others || paths.len() != own_count {
            let with_dirs =
                paths.iter().flat_map(|path| path.parent().into_iter().chain([path.clone()]));
            self.revalidate_mounts(BTreeSet::from_iter(with_dirs).into_iter().collect()).await;
        }
        Ok(Some(paths))
    }
}
