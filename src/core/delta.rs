//! The paths at which two views differ, found by going only where a node was touched.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Attr, ErrorKind, Ino, Kind, Name, Result, WorkspacePath, sqlite,
    tree::{Place, View},
};

/// What one view has at a path.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub attr: Attr,
    /// Whether it is a directory with entries.
    pub is_full: bool,
}

/// A path whose kind, mode or content differs.
#[derive(Clone)]
pub(crate) struct Delta {
    pub path: WorkspacePath,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

/// For each directory, the names that lead to a touched node in either view.
pub(crate) fn trails(views: [View<'_>; 2]) -> HashMap<Ino, BTreeSet<Name>> {
    let mut trails = HashMap::<Ino, BTreeSet<Name>>::new();
    let touched = views[0].differing(views[1]);
    for view in views {
        let places = |ino| view.node(ino).map(|node| node.places.clone()).unwrap_or_default();
        let mut climbed = BTreeSet::new();
        let mut ahead: Vec<Place> = touched.iter().flat_map(|&ino| places(ino)).collect();
        while let Some(Place { dir, name }) = ahead.pop() {
            trails.entry(dir).or_default().insert(name);
            if climbed.insert(dir) {
                ahead.extend(places(dir));
            }
        }
    }
    trails
}

/// Which paths to look at.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    /// Only what is at or under one of these, unless there is none.
    within: BTreeSet<WorkspacePath>,
    /// Nothing at or under one of these.
    except: BTreeSet<WorkspacePath>,
}

impl Filter {
    pub fn within(paths: &[WorkspacePath]) -> Self {
        Self { within: paths.iter().cloned().collect(), ..Self::default() }
    }

    pub fn except(paths: &[WorkspacePath]) -> Self {
        Self { except: paths.iter().cloned().collect(), ..Self::default() }
    }

    /// The same filter, but where it names one file of a database it names them all.
    pub async fn with_whole_databases(&self, views: [View<'_>; 2]) -> Result<Self> {
        let mut wider = self.clone();
        wider
            .within
            .extend(sqlite::files_around(&views, self.within.iter().cloned().collect()).await?);
        Ok(wider)
    }

    /// Whether `path` itself is one of those that were asked for.
    pub fn names(&self, path: &WorkspacePath) -> bool {
        self.within.contains(path)
    }

    pub fn wants(&self, path: &WorkspacePath) -> bool {
        self.within.is_empty() || path.ancestors().any(|above| self.within.contains(&above))
    }

    fn leads_on(&self, path: &WorkspacePath) -> bool {
        self.within.range(path.below()).next().is_some()
    }
}

/// The differences that `filter` wants, sorted by path.
pub(crate) async fn deltas(views: [View<'_>; 2], filter: &Filter) -> Result<Vec<Delta>> {
    let trails = trails(views);
    let mut found = Vec::new();
    let mut ahead = vec![(WorkspacePath::root(), [Some(Ino::ROOT); 2])];
    while let Some((path, inos)) = ahead.pop() {
        let is_wanted = filter.wants(&path);
        if filter.except.contains(&path) || (!is_wanted && !filter.leads_on(&path)) {
            continue;
        }
        let attr = |side: usize| inos[side].map(|ino| views[side].attr(ino)).transpose();
        let mut attrs = [attr(0)?, attr(1)?];
        for (view, attr) in views.iter().zip(&mut attrs).filter(|_| inos[0] != inos[1]) {
            if let Some(attr) = attr.as_mut().filter(|attr| attr.is_unsized) {
                // One that cannot be read is still a change.
                *attr = view.fresh_attr(attr.ino).await.unwrap_or(*attr);
            }
        }
        let dirs = attrs.map(|attr| attr.filter(|attr| attr.kind == Kind::Dir).map(|a| a.ino));
        let is_one_dir = matches!(dirs, [Some(a), Some(b)]
            if a == b && views[0].is_related(views[1]) && views[0].lower(a) == views[1].lower(b));
        let trail = dirs[0].and_then(|dir| trails.get(&dir)).filter(|_| is_one_dir);
        let differs = match attrs {
            [Some(a), Some(b)] => a.mode != b.mode || !same_content(views, [a, b]).await?,
            _ => true,
        };
        let differs = differs && is_wanted && !path.is_root();
        if is_one_dir && trail.is_none() && !differs {
            continue;
        }

        let (mut open, mut names) = ([None, None], trail.cloned().unwrap_or_default());
        for (side, view) in views.iter().enumerate() {
            let Some(dir) = dirs[side] else { continue };
            let dir = view.settle(|| view.dir(dir)).await.map_err(|error| error.at(&path))?;
            if !is_one_dir {
                names.extend(dir.after(0).map(|(name, _)| name.clone()));
            }
            open[side] = Some(dir);
        }
        for name in names {
            let inos = open.each_ref().map(|dir| Some(dir.as_ref()?.get(&name)?.ino));
            if inos != [None, None] {
                ahead.push((path.join(&name), inos));
            }
        }
        if differs {
            let is_full = |side: usize| open[side].as_ref().is_some_and(|dir| !dir.is_empty());
            let item = |side: usize| attrs[side].map(|attr| Item { attr, is_full: is_full(side) });
            found.push(Delta { path, before: item(0), after: item(1) });
        }
    }
    found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

/// Whether two nodes have the same kind, and the same bytes, target or device.
pub(crate) async fn same_content(views: [View<'_>; 2], [a, b]: [Attr; 2]) -> Result<bool> {
    Ok(match a.kind {
        _ if (a.kind, a.size, a.device) != (b.kind, b.size, b.device) => false,
        Kind::Symlink => views[0].target(a.ino)? == views[1].target(b.ino)?,
        Kind::File if a.version != b.version => {
            let (ours, theirs) = (views[0].content(a.ino)?, views[1].content(b.ino)?);
            match ours.equals(views[0].index, &theirs, views[1].index).await {
                // What can no longer be read cannot be shown to be the same.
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
