//! `sandfs start`, and what it shares with `run`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use sandfs_core::{Actor, Interface};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    api::{Isolation, Purpose, Start, Via, WorkspaceRef},
    cli::{
        Context,
        context::{Subject, client_name},
        flags::NamingFlags,
        meter::with_progress,
        output,
    },
    client::WorkspaceClient,
    exec::{Confinement, Job, Prepared, bind_path},
    platform::shown,
};

// Which sandbox a command is for, and what it may reach.
#[derive(clap::Args)]
pub(super) struct SandboxFlags {
    /// A workspace, or a source
    #[arg(value_name = "SOURCE|WS")]
    pub subject: OsString,
    /// How to show it the workspace [default: the first that works]
    #[arg(long, value_enum, value_name = "WAY")]
    via: Option<Via>,
    /// Show the workspace at this path, in place of its source folder's
    #[arg(long, value_name = "PATH")]
    at: Option<PathBuf>,
    /// Let it write to this file or folder of the machine. An absolute path is made if need be
    #[arg(long, value_name = "PATH")]
    bind: Vec<PathBuf>,
    /// Leave it only a loopback network of its own
    #[arg(long)]
    no_network: bool,
    /// Have it take itself for root, with no more rights on the machine
    #[arg(long)]
    as_root: bool,
    #[command(flatten)]
    pub naming: NamingFlags,
}

impl SandboxFlags {
    pub fn bounds(&self) -> Result<Isolation> {
        Ok(Isolation {
            at: self.at.as_ref().map(std::path::absolute).transpose()?.map(Into::into),
            binds: self.bind.iter().map(|path| bind_path(path)).collect::<Result<_, _>>()?,
            no_network: self.no_network,
            as_root: self.as_root,
        })
    }

    /// A job in the workspace `name`, with no command yet.
    pub fn job(&self, name: &str, bounds: Isolation) -> Job {
        let environment =
            std::env::vars_os().chain([("SANDFS_WORKSPACE".into(), name.into())]).collect();
        Job { environment: Some(environment), via: self.via, bounds, ..Job::default() }
    }
}

/// The connections and the async runtime for requests about one workspace's sandboxes.
pub(super) struct Session {
    pub client: WorkspaceClient,
    runtime: Runtime,
}

impl Session {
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

    /// Gets a sandbox, and prints what the user should know before a command starts. A workspace
    /// that was named by its source `takes_new_files` from that.
    pub fn prepare(&self, job: &Job, purpose: Purpose, takes_new_files: bool) -> Result<Prepared> {
        let home = self.client.home()?;
        let meter = fastrand::u64(..);
        let start = Start { purpose, sandbox: None, takes_new_files, meter };
        let mut prepared =
            with_progress(home, meter, || self.block_on(self.client.prepare(job, start)))?;
        let printed = usize::from(matches!(prepared.confinement(), Confinement::None(_)));
        prepared
            .notes
            .drain(..)
            .skip(printed)
            .for_each(|note| output::note(format_args!("sandfs: {note}")));
        Ok(prepared)
    }
}

#[derive(clap::Args)]
#[command(after_help = "It has its own /tmp, and what its commands leave running stays \
                  until \"sandfs stop\".")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    flags: SandboxFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let subject = cx.subject(&self.flags.subject)?;
        let bounds = self.flags.bounds()?;
        let name = self.flags.naming.name(&subject, None)?;
        let is_source = matches!(subject, Subject::Source(..));
        self.flags.naming.provide(cx, subject, &name)?;
        let started = Session::new(cx, &name)?.prepare(
            &self.flags.job(&name, bounds),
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
            shown(started.root())
        )])?)
    }
}
