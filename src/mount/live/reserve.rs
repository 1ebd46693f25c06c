//! Disk space that is reserved in the home, for when a command has filled the disk.
//!
//! The store can adopt a command's large files without copying them, but it must still write their
//! checksums and a record.

use std::{fs, path::Path};

use crate::platform::system;

/// The name of the file that takes up the space.
pub(crate) const NAME: &str = "reserve";
const SIZE: u64 = 2 << 20;
/// A disk with fewer free bytes than this counts as nearly full.
pub(crate) const LOW_SPACE: u64 = 32 << 20;

/// Creates the reserve in `dir`, unless it exists or the disk is full already.
pub(crate) fn ensure(dir: &Path) {
    let path = dir.join(NAME);
    if !path.exists() && system::free_space(dir).is_ok_and(|free| free > 4 * SIZE) {
        let _ = fs::File::create(path).and_then(|file| system::allocate(&file, SIZE));
    }
}

/// Frees the reserved space.
pub(super) fn release(dir: &Path) {
    let _ = fs::remove_file(dir.join(NAME));
}
