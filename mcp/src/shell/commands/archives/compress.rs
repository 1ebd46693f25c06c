//! `gzip`, `bzip2` and `xz`, each with its forms for unpacking.

use std::io::{self, Write};

use sandfs_core::{Kind, SetAttr, SetTime};
use sandfs_sources::archive_reader::{Compression, decompress};

use super::{Arguments, Command, Outcome, Process, members::Budget};

const GZIP: Command = Command::streaming(
    "gzip",
    "-d --decompress, -c --stdout, -k --keep, -f --force, -t --test, -1 --fast, -2, -3, -4, -5, \
     -6, -7, -8, -9 --best",
    "[FILE...]",
    |p, args| Box::pin(run(p, args)),
)
.excluding(&["-t -f"]);

pub(super) const COMMANDS: &[Command] = &[
    GZIP,
    GZIP.named("gunzip"),
    GZIP.named("zcat"),
    GZIP.named("bzip2"),
    GZIP.named("bunzip2"),
    GZIP.named("bzcat"),
    GZIP.named("xz"),
    GZIP.named("unxz"),
    GZIP.named("xzcat"),
];

pub(super) const DEFAULT_LEVEL: u32 = 6;

/// Returns the level from the last of the flags `-0` to `-9`.
pub(super) fn level(args: &Arguments) -> u32 {
    let given = args.flags.iter().rev().find_map(|flag| flag.name[1..].parse().ok());
    given.unwrap_or(DEFAULT_LEVEL)
}

pub(super) fn compress(format: Compression, level: u32, bytes: &[u8]) -> io::Result<Vec<u8>> {
    match format {
        Compression::Gzip => {
            let mut out =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
            out.write_all(bytes)?;
            out.finish()
        }
        Compression::Bzip2 => {
            let mut out = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(level));
            out.write_all(bytes)?;
            out.finish()
        }
        Compression::Xz => {
            let options = lzma_rust2::XzOptions::with_preset(level);
            let mut out = lzma_rust2::XzWriter::new(Vec::new(), options)?;
            out.write_all(bytes)?;
            out.finish()
        }
        Compression::Zstd => Err(io::Error::other("zstd can only be read")),
    }
}

/// The settings of one run of a compression command.
struct Compressor<'a> {
    args: &'a Arguments,
    format: Compression,
    /// The ending of a compressed file's name, and its short form for a tar.
    suffixes: [&'static str; 2],
    unpacks: bool,
    prints: bool,
}

impl Compressor<'_> {
    fn convert(&self, name: &str, bytes: Vec<u8>) -> Outcome<Vec<u8>> {
        let failed = |cause| format!("{name}: {cause}");
        if !self.unpacks {
            Ok(compress(self.format, level(self.args), &bytes).map_err(failed)?)
        } else if Compression::detect(&bytes) == Some(self.format) {
            Budget::default().read(name, decompress(self.format, &bytes[..]).map_err(failed)?)
        } else if self.args.has("-f") && (self.prints || name == "-") {
            Ok(bytes)
        } else {
            Err(format!("{name}: not in {} format", self.suffixes[0]).into())
        }
    }

    fn new_name(&self, name: &str) -> Outcome<String> {
        let [suffix, tar_suffix] = self.suffixes;
        match (name.strip_suffix(suffix), name.strip_suffix(tar_suffix)) {
            (Some(stem), _) if self.unpacks => Ok(stem.into()),
            (_, Some(stem)) if self.unpacks => Ok(format!("{stem}.tar")),
            _ if self.unpacks => Err(format!("{name}: unknown suffix").into()),
            (None, None) => Ok(format!("{name}{suffix}")),
            _ => Err(format!("{name} already has the suffix {suffix}").into()),
        }
    }

    async fn process(&self, p: &mut Process<'_>, name: &str) -> Outcome {
        let bytes = p.read(name).await?;
        if self.args.has("-t") {
            return self.convert(name, bytes).map(drop);
        } else if self.prints || name == "-" {
            p.out.extend(self.convert(name, bytes)?);
            return Ok(());
        }
        let new_name = self.new_name(name)?;
        let attr = p.stat(name)?;
        let is_linked = p.lstat(name)?.kind == Kind::Symlink || attr.links > 1;
        let is_taken = p.lstat(&new_name).is_ok();
        if !self.args.has("-f") && is_linked {
            return Err(format!("{name} is a link; add -f").into());
        } else if !self.args.has("-f") && is_taken {
            return Err(format!("{new_name} already exists; add -f").into());
        }
        let converted = self.convert(name, bytes)?;
        if is_taken {
            p.remove(&new_name, false)?;
        }
        p.write_file(&new_name, converted)?;
        let mtime = Some(SetTime::To(attr.mtime));
        p.set_attr(&new_name, SetAttr { mode: Some(attr.mode), mtime, ..SetAttr::default() })?;
        if self.args.has("-k") { Ok(()) } else { p.remove(name, false) }
    }
}

async fn run(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let name = p.command.name;
    let (format, suffixes) = match name {
        "gzip" | "gunzip" | "zcat" => (Compression::Gzip, [".gz", ".tgz"]),
        "bzip2" | "bunzip2" | "bzcat" => (Compression::Bzip2, [".bz2", ".tbz2"]),
        _ => (Compression::Xz, [".xz", ".txz"]),
    };
    let unpacks = args.has_any(&["-d", "-t"]) || !["gzip", "bzip2", "xz"].contains(&name);
    let compressor = Compressor {
        args,
        format,
        suffixes,
        unpacks,
        prints: args.has("-c") || name.ends_with("cat"),
    };
    for name in args.inputs() {
        let outcome = compressor.process(p, name).await;
        p.report_if_error(outcome)?;
    }
    Ok(())
}
