//! `sandfs unmount`

use std::{ffi::OsString, path::Path, time::Duration};

use anyhow::{Result, bail};

use crate::{
    cli::{Context, context::is_path, output},
    daemon::{
        Client,
        mounts::{Located, Place},
        process::program,
        shown,
    },
};

/// How long a daemon may stay silent before it counts as dead.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, to unmount it everywhere, or one place where it is mounted
    #[arg(value_name = "WS|DIR")]
    what: OsString,
    /// Take the mount away even while programs use it. They go on until they close their files
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let places = self.places(cx)?;
        // A daemon that died is started again, to take what the mount has not written yet.
        match Client::open_within(&cx.home()?, &program(), PATIENCE) {
            Ok(client) => cx.client = Some(client),
            Err(error) if !places.is_empty() => output::note(format_args!(
                "{error}\nunmounting without the daemon; what is not written yet waits for it"
            )),
            Err(error) => return Err(error.into()),
        }
        if places.is_empty() {
            let name = cx.workspace(&self.what)?;
            match cx.table()?.folders(&name).first() {
                Some(folder) => bail!(
                    "{} is part of a mount of all workspaces; \"sandfs unexport {name}\" removes it",
                    shown(&folder.dir)
                ),
                None => bail!("{name} is not mounted; see \"sandfs list\""),
            }
        }
        cx.detach(&places, self.force || cx.client.is_none())
    }

    fn places(&self, cx: &mut Context) -> Result<Vec<Place>> {
        let (all, table, path) = (cx.places()?, cx.table()?, Path::new(&self.what));
        let pick = |wanted: &dyn Fn(&Place) -> bool| -> Vec<Place> {
            all.iter().filter(|place| wanted(place)).cloned().collect()
        };
        let named = pick(&|place| place.name.as_deref().is_some_and(|name| self.what == name));
        let exact = pick(&|place| place.is_at(&table, path));
        Ok(match table.locate(path) {
            _ if !named.is_empty() => named,
            _ if !exact.is_empty() || !is_path(&self.what) => exact,
            Ok(Located::Inside { mount, .. }) if mount.name.is_some() => {
                pick(&|p| p.dir == mount.dir)
            }
            Ok(Located::Overview(dir)) => pick(&|place| place.dir == dir),
            _ => Vec::new(),
        })
    }
}
