//! Keeps AppleDouble files out of the listings that macOS gets.
//!
//! NFSv3 has no extended attributes, so macOS stores those of `NAME` in the file `._NAME`. Programs
//! take that for an ordinary file: git, for one, reads `._pack-….idx` as a damaged index. The
//! client finds, renames and removes it by name, so it need not be listed. A `._NAME` with no
//! `NAME` beside it is listed, so that a directory which looks empty is empty.

use sandfs_core::{DirEntry, ErrorKind, Ino, Kind, Name};

use super::{Failure, Request};

impl Request<'_> {
    /// Returns whether an entry of this directory holds the extended attributes of another entry,
    /// and the client treats it as such.
    pub async fn is_apple_double(&self, entry: &DirEntry) -> Result<bool, Failure> {
        if !self.encoder.codec.route.is_macos || entry.attr.kind != Kind::File {
            return Ok(false);
        }
        let Some(other) = entry.name.as_bytes().strip_prefix(b"._") else { return Ok(false) };
        // The root of a mount keeps its own attributes in `._.`.
        if other == b"." {
            return Ok(self.ino == Ino::ROOT);
        }
        let Ok(other) = Name::new(other) else { return Ok(false) };
        match self.nodes.lookup(self.ino, &other).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
