//! `sandfs policy`

use std::ffi::OsString;

use anyhow::{Result, bail};
use sandfs_core::{Globs, WorkspacePath, quote};

use crate::{
    api::{ChangePolicy, Inspect, Stat, json},
    cli::{Context, flags::PolicyFlags, output},
};

#[derive(clap::Args)]
#[command(after_help = "\
As in a .gitignore, a glob without a \"/\" matches at any depth, and one that matches a folder covers
everything in it. Quote globs, so that your shell does not expand them. Each flag can be repeated,
and adds to the policy. With no flag, the policy is shown.")]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Refuse every change to these paths
    #[arg(long, value_name = "GLOB")]
    read_only: Vec<String>,
    #[command(flatten)]
    others: PolicyFlags,
    /// Remove this glob from the policy
    #[arg(long, value_name = "GLOB")]
    lift: Vec<String>,
    /// Remove the whole policy first
    #[arg(long)]
    clear: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let mut policy = cx.request(Inspect { name: name.clone() })?.policy;
        let has = |glob: &String| policy.lists().iter().any(|(_, globs)| globs.contains(glob));
        if let Some(glob) = self.lift.iter().find(|glob| !has(glob)) {
            let glob = quote(glob.as_bytes());
            bail!("the policy of {name} has no glob {glob}; see \"sandfs policy {name}\"");
        }
        let add = self.others.globs(self.read_only);
        let mut lift = Globs::default();
        for list in lift.lists_mut() {
            list.clone_from(&self.lift);
        }
        let hides_more = !add.hide.is_empty();
        if self.clear || !add.is_empty() || !lift.is_empty() {
            policy =
                cx.request(ChangePolicy { name: name.clone(), clears: self.clear, lift, add })?;
        }
        let path = WorkspacePath::new(".git")?;
        if hides_more && cx.request(Stat { name: name.clone(), path, follows: false }).is_ok() {
            output::note("what was committed can still be read in .git, unless that is hidden too");
        }
        if cx.json {
            return Ok(output::json(json::policy(&policy))?);
        }
        if policy.is_empty() {
            output::note(format_args!("{name} has no policy"));
        }
        let rows = policy.lists().into_iter().flat_map(|(flag, globs)| {
            globs.iter().map(move |glob| [flag.to_owned(), quote(glob.as_bytes()).into_owned()])
        });
        Ok(output::lines(output::table(&rows.collect::<Vec<_>>()))?)
    }
}
