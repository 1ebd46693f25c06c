//! Live directories, which are host directories that show a workspace.
//!
//! [`nfs`] has the system's NFS mounts. `live` has copies and overlays, which sandfs itself keeps
//! in sync with the workspace. Both read the list of copy directories from `copy_records`, and
//! get file events from `watch`.

pub(crate) mod copy_records;
pub(crate) mod live;
pub mod nfs;
mod watch;
