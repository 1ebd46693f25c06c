//! `diff`: chooses the pairs of files to compare.

mod hunks;

use std::collections::BTreeSet;

use globset::GlobSet;
use sandfs_core::{Kind, Timestamp};

use self::hunks::Comparison;
use super::{Arguments, Command, Failure, Outcome, Process};
use crate::shell::commands::{
    files::{base_name, globs, join},
    process::{is_descriptor, is_stdin},
    time,
};

pub(super) const DIFF: Command = Command::streaming(
    "diff",
    "-u, -U N, --unified [N], -q --brief, -s --report-identical-files, -r --recursive, \
     -N --new-file, -x --exclude GLOB, -i --ignore-case, -w --ignore-all-space, \
     -b --ignore-space-change, -Z --ignore-trailing-space, --strip-trailing-cr, -a --text, \
     -L --label TEXT, --color [never|auto]",
    "FILE FILE",
    |p, args| Box::pin(diff(p, args)),
)
.failing_with(2);

/// A file is binary if it has a NUL within this many bytes of its start.
const SNIFFED: usize = 4096;
/// Bounds a walk through symlinks that lead back to a directory above them.
const MAX_PATH: usize = 4096;

struct Differ<'a> {
    args: &'a Arguments,
    /// The lines of context in the unified format, or `None` for the normal format.
    context: Option<usize>,
    excluded: GlobSet,
    labels: Vec<&'a str>,
    /// The flags as typed, which precede each file's differences in a directory.
    typed_flags: String,
}

/// The type and the mtime of one of the two files, or `None` if it is missing.
type Side = Option<(Kind, Timestamp)>;

fn side(p: &Process<'_>, name: &str) -> Outcome<Side> {
    if is_stdin(name) || is_descriptor(name) {
        return Ok(Some((Kind::File, Timestamp::now())));
    }
    p.stat(name).map(|attr| Some((attr.kind, attr.mtime)))
}

fn is_dir(side: Side) -> bool {
    side.is_some_and(|(kind, _)| kind == Kind::Dir)
}

/// Quotes a name for the header of a diff, so that `patch` can read it back.
fn header_name(name: &str) -> String {
    let quoted = sandfs_core::quote(&crate::shell::escape::unescape(name)).to_string();
    if name.contains(' ') && !quoted.starts_with('"') { format!("\"{quoted}\"") } else { quoted }
}

fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || "-_./+,:@%".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn note_difference(p: &mut Process<'_>, message: &str) {
    p.print(message);
    p.status = p.status.max(1);
}

async fn diff(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let operands = args.exactly::<2>()?;
    let explicit = args.number("-U")?.max(args.number("--unified")?);
    let is_default = args.has("-u") || (args.has("--unified") && explicit.is_none());
    let flags = p.words().iter().filter(|word| !operands.contains(&word.as_str()));
    let diff = Differ {
        args,
        context: explicit.or(is_default.then_some(3)),
        excluded: globs(args.values("-x"))?,
        labels: args.values("-L").collect(),
        typed_flags: flags.map(|word| format!(" {}", shell_word(word))).collect(),
    };
    if diff.labels.len() > 2 {
        return Err("too many file label options".into());
    }
    let mut names = operands.map(String::from);
    for (dir, file) in [(0, 1), (1, 0)] {
        let is_file = side(p, operands[file]).is_ok_and(|it| !is_dir(it));
        if is_file && p.is_dir(operands[dir]) {
            names[dir] = join(operands[dir], base_name(operands[file]));
        }
    }
    let mut pending = vec![(names, true)];
    while let Some((names, is_operand)) = pending.pop() {
        let compared = diff.compare(p, &names, is_operand).await;
        for entry in p.report_if_error(compared)?.into_iter().flatten().rev() {
            pending.push((names.each_ref().map(|dir| join(dir, &entry)), false));
        }
    }
    Ok(())
}

impl Differ<'_> {
    /// Compares what is at two names. For directories it returns the entries to compare next.
    async fn compare(
        &self,
        p: &mut Process<'_>,
        names: &[String; 2],
        is_operand: bool,
    ) -> Outcome<Vec<String>> {
        let allows_missing = self.args.has("-N");
        let sides = match names.each_ref().map(|name| side(p, name)) {
            [Ok(left), Ok(right)] => [left, right],
            [Ok(left), Err(_)] if allows_missing => [left, None],
            [Err(_), Ok(right)] if allows_missing => [None, right],
            [Err(failure), _] | [_, Err(failure)] => {
                let present = Vec::from_iter(names.iter().filter(|name| p.lstat(name).is_ok()));
                let ([name], false) = (&present[..], is_operand) else { return Err(failure) };
                let (dir, entry) = name.rsplit_once('/').unwrap_or_default();
                note_difference(p, &format!("Only in {dir}: {entry}\n"));
                return Ok(Vec::new());
            }
        };
        let [left, right] = names;
        if !sides.into_iter().any(is_dir) {
            self.compare_files(p, names, sides, is_operand).await?;
        } else if !sides.into_iter().all(|side| side.is_none() || is_dir(side)) {
            let [one, other] =
                sides.map(|it| if is_dir(it) { "directory" } else { "regular file" });
            note_difference(
                p,
                &format!("File {left} is a {one} while file {right} is a {other}\n"),
            );
        } else if !is_operand && !self.args.has("-r") {
            p.println(&format!("Common subdirectories: {left} and {right}"));
        } else if left.len() > MAX_PATH {
            return Err(Failure::Unsupported("the directories nest without end".into()));
        } else {
            let mut entries = BTreeSet::new();
            for (name, _) in names.iter().zip(sides).filter(|(_, side)| side.is_some()) {
                entries.extend(p.list(name)?.into_iter().map(|(entry, _)| entry));
            }
            return Ok(entries.into_iter().filter(|it| !self.excluded.is_match(it)).collect());
        }
        Ok(Vec::new())
    }

    async fn compare_files(
        &self,
        p: &mut Process<'_>,
        names: &[String; 2],
        sides: [Side; 2],
        is_operand: bool,
    ) -> Outcome {
        let mut contents = [Vec::new(), Vec::new()];
        for index in (0..2).filter(|index| sides[*index].is_some()) {
            contents[index] = p.read(&names[index]).await?;
        }
        let shown = [0, 1].map(|index| self.labels.get(index).copied().unwrap_or(&names[index]));
        let pair = shown.join(" and ");
        let has_nul = |bytes: &Vec<u8>| bytes.iter().take(SNIFFED).any(|byte| *byte == 0);
        let is_binary = !self.args.has("-a") && contents.iter().any(has_nul);
        let comparison = (!is_binary).then(|| Comparison::new(&contents, self.args));
        if comparison.as_ref().map_or(contents[0] == contents[1], Comparison::is_empty) {
            if self.args.has("-s") {
                p.println(&format!("Files {pair} are identical"));
            }
            return Ok(());
        }
        p.status = p.status.max(1);
        if self.args.has("-q") {
            p.println(&format!("Files {pair} differ"));
            return Ok(());
        }
        let Some(comparison) = comparison else {
            p.println(&format!("Binary files {pair} differ"));
            return Ok(());
        };
        if !is_operand {
            let [left, right] = shown.map(header_name);
            p.println(&format!("diff{} {left} {right}", self.typed_flags));
        }
        let Some(context) = self.context else {
            comparison.write_normal(&mut p.out);
            return Ok(());
        };
        for (index, marker) in ["---", "+++"].into_iter().enumerate() {
            let mtime = sides[index].map_or(Timestamp(0), |(_, mtime)| mtime);
            let mtime = time::format(p, mtime, time::FULL_TIME)?;
            p.println(&match self.labels.get(index) {
                Some(label) => format!("{marker} {label}"),
                None => format!("{marker} {}\t{mtime}", header_name(&names[index])),
            });
        }
        comparison.write_unified(&mut p.out, context);
        Ok(())
    }
}
