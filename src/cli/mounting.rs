//! Exports a workspace, and puts it at a folder as an NFS mount or a copy.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Context, UsageError, flags, output};
use crate::{
    api::{
        CopyOptions, Delete, Describe, Export, ExportOptions, MountCopy, Share, Unexport,
        WorkspaceRef,
    },
    mount::{
        nfs,
        nfs::{Located, MountPoint, MountVia, copy_target, is_drive, nfs_failure, nfs_obstacle},
    },
    platform::program,
};

/// Exports a workspace, or with no name all exported workspaces as one share. Prints a note if the
/// share keeps options from an earlier export that were not given this time.
pub(super) fn export(
    cx: &mut Context,
    name: Option<&str>,
    export_options: ExportOptions,
    for_mount: bool,
) -> Result<Share> {
    let share =
        cx.request(Export { name: name.map(String::from), offer: export_options, for_mount })?;
    let asked = flags::share_flags(ExportOptions {
        listen: export_options.listen.and(share.offer.listen),
        ..export_options
    });
    let mut kept = flags::share_flags(share.offer);
    kept.retain(|flag| !(asked.contains(flag) || (cfg!(windows) && flag == "--portmap")));
    if let Some(name) = name
        && !kept.is_empty()
        && !WorkspaceRef::parse(name).is_snapshot()
    {
        output::note(format_args!("{name} keeps {} until it is unexported", kept.join(" ")));
    }
    Ok(share)
}

/// Deletes a workspace that a failed command has just created, unless it has changes.
pub(super) fn delete_new_workspace(cx: &mut Context, name: &str) {
    let _ = cx.request(Delete { name: name.into(), force: false });
}

/// Exports a workspace, or with no name all exported ones, and mounts the share at `point`.
pub(super) fn attach(
    cx: &mut Context,
    name: Option<&str>,
    export_options: ExportOptions,
    point: &MountPoint,
    nocto: Option<bool>,
) -> Result<Share> {
    let share = export(cx, name, export_options, true)?;
    point.attach_with(cx.client()?, &share, &program(), nocto)?;
    let table = cx.mount_table()?;
    let is_nocto = match table.locate(&point.dir)? {
        Located::Inside { mount, .. } => mount.is_nocto,
        _ => table.overviews().any(|mount| mount.is_nocto),
    };
    if nocto.is_some_and(|wanted| wanted != is_nocto) {
        let flag = if is_nocto { "--cto" } else { "--nocto" };
        output::note(format_args!(
            "{flag} has no effect here: it is for a workspace's first mount, on Linux and in the daemon's mount namespace"
        ));
    }
    Ok(share)
}

/// A folder that has been checked, and the kind of live directory that it will become.
pub(super) enum MountTarget {
    /// An NFS mount. With `may_copy`, a mount that is refused falls back to a copy.
    Nfs { point: MountPoint, may_copy: bool },
    /// A copy directory. `why` says why NFS is not used, and is `None` if the user asked for a
    /// copy.
    Copy { dir: PathBuf, why: Option<&'static str> },
}

/// Returns whether the options make sense only for NFS.
fn needs_nfs(export_options: ExportOptions) -> bool {
    export_options.options.ticket || export_options.listen.is_some() || export_options.portmap
}

impl MountTarget {
    /// Checks that `dir` can hold the workspace `name`, and chooses between a mount and a copy.
    pub fn check(
        cx: &mut Context,
        name: &str,
        dir: &Path,
        via: Option<MountVia>,
        export_options: ExportOptions,
    ) -> Result<Self> {
        let home = cx.home()?;
        if via == Some(MountVia::Copy) && needs_nfs(export_options) {
            bail!(UsageError(
                "--ticket, --listen and --portmap are for NFS, not for --via copy".into()
            ));
        }
        let may_copy = via.is_none() && !needs_nfs(export_options) && !is_drive(dir);
        let is_copy_already = via != Some(MountVia::Nfs) && nfs::copy_at(&home, dir)?.is_some();
        // With all workspaces mounted, one more folder is only a symlink.
        let has_mount = cx.mount_table()?.overviews().next().is_some() && !cfg!(windows);
        let obstacle = if may_copy && !has_mount { nfs_obstacle(dir) } else { None };
        if via == Some(MountVia::Copy) || is_copy_already {
            return Ok(Self::Copy { dir: copy_target(&home, Some(name), dir)?, why: None });
        }
        match (MountPoint::check(&home, Some(name), dir), obstacle) {
            (Ok(point), _) if point.is_mounted() || obstacle.is_none() => {
                Ok(Self::Nfs { point, may_copy })
            }
            (Err(error), None) => Err(error.into()),
            _ => Ok(Self::Copy { dir: copy_target(&home, Some(name), dir)?, why: obstacle }),
        }
    }

    pub fn dir(&self) -> &Path {
        match self {
            Self::Nfs { point, .. } => &point.dir,
            Self::Copy { dir, .. } => dir,
        }
    }

    /// Mounts or copies the workspace. Returns its share, or `None` for a copy.
    pub fn mount(
        &self,
        cx: &mut Context,
        name: &str,
        export_options: ExportOptions,
        nocto: Option<bool>,
    ) -> Result<Option<Share>> {
        let why = match self {
            Self::Copy { why, .. } => *why,
            Self::Nfs { point, may_copy } => {
                let was_exported =
                    cx.request(Describe { name: name.into() }).is_ok_and(|it| it.offer.is_some());
                let error = match attach(cx, Some(name), export_options, point, nocto) {
                    Ok(share) => return Ok(Some(share)),
                    Err(error) => error,
                };
                if !may_copy {
                    return Err(error);
                }
                let Some(why) = error.downcast_ref().and_then(nfs_failure) else {
                    return Err(error);
                };
                if !was_exported {
                    let _ = cx.request(Unexport { name: name.into() });
                }
                Some(why)
            }
        };
        let options = CopyOptions {
            any_size: why.is_none(),
            read_only: export_options.options.read_only,
            owner: None,
        };
        let warnings = cx.request_with_progress(|progress_id| MountCopy {
            name: name.into(),
            dir: self.dir().into(),
            options,
            meter: progress_id,
        })?;
        if let Some(why) = why {
            output::note(MountVia::fallback_note(self.dir(), why));
        }
        output::warnings(name, &warnings);
        Ok(None)
    }
}
