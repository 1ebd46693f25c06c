//! SQLite databases that programs use in a live directory.

use std::collections::{BTreeMap, BTreeSet};

use sandfs_core::{Destination, Result, ScannedEntry, WorkspacePath, sqlite_main_file};
use sandfs_sources::{FolderSource, describe_host, is_database_locked};

use super::{Directory, Layout};
use crate::mount::live::{
    access::Access,
    stats::{Entry, Origin},
    wait,
};

impl Directory {
    /// Has the workspace keep the main files that the logs among `changes` were written for.
    pub(super) fn keep_main_files(
        &mut self,
        access: &mut Access,
        changes: &BTreeMap<WorkspacePath, Option<ScannedEntry>>,
    ) -> Result<()> {
        let written = changes.iter().filter(|(_, left)| left.is_some());
        let mains = BTreeSet::from_iter(written.filter_map(|(path, _)| sqlite_main_file(path)));
        for main in mains.iter().filter(|main| !changes.contains_key(*main)) {
            let Some(&Entry { stat, origin: Origin::Written(version) }) = self.cache.get(main)
            else {
                continue;
            };
            if !matches!(access.stat(main), Ok(Some(now)) if now.matches(&stat)) {
                continue;
            }
            let Ok(host) = access.host(main) else { continue };
            let Ok(meta) = describe_host(&host) else { continue };
            let left =
                ScannedEntry { meta, host, identity: None, is_final: false, is_whole: false };
            wait(self.setup.workspace.keep_main_file(&mut self.baseline, main, left, version))?;
        }
        Ok(())
    }

    /// Whether a program has opened a database whose main file has changed in its source. The
    /// import pins that file, and so must come before the export that would replace it.
    pub(super) fn has_database_to_import(&self) -> bool {
        let changed = &self.recheck.paths;
        let is_affected = |path: &WorkspacePath| {
            !self.left_out.contains_key(path)
                && sqlite_main_file(path)
                    .is_some_and(|main| main.ancestors().any(|it| changed.contains(&it)))
        };
        !changed.is_empty() && self.dirty.keys().any(is_affected)
    }

    /// Whether a program has the database with this main file open here. Blocks.
    pub(in crate::mount::live) fn is_database_open(&self, main: &WorkspacePath) -> bool {
        let Some(root) = self.shown_root() else { return false };
        match self.setup.layout {
            _ if self.is_retired => false,
            Layout::Copy { .. } => FolderSource::open(root)
                .is_ok_and(|folder| wait(folder.is_database_open(main)).unwrap_or(false)),
            // Programs have the file under a path of their own namespace, so only a lock shows.
            Layout::Overlay { .. } => {
                Access::new(&root).host(main).is_ok_and(|host| is_database_locked(&host))
            }
        }
    }
}
