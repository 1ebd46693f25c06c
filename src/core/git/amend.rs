//! Writes files into a workspace's git directory so that they count as no change.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    Error, ErrorKind, Ino, Result, Timestamp, Workspace, WorkspacePath, blocking, boxed,
    storage::{Blob, CHUNK, Storage},
    tree::{Body, Content, Extent, Leaf, Meta, Side, State},
};

/// New content for one path. See [`Workspace::amend`].
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The path in the workspace.
    pub path: WorkspacePath,
    /// The host file whose content the path gets. `None` removes the path.
    pub file: Option<PathBuf>,
    /// Whether only the base gets it, so that users go on seeing what the path has now.
    pub is_base_only: bool,
}

/// Copies a host file into the store, and adds its blobs to `blobs`.
fn store_file(storage: &Storage, file: &Path, blobs: &mut Vec<Blob>) -> Result<Leaf> {
    let failed = |cause: io::Error| {
        Error::new(ErrorKind::Io, format!("cannot read {}: {cause}", crate::quote_path(file)))
    };
    let reader = File::open(file).map_err(failed)?;
    let chunks = std::iter::from_fn(|| {
        let mut chunk = Vec::new();
        match (&reader).take(CHUNK).read_to_end(&mut chunk) {
            Ok(0) => None,
            outcome => Some(outcome.map(|_| chunk).map_err(failed)),
        }
    });
    store_chunks(storage, chunks, blobs)
}

/// Stores the chunks of a file, and adds their blobs to `blobs`.
pub(super) fn store_chunks(
    storage: &Storage,
    chunks: impl Iterator<Item = Result<impl AsRef<[u8]>>>,
    blobs: &mut Vec<Blob>,
) -> Result<Leaf> {
    let mut content = Content::default();
    for chunk in chunks {
        let blob = *blobs.push_mut(storage.write_blob(chunk?.as_ref())?);
        content.write(content.size, Extent::whole(blob));
    }
    let meta = Meta::new(0o644, Timestamp::now(), storage.new_version());
    Ok(Leaf { ino: Ino(0), meta, body: Body::File(content) })
}

impl Workspace {
    /// Changes files in `git_dir` and in the base at once, so that they count as unchanged.
    ///
    /// `planned_on` is the [checkpoint](Self::checkpoint) from which the new content was worked
    /// out. The call fails with [`ErrorKind::Busy`] if `git_dir` has changed since. With
    /// `is_step`, an undo takes the change back by itself.
    #[doc(hidden)]
    #[boxed]
    pub async fn amend(
        &self,
        planned_on: &Self,
        git_dir: &WorkspacePath,
        amendments: Vec<Amendment>,
        is_step: bool,
    ) -> Result<()> {
        let _operation = self.begin_operation("refresh").await?;
        let (_guard, state) = self.guarded_state()?;
        let earlier = planned_on.state()?;
        let (leaves, blobs) = blocking(move || {
            let mut leaves = Vec::new();
            let mut blobs = Vec::new();
            for Amendment { path, file, is_base_only } in amendments {
                let leaf = file.map(|file| store_file(&state.index.storage, &file, &mut blobs));
                leaves.push((path, leaf.transpose()?, is_base_only));
            }
            Ok((leaves, blobs))
        })
        .await?;
        self.put_amendments(&earlier, git_dir, &leaves, &blobs, is_step).await
    }

    /// Commits amendments whose content is stored in `blobs`. Each has a path, a leaf, and whether
    /// only the base gets it. The caller holds the guard under which it stored them.
    pub(super) async fn put_amendments(
        &self,
        earlier: &State,
        git_dir: &WorkspacePath,
        leaves: &[(WorkspacePath, Option<Leaf>, bool)],
        blobs: &[Blob],
        is_step: bool,
    ) -> Result<()> {
        self.change_guarded(|mutation| {
            mutation.check_untouched(git_dir, &earlier.tree.live)?;
            if mutation.view().at(&super::layout::under(git_dir, "index.lock")?)?.is_some() {
                let message =
                    "git is at work there; try again, or remove its index.lock if no git runs";
                return Err(Error::new(ErrorKind::Busy, message).at(git_dir).into());
            }
            mutation.is_rebase = true;
            mutation.is_step = is_step;
            for (path, leaf, is_base_only) in leaves {
                mutation.side = Side::Live;
                match leaf {
                    _ if *is_base_only => {}
                    Some(leaf) => _ = mutation.put_leaf(path, leaf, true)?,
                    None => mutation.remove_tree(path)?,
                }
                mutation.side = Side::Base;
                mutation.remove_tree(path)?;
                leaf.iter().try_for_each(|leaf| mutation.put_base_leaf(path, leaf, path))?;
            }
            mutation.side = Side::Live;
            mutation.blobs.extend(blobs);
            Ok(())
        })
        .await
    }
}
