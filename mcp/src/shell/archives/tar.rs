//! `tar`

use std::{io::Write, path::Path};

use bashkit::{BuiltinContext, clap};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use sandfs_core::Result;
use tar::{Archive, Builder, EntryType, Header};

use super::{Body, Budget, Item, chosen, damaged, gather, matcher, unpack};
use crate::{
    answer::invalid,
    shell::{
        commands::lines,
        names::{failed, to_bytes, to_text},
    },
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["create", "extract", "list"]).required(true))]
pub(in crate::shell) struct Tar {
    #[arg(short, long)]
    create: bool,
    #[arg(short = 'x', long)]
    extract: bool,
    #[arg(short = 't', long)]
    list: bool,
    /// The archive [default: stdin or stdout]
    #[arg(short, long, allow_hyphen_values = true)]
    file: Option<String>,
    /// Compress it. Reading needs no flag
    #[arg(short = 'z', long)]
    gzip: bool,
    /// Start names at this folder
    #[arg(short = 'C', long)]
    directory: Option<String>,
    /// Print the files' content, and write none
    #[arg(short = 'O', long)]
    to_stdout: bool,
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[arg(long, value_name = "N", default_value_t = 0)]
    strip_components: usize,
    #[arg(short, long)]
    verbose: bool,
    #[arg(short, long, alias = "wildcards", hide = true, action = clap::ArgAction::Count)]
    preserve_permissions: u8,
    names: Vec<String>,
}

/// Writes a name of any length and any bytes, as GNU tar does.
fn set_name(
    out: &mut Builder<Vec<u8>>,
    field: &mut [u8; 100],
    kind: EntryType,
    name: &str,
) -> std::io::Result<()> {
    let name = to_bytes(name);
    let len = name.len().min(field.len());
    field[..len].copy_from_slice(&name[..len]);
    if len == name.len() {
        return Ok(());
    }
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..13].copy_from_slice(b"././@LongLink");
    header.set_entry_type(kind);
    header.set_size(name.len() as u64 + 1);
    header.set_cksum();
    out.append(&header, &[&name[..], &[0]].concat()[..])
}

fn pack(items: &[Item], compresses: bool) -> std::io::Result<Vec<u8>> {
    let mut out = Builder::new(Vec::new());
    for item in items {
        let mut header = Header::new_gnu();
        set_name(&mut out, &mut header.as_old_mut().name, EntryType::GNULongName, &item.shown())?;
        let kind = match &item.body {
            Body::Dir => EntryType::Directory,
            Body::Symlink(target) => {
                set_name(
                    &mut out,
                    &mut header.as_old_mut().linkname,
                    EntryType::GNULongLink,
                    target,
                )?;
                EntryType::Symlink
            }
            _ => EntryType::Regular,
        };
        header.set_entry_type(kind);
        header.set_mode(item.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(item.time.unwrap_or(0));
        header.set_size(item.content().len() as u64);
        header.set_cksum();
        out.append(&header, item.content())?;
    }
    let (plain, mut encoder) =
        (out.into_inner()?, GzEncoder::new(Vec::new(), Compression::default()));
    if compresses { encoder.write_all(&plain).and_then(|()| encoder.finish()) } else { Ok(plain) }
}

fn read(mut bytes: Vec<u8>) -> Result<Vec<Item>> {
    if bytes.starts_with(b"\x1f\x8b") {
        bytes = Budget::default().read(MultiGzDecoder::new(&bytes[..]))?;
    }
    if bytes.len() < 512 {
        return Err(invalid("that is no tar archive, plain or with gzip"));
    }
    let (mut all, mut budget) = (Vec::new(), Budget::default());
    for entry in Archive::new(&bytes[..]).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let (name, header) =
            (to_text(&entry.path_bytes()).trim_end_matches('/').to_owned(), entry.header());
        let (mode, time, size) =
            (header.mode().unwrap_or(0o644), header.mtime().ok(), entry.size());
        let target = to_text(&entry.link_name_bytes().unwrap_or_default());
        let body = match header.entry_type() {
            EntryType::Directory => Body::Dir,
            EntryType::Symlink => Body::Symlink(target),
            EntryType::Link => Body::Twin(target),
            EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let content = Some(budget.read(&mut entry)?).filter(|it| it.len() as u64 >= size);
                Body::File(content.ok_or_else(|| damaged("it is cut short"))?)
            }
            _ => {
                return Err(invalid(format!(
                    "{name:?} is a special file, which the shell cannot make"
                )));
            }
        };
        all.push(Item { name, body, mode, time });
    }
    Ok(all)
}

impl Tar {
    /// Turns the old form of the options, as in `tar cfz a.tgz`, into `-czf`.
    pub fn modernised(first: &str) -> String {
        let (file, others): (String, String) = first.chars().partition(|&it| it == 'f');
        if first.starts_with('-') { first.into() } else { format!("-{others}{file}") }
    }

    pub async fn run(self, cx: &BuiltinContext<'_>) -> Result<Vec<u8>> {
        let (fs, dir) = (&*cx.fs, cx.cwd.join(self.directory.as_deref().unwrap_or(".")));
        let file =
            self.file.as_deref().filter(|name| *name != "-").map(|name| (cx.cwd.join(name), name));
        let is_excluded = matcher(&self.exclude, true)?;
        let items = if self.create {
            if self.names.is_empty() {
                return Err(invalid("name what to put into the archive"));
            }
            let own = file.as_ref().map(|it| bashkit::normalize_path(&it.0));
            let is_left_out = |name: &str| {
                is_excluded(name) || Some(bashkit::normalize_path(&dir.join(name))) == own
            };
            let items = gather(fs, &dir, &self.names, true, is_left_out).await?;
            let packed = pack(&items, self.gzip).map_err(|cause| invalid(cause.to_string()))?;
            let Some((path, name)) = &file else { return Ok(packed) };
            fs.write_file(path, &packed).await.map_err(failed(name))?;
            items
        } else {
            let bytes = match &file {
                Some((path, name)) => fs.read_file(path).await.map_err(failed(name))?,
                None => cx.stdin.map(|stdin| stdin.as_bytes().to_vec()).unwrap_or_default(),
            };
            let mut items = chosen(read(bytes)?, &self.names)?;
            items.retain(|item| !is_excluded(&item.name));
            if self.to_stdout {
                return Ok(items.iter().flat_map(Item::content).copied().collect());
            } else if self.extract {
                unpack(fs, Path::new(&dir), &items, self.strip_components).await?;
            }
            items
        };
        Ok(lines(items.iter().filter(|_| self.list || self.verbose).map(Item::shown)))
    }
}
