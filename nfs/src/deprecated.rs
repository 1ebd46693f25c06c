//! The earlier names of renamed items, which released programs still use.

// This is re-exported because `use` cannot reach an enum's variants through a type alias.
#[deprecated(note = "renamed to `Admission`")]
pub use crate::Admission as Door;

/// The earlier name of [`REVALIDATE_MODE`](crate::REVALIDATE_MODE).
#[deprecated(note = "renamed to `REVALIDATE_MODE`")]
pub const NUDGE: u32 = crate::REVALIDATE_MODE;
