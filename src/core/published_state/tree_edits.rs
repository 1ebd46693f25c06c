//! Compares two published trees, and edits a base layer that shows the one until it shows the
//! other.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    Ino, Kind, Name, NodeId, Result, WorkspacePath,
    index::{Index, IndexEntry},
    tree::{Body, Edit, Leaf, Meta, Mutation, Node, NodeEdit, Side, TreeResult},
};

/// Tests a path, given whether it is a directory.
pub(crate) type PathTest<'a> = &'a (dyn Fn(&WorkspacePath, bool) -> bool + Sync);

/// What the new tree has at one path.
struct Put {
    leaf: Leaf,
    /// The path of the same node in the old tree, if that has it.
    old_path: Option<WorkspacePath>,
}

/// The edits that lead from one published tree to another.
#[derive(Default)]
pub(crate) struct TreeEdits {
    /// The paths whose nodes are removed or moved away, each with all that is under it, and with
    /// whether it is a directory.
    removed: Vec<(WorkspacePath, bool)>,
    puts: BTreeMap<WorkspacePath, Put>,
}

/// Returns the entries of a directory by their names, and none for any other entry.
async fn children(index: &Index, dir: &IndexEntry) -> Result<BTreeMap<Name, IndexEntry>> {
    if dir.meta().kind != Kind::Dir {
        return Ok(BTreeMap::new());
    }
    let listing = index.list(dir.ino).await.map_err(|error| error.at(&dir.path()))?;
    listing.entries.iter().map(|entry| Ok((entry.name.clone(), index.find(entry.ino)?))).collect()
}

/// Returns the kind and the id of an entry. Two entries are one node if both are equal.
async fn identity(index: &Index, entry: &IndexEntry) -> Result<(u8, NodeId)> {
    Ok((entry.meta().kind as u8, index.node_id(entry.ino).await?))
}

impl TreeEdits {
    /// Compares the trees under two roots, the old one first. It lists only the directories that
    /// differ. With `finds_moves` it also lists those that only one tree has. It skips the paths of
    /// the new tree that are left out.
    pub async fn between(
        index: &Index,
        roots: [&IndexEntry; 2],
        finds_moves: bool,
        is_left_out: PathTest<'_>,
    ) -> Result<Self> {
        let is_wanted =
            |entry: &IndexEntry| !is_left_out(&entry.path(), entry.meta().kind == Kind::Dir);
        let mut edits = Self::default();
        let mut only_old = Vec::new();
        let mut only_new = Vec::new();
        let mut pairs = vec![roots.map(IndexEntry::clone)];
        while let Some([old, new]) = pairs.pop() {
            if old.meta() == new.meta() {
                continue;
            }
            let put = Put { leaf: Leaf::of_entry(&new), old_path: Some(new.path()) };
            edits.puts.insert(new.path(), put);
            if old.meta().version == new.meta().version {
                continue;
            }
            let mut olds = children(index, &old).await?;
            for (name, new) in children(index, &new).await? {
                match olds.remove(&name) {
                    Some(old) if identity(index, &old).await? == identity(index, &new).await? => {
                        pairs.push([old, new]);
                    }
                    old => {
                        only_old.extend(old);
                        only_new.extend(is_wanted(&new).then_some(new));
                    }
                }
            }
            only_old.extend(olds.into_values());
        }
        edits.removed =
            only_old.iter().map(|it| (it.path(), it.meta().kind == Kind::Dir)).collect();

        let mut old_paths = HashMap::new();
        if finds_moves && !only_new.is_empty() {
            while let Some(old) = only_old.pop() {
                old_paths.insert(identity(index, &old).await?, old.path());
                only_old.extend(children(index, &old).await?.into_values());
            }
        }
        while let Some(new) = only_new.pop() {
            let mut put = Put { leaf: Leaf::of_entry(&new), old_path: None };
            if finds_moves {
                // Each entry is put by itself, since it may keep the number that it had elsewhere.
                put.leaf = put.leaf.without_entries();
                put.old_path = old_paths.remove(&identity(index, &new).await?);
                only_new.extend(children(index, &new).await?.into_values().filter(is_wanted));
            }
            edits.puts.insert(new.path(), put);
        }
        Ok(edits)
    }

    /// Returns the nodes of the new tree that the old one has at another path.
    pub fn moved(&self) -> impl Iterator<Item = Ino> {
        let is_moved =
            |(path, put): &(_, &Put)| put.old_path.as_ref().is_some_and(|it| it != *path);
        self.puts.iter().filter(is_moved).map(|(_, put)| put.leaf.ino)
    }

    /// Keeps only the edits whose paths pass a test.
    pub fn retain(&mut self, is_kept: PathTest<'_>) {
        self.removed.retain(|(path, is_dir)| is_kept(path, *is_dir));
        self.puts.retain(|path, put| is_kept(path, put.leaf.is_dir()));
    }

    /// Drops the removals of the paths that pass a test.
    pub fn keep_existing(&mut self, is_kept: PathTest<'_>) {
        self.removed.retain(|(path, is_dir)| !is_kept(path, *is_dir));
    }

    /// Drops the edits at and under `tops`, and the removals of the directories above them.
    pub fn spare(&mut self, tops: &[WorkspacePath]) {
        let is_under = |path: &WorkspacePath| tops.iter().any(|top| path.starts_with(top));
        let is_above = |path: &WorkspacePath| tops.iter().any(|top| top.starts_with(path));
        self.removed.retain(|(path, _)| !is_under(path) && !is_above(path));
        self.puts.retain(|path, put| !is_under(path) && (put.leaf.is_dir() || !is_above(path)));
    }
}

impl Mutation<'_> {
    /// Makes the edits in the base layer. A node that both trees have keeps its number.
    ///
    /// With `follows_live`, a new node takes the number of the live node at its path, and a file
    /// that equals the live one shares its node.
    pub(crate) fn edit_base(&mut self, edits: &TreeEdits, follows_live: bool) -> TreeResult<()> {
        self.is_rebase = true;
        self.side = Side::Base;
        let before = self.state.clone();
        edits.removed.iter().try_for_each(|(path, _)| self.remove_tree(path))?;

        let mut dirs = Vec::new();
        let mut files = BTreeSet::new();
        for (path, Put { leaf, old_path }) in &edits.puts {
            let model = match old_path {
                Some(old_path) => before.view(Side::Base).at(old_path)?,
                None if follows_live => before.live().at(path)?,
                None => None,
            };
            let ino = match self.view().at(path)? {
                Some(ino) if self.view().attr(ino)?.kind == leaf.kind() => {
                    if !leaf.is_dir() {
                        let dentries = self.view().node(ino)?.dentries.clone();
                        self.put(ino, Node { meta: leaf.meta, dentries, body: leaf.body.clone() })?;
                    }
                    ino
                }
                _ => {
                    // Another hard link of the node may have its number already.
                    let model = model.filter(|&ino| self.view().reachable_path(ino).is_none());
                    let leaf = Leaf { ino: model.unwrap_or(leaf.ino), ..leaf.clone() };
                    self.put_leaf(path, &leaf, false)?
                }
            };
            if leaf.is_dir() {
                dirs.push((ino, leaf.meta));
            } else if follows_live {
                files.insert(ino);
            }
        }
        // Adding and removing entries has changed the mtimes of their directories.
        dirs.iter().try_for_each(|(ino, meta)| self.set_mode_and_mtime(*ino, meta))?;
        files.into_iter().try_for_each(|ino| self.share_if_equal(ino))?;
        self.side = Side::Live;
        Ok(())
    }

    pub(super) fn set_mode_and_mtime(&mut self, ino: Ino, wanted: &Meta) -> Result<()> {
        let meta = Meta { mode: wanted.mode, mtime: wanted.mtime, ..self.view().node(ino)?.meta };
        self.edit(ino, NodeEdit::Meta(meta))
    }

    /// Makes the base share a live file that equals its own, so that comparing them costs nothing.
    fn share_if_equal(&mut self, ino: Ino) -> Result<()> {
        let [Ok(base), Ok(live)] = [Side::Base, Side::Live].map(|it| self.state.view(it).node(ino))
        else {
            return Ok(());
        };
        let is_equal = matches!(live.body, Body::Follows(_))
            && (base.meta.version, base.meta.mode) == (live.meta.version, live.meta.mode)
            && base.dentries == live.dentries;
        if is_equal { self.push(Edit::Mirror(ino)) } else { Ok(()) }
    }
}
