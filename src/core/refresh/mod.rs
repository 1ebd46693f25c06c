//! Following a source that changes: looking at it again, and moving one workspace onto what it has.
//!
//! The index is never rewritten. What is new in a source gets loose entries, and goes into both
//! the base and the live layer of that one workspace.

mod prefetch;

mod operation;
mod rebase;

mod survey;
mod unmap;

pub(crate) use self::rebase::Occasion;
pub use self::{
    operation::{RefreshOptions, Refreshed},
    prefetch::Prefetched,
};
