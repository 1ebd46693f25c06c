//! `tar`, `zip` and `unzip`. The library's own cut long names, drop symlinks, and have a zip format
//! that no other program reads.

mod tar;
mod zip;

use std::{
    io::Read,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use bashkit::{FileSystem, FileType};
use sandfs_core::{Error, ErrorKind, Result};

pub(super) use self::{
    tar::Tar,
    zip::{Unzip, Zip},
};
use super::{MAX_FILE, names::failed};
use crate::{answer::invalid, report};

/// The most that an archive holds once it is unpacked.
const MAX_TOTAL: u64 = 4 * MAX_FILE;

enum Body {
    Dir,
    File(Vec<u8>),
    Symlink(String),
    /// Has the content of the earlier entry of this name.
    Twin(String),
}

/// One entry, with its names as a script has them.
struct Item {
    name: String,
    body: Body,
    mode: u32,
    /// Seconds since 1970.
    time: Option<u64>,
}

impl Item {
    fn content(&self) -> &[u8] {
        if let Body::File(bytes) = &self.body { bytes } else { &[] }
    }

    fn shown(&self) -> String {
        format!("{}{}", self.name, if matches!(self.body, Body::Dir) { "/" } else { "" })
    }
}

/// Counts what is unpacked or gathered.
#[derive(Default)]
struct Budget(u64);

impl Budget {
    fn spend(&mut self, len: usize) -> Result<()> {
        self.0 += len as u64 + 512;
        let message =
            || format!("the shell takes archives that hold up to {}", report::size(MAX_TOTAL));
        if self.0 > MAX_TOTAL { Err(Error::new(ErrorKind::TooLarge, message())) } else { Ok(()) }
    }

    fn read(&mut self, from: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        from.take(MAX_TOTAL + 1).read_to_end(&mut bytes).map_err(damaged)?;
        self.spend(bytes.len()).map(|()| bytes)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid(format!(
        "the archive cannot be read: {}",
        sandfs_core::quote(cause.to_string().as_bytes())
    ))
}

/// Whether one of the globs matches a name, or a folder above it; with `floats` at any depth.
fn matcher(globs: &[String], floats: bool) -> Result<impl Fn(&str) -> bool + use<>> {
    let mut set = globset::GlobSetBuilder::new();
    for glob in globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/')) {
        let forms = [glob.into(), format!("{glob}/*"), format!("*/{glob}"), format!("*/{glob}/*")];
        for form in &forms[..if floats { 4 } else { 2 }] {
            set.add(globset::Glob::new(form).map_err(|cause| invalid(cause.to_string()))?);
        }
    }
    let set = set.build().map_err(|cause| invalid(cause.to_string()))?;
    Ok(move |name: &str| set.is_match(name.trim_start_matches("./")))
}

/// What is at `names` in `dir`, and if it `descends` all under them, but for what `is_left_out`.
async fn gather(
    fs: &dyn FileSystem,
    dir: &Path,
    names: &[String],
    descends: bool,
    is_left_out: impl Fn(&str) -> bool,
) -> Result<Vec<Item>> {
    let (mut ahead, mut all, mut budget) =
        (Vec::from_iter(names.iter().rev().cloned()), Vec::new(), Budget::default());
    while let Some(name) = ahead.pop() {
        let (path, name) = (dir.join(&name), name.trim_end_matches('/').to_owned());
        if is_left_out(&name) {
            continue;
        }
        let found = fs.lstat(&path).await.map_err(failed(&name))?;
        let body = match found.file_type {
            FileType::File => Body::File(fs.read_file(&path).await.map_err(failed(&name))?),
            FileType::Symlink => Body::Symlink(
                fs.read_link(&path).await.map_err(failed(&name))?.to_string_lossy().into(),
            ),
            FileType::Fifo => {
                return Err(invalid(format!("{name} is a special file; leave it out")));
            }
            FileType::Directory if descends => {
                let mut entries = fs.read_dir(&path).await.map_err(failed(&name))?;
                entries.sort_unstable_by(|a, b| b.name.cmp(&a.name));
                ahead.extend(entries.into_iter().map(|entry| format!("{name}/{}", entry.name)));
                Body::Dir
            }
            FileType::Directory => Body::Dir,
        };
        let time = found.modified.duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs());
        let name = name
            .split('/')
            .skip_while(|part| matches!(*part, "" | ".."))
            .collect::<Vec<_>>()
            .join("/");
        let item = Item { name, body, mode: found.mode, time };
        budget.spend(item.content().len())?;
        all.extend((!item.name.is_empty()).then_some(item));
    }
    Ok(all)
}

/// The entries that `wanted` names, or all if it is empty.
fn chosen(mut items: Vec<Item>, wanted: &[String]) -> Result<Vec<Item>> {
    for name in wanted {
        let is_it = matcher(std::slice::from_ref(name), false)?;
        if !items.iter().any(|item| is_it(&item.name)) {
            return Err(invalid(format!("the archive has no {name}")));
        }
    }
    let is_wanted = matcher(wanted, false)?;
    items.retain(|item| wanted.is_empty() || is_wanted(&item.name));
    Ok(items)
}

/// Writes the entries under `dir`, each without its first `strip` folders.
async fn unpack(fs: &dyn FileSystem, dir: &Path, items: &[Item], strip: usize) -> Result<()> {
    let place = |name: &str| {
        let parts: Vec<_> = name.split('/').filter(|part| !part.is_empty()).skip(strip).collect();
        match parts.contains(&"..") {
            true => {
                Err(invalid(format!("{name:?} leads out of the folder, so nothing was unpacked")))
            }
            false => Ok(parts.iter().any(|part| *part != ".").then(|| dir.join(parts.join("/")))),
        }
    };
    let places = items.iter().map(|item| place(&item.name)).collect::<Result<Vec<_>>>()?;
    for (item, path) in items.iter().zip(places) {
        let Some(path) = path else { continue };
        let twin = if let Body::Twin(name) = &item.body { place(name)? } else { None };
        let write = async {
            if matches!(item.body, Body::Dir) {
                return fs.mkdir(&path, true).await;
            }
            fs.mkdir(path.parent().unwrap_or(dir), true).await?;
            let is_link = fs.lstat(&path).await.map(|old| old.file_type.is_symlink());
            if is_link.is_ok_and(|is_link| is_link || matches!(item.body, Body::Symlink(_))) {
                fs.remove(&path, false).await?;
            }
            match (&item.body, twin) {
                (Body::Symlink(target), _) => return fs.symlink(Path::new(target), &path).await,
                (Body::Twin(name), twin) => fs.copy(&twin.unwrap_or(dir.join(name)), &path).await?,
                _ => fs.write_file(&path, item.content()).await?,
            }
            if let Some(time) =
                item.time.and_then(|it| UNIX_EPOCH.checked_add(Duration::from_secs(it)))
            {
                fs.set_modified_time(&path, time).await?;
            }
            fs.chmod(&path, item.mode & 0o777).await
        };
        write.await.map_err(failed(&item.name))?;
    }
    Ok(())
}
