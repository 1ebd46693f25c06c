//! The parts of git's patch format that carry a file which is not text.

use std::io::Write;

use sha1::{Digest, Sha1};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The most bytes on one line.
const LINE: usize = 52;

/// The id that git gives a file's content, or none's. `git apply` checks it for a binary patch.
pub(super) fn blob_id(content: Option<&[u8]>) -> String {
    let hash = |bytes: &[u8]| {
        Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize()
    };
    content.map(hash).unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Appends a whole file, deflated and in base 85.
pub(super) fn literal(out: &mut Vec<u8>, content: &[u8]) {
    let _ = writeln!(out, "literal {}", content.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(content, 3).chunks(LINE) {
        // The letters stand for 1 to 52.
        out.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let value = u32::from_be_bytes(std::array::from_fn(|i| *group.get(i).unwrap_or(&0)));
            out.extend((0..5).rev().map(|power| DIGITS[(value / 85u32.pow(power) % 85) as usize]));
        }
        out.push(b'\n');
    }
    out.push(b'\n');
}
