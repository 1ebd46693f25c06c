//! `sandfs sh`

use std::{
    ffi::OsString,
    io::{self, IsTerminal, Read, Write},
    process::ExitCode,
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use sandfs_mcp::{Script, ScriptOutput};

use crate::{
    api::RunScript,
    cli::{Context, output},
};

const MAX_INPUT: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Without -c it reads a script from stdin, or is interactive on a terminal. It has bash's language, the
usual file commands, and status, snapshot, restore and diff-snap; \"help\" tells more. Each script is
one undo step, and its changes appear in the workspace when it ends.")]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The script to run. It can read piped input
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true)]
    script: Option<String>,
    /// Do not read stdin; the script's input is empty
    #[arg(short = 'n', long, requires = "script")]
    no_stdin: bool,
    /// Stop the script after this many seconds, and discard its changes
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The script's $1, $2 and so on
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
}

/// Reads all of stdin in advance, because a script may have to run more than once.
fn read_stdin() -> Result<Vec<u8>> {
    let (_reading, ended) = channel::<()>();
    let mut bytes = Vec::new();
    std::thread::spawn(move || {
        if ended.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout) {
            output::note("waiting for the end of stdin; add -n to run the script without input");
        }
    });
    if io::stdin().take(MAX_INPUT + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT {
        bail!("the shell takes up to {} of input; use \"sandfs push\"", output::size(MAX_INPUT));
    }
    Ok(bytes)
}

/// Writes a script's output unchanged. For a terminal, control characters are escaped, since they
/// may come from any file.
fn print_output(mut to: impl Write + IsTerminal, bytes: &[u8]) -> io::Result<()> {
    if !to.is_terminal() {
        return to.write_all(bytes).and_then(|()| to.flush());
    }
    let text = String::from_utf8_lossy(bytes);
    text.lines().try_for_each(|line| writeln!(to, "{}", output::escape_controls(line)))
}

impl Args {
    /// Runs one script, and prints its output.
    fn execute(
        &self,
        cx: &mut Context,
        name: &str,
        text: String,
        stdin: Vec<u8>,
    ) -> Result<ScriptOutput> {
        let args = self.args.clone();
        let time_limit = Duration::from_secs(self.timeout.into());
        let script = Script { text, args, stdin: stdin.into(), time_limit };
        let ended = cx.request(RunScript { name: name.into(), script, goes_on: true })?;
        if cx.json {
            let mut result = serde_json::json!({ "exit_code": ended.status });
            output::set_path(&mut result, "stdout", &ended.stdout);
            output::set_path(&mut result, "stderr", &ended.stderr);
            output::json(result)?;
        } else {
            print_output(io::stdout().lock(), &ended.stdout)?;
            print_output(io::stderr().lock(), &ended.stderr)?;
        }
        Ok(ended)
    }

    /// Prompts for commands until `exit` or the end of input. Returns the last exit status.
    fn run_interactive(&self, cx: &mut Context, name: &str) -> Result<i32> {
        let mut last = ScriptOutput { dir: "/".into(), ..<_>::default() };
        let mut text = String::new();
        while !last.has_exited {
            let prompt = format!("{name}:{}$ ", output::escape_controls(&last.dir));
            write!(io::stderr(), "{}", if text.is_empty() { &prompt } else { "> " })?;
            if io::stdin().read_line(&mut text)? == 0 {
                output::note("");
                break;
            }
            if Script::is_whole(&text) {
                match self.execute(cx, name, std::mem::take(&mut text), Vec::new()) {
                    Ok(ended) => last = ended,
                    Err(error) => output::note(format_args!("sandfs: {error:#}")),
                }
            }
        }
        Ok(last.status)
    }

    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        let name = cx.workspace(&self.workspace)?;
        let is_terminal = io::stdin().is_terminal();
        let status = match self.script.clone() {
            None if is_terminal => self.run_interactive(cx, &name)?,
            None => {
                let text = String::from_utf8(read_stdin()?)
                    .map_err(|_| anyhow!("the script is not UTF-8"))?;
                self.execute(cx, &name, text, Vec::new())?.status
            }
            Some(text) => {
                let stdin = if is_terminal || self.no_stdin { Vec::new() } else { read_stdin()? };
                self.execute(cx, &name, text, stdin)?.status
            }
        };
        Ok(ExitCode::from(status as u8))
    }
}
