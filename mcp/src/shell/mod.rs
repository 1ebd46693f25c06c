//! The built-in shell: bashkit, over a rehearsal that lands when the script has ended.

mod archives;
mod commands;
mod files;
mod names;
mod stage;

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use bashkit::{Bash, ExecOptions, ExecResult, ExecutionLimits, SessionLimits, ShellState};
use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Result, Workspace, caller, with_caller};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use self::{files::Files, stage::Stage};
use crate::{Window, answer::invalid, places::Places, report};

/// The name of the threads that run scripts. A panic on one ends only its script.
pub const SHELL_THREAD: &str = "sandfs-shell";
/// The interpreter recurses, and its frames are large.
const STACK: usize = 64 << 20;
/// The largest file that a script can read or write, and the most output.
const MAX_FILE: u64 = 64 << 20;
/// Commands of the library that need a network, a terminal or a feature that is off.
const LEFT_OUT: [&str; 9] = ["curl", "wget", "http", "ssh", "scp", "sftp", "git", "vi", "nano"];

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
        let (text, args, stdin) = Default::default();
        Self { text, args, stdin, time_limit: Duration::from_secs(30) }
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
#[derive(Default)]
pub struct Shell {
    places: Places,
    read_only: bool,
    state: Option<ShellState>,
}

fn limits(time: Duration) -> ExecutionLimits {
    let file = MAX_FILE as usize;
    ExecutionLimits {
        // Time bounds the work.
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: 4 * MAX_FILE,
        max_parser_operations: 10_000_000,
        timeout: time,
        max_stdout_bytes: file,
        max_stderr_bytes: file,
        ..ExecutionLimits::cli()
    }
}

fn timed_out(limit: Duration) -> Error {
    let message = format!("the script ran for over {} s; give it less to do", limit.as_secs_f32());
    Error::new(ErrorKind::TimedOut, message)
}

fn failure(error: bashkit::Error, limit: Duration) -> Error {
    match error {
        bashkit::Error::ResourceLimit(bashkit::LimitExceeded::Timeout(_)) => timed_out(limit),
        bashkit::Error::ResourceLimit(_) => Error::new(ErrorKind::TooLarge, error.to_string()),
        _ => invalid(error.to_string()),
    }
}

type Ended = (ExecResult, ShellState, bool);

impl Shell {
    pub(crate) fn with(places: Places, read_only: bool) -> Self {
        Self { places, read_only, state: None }
    }

    /// Names the workspace's mounts, whose paths it then understands.
    pub fn set_windows(&mut self, windows: Vec<Window>) {
        self.places.windows = windows;
    }

    /// Runs a script. All that it changed shows at once when it ends, whatever its status. If it
    /// passes a limit, or `given_up` ends first, nothing is changed and the result is an error.
    /// A script runs again if someone else has meanwhile changed a file that it replaces.
    pub async fn run(
        &mut self,
        ws: &Workspace,
        script: Script,
        given_up: impl Future<Output = ()>,
    ) -> Result<ScriptOutput> {
        let (began, mut given_up) = (Instant::now(), pin!(given_up));
        loop {
            let stage = Arc::new(Stage::new(ws, self.places.clone(), self.read_only).await?);
            let files = Arc::new(Files::new(stage.clone()).await);
            let ended = tokio::select! {
                ended = self.attempt(&files, &script) => ended,
                () = &mut given_up => Err(Error::new(ErrorKind::Io, "the script was cancelled")),
            };
            let error = match stage.finish(ended).await {
                Ok((result, state, has_exited)) => {
                    let mut stderr = result.stderr.into_bytes();
                    stderr.extend(files.farewell().await.bytes());
                    let dir = self.state.insert(state).cwd.to_string_lossy().into_owned();
                    let (stdout, stderr) = (result.stdout.into_bytes().into(), stderr.into());
                    return Ok(ScriptOutput {
                        status: result.exit_code,
                        stdout,
                        stderr,
                        dir,
                        has_exited,
                    });
                }
                Err(error) => error,
            };
            if stage.has_landed() {
                return Err(
                    error.advised("what it changed after its last snapshot or restore was dropped")
                );
            }
            if error.kind() != ErrorKind::GuardFailed || began.elapsed() > script.time_limit {
                return Err(error.advised("nothing was changed"));
            }
        }
    }

    async fn attempt(&self, files: &Arc<Files>, script: &Script) -> Result<Ended> {
        let (home, limit) =
            (self.places.outward(&sandfs_core::WorkspacePath::root()), script.time_limit);
        let home = String::from_utf8_lossy(home.as_bytes()).into_owned();
        let has_exited = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let (exits, stage) = (has_exited.clone(), files.stage.clone());
        stage.note_input(None, script.text.as_bytes());
        stage.note_input(None, &script.stdin);
        let builder = Bash::builder()
            .fs(files.clone())
            .rootfs(false)
            .hostname("sandfs")
            .env("HOME", &home)
            .cwd(&home)
            .limits(limits(limit))
            .session_limits(SessionLimits::unlimited())
            .builtin_filter(|name| !LEFT_OUT.contains(&name))
            .before_tool(Box::new(move |event| {
                stage.note_command(&event.name);
                bashkit::hooks::HookAction::Continue(event)
            }))
            .on_exit(Box::new(move |event| {
                exits.store(true, Relaxed);
                bashkit::hooks::HookAction::Continue(event)
            }));
        let mut bash = commands::add(builder, files).build();
        self.state.iter().for_each(|state| bash.restore_shell_state(state));
        let _cancel = Cancel(bash.cancellation_token());
        let mut options = ExecOptions::new().positional(script.args.clone());
        // With any input, however empty, rg would search that and not the files.
        if !script.stdin.is_empty() {
            options = options.stdin(script.stdin.to_vec());
        }
        let (text, (mut done, ended)) = (script.text.clone(), oneshot::channel());
        let work = with_caller(caller(), async move {
            let outcome = tokio::select! {
                outcome = bash.exec_with_options(&text, options) => outcome,
                () = done.closed() => return,
            };
            let outcome = outcome.or_else(|error| match error {
                bashkit::Error::Parse { .. } => Ok(ExecResult::err(format!("bash: {error}\n"), 2)),
                error => Err(error),
            });
            let _ = done.send(outcome.map(|result| (result, bash.shell_state())));
        });
        let (work, runtime) = (Box::pin(work), tokio::runtime::Handle::current());
        let thread = std::thread::Builder::new().name(SHELL_THREAD.into()).stack_size(STACK);
        thread.spawn(move || runtime.block_on(work)).map_err(|cause| {
            Error::new(ErrorKind::Busy, format!("cannot start a thread for the script: {cause}"))
        })?;
        // A command that never pauses is not stopped by the interpreter's own limit.
        let ended = tokio::time::timeout(limit, ended).await.map_err(|_| timed_out(limit))?;
        let ended =
            ended.map_err(|_| Error::new(ErrorKind::Io, "the shell failed on this script"))?;
        let (result, state) = ended.map_err(|error| failure(error, limit))?;
        if result.stdout_truncated || result.stderr_truncated {
            let message = format!("the script printed over {}; narrow it", report::size(MAX_FILE));
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok((result, state, has_exited.load(Relaxed)))
    }
}

/// Stops an interpreter that nobody waits for.
struct Cancel(Arc<std::sync::atomic::AtomicBool>);

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
