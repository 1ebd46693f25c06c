//! The client's side of running a command.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, Error, ErrorKind, Result, quote};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::{
    Job, Outcome, Streams,
    config::provide_bind,
    output::Gathered,
    records::Report,
    supervisor,
    supervisor::{PLAN, Plan, REPORT},
};
use crate::{
    api::{
        EndRun, Isolation, Purpose, ReadySandbox, SandboxOptions, Start, Termination, Unsupported,
        Via,
    },
    platform::{
        Home, cannot, program,
        run_folder::{Claim, RunFolder},
        system,
    },
};

/// Whoever has the workspace.
#[async_trait]
pub trait SandboxHost: Sync {
    /// Carries out [`BeginRun`](crate::api::BeginRun).
    async fn begin(&self, terms: SandboxOptions) -> Result<Result<ReadySandbox, Unsupported>>;
    /// Carries out the request.
    async fn end(&self, request: EndRun) -> Result<CheckoutResult>;
}

/// What keeps a command from writing to the rest of the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Confinement {
    Namespaces,
    /// Landlock on Linux, and `sandbox-exec` on macOS.
    Rules,
    /// The command is not confined. The string says why.
    None(String),
}

/// A command's words, as the log and `ps` show them.
fn command_line(job: &Job) -> String {
    let written = |word: &OsString| match quote(word.as_encoded_bytes()) {
        text if text.contains(' ') && !text.starts_with('"') => format!("'{text}'"),
        text => text.into_owned(),
    };
    let text = Vec::from_iter(job.command.iter().map(written)).join(" ");
    text[..text.floor_char_boundary(196)].into()
}

fn check(job: &Job) -> Result<()> {
    let invalid = |message: String| Err(Error::new(ErrorKind::Invalid, message));
    if job.command.first().is_none_or(|program| program.is_empty()) {
        return invalid("give a command to run".into());
    }
    if job.command.iter().any(|word| word.as_encoded_bytes().contains(&0)) {
        return invalid("a command cannot have a NUL in it".into());
    }
    // Windows has variables whose names begin with `=`, such as `=C:`.
    let is_bad = |name: &[u8]| name.is_empty() || name[1..].contains(&b'=');
    match job.environment.iter().flatten().find(|it| is_bad(it.0.as_encoded_bytes())) {
        Some((name, _)) => {
            invalid(format!("no variable can be named '{}'", quote(name.as_encoded_bytes())))
        }
        None => Ok(()),
    }
}

/// A place in a sandbox for one command. Dropping it kills the command, and if no other uses the
/// sandbox throws away the changes that the workspace does not have yet.
pub struct Prepared {
    claim: Claim,
    plan: Plan,
    /// What its user should know. These are not printed.
    pub notes: Vec<String>,
}

/// Finds or makes a sandbox for `job`. If nothing can confine the command, that is the first of the
/// notes, and is printed on stderr now.
pub async fn prepare(
    home: &Home,
    venue: &impl SandboxHost,
    job: &Job,
    start: Start,
) -> Result<Prepared> {
    let purpose = start.purpose;
    if matches!(purpose, Purpose::Command | Purpose::Detached) {
        check(job)?;
    }
    let mut bounds = job.bounds.clone();
    bounds.binds.extend(job.saved_binds()?);
    bounds.binds.iter().try_for_each(|path| provide_bind(path.as_ref()))?;
    let claim = RunFolder::make(home).map_err(cannot("make a folder for the command"))?;
    let terms = SandboxOptions {
        id: claim.folder.id(),
        command: command_line(job),
        start,
        via: job.via,
        is_ephemeral: job.is_ephemeral,
        limits: job.limits.clone(),
        bounds,
        has_own_bounds: job.bounds != Isolation::default(),
        user: job.user_dirs(),
        namespaces: system::namespaces(),
    };
    let mut stage = venue.begin(terms).await?.map_err(|Unsupported(why)| {
        let advice =
            if job.via.is_some() { "let sandfs choose the way" } else { "mount the workspace" };
        Error::new(ErrorKind::Invalid, format!("cannot run the command: {why}; {advice}"))
    })?;
    let mut notes = std::mem::take(&mut stage.notes);
    let plan = Plan::new(home, &claim.folder, job, stage, purpose == Purpose::Detached);
    if let Confinement::None(why) = &plan.confinement {
        let warning = format!("the command is not kept from the rest of the machine: {why}");
        let _ = writeln!(io::stderr(), "sandfs: warning: {warning}");
        notes.insert(0, warning);
    }
    Ok(Prepared { claim, plan, notes })
}

impl Prepared {
    /// The command's id.
    pub fn id(&self) -> String {
        self.claim.folder.id()
    }

    /// The sandbox's id.
    pub fn sandbox(&self) -> String {
        RunFolder(self.plan.stage.folder.to_path_buf()).id()
    }

    /// Where programs find the workspace.
    pub fn root(&self) -> &Path {
        &self.plan.stage.root
    }

    /// How they are shown it.
    pub fn via(&self) -> Via {
        self.plan.stage.via
    }

    /// The first of the workspace's ten ports.
    pub fn port(&self) -> Option<u16> {
        self.plan.stage.port
    }

    pub(crate) fn confinement(&self) -> &Confinement {
        &self.plan.confinement
    }

    /// The process to start, for a caller that connects its streams itself. It ends when the job's
    /// command does. Then call [`Self::ending`] and [`Self::finish`].
    pub fn command(&self, job: &Job) -> Result<Command> {
        let mut command = Command::new(program());
        if let Some(environment) = &job.environment {
            command.env_clear().envs(environment.iter().cloned());
        }
        let plan = serde_json::to_string(&self.plan).map_err(cannot("describe the command"))?;
        command.args(["daemon", "supervise", "--"]).args(&job.command).env(PLAN, plan);
        command.current_dir(&self.claim.folder.0);
        Ok(command)
    }

    /// Sends a signal to the command. KILL goes to all that it started too. On Windows any signal
    /// ends it.
    pub fn signal(&self, number: i32) -> Result<()> {
        self.claim.folder.send_signal(number).map_err(cannot("signal the command"))
    }

    /// How the command ended, given how the process of [`Self::command`] did.
    pub fn ending(&self, otherwise: Termination) -> Result<Termination> {
        match self.claim.folder.load(REPORT) {
            Ok(Report::Ended(ending)) => Ok(ending),
            Ok(Report::Failed(error)) => Err(error),
            Err(_) => Ok(otherwise),
        }
    }

    /// Has the workspace take in all that the command wrote, and leaves the sandbox.
    pub async fn finish(mut self, venue: &impl SandboxHost) -> Result<CheckoutResult> {
        self.claim.discards = false;
        venue.end(EndRun { id: self.id() }).await
    }

    /// Starts a [detached](Purpose::Detached) command, and returns its id once it runs.
    pub async fn detach(mut self, job: &Job) -> Result<String> {
        let mut command = self.command(job)?;
        system::detached(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let status = tokio::process::Command::from(command)
            .status()
            .await
            .map_err(cannot("start the command"))?;
        self.ending(Termination::of(status))?;
        self.claim.discards = false;
        Ok(self.id())
    }

    async fn gather(
        &mut self,
        mut command: tokio::process::Command,
        stdin: &[u8],
        limit: usize,
    ) -> io::Result<(ExitStatus, [Vec<u8>; 2])> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (mut stdout, mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let input = child.stdin.take();
        let [mut out, mut err] = <[Gathered; 2]>::default();
        let feed = async { input?.write_all(stdin).await.ok() };
        let streams = async {
            tokio::join!(feed, out.read(&mut stdout, limit), err.read(&mut stderr, limit))
        };
        // What the command left running may keep the pipes open.
        let grace = Duration::from_millis(if self.plan.stage.is_lasting { 100 } else { 2000 });
        let late = async { (child.wait().await, tokio::time::sleep(grace).await) };
        let is_open = tokio::select! { biased; _ = streams => false, _ = late => true };
        if is_open {
            tokio::spawn(async move {
                let mut first = tokio::io::sink();
                let mut second = tokio::io::sink();
                tokio::join!(
                    tokio::io::copy(&mut stdout, &mut first),
                    tokio::io::copy(&mut stderr, &mut second)
                )
            });
        }
        for (name, stream) in
            [("stdout", &out), ("stderr", &err)].into_iter().filter(|it| it.1.dropped > 0)
        {
            self.notes.push(format!(
                "{name} was cut: {} bytes from its middle are left out",
                stream.dropped
            ));
        }
        Ok((child.wait().await?, [out, err].map(Gathered::into_bytes)))
    }

    /// Runs the command to its end, and [finishes](Self::finish).
    pub async fn run(mut self, venue: &impl SandboxHost, job: &Job) -> Result<Outcome> {
        let mut command = tokio::process::Command::from(self.command(job)?);
        let ran = match &job.streams {
            Streams::Gathered { stdin, limit } => self.gather(command, stdin, *limit).await,
            Streams::Shared => {
                async {
                    let relay = supervisor::Relay::begin();
                    let mut child = command.spawn()?;
                    relay.pass_to(child.id().unwrap_or_default());
                    Ok((child.wait().await?, <_>::default()))
                }
                .await
            }
        };
        let (status, output) = ran.map_err(cannot("start the command"))?;
        let ending = self.ending(Termination::of(status));
        let via = self.via();
        let mut notes = std::mem::take(&mut self.notes);
        notes.extend(self.plan.stray_files());
        let returned = self.finish(venue).await;
        Ok(Outcome { ending: ending?, output, via, returned: returned?, notes })
    }
}

/// Runs a command in the venue's workspace, in a sandbox that it has or else in a new one. Dropping
/// the future has the effect of dropping a [`Prepared`].
pub async fn execute(home: &Home, venue: &impl SandboxHost, job: &Job) -> Result<Outcome> {
    prepare(home, venue, job, Start::default()).await?.run(venue, job).await
}
