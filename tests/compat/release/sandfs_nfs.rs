//! Uses each public item of the released `sandfs_nfs`. Written by `record.py`; do not edit.

fn Backend_open<'life0, 'async_trait, T: sandfs_nfs::Backend>(a0: &'life0 T, a1: u64) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Workspace>> + std::marker::Send + 'async_trait>> = <T as sandfs_nfs::Backend>::open(a0, a1); }
fn Backend_save<T: sandfs_nfs::Backend>(a0: &T, a1: u64, a2: &sandfs_nfs::ShareRecord) { let _: sandfs_core::Result<()> = <T as sandfs_nfs::Backend>::save(a0, a1, a2); }
fn Backend_mounted_at<T: sandfs_nfs::Backend>(a0: &T, a1: &str) { let _: std::option::Option<std::vec::Vec<u8>> = <T as sandfs_nfs::Backend>::mounted_at(a0, a1); }
fn Backend_as_object(_: &dyn sandfs_nfs::Backend) {}
#[derive(Debug)] struct Minimal_Backend;
impl sandfs_nfs::Backend for Minimal_Backend {
    fn open<'life0, 'async_trait>(self: &'life0 Self, _: u64) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Workspace>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn save(self: &Self, _: u64, _: &sandfs_nfs::ShareRecord) -> sandfs_core::Result<()> { todo!() }
}
#[derive(Debug)] struct Full_Backend;
impl sandfs_nfs::Backend for Full_Backend {
    fn open<'life0, 'async_trait>(self: &'life0 Self, _: u64) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_core::Workspace>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
    fn save(self: &Self, _: u64, _: &sandfs_nfs::ShareRecord) -> sandfs_core::Result<()> { todo!() }
    fn mounted_at(self: &Self, _: &str) -> std::option::Option<std::vec::Vec<u8>> { todo!() }
}

fn Door(value: &sandfs_nfs::Door) { match value {
    sandfs_nfs::Door::Loopback => { }
    sandfs_nfs::Door::Trusted => { }
    sandfs_nfs::Door::Tickets => { }
    sandfs_nfs::Door::Portmap { port: f0 } => { crate::type_of(f0).is::<u16>(); }
} }
const _: sandfs_nfs::Door = <sandfs_nfs::Door>::LOCAL;
fn Door_traits_0(value: sandfs_nfs::Door) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq { value }

const _: usize = sandfs_nfs::MAX_CALLS;

const _: usize = sandfs_nfs::MAX_CALL_BYTES;

const _: usize = sandfs_nfs::MAX_CONNECTIONS;

const _: u32 = sandfs_nfs::MAX_IO;

const _: usize = sandfs_nfs::MAX_RECORD;

const _: u32 = sandfs_nfs::NUDGE;

const _: u64 = sandfs_nfs::OVERVIEW;

fn Server(value: &sandfs_nfs::Server) { match value {
    sandfs_nfs::Server { .. } => { }
} }
async fn Server_serve(a0: std::sync::Arc<sandfs_nfs::Server>, a1: tokio::net::TcpListener, a2: sandfs_nfs::Door) { let _: () = crate::sendable(<sandfs_nfs::Server>::serve(a0, a1, a2)).await; }
async fn Server_serve_portmap(a0: std::sync::Arc<sandfs_nfs::Server>, a1: tokio::net::UdpSocket, a2: u16) { let _: () = crate::sendable(<sandfs_nfs::Server>::serve_portmap(a0, a1, a2)).await; }
fn Server_new(a0: sandfs_core::Owner, a1: sandfs_nfs::ShareRecord, a2: std::sync::Arc<dyn sandfs_nfs::Backend>) { let _: std::sync::Arc<sandfs_nfs::Server> = <sandfs_nfs::Server>::new(a0, a1, a2); }
fn Server_restore(a0: &sandfs_nfs::Server, a1: u64, a2: &str, a3: sandfs_nfs::ShareRecord) { let _: () = <sandfs_nfs::Server>::restore(a0, a1, a2, a3); }
fn Server_export(a0: &sandfs_nfs::Server, a1: u64, a2: &str, a3: sandfs_nfs::ShareOptions) { let _: sandfs_core::Result<()> = <sandfs_nfs::Server>::export(a0, a1, a2, a3); }
fn Server_unexport(a0: &sandfs_nfs::Server, a1: u64) { let _: () = <sandfs_nfs::Server>::unexport(a0, a1); }
fn Server_options(a0: &sandfs_nfs::Server, a1: u64) { let _: std::option::Option<sandfs_nfs::ShareOptions> = <sandfs_nfs::Server>::options(a0, a1); }
fn Server_issue_ticket(a0: &sandfs_nfs::Server, a1: u64) { let _: sandfs_core::Result<std::string::String> = <sandfs_nfs::Server>::issue_ticket(a0, a1); }
fn Server_revoke_ticket(a0: &sandfs_nfs::Server, a1: u64, a2: &str) { let _: sandfs_core::Result<bool> = <sandfs_nfs::Server>::revoke_ticket(a0, a1, a2); }
fn Server_overview_changed(a0: &sandfs_nfs::Server) { let _: () = <sandfs_nfs::Server>::overview_changed(a0); }
fn Server_traits_0(value: sandfs_nfs::Server) -> impl std::marker::Send + std::marker::Sync { value }

fn ShareOptions(value: &sandfs_nfs::ShareOptions) { match value {
    sandfs_nfs::ShareOptions { read_only: f0, sync: f1, allow_other: f2, ticket: f3 } => { crate::type_of(f0).is::<bool>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<bool>(); }
} }
fn ShareOptions_and(a0: sandfs_nfs::ShareOptions, a1: sandfs_nfs::ShareOptions) { let _: sandfs_nfs::ShareOptions = <sandfs_nfs::ShareOptions>::and(a0, a1); }
fn ShareOptions_traits_0(value: sandfs_nfs::ShareOptions) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn ShareRecord(value: &sandfs_nfs::ShareRecord) { match value {
    sandfs_nfs::ShareRecord { options: f0, .. } => { crate::type_of(f0).is::<sandfs_nfs::ShareOptions>(); }
} }
fn ShareRecord_new(a0: sandfs_nfs::ShareOptions) { let _: sandfs_core::Result<sandfs_nfs::ShareRecord> = <sandfs_nfs::ShareRecord>::new(a0); }
fn ShareRecord_traits_0(value: sandfs_nfs::ShareRecord) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + serde::Serialize + serde::de::DeserializeOwned { value }

const _: std::time::Duration = sandfs_nfs::TICKET_LIFE;

const _: char = sandfs_nfs::TICKET_MARK;
