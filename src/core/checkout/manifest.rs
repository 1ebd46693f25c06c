//! Lists what must be written for a folder to show a workspace: all of it, or only what its source
//! does not show already.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    Attr, ErrorKind, Ino, Kind, Name, Result, SourceMeta, Workspace, WorkspacePath, boxed,
    index::{IndexEntry, with_time_limit},
    tree::{Body, Node, OpenDir, View},
};

/// One node to write out.
#[derive(Clone, Debug)]
pub struct ManifestEntry {
    /// Its attributes.
    pub attr: Attr,
    /// Where a symlink points.
    pub target: Option<Arc<[u8]>>,
    /// For a file that a mutable source supplies: its [address](crate::Source::address), and the
    /// description of the version to copy.
    pub original: Option<Box<(Vec<u8>, SourceMeta)>>,
}

/// The nodes to write so that a folder shows a workspace. See [`Workspace::manifest`].
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The entries, each with all directories above it. `None` hides what the source has at that
    /// path.
    pub pieces: BTreeMap<WorkspacePath, Option<ManifestEntry>>,
    /// How many of the hidden paths came into the source after it was listed.
    pub newcomers: u64,
}

/// What the source has now in one directory.
type SourceEntries = HashMap<Name, SourceMeta>;

/// Walks a view to build its [`Manifest`].
struct ManifestBuilder<'a> {
    view: View<'a>,
    /// The root of the source that shows through, if one does.
    source: Option<IndexEntry>,
    /// By directory, the names of nodes that may differ from the source's.
    marked: HashMap<Ino, Vec<Name>>,
    manifest: Manifest,
    /// The directories still to visit, each with whether the source has one at that path.
    pending: Vec<(WorkspacePath, Ino, bool)>,
}

/// Returns the names of the changed and the frozen nodes, by directory.
fn marked(view: View<'_>) -> HashMap<Ino, Vec<Name>> {
    let mut marked = HashMap::<Ino, Vec<Name>>::new();
    let known = view.index.data();
    let frozen = known.status.iter().filter(|(_, status)| status.frozen).map(|(ino, _)| ino);
    for node in view.layer.keys().chain(frozen).filter_map(|&ino| view.node(ino).ok()) {
        node.dentries.iter().for_each(|it| marked.entry(it.dir).or_default().push(it.name.clone()));
    }
    marked
}

impl ManifestBuilder<'_> {
    /// Returns whether `entry` is the one that the underlying source has at this very path.
    fn is_at_source_path(&self, entry: &IndexEntry, path: &WorkspacePath) -> bool {
        self.source.as_ref().is_some_and(|it| it.ino == entry.root.ino) && entry.path() == *path
    }

    /// Returns whether the source's directory has had no entry added or removed since it was
    /// described.
    async fn is_as_listed(&self, lower: &IndexEntry) -> Result<bool> {
        let source = self.view.index.source(lower)?;
        let now = with_time_limit(source, source.stat(&lower.path())).await;
        Ok(now.is_ok_and(|now| now.version == lower.listed_meta().version))
    }

    async fn list_source(&self, path: &WorkspacePath) -> Result<SourceEntries> {
        let Some(root) = &self.source else { return Ok(SourceEntries::new()) };
        let source = self.view.index.source(root)?;
        match with_time_limit(source, source.list(path)).await {
            Err(error) if error.kind() == ErrorKind::SourceChanged && !path.is_root() => {
                Ok(SourceEntries::new())
            }
            listed => Ok(listed?.into_iter().collect()),
        }
    }

    /// Returns the names that can matter in a directory that the source still has as it was listed.
    fn candidate_names(&self, dir: Ino, open: &OpenDir<'_>) -> Result<BTreeSet<Name>> {
        let mut names = BTreeSet::from_iter(self.marked.get(&dir).into_iter().flatten().cloned());
        if let Some(Node { body: Body::Dir(own), .. }) = self.view.own(dir)? {
            names.extend(own.names.keys().cloned());
        }
        let listed = open.listing.iter().flat_map(|listing| &listing.entries);
        let is_opened = |ino| self.view.index.listing(ino).is_some();
        names.extend(
            listed
                .filter(|it| it.meta.kind == Kind::Dir && is_opened(it.ino))
                .map(|it| it.name.clone()),
        );
        Ok(names)
    }

    /// Adds the entries of one directory. `is_over_dir` says whether the source has a directory at
    /// `path`.
    async fn visit(&mut self, path: &WorkspacePath, dir: Ino, is_over_dir: bool) -> Result<()> {
        let view = self.view;
        let lower = view.lower(dir).map(|lower| view.index.find(lower)).transpose()?;
        let lower = lower.filter(|lower| is_over_dir && self.is_at_source_path(lower, path));
        let has_names = match view.own(dir)? {
            Some(Node { body: Body::Dir(own), .. }) => !own.names.is_empty(),
            _ => false,
        };
        if !has_names && lower.as_ref().is_some_and(|it| view.index.listing(it.ino).is_none()) {
            return Ok(());
        }
        let open = view.with_listings(|| view.dir(dir)).await?;
        let (names, beneath) = match &lower {
            Some(lower) if self.is_as_listed(lower).await? => {
                let names = self.candidate_names(dir, &open)?;
                let listed = |name: &Name| {
                    Some((name.clone(), open.listing.as_ref()?.find(name)?.meta.clone()))
                };
                let beneath = names.iter().filter_map(listed).collect();
                (names, beneath)
            }
            _ => {
                let beneath =
                    if is_over_dir { self.list_source(path).await? } else { SourceEntries::new() };
                (open.after(0).map(|it| it.0).chain(beneath.keys()).cloned().collect(), beneath)
            }
        };
        for name in names {
            let path = path.join(&name);
            let under = beneath.get(&name);
            let manifest_entry = match open
                .get(&name)
                .filter(|it| !view.rules.hides(&path, it.is_dir))
            {
                Some(link) if link.is_dir => {
                    let is_over_dir = under.is_some_and(|it| it.kind == Kind::Dir);
                    self.pending.push((path.clone(), link.ino, is_over_dir));
                    if is_over_dir && view.own(link.ino)?.is_none() {
                        continue;
                    }
                    self.manifest_entry(link.ino).await?
                }
                Some(link) if self.is_shown_by_source(&path, link.ino, under).await? => continue,
                Some(link) => {
                    self.manifest_entry(link.ino).await.map_err(|error| error.at(&path))?
                }
                None => {
                    let is_new = lower.is_some()
                        && open.listing.as_ref().is_some_and(|it| it.find(&name).is_none());
                    self.manifest.newcomers += u64::from(is_new && under.is_some());
                    None
                }
            };
            if manifest_entry.is_some() || under.is_some() {
                self.manifest.pieces.insert(path, manifest_entry);
            }
        }
        Ok(())
    }

    /// Returns whether the source's entry `under` already shows the node, so that nothing must be
    /// written.
    async fn is_shown_by_source(
        &self,
        path: &WorkspacePath,
        ino: Ino,
        under: Option<&SourceMeta>,
    ) -> Result<bool> {
        let view = self.view;
        let Some(under) = under else { return Ok(false) };
        let Some(mut entry) = view.followed(ino)? else {
            return Ok(view.own(ino)?.is_none()
                && view.attr(ino)?.kind == under.kind
                && view.target(ino).ok() == under.target);
        };
        if under.kind != Kind::File
            || !entry.is_following()
            || !self.is_at_source_path(&entry, path)
        {
            return Ok(false);
        }
        if view.own(ino)?.is_none() {
            return Ok(true);
        }
        let is_there = view.index.restat(&mut entry).await.is_ok();
        let attr = view.attr_at(ino, &entry)?;
        let meta = entry.meta();
        Ok(is_there
            && (attr.mode, attr.owner, attr.mtime, attr.links)
                == (meta.mode, meta.owner, meta.mtime, 1))
    }

    async fn manifest_entry(&self, ino: Ino) -> Result<Option<ManifestEntry>> {
        let manifest_entry = self.view.manifest_entry(ino, false).await?;
        if let Some(entry) = self.view.followed(ino)?.filter(IndexEntry::is_following) {
            self.view.index.note_read(&entry, entry.meta().version);
        }
        Ok(manifest_entry)
    }
}

impl View<'_> {
    /// Describes a node for writing it out. The result is `None` for a file that has gone with its
    /// source's. The source is asked about a file that follows it, unless `is_fresh` is set.
    pub(super) async fn manifest_entry(
        &self,
        ino: Ino,
        is_fresh: bool,
    ) -> Result<Option<ManifestEntry>> {
        let mut original = None;
        let entry = self.followed(ino)?.filter(|it| it.is_following() || it.is_retained);
        if let Some(mut entry) = entry {
            if !is_fresh || entry.meta().is_unsized {
                // Any other failure shows again when the file is read, and is reported there.
                let outcome = self.index.restat(&mut entry).await;
                if outcome.is_err_and(|error| error.kind() == ErrorKind::SourceChanged) {
                    return Ok(None);
                }
            }
            let source = self.index.source(&entry)?;
            let path = entry.path();
            original = match source.freezable().filter(|it| it.is_private(&path)) {
                Some(freezable) => freezable.private_file(&path).await.ok(),
                None => Some((source.address(&path), entry.meta().clone())),
            };
        }
        let attr = self.attr(ino)?;
        let target = (attr.kind == Kind::Symlink).then(|| self.target(ino)).transpose()?;
        Ok(Some(ManifestEntry { attr, target, original: original.map(Box::new) }))
    }
}

impl Workspace {
    /// Lists everything that this handle sees. Call it on a view that does not change meanwhile,
    /// such as a [checkpoint](Self::checkpoint).
    ///
    /// `over_source` leaves out what the source at the root has at the same path. That costs only
    /// the changes and the directories listed so far. No policy may then hide anything.
    #[boxed]
    pub async fn manifest(&self, over_source: bool) -> Result<Manifest> {
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let root = WorkspacePath::root();
        let source = if over_source { state.tree.mappings.get(&root) } else { None };
        let source = source.map(|&ino| state.index.find(ino)).transpose()?;
        let marked = if source.is_some() { marked(view) } else { HashMap::new() };
        for (at, &top) in state.tree.mappings.iter().filter(|it| !over_source || !it.0.is_root()) {
            let top = state.index.find(top)?;
            let source = state.index.source(&top)?;
            with_time_limit(source, source.expect_reads(&root))
                .await
                .map_err(|error| error.at(at))?;
        }
        let pending = vec![(root.clone(), Ino::ROOT, source.is_some())];
        let mut builder =
            ManifestBuilder { view, source, marked, manifest: Manifest::default(), pending };
        while let Some((path, dir, is_over_dir)) = builder.pending.pop() {
            builder.visit(&path, dir, is_over_dir).await.map_err(|error| error.at(&path))?;
        }
        let mut above = BTreeSet::from([root]);
        for path in builder.manifest.pieces.keys() {
            path.ancestors().skip(1).all(|dir| above.insert(dir));
        }
        for dir in above {
            let manifest_entry = builder
                .manifest_entry(
                    view.with_listings(|| view.at(&dir)).await?.ok_or(ErrorKind::Stale)?,
                )
                .await?;
            builder.manifest.pieces.insert(dir, manifest_entry);
        }
        Ok(builder.manifest)
    }

    /// Returns whether a policy hides anything from this handle.
    pub fn hides_anything(&self) -> bool {
        self.state().is_ok_and(|state| self.visible(&state).rules.hides_anything())
    }
}
