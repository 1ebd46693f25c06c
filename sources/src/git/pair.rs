//! A repository in a workspace, the source's repository that it came from, and a scratch one in
//! which git can work on both.
//!
//! git never runs on the workspace's own settings or hooks, since a program there can write them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use gix::{
    ObjectId, Repository,
    bstr::ByteSlice,
    hash::Kind as Hash,
    objs::{Kind as ObjectKind, Write, tree::EntryKind},
};
use sandfs_core::{Error, ErrorKind, Mapping, Result, Workspace, WorkspacePath};

use super::{
    Git, GitSource, Location, Refs, SourceState,
    commit::Commit,
    dot_git::format_settings,
    inside::{self, Files, Objects, wait},
    objects, open_objects, read_regular,
    remote::{Remote, Scratch},
    staged,
};
use crate::{
    Environment, FolderSource, NullClassifier, Opener, WorkTreeSource,
    error::{other_error, source_error},
    work_tree,
};

/// What all repositories of one operation share.
#[derive(Clone)]
pub(super) struct Context {
    /// A checkpoint of the workspace.
    pub state: Workspace,
    pub environment: Environment,
    pub opener: Opener,
}

/// The source's repository on this machine.
pub(super) struct Real {
    /// For a repository without a work tree, `top` is its git directory.
    pub location: Location,
    pub objects: Repository,
}

/// A workspace's repository, called "inside", together with the source's, called "real".
pub(super) struct Pair {
    pub cx: Context,
    /// The top of the work tree in the workspace.
    pub top: WorkspacePath,
    /// The git directory in the workspace, unless it has none.
    pub git_dir: Option<WorkspacePath>,
    /// `None` if the source's repository is on a server, or if the source lacks it.
    pub real: Option<Real>,
    /// The source's commit, if the source is one and not a folder.
    pub commit: Option<Arc<Commit>>,
    /// The git directory as the workspace first got it, if the source is a work tree.
    pub snapshot: Option<PathBuf>,
    /// Whether the workspace has this repository from its source, and did not make or clone it.
    pub is_from_source: bool,
    pub scratch: Scratch,
    /// What [`Self::load`] copied from the workspace's git directory, apart from objects.
    pub loaded: Files,
}

/// The workspace's path `relative` under `dir`.
pub(super) fn under(dir: &WorkspacePath, relative: &str) -> WorkspacePath {
    WorkspacePath::new(relative).map_or_else(|_| dir.clone(), |below| dir.append(&below))
}

fn without_work_tree(git_dir: &Path, common_dir: &Path) -> io::Result<Location> {
    let [git_dir, common_dir] = [git_dir, common_dir].map(std::path::absolute);
    let git_dir = git_dir?;
    Ok(Location {
        top: git_dir.clone(),
        git_dir,
        common_dir: common_dir?,
        prefix: WorkspacePath::root(),
    })
}

/// The source's repository for the folder `below` of a mapping. `git_dir` is the path of the
/// workspace's git directory in the same mapping.
fn find_real(
    cx: &Context,
    mapping: &Mapping,
    commit: Option<&Commit>,
    (below, git_dir): (&WorkspacePath, Option<WorkspacePath>),
) -> io::Result<Option<Location>> {
    let root = WorkspacePath::root();
    let (folder, outer) = match (commit, mapping.spec.as_ref()) {
        (Some(commit), _) => {
            let Some(local) = commit.objects.local() else { return Ok(None) };
            let outer = without_work_tree(local.git_dir(), local.common_dir())?;
            (local.workdir().map(PathBuf::from), Some(outer))
        }
        (None, Some(spec)) if let Some(folder) = FolderSource::path_in(spec) => {
            let outer = work_tree::locate(&folder, &root, &cx.opener);
            // Only a work tree source gives a subfolder the history that its commits build on.
            let outer =
                outer.filter(|it| !it.is_subfolder() || WorkTreeSource::has_private_git(spec));
            // A linked work tree can be removed while its repository stays.
            let shared = WorkTreeSource::common_dir_in(spec).filter(|it| it.join("HEAD").is_file());
            let outer = match (outer, shared) {
                (None, Some(dir)) => Some(without_work_tree(&dir, &dir)?),
                (outer, _) => outer,
            };
            (Some(folder), outer)
        }
        _ => return Ok(None),
    };
    if below.is_root() {
        return Ok(outer);
    }
    if let Some(found) = folder.and_then(|folder| work_tree::locate(&folder, below, &cx.opener)) {
        return Ok(Some(found));
    }
    // The source can have the repository of a submodule that is not checked out there.
    let module = git_dir.and_then(|it| it.strip_prefix(&under(&root, ".git")));
    let module = module.zip(outer).and_then(|(module, outer)| module.under(&outer.git_dir).ok());
    module.filter(|it| it.join("HEAD").is_file()).map(|it| without_work_tree(&it, &it)).transpose()
}

impl Pair {
    /// The repository whose work tree has its top at `top`. Blocks, as do all other methods.
    pub fn open(cx: &Context, top: &WorkspacePath) -> Result<Self> {
        let mappings = cx.state.mappings()?;
        let mapping = mappings.iter().rfind(|it| top.starts_with(&it.at));
        let mut git_dir = wait(cx.state.git_dir(top))?;
        // A policy can hide it.
        git_dir.take_if(|dir| wait(cx.state.lstat(&*dir)).is_err());
        let mut real = None;
        let mut commit = None;
        let mut snapshot = None;
        if let Some((mapping, below)) = mapping.and_then(|it| Some((it, top.strip_prefix(&it.at)?)))
        {
            if let Some(spec) = mapping.spec.as_ref().filter(|it| it.kind == GitSource::KIND) {
                commit = Some(
                    GitSource::restore(spec, &cx.opener)
                        .and_then(|it| it.0.commit())
                        .map_err(source_error)?,
                );
            }
            let own_dir = git_dir.as_ref().and_then(|it| it.strip_prefix(&mapping.at));
            real = find_real(cx, mapping, commit.as_deref(), (&below, own_dir))
                .map_err(source_error)?;
            if !below.is_root() {
                commit = None;
            }
            let all =
                mapping.spec.as_ref().and_then(|it| WorkTreeSource::snapshot_in(it, &cx.opener));
            let own =
                all.and_then(|it| Location::at(&below.under(&it.tree()).ok()?, &NullClassifier));
            snapshot = own.map(|it| it.git_dir);
        }
        let open = |location: Location| {
            let mut objects = open_objects(&location.git_dir)?.to_thread_local();
            objects.objects.ignore_replacements = true;
            Ok(Real { location, objects })
        };
        let real = real.map(open).transpose().map_err(source_error)?;
        let is_from_source = match &git_dir {
            Some(dir) => wait(cx.state.has_original(&under(dir, "HEAD")))?,
            None => real.is_some() || commit.is_some(),
        };
        let hash = match (&real, &commit, &git_dir) {
            (Some(real), ..) => real.objects.object_hash(),
            (_, Some(commit), _) => commit.root.id.kind(),
            (.., Some(dir)) => inside::hash_kind(&cx.state, dir),
            _ => Hash::Sha1,
        };
        Ok(Self {
            cx: cx.clone(),
            top: top.clone(),
            snapshot: if is_from_source { snapshot } else { None },
            git_dir,
            real,
            commit,
            is_from_source,
            scratch: Scratch::new(&cx.opener, hash).map_err(source_error)?,
            loaded: Files::new(),
        })
    }

    fn objects_dir(&self) -> PathBuf {
        self.scratch.0.path().join("objects")
    }

    /// The scratch git directory that has the workspace's refs and index.
    pub fn inside_dir(&self) -> PathBuf {
        self.scratch.0.path().join("inside")
    }

    /// Copies the workspace's repository into the scratch one, and opens its objects. They include
    /// those of the source.
    pub fn load(&mut self, wanted: Objects) -> Result<Repository> {
        let mut alternates = Vec::new();
        if let Some(git_dir) = &self.git_dir {
            let snapshot = self.snapshot.as_ref().map(|it| it.join("objects"));
            let state = &self.cx.state;
            if inside::copy_objects(
                state,
                git_dir,
                snapshot.as_deref(),
                &self.objects_dir(),
                wanted,
            )? {
                alternates.extend(snapshot);
            }
            let with_index = wanted == Objects::All
                && (self.commit.is_none() || inside::has_changed(state, &under(git_dir, "index"))?);
            self.loaded = inside::read_refs(state, git_dir, with_index)?;
        }
        alternates.extend(self.real.as_ref().map(|it| it.location.common_dir.join("objects")));
        self.write_scratch(&alternates).and_then(|()| self.scratch.open()).map_err(source_error)
    }

    /// Writes the loaded refs and the settings into the scratch repository.
    fn write_scratch(&self, alternates: &[PathBuf]) -> io::Result<()> {
        let lines = alternates.iter().map(|it| [it.as_os_str().as_encoded_bytes(), b"\n"].concat());
        fs::write(self.objects_dir().join("info/alternates"), Vec::from_iter(lines.flatten()))?;
        let dir = self.inside_dir();
        let work = self.scratch.open()?;
        fs::create_dir_all(dir.join("refs"))?;
        fs::write(dir.join("HEAD"), Refs::default().head_file())?;
        for (path, bytes) in &self.loaded {
            let file = path.under(&dir)?;
            fs::create_dir_all(file.parent().unwrap_or(&dir))?;
            fs::write(file, bytes)?;
        }
        let mut config = format_settings(work.object_hash())
            + "[core]\n\tbare = true\n\tlogAllRefUpdates = true\n";
        if dir.join("reftable").is_dir() {
            config += "\trepositoryformatversion = 1\n[extensions]\n\trefstorage = reftable\n";
        }
        fs::write(dir.join("config"), config)?;

        // The commit of a local source has its history in that repository.
        let has_history = self.commit.is_some() && self.real.is_some();
        let mut shallow = if has_history { Vec::new() } else { read_regular(&dir.join("shallow")) };
        shallow.extend(
            self.real.iter().flat_map(|it| read_regular(&it.location.common_dir.join("shallow"))),
        );
        if let Some(commit) = self.commit.as_ref().filter(|it| it.objects.remote.is_some()) {
            shallow.extend(format!("{}\n", commit.objects.commit).as_bytes());
            let trees =
                commit.walk(commit.root)?.into_iter().filter(|it| it.1.kind == EntryKind::Tree);
            let trees = trees.map(|it| (it.1.id, ObjectKind::Tree));
            for (id, kind) in trees.chain([(commit.objects.commit, ObjectKind::Commit)]) {
                if !work.has_object(id) {
                    work.objects
                        .write_buf(kind, &commit.objects.structure(id)?)
                        .map_err(other_error)?;
                }
            }
        }
        let _ = fs::remove_file(dir.join("shallow"));
        if !shallow.is_empty() {
            fs::write(dir.join("shallow"), &shallow)?;
            fs::write(self.scratch.0.path().join("shallow"), &shallow)?;
        }
        Ok(())
    }

    fn git(&self, git_dir: &Path) -> Git {
        Git::local(git_dir, &self.cx.environment, self.cx.opener.classifier())
    }

    /// git on the workspace's refs and on all objects, after [`Self::load`].
    pub fn git_inside(&self) -> Git {
        self.git(&self.inside_dir()).env("GIT_OBJECT_DIRECTORY", self.objects_dir())
    }

    /// git in the source's repository, or in the scratch one if that is on a server.
    pub fn git_in_source(&self) -> Git {
        self.git(self.real.as_ref().map_or(self.scratch.0.path(), |it| &it.location.git_dir))
    }

    /// Like [`Self::git_in_source`], but it reads all objects and writes none to the source.
    pub fn git_on_source_refs(&self) -> Git {
        self.git_in_source().env("GIT_OBJECT_DIRECTORY", self.objects_dir())
    }

    /// The workspace's refs, after [`Self::load`].
    pub fn inside_refs(&self) -> io::Result<Refs> {
        Refs::read(|| self.git_inside())
    }

    /// The refs that the source's repository has now. A server's are not asked for.
    pub fn real_refs(&self) -> io::Result<Refs> {
        match self.real {
            Some(_) => Refs::read(|| self.git_in_source()),
            None => Ok(Refs::default()),
        }
    }

    /// The path of the workspace's root in the source's work tree, if it is a subfolder there.
    pub fn subfolder(&self) -> Option<&WorkspacePath> {
        self.real.as_ref().map(|it| &it.location.prefix).filter(|it| !it.is_root())
    }

    /// What the source's repository had when the workspace last took it in, if that was recorded.
    pub fn source_state(&self) -> Result<Option<SourceState>> {
        let Some((git_dir, snapshot)) = self.git_dir.as_ref().zip(self.snapshot.as_ref()) else {
            return Ok(None);
        };
        let path = under(git_dir, SourceState::FILE);
        if let Some((text, ..)) = wait(self.cx.state.read_original(&path))? {
            let unknown =
                || Error::new(ErrorKind::NewerFormat, "it cannot be read; upgrade sandfs");
            return SourceState::decode(&text).map(Some).ok_or_else(|| unknown().at(&path));
        }
        let from_snapshot = || {
            let refs = Refs::read(|| self.git(snapshot))?;
            let hash = self.scratch.open()?.object_hash();
            let index = staged::read(&snapshot.join("index"), hash, &WorkspacePath::root())?;
            Ok(SourceState { inside: refs.clone(), real: refs, staged: staged::digest(&index)? })
        };
        from_snapshot().map(Some).map_err(source_error)
    }

    /// The refs that the workspace had when it was made.
    pub fn first_refs(&self) -> Result<Refs> {
        match &self.snapshot {
            Some(snapshot) => Refs::read(|| self.git(snapshot)).map_err(source_error),
            None => self.start_refs(),
        }
    }

    /// The refs from which the workspace's own commits start.
    pub fn start_refs(&self) -> Result<Refs> {
        if let Some(commit) = &self.commit {
            return Ok(Refs { head: Some(commit.objects.commit), ..Refs::default() });
        }
        match self.source_state()? {
            Some(state) => Ok(state.inside),
            None if self.is_from_source => self.real_refs().map_err(source_error),
            None => Ok(Refs::default()),
        }
    }

    /// The server, if the source's repository is on one.
    pub fn remote(&self) -> Option<Remote> {
        if self.real.is_some() {
            return None;
        }
        let url = &self.commit.as_ref()?.objects.remote.as_ref()?.url;
        Some(Remote::new(url, Some(&self.cx.environment), &self.cx.opener))
    }

    /// Whether the source lacks some blobs that its commits name.
    pub fn is_partial(&self) -> bool {
        self.real.as_ref().is_none_or(|it| objects::promisor(&it.objects).is_some())
    }

    /// The lines for the author and the committer of a new commit. A user who has set no name gets
    /// the name "sandfs".
    pub fn identities(&self) -> [String; 2] {
        ["AUTHOR", "COMMITTER"].map(|role| {
            match self.git_in_source().run(&["var", &format!("GIT_{role}_IDENT")], Vec::new()) {
                Ok(line) => String::from_utf8_lossy(&line).trim().into(),
                Err(_) => {
                    let now = sandfs_core::Timestamp::now().split().0;
                    format!("sandfs <sandfs@localhost> {now} +0000")
                }
            }
        })
    }

    /// The commit that is being merged in the workspace.
    pub fn merge_head(&self) -> Option<ObjectId> {
        ObjectId::from_hex(self.git_file("MERGE_HEAD")?.lines().next()?).ok()
    }

    /// Whether a merge is under way that a refresh began. git's own merge also writes `MERGE_MODE`.
    pub fn is_merge_from_refresh(&self) -> bool {
        self.merge_head().is_some() && self.git_file("MERGE_MODE").is_none()
    }

    /// The content of a file of the workspace's git directory.
    pub fn git_file(&self, name: &str) -> Option<Bytes> {
        wait(self.cx.state.read(under(self.git_dir.as_ref()?, name))).ok()
    }
}

/// What `git rev-list` gives for what `tips` reach and `known` do not. A known id may be missing.
pub(super) fn rev_list(
    git: Git,
    options: &[&str],
    tips: impl IntoIterator<Item = ObjectId>,
    known: impl IntoIterator<Item = ObjectId>,
) -> io::Result<Vec<ObjectId>> {
    let mut input = String::from_iter(tips.into_iter().map(|id| format!("{id}\n")));
    if input.is_empty() {
        return Ok(Vec::new());
    }
    input.extend(known.into_iter().map(|id| format!("^{id}\n")));
    let args = [&["rev-list", "--ignore-missing", "--stdin"], options].concat();
    let listed = git.env("GIT_NO_REPLACE_OBJECTS", "1").run(&args, input.into())?;
    Ok(listed.lines().filter_map(super::refs::id_and_rest).map(|(id, _)| id).collect())
}

/// Whether `descendant` is `ancestor` or builds on it.
pub(super) fn contains(git: Git, descendant: ObjectId, ancestor: ObjectId) -> io::Result<bool> {
    Ok(rev_list(git, &["-1"], [ancestor], [descendant])?.is_empty())
}
