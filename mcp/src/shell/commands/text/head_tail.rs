//! `head` and `tail`

use super::{Arguments, Command, Drains, Failure, Outcome, Process, lines, terminator};
use crate::shell::{
    MAX_FILE,
    commands::{
        flags::{parse_size, rewrite_legacy_count},
        process::is_stdin,
    },
    output_too_large,
};

const FLAGS: &str =
    "-n --lines N, -c --bytes N, -q --quiet --silent, -v --verbose, -z --zero-terminated";

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming("head", FLAGS, "[FILE...]", |p, args| Box::pin(run(p, args, End::Head)))
        .excluding(&["-n -c"])
        .draining_stdin(Drains::WithoutOperands)
        .preprocessed_by(|words| rewrite_legacy_count(words, "-n")),
    Command::streaming("tail", FLAGS, "[FILE...]", |p, args| Box::pin(run(p, args, End::Tail)))
        .excluding(&["-n -c"])
        .draining_stdin(Drains::WithoutOperands)
        .preprocessed_by(|words| match words.first_mut() {
            Some(first) if first.starts_with('+') && first.parse::<u64>().is_ok() => {
                first.insert_str(0, "-n");
            }
            _ => rewrite_legacy_count(words, "-n"),
        }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Head,
    Tail,
}

/// The place in a file at which `head` stops or `tail` starts.
struct CutPoint {
    count: usize,
    counts_from_start: bool,
    /// The byte that ends a line, or `None` if `count` is in bytes.
    terminator: Option<u8>,
}

impl CutPoint {
    fn new(args: &Arguments, end: End) -> Outcome<Self> {
        let flag = if args.has("-c") { "-c" } else { "-n" };
        let value = args.value(flag).unwrap_or("10");
        let size = parse_size(value.strip_prefix(['+', '-']).unwrap_or(value));
        let size = size.ok_or_else(|| format!("invalid number for {flag}: '{value}'"))?;
        let mut count = usize::try_from(size).unwrap_or(usize::MAX);
        let counts_from_start = match end {
            End::Head => !value.starts_with('-'),
            End::Tail => value.starts_with('+'),
        };
        if end == End::Tail && counts_from_start {
            count = count.saturating_sub(1);
        }
        let terminator = (flag == "-n").then(|| terminator(args));
        Ok(Self { count, counts_from_start, terminator })
    }

    fn offset(&self, bytes: &[u8]) -> usize {
        let len = match self.terminator {
            None => self.count.min(bytes.len()),
            Some(end) if self.counts_from_start => {
                lines(bytes, end).take(self.count).map(<[u8]>::len).sum()
            }
            Some(end) => lines(bytes, end).rev().take(self.count).map(<[u8]>::len).sum(),
        };
        if self.counts_from_start { len } else { bytes.len() - len }
    }

    /// Reads stdin only as far as the cut, since it may have no end.
    async fn read_start_of_stdin(&self, p: &mut Process<'_>) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut counted = 0;
        while counted < self.count
            && let Some(chunk) = p.read_chunk().await?
        {
            counted += match self.terminator {
                Some(end) => chunk.iter().filter(|&&byte| byte == end).count(),
                None => chunk.len(),
            };
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    /// Reads as much of a file as `head` needs. This also serves the devices that have no end.
    async fn read_start(&self, p: &mut Process<'_>, name: &str) -> Outcome<Vec<u8>> {
        let is_random = name == "/dev/urandom" || name == "/dev/random";
        if is_stdin(name) {
            return self.read_start_of_stdin(p).await;
        } else if self.terminator.is_some() || !(is_random || name == "/dev/zero") {
            return p.read(name).await;
        } else if self.count as u64 > MAX_FILE {
            return Err(Failure::Limit(output_too_large()));
        }
        let mut bytes = vec![0; self.count];
        if is_random {
            getrandom::fill(&mut bytes).map_err(|cause| format!("{name}: {cause}"))?;
        }
        Ok(bytes)
    }
}

async fn run(p: &mut Process<'_>, args: &Arguments, end: End) -> Outcome {
    let cut = CutPoint::new(args, end)?;
    if end == End::Tail && cut.count == 0 && !cut.counts_from_start {
        return Ok(());
    }
    let has_headers = match args.last_of(&["-q", "-v"]) {
        Some(flag) => flag == "-v",
        None => args.operands.len() > 1,
    };
    let mut separator = "";
    for name in args.inputs() {
        let read = if end == End::Head && cut.counts_from_start {
            cut.read_start(p, name).await
        } else {
            p.read(name).await
        };
        if has_headers && (read.is_ok() || p.is_dir(name)) {
            let shown = if name == "-" { "standard input" } else { name };
            p.println(&format!("{separator}==> {shown} <=="));
            separator = "\n";
        }
        let Some(bytes) = p.report_if_error(read)? else { continue };
        let (head, tail) = bytes.split_at(cut.offset(&bytes));
        p.out.extend_from_slice(if end == End::Head { head } else { tail });
    }
    Ok(())
}
