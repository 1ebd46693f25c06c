//! References to published workspaces, as users write them.

use std::fmt;

use sandfs_core::{Error, ErrorKind, Result, check_workspace_name, quote};
use serde::{Deserialize, Serialize};

use super::format::Hash;
use crate::{BucketSource, address::absolute_path};

const PREFIX: &str = "remote:";

/// A published workspace, written `remote:PLACE#NAME`. With `@COMMIT` at its end it is *exact*, and
/// keeps its meaning when the name is published again.
///
/// ```
/// use sandfs_sources::RemoteRef;
///
/// let reference = RemoteRef::parse("remote:s3://team/evals/#base")?;
/// assert_eq!((reference.place(), reference.name()), ("s3://team/evals", "base"));
/// assert!(RemoteRef::parse("remote:s3://team/evals#../base").is_err());
/// # Ok::<(), sandfs_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RemoteRef {
    place: String,
    name: String,
    pub(super) commit: Option<Hash>,
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Returns a bucket's URL without a `/` at its end, or a folder's absolute path.
fn normalize_place(place: &str) -> Result<String> {
    if BucketSource::is_url(place) {
        return Ok(place.trim_end_matches('/').into());
    }
    if place.is_empty() || place.contains("://") {
        return Err(invalid(format!(
            "'{}' is no place for a remote; give a folder, or s3://, gs:// or az:// and a bucket",
            quote(place.as_bytes())
        )));
    }
    let path = std::path::PathBuf::from_iter(absolute_path(place.as_bytes())?.components());
    let not_text = |_| invalid("the path of a remote must be valid UTF-8".into());
    path.into_os_string().into_string().map_err(not_text)
}

impl RemoteRef {
    /// Returns whether a word begins like a reference to a remote. No workspace's name does.
    pub fn is_remote(word: impl AsRef<[u8]>) -> bool {
        word.as_ref().starts_with(PREFIX.as_bytes())
    }

    /// Parses `remote:PLACE#NAME[@COMMIT]`, without touching a file. A folder is made absolute.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = text.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('#'));
        let Some((place, name)) = parts else {
            let text = quote(text.as_bytes());
            return Err(invalid(format!(
                "{text} names no published workspace; write remote:PLACE#NAME, where PLACE is a \
                 folder or a bucket"
            )));
        };
        let (name, commit) = name.split_once('@').map_or((name, None), |it| (it.0, Some(it.1)));
        check_workspace_name(name)?;
        let parse_commit = |text: &str| {
            let text = quote(text.as_bytes());
            let message = format!("'{text}' is no commit; give all 64 digits of one");
            Hash::from_hex(&text).ok_or_else(|| invalid(message))
        };
        let commit = commit.map(parse_commit).transpose()?;
        Ok(Self { place: normalize_place(place)?, name: name.into(), commit })
    }

    /// Parses `remote:PLACE`, which names a whole remote, and returns the place.
    pub fn parse_place(text: &str) -> Result<String> {
        let names_one =
            |place: &&str| place.rsplit(['/', '\\']).next().is_some_and(|it| it.contains('#'));
        let Some(place) = text.strip_prefix(PREFIX).filter(|it| !names_one(it)) else {
            let text = quote(text.as_bytes());
            return Err(invalid(format!("{text} is no remote; write remote:PLACE, without #NAME")));
        };
        normalize_place(place)
    }

    /// Makes the reference to a name in a place that is valid already.
    pub(super) fn new(place: &str, name: &str, commit: Option<Hash>) -> Self {
        Self { place: place.into(), name: name.into(), commit }
    }

    /// Returns the bucket's URL, or the folder's absolute path.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// Returns the name under which the workspace was published.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the commit in hex, if the reference is exact.
    pub fn commit(&self) -> Option<String> {
        self.commit.map(|hash| hash.to_string())
    }

    /// Returns the reference to whatever is published under this name.
    pub fn latest(&self) -> Self {
        Self { commit: None, ..self.clone() }
    }
}

impl fmt::Display for RemoteRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}#{}", self.place, self.name)?;
        self.commit.map_or(Ok(()), |commit| write!(f, "@{commit}"))
    }
}

impl From<RemoteRef> for String {
    fn from(reference: RemoteRef) -> Self {
        reference.to_string()
    }
}

impl TryFrom<String> for RemoteRef {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}
