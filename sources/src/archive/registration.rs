//! Registers archive sources, whose words are `archive:PATH`.

use std::{ffi::OsStr, sync::Arc};

use sandfs_core::{Error, ErrorKind, Result};

use super::ArchiveSource;
use crate::{
    SourceAddress,
    address::absolute_path,
    registry::{Addressing, SourceKind},
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: ArchiveSource::KIND,
    restore: |spec, opener| Ok(Arc::new(ArchiveSource::restore(spec, opener)?)),
    addressing: Some(Addressing {
        noun: "archive",
        name_suffixes: &[".gz", ".zst", ".tgz", ".tzst", ".tar", ".zip", ".whl"],
        has_revisions: false,
        parse,
        open: |address, _, opener| Ok(Arc::new(ArchiveSource::open(&address.location, opener)?)),
    }),
    offer_credentials: None,
};

fn parse(word: &OsStr) -> Result<Option<SourceAddress>> {
    let Some(path) = word.as_encoded_bytes().strip_prefix(b"archive:") else { return Ok(None) };
    if path.is_empty() || str::from_utf8(path).is_ok_and(|it| it.contains("://")) {
        let message = "name a file of this machine, as in archive:./data.tar.gz";
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    Ok(Some(SourceAddress::new(ArchiveSource::KIND, absolute_path(path)?)))
}
