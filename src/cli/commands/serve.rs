//! `sandfs serve`

use std::{ffi::OsString, net::SocketAddr};

use anyhow::{Result, bail};
use sandfs_core::{Actor, ErrorKind, WorkspacePath};
use sandfs_mcp::{Profile, listen_address};
use serde_json::json;

use crate::{
    api::{Describe, WorkspaceRef},
    cli::{
        Context, UsageError,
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
    after_help = "The policy flags apply only to this server's clients, on top of the workspace's own policy."
)]
pub(in crate::cli) struct Args {
    /// Serve the Model Context Protocol, on stdin and stdout unless --http is given
    #[arg(long, required = true)]
    mcp: bool,
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS")]
    operand: Option<OsString>,
    /// Serve over HTTP at /mcp on PORT or IP:PORT; port 0 picks a free one. Clients need the token
    /// in $SANDFS_MCP_TOKEN, or else the one that is printed
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
    /// Also accept this name in the Host and Origin headers, such as host.docker.internal
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
    /// Refuse all changes, or with GLOB only changes to those paths
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = EVERYTHING)]
    read_only: Vec<String>,
    #[command(flatten)]
    limits: PolicyFlags,
    /// Allow writes under .git
    #[arg(long)]
    allow_git: bool,
    /// Offer the tool "run", which runs real programs with this server's environment. Like "sandfs
    /// run", it guards against accidents, not against hostile code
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
        // In "serve --mcp --read-only WS", clap has parsed the workspace as the flag's glob.
        let last = self.read_only.iter_mut().rfind(|glob| *glob != EVERYTHING);
        let taken = || last.map(|glob| std::mem::replace(glob, EVERYTHING.into()).into());
        let Some(arg) = self.operand.or_else(taken) else {
            bail!(UsageError("name what to serve, as in \"sandfs serve --mcp ./project\"".into()));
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
        let operand = cx.source_or_workspace(&arg)?;
        let name = self.naming.name(&operand, None)?;
        self.naming.ensure_workspace(cx, operand, &name)?;
        let reference = WorkspaceRef::parse(&name);
        let summary = cx.request(Describe { name: reference.name().into() })?;
        let exact = summary.reference().at(reference.snapshot());
        let endpoint =
            cx.workspace_client(exact, Actor::default())?.mcp_endpoint(profile, client_name());
        cx.client = None;
        // The server may have been started inside a mount, which it would keep busy while it runs.
        std::env::set_current_dir("/")?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            let Some(listener) = http else {
                output::note(format_args!("serving {name} over MCP on stdin and stdout"));
                return Ok(endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await?);
            };
            let new_token = listener.is_token_new().then(|| listener.token());
            let url = listener.url();
            if cx.json {
                output::lines([json!({ "name": name, "url": url, "token": new_token })])?;
            } else {
                let header = new_token.map(|token| format!("Authorization: Bearer {token}"));
                output::lines([url].into_iter().chain(header))?;
            }
            if !listener.address().ip().is_loopback() {
                output::note(
                    "the token and the files cross the network unencrypted; \
                     use it only on one that you trust",
                );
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
