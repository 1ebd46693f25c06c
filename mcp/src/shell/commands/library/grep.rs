//! `grep`, which wraps bashkit's. That one applies `--include` and `--exclude` only inside
//! directories.

use sandfs_core::Kind;

use super::{Arguments, Command, Content, Drains, Outcome, Process, delegate, is_stdin};
use crate::shell::commands::{files::globs, flags::rewrite_legacy_count};

// Output is never coloured, and a command's output is passed on when it ends.
pub(super) const GREP: Command = Command::streaming(
    "grep",
    "-E --extended-regexp, -F --fixed-strings, -G --basic-regexp, -P --perl-regexp, \
     -e --regexp PATTERN, -f --file FILE, -i --ignore-case, -w --word-regexp, -x --line-regexp, \
     -v --invert-match, -c --count, -l --files-with-matches, -L --files-without-match, \
     -m --max-count N, -o --only-matching, -q --quiet --silent, -s --no-messages, \
     -H --with-filename, -h --no-filename, -n --line-number, -Z --null, -z --null-data, \
     -A --after-context N, -B --before-context N, -C --context N, --no-group-separator, \
     -a --text, -I, --binary-files binary|text|without-match, -r --recursive, \
     -R --dereference-recursive, --include GLOB, --exclude GLOB, --exclude-dir GLOB, \
     --color --colour [never|auto], --line-buffered",
    "PATTERN [FILE...]",
    |p, args| Box::pin(grep(p, args)),
)
.excluding(&["-E -F -G -P", "-c -l -L"])
.draining_stdin(Drains::WithOnlyProgram)
.preprocessed_by(|words| rewrite_legacy_count(words, "-C"))
.failing_with(2);

/// Returns whether `--include`, `--exclude` and `--exclude-dir` let an operand be searched. The
/// last flag that matches decides. If none does, a file is left out only if the first flag is
/// `--include`.
fn is_searched(p: &Process<'_>, args: &Arguments, name: &str) -> Outcome<bool> {
    if !args.has_any(&["--include", "--exclude", "--exclude-dir"]) {
        return Ok(true);
    }
    // grep itself reports a missing file.
    let Ok(attr) = p.stat(name) else { return Ok(true) };
    let names: &[&str] =
        if attr.kind == Kind::Dir { &["--exclude-dir"] } else { &["--include", "--exclude"] };
    let filters = Vec::from_iter(args.flags.iter().filter(|flag| names.contains(&flag.name)));
    for filter in filters.iter().rev() {
        let glob = filter.values.concat();
        if globs([format!("*/{glob}"), glob])?.is_match(name) {
            return Ok(filter.name == "--include");
        }
    }
    Ok(filters.first().is_none_or(|first| first.name != "--include"))
}

async fn grep(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut args = args.clone();
    for flag in args.flags.iter_mut().filter(|flag| flag.name == "--exclude-dir") {
        flag.values = vec![flag.values.concat().trim_end_matches('/').into()];
    }
    let patterns = usize::from(!args.has_any(&["-e", "-f"])).min(args.operands.len());
    let files = args.operands.split_off(patterns);
    for name in &files {
        if is_searched(p, &args, name)? {
            args.operands.push(name.clone());
        }
    }
    if !files.is_empty() && args.operands.len() == patterns {
        p.status = 1;
        return Ok(());
    }
    let mut words = Vec::new();
    if files.len() > 1 && !args.has("-h") {
        words.push("-H".into());
    }
    words.extend(args.to_words());
    let is_recursive = args.has_any(&["-r", "-R"]);
    let reads_stdin = files.iter().map(String::as_str).chain(args.values("-f")).any(is_stdin)
        || (files.is_empty() && !is_recursive);
    let stdin = p.stdin_if(reads_stdin).await?;
    delegate(p, words, stdin, Content::Escaped).await
}
