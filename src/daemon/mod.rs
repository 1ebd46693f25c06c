//! The processes that serve a home.
//!
//! A supervisor holds the sockets and keeps one serving process running, so mounts only pause when
//! that process dies. The serving process has the [host](crate::host), and passes it the requests
//! that arrive on the control socket.

pub(crate) mod launch;
mod log;
pub(crate) mod serve;
pub(crate) mod supervise;

pub use crate::deprecated::daemon::*;
