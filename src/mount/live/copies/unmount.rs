//! Removes a copy directory without losing its changes.

use std::path::Path;

use sandfs_core::{Error, ErrorKind, Result, blocking, boxed};

use super::{Attached, Copies, remove_files};
use crate::{
    mount::{
        live::{LiveDirectory, block_on},
        nfs::os::processes_using,
    },
    platform::quote_path,
};

impl Copies {
    /// Imports a copy's changes, makes them durable, and only then removes the copy. Returns notes
    /// about what was not kept or not removed.
    #[boxed]
    pub async fn unmount(&self, dir: &Path, mode: UnmountMode) -> Result<Vec<String>> {
        let Some(Attached { record, workspace, handle }) = self.attached.lock().get(dir).cloned()
        else {
            return Ok(Vec::new());
        };
        let refuse = |kind, why: String| {
            Error::new(kind, format!("cannot unmount {}: {why}", quote_path(dir)))
        };
        let programs =
            if mode == UnmountMode::IfUnused { processes_using(dir) } else { Vec::new() };
        if !programs.is_empty() {
            let why = format!(
                "it is busy, in use by {}; close or leave it there, or use \
                 \"sandfs unmount --force\"",
                programs.join(", ")
            );
            return Err(refuse(ErrorKind::Busy, why));
        }
        if mode == UnmountMode::Discarding {
            if let Some(mut directory) = handle.abandon().await? {
                directory.discard();
            }
            self.forget(&record);
            if record.is_intact() {
                blocking(move || {
                    remove_files(&record);
                    Ok(())
                })
                .await?;
            }
            return Ok(Vec::new());
        }
        let home = self.home().clone();
        let closing = record.clone();
        let shown_dir = quote_path(dir);
        let accept = move |directory: &mut LiveDirectory| {
            let left_out = directory.left_out();
            if mode != UnmountMode::Forced
                && let Some(first) = left_out.first()
            {
                let more = if left_out.len() > 1 {
                    format!(", nor were {} more", left_out.len() - 1)
                } else {
                    String::new()
                };
                let message = format!(
                    "cannot unmount {shown_dir}: a change there was not kept ({first}){more}; \
                     undo it or move it elsewhere, or lose it with \"sandfs unmount --force\""
                );
                return Err(Error::new(ErrorKind::Policy, message));
            }
            block_on(workspace.sync())?;
            // From here on, no later process may read the missing files as deletions.
            closing.remove(&home);
            Ok(())
        };
        let Some(mut directory) = handle.close(false, accept).await? else { return Ok(Vec::new()) };
        let mut notes =
            Vec::from_iter(directory.left_out().into_iter().map(|why| format!("not kept: {why}")));
        let removed = record.clone();
        let is_gone = blocking(move || directory.remove_copy(removed.existed_before)).await;
        self.forget(&record);
        if !is_gone? {
            notes.push(format!(
                "a program is still writing in {}, so its latest files stay there",
                quote_path(dir)
            ));
        }
        Ok(notes)
    }
}

/// What an unmount does about programs that use the copy, and about its changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnmountMode {
    /// Fails if a program uses the copy, or if a change could not be imported.
    IfUnused,
    /// Fails only if a change could not be imported.
    EvenIfBusy,
    /// Also gives up the changes that could not be imported, such as those that a policy refused.
    Forced,
    /// Imports nothing, because the workspace is being deleted.
    Discarding,
}
