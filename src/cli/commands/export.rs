//! `sandfs export`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::{Delete, Export, ExportOptions, Share, WorkspaceRef},
    cli::{
        Context, flags,
        flags::{NamingFlags, ShareFlags},
        output,
    },
    mount::nfs::{System, free_drive},
    platform::{cannot, shown},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS")]
    subject: OsString,
    #[command(flatten)]
    naming: NamingFlags,
    #[command(flatten)]
    share: ShareFlags,
    /// The system to print the command for; windows implies --portmap
    #[arg(long, value_enum, value_name = "SYSTEM", default_value_t = System::THIS)]
    client: System,
}

/// Exports, and says which options the share keeps that were not asked for.
pub(super) fn export(
    cx: &mut Context,
    name: Option<&str>,
    offer: ExportOptions,
    for_mount: bool,
) -> Result<Share> {
    let share = cx.request(Export { name: name.map(String::from), offer, for_mount })?;
    let asked =
        flags::words(ExportOptions { listen: offer.listen.and(share.offer.listen), ..offer });
    let mut kept = flags::words(share.offer);
    kept.retain(|word| !(asked.contains(word) || (cfg!(windows) && word == "--portmap")));
    if let Some(name) =
        name.filter(|name| !kept.is_empty() && !WorkspaceRef::parse(name).is_snapshot())
    {
        output::note(format_args!("{name} keeps {} until it is unexported", kept.join(" ")));
    }
    Ok(share)
}

/// Takes back a workspace that a failed command has just made. One with changes stays.
pub(super) fn take_back(cx: &mut Context, name: &str) {
    let _ = cx.request(Delete { name: name.into(), force: false });
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let subject = cx.subject(&self.subject)?;
        let name = self.naming.name(&subject, None)?;
        let is_new = self.naming.provide(cx, subject, &name)?;
        let mut offer = self.share.offer();
        // Windows's client cannot be given a port. A daemon on Windows tries portmap by itself.
        offer.portmap |= self.client == System::Windows && !cfg!(windows);
        let share = export(cx, Some(&name), offer, false);
        if share.is_err() && is_new {
            take_back(cx, &name);
        }
        let share = share?;

        let (dir, table) = (cx.home()?.mount_dir(&name), cx.table()?);
        let dir = match (self.client, System::THIS) {
            (System::Windows, _) => free_drive(),
            (client, this) if client == this => dir,
            _ => format!("/mnt/{name}").into(),
        };
        if self.client == System::THIS
            && !cfg!(windows)
            && !table.mounts.iter().any(|mount| mount.dir == dir)
        {
            std::fs::create_dir_all(&dir).map_err(cannot(format!("make {}", shown(&dir))))?;
        }
        if let Some(mount) = table.windows(&name).first().filter(|_| share.ticket.is_none()) {
            output::note(format_args!(
                "{name} is mounted at {} already; a second mount would not share its locks",
                shown(&mount.dir)
            ));
        }
        match cx.json {
            true => output::json(share.describe(self.client, &dir))?,
            false => output::lines([share.mount_command(self.client, &dir)])?,
        }
        Ok(())
    }
}
