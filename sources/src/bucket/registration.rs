//! Registers bucket sources, whose words are URLs such as `s3://BUCKET/PREFIX`.

use std::{ffi::OsStr, io, sync::Arc};

use sandfs_core::Result;

use super::{BucketSource, profile, service::Service};
use crate::{
    Environment, Opener, SourceAddress,
    registry::{Addressing, Opened, SourceKind},
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: BucketSource::KIND,
    restore: |spec, opener| Ok(Arc::new(BucketSource::restore(spec, opener)?)),
    addressing: Some(Addressing {
        noun: "bucket",
        name_suffixes: &[],
        has_revisions: false,
        parse,
        open,
    }),
    offer_credentials: Some(offer_credentials),
};

fn parse(word: &OsStr) -> Result<Option<SourceAddress>> {
    let is_url = word.to_str().is_some_and(BucketSource::is_url);
    Ok(is_url.then(|| SourceAddress::new(BucketSource::KIND, word)))
}

fn open(address: &SourceAddress, _is_root: bool, opener: &Opener) -> Opened {
    let not_text = || io::Error::new(io::ErrorKind::InvalidInput, "its URL is not valid UTF-8");
    let url = address.location.to_str().ok_or_else(not_text)?;
    Ok(Arc::new(BucketSource::open(url, &address.environment, opener)?))
}

/// Stores the environment under each [realm](Service::realm) for which it has keys.
fn offer_credentials(environment: &Environment, opener: &Opener) {
    // A profile that cannot be read is an error only for a command that names a bucket.
    let environment = profile::expand(environment, opener)
        .unwrap_or_else(|_| environment.with(profile::PROFILE, ""));
    for service in Service::ALL.into_iter().filter(|it| it.has_keys(&environment)) {
        opener.keyring().insert(&service.realm(&environment), &environment);
    }
}
