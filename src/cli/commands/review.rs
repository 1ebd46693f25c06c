//! `sandfs review`

use std::ffi::OsString;

use anyhow::{Result, bail};
use sandfs_core::{Actor, Interface};
use sandfs_sources::Environment;
use serde_json::json;

use crate::{
    api::{Describe, ImportPublished, List, Summary, WorkspaceRef},
    cli::{
        Context, UsageError,
        context::{is_remote, remote_ref},
        flags::HereFlag,
        output,
    },
    client::Connector,
    web::{Choose, Review, ReviewServer, is_internal},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The attempts, which may be remote:PLACE#NAME [default: the workspaces of the repository or
    /// the folder that you are in, or else all. New ones appear as they are made]
    #[arg(value_name = "WS")]
    workspaces: Vec<OsString>,
    /// Listen on this port of the loopback address [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the page's address, and start no browser. --json implies this
    #[arg(long)]
    no_open: bool,
}

impl Args {
    /// Returns what chooses the attempts among all workspaces.
    fn choice(&self, cx: &mut Context) -> Result<Choose> {
        let mut ids = Vec::new();
        for arg in &self.workspaces {
            let name = if is_remote(arg) {
                let published = remote_ref(arg)?.to_string();
                let name = cx.request(ImportPublished { name: published.clone() })?.name;
                output::note(format_args!("the workspace {name} has the changes of {published}"));
                name
            } else {
                cx.workspace(arg)?
            };
            if WorkspaceRef::parse(&name).is_snapshot() {
                bail!(UsageError(format!(
                    "{name} is a snapshot; fork it, or find it in the timeline of its workspace"
                )));
            }
            let id = cx.request(Describe { name })?.id;
            ids.extend((!ids.contains(&id)).then_some(id));
        }
        if !ids.is_empty() {
            let named = move |all: Vec<Summary>| {
                ids.iter().filter_map(|id| all.iter().find(|it| it.id == *id).cloned()).collect()
            };
            return Ok(Box::new(named));
        }
        let here = HereFlag { here: true }.selection(cx)?;
        let has_any_here = !here.choose(cx.request(List {})?).is_empty();
        Ok(Box::new(move |mut all: Vec<Summary>| {
            all.retain(|summary| !is_internal(summary));
            if has_any_here { here.choose(all) } else { all }
        }))
    }

    pub fn run(self, cx: &mut Context) -> Result<()> {
        let choose = self.choice(cx)?;
        let server = ReviewServer::bind(self.port.unwrap_or(0))?;
        let actor = Actor { door: Interface::Command, client: "review".into() };
        let pool = Connector::new(actor, Environment::current()).pool(&cx.home()?);
        cx.client = None;
        // The server may have been started inside a mount, which it would keep busy while it runs.
        std::env::set_current_dir("/")?;

        if cx.json {
            output::lines([json!({ "url": server.url(), "token": server.token() })])?;
        } else {
            output::lines([server.url()])?;
            output::note("whoever has this link can apply changes; Ctrl-C ends the review");
        }
        if !cx.json && !self.no_open && open::that_detached(server.single_use_url()).is_err() {
            output::note("no browser could be started; open the link yourself");
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(server.serve(Review::new(pool, choose)))?)
    }
}
