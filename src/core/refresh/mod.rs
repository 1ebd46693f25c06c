//! Refresh: reads a changing source again, and moves one workspace onto what it has now.
//!
//! The index is never rewritten. What is new in a source gets loose entries, and goes into both the
//! base and the live layer of that one workspace.

mod prefetch;

mod operation;
mod rebase;

mod scan;
mod unmap;

pub(crate) use self::rebase::RebaseCause;
pub use self::{
    operation::{RefreshOptions, Refreshed},
    prefetch::Prefetched,
};
