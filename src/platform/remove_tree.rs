//! Removes a directory tree.

use std::{fs, path::Path};

use super::system;

/// Removes a tree of this user's, whatever its modes. What cannot be removed stays.
pub(crate) fn remove_tree(top: &Path) {
    let mut ahead = vec![top.to_owned()];
    if fs::remove_dir_all(top).is_ok() {
        return;
    }
    while let Some(dir) = ahead.pop() {
        let _ = system::set_mode(&dir, 0o700);
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        ahead.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    let _ = fs::remove_dir_all(top);
}
