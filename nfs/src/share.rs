//! A workspace on offer: its options, the keys behind its handles, and its tickets.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, RwLock};
use sandfs_core::{Actor, Error, ErrorKind, Ino, Interface, Result, Timestamp, Workspace};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

/// How long a ticket can wait to be used.
pub const TICKET_LIFE: Duration = Duration::from_secs(600);
/// Stands between a share's name and a ticket in the path that is mounted.
pub const TICKET_MARK: char = '~';

/// How a share treats its clients. By default all are off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareOptions {
    /// Refuses every change.
    pub read_only: bool,
    /// Answers a stable write, a COMMIT or any other change only once it is on the disk.
    pub sync: bool,
    /// Serves all users as their modes allow, not just the owner and root.
    pub allow_other: bool,
    /// Can be mounted only with a ticket, and is no folder of the share `/`.
    pub ticket: bool,
}

impl ShareOptions {
    /// Each option that either has.
    pub fn and(self, other: Self) -> Self {
        Self {
            read_only: self.read_only || other.read_only,
            sync: self.sync || other.sync,
            allow_other: self.allow_other || other.allow_other,
            ticket: self.ticket || other.ticket,
        }
    }
}

/// What signs the handles of the mounts that came in one way.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Key {
    pub secret: [u8; 16],
    pub fsid: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Ticket {
    /// Names it in a handle. Never 0, which stands for the plain path.
    number: u32,
    text: String,
    key: Key,
    /// `None` once it is spent.
    expires: Option<Timestamp>,
}

/// All that a share needs to go on after a restart. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShareRecord {
    /// How it treats its clients.
    pub options: ShareOptions,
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
    /// A share with a new key, which no earlier handle fits.
    pub fn new(options: ShareOptions) -> Result<Self> {
        Ok(Self { options, plain: Key::new()?, tickets: Vec::new() })
    }

    pub(crate) fn key(&self, ticket: u32) -> Option<Key> {
        match ticket {
            0 => Some(self.plain),
            _ => self.tickets.iter().find(|t| t.number == ticket).map(|t| t.key),
        }
    }

    pub(crate) fn issue(&mut self, now: Timestamp) -> Result<String> {
        self.tickets.retain(|ticket| ticket.expires.is_none_or(|expires| now < expires));
        let number = self.tickets.last().map_or(1, |last| last.number.saturating_add(1));
        let text = format!("{:032x}", u128::from_le_bytes(random()?));
        let expires = Some(Timestamp(now.0.saturating_add(TICKET_LIFE.as_nanos() as i64)));
        self.tickets.push(Ticket { number, text: text.clone(), key: Key::new()?, expires });
        Ok(text)
    }

    /// Uses a ticket up, and returns its number.
    pub(crate) fn spend(&mut self, text: &str, now: Timestamp) -> Option<u32> {
        let ticket = self.tickets.iter_mut().find(|t| same(t.text.as_bytes(), text.as_bytes()))?;
        ticket.expires.take_if(|expires| now < *expires).map(|_| ticket.number)
    }

    /// Forgets a ticket with its key, and returns whether it had been spent.
    pub(crate) fn revoke(&mut self, text: &str) -> bool {
        self.tickets.extract_if(.., |t| t.text == text).any(|ticket| ticket.expires.is_none())
    }
}

/// Compares secrets in a time that does not tell where they differ.
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    let difference = a.iter().zip(b).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
    a.len() == b.len() && difference == 0
}

pub(crate) struct Share {
    pub id: u64,
    pub name: String,
    pub record: RwLock<ShareRecord>,
    /// Loaded by the first call that needs it.
    pub workspace: OnceCell<Workspace>,
    /// Its handle for the user who called last.
    acting: Mutex<Option<(u32, Workspace)>>,
    /// For files that changed in their source: the revision that clients were last told of.
    pub told: Mutex<HashMap<Ino, u32>>,
}

impl Share {
    pub fn new(id: u64, name: &str, record: ShareRecord) -> Self {
        let (workspace, acting, told) = Default::default();
        Self { id, name: name.into(), record: RwLock::new(record), workspace, acting, told }
    }

    /// Its `workspace`, for a user whom the log then names.
    pub fn with_actor(&self, workspace: &Workspace, uid: u32) -> Workspace {
        let mut last = self.acting.lock();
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
    let (mut record, now) = (ShareRecord::new(ShareOptions::default()).unwrap(), Timestamp::now());
    let (first, second) = (record.issue(now).unwrap(), record.issue(now).unwrap());
    let late = Timestamp(now.0 + TICKET_LIFE.as_nanos() as i64);
    assert_eq!([&first, &first].map(|text| record.spend(text, now)), [Some(1), None]);
    assert_eq!(record.spend(&second, late), None);
    assert_eq!([&first, &second].map(|text| record.revoke(text)), [true, false]);
    assert!(record.key(1).is_none());
}
