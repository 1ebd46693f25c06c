//! Imports what programs have written in a live directory into its workspace.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Result, Scan, Timestamp, WorkspacePath};

use super::{DirectoryLayout, ImportKind, LiveDirectory};
use crate::{
    mount::live::{access::TreeAccess, block_on, reserve, scan::ScanResult},
    platform::quote_path,
};

/// The longest that an import waits for a program to finish deleting files.
const MAX_DELETION_WAIT: Duration = Duration::from_secs(60);

/// Returns whether a path is in a directory that a build tool or a package manager owns.
///
/// Only there may the store adopt a file by a hard link. An adopted file shows an extra link, and
/// programs such as gzip refuse to work on such a file.
fn is_tool_owned(root: &Path, path: &WorkspacePath) -> bool {
    path.ancestors().skip(1).any(|dir| {
        let has = |marker| dir.under(root).is_ok_and(|host| host.join(marker).exists());
        dir.name().is_some_and(|name| matches!(name.as_bytes(), b".git" | b"node_modules"))
            || has("CACHEDIR.TAG")
            || has("pyvenv.cfg")
    })
}

impl LiveDirectory {
    /// Scans the dirty paths. While files keep disappearing from a copy, it waits and scans again.
    /// The user may be deleting the whole folder, which must detach it and not delete its files
    /// from the workspace.
    fn find_changes(&mut self, access: &mut TreeAccess) -> ScanResult {
        let began = Instant::now();
        let mut seen_deletions = 0;
        loop {
            let found = self.scanner(access).changed();
            let deletions = found.deletions();
            let is_guarded =
                matches!(self.config.layout, DirectoryLayout::Copy { identity: Some(_) });
            if !is_guarded
                || deletions <= seen_deletions
                || began.elapsed() > MAX_DELETION_WAIT
                || self.is_lost()
            {
                return found;
            }
            seen_deletions = deletions;
            let fraction_ms = 500 * deletions / self.cache.entries.len().max(1);
            std::thread::sleep(Duration::from_millis(
                (10 + fraction_ms + deletions).min(1000) as u64
            ));
            self.poll();
        }
    }

    /// Returns whether the store's disk has too little space for a copy of the files that wait to
    /// be imported.
    pub(in crate::mount::live) fn is_low_on_space(&self) -> bool {
        let Some(space) = self.config.workspace.space().ok().filter(|it| it.total > 0) else {
            return false;
        };
        let mut access = TreeAccess::new(&self.config.files);
        let size = |path| {
            access.stat(path).ok().flatten().filter(|it| !it.is_sparse).map_or(0, |it| it.size)
        };
        self.dirty.keys().map(size).fold(reserve::LOW_SPACE, u64::saturating_add) > space.free
    }

    /// Imports the changes at the paths that [`Self::poll`] has found, atomically.
    pub(in crate::mount::live) fn import(&mut self, import_kind: ImportKind) -> Result<()> {
        self.is_final |= import_kind != ImportKind::Regular;
        if self.dirty.is_empty() {
            return Ok(());
        }
        let began = Timestamp::now();
        let mut access = TreeAccess::new(&self.config.files);
        let mut found = self.find_changes(&mut access);
        let root = self.shown_root().unwrap_or_else(|| self.config.files.clone());
        let may_adopt = |path: &WorkspacePath| match import_kind {
            ImportKind::Regular => false,
            ImportKind::Final => cfg!(target_os = "linux") && is_tool_owned(&root, path),
            ImportKind::FinalOnFullDisk => cfg!(target_os = "linux"),
        };
        let renames = found.renames(&self.cache);
        let mut changes = self.scanner(&mut access).changes(&mut found, may_adopt);
        if self.is_lost() {
            return Ok(());
        }
        if cfg!(windows) {
            for (path, scanned) in &mut changes {
                // Windows keeps only whether a file can be written.
                if let Some((scanned, old)) =
                    scanned.as_mut().zip(block_on(self.baseline.view().lstat(path)).ok())
                    && (scanned.meta.kind, scanned.meta.mode & 0o200)
                        == (old.kind, old.mode & 0o200)
                {
                    scanned.meta.mode = old.mode;
                }
            }
        }
        let unobserved = match &self.config.layout {
            DirectoryLayout::Overlay { unobserved, .. } => *unobserved,
            DirectoryLayout::Copy { .. } => None,
        };
        self.keep_main_files(&mut access, &changes)?;
        let is_urgent = import_kind == ImportKind::FinalOnFullDisk;
        let scan =
            Scan { changes, renames, writer: self.config.name.clone(), unobserved, is_urgent };
        let handle = self.writers.last().map_or(&self.config.workspace, |it| &it.handle);
        let imported = match found.stats.is_empty() {
            true => Default::default(),
            false => block_on(handle.import(&mut self.baseline, scan))?,
        };

        let widened = BTreeSet::from_iter(access.restore());
        let mut gone = |path: &WorkspacePath| !matches!(access.stat(path), Ok(Some(_)));
        let dirty = std::mem::take(&mut self.dirty);

        self.left_out.retain(|path, _| {
            let is_under_change = path.ancestors().any(|above| dirty.contains_key(&above));
            let was_removed = is_under_change && self.cache.get(path).is_none() && gone(path);
            !found.seen.contains(path) && !was_removed
        });
        for (path, stat) in
            found.stats.into_iter().filter(|it| !imported.left_out.contains_key(&it.0))
        {
            let restored =
                if widened.contains(&path) { access.stat(&path).ok().flatten() } else { None };
            let stat =
                stat.map(|old| restored.filter(|now| now.has_same_content(&old)).unwrap_or(old));
            self.is_unsaved = true;
            self.cache.set(path, stat.map(|stat| ScanResult::entry(stat, began)));
        }
        for command in &mut self.writers {
            command.result.changes += imported.returned.changes;
            command.result.conflicts.extend(imported.returned.conflicts.iter().cloned());
            command
                .result
                .refused
                .extend(imported.returned.refused.iter().chain(found.failed.values()).cloned());
        }
        self.left_out.extend(found.failed);
        self.left_out
            .extend(imported.left_out.into_iter().filter_map(|(path, why)| Some((path, why?))));
        if self.is_unsaved {
            self.exported = None;
        }
        self.forget_own_events(&widened);
        Ok(())
    }

    /// Turns the error of a failed import into one that says where the files are and what to do.
    pub(in crate::mount::live) fn explain(&self, error: &Error) -> Error {
        let name = self.config.workspace.name().unwrap_or_else(|| "WS".into());
        let is_full = error.kind() == ErrorKind::NoSpace;
        let why = match self.config.layout {
            _ if !is_full => error.to_string(),
            DirectoryLayout::Copy { identity: Some(_) } => {
                "the home's disk is full; free some space, or remove files there".into()
            }
            _ => format!(
                "the home's disk is full; free some space, or give them up with \
                 \"sandfs stop {name} --discard\""
            ),
        };
        let owner = &self.config.name;
        let folder = quote_path(&self.config.files);
        let message =
            format!("cannot import the changes of {owner} yet, so they stay in {folder}: {why}");
        Error::new(if is_full { ErrorKind::NoSpace } else { ErrorKind::Io }, message)
    }
}
