//! One commit's objects, from a local repository, the cache or a server, in that order.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Range,
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use gix::{
    ObjectId, Repository, ThreadSafeRepository,
    objs::{CommitRef, TreeRefIter},
};
use parking_lot::Mutex;
use sandfs_core::quote;

use super::remote::Remote;
use crate::{
    Environment, Opener, PathClass,
    cache::{BLOCK, Key},
    error::other_error,
};

/// A commit and all of its trees.
type Skeleton = HashMap<ObjectId, Bytes>;

/// Opens a repository by its own settings alone. Its refs may be unreadable.
pub(crate) fn open_objects(path: &Path) -> io::Result<ThreadSafeRepository> {
    ThreadSafeRepository::open_opts(path, gix::open::Options::isolated()).map_err(|cause| {
        let shown = quote(path.as_os_str().as_encoded_bytes());
        io::Error::other(format!(
            "cannot open {shown} as a git repository; give the top of one ({})",
            other_error(cause)
        ))
    })
}

/// Like [`open_objects`], but fails unless the refs can be read too.
pub(super) fn open(path: &Path) -> io::Result<ThreadSafeRepository> {
    let shown = quote(path.as_os_str().as_encoded_bytes());
    let found = open_objects(path)?;
    match found.to_thread_local().common_dir().join("reftable").exists() {
        true => Err(io::Error::other(format!(
            "{shown} keeps its refs as a reftable, which cannot be read; give it as a file:// URL"
        ))),
        false => Ok(found),
    }
}

pub(super) fn no_revision(repository: &str, revision: &str) -> io::Error {
    let revision = quote(revision.as_bytes());
    io::Error::other(format!(
        "{repository} has no commit {revision}; give a branch, a tag or a commit's id"
    ))
}

pub(super) fn resolve(
    repository: &Repository,
    label: &str,
    revision: &str,
) -> io::Result<ObjectId> {
    let found = repository
        .rev_parse_single(revision)
        .ok()
        .and_then(|id| id.object().ok()?.peel_to_commit().ok());
    found.map(|commit| commit.id).ok_or_else(|| no_revision(label, revision))
}

/// The server that has what a partial clone lacks.
pub(super) fn promisor(repository: &Repository) -> Option<String> {
    let settings = repository.config_snapshot();
    let is_promisor =
        |name: &String| settings.boolean(format!("remote.{name}.promisor").as_str()) == Some(true);
    let name = repository.remote_names().iter().map(|name| name.to_string()).find(is_promisor);
    let name = name.or_else(|| Some(settings.string("extensions.partialClone")?.to_string()))?;
    Some(settings.string(format!("remote.{name}.url").as_str())?.to_string())
}

fn find(repository: &Repository, id: ObjectId) -> io::Result<Option<Bytes>> {
    Ok(repository
        .try_find_object(id)
        .map_err(other_error)?
        .map(|object| object.detach().data.into()))
}

fn key(id: ObjectId) -> Key {
    Key::of(&[b"git", id.as_bytes()])
}

pub(crate) struct Objects {
    pub commit: ObjectId,
    pub local: Option<ThreadSafeRepository>,
    pub(super) remote: Option<Remote>,
    pub opener: Opener,
    skeleton: Mutex<Option<Arc<Skeleton>>>,
    sizes: quick_cache::sync::Cache<ObjectId, u64>,
    /// Held while a large file is unpacked or fetched, so that its readers share the work.
    unpacking: Mutex<()>,
}

impl Objects {
    fn with(
        commit: ObjectId,
        local: Option<ThreadSafeRepository>,
        remote: Option<Remote>,
        opener: &Opener,
    ) -> Self {
        // gix loads each pack's index when it is first needed, and a thread can miss an object while
        // another loads it. Counting loads them all now. A damaged pack fails the read that needs it.
        if let Some(local) = &local {
            let _ = local.to_thread_local().objects.packed_object_count();
        }
        let (skeleton, unpacking) = Default::default();
        let sizes = quick_cache::sync::Cache::new(1 << 16);
        Self { commit, local, remote, opener: opener.clone(), skeleton, sizes, unpacking }
    }

    /// The blobs of a private repository, which belong to no one commit.
    pub fn of_snapshot(local: ThreadSafeRepository, opener: &Opener) -> Self {
        Self::with(local.to_thread_local().object_hash().null(), Some(local), None, opener)
    }

    pub(super) fn of_remote(remote: Remote, commit: ObjectId, opener: &Opener) -> Self {
        Self::with(commit, None, Some(remote), opener)
    }

    /// The commit that `revision` stands for on a server now. Its trees are fetched unless cached.
    pub(super) fn of_revision(remote: Remote, revision: &str, opener: &Opener) -> io::Result<Self> {
        let (id, name) = remote.resolve(revision)?;
        let cache = opener.cache();
        // A full id may be an annotated tag's, which only the fetched object tells.
        let target = key(id).part("target", 0);
        let tagged = cache.get(target).and_then(|it| ObjectId::try_from(&it[..]).ok());
        let mut objects = Self::of_remote(remote.clone(), tagged.unwrap_or(id), opener);
        let skeleton = match objects.cached_skeleton() {
            Some(skeleton) => skeleton,
            None => {
                let scratch = remote.fetch_commit(id, name.as_deref(), false)?;
                let fetched = scratch.open()?;
                objects.commit = resolve(&fetched, &remote.url, &id.to_string())
                    .map_err(|_| no_revision(&remote.url, revision))?;
                if objects.commit != id {
                    cache.put(target, objects.commit.as_bytes());
                }
                objects.keep_skeleton(&fetched)?
            }
        };
        *objects.skeleton.get_mut() = Some(Arc::new(skeleton));
        Ok(objects)
    }

    pub fn of_local(
        path: &Path,
        revision: &str,
        environment: Option<&Environment>,
        opener: &Opener,
    ) -> io::Result<Self> {
        let label = quote(path.as_os_str().as_encoded_bytes());
        if opener.classifier().at(path) == PathClass::Skipped {
            return Err(io::Error::other(format!(
                "{label} is in a workspace; use \"sandfs fork\""
            )));
        }
        let local = open(path)?;
        let mut repository = local.to_thread_local();
        repository.objects.ignore_replacements = true;
        let commit = resolve(&repository, &label, revision)?;
        let remote = promisor(&repository).map(|url| Remote::new(&url, environment, opener));
        Ok(Self::with(commit, Some(local), remote, opener))
    }

    pub fn local(&self) -> Option<Repository> {
        let mut repository = self.local.as_ref()?.to_thread_local();
        repository.objects.ignore_replacements = true;
        Some(repository)
    }

    fn lost(&self, id: ObjectId) -> io::Error {
        io::Error::other(match self.commit.is_null() {
            true => format!("the snapshot of its repository lacks the object {id}"),
            false => format!("the repository lacks the object {id} of the commit {}", self.commit),
        })
    }

    fn keep(&self, id: ObjectId, start: u64, bytes: &[u8]) {
        let cache = self.opener.cache();
        cache.put_blocks(key(id), start, &bytes[bytes.len().min(start as usize)..]);
        if bytes.len() as u64 >= BLOCK {
            cache.put(key(id).part("size", 0), &(bytes.len() as u64).to_le_bytes());
        }
    }

    /// Takes the commit and its trees from what was fetched, and its files into the cache.
    fn harvest(&self, fetched: &Repository) -> io::Result<Skeleton> {
        let need = |id| find(fetched, id)?.ok_or_else(|| self.lost(id));
        let commit = need(self.commit)?;
        let hash = self.commit.kind();
        let unfit = |_| io::Error::other(format!("{} is no commit", self.commit));
        let mut pending = vec![CommitRef::from_bytes(&commit, hash).map_err(unfit)?.tree()];
        let mut skeleton = Skeleton::from([(self.commit, commit)]);
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let tree = need(id)?;
            for entry in TreeRefIter::from_bytes(&tree, hash) {
                let entry = entry.map_err(other_error)?;
                let id = entry.oid.to_owned();
                if entry.mode.is_tree() {
                    pending.extend(seen.insert(id).then_some(id));
                } else if !entry.mode.is_commit() && fetched.has_object(id) && seen.insert(id) {
                    self.keep(id, 0, &need(id)?);
                }
            }
            skeleton.insert(id, tree);
        }
        Ok(skeleton)
    }

    fn cached_skeleton(&self) -> Option<Skeleton> {
        let saved = self.opener.cache().get(key(self.commit).part("trees", 0))?;
        let all: Vec<(&[u8], &[u8])> = postcard::from_bytes(&saved).ok()?;
        all.into_iter()
            .map(|(id, bytes)| Some((ObjectId::try_from(id).ok()?, saved.slice_ref(bytes))))
            .collect()
    }

    fn keep_skeleton(&self, fetched: &Repository) -> io::Result<Skeleton> {
        let skeleton = self.harvest(fetched)?;
        let all: Vec<_> = skeleton.iter().map(|(id, bytes)| (id.as_bytes(), bytes)).collect();
        let saved = postcard::to_stdvec(&all).map_err(io::Error::other)?;
        self.opener.cache().put(key(self.commit).part("trees", 0), &saved);
        Ok(skeleton)
    }

    fn skeleton(&self, remote: &Remote) -> io::Result<Arc<Skeleton>> {
        let mut loaded = self.skeleton.lock();
        if let Some(skeleton) = &*loaded {
            return Ok(skeleton.clone());
        }
        let skeleton = match self.cached_skeleton() {
            Some(skeleton) => skeleton,
            None => {
                let scratch = remote.fetch_commit(self.commit, None, false)?;
                self.keep_skeleton(&scratch.open()?)?
            }
        };
        Ok(loaded.insert(Arc::new(skeleton)).clone())
    }

    /// The commit, or one of its trees.
    pub fn structure(&self, id: ObjectId) -> io::Result<Bytes> {
        match (self.local().map(|it| find(&it, id)).transpose()?.flatten(), &self.remote) {
            (Some(bytes), _) => Ok(bytes),
            (None, Some(remote)) => {
                self.skeleton(remote)?.get(&id).cloned().ok_or_else(|| self.lost(id))
            }
            (None, None) => Err(self.lost(id)),
        }
    }

    /// Fetches files into the cache, from `start` on, and hands each to `each`.
    fn fetch(
        &self,
        ids: &[ObjectId],
        start: u64,
        mut each: impl FnMut(ObjectId, Bytes),
    ) -> io::Result<()> {
        let Some(&first) = ids.first() else { return Ok(()) };
        let remote = self.remote.as_ref().ok_or_else(|| self.lost(first))?;
        let (scratch, has_all) = remote.fetch_blobs(ids, self.commit)?;
        let fetched = scratch.open()?;
        if has_all {
            self.harvest(&fetched)?;
        }
        for &id in ids {
            let bytes = find(&fetched, id)?.ok_or_else(|| self.lost(id))?;
            self.keep(id, start, &bytes);
            each(id, bytes);
        }
        Ok(())
    }

    fn cached_size(&self, id: ObjectId) -> Option<u64> {
        let cache = self.opener.cache();
        match cache.block(key(id), 0)?.len() as u64 {
            BLOCK => {
                Some(u64::from_le_bytes(cache.get(key(id).part("size", 0))?[..].try_into().ok()?))
            }
            len => Some(len),
        }
    }

    /// The sizes of files, for which all that are missing are fetched in one request.
    pub fn sizes(&self, ids: impl Iterator<Item = ObjectId>) -> io::Result<HashMap<ObjectId, u64>> {
        let local = self.local();
        let mut sizes = HashMap::new();
        let mut missing = Vec::new();
        for id in HashSet::<ObjectId>::from_iter(ids) {
            let mut size = self.sizes.get(&id);
            if let (None, Some(local)) = (size, &local) {
                size = local.try_find_header(id).map_err(other_error)?.map(|header| header.size());
            }
            match size.or_else(|| self.cached_size(id)) {
                Some(size) => drop(sizes.insert(id, size)),
                None => missing.push(id),
            }
        }
        self.fetch(&missing, 0, |id, bytes| _ = sizes.insert(id, bytes.len() as u64))?;
        sizes.iter().for_each(|(&id, &size)| self.sizes.insert(id, size));
        Ok(sizes)
    }

    fn load(&self, id: ObjectId, start: u64) -> io::Result<Bytes> {
        if let Some(bytes) = self.local().map(|it| find(&it, id)).transpose()?.flatten() {
            if bytes.len() as u64 > BLOCK {
                self.keep(id, start, &bytes);
            }
            return Ok(bytes);
        }
        let mut fetched = Bytes::new();
        self.fetch(&[id], start, |_, bytes| fetched = bytes).map(|()| fetched)
    }

    /// A range inside a file of `size` bytes.
    pub fn read(&self, id: ObjectId, size: u64, range: Range<u64>) -> io::Result<Bytes> {
        let cache = self.opener.cache();
        cache.range(key(id), range, |start| {
            let _alone = (size > BLOCK).then(|| self.unpacking.lock());
            if let Some(block) = (size > BLOCK).then(|| cache.block(key(id), start)).flatten() {
                return Ok(block);
            }
            let bytes = self.load(id, start)?;
            Ok(bytes.slice(bytes.len().min(start as usize)..))
        })
    }

    pub fn blob(&self, id: ObjectId) -> io::Result<Bytes> {
        let size = self.sizes([id].into_iter())?.get(&id).copied().unwrap_or_default();
        self.read(id, size, 0..size)
    }
}
