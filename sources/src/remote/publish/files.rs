//! Reads the files of a workspace, checks them for credentials, and packs them.
//!
//! One task cuts the work into jobs of a few MiB. Several threads hash and compress those, and
//! their results are packed in the order of the paths.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Export, ExportedFile, FileState, Progress, Result};
use tokio::{runtime::Handle, task::JoinHandle};

use super::{
    memo::Memo,
    packer::{Encoder, FILE_CHUNKS, KnownChunks, Packer, Piece, cuts},
    secrets::{self, Findings},
    target::Target,
};
use crate::remote::format::{Extent, MAX_CHUNK};

/// A file of up to this size is one chunk.
const SMALL: u64 = FILE_CHUNKS[0] as u64;
/// How many bytes one job has at most.
const JOB_BYTES: u64 = 8 << 20;
const JOB_FILES: usize = 256;

/// What the remote has of one file.
#[derive(Clone)]
pub(super) struct PackedFile {
    pub state: FileState,
    pub extents: Vec<Extent>,
    /// Whether any of its chunks had to be sent.
    pub is_new: bool,
    /// Whether it looks like a credential. The memo then leaves it out, so that each publish asks.
    pub is_secret: bool,
}

/// A part of a file on its way to the packer.
enum Part {
    Hole(u64),
    Data(Piece),
    /// The version that was read, which comes before a small file's data.
    State(FileState),
    /// The reason why it looks like a credential, which comes before any data.
    Secret(&'static str),
}

/// Parts, each with the position of its file.
type Parts = Vec<(usize, Part)>;

pub(super) struct FilePacker<'a, 'b> {
    export: &'a Arc<Export>,
    target: &'a Target,
    packer: &'a mut Packer<'b>,
    findings: &'a mut Findings,
    progress: &'a Progress,
    files: Vec<PackedFile>,
    /// The small files for the next job, and their size.
    batch: (Vec<usize>, u64),
    jobs: VecDeque<JoinHandle<Result<Parts>>>,
    max_jobs: usize,
}

fn changed(file: &ExportedFile) -> Error {
    let message = "it keeps changing; publish when its writer pauses, or exclude it";
    Error::new(ErrorKind::SourceChanged, message).at(&file.path)
}

/// Adds the next step to the error for a file that cannot be read.
fn unreadable(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Denied => error.with_advice("exclude it to publish the rest"),
        _ => error,
    }
}

/// Reads and encodes small files. Blocks.
fn encode_small(export: &Export, positions: Vec<usize>, known: &KnownChunks) -> Result<Parts> {
    let mut encoder = Encoder::new()?;
    let mut parts = Parts::new();
    for position in positions {
        let file = &export.files[position];
        let read = export.read(file, 0, MAX_CHUNK.into());
        let (bytes, state) = Handle::current().block_on(read).map_err(unreadable)?;
        if bytes.len() as u64 != state.size {
            return Err(changed(file));
        }
        parts.push((position, Part::State(state)));
        parts.extend(secrets::inspect(&file.path, &bytes).map(|why| (position, Part::Secret(why))));
        if !bytes.is_empty() {
            parts.push((position, Part::Data(encoder.encode(&bytes, known)?)));
        }
    }
    Ok(parts)
}

impl<'a, 'b> FilePacker<'a, 'b> {
    pub fn new(
        export: &'a Arc<Export>,
        target: &'a Target,
        packer: &'a mut Packer<'b>,
        findings: &'a mut Findings,
        progress: &'a Progress,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self {
            export,
            target,
            packer,
            findings,
            progress,
            files: Vec::new(),
            batch: Default::default(),
            jobs: VecDeque::new(),
            max_jobs: (2 * cores).clamp(4, 12),
        }
    }

    /// Packs all files, or else adds to the findings. After a finding it sends nothing more, and
    /// only looks for others.
    pub async fn run(mut self, memo: &Memo) -> Result<Vec<PackedFile>> {
        let export = self.export;
        let (mut wanted, mut others) = (Vec::new(), Vec::new());
        for (position, file) in export.files.iter().enumerate() {
            let is_suspect = secrets::has_suspect_name(&file.path);
            let known = memo.file(&file.state.fingerprint).filter(|_| !is_suspect);
            let extents = known.map(<[_]>::to_vec).unwrap_or_default();
            self.packer.used.extend(extents.iter().filter_map(Extent::chunk).map(|it| it.pack));
            self.files.push(PackedFile {
                state: file.state,
                extents,
                is_new: false,
                is_secret: false,
            });
            if known.is_none() {
                self.progress.expect(file.state.size);
                if is_suspect { &mut wanted } else { &mut others }.push(position);
            }
        }
        // The likely credentials come first, so that they stop the publish before it sends a pack.
        wanted.append(&mut others);

        for position in wanted {
            let file = &export.files[position];
            if self.findings.is_full() {
                break;
            }
            self.target.learn_from_original(file, export, self.packer).await;
            let ranges = export.data_ranges(file).await?;
            let is_whole =
                ranges.iter().map(|it| it.end - it.start).sum::<u64>() == file.state.size;
            if is_whole && file.state.size <= SMALL {
                self.batch.0.push(position);
                self.batch.1 += file.state.size;
                if self.batch.0.len() >= JOB_FILES || self.batch.1 >= JOB_BYTES {
                    self.start_batch().await?;
                }
            } else {
                self.start_batch().await?;
                self.pack_large(position, ranges).await?;
            }
        }
        self.start_batch().await?;
        while !self.jobs.is_empty() {
            self.finish_job().await?;
        }
        Ok(self.files)
    }

    async fn start_batch(&mut self) -> Result<()> {
        let (positions, _) = std::mem::take(&mut self.batch);
        if positions.is_empty() {
            return Ok(());
        }
        let export = self.export.clone();
        self.start_job(move |known| encode_small(&export, positions, known)).await
    }

    /// Cuts a file into jobs. `ranges` are its parts that are not holes.
    async fn pack_large(
        &mut self,
        position: usize,
        ranges: Vec<std::ops::Range<u64>>,
    ) -> Result<()> {
        let file = &self.export.files[position];
        let size = file.state.size;
        let mut offset = 0;
        for range in ranges.into_iter().chain(std::iter::once(size..size)) {
            if range.start > offset {
                let hole = Part::Hole(range.start - offset);
                self.start_job(move |_| Ok(vec![(position, hole)])).await?;
                offset = range.start;
            }
            while offset < range.end {
                let is_stopped = !self.findings.is_empty();
                let len = (range.end - offset).min(if is_stopped { SMALL } else { JOB_BYTES });
                let (bytes, state) =
                    self.export.read(file, offset, len).await.map_err(unreadable)?;
                if state.fingerprint != file.state.fingerprint || bytes.len() as u64 != len {
                    return Err(changed(file));
                }
                if offset == 0
                    && let Some(why) = secrets::inspect(&file.path, &bytes)
                {
                    self.take(position, Part::Secret(why)).await?;
                }
                if !self.findings.is_empty() {
                    return Ok(());
                }
                let mut lengths = Vec::from_iter(cuts(&bytes, FILE_CHUNKS));
                if offset + len < range.end {
                    // The last cut is only the end of what was read. The next read begins before
                    // it.
                    lengths.pop();
                }
                offset += lengths.iter().sum::<usize>() as u64;
                self.start_job(move |known| encode_large(position, bytes, &lengths, known)).await?;
            }
        }
        Ok(())
    }

    async fn start_job(
        &mut self,
        work: impl FnOnce(&KnownChunks) -> Result<Parts> + Send + 'static,
    ) -> Result<()> {
        if self.jobs.len() >= self.max_jobs {
            self.finish_job().await?;
        }
        let known = self.packer.known.clone();
        let work: Box<dyn FnOnce() -> Result<Parts> + Send> = Box::new(move || work(&known));
        self.jobs.push_back(tokio::task::spawn_blocking(work));
        Ok(())
    }

    /// Packs the result of the oldest job.
    async fn finish_job(&mut self) -> Result<()> {
        let Some(job) = self.jobs.pop_front() else { return Ok(()) };
        let ended = |cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}"));
        for (position, part) in job.await.map_err(ended)?? {
            self.take(position, part).await?;
        }
        Ok(())
    }

    async fn take(&mut self, position: usize, part: Part) -> Result<()> {
        let file = &mut self.files[position];
        let extent = match part {
            Part::State(state) => {
                file.state = state;
                return Ok(());
            }
            Part::Secret(why) => {
                let ExportedFile { path, is_live, .. } = &self.export.files[position];
                let version = if *is_live { "" } else { ", in the version that the source has" };
                self.findings.add(path, format!("{why}{version}"));
                file.is_secret = true;
                return Ok(());
            }
            _ if !self.findings.is_empty() => return Ok(()),
            Part::Hole(len) => Extent::Hole(len),
            Part::Data(piece) => {
                file.is_new |= matches!(piece, Piece::New { .. });
                Extent::Chunk(self.packer.add(piece).await?)
            }
        };
        self.progress.advance(extent.len());
        file.extents.push(extent);
        Ok(())
    }
}

/// Encodes the chunks with these lengths at the start of `bytes`. Blocks.
fn encode_large(
    position: usize,
    mut bytes: Bytes,
    lengths: &[usize],
    known: &KnownChunks,
) -> Result<Parts> {
    let mut encoder = Encoder::new()?;
    let encode = |&len| Ok((position, Part::Data(encoder.encode(&bytes.split_to(len), known)?)));
    lengths.iter().map(encode).collect()
}
