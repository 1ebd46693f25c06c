//! Between the workspace's names and errors and the library's, whose names must be UTF-8.

use std::{io, path::Path};

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath};

use crate::answer::invalid;

/// A byte that is not UTF-8 goes by the private character that lies so far above it.
const ESCAPE: u32 = 0x10_ff00;

fn escaped_byte(c: char) -> Option<u8> {
    u32::from(c)
        .checked_sub(ESCAPE)
        .and_then(|it| u8::try_from(it).ok())
        .filter(|it| !it.is_ascii())
}

pub(super) fn to_text(name: &[u8]) -> String {
    let escape = |byte: u8| char::from_u32(ESCAPE + u32::from(byte));
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().filter_map(escape)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escape));
    }
    text
}

pub(super) fn to_bytes(text: &str) -> Vec<u8> {
    let mut name = Vec::new();
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => name.push(byte),
            None => name.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    name
}

/// A script's path, in which `..` stops at the root.
pub(super) fn parse(path: &Path) -> Result<WorkspacePath> {
    WorkspacePath::new(to_bytes(&bashkit::normalize_path(path).to_string_lossy()))
}

pub(super) fn io_error(error: Error) -> bashkit::Error {
    use io::ErrorKind as Io;
    let (kind, text) = match error.kind() {
        ErrorKind::NotFound => (Io::NotFound, "No such file or directory".into()),
        ErrorKind::Exists => (Io::AlreadyExists, "File exists".into()),
        ErrorKind::NotDir => (Io::NotADirectory, "Not a directory".into()),
        ErrorKind::IsDir => (Io::IsADirectory, "Is a directory".into()),
        ErrorKind::NotEmpty => (Io::DirectoryNotEmpty, "Directory not empty".into()),
        // The library puts its own words in the place of a kind that it knows.
        _ => (Io::Other, error.problem()),
    };
    io::Error::new(kind, text).into()
}

/// For a command of ours that failed on the file `name`.
pub(super) fn failed(name: &str) -> impl FnOnce(bashkit::Error) -> Error {
    move |cause| invalid(format!("{name}: {}", cause.to_string().trim_start_matches("io error: ")))
}

#[test]
fn every_name_comes_back_from_its_text() {
    for name in [&b"plain"[..], b"caf\xe9", "\u{e9}\u{10ffe9}".as_bytes(), b"\xf4\x8f\xbf"] {
        assert_eq!(to_bytes(&to_text(name)), name);
    }
    assert_eq!(to_text("n\u{e9}e".as_bytes()), "n\u{e9}e");
}
