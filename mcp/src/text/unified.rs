//! Parses unified diffs, as git and `diff -u` write them and as models do. Models often get a
//! hunk's line counts wrong or leave them out, which the patch libraries reject.

use sandfs_core::{Error, Result, unquote};

use crate::tool_result::invalid;

/// One run of changed lines with its context.
#[derive(Default)]
pub(super) struct Hunk {
    /// The number of the hunk's first line in the old file and in the new file, if the header gives
    /// them.
    pub starts: Option<[usize; 2]>,
    /// The hunk's text in the old file and in the new file.
    pub sides: [String; 2],
    /// Whether the header's line counts differ from those of the body.
    pub is_miscounted: bool,
}

/// What a patch does to one file.
#[derive(Default)]
pub(super) struct FilePatch {
    /// The old and the new name. `None` means that the file does not exist on that side.
    pub names: [Option<Vec<u8>>; 2],
    pub modes: [Option<u32>; 2],
    /// `Some(false)` for a rename, and `Some(true)` for a copy. In both cases the names have no
    /// `a/` or `b/` prefix.
    pub keeps_old: Option<bool>,
    pub hunks: Vec<Hunk>,
    is_git: bool,
    /// For each side, whether its time is the epoch, which `diff -N` gives to a missing file.
    has_epoch_time: [bool; 2],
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

/// Parses the name in a header, without the time that may follow it. Returns `None` for
/// `/dev/null`.
fn name(text: &str) -> Option<Vec<u8>> {
    let plain = || text.split('\t').next().unwrap_or_default().trim_end().into();
    Some(unquote(text).map_or_else(plain, |it| it.0)).filter(|it| it != b"/dev/null")
}

/// Parses the two names after `diff --git`. Splitting them in the middle is enough, because later
/// headers repeat names that differ.
fn git_names(text: &str) -> [Option<Vec<u8>>; 2] {
    match unquote(text) {
        Some((first, rest)) => [Some(first), name(rest.trim_start())],
        None => {
            let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
            [name(first), name(second.strip_prefix(' ').unwrap_or(second))]
        }
    }
}

/// Parses the first line and the line count of each side from a hunk's header.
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

/// Returns whether a hunk's line belongs to the old side and to the new side, or `None` if it
/// cannot be part of a hunk. An empty line is context, because an editor may have trimmed its
/// space.
fn sides(line: &str) -> Option<[bool; 2]> {
    match line.as_bytes() {
        [] | [b'\r'] | [b' ', ..] => Some([true, true]),
        [b'-', ..] => Some([true, false]),
        [b'+', ..] => Some([false, true]),
        [b'\\', ..] => Some([false, false]),
        _ => None,
    }
}

/// Returns how many of `lines` the header's counts cover, or `None` if the hunk does not really end
/// there.
fn counted_len(lines: &[&str], mut left: [usize; 2]) -> Option<usize> {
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

/// Parses the hunk at the start of `lines`, and returns it with the number of lines that it takes.
fn hunk(lines: &[&str]) -> (Hunk, usize) {
    let ranges = ranges(lines[0]);
    let body = &lines[1..];
    let counted = ranges.and_then(|ranges| counted_len(body, ranges.map(|it| it.1)));
    let len = counted.unwrap_or_else(|| {
        let ends = |at: usize| sides(body[at]).is_none() || is_file_header(&body[at..]);
        let len = (0..body.len()).find(|&at| ends(at)).unwrap_or(body.len());
        body[..len].iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1)
    });
    let mut hunk = Hunk::default();
    let mut last = [false; 2];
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
    // For a side without lines, the header gives the number of the line before the hunk.
    let start =
        |side: usize, start: usize| start.saturating_add(hunk.sides[side].is_empty().into());
    hunk.starts = ranges.map(|[old, new]| [start(0, old.0), start(1, new.0)]);
    hunk.is_miscounted = ranges.is_some() && counted.is_none();
    (hunk, len + 1)
}

impl FilePatch {
    /// Returns the side that `diff -N` marks as a missing file, if there is one.
    fn missing_side(&self) -> Option<usize> {
        (0..2).find(|&side| {
            self.has_epoch_time[side] && self.hunks.iter().all(|it| it.sides[side].is_empty())
        })
    }

    /// Applies one of git's extended header lines.
    fn apply_header(&mut self, line: &str) {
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

/// Sorts the files into an order in which they can be applied. All parts of one diff refer to the
/// same original files, so copies, deletions and renames must go first. A series of diffs, in which
/// a file appears again, keeps its order.
fn sort_for_applying(files: &mut [FilePatch]) {
    let plain = |file: &FilePatch, side: usize| {
        let name = file.names[side].as_deref()?;
        if file.keeps_old.is_some() {
            return Some(name.to_vec());
        }
        Some(name.splitn(2, |&byte| byte == b'/').last().unwrap_or(name).to_vec())
    };
    let mut made = std::collections::HashSet::new();
    let is_series = files.iter().any(|file| {
        let builds_on =
            file.keeps_old != Some(true) && plain(file, 0).is_some_and(|it| made.contains(&it));
        if file.keeps_old.is_some() || file.names[0].is_some() || !file.is_git {
            made.extend(plain(file, 1));
        }
        builds_on
    });
    if !is_series {
        files.sort_by_key(|file| {
            (file.keeps_old != Some(true), file.names[1].is_some(), file.keeps_old.is_none())
        });
    }
}

fn syntax_error(index: usize, problem: &str) -> Error {
    invalid(format!("line {} of the patch {problem}", index + 1))
}

pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch>> {
    let mut lines: Vec<&str> =
        patch.trim_start_matches('\u{feff}').split_terminator('\n').collect();
    if lines.iter().any(|line| line.starts_with("@@") && line.ends_with("@@\r")) {
        // The patch itself was saved with CRLF.
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let mut files = Vec::<FilePatch>::new();
    let mut at = 0;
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
                    let has_epoch_time = [line, lines[at + 1]].map(is_epoch);
                    files.push(FilePatch { names, has_epoch_time, ..<_>::default() });
                }
            }
            len = 2;
            if !lines.get(at + 2).is_some_and(|next| next.starts_with("@@")) {
                return Err(syntax_error(at + 2, "should start a hunk with \"@@\""));
            }
        } else if line.starts_with("@@") {
            let no_file =
                || syntax_error(at, "starts a hunk before any \"--- a/PATH\" and \"+++ b/PATH\"");
            let (found, taken) = hunk(&lines[at..]);
            files.last_mut().ok_or_else(no_file)?.hunks.push(found);
            len = taken;
        } else if line.starts_with("Binary files ") || line == "GIT binary patch" {
            return Err(syntax_error(at, "is for a file that is not text; write that with base64"));
        } else if let Some(file) = open {
            file.apply_header(line);
        } else if line == "-- " {
            // Skip the signature that `git format-patch` appends.
            len += lines[at + 1..].iter().take_while(|it| !it.starts_with("diff --git ")).count();
        } else if line.starts_with(['+', '-']) && !files.is_empty() {
            let rule = "belongs to no hunk; start each unchanged line before it with a space";
            return Err(syntax_error(at, rule));
        }
        at += len;
    }
    for (side, file) in files.iter_mut().flat_map(|it| it.missing_side().zip(Some(it))) {
        file.names[side] = None;
    }
    sort_for_applying(&mut files);
    match files.is_empty() {
        true => Err(invalid(
            "that is no unified diff; each file needs \"--- a/PATH\", \"+++ b/PATH\", and hunks \
             that start with \"@@\"",
        )),
        false => Ok(files),
    }
}
