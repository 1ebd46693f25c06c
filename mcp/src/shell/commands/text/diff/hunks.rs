//! Compares two files by lines, and prints the result in GNU's normal and unified formats.

use std::{borrow::Cow, ops::Range};

use bstr::ByteSlice;
use imara_diff::{Algorithm, Diff, InternedInput};

use super::Arguments;
use crate::shell::commands::text::lines;

pub(super) struct Comparison {
    /// The lines of the old and of the new file.
    lines: [Vec<Vec<u8>>; 2],
    /// For each change, the lines that it removes and those that it adds.
    changes: Vec<[Range<usize>; 2]>,
}

fn is_space(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == 0x0b
}

fn trim_end(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.iter().rev().take_while(|byte| is_space(byte)).count()]
}

/// Returns a function that strips from a line the differences that the flags ignore.
fn key_maker(args: &Arguments) -> impl Fn(&[u8]) -> Vec<u8> {
    let spaces = ["-w", "-b", "-Z"].into_iter().find(|flag| args.has(flag));
    let ignores_case = args.has("-i");
    move |line| {
        let mut key = if spaces.is_some() { trim_end(line) } else { line }.to_vec();
        if spaces == Some("-w") {
            key.retain(|byte| !is_space(byte));
        } else if spaces == Some("-b") {
            key.iter_mut().filter(|byte| is_space(byte)).for_each(|byte| *byte = b' ');
            key.dedup_by(|one, other| *one == b' ' && *other == b' ');
        }
        if ignores_case {
            key.make_ascii_lowercase();
        }
        key
    }
}

fn write_lines(out: &mut Vec<u8>, prefix: &str, lines: &[Vec<u8>]) {
    for line in lines {
        out.extend(prefix.bytes().chain(line.iter().copied()));
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

impl Comparison {
    pub fn new(contents: &[Vec<u8>; 2], args: &Arguments) -> Self {
        let lines = contents.each_ref().map(|bytes| {
            let bytes: Cow<[u8]> = if args.has("--strip-trailing-cr") {
                bytes.replace("\r\n", "\n").into()
            } else {
                bytes.into()
            };
            Vec::from_iter(lines(&bytes, b'\n').map(Vec::from))
        });
        let key = key_maker(args);
        let mut input = InternedInput::default();
        input.update_before(lines[0].iter().map(|line| key(line)));
        input.update_after(lines[1].iter().map(|line| key(line)));
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        diff.postprocess_no_heuristic(&input);
        let ranges = diff.hunks().map(|hunk| {
            [hunk.before, hunk.after].map(|range| range.start as usize..range.end as usize)
        });
        Self { changes: ranges.collect(), lines }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn write_normal(&self, out: &mut Vec<u8>) {
        let shown = |range: &Range<usize>| match range.len() {
            0 | 1 => range.end.to_string(),
            _ => format!("{},{}", range.start + 1, range.end),
        };
        for [old, new] in &self.changes {
            let letter = match (old.is_empty(), new.is_empty()) {
                (true, _) => 'a',
                (_, true) => 'd',
                _ => 'c',
            };
            out.extend(format!("{}{letter}{}\n", shown(old), shown(new)).bytes());
            write_lines(out, "< ", &self.lines[0][old.clone()]);
            if letter == 'c' {
                out.extend(b"---\n");
            }
            write_lines(out, "> ", &self.lines[1][new.clone()]);
        }
    }

    pub fn write_unified(&self, out: &mut Vec<u8>, context: usize) {
        let [old_lines, new_lines] = &self.lines;
        let share_hunk = |[one, _]: &[Range<usize>; 2], [next, _]: &[Range<usize>; 2]| {
            next.start - one.end <= context.saturating_mul(2)
        };
        for hunk in self.changes.chunk_by(share_hunk) {
            let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
            let before = context.min(first[0].start);
            let after = context.min(old_lines.len() - last[0].end);
            let [old, new] = [0, 1].map(|side| {
                let range = first[side].start - before..last[side].end + after;
                match range.len() {
                    0 => format!("{},0", range.start),
                    1 => range.end.to_string(),
                    len => format!("{},{len}", range.start + 1),
                }
            });
            out.extend(format!("@@ -{old} +{new} @@\n").bytes());
            let mut written = first[0].start - before;
            for [removed, added] in hunk {
                write_lines(out, " ", &old_lines[written..removed.start]);
                write_lines(out, "-", &old_lines[removed.clone()]);
                write_lines(out, "+", &new_lines[added.clone()]);
                written = removed.end;
            }
            write_lines(out, " ", &old_lines[written..written + after]);
        }
    }
}
