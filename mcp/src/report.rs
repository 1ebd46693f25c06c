//! The words and the JSON that the tools and the command have in common.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandfs_core::{WorkspacePath, quote};
use serde_json::Value;

/// Such as `1.5 KiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
    format!("{:.*} {unit}", power.min(1), bytes as f64 / (1u64 << (10 * power)) as f64)
}

/// Such as `1 file` or `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A path as plain output gives it.
pub fn relative(path: &WorkspacePath) -> String {
    if path.is_root() { ".".into() } else { quote(path.relative()).into_owned() }
}

/// Sets `key` to a path, and where that is not UTF-8 also `key_base64`.
pub fn set_path(object: &mut Value, key: &str, path: &[u8]) {
    object[key] = String::from_utf8_lossy(path).into();
    if str::from_utf8(path).is_err() {
        object[format!("{key}_base64")] = BASE64_STANDARD.encode(path).into();
    }
}

#[test]
fn sizes_take_the_largest_unit_that_fits() {
    assert_eq!([0, 1023, 1536, u64::MAX].map(size), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
}
