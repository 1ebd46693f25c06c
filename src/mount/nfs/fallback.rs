//! Fallbacks for what macOS and Windows both lack: notice of changes to the mount table, bind
//! mounts, and a list of the processes that use a folder.

use std::{io, path::Path, time::Duration};

use sandfs_core::{Error, ErrorKind, Result};

use crate::platform::quote_path;

/// Reports a change at every call, and waits one second where it is asked to wait. The table is
/// cheap enough to read that often.
pub(super) struct ChangeDetector;

impl ChangeDetector {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn has_changed(&self, waits: bool) -> bool {
        std::thread::sleep(Duration::from_secs(waits.into()));
        true
    }
}

pub(super) fn bind(from: &Path, _: &Path) -> Result<()> {
    let message = format!("it is mounted at {} already; use that", quote_path(from));
    Err(Error::new(ErrorKind::Exists, message))
}

pub(crate) fn processes_using(_: &Path) -> Vec<String> {
    Vec::new()
}
