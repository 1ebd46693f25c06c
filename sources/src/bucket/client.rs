//! Sends requests to one bucket, and tries the available credentials until it accepts one.

use std::{io, sync::Arc};

use object_store::{Error, ObjectMeta, ObjectStoreExt, list::PaginatedListOptions, path::Path};
use parking_lot::Mutex;
use sandfs_core::WorkspacePath;
use serde::{Deserialize, Serialize};

use super::{
    http_layer::{HttpLayer, is_valid_key},
    profile::{self, PROFILE},
    service::{Connection, Service},
};
use crate::{Environment, Opener, blocking::run_blocking, error::other_error};

/// The saved form of a bucket source. It holds no credentials.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct BucketSpec {
    pub service: Service,
    pub bucket: String,
    /// The key prefix, without a slash at either end.
    pub prefix: String,
    /// The variables that say where the bucket is, such as its endpoint and region.
    pub settings: Environment,
    /// Whether it was named with keys. If so, no request is sent without offered credentials.
    pub needs_keys: bool,
}

impl BucketSpec {
    pub fn url(&self) -> String {
        let url = format!("{}://{}/{}", self.service.scheme(), self.bucket, self.prefix);
        url.trim_end_matches('/').into()
    }

    /// Returns a text that distinguishes the bucket from one of the same name at another endpoint.
    pub fn identity(&self) -> String {
        format!("{} {}", self.service.realm(&self.settings), self.bucket)
    }

    /// Returns the object key for a path, or `None` if no key can represent it.
    pub fn key(&self, path: &WorkspacePath) -> Option<Path> {
        let key = format!("{}/{}", self.prefix, str::from_utf8(path.relative()).ok()?);
        let key = key.trim_matches('/');
        if key.is_empty() || is_valid_key(key) { Path::parse(key).ok() } else { None }
    }
}

/// The objects and prefixes directly under a key, which make up one directory.
#[derive(Default)]
pub(super) struct Listing {
    pub objects: Vec<ObjectMeta>,
    pub prefixes: Vec<Path>,
    /// Whether the directory has a marker, the empty object that stands for the directory itself.
    pub has_marker: bool,
}

impl Listing {
    pub fn has_entries(&self) -> bool {
        !self.objects.is_empty() || !self.prefixes.is_empty()
    }

    pub fn exists(&self) -> bool {
        self.has_marker || self.has_entries()
    }
}

/// Returns whether the server rejected the credentials.
fn is_refusal(error: &Error) -> bool {
    // object_store gives a failed listing no specific variant, so its text is searched.
    let patterns = ["401 Unauthorized", "403 Forbidden", "ExpiredToken"];
    matches!(error, Error::PermissionDenied { .. } | Error::Unauthenticated { .. })
        || patterns.iter().any(|pattern| error.to_string().contains(pattern))
}

/// Summarizes an error. It leaves out URL queries and echoed headers, which can hold keys.
fn summarize_error(error: Error) -> String {
    if let Error::Unauthenticated { path, source } = &error
        && path.starts_with(PROFILE)
    {
        return format!("{path}: {source}");
    }
    let text = other_error(error).to_string();
    let (text, reply) = text.split_once('<').unwrap_or((&text, ""));
    let inside = |tag| reply.split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next();
    if let Some(code) = inside("Code") {
        return format!("{code}: {}", inside("Message").unwrap_or_default());
    }
    let words = text.split_whitespace().map(|word| word.split('?').next().unwrap_or_default());
    Vec::from_iter(words).join(" ")
}

/// The client for one bucket.
pub(super) struct Client {
    pub spec: BucketSpec,
    pub opener: Opener,
    pub http_layer: HttpLayer,
    /// The connection that was used last. It is reused while its variables are the same.
    pub latest: Mutex<Option<Arc<Connection>>>,
}

impl Client {
    /// Returns a connection for these variables. `caller` supplies the AWS profile, if there is
    /// one.
    async fn connect(
        &self,
        variables: Environment,
        caller: &Environment,
    ) -> io::Result<Arc<Connection>> {
        if let Some(latest) = self.latest.lock().as_ref().filter(|it| it.variables == variables) {
            return Ok(latest.clone());
        }
        let BucketSpec { service, bucket, .. } = self.spec.clone();
        let http_layer = self.http_layer.clone();
        let profile = profile::provider(caller, &self.opener);
        let connection = run_blocking(move || {
            Connection::new(service, &bucket, variables, profile, &http_layer)
        })
        .await?;
        Ok(self.latest.lock().insert(Arc::new(connection)).clone())
    }

    /// Sends a request with one set of variables, and sends it again if the server named another
    /// region for the bucket. The outer error is a failure to set up the connection.
    async fn send_with<T, F>(
        &self,
        variables: &Environment,
        caller: &Environment,
        request: &impl Fn(Arc<Connection>) -> F,
    ) -> io::Result<object_store::Result<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let first = self.http_layer.region.correct(variables);
        let error = match request(self.connect(first.clone(), caller).await?).await {
            Ok(reply) => return Ok(Ok(reply)),
            Err(error) => error,
        };
        let second = self.http_layer.region.correct(variables);
        if second == first {
            return Ok(Err(error));
        }
        Ok(request(self.connect(second, caller).await?).await)
    }

    /// Sends a request with each candidate's credentials until the server accepts one. A failed
    /// precondition is reported as [`io::ErrorKind::AlreadyExists`].
    pub async fn send<T, F>(&self, request: impl Fn(Arc<Connection>) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let BucketSpec { service, settings, needs_keys, .. } = &self.spec;
        let url = self.spec.url();
        let keyring = self.opener.keyring();
        let keyring_key = self.spec.identity() + &url;
        let mut callers = keyring.candidates(&keyring_key, &service.realm(settings));
        // A profile is often set for other work, so it must not lock out a bucket that needs none.
        if !needs_keys && callers.iter().all(|caller| caller.get(PROFILE).is_some()) {
            callers.push(Environment::default());
        }
        let mut refusal = "the daemon has no keys for it".to_owned();
        let mut tried = None;
        for caller in callers {
            let variables = service.combine(settings, &caller);
            let refused = tried.replace(variables.clone());
            if refused.as_ref() == Some(&variables) {
                break;
            }
            match self.send_with(&variables, &caller, &request).await? {
                Err(error) if is_refusal(&error) => refusal = summarize_error(error),
                Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => {
                    return Err(io::ErrorKind::AlreadyExists.into());
                }
                Err(error) => {
                    return Err(io::Error::other(format!("{url}: {}", summarize_error(error))));
                }
                Ok(reply) => {
                    // The source's own credentials were refused, so these replace them.
                    if refused.is_some() {
                        keyring.insert(&keyring_key, &caller);
                    }
                    return Ok(reply);
                }
            }
        }
        let or_profile = if *service == Service::S3 { ", or with AWS_PROFILE" } else { "" };
        let advice = format!(
            "run a sandfs command with {} and its companions set{or_profile}",
            service.main_key_variable()
        );
        Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{url}: {refusal}; {advice}")))
    }

    /// Makes `environment` this source's own credentials.
    pub fn set_credentials(&self, environment: &Environment) {
        self.opener.keyring().insert(&(self.spec.identity() + &self.spec.url()), environment);
    }

    /// Returns the metadata of the object at `key`, if there is one.
    pub async fn head(&self, key: &Path) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        self.send(|it| async move { if_found(it.store.head(key).await) }).await
    }

    /// Lists a directory. With `probe_size`, it fetches pages of that size and stops at the first
    /// page that has an entry.
    pub async fn list_dir(&self, key: &Path, probe_size: Option<usize>) -> io::Result<Listing> {
        let prefix = (!key.as_ref().is_empty()).then(|| format!("{key}/"));
        let mut listing = Listing::default();
        let mut page_token = None;
        loop {
            let options = PaginatedListOptions {
                delimiter: Some("/".into()),
                max_keys: probe_size,
                page_token,
                ..<_>::default()
            };
            let prefix = prefix.as_deref();
            let page_options = &options;
            let page = self
                .send(
                    |it| async move { it.store.list_paginated(prefix, page_options.clone()).await },
                )
                .await?;
            for object in page.result.objects {
                match object.location == *key {
                    true => listing.has_marker = true,
                    false => listing.objects.push(object),
                }
            }
            listing.prefixes.extend(page.result.common_prefixes.into_iter().filter(|it| it != key));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() || (probe_size.is_some() && listing.has_entries()) {
                return Ok(listing);
            }
            if page_token == options.page_token {
                return Err(io::Error::other(
                    "the server gives the same page of a listing for ever",
                ));
            }
        }
    }
}

/// Turns a "not found" error into `None`.
pub(super) fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
