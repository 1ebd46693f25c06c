//! The `sandfs` command, and the layers between it and the engine in `sandfs_core`.
//!
//! A Rust program reaches saved workspaces through the [`client`] module. A program whose
//! workspaces live only in its own process needs just `sandfs_core` and `sandfs_sources`.
//!
//! Each module uses only those above it in this table.
//!
//! | module | job |
//! |---|---|
//! | `platform` | The [`Home`] folder, the control socket, and what differs between systems |
//! | [`api`] | Requests, replies, their JSON, and workspace references |
//! | [`mount`] | The system's NFS mounts, and copies and overlays that are kept in step |
//! | [`exec`] | Sandboxes, and the commands that run in them |
//! | [`host`] | Carries out requests, on saved and on in-process workspaces |
//! | [`client`] | Sends requests to a daemon, or to a host in this process |
//! | [`daemon`] | The processes that serve a home |
//! | `web` | The review page and its server |
//! | [`cli`] | The command's arguments and output |

pub mod api;
pub mod cli;
pub mod client;
pub mod daemon;
mod deprecated;
pub mod exec;
pub mod host;
#[cfg(test)]
mod layer_order;
pub mod mount;
mod platform;
mod web;

pub use platform::{Home, program, set_program};
