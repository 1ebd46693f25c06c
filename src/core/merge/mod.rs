//! Three-way merging.
//!
//! One algorithm serves `merge`, `refresh`, `apply` and its undoing. Each of them supplies the
//! [`Incoming`] changes and what its own side has at those paths, and gets a [`Plan`].

mod content;
mod databases;
mod lines;
mod markers;
mod our_side;
mod outgoing;
mod plan;
mod published;
mod resolve;
mod session;
mod source_conflicts;
mod stored_conflicts;
mod their_side;
mod three_way;
mod translate;
mod workspaces;

pub(crate) use self::{
    content::{agree, same_leaf},
    databases::Database,
    our_side::{ATTEMPTS, lost_race, read_our_side},
    outgoing::outgoing,
    plan::{Incoming, MergeContext, MergeMode, Plan, PlannedConflict},
    published::{Counterparts, Renumbering, common_commit},
    session::MergeSession,
};
pub use self::{
    lines::merge_text,
    resolve::Resolution,
    workspaces::{MergeOptions, Merged},
};
