//! Ends a live directory, by removing a copy or by keeping an overlay's upper folder as a layer.

use sandfs_core::{Baseline, Result};

use super::{DirectoryLayout, ImportKind, LiveDirectory};
use crate::mount::live::{
    access::TreeAccess,
    block_on,
    export::remove_unchanged,
    stat_cache::{CacheEntry, Origin},
};

impl LiveDirectory {
    /// Stops exports to the directory of a sandbox that has ended. An overlay that can become a
    /// layer still gets them.
    pub(in crate::mount::live) fn stop_exporting(&mut self, may_become_layer: bool) {
        match &mut self.config.layout {
            DirectoryLayout::Overlay { lower: Some(_), .. } if may_become_layer => {}
            DirectoryLayout::Overlay { merged, lower, .. } => {
                *merged = None;
                *lower = None;
            }
            DirectoryLayout::Copy { .. } => self.is_retired = true,
        }
    }

    /// Deletes the saved baseline. Call it once nothing will recover the directory.
    pub fn discard(&mut self) {
        if let Some(saved) = self.saved.take() {
            let _ = Baseline::discard(&self.config.workspace, saved);
        }
    }

    /// Removes a detached copy, including the changes that could not be imported. What programs
    /// write there meanwhile is imported first. Returns whether all files are gone. Blocks.
    pub fn remove_copy(&mut self, keeps_root: bool) -> Result<bool> {
        self.discard();
        self.watch.disable();
        for _ in 0..3 {
            let mut access = TreeAccess::new(&self.config.files);
            for path in std::mem::take(&mut self.left_out).into_keys() {
                let entry = access
                    .stat(&path)
                    .ok()
                    .flatten()
                    .map(|stat| CacheEntry { stat, origin: Origin::Imported });
                self.cache.set(path, entry);
            }
            drop(access);
            if remove_unchanged(&self.config.files, &mut self.cache, keeps_root) {
                return Ok(true);
            }
            self.poll();
            self.import(ImportKind::Regular)?;
            block_on(self.config.workspace.sync())?;
        }
        Ok(false)
    }

    /// Turns an overlay's upper folder into a new layer, so that what commands built need not be
    /// written out again. Call it after the final import and export. It does nothing unless the
    /// folder matches the workspace exactly.
    pub fn into_layer(self) {
        let DirectoryLayout::Overlay { lower: Some(lower), .. } = self.config.layout else {
            return;
        };
        let is_exact = self.left_out.is_empty()
            && self.not_exported.is_empty()
            && self.recheck.paths.is_empty();
        if is_exact && self.exported.is_some() && self.cache.entries.len() > 1 {
            let upper = (self.config.files.as_path(), self.cache.entries);
            self.live.layers.adopt(&self.live, lower, upper, self.baseline, self.source_cursor);
        }
    }
}
