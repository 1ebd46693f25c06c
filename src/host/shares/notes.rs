//! What the daemon saves about each share. A workspace's note is kept with it in the store, and
//! that of the share `/` in a file of its own.
//!
//! The types here are part of the format on disk.

use std::{io, net::SocketAddr};

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Result, Store};
use sandfs_nfs::{OVERVIEW, ShareRecord};
use serde::{Deserialize, Serialize};

use crate::{
    api::ExportOptions,
    platform::{Home, cannot, quote_path},
};

const OVERVIEW_FILE: &str = "overview";

/// The listeners that a share needs beside the loopback one.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Endpoints {
    pub listen: Option<SocketAddr>,
    pub portmap: bool,
}

/// All that is kept about one share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ShareNote {
    /// The NFS server's record, or `None` while the workspace is not exported.
    pub record: Option<ShareRecord>,
    pub endpoints: Endpoints,
    /// Whether the options came with a mount, and not from an export of their own.
    pub for_mount: bool,
}

impl ShareNote {
    /// Returns `None` if the bytes are damaged. A workspace that was never exported has no bytes.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        if bytes.is_empty() { Some(Self::default()) } else { postcard::from_bytes(bytes).ok() }
    }

    fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self)
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot encode: {cause}")))
    }

    /// Returns the share's options, if the workspace is exported.
    pub fn export_options(&self) -> Option<ExportOptions> {
        let Endpoints { listen, portmap } = self.endpoints;
        let options = self.record.as_ref()?.options;
        Some(ExportOptions { options, listen, portmap })
    }
}

/// Reads and writes the notes of a home.
pub(super) struct SavedNotes {
    pub home: Home,
    pub store: Store,
    /// Held from reading a note until it is written again.
    changing: Mutex<()>,
}

impl SavedNotes {
    pub fn new(home: &Home, store: &Store) -> Self {
        Self { home: home.clone(), store: store.clone(), changing: Mutex::default() }
    }

    fn overview(&self) -> Result<ShareNote> {
        let path = self.home.runtime_file(OVERVIEW_FILE);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(ShareNote::default());
            }
            outcome => outcome.map_err(cannot(format!("read {}", quote_path(&path))))?,
        };
        postcard::from_bytes(&bytes).map_err(|_| {
            let message = format!(
                "{} is damaged or from a newer sandfs, and holds the options and tickets of the share \
                 of all workspaces; remove it to give those up, and then mount that share again",
                quote_path(&path)
            );
            Error::new(ErrorKind::Damaged, message)
        })
    }

    /// Returns the note of a share. A damaged note is an error and not a default, because the note
    /// says who may use the share.
    pub fn get(&self, id: u64) -> Result<ShareNote> {
        if id == OVERVIEW {
            return self.overview();
        }
        let Ok(info) = self.store.info_by_id(id) else { return Ok(ShareNote::default()) };
        ShareNote::decode(&info.note).ok_or_else(|| {
            let message = format!(
                "the record of the share {0} is damaged or from a newer sandfs, so it is not served; \
                 \"sandfs unexport {0}\" gives up its options and tickets",
                info.name
            );
            Error::new(ErrorKind::Damaged, message)
        })
    }

    pub fn change(&self, id: u64, change: impl FnOnce(&mut ShareNote)) -> Result<()> {
        let _changing = self.changing.lock();
        let mut note = self.get(id)?;
        let old = note.encode()?;
        change(&mut note);
        let new = note.encode()?;
        match id {
            _ if new == old => Ok(()),
            OVERVIEW => self.home.replace(OVERVIEW_FILE, &new),
            _ => self.store.set_note(id, new.into()),
        }
    }

    /// Removes a workspace's note, even one that cannot be read.
    pub fn clear(&self, id: u64) -> Result<()> {
        let _changing = self.changing.lock();
        self.store.set_note(id, Default::default())
    }
}

#[test]
fn the_layout_of_a_note_is_that_of_earlier_builds() {
    crate::api::schema::assert_layout_on_disk::<ShareNote>("src/host/shares/notes.txt");
}
