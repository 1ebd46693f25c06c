//! The client's side of a run.

use std::{collections::VecDeque, io, process::Stdio, time::Duration};

use async_trait::async_trait;
use sandfs_core::{Error, ErrorKind, Result, Returned, quote};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{
    Ending, Job, Outcome, Stage, Streams, Terms, Unfit, Via,
    folder::RunFolder,
    keeper::{self, PLAN, Plan, REPORT, Report},
};
use crate::daemon::{
    Home, Pool, cannot, program,
    request::{BeginRun, EndRun},
};

/// Whoever has the workspace.
#[async_trait]
pub trait Venue: Sync {
    /// Carries out [`BeginRun`].
    async fn begin(&self, terms: Terms) -> Result<Result<Stage, Unfit>>;
    /// Carries out the request.
    async fn end(&self, request: EndRun) -> Result<Returned>;
}

/// A saved workspace, by its name.
#[async_trait]
impl Venue for (&Pool, &str) {
    async fn begin(&self, terms: Terms) -> Result<Result<Stage, Unfit>> {
        self.0.ask(BeginRun { name: self.1.into(), terms }).await
    }

    async fn end(&self, request: EndRun) -> Result<Returned> {
        match self.0.ask(request.clone()).await {
            // The daemon may have died at it, and the next one goes on from there.
            Err(error) if error.kind() == ErrorKind::Io => self.0.ask(request).await,
            outcome => outcome,
        }
    }
}

/// What the log and `undo` call the run.
fn label(job: &Job) -> String {
    let written = |word: &std::ffi::OsString| match quote(word.as_encoded_bytes()) {
        text if text.contains(' ') && !text.starts_with('"') => format!("'{text}'"),
        text => text.into_owned(),
    };
    let words = Vec::from_iter(job.command.iter().map(written));
    let text = format!("run {}", words.join(" "));
    text[..text.floor_char_boundary(200)].into()
}

#[derive(Default)]
struct Gathered {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

impl Gathered {
    async fn read(&mut self, pipe: Option<impl AsyncRead + Unpin>, limit: usize) {
        let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return };
        while let Ok(len @ 1..) = pipe.read(&mut buffer).await {
            let (first, rest) = buffer[..len].split_at(len.min(limit / 2 - self.start.len()));
            self.start.extend(first);
            self.end.extend(rest);
            self.dropped += self.end.drain(..self.end.len().saturating_sub(limit / 2)).len();
        }
    }

    fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        self.start
    }
}

async fn keep(job: &Job, plan: &Plan) -> io::Result<(Report, [Vec<u8>; 2])> {
    let mut command = tokio::process::Command::new(program());
    if let Some(environment) = &job.environment {
        command.env_clear().envs(environment.iter().cloned());
    }
    command
        .args(["daemon", "keep", "--"])
        .args(&job.command)
        .env(PLAN, serde_json::to_string(plan)?);
    command.current_dir(&*plan.folder);
    let [mut stdout, mut stderr] = <[Gathered; 2]>::default();
    let status = match &job.streams {
        Streams::Shared => {
            let relay = keeper::Relay::begin();
            let mut child = command.spawn()?;
            relay.pass_to(child.id().unwrap_or_default());
            child.wait().await?
        }
        Streams::Gathered { stdin, limit } => {
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?;
            let (input, pipes) = (child.stdin.take(), (child.stdout.take(), child.stderr.take()));
            let feed = async { input?.write_all(stdin).await.ok() };
            let streams = async {
                tokio::join!(feed, stdout.read(pipes.0, *limit), stderr.read(pipes.1, *limit))
            };
            // Where a process can get away from its keeper, it can keep the pipes open too.
            let late =
                async { (child.wait().await, tokio::time::sleep(Duration::from_secs(2)).await) };
            tokio::select! { _ = streams => {}, _ = late => {} }
            child.wait().await?
        }
    };
    let report = RunFolder(plan.folder.to_path_buf())
        .load(REPORT)
        .unwrap_or(Report::Ended(Ending::of(status)));
    Ok((report, [stdout, stderr].map(Gathered::into_bytes)))
}

/// Like [`execute`], in one way alone.
pub(crate) async fn attempt(
    home: &Home,
    venue: &impl Venue,
    job: &Job,
    via: Via,
) -> Result<Result<Outcome, Unfit>> {
    let mut claim = RunFolder::make(home).map_err(cannot("make a folder for the command"))?;
    let (id, limits) = (claim.folder.id(), job.limits.clone());
    let terms =
        Terms { id: id.clone(), label: label(job), via, is_ephemeral: job.is_ephemeral, limits };
    let stage = match venue.begin(terms).await? {
        Ok(stage) => stage,
        Err(unfit) => return Ok(Err(unfit)),
    };
    let (mut plan, mut notes) = (Plan::new(home, &claim.folder, job, stage.clone()), stage.notes);
    let (ending, output) = loop {
        match keep(job, &plan).await.map_err(cannot("start the command"))? {
            (Report::Ended(ending), output) => break (ending, output),
            (Report::Unconfined(why), _) if via == Via::Overlay => return Ok(Err(Unfit(why))),
            (Report::Unconfined(why), _) if !job.bounds.need_confinement() && plan.confines => {
                notes.push(format!("the command was not kept from the rest of the machine: {why}"));
                plan.confines = false;
            }
            (Report::Unconfined(why), _) => {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    format!("cannot keep the command to those bounds: {why}"),
                ));
            }
            (Report::Unfit(why), _) => return Ok(Err(Unfit(why))),
            (Report::Failed(error), _) => return Err(error),
        }
    };
    claim.discards = false;
    let returned = venue.end(EndRun { id }).await?;
    Ok(Ok(Outcome { ending, output, via, returned, notes }))
}

/// Runs a command in the venue's workspace. Dropping the future kills it, and throws away the
/// changes that the workspace does not have yet.
pub async fn execute(home: &Home, venue: &impl Venue, job: &Job) -> Result<Outcome> {
    if job.command.first().is_none_or(|program| program.is_empty()) {
        return Err(Error::new(ErrorKind::Invalid, "give a command to run"));
    }
    if job.command.iter().any(|word| word.as_encoded_bytes().contains(&0)) {
        return Err(Error::new(ErrorKind::Invalid, "a command cannot have a NUL in it"));
    }
    // Windows has some that begin with the sign.
    let is_bad = |name: &[u8]| name.is_empty() || name[1..].contains(&b'=');
    if let Some((name, _)) =
        job.environment.iter().flatten().find(|it| is_bad(it.0.as_encoded_bytes()))
    {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("no variable can be named '{}'", quote(name.as_encoded_bytes())),
        ));
    }
    let mut reasons = Vec::new();
    for via in Via::ALL.into_iter().filter(|via| job.via.is_none_or(|only| only == *via)) {
        match attempt(home, venue, job, via).await? {
            Ok(outcome) => return Ok(outcome),
            Err(Unfit(why)) => reasons.push(format!("not through {}: {why}", via.name())),
        }
    }
    let advice =
        if job.via.is_some() { "let sandfs choose the way" } else { "mount the workspace" };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("cannot run the command: {}; {advice}", reasons.join("; ")),
    ))
}
