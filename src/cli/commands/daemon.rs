//! `sandfs daemon`

use std::{io::Write, process::ExitCode};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;

use crate::{
    api::{Greeting, ListSandboxes, ListTouched, StopSandboxes},
    cli::{Context, output},
    client::Client,
    daemon::{launch, serve, supervise},
    exec::{init, supervisor},
    mount::nfs::{Located, git_monitor, helper, mounted_folder},
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum DaemonCommand {
    /// Start the daemon in the background, unless it is running
    Start(PortFlag),
    /// Unmount everything, stop started sandboxes, and stop the daemon once all data is on the
    /// disk. Copy directories stay
    Stop,
    /// Show whether the daemon is running
    Status,
    /// Run the daemon in the foreground, as for a service manager
    Run {
        #[command(flatten)]
        port: PortFlag,
        #[arg(long, hide = true)]
        detached: bool,
    },
    // The rest are the entry points of processes that sandfs starts itself.
    #[command(hide = true)]
    Serve,
    #[command(hide = true)]
    Helper,
    #[command(hide = true)]
    Fsmonitor {
        version: u32,
        #[arg(allow_hyphen_values = true)]
        token: String,
    },
    #[command(hide = true)]
    Shell,
    #[command(hide = true)]
    Parse,
    #[command(hide = true)]
    Folder { path: std::path::PathBuf },
    #[command(hide = true)]
    Supervise { command: Vec<std::ffi::OsString> },
    #[command(hide = true)]
    Init {
        #[arg(long)]
        as_root: bool,
        #[arg(long)]
        no_network: bool,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct PortFlag {
    /// Serve NFS on this port from now on [default: the port used last, or else a free one]
    #[arg(long)]
    port: Option<u16>,
}

/// Prints the daemon's status. `greeting` is `None` if no daemon is running.
fn report(cx: &Context, greeting: Option<&Greeting>) -> Result<()> {
    let text = match greeting {
        _ if cx.json => {
            let version = greeting.map_or(env!("CARGO_PKG_VERSION"), |g| &g.version);
            let pid = greeting.map(|g| g.pid);
            let port = greeting.map(|g| g.port);
            let status =
                json!({ "running": pid.is_some(), "pid": pid, "port": port, "version": version });
            return Ok(output::json(status)?);
        }
        Some(Greeting { pid, port, version, .. }) => {
            format!("running: process {pid}, port {port}, version {version}")
        }
        None => "not running".into(),
    };
    Ok(output::lines([text])?)
}

/// Stops the started sandboxes, unmounts all workspaces, and then stops the daemon.
fn stop(cx: &mut Context) -> Result<()> {
    let home = cx.home()?;
    let locations = cx.locations()?;
    if let Some(mut client) =
        Client::connect(&home, Client::GREETING_TIMEOUT)?.filter(|it| it.greeting().is_compatible())
    {
        let lasting =
            client.request(ListSandboxes { name: None })?.into_iter().filter(|it| it.is_lasting);
        for name in lasting.filter_map(|it| it.workspace) {
            let stopped = client
                .request(StopSandboxes { name, discards: false })
                .context("the daemon was not stopped")?;
            super::stop::note_refused(&stopped);
        }
    }
    if !locations.is_empty() {
        // Unmounting needs a running daemon, but any version will do.
        cx.client()?;
        cx.client = None;
        cx.detach(&locations, false).context("the daemon was not stopped")?;
    }
    match Client::connect(&home, Client::GREETING_TIMEOUT)? {
        Some(client) => client.stop()?,
        None => output::note("the daemon is not running"),
    }
    Ok(())
}

/// Runs as git's file system monitor, at the top of a work tree in a `nocto` mount.
fn answer_git(cx: &mut Context, version: u32, token: &str) -> Result<()> {
    ensure!(version == 2, "only version 2 of git's monitor protocol is spoken");
    let Located::Inside { mount, name, path: top } = cx.mount_table()?.locate(".".as_ref())? else {
        bail!("this folder is in no mount");
    };
    ensure!(mount.is_nocto, "this mount has no monitor");
    let client = Client::connect(&cx.home()?, Client::GREETING_TIMEOUT)?;
    let mut client =
        client.filter(|it| it.greeting().is_compatible()).context("no daemon answers")?;
    let token = git_monitor::parse_token(token);
    let touched = client.request(ListTouched { name, token, top: top.clone() })?;
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(&git_monitor::encode(&touched, &top))?;
    Ok(stdout.flush()?)
}

impl DaemonCommand {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        match self {
            Self::Start(PortFlag { port }) => {
                let client = launch::start(&cx.home()?, port)?;
                report(cx, Some(client.greeting()))?;
            }
            Self::Stop => stop(cx)?,
            Self::Status => {
                let client = Client::connect(&cx.home()?, Client::GREETING_TIMEOUT)?;
                report(cx, client.as_ref().map(Client::greeting))?;
            }
            Self::Run { port, detached } => supervise::run(&cx.home()?, port.port, detached)?,
            Self::Serve => return Ok(serve::run(&cx.home()?)?),
            Self::Supervise { command } => return Ok(supervisor::run(&command)?),
            Self::Init { as_root, no_network } => return Ok(init::run(as_root, no_network)),
            Self::Helper => helper::run(),
            Self::Fsmonitor { version, token } => answer_git(cx, version, &token)?,
            Self::Shell => return Ok(sandfs_mcp::run_shell_worker()),
            Self::Parse => return Ok(sandfs_formats::run_worker()),
            Self::Folder { path } => mounted_folder::run(&path)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
