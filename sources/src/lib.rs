//! Read-only trees that a sandfs workspace can map: a folder of this machine, files in memory, a
//! git commit, a bucket or an archive.

mod archive;
mod bucket;
mod cache;
mod contract;
mod environment;
mod folder;
mod git;
mod memory;
mod opener;
mod terrain;
mod warnings;
mod watch;

pub use archive::ArchiveSource;
pub use bucket::BucketSource;
pub use cache::Cache;
pub use environment::Environment;
pub use folder::{FolderSource, describe_host};
pub use git::{Branch, BranchOptions, GitSource, Moved, apply_to_branch, is_url, move_to_revision};
pub use memory::{MemoryEntry, MemorySource};
pub use opener::Opener;
pub use terrain::{AnyTerrain, Ground, Terrain};
pub use watch::FolderWatch;
