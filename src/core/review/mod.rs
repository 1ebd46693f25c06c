//! What a workspace has changed, and where its files came from.

mod binary;
mod changes;
mod chunks;
mod compare;
mod delta;
mod diff;
mod diff_reader;
mod hunks;
mod origins;
mod patch;
mod scope;
mod unified;

pub use self::{
    changes::{Change, ChangeKind, ChangeQuery, Changes, Scope},
    compare::{Attempt, Comparison, Overlap},
    diff::{Diff, DiffOptions, FileDiff},
    diff_reader::{DiffReader, FileStat},
    origins::Origin,
};
pub(crate) use self::{
    changes::{Selection, check_filters},
    delta::{Delta, Filter, deltas, same_content, trails},
    scope::{IgnoredChanges, is_finder_file},
};
