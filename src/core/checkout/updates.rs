//! What must be written to take a checkout from one baseline to another.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Baseline, ManifestEntry};
use crate::{
    Attr, Ino, Kind, Name, Result, WorkspacePath, boxed,
    delta::{same_content, touched_names},
    index::with_time_limit,
    tree::View,
};

/// How many directories are listed, or files described, at once.
const AT_ONCE: usize = 16;

/// How a file's bytes, a symlink's target or a node's kind compare in two baselines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentChange {
    /// Only attributes differ.
    Same,
    /// The node must be written.
    Different,
    /// The baselines cannot tell, because the file follows a source that changes. The caller
    /// compares the version that it wrote.
    Unknown,
}

/// One path at which a checkout may be out of date.
#[derive(Clone, Debug)]
pub struct Update {
    /// What the older baseline has.
    pub before: Option<Attr>,
    /// What is to be there.
    pub after: Option<ManifestEntry>,
    /// How their content compares.
    pub content: ContentChange,
    /// All paths of a file that has several.
    pub links: Vec<WorkspacePath>,
}

/// The nodes that [`Baseline::updates`] checks even if both baselines have the same node.
#[derive(Clone, Debug, Default)]
pub struct Recheck {
    /// The files at or under these paths that come from a source which can change.
    pub paths: BTreeSet<WorkspacePath>,
    /// Every node, for a checkout that may have lost some.
    pub everything: bool,
}

/// Walks two baselines to find their [`Update`]s.
struct UpdateWalker<'a> {
    /// The older view. There is none for a directory that is still empty.
    old: Option<View<'a>>,
    new: View<'a>,
    recheck: &'a Recheck,
    /// Whether every directory must be compared, because other paths are hidden now.
    is_full_walk: bool,
    touched_names: std::collections::HashMap<Ino, BTreeSet<Name>>,
}

/// A path with its node in each view, and whether it lies under a path to recheck.
type Visit = (WorkspacePath, [Option<Ino>; 2], bool);

impl UpdateWalker<'_> {
    fn can_change(view: View<'_>, ino: Ino) -> bool {
        view.followed(ino)
            .is_ok_and(|found| found.is_some_and(|it| it.root.mutable && !it.is_retained))
    }

    async fn compare(&self, old: Attr, new: Attr) -> Result<ContentChange> {
        let Some(older) = self.old else { return Ok(ContentChange::Different) };
        if (old.kind, new.kind) == (Kind::File, Kind::File) && Self::can_change(older, old.ino) {
            return Ok(ContentChange::Unknown);
        }
        Ok(match same_content([older, self.new], [old, new]).await {
            Ok(true) if self.recheck.everything => ContentChange::Unknown,
            Ok(true) => ContentChange::Same,
            _ => ContentChange::Different,
        })
    }

    #[boxed]
    async fn update(&self, (_, inos, _): &Visit) -> Result<Option<Update>> {
        let before = self.old.zip(inos[0]).map(|(view, ino)| view.attr(ino)).transpose()?;
        // A new copy finds out by itself whether the source's file is still as it was listed.
        let after = match inos[1] {
            Some(ino) => self.new.manifest_entry(ino, before.is_none()).await?,
            None => None,
        };
        let new = after.as_ref().map(|manifest_entry| manifest_entry.attr);
        let content = match (before, new) {
            (None, None) => return Ok(None),
            (Some(old), Some(new)) => self.compare(old, new).await?,
            _ => ContentChange::Different,
        };
        let attrs = |it: Attr| (it.mode, it.owner, it.mtime, it.links);
        let is_dir = new.is_some_and(|it| it.kind == Kind::Dir);
        if content == ContentChange::Same && before.map(attrs) == new.map(attrs) && !is_dir {
            return Ok(None);
        }
        let linked = new.filter(|it| it.kind == Kind::File && it.links > 1);
        let links = linked.map(|it| self.new.paths(it.ino)).unwrap_or_default();
        Ok(Some(Update { before, after, content, links }))
    }

    /// Returns the entries of a directory that may differ.
    #[boxed]
    async fn children(&self, (path, inos, is_rechecked): &Visit) -> Result<Vec<Visit>> {
        let views = [self.old, Some(self.new)];
        let mut open = [None, None];
        for side in 0..2 {
            let Some((view, ino)) = views[side].zip(inos[side]) else { continue };
            if view.attr(ino)?.kind == Kind::Dir {
                open[side] = Some(view.with_listings(|| view.dir(ino)).await?);
            }
        }
        let is_one_dir = matches!((self.old, inos), (Some(old), [Some(a), Some(b)])
            if a == b && old.lower(*a) == self.new.lower(*b));
        let touched =
            if is_one_dir { inos[1].and_then(|dir| self.touched_names.get(&dir)) } else { None };
        let mut names = touched.cloned().unwrap_or_default();
        if !is_one_dir || self.is_full_walk || *is_rechecked {
            names.extend(open.iter().flatten().flat_map(|dir| dir.after(0)).map(|it| it.0.clone()));
        } else {
            let below = self.recheck.paths.range(path.below());
            names.extend(below.filter_map(|it| it.strip_prefix(path)?.names().next()));
        }
        let mut found = Vec::new();
        for name in names {
            let path = path.join(&name);
            let links = [0, 1].map(|side| {
                let link = open[side].as_ref()?.get(&name)?;
                Some(link)
                    .filter(|it| views[side].is_some_and(|v| !v.rules.hides(&path, it.is_dir)))
            });
            let inos = links.map(|link| link.map(|it| it.ino));
            let is_rechecked = *is_rechecked || self.recheck.paths.contains(&path);
            let is_needed = match links {
                [None, None] => false,
                [Some(a), Some(b)] if a.ino == b.ino && !b.is_dir && is_one_dir => {
                    self.recheck.everything
                        || touched.is_some_and(|names| names.contains(&name))
                        || (is_rechecked && Self::can_change(self.new, b.ino))
                }
                _ => true,
            };
            if is_needed {
                found.push((path, inos, is_rechecked));
            }
        }
        Ok(found)
    }
}

impl Baseline {
    /// Returns what differs here from `older`, or with `None` everything that this state has. Each
    /// update comes with the directories above it, and a removed directory with all that was in it.
    /// With an older baseline the cost is that of the differences and of `recheck`.
    ///
    /// A directory that its source does not list is shown empty, and named in the warnings, which
    /// are the second result. The walk stops once `is_enough` accepts the number of nodes and their
    /// bytes.
    pub async fn updates(
        &self,
        older: Option<&Self>,
        recheck: &Recheck,
        is_enough: impl Fn(u64, u64) -> bool,
    ) -> Result<(BTreeMap<WorkspacePath, Update>, Vec<String>)> {
        let (_guard, state) = self.view().guarded_state()?;
        let old_state = older.map(Self::state);
        let old = older.zip(old_state.as_ref()).map(|(it, state)| it.view().visible(state));
        let new = self.view().visible(&state);
        let root = WorkspacePath::root();
        if older.is_none() {
            for (at, &top) in state.tree.mappings.iter() {
                let top = state.index.find(top)?;
                let source = state.index.source(&top)?;
                with_time_limit(source, source.expect_reads(&root))
                    .await
                    .map_err(|error| error.at(at))?;
            }
        }
        let walker = &UpdateWalker {
            old,
            new,
            recheck,
            is_full_walk: recheck.everything || older.is_some_and(|it| !it.hides_same(self)),
            touched_names: old.map(|old| touched_names([old, new])).unwrap_or_default(),
        };
        let mut updates = BTreeMap::new();
        let mut warnings = Vec::new();
        let mut bytes = 0u64;
        let is_rechecked = recheck.paths.contains(&root);
        let mut pending = vec![(root, [old.map(|_| Ino::ROOT), Some(Ino::ROOT)], is_rechecked)];
        while !pending.is_empty() && !is_enough(updates.len() as u64, bytes) {
            let batch = pending.split_off(pending.len().saturating_sub(16 * AT_ONCE));
            let visit = async |visit: Visit| {
                let update = walker.update(&visit).await.map_err(|error| error.at(&visit.0))?;
                let children = walker.children(&visit).await;
                Ok::<_, crate::Error>((visit.0, update, children))
            };
            let visits = Vec::from_iter(batch.into_iter().map(visit));
            let visited: Vec<_> =
                stream::iter(visits).buffer_unordered(AT_ONCE).try_collect().await?;
            for (path, update, children) in visited {
                match children {
                    Ok(children) => pending.extend(children),
                    Err(error) if path.is_root() => return Err(error.at(&path)),
                    Err(error) => warnings.push(error.at(&path).to_string()),
                }
                let Some(update) = update else { continue };
                let file = update.after.as_ref().filter(|it| it.attr.kind == Kind::File);
                bytes = bytes.saturating_add(file.map_or(0, |it| it.attr.used));
                updates.insert(path, update);
            }
        }
        Ok((updates, warnings))
    }
}
