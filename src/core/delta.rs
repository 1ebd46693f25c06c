//! Finds the paths at which two views differ, by visiting only the paths to nodes that were
//! touched.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Attr, ErrorKind, Ino, Kind, Name, Result, WorkspacePath, sqlite,
    tree::{Dentry, View},
};

/// What one view has at a path. It is small, because there is one for each changed path.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub ino: Ino,
    pub kind: Kind,
    /// Whether it is a file with no bytes.
    pub is_empty: bool,
    /// Whether it is a directory with entries.
    pub has_entries: bool,
}

/// A path whose kind, mode or content differs.
#[derive(Clone)]
pub(crate) struct Delta {
    pub path: WorkspacePath,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

/// Returns, for each directory, the names that lead to a touched node in either view.
pub(crate) fn touched_names(views: [View<'_>; 2]) -> HashMap<Ino, BTreeSet<Name>> {
    let mut touched_names = HashMap::<Ino, BTreeSet<Name>>::new();
    let touched = views[0].differing(views[1]);
    for view in views {
        let dentries = |ino| view.node(ino).map(|node| node.dentries.clone()).unwrap_or_default();
        let mut visited = BTreeSet::new();
        let mut pending = Vec::new();
        for &ino in &touched {
            pending.extend(dentries(ino));
            while let Some(Dentry { dir, name }) = pending.pop() {
                touched_names.entry(dir).or_default().insert(name);
                if visited.insert(dir) {
                    pending.extend(dentries(dir));
                }
            }
        }
    }
    touched_names
}

/// Which paths to look at.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    /// If this is not empty, only what is at or under one of these is wanted.
    within: BTreeSet<WorkspacePath>,
    /// What is at or under one of these is wanted too, although the user did not name it.
    also: BTreeSet<WorkspacePath>,
    /// Nothing at or under one of these is wanted.
    except: BTreeSet<WorkspacePath>,
}

impl Filter {
    pub fn within(paths: &[WorkspacePath]) -> Self {
        Self { within: paths.iter().cloned().collect(), ..Self::default() }
    }

    /// Returns a filter that also leaves out what is at or under `paths`.
    pub fn except(mut self, paths: &[WorkspacePath]) -> Self {
        self.except.extend(paths.iter().cloned());
        self
    }

    /// Returns a filter for what this one wants at or under `tops`, or `None` if that is nothing.
    pub fn under(&self, tops: &[WorkspacePath]) -> Option<Self> {
        let is_inside = |path: &&WorkspacePath| tops.iter().any(|top| path.starts_with(top));
        let whole = tops.iter().filter(|top| self.wants(top));
        let within =
            BTreeSet::from_iter(self.within.iter().filter(is_inside).chain(whole).cloned());
        let also = self.also.iter().filter(is_inside).cloned().collect();
        (!within.is_empty()).then_some(Self { within, also, except: BTreeSet::new() })
    }

    /// Makes `paths` wanted, without [naming](Self::names) them.
    pub fn add(&mut self, paths: impl IntoIterator<Item = WorkspacePath>) {
        self.also.extend(paths);
    }

    /// Returns a filter that wants both ends of each move of which this one wants one.
    pub async fn with_both_ends_of_moves(mut self, views: [View<'_>; 2]) -> Result<Self> {
        if self.within.is_empty() || !views[0].is_related(views[1]) {
            return Ok(self);
        }
        for delta in deltas(views, &self).await? {
            for (item, other) in [(delta.before, views[1]), (delta.after, views[0])] {
                let file = item.filter(|item| item.kind != Kind::Dir);
                self.add(file.and_then(|item| other.reachable_path(item.ino)));
            }
        }
        Ok(self)
    }

    /// Returns a filter that also wants each directory above a wanted path that `view` lacks.
    pub async fn with_deleted_dirs(mut self, view: View<'_>) -> Result<Self> {
        let wanted = self.within.iter().chain(&self.also);
        for dir in BTreeSet::from_iter(wanted.flat_map(|path| path.ancestors().skip(1))) {
            if view.with_listings(|| view.at(&dir)).await?.is_none() {
                self.also.insert(dir);
            }
        }
        Ok(self)
    }

    /// Returns a filter that names all files of each database of which this one names any.
    pub async fn with_whole_databases(&self, views: [View<'_>; 2]) -> Result<Self> {
        let mut wider = self.clone();
        wider
            .within
            .extend(sqlite::files_around(&views, self.within.iter().cloned().collect()).await?);
        Ok(wider)
    }

    /// Returns whether `path` itself is one of those that were asked for.
    pub fn names(&self, path: &WorkspacePath) -> bool {
        self.within.contains(path)
    }

    pub fn wants(&self, path: &WorkspacePath) -> bool {
        let is_listed = |above| self.within.contains(&above) || self.also.contains(&above);
        self.within.is_empty() || path.ancestors().any(is_listed)
    }

    /// Returns whether a wanted path lies under `path`.
    fn leads_to_wanted(&self, path: &WorkspacePath) -> bool {
        self.within.range(path.below()).chain(self.also.range(path.below())).next().is_some()
    }
}

/// Returns the differences that `filter` wants, sorted by path. The first view is the earlier one.
pub(crate) async fn deltas(views: [View<'_>; 2], filter: &Filter) -> Result<Vec<Delta>> {
    let touched_names = touched_names(views);
    let mut found = Vec::new();
    let mut pending = vec![(WorkspacePath::root(), [Some(Ino::ROOT); 2])];
    while let Some((path, inos)) = pending.pop() {
        let is_wanted = filter.wants(&path);
        if filter.except.contains(&path) || (!is_wanted && !filter.leads_to_wanted(&path)) {
            continue;
        }
        let attr = |side: usize| inos[side].map(|ino| views[side].attr(ino)).transpose();
        let mut attrs = [attr(0)?, attr(1)?];
        if inos[0] != inos[1] {
            for (view, attr) in views.iter().zip(&mut attrs) {
                if let Some(attr) = attr.as_mut().filter(|attr| attr.is_unsized) {
                    // A file that cannot be read is still a change.
                    *attr = view.fresh_attr(attr.ino).await.unwrap_or(*attr);
                }
            }
        }
        let dirs = attrs.map(|attr| attr.filter(|attr| attr.kind == Kind::Dir).map(|a| a.ino));
        // If both views have the same directory over the same listing, only its touched names can
        // differ. Otherwise all names of both sides are visited.
        let is_same_dir = matches!(dirs, [Some(a), Some(b)]
            if a == b && views[0].is_related(views[1]) && views[0].lower(a) == views[1].lower(b));
        let touched_here =
            if is_same_dir { dirs[0].and_then(|dir| touched_names.get(&dir)) } else { None };
        let differs = match attrs {
            [Some(a), Some(b)] => a.mode != b.mode || !same_content(views, [a, b]).await?,
            _ => true,
        };
        let differs = differs && is_wanted && !path.is_root();
        if is_same_dir && touched_here.is_none() && !differs {
            continue;
        }

        let mut listings = [None, None];
        let mut names = touched_here.cloned().unwrap_or_default();
        for (side, view) in views.iter().enumerate() {
            let Some(dir) = dirs[side] else { continue };
            let dir =
                view.with_listings(|| view.dir(dir)).await.map_err(|error| error.at(&path))?;
            if !is_same_dir {
                names.extend(dir.after(0).map(|(name, _)| name.clone()));
            }
            listings[side] = Some(dir);
        }
        for name in names {
            let inos = listings.each_ref().map(|dir| Some(dir.as_ref()?.get(&name)?.ino));
            if inos != [None, None] {
                pending.push((path.join(&name), inos));
            }
        }
        if differs {
            let has_entries =
                |side: usize| listings[side].as_ref().is_some_and(|dir| !dir.is_empty());
            let item = |side: usize| {
                let Attr { ino, kind, size, .. } = attrs[side]?;
                Some(Item { ino, kind, is_empty: size == 0, has_entries: has_entries(side) })
            };
            found.push(Delta { path, before: item(0), after: item(1) });
        }
    }
    found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

/// Returns whether two nodes have the same kind, and the same bytes, target or device.
pub(crate) async fn same_content(views: [View<'_>; 2], [a, b]: [Attr; 2]) -> Result<bool> {
    Ok(match a.kind {
        _ if (a.kind, a.size, a.device) != (b.kind, b.size, b.device) => false,
        Kind::Symlink => views[0].target(a.ino)? == views[1].target(b.ino)?,
        Kind::File if a.version != b.version => {
            if is_published_copy(views, [a, b]).await? {
                return Ok(true);
            }
            let ours = views[0].content(a.ino)?;
            let theirs = views[1].content(b.ino)?;
            match ours.equals(views[0].index, &theirs, views[1].index).await {
                // Content that can no longer be read counts as different.
                Err(error)
                    if matches!(error.kind(), ErrorKind::SourceChanged | ErrorKind::Denied) =>
                {
                    false
                }
                outcome => outcome?,
            }
        }
        _ => true,
    })
}

/// Returns whether one file was published and the other is its copy in the remote. Comparing a
/// workspace with a published one would otherwise fetch every file.
async fn is_published_copy(views: [View<'_>; 2], attrs: [Attr; 2]) -> Result<bool> {
    let entries = [views[0].followed(attrs[0].ino)?, views[1].followed(attrs[1].ino)?];
    let published = |side: usize| {
        let found = entries[side].as_ref()?;
        Some((views[side].index.published(found)?, found.path()))
    };
    let ((tree, path), own) = match (published(0), published(1)) {
        (Some(copy), None) => (copy, 1),
        (None, Some(copy)) => (copy, 0),
        _ => return Ok(false),
    };
    Ok(tree.is_copy_of(&path, views[own].fingerprint(&attrs[own])?).await)
}
