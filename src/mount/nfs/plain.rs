//! What macOS and Windows both lack: word of changes to the table, binds, and a list of users.

use std::{io, path::Path, time::Duration};

use sandfs_core::{Error, ErrorKind, Result};

use crate::platform::shown;

/// The table is cheap to read, so it counts as changed each second.
pub(super) struct Probe;

impl Probe {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn has_changed(&self, waits: bool) -> bool {
        std::thread::sleep(Duration::from_secs(waits.into()));
        true
    }
}

pub(super) fn bind(from: &Path, _: &Path) -> Result<()> {
    let message = format!("it is mounted at {} already; use that", shown(from));
    Err(Error::new(ErrorKind::Exists, message))
}

pub(crate) fn users(_: &Path) -> Vec<String> {
    Vec::new()
}
