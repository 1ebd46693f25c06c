//! A checksummed frame: length, CRC-32, payload. Records, catalogs and tables are all framed.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

pub(super) const HEADER: usize = 8;

/// Computes a checksum that also covers the address, so that bytes in the wrong place fail it.
pub(super) fn checksum(address: u64, bytes: &[u8]) -> u32 {
    let mut hasher = seeded(address);
    hasher.update(bytes);
    hasher.finalize()
}

/// Returns a hasher for the [`checksum`] of bytes at `address`.
pub(super) fn seeded(address: u64) -> crc32fast::Hasher {
    crc32fast::Hasher::new_with_initial(!(address ^ (address >> 32)) as u32)
}

/// Encodes `value` as a frame that is valid at `address`.
pub(super) fn encode(address: u64, value: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = encode_onto(vec![0; HEADER], value)?;
    let len = u32::try_from(frame.len() - HEADER).map_err(|_| ErrorKind::TooLarge)?;
    let crc = checksum(address, &frame[HEADER..]);
    frame[..4].copy_from_slice(&len.to_le_bytes());
    frame[4..HEADER].copy_from_slice(&crc.to_le_bytes());
    Ok(frame)
}

/// Returns the length of the whole frame that starts with `bytes`.
pub(super) fn len(bytes: &[u8]) -> Option<u64> {
    Some(u64::from(u32::from_le_bytes(*bytes.first_chunk()?)) + HEADER as u64)
}

fn payload(address: u64, bytes: &[u8]) -> Option<&[u8]> {
    let payload = bytes.get(HEADER..usize::try_from(len(bytes)?).ok()?)?;
    (bytes[4..HEADER] == checksum(address, payload).to_le_bytes()).then_some(payload)
}

/// Returns what follows the frame at the start of `bytes`.
pub(super) fn skip(bytes: &[u8]) -> &[u8] {
    len(bytes).and_then(|len| bytes.get(usize::try_from(len).ok()?..)).unwrap_or_default()
}

/// Decodes the frame at the start of `bytes`, if it is intact.
pub(super) fn open<'a, T: Deserialize<'a>>(address: u64, bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(payload(address, bytes)?).ok()
}

pub(crate) fn encode_onto(mut buffer: Vec<u8>, value: &impl Serialize) -> Result<Vec<u8>> {
    buffer.reserve(256);
    postcard::to_extend(value, buffer)
        .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot encode: {cause}")))
}

/// Decodes the consecutive values in a record's body.
pub(crate) fn decode_all<'a, T: Deserialize<'a>>(
    mut body: &'a [u8],
) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        let next = Some(std::mem::take(&mut body)).filter(|bytes| !bytes.is_empty())?;
        let (value, rest) = match postcard::take_from_bytes(next) {
            Ok(decoded) => decoded,
            Err(cause) => {
                return Some(Err(Error::damaged(format!("a record cannot be decoded: {cause}"))));
            }
        };
        body = rest;
        Some(Ok(value))
    })
}

/// Encodes values into bodies of about 64 KiB.
pub(crate) fn batches(
    values: impl Iterator<Item = impl Serialize>,
) -> impl Iterator<Item = Result<Vec<u8>>> {
    let mut values = values.fuse();
    std::iter::from_fn(move || {
        let mut body = Vec::new();
        while body.len() < 64 << 10
            && let Some(value) = values.next()
        {
            body = match encode_onto(body, &value) {
                Ok(body) => body,
                Err(error) => return Some(Err(error)),
            };
        }
        (!body.is_empty()).then_some(Ok(body))
    })
}
