//! The real command and its daemon, with no help from the kernel's NFS client.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod changes;
mod daemon;
mod memory;
mod shares;
mod workspaces;
