//! Outside sources: the git commits at a URL and the buckets that a commit refers to, and does not
//! copy.
//!
//! Whoever wrote the commit chose them, so a reader follows one only if it has named it as trusted.

use sandfs_core::{Source, SourceSpec, quote};

pub(crate) use super::format::OutsideSource;
use crate::{BucketSource, Environment, GitSource, Opener};

/// The variable that lists the URLs under which a published workspace may refer to sources,
/// separated by commas.
pub const TRUSTED_SOURCES: &str = "SANDFS_TRUSTED_SOURCES";

/// Returns whether `url` is `trusted` or lies under it.
fn is_under(url: &str, trusted: &str) -> bool {
    let trusted = trusted.trim().trim_end_matches('/');
    let rest = url.strip_prefix(trusted).filter(|_| !trusted.is_empty());
    let stays_inside =
        |rest: &str| !rest.contains('%') && !rest.split('/').any(|part| part == "..");
    rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('/') && stays_inside(rest)))
}

impl OutsideSource {
    /// Describes a source, if other machines can reach it.
    pub(super) fn of(source: &dyn Source) -> Option<Self> {
        // Nothing else is perishable, and the saved form of files in memory would copy them all.
        let spec = source.is_perishable().then(|| source.spec())??;
        GitSource::as_outside(&spec).or_else(|| BucketSource::as_outside(&spec))
    }

    pub(super) fn url(&self) -> &str {
        let (Self::Git { url, .. } | Self::Bucket { url, .. }) = self;
        url
    }

    /// Returns the source's saved form for this reader, or the reason why it is not followed. It
    /// may block, and sends no request.
    pub(super) fn resolve(
        &self,
        environment: &Environment,
        opener: &Opener,
    ) -> Result<SourceSpec, String> {
        let url = quote(self.url().as_bytes());
        let trusted = environment.get(TRUSTED_SOURCES).unwrap_or_default();
        if !trusted.split(',').any(|it| is_under(self.url(), it)) {
            return Err(format!(
                "it refers to the outside source {url}; to read from there, add that to \
                 {TRUSTED_SOURCES}"
            ));
        }
        let resolved = match self {
            Self::Git { url, commit, has_dot_git } => {
                GitSource::spec_of_outside(url, commit, *has_dot_git)
            }
            Self::Bucket { url, realm } => {
                BucketSource::spec_of_outside(url, realm, environment, opener)
            }
        };
        resolved.map_err(|cause| format!("cannot follow its reference to {url}: {cause}"))
    }
}

#[test]
fn trust_ends_at_a_slash() {
    assert!(is_under("s3://data/raw", "s3://data") && is_under("s3://data", " s3://data/ "));
    for url in ["s3://data-2", "s3://data/../other", "s3://data/%2e%2e/other", "s3://dat"] {
        assert!(!is_under(url, "s3://data"), "{url}");
    }
    assert!(!is_under("/etc", "") && !is_under("https://a.example@b.example", "https://a.example"));
}
