//! Reads a patch file by file and piece by piece, in memory that does not grow with the content.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    ChangeQuery, Changes, DiffOptions, Selection,
    changes::Sides,
    patch::{FileSide, Patch},
};
use crate::{
    Change, ChangeKind, Kind, Result, Workspace, WorkspacePath, boxed,
    delta::{Delta, Item, same_content},
    tree::View,
};

/// What a patch says about one file, without its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileStat {
    /// A rename is one change here: its old path has no entry of its own.
    pub change: Change,
    /// The lines that it adds.
    pub added: u64,
    /// The lines that it removes.
    pub removed: u64,
    /// For a file that is not compared by lines: its size before and after.
    pub sizes: Option<(u64, u64)>,
    /// Whether the file has any patch text. A directory, a special file and most changes of mode
    /// have none.
    pub has_patch: bool,
}

/// A changed file that has not been read yet.
struct ChangedFile {
    change: Change,
    old: Option<FileSide>,
    new: Option<FileSide>,
}

/// A reader of the patch between two states, which later writes do not change. It does not block
/// garbage collection, however slowly it is read. After an error or a cancelled call it is of no
/// further use.
pub struct DiffReader {
    sides: Sides,
    options: DiffOptions,
    changes: Changes,
    entries: std::vec::IntoIter<ChangedFile>,
    /// The file that [`Self::next_file`] gave last.
    current: Option<(WorkspacePath, Patch)>,
}

fn has_content(item: &Item) -> bool {
    matches!(item.kind, Kind::File | Kind::Symlink)
}

fn end(view: View<'_>, path: &WorkspacePath, item: Option<Item>) -> Result<Option<FileSide>> {
    let attr = item.filter(has_content).map(|item| view.attr(item.ino)).transpose()?;
    Ok(attr.map(|attr| FileSide { path: path.clone(), attr }))
}

/// Returns the selected changes, with both paths of each rename as one entry.
fn entries(selection: &Selection, views: [View<'_>; 2]) -> Result<Vec<ChangedFile>> {
    let shown =
        selection.entries.iter().filter_map(|(delta, change)| Some((delta, change.as_ref()?)));
    let deleted = shown.clone().filter(|(_, change)| change.kind == ChangeKind::Deleted);
    let mut deleted: HashMap<_, &Delta> = deleted.map(|(delta, _)| (&delta.path, delta)).collect();
    let mut moves = HashMap::new();
    for (delta, change) in shown.clone() {
        if change.kind == ChangeKind::Added
            && delta.after.as_ref().is_some_and(has_content)
            && let Some(from) = change.renamed_from.as_ref().and_then(|it| deleted.remove(it))
        {
            moves.insert(&delta.path, from);
        }
    }
    let mut all = Vec::new();
    for (delta, change) in shown {
        if change.kind == ChangeKind::Deleted && !deleted.contains_key(&delta.path) {
            continue;
        }
        let from = moves.get(&delta.path).copied();
        let change = Change { renamed_from: from.map(|it| it.path.clone()), ..change.clone() };
        let from = from.unwrap_or(delta);
        all.push(ChangedFile {
            change,
            old: end(views[0], &from.path, from.before)?,
            new: end(views[1], &delta.path, delta.after)?,
        });
    }
    Ok(all)
}

impl DiffReader {
    /// Returns the list of changes that the patch is made from.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// Skips files without reading them.
    pub fn skip_files(&mut self, count: usize) {
        self.entries.by_ref().take(count).for_each(drop);
    }

    /// Compares the next file in the order of paths. What was left of the last one's patch is
    /// dropped.
    #[boxed]
    pub async fn next_file(&mut self) -> Result<Option<FileStat>> {
        self.current = None;
        let Some(ChangedFile { change, old, new }) = self.entries.next() else { return Ok(None) };
        let views = self.sides.views();
        let mut patch = Patch::default();
        let compare = async {
            match (&old, &new) {
                (Some(old), Some(new)) if old.attr.kind == new.attr.kind => {
                    let guards = views.map(|view| view.index.storage.epoch.enter());
                    let is_same = same_content(views, [old.attr, new.attr]).await?;
                    drop(guards);
                    patch.add([Some(old), Some(new)], views, is_same, self.options).await
                }
                (old, new) => {
                    patch.add([old.as_ref(), None], views, false, self.options).await?;
                    patch.add([None, new.as_ref()], views, false, self.options).await
                }
            }
        };
        compare.await.map_err(|error| error.at(&change.path))?;
        let [before, after] = [old, new].map(|end| end.map_or(0, |it| it.attr.size));
        let stat = FileStat {
            change,
            added: patch.added,
            removed: patch.removed,
            sizes: patch.is_binary.then_some((before, after)),
            has_patch: !patch.is_empty(),
        };
        self.current = Some((stat.change.path.clone(), patch));
        Ok(Some(stat))
    }

    /// Returns the next piece of the patch of the file that [`Self::next_file`] gave last, or
    /// `None` at its end. A piece has at most about 2 MiB, and may end within a line.
    #[boxed]
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let Some((path, patch)) = &mut self.current else { return Ok(None) };
        let piece = patch.next_piece(self.sides.views()).await.map_err(|error| error.at(path))?;
        Ok(if piece.is_empty() { None } else { Some(piece.into()) })
    }
}

impl Workspace {
    /// Begins to read the changes as a patch. Costs O(changes), and reads no file for the patch
    /// yet.
    #[boxed]
    pub async fn read_diff(&self, query: &ChangeQuery, options: DiffOptions) -> Result<DiffReader> {
        let (mut sides, selection) = self.select(query).await?;
        sides.release_guards(query);
        let entries = entries(&selection, sides.views())?.into_iter();
        Ok(DiffReader { sides, options, changes: selection.changes(), entries, current: None })
    }
}
