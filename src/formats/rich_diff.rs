//! The result of comparing two versions of a file. The fields are also its JSON form, so none is
//! ever renamed or removed.

use sandfs_core::FileChange;
use serde::{Deserialize, Serialize};

use crate::{Problem, Status};

/// How much a comparison lists.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RichOptions {
    /// The unchanged lines around each changed one. 3 by default.
    pub context: u32,
    /// Whether the unchanged row above and below each changed one is listed.
    pub with_row_context: bool,
    /// The most rows and lines to list of one file. The counts include the others.
    pub limit: usize,
    /// Whether the changed pictures of a notebook are included.
    pub with_images: bool,
}

impl Default for RichOptions {
    fn default() -> Self {
        Self { context: 3, with_row_context: false, limit: 100_000, with_images: false }
    }
}

/// What happened to a section, a column or a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum DiffKind {
    Added,
    Deleted,
    Modified,
    Moved,
    Unchanged,
}

/// A changed file with its comparison.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RichFile {
    /// The change, with the size and the mode of each side.
    pub file: FileChange,
    /// How its content differs.
    pub diff: RichDiff,
}

/// How the content of two versions differs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RichDiff {
    /// The format's name, such as `spreadsheet`, if one was found.
    pub format: Option<String>,
    /// What was found.
    pub status: Status,
    /// What this format's view does not show, such as formatting.
    pub left_out: Option<String>,
    /// Further facts, and the reason if the file could not be compared.
    pub notes: Vec<String>,
    /// The sections that differ.
    pub sections: Vec<SectionDiff>,
}

impl RichDiff {
    pub(crate) fn new(status: Status) -> Self {
        Self { format: None, status, left_out: None, notes: Vec::new(), sections: Vec::new() }
    }

    /// Returns the JSON form that users get, which has no pictures.
    pub fn to_json(&self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(mut object) = serde_json::json!(self) else {
            return <_>::default();
        };
        let sections = object.get_mut("sections").and_then(|it| it.as_array_mut());
        for section in sections.into_iter().flatten().filter_map(|it| it.as_object_mut()) {
            section.shift_remove("images");
        }
        object
    }
}

impl From<Problem> for RichDiff {
    fn from(problem: Problem) -> Self {
        Self { notes: vec![problem.message], ..Self::new(problem.status) }
    }
}

/// How many rows or lines of a section differ. A line is never counted as modified or moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct RowCounts {
    pub added: u64,
    pub deleted: u64,
    pub modified: u64,
    pub moved: u64,
    /// How many of the added, deleted and modified ones the limit left out.
    pub unlisted: u64,
}

/// How a sheet, a table, a page, a slide, a notebook's cell or the like differs. It has either
/// lines, or columns and rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SectionDiff {
    /// Its name, such as `sheet Budget` or `page 3`. It is empty for the main part of a file.
    pub name: String,
    /// Its earlier name, if it was renamed or has moved.
    pub old_name: Option<String>,
    /// What happened to it.
    pub kind: DiffKind,
    /// What the counts count: `line`, `paragraph` or `row`.
    pub unit: String,
    /// How many differ.
    pub counts: RowCounts,
    /// The changed lines with their context.
    pub lines: Vec<DiffLine>,
    /// All columns of both versions.
    pub columns: Vec<ColumnDiff>,
    /// The rows that differ.
    pub rows: Vec<RowDiff>,
    /// The old and the new pictures, if they were asked for and differ.
    pub images: [Vec<Image>; 2],
}

/// A line. One that has both numbers is unchanged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DiffLine {
    /// Its number in the old version, from 1.
    pub old: Option<u64>,
    /// Its number in the new version, from 1.
    pub new: Option<u64>,
    /// Its text.
    pub text: String,
}

/// A column of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnDiff {
    /// Its name, or else its letters or its number.
    pub name: String,
    /// In a sheet, its letters.
    pub letters: Option<String>,
    /// Whether it was added, deleted or moved.
    pub kind: DiffKind,
}

/// A row of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowDiff {
    /// What happened to it.
    pub kind: DiffKind,
    /// Its number in the old version, from 1.
    pub old: Option<u64>,
    /// Its number in the new version, from 1.
    pub new: Option<u64>,
    /// The value of its key, or else of its first cell.
    pub label: String,
    /// The cells that are not empty in both versions.
    pub cells: Vec<CellDiff>,
}

/// A cell of a table. A value or a formula that a version lacks is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CellDiff {
    /// The position of its column in [`SectionDiff::columns`].
    pub column: usize,
    /// In a sheet, its address, such as `B7`.
    pub address: Option<String>,
    /// Whether it differs.
    pub changed: bool,
    /// The old value.
    pub old: Option<String>,
    /// The new value.
    pub new: Option<String>,
    /// The old formula.
    pub old_formula: Option<String>,
    /// The new formula.
    pub new_formula: Option<String>,
}

/// A picture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Its media type, such as `image/png`.
    pub media_type: String,
    /// Its bytes in base64.
    pub base64: String,
}

impl Image {
    /// Makes a picture from its media type and its bytes in base64.
    pub fn new(media_type: &str, base64: String) -> Self {
        Self { media_type: media_type.into(), base64 }
    }
}
