//! Formatting and JSON helpers that the tools and the `sandfs` command share.

use std::io::{self, BufRead, Read, Seek, Write};

use base64::{Engine, prelude::BASE64_STANDARD, write::EncoderWriter};
use sandfs_core::{Change, FileStat, WorkspacePath, quote};
use serde_json::{Value, json};

/// Formats a number of bytes, such as `1.5 KiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
    format!("{:.*} {unit}", power.min(1), bytes as f64 / (1u64 << (10 * power)) as f64)
}

/// Formats a number with its noun, such as `1 file` or `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a path for text output: relative to the root, and quoted if necessary.
pub fn relative(path: &WorkspacePath) -> String {
    if path.is_root() { ".".into() } else { quote(path.relative()).into_owned() }
}

/// Sets `key` to a path. If the path is not UTF-8, it also sets `KEY_base64` to the exact bytes.
pub fn set_path(object: &mut Value, key: &str, path: &[u8]) {
    object[key] = String::from_utf8_lossy(path).into();
    if str::from_utf8(path).is_err() {
        object[format!("{key}_base64")] = BASE64_STANDARD.encode(path).into();
    }
}

/// Sets a key of a JSON object to a path, in the way of one interface.
#[doc(hidden)]
pub type SetPath<'a> = &'a dyn Fn(&mut Value, &str, &WorkspacePath);

/// Returns the JSON form of a change, which the tools and the command share.
#[doc(hidden)]
pub fn change(change: &Change, set_path: SetPath<'_>) -> Value {
    let mut object = json!({ "kind": change.kind.name() });
    set_path(&mut object, "path", &change.path);
    object["type"] = change.file_type.name().into();
    if let Some(from) = &change.renamed_from {
        set_path(&mut object, "renamed_from", from);
    }
    object
}

/// Returns the JSON form of a change with its line counts.
#[doc(hidden)]
pub fn file_stat(file: &FileStat, set_path: SetPath<'_>) -> Value {
    let mut object = change(&file.change, set_path);
    object["added"] = file.added.into();
    object["removed"] = file.removed.into();
    object["binary"] = file.sizes.is_some().into();
    object
}

/// Reads about 64 KiB from a stream, without splitting a UTF-8 character. Returns `None` at the end
/// of the stream.
pub fn read_whole_chars(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    from.by_ref().take(64 << 10).read_to_end(&mut bytes)?;
    // A character has up to three continuation bytes.
    for _ in 0..3 {
        let Some(&byte @ 0x80..0xc0) = from.fill_buf()?.first() else { break };
        bytes.push(byte);
        from.consume(1);
    }
    Ok(if bytes.is_empty() { None } else { Some(bytes) })
}

/// Writes the JSON fields of [`set_path`], each after `separator`, for bytes of any length.
pub fn write_bytes_fields(
    out: &mut impl Write,
    separator: &str,
    key: &str,
    bytes: &mut (impl BufRead + Seek),
) -> io::Result<()> {
    let mut is_utf8 = true;
    write!(out, "{separator}\"{key}\": \"")?;
    while let Some(part) = read_whole_chars(bytes)? {
        is_utf8 &= str::from_utf8(&part).is_ok();
        let quoted = serde_json::to_vec(&String::from_utf8_lossy(&part))?;
        out.write_all(&quoted[1..quoted.len() - 1])?;
    }
    if !is_utf8 {
        write!(out, "\"{separator}\"{key}_base64\": \"")?;
        bytes.rewind()?;
        let mut encoder = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
        io::copy(bytes, &mut encoder)?;
        encoder.finish()?;
    }
    write!(out, "\"")
}

#[test]
fn sizes_take_the_largest_unit_that_fits() {
    assert_eq!([0, 1023, 1536, u64::MAX].map(size), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
}
