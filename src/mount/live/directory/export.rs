//! Decides what to export to a live directory, and updates its baseline afterwards.

use std::collections::BTreeSet;

use sandfs_core::{Recheck, Result, WorkspacePath};

use super::{DirectoryLayout, LiveDirectory};
use crate::mount::live::{
    access::TreeAccess,
    block_on,
    export::{Exporter, files_to_write},
};

impl LiveDirectory {
    /// Writes out the workspace's current state, including changes in the sources that its files
    /// follow. Returns whether programs' changes were in the way, which must be imported first.
    ///
    /// Sources without file events are checked only with `checks_unwatched`.
    pub(in crate::mount::live) fn export(&mut self, checks_unwatched: bool) -> Result<bool> {
        if self.is_retired {
            return Ok(false);
        }
        let Some(root) = self.shown_root() else { return Ok(false) };
        let (lower, is_source_mounted) = match &self.config.layout {
            DirectoryLayout::Overlay { lower, unobserved, .. } => {
                (lower.clone(), unobserved.is_some())
            }
            DirectoryLayout::Copy { .. } => (None, false),
        };
        let target = self.config.workspace.baseline()?;
        let changed = self
            .source_cursor
            .advance(&self.live, &target, checks_unwatched, is_source_mounted)?
            .paths;
        self.recheck.paths.extend(changed);
        if is_source_mounted {
            self.recheck.paths.remove(&WorkspacePath::root());
        }
        let is_exported =
            self.exported.as_ref().is_some_and(|it| it.is_present_in(&self.config.workspace));
        if is_exported && self.recheck.paths.is_empty() {
            return Ok(false);
        }
        if self.has_database_to_import() {
            return Ok(true);
        }
        let (updates, warnings) =
            block_on(target.updates(Some(&self.baseline), &self.recheck, |_, _| false))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let writing = files_to_write(&updates, &self.cache);
        if !writing.is_empty() {
            // An error is ignored, so that the files are written even on a full disk.
            let _ = self.cache.save(self.saved, writing);
        }
        let done = Exporter {
            state: &target,
            files: TreeAccess::new(&self.config.files),
            visible: TreeAccess::new(&root),
            cache: &mut self.cache,
            dirty: &mut self.dirty,
            watch: &self.watch,
            lower_version: &|path| lower.as_ref()?.version(path),
            is_final: self.is_final,
            outcome: Default::default(),
        }
        .run(&updates);
        self.forget_own_events(&done.written);

        let kept = BTreeSet::from_iter(done.changed.iter().chain(done.failed.keys()).cloned());
        self.baseline = block_on(
            target.with_paths_from(&self.baseline, &Vec::from_iter(kept.iter().cloned())),
        )?;
        let is_blocked = done.changed.iter().any(|path| !self.left_out.contains_key(path));
        self.not_exported.retain(|path, _| !updates.contains_key(path));
        self.not_exported.extend(done.failed);
        self.recheck = Recheck { paths: done.changed, everything: false };
        self.recheck.paths.retain(|path| !self.left_out.contains_key(path));
        self.exported = (!is_blocked).then_some(target);
        self.is_unsaved = true;
        Ok(is_blocked)
    }
}
