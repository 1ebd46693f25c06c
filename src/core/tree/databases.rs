//! Keeps the files of a SQLite database at one version when a workspace changes only some of them.
//!
//! A commit may go to the log alone. If the main file then went on following its folder, the log
//! would come to lie beside a version that it was not written for, which corrupts the database.
//! Nothing can be read here, so files are recognised by their names and sizes.

use super::{Dentry, Edit, Mutation, TreeResult};
use crate::{
    Ino, Name,
    index::PinLevel,
    sqlite_files::{self, MAIN, SHM, SUFFIXES},
};

impl Mutation<'_> {
    /// Calls [`Self::pin_database_at`] for each name of a file that is about to be written.
    pub(super) fn pin_database_of(&mut self, ino: Ino) -> TreeResult<()> {
        let is_main = sqlite_files::is_main_size(self.view().attr(ino)?.size);
        let node = self.view().node(ino)?;
        let matters = |dentry: &&Dentry| is_main || sqlite_files::split(&dentry.name).1 != MAIN;
        for dentry in Vec::from_iter(node.dentries.iter().filter(matters).cloned()) {
            self.pin_database_at(&dentry, true)?;
        }
        Ok(())
    }

    /// If the file at `dentry` is part of a database, stops the other parts from following their
    /// source. They still count as unchanged. Without `has_data`, a program has only opened the
    /// database so far, and a large one is not copied for that.
    pub(super) fn pin_database_at(&mut self, dentry: &Dentry, has_data: bool) -> TreeResult<()> {
        if !self.is_change() {
            return Ok(());
        }
        let (stem, changed) = sqlite_files::split(&dentry.name);
        let mut others = Vec::new();
        for position in (MAIN..=SHM).filter(|&it| it != changed) {
            let Ok(name) = Name::new([stem, SUFFIXES[position].as_bytes()].concat()) else {
                continue;
            };
            let file = self.view().lookup(dentry.dir, &name)?.filter(|link| !link.is_dir);
            match file {
                Some(file) if position != MAIN => others.push((file.ino, position)),
                Some(file) if sqlite_files::is_main_size(self.view().attr(file.ino)?.size) => {
                    others.push((file.ino, position))
                }
                _ if position == MAIN => return Ok(()),
                _ => {}
            }
        }
        let is_write = has_data && changed != SHM;
        for (ino, position) in others {
            if !self.pin_unchanged(ino, position, is_write)? && position == MAIN {
                break;
            }
        }
        Ok(())
    }

    /// Stops one file from following its source. Returns `false` if it goes on following.
    fn pin_unchanged(&mut self, ino: Ino, position: usize, is_write: bool) -> TreeResult<bool> {
        if !self.view().followed(ino)?.is_some_and(|found| found.is_following()) {
            return Ok(true);
        }
        let level = if is_write { PinLevel::Available } else { PinLevel::Small };
        let Some((found, base_version)) = self.base_version(ino, level)? else { return Ok(true) };
        // A main file without a pin becomes unreadable if its source changes, but never wrong.
        let is_kept = base_version.pin.is_some()
            || base_version.meta.size == 0
            || (is_write && position == MAIN);
        if !is_kept {
            return Ok(false);
        }
        let was_stale = self.state.tree.stale_bases.contains(&ino);
        self.record_base(ino, level)?;
        // SQLite reads the log only after this, so it cannot have read an older version of it.
        if position != MAIN && found.status.is_assumed && !was_stale {
            self.push(Edit::StaleBase(ino, false))?;
        }
        self.stop_following(ino, &base_version)?;
        Ok(true)
    }
}
