//! Sets up bashkit, which interprets bash's language, and runs a script in it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bashkit::{
    Bash, BashBuilder, Builtin, BuiltinContext, CommandResolver, ExecOptions, ExecResult,
    ExecutionLimits, LimitExceeded, MemoryLimits, SessionLimits, hooks::HookAction,
};
use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Result};

use super::{
    Client,
    interpreter_fs::{Content, InterpreterFs},
    syntax::analyze,
};
use crate::{
    shell::{
        MAX_FILE, ScriptOutput, commands,
        escape::{escape, unescape},
        output_too_large,
        protocol::{SavedState, Start},
        timed_out,
    },
    tool_result::invalid,
};

/// Stands for no limit, and leaves room for the interpreter's own arithmetic.
const UNLIMITED: usize = usize::MAX / 16;

/// Returns bashkit's limits, lifted as far as possible, because at several of them it drops data
/// without an error. The limits on the worker's time and memory bound the work instead.
fn limits() -> ExecutionLimits {
    ExecutionLimits {
        parser_timeout: ExecutionLimits::cli().timeout,
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: u64::MAX,
        max_input_bytes: UNLIMITED,
        max_parser_operations: UNLIMITED,
        max_stdout_bytes: UNLIMITED,
        max_stderr_bytes: UNLIMITED,
        max_word_split_fields: UNLIMITED,
        max_word_split_bytes: UNLIMITED,
        ..ExecutionLimits::cli()
    }
}

/// Returns a builder for an interpreter without the shell's own commands, and with no time limit of
/// its own.
pub(in crate::shell) fn builder(fs: InterpreterFs) -> BashBuilder {
    let memory = MemoryLimits {
        max_variable_count: UNLIMITED,
        max_total_variable_bytes: UNLIMITED,
        max_array_entries: UNLIMITED,
        max_function_count: UNLIMITED,
        max_function_body_bytes: UNLIMITED,
    };
    Bash::builder()
        .fs(Arc::new(fs))
        .rootfs(false)
        .concurrent_jobs(false)
        .command_resolver(Arc::new(NotFound(String::new())))
        .hostname("sandfs")
        .limits(limits())
        .memory_limits(memory)
        .session_limits(SessionLimits::unlimited())
}

/// Stands in for every command that the shell does not have.
struct NotFound(String);

impl CommandResolver for NotFound {
    fn resolve(&self, name: &str) -> Option<Arc<dyn Builtin>> {
        Some(Arc::new(Self(name.into())))
    }
}

#[async_trait]
impl Builtin for NotFound {
    async fn execute(&self, _: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let advice = format!("\"help\" lists this shell's commands, and {}", commands::USE_RUN);
        Ok(ExecResult::err(format!("bash: {}: command not found; {advice}\n", self.0), 127))
    }
}

fn failure(error: bashkit::Error, time_limit: Duration) -> Error {
    match error {
        bashkit::Error::ResourceLimit(LimitExceeded::Timeout(_)) => timed_out(time_limit),
        bashkit::Error::ResourceLimit(_) => Error::new(ErrorKind::TooLarge, error.to_string()),
        _ => invalid(error.to_string()),
    }
}

fn output(stream: &[u8]) -> Result<Bytes> {
    let bytes = unescape(stream).into_owned();
    if bytes.len() as u64 > MAX_FILE {
        return Err(output_too_large());
    }
    Ok(bytes.into())
}

pub(super) async fn run(
    client: &Arc<Client>,
    Start { script, home, state }: Start,
) -> Result<(ScriptOutput, Option<SavedState>)> {
    let text = escape(script.text.as_bytes());
    let needs = analyze(&text).map_err(commands::refusal)?;

    let has_exited = Arc::new(AtomicBool::new(false));
    let note_exit = has_exited.clone();
    let fs = InterpreterFs {
        client: client.clone(),
        content: Content::Escaped,
        substitutions: [].into(),
        refuses_linked_dirs: needs.writes_upwards,
    };
    let builder = builder(fs)
        .limits(ExecutionLimits { timeout: script.time_limit, ..limits() })
        .concurrent_jobs(needs.streams)
        .env("HOME", &home)
        .cwd(&home)
        .on_exit(Box::new(move |event| {
            note_exit.store(true, Relaxed);
            HookAction::Continue(event)
        }));
    let mut bash = commands::register(builder, client, None).build();
    if let Some(state) = state {
        let state = serde_json::from_str(&state).map_err(|cause| invalid(cause.to_string()))?;
        bash.restore_shell_state(&state);
    }

    let args = script.args.iter().map(|arg| escape(arg.as_bytes()).into_owned());
    let mut options = ExecOptions::new().positional(args);
    // With any input, however empty, rg would search that and not the files.
    if !script.stdin.is_empty() {
        options = options.stdin(escape(&script.stdin).into_owned());
    }
    let result = match bash.exec_with_options(&text, options).await {
        Ok(result) => result,
        Err(error @ bashkit::Error::Parse { .. }) => ExecResult::err(format!("bash: {error}\n"), 2),
        Err(error) => return Err(failure(error, script.time_limit)),
    };
    let state = bash.shell_state();
    let output = ScriptOutput {
        status: result.exit_code,
        stdout: output(result.stdout.as_bytes())?,
        stderr: output(result.stderr.as_bytes())?,
        dir: state.cwd.to_string_lossy().into_owned(),
        has_exited: has_exited.load(Relaxed),
    };
    Ok((output, serde_json::to_string(&state).ok()))
}
