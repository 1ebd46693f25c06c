//! The worker's connection to its host.

use std::io::{Read, Write};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Attr, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

use crate::shell::{
    MAX_FILE, ScriptOutput,
    escape::{split_off_partial_character, unescape},
    file_too_large,
    protocol::{self, Change, LastSymlink, Request, SavedState, WorkspaceCommand},
};

/// Sends requests to the host. Each method blocks until the host has replied. Paths are absolute
/// and escaped.
pub(in crate::shell) struct Client(Mutex<Connection>);

struct Connection {
    replies: Box<dyn Read + Send>,
    requests: Box<dyn Write + Send>,
    /// The incomplete character at the end of the last append, and the path that it belongs to.
    partial_append: Option<(String, Vec<u8>)>,
}

fn connection_lost(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("the script has ended: {cause}"))
}

impl Client {
    pub(super) fn new(
        replies: impl Read + Send + 'static,
        requests: impl Write + Send + 'static,
    ) -> Self {
        let replies = Box::new(replies);
        let requests = Box::new(requests);
        Self(Mutex::new(Connection { replies, requests, partial_append: None }))
    }

    fn request<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let mut connection = self.0.lock();
        protocol::send(&mut connection.requests, &request).map_err(connection_lost)?;
        protocol::receive(&mut connection.replies).map_err(connection_lost)?
    }

    pub(super) fn finish(&self, result: Result<(ScriptOutput, Option<SavedState>)>) {
        let result = result.and_then(|finished| self.append_partial().map(|()| finished));
        let _ = protocol::send(&mut self.0.lock().requests, &Request::Finish(result));
    }

    /// Ends the script with nothing changed. The host replies to no further request.
    pub fn abort(&self, error: Error) {
        self.finish(Err(error));
    }

    pub fn stat(&self, path: String, last: LastSymlink) -> Result<Attr> {
        self.request(Request::Stat { path, last })
    }

    pub fn list(&self, path: String) -> Result<Vec<(String, Attr)>> {
        self.request(Request::List { path })
    }

    pub fn read(&self, path: String) -> Result<Bytes> {
        self.request(Request::Read { path })
    }

    pub fn read_link(&self, path: String) -> Result<String> {
        self.request(Request::ReadLink { path })
    }

    pub fn resolve(&self, path: String) -> Result<String> {
        self.request(Request::Resolve { path })
    }

    pub fn run(&self, command: WorkspaceCommand) -> Result<Bytes> {
        self.request(Request::Workspace(command))
    }

    pub fn change(&self, change: Change) -> Result<()> {
        if let Change::Write { path, bytes, .. } = &change
            && bytes.len() as u64 > MAX_FILE
        {
            let error = file_too_large(path);
            self.abort(error.clone());
            return Err(error);
        }
        self.request(Request::Change(change))
    }

    /// Appends escaped text to a file. The interpreter writes a redirection in chunks that can
    /// split an escape, so an incomplete character is held back for the next chunk.
    pub(super) fn append_escaped(&self, path: String, chunk: &[u8]) -> Result<()> {
        let partial = self.0.lock().partial_append.take_if(|(other, _)| *other == path);
        self.append_partial()?;
        let mut text = partial.map(|(_, start)| start).unwrap_or_default();
        text.extend_from_slice(chunk);
        let partial = split_off_partial_character(&mut text);
        if !partial.is_empty() {
            self.0.lock().partial_append = Some((path.clone(), partial));
        }
        self.change(Change::Write {
            path,
            bytes: unescape(&text).into_owned().into(),
            append: true,
        })
    }

    /// Writes out an incomplete character that no later chunk completed.
    fn append_partial(&self) -> Result<()> {
        let Some((path, bytes)) = self.0.lock().partial_append.take() else { return Ok(()) };
        self.change(Change::Write { path, bytes: bytes.into(), append: true })
    }
}
