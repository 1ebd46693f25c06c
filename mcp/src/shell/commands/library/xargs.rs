//! `xargs`. bashkit's returns only the status of the last command, and so hides failures.
//!
//! Only the interpreter can start a command, so ours writes a script for it to run.

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult, ExecutionPlan, SubCommand};

use super::{Arguments, Command, check_only};
use crate::shell::commands::text::next_byte;

// With `-P` the commands still run one after another, which is one of the allowed orders.
pub(super) const XARGS: Command = Command::library(
    "xargs",
    "-0 --null, -d --delimiter CHARACTER, -I TEXT, -n --max-args N, -L N, -P --max-procs N, \
     -r --no-run-if-empty, -a --arg-file FILE, -t --verbose",
    "[COMMAND...]",
)
.with_flags_first()
.excluding(&["-I -L -n"])
.translated_by(check_only);

/// Gives GNU's exit statuses. `failed` is called with the status of a command that failed.
const PRELUDE: &str = "status=0
failed() {
  case $1 in
    126 | 127) exit $1 ;;
    255) echo 'xargs: a command exited with status 255; aborting' >&2; exit 124 ;;
  esac
  status=123
}
";

pub(super) struct Xargs;

/// Splits a line at blanks, or with `is_whole` only drops those at its start. Quotes and
/// backslashes protect blanks.
fn split_line(line: &str, is_whole: bool) -> Result<Vec<String>, String> {
    let mut items = Vec::new();
    let mut item: Option<String> = None;
    let mut ahead = line;
    while let Some(character) = ahead.chars().next() {
        ahead = &ahead[character.len_utf8()..];
        match character {
            ' ' | '\t' if item.is_none() || !is_whole => items.extend(item.take()),
            '\'' | '"' => {
                let (quoted, rest) =
                    ahead.split_once(character).ok_or("unmatched quote; use -0")?;
                item.get_or_insert_default().push_str(quoted);
                ahead = rest;
            }
            '\\' => {
                let mut rest = ahead.chars();
                item.get_or_insert_default().extend(rest.next());
                ahead = rest.as_str();
            }
            _ => item.get_or_insert_default().push(character),
        }
    }
    items.extend(item);
    Ok(items)
}

/// The items of the input, line by line.
fn items(input: &str, args: &Arguments) -> Result<Vec<Vec<String>>, String> {
    let delimiter = match args.last_of(&["-0", "-d"]) {
        Some("-0") => Some('\0'),
        Some(_) => match next_byte(args.value("-d").unwrap_or_default().as_bytes()) {
            Some((byte, [])) if byte.is_ascii() => Some(byte.into()),
            _ => return Err("the delimiter must be a single character".into()),
        },
        None => None,
    };
    if delimiter != Some('\0') && input.contains('\0') {
        return Err("the input has a NUL, which no argument can hold; use -0".into());
    }
    let mut lines = Vec::new();
    for line in input.split_terminator(delimiter.unwrap_or('\n')) {
        lines.push(match delimiter {
            Some(_) => vec![line.into()],
            None => split_line(line, args.has("-I"))?,
        });
    }
    lines.retain(|items| !items.is_empty());
    Ok(lines)
}

fn command_lines(input: &str, args: &Arguments) -> Result<Vec<Vec<String>>, String> {
    let lines = items(input, args)?;
    let fixed = if args.operands.is_empty() { vec!["echo".into()] } else { args.operands.clone() };
    if let Some(marker) = args.value("-I") {
        let filled = |item| fixed.iter().map(|word| word.replace(marker, item)).collect();
        return Ok(lines.iter().flatten().map(String::as_str).map(filled).collect());
    }
    let count = |flag| match args.value(flag) {
        Some(text) => text.parse().ok().filter(|count| *count > 0).ok_or("invalid number"),
        None => Ok(usize::MAX),
    };
    let mut batches: Vec<_> = if args.has("-L") {
        lines.chunks(count("-L")?).map(<[_]>::concat).collect()
    } else {
        lines.concat().chunks(count("-n")?).map(Vec::from).collect()
    };
    if batches.is_empty() && !args.has("-r") {
        batches.push(Vec::new());
    }
    Ok(batches.into_iter().map(|batch| [fixed.clone(), batch].concat()).collect())
}

fn single_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

async fn script(cx: &BuiltinContext<'_>) -> Result<String, String> {
    let args = XARGS.parse(cx.args.to_vec())?;
    let input = match args.value("-a") {
        Some(name) => {
            let bytes = cx.fs.read_file(&cx.cwd.join(name)).await;
            String::from_utf8_lossy(&bytes.map_err(|cause| format!("{name}: {cause}"))?).into()
        }
        None => cx.stdin.map(ToString::to_string).unwrap_or_default(),
    };
    let mut script = PRELUDE.to_owned();
    for words in command_lines(&input, &args)? {
        if args.has("-t") {
            script += &format!("echo {} >&2\n", single_quoted(&words.join(" ")));
        }
        let words = Vec::from_iter(words.iter().map(|word| single_quoted(word)));
        script += &format!("{} || failed $?\n", words.join(" "));
    }
    Ok(script + "exit $status")
}

#[async_trait]
impl Builtin for Xargs {
    async fn execution_plan(
        &self,
        cx: &BuiltinContext<'_>,
    ) -> bashkit::Result<Option<ExecutionPlan>> {
        Ok(script(cx).await.ok().map(|script| {
            let args = vec!["-c".into(), script];
            let shell = SubCommand { name: "sh".into(), args, stdin: None, assignments: vec![] };
            ExecutionPlan::Batch { commands: vec![shell] }
        }))
    }

    /// The interpreter calls this only if there is no plan.
    async fn execute(&self, cx: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        if cx.args == ["--help"] {
            return Ok(ExecResult::ok(XARGS.usage()));
        }
        let reason = script(&cx).await.err().unwrap_or_default();
        Ok(ExecResult::err(format!("xargs: {reason}\n"), 1))
    }
}
