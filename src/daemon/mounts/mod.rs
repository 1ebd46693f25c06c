//! The operating system's mounts of a home's shares. The kernel's own table says which there are.

mod attach;
mod detach;
mod links;
mod recipe;
pub(crate) mod root_step;
pub(crate) mod support;
mod table;
mod watch;

pub(crate) use self::watch::MountWatch;
pub use self::{
    attach::MountPoint,
    detach::{Place, detach, places},
    table::{Located, Mount, MountTable},
};
