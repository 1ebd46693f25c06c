//! The table of the page's calls, and the arguments that several of them share.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sandfs_core::{Error, ErrorKind, Result, WorkspacePath};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Review, comments, conflicts, highlight, landing, timeline, views};

/// A path as the page names it: its bytes in base64, since they need not be text.
#[derive(Clone)]
pub(super) struct Key(pub WorkspacePath);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(String::deserialize(from)?);
        let path = WorkspacePath::new(bytes.map_err(serde::de::Error::custom)?);
        path.map(Self).map_err(serde::de::Error::custom)
    }
}

pub(super) fn key(path: &WorkspacePath) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(path.relative())
}

/// Returns a path as the page shows it.
pub(super) fn shown(path: &WorkspacePath) -> String {
    match str::from_utf8(path.relative()) {
        Ok(text) => text.into(),
        Err(_) => path.relative().escape_ascii().to_string(),
    }
}

/// The argument of a call about one workspace.
#[derive(Deserialize)]
pub(super) struct About {
    pub workspace: u64,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|cause| Error::new(ErrorKind::Invalid, format!("wrong arguments: {cause}")))
}

/// Carries out the call `name`, whose arguments are the JSON in `body`.
pub(super) async fn call(review: &Review, name: &str, body: &[u8]) -> Result<Value> {
    let done = |()| json!({});
    match name {
        // These only read.
        "poll" => views::poll(review).await,
        "survey" => views::survey(review, parse(body)?).await,
        "compare" => views::compare(review).await,
        "files" => views::files(review, parse(body)?).await,
        "file" => views::file(review, parse(body)?).await,
        "timeline" => timeline::list(review, parse(body)?).await,
        "highlight" => highlight::highlight(parse(body)?).await,
        "conflict" => conflicts::describe(review, parse(body)?).await,
        "landing" => landing::describe(review).await,
        // These change a workspace.
        "comment" => comments::change(review, parse(body)?).await,
        "resolve" => conflicts::resolve(review, parse(body)?).await.map(done),
        "restore" => timeline::restore(review, parse(body)?).await,
        "preview" => landing::preview(review, parse(body)?).await,
        "discard" => landing::discard(review).await,
        // These change the source.
        "apply" => landing::apply(review, parse(body)?).await,
        "undo" => landing::undo(review, parse(body)?).await,
        _ => Err(Error::new(ErrorKind::NotFound, "there is no such call")),
    }
}
