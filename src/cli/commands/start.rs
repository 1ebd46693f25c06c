//! `sandfs start`, and the flags and the session that it shares with `run`.

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use sandfs_core::{Actor, Interface};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    api::{Isolation, Purpose, Start, Via, WorkspaceRef},
    cli::{
        Context,
        context::{SourceOrWorkspace, client_name},
        flags::NamingFlags,
        output,
        progress::with_progress,
    },
    client::WorkspaceClient,
    exec::{Confinement, Job, Prepared, bind_path},
    platform::quote_path,
};

// Which sandbox a command is for, and what it may reach.
#[derive(clap::Args)]
pub(super) struct SandboxFlags {
    /// A workspace, or a source
    #[arg(value_name = "SOURCE|WS")]
    pub operand: OsString,
    /// How the sandbox gets the workspace's files [default: the first that works]
    #[arg(long, value_enum, value_name = "WAY")]
    via: Option<Via>,
    /// Put the workspace at this path in the sandbox [default: the path of its source folder]
    #[arg(long, value_name = "PATH")]
    at: Option<PathBuf>,
    /// Allow writes to this file or folder outside the workspace. A missing absolute path is
    /// created
    #[arg(long, value_name = "PATH")]
    bind: Vec<PathBuf>,
    /// Block the network, except for a private loopback interface
    #[arg(long)]
    no_network: bool,
    /// Appear as root inside the sandbox, with no extra rights outside it
    #[arg(long)]
    as_root: bool,
    #[command(flatten)]
    pub naming: NamingFlags,
}

impl SandboxFlags {
    pub fn isolation(&self) -> Result<Isolation> {
        Ok(Isolation {
            at: self.at.as_ref().map(std::path::absolute).transpose()?.map(Into::into),
            binds: self.bind.iter().map(|path| bind_path(path)).collect::<Result<_, _>>()?,
            no_network: self.no_network,
            as_root: self.as_root,
        })
    }

    /// Returns a job for the workspace `name`, with no command yet.
    pub fn job(&self, name: &str, isolation: Isolation) -> Job {
        let environment =
            std::env::vars_os().chain([("SANDFS_WORKSPACE".into(), name.into())]).collect();
        Job { environment: Some(environment), via: self.via, bounds: isolation, ..Job::default() }
    }
}

/// The connections and the async runtime for requests about one workspace's sandboxes.
pub(super) struct SandboxSession {
    pub client: WorkspaceClient,
    runtime: Runtime,
}

impl SandboxSession {
    pub fn new(cx: &mut Context, name: &str) -> Result<Self> {
        let actor = Actor {
            door: Interface::Command,
            client: client_name().unwrap_or("run".into()).into(),
        };
        let client = cx.workspace_client(WorkspaceRef::parse(name), actor)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client, runtime })
    }

    pub fn block_on<F: Future>(&self, work: F) -> F::Output {
        self.runtime.block_on(work)
    }

    /// Finds or creates a sandbox, and prints what the user should know before a command starts.
    /// With `refreshes_new_files`, the workspace first picks up the new files of its source folder.
    pub fn prepare(
        &self,
        job: &Job,
        purpose: Purpose,
        refreshes_new_files: bool,
    ) -> Result<Prepared> {
        let home = self.client.home()?;
        let progress_id = fastrand::u64(..);
        let start = Start { purpose, refreshes_new_files, meter: progress_id, ..Start::default() };
        let mut prepared =
            with_progress(home, progress_id, || self.block_on(self.client.prepare(job, start)))?;
        // The warning about an unconfined command is the first note, and has been printed already.
        let printed = usize::from(matches!(prepared.confinement(), Confinement::None(_)));
        for note in prepared.notes.drain(..).skip(printed) {
            output::note(format_args!("sandfs: {note}"));
        }
        Ok(prepared)
    }
}

#[derive(clap::Args)]
#[command(after_help = "The sandbox has its own /tmp. Processes that its commands leave behind \
                  keep running until \"sandfs stop\".")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    flags: SandboxFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let operand = cx.source_or_workspace(&self.flags.operand)?;
        let isolation = self.flags.isolation()?;
        let name = self.flags.naming.name(&operand, None)?;
        let is_source = matches!(operand, SourceOrWorkspace::Source(..));
        self.flags.naming.ensure_workspace(cx, operand, &name)?;
        let started = SandboxSession::new(cx, &name)?.prepare(
            &self.flags.job(&name, isolation),
            Purpose::Start,
            is_source,
        )?;
        if cx.json {
            let mut described =
                json!({ "workspace": name, "via": started.via().name(), "port": started.port() });
            output::set_path(&mut described, "root", started.root().as_os_str().as_encoded_bytes());
            return Ok(output::json(described)?);
        }
        let port =
            started.port().map(|port| format!(", with SANDFS_PORT={port}")).unwrap_or_default();
        Ok(output::lines([format_args!(
            "{name} has a sandbox at {}{port}",
            quote_path(started.root())
        )])?)
    }
}
