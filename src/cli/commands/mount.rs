//! `sandfs mount`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde_json::json;

use crate::{
    api::{Share, SourceName, name_after},
    cli::{
        Context,
        context::{SourceOrWorkspace, mount_path},
        flags::{CacheFlags, NamingFlags, ShareFlags},
        mounting::{MountTarget, attach, delete_new_workspace},
        output,
    },
    mount::nfs::{MountPoint, MountVia, System},
    platform::quote_path,
};

#[derive(clap::Args)]
#[command(
    override_usage = "sandfs mount [OPTIONS] <SOURCE|WS> <DIR>\n       sandfs mount --all <DIR>"
)]
pub(in crate::cli) struct Args {
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS", required_unless_present = "all")]
    operand: Option<OsString>,
    /// Where to mount it: an empty or a new folder. For NFS on Windows, a free drive such as Z:
    #[arg(required_unless_present = "all")]
    dir: Option<PathBuf>,
    /// Mount all exported workspaces as folders of DIR, so that later forks need no sudo
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["operand", "name", "map", "frozen", "no_pin", "follow", "via"])]
    all: Option<PathBuf>,
    /// How to provide DIR [default: nfs if possible, or else copy]
    #[arg(long, value_enum, value_name = "KIND")]
    via: Option<MountVia>,
    #[command(flatten)]
    naming: NamingFlags,
    #[command(flatten)]
    share: ShareFlags,
    #[command(flatten)]
    cache: CacheFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let (name, share, dir) = match (self.operand.as_ref().zip(self.dir.as_ref()), &self.all) {
            (Some((operand, dir)), _) => self.mount_one(cx, operand, dir)?,
            (None, all) => {
                let point = MountPoint::check(
                    &cx.home()?,
                    None,
                    &mount_path(&all.clone().unwrap_or_default())?,
                )?;
                let share =
                    attach(cx, None, self.share.export_options(), &point, self.cache.nocto())?;
                ("every exported workspace".into(), Some(share), point.dir)
            }
        };
        if cx.json {
            let copy = || json!({ "name": name, "via": MountVia::Copy.name() });
            let mut described = share.map_or_else(copy, |it| it.describe(System::THIS, &dir));
            output::set_path(&mut described, "dir", dir.as_os_str().as_encoded_bytes());
            return Ok(output::json(described)?);
        }
        Ok(output::lines([format_args!("{name} is mounted at {}", quote_path(&dir))])?)
    }

    /// Mounts one source or workspace. Returns the workspace's name, its share unless it is a copy,
    /// and the folder.
    fn mount_one(
        &self,
        cx: &mut Context,
        arg: &OsString,
        dir: &Path,
    ) -> Result<(String, Option<Share>, PathBuf)> {
        let operand = cx.source_or_workspace(arg)?;
        let mount_dir = mount_path(dir)?;
        let name =
            self.naming.name(&operand, mount_dir.file_name().map(|_| name_after(&mount_dir)))?;
        let target = MountTarget::check(
            cx,
            &name,
            if cfg!(windows) { &mount_dir } else { dir },
            self.via,
            self.share.export_options(),
        )?;
        if matches!(&operand, SourceOrWorkspace::Source(SourceName::Folder(path), _) if target.dir() == path)
        {
            bail!("cannot mount {} on itself; choose another folder", quote_path(dir));
        }
        let is_new = self.naming.ensure_workspace(cx, operand, &name)?;
        let share = target.mount(cx, &name, self.share.export_options(), self.cache.nocto());
        if share.is_err() && is_new {
            delete_new_workspace(cx, &name);
        }
        Ok((name, share?, target.dir().into()))
    }
}
