//! From a path to a node. Symlinks resolve inside the workspace, with its root as `/`.

use super::{Link, NewNode, NewNodeKind, Place, Step, Txn, View};
use crate::{Error, ErrorKind, Ino, Kind, Name, Result, WorkspacePath};

const MAX_SYMLINKS: usize = 40;

/// What to do with a symlink at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Last {
    Follow,
    Keep,
}

/// One part of a path or of a symlink's target.
enum Part {
    Name(Name),
    Up,
    /// Ends a target such as `dir/`, which only a directory satisfies.
    Here,
}

/// Where a path leads.
pub(crate) enum Walk {
    /// The place is `None` for the root.
    Found(Ino, Option<Place>),
    /// The first entry that is missing, and the names that follow it.
    Missing(Place, Vec<Name>),
}

impl Walk {
    pub fn ino(&self) -> Result<Ino> {
        match self {
            Self::Found(ino, _) => Ok(*ino),
            Self::Missing(..) => Err(ErrorKind::NotFound.into()),
        }
    }

    /// The entry that the path names, present or not, in a directory that exists.
    pub fn place(self) -> Result<Place> {
        match self {
            Self::Found(_, Some(place)) => Ok(place),
            Self::Found(_, None) => {
                Err(Error::new(ErrorKind::Invalid, "the root cannot be moved, replaced or removed"))
            }
            Self::Missing(place, rest) if rest.is_empty() => Ok(place),
            Self::Missing(..) => Err(ErrorKind::NotFound.into()),
        }
    }
}

impl View<'_> {
    /// What follows an alias at the beginning of `path`, unless the workspace itself has something
    /// at the alias's path. See [`Workspace::add_alias`](crate::Workspace::add_alias).
    pub fn unaliased(&self, path: &WorkspacePath) -> Step<Option<WorkspacePath>> {
        let aliases = self.index.aliases.read();
        let found = aliases.iter().filter(|it| path.starts_with(it)).max().cloned();
        drop(aliases);
        match found {
            Some(alias) if self.at(&alias)?.is_none() => Ok(path.strip_prefix(&alias)),
            _ => Ok(None),
        }
    }

    pub fn walk(&self, path: &WorkspacePath, last: Last) -> Step<Walk> {
        let unaliased = self.unaliased(path)?;
        let path = unaliased.as_ref().unwrap_or(path);
        // The next part is at the end.
        let mut ahead: Vec<Part> = path.names().rev().map(Part::Name).collect();
        let (mut ino, mut place, mut symlinks) = (Ino::ROOT, None, 0);
        while let Some(next) = ahead.pop() {
            let dir = self.dir(ino)?;
            let name = match next {
                Part::Name(name) => name,
                Part::Here => continue,
                Part::Up => {
                    ino = self.parent(ino)?;
                    place = self.climb(ino).next();
                    continue;
                }
            };
            let is_shown = |link: &Link| {
                !self.rules.hides_anything()
                    || !self.hides(&Place { dir: ino, name: name.clone() }, link.is_dir)
            };
            let Some(link) = dir.get(&name).filter(is_shown) else {
                let named = |part| if let Part::Name(name) = part { Some(name) } else { None };
                let rest = ahead.into_iter().rev().map(named).collect::<Option<_>>();
                return Ok(Walk::Missing(
                    Place { dir: ino, name },
                    rest.ok_or(ErrorKind::NotFound)?,
                ));
            };
            let may_follow = !link.is_dir && (last == Last::Follow || !ahead.is_empty());
            if !may_follow || self.attr(link.ino)?.kind != Kind::Symlink {
                (ino, place) = (link.ino, Some(Place { dir: ino, name }));
                continue;
            }
            symlinks += 1;
            if symlinks > MAX_SYMLINKS {
                return Err(ErrorKind::Loop.into());
            }
            let mut target = self.target(link.ino)?;
            if target.starts_with(b"/") {
                if let Ok(absolute) = WorkspacePath::new(&target)
                    && let Some(inside) = self.unaliased(&absolute)?
                {
                    target = inside.as_bytes().into();
                }
                (ino, place) = (Ino::ROOT, None);
            }
            if ahead.is_empty() && (target.ends_with(b"/") || target.ends_with(b"/.")) {
                ahead.push(Part::Here);
            }
            for part in target.rsplit(|&byte| byte == b'/').filter(|p| !matches!(*p, b"" | b".")) {
                ahead.push(if part == b".." { Part::Up } else { Part::Name(Name::new(part)?) });
            }
        }
        Ok(Walk::Found(ino, place))
    }

    /// `path` with every symlink in it resolved. Its end may be missing.
    pub fn real_path(&self, path: &WorkspacePath) -> Step<WorkspacePath> {
        let (place, rest) = match self.walk(path, Last::Follow)? {
            Walk::Found(_, None) => return Ok(WorkspacePath::root()),
            Walk::Found(_, Some(place)) => (place, Vec::new()),
            Walk::Missing(place, rest) => (place, rest),
        };
        let dir = self.path(place.dir).ok_or(ErrorKind::Stale)?;
        Ok(dir.names().chain([place.name]).chain(rest).collect())
    }

    /// The node at a path in which no name is followed as a symlink.
    pub fn at(&self, path: &WorkspacePath) -> Step<Option<Ino>> {
        let (mut ino, mut is_dir) = (Ino::ROOT, true);
        for name in path.names() {
            let found = if is_dir { self.lookup(ino, &name)? } else { None };
            let Some(link) = found else { return Ok(None) };
            (ino, is_dir) = (link.ino, link.is_dir);
        }
        Ok(Some(ino))
    }
}

impl Txn<'_> {
    /// Makes the directories that are missing above the end of a walk.
    pub fn make_parents(&mut self, walk: Walk) -> Step<Walk> {
        let Walk::Missing(mut place, rest) = walk else { return Ok(walk) };
        for name in rest {
            place = Place { dir: self.create(&place, &NewNode::from(NewNodeKind::Dir))?, name };
        }
        Ok(Walk::Missing(place, Vec::new()))
    }
}
