//! `split`

use super::{Arguments, Command, Failure, Outcome, Process, lines, positive};
use crate::shell::commands::flags::{parse_size, rewrite_legacy_count};

pub(super) const SPLIT: Command = Command::streaming(
    "split",
    "-l --lines N, -b --bytes SIZE, -d --numeric-suffixes, -a --suffix-length N, \
     --additional-suffix TEXT",
    "[FILE [PREFIX]]",
    |p, args| Box::pin(split(p, args)),
)
.preprocessed_by(|words| rewrite_legacy_count(words, "-l"));

/// Returns the suffix of part number `index`, or `None` if it needs more than `len` digits.
fn suffix(mut index: usize, digits: &[u8], len: usize) -> Option<String> {
    let mut reversed = Vec::new();
    for _ in 0..len {
        reversed.push(char::from(digits[index % digits.len()]));
        index /= digits.len();
    }
    (index == 0).then(|| reversed.into_iter().rev().collect())
}

/// Returns a suffix for use without `-a`. Such suffixes grow and still sort in order: after `yz`
/// comes `zaaa`.
fn growing_suffix(mut index: usize, digits: &[u8]) -> Option<String> {
    let mut prefix = String::new();
    let mut len = 2;
    let mut capacity = (digits.len() - 1) * digits.len();
    while index >= capacity {
        index -= capacity;
        capacity *= digits.len();
        len += 1;
        prefix.push(char::from(*digits.last()?));
    }
    Some(prefix + &suffix(index, digits, len)?)
}

async fn split(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [name, prefix] = args.at_most()?;
    if args.flags.iter().filter(|flag| ["-l", "-b"].contains(&flag.name)).count() > 1 {
        return Err("cannot split in more than one way".into());
    }
    let len = positive(args, "-a")?;
    if len > Some(255) {
        return Err(Failure::Unsupported("-a is longer than a file name".into()));
    }
    let bytes = p.read(name.unwrap_or("-")).await?;
    let parts: Vec<Vec<u8>> = match args.value("-b") {
        Some(size) => {
            let size = parse_size(size).and_then(|size| usize::try_from(size).ok());
            let size = size.filter(|size| *size > 0).ok_or("invalid number of bytes")?;
            bytes.chunks(size).map(Vec::from).collect()
        }
        None => {
            let count = positive(args, "-l")?.unwrap_or(1000);
            Vec::from_iter(lines(&bytes, b'\n')).chunks(count).map(<[_]>::concat).collect()
        }
    };
    let digits: &[u8] = if args.has("-d") { b"0123456789" } else { b"abcdefghijklmnopqrstuvwxyz" };
    let prefix = prefix.unwrap_or("x");
    let ending = args.value("--additional-suffix").unwrap_or_default();
    for (index, part) in parts.into_iter().enumerate() {
        let suffix = match len {
            Some(len) => suffix(index, digits, len),
            None => growing_suffix(index, digits),
        };
        let suffix = suffix.ok_or("output file suffixes exhausted")?;
        p.write_file(&format!("{prefix}{suffix}{ending}"), part)?;
    }
    Ok(())
}
