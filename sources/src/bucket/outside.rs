//! A bucket as the outside source of a published workspace.

use std::io;

use sandfs_core::{Source, SourceSpec, quote};

use super::{BucketSource, client::BucketSpec};
use crate::{Environment, Opener, remote::outside::OutsideSource, spec};

impl BucketSource {
    /// Describes a saved source, if it is a bucket.
    pub(crate) fn as_outside(spec: &SourceSpec) -> Option<OutsideSource> {
        let saved: BucketSpec =
            spec::decode(Some(spec).filter(|it| it.kind == Self::KIND)?).ok()?;
        Some(OutsideSource::Bucket {
            url: saved.url(),
            realm: saved.service.realm(&saved.settings),
        })
    }

    /// Returns the saved form of a bucket that a remote names. Only the reader's own `environment`
    /// says which server gets the requests, and that must be the publisher's.
    pub(crate) fn spec_of_outside(
        url: &str,
        realm: &str,
        environment: &Environment,
        opener: &Opener,
    ) -> io::Result<SourceSpec> {
        let source = Self::open(url, environment, opener)?;
        let BucketSpec { service, settings, .. } = &source.0.client.spec;
        let own = service.realm(settings);
        if own != realm {
            let [own, realm] = [&own, realm].map(|it| quote(it.trim_end().as_bytes()));
            let message = format!("the publisher used '{realm}', and your variables name '{own}'");
            return Err(io::Error::other(message));
        }
        source.spec().ok_or_else(|| io::ErrorKind::InvalidInput.into())
    }
}
