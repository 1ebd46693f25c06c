//! What a workspace has changed.

mod changes;
mod delta;
mod ignore;

pub use changes::{Change, ChangeKind, ChangeQuery, Changes, Scope};
