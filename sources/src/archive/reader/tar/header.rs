//! Recognises a tar header, and reads its numbers.

use std::ops::Range;

use tar::Header;

/// Headers have this size, and content is padded to a multiple of it.
pub(in crate::archive::reader) const BLOCK: u64 = 512;
const CHECKSUM: Range<usize> = 148..156;
const MAGIC: Range<usize> = 257..262;

pub(super) type Block = [u8; BLOCK as usize];

/// Returns the header at the start of `bytes`, if its checksum is right.
pub(super) fn parse(bytes: &[u8]) -> Option<&Header> {
    let block = bytes.get(..BLOCK as usize)?;
    let sum = |value: fn(u8) -> i64| {
        let outside = block[..CHECKSUM.start].iter().chain(&block[CHECKSUM.end..]);
        outside.map(|&byte| value(byte)).sum::<i64>() + CHECKSUM.len() as i64 * i64::from(b' ')
    };
    let stored = number(&block[CHECKSUM])?;
    // Some old programs summed signed bytes.
    let is_valid = stored == sum(i64::from) || stored == sum(|byte| byte.cast_signed().into());
    is_valid.then(|| Header::from_byte_slice(block))
}

pub(in crate::archive::reader) fn starts_with_header(bytes: &[u8]) -> bool {
    parse(bytes).is_some()
}

/// Returns whether bytes that start with no valid header look like an empty or a damaged tar.
pub(in crate::archive::reader) fn resembles_tar(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0; BLOCK as usize]) || bytes.get(MAGIC) == Some(b"ustar")
}

pub(super) fn until_nul(field: &[u8]) -> &[u8] {
    field.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Reads a numeric field, which is octal text, or two's complement if its first bit is set.
/// A blank field is 0.
pub(super) fn number(field: &[u8]) -> Option<i64> {
    let (&first, rest) = field.split_first()?;
    if first & 0x80 != 0 {
        // The shifts replace the marker bit with the sign.
        let top = i64::from((first << 1).cast_signed() >> 1);
        return rest.iter().try_fold(top, |sum, &it| sum.checked_mul(256)?.checked_add(it.into()));
    }
    match str::from_utf8(until_nul(field)).ok()?.trim() {
        "" => Some(0),
        digits => i64::from_str_radix(digits, 8).ok(),
    }
}

pub(super) fn unsigned<T: TryFrom<i64>>(field: &[u8]) -> Option<T> {
    number(field)?.try_into().ok()
}
