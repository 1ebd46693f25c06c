//! Ranged reads of one version of an object, with read-ahead.

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
use object_store::{Error, GetOptions, path::Path};
use parking_lot::Mutex;
use sandfs_core::SourceMeta;
use tokio::runtime::Handle;

use super::{Bucket, client::if_found};
use crate::cache::Key;

/// How many bytes a cache miss fetches at first.
const MIN_FETCH: u64 = 1 << 20;
/// The most bytes that one request fetches for a sequential reader.
const MAX_FETCH: u64 = 16 << 20;

/// The range that was last fetched of each object in use. Concurrent misses on an object wait on
/// its lock, and so share one request.
pub(super) struct ReadAhead(quick_cache::sync::Cache<Key, Arc<Mutex<Range<u64>>>>);

impl Default for ReadAhead {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(256))
    }
}

/// Returns how many bytes to fetch from `start`, given the range that was fetched last. The size
/// doubles while reads are sequential.
fn fetch_size(last: &Range<u64>, start: u64) -> u64 {
    let len = last.end - last.start;
    // A kernel's own read-ahead arrives out of order, so a small gap still counts.
    let is_sequential = (last.end..=last.end + len).contains(&start);
    if is_sequential { (len * 2).clamp(MIN_FETCH, MAX_FETCH) } else { MIN_FETCH }
}

impl Bucket {
    /// Fetches a range of an object. Returns `None` if the object is no longer the listed version.
    async fn get(
        &self,
        key: &Path,
        listed: &SourceMeta,
        range: &Range<u64>,
    ) -> io::Result<Option<Bytes>> {
        let is_listed = |object: &_| self.describe(object).version == listed.version;
        let request = |it: Arc<super::service::Connection>| async move {
            let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
            match if_found(it.store.get_opts(key, options).await)? {
                Some(found) if is_listed(&found.meta) => found.bytes().await.map(Some),
                _ => Ok::<_, Error>(None),
            }
        };
        match self.client.send(request).await {
            // An object that has become shorter no longer has the range.
            Err(error) if error.to_string().contains("Range") => match self.client.head(key).await?
            {
                Some(object) if is_listed(&object) => Err(error),
                _ => Ok(None),
            },
            outcome => outcome,
        }
    }

    /// Reads a range through the cache, and blocks. Returns `None` if the listed version is gone
    /// from the bucket and the range is not cached.
    pub(super) fn read(
        &self,
        key: &Path,
        listed: &SourceMeta,
        range: Range<u64>,
    ) -> io::Result<Option<Bytes>> {
        let cache = self.client.opener.cache();
        let identity = self.client.spec.identity();
        let content = Key::of(&[
            identity.as_bytes(),
            key.as_ref().as_bytes(),
            &listed.version.0.to_le_bytes(),
        ]);
        let mut is_gone = false;
        let outcome = cache.range(content, range, |start| {
            let last_fetched = self
                .read_ahead
                .0
                .get_or_insert_with(&content, || Ok::<_, io::Error>(Arc::default()))?;
            let mut last = last_fetched.lock();
            if let Some(block) = cache.block(content, start) {
                return Ok(block);
            }
            let wanted = start..listed.size.min(start + fetch_size(&last, start));
            let fetched = Handle::current().block_on(self.get(key, listed, &wanted))?;
            is_gone = fetched.is_none();
            let bytes = fetched
                .filter(|it| it.len() as u64 == wanted.end - start)
                .ok_or(io::ErrorKind::UnexpectedEof)?;
            cache.put_blocks(content, start, &bytes);
            *last = wanted;
            Ok(bytes)
        });
        if is_gone { Ok(None) } else { outcome.map(Some) }
    }
}
