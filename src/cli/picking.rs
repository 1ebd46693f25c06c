//! Asks the user about each hunk, for `apply -p` and `merge -p`.

use std::io::{self, BufRead, Write};

use anyhow::{Result, bail};
use sandfs_core::{Hunk, Pick};
use sandfs_formats::RichOptions;

use super::{Context, output};
use crate::api::{ChangesOf, ListHunks, ViewFile};

const HELP: &str = "\
y  take this one
n  leave this one
a  take this one and the rest of the file
d  leave this one and the rest of the file
q  leave this one and all later ones, and go on with those that were taken
Ctrl-C stops with nothing changed.";

/// The most rows and lines that are shown of a file which is not text.
const SHOWN: usize = 200;

/// Shows a hunk, or for a change without lines its comparison in the file's format.
fn show(cx: &mut Context, of: &ChangesOf, hunk: &Hunk, is_first: bool) -> Result<()> {
    let mut text = hunk.patch.to_vec();
    // A CR is worth showing only where the lines differ in it.
    if text.split_inclusive(|byte| *byte == b'\n').skip(1).all(|line| line.ends_with(b"\r\n")) {
        text = String::from_utf8_lossy(&text).replace("\r\n", "\n").into();
    }
    if hunk.is_whole_file {
        let mut options = RichOptions::default();
        options.limit = SHOWN;
        let path = hunk.change.path.clone();
        let of = of.clone().narrowed_to(&path);
        text = cx.request(ViewFile { of, path, options })?.rich.to_text().into();
    } else if is_first {
        output::note(format_args!("M {}", output::relative(&hunk.change.path)));
    }
    Ok(output::print_patch(&text[..], &mut io::stderr().lock())?)
}

fn ask(question: &str) -> Result<char> {
    loop {
        write!(io::stderr(), "{question} [y,n,a,d,q,?] ")?;
        let mut line = Vec::new();
        if io::stdin().lock().read_until(b'\n', &mut line)? == 0 {
            output::note("");
            bail!("the input ended before the last answer, so nothing was changed");
        }
        match &line.trim_ascii().to_ascii_lowercase()[..] {
            [answer @ (b'y' | b'n' | b'a' | b'd' | b'q')] => return Ok(char::from(*answer)),
            b"yes" => return Ok('y'),
            b"no" => return Ok('n'),
            _ => output::note(HELP),
        }
    }
}

/// Returns the hunks that the user takes. `verb` is what will be done with them, such as "Apply".
/// If there are none, it says so.
pub(super) fn pick_hunks(cx: &mut Context, of: ChangesOf, verb: &str) -> Result<Vec<Pick>> {
    let hunks = cx.request(ListHunks { of: of.clone() })?;
    let mut picks = Vec::new();
    let mut number = 0;
    'files: for file in hunks.chunk_by(|a, b| a.change.path == b.change.path) {
        let before = number;
        number += file.len();
        for (position, hunk) in file.iter().enumerate() {
            show(cx, &of, hunk, position == 0)?;
            let what = if hunk.is_whole_file { "file" } else { "hunk" };
            match ask(&format!("({}/{}) {verb} this {what}?", before + position + 1, hunks.len()))?
            {
                'y' => picks.push(hunk.pick()),
                'a' => {
                    picks.extend(file[position..].iter().map(Hunk::pick));
                    break;
                }
                'd' => break,
                'q' => break 'files,
                _ => {}
            }
        }
    }
    if picks.is_empty() {
        output::note(if hunks.is_empty() {
            "there are no changes to pick"
        } else {
            "nothing was picked"
        });
    }
    Ok(picks)
}
