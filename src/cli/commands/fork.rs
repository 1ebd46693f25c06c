//! `sandfs fork`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::{export::take_back, list, mount::Target};
use crate::{
    api::{Delete, Describe, Export, ExportOptions, Fork, name_after, numbered_name},
    cli::{
        Context, Usage,
        context::{Subject, is_path, mount_place},
        flags::SourceFlags,
        output,
    },
    mount::nfs::MountVia,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, or a source
    #[arg(value_name = "SOURCE|WS")]
    from: OsString,
    /// The fork's name, or a folder to mount it on, which is written with a "/"
    #[arg(value_name = "NAME|DIR")]
    to: OsString,
    /// Make N forks, called NAME-1 to NAME-N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: Option<u32>,
    /// The fork's name, where it is not to be that of DIR
    #[arg(long)]
    name: Option<String>,
    /// How to show it in DIR [default: nfs where that can be had, and else copy]
    #[arg(long, value_enum, value_name = "KIND")]
    via: Option<MountVia>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let subject = cx.subject(&self.from)?;
        let (mut names, mut points) = (Vec::new(), Vec::new());
        for (name, dir) in self.targets()? {
            if let Some(dir) = dir {
                points.push(Target::check(cx, &name, &dir, self.via, ExportOptions::default())?);
            }
            names.push(name);
        }
        if self.via.is_some() && points.is_empty() {
            bail!(Usage("--via is for a fork in a folder, which is written with a \"/\"".into()));
        }
        match subject {
            Subject::Workspace(name) => {
                self.sources.refuse_for(&name)?;
                cx.request(Fork { name, names: names.clone() })?;
            }
            Subject::Source(source, _) => {
                let (first, others) = (names[0].clone(), names[1..].to_vec());
                self.sources.create(cx, &first, Some(source), false)?;
                cx.request(Fork { name: first.clone(), names: others })
                    .inspect_err(|_| take_back(cx, &first))?;
            }
        }
        for (index, point) in points.iter().enumerate() {
            let name = &names[index];
            let offer = cx.request(Describe { name: name.clone() })?.offer.unwrap_or_default();
            if let Err(error) = point.mount(cx, name, offer) {
                // Nothing has written to these, and their names are wanted for the next try.
                for name in &names[index..] {
                    let _ = cx.request(Delete { name: name.clone(), force: true });
                }
                return Err(error);
            }
        }
        if points.is_empty() {
            show_in_overview(cx, &names)?;
        }
        if !cx.json {
            return Ok(output::lines(&names)?);
        }
        let whereabouts = list::Whereabouts::read(cx)?;
        let entries =
            names.into_iter().map(|name| Ok(whereabouts.entry(&cx.request(Describe { name })?)));
        Ok(output::json(entries.collect::<Result<Vec<_>>>()?)?)
    }

    /// The name of each fork, and its folder if it is to be mounted.
    fn targets(&self) -> Result<Vec<(String, Option<PathBuf>)>> {
        let dir = is_path(&self.to).then(|| mount_place(self.to.as_ref())).transpose()?;
        let dir: Option<PathBuf> = dir.map(|dir| dir.components().collect());
        let own = dir.as_deref().map_or_else(|| self.to.to_string_lossy().into(), name_after);
        let name = self.name.clone().unwrap_or(own);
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

/// Where all workspaces are mounted, a fork is a folder there even if its parent is not.
fn show_in_overview(cx: &mut Context, names: &[String]) -> Result<()> {
    if cx.table()?.overviews().next().is_some() {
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
