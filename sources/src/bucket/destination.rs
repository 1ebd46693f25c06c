//! Writing to a bucket. A draft is a local file, and installing it is a conditional put.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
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
use sandfs_core::{Destination, DirCapabilities, Name, TempFile, Version, WorkspacePath, WriteOp};
use tempfile::TempDir;

use super::{Bucket, client::if_found, service::Connection, sieve::CONDITION};
use crate::contract::off_thread;

/// Up to this size an object is one request, and beyond it so is each part.
const PART: u64 = 32 << 20;
const MAX_PARTS: u64 = 10_000;

type Drafts = HashMap<Name, std::path::PathBuf>;

#[derive(Default)]
pub(super) struct Staging {
    /// The folder of drafts while there are any, and their files in it.
    drafts: Mutex<(Option<Arc<TempDir>>, Drafts)>,
    /// Directories that are to exist, though they may have no object, and those that are not.
    made: Mutex<BTreeSet<WorkspacePath>>,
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
    off_thread(move || {
        let (mut file, mut bytes) = (File::open(file)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.take(len).read_to_end(&mut bytes).map(|_| bytes.into())
    })
    .await
}

impl Bucket {
    fn key(&self, path: &WorkspacePath) -> io::Result<Path> {
        self.client
            .address
            .key(path)
            .ok_or_else(|| unsupported("a name that has control characters or is not UTF-8"))
    }

    fn draft_file(&self, draft: &TempFile) -> io::Result<std::path::PathBuf> {
        let (dir, files) = &mut *self.staging.drafts.lock();
        let dir = match dir {
            Some(dir) => dir,
            None => dir.insert(Arc::new(self.client.opener.cache().scratch()?)),
        };
        let file = dir.path().join(draft.name.to_string());
        Ok(files.entry(draft.name.clone()).or_insert(file).clone())
    }

    fn discard(&self, draft: &TempFile) {
        let (dir, files) = &mut *self.staging.drafts.lock();
        let _ = files.remove(&draft.name).map(std::fs::remove_file);
        dir.take_if(|_| files.is_empty());
    }

    /// The object that is there with its attributes, if it has the version that is expected.
    async fn expect(
        &self,
        key: &Path,
        version: Option<Version>,
    ) -> io::Result<Option<(ObjectMeta, Attributes)>> {
        let head = |it: Arc<Connection>| async move {
            let found = it.store.get_opts(key, GetOptions { head: true, ..<_>::default() }).await;
            Ok(if_found(found)?.map(|it| (it.meta, it.attributes)))
        };
        let found = self.client.ask(head).await?;
        match found.as_ref().map(|it| self.describe(&it.0).version) == version {
            true => Ok(found),
            false => Err(io::ErrorKind::AlreadyExists.into()),
        }
    }

    async fn install(
        &self,
        draft: &TempFile,
        key: &Path,
        replaces: Option<Version>,
    ) -> io::Result<()> {
        let file = self.draft_file(draft)?;
        let (size, (old, attributes)) =
            (file.metadata()?.len(), self.expect(key, replaces).await?.unzip());
        let attributes = attributes.unwrap_or_default();
        if size > PART {
            let options = &PutMultipartOptions { attributes, ..<_>::default() };
            let start = |it: Arc<Connection>| async move {
                it.uploader.put_multipart_opts(key, options.clone()).await
            };
            let upload = tokio::sync::Mutex::new(self.client.ask(start).await?);
            let outcome = self.upload(&upload, &file, size, key, old).await;
            if outcome.is_err() {
                let _ = upload.into_inner().abort().await;
            }
            return outcome;
        }
        let mode = old.map_or(PutMode::Create, |old| {
            PutMode::Update(UpdateVersion { e_tag: old.e_tag, version: old.version })
        });
        let (bytes, options) =
            (&read_part(&file, 0, size).await?, &PutOptions { mode, attributes, ..<_>::default() });
        let put = |it: Arc<Connection>| async move {
            it.uploader.put_opts(key, bytes.clone().into(), options.clone()).await
        };
        let outcome = self.client.ask(put).await.map(drop);
        // A put whose answer was lost is sent again, and then meets itself.
        if outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists) {
            let get = |it: Arc<Connection>| async move {
                let found = it.uploader.get(key).await?;
                Ok(found.meta.size == size && found.bytes().await? == *bytes)
            };
            if self.client.ask(get).await.unwrap_or_default() {
                return Ok(());
            }
        }
        outcome
    }

    async fn upload(
        &self,
        upload: &tokio::sync::Mutex<Box<dyn MultipartUpload>>,
        file: &std::path::Path,
        size: u64,
        key: &Path,
        old: Option<ObjectMeta>,
    ) -> io::Result<()> {
        let len = PART.max(size.div_ceil(MAX_PARTS));
        for offset in (0..size).step_by(len as usize) {
            let part = upload.lock().await.put_part(read_part(file, offset, len).await?.into());
            let part = &Mutex::new(Some(part));
            // A part has its number, and so cannot be sent again with other keys.
            let send = |_| async move {
                let part = part.lock().take();
                part.ok_or(object_store::Error::NotSupported {
                    source: "the keys were refused during an upload".into(),
                })?
                .await
            };
            self.client.ask(send).await?;
        }
        self.expect(key, old.as_ref().map(|old| self.describe(old).version)).await?;
        let condition = &match old {
            Some(old) => old.e_tag.and_then(|tag| Some((header::IF_MATCH, tag.parse().ok()?))),
            None => Some((header::IF_NONE_MATCH, HeaderValue::from_static("*"))),
        };
        let complete = |it: Arc<Connection>| async move {
            let condition = condition.clone().filter(|_| it.s3.is_some());
            CONDITION.scope(condition, async { upload.lock().await.complete().await }).await
        };
        self.client.ask(complete).await.map(drop)
    }

    /// Gives a marker to each directory that stays and has no object.
    async fn keep_dirs(&self, mut dirs: BTreeSet<WorkspacePath>) -> io::Result<()> {
        dirs.append(&mut self.staging.made.lock());
        let removed = std::mem::take(&mut *self.staging.removed.lock());
        for dir in dirs
            .difference(&removed)
            .filter(|dir| !dir.is_root())
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let key = self.key(dir)?;
            if !self.client.level(&key, Some(2)).await?.exists() {
                self.client.mark(Method::PUT, &key).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Bucket {
    async fn perform(&self, deed: WriteOp) -> io::Result<()> {
        match deed {
            WriteOp::Write { draft, is_new, offset, bytes, seal } => {
                let file = self.draft_file(&draft)?;
                off_thread(move || {
                    let mut file =
                        File::options().write(true).create(is_new).truncate(is_new).open(file)?;
                    file.seek(SeekFrom::Start(offset))?;
                    file.write_all(&bytes)?;
                    seal.map_or(Ok(()), |seal| file.set_len(seal.size))
                })
                .await?
            }
            WriteOp::Symlink { .. } => return Err(unsupported("a symlink")),
            WriteOp::Special { .. } => return Err(unsupported("a fifo or a socket")),
            WriteOp::Discard { draft } => self.discard(&draft),
            WriteOp::Install { draft, path, replaces } => {
                self.install(&draft, &self.key(&path)?, replaces).await?;
                self.discard(&draft);
            }
            WriteOp::Remove { path, version } => {
                let key = &self.key(&path)?;
                match self.client.head(key).await? {
                    Some(now) if self.describe(&now).version != version => {
                        return Err(io::ErrorKind::AlreadyExists.into());
                    }
                    Some(_) => drop(
                        self.client
                            .ask(|it| async move { if_found(it.store.delete(key).await) })
                            .await?,
                    ),
                    None => {}
                }
            }
            WriteOp::MakeDir { path, .. } => {
                self.staging.removed.lock().remove(&path);
                self.staging.made.lock().insert(path);
            }
            WriteOp::RemoveDir { path } => {
                let key = self.key(&path)?;
                let level = self.client.level(&key, Some(2)).await?;
                if level.has_entries() {
                    return Err(io::ErrorKind::DirectoryNotEmpty.into());
                }
                // Some servers list an empty directory without its marker.
                self.client.mark(Method::DELETE, &key).await?;
                self.staging.removed.lock().insert(path);
            }
            WriteOp::SetMode { .. } => {}
            WriteOp::Sync { dirs, .. } => self.keep_dirs(BTreeSet::from_iter(dirs)).await?,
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
