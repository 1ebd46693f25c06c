//! What every command has at hand, and what the words `WS` and `SOURCE` stand for.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use sandfs_core::{ErrorKind, WorkspacePath, quote};

use crate::daemon::{
    Client, Home,
    mounts::{self, Located, MountTable, Place},
    process::program,
    request::{Describe, MountsChanged, Request, SourceName, Summary},
    shown,
};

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
    word.as_bytes().contains(&b'/') || word == "." || word == ".."
}

/// A name that a workspace can have, as near as can be to that of a folder.
pub(super) fn name_after(path: &Path) -> String {
    let text = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '+');
    let name = text.replace(|c| !is_plain(c), "-");
    match name.trim_start_matches(['-', '.']) {
        "" => "workspace".into(),
        name => name[..name.floor_char_boundary(100)].into(),
    }
}

impl Context {
    pub fn new(json: bool) -> Self {
        Self { json, home: None, client: None }
    }

    pub fn home(&mut self) -> Result<Home> {
        let home = self.home.take().map_or_else(Home::from_env, Ok)?;
        Ok(self.home.insert(home).clone())
    }

    /// The connection to the daemon, which is started if none runs.
    pub fn client(&mut self) -> Result<&mut Client> {
        let client = match self.client.take() {
            Some(client) => client,
            None => Client::open(&self.home()?, &program())?,
        };
        Ok(self.client.insert(client))
    }

    pub fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        Ok(self.client()?.ask(request)?)
    }

    pub fn table(&mut self) -> Result<MountTable> {
        Ok(MountTable::read(&self.home()?)?)
    }

    pub fn places(&mut self) -> Result<Vec<Place>> {
        Ok(mounts::places(&self.home()?, &self.table()?))
    }

    /// Unmounts places, the latest first, and returns once all is on the disk.
    pub fn detach(&mut self, places: &[Place], force: bool) -> Result<()> {
        let home = self.home()?;
        let outcome =
            places.iter().rev().try_for_each(|p| mounts::detach(&home, p, force, &program()));
        if let Some(client) = self.client.as_mut().filter(|_| !places.is_empty()) {
            // After `force`, programs may still have removed files open, which must stay.
            let names = places.iter().filter(|_| !force).filter_map(|p| p.name.clone()).collect();
            client.ask(MountsChanged { names })?;
        }
        Ok(outcome?)
    }

    /// Unmounts a workspace wherever it is.
    pub fn detach_workspace(&mut self, name: &str) -> Result<()> {
        let mut places = self.places()?;
        places.retain(|place| place.name.as_deref() == Some(name));
        self.detach(&places, false)
    }

    pub fn subject(&mut self, word: &OsStr) -> Result<Subject> {
        if !is_path(word) {
            return Ok(Subject::Workspace(self.named(word)?.name));
        }
        match self.table()?.locate(word.as_ref())? {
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
        self.client()?.ask(Describe { name }).map_err(|error| {
            if error.kind() != ErrorKind::NotFound || !Path::new(word).is_dir() {
                return error.into();
            }
            let (name, path) = (quote(word.as_bytes()), shown(&Path::new(".").join(word)));
            anyhow!("there is no workspace named {name}; for the folder, write {path}")
        })
    }

    /// The name of the workspace that a user gave as `WS`.
    pub fn workspace(&mut self, word: &OsStr) -> Result<String> {
        match self.subject(word)? {
            Subject::Workspace(name) => Ok(name),
            Subject::Source(..) => bail!(
                "no workspace is mounted at {}; give one by its name, see \"sandfs list\"",
                quote(word.as_bytes())
            ),
        }
    }

    /// The source that a user gave as `SOURCE`, where a workspace will not do.
    pub fn source(&mut self, word: &OsStr) -> Result<SourceName> {
        if !is_path(word) {
            let (name, path) = (quote(word.as_bytes()), shown(&Path::new(".").join(word)));
            bail!(
                "{name} is no source; for a folder write {path}, for a workspace use \"sandfs fork\""
            );
        }
        match self.subject(word)? {
            Subject::Source(source, _) => Ok(source),
            Subject::Workspace(name) => {
                bail!("{} is in the workspace {name}; use \"sandfs fork\"", quote(word.as_bytes()))
            }
        }
    }

    /// Paths of the workspace `name`: as they lead into its mount from here, else from its root.
    pub fn paths(&mut self, name: &str, words: &[PathBuf]) -> Result<Vec<WorkspacePath>> {
        let table = if words.is_empty() { MountTable::default() } else { self.table()? };
        let path = |word: &PathBuf| match table.locate(word) {
            Ok(Located::Inside { name: there, path, .. }) if there == name => Ok(path),
            _ => Ok(WorkspacePath::new(word.as_os_str().as_bytes())?),
        };
        words.iter().map(path).collect()
    }
}
