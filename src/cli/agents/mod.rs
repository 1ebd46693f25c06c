//! What `sandfs setup` and the worktree hooks know about coding agents and their files.

mod agent;
mod document;
mod exclude;
mod file;
mod hooks;
mod json;
mod plan;
pub(super) mod project;
mod server_entry;
mod toml;

pub(super) use self::{
    agent::Agent,
    hooks::WorktreeOptions,
    plan::{FileChange, Setup},
};
