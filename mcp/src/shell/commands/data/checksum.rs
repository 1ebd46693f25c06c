//! `md5sum`, `sha256sum` and their relatives.

use sha2::Digest;

use super::{Arguments, Command, Outcome, Process, dump::hex};
use crate::shell::escape::escape;

const CHECKSUM: Command =
    Command::streaming("md5sum", "-c --check, --quiet, --status", "[FILE...]", |p, args| {
        Box::pin(run(p, args))
    });

pub(super) const COMMANDS: &[Command] = &[
    CHECKSUM,
    CHECKSUM.named("sha1sum"),
    CHECKSUM.named("sha224sum"),
    CHECKSUM.named("sha256sum"),
    CHECKSUM.named("sha384sum"),
    CHECKSUM.named("sha512sum"),
    CHECKSUM.named("b2sum"),
    Command::streaming(
        "shasum",
        "-a --algorithm 1|224|256|384|512, -c --check",
        "[FILE...]",
        |p, args| Box::pin(run(p, args)),
    ),
];

fn digest(algorithm: &str, bytes: &[u8]) -> String {
    let sum = match algorithm {
        "md5" => md5::Md5::digest(bytes).to_vec(),
        "b2" => blake2::Blake2b512::digest(bytes).to_vec(),
        "224" => sha2::Sha224::digest(bytes).to_vec(),
        "256" => sha2::Sha256::digest(bytes).to_vec(),
        "384" => sha2::Sha384::digest(bytes).to_vec(),
        "512" => sha2::Sha512::digest(bytes).to_vec(),
        _ => sha1::Sha1::digest(bytes).to_vec(),
    };
    hex(&sum, sum.len())
}

/// The escapes for a name with a backslash or a line break. The line of such a name starts with a
/// backslash.
const ESCAPES: [(&str, &str); 3] = [("\\", r"\\"), ("\n", r"\n"), ("\r", r"\r")];

/// Parses the checksum and the name in a line that these commands printed.
fn parse_line(line: &str) -> Option<(&str, String)> {
    let (sum, rest) = line.split_once(' ')?;
    let name = rest.strip_prefix([' ', '*'])?;
    let Some(sum) = sum.strip_prefix('\\') else { return Some((sum, name.into())) };
    let parts = name.split(r"\\").map(|part| part.replace(r"\n", "\n").replace(r"\r", "\r"));
    Some((sum, Vec::from_iter(parts).join("\\")))
}

async fn check(p: &mut Process<'_>, args: &Arguments, algorithm: &str, list: &str) -> Outcome {
    let len = digest(algorithm, b"").len();
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let entries = lines.map(|line| parse_line(line).filter(|(sum, _)| sum.len() == len));
    let entries = entries.collect::<Option<Vec<_>>>().filter(|entries| !entries.is_empty());
    let verbosity = args.last_of(&["--quiet", "--status"]);
    let mut has_failed = false;
    for (sum, name) in entries.ok_or("the list is empty, or has a line that is not a checksum")? {
        let verdict = match p.read_or_report(&name).await? {
            None => "FAILED open or read",
            Some(bytes) if digest(algorithm, &bytes).eq_ignore_ascii_case(sum) => "OK",
            Some(_) => "FAILED",
        };
        has_failed |= verdict != "OK";
        if verbosity.is_none() || (verbosity == Some("--quiet") && verdict != "OK") {
            p.println(&format!("{name}: {verdict}"));
        }
    }
    match (has_failed, verbosity) {
        (false, _) => {}
        (true, Some("--status")) => p.status = 1,
        (true, _) => p.report_error("WARNING: not all checksums matched"),
    }
    Ok(())
}

async fn run(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let named = p.command.name.trim_start_matches("sha").trim_end_matches("sum");
    let algorithm = args.value("-a").unwrap_or(named);
    if !args.has("-c") && args.has_any(&["--quiet", "--status"]) {
        return Err("--quiet and --status make sense only with -c".into());
    }
    for name in args.inputs() {
        let Some(bytes) = p.read_or_report(name).await? else { continue };
        if args.has("-c") {
            let checked = check(p, args, algorithm, &escape(&bytes)).await;
            p.report_if_error(checked)?;
            continue;
        }
        let shown = ESCAPES.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
        let mark = if shown == name { "" } else { "\\" };
        p.println(&format!("{mark}{}  {shown}", digest(algorithm, &bytes)));
    }
    Ok(())
}
