//! What a workspace has changed, and where its files came from.

mod binary;
mod changes;
mod chunks;
mod compare;
mod diff;
mod diff_reader;
mod hunks;
mod origins;
mod patch;
mod scope;
mod unified;

pub use self::{
    changes::{ChangeQuery, Changes, Scope},
    compare::{Attempt, Comparison, Overlap},
    diff::{Diff, DiffOptions, FileDiff},
    diff_reader::{DiffReader, FileStat},
    origins::Origin,
};
pub(crate) use self::{
    changes::{Selection, check_filters},
    scope::IgnoredChanges,
};
