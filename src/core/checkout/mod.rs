//! Checkouts: directories of the host that hold a workspace as real files.
//!
//! A [`Baseline`] is the state that such a directory is known to hold. What programs changed in the
//! directory is [imported](crate::Workspace::import) by a three-way merge with the baseline as the
//! ancestor. What the workspace changed is listed as [updates](Baseline::updates) for the caller to
//! write. This module reads the host's files, and never writes them.

mod access_checks;
mod adapt;
mod attributes;
mod baseline;
mod databases;
mod frozen;
mod import;
mod ingest;
mod manifest;
mod renames;
mod unobserved;
mod updates;

pub use self::{
    baseline::Baseline,
    frozen::FrozenPart,
    import::{Checkout, CheckoutResult, Imported, Scan},
    ingest::ScannedEntry,
    manifest::{Manifest, ManifestEntry},
    unobserved::Unobserved,
    updates::{ContentChange, Recheck, Update},
};
