//! Implements bashkit's file system by sending requests to the host.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use bashkit::{DirEntry, FileSystem, FileSystemExt, FileType, Metadata, Result};
use bytes::Bytes;
use sandfs_core::{Attr, Error, ErrorKind, Kind, SetAttr, SetTime, Timestamp};

use super::Client;
use crate::shell::{
    commands::{reason, refusal},
    escape::{escape, unescape},
    protocol::{Change, LastSymlink},
};

pub(in crate::shell) struct InterpreterFs {
    pub client: Arc<Client>,
    pub content: Content,
    /// Files that exist only for this interpreter.
    pub substitutions: HashMap<String, Bytes>,
    /// Whether to end the script when it examines a directory through a symlink, as `cd` does. From
    /// such a directory, a redirection to `../file` would write to the wrong place.
    pub refuses_linked_dirs: bool,
}

/// The form in which the interpreter gets the content of files.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Content {
    Escaped,
    Raw,
}

fn text(path: &Path) -> String {
    bashkit::normalize_path(path).to_string_lossy().into_owned()
}

fn io_error(error: Error) -> bashkit::Error {
    let kind = match error.kind() {
        ErrorKind::NotFound => io::ErrorKind::NotFound,
        ErrorKind::Exists => io::ErrorKind::AlreadyExists,
        ErrorKind::NotDir => io::ErrorKind::NotADirectory,
        ErrorKind::IsDir => io::ErrorKind::IsADirectory,
        ErrorKind::NotEmpty => io::ErrorKind::DirectoryNotEmpty,
        // The interpreter replaces the message of a kind that it knows with its own.
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, reason(&error)).into()
}

fn metadata(attr: Attr) -> Metadata {
    let file_type = match attr.kind {
        Kind::File => FileType::File,
        Kind::Dir => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        _ => FileType::Fifo,
    };
    let time = |time: Timestamp| UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64);
    Metadata {
        file_type,
        size: attr.size,
        mode: attr.mode,
        modified: time(attr.mtime),
        created: time(attr.ctime),
    }
}

impl InterpreterFs {
    fn change(&self, change: Change) -> Result<()> {
        self.client.change(change).map_err(io_error)
    }

    fn refuse_if_linked_dir(&self, path: String) {
        let is_dir = self
            .client
            .stat(path.clone(), LastSymlink::Follow)
            .is_ok_and(|it| it.kind == Kind::Dir);
        if is_dir && self.client.resolve(path.clone()).is_ok_and(|resolved| resolved != path) {
            let reason =
                format!("a redirection with .. is not supported beside the symlink {path}");
            self.client.abort(refusal(reason + "; cd to its realpath"));
        }
    }

    fn write(&self, path: &Path, content: &[u8], append: bool) -> Result<()> {
        let bytes = match self.content {
            Content::Escaped if append => {
                return self.client.append_escaped(text(path), content).map_err(io_error);
            }
            Content::Escaped => unescape(content).into_owned().into(),
            Content::Raw => Bytes::copy_from_slice(content),
        };
        self.change(Change::Write { path: text(path), bytes, append })
    }
}

#[async_trait]
impl FileSystemExt for InterpreterFs {}

#[async_trait]
impl FileSystem for InterpreterFs {
    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = match self.substitutions.get(&text(path)) {
            Some(bytes) => bytes.clone(),
            None => self.client.read(text(path)).map_err(io_error)?,
        };
        Ok(match self.content {
            Content::Escaped => escape(&bytes).into_owned().into_bytes(),
            Content::Raw => bytes.into(),
        })
    }

    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.write(path, content, false)
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.write(path, content, true)
    }

    async fn mkdir(&self, path: &Path, parents: bool) -> Result<()> {
        self.change(Change::Mkdir { path: text(path), parents })
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        self.change(Change::Remove { path: text(path), recursive })
    }

    /// Does not follow a final symlink, because the interpreter does that itself.
    async fn stat(&self, path: &Path) -> Result<Metadata> {
        if let Some(bytes) = self.substitutions.get(&text(path)) {
            return Ok(Metadata { size: bytes.len() as u64, ..Metadata::default() });
        }
        if self.refuses_linked_dirs {
            self.refuse_if_linked_dir(text(path));
        }
        self.client.stat(text(path), LastSymlink::Keep).map(metadata).map_err(io_error)
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entries = self.client.list(text(path)).map_err(io_error)?.into_iter();
        Ok(entries.map(|(name, attr)| DirEntry { name, metadata: metadata(attr) }).collect())
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.substitutions.contains_key(&text(path))
            || self.client.stat(text(path), LastSymlink::Follow).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.change(Change::Rename { from: text(from), to: text(to) })
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        self.change(Change::Copy { from: text(from), to: text(to) })
    }

    async fn symlink(&self, target: &Path, path: &Path) -> Result<()> {
        self.change(Change::Symlink { target: target.to_string_lossy().into(), path: text(path) })
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        self.client.read_link(text(path)).map(PathBuf::from).map_err(io_error)
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        let set = SetAttr { mode: Some(mode), ..SetAttr::default() };
        self.change(Change::SetAttr { path: text(path), set })
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let time = Timestamp::new(since.as_secs() as i64, since.subsec_nanos());
        let set = SetAttr { mtime: Some(SetTime::To(time)), ..SetAttr::default() };
        self.change(Change::SetAttr { path: text(path), set })
    }
}
