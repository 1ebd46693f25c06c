//! The text of a settings file, and edits to it that keep all the rest as it was written.

use std::fmt;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::{json, toml};

/// The syntax that a client accepts in a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    JsonWithComments,
    /// JSON with comments and trailing commas.
    Jsonc,
    Toml,
}

/// One change to a document. Its keys lead from the root to a value, and a key that follows an
/// array is an index in decimal.
pub(super) enum Edit {
    /// Sets a value, and makes the objects above it.
    Set(Vec<String>, Value),
    /// Adds an element to an array of a JSON document, and makes the array if there is none.
    Append(Vec<String>, Value),
    /// Removes a value, and then each object or array above it that has become empty.
    Remove(Vec<String>),
}

impl Edit {
    /// Returns the edit that sets `keys` to `wanted`, or `None` if the document has that value
    /// already.
    pub fn set_if_different(document: &Value, keys: Vec<String>, wanted: Value) -> Option<Self> {
        (value_at(document, &keys) != Some(&wanted)).then_some(Self::Set(keys, wanted))
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(keys, value) => write!(f, "set {} = {value}", dotted(keys)),
            Self::Append(keys, value) => write!(f, "add to {}: {value}", dotted(keys)),
            Self::Remove(keys) => write!(f, "remove {}", dotted(keys)),
        }
    }
}

/// Formats keys for a message, such as `projects."/home/me/app".mcpServers`.
pub(super) fn dotted(keys: &[String]) -> String {
    let show = |key: &String| {
        let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_bare { key.clone() } else { Value::from(key.as_str()).to_string() }
    };
    Vec::from_iter(keys.iter().map(show)).join(".")
}

/// Returns `keys` followed by `more`.
pub(super) fn extend_keys(keys: &[String], more: &[&str]) -> Vec<String> {
    keys.iter().cloned().chain(more.iter().map(|&key| key.into())).collect()
}

pub(super) fn value_at<'a>(document: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(document, |value, key| match value {
        Value::Array(elements) => elements.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}

/// Returns the error for a value whose type prevents an edit.
pub(super) fn wrong_type(keys: &[String], expected: &str) -> anyhow::Error {
    anyhow!("{} is not {expected}", dotted(keys))
}

impl Format {
    /// Parses a text that holds an object. An empty text counts as an empty object.
    pub fn parse(self, text: &str) -> Result<Value> {
        if self == Self::Toml { toml::parse(text) } else { json::parse(text, self) }
    }

    /// Returns the text with the edits applied.
    pub fn edit(self, text: &str, edits: &[Edit]) -> Result<String> {
        if self == Self::Toml { toml::edit(text, edits) } else { json::edit(text, self, edits) }
    }
}
