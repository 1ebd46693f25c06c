//! `comm` and `join`, which walk two sorted files side by side.

use std::cmp::Ordering;

use super::{Arguments, Command, Outcome, Process, bare_lines, positive};
use crate::shell::escape::unescape;

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming("comm", "-1, -2, -3, --nocheck-order", "FILE FILE", |p, args| {
        Box::pin(comm(p, args))
    }),
    Command::streaming(
        "join",
        "-t CHARACTER, -1 FIELD, -2 FIELD, -j FIELD, -a 1|2, -v 1|2, -o FORMAT, -e TEXT, \
         -i --ignore-case, --header, --nocheck-order",
        "FILE FILE",
        |p, args| Box::pin(join(p, args)),
    ),
];

async fn read_both(p: &mut Process<'_>, args: &Arguments) -> Outcome<[Vec<u8>; 2]> {
    let [left, right] = args.exactly()?;
    Ok([p.read(left).await?, p.read(right).await?])
}

/// Compares the next keys of two files. A file that has ended sorts last, and `None` means that
/// both have ended.
fn compare<T: Ord>(left: Option<T>, right: Option<T>) -> Option<Ordering> {
    match (left, right) {
        (None, None) => None,
        (Some(_), None) => Some(Ordering::Less),
        (None, Some(_)) => Some(Ordering::Greater),
        (Some(left), Some(right)) => Some(left.cmp(&right)),
    }
}

/// Reports unsorted input. As in GNU's commands, it is an error only from the first unpaired line
/// on.
fn check_order(p: &mut Process<'_>, args: &Arguments, is_rest_sorted: Option<bool>) {
    if is_rest_sorted == Some(false) && !args.has("--nocheck-order") {
        p.report_error("input is not in sorted order");
    }
}

async fn comm(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let files = read_both(p, args).await?;
    let [left, right] = files.each_ref().map(|bytes| Vec::from_iter(bare_lines(bytes, b'\n')));
    let is_shown = ["-1", "-2", "-3"].map(|flag| !args.has(flag));
    let mut next = [0, 0];
    let mut is_rest_sorted = None;
    while let Some(order) = compare(left.get(next[0]), right.get(next[1])) {
        let (column, line) = match order {
            Ordering::Less => (0, left[next[0]]),
            Ordering::Greater => (1, right[next[1]]),
            Ordering::Equal => (2, left[next[0]]),
        };
        if order.is_ne() && is_rest_sorted.is_none() {
            is_rest_sorted = Some(left[next[0]..].is_sorted() && right[next[1]..].is_sorted());
        }
        next[0] += usize::from(order.is_le());
        next[1] += usize::from(order.is_ge());
        if is_shown[column] {
            p.out.extend(is_shown[..column].iter().filter(|it| **it).map(|_| b'\t'));
            p.out.extend_from_slice(line);
            p.out.push(b'\n');
        }
    }
    check_order(p, args, is_rest_sorted);
    Ok(())
}

struct Row<'a> {
    fields: Vec<&'a [u8]>,
    /// The join field, in upper case with `-i`.
    key: Vec<u8>,
}

/// One field of the output.
#[derive(Clone, Copy)]
enum Column {
    Key,
    Field { file: usize, index: usize },
}

struct Join {
    separator: Option<u8>,
    key_index: [usize; 2],
    /// Empty for the default: the key, and then the other fields of each file.
    format: Vec<Column>,
    /// Printed for a field that is empty or missing.
    filler: Vec<u8>,
    ignores_case: bool,
}

fn parse_column(text: &str) -> Option<Column> {
    match text.split_once('.') {
        None if text == "0" => Some(Column::Key),
        Some((file @ ("1" | "2"), number)) => {
            let index = number.parse::<usize>().ok()?.checked_sub(1)?;
            Some(Column::Field { file: usize::from(file == "2"), index })
        }
        _ => None,
    }
}

impl Join {
    fn new(args: &Arguments) -> Outcome<Self> {
        let separator = match args.value("-t").map(unescape).as_deref() {
            None => None,
            Some([]) => Some(b'\n'),
            Some(&[byte]) => Some(byte),
            Some(_) => return Err("the separator must be a single character".into()),
        };
        let key_index = |flag| match (positive(args, flag)?, positive(args, "-j")?) {
            (Some(own), Some(both)) if own != both => Err("incompatible join fields".into()),
            (own, both) => Outcome::Ok(own.or(both).unwrap_or(1) - 1),
        };
        let columns = args.values("-o").flat_map(|list| list.split([',', ' ']));
        let format = columns.map(|text| {
            parse_column(text).ok_or_else(|| format!("invalid field '{text}' for -o").into())
        });
        Ok(Self {
            separator,
            key_index: [key_index("-1")?, key_index("-2")?],
            format: format.collect::<Outcome<_>>()?,
            filler: unescape(args.value("-e").unwrap_or_default()).into_owned(),
            ignores_case: args.has("-i"),
        })
    }

    fn row<'a>(&self, file: usize, line: &'a [u8]) -> Row<'a> {
        let is_blank = |byte: &u8| b" \t".contains(byte);
        let mut fields = match self.separator {
            _ if line.is_empty() => Vec::new(),
            Some(separator) => line.split(|&byte| byte == separator).collect(),
            None => Vec::from_iter(line.split(is_blank).filter(|field| !field.is_empty())),
        };
        if self.separator.is_none() && !fields.is_empty() && line.last().is_some_and(is_blank) {
            fields.push(b"");
        }
        let mut key = fields.get(self.key_index[file]).copied().unwrap_or_default().to_vec();
        if self.ignores_case {
            key.make_ascii_uppercase();
        }
        Row { fields, key }
    }

    fn print(&self, out: &mut Vec<u8>, rows: [Option<&Row<'_>>; 2]) {
        let mut columns = self.format.clone();
        if columns.is_empty() {
            columns.push(Column::Key);
            for (file, row) in rows.iter().enumerate() {
                let others = (0..row.map_or(0, |it| it.fields.len()))
                    .filter(|index| *index != self.key_index[file]);
                columns.extend(others.map(|index| Column::Field { file, index }));
            }
        }
        let key_file = usize::from(rows[0].is_none());
        let cells = columns.into_iter().map(|column| {
            let (file, index) = match column {
                Column::Key => (key_file, self.key_index[key_file]),
                Column::Field { file, index } => (file, index),
            };
            let field = rows[file].and_then(|row| row.fields.get(index).copied());
            field.filter(|field| !field.is_empty()).unwrap_or(&self.filler)
        });
        out.extend(Vec::from_iter(cells).join(&self.separator.unwrap_or(b' ')));
        out.push(b'\n');
    }
}

/// Removes and returns the leading rows that share a key.
fn take_group<'a, 'b>(rows: &mut &'a [Row<'b>]) -> &'a [Row<'b>] {
    let len = rows.iter().take_while(|row| row.key == rows[0].key).count();
    rows.split_off(..len).unwrap_or_default()
}

async fn join(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let join = Join::new(args)?;
    let files = read_both(p, args).await?;
    let rows = [0, 1].map(|file| {
        Vec::from_iter(bare_lines(&files[file], b'\n').map(|line| join.row(file, line)))
    });
    let [mut left, mut right] = rows.each_ref().map(Vec::as_slice);
    if args.has("--header") && !(left.is_empty() && right.is_empty()) {
        join.print(&mut p.out, [left.split_off_first(), right.split_off_first()]);
    }
    let shows_unpaired =
        ["1", "2"].map(|file| args.values("-a").chain(args.values("-v")).any(|it| it == file));
    let shows_pairs = !args.has("-v");
    let mut is_rest_sorted = None;
    while let Some(order) = compare(left.first().map(|it| &it.key), right.first().map(|it| &it.key))
    {
        if order.is_eq() {
            let partners = take_group(&mut right);
            let group = take_group(&mut left);
            if shows_pairs {
                for row in group {
                    partners.iter().for_each(|it| join.print(&mut p.out, [Some(row), Some(it)]));
                }
            }
            continue;
        }
        if is_rest_sorted.is_none() {
            is_rest_sorted =
                Some([left, right].iter().all(|it| it.is_sorted_by_key(|row| &row.key)));
        }
        let rows = if order.is_lt() {
            [left.split_off_first(), None]
        } else {
            [None, right.split_off_first()]
        };
        if shows_unpaired[usize::from(order.is_gt())] {
            join.print(&mut p.out, rows);
        }
    }
    check_order(p, args, is_rest_sorted);
    Ok(())
}
