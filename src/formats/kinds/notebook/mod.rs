//! Jupyter notebooks, as the source of each cell with a summary of its outputs.

mod merge;

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;

use super::{
    image::dimensions,
    json::{
        merge::merge_file,
        syntax::{File, Node},
    },
};
use crate::{
    Image, Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample, fingerprint},
};

pub(crate) struct Notebook;

/// How many lines of a text output are shown, and how many bytes of each.
const OUTPUT_LINES: usize = 5;
const OUTPUT_WIDTH: usize = 200;

/// The address in Python's default description of an object, which differs in every run.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(" at 0x[0-9a-fA-F]+>").expect("the pattern is valid"));

/// Returns a text, which a notebook stores as one string or as a list of lines.
fn text(node: Option<Node<'_>>) -> String {
    let Some(node) = node else { return String::new() };
    match node.as_str() {
        Some(text) => text.into(),
        None if node.is_array() => node.children().iter().filter_map(|it| it.1.as_str()).collect(),
        None => node.text().split_whitespace().collect(),
    }
}

/// Adds the start of a text output, and a fingerprint if there is more.
fn summarise_text(label: &str, text: &str, lines: &mut Vec<String>) {
    let text = ADDRESS.replace_all(text, ">");
    let shown =
        text.lines().take(OUTPUT_LINES).map(|it| &it[..it.floor_char_boundary(OUTPUT_WIDTH)]);
    lines.extend(shown.clone().map(|line| format!("[{label}] {line}")));
    if !shown.eq(text.lines()) {
        let count = text.lines().count();
        lines.push(format!("[{label}] … {count} lines in all, {}", fingerprint(text.as_bytes())));
    }
}

/// Adds a line for each media type of an output or an attachment, and collects its pictures.
fn summarise_bundle(
    label: &str,
    bundle: Node<'_>,
    lines: &mut Vec<String>,
    images: &mut Vec<Image>,
) {
    let mut forms = bundle.children();
    forms.sort_by_key(|form| form.0);
    for (media_type, node) in forms {
        let content = text(Some(node));
        if media_type == "text/plain" {
            summarise_text(label, &content, lines);
        } else if matches!(media_type, "image/png" | "image/jpeg" | "image/gif") {
            let base64 = String::from_iter(content.split_whitespace());
            let bytes = BASE64_STANDARD.decode(&base64).unwrap_or_else(|_| base64.clone().into());
            let size = dimensions(&bytes).unwrap_or_else(|_| "damaged".into());
            lines.push(format!("[{label}] {media_type}, {size}, {}", fingerprint(&bytes)));
            images.push(Image { media_type: media_type.into(), base64 });
        } else {
            lines.push(format!("[{label}] {media_type}, {}", fingerprint(content.as_bytes())));
        }
    }
}

/// Returns the outputs of a cell as lines, and its pictures.
fn summarise_outputs(cell: Node<'_>) -> (Vec<String>, Vec<Image>) {
    let mut lines = Vec::new();
    let mut images = Vec::new();
    let children = |key| cell.get(key).map(Node::children).unwrap_or_default();
    for (name, bundle) in children("attachments") {
        summarise_bundle(&format!("attachment {name}"), bundle, &mut lines, &mut images);
    }
    let outputs = children("outputs");
    let field = |output: Node<'_>, key| text(output.get(key));
    // How a stream is cut into outputs depends on timing.
    let is_one_stream = |a: &(_, Node<'_>), b: &(_, Node<'_>)| {
        a.1.get("name").is_some() && field(a.1, "name") == field(b.1, "name")
    };
    for run in outputs.chunk_by(is_one_stream) {
        let output = run[0].1;
        match (&*field(output, "output_type"), output.get("data")) {
            ("error", _) => {
                let error = format!("{}: {}", field(output, "ename"), field(output, "evalue"));
                summarise_text("error", &error, &mut lines);
            }
            (_, Some(bundle)) => summarise_bundle("output", bundle, &mut lines, &mut images),
            _ => {
                let printed = String::from_iter(run.iter().map(|it| field(it.1, "text")));
                summarise_text(&field(output, "name"), &printed, &mut lines);
            }
        }
    }
    (lines, images)
}

impl Format for Notebook {
    fn describe(&self) -> Description {
        let leaves_out = "metadata, execution counts, and the full outputs";
        Description { name: "notebook", leaves_out, merges_by: Some("cell"), is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["ipynb"])
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let file = File::parse(bytes)?;
        let cells = file.root().get("cells").filter(|cells| cells.is_array());
        let cells = cells.ok_or_else(|| {
            Problem::damaged("it has no list of cells, as notebooks of version 4 do")
        })?;
        let mut document = Document::default();
        for (number, (_, cell)) in (1..).zip(cells.children()) {
            let kind = text(cell.get("cell_type"));
            let mut lines = Vec::from_iter((kind != "code").then(|| format!("[{kind}]")));
            lines.extend(text(cell.get("source")).lines().map(String::from));
            let (outputs, images) = summarise_outputs(cell);
            lines.extend(outputs);
            let id = cell.get("id").and_then(Node::as_str);
            let identity = id.map_or(Identity::Position, |id| Identity::Id(id.into()));
            let section = Section::new(format!("cell {number}"), identity, Body::Lines(lines));
            document.sections.push(Section { images, ..section });
        }
        Ok(document)
    }

    fn merge(&self, versions: [&[u8]; 3]) -> Outcome<Vec<u8>> {
        merge_file(versions, &merge::NotebookRules)
    }
}
