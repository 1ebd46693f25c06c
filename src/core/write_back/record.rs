//! Carries out the tasks of an apply or its undoing so that a crash at any point loses nothing.
//!
//! What is overwritten is pinned, and the pins and the plan are durable, before the first write.

use std::{collections::HashMap, sync::Arc};

use super::tasks::{Task, Writer, temp_files};
use crate::{
    Error, ErrorKind, Ino, Kind, Result, Workspace,
    history::Retained,
    index::PinLevel,
    merge::Plan,
    storage::{Blob, Guard},
    tree::{ApplyRecord, Body, Content, Edit, ExtraRoots, History, HistoryEdit, Leaf, Leaves},
};

impl Writer<'_> {
    /// Pins the old content of each task and fixes its new content, so that both stay readable
    /// whatever happens to the destination.
    pub async fn pin(&self, plan: &Plan, tasks: &mut [Task]) -> Result<()> {
        let index = self.probe.index;
        for task in tasks.iter_mut().filter(|task| !task.is_chmod()) {
            let Some(old) = task.before.as_mut().filter(|old| old.kind() == Kind::File) else {
                continue;
            };
            let entry = old.entry().ok_or(ErrorKind::Stale)?;
            if let Some(&blob) = plan.proven.get(&entry) {
                old.body = Body::File(Content::of_source(
                    entry,
                    index.find(entry)?.listed_meta(),
                    Some(blob),
                ));
                continue;
            }
            *old =
                old.pinned(index, PinLevel::Always).await.map_err(|error| error.at(&task.path))?;
            if old.content(index).is_ok_and(|content| content.stored() < content.size) {
                return Err(super::tasks::changed_error(&task.path));
            }
        }
        for task in tasks.iter_mut().filter(|task| task.temp_file.is_some()) {
            if let Some(new) = task.after.as_mut().filter(|new| new.kind() == Kind::File) {
                new.body = Body::File(
                    new.content(index).map_err(|error| error.at(&task.path))?.into_owned(),
                );
            }
        }
        Ok(())
    }

    /// Freezes the entries of the files that are about to change, so that every workspace which
    /// follows them keeps what it sees.
    async fn freeze(&self, tasks: &[Task]) -> Result<()> {
        let index = self.probe.index;
        let mut roots_of_same_source = HashMap::<Ino, Vec<Ino>>::new();
        let _guard = index.storage.epoch.enter();
        let known = index.data();
        for task in tasks {
            let Some(old) = task.before.as_ref().filter(|old| old.kind() == Kind::File) else {
                continue;
            };
            let content = old.pinned(index, PinLevel::Small).await?.content(index)?.into_owned();
            let own = index.find(content.origin.ok_or(ErrorKind::Stale)?)?;
            let roots = roots_of_same_source
                .entry(task.root.ino)
                .or_insert_with(|| index.roots_of_same_source(&task.root));
            let entries = roots.iter().flat_map(|&root| known.entries_at(root, &task.below));
            // A change of mode is undone through the entry that was just made, so that entry must
            // go on following the source.
            for entry in entries.filter(|&entry| entry != own.ino || !task.is_chmod()) {
                index.freeze(entry, own.listed_meta(), content.as_blob())?;
            }
        }
        Ok(())
    }
}

/// Returns what the tasks' paths hold before and after, on top of what an unfinished apply
/// recorded.
pub(super) fn leaves(tasks: &[Task], unfinished: Option<&ApplyRecord>) -> [Leaves; 2] {
    let [mut before, mut after] =
        unfinished.map(|it| [it.before.clone(), it.after.clone()]).unwrap_or_default();
    for task in tasks {
        let entry =
            |leaf: &Option<Leaf>| Some((task.path.clone(), leaf.clone()?.without_entries()));
        // Where there is nothing now, the unfinished apply may have removed something. An empty
        // file that a program has made in a database's place does not replace that in the record.
        let is_empty =
            matches!(&task.before, Some(Leaf { body: Body::File(it), .. }) if it.size == 0);
        if !(is_empty && task.database.is_some() && before.contains_key(&task.path)) {
            before.extend(entry(&task.before));
        }
        after.remove(&task.path);
        after.extend(entry(&task.after));
    }
    [before, after]
}

impl Workspace {
    /// Commits edits to the record of the last apply. `blobs` is the content that was written for
    /// them.
    pub(super) async fn commit_history(
        &self,
        edits: Vec<HistoryEdit>,
        blobs: &[Blob],
    ) -> Result<()> {
        self.change_guarded(|mutation| {
            mutation.imports = true;
            mutation.blobs.extend(blobs);
            Ok(edits.iter().try_for_each(|edit| mutation.push(Edit::History(edit.clone())))?)
        })
        .await
    }

    /// Saves `record`, and writes the tasks, which must be pinned. The apply counts as unfinished
    /// until the caller says otherwise, unless this fails with the destination untouched.
    ///
    /// Writing can take long, so it gives up `guard`, under which the tasks were planned. What the
    /// tasks refer to stays in the store until the result is dropped.
    pub(super) async fn write_recorded(
        &self,
        writer: &mut Writer<'_>,
        tasks: &[Task],
        record: Arc<ApplyRecord>,
        blobs: &[Blob],
        guard: Guard,
    ) -> Result<Retained> {
        let state = self.state()?;
        let History { applied, temp_files: earlier, .. } = state.tree.history.clone();
        let _for_rollback = self.retain(&state, None, &guard);
        let sources = record.targets.values().copied().collect();
        let roots = ExtraRoots { sources, leaves: leaves(tasks, None).into() };
        let retained = self.retain(&state, Some(roots), &guard);
        drop(guard);
        writer.discard(earlier.as_deref().unwrap_or_default()).await?;
        let temp_files: Arc<[_]> = temp_files(tasks).into();
        let begin = vec![
            HistoryEdit::Applied(Some(record)),
            HistoryEdit::TempFiles(Some(temp_files.clone())),
        ];
        self.commit_history(begin, blobs).await?;
        self.sync().await?;
        let staged = async {
            writer.stage(tasks).await?;
            writer.freeze(tasks).await?;
            self.sync().await
        };
        if let Err(error) = staged.await {
            writer.discard(&temp_files).await?;
            self.commit_history(
                vec![HistoryEdit::Applied(applied), HistoryEdit::TempFiles(earlier)],
                &[],
            )
            .await?;
            return Err(error);
        }
        let Err(error) = writer.install(tasks).await else { return Ok(retained) };
        let _ = writer.discard(&temp_files).await;
        let advice =
            "only some files were written, each of them whole: apply again, or undo the apply";
        let kind =
            if error.kind() == ErrorKind::Denied { ErrorKind::Denied } else { ErrorKind::Io };
        Err(Error::new(kind, format!("{error}; {advice}")))
    }

    /// Returns whether an apply, or its undoing, was interrupted. Applying again finishes it, and
    /// undoing takes it back.
    pub fn is_applying(&self) -> Result<bool> {
        Ok(self.0.past.is_none() && self.state()?.tree.history.temp_files.is_some())
    }
}
