//! A workspace's earlier states: snapshots, the steps between them, and common ancestors.

mod lineage;
mod log;
mod restore;
mod snapshots;
mod steps;

pub(crate) use self::steps::Steps;
pub use self::{
    log::LogEntry,
    snapshots::Snapshot,
    steps::{MAX_STEP_BYTES, MAX_STEPS, OpenStep},
};
