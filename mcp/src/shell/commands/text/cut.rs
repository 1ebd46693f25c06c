//! `cut`

use std::ops::RangeInclusive;

use super::{Arguments, Command, Drains, Outcome, Process, bare_lines, terminator};
use crate::shell::escape::unescape;

pub(super) const CUT: Command = Command::streaming(
    "cut",
    "-b --bytes LIST, -c --characters LIST, -f --fields LIST, -d --delimiter CHARACTER, \
     -s --only-delimited, --complement, --output-delimiter TEXT, -z --zero-terminated",
    "[FILE...]",
    |p, args| Box::pin(cut(p, args)),
)
.draining_stdin(Drains::WithoutOperands);

/// Positions that count from 1.
type Range = RangeInclusive<usize>;

fn parse_range(text: &str) -> Option<Range> {
    let bound =
        |text: &str, default| if text.is_empty() { Some(default) } else { text.parse().ok() };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = bound(first, 1)?..=bound(last, usize::MAX)?;
    let has_bound = !first.is_empty() || !last.is_empty();
    (has_bound && *range.start() > 0 && !range.is_empty()).then_some(range)
}

/// Parses a list such as `1,3-5` into sorted ranges without overlaps.
fn parse_list(list: &str, is_complement: bool) -> Option<Vec<Range>> {
    let mut given: Vec<_> = list.split([',', ' ']).map(parse_range).collect::<Option<_>>()?;
    given.sort_by_key(|range| *range.start());
    let mut merged = Vec::<Range>::new();
    for range in given {
        match merged.last_mut() {
            Some(last) if range.start() <= last.end() => {
                *last = *last.start()..=*last.end().max(range.end());
            }
            _ => merged.push(range),
        }
    }
    if !is_complement {
        return Some(merged);
    }
    let starts = [1].into_iter().chain(merged.iter().filter_map(|it| it.end().checked_add(1)));
    let ends = merged.iter().map(|it| it.start() - 1).chain([usize::MAX]);
    Some(starts.zip(ends).map(|(start, end)| start..=end).filter(|it| !it.is_empty()).collect())
}

fn select<'a, T>(items: &'a [T], ranges: &'a [Range]) -> impl Iterator<Item = &'a [T]> {
    let parts = ranges.iter().map(|it| items.get(it.start() - 1..items.len().min(*it.end())));
    parts.flatten().filter(|part| !part.is_empty())
}

async fn cut(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let lists =
        Vec::from_iter(args.flags.iter().filter(|it| ["-b", "-c", "-f"].contains(&it.name)));
    let [list] = lists[..] else { return Err("give one list, with -b, -c or -f".into()) };
    let by_field = list.name == "-f";
    if !by_field && args.has_any(&["-d", "-s"]) {
        return Err("-d and -s make sense only with -f".into());
    }
    let list = &list.values.concat();
    let ranges = parse_list(list, args.has("--complement"));
    let ranges = ranges.ok_or_else(|| format!("invalid list '{list}'; positions count from 1"))?;
    let delimiter = match *unescape(args.value("-d").unwrap_or("\t")) {
        [] => 0,
        [byte] => byte,
        _ => return Err("the delimiter must be a single character".into()),
    };
    let joint = match args.value("--output-delimiter") {
        Some("") => vec![0],
        Some(text) => unescape(text).into_owned(),
        None if by_field => vec![delimiter],
        None => Vec::new(),
    };
    let end = terminator(args);
    let only_delimited = args.has("-s");
    for name in args.inputs() {
        let Some(bytes) = p.read_or_report(name).await? else { continue };
        // If the delimiter also ends lines, the whole input is one line.
        let lines = if by_field && delimiter == end && !bytes.is_empty() {
            vec![bytes.strip_suffix(&[end]).unwrap_or(&bytes)]
        } else {
            bare_lines(&bytes, end).collect()
        };
        for line in lines {
            if !by_field {
                p.out.extend(Vec::from_iter(select(line, &ranges)).join(&joint[..]));
            } else if line.contains(&delimiter) {
                let fields = Vec::from_iter(line.split(|&byte| byte == delimiter));
                let chosen = Vec::from_iter(select(&fields, &ranges).flatten().copied());
                p.out.extend(chosen.join(&joint[..]));
            } else if only_delimited {
                continue;
            } else {
                p.out.extend_from_slice(line);
            }
            p.out.push(end);
        }
    }
    Ok(())
}
