//! CSV and TSV files, however they were saved.

mod identity;
mod merge;
mod parse;
#[cfg(test)]
mod properties;

use self::parse::CsvFile;
use super::text::{describe_style, style_of};
use crate::{
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
};

pub(crate) struct Csv;

impl Format for Csv {
    fn describe(&self) -> Description {
        let leaves_out = "quoting and empty rows";
        Description { name: "csv", leaves_out, merges_by: Some("row and cell"), is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["csv", "tsv", "tab"]) && sample.is_text()
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let style = style_of(bytes)?;
        let text = parse::as_bytes(style, bytes);
        let file = CsvFile::parse(&text)?;
        let mut document = Document::default();
        document.add_lines("title", file.title);
        document.style = describe_style(style, bytes, &text);
        document.style.push(("delimiter", format!("{:?}", char::from(file.delimiter))));
        document.sections.push(Section::new("", Identity::Name, Body::Table(file.table)));
        Ok(document)
    }

    fn merge(&self, versions: [&[u8]; 3]) -> Outcome<Vec<u8>> {
        merge::merge(versions)
    }
}
