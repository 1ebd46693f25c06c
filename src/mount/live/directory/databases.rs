//! Handles the SQLite databases that programs use in a live directory.

use std::collections::{BTreeMap, BTreeSet};

use sandfs_core::{Destination, Result, ScannedEntry, WorkspacePath, sqlite_main_file};
use sandfs_sources::{FolderSource, describe_host, is_database_locked};

use super::{DirectoryLayout, LiveDirectory};
use crate::mount::live::{
    access::TreeAccess,
    block_on,
    stat_cache::{CacheEntry, Origin},
};

impl LiveDirectory {
    /// Makes the workspace keep the main file of each database whose log is among `changes`. A log
    /// is valid only with the main file that it was written for.
    pub(super) fn keep_main_files(
        &mut self,
        access: &mut TreeAccess,
        changes: &BTreeMap<WorkspacePath, Option<ScannedEntry>>,
    ) -> Result<()> {
        let written = changes.iter().filter(|(_, scanned)| scanned.is_some());
        let mains = BTreeSet::from_iter(written.filter_map(|(path, _)| sqlite_main_file(path)));
        for main in mains.iter().filter(|main| !changes.contains_key(*main)) {
            let Some(&CacheEntry { stat, origin: Origin::Written(version) }) = self.cache.get(main)
            else {
                continue;
            };
            if !matches!(access.stat(main), Ok(Some(now)) if now.matches(&stat)) {
                continue;
            }
            let Ok(host) = access.host_path(main) else { continue };
            let Ok(meta) = describe_host(&host) else { continue };
            let scanned =
                ScannedEntry { meta, host, identity: None, is_final: false, is_whole: false };
            block_on(self.config.workspace.keep_main_file(
                &mut self.baseline,
                main,
                scanned,
                version,
            ))?;
        }
        Ok(())
    }

    /// Returns whether a program has opened a database whose main file has changed in its source.
    /// The import pins that file, so it must come before the export that would replace the file.
    pub(super) fn has_database_to_import(&self) -> bool {
        let changed = &self.recheck.paths;
        let is_affected = |path: &WorkspacePath| {
            !self.left_out.contains_key(path)
                && sqlite_main_file(path)
                    .is_some_and(|main| main.ancestors().any(|it| changed.contains(&it)))
        };
        !changed.is_empty() && self.dirty.keys().any(is_affected)
    }

    /// Returns whether a program has the database with this main file open in the directory.
    /// Blocks.
    pub(in crate::mount::live) fn is_database_open(&self, main: &WorkspacePath) -> bool {
        let Some(root) = self.shown_root() else { return false };
        match self.config.layout {
            _ if self.is_retired => false,
            DirectoryLayout::Copy { .. } => FolderSource::open(root)
                .is_ok_and(|folder| block_on(folder.is_database_open(main)).unwrap_or(false)),
            // Programs open the file by a path in their own namespace, so only their lock on it can
            // be seen from here.
            DirectoryLayout::Overlay { .. } => {
                TreeAccess::new(&root).host_path(main).is_ok_and(|host| is_database_locked(&host))
            }
        }
    }
}
