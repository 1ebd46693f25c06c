//! `sandfs refresh`

use std::ffi::OsString;

use anyhow::{Result, bail};
use sandfs_core::{RefreshOptions, Refreshed, quote};
use sandfs_formats::FileMerge;
use sandfs_sources::{Environment, FolderWatch, HeadMove, RepositoryRefresh};

use crate::{
    api::{
        Describe, List, MoveToPublished, MoveToRevision, RefreshWithGit, RefreshWithMerges,
        Summary, json,
    },
    cli::{
        Context, UsageError,
        context::{is_remote, remote_ref},
        output, report,
    },
    client::Client,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace, or remote:PLACE#NAME for each workspace that was forked from that
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// For the fork of a published workspace: move it to this one, and keep its own changes
    #[arg(value_name = "remote:PLACE#NAME", conflicts_with_all = ["verify", "watch", "rev"])]
    published: Option<OsString>,
    /// Also hash each file, to catch an edit that kept its size and times
    #[arg(long)]
    verify: bool,
    /// Keep running until interrupted, and refresh whenever a source changes
    #[arg(long)]
    watch: bool,
    /// Switch the workspace's git source to this branch, tag or commit
    #[arg(long, value_name = "REV", conflicts_with_all = ["verify", "watch"])]
    rev: Option<String>,
}

/// Prints what a refresh did to one git repository of the workspace.
fn note_repository(
    name: &str,
    RepositoryRefresh { top, commits, head, refs, .. }: &RepositoryRefresh,
) {
    let prefix = if top.is_root() { String::new() } else { format!("{}: ", output::relative(top)) };
    let say = |text: String| output::note(format_args!("{prefix}{text}"));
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
        if is_remote(&self.workspace) {
            return self.refresh_forks(cx);
        }
        let name = cx.workspace(&self.workspace)?;
        let options = RefreshOptions { verify: self.verify, ..RefreshOptions::default() };
        let (refreshed, repositories, file_merges) = match self.rev.clone() {
            None if let Some(arg) = &self.published => {
                let to = remote_ref(arg)?.to_string();
                let (refreshed, kept) = cx.request(MoveToPublished { name: name.clone(), to })?;
                (refreshed, kept, Vec::new())
            }
            None => cx.request(RefreshWithMerges {
                request: RefreshWithGit { name: name.clone(), options },
            })?,
            Some(revision) => {
                let environment = Environment::current();
                let moved =
                    cx.request(MoveToRevision { name: name.clone(), revision, environment })?;
                if let Some(label) = moved.snapshot {
                    output::note(format_args!(
                        "the workspace's own commits are now uncommitted changes; {name}@{label} keeps the old .git"
                    ));
                }
                (moved.refreshed, Vec::new(), Vec::new())
            }
        };
        self.show(cx, &name, &refreshed, &repositories, &file_merges)?;
        if self.watch {
            return self.watch_sources(cx, &name);
        }
        if refreshed.changes.is_empty()
            && repositories.iter().all(|it| it.refs.is_empty() && it.head == HeadMove::None)
        {
            output::note("nothing has changed in the directories that the workspace has listed");
        }
        Ok(())
    }

    /// Refreshes each workspace whose root is the published workspace that the argument names.
    fn refresh_forks(&self, cx: &mut Context) -> Result<()> {
        if self.published.is_some() || self.rev.is_some() || self.watch || self.verify {
            bail!(UsageError(
                "give a workspace of this machine first, or no other argument".into()
            ));
        }
        let to = remote_ref(&self.workspace)?;
        let label = quote(to.latest().to_string().as_bytes()).into_owned();
        let mut forks = cx.request(List {})?;
        forks.retain(|it| it.sources.first() == Some(&label) && !it.reference().is_snapshot());
        if forks.is_empty() {
            bail!("no workspace here was forked from {label}; see \"sandfs list\"");
        }
        let mut all = serde_json::Map::new();
        for Summary { name, .. } in forks {
            let (refreshed, kept) =
                cx.request(MoveToPublished { name: name.clone(), to: to.to_string() })?;
            if cx.json {
                all.insert(name, json::refresh(&refreshed, &kept));
            } else {
                let count = output::count(refreshed.changes.len() as u64, "change");
                output::note(format_args!("{name}: {count}"));
                self.show(cx, &name, &refreshed, &kept, &[])?;
            }
        }
        if cx.json { Ok(output::json(all)?) } else { Ok(()) }
    }

    fn show(
        &self,
        cx: &Context,
        name: &str,
        refreshed: &Refreshed,
        repositories: &[RepositoryRefresh],
        file_merges: &[FileMerge],
    ) -> Result<()> {
        match (cx.json, self.watch) {
            (false, _) => output::lines(report::change_lines(&refreshed.changes))?,
            (true, false) => output::json(json::with_file_merges(
                json::refresh(refreshed, repositories),
                file_merges,
            ))?,
            (true, true) => output::lines(
                (!refreshed.changes.is_empty()).then(|| json::refresh(refreshed, repositories)),
            )?,
        }
        for repository in repositories {
            note_repository(name, repository);
        }
        report::show_conflicts(cx, &refreshed.conflicts)?;
        report::note_file_merges(file_merges);
        if !refreshed.conflicts.is_empty() {
            output::note(format_args!(
                "{name} keeps its own side for now; {}",
                report::how_to_resolve(name, &refreshed.conflicts)
            ));
        }
        Ok(())
    }

    /// Refreshes the workspace after each change in its source folders, until interrupted.
    fn watch_sources(&self, cx: &mut Context, name: &str) -> Result<()> {
        output::note(format_args!("watching the sources of {name}; press Ctrl-C to stop"));
        let mut watch = FolderWatch::default();
        let mut last_error = String::new();
        loop {
            let options = watch.next_refresh();
            let (refreshed, repositories) =
                cx.request(RefreshWithGit { name: name.into(), options }).or_else(|error| {
                    // A missing source or a killed daemon may come back, but a deleted workspace
                    // does not.
                    cx.client = Client::connect(&cx.home()?, Client::GREETING_TIMEOUT)?;
                    if cx.client.is_none() || cx.request(Describe { name: name.into() }).is_err() {
                        return Err(error);
                    }
                    let message = error.to_string();
                    if message != last_error {
                        last_error = message;
                        output::note(&last_error);
                    }
                    Ok(Default::default())
                })?;
            watch.refreshed(&refreshed);
            self.show(cx, name, &refreshed, &repositories, &[])?;
        }
    }
}
