//! The objects under a prefix of a bucket, as a tree.

mod client;
mod destination;
mod markers;
mod profile;
mod read;
mod region;
mod registration;
mod service;
mod sieve;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectMeta;
use sandfs_core::{
    Destination, Name, Source, SourceMeta, SourceSpec, Timestamp, WorkspacePath, quote,
};

pub(crate) use self::registration::REGISTRATION;
use self::{
    client::{Address, Client},
    destination::Staging,
    read::Runs,
    service::Service,
};
use crate::{
    Environment, Opener,
    cache::Key,
    contract::{self, check_file, failure, missing, off_thread, span},
};

/// The time of every directory, since a bucket has none for them: the start of 2000.
const DIR_TIME: Timestamp = Timestamp(946_684_800_000_000_000);

/// A prefix or one object of a bucket in S3 or a compatible server, in GCS, or in Azure.
#[derive(Clone)]
pub struct BucketSource(Arc<Bucket>);

struct Bucket {
    client: Client,
    runs: Runs,
    staging: Staging,
}

impl BucketSource {
    pub(crate) const KIND: &str = "bucket";

    /// Whether a word starts as the URL of a bucket does.
    pub fn is_url(word: &str) -> bool {
        word.split_once("://")
            .is_some_and(|it| Service::ALL.iter().any(|service| service.scheme() == it.0))
    }

    /// `s3://BUCKET/PREFIX`, `gs://…` or `az://…`, as the service's usual variables in
    /// `environment` lead to it. Reads the profile that `AWS_PROFILE` names, but asks no server yet.
    pub fn open(url: &str, environment: &Environment, opener: &Opener) -> io::Result<Self> {
        let invalid = |why: &str| io::Error::new(io::ErrorKind::InvalidInput, why);
        let form = "a bucket is s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX";
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid(form))?;
        let service = Service::ALL
            .into_iter()
            .find(|it| it.scheme() == scheme)
            .ok_or_else(|| invalid(form))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c))
        {
            return Err(invalid(&format!("{form}, with no keys in it")));
        }
        if !prefix.is_empty() && !sieve::is_fit(prefix) {
            return Err(invalid(&format!(
                "no path can stand for the prefix {}",
                quote(prefix.as_bytes())
            )));
        }
        let environment = &match service {
            Service::S3 => profile::expand(environment, opener)?,
            Service::Google | Service::Azure => environment.clone(),
        };
        let is_usable = |url: &str| {
            let host = url
                .parse::<http::Uri>()
                .ok()
                .filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
            host.is_some() && !url.contains(['@', '?'])
        };
        if !service.endpoint(environment).is_none_or(is_usable) {
            return Err(invalid(
                "the endpoint's variable must be like https://host:port, with no keys in it",
            ));
        }
        let address = Address {
            service,
            bucket: bucket.into(),
            prefix: prefix.trim_end_matches('/').into(),
            settings: service.settings(environment),
            needs_keys: service.has_keys(environment),
        };
        let source = Self::at(address, opener);
        source.0.client.keep(environment);
        Ok(source)
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::at(contract::restore(spec)?, opener))
    }

    fn at(address: Address, opener: &Opener) -> Self {
        let (sieve, latest, runs, staging) = Default::default();
        let client = Client { address, opener: opener.clone(), sieve, latest };
        Self(Arc::new(Bucket { client, runs, staging }))
    }
}

impl Bucket {
    fn describe(&self, object: &ObjectMeta) -> SourceMeta {
        // A listing and a header differ in their quotes, and in the precision of their times.
        let seconds = object.last_modified.timestamp();
        let tag =
            object.e_tag.as_ref().map_or(seconds.to_string(), |tag| tag.trim_matches('"').into());
        let parts = [
            &self.client.address.identity(),
            object.location.as_ref(),
            &tag,
            &object.size.to_string(),
        ];
        SourceMeta::file(
            object.size,
            Key::of(&parts.map(str::as_bytes)).version(),
            Timestamp::new(seconds, 0),
        )
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let key = self.client.address.key(path).ok_or_else(|| missing(path))?;
        // A whole page of the top, whose odd keys can so be told of at once.
        let page = if path.is_root() { 1000 } else { 2 };
        let level = self.client.level(&key, Some(page)).await?;
        if level.exists() {
            return Ok(SourceMeta::dir(DIR_TIME));
        }
        match self.client.head(&key).await? {
            Some(object) => Ok(self.describe(&object)),
            None if path.is_root() => {
                self.client.sieve.warnings.add("it had no object under it when it was mapped");
                Ok(SourceMeta::dir(DIR_TIME))
            }
            None => Err(missing(path)),
        }
    }
}

#[async_trait]
impl Source for BucketSource {
    fn label(&self) -> String {
        self.0.client.address.url()
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        [self.label().as_bytes(), if path.is_root() { b"" } else { path.as_bytes() }].concat()
    }

    fn spec(&self) -> Option<SourceSpec> {
        contract::save(Self::KIND, &self.0.client.address)
    }

    fn is_perishable(&self) -> bool {
        true
    }

    /// A server that is silent is given up much sooner. This is for a huge directory.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(15 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.0.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let client = &self.0.client;
        let key = client.address.key(dir).ok_or_else(|| missing(dir))?;
        let level = client.level(&key, None).await?;
        if !level.exists() && client.head(&key).await?.is_some() {
            return Err(failure(dir, io::ErrorKind::NotADirectory));
        }
        if !level.exists() && !dir.is_root() {
            return Err(missing(dir));
        }
        let name = |key: &object_store::path::Path| Name::new(key.filename()?).ok();
        let mut entries: BTreeMap<_, _> = level
            .objects
            .iter()
            .filter_map(|it| Some((name(&it.location)?, self.0.describe(it))))
            .collect();
        for prefix in &level.prefixes {
            let hidden =
                name(prefix).and_then(|name| entries.insert(name, SourceMeta::dir(DIR_TIME)));
            if hidden.is_some_and(|meta| meta.kind == sandfs_core::Kind::File) {
                client.sieve.warnings.left_out(
                    prefix.as_ref().as_bytes(),
                    "a directory has the same name as this object",
                );
            }
        }
        Ok(Vec::from_iter(entries))
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let meta = self.stat(path).await?;
        check_file(path, meta.kind)?;
        let overwritten = || io::Error::other(format!("{path} was overwritten while it was read"));
        Ok((self.read_listed(path, &meta, offset, len).await?.ok_or_else(overwritten)?, meta))
    }

    async fn read_listed(
        &self,
        path: &WorkspacePath,
        listed: &SourceMeta,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        let key = self.0.client.address.key(path).ok_or_else(|| missing(path))?;
        let (bucket, listed) = (self.0.clone(), listed.clone());
        off_thread(move || bucket.read(&key, &listed, span(listed.size, offset, len))).await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.client.sieve.warnings.take()
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(&*self.0)
    }
}
