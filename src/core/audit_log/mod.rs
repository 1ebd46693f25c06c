//! The audit log: who changed and read what, through which interface, and for how long.

mod files;
mod net_changes;
mod pending;
mod read;

pub use self::read::{Feed, Log, LogEntry, LogQuery};
pub(crate) use self::{
    files::{remove_log_files, remove_orphaned_log_files},
    pending::AuditLog,
};
