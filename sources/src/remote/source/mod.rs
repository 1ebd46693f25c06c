//! A published workspace as a source.

mod published;

use std::{any::Any, collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{
    CommitInfo, Error, ErrorKind, IgnoreSettings, Kind, MAX_DEPTH, Name, Policy, PublishedTree,
    Result, Source, SourceMeta, SourceOpener, SourceSpec, Timestamp, Version, WorkspacePath,
    blocking, boxed, quote,
};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{
    Remote, RemoteRef,
    format::{Commit, Content, Entry, Extent, Hash, Node, digest},
    objects::{Place, PlaceSpec},
    publish::Memo,
    to_io,
};
use crate::{
    Environment, Opener,
    cache::Key,
    error::{check_file, not_found, path_error},
    spec,
};

/// For each outside source by its id, its saved form or the reason why it is not followed.
type OutsideSpecs = BTreeMap<u64, std::result::Result<SourceSpec, String>>;

/// The saved form of a [`RemoteSource`]. It has the whole commit, so restoring needs no request.
#[derive(Clone, Serialize, Deserialize)]
struct RemoteSpec {
    place: PlaceSpec,
    remote: u64,
    /// A [generation](super::header::Header::generation) at which the remote had the commit.
    generation: Option<u64>,
    name: String,
    hash: Hash,
    commit: Commit,
    is_base: bool,
    outside: OutsideSpecs,
}

/// One commit of a published workspace. It never changes, and is fetched where it is read.
#[derive(Clone)]
pub struct RemoteSource(Arc<Inner>);

struct Inner {
    remote: Arc<Remote>,
    spec: RemoteSpec,
    info: CommitInfo,
    /// The outside sources that were opened so far.
    outside: Mutex<BTreeMap<u64, Arc<dyn Source>>>,
    memo: OnceCell<Memo>,
}

/// What a tree has at a path.
enum Found {
    Entry(Entry),
    /// Something under a directory of the outside source with this id, by its path there.
    Outside(u64, WorkspacePath),
}

fn outside_dir_version(source: u64, path: &WorkspacePath) -> Version {
    Key::of(&[b"outside", &source.to_le_bytes(), path.as_bytes()]).version()
}

fn describe(entry: &Entry) -> SourceMeta {
    let plain = SourceMeta { mode: entry.mode, ..SourceMeta::dir(Timestamp(entry.mtime)) };
    let file = |size, version| SourceMeta { kind: Kind::File, size, version, ..plain.clone() };
    let special = |kind, device| SourceMeta { kind, device, ..plain.clone() };
    match &entry.node {
        Node::File(content) => file(content.size, content.version()),
        Node::OutsideFile { size, version, .. } => file(*size, Version(*version)),
        Node::Dir { listing, .. } => {
            SourceMeta { version: Version(digest(listing).short()), ..plain }
        }
        Node::OutsideDir { source, path } => {
            SourceMeta { version: outside_dir_version(*source, path), ..plain }
        }
        Node::Symlink(target) => SourceMeta {
            kind: Kind::Symlink,
            size: target.len() as u64,
            target: Some(target[..].into()),
            ..plain
        },
        Node::Fifo => special(Kind::Fifo, (0, 0)),
        Node::Socket => special(Kind::Socket, (0, 0)),
        Node::CharDevice(major, minor) => special(Kind::CharDevice, (*major, *minor)),
        Node::BlockDevice(major, minor) => special(Kind::BlockDevice, (*major, *minor)),
    }
}

/// Describes an entry of an outside source as if the remote held it.
fn describe_outside(source: u64, path: &WorkspacePath, meta: SourceMeta) -> SourceMeta {
    let version = match meta.kind {
        Kind::File => meta.version,
        Kind::Dir => outside_dir_version(source, path),
        _ => Version::default(),
    };
    SourceMeta { version, owner: None, ctime: meta.mtime, ..meta }
}

/// Returns the node that refers to a file or a directory of an outside source.
pub(super) fn outside_node(source: u64, path: WorkspacePath, meta: &SourceMeta) -> Node {
    match meta.kind {
        Kind::Dir => Node::OutsideDir { source, path },
        _ => Node::OutsideFile { source, path, size: meta.size, version: meta.version.0 },
    }
}

impl RemoteSource {
    pub(crate) const KIND: &str = "remote";

    /// Opens what `reference` stands for now, with up to three requests. `environment` has the
    /// bucket's settings, and the outside sources that are [trusted](super::TRUSTED_SOURCES).
    #[boxed]
    pub async fn open(
        reference: &RemoteRef,
        environment: &Environment,
        opener: &Opener,
    ) -> Result<Self> {
        let (remote, header) = Remote::open(reference.place(), environment, opener).await?;
        let (hash, commit) = match reference.commit {
            Some(hash) => {
                let message = format!("{} has no commit {hash}", remote.place);
                let commit = remote.fetch_commit(hash).await?;
                (hash, commit.ok_or_else(|| Error::new(ErrorKind::NotFound, message))?)
            }
            None => {
                let hash = remote.resolve(reference.name()).await?;
                (hash, remote.existing_commit(hash).await?)
            }
        };
        let all = commit.outside.clone();
        let environment = environment.clone();
        let opener = opener.clone();
        let resolve =
            move || Ok(all.iter().map(|it| (it.id(), it.resolve(&environment, &opener))).collect());
        let spec = RemoteSpec {
            place: remote.place.spec.clone(),
            remote: remote.id,
            generation: Some(header.generation()),
            name: reference.name().into(),
            hash,
            commit,
            is_base: false,
            outside: blocking(resolve).await?,
        };
        Self::new(remote, spec)
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        let spec: RemoteSpec = spec::decode(spec)?;
        let remote = Remote::new(Place::restore(spec.place.clone(), opener)?, spec.remote, opener);
        Self::new(remote, spec).map_err(to_io)
    }

    fn new(remote: Arc<Remote>, spec: RemoteSpec) -> Result<Self> {
        let commit = &spec.commit;
        let compile = |globs: &sandfs_core::Globs| {
            Policy::new(globs.clone()).map_err(|error| remote.damaged(error))
        };
        let rules = commit.applied_rules.iter().chain(&commit.inherited_rules);
        let info = CommitInfo {
            this: remote.commit_ref(commit.as_parent(spec.hash)),
            parents: commit.parents.iter().map(|&parent| remote.commit_ref(parent)).collect(),
            policy: compile(&commit.policy)?,
            left_out: rules.map(compile).collect::<Result<_>>()?,
            applied_rules: commit.applied_rules.len(),
            mappings: commit.mappings.iter().map(|mapping| mapping.at.clone()).collect(),
        };
        Ok(Self::with_info(remote, spec, info))
    }

    fn with_info(remote: Arc<Remote>, spec: RemoteSpec, info: CommitInfo) -> Self {
        Self(Arc::new(Inner {
            remote,
            spec,
            info,
            outside: Mutex::default(),
            memo: OnceCell::new(),
        }))
    }

    /// Returns a source as this type, if it is one.
    pub fn of(source: &dyn Source) -> Option<&Self> {
        (source.published()? as &dyn Any).downcast_ref()
    }

    /// Returns the exact reference to its commit.
    pub fn reference(&self) -> RemoteRef {
        let RemoteSpec { place, name, hash, .. } = &self.0.spec;
        RemoteRef::new(&place.text, name, Some(*hash))
    }

    /// Returns the message that it was published with.
    pub fn message(&self) -> &str {
        &self.0.spec.commit.message
    }

    /// Returns the path at which commands saw the published workspace. It is the publisher's claim.
    pub fn root_path(&self) -> Option<PathBuf> {
        self.0.spec.commit.root_path.as_ref().map(PathBuf::from)
    }

    /// Fails if it refers to an outside source that it may not follow.
    pub fn check_outside_sources(&self) -> Result<()> {
        let refusal = self.0.spec.outside.values().find_map(|it| it.as_ref().err());
        refusal.map_or(Ok(()), |why| Err(Error::new(ErrorKind::Denied, why)))
    }

    /// Returns the same source, which also follows the outside sources that `earlier` does.
    pub fn trusting_as(self, earlier: &Self) -> Self {
        let mut spec = self.0.spec.clone();
        for (id, outside) in &mut spec.outside {
            if let Some(Ok(known)) = earlier.0.spec.outside.get(id) {
                *outside = Ok(known.clone());
            }
        }
        Self::with_info(self.0.remote.clone(), spec, self.0.info.clone())
    }

    pub(super) fn remote(&self) -> &Arc<Remote> {
        &self.0.remote
    }

    pub(super) fn stored_commit(&self) -> (Hash, &Commit) {
        (self.0.spec.hash, &self.0.spec.commit)
    }

    pub(super) fn generation(&self) -> Option<u64> {
        self.0.spec.generation
    }

    pub(super) fn base_tree(&self) -> Self {
        let spec = RemoteSpec { is_base: true, ..self.0.spec.clone() };
        Self::with_info(self.0.remote.clone(), spec, self.0.info.clone())
    }

    fn outside(&self, id: u64) -> io::Result<Arc<dyn Source>> {
        let mut opened = self.0.outside.lock();
        if let Some(source) = opened.get(&id) {
            return Ok(source.clone());
        }
        let refuse = |why: &str| to_io(Error::new(ErrorKind::Denied, why));
        let source = match self.0.spec.outside.get(&id) {
            Some(Ok(spec)) => self.0.remote.opener.open(spec)?,
            Some(Err(why)) => return Err(refuse(why)),
            None => return Err(refuse("it refers to an outside source that it no longer names")),
        };
        Ok(opened.entry(id).or_insert(source).clone())
    }

    async fn find(&self, path: &WorkspacePath) -> io::Result<Found> {
        let RemoteSpec { commit, is_base, .. } = &self.0.spec;
        let mut entry = if *is_base { commit.base.clone() } else { commit.root.clone() };
        let mut names = path.names();
        while let Some(name) = names.next() {
            entry = match &entry.node {
                Node::Dir { listing, totals } => {
                    let dir = self.0.remote.dir(listing, *totals).await.map_err(to_io)?;
                    dir.find(&name).ok_or_else(|| not_found(path))?.clone()
                }
                Node::OutsideDir { source, path: top } => {
                    return Ok(Found::Outside(
                        *source,
                        top.names().chain([name]).chain(names).collect(),
                    ));
                }
                _ => return Err(not_found(path)),
            };
        }
        Ok(Found::Entry(entry))
    }

    /// Returns the node at `path`, which was listed as `meta`.
    pub(super) async fn node(&self, path: &WorkspacePath, meta: &SourceMeta) -> io::Result<Node> {
        Ok(match self.find(path).await? {
            Found::Entry(entry) => entry.node,
            Found::Outside(source, path) => outside_node(source, path, meta),
        })
    }

    /// Returns the node at `path`, if the remote itself holds one there.
    pub(super) async fn stored_node(&self, path: &WorkspacePath) -> Option<Node> {
        if let Found::Entry(entry) = self.find(path).await.ok()? { Some(entry.node) } else { None }
    }

    /// Lists a directory of an outside source, which this tree has at `at`.
    async fn list_outside(
        &self,
        at: &WorkspacePath,
        source: u64,
        dir: &WorkspacePath,
    ) -> io::Result<Vec<(Name, SourceMeta)>> {
        let mut entries = self.outside(source)?.list(dir).await?;
        // The publisher never listed it, and so could not leave anything out.
        entries
            .retain(|(name, meta)| !self.0.info.leaves_out(&at.join(name), meta.kind == Kind::Dir));
        let describe = |(name, meta)| {
            let meta = describe_outside(source, &dir.join(&name), meta);
            (name, meta)
        };
        Ok(entries.into_iter().map(describe).collect())
    }

    async fn extents(&self, path: &WorkspacePath) -> Result<Option<super::reader::Layout>> {
        match self.stored_node(path).await {
            Some(Node::File(content)) => self.0.remote.layout(&content).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Returns a hash of a file's bytes, which does not depend on where they are.
    async fn content_digest(&self, path: &WorkspacePath) -> Option<Hash> {
        let layout = self.extents(path).await.ok()??;
        Some(digest(&Vec::<Extent>::from_iter(layout.iter().map(|it| it.1))))
    }

    /// Returns the same file in the commit that this one's name stands for now. Sending a damaged
    /// workspace again thereby repairs its existing forks too.
    async fn resent(&self, path: &WorkspacePath) -> Option<Content> {
        let Inner { remote, spec, .. } = &*self.0;
        let hash = remote.resolve(&spec.name).await.ok().filter(|it| *it != spec.hash)?;
        let commit = remote.existing_commit(hash).await.ok()?;
        let latest = Self::new(remote.clone(), RemoteSpec { hash, commit, ..spec.clone() }).ok()?;
        let Node::File(content) = latest.stored_node(path).await? else { return None };
        (self.content_digest(path).await? == latest.content_digest(path).await?).then_some(content)
    }
}

#[async_trait]
impl Source for RemoteSource {
    fn label(&self) -> String {
        quote(self.reference().latest().to_string().as_bytes()).into_owned()
    }

    fn spec(&self) -> Option<SourceSpec> {
        spec::encode(Self::KIND, &self.0.spec)
    }

    /// Its name can be deleted, and its content then collected.
    fn is_perishable(&self) -> bool {
        true
    }

    /// Allows for reading all directories. A silent server times out much sooner.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        match self.find(path).await? {
            Found::Entry(entry) => Ok(describe(&entry)),
            Found::Outside(source, path) => {
                Ok(describe_outside(source, &path, self.outside(source)?.stat(&path).await?))
            }
        }
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        if dir.names().count() > MAX_DEPTH {
            let what = format!("its directories nest over {MAX_DEPTH} deep");
            return Err(to_io(self.0.remote.damaged(what)));
        }
        match self.find(dir).await? {
            Found::Entry(Entry { node: Node::Dir { listing, totals }, .. }) => {
                let found = self.0.remote.dir(&listing, totals).await.map_err(to_io)?;
                Ok(found.entries.iter().map(|(name, it)| (name.clone(), describe(it))).collect())
            }
            Found::Entry(Entry { node: Node::OutsideDir { source, path }, .. })
            | Found::Outside(source, path) => self.list_outside(dir, source, &path).await,
            Found::Entry(_) => Err(path_error(dir, io::ErrorKind::NotADirectory)),
        }
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let meta = self.stat(path).await?;
        check_file(path, meta.kind)?;
        let replaced = || io::Error::other(format!("{path} was replaced in its outside source"));
        Ok((self.read_listed(path, &meta, offset, len).await?.ok_or_else(replaced)?, meta))
    }

    async fn read_listed(
        &self,
        path: &WorkspacePath,
        listed: &SourceMeta,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        match self.node(path, listed).await? {
            Node::File(content) => {
                let mut outcome = self.0.remote.read(&content, offset, len).await;
                if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Damaged)
                    && let Some(resent) = self.resent(path).await
                {
                    outcome = self.0.remote.read(&resent, offset, len).await;
                }
                outcome.map(Some).map_err(to_io)
            }
            Node::OutsideFile { source, path, .. } => {
                self.outside(source)?.read_listed(&path, listed, offset, len).await
            }
            _ => Err(path_error(path, io::ErrorKind::InvalidInput)),
        }
    }

    async fn expect_reads(&self, path: &WorkspacePath) -> io::Result<()> {
        match self.find(path).await? {
            Found::Entry(Entry { node: Node::OutsideDir { source, path }, .. })
            | Found::Outside(source, path) => self.outside(source)?.expect_reads(&path).await,
            Found::Entry(entry) => self.0.remote.expect_tree(&entry.node).await.map_err(to_io),
        }
    }

    async fn ignore_settings(&self, top: &WorkspacePath, _: bool) -> io::Result<IgnoreSettings> {
        let mut settings = IgnoreSettings::default();
        let mappings = &self.0.spec.commit.mappings;
        if let Some(mapping) = mappings.iter().rfind(|mapping| top.starts_with(&mapping.at)) {
            settings.excludes = mapping.excludes.clone();
            settings.ignores_case = mapping.ignores_case;
            settings.ignores_all = mapping.ignores_all && mapping.at == *top;
            settings.is_commit = mapping.is_commit && mapping.at == *top;
        }
        Ok(settings)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.outside.lock().values().flat_map(|source| source.take_warnings()).collect()
    }

    fn published(&self) -> Option<&dyn PublishedTree> {
        Some(self)
    }
}
