//! How requests name a source.

use std::{ffi::OsString, fmt};

use sandfs_core::{SourceSpec, WorkspacePath};
use sandfs_sources::{Environment, FolderSource, SourceAddress};
use serde::{Deserialize, Serialize};

/// A source as a user names it. Any kind of source converts to this from its [`SourceAddress`].
#[derive(Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's text describes its fields")]
pub enum SourceName {
    /// A folder or a file of this machine, by its absolute path. A folder in a git work tree is
    /// mapped frozen, unless [`Self::following`] is used.
    Folder(OsString),
    /// Any source, in the form in which it is saved, or an encoded [`SourceAddress`].
    Saved(SourceSpec),
    /// A commit of the repository at an absolute path or a URL.
    Git { repository: OsString, revision: String, environment: Environment },
    /// A prefix of a bucket.
    Bucket { url: String, environment: Environment },
    /// A zip or tar file, by its absolute path.
    Archive(OsString),
}

impl SourceName {
    /// Returns the same source. If it is a folder, its files then follow the folder even in a git
    /// work tree.
    pub fn following(self) -> Self {
        match self {
            Self::Folder(path) => Self::Saved(FolderSource::spec_of(path.as_ref())),
            other => other,
        }
    }

    /// Returns the address to open, unless this is a folder or a source that was opened before.
    pub(crate) fn address(&self) -> Option<SourceAddress> {
        match self {
            Self::Folder(_) => None,
            Self::Saved(spec) => SourceAddress::from_spec(spec),
            Self::Git { repository, revision, environment } => {
                let address = SourceAddress::new("git", repository).with_revision(revision);
                Some(address.with_environment(environment.clone()))
            }
            Self::Bucket { url, environment } => {
                Some(SourceAddress::new("bucket", url).with_environment(environment.clone()))
            }
            Self::Archive(path) => Some(SourceAddress::new("archive", path)),
        }
    }
}

/// The bytes of an encoded address hold credentials, so it is shown decoded, which hides them.
impl fmt::Debug for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => f.debug_tuple("Folder").field(path).finish(),
            Self::Saved(spec) if self.address().is_none() => {
                f.debug_tuple("Saved").field(spec).finish()
            }
            _ => f.debug_tuple("Address").field(&self.address()).finish(),
        }
    }
}

impl From<SourceAddress> for SourceName {
    fn from(address: SourceAddress) -> Self {
        Self::Saved(address.to_spec())
    }
}

/// A path in a workspace, and the source to map there.
pub type SourceAt = (WorkspacePath, SourceName);
