//! The tool `run`.

use std::time::Duration;

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, Error, ErrorKind, Result, Workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::{Context, shell};
use crate::{Profile, ToolResult, tool_result::invalid};

const DEFAULT_LIMIT: Duration = Duration::from_secs(120);
/// How long a background start waits for output, so that an early failure is reported at once.
const FIRST_OUTPUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);
/// The most refusals and conflicts that a result lists.
const MAX_NAMED: usize = 10;

/// Runs real programs in a workspace for the tool `run`. The `sandfs` crate implements it, since
/// this crate has no sandboxes.
#[async_trait]
pub trait Runner: Sync {
    /// Runs a program to its end. Dropping the future ends the program.
    async fn run(&self, workspace: &Workspace, request: RunRequest<'_>) -> Result<RunOutcome>;

    /// Starts a program in the background. Returns its id, and notes for the model.
    async fn start(&self, _: &Workspace, _: RunRequest<'_>) -> Result<(String, Vec<String>)> {
        Err(no_background())
    }

    /// Returns the output of a background program from `offset` on.
    async fn read(
        &self,
        _: &Workspace,
        _: &Profile,
        _id: &str,
        _offset: u64,
    ) -> Result<Background> {
        Err(no_background())
    }

    /// Ends a background program and every process that it started.
    async fn stop(&self, _: &Workspace, _: &Profile, _id: &str) -> Result<()> {
        Err(no_background())
    }
}

fn no_background() -> Error {
    invalid("this server runs nothing in the background")
}

/// A part of a background program's output.
pub struct Background {
    /// The program's stdout and stderr, interleaved.
    pub output: Vec<u8>,
    /// The number of bytes before `output` that were requested but are no longer kept.
    pub skipped: u64,
    /// The offset at which later output begins.
    pub next: u64,
    /// The exit status as a shell reports it, once the program has ended.
    pub status: Option<i32>,
}

/// Returns this process's environment variables, without the server's token.
pub fn variables_for_run() -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| name != "SANDFS_MCP_TOKEN").collect()
}

/// A program to run.
pub struct RunRequest<'a> {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How long the program may run.
    pub time_limit: Duration,
    /// The profile of the agent that runs the program.
    pub profile: &'a Profile,
}

/// How a program ended.
pub struct RunOutcome {
    /// The exit status, as a shell reports it.
    pub status: i32,
    /// Whether the time limit ended the program.
    pub timed_out: bool,
    /// The program's stdout and stderr.
    pub output: [Vec<u8>; 2],
    /// The result of importing the program's changes into the workspace.
    pub returned: CheckoutResult,
    /// Notes for the model.
    pub notes: Vec<String>,
}

/// Run a real program in the sandbox, such as a build or the tests. It starts at the root and gets
/// no input. What it writes there is one undo step. For a server, use background.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// A command line for the system's shell.
    #[schemars(with = "Option<String>")]
    #[serde(default, deserialize_with = "words")]
    command: Option<Vec<String>>,
    /// Seconds; 120 by default. With id, how long to wait for new output.
    timeout: Option<f64>,
    /// Leave it running, and return its id. It can listen on $SANDFS_PORT.
    background: Option<bool>,
    /// In place of command: read this background program's output.
    id: Option<String>,
    /// With id: the next_offset of the last read.
    offset: Option<u64>,
    /// With id: end it.
    stop: Option<bool>,
}

/// Deserializes `command`. Besides a command line it accepts a list of words, which models often
/// give.
fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    let shell = if cfg!(windows) { ["cmd", "/C"] } else { ["/bin/sh", "-c"] };
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(line) => {
            Ok(Some(shell.into_iter().map(String::from).chain([line]).collect()))
        }
        other => serde_json::from_value(other)
            .map_err(|_| serde::de::Error::custom("expected a command line")),
    }
}

/// Reads a background program's output. It waits up to `max_wait` for new output or for the program
/// to end.
async fn read(
    cx: &mut Context<'_>,
    id: &str,
    offset: u64,
    max_wait: Duration,
    mut notes: Vec<String>,
) -> Result<ToolResult> {
    let began = tokio::time::Instant::now();
    let Background { output, skipped, next, status } = loop {
        let found = cx.runner.read(&cx.ws, cx.profile, id, offset).await?;
        if !found.output.is_empty() || found.status.is_some() || began.elapsed() >= max_wait {
            break found;
        }
        tokio::select! {
            () = tokio::time::sleep(POLL) => {}
            () = &mut cx.cancelled => break found,
        }
    };
    if skipped > 0 {
        notes.push(format!("the first {skipped} bytes are no longer kept"));
    }
    match status {
        None => notes.push(format!(
            "{id} is running; read on with id and offset {next}, or end it with stop"
        )),
        Some(0) => notes.push("it has ended".into()),
        Some(_) => {}
    }
    let json = json!({ "id": id, "running": status.is_none(), "next_offset": next });
    Ok(shell::output_result([&output, &[]], status, json, notes))
}

impl Run {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let limit = |seconds| {
            let limit = Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
            limit.ok_or_else(|| invalid("timeout is a number of seconds above 0"))
        };
        let timeout = self.timeout.map(limit).transpose()?;
        let profile = cx.profile;
        let command = match (self.command, self.id) {
            (Some(command), None) if self.stop != Some(true) => command,
            (None, Some(id)) => {
                if self.stop == Some(true) {
                    cx.runner.stop(&cx.ws, profile, &id).await?;
                }
                return read(
                    cx,
                    &id,
                    self.offset.unwrap_or(0),
                    timeout.unwrap_or_default(),
                    Vec::new(),
                )
                .await;
            }
            _ => return Err(invalid("give either a command, or the id of a background program")),
        };
        if self.background == Some(true) {
            let request =
                RunRequest { command, time_limit: timeout.unwrap_or(Duration::MAX), profile };
            let (id, notes) = cx.runner.start(&cx.ws, request).await?;
            return read(cx, &id, 0, FIRST_OUTPUT, notes).await;
        }
        let time_limit = timeout.unwrap_or(DEFAULT_LIMIT);
        let seconds = time_limit.as_secs_f64();
        let request = RunRequest { command, time_limit, profile };
        let outcome = tokio::select! {
            outcome = cx.runner.run(&cx.ws, request) => outcome?,
            () = &mut cx.cancelled => {
                return Err(Error::new(ErrorKind::TimedOut, "the call was cancelled"));
            }
        };
        let RunOutcome { status, timed_out, output: [stdout, stderr], returned, mut notes } =
            outcome;
        if timed_out {
            notes.push(format!("it was ended after {seconds} s; give a longer timeout"));
        }
        let refused = returned.refused.iter().map(|why| format!("not kept: {why}"));
        let conflicts = returned.conflicts.iter().map(|it| format!("conflict: {}: {it}", it.path));
        let problems = Vec::from_iter(refused.chain(conflicts));
        notes.extend(problems.iter().take(MAX_NAMED).cloned());
        if problems.len() > MAX_NAMED {
            notes.push(format!("and {} more", problems.len() - MAX_NAMED));
        }
        Ok(shell::output_result(
            [&stdout, &stderr],
            Some(status),
            json!({ "timed_out": timed_out }),
            notes,
        ))
    }
}
