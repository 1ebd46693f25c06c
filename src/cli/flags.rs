//! Options that several commands share.
//!
//! A doc comment on a group would become the help of every command that has it.

use std::{
    ffi::{OsStr, OsString},
    net::SocketAddr,
};

use anyhow::{Result, bail};
use sandfs_core::{Globs, Pinning, Scope, WorkspacePath, quote};
use sandfs_nfs::ShareOptions;

use super::{
    Usage,
    context::{Context, Subject},
};
use crate::{
    api::{Create, Describe, ExportOptions, SourceAt, SourceName},
    client::{prune, prune::Selection},
};

// What a new workspace is made of.
#[derive(Default, clap::Args)]
pub(super) struct SourceFlags {
    /// Also show SOURCE, which may be one file, at the path AT
    #[arg(long, value_name = "AT=SOURCE")]
    map: Vec<OsString>,
    #[command(flatten)]
    pinning: PinFlags,
}

// When a source's files are copied into the store.
#[derive(Default, clap::Args)]
pub(super) struct PinFlags {
    /// Copy the whole source into the store now, for a view that moves only when it is refreshed
    #[arg(long, conflicts_with = "no_pin")]
    frozen: bool,
    /// Do not copy a host file at its first write. For data that nobody changes
    #[arg(long)]
    no_pin: bool,
    /// In a git work tree, have files that the workspace has not changed follow the folder
    #[arg(long, conflicts_with = "frozen")]
    follow: bool,
}

impl PinFlags {
    pub fn pinning(&self) -> Option<Pinning> {
        self.frozen.then_some(Pinning::Frozen).or(self.no_pin.then_some(Pinning::Never))
    }

    /// A source as these options have it.
    pub fn source(&self, source: SourceName) -> SourceName {
        if self.follow { source.following() } else { source }
    }
}

// The parts of a policy, but for `--read-only`, which `serve` also takes with no glob.
#[derive(clap::Args)]
pub(super) struct PolicyFlags {
    /// Let these files only be made and added to
    #[arg(long, value_name = "GLOB")]
    append_only: Vec<String>,
    /// Make these paths seem not to exist
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Hide all but these paths
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
}

impl PolicyFlags {
    pub fn globs(self, read_only: Vec<String>) -> Globs {
        let Self { append_only, hide, allow } = self;
        Globs { read_only, append_only, hide, allow }
    }
}

// Which workspaces a command looks at.
#[derive(clap::Args)]
pub(super) struct HereFlag {
    /// Only the workspaces of the repository, or else of the folder, that you are in
    #[arg(long)]
    here: bool,
}

impl HereFlag {
    pub fn selection(&self, cx: &mut Context) -> Result<Selection> {
        let mut selection = Selection::default();
        if self.here {
            let here = dunce::canonicalize(".")?;
            // Inside a workspace's directory, the repository is that of its source.
            let inside =
                cx.inside(&here)?.map(|(name, _)| cx.request(Describe { name })).transpose()?;
            let source = inside.and_then(|it| prune::folder_of(it.sources.first()?));
            selection.folder = Some(source.unwrap_or(here));
        }
        Ok(selection)
    }
}

// Which paths count as changes.
#[derive(clap::Args)]
pub(super) struct ScopeFlag {
    /// Include the paths that git ignores
    #[arg(long)]
    pub all: bool,
}

impl ScopeFlag {
    pub fn scope(&self) -> Scope {
        if self.all { Scope::WithIgnored } else { Scope::Reviewable }
    }
}

pub(super) fn split_mapping(word: &OsStr) -> Result<(WorkspacePath, OsString)> {
    let bytes = word.as_encoded_bytes();
    let Some(sign) = bytes.iter().position(|&byte| byte == b'=') else {
        bail!(Usage(format!("--map takes AT=SOURCE, such as docs=./manual, not {}", quote(bytes))));
    };
    Ok((WorkspacePath::new(&bytes[..sign])?, sandfs_core::os_str(&bytes[sign + 1..]).into_owned()))
}

impl SourceFlags {
    /// Makes the workspace `name`, or with `reuse` finds it again. Returns whether it is new.
    pub fn create(
        &self,
        cx: &mut Context,
        name: &str,
        root: Option<SourceName>,
        reuse: bool,
    ) -> Result<bool> {
        let mut sources: Vec<SourceAt> = Vec::from_iter(root.map(|it| (WorkspacePath::root(), it)));
        for word in &self.map {
            let (at, source) = split_mapping(word)?;
            sources.push((at, cx.source(&source)?));
        }
        let sources = sources.into_iter().map(|(at, it)| (at, self.pinning.source(it))).collect();
        let pinning = self.pinning.pinning();
        let is_new = cx.request(Create { name: name.into(), sources, pinning, reuse })?;
        cx.note_warnings(name).map(|()| is_new)
    }

    pub fn refuse_for(&self, name: &str) -> Result<()> {
        if self.map.is_empty() && self.pinning.pinning().is_none() && !self.pinning.follow {
            return Ok(());
        }
        bail!(Usage(format!("{name} exists already, and these options are for a new workspace")))
    }
}

// `SOURCE|WS`, with all that a source needs to become a workspace.
#[derive(clap::Args)]
pub(super) struct NamingFlags {
    /// The name of a new workspace [default: that of its mount folder, else of its source]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl NamingFlags {
    /// The name that the workspace has or will have.
    pub fn name(&self, subject: &Subject, default: Option<String>) -> Result<String> {
        match (subject, &self.name) {
            (Subject::Workspace(name), Some(given)) if given != name => {
                bail!(Usage(format!(
                    "{name} has a name; for a copy under another, use \"sandfs fork\""
                )))
            }
            (Subject::Workspace(name), _) => self.sources.refuse_for(name).map(|()| name.clone()),
            (Subject::Source(_, own), given) => {
                Ok(given.clone().or(default).unwrap_or(own.clone()))
            }
        }
    }

    /// Whether `subject` is a source, and no name was asked for its workspace.
    pub fn is_nameless(&self, subject: &Subject) -> bool {
        matches!(subject, Subject::Source(..)) && self.name.is_none()
    }

    /// Sees to it that the workspace exists. Returns whether it is new.
    pub fn provide(&self, cx: &mut Context, subject: Subject, name: &str) -> Result<bool> {
        match subject {
            Subject::Workspace(_) => Ok(false),
            Subject::Source(source, _) => self.sources.create(cx, name, Some(source), true),
        }
    }
}

// How a workspace is offered.
#[derive(clap::Args)]
pub(super) struct ShareFlags {
    /// Refuse every change
    #[arg(long)]
    read_only: bool,
    /// Answer fsync, close and each change of names only once it is on the disk
    #[arg(long)]
    sync: bool,
    /// Serve other users too, as file modes allow
    #[arg(long)]
    allow_other: bool,
    /// Let a client mount only with a ticket, which works once
    #[arg(long)]
    ticket: bool,
    /// Also serve on IP or IP:PORT, to clients with a ticket, such as a virtual machine
    #[arg(long, value_name = "ADDR", value_parser = sandfs_mcp::listen_address)]
    listen: Option<SocketAddr>,
    /// Answer portmap on port 111, for clients that cannot be given a port
    #[arg(long)]
    portmap: bool,
}

impl ShareFlags {
    pub fn offer(&self) -> ExportOptions {
        let Self { read_only, sync, allow_other, ticket, listen, portmap } = *self;
        ExportOptions {
            options: ShareOptions { read_only, sync, allow_other, ticket },
            listen,
            portmap,
        }
    }
}

/// The flags that ask for `offer`.
pub(super) fn words(ExportOptions { options, listen, portmap }: ExportOptions) -> Vec<String> {
    let ShareOptions { read_only, sync, allow_other, ticket } = options;
    let switches = [
        (read_only, "--read-only"),
        (sync, "--sync"),
        (allow_other, "--allow-other"),
        (ticket, "--ticket"),
        (portmap, "--portmap"),
    ];
    let on = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, word)| word.to_owned());
    on.chain(listen.map(|address| format!("--listen {address}"))).collect()
}
