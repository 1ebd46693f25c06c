//! What must be written out for a folder to show a workspace: all of it, or only what its source
//! does not show by itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    Attr, ErrorKind, Ino, Kind, Name, Result, SourceMeta, Workspace, WorkspacePath,
    index::{Found, limited},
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

/// See [`Workspace::manifest`].
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// Each with all directories above it. `None` covers what the source has there.
    pub pieces: BTreeMap<WorkspacePath, Option<ManifestEntry>>,
    /// How many of the covered paths came into the source after it was listed.
    pub newcomers: u64,
}

/// What the source has now in one directory.
type Beneath = HashMap<Name, SourceMeta>;

struct Outliner<'a> {
    view: View<'a>,
    /// The root of the source that shows through, if one does.
    source: Option<Found>,
    /// By directory, the names of nodes that may differ from the source's.
    marked: HashMap<Ino, Vec<Name>>,
    outline: Manifest,
    /// Directories, each with whether the source has one at that path.
    ahead: Vec<(WorkspacePath, Ino, bool)>,
}

fn marked(view: View<'_>) -> HashMap<Ino, Vec<Name>> {
    let (mut marked, known) = (HashMap::<Ino, Vec<Name>>::new(), view.index.known());
    let frozen = known.facts.iter().filter(|(_, facts)| facts.frozen).map(|(ino, _)| ino);
    for node in view.layer.keys().chain(frozen).filter_map(|&ino| view.node(ino).ok()) {
        node.places.iter().for_each(|it| marked.entry(it.dir).or_default().push(it.name.clone()));
    }
    marked
}

impl Outliner<'_> {
    fn is_at_home(&self, entry: &Found, path: &WorkspacePath) -> bool {
        self.source.as_ref().is_some_and(|it| it.ino == entry.root.ino) && entry.path() == *path
    }

    /// Whether the source's directory has had no entry added or removed since it was described.
    async fn is_as_listed(&self, lower: &Found) -> Result<bool> {
        let source = self.view.index.source(lower)?;
        let now = limited(source, source.stat(&lower.path())).await;
        Ok(now.is_ok_and(|now| now.version == lower.listed_meta().version))
    }

    async fn list_anew(&self, path: &WorkspacePath) -> Result<Beneath> {
        let Some(root) = &self.source else { return Ok(Beneath::new()) };
        let source = self.view.index.source(root)?;
        match limited(source, source.list(path)).await {
            Err(error) if error.kind() == ErrorKind::SourceChanged && !path.is_root() => {
                Ok(Beneath::new())
            }
            listed => Ok(listed?.into_iter().collect()),
        }
    }

    /// The names that can matter in a directory that the source still has as it was listed.
    fn suspects(&self, dir: Ino, open: &OpenDir<'_>) -> Result<BTreeSet<Name>> {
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

    async fn visit(&mut self, path: &WorkspacePath, dir: Ino, is_over_one: bool) -> Result<()> {
        let view = self.view;
        let lower = view.lower(dir).map(|lower| view.index.find(lower)).transpose()?;
        let lower = lower.filter(|lower| is_over_one && self.is_at_home(lower, path));
        let has_names = matches!(view.own(dir)?, Some(Node { body: Body::Dir(it), .. }) if !it.names.is_empty());
        if !has_names && lower.as_ref().is_some_and(|it| view.index.listing(it.ino).is_none()) {
            return Ok(());
        }
        let open = view.settle(|| view.dir(dir)).await?;
        let (names, beneath) = match &lower {
            Some(lower) if self.is_as_listed(lower).await? => {
                let names = self.suspects(dir, &open)?;
                let listed = |name: &Name| {
                    Some((name.clone(), open.listing.as_ref()?.find(name)?.meta.clone()))
                };
                let beneath = names.iter().filter_map(listed).collect();
                (names, beneath)
            }
            _ => {
                let beneath =
                    if is_over_one { self.list_anew(path).await? } else { Beneath::new() };
                (open.after(0).map(|it| it.0).chain(beneath.keys()).cloned().collect(), beneath)
            }
        };
        for name in names {
            let (path, under) = (path.join(&name), beneath.get(&name));
            let piece = match open.get(&name).filter(|it| !view.rules.hides(&path, it.is_dir)) {
                Some(link) if link.is_dir => {
                    let is_over_one = under.is_some_and(|it| it.kind == Kind::Dir);
                    self.ahead.push((path.clone(), link.ino, is_over_one));
                    if is_over_one && view.own(link.ino)?.is_none() {
                        continue;
                    }
                    self.piece(link.ino).await?
                }
                Some(link) if self.shows_by_itself(&path, link.ino, under).await? => continue,
                Some(link) => self.piece(link.ino).await.map_err(|error| error.at(&path))?,
                None => {
                    let is_new = lower.is_some()
                        && open.listing.as_ref().is_some_and(|it| it.find(&name).is_none());
                    self.outline.newcomers += u64::from(is_new && under.is_some());
                    None
                }
            };
            if piece.is_some() || under.is_some() {
                self.outline.pieces.insert(path, piece);
            }
        }
        Ok(())
    }

    async fn shows_by_itself(
        &self,
        path: &WorkspacePath,
        ino: Ino,
        under: Option<&SourceMeta>,
    ) -> Result<bool> {
        let (view, Some(under)) = (self.view, under) else { return Ok(false) };
        let Some(mut entry) = view.followed(ino)? else {
            return Ok(view.own(ino)?.is_none()
                && view.attr(ino)?.kind == under.kind
                && view.target(ino).ok() == under.target);
        };
        if under.kind != Kind::File || !entry.is_following() || !self.is_at_home(&entry, path) {
            return Ok(false);
        }
        if view.own(ino)?.is_none() {
            return Ok(true);
        }
        let is_there = view.index.restat(&mut entry).await.is_ok();
        let (attr, meta) = (view.attr_at(ino, &entry)?, entry.meta());
        Ok(is_there
            && (attr.mode, attr.owner, attr.mtime, attr.links)
                == (meta.mode, meta.owner, meta.mtime, 1))
    }

    async fn piece(&self, ino: Ino) -> Result<Option<ManifestEntry>> {
        let piece = self.view.piece(ino, false).await?;
        if let Some(entry) = self.view.followed(ino)?.filter(Found::is_following) {
            self.view.index.note_read(&entry, entry.meta().version);
        }
        Ok(piece)
    }
}

impl View<'_> {
    /// Describes a node for writing it out. The result is `None` for a file that has gone with its
    /// source's. The source is asked about a file that follows it, unless `is_fresh` is set.
    pub(super) async fn piece(&self, ino: Ino, is_fresh: bool) -> Result<Option<ManifestEntry>> {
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
            let (source, path) = (self.index.source(&entry)?, entry.path());
            original = match source.freezable().filter(|it| it.is_private(&path)) {
                Some(snapshot) => snapshot.private_file(&path).await.ok(),
                None => Some((source.address(&path), entry.meta().clone())),
            };
        }
        let attr = self.attr(ino)?;
        let target = (attr.kind == Kind::Symlink).then(|| self.target(ino)).transpose()?;
        Ok(Some(ManifestEntry { attr, target, original: original.map(Box::new) }))
    }
}

impl Workspace {
    /// All that this handle sees, for a view that does not change meanwhile, such as a
    /// [checkpoint](Self::checkpoint).
    ///
    /// `over_source` leaves out what the source at the root has at the same path, which costs only
    /// the changes and the directories listed so far. No policy may then hide anything.
    pub async fn manifest(&self, over_source: bool) -> Result<Manifest> {
        let (_guard, state) = self.guarded_state()?;
        let (view, root) = (self.seen(&state), WorkspacePath::root());
        let source = state.tree.mappings.get(&root).filter(|_| over_source);
        let source = source.map(|&ino| state.index.find(ino)).transpose()?;
        let marked = if source.is_some() { marked(view) } else { HashMap::new() };
        for (at, &top) in state.tree.mappings.iter().filter(|it| !over_source || !it.0.is_root()) {
            let top = state.index.find(top)?;
            let source = state.index.source(&top)?;
            limited(source, source.expect_reads(&root)).await.map_err(|error| error.at(at))?;
        }
        let ahead = vec![(root.clone(), Ino::ROOT, source.is_some())];
        let mut outliner = Outliner { view, source, marked, outline: Manifest::default(), ahead };
        while let Some((path, dir, is_over_one)) = outliner.ahead.pop() {
            outliner.visit(&path, dir, is_over_one).await.map_err(|error| error.at(&path))?;
        }
        let mut above = BTreeSet::from([root]);
        for path in outliner.outline.pieces.keys() {
            path.ancestors().skip(1).all(|dir| above.insert(dir));
        }
        for dir in above {
            let piece = outliner
                .piece(view.settle(|| view.at(&dir)).await?.ok_or(ErrorKind::Stale)?)
                .await?;
            outliner.outline.pieces.insert(dir, piece);
        }
        Ok(outliner.outline)
    }

    /// Whether a policy hides anything from this handle.
    pub fn hides_anything(&self) -> bool {
        self.state().is_ok_and(|state| self.seen(&state).rules.hides_anything())
    }
}
