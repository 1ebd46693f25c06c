//! `sandfs fork`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::{
    api::{Delete, Describe, Export, ExportOptions, Fork, name_after, numbered_name},
    cli::{
        Context, UsageError,
        context::{SourceOrWorkspace, is_path, mount_path},
        flags::{CacheFlags, SourceFlags},
        locations::WorkspaceLocations,
        mounting::{MountTarget, delete_new_workspace},
        output,
    },
    mount::nfs::MountVia,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, or a source
    #[arg(value_name = "SOURCE|WS")]
    from: OsString,
    /// The fork's name, or a folder to mount it on. A folder must contain a "/"
    #[arg(value_name = "NAME|DIR")]
    to: OsString,
    /// Make N forks, called NAME-1 to NAME-N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: Option<u32>,
    /// The fork's name [default: the name of DIR]
    #[arg(long)]
    name: Option<String>,
    /// How to provide DIR [default: nfs if possible, or else copy]
    #[arg(long, value_enum, value_name = "KIND")]
    via: Option<MountVia>,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    cache: CacheFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let operand = cx.source_or_workspace(&self.from)?;
        let mut names = Vec::new();
        let mut targets = Vec::new();
        for (name, dir) in self.names_and_dirs()? {
            if let Some(dir) = dir {
                targets.push(MountTarget::check(
                    cx,
                    &name,
                    &dir,
                    self.via,
                    ExportOptions::default(),
                )?);
            }
            names.push(name);
        }
        if self.via.is_some() && targets.is_empty() {
            bail!(UsageError(
                "--via is for a fork in a folder, which is written with a \"/\"".into()
            ));
        }
        let mut nocto = self.cache.nocto();
        match operand {
            SourceOrWorkspace::Workspace(name) => {
                self.sources.check_none_given(&name)?;
                if nocto.is_none() && !targets.is_empty() {
                    let table = cx.mount_table()?;
                    // With a mount of all workspaces, the fork is a folder of that.
                    let own = table.own_mount(&name).filter(|_| table.overviews().next().is_none());
                    nocto = own.map(|mount| mount.is_nocto);
                }
                cx.request(Fork { name, names: names.clone() })?;
            }
            SourceOrWorkspace::Source(source, _) => {
                let first = names[0].clone();
                let others = names[1..].to_vec();
                self.sources.create(cx, &first, Some(source), false)?;
                if let Err(error) = cx.request(Fork { name: first.clone(), names: others }) {
                    delete_new_workspace(cx, &first);
                    return Err(error);
                }
            }
        }
        for (index, target) in targets.iter().enumerate() {
            let name = &names[index];
            let export_options =
                cx.request(Describe { name: name.clone() })?.offer.unwrap_or_default();
            if let Err(error) = target.mount(cx, name, export_options, nocto) {
                // Nothing has written to these forks, and a retry needs their names.
                for name in &names[index..] {
                    let _ = cx.request(Delete { name: name.clone(), force: true });
                }
                return Err(error);
            }
        }
        if targets.is_empty() {
            show_in_overview(cx, &names)?;
        }
        if !cx.json {
            return Ok(output::lines(&names)?);
        }
        let locations = WorkspaceLocations::read(cx)?;
        let entries =
            names.into_iter().map(|name| Ok(locations.entry(&cx.request(Describe { name })?)));
        Ok(output::json(entries.collect::<Result<Vec<_>>>()?)?)
    }

    /// Returns the name of each fork, with its folder if it is to be mounted.
    fn names_and_dirs(&self) -> Result<Vec<(String, Option<PathBuf>)>> {
        let dir = if is_path(&self.to) { Some(mount_path(self.to.as_ref())?) } else { None };
        let dir: Option<PathBuf> = dir.map(|dir| dir.components().collect());
        let default_name =
            dir.as_deref().map_or_else(|| self.to.to_string_lossy().into(), name_after);
        let name = self.name.clone().unwrap_or(default_name);
        let Some(count) = self.count else { return Ok(vec![(name, dir)]) };
        let numbered = |number| {
            let with_suffix = |dir: &Path| {
                let mut text = dir.as_os_str().to_owned();
                text.push(format!("-{number}"));
                PathBuf::from(text)
            };
            (numbered_name(&name, number), dir.as_deref().map(with_suffix))
        };
        Ok((1..=count.into()).map(numbered).collect())
    }
}

/// Exports the forks if there is a `mount --all` mount, so that they appear in it even when their
/// parent is not exported.
fn show_in_overview(cx: &mut Context, names: &[String]) -> Result<()> {
    if cx.mount_table()?.overviews().next().is_some() {
        for name in names {
            if cx.request(Describe { name: name.clone() })?.offer.is_none() {
                cx.request(Export {
                    name: Some(name.clone()),
                    offer: ExportOptions::default(),
                    for_mount: true,
                })?;
            }
        }
    }
    Ok(())
}
