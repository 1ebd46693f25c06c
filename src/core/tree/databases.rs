//! Keeps the files of a SQLite database at one version when a workspace changes only some of them.
//!
//! A commit may go to the log alone. If the main file then went on following its folder, the log
//! would come to lie beside a version that it was not written for, which corrupts the database.
//! Nothing can be read here, so files are recognised by their names and sizes.

use super::{Edit, Place, Step, Txn};
use crate::{
    Ino, Name,
    index::Want,
    sqlite_files::{self, MAIN, SHM, SUFFIXES},
};

impl Txn<'_> {
    /// Calls [`Self::pin_database_at`] for each name of a file that is about to be written.
    pub(super) fn pin_database_of(&mut self, ino: Ino) -> Step<()> {
        let is_main = sqlite_files::is_main_size(self.view().attr(ino)?.size);
        let node = self.view().node(ino)?;
        let matters = |place: &&Place| is_main || sqlite_files::split(&place.name).1 != MAIN;
        for place in Vec::from_iter(node.places.iter().filter(matters).cloned()) {
            self.pin_database_at(&place, true)?;
        }
        Ok(())
    }

    /// If the file at `place` is a part of a database, stops the other parts from following their
    /// source. They stay no change. Unless the file `has_data`, a program has only opened the
    /// database so far, and a large one is not copied for that.
    pub(super) fn pin_database_at(&mut self, place: &Place, has_data: bool) -> Step<()> {
        if !self.is_change() {
            return Ok(());
        }
        let (stem, changed) = sqlite_files::split(&place.name);
        let mut others = Vec::new();
        for position in (MAIN..=SHM).filter(|&it| it != changed) {
            let Ok(name) = Name::new([stem, SUFFIXES[position].as_bytes()].concat()) else {
                continue;
            };
            let file = self.view().lookup(place.dir, &name)?.filter(|link| !link.is_dir);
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
    fn pin_unchanged(&mut self, ino: Ino, position: usize, is_write: bool) -> Step<bool> {
        if !self.view().followed(ino)?.is_some_and(|found| found.is_following()) {
            return Ok(true);
        }
        let want = if is_write { Want::Available } else { Want::Small };
        let Some((found, basis)) = self.basis(ino, want)? else { return Ok(true) };
        // A main file without a pin becomes unreadable if its source changes, and never wrong.
        let is_kept = basis.pin.is_some() || basis.meta.size == 0 || (is_write && position == MAIN);
        if !is_kept {
            return Ok(false);
        }
        let was_unsafe = self.state.tree.unsafe_bases.contains(&ino);
        self.fix_base(ino, want)?;
        // SQLite reads the log only after this, so it has no older version of it in mind.
        if position != MAIN && found.facts.is_assumed && !was_unsafe {
            self.push(Edit::UnsafeBase(ino, false))?;
        }
        self.stop_following(ino, &basis)?;
        Ok(true)
    }
}
