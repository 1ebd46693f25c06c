//! What the zip-based office formats share: their parts, their paragraphs and their embedded objects.

use std::{collections::BTreeMap, io::BufReader};

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesStart, Event},
};

use super::archive::{self, Member, Zip};
use crate::{
    Problem, Status,
    document::Document,
    format::{Outcome, size_and_checksum},
};

/// The start of a compound file. Office uses those for its old formats, and to wrap encrypted files.
pub(super) const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

/// An open office file.
pub(super) struct Package<'a> {
    zip: Zip<'a>,
    members: Vec<Member>,
}

/// A link from one part to another, or to something outside the file.
pub(super) struct Relationship {
    pub id: String,
    /// The last word of its type, such as `slide`.
    pub kind: String,
    /// The name of the part, or the outside address.
    pub target: String,
    pub is_external: bool,
}

pub(super) fn is_encrypted(bytes: &[u8]) -> bool {
    let stream = Vec::from_iter("EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes));
    bytes.starts_with(COMPOUND_FILE) && memchr::memmem::find(bytes, &stream).is_some()
}

/// Returns the value of the attribute whose full name `is_wanted` accepts.
pub(super) fn attribute(
    element: &BytesStart<'_>,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<String> {
    let found = element.attributes().flatten().find(|it| is_wanted(it.key.as_ref()))?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

/// Resolves the target of a relationship against the folder of its part.
fn resolve(folder: &str, target: &str) -> String {
    let start = if target.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in start.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    names.join("/")
}

/// Collects the paragraphs of a part of a Word or PowerPoint file. A table's row is one paragraph.
#[derive(Default)]
struct Paragraphs {
    done: Vec<String>,
    /// The paragraphs that have begun. A text box puts one inside another.
    open: Vec<String>,
    /// The cells so far of each row that has begun.
    rows: Vec<Vec<String>>,
    is_in_text: bool,
    /// How deep the reader is inside an element that is skipped.
    skipped: usize,
}

impl Paragraphs {
    fn push(&mut self, text: &str) {
        if let Some(paragraph) = self.open.last_mut() {
            paragraph.push_str(text);
        }
    }

    /// Adds a finished paragraph to its table cell, or to the result.
    fn finish(&mut self, text: String) {
        match self.rows.last_mut().and_then(|cells| cells.last_mut()) {
            _ if text.trim().is_empty() => {}
            Some(cell) if cell.is_empty() => *cell = text,
            Some(cell) => cell.extend([" / ", &text]),
            None => self.done.push(text),
        }
    }

    fn start(&mut self, name: &[u8]) {
        match name {
            // These hold properties, a second rendering of the same content, or a slide's number.
            _ if self.skipped > 0 => self.skipped += 1,
            b"pPr" | b"rPr" | b"trPr" | b"Fallback" | b"fld" | b"rPh" => self.skipped = 1,
            b"p" | b"comment" => self.open.push(String::new()),
            b"tr" => self.rows.push(Vec::new()),
            b"tc" => self.rows.last_mut().into_iter().for_each(|cells| cells.push(String::new())),
            b"t" | b"delText" => self.is_in_text = true,
            b"tab" => self.push("\t"),
            b"br" | b"cr" => self.push("\n"),
            b"noBreakHyphen" => self.push("-"),
            b"ins" | b"moveTo" => self.push("[inserted: "),
            b"del" | b"moveFrom" => self.push("[deleted: "),
            _ => {}
        }
    }

    fn end(&mut self, name: &[u8]) {
        match name {
            _ if self.skipped > 0 => self.skipped -= 1,
            b"p" | b"comment" => {
                let text = self.open.pop().unwrap_or_default();
                self.finish(text);
            }
            b"tr" => {
                let cells = self.rows.pop().unwrap_or_default();
                self.finish(format!("| {} |", cells.join(" | ")));
            }
            b"t" | b"delText" => self.is_in_text = false,
            b"ins" | b"moveTo" | b"del" | b"moveFrom" => self.push("]"),
            _ => {}
        }
    }

    fn feed(&mut self, event: Event<'_>) -> quick_xml::Result<()> {
        match event {
            Event::Start(element) => self.start(element.local_name().as_ref()),
            Event::End(element) => self.end(element.local_name().as_ref()),
            Event::Text(text) if self.is_in_text => self.push(&text.xml10_content()?),
            Event::CData(text) if self.is_in_text => self.push(&text.xml10_content()?),
            Event::GeneralRef(reference) if self.is_in_text => {
                match reference.resolve_char_ref()? {
                    Some(c) => self.push(c.encode_utf8(&mut [0; 4])),
                    None => {
                        self.push(resolve_predefined_entity(&reference.decode()?).unwrap_or("?"))
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Outcome<Self> {
        if is_encrypted(bytes) {
            return Err(Problem::encrypted());
        }
        if bytes.starts_with(COMPOUND_FILE) {
            let message = "it is in Office's old binary format, despite its name; save it again in the new one";
            return Err(Problem::new(Status::Damaged, message));
        }
        let (zip, members) = archive::open(bytes)?;
        if members.iter().any(|it| it.is_encrypted || it.name == "encrypted-package") {
            return Err(Problem::encrypted());
        }
        Ok(Self { zip, members })
    }

    /// Returns the names of the parts that `is_wanted` accepts.
    pub fn names(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.members.iter().filter(|it| is_wanted(&it.name)).map(|it| it.name.clone()).collect()
    }

    /// Calls `visit` with each event of an XML part. An empty element gives a start and an end.
    pub fn visit(
        &mut self,
        part: &str,
        mut visit: impl FnMut(Event<'_>) -> quick_xml::Result<()>,
    ) -> Outcome<()> {
        let damaged =
            |cause: &dyn std::fmt::Display| Problem::damaged(format_args!("{part}: {cause}"));
        let file = self.zip.by_name(part).map_err(|cause| damaged(&cause))?;
        let mut reader = Reader::from_reader(BufReader::new(file));
        reader.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        let mut depth = 0_usize;
        loop {
            buffer.clear();
            let event = reader.read_event_into(&mut buffer).map_err(|cause| damaged(&cause))?;
            match event {
                Event::Eof if depth > 0 => return Err(damaged(&"it is cut short")),
                Event::Eof => return Ok(()),
                Event::Start(_) => depth += 1,
                Event::End(_) => depth = depth.saturating_sub(1),
                _ => {}
            }
            visit(event).map_err(|cause| damaged(&cause))?;
        }
    }

    /// Returns the paragraphs of a part that are not empty.
    pub fn paragraphs(&mut self, part: &str) -> Outcome<Vec<String>> {
        let mut paragraphs = Paragraphs::default();
        self.visit(part, |event| paragraphs.feed(event))?;
        Ok(paragraphs.done)
    }

    /// Returns the relationships of a part, or with an empty name those of the whole file.
    pub fn relationships(&mut self, part: &str) -> Outcome<Vec<Relationship>> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let list = resolve(folder, &format!("_rels/{name}.rels"));
        if self.members.binary_search_by(|it| it.name.cmp(&list)).is_err() {
            return Ok(Vec::new());
        }
        self.read_relationships(&list, folder)
    }

    fn read_relationships(&mut self, list: &str, folder: &str) -> Outcome<Vec<Relationship>> {
        let mut all = Vec::new();
        self.visit(list, |event| {
            if let Event::Start(element) = event
                && element.local_name().as_ref() == b"Relationship"
            {
                let value = |name: &str| {
                    attribute(&element, |it| it == name.as_bytes()).unwrap_or_default()
                };
                let is_external = value("TargetMode") == "External";
                let target =
                    if is_external { value("Target") } else { resolve(folder, &value("Target")) };
                let kind = value("Type").rsplit('/').next().unwrap_or_default().into();
                all.push(Relationship { id: value("Id"), kind, target, is_external });
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Returns the name of the main part.
    pub fn main_part(&mut self) -> Outcome<String> {
        let main = self.relationships("")?.into_iter().find(|it| it.kind == "officeDocument");
        main.map(|it| it.target)
            .ok_or_else(|| Problem::damaged("it is a zip with no document in it"))
    }

    /// Adds a list of what the file holds beside its text, and the checksums of its parts. Libraries
    /// drop what they do not know when they save, and that loss must show.
    pub fn describe_rest(mut self, document: &mut Document) -> Outcome<()> {
        let mut lines = Vec::new();
        for list in self.names(|name| name.ends_with(".rels")) {
            let outside =
                self.read_relationships(&list, "")?.into_iter().filter(|it| it.is_external);
            lines.extend(outside.map(|link| format!("link to {}", link.target)));
        }
        let mut counts = BTreeMap::<&str, u32>::new();
        for Member { name, size, checksum, .. } in &self.members {
            let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
            let content = size_and_checksum(*size, *checksum);
            match folder.rsplit('/').next().unwrap_or_default() {
                "media" | "Pictures" => lines.push(format!("picture of {content}")),
                "charts" if file.starts_with("chart") => *counts.entry("charts").or_default() += 1,
                "pivotTables" => *counts.entry("pivot tables").or_default() += 1,
                "embeddings" => *counts.entry("embedded files").or_default() += 1,
                _ if file == "vbaProject.bin" => lines.push(format!("macros of {content}")),
                _ if folder.starts_with("Object ") && file == "content.xml" => {
                    *counts.entry("charts and other objects").or_default() += 1;
                }
                _ => {}
            }
            let is_rewritten = matches!(folder, "docProps" | "Thumbnails")
                || matches!(&**name, "meta.xml" | "settings.xml");
            if !is_rewritten {
                document.parts.insert(name.clone(), *checksum);
            }
        }
        lines.extend(counts.iter().map(|(what, count)| format!("{what}: {count}")));
        lines.sort();
        lines.dedup();
        document.add_lines("objects", lines);
        Ok(())
    }
}
