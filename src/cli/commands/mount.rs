//! `sandfs mount`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::export::{export, take_back};
use crate::{
    cli::{
        Context,
        context::{Subject, mount_place, name_after},
        flags::{NamingFlags, ShareFlags},
        output,
    },
    daemon::{
        mounts::{MountPoint, System},
        process::program,
        request::{Offer, Share, SourceName},
        shown,
    },
};

#[derive(clap::Args)]
#[command(
    override_usage = "sandfs mount [OPTIONS] <SOURCE|WS> <DIR>\n       sandfs mount --all <DIR>"
)]
pub(in crate::cli) struct Args {
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS", required_unless_present = "all")]
    subject: Option<OsString>,
    /// Where to mount it: an empty folder, or one to be made; on Windows a free drive, such as Z:
    #[arg(required_unless_present = "all")]
    dir: Option<PathBuf>,
    /// Make one mount in which every exported workspace is a folder, so that forks need no sudo
    #[arg(long, value_name = "DIR", conflicts_with_all = ["subject", "name", "map", "frozen", "no_pin"])]
    all: Option<PathBuf>,
    #[command(flatten)]
    naming: NamingFlags,
    #[command(flatten)]
    share: ShareFlags,
}

pub(super) fn mount(
    cx: &mut Context,
    name: Option<&str>,
    offer: Offer,
    point: &MountPoint,
) -> Result<Share> {
    let share = export(cx, name, offer, true)?;
    point.attach(cx.client()?, &share, &program())?;
    Ok(share)
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let (share, point) = match (self.subject.as_ref().zip(self.dir.as_ref()), &self.all) {
            (Some((subject, dir)), _) => self.mount_one(cx, subject, dir)?,
            (None, all) => {
                let point = MountPoint::check(
                    &cx.home()?,
                    None,
                    &mount_place(&all.clone().unwrap_or_default())?,
                )?;
                (mount(cx, None, self.share.offer(), &point)?, point)
            }
        };
        if cx.json {
            let mut described = share.describe(System::THIS, &point.dir);
            output::set_path(&mut described, "dir", point.dir.as_os_str().as_encoded_bytes());
            return Ok(output::json(described)?);
        }
        let what = share.name.unwrap_or("every exported workspace".into());
        Ok(output::lines([format_args!("{what} is mounted at {}", shown(&point.dir))])?)
    }

    fn mount_one(
        &self,
        cx: &mut Context,
        word: &OsString,
        dir: &Path,
    ) -> Result<(Share, MountPoint)> {
        let subject = cx.subject(word)?;
        let place = mount_place(dir)?;
        let name = self.naming.name(&subject, place.file_name().map(|_| name_after(&place)))?;
        let point =
            MountPoint::check(&cx.home()?, Some(&name), if cfg!(windows) { &place } else { dir })?;
        if matches!(&subject, Subject::Source(SourceName::Folder(path), _) if point.dir == *path) {
            bail!("cannot mount {} on itself; choose another folder", shown(dir));
        }
        let is_new = self.naming.provide(cx, subject, &name)?;
        let share = mount(cx, Some(&name), self.share.offer(), &point);
        if share.is_err() && is_new {
            take_back(cx, &name);
        }
        Ok((share?, point))
    }
}
