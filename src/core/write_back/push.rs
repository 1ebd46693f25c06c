//! Copies files into a workspace, with no mount.

use std::sync::Arc;

use super::Transferred;
use crate::{
    Error, ErrorKind, Ino, IntoPath, Kind, Pinning, Progress, Result, Source, Workspace,
    WorkspacePath, boxed,
    index::{Index, PinLevel, with_time_limit},
    sqlite::{self, JOURNAL, MAIN, SUFFIXES, WAL},
    tree::{Body, Content, Leaf, Leaves, Meta, View},
};

/// Copies all of a source into the store, and returns its leaves by their paths in the source.
async fn copy_source(
    index: &Index,
    source: Arc<dyn Source>,
    progress: &Progress,
) -> Result<Leaves> {
    let top = index.add_root(source, Pinning::OnWrite).await?;
    let mut pending = vec![top.ino];
    let mut all = Vec::new();
    while let Some(ino) = pending.pop() {
        let found = index.find(ino)?;
        if Leaf::of_entry(&found).is_dir() {
            let listing = index.list(ino).await.map_err(|error| error.at(&found.path()))?;
            pending.extend(listing.entries.iter().map(|entry| entry.ino));
        }
        progress.expect(found.meta().size);
        all.push(found);
    }
    let mut leaves = Leaves::new();
    for found in all {
        let mut leaf = Leaf::of_entry(&found).without_entries();
        if let Body::Follows(entry) = leaf.body {
            let base_version = index
                .base_version(entry, PinLevel::Always)
                .await
                .map_err(|error| error.at(&found.path()))?;
            let mut content = Content::of_source(entry, &base_version.meta, base_version.pin);
            // A source that never changes is not pinned, and so stays in use.
            content.origin = None;
            leaf.body = Body::File(content);
        }
        progress.advance(found.meta().size);
        let meta = Meta { owner: None, version: index.storage.new_version(), ..leaf.meta };
        leaves.insert(found.path(), Leaf { ino: Ino(0), meta, ..leaf });
    }
    Ok(leaves)
}

/// Returns the files of a source as they are to be at `top`. A single database brings its logs
/// along.
async fn gather(
    index: &Index,
    source: Arc<dyn Source>,
    top: &WorkspacePath,
    progress: &Progress,
) -> Result<Leaves> {
    let root = WorkspacePath::root();
    let version =
        async || with_time_limit(&*source, source.stat(&root)).await.map(|meta| meta.version);
    let first_version = version().await;
    let own = copy_source(index, source.clone(), progress).await?;
    let mut leaves = Leaves::from_iter(own.into_iter().map(|(at, leaf)| (top.append(&at), leaf)));
    let main = leaves.get(top).filter(|leaf| sqlite::may_be_main(index, leaf));
    let Some((main, paths)) = main.zip(sqlite::files_of(top)) else { return Ok(leaves) };
    let is_database = sqlite::has_signature(index, main, MAIN).await?;
    for position in [WAL, JOURNAL] {
        let Some(log) = with_time_limit(&*source, source.sibling(SUFFIXES[position])).await? else {
            continue;
        };
        let Some(log) = copy_source(index, log, progress).await?.remove(&root) else { continue };
        let is_log = is_database || sqlite::has_signature(index, &log, position).await?;
        if is_log && !sqlite::is_blank(index, &log, position).await? {
            leaves.insert(paths[position].clone(), log);
        }
    }
    if is_database && version().await? != first_version? {
        let message = "this database changed while it was copied; close it, and push again";
        return Err(Error::new(ErrorKind::SourceChanged, message).at(top));
    }
    Ok(leaves)
}

/// Returns the companions that `view` has of the databases whose main files `leaves` replace or
/// add, and that `leaves` have no new version of.
async fn stale_companions(view: View<'_>, leaves: &Leaves) -> Result<Vec<WorkspacePath>> {
    let mut stale = Vec::new();
    for (main, new) in leaves.iter().filter(|(_, leaf)| sqlite::may_be_main(view.index, leaf)) {
        let Some(paths) = sqlite::files_of(main) else { continue };
        let mut left = Vec::new();
        for path in sqlite::companions(&paths).iter().filter(|it| !leaves.contains_key(it)) {
            if view.leaf_at(path).await?.is_some_and(|leaf| leaf.kind() == Kind::File) {
                left.push(path.clone());
            }
        }
        if !left.is_empty()
            && (sqlite::has_signature(view.index, new, MAIN).await?
                || sqlite::find(&[view], main).await?.is_some())
        {
            stale.extend(left);
        }
    }
    Ok(stale)
}

impl Workspace {
    /// Copies a file or a whole tree to `path` as one step, with its modes, by reflink where the
    /// disk can. Files that are there are replaced, and directories keep their other files. A
    /// SQLite database is copied with its log, and the log of the one that it replaces is removed.
    pub async fn push(
        &self,
        source: Arc<dyn Source>,
        path: impl IntoPath,
        progress: &Progress,
    ) -> Result<Transferred> {
        self.push_path(source, path.into_path()?, progress).await
    }

    #[boxed]
    async fn push_path(
        &self,
        source: Arc<dyn Source>,
        path: WorkspacePath,
        progress: &Progress,
    ) -> Result<Transferred> {
        let _operation = self.begin_operation(format!("push {path}")).await?;
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let top =
            view.with_listings(|| view.real_path(&path)).await.map_err(|error| error.at(&path))?;
        let leaves = gather(&state.index, source, &top, progress).await?;
        for path in leaves.keys() {
            view.leaf_at(path).await?;
        }
        let stale = stale_companions(view, &leaves).await?;
        self.check_databases_closed(&state, &Vec::from_iter(leaves.keys().cloned())).await?;
        self.change_guarded(|mutation| {
            self.enforce_policies(mutation);
            for path in &stale {
                if let Some(ino) = mutation.view().at(path)? {
                    mutation.check_modify(ino, || false)?;
                    mutation.remove_tree(path)?;
                }
            }
            let mut replaced = Vec::new();
            for (path, leaf) in &leaves {
                let view = mutation.view();
                let old = view.at(path)?.map(|ino| view.leaf(ino)).transpose()?;
                match &old {
                    Some(old) if !old.is_dir() => mutation.check_modify(old.ino, || false)?,
                    Some(old) if old.meta.mode == leaf.meta.mode || path.is_root() => {}
                    _ => view.rules.check_create(path, leaf.is_dir())?,
                }
                let Some(old) = old else { continue };
                match (old.is_dir(), leaf.is_dir()) {
                    (true, false) => return Err(Error::from(ErrorKind::IsDir).at(path).into()),
                    (false, true) => return Err(Error::from(ErrorKind::NotDir).at(path).into()),
                    _ => replaced.push(old.ino),
                }
            }
            mutation.require_bases(replaced.into_iter(), PinLevel::SmallText)?;
            leaves
                .iter()
                .filter(|(path, _)| !path.is_root())
                .try_for_each(|(path, leaf)| mutation.put_leaf(path, leaf, true).map(drop))
        })
        .await?;
        let files = leaves.values().filter(|leaf| !leaf.is_dir());
        let size =
            |leaf: &Leaf| if let Body::File(content) = &leaf.body { content.size } else { 0 };
        Ok(Transferred {
            files: files.clone().count() as u64,
            bytes: files.map(size).sum(),
            reflinked: 0,
        })
    }
}
