//! The tool `shell`.

use std::time::Duration;

use sandfs_core::{Result, TextStyle};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use crate::{Script, ToolResult, report, tool_result::MAX_OUTPUT};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Run a bash script over the files, with built-in commands only: no real programs, no network.
/// Has pipes, redirection, heredocs, globs, ls, tree, cat, head, tail, wc, stat, du, find, grep, rg,
/// sed, awk, sort, xargs, diff, patch, cp, mv, rm, mkdir, jq, yq, tomlq, csv, tar, zip and unzip, and
/// status, snapshot, restore and diff-snap; "help" lists all. A flag that it lacks ends the script
/// with nothing changed. Each call starts at the root, with an empty /tmp.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Shell {
    #[serde(alias = "command")]
    script: String,
}

/// Decodes output and shortens it to about `room` bytes. It keeps the start and the end, which are
/// the most informative parts, and adds a note on what was left out.
fn truncate_middle(bytes: &[u8], room: usize, notes: &mut Vec<String>) -> String {
    if bytes.contains(&0) && TextStyle::of(bytes).is_none() && bytes.len() > 1000 {
        notes.push(format!(
            "{} of binary output left out; pipe it to xxd",
            report::size(bytes.len() as u64)
        ));
        return String::new();
    }
    let text = TextStyle::default().decode(bytes);
    if text.len() <= room {
        return text.into_owned();
    }
    let ends = [room * 3 / 4, text.len() - room / 4].map(|end| text.floor_char_boundary(end));
    let size = report::size((ends[1] - ends[0]) as u64);
    notes.push(format!(
        "{size} left out; narrow it with head or grep, or write it to a file and read that"
    ));
    format!("{}\n[...]\n{}", &text[..ends[0]], &text[ends[1]..])
}

impl Shell {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let script = Script { text: self.script, time_limit: TIME_LIMIT, ..Script::default() };
        let mut shell = crate::Shell::with(cx.resolver.clone(), cx.profile.read_only);
        let output = shell.run(&cx.ws, script, &mut cx.cancelled).await?;
        Ok(output_result(
            [&output.stdout, &output.stderr],
            Some(output.status),
            json!({}),
            Vec::new(),
        ))
    }
}

/// Returns the result for a script or a program: its output and, if it has ended, its exit status.
/// These are added to what `json` and `notes` already hold.
pub(super) fn output_result(
    [stdout, stderr]: [&[u8]; 2],
    status: Option<i32>,
    mut json: Value,
    mut notes: Vec<String>,
) -> ToolResult {
    let stderr = truncate_middle(stderr, MAX_OUTPUT / 4, &mut notes);
    let stdout = truncate_middle(stdout, MAX_OUTPUT - stderr.len(), &mut notes);
    notes.extend(status.filter(|it| *it != 0).map(|status| format!("exit status {status}")));
    let mut text = stdout.clone();
    if !stderr.is_empty() {
        text += if text.is_empty() || text.ends_with('\n') { "[stderr]\n" } else { "\n[stderr]\n" };
        text += &stderr;
    }
    if text.is_empty() && notes.is_empty() {
        notes.push("no output".into());
    }
    (json["stdout"], json["stderr"], json["exit_code"]) =
        (stdout.into(), stderr.into(), status.into());
    ToolResult::new(text, json, &notes)
}
