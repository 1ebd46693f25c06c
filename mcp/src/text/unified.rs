//! Reads unified diffs, as git and `diff -u` write them and as models do, which often get a
//! hunk's counts wrong or leave them out. The patch libraries refuse those.

use sandfs_core::{Error, Result, unquote};

use crate::answer::invalid;

/// One run of changed lines with its context.
#[derive(Default)]
pub(super) struct Hunk {
    /// The number of the first line that it was made from, and of the first that it leads to.
    pub starts: Option<[usize; 2]>,
    /// The lines before and after it.
    pub sides: [String; 2],
    /// Whether its header counts other lines than it has.
    pub is_miscounted: bool,
}

/// What a patch does to one file.
#[derive(Default)]
pub(super) struct FilePatch {
    /// Before and after; `None` where there is no file.
    pub names: [Option<Vec<u8>>; 2],
    pub modes: [Option<u32>; 2],
    /// For a rename `Some(false)`, and for a copy `Some(true)`. Then the names have no prefix.
    pub keeps_old: Option<bool>,
    pub hunks: Vec<Hunk>,
    is_git: bool,
    /// For each side, whether its time is the one that `diff -N` gives a missing file.
    is_timeless: [bool; 2],
}

impl FilePatch {
    pub fn reverse(&mut self) {
        self.names.reverse();
        self.modes.reverse();
        for hunk in &mut self.hunks {
            hunk.sides.reverse();
            hunk.starts.iter_mut().for_each(|starts| starts.reverse());
        }
    }
}

/// A name in a header, without the time that may follow it. `None` for `/dev/null`.
fn name(text: &str) -> Option<Vec<u8>> {
    let plain = || text.split('\t').next().unwrap_or_default().trim_end().into();
    Some(unquote(text).map_or_else(plain, |it| it.0)).filter(|it| it != b"/dev/null")
}

/// The names after `diff --git`. Where they differ, later headers give them again.
fn git_names(text: &str) -> [Option<Vec<u8>>; 2] {
    match unquote(text) {
        Some((first, rest)) => [Some(first), name(rest.trim_start())],
        None => {
            let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
            [name(first), name(second.strip_prefix(' ').unwrap_or(second))]
        }
    }
}

/// The start and the count of each side.
fn ranges(header: &str) -> Option<[(usize, usize); 2]> {
    let mut words = header.split_whitespace().skip(1);
    let mut range = |sign: char| {
        let text = words.next()?.strip_prefix(sign)?;
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse().ok()?, count.parse().ok()?))
    };
    Some([range('-')?, range('+')?])
}

fn is_file_header(lines: &[&str]) -> bool {
    matches!(lines, [old, new, ..] if old.starts_with("--- ") && new.starts_with("+++ "))
}

/// Which sides have a line of a hunk. An editor may have trimmed an empty line's space.
fn sides(line: &str) -> Option<[bool; 2]> {
    match line.as_bytes() {
        [] | [b'\r'] | [b' ', ..] => Some([true, true]),
        [b'-', ..] => Some([true, false]),
        [b'+', ..] => Some([false, true]),
        [b'\\', ..] => Some([false, false]),
        _ => None,
    }
}

/// How many of `lines` the counts ask for, if the hunk really ends there.
fn counted(lines: &[&str], mut left: [usize; 2]) -> Option<usize> {
    let mut len = 0;
    while left != [0, 0] || lines.get(len).is_some_and(|line| line.starts_with('\\')) {
        for (left, has) in left.iter_mut().zip(sides(lines.get(len)?)?) {
            *left = left.checked_sub(has.into())?;
        }
        len += 1;
    }
    let rest = &lines[len + lines[len..].iter().take_while(|line| line.is_empty()).count()..];
    let goes_on = rest.first().is_some_and(|line| sides(line).is_some() && *line != "-- ");
    (!goes_on || is_file_header(rest)).then_some(len)
}

/// The hunk that `lines` start with, and how many of them it takes.
fn hunk(lines: &[&str]) -> (Hunk, usize) {
    let (ranges, body) = (ranges(lines[0]), &lines[1..]);
    let counted = ranges.and_then(|ranges| counted(body, ranges.map(|it| it.1)));
    let len = counted.unwrap_or_else(|| {
        let ends = |at: usize| sides(body[at]).is_none() || is_file_header(&body[at..]);
        let len = (0..body.len()).find(|&at| ends(at)).unwrap_or(body.len());
        body[..len].iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1)
    });
    let (mut hunk, mut last) = (Hunk::default(), [false; 2]);
    for line in &body[..len] {
        let has = sides(line).unwrap_or_default();
        for (side, text) in hunk.sides.iter_mut().enumerate() {
            if has[side] {
                let content = if *line == "\r" { line } else { line.get(1..).unwrap_or_default() };
                text.extend([content, "\n"]);
            } else if last[side] && line.starts_with('\\') {
                text.pop();
            }
        }
        last = has;
    }
    // A side with no line names the line before it.
    let start =
        |side: usize, start: usize| start.saturating_add(hunk.sides[side].is_empty().into());
    hunk.starts = ranges.map(|[old, new]| [start(0, old.0), start(1, new.0)]);
    hunk.is_miscounted = ranges.is_some() && counted.is_none();
    (hunk, len + 1)
}

impl FilePatch {
    fn missing_side(&self) -> Option<usize> {
        (0..2).find(|&side| {
            self.is_timeless[side] && self.hunks.iter().all(|it| it.sides[side].is_empty())
        })
    }

    /// Takes in one of git's extended headers.
    fn note(&mut self, line: &str) {
        let mode = || u32::from_str_radix(line.rsplit(' ').next()?, 8).ok();
        let words: Vec<&str> = line.splitn(3, ' ').collect();
        match words[..] {
            ["new", "file", _] => (self.names[0], self.modes[1]) = (None, mode()),
            ["deleted", "file", _] => (self.names[1], self.modes[0]) = (None, mode()),
            ["old", "mode", _] => self.modes[0] = mode(),
            ["new", "mode", _] => self.modes[1] = mode(),
            ["index", _, _] => self.modes = [mode(); 2],
            [how @ ("rename" | "copy"), end @ ("from" | "to"), path] => {
                self.names[usize::from(end == "to")] = name(path);
                self.keeps_old = Some(how == "copy");
            }
            _ => {}
        }
    }
}

/// All of one diff starts from the same files, so what is copied, deleted or renamed must go first.
/// A series of diffs, in which a file comes up again, stays in its order.
fn order(files: &mut [FilePatch]) {
    let plain = |file: &FilePatch, side: usize| {
        let name = file.names[side].as_deref()?;
        let rest = name.splitn(2, |&byte| byte == b'/').last().filter(|_| file.keeps_old.is_none());
        Some(rest.unwrap_or(name).to_vec())
    };
    let mut made = std::collections::HashSet::new();
    let is_series = files.iter().any(|file| {
        let builds_on =
            file.keeps_old != Some(true) && plain(file, 0).is_some_and(|it| made.contains(&it));
        made.extend(
            plain(file, 1)
                .filter(|_| file.keeps_old.is_some() || file.names[0].is_some() || !file.is_git),
        );
        builds_on
    });
    if !is_series {
        files.sort_by_key(|file| {
            (file.keeps_old != Some(true), file.names[1].is_some(), file.keeps_old.is_none())
        });
    }
}

fn fault(index: usize, problem: &str) -> Error {
    invalid(format!("line {} of the patch {problem}", index + 1))
}

pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch>> {
    let mut lines: Vec<&str> =
        patch.trim_start_matches('\u{feff}').split_terminator('\n').collect();
    if lines.iter().any(|line| line.starts_with("@@") && line.ends_with("@@\r")) {
        // The patch itself was saved with CRLF.
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let (mut files, mut at) = (Vec::<FilePatch>::new(), 0);
    while let Some(&line) = lines.get(at) {
        let open = files.last_mut().filter(|file| file.is_git && file.hunks.is_empty());
        let mut len = 1;
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(FilePatch { names: git_names(names), is_git: true, ..<_>::default() });
        } else if is_file_header(&lines[at..]) {
            let names = [line, lines[at + 1]].map(|header| name(&header[4..]));
            match open {
                Some(file) if file.keeps_old.is_some() => {}
                Some(file) => file.names = names,
                None => {
                    let is_epoch =
                        |it: &str| it.contains("\t1970-01-01 ") || it.contains("\t1969-12-31 ");
                    let is_timeless = [line, lines[at + 1]].map(is_epoch);
                    files.push(FilePatch { names, is_timeless, ..<_>::default() });
                }
            }
            len = 2;
            if !lines.get(at + 2).is_some_and(|next| next.starts_with("@@")) {
                return Err(fault(at + 2, "should start a hunk with \"@@\""));
            }
        } else if line.starts_with("@@") {
            let no_file =
                || fault(at, "starts a hunk before any \"--- a/PATH\" and \"+++ b/PATH\"");
            let (found, taken) = hunk(&lines[at..]);
            files.last_mut().ok_or_else(no_file)?.hunks.push(found);
            len = taken;
        } else if line.starts_with("Binary files ") || line == "GIT binary patch" {
            return Err(fault(at, "is for a file that is not text; write that with base64"));
        } else if let Some(file) = open {
            file.note(line);
        } else if line == "-- " {
            // What git format-patch signs with.
            len += lines[at + 1..].iter().take_while(|it| !it.starts_with("diff --git ")).count();
        } else if line.starts_with(['+', '-']) && !files.is_empty() {
            let rule = "belongs to no hunk; start each unchanged line before it with a space";
            return Err(fault(at, rule));
        }
        at += len;
    }
    for (side, file) in files.iter_mut().flat_map(|it| it.missing_side().zip(Some(it))) {
        file.names[side] = None;
    }
    order(&mut files);
    match files.is_empty() {
        true => Err(invalid(
            "that is no unified diff; each file needs \"--- a/PATH\", \"+++ b/PATH\", and hunks \
             that start with \"@@\"",
        )),
        false => Ok(files),
    }
}
