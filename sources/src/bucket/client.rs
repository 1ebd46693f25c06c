//! Requests to one bucket, with whichever credentials it accepts.

use std::{io, sync::Arc};

use object_store::{Error, ObjectMeta, ObjectStoreExt, list::PaginatedListOptions, path::Path};
use parking_lot::Mutex;
use sandfs_core::WorkspacePath;
use serde::{Deserialize, Serialize};

use super::{
    profile::{self, PROFILE},
    service::{Connection, Service},
    sieve::{Sieve, is_fit},
};
use crate::{
    Environment, Opener,
    contract::{off_thread, trouble},
};

/// What is saved of a bucket.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Address {
    pub service: Service,
    pub bucket: String,
    /// Without a slash at either end.
    pub prefix: String,
    pub settings: Environment,
    /// Whether it was named with keys, and so must not be asked as anyone else.
    pub needs_keys: bool,
}

impl Address {
    pub fn url(&self) -> String {
        let url = format!("{}://{}/{}", self.service.scheme(), self.bucket, self.prefix);
        url.trim_end_matches('/').into()
    }

    /// Tells it from a bucket of the same name elsewhere.
    pub fn identity(&self) -> String {
        format!("{} {}", self.service.realm(&self.settings), self.bucket)
    }

    /// The key for a path, if there can be one.
    pub fn key(&self, path: &WorkspacePath) -> Option<Path> {
        let key = format!("{}/{}", self.prefix, str::from_utf8(path.relative()).ok()?);
        let key = key.trim_matches('/');
        Path::parse(key).ok().filter(|_| key.is_empty() || is_fit(key))
    }
}

/// What is directly under a key.
#[derive(Default)]
pub(super) struct Level {
    pub objects: Vec<ObjectMeta>,
    pub prefixes: Vec<Path>,
    /// Whether there is the empty object that stands for the directory itself.
    pub is_marked: bool,
}

impl Level {
    pub fn has_entries(&self) -> bool {
        !self.objects.is_empty() || !self.prefixes.is_empty()
    }

    pub fn exists(&self) -> bool {
        self.is_marked || self.has_entries()
    }
}

fn is_refusal(error: &Error) -> bool {
    // A failed listing has no kind of its own.
    let signs = ["401 Unauthorized", "403 Forbidden", "ExpiredToken"];
    matches!(error, Error::PermissionDenied { .. } | Error::Unauthenticated { .. })
        || signs.iter().any(|sign| error.to_string().contains(sign))
}

/// The gist of a failure, without the queries of URLs and the echoes of headers that can hold keys.
fn gist(error: Error) -> String {
    if let Error::Unauthenticated { path, source } = &error
        && path.starts_with(PROFILE)
    {
        return format!("{path}: {source}");
    }
    let text = trouble(error).to_string();
    let (text, reply) = text.split_once('<').unwrap_or((&text, ""));
    let inside = |tag| reply.split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next();
    if let Some(code) = inside("Code") {
        return format!("{code}: {}", inside("Message").unwrap_or_default());
    }
    let words = text.split_whitespace().map(|word| word.split('?').next().unwrap_or_default());
    Vec::from_iter(words).join(" ")
}

pub(super) struct Client {
    pub address: Address,
    pub opener: Opener,
    pub sieve: Sieve,
    pub latest: Mutex<Option<Arc<Connection>>>,
}

impl Client {
    async fn connect(
        &self,
        variables: Environment,
        caller: &Environment,
    ) -> io::Result<Arc<Connection>> {
        if let Some(latest) = self.latest.lock().as_ref().filter(|it| it.variables == variables) {
            return Ok(latest.clone());
        }
        let (Address { service, bucket, .. }, sieve) = (self.address.clone(), self.sieve.clone());
        let profile = profile::provider(caller, &self.opener);
        let made =
            off_thread(move || Connection::new(service, &bucket, variables, profile, &sieve))
                .await?;
        Ok(self.latest.lock().insert(Arc::new(made)).clone())
    }

    /// Makes a request, and makes it again if the server named another region for the bucket.
    async fn ask_as<T, F>(
        &self,
        variables: &Environment,
        caller: &Environment,
        request: &impl Fn(Arc<Connection>) -> F,
    ) -> io::Result<object_store::Result<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let first = self.sieve.region.correct(variables);
        let error = match request(self.connect(first.clone(), caller).await?).await {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let second = self.sieve.region.correct(variables);
        if second == first {
            return Ok(Err(error));
        }
        Ok(request(self.connect(second, caller).await?).await)
    }

    /// A condition that fails is [`io::ErrorKind::AlreadyExists`].
    pub async fn ask<T, F>(&self, request: impl Fn(Arc<Connection>) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let (Address { service, settings, needs_keys, .. }, url) =
            (&self.address, self.address.url());
        let (keyring, holder) = (self.opener.keyring(), self.address.identity() + &url);
        let mut callers = keyring.candidates(&holder, &service.realm(settings));
        // A profile is often set for other work, so it must not lock out a bucket that needs none.
        if !needs_keys && callers.iter().all(|caller| caller.get(PROFILE).is_some()) {
            callers.push(Environment::default());
        }
        let (mut refusal, mut tried) = ("the daemon has no keys for it".to_owned(), None);
        for caller in callers {
            let variables = service.combine(settings, &caller);
            let refused = tried.replace(variables.clone());
            if refused.as_ref() == Some(&variables) {
                break;
            }
            match self.ask_as(&variables, &caller, &request).await? {
                Err(error) if is_refusal(&error) => refusal = gist(error),
                Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => {
                    return Err(io::ErrorKind::AlreadyExists.into());
                }
                Err(error) => return Err(io::Error::other(format!("{url}: {}", gist(error)))),
                Ok(answer) => {
                    refused.inspect(|_| keyring.keep(&holder, &caller));
                    return Ok(answer);
                }
            }
        }
        let or_profile = if *service == Service::S3 { ", or with AWS_PROFILE" } else { "" };
        let advice = format!(
            "run a sandfs command with {} and its companions set{or_profile}",
            service.usual_key()
        );
        Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{url}: {refusal}; {advice}")))
    }

    /// Gives a source its credentials.
    pub fn keep(&self, environment: &Environment) {
        self.opener.keyring().keep(&(self.address.identity() + &self.address.url()), environment);
    }

    pub async fn head(&self, key: &Path) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        self.ask(|it| async move { if_found(it.store.head(key).await) }).await
    }

    /// Lists a directory, or with `enough` only until it has found an entry, in pages of that size.
    pub async fn level(&self, key: &Path, enough: Option<usize>) -> io::Result<Level> {
        let prefix = (!key.as_ref().is_empty()).then(|| format!("{key}/"));
        let (mut level, mut page_token) = (Level::default(), None);
        loop {
            let options = PaginatedListOptions {
                delimiter: Some("/".into()),
                max_keys: enough,
                page_token,
                ..<_>::default()
            };
            let (prefix, asked) = (prefix.as_deref(), &options);
            let page = self
                .ask(|it| async move { it.store.list_paginated(prefix, asked.clone()).await })
                .await?;
            for object in page.result.objects {
                match object.location == *key {
                    true => level.is_marked = true,
                    false => level.objects.push(object),
                }
            }
            level.prefixes.extend(page.result.common_prefixes.into_iter().filter(|it| it != key));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() || (enough.is_some() && level.has_entries()) {
                return Ok(level);
            }
            if page_token == options.page_token {
                return Err(io::Error::other(
                    "the server gives the same page of a listing for ever",
                ));
            }
        }
    }
}

pub(super) fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
