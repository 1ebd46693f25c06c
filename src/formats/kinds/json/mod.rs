//! JSON files, which are compared as text and merged by key. Comments and trailing commas are allowed.

pub(super) mod merge;
#[cfg(test)]
mod properties;
pub(super) mod syntax;

use self::merge::{Rules, merge_file};
use super::text::Text;
use crate::format::{Description, Format, Outcome, Sample};

pub(crate) struct Json;

/// The rules of a file that is nothing more than JSON.
struct Plain;

impl Rules for Plain {}

impl Format for Json {
    fn describe(&self) -> Description {
        Description { name: "json", leaves_out: "", merges_by: Some("key"), is_generic: true }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["json", "jsonc", "geojson", "webmanifest"]) && sample.is_text()
    }

    fn read(&self, bytes: &[u8]) -> Outcome<crate::document::Document> {
        Text.read(bytes)
    }

    fn merge(&self, versions: [&[u8]; 3]) -> Outcome<Vec<u8>> {
        merge_file(versions, &Plain)
    }
}
