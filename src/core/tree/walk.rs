//! Resolves paths to nodes. Symlinks resolve inside the workspace, with its root as `/`.

use super::{Dentry, Link, Mutation, NewNode, NewNodeKind, TreeResult, View};
use crate::{Error, ErrorKind, Ino, Kind, Name, Result, WorkspacePath, path::names_in};

const MAX_SYMLINKS: usize = 40;

/// What to do with a symlink at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LastSymlink {
    Follow,
    Keep,
}

/// One part of a path or of a symlink's target.
enum PathPart {
    Name(Name),
    Up,
    /// The end of a target such as `dir/`, which only a directory satisfies.
    Here,
}

/// Where a path leads.
pub(crate) enum Walk {
    /// The node exists. The dentry is `None` for the root.
    Found(Ino, Option<Dentry>),
    /// The first entry that is missing, and the names that follow it.
    Missing(Dentry, Vec<Name>),
}

impl Walk {
    pub fn ino(&self) -> Result<Ino> {
        match self {
            Self::Found(ino, _) => Ok(*ino),
            Self::Missing(..) => Err(ErrorKind::NotFound.into()),
        }
    }

    /// Returns the entry that the path names, present or not, in a directory that exists.
    pub fn dentry(self) -> Result<Dentry> {
        match self {
            Self::Found(_, Some(dentry)) => Ok(dentry),
            Self::Found(_, None) => {
                Err(Error::new(ErrorKind::Invalid, "the root cannot be moved, replaced or removed"))
            }
            Self::Missing(dentry, rest) if rest.is_empty() => Ok(dentry),
            Self::Missing(..) => Err(ErrorKind::NotFound.into()),
        }
    }
}

impl View<'_> {
    /// Returns the rest of `path` after an alias at its beginning, unless the workspace itself has
    /// something at the alias's path. See [`Workspace::add_alias`](crate::Workspace::add_alias).
    pub fn unaliased(&self, path: &WorkspacePath) -> TreeResult<Option<WorkspacePath>> {
        let aliases = self.index.aliases.read();
        let found = aliases.iter().filter(|it| path.starts_with(it)).max().cloned();
        drop(aliases);
        match found {
            Some(alias) if self.at(&alias)?.is_none() => Ok(path.strip_prefix(&alias)),
            _ => Ok(None),
        }
    }

    /// Resolves `path`. A hidden entry counts as missing.
    pub fn walk(&self, path: &WorkspacePath, last: LastSymlink) -> TreeResult<Walk> {
        let unaliased = self.unaliased(path)?;
        let path = unaliased.as_ref().unwrap_or(path);
        // This is a stack, with the next part at its end.
        let mut pending: Vec<PathPart> = path.names().rev().map(PathPart::Name).collect();
        let mut ino = Ino::ROOT;
        let mut dentry = None;
        let mut symlinks = 0;
        while let Some(next) = pending.pop() {
            let dir = self.dir(ino)?;
            let name = match next {
                PathPart::Name(name) => name,
                PathPart::Here => continue,
                PathPart::Up => {
                    ino = self.parent(ino)?;
                    dentry = self.ancestor_dentries(ino).next();
                    continue;
                }
            };
            let is_shown = |link: &Link| {
                !self.rules.hides_anything()
                    || !self.hides(&Dentry { dir: ino, name: name.clone() }, link.is_dir)
            };
            let Some(link) = dir.get(&name).filter(is_shown) else {
                let named = |part| if let PathPart::Name(name) = part { Some(name) } else { None };
                let rest = pending.into_iter().rev().map(named).collect::<Option<_>>();
                return Ok(Walk::Missing(
                    Dentry { dir: ino, name },
                    rest.ok_or(ErrorKind::NotFound)?,
                ));
            };
            let may_follow = !link.is_dir && (last == LastSymlink::Follow || !pending.is_empty());
            if !may_follow || self.attr(link.ino)?.kind != Kind::Symlink {
                dentry = Some(Dentry { dir: ino, name });
                ino = link.ino;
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
                ino = Ino::ROOT;
                dentry = None;
            }
            if pending.is_empty() && (target.ends_with(b"/") || target.ends_with(b"/.")) {
                pending.push(PathPart::Here);
            }
            for part in target.rsplit(|&byte| byte == b'/').filter(|p| !matches!(*p, b"" | b".")) {
                pending.push(if part == b".." {
                    PathPart::Up
                } else {
                    PathPart::Name(Name::new(part)?)
                });
            }
        }
        Ok(Walk::Found(ino, dentry))
    }

    /// Returns `path` with every symlink in it resolved. Its last names need not exist.
    pub fn real_path(&self, path: &WorkspacePath) -> TreeResult<WorkspacePath> {
        let (dentry, rest) = match self.walk(path, LastSymlink::Follow)? {
            Walk::Found(_, None) => return Ok(WorkspacePath::root()),
            Walk::Found(_, Some(dentry)) => (dentry, Vec::new()),
            Walk::Missing(dentry, rest) => (dentry, rest),
        };
        let dir = self.path(dentry.dir).ok_or(ErrorKind::Stale)?;
        Ok(dir.names().chain([dentry.name]).chain(rest).collect())
    }

    /// Returns the node at `path`, without following any symlink or alias.
    pub fn at(&self, path: &WorkspacePath) -> TreeResult<Option<Ino>> {
        self.layer.walk(path, |mut chain| {
            let start = chain.as_mut().map(|chain| chain.seek(path));
            let (mut ino, rest) = start.unwrap_or((Ino::ROOT, path.as_bytes()));
            let mut is_dir = true;
            for name in names_in(rest) {
                let found = if is_dir { self.lookup(ino, &name)? } else { None };
                let Some(link) = found else { return Ok(None) };
                ino = link.ino;
                is_dir = link.is_dir;
                if is_dir && let Some(chain) = &mut chain {
                    chain.push(name.as_bytes(), ino);
                }
            }
            Ok(Some(ino))
        })
    }
}

impl Mutation<'_> {
    /// Makes the directories that are missing above the end of a walk.
    pub fn make_parents(&mut self, walk: Walk) -> TreeResult<Walk> {
        let Walk::Missing(mut dentry, rest) = walk else { return Ok(walk) };
        for name in rest {
            dentry = Dentry { dir: self.create(&dentry, &NewNode::from(NewNodeKind::Dir))?, name };
        }
        Ok(Walk::Missing(dentry, Vec::new()))
    }
}
