//! `sandfs export`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    cli::{
        Context,
        flags::{NamingFlags, ShareFlags},
        mounting::{delete_new_workspace, export},
        output,
    },
    mount::nfs::{System, free_drive},
    platform::{cannot, quote_path},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE; or a workspace
    #[arg(value_name = "SOURCE|WS")]
    operand: OsString,
    #[command(flatten)]
    naming: NamingFlags,
    #[command(flatten)]
    share: ShareFlags,
    /// The operating system to print the mount command for; windows implies --portmap
    #[arg(long, value_enum, value_name = "SYSTEM", default_value_t = System::THIS)]
    client: System,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let operand = cx.source_or_workspace(&self.operand)?;
        let name = self.naming.name(&operand, None)?;
        let is_new = self.naming.ensure_workspace(cx, operand, &name)?;
        let mut export_options = self.share.export_options();
        // Windows's client cannot be given a port. A daemon on Windows tries portmap by itself.
        export_options.portmap |= self.client == System::Windows && !cfg!(windows);
        let share = export(cx, Some(&name), export_options, false);
        if share.is_err() && is_new {
            delete_new_workspace(cx, &name);
        }
        let share = share?;

        let dir = cx.home()?.mount_dir(&name);
        let table = cx.mount_table()?;
        let dir = match (self.client, System::THIS) {
            (System::Windows, _) => free_drive(),
            (client, this) if client == this => dir,
            _ => format!("/mnt/{name}").into(),
        };
        if self.client == System::THIS
            && !cfg!(windows)
            && !table.mounts.iter().any(|mount| mount.dir == dir)
        {
            std::fs::create_dir_all(&dir).map_err(cannot(format!("make {}", quote_path(&dir))))?;
        }
        if share.ticket.is_none()
            && let Some(mount) = table.distinct_mounts(&name).first()
        {
            output::note(format_args!(
                "{name} is mounted at {} already; a second mount would not share its locks",
                quote_path(&mount.dir)
            ));
        }
        if cx.json {
            output::json(share.describe(self.client, &dir))?;
        } else {
            output::lines([share.mount_command(self.client, &dir)])?;
        }
        Ok(())
    }
}
