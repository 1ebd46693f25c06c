//! Shows a workspace in a folder for as long as this process wants it, as an NFS mount or a copy.

use std::path::{Path, PathBuf};

use sandfs_core::{Result, Timestamp, blocking, boxed};

use super::{ScopedMount, WorkspaceClient, workspace::Target};
use crate::{
    api::{CopyOptions, ExportOptions, MountCopy, PrepareMount, Unexport, UnmountCopy},
    mount::nfs::{MountVia, copy_target, is_drive, mount_namespace, nfs_failure, nfs_obstacle},
};

/// The most warnings about single files that are passed on.
const MAX_WARNINGS: usize = 10;

/// A workspace in a folder. It stays there until [`Self::end`], or else until this process ends.
pub struct Mounted {
    kind: Kind,
    /// What the user should know, such as why the folder is a copy.
    pub notes: Vec<String>,
}

enum Kind {
    Nfs(ScopedMount),
    /// A copy that the workspace had in the folder before is not this value's own, and stays.
    Copy {
        client: WorkspaceClient,
        dir: PathBuf,
        is_own: bool,
    },
}

impl Mounted {
    /// Returns the folder.
    pub fn dir(&self) -> &Path {
        match &self.kind {
            Kind::Nfs(mount) => &mount.dir,
            Kind::Copy { dir, .. } => dir,
        }
    }

    /// Takes the workspace out of the folder, and returns notes for the user.
    #[boxed]
    pub async fn end(self) -> Result<Vec<String>> {
        match self.kind {
            Kind::Nfs(mount) => blocking(|| mount.end()).await.map(|()| Vec::new()),
            Kind::Copy { is_own: false, .. } => Ok(Vec::new()),
            Kind::Copy { client, dir, is_own: true } => {
                let unmount = UnmountCopy { dir: dir.into(), force: false, even_if_busy: true };
                client.request(|_| unmount).await
            }
        }
    }
}

impl WorkspaceClient {
    /// Shows the workspace in `dir`, or in a temporary folder. Unless `via` chooses, that is an NFS
    /// mount where one can be had, and else a copy. `name` is as for [`Self::export`], and `nocto`
    /// as for [`PrepareMount`].
    #[boxed]
    pub async fn mount(
        &self,
        name: Option<&str>,
        dir: Option<PathBuf>,
        via: Option<MountVia>,
        nocto: Option<bool>,
    ) -> Result<Mounted> {
        let is_on_drive = dir.as_deref().is_some_and(is_drive);
        let why_not_nfs = match via.or(is_on_drive.then_some(MountVia::Nfs)) {
            Some(MountVia::Copy) => None,
            Some(MountVia::Nfs) => return self.mount_nfs(name, dir, nocto).await,
            None => match nfs_obstacle(dir.as_deref().unwrap_or("/".as_ref())) {
                Some(obstacle) if self.as_in_process().is_some() => Some(obstacle),
                // A saved workspace is tried anyway. It may be a folder in the mount of all
                // workspaces, and a symlink to that needs no right.
                obstacle => match self.mount_nfs(name, dir.clone(), nocto).await {
                    Ok(mounted) => return Ok(mounted),
                    Err(error) => Some(obstacle.or(nfs_failure(&error)).ok_or(error)?),
                },
            },
        };
        self.mount_copy(dir, why_not_nfs).await
    }

    /// If the mount fails, a share that was begun for it ends again.
    async fn mount_nfs(
        &self,
        name: Option<&str>,
        dir: Option<PathBuf>,
        nocto: Option<bool>,
    ) -> Result<Mounted> {
        let options = ExportOptions::default();
        let mount = match &self.target {
            Target::InProcess(workspace) => {
                let host = self.connector.host()?;
                let was_exported = host.is_exported(workspace);
                let namespace = mount_namespace();
                let nocto = self
                    .request(|name| PrepareMount { name: Some(name), nocto, namespace })
                    .await?;
                let share = self.export(name, options).await?;
                let mount =
                    blocking(move || ScopedMount::local_with(&share, dir.as_deref(), nocto)).await;
                host.reload_mounts();
                if mount.is_err() && !was_exported {
                    host.unexport(workspace).await?;
                }
                mount?
            }
            Target::Saved(saved) => {
                let was_exported = self.summary().await?.offer.is_some();
                let home = saved.home().clone();
                let name = saved.name();
                let mount = blocking(move || {
                    ScopedMount::saved_with(&home, &name, dir.as_deref(), options, nocto)
                })
                .await;
                if mount.is_err() && !was_exported {
                    let _ = self.request(|_| Unexport { name: saved.name() }).await;
                }
                mount?
            }
        };
        Ok(Mounted { kind: Kind::Nfs(mount), notes: Vec::new() })
    }

    /// `why_not_nfs` is `None` if the user asked for a copy, which is then made whatever its size.
    async fn mount_copy(&self, dir: Option<PathBuf>, why_not_nfs: Option<&str>) -> Result<Mounted> {
        let mut saved_name = None;
        if let Some(saved) = self.as_saved() {
            self.summary().await?;
            saved_name = Some(saved.name());
        }
        let pid = std::process::id();
        let temporary =
            || std::env::temp_dir().join(format!("sandfs-{pid}-{}", Timestamp::now().0));
        let dir = copy_target(self.home()?, saved_name.as_deref(), &dir.unwrap_or_else(temporary))?;
        let is_own = std::fs::read_dir(&dir).map_or(true, |mut entries| entries.next().is_none());
        let request = MountCopy {
            name: saved_name.unwrap_or_else(|| self.request_name()),
            dir: dir.clone().into(),
            options: CopyOptions {
                any_size: why_not_nfs.is_none(),
                read_only: false,
                owner: Some(pid),
            },
            meter: 0,
        };
        let warnings = self.request(|_| request).await?;
        let mut notes = Vec::from_iter(why_not_nfs.map(|why| MountVia::fallback_note(&dir, why)));
        notes.extend(warnings.into_iter().take(MAX_WARNINGS));
        Ok(Mounted { kind: Kind::Copy { client: self.clone(), dir, is_own }, notes })
    }
}
