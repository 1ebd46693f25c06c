//! Decides which changes are left out as ignored.

use crate::{
    Change, ChangeKind, Kind, Result, WorkspacePath,
    delta::{Delta, Filter},
    git::Ignores,
    path::is_finder_file,
    sqlite,
    tree::{State, View},
};

/// Applies git's ignore rule to the differences between two views.
pub(crate) struct IgnoredChanges<'a> {
    before: Ignores<'a>,
    after: Ignores<'a>,
    views: [View<'a>; 2],
    filter: &'a Filter,
}

impl<'a> IgnoredChanges<'a> {
    /// Prepares for two views, of which the second belongs to `state`.
    pub fn new(state: &'a State, [before, after]: [View<'a>; 2], filter: &'a Filter) -> Self {
        Self {
            before: Ignores::new(state, before),
            after: Ignores::new(state, after),
            views: [before, after],
            filter,
        }
    }

    /// Returns whether a change is left out. Clears its `renamed_from` if the old path is left out.
    pub async fn leaves_out(&mut self, delta: &Delta, change: &mut Change) -> Result<bool> {
        let is_dir = change.file_type == Kind::Dir;
        if let Some(from) = &change.renamed_from {
            // If only the new path were left out, the move of a file that counts would become its
            // deletion.
            if !self.leaves_out_path(from, is_dir, true).await? {
                return Ok(false);
            }
            change.renamed_from = None;
        }
        if let Some(is_left_out) = self.leaves_out_database_file(delta).await? {
            return Ok(is_left_out);
        }
        if let (ChangeKind::Added, Some(item)) = (change.kind, delta.after)
            && !self.filter.names(&change.path)
            && (is_finder_file(&change.path)
                || self.after.is_submodule_checkout(&change.path, item.ino).await?)
        {
            return Ok(true);
        }
        let is_deleted = change.kind == ChangeKind::Deleted;
        if is_deleted
            && !self.filter.names(&change.path)
            && self.after.is_in_emptied_submodule(&change.path).await?
        {
            return Ok(true);
        }
        self.leaves_out_path(&change.path, is_dir, is_deleted).await
    }

    /// Returns whether a companion of a database is left out, if its main file decides that.
    /// Patterns such as `*.db` or `*-wal` match only some of the files, and must not separate them.
    async fn leaves_out_database_file(&mut self, delta: &Delta) -> Result<Option<bool>> {
        let Some((main, position)) = sqlite::main_of(&delta.path) else { return Ok(None) };
        if sqlite::find(&self.views, &main).await?.is_none() {
            return Ok(None);
        }
        let is_deleted = self.views[1].leaf_at(&main).await?.is_none();
        if self.leaves_out_path(&main, false, is_deleted).await? {
            return Ok(Some(true));
        }
        let sides = [delta.before, delta.after];
        let has_data = position != sqlite::SHM && sides.iter().flatten().any(|it| !it.is_empty);
        Ok(has_data.then_some(false))
    }

    /// Returns whether a path is ignored, and the filter names neither it nor an ignored directory
    /// above.
    pub async fn leaves_out_path(
        &mut self,
        path: &WorkspacePath,
        is_dir: bool,
        is_deleted: bool,
    ) -> Result<bool> {
        if self.filter.names(path) || !self.is_ignored(path, is_dir, is_deleted).await? {
            return Ok(false);
        }
        let filter = self.filter;
        for named in path.ancestors().skip(1).filter(|dir| filter.names(dir)) {
            if self.is_ignored(&named, true, is_deleted).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn is_ignored(
        &mut self,
        path: &WorkspacePath,
        is_dir: bool,
        is_deleted: bool,
    ) -> Result<bool> {
        // A deleted file's pattern may have gone with it, as a virtual environment's does.
        let matches = self.after.matches(path, is_dir).await?
            || (is_deleted && self.before.matches(path, is_dir).await?);
        if !matches {
            return Ok(false);
        }
        Ok(match self.after.tracks(path, is_dir).await? {
            Some(true) => false,
            Some(false) if !is_deleted => true,
            // `git rm` has taken it out of the index, or the index is gone.
            _ => self.before.tracks(path, is_dir).await? != Some(true),
        })
    }
}
