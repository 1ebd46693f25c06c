//! The few operations on named objects that a remote needs of a bucket or a folder.

use std::{fmt, io, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Result, SourceSpec, Timestamp, blocking, quote};
use serde::{Deserialize, Serialize};

use super::folder::FolderObjects;
use crate::{BucketSource, Environment, Opener};

/// What the names of temporary objects begin with. Garbage collection removes old ones.
pub(super) const TEMPORARY: &str = ".sandfs-";

/// One version of a small object.
#[derive(Clone)]
pub(crate) struct Object {
    pub bytes: Bytes,
    /// What a bucket identifies that version by.
    pub e_tag: Option<String>,
    pub version: Option<String>,
}

/// A store of objects. A key is `NAME` or `DIR/NAME`. A write is atomic, and durable when it
/// returns.
#[async_trait]
pub(crate) trait Objects: Send + Sync {
    /// Returns a text that tells this store from all others.
    fn identity(&self) -> String;

    /// Returns whether [`Self::put_if`] relies on a server, which may ignore the condition.
    fn needs_probe(&self) -> bool;

    /// Reads a whole object. One that is longer than `limit` is read as if it were empty.
    async fn get(&self, key: &str, limit: u64) -> io::Result<Option<Object>>;

    /// Reads as much of a range as the object has.
    async fn get_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Bytes>>;

    async fn exists(&self, key: &str) -> io::Result<bool>;

    async fn put(&self, key: &str, bytes: Bytes) -> io::Result<()>;

    /// Writes an object if it still is the version `old`, or with `None` if there is none. Returns
    /// whether it did. A write whose reply was lost may also give `false`.
    async fn put_if(&self, key: &str, bytes: Bytes, old: Option<&Object>) -> io::Result<bool>;

    /// Returns the names in a directory, each with the time of its last write.
    async fn list(&self, dir: &str) -> io::Result<Vec<(String, Timestamp)>>;

    /// Deletes an object, if it exists.
    async fn delete(&self, key: &str) -> io::Result<()>;
}

/// The saved form of a [`Place`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlaceSpec {
    /// The bucket's URL, or the folder's absolute path.
    pub text: String,
    bucket: Option<SourceSpec>,
}

/// Where a remote is. Its methods are those of [`Objects`], with errors for users.
#[derive(Clone)]
pub(super) struct Place {
    pub spec: PlaceSpec,
    pub objects: Arc<dyn Objects>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(self.spec.text.as_bytes()))
    }
}

impl Place {
    /// Opens a place without sending a request. A bucket takes its settings from `environment`.
    pub async fn open(text: &str, environment: &Environment, opener: &Opener) -> Result<Self> {
        let text = text.to_owned();
        let environment = environment.clone();
        let opener = opener.clone();
        let open = move || {
            if !BucketSource::is_url(&text) {
                return Self::restore(PlaceSpec { text, bucket: None }, &opener);
            }
            let bucket = BucketSource::open(&text, &environment, &opener)?;
            let spec = PlaceSpec { text, bucket: sandfs_core::Source::spec(&bucket) };
            Ok(Self { spec, objects: Arc::new(bucket) })
        };
        let invalid = |cause: io::Error| Error::new(ErrorKind::Invalid, cause.to_string());
        blocking(move || open().map_err(invalid)).await
    }

    pub fn restore(spec: PlaceSpec, opener: &Opener) -> io::Result<Self> {
        let objects: Arc<dyn Objects> = match &spec.bucket {
            Some(bucket) => Arc::new(BucketSource::restore(bucket, opener)?),
            None => Arc::new(FolderObjects::new(&spec.text, opener)),
        };
        Ok(Self { spec, objects })
    }

    pub fn damaged(&self, what: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Damaged, format!("the remote {self} is damaged: {what}"))
    }

    fn failed(&self, action: &'static str) -> impl Fn(io::Error) -> Error + use<> {
        move |cause| {
            let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
            let kind = if is_denied { ErrorKind::Denied } else { ErrorKind::Io };
            Error::new(kind, format!("cannot {action} the remote: {cause}"))
        }
    }

    pub async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        self.objects.get(key, limit).await.map_err(self.failed("read"))
    }

    pub async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.objects.get_range(key, range).await.map_err(self.failed("read"))
    }

    pub async fn exists(&self, key: &str) -> Result<bool> {
        self.objects.exists(key).await.map_err(self.failed("read"))
    }

    pub async fn list(&self, dir: &str) -> Result<Vec<(String, Timestamp)>> {
        self.objects.list(dir).await.map_err(self.failed("read"))
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.objects.put(key, bytes).await.map_err(self.failed("write to"))
    }

    pub async fn put_if(&self, key: &str, bytes: Bytes, old: Option<&Object>) -> Result<bool> {
        self.objects.put_if(key, bytes, old).await.map_err(self.failed("write to"))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.objects.delete(key).await.map_err(self.failed("write to"))
    }
}
