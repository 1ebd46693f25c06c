//! File tools for a model, and a shell that needs no mount, over a sandfs workspace.
//!
//! A [`Toolbox`] carries out calls where the workspace is. An [`Endpoint`] speaks MCP to a client,
//! over a byte stream or HTTP, and hands each call to a [`Backend`], which may be in another process.

mod answer;
mod deprecated;
mod endpoint;
mod http;
mod places;
pub mod report;
mod shell;
mod text;
mod toolbox;
mod tools;

pub use answer::ToolResult;
pub use deprecated::*;
pub use endpoint::{Backend, Endpoint};
pub use http::{Token, listen_address, url_of};
pub use places::PathAlias;
pub use shell::{SHELL_THREAD, Script, ScriptOutput, Shell, run_shell_worker, set_shell_worker};
pub use toolbox::{Profile, ToolCall, Toolbox};
pub use tools::run::{Background, RunOutcome, RunRequest, Runner, variables_for_run};
