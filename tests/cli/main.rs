//! The real command and its daemon, with no help from the kernel's NFS client.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod arranging;
mod bad_input;
mod changes;
mod daemon;
mod history;
mod landing;
mod memory;
mod records;
mod released;
mod rename;
mod shares;
mod workspaces;
