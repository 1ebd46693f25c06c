//! Running real programs in a workspace.
//!
//! A command runs in a [sandbox](sandbox): a view of the workspace with its own `/tmp`, which on
//! Linux an [init](init) process keeps in namespaces. The client makes a [folder](crate::platform::run_folder) for the
//! command, asks the workspace's [host](sandboxes) for a sandbox, and starts a
//! [supervisor](supervisor) that joins it. The sandbox's files are a [live directory](crate::mount::live).

mod builder;
mod config;
mod execute;
pub(crate) mod init;
mod job;
mod output;
mod ports;
mod processes;
mod records;
mod recover;
mod sandbox;
mod sandboxes;
mod saved;
mod staging;
pub(crate) mod supervisor;
mod tool_state;

pub use self::{
    config::bind_path,
    execute::{Prepared, SandboxHost, execute, prepare},
    job::{Job, Outcome, Streams},
};
pub(crate) use self::{execute::Confinement, sandboxes::Sandboxes, saved::SavedWorkspaces};
