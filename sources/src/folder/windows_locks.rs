//! Finds out whether a program has a SQLite database open, on Windows.

use std::{io, path::Path};

use windows_sys::Win32::Storage::FileSystem::DELETE;

use super::host;

const ERROR_SHARING_VIOLATION: i32 = 32;

/// Returns whether any connection has the database open. SQLite opens its files without sharing the
/// right to delete them, so requesting that right fails for as long as a connection lasts.
pub(super) fn is_database_open(path: &Path) -> io::Result<bool> {
    host::check_ancestors(path)?;
    let refusal = host::open(path, DELETE).err();
    Ok(refusal.is_some_and(|cause| cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION)))
}

pub(super) fn is_database_locked(path: &Path) -> bool {
    is_database_open(path).unwrap_or(false)
}
