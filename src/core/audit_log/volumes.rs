//! Where a trail is kept: for changes and for reads two volumes each, of which the older is
//! dropped when the newer is full. Nothing else rests on them, so they are never synced.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::LogEntry;
use crate::{
    Disk,
    storage::{ChainId, Storage, read_file},
};

/// The size at which a volume is full, on disk and in memory.
const FULL: u64 = 4 << 20;
const FULL_IN_MEMORY: usize = 256 << 10;
const PREFIX: &str = "trail-";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topic {
    Changes,
    Reads,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub entry: LogEntry,
    /// Whether an earlier or a later record may hold more of the same entry.
    pub is_part: bool,
}

impl Record {
    /// Zero bytes stand around a record and never in it, so damage costs only what it hits.
    fn encode(&self) -> Option<Vec<u8>> {
        let body = Bytes::from(postcard::to_stdvec(self).ok()?);
        Some([vec![0], postcard::to_stdvec_cobs(&(crc32fast::hash(&body), body)).ok()?].concat())
    }

    fn decode(frame: &mut [u8]) -> Option<Self> {
        let (sum, body): (u32, &[u8]) = postcard::from_bytes_cobs(frame).ok()?;
        postcard::from_bytes(body).ok().filter(|_| crc32fast::hash(body) == sum)
    }
}

/// The older volume's name, and the newer's.
fn names(id: ChainId, topic: Topic) -> [String; 2] {
    let topic = if topic == Topic::Changes { "changes" } else { "reads" };
    [".old", ""].map(|age| format!("{PREFIX}{id}-{topic}{age}"))
}

fn append(disk: &dyn Disk, [older, newer]: &[String; 2], frame: &[u8]) -> io::Result<()> {
    let file = match disk.open(newer) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => disk.create(newer),
        other => other,
    }?;
    let size = file.size()?;
    file.write_at(&[frame], size)?;
    if size + frame.len() as u64 >= FULL { disk.rename(newer, older) } else { Ok(()) }
}

/// The volumes of one workspace. Those of an unsaved one are in here.
#[derive(Default)]
pub(super) struct Volumes([[Vec<u8>; 2]; 2]);

impl Volumes {
    pub fn append(&mut self, storage: &Storage, id: ChainId, topic: Topic, record: &Record) {
        let Some(frame) = record.encode() else { return };
        if storage.journal.is_none() {
            let [older, newer] = &mut self.0[topic as usize];
            newer.extend(frame);
            if newer.len() >= FULL_IN_MEMORY {
                *older = std::mem::take(newer);
            }
        } else if storage.check_writable().is_ok()
            && let Err(cause) = append(&*storage.disk, &names(id, topic), &frame)
        {
            tracing::warn!("cannot write to a workspace's log: {cause}");
        }
    }

    /// What both volumes hold, the older first.
    pub fn load(&self, storage: &Storage, id: ChainId, topic: Topic) -> crate::Result<Vec<u8>> {
        let mut all = self.0[topic as usize].concat();
        for name in names(id, topic).iter().filter(|_| storage.journal.is_some()) {
            match read_file(&*storage.disk, name) {
                Ok(bytes) => all.extend(bytes),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(crate::Error::disk(name, cause)),
            }
        }
        Ok(all)
    }
}

/// The records in what was loaded; `None` for one that is damaged.
pub(super) fn records(bytes: &mut [u8]) -> impl Iterator<Item = Option<Record>> {
    bytes.split_mut(|&byte| byte == 0).filter(|frame| !frame.is_empty()).map(Record::decode)
}

pub(crate) fn remove_volumes(storage: &Storage, id: ChainId) {
    for name in [Topic::Changes, Topic::Reads].map(|topic| names(id, topic)).as_flattened() {
        let _ = storage.disk.remove(name);
    }
}

/// Removes the volumes of workspaces that are gone, which a crash may have left.
pub(crate) fn sweep_volumes(storage: &Storage) {
    let Some(journal) = &storage.journal else { return };
    for name in storage.disk.list().unwrap_or_default() {
        let id = name.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next()?.parse().ok());
        if id.is_some_and(|id| journal.chain(id).is_err()) {
            let _ = storage.disk.remove(&name);
        }
    }
}
