//! A share, which is an exported workspace: its options, the keys that sign its handles, and its
//! tickets.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, RwLock};
use sandfs_core::{Actor, Error, ErrorKind, Ino, Interface, Result, Timestamp, Workspace};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

/// How long an unused ticket stays valid.
pub const TICKET_LIFE: Duration = Duration::from_secs(600);
/// The separator between a share's name and a ticket in a mount path.
pub const TICKET_MARK: char = '~';
/// The end of the first name in the path of a mount with the option `nocto`. Such a mount does not
/// ask for a file's attributes at `open`, so the embedding program must tell it of every change.
pub const NOCTO_MARK: &str = "~nocto";

/// How a share treats its clients. By default all are off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareOptions {
    /// Refuses every change.
    pub read_only: bool,
    /// Replies to a stable write, a COMMIT or any other change only once it is on the disk.
    pub sync: bool,
    /// Serves all users as their modes allow, not just the owner and root.
    pub allow_other: bool,
    /// Requires a ticket for mounting, and leaves the share out of `/`.
    pub ticket: bool,
}

impl ShareOptions {
    /// Returns the union of two sets of options.
    pub fn and(self, other: Self) -> Self {
        Self {
            read_only: self.read_only || other.read_only,
            sync: self.sync || other.sync,
            allow_other: self.allow_other || other.allow_other,
            ticket: self.ticket || other.ticket,
        }
    }
}

/// The MAC key and the fsid for the mounts that used one ticket, or that used none.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Key {
    pub secret: [u8; 16],
    pub fsid: u64,
}

/// A secret that allows one mount of a share.
#[derive(Clone, Serialize, Deserialize)]
struct Ticket {
    /// Identifies the ticket in a handle. It is never 0, which stands for a mount without a ticket.
    number: u32,
    text: String,
    key: Key,
    /// When the unused ticket expires, or `None` once it is spent.
    expires: Option<Timestamp>,
}

/// The state of a share that must survive a restart. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShareRecord {
    /// How the share treats its clients.
    pub options: ShareOptions,
    /// The key for mounts without a ticket.
    pub(crate) plain: Key,
    tickets: Vec<Ticket>,
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    match getrandom::fill(&mut bytes) {
        Ok(()) => Ok(bytes),
        Err(cause) => Err(Error::new(ErrorKind::Io, format!("cannot make a key: {cause}"))),
    }
}

impl Key {
    fn new() -> Result<Self> {
        Ok(Self { secret: random()?, fsid: u64::from_le_bytes(random()?) })
    }
}

impl ShareRecord {
    /// Creates a record with a new key, under which no earlier handle is valid.
    pub fn new(options: ShareOptions) -> Result<Self> {
        Ok(Self { options, plain: Key::new()?, tickets: Vec::new() })
    }

    pub(crate) fn key(&self, ticket: u32) -> Option<Key> {
        match ticket {
            0 => Some(self.plain),
            _ => self.tickets.iter().find(|t| t.number == ticket).map(|t| t.key),
        }
    }

    /// Adds a ticket and returns its text. Expired tickets are dropped.
    pub(crate) fn issue(&mut self, now: Timestamp) -> Result<String> {
        self.tickets.retain(|ticket| ticket.expires.is_none_or(|expires| now < expires));
        let number = self.tickets.last().map_or(1, |last| last.number.saturating_add(1));
        let text = format!("{:032x}", u128::from_le_bytes(random()?));
        let expires = Some(Timestamp(now.0.saturating_add(TICKET_LIFE.as_nanos() as i64)));
        self.tickets.push(Ticket { number, text: text.clone(), key: Key::new()?, expires });
        Ok(text)
    }

    /// Marks a ticket as spent and returns its number. Returns `None` if it is unknown, spent or
    /// expired.
    pub(crate) fn spend(&mut self, text: &str, now: Timestamp) -> Option<u32> {
        let ticket = self
            .tickets
            .iter_mut()
            .find(|t| constant_time_eq(t.text.as_bytes(), text.as_bytes()))?;
        ticket.expires.take_if(|expires| now < *expires).map(|_| ticket.number)
    }

    /// Forgets a ticket with its key, and returns whether it had been spent.
    pub(crate) fn revoke(&mut self, text: &str) -> bool {
        self.tickets.extract_if(.., |t| t.text == text).any(|ticket| ticket.expires.is_none())
    }
}

/// Compares secrets in a time that does not tell where they differ.
pub(crate) fn constant_time_eq(a: &[u8], b: &[u8]) -> bool {
    let difference = a.iter().zip(b).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
    a.len() == b.len() && difference == 0
}

/// An exported workspace, or the share `/`.
pub(crate) struct Share {
    pub id: u64,
    pub name: String,
    pub record: RwLock<ShareRecord>,
    /// Loaded by the first call that needs it.
    pub workspace: OnceCell<Workspace>,
    /// The uid of the last caller of [`Self::with_actor`], and the workspace handle made for it.
    last_actor: Mutex<Option<(u32, Workspace)>>,
    /// What clients know of each file that has changed in its source.
    pub reported_revisions: Mutex<HashMap<Ino, Reported>>,
}

/// The latest revisions of a file that clients were told of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reported {
    /// The one whose attributes a client has.
    pub described: u32,
    /// The one that a program may have opened.
    pub opened: u32,
}

impl Share {
    pub fn new(id: u64, name: &str, record: ShareRecord) -> Self {
        Self {
            id,
            name: name.into(),
            record: RwLock::new(record),
            workspace: OnceCell::new(),
            last_actor: Mutex::default(),
            reported_revisions: Mutex::default(),
        }
    }

    /// Returns a handle on `workspace` whose operations the audit log attributes to `uid`.
    pub fn with_actor(&self, workspace: &Workspace, uid: u32) -> Workspace {
        let mut last = self.last_actor.lock();
        last.take_if(|it| it.0 != uid);
        let actor = || Actor { door: Interface::Nfs, client: format!("uid {uid}").into() };
        last.get_or_insert_with(|| (uid, workspace.with_actor(actor()))).1.clone()
    }

    pub fn options(&self) -> ShareOptions {
        self.record.read().options
    }
}

#[test]
fn a_ticket_works_once_and_expires() {
    let mut record = ShareRecord::new(ShareOptions::default()).unwrap();
    let now = Timestamp::now();
    let first = record.issue(now).unwrap();
    let second = record.issue(now).unwrap();
    let late = Timestamp(now.0 + TICKET_LIFE.as_nanos() as i64);
    assert_eq!([&first, &first].map(|text| record.spend(text, now)), [Some(1), None]);
    assert_eq!(record.spend(&second, late), None);
    assert_eq!([&first, &second].map(|text| record.revoke(text)), [true, false]);
    assert!(record.key(1).is_none());
}
