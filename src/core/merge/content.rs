//! Comparing two files, and merging three.

use bytes::Bytes;

use super::{MergeContext, lines::merge_bytes};
use crate::{
    Kind, Result, WorkspacePath, blocking,
    error::if_readable,
    file_format::{HEAD, MAX_TEXT, has_byte_lines},
    index::Index,
    path::is_in_git,
    tree::{Body, Leaf, View},
};

/// Returns whether two leaves have the same kind, and the same bytes, target or device. With
/// `strict`, stored bytes are compared with a source's even if the source gives them the same
/// version.
pub(crate) async fn same_leaf(index: &Index, a: &Leaf, b: &Leaf, strict: bool) -> Result<bool> {
    let is_stored = |leaf: &Leaf| matches!(&leaf.body, Body::File(content) if content.stored() > 0);
    let is_uncertain = strict && is_stored(a) != is_stored(b);
    let has_one_version = a.meta.version == b.meta.version;
    Ok(match (&a.body, &b.body) {
        _ if a.kind() != b.kind() => false,
        (Body::Symlink(a), Body::Symlink(b)) => a == b,
        (Body::Special(_, a), Body::Special(_, b)) => a == b,
        _ if a.is_dir() || (has_one_version && !is_uncertain) => true,
        _ => {
            let equal = async { a.content(index)?.equals(index, &*b.content(index)?, index).await };
            if_readable(equal.await)?.unwrap_or(has_one_version)
        }
    })
}

/// Returns whether two views have the same mode and content at `path`, or both have nothing.
pub(crate) async fn agree(
    index: &Index,
    [a, b]: [View<'_>; 2],
    path: &WorkspacePath,
) -> Result<bool> {
    Ok(match (a.leaf_at(path).await?, b.leaf_at(path).await?) {
        (Some(a), Some(b)) => a.meta.mode == b.meta.mode && same_leaf(index, &a, &b, false).await?,
        (a, b) => a.is_none() && b.is_none(),
    })
}

/// Reads a whole file, if it is text that can be merged by lines.
pub(super) async fn text(index: &Index, leaf: &Leaf) -> Result<Option<Bytes>> {
    let read = async {
        let content = leaf.content(index)?;
        let is_fit =
            content.size <= MAX_TEXT && has_byte_lines(&content.read(index, 0, HEAD as u64).await?);
        Ok(if is_fit { Some(content.read(index, 0, MAX_TEXT).await?) } else { None })
    };
    match leaf.body {
        Body::Follows(_) | Body::File(_) => Ok(if_readable(read.await)?.flatten()),
        _ => Ok(None),
    }
}

/// Merges three files by lines. The text is `Err` if it has conflict markers. Returns `None` if the
/// three are not all text.
pub(super) async fn merge_lines(
    index: &Index,
    ancestor: Option<&Leaf>,
    ours: &Leaf,
    theirs: &Leaf,
    marker_length: usize,
) -> Result<Option<Result<Vec<u8>, Vec<u8>>>> {
    let ancestor = match ancestor {
        Some(leaf) => text(index, leaf).await?,
        None => Some(Bytes::new()),
    };
    let Some(ancestor) = ancestor else { return Ok(None) };
    let Some(ours) = text(index, ours).await? else { return Ok(None) };
    let Some(theirs) = text(index, theirs).await? else { return Ok(None) };
    blocking(move || Ok(merge_bytes([&ancestor, &ours, &theirs], marker_length))).await
}

/// Has the context's [`FileMerger`](crate::FileMerger) merge the ancestor, our side and their side.
pub(super) async fn merge_whole_files(
    context: MergeContext<'_>,
    path: &WorkspacePath,
    leaves: [&Leaf; 3],
) -> Result<Option<Bytes>> {
    let Some(merger) = context.file_merger else { return Ok(None) };
    if is_in_git(path) || leaves.iter().any(|leaf| leaf.kind() != Kind::File) {
        return Ok(None);
    }
    let index = context.sources.index;
    let read = async {
        let mut versions = <[Bytes; 3]>::default();
        for (version, leaf) in versions.iter_mut().zip(leaves) {
            let content = leaf.content(index)?;
            if content.size > merger.max_size() {
                return Ok(None);
            }
            *version = content.read(index, 0, content.size).await?;
        }
        Ok(Some(versions))
    };
    let versions = Box::pin(async { Ok(if_readable(read.await)?.flatten()) });
    merger.merge(context.sources.location(path)?, versions).await
}
