//! A workspace's earlier states: snapshots, the steps between them, and common ancestors.

mod ancestry;
mod annotations;
mod lineage;
mod protected;
mod restore;
mod retained;
mod snapshots;
mod steps;

pub use self::{
    restore::Restored,
    steps::{MAX_STEP_BYTES, MAX_STEPS, OpenStep},
};
pub(crate) use self::{
    retained::Retained,
    steps::{OpenScope, Steps},
};
