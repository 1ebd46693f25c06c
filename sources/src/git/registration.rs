//! Registers git sources, whose words are `git:REPOSITORY`, with `@REVISION` or `#REVISION`.

use std::{ffi::OsStr, sync::Arc};

use sandfs_core::{Error, ErrorKind, Result, os_str};

use super::{GitSource, is_url};
use crate::{
    Opener, SourceAddress,
    address::absolute_path,
    registry::{Addressing, Opened, SourceKind},
};

const DEFAULT_REVISION: &str = "HEAD";

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: GitSource::KIND,
    restore: |spec, opener| Ok(Arc::new(GitSource::restore(spec, opener)?)),
    addressing: Some(Addressing {
        noun: "repository",
        name_suffixes: &[".git"],
        has_revisions: true,
        parse,
        open,
    }),
    offer_credentials: Some(|environment, opener| {
        opener.keyring().insert(GitSource::KIND, environment);
    }),
};

/// Splits the text after `git:` into the repository and the revision.
///
/// The revision follows the first `#`. Without one, it follows the first `@` in the last part of
/// the path, since an earlier `@` belongs to a user name or a folder.
fn split_revision(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let last_part = text
        .iter()
        .rposition(|byte| std::path::is_separator((*byte).into()) || *byte == b':')
        .map_or(0, |at| at + 1);
    let at_sign = || Some(last_part + text[last_part..].iter().position(|&byte| byte == b'@')?);
    match text.iter().position(|&byte| byte == b'#').or_else(at_sign) {
        Some(sign) => (&text[..sign], Some(&text[sign + 1..])),
        None => (text, None),
    }
}

fn parse(word: &OsStr) -> Result<Option<SourceAddress>> {
    let word = word.as_encoded_bytes();
    let Some(rest) = word.strip_prefix(b"git:") else { return Ok(None) };
    // In `git://HOST/PATH`, the prefix is also the scheme of the URL.
    let (repository, revision) = split_revision(if rest.starts_with(b"//") { word } else { rest });
    if repository.is_empty() {
        let message = "name the repository, as in git:. or git:https://HOST/PATH@main";
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let location = match str::from_utf8(repository).is_ok_and(is_url) {
        true => os_str(repository).into_owned(),
        false => absolute_path(repository)?.into(),
    };
    let revision = revision.map_or(DEFAULT_REVISION.into(), String::from_utf8_lossy);
    Ok(Some(SourceAddress::new(GitSource::KIND, location).with_revision(revision)))
}

/// Opens the commit. It gets a `.git` only at the root of a workspace.
fn open(address: &SourceAddress, is_root: bool, opener: &Opener) -> Opened {
    let SourceAddress { location, revision, environment, .. } = address;
    let revision = revision.as_deref().unwrap_or(DEFAULT_REVISION);
    Ok(Arc::new(GitSource::open(location, revision, is_root, environment, opener)?))
}
