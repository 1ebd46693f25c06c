//! Takes what programs have written in a live directory into its workspace.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Result, Scan, Timestamp, WorkspacePath};

use super::{Directory, Layout, Occasion};
use crate::{
    mount::live::{access::Access, reserve, scan::Found, wait},
    platform::shown,
};

/// The longest that an import waits for a program to finish deleting files.
const MAX_SETTLING: Duration = Duration::from_secs(60);

/// Whether a path is in a directory that a build tool or a package manager keeps. Only there may a
/// file show more links than it has, since gzip and others refuse such a file.
fn is_tool_owned(root: &Path, path: &WorkspacePath) -> bool {
    path.ancestors().skip(1).any(|dir| {
        let has = |marker| dir.under(root).is_ok_and(|host| host.join(marker).exists());
        dir.name().is_some_and(|name| matches!(name.as_bytes(), b".git" | b"node_modules"))
            || has("CACHEDIR.TAG")
            || has("pyvenv.cfg")
    })
}

impl Directory {
    /// Finds the changes. A copy in which files keep disappearing is given time, because it may be
    /// on its way to being deleted as a whole. That must not count as deleting its files.
    fn find_changes(&mut self, access: &mut Access) -> Found {
        let began = Instant::now();
        let mut settled = 0;
        loop {
            let found = self.scanner(access).changed();
            let deletions = found.deletions();
            let is_guarded = matches!(self.setup.layout, Layout::Copy { identity: Some(_) });
            if !is_guarded
                || deletions <= settled
                || began.elapsed() > MAX_SETTLING
                || self.is_lost()
            {
                return found;
            }
            settled = deletions;
            let share = 500 * deletions / self.cache.entries.len().max(1);
            std::thread::sleep(Duration::from_millis((10 + share + deletions).min(1000) as u64));
            self.poll();
        }
    }

    /// Whether the store's disk has too little room for a copy of what waits to be imported.
    pub(in crate::mount::live) fn is_cramped(&self) -> bool {
        let Some(space) = self.setup.workspace.space().ok().filter(|it| it.total > 0) else {
            return false;
        };
        let mut access = Access::new(&self.setup.files);
        let size = |path| {
            access.stat(path).ok().flatten().filter(|it| !it.is_sparse).map_or(0, |it| it.size)
        };
        self.dirty.keys().map(size).fold(reserve::LOW, u64::saturating_add) > space.free
    }

    /// Takes into the workspace what [`Self::poll`] has found, all at once or not at all.
    pub(in crate::mount::live) fn import(&mut self, occasion: Occasion) -> Result<()> {
        self.is_final |= occasion != Occasion::Ordinary;
        if self.dirty.is_empty() {
            return Ok(());
        }
        let began = Timestamp::now();
        let mut access = Access::new(&self.setup.files);
        let mut found = self.find_changes(&mut access);
        let root = self.shown_root().unwrap_or_else(|| self.setup.files.clone());
        let may_adopt = |path: &WorkspacePath| match occasion {
            Occasion::Ordinary => false,
            Occasion::Last => cfg!(target_os = "linux") && is_tool_owned(&root, path),
            Occasion::LastOnFullDisk => cfg!(target_os = "linux"),
        };
        let renames = found.renames(&self.cache);
        let mut changes = self.scanner(&mut access).changes(&mut found, may_adopt);
        if self.is_lost() {
            return Ok(());
        }
        if cfg!(windows) {
            for (path, left) in &mut changes {
                // Windows keeps only whether a file can be written.
                if let Some((left, old)) =
                    left.as_mut().zip(wait(self.baseline.view().lstat(path)).ok())
                    && (left.meta.kind, left.meta.mode & 0o200) == (old.kind, old.mode & 0o200)
                {
                    left.meta.mode = old.mode;
                }
            }
        }
        let unobserved = match &self.setup.layout {
            Layout::Overlay { unobserved, .. } => *unobserved,
            Layout::Copy { .. } => None,
        };
        self.keep_main_files(&mut access, &changes)?;
        let is_urgent = occasion == Occasion::LastOnFullDisk;
        let scan =
            Scan { changes, renames, writer: self.setup.name.clone(), unobserved, is_urgent };
        let handle = self.writers.last().map_or(&self.setup.workspace, |it| &it.handle);
        let imported = match found.stats.is_empty() {
            true => Default::default(),
            false => wait(handle.import(&mut self.baseline, scan))?,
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
                widened.contains(&path).then(|| access.stat(&path).ok().flatten()).flatten();
            let stat =
                stat.map(|old| restored.filter(|now| now.has_same_content(&old)).unwrap_or(old));
            self.is_unsaved = true;
            self.cache.set(path, stat.map(|stat| Found::entry(stat, began)));
        }
        for writer in &mut self.writers {
            writer.returned.changes += imported.returned.changes;
            writer.returned.conflicts.extend(imported.returned.conflicts.iter().cloned());
            writer
                .returned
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

    /// An error for a failed import, which says where the files are and what to do.
    pub(in crate::mount::live) fn explain(&self, error: &Error) -> Error {
        let name = self.setup.workspace.name().unwrap_or_else(|| "WS".into());
        let is_full = error.kind() == ErrorKind::NoSpace;
        let why = match self.setup.layout {
            _ if !is_full => error.to_string(),
            Layout::Copy { identity: Some(_) } => {
                "the home's disk is full; free some space, or remove files there".into()
            }
            _ => format!(
                "the home's disk is full; free some space, or give them up with \
                 \"sandfs stop {name} --discard\""
            ),
        };
        let whose = &self.setup.name;
        let place = shown(&self.setup.files);
        let message =
            format!("cannot take in the changes of {whose} yet, so they stay in {place}: {why}");
        Error::new(if is_full { ErrorKind::NoSpace } else { ErrorKind::Io }, message)
    }
}
