//! Renames a workspace together with everything that goes by its name.
//!
//! A rename writes several records to the store and rewrites those of copy directories. An intent
//! file in the home announces it first, so that the next daemon can finish it after a crash.

use std::{fs, io};

use sandfs_core::{Error, ErrorKind, Result, Store, check_workspace_name};

use crate::{
    api::*,
    host::{Host, Session, saved::summary},
    mount::{copy_records, nfs},
    platform::{Home, cannot, quote_path, system},
};

/// The file that holds `ID NEW_NAME` while a rename is under way.
const INTENT: &str = "renaming";

/// Finishes the rename that a crash or a failed write interrupted, if there is one.
pub(in crate::host) async fn finish_interrupted_rename(home: &Home, store: &Store) -> Result<()> {
    let Ok(intent) = fs::read_to_string(home.runtime_file(INTENT)) else { return Ok(()) };
    let parsed = intent.split_once(' ').and_then(|(id, name)| Some((id.parse().ok()?, name)));
    match parsed {
        Some((id, name)) if store.info_by_id(id).is_ok() => carry_out(home, store, id, name).await,
        _ => remove_intent(home),
    }
}

/// Does the writes of an announced rename. Each of them can be repeated.
async fn carry_out(home: &Home, store: &Store, id: u64, name: &str) -> Result<()> {
    if let Err(error) = store.rename(id, name) {
        // The store refuses a name before it writes anything, so there is nothing to finish.
        if matches!(error.kind(), ErrorKind::Exists | ErrorKind::Invalid) {
            remove_intent(home)?;
        }
        return Err(error);
    }
    copy_records::update_names(home, store)
        .map_err(cannot("record the name for a copy directory"))?;
    store.sync().await?;
    remove_intent(home)
}

fn remove_intent(home: &Home) -> Result<()> {
    let path = home.runtime_file(INTENT);
    let remove = || {
        fs::remove_file(&path)?;
        path.parent().map_or(Ok(()), system::sync_dir)
    };
    remove().map_err(cannot::<io::Error>(format!("remove {}", quote_path(&path))))
}

impl Host {
    /// A sandbox has the workspace's name in its variables, and in the path of its mount.
    async fn check_no_sandbox(&self, name: &str) -> Result<()> {
        let in_use = self.sandboxes.workspaces().await;
        let mut names = in_use.iter().filter_map(|workspace| workspace.name());
        if !names.any(|other| WorkspaceRef::parse(&other).name() == name) {
            return Ok(());
        }
        let message = format!(
            "cannot rename {name}: a sandbox of it is running; wait for its commands, or end it \
             with \"sandfs stop {name}\""
        );
        Err(Error::new(ErrorKind::Busy, message))
    }

    /// The kernel's table of mounts has the name, and only mounting again changes that.
    fn check_no_mount(&self, name: &str, to: &str) -> Result<()> {
        self.reload_mounts();
        for location in nfs::locations(self.home(), &self.sources.watch.table()) {
            let Some(mounted) = location.name.as_deref().map(WorkspaceRef::parse) else { continue };
            if mounted.name() == name {
                let message = format!(
                    "cannot rename {name}: {mounted} has an NFS mount at {}; unmount that folder \
                     with \"sandfs unmount DIR\", rename, and then run \"sandfs mount {} DIR\"",
                    quote_path(&location.dir),
                    WorkspaceRef::parse(to).at(mounted.snapshot()),
                );
                return Err(Error::new(ErrorKind::Busy, message));
            }
        }
        Ok(())
    }
}

impl Handles<Rename> for Session {
    async fn handle(&mut self, Rename { name, to }: Rename) -> Result<Summary> {
        let host = &self.host;
        let saved = host.saved()?;
        let reference = WorkspaceRef::parse(&name);
        if reference.is_snapshot() {
            let message = "a snapshot cannot be renamed; fork it under the name that you want";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        check_workspace_name(&to)?;
        let info = saved.owner_info(&reference)?;
        if info.name == to {
            return Ok(summary(info));
        }
        if saved.info(&to).is_ok() {
            let message = format!("a workspace named {to} exists already; choose another name");
            return Err(Error::new(ErrorKind::Exists, message));
        }
        host.check_no_sandbox(&info.name).await?;

        // The lock also keeps other renames from running.
        let lock = host.shares.lock().await?;
        host.check_no_mount(&info.name, &to)?;
        let home = host.home();
        let writes = async {
            finish_interrupted_rename(home, &saved.store).await?;
            home.replace(INTENT, format!("{} {to}", info.id).as_bytes())?;
            carry_out(home, &saved.store, info.id, &to).await
        };
        let outcome = writes.await;
        // Even a rename that failed may have changed names in the store.
        let all = saved.store.list();
        for one in &all {
            host.shares.server()?.rename(one.id, &one.name);
        }
        drop(lock);

        let renamed = saved.store.info_by_id(info.id)?;
        for one in &all {
            let is_renamed = WorkspaceRef::parse(&one.name).name() == renamed.name;
            if is_renamed && host.shares.options(one.id).is_some() {
                // Opening a workspace tells it under which name to look for its mounts.
                let _ = saved.open(one.id).await;
            }
        }
        host.shares.revalidate_overviews().await;
        outcome.map(|()| summary(renamed))
    }
}
