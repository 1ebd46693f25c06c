//! PowerPoint presentations, as the paragraphs of each slide and of its notes.

use std::collections::HashMap;

use quick_xml::events::Event;

use super::office::{Package, attribute};
use crate::{
    Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
};

pub(crate) struct Slides;

/// Returns the part of each slide, in the order in which they are shown.
fn slide_parts(package: &mut Package<'_>) -> Outcome<Vec<String>> {
    let main = package.main_part()?;
    let mut ids = Vec::new();
    package.visit(&main, |event| {
        if let Event::Start(element) = event
            && element.local_name().as_ref() == b"sldId"
        {
            ids.extend(attribute(&element, |name| name.ends_with(b":id")));
        }
        Ok(())
    })?;
    let related = package.relationships(&main)?.into_iter();
    let targets = HashMap::<_, _>::from_iter(related.map(|it| (it.id, it.target)));
    let part = |id| targets.get(id).cloned().ok_or_else(|| Problem::damaged("a slide is missing"));
    ids.iter().map(part).collect()
}

impl Format for Slides {
    fn describe(&self) -> Description {
        let leaves_out = "formatting, layout, animations, and the content of pictures and charts";
        Description { name: "slides", leaves_out, merges_by: None, is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["pptx", "pptm", "potx", "ppsx"])
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let mut package = Package::open(bytes)?;
        let mut document = Document::default();
        for (number, part) in (1..).zip(slide_parts(&mut package)?) {
            let mut lines = package.paragraphs(&part)?;
            for notes in package.relationships(&part)?.iter().filter(|it| it.kind == "notesSlide") {
                lines.extend(
                    package.paragraphs(&notes.target)?.iter().map(|it| format!("[notes] {it}")),
                );
            }
            let section =
                Section::new(format!("slide {number}"), Identity::Position, Body::Lines(lines));
            document.sections.push(Section { unit: "paragraph", ..section });
        }
        package.describe_rest(&mut document)?;
        Ok(document)
    }
}
