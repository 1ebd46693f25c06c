//! `sandfs unmount`

use std::{ffi::OsString, path::Path, time::Duration};

use anyhow::{Result, bail};

use crate::{
    api::UnmountCopy,
    cli::{Context, context::is_path, output},
    client::Client,
    mount::nfs::{Located, MountLocation},
    platform::{program, shown},
};

/// How long a daemon may stay silent before it counts as dead.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, to unmount it everywhere, or one place where it is mounted
    #[arg(value_name = "WS|DIR")]
    what: OsString,
    /// Take it away even while programs use it. A copy also loses the changes that a policy refused
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let locations = self.locations(cx)?;
        let had_copy = self.remove_copies(cx)?;
        if had_copy && locations.is_empty() {
            return Ok(());
        }
        // A daemon that died is started again, to take what the mount has not written yet.
        match Client::open_within(&cx.home()?, &program(), PATIENCE) {
            Ok(client) => cx.client = Some(client),
            // Only Linux can take a mount away and keep its unwritten data for the next daemon.
            Err(error) if !locations.is_empty() && !cfg!(target_os = "linux") => {
                if !self.force {
                    bail!(
                        "{error}\nwithout the daemon, unmounting loses what is not written yet; \
                         add --force to accept that"
                    );
                }
            }
            Err(error) if !locations.is_empty() => output::note(format_args!(
                "{error}\nunmounting without the daemon; what is not written yet waits for it"
            )),
            Err(error) => return Err(error.into()),
        }
        if locations.is_empty() {
            let name = cx.workspace(&self.what)?;
            match cx.table()?.folders(&name).first() {
                Some(folder) => bail!(
                    "{} is part of a mount of all workspaces; \"sandfs unexport {name}\" removes it",
                    shown(&folder.dir)
                ),
                None => bail!("{name} is not mounted; see \"sandfs list\""),
            }
        }
        cx.detach(&locations, self.force || cx.client.is_none())
    }

    /// Removes the copy directories that the argument names. Returns whether there were any.
    fn remove_copies(&self, cx: &mut Context) -> Result<bool> {
        let mut copies = cx.copies()?;
        if copies.iter().any(|it| self.what == *it.name) {
            copies.retain(|it| self.what == *it.name);
        } else {
            let Ok(Located::Outside(path)) = cx.table()?.locate(self.what.as_ref()) else {
                return Ok(false);
            };
            copies.retain(|it| {
                path == it.dir()
                    || (is_path(&self.what) && !it.is_lost && path.starts_with(it.dir()))
            });
        }
        for copy in &copies {
            if copy.is_lost {
                output::note(copy.note());
                copy.dismiss(&cx.home()?);
            } else {
                cx.request(UnmountCopy {
                    dir: copy.dir().into(),
                    force: self.force,
                    even_if_busy: false,
                })?
                .iter()
                .for_each(output::note);
            }
        }
        Ok(!copies.is_empty())
    }

    fn locations(&self, cx: &mut Context) -> Result<Vec<MountLocation>> {
        let (all, table, path) = (cx.locations()?, cx.table()?, Path::new(&self.what));
        let pick = |wanted: &dyn Fn(&MountLocation) -> bool| -> Vec<MountLocation> {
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
