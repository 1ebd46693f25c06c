//! The formats, one in each module. `office` has what the zip-based office formats share.

pub(crate) mod archive;
pub(crate) mod csv;
pub(crate) mod image;
pub(crate) mod json;
pub(crate) mod notebook;
mod office;
pub(crate) mod pdf;
pub(crate) mod slides;
pub(crate) mod spreadsheet;
pub(crate) mod sqlite;
pub(crate) mod text;
pub(crate) mod word;
