//! Finds SQLite databases in a tree, by the names and the first bytes of their files.
//!
//! It also offers everything in [`crate::sqlite_files`], which needs only names and sizes.

mod wal;

pub(crate) use self::wal::Image;
pub(crate) use crate::sqlite_files::*;
use crate::{
    Kind, Result, WorkspacePath,
    error::if_readable,
    index::Index,
    tree::{Leaf, View},
};

/// Returns whether a leaf is a file with the size of a main file, or one whose size is no longer
/// known.
pub(crate) fn may_be_main(index: &Index, leaf: &Leaf) -> bool {
    leaf.kind() == Kind::File && leaf.content(index).ok().is_none_or(|it| is_main_size(it.size))
}

/// Reads the start of a file. Returns `None` for any other node, and for content that is no longer
/// available.
async fn head(index: &Index, leaf: &Leaf) -> Result<Option<bytes::Bytes>> {
    if leaf.kind() != Kind::File {
        return Ok(None);
    }
    if_readable(async { leaf.content(index)?.read(index, 0, HEADER).await }.await)
}

/// Returns whether a file begins as the one at `position` of a database does. An encrypted database
/// is recognised only by its companions.
pub(crate) async fn has_signature(index: &Index, leaf: &Leaf, position: usize) -> Result<bool> {
    if position == SHM || (position == MAIN && !may_be_main(index, leaf)) {
        return Ok(false);
    }
    let head = head(index, leaf).await?.unwrap_or_default();
    Ok(match position {
        MAIN => head.starts_with(MAIN_MAGIC),
        WAL => head.starts_with(&wal::MAGIC),
        _ => head.starts_with(JOURNAL_MAGIC),
    })
}

/// Returns whether a leaf is a main file, or may be one and can no longer be read.
pub(crate) async fn may_have_signature(index: &Index, leaf: &Leaf) -> Result<bool> {
    Ok(may_be_main(index, leaf)
        && head(index, leaf).await?.is_none_or(|head| head.starts_with(MAIN_MAGIC)))
}

/// Returns whether SQLite treats the companion at `position` as if it were not there.
pub(crate) async fn is_blank(index: &Index, leaf: &Leaf, position: usize) -> Result<bool> {
    Ok(match (position, head(index, leaf).await?) {
        (WAL, Some(head)) => head.is_empty(),
        (JOURNAL, Some(head)) => head.first().is_none_or(|&byte| byte == 0),
        _ => position == SHM,
    })
}

/// Returns the paths of the database at `main`, if one of the views has one there with any
/// companion.
pub(crate) async fn find(
    views: &[View<'_>],
    main: &WorkspacePath,
) -> Result<Option<[WorkspacePath; 4]>> {
    let Some(paths) = files_of(main) else { return Ok(None) };
    let mut present = Vec::new();
    for view in views {
        for (position, path) in paths.iter().enumerate() {
            present.extend(view.leaf_at(path).await?.map(|leaf| (view.index, leaf, position)));
        }
    }
    if present.iter().all(|&(.., position)| position == MAIN) {
        return Ok(None);
    }
    for (index, leaf, position) in present {
        if has_signature(index, &leaf, position).await? {
            return Ok(Some(paths));
        }
    }
    Ok(None)
}

/// Returns the paths of all databases in `views` that one of `paths` is a part of.
pub(crate) async fn files_around(
    views: &[View<'_>],
    paths: Vec<WorkspacePath>,
) -> Result<Vec<WorkspacePath>> {
    let mut all = Vec::new();
    for main in Vec::from_iter(paths.iter().flat_map(possible_mains)) {
        all.extend(find(views, &main).await?.into_iter().flatten());
    }
    Ok(all)
}
