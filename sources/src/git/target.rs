//! The repository that gets a branch, and a scratch one in which the branch is put together.

use std::{ffi::OsStr, fs, io, path::PathBuf, sync::Arc};

use bytes::Bytes;
use gix::{
    ObjectId, Repository,
    objs::{Kind as ObjectKind, Write, tree::EntryKind},
    refs::transaction::{Change, LogChange, PreviousValue, RefEdit},
};
use sandfs_core::{Mapping, WorkspacePath, quote};

use super::{
    GitSource,
    commit::Commit,
    inside, objects,
    program::Git,
    remote::{Remote, Scratch},
};
use crate::{Environment, FolderSource, Opener, contract::trouble};

pub(super) struct Target {
    /// The repository, unless it is on a server.
    pub local: Option<Repository>,
    /// The source's commit, unless the source is a folder.
    pub source: Option<Arc<Commit>>,
    pub scratch: Scratch,
    environment: Environment,
    opener: Opener,
}

impl Target {
    pub fn new(root: &Mapping, environment: &Environment, opener: &Opener) -> io::Result<Self> {
        let (local, source) = match &root.spec {
            Some(spec) if spec.kind == GitSource::KIND => {
                let commit = GitSource::restore(spec, opener)?.0.commit()?;
                (commit.objects.local.clone(), Some(commit))
            }
            Some(spec) if let Some(path) = FolderSource::path_in(spec) => {
                (Some(objects::open(&path)?), None)
            }
            _ => {
                return Err(io::Error::other(format!(
                    "{} is no git repository; apply without a branch",
                    root.label
                )));
            }
        };
        let local = local.map(|it| it.to_thread_local());
        let hash = local
            .as_ref()
            .map(|it| it.object_hash())
            .or(source.as_ref().map(|it| it.root.id.kind()));
        let scratch = Scratch::new(opener, hash.unwrap_or(gix::hash::Kind::Sha1))?;
        let target = Self {
            local,
            source,
            scratch,
            environment: environment.clone(),
            opener: opener.clone(),
        };
        target.furnish()?;
        Ok(target)
    }

    /// Lets the scratch repository see the history that the branch builds on, without its files.
    fn furnish(&self) -> io::Result<()> {
        let dir = self.scratch.0.path();
        if let Some(local) = &self.local {
            let objects = std::path::absolute(local.common_dir())?.join("objects");
            fs::write(dir.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
            let _ = fs::copy(local.common_dir().join("shallow"), dir.join("shallow"));
        }
        let Some(commit) = self.source.as_ref().filter(|it| it.objects.remote.is_some()) else {
            return Ok(());
        };
        let work = self.scratch.open()?;
        let trees = commit.walk(commit.root)?.into_iter().filter(|it| it.1.kind == EntryKind::Tree);
        for (id, kind) in trees
            .map(|it| (it.1.id, ObjectKind::Tree))
            .chain([(commit.objects.commit, ObjectKind::Commit)])
        {
            if !work.has_object(id) {
                work.objects.write_buf(kind, &commit.objects.structure(id)?).map_err(trouble)?;
            }
        }
        fs::write(dir.join("shallow"), format!("{}\n", commit.objects.commit))
    }

    fn remote(&self) -> Option<Remote> {
        let url =
            &self.source.as_ref().filter(|_| self.local.is_none())?.objects.remote.as_ref()?.url;
        Some(Remote::new(url, Some(&self.environment), &self.opener))
    }

    /// git in the user's repository, with whatever it writes going to the scratch one.
    fn git(&self) -> io::Result<Git> {
        let own = self.local.as_ref().map(|it| std::path::absolute(it.git_dir())).transpose()?;
        let dir: PathBuf = own.unwrap_or(self.scratch.0.path().into());
        let mut git = Git::new(&dir, &self.environment, self.opener.terrain());
        git.command.env("GIT_OBJECT_DIRECTORY", self.scratch.0.path().join("objects"));
        if let Some(top) = self.local.as_ref().and_then(|it| it.workdir()) {
            git.command.current_dir(top).env("GIT_WORK_TREE", top);
        }
        Ok(git)
    }

    /// `role` is `AUTHOR` or `COMMITTER`. A user who has set no name gets sandfs's.
    pub fn identity(&self, role: &str) -> String {
        let asked =
            self.git().and_then(|git| git.run(&["var", &format!("GIT_{role}_IDENT")], Vec::new()));
        let fallback = || {
            format!("sandfs <sandfs@localhost> {} +0000", sandfs_core::Timestamp::now().split().0)
        };
        asked.map_or_else(|_| fallback(), |line| String::from_utf8_lossy(&line).trim().into())
    }

    /// A file of the user's work tree as `git add` would store it, with line ends and LFS seen to.
    pub fn clean(&self, path: &WorkspacePath, bytes: Bytes) -> io::Result<Bytes> {
        let option = [b"--path=", path.relative()].concat();
        let option = gix::path::from_byte_slice(&option).map_err(trouble)?.as_os_str();
        let args = ["hash-object", "-w", "--stdin"].map(OsStr::new);
        let printed = self.git()?.run(&[&args[..], &[option]].concat(), bytes.into())?;
        let id = ObjectId::from_hex(printed.trim_ascii()).map_err(trouble)?;
        Ok(self.scratch.open()?.find_object(id).map_err(trouble)?.detach().data.into())
    }

    /// Whether the repository has an object, with all that it names.
    pub fn knows(&self, id: ObjectId) -> bool {
        self.local.as_ref().is_some_and(|it| it.has_object(id))
            || self.source.as_ref().is_some_and(|it| it.objects.commit == id)
    }

    pub fn is_partial(&self) -> bool {
        self.local.as_ref().is_none_or(|it| objects::promisor(it).is_some())
    }

    pub fn check_vacant(&self, name: &str) -> io::Result<()> {
        let is_taken = match (&self.local, self.remote()) {
            (Some(local), _) => {
                let is_checked_out =
                    local.head_name().ok().flatten().is_some_and(|it| it.as_bstr() == name);
                let is_nested = |outer: &[u8], inner: &[u8]| {
                    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(b"/"))
                };
                for branch in local
                    .references()
                    .map_err(trouble)?
                    .local_branches()
                    .map_err(trouble)?
                    .flatten()
                {
                    let other = branch.name().as_bstr();
                    if is_nested(other, name.as_bytes()) || is_nested(name.as_bytes(), other) {
                        let message = format!(
                            "git cannot have that branch beside {}; choose another name",
                            quote(branch.name().shorten())
                        );
                        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
                    }
                }
                is_checked_out || local.try_find_reference(name).map_err(trouble)?.is_some()
            }
            (None, remote) => remote.map_or(Ok(false), |it| it.has_branch(&self.scratch, name))?,
        };
        let name = quote(name.trim_start_matches("refs/heads/").as_bytes());
        let taken = || {
            io::Error::new(
                io::ErrorKind::AlreadyExists,
                format!("the branch {name} exists already; choose another name"),
            )
        };
        if is_taken { Err(taken()) } else { Ok(()) }
    }

    fn add_all_files(&self, work: &Repository) -> io::Result<()> {
        let Some(commit) = &self.source else { return Ok(()) };
        for id in commit.sizes(commit.walk(commit.root)?.iter().map(|it| &it.1))?.into_keys() {
            work.objects.write_buf(ObjectKind::Blob, &commit.objects.blob(id)?).map_err(trouble)?;
        }
        Ok(())
    }

    /// Brings `tip` over, objects first, and makes the ref `name`.
    pub fn publish(&self, work: &Repository, tip: ObjectId, name: &str) -> io::Result<()> {
        let new = inside::new_objects(work, tip, self.is_partial(), |id| self.knows(id))?;
        let Some(local) = &self.local else {
            let remote = self.remote().ok_or(io::ErrorKind::Unsupported)?;
            return match remote.push(&self.scratch, tip, name) {
                // An older server does not say what it has, so git sends it all files.
                Err(error) if error.to_string().contains("unable to read") => {
                    self.add_all_files(work).and_then(|()| remote.push(&self.scratch, tip, name))
                }
                outcome => outcome,
            };
        };
        inside::copy(&new, work, local)?;
        let log = LogChange { message: "sandfs apply".into(), ..LogChange::default() };
        let change = Change::Update { log, expected: PreviousValue::MustNotExist, new: tip.into() };
        let edit = RefEdit { change, name: name.try_into().map_err(trouble)?, deref: false };
        let identity = self.identity("COMMITTER");
        let committer =
            gix::actor::SignatureRef::from_bytes(identity.as_bytes()).map_err(trouble)?;
        local.edit_references_as([edit], Some(committer)).map(drop).map_err(trouble)
    }
}
