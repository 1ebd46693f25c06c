//! What a workspace has changed, and where its files came from.

mod binary;
mod changes;
mod compare;
mod delta;
mod diff;
mod ignore;
mod origins;
mod patch;

pub use self::{
    changes::{Change, ChangeKind, ChangeQuery, Changes, Scope},
    compare::{Attempt, Comparison, Overlap},
    diff::{Diff, DiffOptions, FileDiff},
    origins::Origin,
};
pub(crate) use self::{
    changes::{Selection, check_filters},
    delta::{Delta, Filter, deltas, same_content, trails},
    ignore::{Ignores, is_in_git},
};
