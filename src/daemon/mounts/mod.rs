//! The operating system's mounts of a home's shares. The kernel's own table says which there are.

mod attach;
mod detach;
mod lease;
mod links;
mod recipe;
pub(crate) mod root_step;
pub(crate) mod support;
mod table;
mod watch;

pub use self::{
    attach::MountPoint,
    detach::{Place, detach_all, detach_workspace, places},
    lease::Lease,
    table::{Located, Mount, MountTable},
};
pub(crate) use self::{lease::guard_port, watch::MountWatch};
