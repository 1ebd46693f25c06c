//! `sandfs serve`

use std::{ffi::OsString, net::SocketAddr};

use anyhow::{Result, bail};
use sandfs_core::{Actor, ErrorKind, WorkspacePath};
use sandfs_mcp::{Profile, listen_address};
use serde_json::json;

use crate::{
    api::{Describe, WorkspaceRef},
    cli::{
        Context, Usage,
        context::client_name,
        flags::{NamingFlags, PolicyFlags},
        output,
    },
    client::McpListener,
};

const EVERYTHING: &str = "**";

#[derive(clap::Args)]
#[command(
    override_usage = "sandfs serve --mcp <SOURCE|WS> [OPTIONS]",
    after_help = "The policy flags bind this server's clients alone, beside the workspace's own policy."
)]
pub(in crate::cli) struct Args {
    /// Speak the Model Context Protocol, on stdin and stdout unless --http is given
    #[arg(long, required = true)]
    mcp: bool,
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS")]
    subject: Option<OsString>,
    /// Serve /mcp on PORT or IP:PORT, to clients with the token in $SANDFS_MCP_TOKEN, or else
    /// with one that is printed. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
    /// Also answer to this name in Host and Origin, such as host.docker.internal
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
    /// Refuse every change, or with GLOB those to some paths
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = EVERYTHING)]
    read_only: Vec<String>,
    #[command(flatten)]
    limits: PolicyFlags,
    /// Allow writes under .git
    #[arg(long)]
    allow_git: bool,
    /// Offer the tool "run", for real programs with this server's variables. It is only as tight
    /// as "sandfs run": it contains accidents, and not hostile code
    #[arg(long)]
    allow_run: bool,
    /// Show the workspace's root at this path, such as /mnt
    #[arg(long, value_name = "PATH")]
    prefix: Option<String>,
    #[command(flatten)]
    naming: NamingFlags,
}

impl Args {
    pub fn run(mut self, cx: &mut Context) -> Result<()> {
        // In "serve --mcp --read-only WS" the flag has taken the workspace for its glob.
        let last = self.read_only.iter_mut().rfind(|glob| *glob != EVERYTHING);
        let taken = || last.map(|glob| std::mem::replace(glob, EVERYTHING.into()).into());
        let Some(word) = self.subject.or_else(taken) else {
            bail!(Usage("name what to serve, as in \"sandfs serve --mcp ./project\"".into()));
        };
        let profile = Profile {
            read_only: self.read_only.iter().any(|glob| glob == EVERYTHING),
            limits: self.limits.globs(self.read_only),
            allows_git: self.allow_git,
            run_with: self.allow_run.then(sandfs_mcp::variables_for_run),
            prefix: self.prefix.map(WorkspacePath::new).transpose()?,
        };
        profile.policy()?;
        let http = self.http.map(listen).transpose()?;
        let subject = cx.subject(&word)?;
        let name = self.naming.name(&subject, None)?;
        self.naming.provide(cx, subject, &name)?;
        let reference = WorkspaceRef::parse(&name);
        let summary = cx.request(Describe { name: reference.name().into() })?;
        let exact = summary.reference().at(reference.snapshot());
        let endpoint =
            cx.workspace_client(exact, Actor::default())?.mcp_endpoint(profile, client_name());
        cx.client = None;
        // It may have been started in a mount, which it would keep busy for as long as it runs.
        std::env::set_current_dir("/")?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            let Some(listener) = http else {
                output::note(format_args!("serving {name} over MCP on stdin and stdout"));
                return Ok(endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await?);
            };
            let made = listener.is_token_new().then(|| listener.token());
let url = listener.url();
            match cx.json {
                true => output::lines([json!({ "name": name, "url": url, "token": made })])?,
                false => output::lines([url].into_iter().chain(made.map(|it| format!("Authorization: Bearer {it}"))))?,
            }
            if !listener.address().ip().is_loopback() {
                output::note("the token and the files cross the network unencrypted; use it only on one that you trust");
            }
            Ok(listener.serve(endpoint, self.allow_host).await?)
        });
        runtime.shutdown_background();
        served
    }
}

fn listen(address: SocketAddr) -> sandfs_core::Result<McpListener> {
    McpListener::bind(address, None).map_err(|error| match error.kind() {
        ErrorKind::Busy => error.with_advice("give --http another address"),
        _ => error,
    })
}
