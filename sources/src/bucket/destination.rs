//! Writes changes back to a bucket. A [`TempFile`] is a host file, and installing it is a
//! conditional put.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Method, header};
use object_store::{
    Attributes, GetOptions, MultipartUpload, ObjectMeta, ObjectStoreExt, PutMode,
    PutMultipartOptions, PutOptions, UpdateVersion, path::Path,
};
use parking_lot::Mutex;
use sandfs_core::{Destination, DirCapabilities, TempFile, Version, WorkspacePath, WriteOp};

use super::{Bucket, client::if_found, http_layer::CONDITION, service::Connection};
use crate::{
    blocking::run_blocking,
    temp_files::{self, TempFiles},
};

/// An object of up to this size is sent in one request. A larger one is sent in parts of at least
/// this size.
const PART_SIZE: u64 = 32 << 20;
const MAX_PARTS: u64 = 10_000;

/// The state of a write-back that is under way.
#[derive(Default)]
pub(super) struct Staging {
    temp_files: TempFiles,
    /// The directories that were created since the last sync. They may have no object yet.
    created: Mutex<BTreeSet<WorkspacePath>>,
    /// The directories that were removed since the last sync, and must get no marker.
    removed: Mutex<BTreeSet<WorkspacePath>>,
}

fn unsupported(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        format!("a bucket cannot hold {what}; remove it, or name the other paths"),
    )
}

async fn read_part(file: &std::path::Path, offset: u64, len: u64) -> io::Result<Bytes> {
    let file = file.to_owned();
    run_blocking(move || {
        let mut file = File::open(file)?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(len).read_to_end(&mut bytes).map(|_| bytes.into())
    })
    .await
}

impl Bucket {
    fn key(&self, path: &WorkspacePath) -> io::Result<Path> {
        self.client
            .spec
            .key(path)
            .ok_or_else(|| unsupported("a name that has control characters or is not UTF-8"))
    }

    /// Returns the host path of a temp file, and assigns one on first use.
    fn temp_path(&self, temp: &TempFile) -> io::Result<std::path::PathBuf> {
        self.staging.temp_files.path(temp, self.client.opener.cache())
    }

    /// Returns the object at `key` with its attributes. Fails with `AlreadyExists` unless it has
    /// the expected `version`, where `None` expects no object.
    async fn head_expecting(
        &self,
        key: &Path,
        version: Option<Version>,
    ) -> io::Result<Option<(ObjectMeta, Attributes)>> {
        let head = |connection: Arc<Connection>| async move {
            let found =
                connection.store.get_opts(key, GetOptions { head: true, ..<_>::default() }).await;
            Ok(if_found(found)?.map(|it| (it.meta, it.attributes)))
        };
        let found = self.client.send(head).await?;
        match found.as_ref().map(|it| self.describe(&it.0).version) == version {
            true => Ok(found),
            false => Err(io::ErrorKind::AlreadyExists.into()),
        }
    }

    /// Uploads a temp file to `key`, on the condition that this still holds the version `replaces`.
    /// The old object's attributes are kept.
    async fn install(
        &self,
        temp: &TempFile,
        key: &Path,
        replaces: Option<Version>,
    ) -> io::Result<()> {
        let file = self.temp_path(temp)?;
        let size = file.metadata()?.len();
        let (old, attributes) = self.head_expecting(key, replaces).await?.unzip();
        let attributes = attributes.unwrap_or_default();
        if size > PART_SIZE {
            let options = &PutMultipartOptions { attributes, ..<_>::default() };
            let start = |connection: Arc<Connection>| async move {
                connection.uploader.put_multipart_opts(key, options.clone()).await
            };
            let upload = tokio::sync::Mutex::new(self.client.send(start).await?);
            let outcome = self.upload(&upload, &file, size, key, old).await;
            if outcome.is_err() {
                let _ = upload.into_inner().abort().await;
            }
            return outcome;
        }
        let mode = old.map_or(PutMode::Create, |old| {
            PutMode::Update(UpdateVersion { e_tag: old.e_tag, version: old.version })
        });
        let bytes = &read_part(&file, 0, size).await?;
        let options = &PutOptions { mode, attributes, ..<_>::default() };
        let put = |connection: Arc<Connection>| async move {
            connection.uploader.put_opts(key, bytes.clone().into(), options.clone()).await
        };
        let outcome = self.client.send(put).await.map(drop);
        // A put whose response was lost is retried, and then conflicts with its own first attempt.
        // So an object with the same content counts as success.
        if outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists) {
            let get = |connection: Arc<Connection>| async move {
                let found = connection.uploader.get(key).await?;
                Ok(found.meta.size == size && found.bytes().await? == *bytes)
            };
            if self.client.send(get).await.unwrap_or_default() {
                return Ok(());
            }
        }
        outcome
    }

    /// Sends the parts of a multipart upload, and completes it if `old` is still the object at
    /// `key`.
    async fn upload(
        &self,
        upload: &tokio::sync::Mutex<Box<dyn MultipartUpload>>,
        file: &std::path::Path,
        size: u64,
        key: &Path,
        old: Option<ObjectMeta>,
    ) -> io::Result<()> {
        let len = PART_SIZE.max(size.div_ceil(MAX_PARTS));
        for offset in (0..size).step_by(len as usize) {
            let part = upload.lock().await.put_part(read_part(file, offset, len).await?.into());
            let part = &Mutex::new(Some(part));
            // A part's request can be made only once, so it cannot be retried with other keys.
            let send = |_| async move {
                let part = part.lock().take();
                part.ok_or(object_store::Error::NotSupported {
                    source: "the keys were refused during an upload".into(),
                })?
                .await
            };
            self.client.send(send).await?;
        }
        self.head_expecting(key, old.as_ref().map(|old| self.describe(old).version)).await?;
        let condition = &match old {
            Some(old) => old.e_tag.and_then(|tag| Some((header::IF_MATCH, tag.parse().ok()?))),
            None => Some((header::IF_NONE_MATCH, HeaderValue::from_static("*"))),
        };
        let complete = |connection: Arc<Connection>| async move {
            let condition = if connection.s3.is_some() { condition.clone() } else { None };
            CONDITION.scope(condition, async { upload.lock().await.complete().await }).await
        };
        self.client.send(complete).await.map(drop)
    }

    /// Puts a marker for each of `dirs` and each new directory that has no object under it, unless
    /// it was removed.
    async fn mark_empty_dirs(&self, mut dirs: BTreeSet<WorkspacePath>) -> io::Result<()> {
        dirs.append(&mut self.staging.created.lock());
        let removed = std::mem::take(&mut *self.staging.removed.lock());
        for dir in dirs
            .difference(&removed)
            .filter(|dir| !dir.is_root())
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let key = self.key(dir)?;
            if !self.client.list_dir(&key, Some(2)).await?.exists() {
                self.client.send_marker(Method::PUT, &key).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Bucket {
    async fn perform(&self, op: WriteOp) -> io::Result<()> {
        match op {
            WriteOp::Write { draft: temp, is_new, offset, bytes, seal: final_attrs } => {
                temp_files::write(self.temp_path(&temp)?, is_new, offset, bytes, final_attrs)
                    .await?
            }
            WriteOp::Symlink { .. } => return Err(unsupported("a symlink")),
            WriteOp::Special { .. } => return Err(unsupported("a fifo or a socket")),
            WriteOp::Discard { draft: temp } => self.staging.temp_files.discard(&temp),
            WriteOp::Install { draft: temp, path, replaces } => {
                self.install(&temp, &self.key(&path)?, replaces).await?;
                self.staging.temp_files.discard(&temp);
            }
            WriteOp::Remove { path, version } => {
                let key = &self.key(&path)?;
                match self.client.head(key).await? {
                    Some(now) if self.describe(&now).version != version => {
                        return Err(io::ErrorKind::AlreadyExists.into());
                    }
                    Some(_) => drop(
                        self.client
                            .send(|connection| async move {
                                if_found(connection.store.delete(key).await)
                            })
                            .await?,
                    ),
                    None => {}
                }
            }
            WriteOp::MakeDir { path, .. } => {
                self.staging.removed.lock().remove(&path);
                self.staging.created.lock().insert(path);
            }
            WriteOp::RemoveDir { path } => {
                let key = self.key(&path)?;
                let level = self.client.list_dir(&key, Some(2)).await?;
                if level.has_entries() {
                    return Err(io::ErrorKind::DirectoryNotEmpty.into());
                }
                // Some servers list an empty directory without its marker.
                self.client.send_marker(Method::DELETE, &key).await?;
                self.staging.removed.lock().insert(path);
            }
            WriteOp::SetMode { .. } => {}
            WriteOp::Sync { dirs, .. } => self.mark_empty_dirs(BTreeSet::from_iter(dirs)).await?,
        }
        Ok(())
    }

    async fn inspect(&self, _: &WorkspacePath) -> io::Result<DirCapabilities> {
        Ok(DirCapabilities {
            is_writable: true,
            folds_case: false,
            is_windows: false,
            needs_text: true,
        })
    }
}
