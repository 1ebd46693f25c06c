//! Runs programs in a workspace.
//!
//! A command runs in a sandbox, which is a view of the workspace with its own `/tmp`. On Linux an
//! init process holds the sandbox's namespaces. The sandbox's files are a [live
//! directory](crate::mount).
//!
//! The client creates a folder for the command in the home, and asks the workspace's
//! [`SandboxHost`] for a sandbox. It then starts a supervisor process, which joins the sandbox and
//! runs the command.

mod builder;
mod config;
mod execute;
mod files;
pub(crate) mod init;
mod job;
mod last_command;
mod output;
mod ports;
mod processes;
mod records;
mod recover;
mod sandbox;
mod sandboxes;
mod saved;
pub(crate) mod supervisor;
mod tool_state;

pub use self::{
    config::bind_path,
    execute::{Prepared, SandboxHost, execute, prepare},
    job::{Job, Outcome, Streams},
};
pub(crate) use self::{execute::Confinement, sandboxes::Sandboxes, saved::SavedWorkspaces};
