//! `sandfs refresh`

use std::ffi::OsString;

use anyhow::Result;
use sandfs_core::{RefreshOptions, Refreshed};
use sandfs_sources::{Environment, FolderWatch, HeadMove, RepositoryRefresh};

use crate::{
    api::{Describe, MoveToRevision, RefreshWithGit, json},
    cli::{Context, output, report},
    client::Client,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Also hash each file, to catch an edit that kept its size and times
    #[arg(long)]
    verify: bool,
    /// Go on until interrupted, and take in each change as it happens
    #[arg(long)]
    watch: bool,
    /// Move its git source to this branch, tag or commit
    #[arg(long, value_name = "REV", conflicts_with_all = ["verify", "watch"])]
    rev: Option<String>,
}

fn note_repository(
    name: &str,
    RepositoryRefresh { top, commits, head, refs, .. }: &RepositoryRefresh,
) {
    let place = if top.is_root() { String::new() } else { format!("{}: ", output::relative(top)) };
    let say = |text: String| output::note(format_args!("{place}{text}"));
    let new = output::count(*commits, "new commit");
    match head {
        HeadMove::Followed => say(format!("{name} is at the source's commit now, with {new}")),
        HeadMove::Merged => say(format!("merged {new} with those of {name}")),
        HeadMove::MergeUnfinished => say(format!(
            "the source's {new} and those of {name} conflict; once the files are right, \"git commit -a\" there finishes the merge"
        )),
        HeadMove::Rebased => say(format!(
            "rebased the commits of {name}, because the source's history was rewritten or switched"
        )),
        HeadMove::SetAside(branch) => say(format!(
            "the commits of {name} cannot be rebased onto the source's; they are on its branch {branch}, and their changes are now uncommitted"
        )),
        HeadMove::Left => say(format!(
            "{name} has checked out a commit that does not build on the source's, so git there shows the new changes as uncommitted"
        )),
        _ => {}
    }
    if !refs.is_empty() {
        say(format!("updated {} from the source", output::count(refs.len() as u64, "ref")));
    }
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let options = RefreshOptions { verify: self.verify, ..RefreshOptions::default() };
        let (found, repositories) = match self.rev.clone() {
            None => cx.request(RefreshWithGit { name: name.clone(), options })?,
            Some(revision) => {
                let environment = Environment::current();
                let moved =
                    cx.request(MoveToRevision { name: name.clone(), revision, environment })?;
                if let Some(label) = moved.snapshot {
                    output::note(format_args!(
                        "what was committed inside is now plain changes; {name}@{label} keeps the old .git"
                    ));
                }
                (moved.refreshed, Vec::new())
            }
        };
        self.show(cx, &name, &found, &repositories)?;
        if self.watch {
            return self.follow(cx, &name);
        }
        if found.changes.is_empty()
            && repositories.iter().all(|it| it.refs.is_empty() && it.head == HeadMove::None)
        {
            output::note("nothing has changed in what was listed so far");
        }
        Ok(())
    }

    fn show(
        &self,
        cx: &Context,
        name: &str,
        found: &Refreshed,
        repositories: &[RepositoryRefresh],
    ) -> Result<()> {
        match (cx.json, self.watch) {
            (false, _) => output::lines(report::change_lines(&found.changes))?,
            (true, false) => output::json(json::refresh(found, repositories))?,
            (true, true) => output::lines(
                (!found.changes.is_empty()).then(|| json::refresh(found, repositories)),
            )?,
        }
        repositories.iter().for_each(|it| note_repository(name, it));
        report::show_conflicts(cx, &found.conflicts)?;
        if !found.conflicts.is_empty() {
            output::note(format_args!(
                "{name} keeps its own side for now; {}",
                report::how_to_resolve(name, &found.conflicts)
            ));
        }
        Ok(())
    }

    fn follow(&self, cx: &mut Context, name: &str) -> Result<()> {
        output::note(format_args!("watching the sources of {name}; Ctrl-C ends that"));
        let (mut watch, mut complaint) = (FolderWatch::default(), String::new());
        loop {
            let options = watch.next_refresh();
            let (found, repositories) =
                cx.request(RefreshWithGit { name: name.into(), options }).or_else(|error| {
                    // A source may come back, and so does a daemon that died. A workspace does not.
                    cx.client = Client::connect(&cx.home()?, Client::GREETING_TIMEOUT)?;
                    if cx.client.is_none() || cx.request(Describe { name: name.into() }).is_err() {
                        return Err(error);
                    }
                    if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                        output::note(&complaint);
                    }
                    Ok(Default::default())
                })?;
            watch.refreshed(&found);
            self.show(cx, name, &found, &repositories)?;
        }
    }
}
