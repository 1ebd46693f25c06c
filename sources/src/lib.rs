//! Read-only trees that a sandfs workspace can map: a folder of this machine, a git work tree,
//! files in memory, a git commit, a bucket, an archive, a published workspace, or a tree that
//! other code supplies. This crate also publishes workspaces.

mod address;
mod archive;
mod blocking;
mod bucket;
mod cache;
mod classifier;
mod deprecated;
mod environment;
mod error;
mod families;
mod folder;
mod git;
mod memory;
mod opener;
mod range;
mod registry;
mod remote;
mod spec;
mod supplied;
mod temp_files;
mod warnings;
mod watch;
mod work_tree;

pub use address::SourceAddress;
pub use archive::ArchiveSource;
#[doc(hidden)]
pub use archive::reader as archive_reader;
pub use bucket::BucketSource;
pub use cache::Cache;
pub use classifier::{NullClassifier, PathClass, PathClassifier};
pub use deprecated::*;
pub use environment::Environment;
pub use folder::{FolderSource, describe_host, is_database_locked};
pub use git::{
    Branch, BranchOptions, BranchReport, Commits, GitDriver, GitDrivers, GitSource, HeadMove,
    Moved, RepositoryRefresh, Uncommitted, apply_to_branch, commit_to_branch, commits,
    commits_with_subjects, is_url, move_to_revision, refresh_with_git, uncommitted,
};
pub use memory::{MemoryEntry, MemorySource};
pub use opener::Opener;
pub use remote::{
    ListedRef, PublishOptions, Published, RemoteCollected, RemoteRef, RemoteSource,
    TRUSTED_SOURCES, collect_remote, delete_ref, is_remote_failure, list_refs, publish,
};
pub use supplied::{
    ContentCache, OptionalMethods, SuppliedEntry, SuppliedSource, SuppliedSources, SuppliedSpec,
    Supplier, SupplierCall, SupplierReply,
};
pub use watch::FolderWatch;
pub use work_tree::WorkTreeSource;
#[doc(hidden)]
pub use {git::git_config_value, work_tree::MOUNT_CONFIG};
