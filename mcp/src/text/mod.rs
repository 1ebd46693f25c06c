//! Text editing that keeps every byte which an edit does not mean to change.

mod append;
mod document;
mod hunks;
mod patch;
mod unified;

pub(crate) use self::{
    append::bytes_to_append,
    document::{Document, MAX_DOCUMENT, describe_style},
    patch::{PatchOptions, Patched, apply_patch},
};
