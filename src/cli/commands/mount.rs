//! `sandfs mount`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde_json::json;

use super::export::{export, take_back};
use crate::{
    api::{
        CopyOptions, Describe, ExportOptions, MountCopy, Share, SourceName, Unexport, name_after,
    },
    cli::{
        Context, Usage,
        context::{Subject, mount_place},
        flags::{NamingFlags, ShareFlags},
        output,
    },
    mount::{
        nfs,
        nfs::{MountPoint, MountVia, System, copy_target, is_drive, nfs_failure, nfs_obstacle},
    },
    platform::{program, shown},
};

#[derive(clap::Args)]
#[command(
    override_usage = "sandfs mount [OPTIONS] <SOURCE|WS> <DIR>\n       sandfs mount --all <DIR>"
)]
pub(in crate::cli) struct Args {
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS", required_unless_present = "all")]
    subject: Option<OsString>,
    /// Where to mount it: an empty folder, or one to be made; for NFS on Windows a free drive, such
    /// as Z:
    #[arg(required_unless_present = "all")]
    dir: Option<PathBuf>,
    /// Make one mount in which every exported workspace is a folder, so that forks need no sudo
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["subject", "name", "map", "frozen", "no_pin", "follow", "via"])]
    all: Option<PathBuf>,
    /// How to show it [default: nfs where that can be had, and else copy]
    #[arg(long, value_enum, value_name = "KIND")]
    via: Option<MountVia>,
    #[command(flatten)]
    naming: NamingFlags,
    #[command(flatten)]
    share: ShareFlags,
}

fn attach(
    cx: &mut Context,
    name: Option<&str>,
    offer: ExportOptions,
    point: &MountPoint,
) -> Result<Share> {
    let share = export(cx, name, offer, true)?;
    point.attach(cx.client()?, &share, &program())?;
    Ok(share)
}

/// A folder that was found fit for a workspace.
pub(super) enum Target {
    /// An NFS mount. The flag allows falling back to a copy if the mount is refused.
    Nfs(MountPoint, bool),
    /// A copy directory, with the reason why NFS is not used. `None` if the user asked for a copy.
    Copy(PathBuf, Option<&'static str>),
}

/// Whether the options make sense only for NFS.
fn needs_nfs(offer: ExportOptions) -> bool {
    offer.options.ticket || offer.listen.is_some() || offer.portmap
}

impl Target {
    pub fn check(
        cx: &mut Context,
        name: &str,
        dir: &Path,
        via: Option<MountVia>,
        offer: ExportOptions,
    ) -> Result<Self> {
        let home = cx.home()?;
        if via == Some(MountVia::Copy) && needs_nfs(offer) {
            bail!(Usage("--ticket, --listen and --portmap are for NFS, not for --via copy".into()));
        }
        let may_copy = via.is_none() && !needs_nfs(offer) && !is_drive(dir);
        let is_copy_already = via != Some(MountVia::Nfs) && nfs::copy_at(&home, dir)?.is_some();
        // With all workspaces mounted, one more folder is only a symlink.
        let has_mount = cx.table()?.overviews().next().is_some() && !cfg!(windows);
        let obstacle = if may_copy && !has_mount { nfs_obstacle(dir) } else { None };
        if via == Some(MountVia::Copy) || is_copy_already {
            return Ok(Self::Copy(copy_target(&home, Some(name), dir)?, None));
        }
        match (MountPoint::check(&home, Some(name), dir), obstacle) {
            (Ok(point), _) if point.is_done() || obstacle.is_none() => {
                Ok(Self::Nfs(point, may_copy))
            }
            (Err(error), None) => Err(error.into()),
            _ => Ok(Self::Copy(copy_target(&home, Some(name), dir)?, obstacle)),
        }
    }

    pub fn dir(&self) -> &Path {
        match self {
            Self::Nfs(point, _) => &point.dir,
            Self::Copy(dir, _) => dir,
        }
    }

    /// Puts the workspace there. Returns its share, unless it has become a copy.
    pub fn mount(
        &self,
        cx: &mut Context,
        name: &str,
        offer: ExportOptions,
    ) -> Result<Option<Share>> {
        let why = match self {
            Self::Copy(_, why) => *why,
            Self::Nfs(point, may_copy) => {
                let was_exported =
                    cx.request(Describe { name: name.into() }).is_ok_and(|it| it.offer.is_some());
                let error = match attach(cx, Some(name), offer, point) {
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
            read_only: offer.options.read_only,
            owner: None,
        };
        let warnings = cx.request_with_progress(|meter| MountCopy {
            name: name.into(),
            dir: self.dir().into(),
            options,
            meter,
        })?;
        if let Some(why) = why {
            output::note(MountVia::fallback_note(self.dir(), why));
        }
        output::warnings(name, &warnings);
        Ok(None)
    }
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let (name, share, dir) = match (self.subject.as_ref().zip(self.dir.as_ref()), &self.all) {
            (Some((subject, dir)), _) => self.mount_one(cx, subject, dir)?,
            (None, all) => {
                let point = MountPoint::check(
                    &cx.home()?,
                    None,
                    &mount_place(&all.clone().unwrap_or_default())?,
                )?;
                let share = attach(cx, None, self.share.offer(), &point)?;
                ("every exported workspace".into(), Some(share), point.dir)
            }
        };
        if cx.json {
            let copy = || json!({ "name": name, "via": MountVia::Copy.name() });
            let mut described = share.map_or_else(copy, |it| it.describe(System::THIS, &dir));
            output::set_path(&mut described, "dir", dir.as_os_str().as_encoded_bytes());
            return Ok(output::json(described)?);
        }
        Ok(output::lines([format_args!("{name} is mounted at {}", shown(&dir))])?)
    }

    fn mount_one(
        &self,
        cx: &mut Context,
        word: &OsString,
        dir: &Path,
    ) -> Result<(String, Option<Share>, PathBuf)> {
        let subject = cx.subject(word)?;
        let place = mount_place(dir)?;
        let name = self.naming.name(&subject, place.file_name().map(|_| name_after(&place)))?;
        let target = Target::check(
            cx,
            &name,
            if cfg!(windows) { &place } else { dir },
            self.via,
            self.share.offer(),
        )?;
        if matches!(&subject, Subject::Source(SourceName::Folder(path), _) if target.dir() == path)
        {
            bail!("cannot mount {} on itself; choose another folder", shown(dir));
        }
        let is_new = self.naming.provide(cx, subject, &name)?;
        let share = target.mount(cx, &name, self.share.offer());
        if share.is_err() && is_new {
            take_back(cx, &name);
        }
        Ok((name, share?, target.dir().into()))
    }
}
