//! The changes as a patch.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Change, ChangeKind, ChangeQuery, Changes, Delta,
    delta::{Item, same_content},
    patch::{Blob, Patch},
};
use crate::{
    Error, ErrorKind, Kind, Result, Workspace, WorkspacePath, blocking,
    file_format::has_byte_lines, merge::MAX_TEXT, tree::View,
};

/// The largest file that a binary patch carries.
const MAX_BINARY: u64 = 1 << 30;

/// How [`Workspace::diff`] writes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DiffOptions {
    /// Carries files that are not text in full. By default they are named with their sizes.
    pub binary: bool,
    /// The unchanged lines around each change. 3 by default.
    pub context: u32,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { binary: false, context: 3 }
    }
}

/// One change with its part of the patch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDiff {
    /// A rename is one change here: its old path has no entry of its own.
    pub change: Change,
    /// Empty for what a patch cannot say: a directory, a special file, or most changes of mode.
    pub patch: Bytes,
    /// The lines that it adds.
    pub added: u64,
    /// The lines that it removes.
    pub removed: u64,
    /// For a file that is not compared by lines: its size before and after.
    pub sizes: Option<(u64, u64)>,
}

/// A patch that `git apply` takes, file by file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    /// Sorted by path.
    pub files: Vec<FileDiff>,
    /// The list of changes that it was made from.
    pub changes: Changes,
}

impl Diff {
    /// The whole patch.
    pub fn patch(&self) -> Vec<u8> {
        self.files.iter().flat_map(|file| &file.patch[..]).copied().collect()
    }
}

/// A path of one view.
#[derive(Clone, Copy)]
struct End<'a> {
    view: View<'a>,
    path: &'a WorkspacePath,
    item: Item,
}

impl<'a> End<'a> {
    fn new(view: View<'a>, path: &'a WorkspacePath, item: Option<Item>) -> Option<Self> {
        let item = item.filter(|item| matches!(item.attr.kind, Kind::File | Kind::Symlink))?;
        Some(Self { view, path, item })
    }

    async fn blob(self, is_needed: bool, binary: bool) -> Result<Blob> {
        let Self { view, path, item: Item { attr, .. } } = self;
        let read = async {
            let content = view.content(attr.ino)?;
            let is_small_text = content.size <= MAX_TEXT
                && has_byte_lines(&content.read(view.index, 0, 8000).await?);
            if binary && content.size > MAX_BINARY {
                return Err(Error::new(
                    ErrorKind::TooLarge,
                    "a patch cannot carry over 1 GiB; leave it out",
                ));
            }
            Ok(if binary || is_small_text {
                Some(content.read(view.index, 0, u64::MAX).await?)
            } else {
                None
            })
        };
        let (mode, bytes) = match attr.kind {
            Kind::Symlink => ("120000", Some(Bytes::copy_from_slice(&view.target(attr.ino)?))),
            _ => {
                let bytes = match is_needed {
                    true => read.await,
                    false => Ok(None),
                };
                let is_lost = |error: &Error| error.kind() == ErrorKind::SourceChanged && !binary;
                let bytes =
                    bytes.or_else(|e| if is_lost(&e) { Ok(None) } else { Err(e.at(path)) })?;
                (if attr.mode & 0o100 == 0 { "100644" } else { "100755" }, bytes)
            }
        };
        Ok(Blob { path: path.clone(), mode, size: attr.size, bytes })
    }
}

async fn file_diff(
    change: Change,
    old: Option<End<'_>>,
    new: Option<End<'_>>,
    options: DiffOptions,
) -> Result<FileDiff> {
    let (is_same, is_retyped) = match old.zip(new) {
        Some((a, b)) => {
            let attrs = [a.item.attr, b.item.attr];
            (same_content([a.view, b.view], attrs).await?, attrs[0].kind != attrs[1].kind)
        }
        None => (false, false),
    };
    let mut blobs = [None, None];
    for (blob, end) in blobs.iter_mut().zip([old, new]) {
        if let Some(end) = end {
            *blob = Some(end.blob(!is_same, options.binary).await?);
        }
    }
    let [before, after] = blobs.each_ref().map(|blob| blob.as_ref().map_or(0, |it| it.size));
    let write = move || {
        let ([old, new], mut patch) = (blobs.each_ref().map(Option::as_ref), Patch::default());
        let parts = if is_retyped { vec![(old, None), (None, new)] } else { vec![(old, new)] };
        parts
            .into_iter()
            .for_each(|(old, new)| patch.add(old, new, is_same, options.binary, options.context));
        Ok(patch)
    };
    let patch = if before.max(after) > 64 << 10 { blocking(write).await? } else { write()? };
    let sizes = patch.is_binary.then_some((before, after));
    Ok(FileDiff {
        change,
        patch: patch.text.into(),
        added: patch.added,
        removed: patch.removed,
        sizes,
    })
}

impl Workspace {
    /// The changes as a patch. Costs O(changes), whatever the size of the tree.
    pub async fn diff(&self, query: &ChangeQuery, options: DiffOptions) -> Result<Diff> {
        let (sides, selection) = self.select(query).await?;
        let [before, after] = sides.views();
        let shown =
            selection.entries.iter().filter_map(|(delta, change)| Some((delta, change.as_ref()?)));
        let deleted = shown.clone().filter(|(_, change)| change.kind == ChangeKind::Deleted);
        let mut deleted: HashMap<_, &Delta> =
            deleted.map(|(delta, _)| (&delta.path, delta)).collect();
        let added =
            shown.clone().filter(|(delta, _)| End::new(after, &delta.path, delta.after).is_some());
        let added = added.filter(|(_, change)| change.kind == ChangeKind::Added);
        let moves: HashMap<_, &Delta> = added
            .filter_map(|(delta, change)| {
                Some((&delta.path, deleted.remove(change.renamed_from.as_ref()?)?))
            })
            .collect();

        let mut files = Vec::new();
        for (delta, change) in shown.collect::<Vec<_>>() {
            if change.kind == ChangeKind::Deleted && !deleted.contains_key(&delta.path) {
                continue;
            }
            let from = moves.get(&delta.path).copied();
            let change = Change { renamed_from: from.map(|it| it.path.clone()), ..change.clone() };
            let from = from.unwrap_or(delta);
            let (old, new) = (
                End::new(before, &from.path, from.before),
                End::new(after, &delta.path, delta.after),
            );
            files.push(file_diff(change, old, new, options).await?);
        }
        Ok(Diff { files, changes: selection.changes() })
    }
}
