//! Options that several commands share.
//!
//! The structs have plain comments, because clap would make a doc comment the help of every command
//! that uses the struct.

use std::{
    ffi::{OsStr, OsString},
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Result, bail};
use sandfs_core::{Globs, Pinning, Scope, WorkspacePath, quote};
use sandfs_nfs::ShareOptions;

use super::{
    UsageError,
    context::{Context, SourceOrWorkspace},
};
use crate::{
    api::{Create, Describe, ExportOptions, SourceAt, SourceName},
    client::{prune, prune::Selection},
};

// The extra mappings and the pinning of a new workspace.
#[derive(Default, clap::Args)]
pub(super) struct SourceFlags {
    /// Also place SOURCE, which may be a single file, at the path AT in the workspace
    #[arg(long, value_name = "AT=SOURCE")]
    map: Vec<OsString>,
    #[command(flatten)]
    pinning: PinFlags,
}

// When a source's files are copied into the store.
#[derive(Default, clap::Args)]
pub(super) struct PinFlags {
    /// Copy the whole source into the store now, so that only "sandfs refresh" brings in its later
    /// edits
    #[arg(long, conflicts_with = "no_pin")]
    frozen: bool,
    /// Do not save a copy of a source file when it is first written. Use this only for sources that
    /// never change
    #[arg(long)]
    no_pin: bool,
    /// For a git work tree: show later edits of the folder at once, in files that the workspace has
    /// not changed
    #[arg(long, conflicts_with = "frozen")]
    follow: bool,
}

impl PinFlags {
    /// Returns the pinning that the flags ask for, or `None` for the default.
    pub fn pinning(&self) -> Option<Pinning> {
        if self.frozen {
            Some(Pinning::Frozen)
        } else if self.no_pin {
            Some(Pinning::Never)
        } else {
            None
        }
    }

    /// Applies `--follow` to a source.
    pub fn source(&self, source: SourceName) -> SourceName {
        if self.follow { source.following() } else { source }
    }
}

// The policy flags other than `--read-only`. Each command declares that one itself, because `serve`
// also accepts it without a glob.
#[derive(clap::Args)]
pub(super) struct PolicyFlags {
    /// Allow these files only to be created and appended to
    #[arg(long, value_name = "GLOB")]
    append_only: Vec<String>,
    /// Hide these paths, as if they did not exist
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Hide everything except these paths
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
    /// Only the workspaces of the git repository that you are in, or else of the current folder
    #[arg(long)]
    pub here: bool,
}

impl HereFlag {
    pub fn selection(&self, cx: &mut Context) -> Result<Selection> {
        let mut selection = Selection::default();
        if self.here {
            let here = dunce::canonicalize(".")?;
            // Inside a workspace's directory, the repository is that of its source.
            let inside = cx
                .locate_in_workspace(&here)?
                .map(|(name, _)| cx.request(Describe { name }))
                .transpose()?;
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

/// Splits an `AT=SOURCE` argument at its first `=`.
pub(super) fn split_mapping(arg: &OsStr) -> Result<(WorkspacePath, OsString)> {
    let bytes = arg.as_encoded_bytes();
    let Some(separator) = bytes.iter().position(|&byte| byte == b'=') else {
        bail!(UsageError(format!(
            "--map takes AT=SOURCE, such as docs=./manual, not {}",
            quote(bytes)
        )));
    };
    Ok((
        WorkspacePath::new(&bytes[..separator])?,
        sandfs_core::os_str(&bytes[separator + 1..]).into_owned(),
    ))
}

impl SourceFlags {
    /// Creates the workspace `name`. With `reuse`, an existing workspace with the same sources is
    /// accepted. Returns whether the workspace is new.
    pub fn create(
        &self,
        cx: &mut Context,
        name: &str,
        root: Option<SourceName>,
        reuse: bool,
    ) -> Result<bool> {
        let mut sources: Vec<SourceAt> = Vec::from_iter(root.map(|it| (WorkspacePath::root(), it)));
        for arg in &self.map {
            let (at, source) = split_mapping(arg)?;
            sources.push((at, cx.source(&source)?));
        }
        let sources = sources.into_iter().map(|(at, it)| (at, self.pinning.source(it))).collect();
        let pinning = self.pinning.pinning();
        let is_new = cx.request(Create { name: name.into(), sources, pinning, reuse })?;
        cx.note_warnings(name).map(|()| is_new)
    }

    /// Fails if any of these flags was given, since the workspace `name` exists already.
    pub fn check_none_given(&self, name: &str) -> Result<()> {
        if self.map.is_empty() && self.pinning.pinning().is_none() && !self.pinning.follow {
            return Ok(());
        }
        bail!(UsageError(format!(
            "{name} exists already, and these options are for a new workspace"
        )))
    }
}

// The flags that go with a `SOURCE|WS` argument, and that turn a source into a workspace.
#[derive(clap::Args)]
pub(super) struct NamingFlags {
    /// The name for a new workspace [default: the name of the mount folder, or else of the source]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl NamingFlags {
    /// Returns the name that the workspace has or will get. For a source, `--name` comes first,
    /// then `default`, and then the source's own name.
    pub fn name(&self, operand: &SourceOrWorkspace, default: Option<String>) -> Result<String> {
        match (operand, &self.name) {
            (SourceOrWorkspace::Workspace(name), Some(given)) if given != name => {
                bail!(UsageError(format!(
                    "{name} is a workspace already; for a copy under another name, use \"sandfs fork\""
                )))
            }
            (SourceOrWorkspace::Workspace(name), _) => {
                self.sources.check_none_given(name).map(|()| name.clone())
            }
            (SourceOrWorkspace::Source(_, source_name), given) => {
                Ok(given.clone().or(default).unwrap_or(source_name.clone()))
            }
        }
    }

    /// Returns whether `operand` is a source and `--name` was not given.
    pub fn is_unnamed_source(&self, operand: &SourceOrWorkspace) -> bool {
        matches!(operand, SourceOrWorkspace::Source(..)) && self.name.is_none()
    }

    /// Creates the workspace if `operand` is a source that has none yet. Returns whether it is new.
    pub fn ensure_workspace(
        &self,
        cx: &mut Context,
        operand: SourceOrWorkspace,
        name: &str,
    ) -> Result<bool> {
        match operand {
            SourceOrWorkspace::Workspace(_) => Ok(false),
            SourceOrWorkspace::Source(source, _) => {
                self.sources.create(cx, name, Some(source), true)
            }
        }
    }
}

// The options of an NFS share.
#[derive(clap::Args)]
pub(super) struct ShareFlags {
    /// Refuse all writes
    #[arg(long)]
    read_only: bool,
    /// Make fsync, close, and each create, rename or delete wait until the data is on the disk
    #[arg(long)]
    sync: bool,
    /// Let other users in too, as far as file permissions allow
    #[arg(long)]
    allow_other: bool,
    /// Let a client mount only with a single-use ticket
    #[arg(long)]
    ticket: bool,
    /// Also listen on IP or IP:PORT, for clients such as a virtual machine. They need a ticket
    #[arg(long, value_name = "ADDR", value_parser = sandfs_mcp::listen_address)]
    listen: Option<SocketAddr>,
    /// Run portmap on port 111, for NFS clients that have no option for a port
    #[arg(long)]
    portmap: bool,
}

impl ShareFlags {
    pub fn export_options(&self) -> ExportOptions {
        let Self { read_only, sync, allow_other, ticket, listen, portmap } = *self;
        ExportOptions {
            options: ShareOptions { read_only, sync, allow_other, ticket },
            listen,
            portmap,
        }
    }
}

/// The flags that say whether an NFS mount asks the daemon each time a file is opened.
#[derive(clap::Args)]
pub(super) struct CacheFlags {
    /// In an NFS mount on Linux, trust the cache at each open, which is faster. An edit in the source
    /// folder then shows a moment later [default: if all sources are frozen]
    #[arg(long)]
    nocto: bool,
    /// In an NFS mount, ask the daemon at each open, so that an edit in the source shows at once
    #[arg(long, conflicts_with = "nocto")]
    cto: bool,
}

impl CacheFlags {
    pub fn nocto(&self) -> Option<bool> {
        (self.nocto || self.cto).then_some(self.nocto)
    }
}

/// Returns the command-line flags that stand for the given export options.
pub(super) fn share_flags(
    ExportOptions { options, listen, portmap }: ExportOptions,
) -> Vec<String> {
    let ShareOptions { read_only, sync, allow_other, ticket } = options;
    let switches = [
        (read_only, "--read-only"),
        (sync, "--sync"),
        (allow_other, "--allow-other"),
        (ticket, "--ticket"),
        (portmap, "--portmap"),
    ];
    let enabled = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned());
    enabled.chain(listen.map(|address| format!("--listen {address}"))).collect()
}

/// Parses a time with its unit.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 12h or 7d")
}
