//! The built-in shell.
//!
//! A script runs in a [`worker`] process, so that no script can crash or slow the process that has
//! the workspace. That process is the shell's [`host`]: it carries out the worker's file operations
//! in a transaction, and commits them when the script has ended.

mod commands;
mod escape;
mod host;
mod protocol;
mod worker;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use regex::Regex;
use sandfs_core::{Error, ErrorKind, Result, Workspace, WorkspacePath};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use self::{
    host::ScriptTransaction,
    protocol::{SavedState, Start},
};
pub use self::{host::set_shell_worker, worker::run_shell_worker};
use crate::{BoxFuture, PathAlias, report, resolver::PathResolver};

/// The name of the threads that serve scripts. A panic on one ends only its script.
pub const SHELL_THREAD: &str = "sandfs-shell";
/// The largest file that a script can read or write, and the most output.
const MAX_FILE: u64 = 64 << 20;
/// The most memory that a worker process may use.
const MAX_MEMORY: u64 = 2 << 30;

/// A script to run, with its arguments, its input and its time limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The source text, in bash's language.
    pub text: String,
    /// The positional parameters, from `$1` on.
    pub args: Vec<String>,
    /// The script's standard input.
    pub stdin: Bytes,
    /// How long the script may run. The default is 30 seconds.
    pub time_limit: Duration,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            text: String::new(),
            args: Vec::new(),
            stdin: Bytes::new(),
            time_limit: Duration::from_secs(30),
        }
    }
}

impl Script {
    /// Returns whether `text` is complete, as opposed to waiting for more lines. Text with any
    /// other syntax error counts as complete.
    pub fn is_whole(text: &str) -> bool {
        let problem = bashkit::parser::Parser::new(text).parse().err().map(|it| it.to_string());
        let is_open = |problem: String| {
            ["unexpected end", "unexpected EOF", "unterminated", "expected '"]
                .iter()
                .any(|it| problem.contains(it))
        };
        let heredoc =
            text.lines().find_map(|line| line.split_once("<<").filter(|it| !it.1.starts_with('<')));
        let end =
            heredoc.and_then(|it| it.1.trim_start_matches(['-', ' ']).split_whitespace().next());
        let end = end
            .map(|word| word.trim_matches(['\'', '"']))
            .filter(|it| it.starts_with(char::is_alphabetic));
        !text.ends_with("\\\n")
            && !problem.is_some_and(is_open)
            && end.is_none_or(|end| text.lines().any(|line| line.trim() == end))
    }
}

/// How a script ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScriptOutput {
    /// The exit status.
    pub status: i32,
    /// The script's standard output.
    pub stdout: Bytes,
    /// The script's standard error.
    pub stderr: Bytes,
    /// The working directory at the end of the script.
    pub dir: String,
    /// Whether the script ended by `exit`.
    pub has_exited: bool,
}

/// Runs scripts one after another. Each starts with the variables and the working directory that
/// the previous one left.
///
/// Scripts run in a process of their own once [`set_shell_worker`] has been called. Until then they
/// run on a thread, where nothing limits their memory or stack.
#[derive(Default)]
pub struct Shell {
    resolver: PathResolver,
    read_only: bool,
    state: Option<SavedState>,
}

/// Compiles a regular expression that is a constant of this crate.
fn constant_regex(pattern: &'static str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn timed_out(limit: Duration) -> Error {
    let message = format!("the script ran for over {} s; give it less to do", limit.as_secs_f32());
    Error::new(ErrorKind::TimedOut, message)
}

fn file_too_large(name: &str) -> Error {
    let most = report::size(MAX_FILE);
    let message =
        format!("{name}: the shell takes files of up to {most}; the tools read and grep take any");
    Error::new(ErrorKind::TooLarge, message)
}

fn output_too_large() -> Error {
    let message = format!("the script printed over {}; narrow it", report::size(MAX_FILE));
    Error::new(ErrorKind::TooLarge, message)
}

impl Shell {
    pub(crate) fn with(resolver: PathResolver, read_only: bool) -> Self {
        Self { resolver, read_only, state: None }
    }

    /// Sets the workspace's live directories, whose paths scripts can then use.
    pub fn set_path_aliases(&mut self, aliases: Vec<PathAlias>) {
        self.resolver.aliases = aliases;
    }

    /// Runs a script. All its changes become visible at once when it ends, whatever its exit
    /// status.
    ///
    /// If the script exceeds a limit, uses something that the shell does not support, or
    /// `cancelled` completes first, nothing is changed and the result is an error. The script runs
    /// again if someone else has meanwhile changed a file that it replaces.
    pub async fn run(
        &mut self,
        ws: &Workspace,
        script: Script,
        cancelled: impl Future<Output = ()>,
    ) -> Result<ScriptOutput> {
        // `cancelled` need not be `Send`, so it stays here and signals through a channel.
        let (cancel, cancellation) = oneshot::channel();
        let mut work = self.run_boxed(ws, script, cancellation);
        tokio::select! {
            result = &mut work => return result,
            () = cancelled => {}
        }
        let _ = cancel.send(());
        work.await
    }

    fn run_boxed<'a>(
        &'a mut self,
        ws: &'a Workspace,
        script: Script,
        cancellation: oneshot::Receiver<()>,
    ) -> BoxFuture<'a, Result<ScriptOutput>> {
        Box::pin(self.run_with_retries(ws, script, cancellation))
    }

    async fn run_with_retries(
        &mut self,
        ws: &Workspace,
        script: Script,
        mut cancellation: oneshot::Receiver<()>,
    ) -> Result<ScriptOutput> {
        let began = Instant::now();
        let home = self.resolver.with_prefix(&WorkspacePath::root());
        let home = escape::escape(home.as_bytes()).into_owned();
        let limit = script.time_limit;
        loop {
            let transaction =
                Arc::new(ScriptTransaction::new(ws, self.resolver.clone(), self.read_only).await?);
            let start =
                Start { script: script.clone(), home: home.clone(), state: self.state.clone() };
            let ended = tokio::select! {
                ended = host::run(transaction.clone(), start) => ended,
                () = tokio::time::sleep(limit) => Err(timed_out(limit)),
                _ = &mut cancellation => Err(Error::new(ErrorKind::Io, "the script was cancelled")),
            };
            let error = match transaction.finish(ended).await {
                Ok((output, state)) => {
                    self.state = state;
                    return Ok(output);
                }
                Err(error) => error,
            };
            if transaction.has_committed() {
                return Err(error.with_advice(
                    "what it changed after its last snapshot or restore was dropped",
                ));
            }
            if error.kind() != ErrorKind::GuardFailed || began.elapsed() > limit {
                return Err(error.with_advice("nothing was changed"));
            }
        }
    }
}

#[tokio::test]
async fn without_a_worker_command_a_script_runs_on_a_thread() {
    let ws = Workspace::new();
    let mut shell = Shell::default();
    for text in ["x=2; echo 1 > a", "echo $x >> a"] {
        let script = Script { text: text.into(), ..Script::default() };
        shell.run(&ws, script, std::future::pending()).await.unwrap();
    }
    assert_eq!(ws.read("a").await.unwrap(), "1\n2\n");
}
