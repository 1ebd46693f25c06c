//! The tool `read`.

use bytes::Bytes;
use sandfs_core::{
    Attr, Decoder, ErrorKind, OpenFile, Result, TextStyle, WorkspacePath, binary_media_type,
};
use sandfs_formats::{DocumentText, Formats};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Context,
    excerpt::{Excerpt, WIDTH, line_ends},
};
use crate::{
    ToolResult, report,
    text::describe_style,
    tool_result::{MAX_OUTPUT, invalid},
};

const FIRST_PART: u64 = 64 << 10;
const PART: u64 = 1 << 20;
const LINES: u64 = 2000;
/// The largest image that is returned. In base64 it is 5 MB, which is the limit of models.
const MAX_IMAGE: u64 = 3_750_000;
/// The image types that models accept.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// A client that shows the model only the JSON. The JSON has each line twice, with and without its
/// number, so this client gets half as many lines to stay within its size limit.
const JSON_ONLY_CLIENT: &str = "claude-code";

/// Read a text file as numbered lines, or view an image. Gives the text of xlsx, ods, docx, pptx, PDF,
/// SQLite and zip files. Also gives the file's version.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    path: String,
    /// The first line, from 1. Negative counts from the end
    offset: Option<i64>,
    /// The most lines (default 2000)
    limit: Option<u64>,
    /// Start the first line at this character, to go on in a long one
    column: Option<u64>,
    /// Show a notebook by cells, or a CSV by rows
    rich: Option<bool>,
}

/// Reads and decodes a text file chunk by chunk.
struct TextChunks {
    file: OpenFile,
    decoder: Decoder,
    /// The first chunk, which was already read to detect the encoding.
    head: Option<Bytes>,
    offset: u64,
    size: u64,
}

impl TextChunks {
    async fn next(&mut self) -> Result<Option<String>> {
        let part = match self.head.take() {
            Some(head) => head,
            None if self.offset >= self.size => return Ok(None),
            None => self.file.read(self.offset, PART).await?.0,
        };
        self.offset += part.len() as u64;
        if self.offset > FIRST_PART {
            // Let other calls run while a long file is read.
            tokio::task::yield_now().await;
        }
        Ok(Some(self.decoder.feed(&part, self.offset >= self.size).into_owned()))
    }

    async fn count_lines(mut self) -> Result<u64> {
        let mut count = 0;
        let mut is_open = false;
        while let Some(part) = self.next().await? {
            count += line_ends(&part);
            is_open = if part.is_empty() { is_open } else { !part.ends_with('\n') };
        }
        Ok(count + u64::from(is_open))
    }
}

impl Read {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let path = cx.path(&self.path).await?;
        let mut attempts = 1;
        loop {
            match self.read(cx, &path).await {
                Err(e) if e.kind() == ErrorKind::SourceChanged && attempts < 3 => attempts += 1,
                Err(e) if e.kind() == ErrorKind::IsDir => return Err(e.with_advice("use list")),
                outcome => return outcome,
            }
        }
    }

    async fn read(&self, cx: &mut Context<'_>, path: &WorkspacePath) -> Result<ToolResult> {
        let mut file = cx.ws.open(path).await?;
        let (head, attr) = file.read(0, FIRST_PART).await?;
        let version = attr.version.to_string();
        let size = attr.size;
        let json = json!({ "path": cx.resolver.json(path), "version": version, "size": size });
        let style = TextStyle::of(&head);
        let format = Formats::document_format(path, &head);
        if format.is_some() && (style.is_none() || self.rich == Some(true)) {
            return match cx.formats.text(&cx.ws, path).await? {
                Ok(document) => self.document(cx, path, &document, (attr, &head), json),
                Err(problem) if style.is_some() => Err(invalid(problem.message).at(path)),
                Err(problem) => binary(file, &head, attr, json, Some(problem.message)).await,
            };
        }
        let Some(style) = style else { return binary(file, &head, attr, json, None).await };
        let parts = || {
            let file = file.clone();
            let head = Some(head.clone());
            TextChunks { file, decoder: Decoder::new(style), head, offset: 0, size }
        };
        let first = match self.offset.unwrap_or(1) {
            back @ ..0 => (parts().count_lines().await? + 1).saturating_sub(back.unsigned_abs()),
            first => first as u64,
        };
        let mut excerpt = self.excerpt(cx, first);
        let limit = excerpt.limit;
        let mut parts = parts();
        while !excerpt.has_more
            && let Some(part) = parts.next().await?
        {
            excerpt.feed(&part);
            // Do not read the rest of a huge last line, since it would not be shown.
            if excerpt.is_cut && excerpt.lines.len() as u64 + 1 == limit && parts.offset < size {
                excerpt.has_more = true;
            }
        }
        let lacks_newline = excerpt.is_open && !excerpt.has_more;
        if excerpt.is_open {
            excerpt.end_line();
        }
        excerpt.check_not_past_end(path)?;
        let mut facts = vec![format!("version {version}")];
        facts.extend(describe_style(style, &head, head.len() as u64 == size));
        facts.extend(lacks_newline.then(|| "no final newline".into()));
        let hint = (format == Some("notebook"))
            .then(|| "set rich to see its cells without their JSON".into());
        Ok(text_result(&excerpt, self.skip(), facts.join(", "), json, Vec::from_iter(hint)))
    }

    /// Returns the number of characters to skip in the first line.
    fn skip(&self) -> u64 {
        self.column.unwrap_or(1).saturating_sub(1)
    }

    /// Returns an empty excerpt for the requested lines, from line `first` on.
    fn excerpt(&self, cx: &Context<'_>, first: u64) -> Excerpt {
        let limit = self.limit.unwrap_or(LINES).max(1);
        let is_json_only = &*cx.ws.actor().client == JSON_ONLY_CLIENT;
        let budget = if is_json_only { MAX_OUTPUT / 2 } else { MAX_OUTPUT };
        let width = if limit == 1 || self.column.is_some() { budget - WIDTH } else { WIDTH };
        Excerpt {
            first: first.max(1),
            limit,
            skip: self.skip(),
            width,
            budget,
            number: 1,
            ..Excerpt::default()
        }
    }

    /// Returns the requested lines of a document's text.
    fn document(
        &self,
        cx: &Context<'_>,
        path: &WorkspacePath,
        document: &DocumentText,
        (attr, head): (Attr, &[u8]),
        mut json: Value,
    ) -> Result<ToolResult> {
        let first = match self.offset.unwrap_or(1) {
            back @ ..0 => (line_ends(&document.text) + 1).saturating_sub(back.unsigned_abs()),
            first => first as u64,
        };
        let mut excerpt = self.excerpt(cx, first);
        excerpt.feed(&document.text);
        excerpt.check_not_past_end(path)?;
        json["format"] = document.format.as_str().into();
        if TextStyle::of(head).is_none() {
            mark_as_binary(&mut json, head);
        }
        let warning =
            "this text was extracted and is not the file's bytes, so do not write it back";
        let notes = [warning.into()].into_iter().chain(document.notes.iter().cloned()).collect();
        let facts = format!("version {}, {}", attr.version, document.format);
        Ok(text_result(&excerpt, self.skip(), facts, json, notes))
    }
}

fn text_result(
    excerpt: &Excerpt,
    skip: u64,
    facts: String,
    mut json: Value,
    more_notes: Vec<String>,
) -> ToolResult {
    let first = excerpt.first;
    let mut text = String::new();
    let mut content = String::new();
    let mut cut = None;
    for (number, (line, is_cut)) in (first..).zip(&excerpt.lines) {
        let mark = if *is_cut { " [cut]" } else { "" };
        text += &format!("{number:>6}\t{line}{mark}\n");
        content.extend([line, mark, "\n"]);
        let column = || line.chars().count() as u64 + 1 + if number == first { skip } else { 0 };
        cut = cut.or(is_cut.then(|| (number, column())));
    }
    let next = first + excerpt.lines.len() as u64;
    let extent = match excerpt.has_more {
        _ if excerpt.lines.is_empty() => "the file is empty".into(),
        true => format!("lines {first}-{}; go on with offset={next}", next - 1),
        false => format!("lines {first}-{0} of {0}", next - 1),
    };
    let mut notes = vec![format!("{extent}; {facts}")];
    notes.extend(cut.map(|(line, column)| {
        format!("long lines are cut; go on in one with offset={line} limit=1 column={column}")
    }));
    notes.extend(more_notes);
    (json["offset"], json["content"]) = (first.into(), content.into());
    json["numbered"] = text.as_str().into();
    json["next_offset"] = excerpt.has_more.then_some(next).into();
    json["total_lines"] = (!excerpt.has_more).then_some(next - 1).into();
    ToolResult::new(text, json, &notes)
}

/// Adds the fields of a file that is not text, and returns its media type.
fn mark_as_binary(json: &mut Value, head: &[u8]) -> &'static str {
    let media_type = binary_media_type(head).unwrap_or("application/octet-stream");
    json["binary"] = true.into();
    json["media_type"] = media_type.into();
    media_type
}

/// Returns the result for a file that is not text: an image if models accept it, and otherwise a
/// description. `problem` says why a document's text cannot be given.
async fn binary(
    mut file: OpenFile,
    head: &[u8],
    attr: Attr,
    mut json: Value,
    problem: Option<String>,
) -> Result<ToolResult> {
    let media_type = mark_as_binary(&mut json, head);
    let facts = format!("{media_type}, {}, version {}", report::size(attr.size), attr.version);
    if IMAGE_TYPES.contains(&media_type) && attr.size <= MAX_IMAGE {
        let image = Some((media_type.into(), file.read(0, MAX_IMAGE).await?.0));
        return Ok(ToolResult { image, ..ToolResult::new(String::new(), json, &[facts]) });
    }
    let note = format!("a binary file, not shown: {facts}; shell has xxd, strings, tar and unzip");
    Ok(ToolResult::new(String::new(), json, &Vec::from_iter([note].into_iter().chain(problem))))
}
