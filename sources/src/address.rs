//! Sources as users name them, such as `git:.@main`, `s3://data/raw` or `archive:data.zip`.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use sandfs_core::{Error, ErrorKind, Result, SourceSpec, os_str};
use serde::{Deserialize, Serialize};

use crate::{Environment, RemoteSource, registry};

/// A source as a user names it, before [`Opener::open_address`](crate::Opener::open_address)
/// opens it.
///
/// Unlike a [`SourceSpec`], an address holds credentials and may name a branch that moves. It is
/// therefore never saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceAddress {
    /// The kind of source: `git`, `bucket`, `archive` or `remote`.
    pub kind: String,
    /// An absolute host path or a URL.
    pub location: OsString,
    /// The branch, tag or commit of a git source. `None` means `HEAD`.
    pub revision: Option<String>,
    /// The variables that hold the user's credentials and settings.
    pub environment: Environment,
}

impl SourceAddress {
    /// The [`SourceSpec::kind`] that is reserved for [`Self::to_spec`].
    pub(crate) const SPEC_KIND: &str = "address";

    /// Creates an address that has no revision, and this process's environment.
    pub fn new(kind: &str, location: impl Into<OsString>) -> Self {
        Self {
            kind: kind.into(),
            location: location.into(),
            revision: None,
            environment: Environment::current(),
        }
    }

    /// Sets the revision.
    pub fn with_revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Replaces the environment.
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Parses a command-line word, without touching a file. Relative paths are made absolute.
    ///
    /// Returns `None` for a word that may be a folder or a workspace's name. A malformed address
    /// and an unknown URL scheme fail with [`ErrorKind::Invalid`].
    pub fn parse(word: &OsStr) -> Result<Option<Self>> {
        for (_, addressing) in registry::addressable() {
            if let Some(address) = (addressing.parse)(word)? {
                return Ok(Some(address));
            }
        }
        if let Some((scheme, _)) = word.to_string_lossy().split_once("://")
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            let message = format!(
                "{scheme}:// is no source; write git:URL for a repository, and s3://, gs:// or \
                 az:// for a bucket"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(None)
    }

    /// Returns the last part of the location, without suffixes such as `.git` or `.tar.gz`.
    ///
    /// It suggests a name for a workspace, but may be empty or hold characters that no name can.
    pub fn name_hint(&self) -> String {
        let location = self.location.to_string_lossy();
        let mut stem = location.trim_end_matches('/');
        for suffix in registry::addressing(&self.kind).map_or(&[][..], |it| it.name_suffixes) {
            stem = stem.strip_suffix(suffix).unwrap_or(stem);
        }
        if self.kind == RemoteSource::KIND {
            return stem.rsplit('#').next().unwrap_or(stem).into();
        }
        stem.trim_end_matches('/').rsplit(['/', '\\', ':', '@']).next().unwrap_or(stem).into()
    }

    /// Wraps the address in a spec of a reserved kind, so that it can be sent in place of one.
    ///
    /// The spec holds the environment, and its `Debug` form does not hide that. Never save or log
    /// it. An [`Opener`](crate::Opener) refuses to restore it.
    pub fn to_spec(&self) -> SourceSpec {
        // Serializing strings and bytes into memory cannot fail.
        let data = postcard::to_stdvec(self).unwrap_or_default();
        SourceSpec { kind: Self::SPEC_KIND.into(), data: data.into() }
    }

    /// Unwraps the result of [`Self::to_spec`]. Returns `None` for any other spec.
    pub fn from_spec(spec: &SourceSpec) -> Option<Self> {
        if spec.kind != Self::SPEC_KIND {
            return None;
        }
        postcard::from_bytes(&spec.data).ok()
    }
}

/// Makes the path in a word absolute. It also expands a leading `~`, because no shell does that
/// in the middle of a word.
pub(crate) fn absolute_path(bytes: &[u8]) -> Result<PathBuf> {
    let mut path = PathBuf::from(&os_str(bytes));
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        path = home.join(rest);
    }
    std::path::absolute(path).map_err(|cause| Error::new(ErrorKind::Io, cause.to_string()))
}
