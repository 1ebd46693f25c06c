//! The state that all commands share, and the resolution of `WS` and `SOURCE` arguments.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Result, anyhow, bail};
use sandfs_core::{Actor, ErrorKind, Interface, Snapshot, WorkspacePath, os_str, quote};
use sandfs_sources::{Environment, RemoteRef, SourceAddress};

use super::{UsageError, output};
use crate::{
    api::{
        CheckCopies, Describe, Details, Inspect, OfferCredentials, Request, SetActor, Snapshots,
        SourceName, Summary, WorkspaceRef, name_after,
    },
    client,
    client::{Client, Connector, SavedWorkspace, WorkspaceClient},
    mount::{
        copy_records, nfs,
        nfs::{Located, MountLocation, MountTable},
    },
    platform::{Home, program, quote_path},
};

/// The state of one run of the command. It finds the home and connects to the daemon on first use.
pub(super) struct Context {
    /// Whether `--json` was given.
    pub json: bool,
    home: Option<Home>,
    /// The connection to the daemon, once one is open.
    pub client: Option<Client>,
}

/// A resolved `SOURCE|WS` argument.
pub(super) enum SourceOrWorkspace {
    /// The name of an existing workspace, or `NAME@SNAPSHOT`.
    Workspace(String),
    /// A source, and the default name for a workspace that is made from it.
    Source(SourceName, String),
}

/// Returns whether an argument is a host path rather than a workspace name.
pub(super) fn is_path(arg: &OsStr) -> bool {
    let bytes = arg.as_encoded_bytes();
    let is_drive = cfg!(windows) && matches!(bytes, [_, b':']);
    bytes.iter().any(|&byte| is_separator(byte.into())) || arg == "." || arg == ".." || is_drive
}

/// Returns whether `path` ends with a separator and then `suffix`, as `dir/` and `dir/.` do.
pub(super) fn ends_as_folder(path: &Path, suffix: &str) -> bool {
    path.to_string_lossy().strip_suffix(suffix).is_some_and(|it| it.ends_with(is_separator))
}

/// Returns the absolute path to mount on. On Windows a bare `Z:` becomes `Z:\`, because it would
/// otherwise mean the current folder of that drive.
pub(super) fn mount_path(arg: &Path) -> std::io::Result<PathBuf> {
    match arg.as_os_str().as_encoded_bytes() {
        [letter, b':'] if cfg!(windows) => {
            Ok(format!("{}:\\", letter.to_ascii_uppercase() as char).into())
        }
        _ => std::path::absolute(arg),
    }
}

/// Parses an argument that names a git commit, a bucket or the like, and returns the source with a
/// default workspace name. Returns `None` for a folder and for a workspace.
fn parse_address(arg: &OsStr) -> Result<Option<(SourceName, String)>> {
    let address = match SourceAddress::parse(arg) {
        Err(error) if error.kind() == ErrorKind::Invalid => bail!(UsageError(error.to_string())),
        parsed => parsed?,
    };
    let Some(address) = address else { return Ok(None) };
    let name = name_after(address.name_hint().as_ref());
    Ok(Some((address.into(), name)))
}

fn parse_remote<T>(arg: &OsStr, parse: fn(&str) -> sandfs_core::Result<T>) -> Result<T> {
    let text = arg.to_str().ok_or(UsageError("the path of a remote must be valid UTF-8".into()))?;
    Ok(parse(text).map_err(|error| UsageError(error.to_string()))?)
}

/// Returns whether an argument begins with `remote:`.
pub(super) fn is_remote(arg: &OsStr) -> bool {
    RemoteRef::is_remote(arg.as_encoded_bytes())
}

/// Parses a `remote:PLACE#NAME` argument.
pub(super) fn remote_ref(arg: &OsStr) -> Result<RemoteRef> {
    parse_remote(arg, RemoteRef::parse)
}

/// Returns a `remote:PLACE` argument in the form that the daemon takes, with an absolute path.
pub(super) fn remote_place(arg: &OsStr) -> Result<String> {
    Ok(format!("remote:{}", parse_remote(arg, RemoteRef::parse_place)?))
}

/// Returns `$SANDFS_CLIENT`, the client name that the user wants in the audit log.
pub(super) fn client_name() -> Option<String> {
    let name = std::env::var_os("SANDFS_CLIENT").filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

impl Context {
    pub fn new(json: bool) -> Self {
        Self { json, home: None, client: None }
    }

    /// Returns the home, which comes from the environment unless [`Self::use_home`] has set it.
    pub fn home(&mut self) -> Result<Home> {
        let home = self.home.take().map_or_else(Home::from_env, Ok)?;
        Ok(self.home.insert(home).clone())
    }

    /// Uses `home` in place of the one that the environment names.
    pub fn use_home(&mut self, home: Home) {
        self.home = Some(home);
    }

    /// Returns the connection to the daemon. Starts the daemon if none is running.
    pub fn client(&mut self) -> Result<&mut Client> {
        let client = match self.client.take() {
            Some(client) => client,
            None => {
                let mut client = Client::open(&self.home()?, &program())?;
                client.request(OfferCredentials { environment: Environment::current() })?;
                if let Some(name) = client_name() {
                    client.request(SetActor {
                        actor: Actor { door: Interface::Command, client: name.into() },
                    })?;
                }
                client
            }
        };
        Ok(self.client.insert(client))
    }

    /// Sends a request to the daemon, and waits for the reply.
    pub fn request<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        Ok(self.client()?.request(request)?)
    }

    /// Returns an async client of the workspace `name`, whose requests the log credits to `actor`.
    pub fn workspace_client(
        &mut self,
        name: WorkspaceRef,
        actor: Actor,
    ) -> Result<WorkspaceClient> {
        let connector = Connector::new(actor, Environment::current());
        Ok(WorkspaceClient::saved(&connector, SavedWorkspace::new(self.home()?, name)))
    }

    /// Reads this home's mounts from the system's mount table.
    pub fn mount_table(&mut self) -> Result<MountTable> {
        Ok(MountTable::read(&self.home()?)?)
    }

    /// Returns every location at which this home's workspaces are mounted.
    pub fn locations(&mut self) -> Result<Vec<MountLocation>> {
        Ok(nfs::locations(&self.home()?, &self.mount_table()?))
    }

    /// Unmounts `locations`, the latest first, and returns once all data is on the disk.
    pub fn detach(&mut self, locations: &[MountLocation], force: bool) -> Result<()> {
        Ok(client::detach_all(&self.home()?, self.client.as_mut(), locations, force)?)
    }

    /// Unmounts a workspace everywhere. With `with_snapshots`, also unmounts its snapshots.
    pub fn detach_workspace(&mut self, name: &str, with_snapshots: bool) -> Result<()> {
        Ok(client::detach_workspace(self.client()?, name, with_snapshots)?)
    }

    /// Returns the home's copy directories. Those that were deleted, moved or replaced are first
    /// marked as lost.
    pub fn copies(&mut self) -> Result<Vec<copy_records::CopyRecord>> {
        let records = copy_records::read_all(&self.home()?);
        if records.iter().all(|it| it.is_lost || it.is_intact()) {
            return Ok(records);
        }
        self.request(CheckCopies {})?;
        Ok(copy_records::read_all(&self.home()?))
    }

    /// Returns the workspace and the workspace path that a host path refers to, if the host path is
    /// inside a mount or a copy directory.
    pub fn locate_in_workspace(&mut self, path: &Path) -> Result<Option<(String, WorkspacePath)>> {
        if let Located::Inside { name, path, .. } = self.mount_table()?.locate(path)? {
            return Ok(Some((name, path)));
        }
        let Some((copy, real)) = nfs::copy_at(&self.home()?, path)? else { return Ok(None) };
        let below = WorkspacePath::from_host(real.strip_prefix(copy.dir())?)?;
        Ok(Some((copy.name, below)))
    }

    /// Resolves an argument of the form `WS@SNAPSHOT` to `NAME@LABEL`. Returns `None` for any other
    /// argument.
    fn snapshot(&mut self, arg: &OsStr) -> Result<Option<String>> {
        let bytes = arg.as_encoded_bytes();
        let Some(separator) = bytes.iter().rposition(|&byte| byte == b'@') else { return Ok(None) };
        let owner = &*os_str(&bytes[..separator]);
        let label = String::from_utf8_lossy(&bytes[separator + 1..]);
        let name = match self.locate_in_workspace(owner.as_ref()) {
            _ if label.contains(is_separator) => return Ok(None),
            _ if !is_path(owner) => self.describe_by_name(owner)?.name,
            Ok(Some((name, path))) if path.is_root() || owner == "." => name,
            _ => return Ok(None),
        };
        let workspace = WorkspaceRef::parse(&name);
        let given = workspace.at(Some(&label)).to_string();
        // An exported snapshot stays available even after it has expired.
        if self.client()?.request(Describe { name: given.clone() }).is_ok() {
            return Ok(Some(given));
        }
        let label = self.find_snapshot(&name, &label)?.label();
        Ok(Some(workspace.at(Some(&label)).to_string()))
    }

    /// Finds the snapshot of the workspace `name` that has `label` as its label or its number.
    /// `label` may begin with `NAME@`.
    pub fn find_snapshot(&mut self, name: &str, label: &str) -> Result<Snapshot> {
        let label = label.strip_prefix(&format!("{name}@")).unwrap_or(label);
        let mut all = self.request(Snapshots { name: name.into() })?.into_iter();
        all.find(|it| it.label() == label || it.number.to_string() == label).ok_or_else(|| {
            anyhow!(
                "{name} has no snapshot {}; see \"sandfs snapshots {name}\"",
                quote(label.as_bytes())
            )
        })
    }

    /// Resolves a `SOURCE|WS` argument. A path inside a mount or a copy means that workspace.
    pub fn source_or_workspace(&mut self, arg: &OsStr) -> Result<SourceOrWorkspace> {
        if let Some((source, name)) = parse_address(arg)? {
            return Ok(SourceOrWorkspace::Source(source, name));
        }
        if let Some(name) = self.snapshot(arg)? {
            return Ok(SourceOrWorkspace::Workspace(name));
        }
        if !is_path(arg) {
            return Ok(SourceOrWorkspace::Workspace(self.describe_by_name(arg)?.name));
        }
        let path = if cfg!(windows) { mount_path(arg.as_ref())? } else { arg.into() };
        if let Some((copy, _)) = nfs::copy_at(&self.home()?, &path)? {
            return Ok(SourceOrWorkspace::Workspace(copy.name));
        }
        match self.mount_table()?.locate(&path)? {
            Located::Inside { name, .. } => Ok(SourceOrWorkspace::Workspace(name)),
            Located::Outside(path) => {
                let name = name_after(&path);
                Ok(SourceOrWorkspace::Source(SourceName::Folder(path.into()), name))
            }
            Located::Overview(dir) => bail!("{} holds all workspaces; name one", quote_path(&dir)),
        }
    }

    /// Looks a workspace up by name. If only a folder has that name, the error says how to write
    /// it.
    fn describe_by_name(&mut self, arg: &OsStr) -> Result<Summary> {
        let name = arg.to_string_lossy().into_owned();
        self.client()?.request(Describe { name }).map_err(|error| {
            if error.kind() != ErrorKind::NotFound || !Path::new(arg).is_dir() {
                return error.into();
            }
            let name = quote(arg.as_encoded_bytes());
            let path = quote_path(&Path::new(".").join(arg));
            anyhow!("there is no workspace named {name}; for the folder, write {path}")
        })
    }

    /// Resolves a `WS` argument to a workspace name.
    pub fn workspace(&mut self, arg: &OsStr) -> Result<String> {
        // Once the daemon is running, an access to a path inside a mount cannot hang.
        self.client()?;
        let mut lost = self.copies()?.into_iter().filter(|it| it.is_lost);
        match self.source_or_workspace(arg)? {
            SourceOrWorkspace::Workspace(name) => {
                for copy in lost.filter(|copy| copy.name == name) {
                    output::note(copy.lost_message());
                }
                Ok(name)
            }
            SourceOrWorkspace::Source(SourceName::Folder(path), _)
                if let Some(copy) = lost.find(|it| Path::new(&path).starts_with(it.dir())) =>
            {
                bail!("{}; give the workspace by that name", copy.lost_message())
            }
            SourceOrWorkspace::Source(SourceName::Folder(_), _) => bail!(
                "no workspace is mounted at {}; give one by its name, see \"sandfs list\"",
                quote(arg.as_encoded_bytes())
            ),
            SourceOrWorkspace::Source(..) if is_remote(arg) => {
                bail!("this needs a workspace of this machine; first make one with \"sandfs fork\"")
            }
            SourceOrWorkspace::Source(..) => {
                bail!("that is a source; first make a workspace of it with \"sandfs create\"")
            }
        }
    }

    /// Like [`Self::workspace`], for an argument that may also name a published workspace.
    pub fn workspace_or_published(&mut self, arg: &OsStr) -> Result<String> {
        if is_remote(arg) { Ok(remote_ref(arg)?.to_string()) } else { self.workspace(arg) }
    }

    /// Resolves a `SOURCE` argument. Fails if the argument refers to a workspace.
    pub fn source(&mut self, arg: &OsStr) -> Result<SourceName> {
        if let Some((source, _)) = parse_address(arg)? {
            return Ok(source);
        }
        if !is_path(arg) {
            let name = quote(arg.as_encoded_bytes());
            let path = quote_path(&Path::new(".").join(arg));
            bail!(
                "{name} is not a source; for a folder write {path}, for an archive archive:{name}, for a workspace use \"sandfs fork\""
            );
        }
        match self.source_or_workspace(arg)? {
            SourceOrWorkspace::Source(source, _) => Ok(source),
            SourceOrWorkspace::Workspace(name) => {
                bail!(
                    "{} is in the workspace {name}; use \"sandfs fork\"",
                    quote(arg.as_encoded_bytes())
                )
            }
        }
    }

    /// Prints a workspace's warnings, such as the files that its sources had to leave out.
    pub fn note_warnings(&mut self, name: &str) -> Result<()> {
        let Details { mut warnings, conflicts, .. } =
            self.request(Inspect { name: name.into() })?;
        // Naming a workspace by its source refreshes it, and that may have written conflict
        // markers.
        let marked = conflicts.iter().filter(|it| it.with.is_none() && it.has_markers);
        warnings.extend(marked.map(|it| {
            let path = output::relative(&it.path);
            format!(
                "{path} has conflict markers, because it was {it}; see \"sandfs resolve --help\""
            )
        }));
        output::warnings(name, &warnings);
        Ok(())
    }

    /// Returns a host path as a source or a destination for one copy. The path may be inside a
    /// mount.
    pub fn host_path(&mut self, path: &Path) -> Result<SourceName> {
        Ok(SourceName::Folder(match self.mount_table()?.locate(path)? {
            Located::Outside(path) => path.into(),
            _ => std::path::absolute(path)?.into(),
        }))
    }

    /// Resolves `PATH` arguments for the workspace `name`. An argument that leads into the
    /// workspace's live directory from the current folder means that file. Any other is relative to
    /// the workspace's root.
    pub fn paths(&mut self, name: &str, args: &[PathBuf]) -> Result<Vec<WorkspacePath>> {
        self.paths_in_any(&[name], args)
    }

    /// Like [`Self::paths`], for arguments that may lead into any of several workspaces.
    pub fn paths_in_any(&mut self, names: &[&str], args: &[PathBuf]) -> Result<Vec<WorkspacePath>> {
        let is_named = |there: &str| {
            names
                .iter()
                .any(|name| WorkspaceRef::parse(name).name() == WorkspaceRef::parse(there).name())
        };
        let path = |arg: &PathBuf| match self.locate_in_workspace(arg) {
            Ok(Some((there, path))) if is_named(&there) => Ok(path),
            _ => Ok(WorkspacePath::from_host(arg)?),
        };
        args.iter().map(path).collect()
    }
}
