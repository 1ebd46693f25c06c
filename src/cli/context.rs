//! What every command has at hand, and what the words `WS` and `SOURCE` stand for.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf, is_separator},
};

use anyhow::{Result, anyhow, bail};
use sandfs_core::{Actor, ErrorKind, Interface, Snapshot, WorkspacePath, os_str, quote};
use sandfs_sources::Environment;

use super::{Usage, output};
use crate::{
    api::{
        CheckCopies, Describe, Details, Inspect, OfferCredentials, Request, SetActor, Snapshots,
        SourceName, Summary, WorkspaceRef, name_after,
    },
    client,
    client::{Client, Connector, SavedWorkspace, WorkspaceClient},
    mount::{
        live::copies,
        nfs,
        nfs::{Located, MountLocation, MountTable},
    },
    platform::{Home, program, shown},
};
use sandfs_sources::SourceAddress;

pub(super) struct Context {
    pub json: bool,
    home: Option<Home>,
    pub client: Option<Client>,
}

/// What a user gave as `SOURCE|WS`.
pub(super) enum Subject {
    Workspace(String),
    /// With a name that suits it.
    Source(SourceName, String),
}

/// Whether a word is a path of this machine, and not a name.
pub(super) fn is_path(word: &OsStr) -> bool {
    let bytes = word.as_encoded_bytes();
    let is_drive = cfg!(windows) && matches!(bytes, [_, b':']);
    bytes.iter().any(|&byte| is_separator(byte.into())) || word == "." || word == ".." || is_drive
}

/// Whether a path is written as a folder's, with a separator and then only `rest` at its end.
pub(super) fn ends_as_folder(path: &Path, rest: &str) -> bool {
    path.to_string_lossy().strip_suffix(rest).is_some_and(|it| it.ends_with(is_separator))
}

/// Where to mount. To Windows a bare `Z:` would be some folder on that drive.
pub(super) fn mount_place(word: &Path) -> std::io::Result<PathBuf> {
    match word.as_os_str().as_encoded_bytes() {
        [letter, b':'] if cfg!(windows) => {
            Ok(format!("{}:\\", letter.to_ascii_uppercase() as char).into())
        }
        _ => std::path::absolute(word),
    }
}

/// Parses a word that names a git commit, a bucket or the like, and returns the source with a
/// workspace name that suits it. Returns `None` for a folder and for a workspace.
fn parse_address(word: &OsStr) -> Result<Option<(SourceName, String)>> {
    let address = match SourceAddress::parse(word) {
        Err(error) if error.kind() == ErrorKind::Invalid => bail!(Usage(error.to_string())),
        parsed => parsed?,
    };
    let Some(address) = address else { return Ok(None) };
    let name = name_after(address.name_hint().as_ref());
    Ok(Some((address.into(), name)))
}

/// Whom the log is to name, if the user has said.
pub(super) fn client_name() -> Option<String> {
    let name = std::env::var_os("SANDFS_CLIENT").filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

impl Context {
    pub fn new(json: bool) -> Self {
        Self { json, home: None, client: None }
    }

    pub fn home(&mut self) -> Result<Home> {
        let home = self.home.take().map_or_else(Home::from_env, Ok)?;
        Ok(self.home.insert(home).clone())
    }

    /// Uses `home` in place of the one that the environment names.
    pub fn use_home(&mut self, home: Home) {
        self.home = Some(home);
    }

    /// The connection to the daemon, which is started if none runs.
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

    pub fn table(&mut self) -> Result<MountTable> {
        Ok(MountTable::read(&self.home()?)?)
    }

    pub fn locations(&mut self) -> Result<Vec<MountLocation>> {
        Ok(nfs::locations(&self.home()?, &self.table()?))
    }

    /// Unmounts places, the latest first, and returns once all is on the disk.
    pub fn detach(&mut self, locations: &[MountLocation], force: bool) -> Result<()> {
        Ok(client::detach_all(&self.home()?, self.client.as_mut(), locations, force)?)
    }

    /// Unmounts a workspace wherever it is, and `with_snapshots` those too.
    pub fn detach_workspace(&mut self, name: &str, with_snapshots: bool) -> Result<()> {
        Ok(client::detach_workspace(self.client()?, name, with_snapshots)?)
    }

    /// The home's copy directories, after those that were deleted, moved or replaced are marked
    /// lost.
    pub fn copies(&mut self) -> Result<Vec<copies::Record>> {
        let records = copies::records(&self.home()?);
        if records.iter().all(|it| it.is_lost || it.is_there()) {
            return Ok(records);
        }
        self.request(CheckCopies {})?;
        Ok(copies::records(&self.home()?))
    }

    /// The workspace and the path in it that a path of this machine shows, in a mount or a copy.
    pub fn inside(&mut self, path: &Path) -> Result<Option<(String, WorkspacePath)>> {
        if let Located::Inside { name, path, .. } = self.table()?.locate(path)? {
            return Ok(Some((name, path)));
        }
        let Some((copy, real)) = nfs::copy_at(&self.home()?, path)? else { return Ok(None) };
        let below = WorkspacePath::from_host(real.strip_prefix(copy.dir())?)?;
        Ok(Some((copy.name, below)))
    }

    /// The name `NAME@SNAPSHOT`, if that is what a word stands for.
    fn snapshot(&mut self, word: &OsStr) -> Result<Option<String>> {
        let bytes = word.as_encoded_bytes();
        let Some(sign) = bytes.iter().rposition(|&byte| byte == b'@') else { return Ok(None) };
        let (owner, label) =
            (&*os_str(&bytes[..sign]), String::from_utf8_lossy(&bytes[sign + 1..]));
        let name = match self.inside(owner.as_ref()) {
            _ if label.contains(is_separator) => return Ok(None),
            _ if !is_path(owner) => self.named(owner)?.name,
            Ok(Some((name, path))) if path.is_root() || owner == "." => name,
            _ => return Ok(None),
        };
        let workspace = WorkspaceRef::parse(&name);
        let given = workspace.at(Some(&label)).to_string();
        // One that is exported is there even after it has expired.
        if self.client()?.request(Describe { name: given.clone() }).is_ok() {
            return Ok(Some(given));
        }
        let label = self.find_snapshot(&name, &label)?.label();
        Ok(Some(workspace.at(Some(&label)).to_string()))
    }

    pub fn find_snapshot(&mut self, name: &str, label: &str) -> Result<Snapshot> {
        let mut all = self.request(Snapshots { name: name.into() })?.into_iter();
        all.find(|it| it.label() == label || it.number.to_string() == label).ok_or_else(|| {
            anyhow!(
                "{name} has no snapshot {}; see \"sandfs snapshots {name}\"",
                quote(label.as_bytes())
            )
        })
    }

    pub fn subject(&mut self, word: &OsStr) -> Result<Subject> {
        if let Some((source, name)) = parse_address(word)? {
            return Ok(Subject::Source(source, name));
        }
        if let Some(name) = self.snapshot(word)? {
            return Ok(Subject::Workspace(name));
        }
        if !is_path(word) {
            return Ok(Subject::Workspace(self.named(word)?.name));
        }
        let path = if cfg!(windows) { mount_place(word.as_ref())? } else { word.into() };
        if let Some((copy, _)) = nfs::copy_at(&self.home()?, &path)? {
            return Ok(Subject::Workspace(copy.name));
        }
        match self.table()?.locate(&path)? {
            Located::Inside { name, .. } => Ok(Subject::Workspace(name)),
            Located::Outside(path) => {
                let name = name_after(&path);
                Ok(Subject::Source(SourceName::Folder(path.into()), name))
            }
            Located::Overview(dir) => bail!("{} holds all workspaces; name one", shown(&dir)),
        }
    }

    fn named(&mut self, word: &OsStr) -> Result<Summary> {
        let name = word.to_string_lossy().into_owned();
        self.client()?.request(Describe { name }).map_err(|error| {
            if error.kind() != ErrorKind::NotFound || !Path::new(word).is_dir() {
                return error.into();
            }
            let (name, path) = (quote(word.as_encoded_bytes()), shown(&Path::new(".").join(word)));
            anyhow!("there is no workspace named {name}; for the folder, write {path}")
        })
    }

    /// The name of the workspace that a user gave as `WS`.
    pub fn workspace(&mut self, word: &OsStr) -> Result<String> {
        // From here on a look inside a mount cannot hang.
        self.client()?;
        let mut lost = self.copies()?.into_iter().filter(|it| it.is_lost);
        match self.subject(word)? {
            Subject::Workspace(name) => {
                lost.filter(|it| it.name == name).for_each(|it| output::note(it.note()));
                Ok(name)
            }
            Subject::Source(SourceName::Folder(path), _)
                if let Some(copy) = lost.find(|it| Path::new(&path).starts_with(it.dir())) =>
            {
                bail!("{}; give the workspace by that name", copy.note())
            }
            Subject::Source(SourceName::Folder(_), _) => bail!(
                "no workspace is mounted at {}; give one by its name, see \"sandfs list\"",
                quote(word.as_encoded_bytes())
            ),
            Subject::Source(..) => {
                bail!("that is a source; first make a workspace of it with \"sandfs create\"")
            }
        }
    }

    /// The source that a user gave as `SOURCE`, where a workspace will not do.
    pub fn source(&mut self, word: &OsStr) -> Result<SourceName> {
        if let Some((source, _)) = parse_address(word)? {
            return Ok(source);
        }
        if !is_path(word) {
            let (name, path) = (quote(word.as_encoded_bytes()), shown(&Path::new(".").join(word)));
            bail!(
                "{name} is no source; for a folder write {path}, for an archive archive:{name}, for a workspace use \"sandfs fork\""
            );
        }
        match self.subject(word)? {
            Subject::Source(source, _) => Ok(source),
            Subject::Workspace(name) => {
                bail!(
                    "{} is in the workspace {name}; use \"sandfs fork\"",
                    quote(word.as_encoded_bytes())
                )
            }
        }
    }

    /// Tells what the workspace's sources have had to leave out.
    pub fn note_warnings(&mut self, name: &str) -> Result<()> {
        let Details { mut warnings, conflicts, .. } =
            self.request(Inspect { name: name.into() })?;
        // Naming a workspace by its source has refreshed it, which may have written these.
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

    /// A host path that is read or written once, which may lie in a mount.
    pub fn host_path(&mut self, path: &Path) -> Result<SourceName> {
        Ok(SourceName::Folder(match self.table()?.locate(path)? {
            Located::Outside(path) => path.into(),
            _ => std::path::absolute(path)?.into(),
        }))
    }

    /// Paths of the workspace `name`: as they lead into its mount from here, else from its root.
    pub fn paths(&mut self, name: &str, words: &[PathBuf]) -> Result<Vec<WorkspacePath>> {
        let reference = WorkspaceRef::parse(name);
        let path = |word: &PathBuf| match self.inside(word) {
            Ok(Some((there, path))) if WorkspaceRef::parse(&there).name() == reference.name() => {
                Ok(path)
            }
            _ => Ok(WorkspacePath::from_host(word)?),
        };
        words.iter().map(path).collect()
    }
}
