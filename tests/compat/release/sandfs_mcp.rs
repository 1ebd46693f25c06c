//! Uses each public item of the released `sandfs_mcp`. Written by `record.py`; do not edit.

fn Answer(value: &sandfs_mcp::Answer) { match value {
    sandfs_mcp::Answer { text: f0, json: f1, image: f2, is_error: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::option::Option<(std::string::String, bytes::Bytes)>>(); crate::type_of(f3).is::<bool>(); }
} }
// Not checked: an implementation of From that needs rmcp::model::CallToolResult.
fn Answer_traits_0(value: sandfs_mcp::Answer) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned + std::convert::From<sandfs_core::Error> { value }

fn Backend_call<'life0, 'async_trait, T: sandfs_mcp::Backend>(a0: &'life0 T, a1: sandfs_mcp::ToolCall) where T: 'async_trait, 'life0: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_mcp::Answer>> + std::marker::Send + 'async_trait>> = <T as sandfs_mcp::Backend>::call(a0, a1); }
fn Backend_as_object(_: &dyn sandfs_mcp::Backend) {}
#[derive(Debug)] struct Minimal_Backend;
impl sandfs_mcp::Backend for Minimal_Backend {
    fn call<'life0, 'async_trait>(self: &'life0 Self, _: sandfs_mcp::ToolCall) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_mcp::Answer>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { todo!() }
}

fn Endpoint(value: &sandfs_mcp::Endpoint) { match value {
    sandfs_mcp::Endpoint { .. } => { }
} }
fn Endpoint_new(a0: std::sync::Arc<dyn sandfs_mcp::Backend>, a1: &sandfs_mcp::Profile, a2: std::option::Option<std::string::String>) { let _: sandfs_mcp::Endpoint = <sandfs_mcp::Endpoint>::new(a0, a1, a2); }
async fn Endpoint_serve_stream(a0: sandfs_mcp::Endpoint, a1: impl tokio::io::AsyncRead + std::marker::Send + std::marker::Unpin + 'static, a2: impl tokio::io::AsyncWrite + std::marker::Send + std::marker::Unpin + 'static) { let _: sandfs_core::Result<()> = <sandfs_mcp::Endpoint>::serve_stream(a0, a1, a2).await; }
async fn Endpoint_serve_http(a0: sandfs_mcp::Endpoint, a1: tokio::net::TcpListener, a2: sandfs_mcp::Token, a3: std::vec::Vec<std::string::String>) { let _: () = crate::sendable(<sandfs_mcp::Endpoint>::serve_http(a0, a1, a2, a3)).await; }
// Not checked: an implementation of ServerHandler that needs rmcp::handler::server::ServerHandler.
fn Endpoint_traits_0(value: sandfs_mcp::Endpoint) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn Launch<'a>(value: &sandfs_mcp::Launch<'a>) { match value {
    sandfs_mcp::Launch { command: f0, time_limit: f1, profile: f2 } => { crate::type_of(f0).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f1).is::<std::time::Duration>(); crate::type_of(f2).is::<&'a sandfs_mcp::Profile>(); }
} }
fn Launch_traits_0<'a>(value: sandfs_mcp::Launch<'a>) -> impl std::marker::Send + std::marker::Sync { value }

fn Profile(value: &sandfs_mcp::Profile) { match value {
    sandfs_mcp::Profile { limits: f0, read_only: f1, allows_git: f2, prefix: f3, run_with: f4 } => { crate::type_of(f0).is::<sandfs_core::Globs>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<bool>(); crate::type_of(f3).is::<std::option::Option<sandfs_core::WorkspacePath>>(); crate::type_of(f4).is::<std::option::Option<std::vec::Vec<(std::ffi::OsString, std::ffi::OsString)>>>(); }
} }
fn Profile_policy(a0: &sandfs_mcp::Profile) { let _: sandfs_core::Result<sandfs_core::Policy> = <sandfs_mcp::Profile>::policy(a0); }
fn Profile_traits_0(value: sandfs_mcp::Profile) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + serde::de::DeserializeOwned { value }

fn Ran(value: &sandfs_mcp::Ran) { match value {
    sandfs_mcp::Ran { status: f0, timed_out: f1, output: f2, returned: f3, notes: f4 } => { crate::type_of(f0).is::<i32>(); crate::type_of(f1).is::<bool>(); crate::type_of(f2).is::<[std::vec::Vec<u8>; 2]>(); crate::type_of(f3).is::<sandfs_core::Returned>(); crate::type_of(f4).is::<std::vec::Vec<std::string::String>>(); }
} }
fn Ran_traits_0(value: sandfs_mcp::Ran) -> impl std::marker::Send + std::marker::Sync { value }

fn Runner_run<'life0, 'life1, 'life2, 'async_trait, T: sandfs_mcp::Runner>(a0: &'life0 T, a1: &'life1 sandfs_core::Workspace, a2: sandfs_mcp::Launch<'life2>) where T: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait, 'life2: 'async_trait { let _: std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_mcp::Ran>> + std::marker::Send + 'async_trait>> = <T as sandfs_mcp::Runner>::run(a0, a1, a2); }
fn Runner_as_object(_: &dyn sandfs_mcp::Runner) {}
#[derive(Debug)] struct Minimal_Runner;
impl sandfs_mcp::Runner for Minimal_Runner {
    fn run<'life0, 'life1, 'life2, 'async_trait>(self: &'life0 Self, _: &'life1 sandfs_core::Workspace, _: sandfs_mcp::Launch<'life2>) -> std::pin::Pin<std::boxed::Box<dyn std::future::Future<Output = sandfs_core::Result<sandfs_mcp::Ran>> + std::marker::Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait, 'life1: 'async_trait, 'life2: 'async_trait { todo!() }
}

const _: &str = sandfs_mcp::SHELL_THREAD;

fn Script(value: &sandfs_mcp::Script) { match value {
    sandfs_mcp::Script { text: f0, args: f1, stdin: f2, time_limit: f3 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::vec::Vec<std::string::String>>(); crate::type_of(f2).is::<bytes::Bytes>(); crate::type_of(f3).is::<std::time::Duration>(); }
} }
fn Script_is_whole(a0: &str) { let _: bool = <sandfs_mcp::Script>::is_whole(a0); }
fn Script_traits_0(value: sandfs_mcp::Script) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned + std::default::Default { value }

fn ScriptOutput(value: &sandfs_mcp::ScriptOutput) { match value {
    sandfs_mcp::ScriptOutput { status: f0, stdout: f1, stderr: f2, dir: f3, has_exited: f4 } => { crate::type_of(f0).is::<i32>(); crate::type_of(f1).is::<bytes::Bytes>(); crate::type_of(f2).is::<bytes::Bytes>(); crate::type_of(f3).is::<std::string::String>(); crate::type_of(f4).is::<bool>(); }
} }
fn ScriptOutput_traits_0(value: sandfs_mcp::ScriptOutput) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize + serde::de::DeserializeOwned { value }

fn Shell(value: &sandfs_mcp::Shell) { match value {
    sandfs_mcp::Shell { .. } => { }
} }
fn Shell_set_windows(a0: &mut sandfs_mcp::Shell, a1: std::vec::Vec<sandfs_mcp::Window>) { let _: () = <sandfs_mcp::Shell>::set_windows(a0, a1); }
async fn Shell_run(a0: &mut sandfs_mcp::Shell, a1: &sandfs_core::Workspace, a2: sandfs_mcp::Script, a3: impl std::future::Future<Output = ()>) { let _: sandfs_core::Result<sandfs_mcp::ScriptOutput> = <sandfs_mcp::Shell>::run(a0, a1, a2, a3).await; }
fn Shell_traits_0(value: sandfs_mcp::Shell) -> impl std::marker::Send + std::marker::Sync + std::default::Default { value }

fn Token(value: &sandfs_mcp::Token) { match value {
    sandfs_mcp::Token { .. } => { }
} }
fn Token_new(a0: std::option::Option<&str>) { let _: sandfs_core::Result<sandfs_mcp::Token> = <sandfs_mcp::Token>::new(a0); }
fn Token_as_str(a0: &sandfs_mcp::Token) { let _: &str = <sandfs_mcp::Token>::as_str(a0); }
fn Token_traits_0(value: sandfs_mcp::Token) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn ToolCall(value: &sandfs_mcp::ToolCall) { match value {
    sandfs_mcp::ToolCall { tool: f0, arguments: f1, client: f2 } => { crate::type_of(f0).is::<std::string::String>(); crate::type_of(f1).is::<std::string::String>(); crate::type_of(f2).is::<std::string::String>(); }
} }
fn ToolCall_traits_0(value: sandfs_mcp::ToolCall) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned { value }

fn Toolbox(value: &sandfs_mcp::Toolbox) { match value {
    sandfs_mcp::Toolbox { .. } => { }
} }
fn Toolbox_new(a0: &sandfs_core::Workspace, a1: sandfs_mcp::Profile) { let _: sandfs_core::Result<sandfs_mcp::Toolbox> = <sandfs_mcp::Toolbox>::new(a0, a1); }
async fn Toolbox_call(a0: &sandfs_mcp::Toolbox, a1: sandfs_mcp::ToolCall, a2: std::vec::Vec<sandfs_mcp::Window>, a3: &dyn sandfs_mcp::Runner, a4: impl std::future::Future<Output = ()> + std::marker::Send) { let _: sandfs_mcp::Answer = <sandfs_mcp::Toolbox>::call(a0, a1, a2, a3, a4).await; }
fn Toolbox_traits_0(value: sandfs_mcp::Toolbox) -> impl std::marker::Send + std::marker::Sync + std::clone::Clone { value }

fn Window(value: sandfs_mcp::Window) -> (sandfs_core::WorkspacePath, sandfs_core::WorkspacePath) { value }

fn listen_address(a0: &str) { let _: sandfs_core::Result<std::net::SocketAddr, &'static str> = sandfs_mcp::listen_address(a0); }

fn report_count(a0: u64, a1: &str) { let _: std::string::String = sandfs_mcp::report::count(a0, a1); }

fn report_relative(a0: &sandfs_core::WorkspacePath) { let _: std::string::String = sandfs_mcp::report::relative(a0); }

fn report_set_path(a0: &mut serde_json::Value, a1: &str, a2: &[u8]) { let _: () = sandfs_mcp::report::set_path(a0, a1, a2); }

fn report_size(a0: u64) { let _: std::string::String = sandfs_mcp::report::size(a0); }

fn url_of(a0: std::net::SocketAddr) { let _: std::string::String = sandfs_mcp::url_of(a0); }

fn variables_for_run() { let _: std::vec::Vec<(std::ffi::OsString, std::ffi::OsString)> = sandfs_mcp::variables_for_run(); }
