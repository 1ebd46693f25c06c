//! Room that is set aside on the home's disk, for when a command has filled it.
//!
//! The store can keep a command's large files without copying them, but it must still write their
//! checksums and a record.

use std::{fs, path::Path};

use crate::platform::system;

pub(crate) const NAME: &str = "reserve";
const SIZE: u64 = 2 << 20;
/// A disk with less room than this is nearly full.
pub(crate) const LOW: u64 = 32 << 20;

/// Sets the room aside in `dir`, unless that is done or the disk is full already.
pub(crate) fn restock(dir: &Path) {
    let path = dir.join(NAME);
    if !path.exists() && system::free_space(dir).is_ok_and(|free| free > 4 * SIZE) {
        let _ = fs::File::create(path).and_then(|file| system::allocate(&file, SIZE));
    }
}

pub(super) fn release(dir: &Path) {
    let _ = fs::remove_file(dir.join(NAME));
}
