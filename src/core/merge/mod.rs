//! Three-way merging. One algorithm serves `merge`, `refresh`, `apply` and its undoing: each only
//! says what came in, and what is there on its own side.

mod conflict;
mod content;
mod databases;
mod import;
mod markers;
mod plan;
mod resolve;
mod round;
mod sample;
mod source_conflicts;
mod three_way;
mod workspaces;

pub use self::{
    conflict::{Conflict, ConflictKind},
    resolve::Resolution,
    workspaces::Merged,
};
pub(crate) use self::{
    content::{MAX_TEXT, if_readable, same},
    databases::Database,
    plan::{Clash, Incoming, Plan, Rules},
    round::Round,
    sample::{ATTEMPTS, is_overtaken, sample},
};
pub use content::merge_text;
