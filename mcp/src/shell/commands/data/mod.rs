//! The commands for numbers, encodings and structured data.

mod bc;
mod checksum;
mod csv;
mod dump;
mod iconv;
mod jq;
mod tomlq;
mod yaml;
mod yq;

use super::{
    Arguments, Command, Drains, Failure, Outcome, Process, files::human_size, flags::parse_size,
    library,
};

use crate::shell::worker::Content;

pub(super) const COMMANDS: &[&[Command]] = &[
    &[jq::JQ, yq::YQ, tomlq::TOMLQ, csv::CSV, bc::BC, iconv::ICONV],
    checksum::COMMANDS,
    dump::COMMANDS,
    OTHERS,
];

const OTHERS: &[Command] = &[
    Command::streaming("numfmt", "--to si|iec, --from si|iec", "[NUMBER...]", |p, args| {
        Box::pin(numfmt(p, args))
    }),
    Command::library("factor", "", "[NUMBER...]"),
    Command::library_on_bytes("base32", "-d --decode", "[FILE]"),
    Command::library_on_bytes("cksum", "", "[FILE...]"),
    Command::library_on_bytes(
        "od",
        "-A --address-radix d|o|x|n, -t --format TYPE, -c, -b, -x, -N --read-bytes N, \
         -j --skip-bytes N, -v --output-duplicates",
        "[FILE...]",
    ),
    Command::library_on_bytes("strings", "-n --bytes N", "[FILE...]"),
    Command::streaming("dd", "", "[KEY=VALUE...]", |p, args| Box::pin(dd(p, args))),
];

/// Returns a file of structured data as text, without its byte order mark.
fn utf8<'a>(name: &str, bytes: &'a [u8]) -> Outcome<&'a str> {
    let text = str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}'));
    text.map_err(|_| Failure::Unsupported(format!("{name} is not UTF-8; convert it with iconv")))
}

async fn numfmt(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let base = |flag| if args.value(flag) == Some("iec") { 1024 } else { 1000 };
    let mut numbers = args.operands.clone();
    if numbers.is_empty() {
        numbers = String::from_utf8_lossy(&p.read("-").await?).lines().map(Into::into).collect();
    }
    for text in numbers {
        let unit =
            if base("--from") == 1000 && text.ends_with(char::is_alphabetic) { "B" } else { "" };
        let size = if args.has("--from") {
            parse_size(&format!("{text}{unit}"))
        } else {
            text.parse().ok()
        };
        let size = size.ok_or(Failure::Unsupported(format!("{text:?} is not a whole number")))?;
        p.println(&if args.has("--to") {
            human_size(size, base("--to"))
        } else {
            size.to_string()
        });
    }
    Ok(())
}

async fn dd(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    const KEYS: [&str; 8] =
        ["if=", "of=", "bs=", "count=", "skip=", "seek=", "status=", "conv=notrunc"];
    let has = |operand: &String, key: &str| operand.starts_with(key);
    if let Some(other) = args.operands.iter().find(|it| !KEYS.iter().any(|key| has(it, key))) {
        return Err(Failure::Unsupported(format!(
            "{other} is not supported, only {}",
            KEYS.join(" ")
        )));
    }
    let reads_file = args.operands.iter().any(|operand| has(operand, "if="));
    let stdin = p.stdin_if(!reads_file).await?;
    library::delegate(p, args.to_words(), stdin, Content::Raw).await
}
