//! `sandfs serve`

use std::{ffi::OsString, net::SocketAddr, sync::Arc};

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use sandfs_core::{Actor, WorkspacePath};
use sandfs_mcp::{Backend, Endpoint, Profile, Token, ToolCall, ToolResult, listen_address, url_of};
use sandfs_sources::Environment;
use serde_json::json;

use crate::{
    cli::{
        Context, Usage,
        context::client_name,
        flags::{NamingFlags, PolicyFlags},
        output,
    },
    daemon::{
        Pool,
        process::{program, supervise::listen},
        request::{CallTool, Describe},
    },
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

/// The tools run in the daemon, beside the mounts and all other agents.
struct Daemon {
    pool: Pool,
    name: String,
    profile: Profile,
}

#[async_trait]
impl Backend for Daemon {
    async fn call(&self, call: ToolCall) -> sandfs_core::Result<ToolResult> {
        self.pool
            .ask(CallTool { name: self.name.clone(), profile: self.profile.clone(), call })
            .await
    }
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
        let http = self.http.map(open).transpose()?;
        let subject = cx.subject(&word)?;
        let name = self.naming.name(&subject, None)?;
        self.naming.provide(cx, subject, &name)?;
        let (owner, label) = name.split_at(name.find('@').unwrap_or(name.len()));
        let exact = cx.ask(Describe { name: owner.into() })?.exact_name() + label;
        let profile = Profile { read_only: profile.read_only || !label.is_empty(), ..profile };
        let pool = Pool::new(cx.home()?, program(), Actor::default(), Environment::current());
        let daemon = Daemon { pool, name: exact, profile: profile.clone() };
        let endpoint = Endpoint::new(Arc::new(daemon), &profile, client_name());
        cx.client = None;
        // It may have been started in a mount, which it would keep busy for as long as it runs.
        std::env::set_current_dir("/")?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            let Some((listener, token, is_made)) = http else {
                output::note(format_args!("serving {name} over MCP on stdin and stdout"));
                return Ok(endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await?);
            };
            let (address, made) = (listener.local_addr()?, is_made.then(|| token.as_str()));
            let url = url_of(address);
            match cx.json {
                true => output::lines([json!({ "name": name, "url": url, "token": made })])?,
                false => output::lines([url].into_iter().chain(made.map(|it| format!("Authorization: Bearer {it}"))))?,
            }
            if !address.ip().is_loopback() {
                output::note("the token and the files cross the network unencrypted; use it only on one that you trust");
            }
            endpoint.serve_http(tokio::net::TcpListener::from_std(listener)?, token, self.allow_host).await;
            Ok(())
        });
        runtime.shutdown_background();
        served
    }
}

/// The listener and its token, with whether that was made here.
fn open(address: SocketAddr) -> Result<(std::net::TcpListener, Token, bool)> {
    let given = std::env::var_os("SANDFS_MCP_TOKEN").filter(|token| !token.is_empty());
    let token = Token::new(given.as_ref().map(|token| token.to_string_lossy()).as_deref())
        .map_err(|error| anyhow!("cannot use SANDFS_MCP_TOKEN: {error}"))?;
    let listener = listen(address).and_then(|it| it.set_nonblocking(true).map(|()| it));
    let listener = listener.map_err(|cause| {
        anyhow!("cannot listen on {address}: {cause}; give --http another address")
    })?;
    Ok((listener, token, given.is_none()))
}
