//! Live directories: the ways in which a host directory shows a workspace.
//!
//! [`nfs`] has the system's NFS mounts. `live` has copies and overlays, which sandfs itself keeps in
//! step with the workspace.

pub(crate) mod live;
pub mod nfs;
