//! File tools for a model, and a shell that needs no mount, over a sandfs workspace.
//!
//! A [`Toolbox`] carries out calls in the process that has the workspace. An [`Endpoint`] speaks
//! MCP to a client, over a byte stream or HTTP, and hands each call to a [`Backend`], which may be
//! in another process.

mod deprecated;
mod endpoint;
mod http;
pub mod report;
mod resolver;
mod shell;
mod text;
mod tool_result;
mod toolbox;
mod tools;

pub use deprecated::*;
pub use endpoint::{Backend, Endpoint};
pub use http::{AccessCheck, Token, listen_address, url_of};
pub use resolver::PathAlias;
pub use shell::{SHELL_THREAD, Script, ScriptOutput, Shell, run_shell_worker, set_shell_worker};
pub use tool_result::ToolResult;
pub use toolbox::{Profile, ToolCall, Toolbox};
pub use tools::run::{Background, RunOutcome, RunRequest, Runner, variables_for_run};

/// A future whose type is erased.
///
/// The body of an `async fn` is compiled in each crate that polls it, with everything that it
/// awaits. The public entry points therefore delegate to a non-generic function that returns this
/// type, so that rmcp, the tools and the shell are compiled once, in this crate.
type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
