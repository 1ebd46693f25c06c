//! Zip archives, as a table of their members.

use std::io::Cursor;

use zip::ZipArchive;

use crate::{
    Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
    table::Table,
};

pub(crate) struct Archive;

/// What a zip's directory says about one member.
pub(super) struct Member {
    pub name: String,
    pub size: u64,
    pub checksum: u32,
    pub is_encrypted: bool,
}

pub(super) type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// Opens a zip, and lists its files by name. Nothing is unpacked.
pub(super) fn open(bytes: &[u8]) -> Outcome<(Zip<'_>, Vec<Member>)> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(Problem::damaged)?;
    let mut members = Vec::new();
    for position in 0..zip.len() {
        let file = zip.by_index_raw(position).map_err(Problem::damaged)?;
        if !file.is_dir() {
            let name = file.name().map_err(Problem::damaged)?.into_owned();
            members.push(Member {
                name,
                size: file.size(),
                checksum: file.crc32(),
                is_encrypted: file.encrypted(),
            });
        }
    }
    members.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((zip, members))
}

impl Format for Archive {
    fn describe(&self) -> Description {
        let leaves_out = "the members' content, times and modes";
        Description { name: "zip", leaves_out, merges_by: None, is_generic: true }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.head.starts_with(b"PK\x03\x04") || sample.head.starts_with(b"PK\x05\x06")
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let (_, members) = open(bytes)?;
        let mut table = Table::default();
        table.names = ["name", "size", "checksum"].map(Into::into).into();
        table.key = vec![0];
        for (row, member) in (1..).zip(&members) {
            table.push_value(row, 0, &member.name);
            table.push_value(row, 1, &member.size.to_string());
            table.push_value(row, 2, &format!("{:08x}", member.checksum));
        }
        let mut document =
            Document::of(vec![Section::new("members", Identity::Name, Body::Table(table))]);
        if members.iter().any(|member| member.is_encrypted) {
            document
                .notes
                .push("its members are encrypted, so a checksum may not show a change".into());
        }
        Ok(document)
    }
}
