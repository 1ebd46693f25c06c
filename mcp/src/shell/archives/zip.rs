//! `zip` and `unzip`

use std::{
    collections::HashSet,
    io::{Cursor, Write},
    path::Path,
};

use bashkit::{BuiltinContext, clap};
use sandfs_core::Result;
use zip::{ZipArchive, ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{Body, Budget, Item, chosen, damaged, gather, matcher, unpack};
use crate::{
    answer::invalid,
    shell::{
        commands::lines,
        names::{failed, to_bytes, to_text},
    },
};

#[derive(clap::Args)]
pub(in crate::shell) struct Zip {
    /// Take in all that folders hold. Symlinks are stored as such
    #[arg(short, long)]
    recurse_paths: bool,
    /// Store names without their folders
    #[arg(short, long)]
    junk_paths: bool,
    #[arg(short, long)]
    quiet: bool,
    #[arg(short = 'x', long, value_name = "GLOB", num_args = 1..)]
    exclude: Vec<String>,
    #[arg(short = 'y', short_aliases = ['9', 'u'], hide = true, action = clap::ArgAction::Count)]
    symlinks: u8,
    /// One that exists is added to
    archive: String,
    #[arg(required = true)]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub(in crate::shell) struct Unzip {
    /// Only list what it holds
    #[arg(short)]
    list: bool,
    /// Print the files' content, and write none
    #[arg(short)]
    pipe: bool,
    /// Replace files that exist
    #[arg(short)]
    overwrite: bool,
    /// Leave files that exist
    #[arg(short)]
    never: bool,
    #[arg(short, action = clap::ArgAction::Count)]
    quiet: u8,
    /// Unpack into this folder
    #[arg(short)]
    dir: Option<String>,
    archive: String,
    names: Vec<String>,
}

fn read(bytes: &[u8]) -> Result<Vec<Item>> {
    let (mut archive, mut budget) =
        (ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, Budget::default());
    let item = |index| {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.trim_end_matches('/').to_owned();
        let time = entry.last_modified().and_then(|it| chrono::NaiveDateTime::try_from(it).ok());
        let (content, time) =
            (budget.read(&mut entry)?, time.map(|it| it.and_utc().timestamp() as u64));
        let body = match () {
            () if entry.is_dir() => Body::Dir,
            () if entry.is_symlink() => Body::Symlink(to_text(&content)),
            () => Body::File(content),
        };
        Ok(Item {
            name,
            body,
            mode: entry.unix_mode().filter(|it| it & 0o777 != 0).unwrap_or(0o644),
            time,
        })
    };
    let count = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?.len();
    (0..count).map(item).collect()
}

fn pack(items: &[Item]) -> ZipResult<Vec<u8>> {
    let mut out = ZipWriter::new(Cursor::new(Vec::new()));
    for item in items {
        let time = item.time.and_then(|it| chrono::DateTime::from_timestamp(it as i64, 0));
        let time = time.and_then(|it| it.naive_utc().try_into().ok()).unwrap_or_default();
        let options =
            SimpleFileOptions::default().unix_permissions(item.mode).last_modified_time(time);
        match &item.body {
            Body::Dir => out.add_directory(&item.name, options)?,
            Body::Symlink(target) => out.add_symlink(&item.name, target, options)?,
            _ => {
                out.start_file(&item.name, options)?;
                out.write_all(item.content())?;
            }
        }
    }
    Ok(out.finish()?.into_inner())
}

impl Zip {
    pub async fn run(mut self, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        if Path::new(&self.archive).extension().is_none() {
            self.archive += ".zip";
        }
        let (fs, path) = (&*cx.fs, bashkit::normalize_path(&cx.cwd.join(&self.archive)));
        let is_excluded = matcher(&self.exclude, false)?;
        let is_left_out =
            |name: &str| is_excluded(name) || bashkit::normalize_path(&cx.cwd.join(name)) == path;
        let mut new = gather(fs, cx.cwd, &self.names, self.recurse_paths, is_left_out).await?;
        new.retain(|item| item.name != "." && !(self.junk_paths && matches!(item.body, Body::Dir)));
        for item in &mut new {
            let last = item.name.rsplit('/').next().filter(|_| self.junk_paths);
            item.name = last.unwrap_or(item.name.trim_start_matches("./")).into();
            if to_bytes(&item.name) != item.name.as_bytes() {
                return Err(invalid(format!("the name {:?} is not UTF-8; use tar", item.name)));
            }
        }
        let (added, names) = (
            lines(new.iter().map(|it| format!("  adding: {}", it.shown()))),
            new.iter().map(|it| it.name.clone()),
        );
        let (names, mut all) = (names.collect::<HashSet<_>>(), Vec::new());
        if fs.exists(&path).await.map_err(failed(&self.archive))? {
            all = read(&fs.read_file(&path).await.map_err(failed(&self.archive))?)?;
        }
        all.retain(|item| !names.contains(&item.name));
        all.extend(new);
        let packed = pack(&all).map_err(|cause| invalid(cause.to_string()))?;
        fs.write_file(&path, &packed).await.map_err(failed(&self.archive))?;
        Ok(if self.quiet { Vec::new() } else { added })
    }
}

impl Unzip {
    pub async fn run(self, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (fs, dir) = (&*cx.fs, cx.cwd.join(self.dir.as_deref().unwrap_or(".")));
        let bytes =
            fs.read_file(&cx.cwd.join(&self.archive)).await.map_err(failed(&self.archive))?;
        let (all, mut items) = (chosen(read(&bytes)?, &self.names)?, Vec::new());
        if self.list {
            return Ok(lines(
                all.iter().map(|it| format!("{:>9}  {}", it.content().len(), it.shown())),
            ));
        } else if self.pipe {
            return Ok(all.iter().flat_map(Item::content).copied().collect());
        }
        for item in all {
            let is_taken = fs.lstat(&dir.join(item.name.trim_start_matches('/'))).await.is_ok();
            if !is_taken || self.overwrite || matches!(item.body, Body::Dir) {
                items.push(item);
            } else if !self.never {
                return Err(invalid(format!(
                    "{} exists; add -o to replace it, or -n to keep it",
                    item.name
                )));
            }
        }
        unpack(fs, &dir, &items, 0).await?;
        Ok(lines(
            items
                .iter()
                .filter(|_| self.quiet == 0)
                .map(|it| format!("  inflating: {}", it.shown())),
        ))
    }
}
