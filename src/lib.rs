//! The `sandfs` command, and the daemon that serves a home's workspaces to it and to mounts.
//!
//! A program reaches saved workspaces through a [`daemon::Client`]. Workspaces that live in one
//! process need only `sandfs_core` and `sandfs_sources`.

pub mod cli;
pub mod daemon;
