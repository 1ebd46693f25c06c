//! `sandfs unmount`

use std::{ffi::OsString, path::Path, time::Duration};

use anyhow::{Result, bail};

use crate::{
    api::UnmountCopy,
    cli::{Context, context::is_path, output},
    client::Client,
    mount::nfs::{Located, MountLocation},
    platform::{program, quote_path},
};

/// How long a daemon may stay silent before it counts as dead.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, to unmount it everywhere, or one folder where it is mounted
    #[arg(value_name = "WS|DIR")]
    target: OsString,
    /// Unmount even while programs are using it. A copy also loses the changes that a policy
    /// refused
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
        // A daemon that has died is restarted, to receive the data that the mount has not written
        // yet.
        match Client::open_within(&cx.home()?, &program(), DAEMON_TIMEOUT) {
            Ok(client) => cx.client = Some(client),
            // Only Linux can detach a mount and keep its unwritten data for the next daemon.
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
            let name = cx.workspace(&self.target)?;
            match cx.mount_table()?.folders(&name).first() {
                Some(folder) => bail!(
                    "{} is part of a mount of all workspaces; \"sandfs unexport {name}\" removes it",
                    quote_path(&folder.dir)
                ),
                None => bail!("{name} is not mounted; see \"sandfs list\""),
            }
        }
        cx.detach(&locations, self.force || cx.client.is_none())
    }

    /// Removes the copy directories that the argument names. Returns whether there were any.
    fn remove_copies(&self, cx: &mut Context) -> Result<bool> {
        let mut copies = cx.copies()?;
        if copies.iter().any(|it| self.target == *it.name) {
            copies.retain(|it| self.target == *it.name);
        } else {
            let Ok(Located::Outside(path)) = cx.mount_table()?.locate(self.target.as_ref()) else {
                return Ok(false);
            };
            copies.retain(|it| {
                path == it.dir()
                    || (is_path(&self.target) && !it.is_lost && path.starts_with(it.dir()))
            });
        }
        for copy in &copies {
            if copy.is_lost {
                output::note(copy.lost_message());
                copy.remove_if_lost(&cx.home()?);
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

    /// Returns the mounts that the argument names, by workspace name or by path.
    fn locations(&self, cx: &mut Context) -> Result<Vec<MountLocation>> {
        let all = cx.locations()?;
        let table = cx.mount_table()?;
        let path = Path::new(&self.target);
        let pick = |wanted: &dyn Fn(&MountLocation) -> bool| -> Vec<MountLocation> {
            all.iter().filter(|location| wanted(location)).cloned().collect()
        };
        let named =
            pick(&|location| location.name.as_deref().is_some_and(|name| self.target == name));
        let exact = pick(&|location| location.is_at(&table, path));
        Ok(match table.locate(path) {
            _ if !named.is_empty() => named,
            _ if !exact.is_empty() || !is_path(&self.target) => exact,
            Ok(Located::Inside { mount, .. }) if mount.name.is_some() => {
                pick(&|p| p.dir == mount.dir)
            }
            Ok(Located::Overview(dir)) => pick(&|location| location.dir == dir),
            _ => Vec::new(),
        })
    }
}
