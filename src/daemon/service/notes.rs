//! What the daemon saves about each share: with its workspace, or for `/` in a file of its own.

use std::net::SocketAddr;

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Result, Store};
use sandfs_nfs::{OVERVIEW, ShareRecord};
use serde::{Deserialize, Serialize};

use crate::daemon::{Home, request::Offer};

const OVERVIEW_FILE: &str = "overview";

/// Where a share is offered beside the loopback address.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Reach {
    pub listen: Option<SocketAddr>,
    pub portmap: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Note {
    /// `None` while the workspace is not exported.
    pub record: Option<ShareRecord>,
    pub reach: Reach,
    /// Whether its options came with a mount, and not from an export of their own.
    pub for_mount: bool,
}

impl Note {
    pub fn decode(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    pub fn offer(&self) -> Option<Offer> {
        let Reach { listen, portmap } = self.reach;
        self.record.as_ref().map(|record| Offer { options: record.options, listen, portmap })
    }
}

pub(super) struct Notes {
    home: Home,
    store: Store,
    changing: Mutex<()>,
}

impl Notes {
    pub fn new(home: &Home, store: &Store) -> Self {
        Self { home: home.clone(), store: store.clone(), changing: Mutex::default() }
    }

    fn bytes(&self, id: u64) -> Vec<u8> {
        match id {
            OVERVIEW => std::fs::read(self.home.run_file(OVERVIEW_FILE)).unwrap_or_default(),
            _ => self.store.info_by_id(id).map(|info| info.note.into()).unwrap_or_default(),
        }
    }

    pub fn get(&self, id: u64) -> Note {
        Note::decode(&self.bytes(id))
    }

    pub fn change(&self, id: u64, change: impl FnOnce(&mut Note)) -> Result<()> {
        let (_turn, old) = (self.changing.lock(), self.bytes(id));
        let mut note = Note::decode(&old);
        change(&mut note);
        let new = postcard::to_stdvec(&note)
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot encode: {cause}")))?;
        match id {
            _ if new == old => Ok(()),
            OVERVIEW => self.home.replace(OVERVIEW_FILE, &new),
            _ => self.store.set_note(id, new.into()),
        }
    }
}
