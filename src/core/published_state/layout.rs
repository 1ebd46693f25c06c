//! Adds to the mapping of a published workspace what its listings cannot show.

use super::{TreeEdits, entry_at};
use crate::{
    Globs, Kind, Pinning, Policy, Result, WorkspacePath,
    index::{Index, IndexEntry, with_time_limit},
    tree::{Backing, Body, Content, Dentry, Edit, Extent, Mutation, NodeEdit, Side, TreeResult},
};

/// The hard links, holes, base and policy of a published workspace. The default has none, as for
/// any other source.
#[derive(Default)]
pub(crate) struct PublishedLayout {
    is_published: bool,
    links: Vec<Vec<WorkspacePath>>,
    sparse: Vec<(WorkspacePath, Content)>,
    base: TreeEdits,
    stale: Vec<WorkspacePath>,
    policy: Globs,
}

impl PublishedLayout {
    /// Reads the layout of the source `root`, which is to be mapped at `at`. Only a source at the
    /// workspace's root brings its base and its policy.
    pub async fn read(index: &Index, at: &WorkspacePath, root: &IndexEntry) -> Result<Self> {
        let Some(tree) = index.published(root) else { return Ok(Self::default()) };
        let mut layout = Self { is_published: true, ..Self::default() };
        let source = index.source(root)?;
        let details = with_time_limit(source, tree.details()).await?;

        for group in details.links {
            let mut paths = Vec::new();
            let mut first = None;
            for path in group {
                let Some(found) = entry_at(index, root, &path).await? else { continue };
                // A hand-made remote could link nodes that differ.
                let meta = found.meta();
                if meta.kind != Kind::Dir && first.get_or_insert_with(|| meta.clone()) == meta {
                    paths.push(at.append(&path));
                }
            }
            layout.links.push(paths);
        }
        for path in details.sparse {
            let found = entry_at(index, root, &path).await?;
            let Some(found) = found.filter(|it| it.meta().kind == Kind::File) else { continue };
            let backing = Backing::Source(found.ino, found.meta().version);
            let mut content = Content::default();
            content.resize(found.meta().size);
            content.origin = Some(found.ino);
            for range in with_time_limit(source, tree.data_ranges(&path)).await? {
                let extent = Extent { backing, offset: range.start, len: range.end - range.start };
                content.write(range.start, extent);
            }
            layout.sparse.push((at.append(&path), content));
        }
        if at.is_root() {
            let base = index.add_root(tree.base(), Pinning::OnWrite).await?;
            layout.base =
                TreeEdits::between(index, [root, &base], details.has_moves, &|_, _| false).await?;
            layout.stale = details.stale;
            layout.policy = tree.commit().policy.globs();
        }
        Ok(layout)
    }
}

impl Mutation<'_> {
    /// Completes the mapping that `layout` was read for.
    pub(crate) fn add_layout(&mut self, layout: &PublishedLayout) -> TreeResult<()> {
        if !layout.is_published {
            return Ok(());
        }
        self.is_rebase = true;
        for side in [Side::Base, Side::Live] {
            self.side = side;
            layout.links.iter().try_for_each(|paths| self.join_names(paths))?;
            for (path, content) in &layout.sparse {
                if let Some(ino) = self.view().at(path)? {
                    self.edit(ino, NodeEdit::Body(Body::File(content.clone())))?;
                }
            }
        }
        let first_names = layout.links.iter().filter_map(|paths| paths.first());
        for path in first_names.chain(layout.sparse.iter().map(|(path, _)| path)) {
            if let Some(ino) = self.view().at(path)? {
                self.push(Edit::Mirror(ino))?;
            }
        }

        self.edit_base(&layout.base, false)?;
        for path in &layout.stale {
            if let Some(ino) = self.state.view(Side::Base).at(path)? {
                self.push(Edit::StaleBase(ino, true))?;
            }
        }
        if !layout.policy.is_empty() {
            let mut globs = self.state.tree.policy.globs();
            for (own, (_, more)) in globs.lists_mut().into_iter().zip(layout.policy.lists()) {
                own.extend_from_slice(more);
            }
            let time = self.now.after(self.state.tree.policy_time);
            self.push(Edit::Policy(Policy::new(globs)?, time))?;
        }
        Ok(())
    }

    /// Makes all `paths` names of the node at the first one. No mtime changes.
    fn join_names(&mut self, paths: &[WorkspacePath]) -> TreeResult<()> {
        let Some((first, others)) = paths.split_first() else { return Ok(()) };
        let Some(ino) = self.view().at(first)? else { return Ok(()) };
        for path in others {
            let Some((parent, name)) = path.parent().zip(path.name()) else { continue };
            let Some(dir) = self.view().at(&parent)? else { continue };
            if self.view().at(path)? == Some(ino) {
                continue;
            }
            let meta = self.view().node(dir)?.meta;
            let dentry = Dentry { dir, name };
            self.remove_tree(path)?;
            self.edit(ino, NodeEdit::AddDentry(dentry.clone()))?;
            self.set_entry(&dentry, Some(self.new_link(ino, false)))?;
            self.set_mode_and_mtime(dir, &meta)?;
        }
        Ok(())
    }
}
