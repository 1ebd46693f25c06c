//! The built-in shell.
//!
//! A script runs in a [`worker`] process, so that no script can crash or slow the process that has
//! the workspace. That process is the [`host`]: it carries out the worker's file operations on a
//! private copy of the workspace, and commits them when the script has ended.

mod commands;
mod escape;
mod host;
mod protocol;
mod worker;

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use regex::Regex;
use sandfs_core::{Error, ErrorKind, Result, Workspace, WorkspacePath};
use serde::{Deserialize, Serialize};

use self::{
    host::Stage,
    protocol::{SavedState, Start},
};
pub use self::{host::set_shell_worker, worker::run_shell_worker};
use crate::{PathAlias, places::Places, report};

/// The name of the threads that serve scripts. A panic on one ends only its script.
pub const SHELL_THREAD: &str = "sandfs-shell";
/// The largest file that a script can read or write, and the most output.
const MAX_FILE: u64 = 64 << 20;
/// The most memory that a worker process may use.
const MAX_MEMORY: u64 = 2 << 30;

/// What to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// In bash's language.
    pub text: String,
    /// `$1` and so on.
    pub args: Vec<String>,
    /// What it can read.
    pub stdin: Bytes,
    /// 30 seconds by default.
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
    /// Whether `text` can be run, or is wrong, and does not just wait for more lines.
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
    /// Its exit status.
    pub status: i32,
    /// What it printed.
    pub stdout: Bytes,
    /// Its complaints.
    pub stderr: Bytes,
    /// The folder that it ended in.
    pub dir: String,
    /// Whether it ended by `exit`.
    pub has_exited: bool,
}

/// Runs scripts in turn. Each starts with the variables and the folder that the last one left.
///
/// Scripts run in a process of their own once [`set_shell_worker`] has been called. Until then
/// they run on a thread, where nothing limits their memory or stack.
#[derive(Default)]
pub struct Shell {
    places: Places,
    read_only: bool,
    state: Option<SavedState>,
}

/// Compiles a pattern that is written in the source.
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
    pub(crate) fn with(places: Places, read_only: bool) -> Self {
        Self { places, read_only, state: None }
    }

    /// Names the workspace's mounts, whose paths it then understands.
    pub fn set_windows(&mut self, windows: Vec<PathAlias>) {
        self.places.windows = windows;
    }

    /// Runs a script. All that it changed shows at once when it ends, whatever its status. If it
    /// passes a limit, uses something that the shell does not support, or `given_up` ends first,
    /// nothing is changed and the result is an error.
    /// A script runs again if someone else has meanwhile changed a file that it replaces.
    pub async fn run(
        &mut self,
        ws: &Workspace,
        script: Script,
        given_up: impl Future<Output = ()>,
    ) -> Result<ScriptOutput> {
        let began = Instant::now();
        let mut given_up = pin!(given_up);
        let home = self.places.outward(&WorkspacePath::root());
        let home = escape::escape(home.as_bytes()).into_owned();
        let limit = script.time_limit;
        loop {
            let stage = Arc::new(Stage::new(ws, self.places.clone(), self.read_only).await?);
            let start =
                Start { script: script.clone(), home: home.clone(), state: self.state.clone() };
            let ended = tokio::select! {
                ended = host::run(stage.clone(), start) => ended,
                () = tokio::time::sleep(limit) => Err(timed_out(limit)),
                () = &mut given_up => Err(Error::new(ErrorKind::Io, "the script was cancelled")),
            };
            let error = match stage.finish(ended).await {
                Ok((output, state)) => {
                    self.state = state;
                    return Ok(output);
                }
                Err(error) => error,
            };
            if stage.has_committed() {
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
