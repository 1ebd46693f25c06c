//! Uses each public item of the released `sandfs_core`. Written by `record.py`; do not edit.

fn Actor(value: &sandfs_core::Actor) { match value {
    sandfs_core::Actor { door: f0, client: f1 } => { crate::type_of(f0).is::<sandfs_core::Door>(); crate::type_of(f1).is::<std::sync::Arc<str>>(); }
} }
fn Actor_traits_0(value: sandfs_core::Actor) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Applied(value: &sandfs_core::Applied) { match value {
    sandfs_core::Applied { changes: f0, merged: f1, kept: f2, conflicts: f3, elsewhere: f4 } => { crate::type_of(f0).is::<sandfs_core::Changes>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f3).is::<std::vec::Vec<sandfs_core::Conflict>>(); crate::type_of(f4).is::<std::option::Option<std::string::String>>(); }
} }
fn Applied_traits_0(value: sandfs_core::Applied) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn ApplyOptions(value: &sandfs_core::ApplyOptions) { match value {
    sandfs_core::ApplyOptions { to: f0, paths: f1, with_ignored: f2, dry_run: f3, progress: f4 } => { crate::type_of(f0).is::<std::option::Option<std::sync::Arc<dyn sandfs_core::Source>>>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<bool>(); crate::type_of(f4).is::<sandfs_core::Progress>(); }
} }
fn ApplyOptions_traits_0(value: sandfs_core::ApplyOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::default::Default { value }

fn Attempt(value: &sandfs_core::Attempt) { match value {
    sandfs_core::Attempt { changes: f0, added: f1, removed: f2 } => { crate::type_of(f0).is::<sandfs_core::Changes>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<u64>(); }
} }
fn Attempt_traits_0(value: sandfs_core::Attempt) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Attr(value: &sandfs_core::Attr) { match value {
    sandfs_core::Attr { ino: f0, kind: f1, mode: f2, owner: f3, links: f4, size: f5, is_unsized: f6, used: f7, device: f8, atime: f9, mtime: f10, ctime: f11, version: f12, revision: f13 } => { crate::type_of(f0).is::<sandfs_core::Ino>(); crate::type_of(f1).is::<sandfs_core::Kind>(); crate::type_of(f2).is::<u32>(); crate::type_of(f3).is::<std::option::Option<sandfs_core::Owner>>(); crate::type_of(f4).is::<u32>(); crate::type_of(f5).is::<u64>(); crate::type_of(f6).is::<bool>(); crate::type_of(f7).is::<u64>(); crate::type_of(f8).is::<(u32, u32)>(); crate::type_of(f9).is::<sandfs_core::Timestamp>(); crate::type_of(f10).is::<sandfs_core::Timestamp>(); crate::type_of(f11).is::<sandfs_core::Timestamp>(); crate::type_of(f12).is::<sandfs_core::Version>(); crate::type_of(f13).is::<u32>(); }
} }
fn Attr_traits_0(value: sandfs_core::Attr) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Caller(value: sandfs_core::Caller) -> std::sync::Arc<dyn std::any::Any + std::marker::Send + std::marker::Sync> { value }

fn Change(value: &sandfs_core::Change) { match value {
    sandfs_core::Change { kind: f0, path: f1, file_type: f2, renamed_from: f3 } => { crate::type_of(f0).is::<sandfs_core::ChangeKind>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<sandfs_core::Kind>(); crate::type_of(f3).is::<std::option::Option<sandfs_core::WorkspacePath>>(); }
} }
fn Change_traits_0(value: sandfs_core::Change) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn ChangeKind(value: &sandfs_core::ChangeKind) { match value {
    sandfs_core::ChangeKind::Added => { }
    sandfs_core::ChangeKind::Modified => { }
    sandfs_core::ChangeKind::Deleted => { }
} }
fn ChangeKind_name(a0: sandfs_core::ChangeKind) { let _: &'static str = <sandfs_core::ChangeKind>::name(a0); }
fn ChangeKind_letter(a0: sandfs_core::ChangeKind) { let _: char = <sandfs_core::ChangeKind>::letter(a0); }
fn ChangeKind_traits_0(value: sandfs_core::ChangeKind) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn ChangeQuery(value: &sandfs_core::ChangeQuery) { match value {
    sandfs_core::ChangeQuery { since: f0, paths: f1, scope: f2 } => { crate::type_of(f0).is::<std::option::Option<sandfs_core::Workspace>>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<sandfs_core::Scope>(); }
} }
fn ChangeQuery_traits_0(value: sandfs_core::ChangeQuery) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn Changes(value: &sandfs_core::Changes) { match value {
    sandfs_core::Changes { changes: f0, ignored: f1, in_git: f2, hidden: f3 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::Change>>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<u64>(); }
} }
fn Changes_traits_0(value: sandfs_core::Changes) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Collected(value: &sandfs_core::Collected) { match value {
    sandfs_core::Collected { before: f0, after: f1, for_undo: f2 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<u64>(); }
} }
fn Collected_traits_0(value: sandfs_core::Collected) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Comparison(value: &sandfs_core::Comparison) { match value {
    sandfs_core::Comparison { attempts: f0, overlaps: f1 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::Attempt>>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::Overlap>>(); }
} }
fn Comparison_traits_0(value: sandfs_core::Comparison) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Conflict(value: &sandfs_core::Conflict) { match value {
    sandfs_core::Conflict { path: f0, kind: f1, with: f2, has_markers: f3 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::ConflictKind>(); crate::type_of(f2).is::<std::option::Option<std::string::String>>(); crate::type_of(f3).is::<bool>(); }
} }
fn Conflict_traits_0(value: sandfs_core::Conflict) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Display { value }

fn ConflictKind(value: &sandfs_core::ConflictKind) { match value {
    sandfs_core::ConflictKind::BothChanged => { }
    sandfs_core::ConflictKind::BothAdded => { }
    sandfs_core::ConflictKind::DeletedHere => { }
    sandfs_core::ConflictKind::DeletedThere => { }
    sandfs_core::ConflictKind::BothMoved => { }
    sandfs_core::ConflictKind::FileAndDirectory => { }
    sandfs_core::ConflictKind::StaleRead => { }
    sandfs_core::ConflictKind::BadName => { }
    sandfs_core::ConflictKind::Device => { }
} }
fn ConflictKind_name(a0: sandfs_core::ConflictKind) { let _: &'static str = <sandfs_core::ConflictKind>::name(a0); }
fn ConflictKind_traits_0(value: sandfs_core::ConflictKind) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Decoder(value: &sandfs_core::Decoder) { match value {
    sandfs_core::Decoder { .. } => { }
} }
fn Decoder_new(a0: sandfs_core::TextStyle) { let _: sandfs_core::Decoder = <sandfs_core::Decoder>::new(a0); }
fn Decoder_feed<'a>(a0: &mut sandfs_core::Decoder, a1: &'a [u8], a2: bool) { let _: std::borrow::Cow<'a, str> = <sandfs_core::Decoder>::feed(a0, a1, a2); }
fn Decoder_traits_0(value: sandfs_core::Decoder) -> impl std::marker::Send + std::marker::Sync { value }

fn Deed(value: &sandfs_core::Deed) { match value {
    sandfs_core::Deed::Write { draft: f0, is_new: f1, offset: f2, bytes: f3, seal: f4 } => { crate::type_of(f0).is::<sandfs_core::Draft>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<bytes::Bytes>(); crate::type_of(f4).is::<std::option::Option<sandfs_core::Seal>>(); }
    sandfs_core::Deed::Symlink { draft: f0, target: f1 } => { crate::type_of(f0).is::<sandfs_core::Draft>(); crate::type_of(f1).is::<std::sync::Arc<[u8]>>(); }
    sandfs_core::Deed::Special { draft: f0, kind: f1, mode: f2 } => { crate::type_of(f0).is::<sandfs_core::Draft>(); crate::type_of(f1).is::<sandfs_core::Kind>(); crate::type_of(f2).is::<u32>(); }
    sandfs_core::Deed::Discard { draft: f0 } => { crate::type_of(f0).is::<sandfs_core::Draft>(); }
    sandfs_core::Deed::Install { draft: f0, path: f1, replaces: f2 } => { crate::type_of(f0).is::<sandfs_core::Draft>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::Version>>(); }
    sandfs_core::Deed::Remove { path: f0, version: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::Version>(); }
    sandfs_core::Deed::MakeDir { path: f0, mode: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<u32>(); }
    sandfs_core::Deed::RemoveDir { path: f0 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); }
    sandfs_core::Deed::SetMode { path: f0, mode: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<u32>(); }
    sandfs_core::Deed::Sync { dirs: f0, all: f1 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f1).is::<bool>(); }
} }
fn Deed_traits_0(value: sandfs_core::Deed) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Destination_perform<'life0, 'async_trait, T: sandfs_core::Destination>(a0: &'life0 T, a1: sandfs_core::Deed) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Destination>::perform(a0, a1); }
fn Destination_inspect<'life0, 'life1, 'async_trait, T: sandfs_core::Destination>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::Site>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Destination>::inspect(a0, a1); }
fn Destination_reflink<'life0, 'life1, 'async_trait, T: sandfs_core::Destination>(a0: &'life0 T, a1: &'life1 sandfs_core::Draft, a2: std::fs::File) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = bool> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Destination>::reflink(a0, a1, a2); }
fn Destination_as_object(_: &dyn sandfs_core::Destination) {}
#[derive(Debug)] struct Minimal_Destination;
impl sandfs_core::Destination for Minimal_Destination {
    fn perform<'life0, 'async_trait>(self: &'life0 Self, _: sandfs_core::Deed) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn inspect<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::Site>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
}
#[derive(Debug)] struct Full_Destination;
impl sandfs_core::Destination for Full_Destination {
    fn perform<'life0, 'async_trait>(self: &'life0 Self, _: sandfs_core::Deed) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn inspect<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::Site>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn reflink<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::Draft, _: std::fs::File) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = bool> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
}

fn Diff(value: &sandfs_core::Diff) { match value {
    sandfs_core::Diff { files: f0, changes: f1 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::FileDiff>>(); crate::type_of(f1).is::<sandfs_core::Changes>(); }
} }
fn Diff_patch(a0: &sandfs_core::Diff) { let _: std::vec::Vec<u8> = <sandfs_core::Diff>::patch(a0); }
fn Diff_traits_0(value: sandfs_core::Diff) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn DiffOptions(value: &sandfs_core::DiffOptions) { match value {
    sandfs_core::DiffOptions { binary: f0, context: f1 } => { crate::type_of(f0).is::<bool>(); crate::type_of(f1).is::<u32>(); }
} }
fn DiffOptions_traits_0(value: sandfs_core::DiffOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + std::default::Default { value }

fn DirEntry(value: &sandfs_core::DirEntry) { match value {
    sandfs_core::DirEntry { name: f0, cookie: f1, attr: f2 } => { crate::type_of(f0).is::<sandfs_core::Name>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<sandfs_core::Attr>(); }
} }
fn DirEntry_traits_0(value: sandfs_core::DirEntry) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn DirPage(value: &sandfs_core::DirPage) { match value {
    sandfs_core::DirPage { dir: f0, entries: f1, end: f2 } => { crate::type_of(f0).is::<sandfs_core::Attr>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::DirEntry>>(); crate::type_of(f2).is::<bool>(); }
} }
fn DirPage_traits_0(value: sandfs_core::DirPage) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn Disk_open<T: sandfs_core::Disk>(a0: &T, a1: &str) { let _: std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> = <T as sandfs_core::Disk>::open(a0, a1); }
fn Disk_create<T: sandfs_core::Disk>(a0: &T, a1: &str) { let _: std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> = <T as sandfs_core::Disk>::create(a0, a1); }
fn Disk_rename<T: sandfs_core::Disk>(a0: &T, a1: &str, a2: &str) { let _: std::io::Result<()> = <T as sandfs_core::Disk>::rename(a0, a1, a2); }
fn Disk_remove<T: sandfs_core::Disk>(a0: &T, a1: &str) { let _: std::io::Result<()> = <T as sandfs_core::Disk>::remove(a0, a1); }
fn Disk_list<T: sandfs_core::Disk>(a0: &T) { let _: std::io::Result<std::vec::Vec<std::string::String>> = <T as sandfs_core::Disk>::list(a0); }
fn Disk_sync_names<T: sandfs_core::Disk>(a0: &T) { let _: std::io::Result<()> = <T as sandfs_core::Disk>::sync_names(a0); }
fn Disk_space<T: sandfs_core::Disk>(a0: &T) { let _: std::io::Result<sandfs_core::Space> = <T as sandfs_core::Disk>::space(a0); }
fn Disk_link<T: sandfs_core::Disk>(a0: &T, a1: &str, a2: &std::path::Path) { let _: std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> = <T as sandfs_core::Disk>::link(a0, a1, a2); }
fn Disk_as_object(_: &dyn sandfs_core::Disk) {}
#[derive(Debug)] struct Minimal_Disk;
impl sandfs_core::Disk for Minimal_Disk {
    fn open(self: &Self, _: &str) -> std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> { todo!() }
    fn create(self: &Self, _: &str) -> std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> { todo!() }
    fn rename(self: &Self, _: &str, _: &str) -> std::io::Result<()> { todo!() }
    fn remove(self: &Self, _: &str) -> std::io::Result<()> { todo!() }
    fn list(self: &Self) -> std::io::Result<std::vec::Vec<std::string::String>> { todo!() }
    fn sync_names(self: &Self) -> std::io::Result<()> { todo!() }
    fn space(self: &Self) -> std::io::Result<sandfs_core::Space> { todo!() }
}
#[derive(Debug)] struct Full_Disk;
impl sandfs_core::Disk for Full_Disk {
    fn open(self: &Self, _: &str) -> std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> { todo!() }
    fn create(self: &Self, _: &str) -> std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> { todo!() }
    fn rename(self: &Self, _: &str, _: &str) -> std::io::Result<()> { todo!() }
    fn remove(self: &Self, _: &str) -> std::io::Result<()> { todo!() }
    fn list(self: &Self) -> std::io::Result<std::vec::Vec<std::string::String>> { todo!() }
    fn sync_names(self: &Self) -> std::io::Result<()> { todo!() }
    fn space(self: &Self) -> std::io::Result<sandfs_core::Space> { todo!() }
    fn link(self: &Self, _: &str, _: &std::path::Path) -> std::io::Result<std::sync::Arc<dyn sandfs_core::DiskFile>> { todo!() }
}

fn DiskFile_read_at<T: sandfs_core::DiskFile>(a0: &T, a1: &mut [u8], a2: u64) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::read_at(a0, a1, a2); }
fn DiskFile_write_at<T: sandfs_core::DiskFile>(a0: &T, a1: &[&[u8]], a2: u64) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::write_at(a0, a1, a2); }
fn DiskFile_size<T: sandfs_core::DiskFile>(a0: &T) { let _: std::io::Result<u64> = <T as sandfs_core::DiskFile>::size(a0); }
fn DiskFile_truncate<T: sandfs_core::DiskFile>(a0: &T, a1: u64) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::truncate(a0, a1); }
fn DiskFile_sync<T: sandfs_core::DiskFile>(a0: &T) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::sync(a0); }
fn DiskFile_punch<T: sandfs_core::DiskFile>(a0: &T, a1: std::ops::Range<u64>) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::punch(a0, a1); }
fn DiskFile_reflink<T: sandfs_core::DiskFile>(a0: &T, a1: &std::fs::File) { let _: std::io::Result<()> = <T as sandfs_core::DiskFile>::reflink(a0, a1); }
fn DiskFile_as_object(_: &dyn sandfs_core::DiskFile) {}
#[derive(Debug)] struct Minimal_DiskFile;
impl sandfs_core::DiskFile for Minimal_DiskFile {
    fn read_at(self: &Self, _: &mut [u8], _: u64) -> std::io::Result<()> { todo!() }
    fn write_at(self: &Self, _: &[&[u8]], _: u64) -> std::io::Result<()> { todo!() }
    fn size(self: &Self) -> std::io::Result<u64> { todo!() }
    fn truncate(self: &Self, _: u64) -> std::io::Result<()> { todo!() }
    fn sync(self: &Self) -> std::io::Result<()> { todo!() }
}
#[derive(Debug)] struct Full_DiskFile;
impl sandfs_core::DiskFile for Full_DiskFile {
    fn read_at(self: &Self, _: &mut [u8], _: u64) -> std::io::Result<()> { todo!() }
    fn write_at(self: &Self, _: &[&[u8]], _: u64) -> std::io::Result<()> { todo!() }
    fn size(self: &Self) -> std::io::Result<u64> { todo!() }
    fn truncate(self: &Self, _: u64) -> std::io::Result<()> { todo!() }
    fn sync(self: &Self) -> std::io::Result<()> { todo!() }
    fn punch(self: &Self, _: std::ops::Range<u64>) -> std::io::Result<()> { todo!() }
    fn reflink(self: &Self, _: &std::fs::File) -> std::io::Result<()> { todo!() }
}
fn DiskFile_traits_0(value: std::fs::File) -> impl sandfs_core::DiskFile { value }

fn Door(value: &sandfs_core::Door) { match value {
    sandfs_core::Door::Library => { }
    sandfs_core::Door::Command => { }
    sandfs_core::Door::Nfs => { }
    sandfs_core::Door::Mcp => { }
    sandfs_core::Door::Shell => { }
    sandfs_core::Door::Python => { }
} }
fn Door_traits_0(value: sandfs_core::Door) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Display { value }

fn Draft(value: &sandfs_core::Draft) { match value {
    sandfs_core::Draft { dir: f0, name: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::Name>(); }
} }
fn Draft_traits_0(value: sandfs_core::Draft) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Encoding(value: &sandfs_core::Encoding) { match value {
    sandfs_core::Encoding::Utf8 => { }
    sandfs_core::Encoding::Utf16Le => { }
    sandfs_core::Encoding::Utf16Be => { }
} }
fn Encoding_traits_0(value: sandfs_core::Encoding) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq { value }

fn Entries(value: &sandfs_core::Entries) { match value {
    sandfs_core::Entries { entries: f0, is_cut: f1, ignored: f2, failures: f3 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::TreeEntry>>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<std::vec::Vec<sandfs_core::Error>>(); }
} }
fn Entries_traits_0(value: sandfs_core::Entries) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Error(value: &sandfs_core::Error) { match value {
    sandfs_core::Error { .. } => { }
} }
fn Error_new(a0: sandfs_core::ErrorKind, a1: impl std::convert::Into<std::string::String>) { let _: sandfs_core::Error = <sandfs_core::Error>::new(a0, a1); }
fn Error_kind(a0: &sandfs_core::Error) { let _: sandfs_core::ErrorKind = <sandfs_core::Error>::kind(a0); }
fn Error_path(a0: &sandfs_core::Error) { let _: std::option::Option<&sandfs_core::WorkspacePath> = <sandfs_core::Error>::path(a0); }
fn Error_io_cause(a0: &sandfs_core::Error) { let _: std::option::Option<&std::io::Error> = <sandfs_core::Error>::io_cause(a0); }
fn Error_at(a0: sandfs_core::Error, a1: &sandfs_core::WorkspacePath) { let _: sandfs_core::Error = <sandfs_core::Error>::at(a0, a1); }
fn Error_problem(a0: &sandfs_core::Error) { let _: std::string::String = <sandfs_core::Error>::problem(a0); }
fn Error_advised(a0: sandfs_core::Error, a1: &str) { let _: sandfs_core::Error = <sandfs_core::Error>::advised(a0, a1); }
fn Error_traits_0(value: sandfs_core::Error) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + std::convert::From<sandfs_core::ErrorKind> + std::convert::From<std::convert::Infallible> + std::fmt::Display + std::error::Error { value }

fn ErrorKind(value: &sandfs_core::ErrorKind) { match value {
    sandfs_core::ErrorKind::NotFound => { }
    sandfs_core::ErrorKind::Exists => { }
    sandfs_core::ErrorKind::NotDir => { }
    sandfs_core::ErrorKind::IsDir => { }
    sandfs_core::ErrorKind::NotEmpty => { }
    sandfs_core::ErrorKind::NameTooLong => { }
    sandfs_core::ErrorKind::Invalid => { }
    sandfs_core::ErrorKind::TooLarge => { }
    sandfs_core::ErrorKind::TooManyLinks => { }
    sandfs_core::ErrorKind::Loop => { }
    sandfs_core::ErrorKind::NotPermitted => { }
    sandfs_core::ErrorKind::Denied => { }
    sandfs_core::ErrorKind::Policy => { }
    sandfs_core::ErrorKind::Stale => { }
    sandfs_core::ErrorKind::GuardFailed => { }
    sandfs_core::ErrorKind::VersionMismatch { expected: f0, actual: f1 } => { crate::type_of(f0).is::<sandfs_core::Version>(); crate::type_of(f1).is::<std::option::Option<sandfs_core::Version>>(); }
    sandfs_core::ErrorKind::NoSpace => { }
    sandfs_core::ErrorKind::SourceChanged => { }
    sandfs_core::ErrorKind::Source => { }
    sandfs_core::ErrorKind::TimedOut => { }
    sandfs_core::ErrorKind::Damaged => { }
    sandfs_core::ErrorKind::NewerFormat => { }
    sandfs_core::ErrorKind::Busy => { }
    sandfs_core::ErrorKind::Io => { }
} }
fn ErrorKind_traits_0(value: sandfs_core::ErrorKind) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned + std::error::Error + std::fmt::Display { value }

const _: u32 = sandfs_core::FORMAT_VERSION;

fn Feed(value: &sandfs_core::Feed) { match value {
    sandfs_core::Feed { .. } => { }
} }
async fn Feed_next(a0: &mut sandfs_core::Feed) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::LogEntry>> = crate::sendable(<sandfs_core::Feed>::next(a0)).await; }
fn Feed_traits_0(value: sandfs_core::Feed) -> impl std::marker::Send + std::marker::Sync { value }

fn FileDiff(value: &sandfs_core::FileDiff) { match value {
    sandfs_core::FileDiff { change: f0, patch: f1, added: f2, removed: f3, sizes: f4 } => { crate::type_of(f0).is::<sandfs_core::Change>(); crate::type_of(f1).is::<bytes::Bytes>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<u64>(); crate::type_of(f4).is::<std::option::Option<(u64, u64)>>(); }
} }
fn FileDiff_traits_0(value: sandfs_core::FileDiff) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn FileOp<B>(value: &sandfs_core::FileOp<B>) { match value {
    sandfs_core::FileOp::Write { path: f0, bytes: f1, options: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<B>(); crate::type_of(f2).is::<sandfs_core::WriteOptions>(); }
    sandfs_core::FileOp::SetAttr { path: f0, set: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::SetAttr>(); }
    sandfs_core::FileOp::Mkdir { path: f0, parents: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<bool>(); }
    sandfs_core::FileOp::Symlink { target: f0, path: f1 } => { crate::type_of(f0).is::<bytes::Bytes>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); }
    sandfs_core::FileOp::HardLink { existing: f0, new: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); }
    sandfs_core::FileOp::Remove { path: f0, recursive: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<bool>(); }
    sandfs_core::FileOp::Rename { from: f0, to: f1, replaces: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<bool>(); }
    sandfs_core::FileOp::Copy { from: f0, to: f1, replaces: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<bool>(); }
} }
fn FileOp_traits_0<B>(value: sandfs_core::FileOp<B>) -> impl std::marker::Send where B: std::marker::Send { value }
fn FileOp_traits_1<B>(value: sandfs_core::FileOp<B>) -> impl std::marker::Sync where B: std::marker::Sync { value }
fn FileOp_traits_2<B: std::clone::Clone>(value: sandfs_core::FileOp<B>) -> impl std::clone::Clone { value }
fn FileOp_traits_3<B: std::fmt::Debug>(value: sandfs_core::FileOp<B>) -> impl std::fmt::Debug { value }
fn FileOp_traits_4<B>(value: sandfs_core::FileOp<B>) -> impl serde::Serialize where B: serde::Serialize { value }
fn FileOp_traits_5<B>(value: sandfs_core::FileOp<B>) -> impl serde::de::DeserializeOwned where B: serde::de::DeserializeOwned { value }

fn Globs(value: &sandfs_core::Globs) { match value {
    sandfs_core::Globs { read_only: f0, append_only: f1, hide: f2, allow: f3 } => { crate::type_of(f0).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f1).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f2).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f3).is::<std::vec::Vec<std::string::String>>(); }
} }
fn Globs_lists(a0: &sandfs_core::Globs) { let _: [(&'static str, &[std::string::String]); 4] = <sandfs_core::Globs>::lists(a0); }
fn Globs_lists_mut(a0: &mut sandfs_core::Globs) { let _: [&mut std::vec::Vec<std::string::String>; 4] = <sandfs_core::Globs>::lists_mut(a0); }
fn Globs_is_empty(a0: &sandfs_core::Globs) { let _: bool = <sandfs_core::Globs>::is_empty(a0); }
fn Globs_literal(a0: &sandfs_core::WorkspacePath) { let _: std::string::String = <sandfs_core::Globs>::literal(a0); }
fn Globs_traits_0(value: sandfs_core::Globs) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Display + std::convert::From<sandfs_core::Policy> { value }
fn Globs_traits_1(value: sandfs_core::Policy) -> impl std::convert::TryFrom<sandfs_core::Globs, Error = sandfs_core::Error> { value }

fn Grep(value: &sandfs_core::Grep) { match value {
    sandfs_core::Grep { hits: f0, is_cut: f1, searched: f2, binary: f3, ignored: f4, failures: f5 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::Hit>>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<u64>(); crate::type_of(f4).is::<u64>(); crate::type_of(f5).is::<std::vec::Vec<sandfs_core::Error>>(); }
} }
fn Grep_traits_0(value: sandfs_core::Grep) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn GrepQuery(value: &sandfs_core::GrepQuery) { match value {
    sandfs_core::GrepQuery { pattern: f0, files: f1, literal: f2, ignore_case: f3, context: f4, first_only: f5, limit: f6, width: f7 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::TreeQuery>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<bool>(); crate::type_of(f4).is::<usize>(); crate::type_of(f5).is::<bool>(); crate::type_of(f6).is::<std::option::Option<usize>>(); crate::type_of(f7).is::<std::option::Option<usize>>(); }
} }
fn GrepQuery_new(a0: impl std::convert::Into<std::string::String>, a1: sandfs_core::TreeQuery) { let _: sandfs_core::GrepQuery = <sandfs_core::GrepQuery>::new(a0, a1); }
fn GrepQuery_traits_0(value: sandfs_core::GrepQuery) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Hit(value: &sandfs_core::Hit) { match value {
    sandfs_core::Hit { path: f0, line: f1, text: f2, column: f3, is_cut: f4, is_match: f5 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<std::string::String>(); crate::type_of(f3).is::<u64>(); crate::type_of(f4).is::<bool>(); crate::type_of(f5).is::<bool>(); }
} }
fn Hit_traits_0(value: sandfs_core::Hit) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Ino(value: &sandfs_core::Ino) { match value {
    sandfs_core::Ino(f0) => { crate::type_of(f0).is::<u64>(); }
} }
const _: sandfs_core::Ino = <sandfs_core::Ino>::ROOT;
fn Ino_traits_0(value: sandfs_core::Ino) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::cmp::PartialOrd + std::cmp::Ord + std::hash::Hash + serde::Serialize + serde::de::DeserializeOwned { value }

fn IntoPath_into_path<T: sandfs_core::IntoPath>(a0: T) { let _: sandfs_core::Result<sandfs_core::WorkspacePath> = <T as sandfs_core::IntoPath>::into_path(a0); }
fn IntoPath_as_object(_: &dyn sandfs_core::IntoPath) {}
#[derive(Debug)] struct Minimal_IntoPath;
impl sandfs_core::IntoPath for Minimal_IntoPath {
    fn into_path(self: Self) -> sandfs_core::Result<sandfs_core::WorkspacePath> { todo!() }
}
fn IntoPath_traits_0(value: sandfs_core::WorkspacePath) -> impl sandfs_core::IntoPath { value }
fn IntoPath_traits_1(value: &sandfs_core::WorkspacePath) -> impl sandfs_core::IntoPath { value }
fn IntoPath_traits_2<T: std::convert::AsRef<[u8]> + std::marker::Send>(value: T) -> impl sandfs_core::IntoPath { value }

fn KernelCache_is_in_use<T: sandfs_core::KernelCache>(a0: &T) { let _: bool = <T as sandfs_core::KernelCache>::is_in_use(a0); }
fn KernelCache_flush_all<'life0, 'async_trait, T: sandfs_core::KernelCache>(a0: &'life0 T) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::KernelCache>::flush_all(a0); }
fn KernelCache_revalidate<'life0, 'async_trait, T: sandfs_core::KernelCache>(a0: &'life0 T, a1: std::vec::Vec<sandfs_core::WorkspacePath>) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::KernelCache>::revalidate(a0, a1); }
fn KernelCache_as_object(_: &dyn sandfs_core::KernelCache) {}
#[derive(Debug)] struct Minimal_KernelCache;
impl sandfs_core::KernelCache for Minimal_KernelCache {
    fn flush_all<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn revalidate<'life0, 'async_trait>(self: &'life0 Self, _: std::vec::Vec<sandfs_core::WorkspacePath>) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
}
#[derive(Debug)] struct Full_KernelCache;
impl sandfs_core::KernelCache for Full_KernelCache {
    fn is_in_use(self: &Self) -> bool { todo!() }
    fn flush_all<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn revalidate<'life0, 'async_trait>(self: &'life0 Self, _: std::vec::Vec<sandfs_core::WorkspacePath>) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
}

fn Kind(value: &sandfs_core::Kind) { match value {
    sandfs_core::Kind::File => { }
    sandfs_core::Kind::Dir => { }
    sandfs_core::Kind::Symlink => { }
    sandfs_core::Kind::Fifo => { }
    sandfs_core::Kind::Socket => { }
    sandfs_core::Kind::CharDevice => { }
    sandfs_core::Kind::BlockDevice => { }
} }
fn Kind_name(a0: sandfs_core::Kind) { let _: &'static str = <sandfs_core::Kind>::name(a0); }
fn Kind_traits_0(value: sandfs_core::Kind) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Left(value: &sandfs_core::Left) { match value {
    sandfs_core::Left { meta: f0, host: f1, identity: f2, is_final: f3, is_whole: f4 } => { crate::type_of(f0).is::<sandfs_core::SourceMeta>(); crate::type_of(f1).is::<std::path::PathBuf>(); crate::type_of(f2).is::<std::option::Option<u64>>(); crate::type_of(f3).is::<bool>(); crate::type_of(f4).is::<bool>(); }
} }
fn Left_traits_0(value: sandfs_core::Left) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn Loan(value: &sandfs_core::Loan) { match value {
    sandfs_core::Loan { start: f0, began: f1, traces: f2 } => { crate::type_of(f0).is::<sandfs_core::Workspace>(); crate::type_of(f1).is::<sandfs_core::Timestamp>(); crate::type_of(f2).is::<std::collections::BTreeMap<sandfs_core::WorkspacePath, std::option::Option<sandfs_core::Left>>>(); }
} }
fn Loan_traits_0(value: sandfs_core::Loan) -> impl std::marker::Send + std::marker::Sync { value }

fn Log(value: &sandfs_core::Log) { match value {
    sandfs_core::Log { entries: f0, earlier: f1, damaged: f2 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::LogEntry>>(); crate::type_of(f1).is::<usize>(); crate::type_of(f2).is::<usize>(); }
} }
fn Log_traits_0(value: sandfs_core::Log) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn LogEntry(value: &sandfs_core::LogEntry) { match value {
    sandfs_core::LogEntry { number: f0, time: f1, duration: f2, actor: f3, step: f4, changes: f5, reads: f6, refused: f7 } => { crate::type_of(f0).is::<std::option::Option<u64>>(); crate::type_of(f1).is::<sandfs_core::Timestamp>(); crate::type_of(f2).is::<std::time::Duration>(); crate::type_of(f3).is::<sandfs_core::Actor>(); crate::type_of(f4).is::<std::string::String>(); crate::type_of(f5).is::<std::vec::Vec<sandfs_core::Change>>(); crate::type_of(f6).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f7).is::<std::vec::Vec<std::string::String>>(); }
} }
fn LogEntry_traits_0(value: sandfs_core::LogEntry) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn LogQuery(value: &sandfs_core::LogQuery) { match value {
    sandfs_core::LogQuery { limit: f0, reads: f1 } => { crate::type_of(f0).is::<std::option::Option<usize>>(); crate::type_of(f1).is::<bool>(); }
} }
fn LogQuery_traits_0(value: sandfs_core::LogQuery) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

const _: usize = sandfs_core::MAX_DEPTH;

const _: u64 = sandfs_core::MAX_FILE_SIZE;

const _: u32 = sandfs_core::MAX_LINKS;

const _: usize = sandfs_core::MAX_NAME;

const _: usize = sandfs_core::MAX_STEPS;

const _: u64 = sandfs_core::MAX_STEP_BYTES;

const _: usize = sandfs_core::MAX_TARGET;

const _: usize = sandfs_core::MAX_WARNINGS;

fn Mapping(value: &sandfs_core::Mapping) { match value {
    sandfs_core::Mapping { at: f0, label: f1, spec: f2, pinning: f3 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::SourceSpec>>(); crate::type_of(f3).is::<sandfs_core::Pinning>(); }
} }
fn Mapping_traits_0(value: sandfs_core::Mapping) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Merged(value: &sandfs_core::Merged) { match value {
    sandfs_core::Merged { changes: f0, merged: f1, conflicts: f2, from_sources: f3, is_blocked: f4 } => { crate::type_of(f0).is::<sandfs_core::Changes>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<std::vec::Vec<sandfs_core::Conflict>>(); crate::type_of(f3).is::<u64>(); crate::type_of(f4).is::<bool>(); }
} }
fn Merged_traits_0(value: sandfs_core::Merged) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Name(value: &sandfs_core::Name) { match value {
    sandfs_core::Name { .. } => { }
} }
fn Name_new(a0: impl std::convert::AsRef<[u8]>) { let _: sandfs_core::Result<sandfs_core::Name> = <sandfs_core::Name>::new(a0); }
fn Name_as_bytes(a0: &sandfs_core::Name) { let _: &[u8] = <sandfs_core::Name>::as_bytes(a0); }
fn Name_traits_0(value: sandfs_core::Name) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::cmp::PartialEq + std::cmp::Eq + std::cmp::PartialOrd + std::cmp::Ord + std::hash::Hash + serde::Serialize + serde::de::DeserializeOwned + std::convert::TryFrom<&'static [u8], Error = sandfs_core::Error> + std::fmt::Display + std::fmt::Debug { value }
fn Name_traits_1(value: sandfs_core::WorkspacePath) -> impl std::iter::FromIterator<sandfs_core::Name> { value }

fn NewMapping(value: &sandfs_core::NewMapping) { match value {
    sandfs_core::NewMapping { at: f0, source: f1, pinning: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<std::sync::Arc<dyn sandfs_core::Source>>(); crate::type_of(f2).is::<sandfs_core::Pinning>(); }
} }
fn NewMapping_new(a0: impl sandfs_core::IntoPath, a1: impl sandfs_core::Source) { let _: sandfs_core::Result<sandfs_core::NewMapping> = <sandfs_core::NewMapping>::new(a0, a1); }
fn NewMapping_traits_0(value: sandfs_core::NewMapping) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn NewNode(value: &sandfs_core::NewNode) { match value {
    sandfs_core::NewNode { shape: f0, attrs: f1, verifier: f2 } => { crate::type_of(f0).is::<sandfs_core::Shape>(); crate::type_of(f1).is::<sandfs_core::SetAttr>(); crate::type_of(f2).is::<std::option::Option<u64>>(); }
} }
fn NewNode_traits_0(value: sandfs_core::NewNode) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::convert::From<sandfs_core::Shape> { value }

fn Nodes<'a>(value: &sandfs_core::Nodes<'a>) { match value {
    sandfs_core::Nodes { .. } => { }
} }
fn Nodes_tagged<'a>(a0: sandfs_core::Nodes<'a>, a1: u64) { let _: sandfs_core::Nodes<'a> = <sandfs_core::Nodes<'a>>::tagged(a0, a1); }
fn Nodes_was_done<'a>(a0: sandfs_core::Nodes<'a>) { let _: bool = <sandfs_core::Nodes<'a>>::was_done(a0); }
fn Nodes_protection<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino) { let _: std::option::Option<sandfs_core::Protection> = <sandfs_core::Nodes<'a>>::protection(a0, a1); }
fn Nodes_attr<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino) { let _: sandfs_core::Result<sandfs_core::Attr> = <sandfs_core::Nodes<'a>>::attr(a0, a1); }
async fn Nodes_fresh_attr<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino) { let _: sandfs_core::Result<sandfs_core::Attr> = <sandfs_core::Nodes<'a>>::fresh_attr(a0, a1).await; }
async fn Nodes_lookup<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name) { let _: sandfs_core::Result<sandfs_core::Ino> = <sandfs_core::Nodes<'a>>::lookup(a0, a1, a2).await; }
fn Nodes_parent<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino) { let _: sandfs_core::Result<sandfs_core::Ino> = <sandfs_core::Nodes<'a>>::parent(a0, a1); }
async fn Nodes_read_dir<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: u64, a3: impl std::ops::FnMut(&sandfs_core::Name) -> bool) { let _: sandfs_core::Result<sandfs_core::DirPage> = <sandfs_core::Nodes<'a>>::read_dir(a0, a1, a2, a3).await; }
async fn Nodes_read<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: u64, a3: u64) { let _: sandfs_core::Result<(bytes::Bytes, sandfs_core::Attr)> = <sandfs_core::Nodes<'a>>::read(a0, a1, a2, a3).await; }
fn Nodes_read_link<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino) { let _: sandfs_core::Result<std::sync::Arc<[u8]>> = <sandfs_core::Nodes<'a>>::read_link(a0, a1); }
async fn Nodes_write<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: u64, a3: &[u8]) { let _: sandfs_core::Result<sandfs_core::Transition> = <sandfs_core::Nodes<'a>>::write(a0, a1, a2, a3).await; }
async fn Nodes_set_attr<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: sandfs_core::SetAttr, a3: std::option::Option<&(dyn std::ops::Fn(sandfs_core::Timestamp) -> bool + std::marker::Sync)>) { let _: sandfs_core::Result<sandfs_core::Transition> = <sandfs_core::Nodes<'a>>::set_attr(a0, a1, a2, a3).await; }
async fn Nodes_create<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name, a3: &sandfs_core::NewNode) { let _: sandfs_core::Result<(sandfs_core::Attr, sandfs_core::Transition)> = <sandfs_core::Nodes<'a>>::create(a0, a1, a2, a3).await; }
async fn Nodes_link<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: sandfs_core::Ino, a3: &sandfs_core::Name) { let _: sandfs_core::Result<(sandfs_core::Attr, sandfs_core::Transition)> = <sandfs_core::Nodes<'a>>::link(a0, a1, a2, a3).await; }
async fn Nodes_unlink<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name) { let _: sandfs_core::Result<sandfs_core::Transition> = <sandfs_core::Nodes<'a>>::unlink(a0, a1, a2).await; }
async fn Nodes_rmdir<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name) { let _: sandfs_core::Result<sandfs_core::Transition> = <sandfs_core::Nodes<'a>>::rmdir(a0, a1, a2).await; }
async fn Nodes_rename<'a>(a0: sandfs_core::Nodes<'a>, a1: (sandfs_core::Ino, &sandfs_core::Name), a2: (sandfs_core::Ino, &sandfs_core::Name)) { let _: sandfs_core::Result<[sandfs_core::Transition; 2]> = <sandfs_core::Nodes<'a>>::rename(a0, a1, a2).await; }
async fn Nodes_hold<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name, a3: &sandfs_core::Name) { let _: sandfs_core::Result<sandfs_core::Transition> = <sandfs_core::Nodes<'a>>::hold(a0, a1, a2, a3).await; }
async fn Nodes_release<'a>(a0: sandfs_core::Nodes<'a>, a1: sandfs_core::Ino, a2: &sandfs_core::Name) { let _: sandfs_core::Result<bool> = <sandfs_core::Nodes<'a>>::release(a0, a1, a2).await; }
async fn Nodes_release_all<'a>(a0: sandfs_core::Nodes<'a>) { let _: sandfs_core::Result<()> = <sandfs_core::Nodes<'a>>::release_all(a0).await; }
fn Nodes_traits_0<'a>(value: sandfs_core::Nodes<'a>) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy { value }

fn OpenFile(value: &sandfs_core::OpenFile) { match value {
    sandfs_core::OpenFile { .. } => { }
} }
async fn OpenFile_read(a0: &mut sandfs_core::OpenFile, a1: u64, a2: u64) { let _: sandfs_core::Result<(bytes::Bytes, sandfs_core::Attr)> = crate::sendable(<sandfs_core::OpenFile>::read(a0, a1, a2)).await; }
fn OpenFile_size(a0: &sandfs_core::OpenFile) { let _: u64 = <sandfs_core::OpenFile>::size(a0); }
async fn OpenFile_read_part(a0: &mut sandfs_core::OpenFile, a1: u64, a2: u64) { let _: sandfs_core::Result<(bytes::Bytes, sandfs_core::Attr)> = crate::sendable(<sandfs_core::OpenFile>::read_part(a0, a1, a2)).await; }
fn OpenFile_traits_0(value: sandfs_core::OpenFile) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn OpenStep(value: &sandfs_core::OpenStep) { match value {
    sandfs_core::OpenStep { .. } => { }
} }
fn OpenStep_traits_0(value: sandfs_core::OpenStep) -> impl std::marker::Send + std::marker::Sync { value }

fn Origin(value: &sandfs_core::Origin) { match value {
    sandfs_core::Origin { path: f0, original: f1 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<std::vec::Vec<u8>>(); }
} }
fn Origin_traits_0(value: sandfs_core::Origin) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Outline(value: &sandfs_core::Outline) { match value {
    sandfs_core::Outline { pieces: f0, newcomers: f1 } => { crate::type_of(f0).is::<std::collections::BTreeMap<sandfs_core::WorkspacePath, std::option::Option<sandfs_core::Piece>>>(); crate::type_of(f1).is::<u64>(); }
} }
fn Outline_traits_0(value: sandfs_core::Outline) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn Overlap(value: &sandfs_core::Overlap) { match value {
    sandfs_core::Overlap { path: f0, attempts: f1, is_identical: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<std::vec::Vec<usize>>(); crate::type_of(f2).is::<bool>(); }
} }
fn Overlap_traits_0(value: sandfs_core::Overlap) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Owner(value: &sandfs_core::Owner) { match value {
    sandfs_core::Owner { uid: f0, gid: f1 } => { crate::type_of(f0).is::<u32>(); crate::type_of(f1).is::<u32>(); }
} }
fn Owner_traits_0(value: sandfs_core::Owner) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Piece(value: &sandfs_core::Piece) { match value {
    sandfs_core::Piece { attr: f0, target: f1, original: f2 } => { crate::type_of(f0).is::<sandfs_core::Attr>(); crate::type_of(f1).is::<std::option::Option<std::sync::Arc<[u8]>>>(); crate::type_of(f2).is::<std::option::Option<std::boxed::Box<(std::vec::Vec<u8>, sandfs_core::SourceMeta)>>>(); }
} }
fn Piece_traits_0(value: sandfs_core::Piece) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn Pinning(value: &sandfs_core::Pinning) { match value {
    sandfs_core::Pinning::OnWrite => { }
    sandfs_core::Pinning::Never => { }
    sandfs_core::Pinning::Frozen => { }
} }
fn Pinning_traits_0(value: sandfs_core::Pinning) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Policy(value: &sandfs_core::Policy) { match value {
    sandfs_core::Policy { .. } => { }
} }
fn Policy_new(a0: sandfs_core::Globs) { let _: sandfs_core::Result<sandfs_core::Policy> = <sandfs_core::Policy>::new(a0); }
fn Policy_globs(a0: &sandfs_core::Policy) { let _: sandfs_core::Globs = <sandfs_core::Policy>::globs(a0); }
fn Policy_traits_0(value: sandfs_core::Policy) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::default::Default + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug { value }

fn Prefetched(value: &sandfs_core::Prefetched) { match value {
    sandfs_core::Prefetched { files: f0, bytes: f1 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<u64>(); }
} }
fn Prefetched_traits_0(value: sandfs_core::Prefetched) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Progress(value: &sandfs_core::Progress) { match value {
    sandfs_core::Progress { .. } => { }
} }
fn Progress_get(a0: &sandfs_core::Progress) { let _: (u64, u64) = <sandfs_core::Progress>::get(a0); }
fn Progress_traits_0(value: sandfs_core::Progress) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn Protection(value: &sandfs_core::Protection) { match value {
    sandfs_core::Protection::AppendOnly => { }
    sandfs_core::Protection::ReadOnly => { }
    sandfs_core::Protection::Hidden => { }
} }
fn Protection_name(a0: sandfs_core::Protection) { let _: &'static str = <sandfs_core::Protection>::name(a0); }
fn Protection_traits_0(value: sandfs_core::Protection) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::cmp::PartialOrd + std::cmp::Ord + serde::Serialize + serde::de::DeserializeOwned { value }

fn PullOptions(value: &sandfs_core::PullOptions) { match value {
    sandfs_core::PullOptions { strategy: f0, overwrite: f1, progress: f2 } => { crate::type_of(f0).is::<sandfs_core::Strategy>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<sandfs_core::Progress>(); }
} }
fn PullOptions_traits_0(value: sandfs_core::PullOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn ReadBuffer(value: &sandfs_core::ReadBuffer) { match value {
    sandfs_core::ReadBuffer { .. } => { }
} }
fn ReadBuffer_new(a0: usize) { let _: std::option::Option<sandfs_core::ReadBuffer> = <sandfs_core::ReadBuffer>::new(a0); }
fn ReadBuffer_traits_0(value: sandfs_core::ReadBuffer) -> impl std::marker::Send + std::marker::Sync + std::ops::Deref<Target = [u8]> + std::ops::DerefMut + std::convert::AsRef<[u8]> { value }
fn ReadBuffer_traits_1(value: bytes::Bytes) -> impl std::convert::From<sandfs_core::ReadBuffer> { value }

fn RefreshOptions(value: &sandfs_core::RefreshOptions) { match value {
    sandfs_core::RefreshOptions { verify: f0, unattended: f1, dirs: f2 } => { crate::type_of(f0).is::<bool>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<std::option::Option<std::vec::Vec<sandfs_core::WorkspacePath>>>(); }
} }
fn RefreshOptions_traits_0(value: sandfs_core::RefreshOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Refreshed(value: &sandfs_core::Refreshed) { match value {
    sandfs_core::Refreshed { changes: f0, conflicts: f1, dirs: f2 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::Change>>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::Conflict>>(); crate::type_of(f2).is::<std::vec::Vec<(sandfs_core::WorkspacePath, std::vec::Vec<u8>)>>(); }
} }
fn Refreshed_traits_0(value: sandfs_core::Refreshed) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Rehearsal(value: &sandfs_core::Rehearsal) { match value {
    sandfs_core::Rehearsal { .. } => { }
} }
fn Rehearsal_view(a0: &sandfs_core::Rehearsal) { let _: &sandfs_core::Workspace = <sandfs_core::Rehearsal>::view(a0); }
async fn Rehearsal_perform(a0: &sandfs_core::Rehearsal, a1: std::vec::Vec<sandfs_core::FileOp>) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Rehearsal>::perform(a0, a1)).await; }
fn Rehearsal_into_changes(a0: sandfs_core::Rehearsal) { let _: std::vec::Vec<sandfs_core::FileOp> = <sandfs_core::Rehearsal>::into_changes(a0); }
async fn Rehearsal_land(a0: &sandfs_core::Rehearsal) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Rehearsal>::land(a0)).await; }
fn Rehearsal_traits_0(value: sandfs_core::Rehearsal) -> impl std::marker::Send + std::marker::Sync { value }

fn Resolution(value: &sandfs_core::Resolution) { match value {
    sandfs_core::Resolution::Ours => { }
    sandfs_core::Resolution::Theirs => { }
    sandfs_core::Resolution::Done => { }
} }
fn Resolution_traits_0(value: sandfs_core::Resolution) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Restored(value: &sandfs_core::Restored) { match value {
    sandfs_core::Restored { snapshot: f0, kept: f1 } => { crate::type_of(f0).is::<sandfs_core::Snapshot>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); }
} }
fn Restored_traits_0(value: sandfs_core::Restored) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Result<T, E>(value: sandfs_core::Result<T, E>) -> std::result::Result<T, E> { value }

fn Returned(value: &sandfs_core::Returned) { match value {
    sandfs_core::Returned { changes: f0, conflicts: f1, refused: f2, kept: f3 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::Conflict>>(); crate::type_of(f2).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f3).is::<std::vec::Vec<(sandfs_core::WorkspacePath, sandfs_core::Attr)>>(); }
} }
fn Returned_traits_0(value: sandfs_core::Returned) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Scope(value: &sandfs_core::Scope) { match value {
    sandfs_core::Scope::Everything => { }
    sandfs_core::Scope::WithIgnored => { }
    sandfs_core::Scope::Reviewable => { }
} }
fn Scope_traits_0(value: sandfs_core::Scope) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Seal(value: &sandfs_core::Seal) { match value {
    sandfs_core::Seal { size: f0, mode: f1, mtime: f2, like: f3, is_durable: f4 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<u32>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::Timestamp>>(); crate::type_of(f3).is::<std::option::Option<sandfs_core::WorkspacePath>>(); crate::type_of(f4).is::<bool>(); }
} }
fn Seal_traits_0(value: sandfs_core::Seal) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn SetAttr(value: &sandfs_core::SetAttr) { match value {
    sandfs_core::SetAttr { mode: f0, owner: f1, size: f2, atime: f3, mtime: f4 } => { crate::type_of(f0).is::<std::option::Option<u32>>(); crate::type_of(f1).is::<std::option::Option<sandfs_core::Owner>>(); crate::type_of(f2).is::<std::option::Option<u64>>(); crate::type_of(f3).is::<std::option::Option<sandfs_core::SetTime>>(); crate::type_of(f4).is::<std::option::Option<sandfs_core::SetTime>>(); }
} }
fn SetAttr_traits_0(value: sandfs_core::SetAttr) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn SetTime(value: &sandfs_core::SetTime) { match value {
    sandfs_core::SetTime::Now => { }
    sandfs_core::SetTime::To(f0) => { crate::type_of(f0).is::<sandfs_core::Timestamp>(); }
} }
fn SetTime_traits_0(value: sandfs_core::SetTime) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Shape(value: &sandfs_core::Shape) { match value {
    sandfs_core::Shape::File => { }
    sandfs_core::Shape::Dir => { }
    sandfs_core::Shape::Symlink(f0) => { crate::type_of(f0).is::<std::sync::Arc<[u8]>>(); }
    sandfs_core::Shape::Special(f0, f1) => { crate::type_of(f0).is::<sandfs_core::Kind>(); crate::type_of(f1).is::<(u32, u32)>(); }
} }
fn Shape_traits_0(value: sandfs_core::Shape) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn Site(value: &sandfs_core::Site) { match value {
    sandfs_core::Site { is_writable: f0, folds_case: f1, is_windows: f2, needs_text: f3 } => { crate::type_of(f0).is::<bool>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<bool>(); }
} }
fn Site_traits_0(value: sandfs_core::Site) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Snapshot(value: &sandfs_core::Snapshot) { match value {
    sandfs_core::Snapshot { number: f0, name: f1, time: f2, step: f3, bytes: f4 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<sandfs_core::Timestamp>(); crate::type_of(f3).is::<std::string::String>(); crate::type_of(f4).is::<u64>(); }
} }
fn Snapshot_label(a0: &sandfs_core::Snapshot) { let _: std::string::String = <sandfs_core::Snapshot>::label(a0); }
fn Snapshot_traits_0(value: sandfs_core::Snapshot) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Source_label<T: sandfs_core::Source>(a0: &T) { let _: std::string::String = <T as sandfs_core::Source>::label(a0); }
fn Source_address<T: sandfs_core::Source>(a0: &T, a1: &sandfs_core::WorkspacePath) { let _: std::vec::Vec<u8> = <T as sandfs_core::Source>::address(a0, a1); }
fn Source_spec<T: sandfs_core::Source>(a0: &T) { let _: std::option::Option<sandfs_core::SourceSpec> = <T as sandfs_core::Source>::spec(a0); }
fn Source_is_mutable<T: sandfs_core::Source>(a0: &T) { let _: bool = <T as sandfs_core::Source>::is_mutable(a0); }
fn Source_is_perishable<T: sandfs_core::Source>(a0: &T) { let _: bool = <T as sandfs_core::Source>::is_perishable(a0); }
fn Source_time_limit<T: sandfs_core::Source>(a0: &T) { let _: std::time::Duration = <T as sandfs_core::Source>::time_limit(a0); }
fn Source_stat<'life0, 'life1, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::SourceMeta>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::stat(a0, a1); }
fn Source_list<'life0, 'life1, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<std::vec::Vec<(sandfs_core::Name, sandfs_core::SourceMeta)>>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::list(a0, a1); }
fn Source_read<'life0, 'life1, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath, a2: u64, a3: usize) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<(bytes::Bytes, sandfs_core::SourceMeta)>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::read(a0, a1, a2, a3); }
fn Source_read_listed<'life0, 'life1, 'life2, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath, a2: &'life2 sandfs_core::SourceMeta, a3: u64, a4: usize) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait, 'life2: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<std::option::Option<bytes::Bytes>>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::read_listed(a0, a1, a2, a3, a4); }
fn Source_expect_reads<'life0, 'life1, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::expect_reads(a0, a1); }
fn Source_take_warnings<T: sandfs_core::Source>(a0: &T) { let _: std::vec::Vec<std::string::String> = <T as sandfs_core::Source>::take_warnings(a0); }
fn Source_host_file<'life0, 'life1, 'async_trait, T: sandfs_core::Source>(a0: &'life0 T, a1: &'life1 sandfs_core::WorkspacePath) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::option::Option<std::fs::File>> + std::marker::Send + 'async_trait>> = <T as sandfs_core::Source>::host_file(a0, a1); }
fn Source_destination<T: sandfs_core::Source>(a0: &T) { let _: std::option::Option<&dyn sandfs_core::Destination> = <T as sandfs_core::Source>::destination(a0); }
fn Source_as_object(_: &dyn sandfs_core::Source) {}
#[derive(Debug)] struct Minimal_Source;
impl sandfs_core::Source for Minimal_Source {
    fn label(self: &Self) -> std::string::String { todo!() }
    fn stat<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::SourceMeta>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn list<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<std::vec::Vec<(sandfs_core::Name, sandfs_core::SourceMeta)>>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn read<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath, _: u64, _: usize) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<(bytes::Bytes, sandfs_core::SourceMeta)>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
}
#[derive(Debug)] struct Full_Source;
impl sandfs_core::Source for Full_Source {
    fn label(self: &Self) -> std::string::String { todo!() }
    fn address(self: &Self, _: &sandfs_core::WorkspacePath) -> std::vec::Vec<u8> { todo!() }
    fn spec(self: &Self) -> std::option::Option<sandfs_core::SourceSpec> { todo!() }
    fn is_mutable(self: &Self) -> bool { todo!() }
    fn is_perishable(self: &Self) -> bool { todo!() }
    fn time_limit(self: &Self) -> std::time::Duration { todo!() }
    fn stat<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<sandfs_core::SourceMeta>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn list<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<std::vec::Vec<(sandfs_core::Name, sandfs_core::SourceMeta)>>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn read<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath, _: u64, _: usize) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<(bytes::Bytes, sandfs_core::SourceMeta)>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn read_listed<'life0, 'life1, 'life2, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath, _: &'life2 sandfs_core::SourceMeta, _: u64, _: usize) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<std::option::Option<bytes::Bytes>>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait, 'life2: 'async_trait { todo!() }
    fn expect_reads<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::io::Result<()>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn take_warnings(self: &Self) -> std::vec::Vec<std::string::String> { todo!() }
    fn host_file<'life0, 'life1, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::WorkspacePath) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = std::option::Option<std::fs::File>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait { todo!() }
    fn destination(self: &Self) -> std::option::Option<&dyn sandfs_core::Destination> { todo!() }
}

fn SourceMeta(value: &sandfs_core::SourceMeta) { match value {
    sandfs_core::SourceMeta { kind: f0, mode: f1, owner: f2, size: f3, is_unsized: f4, mtime: f5, ctime: f6, version: f7, target: f8, device: f9 } => { crate::type_of(f0).is::<sandfs_core::Kind>(); crate::type_of(f1).is::<u32>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::Owner>>(); crate::type_of(f3).is::<u64>(); crate::type_of(f4).is::<bool>(); crate::type_of(f5).is::<sandfs_core::Timestamp>(); crate::type_of(f6).is::<sandfs_core::Timestamp>(); crate::type_of(f7).is::<sandfs_core::Version>(); crate::type_of(f8).is::<std::option::Option<std::sync::Arc<[u8]>>>(); crate::type_of(f9).is::<(u32, u32)>(); }
} }
fn SourceMeta_file(a0: u64, a1: sandfs_core::Version, a2: sandfs_core::Timestamp) { let _: sandfs_core::SourceMeta = <sandfs_core::SourceMeta>::file(a0, a1, a2); }
fn SourceMeta_dir(a0: sandfs_core::Timestamp) { let _: sandfs_core::SourceMeta = <sandfs_core::SourceMeta>::dir(a0); }
fn SourceMeta_traits_0(value: sandfs_core::SourceMeta) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn SourceOpener_open<T: sandfs_core::SourceOpener>(a0: &T, a1: &sandfs_core::SourceSpec) { let _: std::io::Result<std::sync::Arc<dyn sandfs_core::Source>> = <T as sandfs_core::SourceOpener>::open(a0, a1); }
fn SourceOpener_as_object(_: &dyn sandfs_core::SourceOpener) {}
#[derive(Debug)] struct Minimal_SourceOpener;
impl sandfs_core::SourceOpener for Minimal_SourceOpener {
    fn open(self: &Self, _: &sandfs_core::SourceSpec) -> std::io::Result<std::sync::Arc<dyn sandfs_core::Source>> { todo!() }
}

fn SourceSpec(value: &sandfs_core::SourceSpec) { match value {
    sandfs_core::SourceSpec { kind: f0, data: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<bytes::Bytes>(); }
} }
fn SourceSpec_traits_0(value: sandfs_core::SourceSpec) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Space(value: &sandfs_core::Space) { match value {
    sandfs_core::Space { total: f0, free: f1 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<u64>(); }
} }
fn Space_traits_0(value: sandfs_core::Space) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug { value }

fn Store(value: &sandfs_core::Store) { match value {
    sandfs_core::Store { .. } => { }
} }
fn Store_open(a0: impl std::convert::AsRef<std::path::Path>, a1: impl sandfs_core::SourceOpener) { let _: sandfs_core::Result<sandfs_core::Store> = <sandfs_core::Store>::open(a0, a1); }
fn Store_open_on(a0: std::sync::Arc<dyn sandfs_core::Disk>, a1: impl sandfs_core::SourceOpener, a2: sandfs_core::StoreOptions) { let _: sandfs_core::Result<sandfs_core::Store> = <sandfs_core::Store>::open_on(a0, a1, a2); }
fn Store_list(a0: &sandfs_core::Store) { let _: std::vec::Vec<sandfs_core::WorkspaceInfo> = <sandfs_core::Store>::list(a0); }
fn Store_info(a0: &sandfs_core::Store, a1: &str) { let _: sandfs_core::Result<sandfs_core::WorkspaceInfo> = <sandfs_core::Store>::info(a0, a1); }
fn Store_info_by_id(a0: &sandfs_core::Store, a1: u64) { let _: sandfs_core::Result<sandfs_core::WorkspaceInfo> = <sandfs_core::Store>::info_by_id(a0, a1); }
async fn Store_create(a0: &sandfs_core::Store, a1: &str, a2: std::vec::Vec<sandfs_core::NewMapping>) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Store>::create(a0, a1, a2)).await; }
async fn Store_workspace(a0: &sandfs_core::Store, a1: &str) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Store>::workspace(a0, a1)).await; }
async fn Store_workspace_by_id(a0: &sandfs_core::Store, a1: u64) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Store>::workspace_by_id(a0, a1)).await; }
fn Store_set_note(a0: &sandfs_core::Store, a1: u64, a2: bytes::Bytes) { let _: sandfs_core::Result<()> = <sandfs_core::Store>::set_note(a0, a1, a2); }
fn Store_delete(a0: &sandfs_core::Store, a1: u64) { let _: sandfs_core::Result<()> = <sandfs_core::Store>::delete(a0, a1); }
async fn Store_sync(a0: &sandfs_core::Store) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Store>::sync(a0)).await; }
async fn Store_gc(a0: &sandfs_core::Store) { let _: sandfs_core::Result<sandfs_core::Collected> = crate::sendable(<sandfs_core::Store>::gc(a0)).await; }
fn Store_close(a0: sandfs_core::Store) { let _: sandfs_core::Result<()> = <sandfs_core::Store>::close(a0); }
fn Store_traits_0(value: sandfs_core::Store) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn StoreOptions(value: &sandfs_core::StoreOptions) { match value {
    sandfs_core::StoreOptions { background: f0, segment_size: f1 } => { crate::type_of(f0).is::<bool>(); crate::type_of(f1).is::<u64>(); }
} }
fn StoreOptions_traits_0(value: sandfs_core::StoreOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default { value }

fn Strategy(value: &sandfs_core::Strategy) { match value {
    sandfs_core::Strategy::Reflink => { }
    sandfs_core::Strategy::Copy => { }
    sandfs_core::Strategy::Symlink => { }
} }
fn Strategy_traits_0(value: sandfs_core::Strategy) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn TextStyle(value: &sandfs_core::TextStyle) { match value {
    sandfs_core::TextStyle { encoding: f0, bom: f1, is_cr_only: f2 } => { crate::type_of(f0).is::<sandfs_core::Encoding>(); crate::type_of(f1).is::<usize>(); crate::type_of(f2).is::<bool>(); }
} }
fn TextStyle_of(a0: &[u8]) { let _: std::option::Option<sandfs_core::TextStyle> = <sandfs_core::TextStyle>::of(a0); }
fn TextStyle_chars(a0: sandfs_core::TextStyle, a1: &[u8]) { fn returns<'r>(_: impl std::iter::Iterator<Item = (char, usize)>) {} returns::<>(<sandfs_core::TextStyle>::chars(a0, a1)); }
fn TextStyle_latin1(a0: char) { let _: std::option::Option<u8> = <sandfs_core::TextStyle>::latin1(a0); }
fn TextStyle_decode(a0: sandfs_core::TextStyle, a1: &[u8]) { let _: std::borrow::Cow<'_, str> = <sandfs_core::TextStyle>::decode(a0, a1); }
fn TextStyle_traits_0(value: sandfs_core::TextStyle) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq { value }

fn Timestamp(value: &sandfs_core::Timestamp) { match value {
    sandfs_core::Timestamp(f0) => { crate::type_of(f0).is::<i64>(); }
} }
fn Timestamp_now() { let _: sandfs_core::Timestamp = <sandfs_core::Timestamp>::now(); }
fn Timestamp_new(a0: i64, a1: u32) { let _: sandfs_core::Timestamp = <sandfs_core::Timestamp>::new(a0, a1); }
fn Timestamp_split(a0: sandfs_core::Timestamp) { let _: (i64, u32) = <sandfs_core::Timestamp>::split(a0); }
fn Timestamp_traits_0(value: sandfs_core::Timestamp) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + std::cmp::PartialOrd + std::cmp::Ord + serde::Serialize + serde::de::DeserializeOwned { value }

fn Transferred(value: &sandfs_core::Transferred) { match value {
    sandfs_core::Transferred { files: f0, bytes: f1, reflinked: f2 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<u64>(); crate::type_of(f2).is::<u64>(); }
} }
fn Transferred_traits_0(value: sandfs_core::Transferred) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Transition(value: &sandfs_core::Transition) { match value {
    sandfs_core::Transition { before: f0, after: f1 } => { crate::type_of(f0).is::<sandfs_core::Attr>(); crate::type_of(f1).is::<sandfs_core::Attr>(); }
} }
fn Transition_traits_0(value: sandfs_core::Transition) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug { value }

fn TreeEntry(value: &sandfs_core::TreeEntry) { match value {
    sandfs_core::TreeEntry { path: f0, attr: f1, protection: f2 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<sandfs_core::Attr>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::Protection>>(); }
} }
fn TreeEntry_traits_0(value: sandfs_core::TreeEntry) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn TreeQuery(value: &sandfs_core::TreeQuery) { match value {
    sandfs_core::TreeQuery { path: f0, glob: f1, floats: f2, dirs: f3, depth: f4, skips_ignored: f5, limit: f6 } => { crate::type_of(f0).is::<sandfs_core::WorkspacePath>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<std::option::Option<bool>>(); crate::type_of(f4).is::<std::option::Option<usize>>(); crate::type_of(f5).is::<bool>(); crate::type_of(f6).is::<std::option::Option<usize>>(); }
} }
fn TreeQuery_under(a0: sandfs_core::WorkspacePath) { let _: sandfs_core::TreeQuery = <sandfs_core::TreeQuery>::under(a0); }
fn TreeQuery_traits_0(value: sandfs_core::TreeQuery) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Version(value: &sandfs_core::Version) { match value {
    sandfs_core::Version(f0) => { crate::type_of(f0).is::<u64>(); }
} }
fn Version_traits_0(value: sandfs_core::Version) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + std::hash::Hash + serde::Serialize + serde::de::DeserializeOwned + std::fmt::Display + std::str::FromStr<Err = sandfs_core::Error> { value }

fn Workspace(value: &sandfs_core::Workspace) { match value {
    sandfs_core::Workspace { .. } => { }
} }
async fn Workspace_prefetch(a0: &sandfs_core::Workspace, a1: &[sandfs_core::WorkspacePath], a2: &sandfs_core::Progress) { let _: sandfs_core::Result<sandfs_core::Prefetched> = crate::sendable(<sandfs_core::Workspace>::prefetch(a0, a1, a2)).await; }
async fn Workspace_refresh(a0: &sandfs_core::Workspace, a1: &sandfs_core::RefreshOptions) { let _: sandfs_core::Result<sandfs_core::Refreshed> = crate::sendable(<sandfs_core::Workspace>::refresh(a0, a1)).await; }
async fn Workspace_move_to(a0: &sandfs_core::Workspace, a1: &sandfs_core::WorkspacePath, a2: std::sync::Arc<dyn sandfs_core::Source>, a3: std::option::Option<sandfs_core::Name>) { let _: sandfs_core::Result<sandfs_core::Refreshed> = crate::sendable(<sandfs_core::Workspace>::move_to(a0, a1, a2, a3)).await; }
async fn Workspace_restore(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<sandfs_core::Restored> = crate::sendable(<sandfs_core::Workspace>::restore(a0, a1)).await; }
async fn Workspace_undo(a0: &sandfs_core::Workspace, a1: usize) { let _: sandfs_core::Result<sandfs_core::Restored> = crate::sendable(<sandfs_core::Workspace>::undo(a0, a1)).await; }
async fn Workspace_return_to(a0: &sandfs_core::Workspace, a1: &sandfs_core::Workspace, a2: &str) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::return_to(a0, a1, a2)).await; }
async fn Workspace_snapshot(a0: &sandfs_core::Workspace, a1: std::option::Option<&str>) { let _: sandfs_core::Result<sandfs_core::Snapshot> = crate::sendable(<sandfs_core::Workspace>::snapshot(a0, a1)).await; }
fn Workspace_snapshots(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Snapshot>> = <sandfs_core::Workspace>::snapshots(a0); }
async fn Workspace_delete_snapshot(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::delete_snapshot(a0, a1)).await; }
async fn Workspace_at(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::at(a0, a1)).await; }
async fn Workspace_checkpoint(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::checkpoint(a0)).await; }
async fn Workspace_anchor(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::anchor(a0, a1)).await; }
async fn Workspace_stand_in(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::stand_in(a0, a1)).await; }
fn Workspace_step(a0: &sandfs_core::Workspace, a1: impl std::convert::Into<std::string::String>) { let _: sandfs_core::OpenStep = <sandfs_core::Workspace>::step(a0, a1); }
fn Workspace_call(a0: &sandfs_core::Workspace, a1: impl std::convert::Into<std::string::String>) { let _: sandfs_core::OpenStep = <sandfs_core::Workspace>::call(a0, a1); }
async fn Workspace_forget_steps(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::forget_steps(a0)).await; }
async fn Workspace_apply(a0: &sandfs_core::Workspace, a1: &sandfs_core::ApplyOptions) { let _: sandfs_core::Result<sandfs_core::Applied> = crate::sendable(<sandfs_core::Workspace>::apply(a0, a1)).await; }
fn Workspace_is_applying(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<bool> = <sandfs_core::Workspace>::is_applying(a0); }
async fn Workspace_pull(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: std::sync::Arc<dyn sandfs_core::Source>, a3: impl sandfs_core::IntoPath, a4: &sandfs_core::PullOptions) { let _: sandfs_core::Result<sandfs_core::Transferred> = <sandfs_core::Workspace>::pull(a0, a1, a2, a3, a4).await; }
async fn Workspace_materialize(a0: &sandfs_core::Workspace, a1: std::sync::Arc<dyn sandfs_core::Source>, a2: &sandfs_core::PullOptions) { let _: sandfs_core::Result<sandfs_core::Transferred> = crate::sendable(<sandfs_core::Workspace>::materialize(a0, a1, a2)).await; }
async fn Workspace_push(a0: &sandfs_core::Workspace, a1: std::sync::Arc<dyn sandfs_core::Source>, a2: impl sandfs_core::IntoPath, a3: &sandfs_core::Progress) { let _: sandfs_core::Result<sandfs_core::Transferred> = <sandfs_core::Workspace>::push(a0, a1, a2, a3).await; }
async fn Workspace_undo_apply(a0: &sandfs_core::Workspace, a1: bool, a2: &sandfs_core::Progress) { let _: sandfs_core::Result<sandfs_core::Applied> = crate::sendable(<sandfs_core::Workspace>::undo_apply(a0, a1, a2)).await; }
async fn Workspace_forget_apply(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::forget_apply(a0)).await; }
async fn Workspace_outline(a0: &sandfs_core::Workspace, a1: bool) { let _: sandfs_core::Result<sandfs_core::Outline> = crate::sendable(<sandfs_core::Workspace>::outline(a0, a1)).await; }
fn Workspace_hides_anything(a0: &sandfs_core::Workspace) { let _: bool = <sandfs_core::Workspace>::hides_anything(a0); }
async fn Workspace_take_back(a0: &sandfs_core::Workspace, a1: sandfs_core::Loan, a2: &str) { let _: sandfs_core::Result<sandfs_core::Returned> = crate::sendable(<sandfs_core::Workspace>::take_back(a0, a1, a2)).await; }
fn Workspace_conflicts(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Conflict>> = <sandfs_core::Workspace>::conflicts(a0); }
async fn Workspace_resolve(a0: &sandfs_core::Workspace, a1: &[sandfs_core::WorkspacePath], a2: sandfs_core::Resolution) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Conflict>> = crate::sendable(<sandfs_core::Workspace>::resolve(a0, a1, a2)).await; }
async fn Workspace_merge(a0: &sandfs_core::Workspace, a1: &sandfs_core::Workspace, a2: sandfs_core::Scope) { let _: sandfs_core::Result<sandfs_core::Merged> = crate::sendable(<sandfs_core::Workspace>::merge(a0, a1, a2)).await; }
fn Workspace_policy(a0: &sandfs_core::Workspace) { let _: sandfs_core::Policy = <sandfs_core::Workspace>::policy(a0); }
fn Workspace_policy_time(a0: &sandfs_core::Workspace) { let _: sandfs_core::Timestamp = <sandfs_core::Workspace>::policy_time(a0); }
async fn Workspace_set_policy(a0: &sandfs_core::Workspace, a1: sandfs_core::Globs) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::set_policy(a0, a1)).await; }
async fn Workspace_change_policy(a0: &sandfs_core::Workspace, a1: impl std::ops::Fn(&mut sandfs_core::Globs)) { let _: sandfs_core::Result<sandfs_core::Globs> = <sandfs_core::Workspace>::change_policy(a0, a1).await; }
async fn Workspace_protection(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<std::option::Option<sandfs_core::Protection>> = <sandfs_core::Workspace>::protection(a0, a1).await; }
async fn Workspace_changes(a0: &sandfs_core::Workspace, a1: &sandfs_core::ChangeQuery) { let _: sandfs_core::Result<sandfs_core::Changes> = crate::sendable(<sandfs_core::Workspace>::changes(a0, a1)).await; }
async fn Workspace_compare(a0: &[sandfs_core::Workspace], a1: sandfs_core::Scope) { let _: sandfs_core::Result<sandfs_core::Comparison> = crate::sendable(<sandfs_core::Workspace>::compare(a0, a1)).await; }
async fn Workspace_diff(a0: &sandfs_core::Workspace, a1: &sandfs_core::ChangeQuery, a2: sandfs_core::DiffOptions) { let _: sandfs_core::Result<sandfs_core::Diff> = crate::sendable(<sandfs_core::Workspace>::diff(a0, a1, a2)).await; }
async fn Workspace_origins(a0: &sandfs_core::Workspace, a1: &[sandfs_core::WorkspacePath]) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Origin>> = crate::sendable(<sandfs_core::Workspace>::origins(a0, a1)).await; }
async fn Workspace_grep(a0: &sandfs_core::Workspace, a1: &sandfs_core::GrepQuery) { let _: sandfs_core::Result<sandfs_core::Grep> = crate::sendable(<sandfs_core::Workspace>::grep(a0, a1)).await; }
async fn Workspace_tree(a0: &sandfs_core::Workspace, a1: &sandfs_core::TreeQuery) { let _: sandfs_core::Result<sandfs_core::Entries> = crate::sendable(<sandfs_core::Workspace>::tree(a0, a1)).await; }
async fn Workspace_log(a0: &sandfs_core::Workspace, a1: sandfs_core::LogQuery) { let _: sandfs_core::Result<sandfs_core::Log> = crate::sendable(<sandfs_core::Workspace>::log(a0, a1)).await; }
async fn Workspace_follow_log(a0: &sandfs_core::Workspace, a1: sandfs_core::LogQuery) { let _: sandfs_core::Result<(sandfs_core::Log, sandfs_core::Feed)> = crate::sendable(<sandfs_core::Workspace>::follow_log(a0, a1)).await; }
fn Workspace_watch(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<sandfs_core::Feed> = <sandfs_core::Workspace>::watch(a0); }
fn Workspace_end_feeds(a0: &sandfs_core::Workspace) { let _: () = <sandfs_core::Workspace>::end_feeds(a0); }
async fn Workspace_perform<B: std::convert::AsRef<[u8]>>(a0: &sandfs_core::Workspace, a1: &[sandfs_core::FileOp<B>]) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Version>> = <sandfs_core::Workspace>::perform(a0, a1).await; }
async fn Workspace_fork(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::fork(a0)).await; }
async fn Workspace_fork_as(a0: &sandfs_core::Workspace, a1: &str) { let _: sandfs_core::Result<sandfs_core::Workspace> = crate::sendable(<sandfs_core::Workspace>::fork_as(a0, a1)).await; }
fn Workspace_fork_at_once(a0: &sandfs_core::Workspace) { let _: std::option::Option<sandfs_core::Result<sandfs_core::Workspace>> = <sandfs_core::Workspace>::fork_at_once(a0); }
fn Workspace_set_kernel_cache(a0: &sandfs_core::Workspace, a1: std::option::Option<std::sync::Arc<dyn sandfs_core::KernelCache>>) { let _: () = <sandfs_core::Workspace>::set_kernel_cache(a0, a1); }
async fn Workspace_flush_all(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::flush_all(a0)).await; }
async fn Workspace_map(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: impl sandfs_core::Source) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::map(a0, a1, a2).await; }
async fn Workspace_map_all(a0: &sandfs_core::Workspace, a1: std::vec::Vec<sandfs_core::NewMapping>) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::map_all(a0, a1)).await; }
async fn Workspace_unmap(a0: &sandfs_core::Workspace, a1: &[sandfs_core::WorkspacePath]) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::unmap(a0, a1)).await; }
fn Workspace_warnings(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<std::vec::Vec<std::string::String>> = <sandfs_core::Workspace>::warnings(a0); }
async fn Workspace_read_original(a0: &sandfs_core::Workspace, a1: &sandfs_core::WorkspacePath) { let _: sandfs_core::Result<std::option::Option<(bytes::Bytes, sandfs_core::Kind, u32)>> = crate::sendable(<sandfs_core::Workspace>::read_original(a0, a1)).await; }
fn Workspace_mappings(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::Mapping>> = <sandfs_core::Workspace>::mappings(a0); }
async fn Workspace_open(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<sandfs_core::OpenFile> = <sandfs_core::Workspace>::open(a0, a1).await; }
async fn Workspace_stat(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<sandfs_core::Attr> = <sandfs_core::Workspace>::stat(a0, a1).await; }
async fn Workspace_lstat(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<sandfs_core::Attr> = <sandfs_core::Workspace>::lstat(a0, a1).await; }
async fn Workspace_exists(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<bool> = <sandfs_core::Workspace>::exists(a0, a1).await; }
async fn Workspace_list(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<std::vec::Vec<sandfs_core::DirEntry>> = <sandfs_core::Workspace>::list(a0, a1).await; }
async fn Workspace_read(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<bytes::Bytes> = <sandfs_core::Workspace>::read(a0, a1).await; }
async fn Workspace_read_range(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: u64, a3: u64) { let _: sandfs_core::Result<(bytes::Bytes, sandfs_core::Attr)> = <sandfs_core::Workspace>::read_range(a0, a1, a2, a3).await; }
async fn Workspace_read_link(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<std::sync::Arc<[u8]>> = <sandfs_core::Workspace>::read_link(a0, a1).await; }
async fn Workspace_write(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: impl std::convert::AsRef<[u8]>) { let _: sandfs_core::Result<sandfs_core::Version> = <sandfs_core::Workspace>::write(a0, a1, a2).await; }
async fn Workspace_write_with(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: &[u8], a3: sandfs_core::WriteOptions) { let _: sandfs_core::Result<sandfs_core::Version> = <sandfs_core::Workspace>::write_with(a0, a1, a2, a3).await; }
async fn Workspace_set_attr(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: sandfs_core::SetAttr) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::set_attr(a0, a1, a2).await; }
async fn Workspace_mkdir(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: bool) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::mkdir(a0, a1, a2).await; }
async fn Workspace_symlink(a0: &sandfs_core::Workspace, a1: impl std::convert::AsRef<[u8]>, a2: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::symlink(a0, a1, a2).await; }
async fn Workspace_hard_link(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::hard_link(a0, a1, a2).await; }
async fn Workspace_remove(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: bool) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::remove(a0, a1, a2).await; }
async fn Workspace_rename(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::rename(a0, a1, a2).await; }
async fn Workspace_copy(a0: &sandfs_core::Workspace, a1: impl sandfs_core::IntoPath, a2: impl sandfs_core::IntoPath) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::copy(a0, a1, a2).await; }
async fn Workspace_rehearse(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<sandfs_core::Rehearsal> = crate::sendable(<sandfs_core::Workspace>::rehearse(a0)).await; }
fn Workspace_reread(a0: &sandfs_core::Workspace, a1: &sandfs_core::WorkspacePath) { let _: std::option::Option<bytes::Bytes> = <sandfs_core::Workspace>::reread(a0, a1); }
async fn Workspace_read_whole(a0: &sandfs_core::Workspace, a1: sandfs_core::OpenFile) { let _: sandfs_core::Result<bytes::Bytes> = crate::sendable(<sandfs_core::Workspace>::read_whole(a0, a1)).await; }
fn Workspace_acting(a0: &sandfs_core::Workspace, a1: sandfs_core::Actor) { let _: sandfs_core::Workspace = <sandfs_core::Workspace>::acting(a0, a1); }
fn Workspace_for_guest(a0: &sandfs_core::Workspace, a1: sandfs_core::Policy) { let _: sandfs_core::Workspace = <sandfs_core::Workspace>::for_guest(a0, a1); }
fn Workspace_actor(a0: &sandfs_core::Workspace) { let _: sandfs_core::Actor = <sandfs_core::Workspace>::actor(a0); }
fn Workspace_new() { let _: sandfs_core::Workspace = <sandfs_core::Workspace>::new(); }
fn Workspace_id(a0: &sandfs_core::Workspace) { let _: u64 = <sandfs_core::Workspace>::id(a0); }
fn Workspace_is(a0: &sandfs_core::Workspace, a1: &sandfs_core::Workspace) { let _: bool = <sandfs_core::Workspace>::is(a0, a1); }
fn Workspace_bytes(a0: &sandfs_core::Workspace) { let _: u64 = <sandfs_core::Workspace>::bytes(a0); }
fn Workspace_space(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<sandfs_core::Space> = <sandfs_core::Workspace>::space(a0); }
async fn Workspace_sync(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs_core::Workspace>::sync(a0)).await; }
fn Workspace_nodes(a0: &sandfs_core::Workspace) { let _: sandfs_core::Nodes<'_> = <sandfs_core::Workspace>::nodes(a0); }
fn Workspace_check_current(a0: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = <sandfs_core::Workspace>::check_current(a0); }
fn Workspace_name(a0: &sandfs_core::Workspace) { let _: std::option::Option<std::string::String> = <sandfs_core::Workspace>::name(a0); }
fn Workspace_traits_0(value: sandfs_core::Workspace) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::default::Default + std::fmt::Debug { value }

fn WorkspaceInfo(value: &sandfs_core::WorkspaceInfo) { match value {
    sandfs_core::WorkspaceInfo { id: f0, name: f1, parent: f2, created: f3, sources: f4, policy: f5, bytes: f6, note: f7 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::option::Option<std::string::String>>(); crate::type_of(f3).is::<sandfs_core::Timestamp>(); crate::type_of(f4).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f5).is::<sandfs_core::Globs>(); crate::type_of(f6).is::<u64>(); crate::type_of(f7).is::<bytes::Bytes>(); }
} }
fn WorkspaceInfo_traits_0(value: sandfs_core::WorkspaceInfo) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn WorkspacePath(value: &sandfs_core::WorkspacePath) { match value {
    sandfs_core::WorkspacePath { .. } => { }
} }
fn WorkspacePath_from_host(a0: &std::path::Path) { let _: sandfs_core::Result<sandfs_core::WorkspacePath> = <sandfs_core::WorkspacePath>::from_host(a0); }
fn WorkspacePath_under(a0: &sandfs_core::WorkspacePath, a1: &std::path::Path) { let _: std::io::Result<std::path::PathBuf> = <sandfs_core::WorkspacePath>::under(a0, a1); }
fn WorkspacePath_root() { let _: sandfs_core::WorkspacePath = <sandfs_core::WorkspacePath>::root(); }
fn WorkspacePath_new(a0: impl std::convert::AsRef<[u8]>) { let _: sandfs_core::Result<sandfs_core::WorkspacePath> = <sandfs_core::WorkspacePath>::new(a0); }
fn WorkspacePath_is_root(a0: &sandfs_core::WorkspacePath) { let _: bool = <sandfs_core::WorkspacePath>::is_root(a0); }
fn WorkspacePath_as_bytes(a0: &sandfs_core::WorkspacePath) { let _: &[u8] = <sandfs_core::WorkspacePath>::as_bytes(a0); }
fn WorkspacePath_relative(a0: &sandfs_core::WorkspacePath) { let _: &[u8] = <sandfs_core::WorkspacePath>::relative(a0); }
fn WorkspacePath_names(a0: &sandfs_core::WorkspacePath) { fn returns<'r>(_: impl std::iter::DoubleEndedIterator<Item = sandfs_core::Name> + 'r) {} returns::<>(<sandfs_core::WorkspacePath>::names(a0)); }
fn WorkspacePath_name(a0: &sandfs_core::WorkspacePath) { let _: std::option::Option<sandfs_core::Name> = <sandfs_core::WorkspacePath>::name(a0); }
fn WorkspacePath_parent(a0: &sandfs_core::WorkspacePath) { let _: std::option::Option<sandfs_core::WorkspacePath> = <sandfs_core::WorkspacePath>::parent(a0); }
fn WorkspacePath_ancestors(a0: &sandfs_core::WorkspacePath) { fn returns<'r>(_: impl std::iter::Iterator<Item = sandfs_core::WorkspacePath>) {} returns::<>(<sandfs_core::WorkspacePath>::ancestors(a0)); }
fn WorkspacePath_append(a0: &sandfs_core::WorkspacePath, a1: &sandfs_core::WorkspacePath) { let _: sandfs_core::WorkspacePath = <sandfs_core::WorkspacePath>::append(a0, a1); }
fn WorkspacePath_join(a0: &sandfs_core::WorkspacePath, a1: &sandfs_core::Name) { let _: sandfs_core::WorkspacePath = <sandfs_core::WorkspacePath>::join(a0, a1); }
fn WorkspacePath_strip_prefix(a0: &sandfs_core::WorkspacePath, a1: &sandfs_core::WorkspacePath) { let _: std::option::Option<sandfs_core::WorkspacePath> = <sandfs_core::WorkspacePath>::strip_prefix(a0, a1); }
fn WorkspacePath_starts_with(a0: &sandfs_core::WorkspacePath, a1: &sandfs_core::WorkspacePath) { let _: bool = <sandfs_core::WorkspacePath>::starts_with(a0, a1); }
fn WorkspacePath_traits_0(value: sandfs_core::WorkspacePath) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::cmp::PartialEq + std::cmp::Eq + std::cmp::PartialOrd + std::cmp::Ord + std::hash::Hash + serde::Serialize + serde::de::DeserializeOwned + std::convert::TryFrom<&'static [u8], Error = sandfs_core::Error> + std::fmt::Display + std::fmt::Debug { value }

fn WriteOptions(value: &sandfs_core::WriteOptions) { match value {
    sandfs_core::WriteOptions { expected_version: f0, parents: f1, append: f2, mode: f3 } => { crate::type_of(f0).is::<std::option::Option<sandfs_core::Version>>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<std::option::Option<u32>>(); }
} }
fn WriteOptions_traits_0(value: sandfs_core::WriteOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

async fn blocking<T: std::marker::Send + 'static>(a0: impl std::ops::FnOnce() -> sandfs_core::Result<T> + std::marker::Send + 'static) { let _: sandfs_core::Result<T> = sandfs_core::blocking(a0).await; }

fn caller() { let _: std::option::Option<sandfs_core::Caller> = sandfs_core::caller(); }

fn check_format(a0: &std::path::Path) { let _: sandfs_core::Result<()> = sandfs_core::check_format(a0); }

fn check_workspace_name(a0: &str) { let _: sandfs_core::Result<()> = sandfs_core::check_workspace_name(a0); }

fn merge_text(a0: &[u8], a1: &[u8], a2: &[u8]) { let _: std::option::Option<sandfs_core::Result<std::vec::Vec<u8>, std::vec::Vec<u8>>> = sandfs_core::merge_text(a0, a1, a2); }

fn os_str(a0: &[u8]) { let _: std::borrow::Cow<'_, std::ffi::OsStr> = sandfs_core::os_str(a0); }

fn quote(a0: &[u8]) { let _: std::borrow::Cow<'_, str> = sandfs_core::quote(a0); }

fn quote_path(a0: &std::path::Path) { let _: std::string::String = sandfs_core::quote_path(a0); }

fn unquote(a0: &str) { let _: std::option::Option<(std::vec::Vec<u8>, &str)> = sandfs_core::unquote(a0); }

fn with_caller<F: std::future::Future>(a0: std::option::Option<sandfs_core::Caller>, a1: F) { fn returns<'r, F: std::future::Future>(_: impl std::future::Future<Output = F::Output>) {} returns::<F>(sandfs_core::with_caller(a0, a1)); }
