//! `rg`: bashkit's, after a look at the inputs that it would get wrong.

use std::sync::Arc;

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult};

use super::Command;
use crate::shell::{
    commands::refusal,
    worker::{Client, Content, Nested},
};

pub(super) const RG: Command = Command::library(
    "rg",
    "-e --regexp PATTERN, -f --file FILE, -F --fixed-strings, -i --ignore-case, \
     -s --case-sensitive, -S --smart-case, -w --word-regexp, -x --line-regexp, \
     -v --invert-match, -U --multiline, --multiline-dotall, -P --pcre2, -c --count, \
     --count-matches, -l --files-with-matches, --files-without-match, --files, \
     -m --max-count N, -o --only-matching, -r --replace TEXT, -q --quiet, --no-messages, \
     -n --line-number, -N --no-line-number, --column, -H --with-filename, -I --no-filename, \
     --heading, --no-heading, -0 --null, -A --after-context N, -B --before-context N, \
     -C --context N, -M --max-columns N, -a --text, -g --glob GLOB, \
     -t --type TYPE, -T --type-not TYPE, --hidden -., --no-ignore, -u --unrestricted, \
     -L --follow, --max-depth N, --sort path, --color never|auto",
    "PATTERN [PATH...]",
);

pub(super) struct Rg(pub Arc<Client>);

#[async_trait]
impl Builtin for Rg {
    async fn execute(&self, cx: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let Ok(args) = RG.parse(cx.args.to_vec()) else { return Ok(ExecResult::ok(RG.usage())) };
        let has_pattern = !args.has_any(&["-e", "-f", "--files"]);
        let paths = args.operands.get(has_pattern.into()..).unwrap_or_default();

        // In these modes it stops at a NUL without a word.
        let needs_text = args.has_any(&["-c", "--count-matches", "-v"]) && !args.has("-a");
        let mut has_nul = paths.is_empty() && cx.stdin.is_some_and(|it| it.as_bytes().contains(&0));
        let mut missing = Vec::new();
        for name in paths.iter().filter(|name| *name != "-") {
            let path = cx.cwd.join(name);
            if args.has("--files") && !cx.fs.exists(&path).await? {
                missing.push(name);
            } else if needs_text {
                has_nul |= cx.fs.read_file(&path).await.is_ok_and(|bytes| bytes.contains(&0));
            }
        }
        if needs_text && has_nul {
            self.0.abort(refusal("rg: -c and -v are not supported on binary data; add -a".into()));
            return Err(bashkit::Error::Cancelled);
        }

        let nested = Nested { client: &self.0, files: &*cx.fs, dir: cx.cwd, variables: cx.env };
        let words = [vec!["rg".into()], cx.args.to_vec()].concat();
        let stdin = cx.stdin.map(|stdin| stdin.as_bytes().into());
        let mut result = nested.run(words, stdin, Content::Escaped).await?;
        // With `--files` it passes over a missing path.
        if let Some(name) = missing.first() {
            result.stderr = format!("rg: {name}: No such file or directory\n").into();
            result.exit_code = 2;
        }
        Ok(result)
    }
}
