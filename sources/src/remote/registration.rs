//! Registers published workspaces as sources, whose words are `remote:PLACE#NAME`.

use std::{ffi::OsStr, io, sync::Arc};

use sandfs_core::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

use super::{RemoteRef, RemoteSource};
use crate::{
    Opener, SourceAddress,
    registry::{Addressing, Opened, SourceKind},
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: RemoteSource::KIND,
    restore: |spec, opener| Ok(Arc::new(RemoteSource::restore(spec, opener)?)),
    addressing: Some(Addressing {
        noun: "remote",
        name_suffixes: &[],
        has_revisions: true,
        parse,
        open,
    }),
    offer_credentials: None,
};

/// The address has the reference without its commit as its location, and the commit as its
/// revision.
fn parse(word: &OsStr) -> Result<Option<SourceAddress>> {
    if !RemoteRef::is_remote(word.as_encoded_bytes()) {
        return Ok(None);
    }
    let not_text = || Error::new(ErrorKind::Invalid, "the path of a remote must be valid UTF-8");
    let reference = RemoteRef::parse(word.to_str().ok_or_else(not_text)?)?;
    let mut address = SourceAddress::new(RemoteSource::KIND, reference.latest().to_string());
    address.revision = reference.commit();
    Ok(Some(address))
}

fn open(address: &SourceAddress, _is_root: bool, opener: &Opener) -> Opened {
    let mut text = address.location.to_string_lossy().into_owned();
    text.extend(address.revision.iter().map(|commit| format!("@{commit}")));
    let open = async {
        let reference = RemoteRef::parse(&text)?;
        let source = RemoteSource::open(&reference, &address.environment, opener).await?;
        source.check_outside_sources().map(|()| source)
    };
    let source = Handle::current().block_on(open).map_err(|error| {
        let kind = match error.kind() {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::Denied => io::ErrorKind::PermissionDenied,
            ErrorKind::Invalid => io::ErrorKind::InvalidInput,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    })?;
    Ok(Arc::new(source))
}
