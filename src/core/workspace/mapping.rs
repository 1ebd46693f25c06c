//! Mappings: sources placed at paths.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Workspace, commit::fetch};
use crate::{
    Error, ErrorKind, IntoPath, Kind, Pinning, Result, Source, SourceSpec, WorkspacePath, boxed,
    delta::{Delta, Filter, deltas},
    index::{Index, IndexEntry},
    published_state::PublishedLayout,
    tree::{BaseVersions, Body, Layer, Mutation, Side, State, Tree, TreeResult},
};

/// A source to place at a path.
#[derive(Clone)]
pub struct NewMapping {
    /// Where the source's root appears. Missing directories above it are made.
    pub at: WorkspacePath,
    /// A tree or a single file.
    pub source: Arc<dyn Source>,
    /// When its files are copied into the store.
    pub pinning: Pinning,
}

impl NewMapping {
    /// Describes `source` at `at`, with files pinned when they are first written.
    pub fn new(at: impl IntoPath, source: impl Source) -> Result<Self> {
        Ok(Self { at: at.into_path()?, source: Arc::new(source), pinning: Pinning::default() })
    }
}

/// A source that a workspace has at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Where it was placed.
    pub at: WorkspacePath,
    /// How users name the source.
    pub label: String,
    /// The source's saved form. An unsaved workspace has that only for a source that can change.
    pub spec: Option<SourceSpec>,
    /// When its files are copied into the store.
    pub pinning: Pinning,
}

type Roots = Vec<(WorkspacePath, IndexEntry, PublishedLayout)>;

/// Adds the sources to the index, outer ones first.
async fn add_roots(index: &Index, mut mappings: Vec<NewMapping>) -> Result<Roots> {
    mappings.sort_by(|a, b| a.at.cmp(&b.at));
    let mut roots = Vec::new();
    for NewMapping { at, source, pinning } in mappings {
        let root = index.add_root(source, pinning).await?;
        let layout = PublishedLayout::read(index, &at, &root).await?;
        roots.push((at, root, layout));
    }
    Ok(roots)
}

/// Maps the sources. `checked` is the live layer in which their paths were found unchanged.
fn map_roots(mutation: &mut Mutation<'_>, roots: &Roots, checked: &Layer) -> TreeResult<()> {
    let covering = roots.iter().filter(|(at, ..)| !at.is_root());
    covering.into_iter().try_for_each(|(at, ..)| mutation.check_untouched(at, checked))?;
    roots.iter().try_for_each(|(at, root, layout)| {
        mutation.map(at, root)?;
        mutation.add_layout(layout)
    })
}

/// Fails if there is a change at or under one of `paths`. A new empty directory at one of them is
/// allowed.
pub(crate) async fn check_unchanged(state: &State, paths: &[WorkspacePath]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let found = deltas([state.view(Side::Base), state.live()], &Filter::within(paths)).await?;
    let is_mapping_point = |delta: &&Delta| {
        let is_dir = delta.after.is_some_and(|item| item.kind == Kind::Dir);
        is_dir && delta.before.is_none() && paths.contains(&delta.path)
    };
    let message = "the workspace has a change there; apply it, move it away or undo it first";
    let change = found.iter().find(|delta| !is_mapping_point(delta));
    change.map_or(Ok(()), |delta| Err(Error::new(ErrorKind::Exists, message).at(&delta.path)))
}

/// Builds the state of a new workspace, and returns it with its encoded edits.
pub(crate) async fn first_state(
    index: Arc<Index>,
    mappings: Vec<NewMapping>,
) -> Result<(State, Vec<u8>)> {
    let roots = add_roots(&index, mappings).await?;
    let mut bases = BaseVersions::new();
    loop {
        let mut mutation =
            Mutation::new(State { tree: Tree::default(), index: index.clone(), at: None }, &bases);
        mutation.create_root()?;
        let empty = mutation.state.tree.live.clone();
        match map_roots(&mut mutation, &roots, &empty) {
            Ok(()) => return Ok((mutation.state, mutation.body)),
            Err(stop) => fetch(&index, stop, &mut bases).await?,
        }
    }
}

impl State {
    pub(crate) fn mappings(&self) -> Result<Vec<Mapping>> {
        let describe = |(at, &root): (&WorkspacePath, _)| {
            let root = self.index.find(root)?.root;
            let label = root.label.clone();
            let spec = root.spec.clone();
            Ok(Mapping { at: at.clone(), label, spec, pinning: root.pinning })
        };
        self.tree.mappings.iter().map(describe).collect()
    }

    pub(crate) fn labels(&self) -> Result<Arc<[String]>> {
        Ok(self.mappings()?.into_iter().map(|mapping| mapping.label).collect())
    }
}

impl Workspace {
    /// Places a source at `at`, without reading any of it. An unchanged entry there is covered.
    pub async fn map(&self, at: impl IntoPath, source: impl Source) -> Result<()> {
        self.map_all(vec![NewMapping::new(at, source)?]).await
    }

    /// Places several sources atomically: all of them, or none.
    #[boxed]
    pub async fn map_all(&self, mappings: Vec<NewMapping>) -> Result<()> {
        let (_lock, _step) = self.begin_operation("map").await?;
        let (_guard, state) = self.guarded_state()?;
        let paths = mappings.iter().map(|mapping| mapping.at.clone()).filter(|at| !at.is_root());
        check_unchanged(&state, &Vec::from_iter(paths)).await?;
        let roots = add_roots(&state.index, mappings).await?;
        self.change_guarded(|mutation| {
            mutation.imports = true;
            map_roots(mutation, &roots, &state.tree.live)
        })
        .await?;
        self.describe_sources()
    }

    /// Updates the sources and the policy in the catalog's description of a saved workspace.
    pub(crate) fn describe_sources(&self) -> Result<()> {
        let Some(journal) = &self.storage().journal else { return Ok(()) };
        let present = self.0.state.upgradable_read();
        let now = (present.labels()?, present.tree.policy.globs());
        let describe = || journal.describe(self.0.id, |it| (it.sources, it.policy) = now.clone());
        self.storage().with_reserve(describe)
    }

    /// Returns the sources' warnings so far, each prefixed with its source's label.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let state = self.state()?;
        let mut all = BTreeSet::new();
        let known = state.index.data();
        for root in state.tree.mappings.values().filter_map(|root| known.roots.get(root)) {
            let texts = known.warnings.get(&root.ino).into_iter().flatten();
            all.extend(texts.map(|text| format!("{}: {text}", root.label)));
        }
        Ok(Vec::from_iter(all))
    }

    /// Reads a file's bytes or a symlink's target as it was before the workspace changed it, with
    /// its kind and mode. Returns `None` if the path held neither. Policies do not apply.
    #[boxed]
    pub async fn read_original(&self, path: &WorkspacePath) -> Result<Option<(Bytes, Kind, u32)>> {
        let (_guard, state) = self.guarded_state()?;
        let Some(leaf) = state.view(Side::Base).leaf_at(path).await? else { return Ok(None) };
        let bytes = match &leaf.body {
            Body::Symlink(target) => Bytes::copy_from_slice(target),
            Body::Dir(_) | Body::Special(..) => return Ok(None),
            _ => leaf.content(&state.index)?.read(&state.index, 0, u64::MAX).await?,
        };
        Ok(Some((bytes, leaf.kind(), leaf.meta.mode)))
    }

    /// Returns whether anything was at `path` before the workspace changed it. Policies do not
    /// apply.
    #[doc(hidden)]
    #[boxed]
    pub async fn has_original(&self, path: &WorkspacePath) -> Result<bool> {
        Ok(self.state()?.view(Side::Base).leaf_at(path).await?.is_some())
    }

    /// Returns the mappings, sorted by path.
    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        self.state()?.mappings()
    }
}
