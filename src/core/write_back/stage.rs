//! Writes new content to temporary files, which leaves every real name as it is.

use std::collections::HashSet;

use bytes::Bytes;

use super::{
    names::case_renames,
    tasks::{Task, Writer},
};
use crate::{
    FinalAttrs, Kind, Result, TempFile, WriteOp,
    storage::CHUNK,
    tree::{Backing, Body, Content, Leaf},
};

/// Up to this many temporary files are synced one by one. For more, syncing their whole disk is
/// faster.
pub(super) const FEW: usize = 128;

const SET_ID: u32 = 0o6000;

impl Writer<'_> {
    /// Writes every temporary file, and then checks that the destination is still as the plan found
    /// it.
    pub async fn stage(&mut self, tasks: &[Task]) -> Result<()> {
        let index = self.probe.index;
        let files = tasks
            .iter()
            .filter(|task| task.temp_file.is_some())
            .filter_map(|task| task.after.as_ref());
        files
            .filter_map(|leaf| leaf.content(index).ok())
            .for_each(|it| self.progress.expect(it.size));
        let is_few = tasks.len() <= FEW;
        for task in tasks {
            let Some((temp_file, leaf)) = task.temp_file.clone().zip(task.after.as_ref()) else {
                continue;
            };
            match leaf.body {
                Body::Symlink(ref target) => {
                    self.perform(
                        task,
                        WriteOp::Symlink { draft: temp_file, target: target.clone() },
                    )
                    .await?
                }
                Body::Special(kind, _) => {
                    self.perform(
                        task,
                        WriteOp::Special { draft: temp_file, kind, mode: leaf.meta.mode },
                    )
                    .await?
                }
                _ => self
                    .stage_file(task, temp_file, leaf, is_few)
                    .await
                    .map_err(|error| error.at(&task.path))?,
            }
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
        self.check_closed().await
    }

    async fn stage_file(
        &mut self,
        task: &Task,
        temp_file: TempFile,
        leaf: &Leaf,
        is_few: bool,
    ) -> Result<()> {
        let index = self.probe.index;
        let content = leaf.content(index)?;
        // The file will belong to the folder's owner, so another user's set-id bits must not be
        // kept.
        let owner = task.before.as_ref().and_then(|old| old.meta.owner);
        let is_given_away = leaf.meta.owner.is_some() && leaf.meta.owner != owner;
        let mut final_attrs = Some(FinalAttrs {
            size: content.size,
            mode: leaf.meta.mode & !(if is_given_away { SET_ID } else { 0 }),
            mtime: (!self.is_apply).then_some(leaf.meta.mtime),
            like: task
                .before
                .as_ref()
                .filter(|old| old.kind() == Kind::File)
                .map(|_| task.below.clone()),
            is_durable: self.is_apply && is_few,
        });
        let is_cloned = self.reflink(task, &temp_file, leaf, &content).await?;
        let mut offset = if is_cloned { content.size } else { 0 };
        let mut is_new = !is_cloned;
        self.progress.advance(offset);
        while final_attrs.is_some() {
            let (len, bytes) = match content.piece(offset) {
                (hole, None) if hole == 0 || hole >= CHUNK => (hole, Bytes::new()),
                _ => {
                    let _guard = index.storage.epoch.enter();
                    content.read(index, offset, CHUNK).await.map(|it| (it.len() as u64, it))?
                }
            };
            let bytes = if bytes.iter().all(|&byte| byte == 0) { Bytes::new() } else { bytes };
            let final_attrs = final_attrs.take_if(|final_attrs| offset + len >= final_attrs.size);
            self.perform(
                task,
                WriteOp::Write {
                    draft: temp_file.clone(),
                    is_new,
                    offset,
                    bytes,
                    seal: final_attrs,
                },
            )
            .await?;
            self.progress.advance(len);
            offset += len;
            is_new = false;
        }
        Ok(())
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
        let index = self.probe.index;
        let is_whole = |version| {
            content.first().is_some_and(|it| {
                it.len == content.size
                    && matches!(it.backing, Backing::Source(_, v) if v == version)
            })
        };
        if !self.reflinks || content.size == 0 {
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
        if !self.destination(&task.root, &task.path)?.reflink(temp_file, original).await {
            self.unclonable.insert(found.root.ino);
            return Ok(false);
        }
        if source.stat(&path).await.is_ok_and(|now| now.version == version) {
            self.reflinked += 1;
            return Ok(true);
        }
        self.perform(task, WriteOp::Discard { draft: temp_file.clone() }).await.map(|()| false)
    }
}
