//! `jq`: bashkit's, for input that may have a byte order mark.

use super::{Arguments, Command, Outcome, Process, library, utf8};
use crate::shell::commands::process::is_stdin;

pub(super) const JQ: Command = Command::streaming(
    "jq",
    "-r --raw-output, -j --join-output, -c --compact-output, -S --sort-keys, --tab, --indent 1|2|3|4|5|6|7, \
     -M --monochrome-output, -a --ascii-output, -n --null-input, -R --raw-input, -s --slurp, \
     -e --exit-status, -f --from-file FILE, --arg NAME TEXT, --argjson NAME JSON, \
     --slurpfile NAME FILE, --rawfile NAME FILE, --args, --jsonargs",
    "FILTER [FILE...]",
    |p, args| Box::pin(jq(p, args)),
)
.failing_with(2);

/// The operands that name input files.
fn files(args: &Arguments) -> &[String] {
    let values = args.flags.iter().find(|flag| ["--args", "--jsonargs"].contains(&flag.name));
    let end = values.map_or(args.operands.len(), |flag| flag.position);
    args.operands.get(usize::from(!args.has("-f"))..end).unwrap_or_default()
}

async fn jq(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut words = p.words().to_vec();
    let may_read = args.has("-f") || args.operands.iter().any(|word| word.contains("input"));
    if args.has("-n") && !may_read {
        return library::delegate(p, words, Vec::new()).await;
    }
    let files = files(args);
    let mut stdin = Vec::new();
    let mut needs_stdin = false;
    let only_stdin = ["-".to_owned()];
    for name in if files.is_empty() { &only_stdin } else { files } {
        let bytes = p.read(name).await?;
        let text = utf8(name, &bytes)?;
        let has_mark = text.len() < bytes.len() && !args.has("-R");
        needs_stdin |= has_mark || is_stdin(name);
        stdin.extend_from_slice(if has_mark { text.as_bytes() } else { &bytes });
    }
    if needs_stdin {
        for name in files {
            words.iter().rposition(|word| word == name).map(|index| words.remove(index));
        }
    }
    library::delegate(p, words, stdin).await
}
