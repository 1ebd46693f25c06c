//! Uses each public item of the released `sandfs`. Written by `record.py`; do not edit.

fn cli_main() { let _: std::process::ExitCode = sandfs::cli::main(); }

fn daemon_Client(value: &sandfs::daemon::Client) { match value {
    sandfs::daemon::Client { .. } => { }
} }
const _: std::time::Duration = <sandfs::daemon::Client>::PATIENCE;
fn daemon_Client_open(a0: &sandfs::daemon::Home, a1: &std::path::Path) { let _: sandfs_core::Result<sandfs::daemon::Client> = <sandfs::daemon::Client>::open(a0, a1); }
fn daemon_Client_open_within(a0: &sandfs::daemon::Home, a1: &std::path::Path, a2: std::time::Duration) { let _: sandfs_core::Result<sandfs::daemon::Client> = <sandfs::daemon::Client>::open_within(a0, a1, a2); }
fn daemon_Client_connect(a0: &sandfs::daemon::Home, a1: std::time::Duration) { let _: sandfs_core::Result<std::option::Option<sandfs::daemon::Client>> = <sandfs::daemon::Client>::connect(a0, a1); }
fn daemon_Client_home(a0: &sandfs::daemon::Client) { let _: &sandfs::daemon::Home = <sandfs::daemon::Client>::home(a0); }
fn daemon_Client_greeting(a0: &sandfs::daemon::Client) { let _: &sandfs::daemon::Greeting = <sandfs::daemon::Client>::greeting(a0); }
fn daemon_Client_ask<R: sandfs::daemon::request::Request>(a0: &mut sandfs::daemon::Client, a1: R) { let _: sandfs_core::Result<R::Reply> = <sandfs::daemon::Client>::ask(a0, a1); }
fn daemon_Client_stop(a0: sandfs::daemon::Client) { let _: sandfs_core::Result<()> = <sandfs::daemon::Client>::stop(a0); }
fn daemon_Client_traits_0(value: sandfs::daemon::Client) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_Connection(value: &sandfs::daemon::Connection) { match value {
    sandfs::daemon::Connection { .. } => { }
} }
async fn daemon_Connection_ask<R: sandfs::daemon::request::Request>(a0: &mut sandfs::daemon::Connection, a1: R) { let _: sandfs_core::Result<R::Reply> = <sandfs::daemon::Connection>::ask(a0, a1).await; }
fn daemon_Connection_traits_0(value: sandfs::daemon::Connection) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_Greeting(value: &sandfs::daemon::Greeting) { match value {
    sandfs::daemon::Greeting { version: f0, pid: f1, port: f2, .. } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<u32>(); crate::type_of(f2).is::<u16>(); }
} }
fn daemon_Greeting_traits_0(value: sandfs::daemon::Greeting) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::fmt::Display { value }

fn daemon_Home(value: &sandfs::daemon::Home) { match value {
    sandfs::daemon::Home { .. } => { }
} }
fn daemon_Home_from_env() { let _: sandfs_core::Result<sandfs::daemon::Home> = <sandfs::daemon::Home>::from_env(); }
fn daemon_Home_at(a0: impl std::convert::AsRef<std::path::Path>) { let _: sandfs_core::Result<sandfs::daemon::Home> = <sandfs::daemon::Home>::at(a0); }
fn daemon_Home_dir(a0: &sandfs::daemon::Home) { let _: &std::path::Path = <sandfs::daemon::Home>::dir(a0); }
fn daemon_Home_log(a0: &sandfs::daemon::Home) { let _: std::path::PathBuf = <sandfs::daemon::Home>::log(a0); }
fn daemon_Home_mount_dir(a0: &sandfs::daemon::Home, a1: &str) { let _: std::path::PathBuf = <sandfs::daemon::Home>::mount_dir(a0, a1); }
fn daemon_Home_addresses(a0: &sandfs::daemon::Home) { let _: std::vec::Vec<std::net::SocketAddr> = <sandfs::daemon::Home>::addresses(a0); }
fn daemon_Home_traits_0(value: sandfs::daemon::Home) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn daemon_Local(value: &sandfs::daemon::Local) { match value {
    sandfs::daemon::Local { .. } => { }
} }
fn daemon_Local_new() { let _: sandfs_core::Result<sandfs::daemon::Local> = <sandfs::daemon::Local>::new(); }
fn daemon_Local_at(a0: sandfs::daemon::Home) { let _: sandfs_core::Result<sandfs::daemon::Local> = <sandfs::daemon::Local>::at(a0); }
fn daemon_Local_session(a0: &sandfs::daemon::Local, a1: sandfs_core::Actor) { let _: (sandfs::daemon::Session, tokio::sync::watch::Sender<()>) = <sandfs::daemon::Local>::session(a0, a1); }
async fn daemon_Local_run(a0: &sandfs::daemon::Local, a1: &sandfs_core::Workspace, a2: &sandfs::daemon::run::Job) { let _: sandfs_core::Result<sandfs::daemon::run::Outcome> = crate::sendable(<sandfs::daemon::Local>::run(a0, a1, a2)).await; }
fn daemon_Local_close(a0: &sandfs::daemon::Local) { let _: () = <sandfs::daemon::Local>::close(a0); }
fn daemon_Local_look_at_mounts(a0: &sandfs::daemon::Local) { let _: () = <sandfs::daemon::Local>::look_at_mounts(a0); }
fn daemon_Local_is_exported(a0: &sandfs::daemon::Local, a1: &sandfs_core::Workspace) { let _: bool = <sandfs::daemon::Local>::is_exported(a0, a1); }
async fn daemon_Local_export(a0: &sandfs::daemon::Local, a1: &sandfs_core::Workspace, a2: &str, a3: sandfs_nfs::ShareOptions) { let _: sandfs_core::Result<sandfs::daemon::request::Share> = crate::sendable(<sandfs::daemon::Local>::export(a0, a1, a2, a3)).await; }
async fn daemon_Local_unexport(a0: &sandfs::daemon::Local, a1: &sandfs_core::Workspace) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs::daemon::Local>::unexport(a0, a1)).await; }
fn daemon_Local_traits_0(value: sandfs::daemon::Local) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_Pool(value: &sandfs::daemon::Pool) { match value {
    sandfs::daemon::Pool { .. } => { }
} }
fn daemon_Pool_new(a0: sandfs::daemon::Home, a1: std::path::PathBuf, a2: sandfs_core::Actor, a3: sandfs_sources::Environment) { let _: sandfs::daemon::Pool = <sandfs::daemon::Pool>::new(a0, a1, a2, a3); }
fn daemon_Pool_home(a0: &sandfs::daemon::Pool) { let _: &sandfs::daemon::Home = <sandfs::daemon::Pool>::home(a0); }
async fn daemon_Pool_lend(a0: &sandfs::daemon::Pool, a1: sandfs_sources::Environment) { let _: sandfs_core::Result<()> = crate::sendable(<sandfs::daemon::Pool>::lend(a0, a1)).await; }
async fn daemon_Pool_connect(a0: &sandfs::daemon::Pool) { let _: sandfs_core::Result<sandfs::daemon::Connection> = crate::sendable(<sandfs::daemon::Pool>::connect(a0)).await; }
async fn daemon_Pool_ask<R: sandfs::daemon::request::Request>(a0: &sandfs::daemon::Pool, a1: R) { let _: sandfs_core::Result<R::Reply> = <sandfs::daemon::Pool>::ask(a0, a1).await; }
fn daemon_Pool_traits_0(value: sandfs::daemon::Pool) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_Session(value: &sandfs::daemon::Session) { match value {
    sandfs::daemon::Session { .. } => { }
} }
fn daemon_Session_lend(a0: &mut sandfs::daemon::Session, a1: &str, a2: &sandfs_core::Workspace) { let _: () = <sandfs::daemon::Session>::lend(a0, a1, a2); }
fn daemon_Session_traits_0(value: sandfs::daemon::Session) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_mounts_Lease(value: &sandfs::daemon::mounts::Lease) { match value {
    sandfs::daemon::mounts::Lease { dir: f0, .. } => { crate::type_of(f0).is::<std::path::PathBuf>(); }
} }
fn daemon_mounts_Lease_saved(a0: &sandfs::daemon::Home, a1: &str, a2: std::option::Option<&std::path::Path>, a3: sandfs::daemon::request::Offer) { let _: sandfs_core::Result<sandfs::daemon::mounts::Lease> = <sandfs::daemon::mounts::Lease>::saved(a0, a1, a2, a3); }
fn daemon_mounts_Lease_local(a0: &sandfs::daemon::request::Share, a1: std::option::Option<&std::path::Path>) { let _: sandfs_core::Result<sandfs::daemon::mounts::Lease> = <sandfs::daemon::mounts::Lease>::local(a0, a1); }
fn daemon_mounts_Lease_end(a0: sandfs::daemon::mounts::Lease) { let _: sandfs_core::Result<()> = <sandfs::daemon::mounts::Lease>::end(a0); }
fn daemon_mounts_Lease_traits_0(value: sandfs::daemon::mounts::Lease) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_mounts_Located(value: &sandfs::daemon::mounts::Located) { match value {
    sandfs::daemon::mounts::Located::Outside(f0) => { crate::type_of(f0).is::<std::path::PathBuf>(); }
    sandfs::daemon::mounts::Located::Overview(f0) => { crate::type_of(f0).is::<std::path::PathBuf>(); }
    sandfs::daemon::mounts::Located::Inside { mount: f0, name: f1, path: f2 } => { crate::type_of(f0).is::<sandfs::daemon::mounts::Mount>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<sandfs_core::WorkspacePath>(); }
} }
fn daemon_mounts_Located_traits_0(value: sandfs::daemon::mounts::Located) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

fn daemon_mounts_Mount(value: &sandfs::daemon::mounts::Mount) { match value {
    sandfs::daemon::mounts::Mount { dir: f0, name: f1, top: f2, .. } => { crate::type_of(f0).is::<std::path::PathBuf>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<sandfs_core::WorkspacePath>(); }
} }
fn daemon_mounts_Mount_traits_0(value: sandfs::daemon::mounts::Mount) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

fn daemon_mounts_MountPoint(value: &sandfs::daemon::mounts::MountPoint) { match value {
    sandfs::daemon::mounts::MountPoint { dir: f0, .. } => { crate::type_of(f0).is::<std::path::PathBuf>(); }
} }
fn daemon_mounts_MountPoint_check(a0: &sandfs::daemon::Home, a1: std::option::Option<&str>, a2: &std::path::Path) { let _: sandfs_core::Result<sandfs::daemon::mounts::MountPoint> = <sandfs::daemon::mounts::MountPoint>::check(a0, a1, a2); }
fn daemon_mounts_MountPoint_attach(a0: &sandfs::daemon::mounts::MountPoint, a1: &mut sandfs::daemon::Client, a2: &sandfs::daemon::request::Share, a3: &std::path::Path) { let _: sandfs_core::Result<()> = <sandfs::daemon::mounts::MountPoint>::attach(a0, a1, a2, a3); }
fn daemon_mounts_MountPoint_traits_0(value: sandfs::daemon::mounts::MountPoint) -> impl std::marker::Send + std::marker::Sync { value }

fn daemon_mounts_MountTable(value: &sandfs::daemon::mounts::MountTable) { match value {
    sandfs::daemon::mounts::MountTable { mounts: f0 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs::daemon::mounts::Mount>>(); }
} }
fn daemon_mounts_MountTable_read(a0: &sandfs::daemon::Home) { let _: sandfs_core::Result<sandfs::daemon::mounts::MountTable> = <sandfs::daemon::mounts::MountTable>::read(a0); }
fn daemon_mounts_MountTable_overviews(a0: &sandfs::daemon::mounts::MountTable) { fn returns<'r>(_: impl std::iter::Iterator<Item = &'r sandfs::daemon::mounts::Mount>) {} returns::<>(<sandfs::daemon::mounts::MountTable>::overviews(a0)); }
fn daemon_mounts_MountTable_own_mount(a0: &sandfs::daemon::mounts::MountTable, a1: &str) { let _: std::option::Option<&sandfs::daemon::mounts::Mount> = <sandfs::daemon::mounts::MountTable>::own_mount(a0, a1); }
fn daemon_mounts_MountTable_folders(a0: &sandfs::daemon::mounts::MountTable, a1: &str) { let _: std::vec::Vec<sandfs::daemon::mounts::Mount> = <sandfs::daemon::mounts::MountTable>::folders(a0, a1); }
fn daemon_mounts_MountTable_windows(a0: &sandfs::daemon::mounts::MountTable, a1: &str) { let _: std::vec::Vec<sandfs::daemon::mounts::Mount> = <sandfs::daemon::mounts::MountTable>::windows(a0, a1); }
fn daemon_mounts_MountTable_locate(a0: &sandfs::daemon::mounts::MountTable, a1: &std::path::Path) { let _: sandfs_core::Result<sandfs::daemon::mounts::Located> = <sandfs::daemon::mounts::MountTable>::locate(a0, a1); }
fn daemon_mounts_MountTable_traits_0(value: sandfs::daemon::mounts::MountTable) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq { value }

fn daemon_mounts_Place(value: &sandfs::daemon::mounts::Place) { match value {
    sandfs::daemon::mounts::Place { dir: f0, name: f1, target: f2 } => { crate::type_of(f0).is::<std::path::PathBuf>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<std::option::Option<std::path::PathBuf>>(); }
} }
fn daemon_mounts_Place_is_at(a0: &sandfs::daemon::mounts::Place, a1: &sandfs::daemon::mounts::MountTable, a2: &std::path::Path) { let _: bool = <sandfs::daemon::mounts::Place>::is_at(a0, a1, a2); }
fn daemon_mounts_Place_traits_0(value: sandfs::daemon::mounts::Place) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

fn daemon_mounts_System(value: &sandfs::daemon::mounts::System) { match value {
    sandfs::daemon::mounts::System::Linux => { }
    sandfs::daemon::mounts::System::MacOs => { }
    sandfs::daemon::mounts::System::Windows => { }
} }
const _: sandfs::daemon::mounts::System = <sandfs::daemon::mounts::System>::THIS;
// Not checked: an implementation of ValueEnum that needs clap_builder::derive::ValueEnum.
fn daemon_mounts_System_traits_0(value: sandfs::daemon::mounts::System) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

fn daemon_mounts_detach_all(a0: &sandfs::daemon::Home, a1: std::option::Option<&mut sandfs::daemon::Client>, a2: &[sandfs::daemon::mounts::Place], a3: bool) { let _: sandfs_core::Result<()> = sandfs::daemon::mounts::detach_all(a0, a1, a2, a3); }

fn daemon_mounts_detach_workspace(a0: &mut sandfs::daemon::Client, a1: &str, a2: bool) { let _: sandfs_core::Result<()> = sandfs::daemon::mounts::detach_workspace(a0, a1, a2); }

fn daemon_mounts_places(a0: &sandfs::daemon::Home, a1: &sandfs::daemon::mounts::MountTable) { let _: std::vec::Vec<sandfs::daemon::mounts::Place> = sandfs::daemon::mounts::places(a0, a1); }

fn daemon_program() { let _: std::path::PathBuf = sandfs::daemon::program(); }

fn daemon_request_Apply(value: &sandfs::daemon::request::Apply) { match value {
    sandfs::daemon::request::Apply { name: f0, to: f1, paths: f2, with_ignored: f3, dry_run: f4, meter: f5 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::option::Option<sandfs::daemon::request::SourceName>>(); crate::type_of(f2).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f3).is::<bool>(); crate::type_of(f4).is::<bool>(); crate::type_of(f5).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_Apply_traits_0(value: sandfs::daemon::request::Apply) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Applied> { value }

fn daemon_request_ApplyToBranch(value: &sandfs::daemon::request::ApplyToBranch) { match value {
    sandfs::daemon::request::ApplyToBranch { name: f0, options: f1, environment: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_sources::BranchOptions>(); crate::type_of(f2).is::<sandfs_sources::Environment>(); }
} }
fn daemon_request_ApplyToBranch_traits_0(value: sandfs::daemon::request::ApplyToBranch) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_sources::Branch> { value }

fn daemon_request_BeginRun(value: &sandfs::daemon::request::BeginRun) { match value {
    sandfs::daemon::request::BeginRun { name: f0, terms: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs::daemon::run::Terms>(); }
} }
fn daemon_request_BeginRun_traits_0(value: sandfs::daemon::request::BeginRun) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::result::Result<sandfs::daemon::run::Stage, sandfs::daemon::run::Unfit>> { value }

fn daemon_request_BeginStep(value: &sandfs::daemon::request::BeginStep) { match value {
    sandfs::daemon::request::BeginStep { name: f0, label: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); }
} }
fn daemon_request_BeginStep_traits_0(value: sandfs::daemon::request::BeginStep) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_CallTool(value: &sandfs::daemon::request::CallTool) { match value {
    sandfs::daemon::request::CallTool { name: f0, profile: f1, call: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_mcp::Profile>(); crate::type_of(f2).is::<sandfs_mcp::ToolCall>(); }
} }
fn daemon_request_CallTool_traits_0(value: sandfs::daemon::request::CallTool) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_mcp::Answer> { value }

fn daemon_request_ChangePolicy(value: &sandfs::daemon::request::ChangePolicy) { match value {
    sandfs::daemon::request::ChangePolicy { name: f0, clears: f1, lift: f2, add: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<sandfs_core::Globs>(); crate::type_of(f3).is::<sandfs_core::Globs>(); }
} }
fn daemon_request_ChangePolicy_traits_0(value: sandfs::daemon::request::ChangePolicy) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Globs> { value }

fn daemon_request_CheckUnchanged(value: &sandfs::daemon::request::CheckUnchanged) { match value {
    sandfs::daemon::request::CheckUnchanged { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_CheckUnchanged_traits_0(value: sandfs::daemon::request::CheckUnchanged) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Collect(value: &sandfs::daemon::request::Collect) { match value {
    sandfs::daemon::request::Collect { drops_undo: f0 } => { crate::type_of(f0).is::<bool>(); }
} }
fn daemon_request_Collect_traits_0(value: sandfs::daemon::request::Collect) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Collected> { value }

fn daemon_request_Compare(value: &sandfs::daemon::request::Compare) { match value {
    sandfs::daemon::request::Compare { names: f0, scope: f1 } => { crate::type_of(f0).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f1).is::<sandfs_core::Scope>(); }
} }
fn daemon_request_Compare_traits_0(value: sandfs::daemon::request::Compare) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Comparison> { value }

fn daemon_request_Condition(value: &sandfs::daemon::request::Condition) { match value {
    sandfs::daemon::request::Condition { mappings: f0, conflicts: f1, is_applying: f2, policy: f3, bytes: f4, warnings: f5 } => { crate::type_of(f0).is::<std::vec::Vec<sandfs_core::Mapping>>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::Conflict>>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<sandfs_core::Globs>(); crate::type_of(f4).is::<u64>(); crate::type_of(f5).is::<std::vec::Vec<std::string::String>>(); }
} }
fn daemon_request_Condition_traits_0(value: sandfs::daemon::request::Condition) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Create(value: &sandfs::daemon::request::Create) { match value {
    sandfs::daemon::request::Create { name: f0, sources: f1, pinning: f2, reuse: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs::daemon::request::SourceAt>>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::Pinning>>(); crate::type_of(f3).is::<bool>(); }
} }
fn daemon_request_Create_traits_0(value: sandfs::daemon::request::Create) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = bool> { value }

fn daemon_request_Delete(value: &sandfs::daemon::request::Delete) { match value {
    sandfs::daemon::request::Delete { name: f0, force: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<bool>(); }
} }
fn daemon_request_Delete_traits_0(value: sandfs::daemon::request::Delete) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_DeleteLater(value: &sandfs::daemon::request::DeleteLater) { match value {
    sandfs::daemon::request::DeleteLater { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_DeleteLater_traits_0(value: sandfs::daemon::request::DeleteLater) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Describe(value: &sandfs::daemon::request::Describe) { match value {
    sandfs::daemon::request::Describe { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Describe_traits_0(value: sandfs::daemon::request::Describe) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs::daemon::request::Summary> { value }

fn daemon_request_DropSnapshot(value: &sandfs::daemon::request::DropSnapshot) { match value {
    sandfs::daemon::request::DropSnapshot { name: f0, label: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); }
} }
fn daemon_request_DropSnapshot_traits_0(value: sandfs::daemon::request::DropSnapshot) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_EndRun(value: &sandfs::daemon::request::EndRun) { match value {
    sandfs::daemon::request::EndRun { id: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_EndRun_traits_0(value: sandfs::daemon::request::EndRun) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Returned> { value }

fn daemon_request_EndStep(value: &sandfs::daemon::request::EndStep) { match value {
    sandfs::daemon::request::EndStep { keeps: f0 } => { crate::type_of(f0).is::<bool>(); }
} }
fn daemon_request_EndStep_traits_0(value: sandfs::daemon::request::EndStep) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Examine(value: &sandfs::daemon::request::Examine) { match value {
    sandfs::daemon::request::Examine { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Examine_traits_0(value: sandfs::daemon::request::Examine) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs::daemon::request::Condition> { value }

fn daemon_request_Export(value: &sandfs::daemon::request::Export) { match value {
    sandfs::daemon::request::Export { name: f0, offer: f1, for_mount: f2 } => { crate::type_of(f0).is::<std::option::Option<std::string::String>>(); crate::type_of(f1).is::<sandfs::daemon::request::Offer>(); crate::type_of(f2).is::<bool>(); }
} }
fn daemon_request_Export_traits_0(value: sandfs::daemon::request::Export) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs::daemon::request::Share> { value }

fn daemon_request_Find(value: &sandfs::daemon::request::Find) { match value {
    sandfs::daemon::request::Find { name: f0, query: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::TreeQuery>(); }
} }
fn daemon_request_Find_traits_0(value: sandfs::daemon::request::Find) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Entries> { value }

fn daemon_request_Flush(value: &sandfs::daemon::request::Flush) { match value {
    sandfs::daemon::request::Flush { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Flush_traits_0(value: sandfs::daemon::request::Flush) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Fork(value: &sandfs::daemon::request::Fork) { match value {
    sandfs::daemon::request::Fork { name: f0, names: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<std::string::String>>(); }
} }
fn daemon_request_Fork_traits_0(value: sandfs::daemon::request::Fork) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_ForkOne(value: &sandfs::daemon::request::ForkOne) { match value {
    sandfs::daemon::request::ForkOne { name: f0, to: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); }
} }
fn daemon_request_ForkOne_traits_0(value: sandfs::daemon::request::ForkOne) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs::daemon::request::Summary> { value }

fn daemon_request_Introduce(value: &sandfs::daemon::request::Introduce) { match value {
    sandfs::daemon::request::Introduce { actor: f0 } => { crate::type_of(f0).is::<sandfs_core::Actor>(); }
} }
fn daemon_request_Introduce_traits_0(value: sandfs::daemon::request::Introduce) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Lend(value: &sandfs::daemon::request::Lend) { match value {
    sandfs::daemon::request::Lend { environment: f0 } => { crate::type_of(f0).is::<sandfs_sources::Environment>(); }
} }
fn daemon_request_Lend_traits_0(value: sandfs::daemon::request::Lend) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_List(value: &sandfs::daemon::request::List) { match value {
    sandfs::daemon::request::List {  } => { }
} }
fn daemon_request_List_traits_0(value: sandfs::daemon::request::List) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs::daemon::request::Summary>> { value }

fn daemon_request_ListChanges(value: &sandfs::daemon::request::ListChanges) { match value {
    sandfs::daemon::request::ListChanges { query: f0 } => { crate::type_of(f0).is::<sandfs::daemon::request::Query>(); }
} }
fn daemon_request_ListChanges_traits_0(value: sandfs::daemon::request::ListChanges) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Changes> { value }

fn daemon_request_ListDir(value: &sandfs::daemon::request::ListDir) { match value {
    sandfs::daemon::request::ListDir { name: f0, path: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); }
} }
fn daemon_request_ListDir_traits_0(value: sandfs::daemon::request::ListDir) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::DirEntry>> { value }

fn daemon_request_MakeDiff(value: &sandfs::daemon::request::MakeDiff) { match value {
    sandfs::daemon::request::MakeDiff { query: f0, options: f1 } => { crate::type_of(f0).is::<sandfs::daemon::request::Query>(); crate::type_of(f1).is::<sandfs_core::DiffOptions>(); }
} }
fn daemon_request_MakeDiff_traits_0(value: sandfs::daemon::request::MakeDiff) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Diff> { value }

fn daemon_request_Map(value: &sandfs::daemon::request::Map) { match value {
    sandfs::daemon::request::Map { name: f0, sources: f1, pinning: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs::daemon::request::SourceAt>>(); crate::type_of(f2).is::<sandfs_core::Pinning>(); }
} }
fn daemon_request_Map_traits_0(value: sandfs::daemon::request::Map) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_Merge(value: &sandfs::daemon::request::Merge) { match value {
    sandfs::daemon::request::Merge { name: f0, others: f1, scope: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f2).is::<sandfs_core::Scope>(); }
} }
fn daemon_request_Merge_traits_0(value: sandfs::daemon::request::Merge) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::Merged>> { value }

fn daemon_request_Meter(value: sandfs::daemon::request::Meter) -> u64 { value }

fn daemon_request_MountsChanged(value: &sandfs::daemon::request::MountsChanged) { match value {
    sandfs::daemon::request::MountsChanged { names: f0 } => { crate::type_of(f0).is::<std::vec::Vec<std::string::String>>(); }
} }
fn daemon_request_MountsChanged_traits_0(value: sandfs::daemon::request::MountsChanged) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = ()> { value }

fn daemon_request_MoveToRevision(value: &sandfs::daemon::request::MoveToRevision) { match value {
    sandfs::daemon::request::MoveToRevision { name: f0, revision: f1, environment: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<sandfs_sources::Environment>(); }
} }
fn daemon_request_MoveToRevision_traits_0(value: sandfs::daemon::request::MoveToRevision) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_sources::Moved> { value }

fn daemon_request_Next(value: &sandfs::daemon::request::Next) { match value {
    sandfs::daemon::request::Next { patience: f0 } => { crate::type_of(f0).is::<std::option::Option<std::time::Duration>>(); }
} }
fn daemon_request_Next_traits_0(value: sandfs::daemon::request::Next) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::LogEntry>> { value }

fn daemon_request_Offer(value: &sandfs::daemon::request::Offer) { match value {
    sandfs::daemon::request::Offer { options: f0, listen: f1, portmap: f2 } => { crate::type_of(f0).is::<sandfs_nfs::ShareOptions>(); crate::type_of(f1).is::<std::option::Option<std::net::SocketAddr>>(); crate::type_of(f2).is::<bool>(); }
} }
fn daemon_request_Offer_traits_0(value: sandfs::daemon::request::Offer) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Origins(value: &sandfs::daemon::request::Origins) { match value {
    sandfs::daemon::request::Origins { name: f0, paths: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); }
} }
fn daemon_request_Origins_traits_0(value: sandfs::daemon::request::Origins) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::Origin>> { value }

fn daemon_request_Perform(value: &sandfs::daemon::request::Perform) { match value {
    sandfs::daemon::request::Perform { name: f0, ops: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::FileOp>>(); }
} }
fn daemon_request_Perform_traits_0(value: sandfs::daemon::request::Perform) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::Version>> { value }

fn daemon_request_Prefetch(value: &sandfs::daemon::request::Prefetch) { match value {
    sandfs::daemon::request::Prefetch { name: f0, paths: f1, meter: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_Prefetch_traits_0(value: sandfs::daemon::request::Prefetch) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = (sandfs_core::Prefetched, u64)> { value }

fn daemon_request_Pull(value: &sandfs::daemon::request::Pull) { match value {
    sandfs::daemon::request::Pull { name: f0, path: f1, folder: f2, to: f3, strategy: f4, overwrite: f5, meter: f6 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<sandfs::daemon::request::SourceName>(); crate::type_of(f3).is::<sandfs_core::WorkspacePath>(); crate::type_of(f4).is::<sandfs_core::Strategy>(); crate::type_of(f5).is::<bool>(); crate::type_of(f6).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_Pull_traits_0(value: sandfs::daemon::request::Pull) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Transferred> { value }

fn daemon_request_Push(value: &sandfs::daemon::request::Push) { match value {
    sandfs::daemon::request::Push { name: f0, source: f1, path: f2, meter: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs::daemon::request::SourceName>(); crate::type_of(f2).is::<sandfs_core::WorkspacePath>(); crate::type_of(f3).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_Push_traits_0(value: sandfs::daemon::request::Push) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Transferred> { value }

fn daemon_request_Query(value: &sandfs::daemon::request::Query) { match value {
    sandfs::daemon::request::Query { name: f0, since: f1, paths: f2, scope: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); crate::type_of(f2).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f3).is::<sandfs_core::Scope>(); }
} }
fn daemon_request_Query_traits_0(value: sandfs::daemon::request::Query) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_ReadFile(value: &sandfs::daemon::request::ReadFile) { match value {
    sandfs::daemon::request::ReadFile { name: f0, path: f1, offset: f2, len: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<u64>(); crate::type_of(f3).is::<u64>(); }
} }
fn daemon_request_ReadFile_traits_0(value: sandfs::daemon::request::ReadFile) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = (bytes::Bytes, sandfs_core::Attr)> { value }

fn daemon_request_ReadLink(value: &sandfs::daemon::request::ReadLink) { match value {
    sandfs::daemon::request::ReadLink { name: f0, path: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); }
} }
fn daemon_request_ReadLink_traits_0(value: sandfs::daemon::request::ReadLink) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::vec::Vec<u8>> { value }

fn daemon_request_ReadLog(value: &sandfs::daemon::request::ReadLog) { match value {
    sandfs::daemon::request::ReadLog { name: f0, query: f1, follows: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::LogQuery>(); crate::type_of(f2).is::<bool>(); }
} }
fn daemon_request_ReadLog_traits_0(value: sandfs::daemon::request::ReadLog) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Log> { value }

fn daemon_request_ReadMeter(value: &sandfs::daemon::request::ReadMeter) { match value {
    sandfs::daemon::request::ReadMeter { meter: f0 } => { crate::type_of(f0).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_ReadMeter_traits_0(value: sandfs::daemon::request::ReadMeter) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = std::option::Option<(u64, u64)>> { value }

fn daemon_request_Refresh(value: &sandfs::daemon::request::Refresh) { match value {
    sandfs::daemon::request::Refresh { name: f0, options: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::RefreshOptions>(); }
} }
fn daemon_request_Refresh_traits_0(value: sandfs::daemon::request::Refresh) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + sandfs::daemon::request::Request<Reply = sandfs_core::Refreshed> { value }

fn daemon_request_Request_run<T: sandfs::daemon::request::Request>(a0: T, a1: &mut sandfs::daemon::Session) { fn returns<'r, T: sandfs::daemon::request::Request>(_: impl std::future::Future<Output = sandfs_core::Result<T::Reply>> + std::marker::Send) {} returns::<T>(<T as sandfs::daemon::request::Request>::run(a0, a1)); }
fn daemon_request_Request_traits_0(value: sandfs::daemon::request::Unexport) -> impl sandfs::daemon::request::Request<Reply = ()> { value }
fn daemon_request_Request_traits_1(value: sandfs::daemon::request::Revoke) -> impl sandfs::daemon::request::Request<Reply = bool> { value }
fn daemon_request_Request_traits_2(value: sandfs::daemon::request::Resolve) -> impl sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::Conflict>> { value }
fn daemon_request_Request_traits_3(value: sandfs::daemon::request::UndoApply) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Applied> { value }
fn daemon_request_Request_traits_4(value: sandfs::daemon::request::Unmap) -> impl sandfs::daemon::request::Request<Reply = ()> { value }
fn daemon_request_Request_traits_5(value: sandfs::daemon::request::TakeSnapshot) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Snapshot> { value }
fn daemon_request_Request_traits_6(value: sandfs::daemon::request::Snapshots) -> impl sandfs::daemon::request::Request<Reply = std::vec::Vec<sandfs_core::Snapshot>> { value }
fn daemon_request_Request_traits_7(value: sandfs::daemon::request::Restore) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Restored> { value }
fn daemon_request_Request_traits_8(value: sandfs::daemon::request::Undo) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Restored> { value }
fn daemon_request_Request_traits_9(value: sandfs::daemon::request::Watch) -> impl sandfs::daemon::request::Request<Reply = ()> { value }
fn daemon_request_Request_traits_10(value: sandfs::daemon::request::Stat) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Attr> { value }
fn daemon_request_Request_traits_11(value: sandfs::daemon::request::Search) -> impl sandfs::daemon::request::Request<Reply = sandfs_core::Grep> { value }
fn daemon_request_Request_traits_12(value: sandfs::daemon::request::RunScript) -> impl sandfs::daemon::request::Request<Reply = sandfs_mcp::ScriptOutput> { value }

fn daemon_request_Resolve(value: &sandfs::daemon::request::Resolve) { match value {
    sandfs::daemon::request::Resolve { name: f0, paths: f1, how: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); crate::type_of(f2).is::<sandfs_core::Resolution>(); }
} }
fn daemon_request_Resolve_traits_0(value: sandfs::daemon::request::Resolve) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Restore(value: &sandfs::daemon::request::Restore) { match value {
    sandfs::daemon::request::Restore { name: f0, label: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); }
} }
fn daemon_request_Restore_traits_0(value: sandfs::daemon::request::Restore) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Revoke(value: &sandfs::daemon::request::Revoke) { match value {
    sandfs::daemon::request::Revoke { name: f0, ticket: f1 } => { crate::type_of(f0).is::<std::option::Option<std::string::String>>(); crate::type_of(f1).is::<std::string::String>(); }
} }
fn daemon_request_Revoke_traits_0(value: sandfs::daemon::request::Revoke) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_RunScript(value: &sandfs::daemon::request::RunScript) { match value {
    sandfs::daemon::request::RunScript { name: f0, script: f1, goes_on: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_mcp::Script>(); crate::type_of(f2).is::<bool>(); }
} }
fn daemon_request_RunScript_traits_0(value: sandfs::daemon::request::RunScript) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Search(value: &sandfs::daemon::request::Search) { match value {
    sandfs::daemon::request::Search { name: f0, query: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::GrepQuery>(); }
} }
fn daemon_request_Search_traits_0(value: sandfs::daemon::request::Search) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Share(value: &sandfs::daemon::request::Share) { match value {
    sandfs::daemon::request::Share { name: f0, address: f1, offer: f2, ticket: f3 } => { crate::type_of(f0).is::<std::option::Option<std::string::String>>(); crate::type_of(f1).is::<std::net::SocketAddr>(); crate::type_of(f2).is::<sandfs::daemon::request::Offer>(); crate::type_of(f3).is::<std::option::Option<std::string::String>>(); }
} }
fn daemon_request_Share_ip(a0: &sandfs::daemon::request::Share) { let _: std::net::IpAddr = <sandfs::daemon::request::Share>::ip(a0); }
fn daemon_request_Share_path(a0: &sandfs::daemon::request::Share) { let _: std::string::String = <sandfs::daemon::request::Share>::path(a0); }
fn daemon_request_Share_mount_options(a0: &sandfs::daemon::request::Share, a1: sandfs::daemon::mounts::System) { let _: std::string::String = <sandfs::daemon::request::Share>::mount_options(a0, a1); }
fn daemon_request_Share_mount_command(a0: &sandfs::daemon::request::Share, a1: sandfs::daemon::mounts::System, a2: &std::path::Path) { let _: std::string::String = <sandfs::daemon::request::Share>::mount_command(a0, a1, a2); }
fn daemon_request_Share_mkdir_and_mount_command(a0: &sandfs::daemon::request::Share, a1: &std::path::Path) { let _: std::string::String = <sandfs::daemon::request::Share>::mkdir_and_mount_command(a0, a1); }
fn daemon_request_Share_describe(a0: &sandfs::daemon::request::Share, a1: sandfs::daemon::mounts::System, a2: &std::path::Path) { let _: serde_json::Value = <sandfs::daemon::request::Share>::describe(a0, a1, a2); }
fn daemon_request_Share_url(a0: &sandfs::daemon::request::Share) { let _: std::string::String = <sandfs::daemon::request::Share>::url(a0); }
fn daemon_request_Share_traits_0(value: sandfs::daemon::request::Share) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Snapshots(value: &sandfs::daemon::request::Snapshots) { match value {
    sandfs::daemon::request::Snapshots { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Snapshots_traits_0(value: sandfs::daemon::request::Snapshots) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_SourceAt(value: sandfs::daemon::request::SourceAt) -> (sandfs_core::WorkspacePath, sandfs::daemon::request::SourceName) { value }

fn daemon_request_SourceName(value: &sandfs::daemon::request::SourceName) { match value {
    sandfs::daemon::request::SourceName::Folder(f0) => { crate::type_of(f0).is::<std::ffi::OsString>(); }
    sandfs::daemon::request::SourceName::Saved(f0) => { crate::type_of(f0).is::<sandfs_core::SourceSpec>(); }
    sandfs::daemon::request::SourceName::Git { repository: f0, revision: f1, environment: f2 } => { crate::type_of(f0).is::<std::ffi::OsString>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<sandfs_sources::Environment>(); }
    sandfs::daemon::request::SourceName::Bucket { url: f0, environment: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_sources::Environment>(); }
    sandfs::daemon::request::SourceName::Archive(f0) => { crate::type_of(f0).is::<std::ffi::OsString>(); }
} }
fn daemon_request_SourceName_traits_0(value: sandfs::daemon::request::SourceName) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Stat(value: &sandfs::daemon::request::Stat) { match value {
    sandfs::daemon::request::Stat { name: f0, path: f1, follows: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<sandfs_core::WorkspacePath>(); crate::type_of(f2).is::<bool>(); }
} }
fn daemon_request_Stat_traits_0(value: sandfs::daemon::request::Stat) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Summary(value: &sandfs::daemon::request::Summary) { match value {
    sandfs::daemon::request::Summary { id: f0, name: f1, parent: f2, sources: f3, policy: f4, offer: f5, bytes: f6, created: f7 } => { crate::type_of(f0).is::<u64>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::option::Option<std::string::String>>(); crate::type_of(f3).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f4).is::<sandfs_core::Globs>(); crate::type_of(f5).is::<std::option::Option<sandfs::daemon::request::Offer>>(); crate::type_of(f6).is::<u64>(); crate::type_of(f7).is::<sandfs_core::Timestamp>(); }
} }
fn daemon_request_Summary_exact_name(a0: &sandfs::daemon::request::Summary) { let _: std::string::String = <sandfs::daemon::request::Summary>::exact_name(a0); }
fn daemon_request_Summary_traits_0(value: sandfs::daemon::request::Summary) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_TakeSnapshot(value: &sandfs::daemon::request::TakeSnapshot) { match value {
    sandfs::daemon::request::TakeSnapshot { name: f0, label: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::option::Option<std::string::String>>(); }
} }
fn daemon_request_TakeSnapshot_traits_0(value: sandfs::daemon::request::TakeSnapshot) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Undo(value: &sandfs::daemon::request::Undo) { match value {
    sandfs::daemon::request::Undo { name: f0, count: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<usize>(); }
} }
fn daemon_request_Undo_traits_0(value: sandfs::daemon::request::Undo) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_UndoApply(value: &sandfs::daemon::request::UndoApply) { match value {
    sandfs::daemon::request::UndoApply { name: f0, dry_run: f1, meter: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<sandfs::daemon::request::Meter>(); }
} }
fn daemon_request_UndoApply_traits_0(value: sandfs::daemon::request::UndoApply) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Unexport(value: &sandfs::daemon::request::Unexport) { match value {
    sandfs::daemon::request::Unexport { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Unexport_traits_0(value: sandfs::daemon::request::Unexport) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Unmap(value: &sandfs::daemon::request::Unmap) { match value {
    sandfs::daemon::request::Unmap { name: f0, paths: f1 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<sandfs_core::WorkspacePath>>(); }
} }
fn daemon_request_Unmap_traits_0(value: sandfs::daemon::request::Unmap) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_Watch(value: &sandfs::daemon::request::Watch) { match value {
    sandfs::daemon::request::Watch { name: f0 } => { crate::type_of(f0).is::<std::string::String>(); }
} }
fn daemon_request_Watch_traits_0(value: sandfs::daemon::request::Watch) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_request_plain_name(a0: &str) { let _: &str = sandfs::daemon::request::plain_name(a0); }

fn daemon_request_split_destination(a0: &std::path::Path, a1: bool) { let _: sandfs_core::Result<(std::path::PathBuf, sandfs_core::WorkspacePath)> = sandfs::daemon::request::split_destination(a0, a1); }

fn daemon_run_Bounds(value: &sandfs::daemon::run::Bounds) { match value {
    sandfs::daemon::run::Bounds { at: f0, binds: f1, no_network: f2, as_root: f3 } => { crate::type_of(f0).is::<std::option::Option<std::ffi::OsString>>(); crate::type_of(f1).is::<std::vec::Vec<std::ffi::OsString>>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<bool>(); }
} }
fn daemon_run_Bounds_traits_0(value: sandfs::daemon::run::Bounds) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_run_Ending(value: &sandfs::daemon::run::Ending) { match value {
    sandfs::daemon::run::Ending::Exit(f0) => { crate::type_of(f0).is::<i32>(); }
    sandfs::daemon::run::Ending::Signal(f0) => { crate::type_of(f0).is::<i32>(); }
    sandfs::daemon::run::Ending::TimedOut => { }
} }
fn daemon_run_Ending_status(a0: sandfs::daemon::run::Ending) { let _: i32 = <sandfs::daemon::run::Ending>::status(a0); }
fn daemon_run_Ending_traits_0(value: sandfs::daemon::run::Ending) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_run_Job(value: &sandfs::daemon::run::Job) { match value {
    sandfs::daemon::run::Job { command: f0, environment: f1, cwd: f2, via: f3, is_ephemeral: f4, time_limit: f5, bounds: f6, limits: f7, streams: f8, umask: f9 } => { crate::type_of(f0).is::<std::vec::Vec<std::ffi::OsString>>(); crate::type_of(f1).is::<std::option::Option<std::vec::Vec<(std::ffi::OsString, std::ffi::OsString)>>>(); crate::type_of(f2).is::<std::option::Option<sandfs_core::WorkspacePath>>(); crate::type_of(f3).is::<std::option::Option<sandfs::daemon::run::Via>>(); crate::type_of(f4).is::<bool>(); crate::type_of(f5).is::<std::option::Option<std::time::Duration>>(); crate::type_of(f6).is::<sandfs::daemon::run::Bounds>(); crate::type_of(f7).is::<sandfs_core::Globs>(); crate::type_of(f8).is::<sandfs::daemon::run::Streams>(); crate::type_of(f9).is::<std::option::Option<u32>>(); }
} }
fn daemon_run_Job_traits_0(value: sandfs::daemon::run::Job) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn daemon_run_Outcome(value: &sandfs::daemon::run::Outcome) { match value {
    sandfs::daemon::run::Outcome { ending: f0, output: f1, via: f2, returned: f3, notes: f4 } => { crate::type_of(f0).is::<sandfs::daemon::run::Ending>(); crate::type_of(f1).is::<[std::vec::Vec<u8>; 2]>(); crate::type_of(f2).is::<sandfs::daemon::run::Via>(); crate::type_of(f3).is::<sandfs_core::Returned>(); crate::type_of(f4).is::<std::vec::Vec<std::string::String>>(); }
} }
fn daemon_run_Outcome_traits_0(value: sandfs::daemon::run::Outcome) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug { value }

fn daemon_run_Stage(value: &sandfs::daemon::run::Stage) { match value {
    sandfs::daemon::run::Stage { .. } => { }
} }
fn daemon_run_Stage_traits_0(value: sandfs::daemon::run::Stage) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_run_Streams(value: &sandfs::daemon::run::Streams) { match value {
    sandfs::daemon::run::Streams::Shared => { }
    sandfs::daemon::run::Streams::Gathered { stdin: f0, limit: f1 } => { crate::type_of(f0).is::<bytes::Bytes>(); crate::type_of(f1).is::<usize>(); }
} }
fn daemon_run_Streams_traits_0(value: sandfs::daemon::run::Streams) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default { value }

fn daemon_run_Terms(value: &sandfs::daemon::run::Terms) { match value {
    sandfs::daemon::run::Terms { .. } => { }
} }
fn daemon_run_Terms_traits_0(value: sandfs::daemon::run::Terms) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_run_Unfit(value: &sandfs::daemon::run::Unfit) { match value {
    sandfs::daemon::run::Unfit { .. } => { }
} }
fn daemon_run_Unfit_traits_0(value: sandfs::daemon::run::Unfit) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn daemon_run_Venue_begin<'life0, 'async_trait, T: sandfs::daemon::run::Venue>(a0: &'life0 T, a1: sandfs::daemon::run::Terms) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Result<sandfs::daemon::run::Stage, sandfs::daemon::run::Unfit>>> + std::marker::Send + 'async_trait>> = <T as sandfs::daemon::run::Venue>::begin(a0, a1); }
fn daemon_run_Venue_end<'life0, 'async_trait, T: sandfs::daemon::run::Venue>(a0: &'life0 T, a1: sandfs::daemon::request::EndRun) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Returned>> + std::marker::Send + 'async_trait>> = <T as sandfs::daemon::run::Venue>::end(a0, a1); }
fn daemon_run_Venue_as_object(_: &dyn sandfs::daemon::run::Venue) {}
#[derive(Debug)] struct Minimal_daemon_run_Venue;
impl sandfs::daemon::run::Venue for Minimal_daemon_run_Venue {
    fn begin<'life0, 'async_trait>(self: &'life0 Self, _: sandfs::daemon::run::Terms) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Result<sandfs::daemon::run::Stage, sandfs::daemon::run::Unfit>>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn end<'life0, 'async_trait>(self: &'life0 Self, _: sandfs::daemon::request::EndRun) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Returned>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
}
// Not checked: an implementation of Venue that needs Launcher.
fn daemon_run_Venue_traits_0(value: (&sandfs::daemon::Pool, &str)) -> impl sandfs::daemon::run::Venue { value }

fn daemon_run_Via(value: &sandfs::daemon::run::Via) { match value {
    sandfs::daemon::run::Via::Nfs => { }
    sandfs::daemon::run::Via::Overlay => { }
    sandfs::daemon::run::Via::Copy => { }
} }
const _: [sandfs::daemon::run::Via; 3] = <sandfs::daemon::run::Via>::ALL;
fn daemon_run_Via_name(a0: sandfs::daemon::run::Via) { let _: &'static str = <sandfs::daemon::run::Via>::name(a0); }
// Not checked: an implementation of ValueEnum that needs clap_builder::derive::ValueEnum.
fn daemon_run_Via_traits_0(value: sandfs::daemon::run::Via) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

async fn daemon_run_execute(a0: &sandfs::daemon::Home, a1: &impl sandfs::daemon::run::Venue, a2: &sandfs::daemon::run::Job) { let _: sandfs_core::Result<sandfs::daemon::run::Outcome> = sandfs::daemon::run::execute(a0, a1, a2).await; }

fn daemon_set_program(a0: std::path::PathBuf) { let _: () = sandfs::daemon::set_program(a0); }
