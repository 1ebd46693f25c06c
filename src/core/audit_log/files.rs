//! The files of an audit log. Changes and reads have two files each, and the older is dropped when
//! the newer is full. Nothing else depends on them, so they are never synced.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::LogEntry;
use crate::{
    Disk,
    storage::{ChainId, Storage, read_file},
};

/// The size at which a log file is full.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// The same for the log of an unsaved workspace.
const MAX_MEMORY_BYTES: usize = 256 << 10;
const PREFIX: &str = "trail-";

/// Which of a workspace's two logs an entry goes to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LogKind {
    Changes,
    Reads,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LogRecord {
    pub entry: LogEntry,
    /// Whether an earlier or a later record may hold more of the same entry.
    pub is_part: bool,
}

impl LogRecord {
    /// Encodes the record with COBS. Zero bytes then stand between records and never in one, so
    /// damage loses only the records that it hits.
    fn encode(&self) -> Option<Vec<u8>> {
        let body = Bytes::from(postcard::to_stdvec(self).ok()?);
        Some([vec![0], postcard::to_stdvec_cobs(&(crc32fast::hash(&body), body)).ok()?].concat())
    }

    fn decode(frame: &mut [u8]) -> Option<Self> {
        let (sum, body): (u32, &[u8]) = postcard::from_bytes_cobs(frame).ok()?;
        if crc32fast::hash(body) == sum { postcard::from_bytes(body).ok() } else { None }
    }
}

/// Returns the names of the older and the newer file.
fn names(id: ChainId, kind: LogKind) -> [String; 2] {
    let kind = if kind == LogKind::Changes { "changes" } else { "reads" };
    [".old", ""].map(|age| format!("{PREFIX}{id}-{kind}{age}"))
}

fn append(disk: &dyn Disk, [older, newer]: &[String; 2], frame: &[u8]) -> io::Result<()> {
    let file = match disk.open(newer) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => disk.create(newer),
        other => other,
    }?;
    let size = file.size()?;
    file.write_at(&[frame], size)?;
    if size + frame.len() as u64 >= MAX_FILE_BYTES { disk.rename(newer, older) } else { Ok(()) }
}

/// The log files of one workspace. For an unsaved workspace, this holds their content.
#[derive(Default)]
pub(super) struct LogFiles([[Vec<u8>; 2]; 2]);

impl LogFiles {
    pub fn append(&mut self, storage: &Storage, id: ChainId, kind: LogKind, record: &LogRecord) {
        let Some(frame) = record.encode() else { return };
        if storage.journal.is_none() {
            let [older, newer] = &mut self.0[kind as usize];
            newer.extend(frame);
            if newer.len() >= MAX_MEMORY_BYTES {
                *older = std::mem::take(newer);
            }
        } else if storage.check_writable().is_ok()
            && let Err(cause) = append(&*storage.disk, &names(id, kind), &frame)
        {
            tracing::warn!("cannot write to a workspace's log: {cause}");
        }
    }

    /// Reads both files, the older first.
    pub fn load(&self, storage: &Storage, id: ChainId, kind: LogKind) -> crate::Result<Vec<u8>> {
        let mut all = self.0[kind as usize].concat();
        if storage.journal.is_some() {
            for name in &names(id, kind) {
                match read_file(&*storage.disk, name) {
                    Ok(bytes) => all.extend(bytes),
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    Err(cause) => return Err(crate::Error::disk(name, cause)),
                }
            }
        }
        Ok(all)
    }
}

/// Decodes the loaded records. A damaged one is `None`.
pub(super) fn records(bytes: &mut [u8]) -> impl Iterator<Item = Option<LogRecord>> {
    bytes.split_mut(|&byte| byte == 0).filter(|frame| !frame.is_empty()).map(LogRecord::decode)
}

pub(crate) fn remove_log_files(storage: &Storage, id: ChainId) {
    for name in [LogKind::Changes, LogKind::Reads].map(|kind| names(id, kind)).as_flattened() {
        let _ = storage.disk.remove(name);
    }
}

/// Removes the log files of workspaces that are gone, which a crash may have left.
pub(crate) fn remove_orphaned_log_files(storage: &Storage) {
    let Some(journal) = &storage.journal else { return };
    for name in storage.disk.list().unwrap_or_default() {
        let id = name.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next()?.parse().ok());
        if id.is_some_and(|id| journal.chain(id).is_err()) {
            let _ = storage.disk.remove(&name);
        }
    }
}
