//! The trait that every format implements, and the choice of a format for a file.

use std::fmt::Display;

use sandfs_core::TextStyle;
use serde::{Deserialize, Serialize};

use crate::{document::Document, kinds};

/// How many bytes of a file's start decide its format.
pub(crate) const HEAD: usize = 8000;

/// What a comparison of two versions found, or why it could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The content differs.
    Changed,
    /// The bytes differ, but all that the view shows is the same.
    SavedAgain,
    /// The bytes are the same. The file was renamed, or has a new mode.
    Identical,
    /// The file has no format that can be shown.
    Binary,
    /// The file is not valid in its format.
    Damaged,
    /// The file needs a password.
    Encrypted,
    /// The file is over a limit on size, time or memory.
    OverLimit,
    /// The content is no longer available, or a program failed.
    Failed,
}

/// The reason why a file could not be read or merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// Its kind.
    pub status: Status,
    /// A sentence for people, such as "it is encrypted".
    pub message: String,
}

impl Problem {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::new(Status::Damaged, format!("it is damaged: {cause}"))
    }

    pub(crate) fn encrypted() -> Self {
        Self::new(Status::Encrypted, "it is encrypted; save a copy without a password to read it")
    }

    /// Makes the reason for a conflict.
    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(Status::Changed, message)
    }
}

pub(crate) type Outcome<T> = Result<T, Problem>;

/// What is known of a file when its format is chosen.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    /// The end of its name after the last dot, in lower case.
    pub extension: &'a str,
    /// Its first bytes.
    pub head: &'a [u8],
}

impl Sample<'_> {
    pub fn is_named(self, extensions: &[&str]) -> bool {
        extensions.contains(&self.extension)
    }

    pub fn is_text(self) -> bool {
        TextStyle::of(self.head).is_some()
    }
}

/// The fixed facts about a format.
pub(crate) struct Description {
    /// Its name in JSON, such as `spreadsheet`.
    pub name: &'static str,
    /// What its view leaves out, such as "formatting".
    pub leaves_out: &'static str,
    /// If it can merge, what it merges by, such as "row and cell".
    pub merges_by: Option<&'static str>,
    /// Whether it says so little about a file that the user's own `textconv` is preferred.
    pub is_generic: bool,
}

/// One kind of file. Its methods may take any time and memory, and may panic, because they run in a
/// worker.
pub(crate) trait Format: Sync {
    fn describe(&self) -> Description;

    fn matches(&self, sample: Sample<'_>) -> bool;

    fn read(&self, bytes: &[u8]) -> Outcome<Document>;

    /// Merges the common ancestor, our side and their side. Bytes that neither side changed stay.
    fn merge(&self, _versions: [&[u8]; 3]) -> Outcome<Vec<u8>> {
        Err(Problem::conflict("its format cannot be merged"))
    }
}

/// All formats. The first that matches a file is used.
static FORMATS: [&dyn Format; 11] = [
    &kinds::sqlite::Sqlite,
    &kinds::spreadsheet::Spreadsheet,
    &kinds::word::Word,
    &kinds::slides::Slides,
    &kinds::pdf::Pdf,
    &kinds::notebook::Notebook,
    &kinds::csv::Csv,
    &kinds::json::Json,
    &kinds::text::Text,
    &kinds::image::Picture,
    &kinds::archive::Archive,
];

/// Returns the format of a file that has this extension and starts with `bytes`.
pub(crate) fn detect(extension: &str, bytes: &[u8]) -> Option<&'static dyn Format> {
    let sample = Sample { extension, head: &bytes[..bytes.len().min(HEAD)] };
    FORMATS.iter().copied().find(|format| format.matches(sample))
}

/// Reads a file. If that fails because the file is something else, the message says what it is.
pub(crate) fn read(format: &dyn Format, bytes: &[u8]) -> Outcome<Document> {
    if bytes.is_empty() {
        return Ok(Document::default());
    }
    let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| format.read(bytes)));
    let read = read.unwrap_or_else(|_| Err(Problem::damaged("its parser cannot make sense of it")));
    read.map_err(|problem| {
        let is_binary_format = format.describe().merges_by.is_none();
        if bytes.starts_with(b"version https://git-lfs") {
            Problem::new(Status::Failed, "it is a Git LFS pointer; run \"git lfs pull\"")
        } else if is_binary_format && TextStyle::of(bytes).is_some() {
            Problem::damaged("it holds plain text, which its format does not")
        } else {
            problem
        }
    })
}

/// Describes bytes that are not shown, so that the description changes when they do.
pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    size_and_checksum(bytes.len() as u64, crc32fast::hash(bytes))
}

pub(crate) fn size_and_checksum(size: u64, checksum: u32) -> String {
    format!("{size} bytes, checksum {checksum:08x}")
}
