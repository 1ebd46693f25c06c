//! `sandfs publish`

use std::{ffi::OsString, path::Path};

use anyhow::{Result, bail};
use sandfs_core::{Error, ErrorKind, WorkspacePath, quote};
use sandfs_sources::{PublishOptions, Published, TRUSTED_SOURCES};

use crate::{
    api::{Publish, Stat, json},
    cli::{ConflictsError, Context, UsageError, context::remote_ref, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace or the snapshot
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Where to publish it. PLACE is a folder, or s3://BUCKET/PREFIX (also gs:// and az://)
    #[arg(value_name = "remote:PLACE#NAME")]
    to: OsString,
    /// Leave these paths out. Paths that the policy hides are always left out
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Publish these files even if they look like credentials
    #[arg(long, value_name = "GLOB")]
    allow_secret: Vec<String>,
    /// A text that "sandfs list remote:PLACE" shows
    #[arg(short, long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    message: String,
    /// Only list the files that would be sent
    #[arg(long)]
    dry_run: bool,
    /// Also send the files of buckets and of repositories on servers, instead of their addresses
    #[arg(long)]
    copy_sources: bool,
    /// Send everything, even what the remote should have. This repairs a damaged remote
    #[arg(long)]
    resend: bool,
}

fn describe(published: &Published, dry_run: bool) -> String {
    if published.is_unchanged {
        return "the remote has this state already".into();
    }
    format!(
        "{} {} for {}; the workspace has {} in {} {}",
        if dry_run { "would send" } else { "sent" },
        output::size(published.sent),
        output::count(published.new_files, "new file"),
        output::size(published.bytes),
        published.entries,
        if published.entries == 1 { "entry" } else { "entries" },
    )
}

/// Fails for a glob that names a file of this machine and none of the workspace, as tab completion
/// gives. The file that the user means would be published.
fn check_not_host_path(cx: &mut Context, name: &str, glob: &str) -> Result<()> {
    let is_anchored = glob.trim_end_matches('/').contains('/');
    if !is_anchored || Path::new(glob).symlink_metadata().is_err() {
        return Ok(());
    }
    let stat = |path| Stat { name: name.into(), path, follows: false };
    if WorkspacePath::new(glob).is_ok_and(|path| cx.request(stat(path)).is_ok()) {
        return Ok(());
    }
    let glob = quote(glob.as_bytes());
    bail!(UsageError(format!(
        "{name} has no {glob}; give --exclude a path from the workspace's root"
    )))
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let to = remote_ref(&self.to)?.to_string();
        let name = cx.workspace(&self.workspace)?;
        self.exclude.iter().try_for_each(|glob| check_not_host_path(cx, &name, glob))?;
        let mut options = PublishOptions::default();
        options.exclude = self.exclude;
        options.allow_secrets = self.allow_secret;
        options.message = self.message;
        options.dry_run = self.dry_run;
        options.copies_sources = self.copy_sources;
        options.resends = self.resend;
        let request = |meter| Publish { name: name.clone(), to, options, meter };
        let published = cx.request_with_progress(request).map_err(|error| {
            match error.downcast_ref::<Error>() {
                Some(it) if it.kind() == ErrorKind::Exists => ConflictsError(it.to_string()).into(),
                _ => error,
            }
        })?;
        if cx.json {
            output::json(json::published(&published, self.dry_run))?;
        } else if self.dry_run {
            output::lines(published.new_paths.iter().map(output::relative))?;
        } else {
            output::lines([&published.reference])?;
        }
        output::note(describe(&published, self.dry_run));
        for url in &published.outside {
            output::note(format_args!(
                "it refers to {url}, which readers must name in {TRUSTED_SOURCES}; \
                 --copy-sources sends those files too"
            ));
        }
        cx.note_warnings(&name)
    }
}
