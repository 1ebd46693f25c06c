//! One run of a script: its rehearsal, and what forbids that to land.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, FileOp, Rehearsal, Result, Version, Workspace, WorkspacePath};

use super::MAX_FILE;
use crate::{places::Places, report};

/// The most that one script writes, which is held in memory until it lands.
const MAX_WRITTEN: u64 = 512 << 20;
/// What a command leaves of a byte that is not UTF-8.
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

pub(super) struct Stage {
    pub real: Workspace,
    pub places: Places,
    pub read_only: bool,
    /// `None` once the run is over.
    scene: tokio::sync::Mutex<Option<Rehearsal>>,
    /// A failure after which the rest of the script might destroy what it could not read or write.
    spoiled: Mutex<Option<Error>>,
    written: AtomicU64,
    /// The inputs that are not UTF-8, with the versions of those that are files.
    foreign: Mutex<HashMap<Option<WorkspacePath>, Version>>,
    /// How many replacement characters the inputs have of their own.
    replacements: AtomicUsize,
    /// Whether the script means to change encodings.
    converts: AtomicBool,
    has_landed: AtomicBool,
}

fn replacements(bytes: &[u8]) -> usize {
    if bytes.is_ascii() { 0 } else { bytes.windows(3).filter(|it| *it == REPLACEMENT).count() }
}

fn lossy(input: Option<&WorkspacePath>) -> Error {
    let problem =
        "is not UTF-8, and the script would lose its other bytes; use edit or patch, or iconv";
    match input {
        Some(path) => Error::new(ErrorKind::Invalid, format!("it {problem}")).at(path),
        None => Error::new(ErrorKind::Invalid, format!("the input {problem}")),
    }
}

fn over() -> Error {
    Error::new(ErrorKind::Io, "the script has ended")
}

impl Stage {
    pub async fn new(real: &Workspace, places: Places, read_only: bool) -> Result<Self> {
        let (spoiled, written, foreign, replacements, converts, has_landed) = Default::default();
        let (scene, real) = (Some(real.rehearse().await?).into(), real.clone());
        Ok(Self {
            real,
            places,
            read_only,
            scene,
            spoiled,
            written,
            foreign,
            replacements,
            converts,
            has_landed,
        })
    }

    /// The workspace as the script has made it so far.
    pub async fn view(&self) -> Result<Workspace> {
        Ok(self.scene.lock().await.as_ref().ok_or_else(over)?.view().clone())
    }

    pub fn spoil(&self, error: Error) -> Error {
        self.spoiled.lock().get_or_insert(error.clone());
        error
    }

    /// Passes on an error, and spoils the run unless a script could expect it of any file system.
    fn judge(&self, error: Error) -> Error {
        use ErrorKind::*;
        match error.kind() {
            TooLarge | NoSpace | SourceChanged | Source | TimedOut | Damaged | Io => {
                self.spoil(error)
            }
            _ => error,
        }
    }

    fn too_large(&self, path: &WorkspacePath) -> Error {
        let most = report::size(MAX_FILE);
        let message =
            format!("the shell takes files of up to {most}; the tools read and grep take any");
        self.spoil(Error::new(ErrorKind::TooLarge, message).at(path))
    }

    pub async fn read(&self, path: &WorkspacePath) -> Result<Bytes> {
        let view = self.view().await?;
        if view.stat(path).await?.size > MAX_FILE {
            return Err(self.too_large(path));
        }
        let (bytes, attr) = view.read_range(path, 0, u64::MAX).await.map_err(|e| self.judge(e))?;
        self.note_input(Some((path, attr.version)), &bytes);
        Ok(bytes)
    }

    pub fn note_input(&self, file: Option<(&WorkspacePath, Version)>, bytes: &[u8]) {
        self.replacements.fetch_add(replacements(bytes), Relaxed);
        if str::from_utf8(bytes).is_err() {
            let (path, version) = file.unzip();
            self.foreign.lock().insert(path.cloned(), version.unwrap_or_default());
        }
    }

    pub fn note_command(&self, name: &str) {
        self.converts.fetch_or(name == "iconv", Relaxed);
    }

    /// Several commands decode what they read, and so would damage a file in Latin-1 or UTF-16.
    pub fn check_write(&self, path: &WorkspacePath, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 > MAX_FILE {
            return Err(self.too_large(path));
        }
        let foreign = self.foreign.lock().keys().next().cloned();
        match foreign.filter(|_| replacements(bytes) > self.replacements.load(Relaxed)) {
            Some(input) if str::from_utf8(bytes).is_ok() => Err(self.spoil(lossy(input.as_ref()))),
            _ => Ok(()),
        }
    }

    /// Others take such a file for binary, and pass on none of it.
    async fn check_replaced(&self, view: &Workspace) -> Result<()> {
        let read = std::mem::take(&mut *self.foreign.lock());
        for (path, version) in read.into_iter().filter(|_| !self.converts.load(Relaxed)) {
            if let Some(path) = &path
                && view
                    .stat(path)
                    .await
                    .is_ok_and(|attr| attr.version != version && attr.size <= MAX_FILE)
                && view.read(path).await.is_ok_and(|bytes| str::from_utf8(&bytes).is_ok())
            {
                return Err(lossy(Some(path)));
            }
        }
        Ok(())
    }

    /// For changes that keep encodings by themselves.
    pub fn trust(&self, path: &WorkspacePath) {
        self.foreign.lock().remove(&Some(path.clone()));
    }

    pub async fn perform(&self, ops: Vec<FileOp>) -> Result<()> {
        for op in &ops {
            let len = if let FileOp::Write { bytes, .. } = op { bytes.len() as u64 } else { 0 };
            if self.written.fetch_add(len + 256, Relaxed) > MAX_WRITTEN {
                let message =
                    format!("the script wrote over {}; split it", report::size(MAX_WRITTEN));
                return Err(self.spoil(Error::new(ErrorKind::TooLarge, message)));
            }
        }
        let scene = self.scene.lock().await;
        scene.as_ref().ok_or_else(over)?.perform(ops).await.map_err(|error| self.judge(error))
    }

    async fn land(&self, scene: Option<Rehearsal>) -> Result<()> {
        self.spoiled.lock().clone().map_or(Ok(()), Err)?;
        let scene = scene.ok_or_else(over)?;
        self.check_replaced(scene.view()).await?;
        scene.land().await
    }

    /// Lands what was done so far, runs `work` on the real workspace, and goes on from there.
    pub async fn for_real<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.read_only {
            return Err(Error::new(ErrorKind::Policy, "the workspace is served read-only"));
        }
        let mut scene = self.scene.lock().await;
        self.land(scene.take()).await.map_err(|error| self.spoil(error))?;
        self.has_landed.store(true, Relaxed);
        let outcome = work.await;
        *scene = Some(self.real.rehearse().await.map_err(|error| self.spoil(error))?);
        outcome
    }

    /// Ends the run, and lands it if the script came to its end.
    pub async fn finish<T>(&self, ended: Result<T>) -> Result<T> {
        let scene = self.scene.lock().await.take();
        self.spoiled.lock().clone().map_or(Ok(()), Err)?;
        let value = ended?;
        self.land(scene).await.map(|()| value)
    }

    pub fn has_landed(&self) -> bool {
        self.has_landed.load(Relaxed)
    }
}
