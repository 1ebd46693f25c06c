//! Mappings: sources placed at paths.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Workspace, commit::fetch};
use crate::{
    Error, ErrorKind, IntoPath, Pinning, Result, Source, SourceSpec, WorkspacePath,
    index::{Found, Index},
    tree::{Bases, State, Step, Tree, Txn},
};

/// A source to place at a path.
#[derive(Clone)]
pub struct NewMapping {
    /// Where its top appears. Missing directories above it are made.
    pub at: WorkspacePath,
    /// A tree or a single file.
    pub source: Arc<dyn Source>,
    /// When its files are copied into the store.
    pub pinning: Pinning,
}

impl NewMapping {
    /// `source` at `at`, pinned on write.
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
    /// Its saved form, in a saved workspace.
    pub spec: Option<SourceSpec>,
    /// When its files are copied into the store.
    pub pinning: Pinning,
}

type Roots = Vec<(WorkspacePath, Found)>;

/// Adds the sources to the index, outer ones first.
async fn take_in(index: &Index, mut mappings: Vec<NewMapping>) -> Result<Roots> {
    mappings.sort_by(|a, b| a.at.cmp(&b.at));
    let mut roots = Vec::new();
    for NewMapping { at, source, pinning } in mappings {
        roots.push((at, index.add_root(source, pinning).await?));
    }
    Ok(roots)
}

fn place(txn: &mut Txn<'_>, roots: &Roots) -> Step<()> {
    roots.iter().try_for_each(|(at, root)| txn.map(at, root))
}

/// The state of a new workspace, and the edits that build it.
pub(crate) async fn first_state(
    index: Arc<Index>,
    mappings: Vec<NewMapping>,
) -> Result<(State, Vec<u8>)> {
    let (roots, mut bases) = (take_in(&index, mappings).await?, Bases::new());
    loop {
        let mut txn =
            Txn::new(State { tree: Tree::default(), index: index.clone(), at: None }, &bases);
        txn.plant()?;
        match place(&mut txn, &roots) {
            Ok(()) => return Ok((txn.state, txn.body)),
            Err(stop) => fetch(&index, stop, &mut bases).await?,
        }
    }
}

impl State {
    pub(crate) fn mappings(&self) -> Result<Vec<Mapping>> {
        let describe = |(at, &root): (&WorkspacePath, _)| {
            let root = self.index.find(root)?.root;
            let (label, spec) = (root.label.clone(), root.spec.clone());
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

    /// Places several sources in one step: all of them, or none.
    pub async fn map_all(&self, mappings: Vec<NewMapping>) -> Result<()> {
        self.flush_all().await?;
        let index = self.state()?.index.clone();
        let roots = take_in(&index, mappings).await?;
        self.change(|txn| match txn.state.index.id == index.id {
            true => place(txn, &roots),
            false => {
                Err(Error::new(ErrorKind::Busy, "it was refreshed meanwhile; try again").into())
            }
        })
        .await?;
        self.describe_sources()
    }

    pub(crate) fn describe_sources(&self) -> Result<()> {
        let Some(journal) = &self.storage().journal else { return Ok(()) };
        let present = self.0.state.upgradable_read();
        let sources = present.labels()?;
        self.storage()
            .insist(|| journal.describe(self.0.id, |about| about.sources = sources.clone()))
    }

    /// The mappings, sorted by path.
    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        self.state()?.mappings()
    }
}
