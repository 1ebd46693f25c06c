//! Reads one commit's objects from a local repository, the cache or a server, in that order.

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

/// The raw objects of a commit and of all its trees, without the blobs.
type TreeObjects = HashMap<ObjectId, Bytes>;

/// Opens a repository with only its own settings, to read objects. Its refs may be unreadable.
pub(crate) fn open_objects(path: &Path) -> io::Result<ThreadSafeRepository> {
    ThreadSafeRepository::open_opts(path, gix::open::Options::isolated()).map_err(|cause| {
        let shown = quote(path.as_os_str().as_encoded_bytes());
        io::Error::other(format!(
            "cannot open {shown} as a git repository; give the top of one ({})",
            other_error(cause)
        ))
    })
}

/// Opens a repository as [`open_objects`] does, but fails unless gix can read the refs too.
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

/// Returns the commit that `revision` stands for. `label` names the repository in errors.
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

/// Returns the URL of the server that has what a partial clone lacks.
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

/// Returns the cache key of an object.
fn key(id: ObjectId) -> Key {
    Key::of(&[b"git", id.as_bytes()])
}

/// Reads the objects of one commit, or the blobs of a repository copy.
pub(crate) struct ObjectReader {
    /// The commit's id. It is null for a repository copy.
    pub commit: ObjectId,
    /// The repository on this machine, if there is one.
    pub local: Option<ThreadSafeRepository>,
    /// The server from which missing objects are fetched.
    pub(super) remote: Option<Remote>,
    pub opener: Opener,
    /// The commit and its trees, once they were needed from the server.
    tree_objects: Mutex<Option<Arc<TreeObjects>>>,
    /// The sizes of the blobs that were asked about lately.
    sizes: quick_cache::sync::Cache<ObjectId, u64>,
    /// Held while a large file is unpacked or fetched, so that its readers share the work.
    unpacking: Mutex<()>,
}

impl ObjectReader {
    fn new(
        commit: ObjectId,
        local: Option<ThreadSafeRepository>,
        remote: Option<Remote>,
        opener: &Opener,
    ) -> Self {
        // gix loads each pack's index when it is first needed, and a thread can miss an object
        // while another loads it. Counting loads them all now. A damaged pack fails the read that
        // needs it.
        if let Some(local) = &local {
            let _ = local.to_thread_local().objects.packed_object_count();
        }

        let sizes = quick_cache::sync::Cache::new(1 << 16);
        Self {
            commit,
            local,
            remote,
            opener: opener.clone(),
            tree_objects: Mutex::default(),
            sizes,
            unpacking: Mutex::default(),
        }
    }

    /// Creates a reader for the blobs of a repository copy, which belong to no one commit.
    pub fn of_repository_copy(local: ThreadSafeRepository, opener: &Opener) -> Self {
        Self::new(local.to_thread_local().object_hash().null(), Some(local), None, opener)
    }

    pub(super) fn of_remote(remote: Remote, commit: ObjectId, opener: &Opener) -> Self {
        Self::new(commit, None, Some(remote), opener)
    }

    /// Creates a reader for the commit that `revision` now stands for on a server. It fetches the
    /// commit's trees unless they are cached.
    pub(super) fn of_revision(remote: Remote, revision: &str, opener: &Opener) -> io::Result<Self> {
        let (id, name) = remote.resolve(revision)?;
        let cache = opener.cache();
        // A full id may be that of an annotated tag, which only the fetched object reveals. The
        // tag's commit is cached.
        let target = key(id).part("target", 0);
        let tagged = cache.get(target).and_then(|it| ObjectId::try_from(&it[..]).ok());
        let mut objects = Self::of_remote(remote.clone(), tagged.unwrap_or(id), opener);
        let tree_objects = match objects.cached_tree_objects() {
            Some(tree_objects) => tree_objects,
            None => {
                let scratch = remote.fetch_commit(id, name.as_deref(), false)?;
                let fetched = scratch.open()?;
                objects.commit = resolve(&fetched, &remote.url, &id.to_string())
                    .map_err(|_| no_revision(&remote.url, revision))?;
                if objects.commit != id {
                    cache.put(target, objects.commit.as_bytes());
                }
                objects.cache_tree_objects(&fetched)?
            }
        };
        *objects.tree_objects.get_mut() = Some(Arc::new(tree_objects));
        Ok(objects)
    }

    /// Creates a reader for the commit that `revision` stands for in the repository at `path`.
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
        Ok(Self::new(commit, Some(local), remote, opener))
    }

    /// Returns a handle of the local repository for this thread. It ignores replacement refs.
    pub fn local(&self) -> Option<Repository> {
        let mut repository = self.local.as_ref()?.to_thread_local();
        repository.objects.ignore_replacements = true;
        Some(repository)
    }

    fn missing_object(&self, id: ObjectId) -> io::Error {
        io::Error::other(match self.commit.is_null() {
            true => format!("the private copy of its repository lacks the object {id}"),
            false => format!("the repository lacks the object {id} of the commit {}", self.commit),
        })
    }

    /// Caches a blob from the offset `start` on. For a blob of a block or more, it also caches the
    /// size.
    fn cache_blob(&self, id: ObjectId, start: u64, bytes: &[u8]) {
        let cache = self.opener.cache();
        cache.put_blocks(key(id), start, &bytes[bytes.len().min(start as usize)..]);
        if bytes.len() as u64 >= BLOCK {
            cache.put(key(id).part("size", 0), &(bytes.len() as u64).to_le_bytes());
        }
    }

    /// Returns the commit and its trees from a fetched repository, and caches the blobs that came
    /// with them.
    fn import_fetched(&self, fetched: &Repository) -> io::Result<TreeObjects> {
        let require = |id| find(fetched, id)?.ok_or_else(|| self.missing_object(id));
        let commit = require(self.commit)?;
        let hash = self.commit.kind();
        let not_a_commit = |_| io::Error::other(format!("{} is no commit", self.commit));
        let mut pending = vec![CommitRef::from_bytes(&commit, hash).map_err(not_a_commit)?.tree()];
        let mut tree_objects = TreeObjects::from([(self.commit, commit)]);
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let tree = require(id)?;
            for entry in TreeRefIter::from_bytes(&tree, hash) {
                let entry = entry.map_err(other_error)?;
                let id = entry.oid.to_owned();
                if entry.mode.is_tree() {
                    if seen.insert(id) {
                        pending.push(id);
                    }
                } else if !entry.mode.is_commit() && fetched.has_object(id) && seen.insert(id) {
                    self.cache_blob(id, 0, &require(id)?);
                }
            }
            tree_objects.insert(id, tree);
        }
        Ok(tree_objects)
    }

    fn cached_tree_objects(&self) -> Option<TreeObjects> {
        let saved = self.opener.cache().get(key(self.commit).part("trees", 0))?;
        let all: Vec<(&[u8], &[u8])> = postcard::from_bytes(&saved).ok()?;
        all.into_iter()
            .map(|(id, bytes)| Some((ObjectId::try_from(id).ok()?, saved.slice_ref(bytes))))
            .collect()
    }

    /// Like [`Self::import_fetched`], but it also caches the commit and its trees.
    fn cache_tree_objects(&self, fetched: &Repository) -> io::Result<TreeObjects> {
        let tree_objects = self.import_fetched(fetched)?;
        let all: Vec<_> = tree_objects.iter().map(|(id, bytes)| (id.as_bytes(), bytes)).collect();
        let saved = postcard::to_stdvec(&all).map_err(io::Error::other)?;
        self.opener.cache().put(key(self.commit).part("trees", 0), &saved);
        Ok(tree_objects)
    }

    /// Returns the commit and its trees from memory, the cache or the server.
    fn tree_objects(&self, remote: &Remote) -> io::Result<Arc<TreeObjects>> {
        let mut loaded = self.tree_objects.lock();
        if let Some(tree_objects) = &*loaded {
            return Ok(tree_objects.clone());
        }
        let tree_objects = match self.cached_tree_objects() {
            Some(tree_objects) => tree_objects,
            None => {
                let scratch = remote.fetch_commit(self.commit, None, false)?;
                self.cache_tree_objects(&scratch.open()?)?
            }
        };
        Ok(loaded.insert(Arc::new(tree_objects)).clone())
    }

    /// Returns the raw object of the commit, or of one of its trees.
    pub fn commit_or_tree(&self, id: ObjectId) -> io::Result<Bytes> {
        match (self.local().map(|it| find(&it, id)).transpose()?.flatten(), &self.remote) {
            (Some(bytes), _) => Ok(bytes),
            (None, Some(remote)) => {
                self.tree_objects(remote)?.get(&id).cloned().ok_or_else(|| self.missing_object(id))
            }
            (None, None) => Err(self.missing_object(id)),
        }
    }

    /// Fetches blobs in one request, caches each from the offset `start` on, and passes it to
    /// `each`.
    fn fetch(
        &self,
        ids: &[ObjectId],
        start: u64,
        mut each: impl FnMut(ObjectId, Bytes),
    ) -> io::Result<()> {
        let Some(&first) = ids.first() else { return Ok(()) };
        let remote = self.remote.as_ref().ok_or_else(|| self.missing_object(first))?;
        let (scratch, has_all) = remote.fetch_blobs(ids, self.commit)?;
        let fetched = scratch.open()?;
        if has_all {
            self.import_fetched(&fetched)?;
        }
        for &id in ids {
            let bytes = find(&fetched, id)?.ok_or_else(|| self.missing_object(id))?;
            self.cache_blob(id, start, &bytes);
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

    /// Returns the sizes of blobs. All blobs that are missing are fetched in one request.
    pub fn sizes(&self, ids: impl Iterator<Item = ObjectId>) -> io::Result<HashMap<ObjectId, u64>> {
        let local = self.local();
        let mut sizes = HashMap::new();
        let mut missing = Vec::new();
        for id in HashSet::<ObjectId>::from_iter(ids) {
            let mut size = self.sizes.get(&id);
            if size.is_none()
                && let Some(local) = &local
            {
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

    /// Returns a whole blob from the local repository or the server. It caches the blob from the
    /// offset `start` on, unless it is small and local.
    fn load(&self, id: ObjectId, start: u64) -> io::Result<Bytes> {
        if let Some(bytes) = self.local().map(|it| find(&it, id)).transpose()?.flatten() {
            if bytes.len() as u64 > BLOCK {
                self.cache_blob(id, start, &bytes);
            }
            return Ok(bytes);
        }
        let mut fetched = Bytes::new();
        self.fetch(&[id], start, |_, bytes| fetched = bytes).map(|()| fetched)
    }

    /// Reads a range of a blob of `size` bytes.
    pub fn read(&self, id: ObjectId, size: u64, range: Range<u64>) -> io::Result<Bytes> {
        let cache = self.opener.cache();
        cache.range(key(id), range, |start| {
            let is_large = size > BLOCK;
            let _guard = if is_large { Some(self.unpacking.lock()) } else { None };
            // Another reader may have cached the block while this one waited.
            if is_large && let Some(block) = cache.block(key(id), start) {
                return Ok(block);
            }
            let bytes = self.load(id, start)?;
            Ok(bytes.slice(bytes.len().min(start as usize)..))
        })
    }

    /// Reads a whole blob.
    pub fn blob(&self, id: ObjectId) -> io::Result<Bytes> {
        let size = self.sizes([id].into_iter())?.get(&id).copied().unwrap_or_default();
        self.read(id, size, 0..size)
    }
}
