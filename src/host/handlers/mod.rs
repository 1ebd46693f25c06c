//! The implementation of every request, as `impl Handles<Request> for Session`.
//!
//! The files follow the groups of the request table.

mod change_sets;
mod connection;
mod copies;
mod deleting;
mod diffs;
mod files;
mod history;
mod maintenance;
mod mappings;
mod merging;
mod mounts;
mod remotes;
mod rename;
mod review;
mod sandboxes;
mod shares;
mod steps;
mod tools;
mod transfer;
mod unapplied;
mod workspaces;

pub(crate) use self::mappings::{map_sources, read_only_rule};
pub(super) use self::{
    change_sets::OpenRichDiff,
    deleting::DeleteOnDrop,
    diffs::OpenDiff,
    rename::finish_interrupted_rename,
    sandboxes::HostedWorkspace,
    steps::{ClientStep, recent_steps},
    tools::CachedToolbox,
};
