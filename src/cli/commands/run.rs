//! `sandfs run` and `sandfs enter`

use std::{
    ffi::OsString,
    io::IsTerminal,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use sandfs_core::WorkspacePath;
use serde_json::json;

use super::start::{SandboxFlags, SandboxSession};
use crate::{
    api::{Delete, DeleteLater, Purpose, Termination},
    cli::{Context, context::SourceOrWorkspace, output, report},
    exec::{Job, Outcome, supervisor::exit_like},
    platform::quote_path,
};

const AFTER_HELP: &str = "\
On Linux the workspace appears at its source folder's own path, the rest of the machine is read-only,
and /tmp and the tools' state in your home directory are private. This guards against accidents,
not against hostile code. If the workspace has a started sandbox, the command runs in that one.
The exit status is the command's, or 124 if it timed out.";
/// The most refused changes that are listed one by one.
const MAX_LISTED_REFUSALS: usize = 10;

// The flags that `run` and `enter` share.
#[derive(clap::Args)]
struct RunFlags {
    #[command(flatten)]
    sandbox: SandboxFlags,
    /// Discard the command's changes when it ends
    #[arg(long)]
    ephemeral: bool,
    /// Stop the command after this many seconds, or after a time such as 5m
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    timeout: Option<Duration>,
    /// Start in this directory of the workspace [default: its root]
    #[arg(long, value_name = "PATH")]
    cwd: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    flags: RunFlags,
    /// Run it in the background in a long-lived sandbox, and print its id for "sandfs output" and
    /// "sandfs stop"
    #[arg(long, conflicts_with = "ephemeral")]
    detach: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct EnterArgs {
    #[command(flatten)]
    flags: RunFlags,
    /// The shell [default: $SHELL]
    shell: Option<OsString>,
}

fn time_limit(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|it| !it.is_zero())
        .ok_or("give a time above 0, such as 90 or 5m")
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        self.flags.run(
            cx,
            self.command,
            if self.detach { RunMode::Detached } else { RunMode::Foreground },
        )
    }
}

impl EnterArgs {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        let (variable, plain) =
            if cfg!(windows) { ("COMSPEC", "cmd") } else { ("SHELL", "/bin/sh") };
        let shell = self.shell.or(std::env::var_os(variable)).filter(|it| !it.is_empty());
        let mode =
            if std::io::stdin().is_terminal() { RunMode::Shell } else { RunMode::Foreground };
        self.flags.run(cx, vec![shell.unwrap_or(plain.into())], mode)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum RunMode {
    /// A command that this process waits for.
    Foreground,
    /// A command that keeps running in the background.
    Detached,
    /// A shell that a person types in.
    Shell,
}

/// Makes a shell show the workspace's name in its prompt, even if its start-up files set the
/// prompt.
fn mark_prompt(name: &str, job: &mut Job) {
    let shell =
        job.command.first().and_then(|it| Path::new(it).file_stem()).unwrap_or_default().to_owned();
    let (variable, value) = match shell.to_str().unwrap_or_default() {
        "bash" => (
            "PROMPT_COMMAND",
            r#"[[ $PS1 == "($SANDFS_WORKSPACE) "* ]] || PS1="($SANDFS_WORKSPACE) $PS1""#.into(),
        ),
        "zsh" => ("RPS1", format!("({name})")),
        "cmd" => ("PROMPT", format!("$C{name}$F $P$G")),
        "fish" => {
            let wrap = "functions -c fish_prompt sandfs_prompt; function fish_prompt; \
                        echo -n \"($SANDFS_WORKSPACE) \"; sandfs_prompt; end";
            return job.command.extend(["--init-command".into(), wrap.into()]);
        }
        _ => ("PS1", format!("({name}) $ ")),
    };
    job.environment.get_or_insert_default().push((variable.into(), value.into()));
}

/// Prints a command's notes, its refused changes and its conflicts. Returns whether no change was
/// refused.
fn report_outcome(name: &str, Outcome { ending, returned, notes, .. }: &Outcome) -> bool {
    let say = |text: &dyn std::fmt::Display| output::note(format_args!("sandfs: {text}"));
    for note in notes {
        say(note);
    }
    if *ending == Termination::TimedOut {
        say(&"the command's time ran out");
    }
    for why in returned.refused.iter().take(MAX_LISTED_REFUSALS) {
        say(&format_args!("not kept: {why}"));
    }
    if returned.refused.len() > MAX_LISTED_REFUSALS {
        say(&format_args!(
            "{} more changes were not kept",
            returned.refused.len() - MAX_LISTED_REFUSALS
        ));
    }
    for conflict in &returned.conflicts {
        say(&format_args!("conflict: {}: {conflict}", output::relative(&conflict.path)));
    }
    if !returned.conflicts.is_empty() {
        say(&report::how_to_resolve(name, &returned.conflicts));
    }
    returned.refused.is_empty()
}

impl RunFlags {
    fn run(self, cx: &mut Context, command: Vec<OsString>, mode: RunMode) -> Result<ExitCode> {
        let flags = &self.sandbox;
        let cwd = self.cwd.as_deref().map(WorkspacePath::from_host).transpose()?;
        let operand = cx.source_or_workspace(&flags.operand)?;
        let isolation = flags.isolation()?;
        let mut name = flags.naming.name(&operand, None)?;
        // An ephemeral run on an unnamed source gets a workspace that exists only for this command.
        let is_temporary = self.ephemeral && flags.naming.is_unnamed_source(&operand);
        if is_temporary {
            name = format!("{name}+{:08x}", fastrand::u32(..));
            cx.request(DeleteLater { name: name.clone() })?;
        }
        let is_source = matches!(operand, SourceOrWorkspace::Source(..));
        flags.naming.ensure_workspace(cx, operand, &name)?;
        let mut job = Job {
            command,
            cwd,
            is_ephemeral: self.ephemeral,
            time_limit: self.timeout,
            ..flags.job(&name, isolation)
        };
        if mode == RunMode::Shell {
            mark_prompt(&name, &mut job);
        }
        let session = SandboxSession::new(cx, &name)?;
        if mode == RunMode::Detached {
            let prepared = session.prepare(&job, Purpose::Detached, is_source)?;
            let port = prepared.port();
            let id = session.block_on(prepared.detach(&job))?;
            if cx.json {
                output::json(json!({ "id": id, "workspace": name, "port": port }))?;
            } else {
                output::lines([id])?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        let outcome = session.prepare(&job, Purpose::Command, is_source).and_then(|prepared| {
            if mode == RunMode::Shell {
                let kept = if self.ephemeral {
                    "changes are thrown away"
                } else {
                    "changes stay in the workspace"
                };
                output::note(format_args!(
                    "sandfs: you are in {name}, at {}; {kept}, and \"exit\" leaves",
                    quote_path(prepared.root())
                ));
            }
            Ok(session.block_on(prepared.run(&session.client, &job))?)
        });
        if is_temporary {
            session.block_on(session.client.request(|name| Delete { name, force: true }))?;
        }
        let outcome = outcome?;
        let kept_all = report_outcome(&name, &outcome);
        exit_like(outcome.ending);
        Ok(ExitCode::from(match outcome.ending.status() as u8 {
            0 if !kept_all => 1,
            0 if !outcome.returned.conflicts.is_empty() => 3,
            status => status,
        }))
    }
}
