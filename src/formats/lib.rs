//! Reads, compares and merges documents and data files.
//!
//! Each format is one module of `kinds` that implements the trait `Format`. It turns bytes into a
//! `Document`, which is a list of sections of lines or of table rows. Comparing, printing and
//! searching work on that, and so know no format.
//!
//! [`Formats`] is the entry point. It runs each parser in a [worker process](set_worker), under
//! [`Limits`].
//!
//! ```
//! use sandfs_core::{ChangeQuery, Workspace};
//! use sandfs_formats::{Formats, RichOptions};
//! use sandfs_sources::MemorySource;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> sandfs_core::Result<()> {
//! let workspace = Workspace::new();
//! workspace.map("/", MemorySource::new([("a.csv", "item;price\ntea;3\n")])?).await?;
//! workspace.write("a.csv", "item;price\ntea;4\n").await?;
//!
//! let changes = workspace.change_set(&ChangeQuery::default()).await?;
//! let file = Formats::default().compare(&changes, 0, RichOptions::default()).await?;
//! assert!(file.to_text().contains("~ row 2 (tea), price: 3 -> 4"));
//! # Ok(())
//! # }
//! ```

mod compare;
mod document;
mod drivers;
mod extract;
mod format;
mod job;
mod kinds;
mod matching;
mod merge;
mod render;
mod rich_diff;
mod service;
mod table;
mod worker;

pub use self::{
    extract::{DocumentHit, DocumentQuery, DocumentText},
    format::{Problem, Status},
    merge::{FileMerge, FormatMerger},
    rich_diff::{
        CellDiff, ColumnDiff, DiffKind, DiffLine, Image, RichDiff, RichFile, RichOptions,
        RowCounts, RowDiff, SectionDiff,
    },
    service::{Formats, is_document_name},
    worker::{Limits, run_worker, set_worker},
};
