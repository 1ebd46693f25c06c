//! The records of pax extended headers.

use std::{collections::HashMap, io};

use sandfs_core::{Timestamp, is_all_zero};

use crate::archive::reader::damaged;

/// The keys that are kept. Others, such as extended attributes, are ignored.
const KEYS: [&str; 14] = [
    "path",
    "linkpath",
    "size",
    "mtime",
    "uid",
    "gid",
    "uname",
    "gname",
    "GNU.sparse.name",
    "GNU.sparse.size",
    "GNU.sparse.realsize",
    "GNU.sparse.major",
    "GNU.sparse.minor",
    "GNU.sparse.map",
];

/// The records of any number of headers. A later record replaces an earlier one with its key.
#[derive(Default)]
pub(super) struct Records {
    values: HashMap<&'static str, Vec<u8>>,
    /// The offsets and lengths of sparse format 0.0, which repeats their keys.
    pub sparse_numbers: Vec<u64>,
}

impl Records {
    /// Adds the records of one header.
    pub fn add(&mut self, mut data: &[u8]) -> io::Result<()> {
        let malformed = || damaged("an extended header is malformed");
        while !is_all_zero(data) {
            let (key, value) = take_record(&mut data).ok_or_else(malformed)?;
            if key == b"GNU.sparse.offset" || key == b"GNU.sparse.numbytes" {
                self.sparse_numbers.push(decimal(value).ok_or_else(malformed)?);
            } else if let Some(key) = KEYS.iter().find(|it| it.as_bytes() == key) {
                self.values.insert(key, value.to_vec());
            }
        }
        Ok(())
    }

    /// Takes the values of global headers for the keys that these records lack.
    pub fn inherit(&mut self, global: &Self) {
        for (key, value) in &global.values {
            self.values.entry(key).or_insert_with(|| value.clone());
        }
    }

    /// Returns the value of `key`, even an empty one.
    pub fn raw(&self, key: &str) -> Option<&[u8]> {
        self.values.get(key).map(Vec::as_slice)
    }

    /// Returns the value of `key`, unless it is empty. An empty value only cancels a global one.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.raw(key).filter(|value| !value.is_empty())
    }

    /// Returns the value of `key` as a number, and fails if it is something else.
    pub fn number(&self, key: &str) -> io::Result<Option<u64>> {
        let invalid = || damaged(format!("the {key} in an extended header is not a number"));
        self.get(key).map(|value| decimal(value).ok_or_else(invalid)).transpose()
    }

    pub fn mtime(&self) -> Option<Timestamp> {
        let text = str::from_utf8(self.get("mtime")?).ok()?;
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        let whole = Timestamp::new(seconds.parse().ok()?, 0);
        let nanos: i64 = format!("{fraction:0<9.9}").parse().unwrap_or(0);
        let signed_nanos = if text.starts_with('-') { -nanos } else { nanos };
        Some(Timestamp(whole.0.saturating_add(signed_nanos)))
    }
}

pub(super) fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Splits off `LENGTH KEY=VALUE\n`. The length counts the whole record, and the value may hold
/// any bytes, newlines too.
fn take_record<'a>(data: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = data.iter().position(|&byte| byte == b' ')?;
    let len = usize::try_from(decimal(&data[..space])?).ok()?;
    let record = data.split_off(..len)?.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = record.iter().position(|&byte| byte == b'=')?;
    Some((&record[..equals], &record[equals + 1..]))
}
