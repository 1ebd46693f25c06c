//! Resolves stored conflicts.

use serde::{Deserialize, Serialize};

use super::markers;
use crate::{
    Conflict, Error, ErrorKind, Kind, Result, Workspace, WorkspacePath, boxed,
    error::if_readable,
    probe::SourceProbe,
    sqlite::{self, MAIN},
    tree::{Backing, Edit, Leaf, Leaves, Mutation, Side, State, StoredConflict, TreeResult, View},
};

/// Which side of a conflict stays. A side is always a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    /// The workspace's own side. Against a folder, the next apply then overwrites what conflicted.
    Ours,
    /// The merged workspace's, or the folder's.
    Theirs,
    /// What the workspace has now, after it was corrected by hand.
    Done,
}

impl Mutation<'_> {
    /// Makes `paths` hold `leaves` and nothing else.
    fn replace(&mut self, paths: &[WorkspacePath], leaves: &Leaves) -> TreeResult<()> {
        for path in paths {
            if self.side == Side::Base || leaves.get(path).is_none_or(|leaf| leaf.is_dir()) {
                self.remove_tree(path)?;
            }
        }
        for (path, leaf) in leaves {
            match self.side {
                Side::Base => self.put_base_leaf(path, leaf, path)?,
                Side::Live => _ = self.put_leaf(path, leaf, true)?,
            }
        }
        Ok(())
    }

    /// Resolves one conflict. If the folder's side is chosen, `source` is what the folder has now.
    fn resolve(
        &mut self,
        stored: &StoredConflict,
        how: Resolution,
        source: &Leaves,
    ) -> TreeResult<()> {
        let paths = &stored.paths;
        self.is_rebase = stored.conflict.with.is_none();
        let (live, base) = match (self.is_rebase, how) {
            (false, Resolution::Ours) => (stored.ours.as_ref(), None),
            (false, Resolution::Theirs) => (Some(&stored.theirs), None),
            (false, Resolution::Done) => (None, None),
            (true, Resolution::Theirs) => (Some(source), Some(source)),
            (true, Resolution::Ours) => (stored.ours.as_ref(), Some(&stored.theirs)),
            (true, Resolution::Done) => (None, Some(&stored.theirs)),
        };
        for (side, leaves) in [(Side::Live, live), (Side::Base, base)] {
            self.side = side;
            leaves.map_or(Ok(()), |leaves| self.replace(paths, leaves))?;
        }
        self.side = Side::Live;
        Ok(self.push(Edit::StoredConflict(stored.conflict.path.clone(), None))?)
    }
}

/// Returns the files at or under `tops` that follow a source's file which is gone.
async fn orphans(view: View<'_>, tops: &[WorkspacePath]) -> Result<Vec<WorkspacePath>> {
    let mut pending = tops.to_vec();
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        let Some(leaf) = view.leaf_at(&path).await? else { continue };
        if let Some(mut entry) = view.followed(leaf.ino)? {
            let outcome = view.index.restat(&mut entry).await;
            found.extend(
                outcome.is_err_and(|it| it.kind() == ErrorKind::SourceChanged).then_some(path),
            );
        } else if leaf.is_dir() {
            let dir = view.with_listings(|| view.dir(leaf.ino)).await?;
            pending.extend(dir.after(0).map(|(name, _)| path.join(name)));
        }
    }
    Ok(found)
}

/// Returns whether a file no longer has the version that the workspace built on.
async fn is_lost(view: View<'_>, leaf: &Leaf) -> Result<bool> {
    if let Some(found) = view.followed(leaf.ino)? {
        return Ok(found.is_following() && found.meta().version != found.first_meta().version);
    }
    let content = leaf.content(view.index)?;
    let unpinned = content.extents().find(|it| matches!(it.1.backing, Backing::Source(..)));
    let Some((offset, _)) = unpinned else { return Ok(false) };
    Ok(if_readable(content.read(view.index, offset, 1).await)?.is_none())
}

/// Refuses to keep the workspace's side of a database whose log may belong to another version of
/// its main file.
async fn check_log_fits(state: &State, stored: &StoredConflict, how: Resolution) -> Result<()> {
    let path = &stored.conflict.path;
    let live = state.live();
    let Some(paths) = sqlite::find(&[live], path).await? else { return Ok(()) };
    let mut files = Vec::new();
    let mut has_log = false;
    for (position, path) in sqlite::data_files(&paths).iter().enumerate() {
        match live.leaf_at(path).await?.filter(|leaf| leaf.kind() == Kind::File) {
            Some(leaf) => {
                let leaf = files.push_mut(live.fresh_leaf(leaf.ino).await?);
                has_log |=
                    position != MAIN && !sqlite::is_blank(live.index, leaf, position).await?;
            }
            None if position == MAIN => return Ok(()),
            None => {}
        }
    }
    if !has_log {
        return Ok(());
    }
    for leaf in &files {
        if is_lost(live, leaf).await? {
            let message = "the workspace has no copy of the version of this database that its log \
                           was written for, so keeping its side would corrupt it; choose the \
                           other side";
            return Err(Error::new(ErrorKind::Invalid, message).at(path));
        }
    }
    let base = state.view(Side::Base).leaf_at(path).await?;
    let is_uncertain = base.is_some_and(|base| {
        state.tree.stale_bases.contains(&base.ino) && base.meta.version == files[MAIN].meta.version
    });
    if is_uncertain && how == Resolution::Ours && stored.conflict.with.is_none() {
        let message = "this database changed in its source after the workspace first read it, so \
                       the workspace's log may belong to an older version; choose the other side, \
                       or run PRAGMA integrity_check in the workspace and resolve it as done";
        return Err(Error::new(ErrorKind::Invalid, message).at(path));
    }
    Ok(())
}

impl Workspace {
    /// Ends the conflicts at or under `paths` in one step, and returns them.
    #[boxed]
    pub async fn resolve(&self, paths: &[WorkspacePath], how: Resolution) -> Result<Vec<Conflict>> {
        let _operation = self.begin_operation("resolve").await?;
        let (_guard, state) = self.guarded_state()?;
        let is_named =
            |stored: &StoredConflict, path| stored.paths.iter().any(|it| it.starts_with(path));
        let all = &state.tree.stored_conflicts;
        if let Some(path) = paths.iter().find(|path| !all.values().any(|it| is_named(it, path))) {
            return Err(Error::new(ErrorKind::NotFound, "there is no conflict there").at(path));
        }
        let mut chosen = Vec::new();
        let mut gone = Vec::new();
        // The innermost come first, because a directory's side replaces everything in it.
        for stored in all.values().rev().filter(|it| paths.iter().any(|path| is_named(it, path))) {
            let Conflict { path, with, .. } = &stored.conflict;
            let mut source = Leaves::new();
            if how == Resolution::Done
                && stored.conflict.has_markers
                && markers::are_left(&state, stored).await?
            {
                let message = "it still has conflict markers; edit them out, or choose one side";
                return Err(Error::new(ErrorKind::Invalid, message).at(path));
            }
            if how != Resolution::Theirs {
                check_log_fits(&state, stored, how).await?;
            } else {
                self.check_databases_closed(&state, &stored.paths).await?;
            }
            if how == Resolution::Theirs && with.is_none() {
                source = SourceProbe::of(&state).only(&stored.paths).await?;
                state
                    .index
                    .freeze_entries(source.values().filter_map(Leaf::entry).collect())
                    .await?;
            } else if with.is_none() {
                // Otherwise they would count as new files, which have no content to apply.
                gone.extend(orphans(state.live(), &stored.paths).await?);
            }
            chosen.push((stored, source));
        }
        self.change_guarded(|mutation| {
            mutation.is_rebase = true;
            gone.iter().try_for_each(|path| mutation.remove_tree(path))?;
            chosen.iter().try_for_each(|(stored, source)| mutation.resolve(stored, how, source))
        })
        .await?;
        Ok(chosen.iter().rev().map(|(stored, _)| stored.conflict.clone()).collect())
    }
}
