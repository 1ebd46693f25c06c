//! A source that shows the objects under a prefix of a bucket as a tree.

mod client;
mod destination;
mod http_layer;
mod markers;
mod objects;
mod outside;
mod profile;
mod read;
mod region;
mod registration;
mod service;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectMeta;
use parking_lot::Mutex;
use sandfs_core::{
    Destination, Name, Source, SourceMeta, SourceSpec, Timestamp, WorkspacePath, quote,
};

pub(crate) use self::registration::REGISTRATION;
use self::{
    client::{BucketSpec, Client},
    destination::Staging,
    http_layer::HttpLayer,
    read::ReadAhead,
    service::Service,
};
use crate::{
    Environment, Opener,
    blocking::run_blocking,
    cache::Key,
    error::{check_file, not_found, path_error},
    range::clamp_range,
    spec,
};

/// The modification time of every directory, since a bucket records none: the start of 2000.
const DIR_TIME: Timestamp = Timestamp(946_684_800_000_000_000);

/// A prefix or one object of a bucket in S3 or a compatible server, in GCS, or in Azure.
#[derive(Clone)]
pub struct BucketSource(Arc<Bucket>);

/// The state that all clones of a [`BucketSource`] share.
struct Bucket {
    client: Client,
    read_ahead: ReadAhead,
    staging: Staging,
}

impl BucketSource {
    pub(crate) const KIND: &str = "bucket";

    /// Returns whether a word starts with `s3://`, `gs://` or `az://`.
    pub fn is_url(word: &str) -> bool {
        word.split_once("://")
            .is_some_and(|it| Service::ALL.iter().any(|service| service.scheme() == it.0))
    }

    /// Opens `s3://BUCKET/PREFIX`, `gs://…` or `az://…`. The endpoint and the keys come from the
    /// service's usual variables in `environment`.
    ///
    /// It reads the profile that `AWS_PROFILE` names, but sends no request yet.
    pub fn open(url: &str, environment: &Environment, opener: &Opener) -> io::Result<Self> {
        let invalid = |why: &str| io::Error::new(io::ErrorKind::InvalidInput, why);
        let usage = "a bucket is s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX";
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid(usage))?;
        let service = Service::ALL
            .into_iter()
            .find(|it| it.scheme() == scheme)
            .ok_or_else(|| invalid(usage))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c))
        {
            return Err(invalid(&format!("{usage}, with no keys in it")));
        }
        if !prefix.is_empty() && !http_layer::is_valid_key(prefix) {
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
        let spec = BucketSpec {
            service,
            bucket: bucket.into(),
            prefix: prefix.trim_end_matches('/').into(),
            settings: service.settings(environment),
            needs_keys: service.has_keys(environment),
        };
        let source = Self::new(spec, opener);
        source.0.client.set_credentials(environment);
        Ok(source)
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::new(spec::decode(spec)?, opener))
    }

    fn new(spec: BucketSpec, opener: &Opener) -> Self {
        let client = Client {
            spec,
            opener: opener.clone(),
            http_layer: HttpLayer::default(),
            latest: Mutex::default(),
        };
        Self(Arc::new(Bucket {
            client,
            read_ahead: ReadAhead::default(),
            staging: Staging::default(),
        }))
    }
}

impl Bucket {
    /// Converts an object's metadata. The version is derived from its key, its ETag and its size.
    fn describe(&self, object: &ObjectMeta) -> SourceMeta {
        // A listing and a response header differ in how they quote the ETag, and in the precision
        // of their times.
        let seconds = object.last_modified.timestamp();
        let tag =
            object.e_tag.as_ref().map_or(seconds.to_string(), |tag| tag.trim_matches('"').into());
        let parts = [
            &self.client.spec.identity(),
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
        let key = self.client.spec.key(path).ok_or_else(|| not_found(path))?;
        // For the root a whole page is listed, so that unusable keys are reported when it is
        // mapped.
        let page_size = if path.is_root() { 1000 } else { 2 };
        let listing = self.client.list_dir(&key, Some(page_size)).await?;
        if listing.exists() {
            return Ok(SourceMeta::dir(DIR_TIME));
        }
        match self.client.head(&key).await? {
            Some(object) => Ok(self.describe(&object)),
            None if path.is_root() => {
                self.client.http_layer.warnings.add("it had no object under it when it was mapped");
                Ok(SourceMeta::dir(DIR_TIME))
            }
            None => Err(not_found(path)),
        }
    }
}

#[async_trait]
impl Source for BucketSource {
    fn label(&self) -> String {
        self.0.client.spec.url()
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        [self.label().as_bytes(), if path.is_root() { b"" } else { path.as_bytes() }].concat()
    }

    fn spec(&self) -> Option<SourceSpec> {
        spec::encode(Self::KIND, &self.0.client.spec)
    }

    fn is_perishable(&self) -> bool {
        true
    }

    /// Allows for listing a huge directory. A silent server times out much sooner.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(15 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.0.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let client = &self.0.client;
        let key = client.spec.key(dir).ok_or_else(|| not_found(dir))?;
        let listing = client.list_dir(&key, None).await?;
        if !listing.exists() && client.head(&key).await?.is_some() {
            return Err(path_error(dir, io::ErrorKind::NotADirectory));
        }
        if !listing.exists() && !dir.is_root() {
            return Err(not_found(dir));
        }
        let name = |key: &object_store::path::Path| Name::new(key.filename()?).ok();
        let mut entries: BTreeMap<_, _> = listing
            .objects
            .iter()
            .filter_map(|it| Some((name(&it.location)?, self.0.describe(it))))
            .collect();
        for prefix in &listing.prefixes {
            let hidden =
                name(prefix).and_then(|name| entries.insert(name, SourceMeta::dir(DIR_TIME)));
            if hidden.is_some_and(|meta| meta.kind == sandfs_core::Kind::File) {
                client.http_layer.warnings.left_out(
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
        let key = self.0.client.spec.key(path).ok_or_else(|| not_found(path))?;
        let bucket = self.0.clone();
        let listed = listed.clone();
        run_blocking(move || bucket.read(&key, &listed, clamp_range(listed.size, offset, len)))
            .await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.client.http_layer.warnings.take()
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(&*self.0)
    }
}
