//! Filters for lines and bytes.

mod cat;
mod cmp;
mod cut;
mod diff;
mod generate;
mod head_tail;
mod join;
mod layout;
mod split;
mod tr;
mod wc;

pub(super) use self::tr::next_byte;
use super::{Arguments, Command, Drains, Failure, Outcome, Process};

pub(super) const COMMANDS: &[&[Command]] = &[
    cat::COMMANDS,
    head_tail::COMMANDS,
    &[wc::WC, cut::CUT, tr::TR, split::SPLIT, diff::DIFF, cmp::CMP],
    join::COMMANDS,
    layout::COMMANDS,
    generate::COMMANDS,
    LIBRARY,
];

const LIBRARY: &[Command] = &[
    Command::library(
        "sort",
        "-r --reverse, -n --numeric-sort, -g --general-numeric-sort, -h --human-numeric-sort, \
         -V --version-sort, -M --month-sort, -f --ignore-case, -b --ignore-leading-blanks, \
         -d --dictionary-order, -k --key KEY, -t --field-separator CHARACTER, -s --stable, \
         -u --unique, -c, -C, -o --output FILE, -z --zero-terminated",
        "[FILE...]",
    )
    .excluding(&["-n -g -h -V -M -d", "-c -C -o"])
    .draining_stdin(Drains::WithoutOperands)
    .translated_by(|command, words| {
        let args = command.parse(words)?;
        if args.has_any(&["-c", "-C"]) && args.operands.len() > 1 {
            return Err("-c and -C take only one file".into());
        }
        Ok(args.to_words())
    }),
    Command::library(
        "uniq",
        "-c --count, -d --repeated, -D, -u --unique, -i --ignore-case, -f --skip-fields N, \
         -s --skip-chars N, -w --check-chars N, -z --zero-terminated",
        "[INPUT [OUTPUT]]",
    )
    .draining_stdin(Drains::WithoutOperands)
    .excluding(&["-c -D", "-u -D"]),
    Command::library("paste", "-d --delimiters LIST, -s --serial", "[FILE...]")
        .draining_stdin(Drains::WithoutOperands),
    Command::library("tac", "", "[FILE...]").draining_stdin(Drains::WithoutOperands),
    Command::library("rev", "", "[FILE...]").draining_stdin(Drains::WithoutOperands),
    Command::library(
        "shuf",
        "-n --head-count N, -e --echo, -i --input-range RANGE, -o --output FILE",
        "[FILE]",
    )
    .draining_stdin(Drains::WithoutOperands),
    Command::library("tsort", "", "[FILE]"),
    Command::library("unexpand", "-a --all, -t --tabs N", "[FILE...]"),
];

/// Returns the lines of `bytes`, each with its terminator if it has one.
fn lines(bytes: &[u8], terminator: u8) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(move |&byte| byte == terminator)
}

/// Returns the lines of `bytes`, without their terminators.
fn bare_lines(bytes: &[u8], terminator: u8) -> impl Iterator<Item = &[u8]> {
    lines(bytes, terminator).map(move |line| line.strip_suffix(&[terminator]).unwrap_or(line))
}

/// Returns the byte that ends a line: NUL with `-z`, and otherwise a line feed.
fn terminator(args: &Arguments) -> u8 {
    if args.has("-z") { 0 } else { b'\n' }
}

/// Returns the value of a flag that must be at least 1.
fn positive(args: &Arguments, flag: &'static str) -> Outcome<Option<usize>> {
    Ok(args.number::<std::num::NonZeroUsize>(flag)?.map(usize::from))
}
