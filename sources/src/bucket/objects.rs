//! A bucket's prefix as the objects of a remote.

use std::{io, ops::Range};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::{GetOptions, ObjectStoreExt, PutMode, UpdateVersion, path::Path};
use sandfs_core::{Timestamp, WorkspacePath};

use super::{BucketSource, client::if_found};
use crate::remote::objects::{Object, Objects};

impl BucketSource {
    fn object_key(&self, key: &str) -> io::Result<Path> {
        let found = WorkspacePath::new(key).ok().and_then(|path| self.0.client.spec.key(&path));
        found.ok_or_else(|| io::Error::other(format!("no object can have the key {key:?}")))
    }

    async fn put_object(&self, key: &str, bytes: Bytes, mode: PutMode) -> io::Result<()> {
        let key = &self.object_key(key)?;
        let bytes = &bytes;
        let mode = &mode;
        let put = |it: std::sync::Arc<super::service::Connection>| async move {
            it.uploader.put_opts(key, bytes.clone().into(), mode.clone().into()).await
        };
        self.0.client.send(put).await.map(drop)
    }
}

#[async_trait]
impl Objects for BucketSource {
    fn identity(&self) -> String {
        format!("{} {}", self.0.client.spec.identity(), self.0.client.spec.prefix)
    }

    fn needs_probe(&self) -> bool {
        true
    }

    async fn get(&self, key: &str, limit: u64) -> io::Result<Option<Object>> {
        let key = &self.object_key(key)?;
        let client = &self.0.client;
        client
            .send(|it| async move {
                let Some(found) = if_found(it.store.get(key).await)? else { return Ok(None) };
                let e_tag = found.meta.e_tag.clone();
                let version = found.meta.version.clone();
                let bytes =
                    if found.meta.size > limit { Bytes::new() } else { found.bytes().await? };
                Ok(Some(Object { bytes, e_tag, version }))
            })
            .await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        let key = &self.object_key(key)?;
        let options = &GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
        let client = &self.0.client;
        let outcome = client
            .send(|it| async move {
                match if_found(it.store.get_opts(key, options.clone()).await)? {
                    Some(found) => found.bytes().await.map(Some),
                    None => Ok(None),
                }
            })
            .await;
        match outcome {
            // A server refuses a range that begins after the object's end.
            Err(error) if error.to_string().contains("Range") => match client.head(key).await? {
                Some(object) if object.size > range.start => Err(error),
                object => Ok(object.map(|_| Bytes::new())),
            },
            outcome => outcome,
        }
    }

    async fn exists(&self, key: &str) -> io::Result<bool> {
        Ok(self.0.client.head(&self.object_key(key)?).await?.is_some())
    }

    async fn put(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        self.put_object(key, bytes, PutMode::Overwrite).await
    }

    async fn put_if(&self, key: &str, bytes: Bytes, old: Option<&Object>) -> io::Result<bool> {
        let mode = old.cloned().map_or(PutMode::Create, |Object { e_tag, version, .. }| {
            PutMode::Update(UpdateVersion { e_tag, version })
        });
        match self.put_object(key, bytes, mode).await {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    async fn list(&self, dir: &str) -> io::Result<Vec<(String, Timestamp)>> {
        let listing = self.0.client.list_dir(&self.object_key(dir)?, None).await?;
        let describe = |object: &object_store::ObjectMeta| {
            let time = Timestamp::new(object.last_modified.timestamp(), 0);
            Some((object.location.filename()?.to_owned(), time))
        };
        Ok(listing.objects.iter().filter_map(describe).collect())
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        let key = &self.object_key(key)?;
        self.0.client.send(|it| async move { if_found(it.store.delete(key).await) }).await.map(drop)
    }
}
