//! Uses each public item of the released `sandfs_sources`. Written by `record.py`; do not edit.

fn AnyTerrain(value: &sandfs_sources::AnyTerrain) { match value {
    sandfs_sources::AnyTerrain => { }
} }
fn AnyTerrain_traits_0(value: sandfs_sources::AnyTerrain) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + sandfs_sources::Terrain { value }

fn ArchiveSource(value: &sandfs_sources::ArchiveSource) { match value {
    sandfs_sources::ArchiveSource { .. } => { }
} }
fn ArchiveSource_open(a0: impl std::convert::AsRef<std::path::Path>, a1: &sandfs_sources::Opener) { let _: std::io::Result<sandfs_sources::ArchiveSource> = <sandfs_sources::ArchiveSource>::open(a0, a1); }
fn ArchiveSource_traits_0(value: sandfs_sources::ArchiveSource) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + sandfs_core::Source { value }

fn Branch(value: &sandfs_sources::Branch) { match value {
    sandfs_sources::Branch { applied: f0, commit: f1, carried: f2 } => { crate::type_of(f0).is::<sandfs_core::Applied>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<u64>(); }
} }
const _: &str = <sandfs_sources::Branch>::OTHER_SIDE;
fn Branch_traits_0(value: sandfs_sources::Branch) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn BranchOptions(value: &sandfs_sources::BranchOptions) { match value {
    sandfs_sources::BranchOptions { branch: f0, message: f1, paths: f2, with_ignored: f3, dry_run: f4 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f3).is::<bool>(); crate::type_of(f4).is::<bool>(); }
} }
fn BranchOptions_traits_0(value: sandfs_sources::BranchOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn BucketSource(value: &sandfs_sources::BucketSource) { match value {
    sandfs_sources::BucketSource { .. } => { }
} }
fn BucketSource_is_url(a0: &str) { let _: bool = <sandfs_sources::BucketSource>::is_url(a0); }
fn BucketSource_open(a0: &str, a1: &sandfs_sources::Environment, a2: &sandfs_sources::Opener) { let _: std::io::Result<sandfs_sources::BucketSource> = <sandfs_sources::BucketSource>::open(a0, a1, a2); }
fn BucketSource_traits_0(value: sandfs_sources::BucketSource) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + sandfs_core::Source { value }

fn Cache(value: &sandfs_sources::Cache) { match value {
    sandfs_sources::Cache { .. } => { }
} }
fn Cache_new(a0: std::path::PathBuf, a1: u64) { let _: sandfs_sources::Cache = <sandfs_sources::Cache>::new(a0, a1); }
fn Cache_limit(a0: &sandfs_sources::Cache) { let _: u64 = <sandfs_sources::Cache>::limit(a0); }
fn Cache_traits_0(value: sandfs_sources::Cache) -> impl std::marker::Send + std::marker::Sync + std::default::Default { value }

fn Environment(value: &sandfs_sources::Environment) { match value {
    sandfs_sources::Environment { .. } => { }
} }
fn Environment_current() { let _: sandfs_sources::Environment = <sandfs_sources::Environment>::current(); }
fn Environment_traits_0(value: sandfs_sources::Environment) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug { value }
fn Environment_traits_1<N: std::convert::Into<std::string::String>, V: std::convert::Into<std::string::String>>(value: sandfs_sources::Environment) -> impl std::iter::FromIterator<(N, V)> { value }

fn FolderSource(value: &sandfs_sources::FolderSource) { match value {
    sandfs_sources::FolderSource { .. } => { }
} }
fn FolderSource_open(a0: impl std::convert::AsRef<std::path::Path>) { let _: sandfs_core::Result<sandfs_sources::FolderSource> = <sandfs_sources::FolderSource>::open(a0); }
fn FolderSource_open_in(a0: impl std::convert::AsRef<std::path::Path>, a1: std::sync::Arc<dyn sandfs_sources::Terrain>) { let _: sandfs_core::Result<sandfs_sources::FolderSource> = <sandfs_sources::FolderSource>::open_in(a0, a1); }
fn FolderSource_path_in(a0: &sandfs_core::SourceSpec) { let _: std::option::Option<std::path::PathBuf> = <sandfs_sources::FolderSource>::path_in(a0); }
fn FolderSource_root(a0: &sandfs_sources::FolderSource) { let _: &std::path::Path = <sandfs_sources::FolderSource>::root(a0); }
fn FolderSource_traits_0(value: sandfs_sources::FolderSource) -> impl std::marker::Send + std::marker::Sync + sandfs_core::Destination + std::clone::Clone + std::fmt::Debug + sandfs_core::Source { value }

fn FolderWatch(value: &sandfs_sources::FolderWatch) { match value {
    sandfs_sources::FolderWatch { .. } => { }
} }
fn FolderWatch_next_refresh(a0: &mut sandfs_sources::FolderWatch) { let _: sandfs_core::RefreshOptions = <sandfs_sources::FolderWatch>::next_refresh(a0); }
fn FolderWatch_refreshed(a0: &mut sandfs_sources::FolderWatch, a1: &sandfs_core::Refreshed) { let _: () = <sandfs_sources::FolderWatch>::refreshed(a0, a1); }
fn FolderWatch_traits_0(value: sandfs_sources::FolderWatch) -> impl std::marker::Send + std::default::Default { value }

fn GitSource(value: &sandfs_sources::GitSource) { match value {
    sandfs_sources::GitSource { .. } => { }
} }
fn GitSource_open(a0: &std::ffi::OsStr, a1: &str, a2: bool, a3: &sandfs_sources::Environment, a4: &sandfs_sources::Opener) { let _: std::io::Result<sandfs_sources::GitSource> = <sandfs_sources::GitSource>::open(a0, a1, a2, a3, a4); }
fn GitSource_traits_0(value: sandfs_sources::GitSource) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + sandfs_core::Source { value }

fn Ground(value: &sandfs_sources::Ground) { match value {
    sandfs_sources::Ground::Skipped => { }
    sandfs_sources::Ground::Local => { }
    sandfs_sources::Ground::Unknown => { }
} }
fn Ground_traits_0(value: sandfs_sources::Ground) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

fn MemoryEntry(value: &sandfs_sources::MemoryEntry) { match value {
    sandfs_sources::MemoryEntry::File(f0) => { crate::type_of(f0).is::<bytes::Bytes>(); }
    sandfs_sources::MemoryEntry::Executable(f0) => { crate::type_of(f0).is::<bytes::Bytes>(); }
    sandfs_sources::MemoryEntry::Symlink(f0) => { crate::type_of(f0).is::<bytes::Bytes>(); }
    sandfs_sources::MemoryEntry::Dir => { }
} }
fn MemoryEntry_traits_0(value: sandfs_sources::MemoryEntry) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }
fn MemoryEntry_traits_1<T: std::convert::AsRef<[u8]>>(value: sandfs_sources::MemoryEntry) -> impl std::convert::From<T> { value }

fn MemorySource(value: &sandfs_sources::MemorySource) { match value {
    sandfs_sources::MemorySource { .. } => { }
} }
fn MemorySource_new(a0: impl std::iter::IntoIterator<Item = (impl sandfs_core::IntoPath, impl std::convert::Into<sandfs_sources::MemoryEntry>)>) { let _: sandfs_core::Result<sandfs_sources::MemorySource> = <sandfs_sources::MemorySource>::new(a0); }
fn MemorySource_traits_0(value: sandfs_sources::MemorySource) -> impl std::marker::Send + std::marker::Sync + std::fmt::Debug + sandfs_core::Source { value }

fn Moved(value: &sandfs_sources::Moved) { match value {
    sandfs_sources::Moved { refreshed: f0, snapshot: f1 } => { crate::type_of(f0).is::<sandfs_core::Refreshed>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); }
} }
fn Moved_traits_0(value: sandfs_sources::Moved) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Opener(value: &sandfs_sources::Opener) { match value {
    sandfs_sources::Opener { .. } => { }
} }
fn Opener_new(a0: std::sync::Arc<dyn sandfs_sources::Terrain>, a1: sandfs_sources::Cache) { let _: sandfs_sources::Opener = <sandfs_sources::Opener>::new(a0, a1); }
fn Opener_lend(a0: &sandfs_sources::Opener, a1: &sandfs_sources::Environment) { let _: () = <sandfs_sources::Opener>::lend(a0, a1); }
fn Opener_cache(a0: &sandfs_sources::Opener) { let _: &sandfs_sources::Cache = <sandfs_sources::Opener>::cache(a0); }
fn Opener_traits_0(value: sandfs_sources::Opener) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::default::Default + sandfs_core::SourceOpener { value }

fn Terrain_at<T: sandfs_sources::Terrain>(a0: &T, a1: &std::path::Path) { let _: sandfs_sources::Ground = <T as sandfs_sources::Terrain>::at(a0, a1); }
fn Terrain_as_object(_: &dyn sandfs_sources::Terrain) {}
#[derive(Debug)] struct Minimal_Terrain;
impl sandfs_sources::Terrain for Minimal_Terrain {
    fn at(self: &Self, _: &std::path::Path) -> sandfs_sources::Ground { todo!() }
}

async fn apply_to_branch(a0: &sandfs_core::Workspace, a1: sandfs_sources::BranchOptions, a2: &sandfs_sources::Environment, a3: &sandfs_sources::Opener) { let _: sandfs_core::Result<sandfs_sources::Branch> = crate::sendable(sandfs_sources::apply_to_branch(a0, a1, a2, a3)).await; }

fn describe_host(a0: &std::path::Path) { let _: std::io::Result<sandfs_core::SourceMeta> = sandfs_sources::describe_host(a0); }

fn is_url(a0: &str) { let _: bool = sandfs_sources::is_url(a0); }

async fn move_to_revision(a0: &sandfs_core::Workspace, a1: &str, a2: &sandfs_sources::Environment, a3: &sandfs_sources::Opener) { let _: sandfs_core::Result<sandfs_sources::Moved> = crate::sendable(sandfs_sources::move_to_revision(a0, a1, a2, a3)).await; }
