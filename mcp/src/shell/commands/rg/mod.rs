//! `rg`, on ripgrep's own crates.
//!
//! It is a builtin of the interpreter, and not a [`Process`](super::Process), because it must
//! distinguish an empty stdin from none. Without stdin it searches the directory.

mod walk;

use std::path::Path;

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult};
use grep_printer::{StandardBuilder, SummaryBuilder, SummaryKind};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink};

use self::walk::{SearchFile, Walk};
use super::{Arguments, Command, Failure, Outcome};
use crate::shell::escape::{escape, unescape};

// Files are always searched in the order of their paths.
pub(super) const RG: Command = Command::library(
    "rg",
    "-e --regexp PATTERN, -f --file FILE, -F --fixed-strings, -i --ignore-case, \
     -s --case-sensitive, -S --smart-case, -w --word-regexp, -x --line-regexp, \
     -v --invert-match, -U --multiline, --multiline-dotall, -c --count, --count-matches, \
     -l --files-with-matches, --files-without-match, --files, -m --max-count N, \
     -o --only-matching, -r --replace TEXT, -q --quiet, --no-messages, -n --line-number, \
     -N --no-line-number, --column, -b --byte-offset, -H --with-filename, -I --no-filename, \
     --heading, --no-heading, -0 --null, -A --after-context N, -B --before-context N, \
     -C --context N, -M --max-columns N, -a --text, -g --glob GLOB, --iglob GLOB, \
     -t --type TYPE, -T --type-not TYPE, --hidden -., --no-ignore, -u --unrestricted, \
     -L --follow, --max-depth N, --sort path, --color never|auto",
    "PATTERN [PATH...]",
)
.excluding(&["-c --count-matches -l --files-without-match --files", "-C -A", "-C -B", "-w -x"]);

const STDIN: &str = "<stdin>";

pub(super) struct Rg;

fn error(cause: impl ToString) -> Failure {
    cause.to_string().into()
}

async fn matcher(
    cx: &BuiltinContext<'_>,
    args: &Arguments,
    operand: Option<&String>,
) -> Outcome<RegexMatcher> {
    let mut patterns = Vec::from_iter(args.values("-e").map(String::from).chain(operand.cloned()));
    for name in args.values("-f") {
        let text =
            cx.fs.read_file(&cx.cwd.join(name)).await.map_err(|it| format!("{name}: {it}"))?;
        patterns.extend(String::from_utf8_lossy(&text).lines().map(String::from));
    }
    let case = args.last_of(&["-i", "-s", "-S"]);
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).fixed_strings(args.has("-F"));
    builder.case_insensitive(case == Some("-i")).case_smart(case == Some("-S"));
    builder.word(args.has("-w")).whole_line(args.has("-x"));
    if args.has("-U") {
        builder.dot_matches_new_line(args.has("--multiline-dotall"));
    } else {
        builder.line_terminator(Some(b'\n'));
    }
    builder.build_many(&patterns).map_err(error)
}

fn searcher(args: &Arguments) -> Outcome<Searcher> {
    let context = |flag| Outcome::Ok(args.number(flag)?.or(args.number("-C")?).unwrap_or(0));
    let has_numbers = args.last_of(&["-n", "-N"]).map_or(args.has("--column"), |it| it == "-n");
    let mut builder = SearcherBuilder::new();
    builder.invert_match(args.has("-v")).multi_line(args.has("-U")).line_number(has_numbers);
    builder.before_context(context("-B")?).after_context(context("-A")?);
    Ok(builder.max_matches(args.number("-m")?).build())
}

struct Search<'a> {
    args: &'a Arguments,
    matcher: RegexMatcher,
    searcher: Searcher,
    shows_names: bool,
    out: Vec<u8>,
}

impl Search<'_> {
    fn summary_kind(&self) -> Option<SummaryKind> {
        let kinds = [
            (
                self.args.has("-q") && self.args.has("--files-without-match"),
                SummaryKind::QuietWithoutMatch,
            ),
            (self.args.has("-q"), SummaryKind::QuietWithMatch),
            (self.args.has("-c") && self.args.has("-o"), SummaryKind::CountMatches),
            (self.args.has("-c"), SummaryKind::Count),
            (self.args.has("--count-matches") && self.args.has("-v"), SummaryKind::Count),
            (self.args.has("--count-matches"), SummaryKind::CountMatches),
            (self.args.has("-l"), SummaryKind::PathWithMatch),
            (self.args.has("--files-without-match"), SummaryKind::PathWithoutMatch),
        ];
        kinds.into_iter().find(|(applies, _)| *applies).map(|(_, kind)| kind)
    }

    /// Searches one file into `sink`. The sink is boxed so that the searcher is compiled only once.
    fn feed(
        &mut self,
        file: &SearchFile,
        bytes: &[u8],
        sink: Box<dyn Sink<Error = std::io::Error> + '_>,
    ) -> Outcome {
        // As in ripgrep, a binary file is skipped unless it is an operand.
        self.searcher.set_binary_detection(match self.args.has("-a") {
            true => BinaryDetection::none(),
            false if file.is_named || self.args.count("-u") > 2 => BinaryDetection::convert(0),
            false => BinaryDetection::quit(0),
        });
        if file.is_named && file.name != STDIN {
            self.searcher.search_slice(&self.matcher, bytes, sink).map_err(error)
        } else {
            self.searcher.search_reader(&self.matcher, bytes, sink).map_err(error)
        }
    }

    /// Returns whether the file counts as a match.
    fn run(&mut self, file: &SearchFile, bytes: &[u8]) -> Outcome<bool> {
        let args = self.args;
        let matcher = self.matcher.clone();
        let name = sandfs_core::os_str(&unescape(&file.name)).to_os_string();
        let terminator = args.has("-0").then_some(0);
        if let Some(kind) = self.summary_kind() {
            let mut builder = SummaryBuilder::new();
            builder.kind(kind).path(self.shows_names).path_terminator(terminator);
            let mut printer = builder.build_no_color(Vec::new());
            let mut sink = printer.sink_with_path(&matcher, Path::new(&name));
            self.feed(file, bytes, Box::new(&mut sink))?;
            let has_match = sink.has_match();
            self.out.extend(printer.into_inner().into_inner());
            return Ok(has_match);
        }
        let has_heading = args.last_of(&["--heading", "--no-heading"]) == Some("--heading");
        let mut builder = StandardBuilder::new();
        builder.path(self.shows_names).path_terminator(terminator).heading(has_heading);
        builder
            .only_matching(args.has("-o"))
            .column(args.has("--column"))
            .byte_offset(args.has("-b"));
        builder.max_columns(args.number("-M")?.filter(|columns| *columns > 0));
        builder.replacement(args.value("-r").map(|text| unescape(text).into_owned()));
        let mut printer = builder.build_no_color(Vec::new());
        let mut sink = printer.sink_with_path(&matcher, Path::new(&name));
        self.feed(file, bytes, Box::new(&mut sink))?;
        let has_match = sink.has_match();
        let printed = printer.into_inner().into_inner();
        if !printed.is_empty() && !self.out.is_empty() {
            if has_heading {
                self.out.push(b'\n');
            } else if self.searcher.before_context() + self.searcher.after_context() > 0 {
                self.out.extend(b"--\n");
            }
        }
        self.out.extend(printed);
        Ok(has_match)
    }
}

async fn rg(cx: &BuiltinContext<'_>, args: &Arguments) -> Outcome<ExecResult> {
    let has_pattern_operand = !args.has_any(&["-e", "-f", "--files"]);
    let operands = args.operands.split_at_checked(has_pattern_operand.into());
    let (pattern, paths) = operands.ok_or("give a pattern")?;
    let lists_files = args.has("--files");
    let mut walk = Walk::new(cx, args)?;
    if paths.is_empty() && (cx.stdin.is_none() || lists_files) {
        walk.add("").await;
        if walk.found.is_empty() && !lists_files {
            return Err("no files were searched, since all are ignored or filtered out".into());
        }
    } else {
        for path in
            if paths.is_empty() { vec!["-"] } else { paths.iter().map(String::as_str).collect() }
        {
            match path {
                "-" => walk.found.push(SearchFile { name: STDIN.into(), is_named: true }),
                _ => walk.add(path).await,
            }
        }
    }
    let is_one_file = paths.len() <= 1 && walk.found.iter().all(|file| file.is_named);
    let mut search = Search {
        args,
        matcher: matcher(cx, args, pattern.first()).await?,
        searcher: searcher(args)?,
        shows_names: args.last_of(&["-H", "-I"]).map_or(!is_one_file, |flag| flag == "-H"),
        out: Vec::new(),
    };
    let mut has_match = false;
    for file in &walk.found {
        if lists_files {
            has_match = true;
            if !args.has("-q") {
                search.out.extend_from_slice(&unescape(&file.name));
                search.out.push(if args.has("-0") { 0 } else { b'\n' });
            }
        } else if file.name == STDIN {
            has_match |= search.run(file, &unescape(cx.stdin_bytes().unwrap_or_default()))?;
        } else {
            match cx.fs.read_file(&cx.cwd.join(&file.name)).await {
                Ok(text) => has_match |= search.run(file, &unescape(&text))?,
                Err(cause) => walk.errors += &format!("rg: {}: {cause}\n", file.name),
            }
        }
    }
    let ignores_errors = has_match && args.has("-q");
    let has_failed = !walk.errors.is_empty() && !ignores_errors;
    let status = if has_failed { 2 } else { (!has_match).into() };
    let mut result =
        ExecResult::err(if args.has("--no-messages") { "" } else { &walk.errors }, status);
    result.stdout = escape(&search.out).into_owned().into();
    Ok(result)
}

#[async_trait]
impl Builtin for Rg {
    async fn execute(&self, cx: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        // The interpreter's hook has refused all other flags but `--help`.
        let Ok(args) = RG.parse(cx.args.to_vec()) else { return Ok(ExecResult::ok(RG.usage())) };
        match rg(&cx, &args).await {
            Ok(result) => Ok(result),
            Err(Failure::Error(message)) => Ok(ExecResult::err(format!("rg: {message}\n"), 2)),
            Err(_) => Err(bashkit::Error::Cancelled),
        }
    }
}
