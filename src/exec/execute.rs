//! The client's side of running a command.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, Error, ErrorKind, Result, boxed, quote};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::{
    Job, Outcome, Streams,
    config::create_bind,
    output::CapturedOutput,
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
        Home, cannot,
        exec_folder::{ExecFolder, OwnerLock},
        program, system,
    },
};

/// The process that has the workspace and makes its sandboxes. That is the daemon or this process.
#[async_trait]
pub trait SandboxHost: Sync {
    /// Carries out [`BeginRun`](crate::api::BeginRun).
    async fn begin(&self, options: SandboxOptions) -> Result<Result<ReadySandbox, Unsupported>>;
    /// Carries out [`EndRun`].
    async fn end(&self, request: EndRun) -> Result<CheckoutResult>;
}

/// What keeps a command from writing to the rest of the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Confinement {
    /// The command joins the sandbox's Linux namespaces.
    Namespaces,
    /// Access rules confine it: Landlock on Linux, and `sandbox-exec` on macOS.
    Rules,
    /// The command is not confined. The string says why.
    None(String),
}

/// Returns a command's words as the audit log and `ps` show them, cut to 196 bytes.
fn command_line(words: &[OsString]) -> String {
    let quoted = |word: &OsString| match quote(word.as_encoded_bytes()) {
        text if text.contains(' ') && !text.starts_with('"') => format!("'{text}'"),
        text => text.into_owned(),
    };
    let text = Vec::from_iter(words.iter().map(quoted)).join(" ");
    text[..text.floor_char_boundary(196)].into()
}

/// Fails if the job's command or environment cannot be passed to a process.
fn validate(job: &Job) -> Result<()> {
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

/// A command that is registered in a sandbox and can be started.
///
/// Dropping it kills the command. If no other command uses the sandbox, that also discards the
/// changes that are not imported yet.
pub struct Prepared {
    owner_lock: OwnerLock,
    plan: Plan,
    /// Messages for the user, which the caller is to show.
    pub notes: Vec<String>,
}

/// Finds or makes a sandbox for `job`. If nothing can confine the command, that is the first of the
/// notes, and is printed on stderr now.
#[boxed]
pub async fn prepare(
    home: &Home,
    host: &dyn SandboxHost,
    job: &Job,
    start: Start,
) -> Result<Prepared> {
    let purpose = start.purpose;
    if matches!(purpose, Purpose::Command | Purpose::Detached | Purpose::FileCall) {
        validate(job)?;
    }
    let mut isolation = job.bounds.clone();
    isolation.binds.extend(job.configured_binds()?);
    isolation.binds.iter().try_for_each(|path| create_bind(path.as_ref()))?;
    let owner_lock = ExecFolder::create(home).map_err(cannot("make a folder for the command"))?;
    let options = SandboxOptions {
        id: owner_lock.folder.id(),
        command: command_line(start.label.as_ref().unwrap_or(&job.command)),
        start,
        via: job.via,
        is_ephemeral: job.is_ephemeral,
        limits: job.limits.clone(),
        isolation,
        has_own_isolation: job.bounds != Isolation::default(),
        user: job.user_dirs(),
        namespaces: system::namespaces(),
    };
    let mut sandbox = host.begin(options).await?.map_err(|Unsupported(why)| {
        let advice =
            if job.via.is_some() { "let sandfs choose the way" } else { "mount the workspace" };
        Error::new(ErrorKind::Invalid, format!("cannot run the command: {why}; {advice}"))
    })?;
    let mut notes = std::mem::take(&mut sandbox.notes);
    let plan = Plan::new(home, &owner_lock.folder, job, sandbox, purpose == Purpose::Detached);
    if let Confinement::None(why) = &plan.confinement {
        let warning = format!("the command is not kept from the rest of the machine: {why}");
        let _ = writeln!(io::stderr(), "sandfs: warning: {warning}");
        notes.insert(0, warning);
    }
    Ok(Prepared { owner_lock, plan, notes })
}

impl Prepared {
    /// Returns the command's id.
    pub fn id(&self) -> String {
        self.owner_lock.folder.id()
    }

    /// Returns the sandbox's id.
    pub fn sandbox(&self) -> String {
        ExecFolder(self.plan.sandbox.folder.to_path_buf()).id()
    }

    /// Returns the path at which programs find the workspace.
    pub fn root(&self) -> &Path {
        &self.plan.sandbox.root
    }

    /// Returns how the sandbox shows the workspace.
    pub fn via(&self) -> Via {
        self.plan.sandbox.via
    }

    /// Returns the first of the workspace's ten ports.
    pub fn port(&self) -> Option<u16> {
        self.plan.sandbox.port
    }

    /// Returns whether anything keeps the command from writing to the rest of the machine.
    pub fn is_confined(&self) -> bool {
        !matches!(self.plan.confinement, Confinement::None(_))
    }

    /// Makes the command start in `dir` as the sandbox's programs see it, in place of the job's
    /// directory. It may lie outside the workspace. A relative path starts at the workspace's root.
    pub fn start_in(&mut self, dir: &Path) {
        self.plan.directory = Some(self.root().join(dir).into());
    }

    pub(crate) fn confinement(&self) -> &Confinement {
        &self.plan.confinement
    }

    /// Returns the supervisor process to start, for a caller that connects the streams itself. That
    /// process ends when the job's command does. Then call [`Self::ending`] and [`Self::finish`].
    pub fn command(&self, job: &Job) -> Result<Command> {
        let mut command = Command::new(program());
        if let Some(environment) = &job.environment {
            command.env_clear().envs(environment.iter().cloned());
        }
        let plan = serde_json::to_string(&self.plan).map_err(cannot("describe the command"))?;
        command.args(["daemon", "supervise", "--"]).args(&job.command).env(PLAN, plan);
        command.current_dir(&self.owner_lock.folder.0);
        Ok(command)
    }

    /// Sends a signal to the command. KILL goes to all that it started too. On Windows any signal
    /// ends it.
    pub fn signal(&self, number: i32) -> Result<()> {
        self.owner_lock.folder.send_signal(number).map_err(cannot("signal the command"))
    }

    /// Returns how the command ended. `otherwise` is how the process of [`Self::command`] ended,
    /// and is returned if that left no report.
    pub fn ending(&self, otherwise: Termination) -> Result<Termination> {
        match self.owner_lock.folder.load(REPORT) {
            Ok(Report::Ended(ending)) => Ok(ending),
            Ok(Report::Failed(error)) => Err(error),
            Err(_) => Ok(otherwise),
        }
    }

    /// Imports all that the command wrote into the workspace, and leaves the sandbox.
    pub async fn finish(mut self, host: &dyn SandboxHost) -> Result<CheckoutResult> {
        self.owner_lock.discards = false;
        host.end(EndRun { id: self.id() }).await
    }

    /// Starts a [detached](Purpose::Detached) command, and returns its id once it runs.
    #[boxed]
    pub async fn detach(mut self, job: &Job) -> Result<String> {
        let mut command = self.command(job)?;
        system::detach_from_terminal(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let status = tokio::process::Command::from(command)
            .status()
            .await
            .map_err(cannot("start the command"))?;
        self.ending(Termination::of(status))?;
        self.owner_lock.discards = false;
        Ok(self.id())
    }

    /// Runs the supervisor with `stdin` as its input, and captures up to `limit` bytes each of
    /// stdout and stderr.
    async fn run_captured(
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
        let [mut out, mut err] = <[CapturedOutput; 2]>::default();
        let feed = async { input?.write_all(stdin).await.ok() };
        let streams = async {
            tokio::join!(feed, out.read(&mut stdout, limit), err.read(&mut stderr, limit))
        };
        // Processes that the command left running may keep the pipes open. Their later output is
        // read and dropped.
        let grace = Duration::from_millis(if self.plan.sandbox.is_lasting { 100 } else { 2000 });
        let exited = async { (child.wait().await, tokio::time::sleep(grace).await) };
        let is_open = tokio::select! { biased; _ = streams => false, _ = exited => true };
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
        Ok((child.wait().await?, [out, err].map(CapturedOutput::into_bytes)))
    }

    /// Runs the command until it ends, and then calls [`Self::finish`].
    #[boxed]
    pub async fn run(mut self, host: &dyn SandboxHost, job: &Job) -> Result<Outcome> {
        let mut command = tokio::process::Command::from(self.command(job)?);
        let outcome = match &job.streams {
            Streams::Gathered { stdin, limit } => self.run_captured(command, stdin, *limit).await,
            Streams::Shared => {
                async {
                    let forwarder = supervisor::SignalForwarder::begin();
                    let mut child = command.spawn()?;
                    forwarder.forward_to(child.id().unwrap_or_default());
                    Ok((child.wait().await?, <_>::default()))
                }
                .await
            }
        };
        let (status, output) = outcome.map_err(cannot("start the command"))?;
        let ending = self.ending(Termination::of(status));
        let via = self.via();
        let mut notes = std::mem::take(&mut self.notes);
        notes.extend(self.plan.stray_files());
        let returned = self.finish(host).await;
        Ok(Outcome { ending: ending?, output, via, returned: returned?, notes })
    }
}

/// Runs a command in the host's workspace, in an existing sandbox that fits or else in a new one.
/// Dropping the future has the effect of dropping a [`Prepared`].
pub async fn execute(home: &Home, host: &impl SandboxHost, job: &Job) -> Result<Outcome> {
    prepare(home, host, job, Start::default()).await?.run(host, job).await
}
