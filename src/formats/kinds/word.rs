//! Word documents, as paragraphs.

use super::office::Package;
use crate::{
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
};

pub(crate) struct Word;

impl Format for Word {
    fn describe(&self) -> Description {
        let leaves_out =
            "formatting, layout, empty paragraphs, and the content of pictures and charts";
        Description { name: "word", leaves_out, merges_by: None, is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["docx", "docm", "dotx", "dotm"])
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let mut package = Package::open(bytes)?;
        let main = package.main_part()?;
        let body = Section::new("", Identity::Name, Body::Lines(package.paragraphs(&main)?));
        let mut document = Document::of(vec![body]);
        let related = package.relationships(&main)?;
        for (name, kind) in [
            ("headers", "header"),
            ("footers", "footer"),
            ("footnotes", "footnotes"),
            ("endnotes", "endnotes"),
            ("comments", "comments"),
        ] {
            let mut parts = Vec::new();
            for part in related.iter().filter(|it| it.kind == kind && !it.is_external) {
                parts.push(package.paragraphs(&part.target)?);
            }
            // Programs differ in how many copies of a header they save, and in what order.
            parts.sort();
            parts.dedup();
            document.add_lines(name, parts.concat());
        }
        document.sections.iter_mut().for_each(|section| section.unit = "paragraph");
        package.describe_rest(&mut document)?;
        Ok(document)
    }
}
