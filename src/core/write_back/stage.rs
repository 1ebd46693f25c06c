//! Writes new content to temporary files, which leaves every real name as it is.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use bytes::Bytes;

use super::{
    batch::Batch,
    names::case_renames,
    tasks::{Task, Writer},
};
use crate::{
    DataRanges, FinalAttrs, Ino, Kind, Result, TempFile, WriteOp, is_all_zero,
    storage::CHUNK,
    tree::{Backing, Body, Content, Leaf},
};

/// Up to this many temporary files are synced one by one. For more, syncing their whole disk is
/// faster.
pub(super) const FEW: usize = 128;

const SET_ID: u32 = 0o6000;

impl Writer<'_> {
    /// Writes every temporary file, and then checks that the destination is still as the plan found
    /// it. Returns how many files were made by reflink.
    pub async fn stage(&self, tasks: &[Task]) -> Result<u64> {
        let index = self.probe.index;
        let files = tasks
            .iter()
            .filter(|task| task.temp_file.is_some())
            .filter_map(|task| task.after.as_ref());
        files
            .filter_map(|leaf| leaf.content(index).ok())
            .for_each(|it| self.progress.expect(it.size));
        let is_few = tasks.len() <= FEW;
        let mut stager = Stager {
            writer: self,
            tasks,
            file: None,
            is_durable: self.is_apply && is_few,
            reflinked: 0,
            unclonable: HashSet::new(),
        };
        let mut batch = stager.next_batch().await?;
        while !batch.is_empty() {
            // Both run to their end, so that nothing is still being written after a failure.
            let (written, next) =
                tokio::join!(biased; self.perform_batch(batch), stager.next_batch());
            batch = written.and(next)?;
        }
        if !is_few {
            self.sync(tasks, true).await?;
        }
        // Until the old name of a rename in case is removed, the disk may find it under the new
        // name too.
        let respelled: HashSet<_> = case_renames(tasks).into_iter().map(|(_, new)| new).collect();
        if self.is_apply {
            for task in tasks {
                if !task.path.ancestors().any(|it| respelled.contains(&it)) {
                    self.check_again(task).await?;
                }
            }
        }
        self.check_closed().await.map(|()| stager.reflinked)
    }
}

/// Turns tasks into the operations that write their temporary files.
struct Stager<'a> {
    writer: &'a Writer<'a>,
    /// The tasks that are not finished.
    tasks: &'a [Task],
    /// What is left to write for the first of them, if it has begun.
    file: Option<StagedFile<'a>>,
    /// Whether each file is synced by itself.
    is_durable: bool,
    reflinked: u64,
    /// The roots of the sources from which a reflink has failed. It is not tried again for those.
    unclonable: HashSet<Ino>,
}

/// A regular file that is partly written.
struct StagedFile<'a> {
    content: Cow<'a, Content>,
    /// The chunks that are left, the next one last. The holes between them are never written.
    chunks: Vec<Range<u64>>,
    /// How many bytes count as done.
    position: u64,
    is_new: bool,
}

impl<'a> Stager<'a> {
    /// Returns the next operations, or none once all files are written.
    async fn next_batch(&mut self) -> Result<Batch<'a>> {
        let mut batch = Batch::default();
        while let Some((task, later)) = self.tasks.split_first()
            && batch.takes(task)
        {
            if let Some((temp_file, leaf)) = task.temp_file.clone().zip(task.after.as_ref()) {
                let op = match leaf.body {
                    Body::Symlink(ref target) => {
                        WriteOp::Symlink { draft: temp_file, target: target.clone() }
                    }
                    Body::Special(kind, _) => {
                        WriteOp::Special { draft: temp_file, kind, mode: leaf.meta.mode }
                    }
                    _ => {
                        let write = self.next_write(task, temp_file, leaf, &mut batch.progress);
                        write.await.map_err(|error| error.at(&task.path))?
                    }
                };
                batch.push(task, op);
            }
            if self.file.is_none() {
                self.tasks = later;
            }
        }
        Ok(batch)
    }

    /// Returns the write of a file's next chunk, and adds the bytes that it completes to `progress`.
    async fn next_write(
        &mut self,
        task: &Task,
        temp_file: TempFile,
        leaf: &'a Leaf,
        progress: &mut u64,
    ) -> Result<WriteOp> {
        let index = self.writer.probe.index;
        let mut file = match self.file.take() {
            Some(file) => file,
            None => self.begin(task, &temp_file, leaf).await?,
        };
        let Range { start, end } = file.chunks.pop().unwrap_or(0..0);
        let _guard = index.storage.epoch.enter();
        let bytes = file.content.read(index, start, end - start).await?;
        let bytes = if is_all_zero(&bytes) { Bytes::new() } else { bytes };
        let is_last = file.chunks.is_empty();
        let position = if is_last { file.content.size } else { end };
        *progress += position - file.position;
        let seal = is_last.then(|| self.final_attrs(task, leaf, file.content.size));
        let is_new = file.is_new;
        self.file = (!is_last).then_some(StagedFile { position, is_new: false, ..file });
        Ok(WriteOp::Write { draft: temp_file, is_new, offset: start, bytes, seal })
    }

    async fn begin(
        &mut self,
        task: &Task,
        temp_file: &TempFile,
        leaf: &'a Leaf,
    ) -> Result<StagedFile<'a>> {
        let index = self.writer.probe.index;
        let content = leaf.content(index)?;
        let is_cloned = self.reflink(task, temp_file, leaf, &content).await?;
        let data = if is_cloned {
            DataRanges::default()
        } else if content.size <= CHUNK {
            DataRanges::whole(content.size)
        } else {
            let _guard = index.storage.epoch.enter();
            content.data_ranges(index).await?.aligned(4096, content.size)
        };
        let mut chunks = Vec::from_iter(data.chunks(CHUNK));
        chunks.reverse();
        Ok(StagedFile { content, chunks, position: 0, is_new: !is_cloned })
    }

    fn final_attrs(&self, task: &Task, leaf: &Leaf, size: u64) -> FinalAttrs {
        // The file will belong to the folder's owner, so another user's set-id bits must not be
        // kept.
        let owner = task.before.as_ref().and_then(|old| old.meta.owner);
        let is_given_away = leaf.meta.owner.is_some() && leaf.meta.owner != owner;
        let replaces_file = task.before.as_ref().is_some_and(|old| old.kind() == Kind::File);
        FinalAttrs {
            size,
            mode: leaf.meta.mode & !(if is_given_away { SET_ID } else { 0 }),
            mtime: (!self.writer.is_apply).then_some(leaf.meta.mtime),
            like: replaces_file.then(|| task.below.clone()),
            is_durable: self.is_durable,
        }
    }

    /// Makes the temporary file from the host file that has the very same version, where the disk
    /// can.
    async fn reflink(
        &mut self,
        task: &Task,
        temp_file: &TempFile,
        leaf: &Leaf,
        content: &Content,
    ) -> Result<bool> {
        let writer = self.writer;
        let index = writer.probe.index;
        let is_whole = |version| {
            content.first().is_some_and(|it| {
                it.len == content.size
                    && matches!(it.backing, Backing::Source(_, v) if v == version)
            })
        };
        if !writer.reflinks || content.size == 0 {
            return Ok(false);
        }
        let Some(found) = content.origin.and_then(|it| index.find(it).ok()) else {
            return Ok(false);
        };
        let version = found.meta().version;
        if self.unclonable.contains(&found.root.ino)
            || (version != leaf.meta.version && !is_whole(version))
        {
            return Ok(false);
        }
        let source = index.source(&found)?;
        let path = found.path();
        let Some(original) = source.host_file(&path).await else { return Ok(false) };
        if !writer.destination(&task.root, &task.path)?.reflink(temp_file, original).await {
            self.unclonable.insert(found.root.ino);
            return Ok(false);
        }
        if source.stat(&path).await.is_ok_and(|now| now.version == version) {
            self.reflinked += 1;
            return Ok(true);
        }
        writer.perform(task, WriteOp::Discard { draft: temp_file.clone() }).await.map(|()| false)
    }
}
