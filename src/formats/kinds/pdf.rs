//! PDF files, as the text of each page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Object, ObjectId, PlainTextOutput, decode_text_string, output_doc_page};

use crate::{
    Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample, fingerprint},
};

pub(crate) struct Pdf;

type File = pdf_extract::Document;

/// How many page numbers a note names.
const NAMED_PAGES: usize = 10;

/// Returns the lines of a page, or `None` if it cannot be read. The library panics on some fonts,
/// which must not cost the other pages.
fn page_lines(file: &File, number: u32) -> Option<Vec<String>> {
    let mut text = String::new();
    let extract = || output_doc_page(file, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    Some(text.lines().map(line).filter(|line| !line.is_empty()).collect())
}

/// Returns the comments and the form values of a page, which are not part of its text.
fn annotations(file: &File, page: ObjectId) -> Vec<String> {
    let mut lines = Vec::new();
    for annotation in file.get_page_annotations(page).unwrap_or_default() {
        let text = |key: &[u8]| match annotation.get_deref(key, file).ok()? {
            Object::Name(name) => Some(String::from_utf8_lossy(name).into_owned()),
            other => decode_text_string(other).ok(),
        };
        lines.extend(text(b"Contents").map(|text| format!("[comment] {text}")));
        lines.extend(
            text(b"V").map(|value| format!("[field] {}: {value}", text(b"T").unwrap_or_default())),
        );
    }
    lines
}

fn pictures(file: &File) -> Vec<String> {
    let streams = file.objects.values().filter_map(|object| object.as_stream().ok());
    let images = streams.filter(|it| {
        it.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|it| it == b"Image")
    });
    let mut lines =
        Vec::from_iter(images.map(|it| format!("picture of {}", fingerprint(&it.content))));
    lines.sort();
    lines
}

fn pages_note(numbers: &[u32], what: &str) -> Option<String> {
    let named = Vec::from_iter(numbers.iter().take(NAMED_PAGES).map(u32::to_string)).join(", ");
    let more = if numbers.len() > NAMED_PAGES { " and others" } else { "" };
    (!numbers.is_empty()).then(|| format!("{what}: {named}{more}"))
}

impl Format for Pdf {
    fn describe(&self) -> Description {
        let leaves_out = "layout, fonts, drawings, and the content of pictures";
        Description { name: "pdf", leaves_out, merges_by: None, is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["pdf"]) || (sample.head.starts_with(b"%PDF-") && !sample.is_text())
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let mut file = File::load_mem(bytes).map_err(Problem::damaged)?;
        // A file that only restricts printing or copying has an empty password.
        if file.is_encrypted() && file.decrypt("").is_err() {
            return Err(Problem::encrypted());
        }
        let pages = file.get_pages();
        if pages.is_empty() {
            return Err(Problem::damaged("it has no pages"));
        }
        let mut document = Document::default();
        let mut unreadable = Vec::new();
        let mut blank = Vec::new();
        for (number, page) in pages {
            let mut lines = match page_lines(&file, number) {
                Some(lines) if lines.is_empty() => {
                    blank.push(number);
                    lines
                }
                Some(lines) => lines,
                None => {
                    unreadable.push(number);
                    let content = file.get_page_content(page).unwrap_or_default();
                    vec![format!("[unreadable content of {}]", fingerprint(&content))]
                }
            };
            lines.extend(annotations(&file, page));
            document.sections.push(Section::new(
                format!("page {number}"),
                Identity::Position,
                Body::Lines(lines),
            ));
        }
        document.add_lines("objects", pictures(&file));
        document.notes.extend(pages_note(&unreadable, "the text of these pages cannot be read"));
        document.notes.extend(pages_note(&blank, "these pages have no text, and may be scans"));
        Ok(document)
    }
}
