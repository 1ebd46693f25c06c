//! The audit trail: who changed and read what, through which door, and for how long.

mod changed;
mod log;
mod pending;
mod volumes;

pub use self::log::{Feed, Log, LogEntry, LogQuery};
pub(crate) use self::{
    pending::Trail,
    volumes::{remove_volumes, sweep_volumes},
};
