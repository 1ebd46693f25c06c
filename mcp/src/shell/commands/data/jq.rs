//! `jq`, which wraps bashkit's. It corrects some definitions, and accepts input with a byte order
//! mark.

use super::{Arguments, Command, Content, Drains, Outcome, Process, library, utf8};
use crate::shell::commands::process::is_stdin;

pub(super) const JQ: Command = Command::streaming(
    "jq",
    "-r --raw-output, -j --join-output, -c --compact-output, -S --sort-keys, --tab, \
     --indent 1|2|3|4|5|6|7, -M --monochrome-output, -a --ascii-output, -n --null-input, \
     -R --raw-input, -s --slurp, \
     -e --exit-status, -f --from-file FILE, --arg NAME TEXT, --argjson NAME JSON, \
     --slurpfile NAME FILE, --rawfile NAME FILE, --args, --jsonargs",
    "FILTER [FILE...]",
    |p, args| Box::pin(jq(p, args)),
)
.draining_stdin(Drains::WithOnlyProgram)
.failing_with(2);

/// Prepends to a filter the definitions that correct bashkit's. They go on its first line.
pub(super) fn with_prelude(filter: &str) -> String {
    let lines = include_str!("prelude.jq").lines().filter(|line| !line.starts_with('#'));
    let filter = if filter.trim().is_empty() { "." } else { filter };
    format!("{} {filter}", Vec::from_iter(lines).join(" "))
}

async fn jq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    // The operands after `--args` are values, but the first of all is the filter.
    let value_flag = args.flags.iter().find(|flag| ["--args", "--jsonargs"].contains(&flag.name));
    let filters = usize::from(!args.has("-f")).min(args.operands.len());
    let end = value_flag.map_or(args.operands.len(), |flag| flag.position.max(filters));
    let (named, values) = args.operands.split_at(end);
    let (filter, files) = named.split_at(filters);
    let filter = match args.value("-f") {
        Some(name) => utf8(name, &p.read(name).await?)?.to_owned(),
        None => filter.concat(),
    };

    let mut stdin = Vec::new();
    let mut needs_stdin = false;
    let only_stdin = ["-".to_owned()];
    if !args.has("-n") || filter.contains("input") {
        for name in if files.is_empty() { &only_stdin } else { files } {
            let bytes = p.read(name).await?;
            let text = utf8(name, &bytes)?;
            let has_mark = text.len() < bytes.len() && !args.has("-R");
            needs_stdin |= has_mark || is_stdin(name);
            stdin.extend_from_slice(if has_mark { text.as_bytes() } else { &bytes });
        }
    }

    let mut words = Vec::new();
    for flag in args.flags.iter().filter(|it| !["-f", "--args", "--jsonargs"].contains(&it.name)) {
        words.push(flag.name.into());
        words.extend_from_slice(&flag.values);
    }
    words.push(with_prelude(&filter));
    if !needs_stdin {
        words.extend_from_slice(files);
    }
    words.extend(value_flag.map(|flag| flag.name.into()));
    words.extend_from_slice(values);
    library::delegate(p, words, stdin, Content::Raw).await
}
