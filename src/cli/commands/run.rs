//! `sandfs run` and `sandfs enter`

use std::{ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use sandfs_core::{Actor, Door, WorkspacePath};
use sandfs_sources::Environment;

use crate::{
    cli::{Context, context::client_name, flags::NamingFlags, output, report},
    daemon::{
        Pool, program,
        request::{Delete, DeleteLater},
        run::{Bounds, Ending, Job, Outcome, Via, execute, keeper::end_like},
    },
};

const AFTER_HELP: &str = "\
On Linux the workspace appears at its source folder's own path, the rest of the machine is read-only,
and /tmp and caches are thrown away. That contains accidents, and not hostile code.
The exit status is the command's, and 124 if its time ran out.";
/// The most refusals that are named.
const MAX_NAMED: usize = 10;

#[derive(clap::Args)]
struct Flags {
    /// A workspace, or a source
    #[arg(value_name = "SOURCE|WS")]
    subject: OsString,
    /// Throw the command's changes away
    #[arg(long)]
    ephemeral: bool,
    /// How to show it the workspace [default: the first that works]
    #[arg(long, value_enum, value_name = "WAY")]
    via: Option<Via>,
    /// Show the workspace at this path, in place of its source folder's
    #[arg(long, value_name = "PATH")]
    at: Option<PathBuf>,
    /// Let it write to this file or folder of the machine
    #[arg(long, value_name = "PATH")]
    bind: Vec<PathBuf>,
    /// Leave it only a loopback network of its own
    #[arg(long)]
    no_network: bool,
    /// Have it take itself for root, with no more rights on the machine
    #[arg(long)]
    as_root: bool,
    /// End it after so many seconds, or after a time such as 5m
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    timeout: Option<Duration>,
    /// Start in this directory of the workspace [default: its root]
    #[arg(long, value_name = "PATH")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    naming: NamingFlags,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct EnterArgs {
    #[command(flatten)]
    flags: Flags,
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
        self.flags.run(cx, self.command)
    }
}

impl EnterArgs {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        let (variable, plain) =
            if cfg!(windows) { ("COMSPEC", "cmd") } else { ("SHELL", "/bin/sh") };
        let shell = self.shell.or(std::env::var_os(variable)).filter(|it| !it.is_empty());
        self.flags.run(cx, vec![shell.unwrap_or(plain.into())])
    }
}

/// Tells what became of the changes, and returns whether all were kept.
fn tell(name: &str, Outcome { ending, returned, notes, .. }: &Outcome) -> bool {
    let say = |text: &dyn std::fmt::Display| output::note(format_args!("sandfs: {text}"));
    notes.iter().for_each(|note| say(note));
    if *ending == Ending::TimedOut {
        say(&"the command's time ran out");
    }
    returned.refused.iter().take(MAX_NAMED).for_each(|why| say(&format_args!("not kept: {why}")));
    if returned.refused.len() > MAX_NAMED {
        say(&format_args!("nor were {} more changes", returned.refused.len() - MAX_NAMED));
    }
    for conflict in &returned.conflicts {
        say(&format_args!("conflict: {}: {conflict}", output::relative(&conflict.path)));
    }
    if !returned.conflicts.is_empty() {
        say(&report::how_to_resolve(name, &returned.conflicts));
    }
    returned.refused.is_empty()
}

impl Flags {
    fn run(self, cx: &mut Context, command: Vec<OsString>) -> Result<ExitCode> {
        let absolute = |path: &PathBuf| std::path::absolute(path).map(OsString::from);
        let bounds = Bounds {
            at: self.at.as_ref().map(absolute).transpose()?,
            binds: self.bind.iter().map(absolute).collect::<Result<_, _>>()?,
            no_network: self.no_network,
            as_root: self.as_root,
        };
        let cwd = self.cwd.as_deref().map(WorkspacePath::from_host).transpose()?;
        let subject = cx.subject(&self.subject)?;
        let mut name = self.naming.name(&subject, None)?;
        let is_passing = self.ephemeral && self.naming.is_nameless(&subject);
        if is_passing {
            name = format!("{name}+{:08x}", fastrand::u32(..));
            cx.ask(DeleteLater { name: name.clone() })?;
        }
        self.naming.provide(cx, subject, &name)?;
        let environment =
            std::env::vars_os().chain([("SANDFS_WORKSPACE".into(), (&name).into())]).collect();
        let job = Job {
            command,
            environment: Some(environment),
            cwd,
            via: self.via,
            is_ephemeral: self.ephemeral,
            time_limit: self.timeout,
            bounds,
            ..Job::default()
        };
        let actor =
            Actor { door: Door::Command, client: client_name().unwrap_or("run".into()).into() };
        let pool = Pool::new(cx.home()?, program(), actor, Environment::current());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let outcome = execute(pool.home(), &(&pool, &*name), &job).await;
            if is_passing {
                pool.ask(Delete { name: name.clone(), force: true }).await?;
            }
            outcome
        })?;
        let is_whole = tell(&name, &outcome);
        end_like(outcome.ending);
        Ok(ExitCode::from(match outcome.ending.status() as u8 {
            0 if !is_whole => 1,
            0 if !outcome.returned.conflicts.is_empty() => 3,
            status => status,
        }))
    }
}
