//! The result of a tool call, and the paging that keeps it short.

use bytes::Bytes;
use sandfs_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The approximate limit on the text of one result, in bytes. Clients truncate or reject results
/// that are much longer.
pub(crate) const MAX_OUTPUT: usize = 40_000;

/// The result of a tool call. A client may show a model either the text or the JSON, so each of
/// them holds all the facts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolResult {
    /// The result as text for a model.
    pub text: String,
    /// A JSON object with the same facts.
    pub json: String,
    /// The media type and the bytes of an image, if the call returns one.
    pub image: Option<(String, Bytes)>,
    /// Whether the call failed.
    pub is_error: bool,
}

impl ToolResult {
    /// Creates a successful result. `notes` say what was left out and how to get it. They follow
    /// the text in brackets, and go into the JSON under `notes`.
    pub(crate) fn new(mut text: String, mut json: Value, notes: &[String]) -> Self {
        for note in notes {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += &format!("[{note}]");
        }
        if !notes.is_empty() {
            json["notes"] = notes.into();
        }
        Self { text, json: json.to_string(), ..Self::default() }
    }
}

/// Returns the value of the `error` field in the JSON of a failed call.
fn code(kind: ErrorKind) -> &'static str {
    use ErrorKind::*;
    match kind {
        NotFound => "not_found",
        Exists => "exists",
        NotDir => "not_a_directory",
        IsDir => "is_a_directory",
        NotEmpty => "not_empty",
        NameTooLong | Invalid | Loop | TooManyLinks => "invalid",
        TooLarge => "too_large",
        NotPermitted | Denied => "denied",
        Policy => "policy",
        GuardFailed | VersionMismatch { .. } | SourceChanged => "changed",
        NoSpace => "no_space",
        TimedOut => "timed_out",
        Busy => "busy",
        Stale | Source | Damaged | NewerFormat | Io => "failed",
    }
}

impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        let mut text = error.to_string();
        text.truncate(text.floor_char_boundary(MAX_OUTPUT));
        let json = json!({ "error": code(error.kind()), "message": text }).to_string();
        Self { text, json, image: None, is_error: true }
    }
}

/// Returns the error for an invalid argument.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// One page of a list. It collects a line of text and a JSON item for each entry, up to
/// [`MAX_OUTPUT`].
#[derive(Default)]
pub(crate) struct Page {
    pub text: String,
    pub items: Vec<Value>,
    is_full: bool,
}

impl Page {
    /// Adds an entry, and returns whether it fitted. Once one entry does not fit, no later one
    /// does.
    pub fn push(&mut self, line: &str, item: Value) -> bool {
        // Allow 30 bytes for each item's JSON keys, which the text does not have.
        let used = self.text.len() + 30 * self.items.len();
        self.is_full |= !self.items.is_empty() && used + line.len() > MAX_OUTPUT;
        if !self.is_full {
            self.text.extend([line, "\n"]);
            self.items.push(item);
        }
        !self.is_full
    }

    /// Returns the result for this page, with its items under `key`. `offset` is the index of the
    /// first item, and `has_more` says whether the caller knows of items beyond the page.
    pub fn into_result(
        self,
        key: &str,
        offset: usize,
        has_more: bool,
        mut notes: Vec<String>,
    ) -> ToolResult {
        let next = (has_more || self.is_full).then_some(offset + self.items.len());
        notes.extend(next.map(|next| format!("there are more: call again with offset={next}")));
        if self.items.is_empty() {
            notes.insert(0, format!("no {key}"));
        }
        ToolResult::new(self.text, json!({ key: self.items, "next_offset": next }), &notes)
    }
}
