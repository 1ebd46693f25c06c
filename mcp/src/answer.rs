//! What a tool answers, and how it keeps that short.

use bytes::Bytes;
use sandfs_core::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// About the most text in one answer, in bytes. Clients cut or refuse what is much longer.
pub(crate) const MAX_OUTPUT: usize = 40_000;

/// The result of a call. A client may show a model either the text or the JSON, so each is whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolResult {
    /// For a model.
    pub text: String,
    /// A JSON object with the same facts.
    pub json: String,
    /// A media type, and a picture of it.
    pub image: Option<(String, Bytes)>,
    /// Whether the call failed.
    pub is_error: bool,
}

impl ToolResult {
    /// `notes` say what was left out and how to get it. They follow the text in brackets.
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

/// An argument that makes no sense.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Lines of text with an item of JSON for each, for as long as they fit.
#[derive(Default)]
pub(crate) struct Page {
    pub text: String,
    pub items: Vec<Value>,
    is_full: bool,
}

impl Page {
    /// Returns whether the line fitted. After one that does not, none does.
    pub fn push(&mut self, line: &str, item: Value) -> bool {
        // The JSON has keys where the text has none.
        let used = self.text.len() + 30 * self.items.len();
        self.is_full |= !self.items.is_empty() && used + line.len() > MAX_OUTPUT;
        if !self.is_full {
            self.text.extend([line, "\n"]);
            self.items.push(item);
        }
        !self.is_full
    }

    /// The answer for items from `offset` on, under `key`. `has_more` says that others follow.
    pub fn answer(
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
