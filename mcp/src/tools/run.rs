//! The tool `run`.

use std::time::Duration;

use async_trait::async_trait;
use sandfs_core::{Error, ErrorKind, Result, Returned, Workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::{Context, shell};
use crate::{Answer, Profile, answer::invalid};

const DEFAULT_SECONDS: f64 = 120.0;
/// The most refusals and conflicts that an answer names.
const MAX_NAMED: usize = 10;

/// Starts real programs in a workspace, which only the crate above can.
#[async_trait]
pub trait Runner: Sync {
    /// Dropping the future ends the program.
    async fn run(&self, workspace: &Workspace, launch: Launch<'_>) -> Result<Ran>;
}

/// This process's variables, without the token that lets a client in.
pub fn variables_for_run() -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| name != "SANDFS_MCP_TOKEN").collect()
}

/// A program to run.
pub struct Launch<'a> {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How long it may take.
    pub time_limit: Duration,
    /// Whom it is for.
    pub profile: &'a Profile,
}

/// How a program ended.
pub struct Ran {
    /// As a shell gives it.
    pub status: i32,
    /// Whether its time limit ended it.
    pub timed_out: bool,
    /// Its stdout and stderr.
    pub output: [Vec<u8>; 2],
    /// What became of its changes.
    pub returned: Returned,
    /// What else there is to say.
    pub notes: Vec<String>,
}

/// Run a real program in the sandbox, such as a build or the tests. It starts at the root, gets no
/// input, and nothing that it starts outlives it. What it writes there is one undo step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// A command line for the system's shell.
    #[schemars(with = "String")]
    #[serde(deserialize_with = "words")]
    command: Vec<String>,
    /// Seconds; 120 by default.
    timeout: Option<f64>,
}

/// Also takes a list of words, as models often give.
fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let shell = if cfg!(windows) { ["cmd", "/C"] } else { ["/bin/sh", "-c"] };
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(line) => {
            Ok(shell.into_iter().map(String::from).chain([line]).collect())
        }
        other => serde_json::from_value(other)
            .map_err(|_| serde::de::Error::custom("expected a command line")),
    }
}

impl Run {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<Answer> {
        let seconds = self.timeout.unwrap_or(DEFAULT_SECONDS);
        let time_limit = Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
        let time_limit =
            time_limit.ok_or_else(|| invalid("timeout is a number of seconds above 0"))?;
        let launch = Launch { command: self.command, time_limit, profile: cx.profile };
        let Ran { status, timed_out, output: [stdout, stderr], returned, mut notes } = tokio::select! {
            ran = cx.runner.run(&cx.ws, launch) => ran?,
            () = &mut cx.given_up => return Err(Error::new(ErrorKind::TimedOut, "the call was given up")),
        };
        notes.extend(
            timed_out.then(|| format!("it was ended after {seconds} s; give a longer timeout")),
        );
        let refused = returned.refused.iter().map(|why| format!("not kept: {why}"));
        let conflicts = returned.conflicts.iter().map(|it| format!("conflict: {}: {it}", it.path));
        let problems = Vec::from_iter(refused.chain(conflicts));
        notes.extend(problems.iter().take(MAX_NAMED).cloned());
        notes.extend(
            (problems.len() > MAX_NAMED)
                .then(|| format!("and {} more", problems.len() - MAX_NAMED)),
        );
        Ok(shell::answer([&stdout, &stderr], status, json!({ "timed_out": timed_out }), notes))
    }
}
