//! Reading one layer over the index, without waiting for anything.

use std::{borrow::Cow, iter, sync::Arc};

use imbl::ordmap::DiffItem;

use super::{
    Body, Content, Dentries, Dentry, Dir, EntryOverride, Layer, Link, Node, Stop, TreeResult,
};
use crate::{
    Attr, ErrorKind, Fingerprint, Ino, Kind, Name, Result, WorkspacePath,
    access::AccessRules,
    index::{Index, IndexEntry, ListedEntry, Listing},
};

/// One layer of a state, with the index showing through wherever the layer has no node.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub layer: &'a Layer,
    pub index: &'a Index,
    /// The policies that path lookups and the access checks obey. Lookups by number ignore them.
    pub rules: AccessRules<'a>,
}

/// A directory with the source's listing that shows through it.
pub(crate) struct OpenDir<'a> {
    overlay: Option<&'a Dir>,
    pub listing: Option<Arc<Listing>>,
}

impl<'a> View<'a> {
    /// Returns the layer's own node, or `None` if only the index has it.
    pub fn own(&self, ino: Ino) -> Result<Option<&'a Node>> {
        match self.layer.get(&ino) {
            Some(slot) => Ok(Some(slot.0.as_deref().ok_or(ErrorKind::Stale)?)),
            None => Ok(None),
        }
    }

    /// Returns a node from the layer, or else builds it from the index.
    pub fn node(&self, ino: Ino) -> Result<Cow<'a, Node>> {
        if let Some(node) = self.own(ino)? {
            return Ok(Cow::Borrowed(node));
        }
        let found = self.index.find(ino)?;
        let (home, name) = found.listed_in().ok_or(ErrorKind::Stale)?;
        // The root is the only node that shows a source directory with a number other than its own.
        let is_top = home == found.root.ino && self.lower(Ino::ROOT) == Some(home);
        let dentry = Dentry { dir: if is_top { Ino::ROOT } else { home }, name: name.clone() };
        Ok(Cow::Owned(Node::of_source(&found, [dentry].into())))
    }

    /// Returns the source directory that shows through `dir`.
    pub fn lower(&self, dir: Ino) -> Option<Ino> {
        match self.own(dir).ok()? {
            Some(Node { body: Body::Dir(dir), .. }) => dir.lower,
            Some(_) => None,
            None => Some(dir),
        }
    }

    /// Returns the entry of a node that the index alone has.
    fn listed(&self, ino: Ino) -> Result<IndexEntry> {
        Ok(Some(self.index.find(ino)?)
            .filter(|it| it.listed_in().is_some())
            .ok_or(ErrorKind::Stale)?)
    }

    /// Returns the source's file, if `ino` is a file that follows one.
    pub fn followed(&self, ino: Ino) -> Result<Option<IndexEntry>> {
        match self.own(ino)? {
            Some(&Node { body: Body::Follows(entry), .. }) => self.index.find(entry).map(Some),
            Some(_) => Ok(None),
            None => Ok(Some(self.listed(ino)?).filter(|found| found.meta().kind == Kind::File)),
        }
    }

    pub fn attr(&self, ino: Ino) -> Result<Attr> {
        match self.own(ino)? {
            Some(&Node { body: Body::Follows(entry), .. }) => {
                self.attr_at(ino, &self.index.find(entry)?)
            }
            Some(node) => Ok(node.attr(ino, None)),
            None => self.attr_at(ino, &self.listed(ino)?),
        }
    }

    /// Returns the attributes of a node that follows `found`, for the version that `found`
    /// describes.
    pub fn attr_at(&self, ino: Ino, found: &IndexEntry) -> Result<Attr> {
        Ok(match self.own(ino)? {
            Some(node) => node.attr(ino, Some(found)),
            None => Node::of_source(found, Dentries::new()).attr(ino, Some(found)),
        })
    }

    /// Returns a file's extents. For a file that follows its source, they are those of the version
    /// last seen.
    pub fn content(&self, ino: Ino) -> Result<Cow<'a, Content>> {
        match self.own(ino)? {
            Some(Node { body: Body::File(content), .. }) => Ok(Cow::Borrowed(content)),
            _ => match self.followed(ino)? {
                Some(found) => {
                    let pin = found.pin_of(found.meta().version);
                    Ok(Cow::Owned(Content::of_source(found.ino, found.meta(), pin)))
                }
                None if self.attr(ino)?.kind == Kind::Dir => Err(ErrorKind::IsDir.into()),
                None => Err(crate::Error::new(ErrorKind::Invalid, "it is not a regular file")),
            },
        }
    }

    /// Returns the fingerprint of the file that has these attributes.
    pub fn fingerprint(&self, attr: &Attr) -> Result<Fingerprint> {
        let rewritten = self.followed(attr.ino)?.is_none().then_some(attr.ctime.0);
        Ok(Fingerprint { version: attr.version, size: attr.size, rewritten })
    }

    pub fn target(&self, ino: Ino) -> Result<Arc<[u8]>> {
        match &self.node(ino)?.body {
            Body::Symlink(target) => Ok(target.clone()),
            _ => Err(crate::Error::new(ErrorKind::Invalid, "it is not a symbolic link")),
        }
    }

    /// Opens a directory. Stops if its source's listing has not been read yet.
    pub fn dir(&self, ino: Ino) -> TreeResult<OpenDir<'a>> {
        let (overlay, lower) = match self.own(ino)? {
            Some(Node { body: Body::Dir(dir), .. }) => (Some(&**dir), dir.lower),
            Some(_) => return Err(ErrorKind::NotDir.into()),
            None => (None, Some(ino)),
        };
        let Some(lower) = lower else { return Ok(OpenDir { overlay, listing: None }) };
        match self.index.listing(lower) {
            listing @ Some(_) => Ok(OpenDir { overlay, listing }),
            None if self.index.find(lower)?.meta().kind == Kind::Dir => {
                Err(Stop::NeedsListings(vec![lower]))
            }
            None => Err(ErrorKind::NotDir.into()),
        }
    }

    pub fn lookup(&self, dir: Ino, name: &Name) -> TreeResult<Option<Link>> {
        Ok(self.dir(dir)?.get(name))
    }

    /// Returns the directory above; the root's is the root.
    pub fn parent(&self, dir: Ino) -> Result<Ino> {
        Ok(self.node(dir)?.dentries.first().map_or(Ino::ROOT, |dentry| dentry.dir))
    }

    /// Iterates over the dentries from a node's first name up to the root.
    pub fn ancestor_dentries(self, ino: Ino) -> impl Iterator<Item = Dentry> + 'a {
        let dentry = move |ino| self.node(ino).ok()?.dentries.first().cloned();
        iter::successors(dentry(ino), move |below| dentry(below.dir))
    }

    /// Returns whether the directory `dir` is `top`, or lies under it.
    pub fn is_within(self, dir: Ino, top: Ino) -> bool {
        dir == top || self.ancestor_dentries(dir).any(|up| up.dir == top)
    }

    /// Returns whether a number stands for the same node in both views, as it does within one
    /// store.
    pub fn is_related(self, other: View<'_>) -> bool {
        Arc::ptr_eq(&self.index.storage, &other.index.storage)
    }

    /// Returns the nodes that the two layers do not share. Some of them may still be equal.
    pub fn differing<'b>(self, other: View<'b>) -> Vec<Ino> {
        let ino = |item| match item {
            DiffItem::Add(&ino, _) | DiffItem::Remove(&ino, _) => ino,
            DiffItem::Update { new: (&ino, _), .. } => ino,
        };
        self.layer.diff(other.layer).map(ino).collect()
    }

    /// Returns a path of the node, if it has one.
    pub fn path(&self, ino: Ino) -> Option<WorkspacePath> {
        let dentries: Vec<Dentry> = self.ancestor_dentries(ino).collect();
        (dentries.last().map_or(ino, |top| top.dir) == Ino::ROOT)
            .then(|| dentries.into_iter().rev().map(|dentry| dentry.name).collect())
    }

    /// Returns the path of an entry, present or not, whose directory has one.
    pub fn path_of(&self, dentry: &Dentry) -> Option<WorkspacePath> {
        Some(self.path(dentry.dir)?.join(&dentry.name))
    }

    /// Returns every path of a node.
    pub fn paths(&self, ino: Ino) -> Vec<WorkspacePath> {
        match self.node(ino) {
            _ if ino == Ino::ROOT => vec![WorkspacePath::root()],
            Ok(node) => node.dentries.iter().filter_map(|dentry| self.path_of(dentry)).collect(),
            Err(_) => Vec::new(),
        }
    }
}

impl ListedEntry {
    fn link(&self) -> Link {
        Link { ino: self.ino, cookie: self.ino.0, is_dir: self.meta.kind == Kind::Dir }
    }
}

impl OpenDir<'_> {
    fn entry(&self, name: &Name) -> Option<EntryOverride> {
        self.overlay?.names.get(name).copied()
    }

    pub fn get(&self, name: &Name) -> Option<Link> {
        match self.entry(name) {
            Some(EntryOverride::Link(link)) => Some(link),
            Some(EntryOverride::Removed) => None,
            None => self.listing.as_ref()?.find(name).map(ListedEntry::link),
        }
    }

    /// Returns the entries whose cookies are greater than `cookie`, in the order of their cookies.
    pub fn after(&self, cookie: u64) -> impl Iterator<Item = (&Name, Link)> {
        let listed = self.listing.iter().flat_map(move |listing| listing.after(cookie));
        let mut listed = listed.map(|entry| (&entry.name, entry.link())).peekable();
        let later = (std::ops::Bound::Excluded(cookie), std::ops::Bound::Unbounded);
        let added = self.overlay.iter().flat_map(move |dir| dir.order.range(later));
        let mut added = added.filter_map(|(_, name)| Some((name, self.get(name)?))).peekable();
        iter::from_fn(move || {
            loop {
                let limit = added.peek().map_or(u64::MAX, |(_, link)| link.cookie);
                match listed.next_if(|(_, link)| link.cookie < limit) {
                    Some((name, _)) if self.entry(name).is_some() => {}
                    next => return next.or_else(|| added.next()),
                }
            }
        })
    }

    pub fn all(&self) -> Vec<(Name, Link)> {
        self.after(0).map(|(name, link)| (name.clone(), link)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.overlay.is_none_or(|dir| dir.order.is_empty()) && self.after(0).next().is_none()
    }
}
