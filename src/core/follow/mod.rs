//! Following a source that changes: looking at it again, and moving one workspace onto what it has.
//!
//! The index is never rewritten. What is new in a source gets loose entries, and goes into both
//! the base and the live layer of that one workspace.

mod prefetch;
mod probe;
mod rebase;
mod refresh;
pub(crate) mod spelling;
mod survey;

pub use self::refresh::{RefreshOptions, Refreshed};
pub(crate) use self::{
    probe::{Probe, Targets},
    rebase::Occasion,
};
pub use prefetch::Prefetched;
