//! Three-way merging. One algorithm serves `merge`, `refresh`, `apply` and its undoing: each only
//! says what came in, and what is there on its own side.

mod content;
mod databases;
mod import;
mod markers;
mod plan;
mod resolve;
mod round;
mod sample;
mod source_conflicts;
mod stored_conflicts;
mod three_way;
mod workspaces;

pub use self::{content::merge_text, resolve::Resolution, workspaces::Merged};
pub(crate) use self::{
    content::same,
    databases::Database,
    plan::{Clash, Incoming, MergeMode, Plan},
    round::Round,
    sample::{ATTEMPTS, is_overtaken, sample},
};
