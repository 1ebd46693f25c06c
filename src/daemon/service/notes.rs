//! What the daemon saves about each share: with its workspace, or for `/` in a file of its own.

use std::{io, net::SocketAddr};

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Result, Store};
use sandfs_nfs::{OVERVIEW, ShareRecord};
use serde::{Deserialize, Serialize};

use crate::daemon::{Home, cannot, request::Offer, shown};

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
    /// `None` if the bytes are no note. A workspace that was never exported has no bytes.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        if bytes.is_empty() { Some(Self::default()) } else { postcard::from_bytes(bytes).ok() }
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

    fn overview(&self) -> Result<Note> {
        let path = self.home.run_file(OVERVIEW_FILE);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Note::default()),
            outcome => outcome.map_err(cannot(format!("read {}", shown(&path))))?,
        };
        postcard::from_bytes(&bytes).map_err(|_| {
            let message = format!(
                "{} is damaged or from a newer sandfs, and holds the options and tickets of the share \
                 of all workspaces; remove it to give those up, and then mount that share again",
                shown(&path)
            );
            Error::new(ErrorKind::Damaged, message)
        })
    }

    /// Fails if the note cannot be read. It says who may use the share, so no default stands in.
    pub fn get(&self, id: u64) -> Result<Note> {
        if id == OVERVIEW {
            return self.overview();
        }
        let Ok(info) = self.store.info_by_id(id) else { return Ok(Note::default()) };
        Note::decode(&info.note).ok_or_else(|| {
            let message = format!(
                "the record of the share {0} is damaged or from a newer sandfs, so it is not served; \
                 \"sandfs unexport {0}\" gives up its options and tickets",
                info.name
            );
            Error::new(ErrorKind::Damaged, message)
        })
    }

    pub fn change(&self, id: u64, change: impl FnOnce(&mut Note)) -> Result<()> {
        let _turn = self.changing.lock();
        let mut note = self.get(id)?;
        let old = encode(&note)?;
        change(&mut note);
        let new = encode(&note)?;
        match id {
            _ if new == old => Ok(()),
            OVERVIEW => self.home.replace(OVERVIEW_FILE, &new),
            _ => self.store.set_note(id, new.into()),
        }
    }

    /// Removes a workspace's note, even one that cannot be read.
    pub fn clear(&self, id: u64) -> Result<()> {
        let _turn = self.changing.lock();
        self.store.set_note(id, Default::default())
    }
}

fn encode(note: &Note) -> Result<Vec<u8>> {
    postcard::to_stdvec(note)
        .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot encode: {cause}")))
}
