//! `hexdump`, `xxd` and `base64`, which print bytes as text.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Arguments, Command, Failure, Outcome, Process};

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming("hexdump", "-C --canonical, -n N, -s N, -v", "[FILE]", |p, args| {
        Box::pin(hexdump(p, args))
    }),
    Command::streaming("xxd", "-p, -r, -l N, -s N, -c N, -g N", "[FILE]", |p, args| {
        Box::pin(xxd(p, args))
    }),
    Command::streaming("base64", "-d --decode, -w --wrap N", "[FILE]", |p, args| {
        Box::pin(base64(p, args))
    }),
];

/// Reads the part of the input that `-s` and `length_flag` select, and returns it with its offset.
async fn read_part(
    p: &mut Process<'_>,
    args: &Arguments,
    length_flag: &'static str,
) -> Outcome<(Vec<u8>, usize)> {
    let unsupported = |what: &str| Failure::Unsupported(format!("{what} is not supported"));
    let [name] = args.at_most().map_err(|_| unsupported("a second file"))?;
    let number = |flag| {
        let parse = |text: &str| match text.strip_prefix("0x") {
            Some(hex) => usize::from_str_radix(hex, 16),
            None => text.parse(),
        };
        let parsed = args.value(flag).map(parse).transpose();
        parsed.map_err(|_| unsupported(&format!("that value of {flag}")))
    };
    let mut bytes = p.read(name.unwrap_or("-")).await?;
    let offset = number("-s")?.unwrap_or(0).min(bytes.len());
    bytes.drain(..offset);
    bytes.truncate(number(length_flag)?.unwrap_or(usize::MAX));
    Ok((bytes, offset))
}

/// Formats bytes in hex, with a space after every `group` bytes.
pub(super) fn hex(bytes: &[u8], group: usize) -> String {
    let digits = |group: &[u8]| String::from_iter(group.iter().map(|byte| format!("{byte:02x}")));
    Vec::from_iter(bytes.chunks(group).map(digits)).join(" ")
}

fn printable(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' })
        .collect()
}

async fn hexdump(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    if !args.has("-C") {
        return Err(Failure::Unsupported("it is supported only with -C".into()));
    }
    let (bytes, mut offset) = read_part(p, args, "-n").await?;
    let rows = Vec::from_iter(bytes.chunks(16));
    let squeezes = !args.has("-v");
    for same in rows.chunk_by(|one, next| squeezes && one == next) {
        let halves = Vec::from_iter(same[0].chunks(8).map(|half| hex(half, 1))).join("  ");
        p.println(&format!("{offset:08x}  {halves:48}  |{}|", printable(same[0])));
        if same.len() > 1 {
            p.println("*");
        }
        offset += same.len() * same[0].len();
    }
    if offset > 0 && args.value("-n") != Some("0") {
        p.println(&format!("{offset:08x}"));
    }
    Ok(())
}

async fn xxd(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let (bytes, offset) = read_part(p, args, "-l").await?;
    if args.has("-r") {
        if !args.has("-p") || args.flags.len() > 2 {
            return Err(Failure::Unsupported("-r is supported only with just -p".into()));
        }
        let digits = bytes.into_iter().filter(|byte| !byte.is_ascii_whitespace());
        let digits: Option<Vec<_>> = digits.map(|byte| char::from(byte).to_digit(16)).collect();
        let digits = digits.ok_or(Failure::Unsupported("-r -p takes only hex digits".into()))?;
        p.out.extend(digits.chunks_exact(2).map(|pair| (pair[0] * 16 + pair[1]) as u8));
        return Ok(());
    }
    let is_plain = args.has("-p");
    let columns = match args.number::<u16>("-c")? {
        Some(0) if is_plain => bytes.len().max(1),
        None | Some(0) => {
            if is_plain {
                30
            } else {
                16
            }
        }
        Some(columns) => columns.into(),
    };
    let group = match args.number("-g")?.unwrap_or(2) {
        0 => columns,
        group => group,
    };
    let width = hex(&vec![0; columns], group).len();
    for (index, row) in bytes.chunks(columns).enumerate() {
        if is_plain {
            p.println(&hex(row, columns));
        } else {
            let digits = hex(row, group);
            let padding = " ".repeat(width - digits.len());
            let offset = offset + index * columns;
            p.println(&format!("{offset:08x}: {digits}{padding}  {}", printable(row)));
        }
    }
    Ok(())
}

async fn base64(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let [name] = args.at_most()?;
    let width = args.number("-w")?.unwrap_or(76);
    let mut bytes = p.read(name.unwrap_or("-")).await?;
    if args.has("-d") {
        bytes.retain(|byte| !b"\r\n".contains(byte));
        // Encoded texts may follow each other, each with its own padding.
        for text in bytes.chunk_by(|one, next| *one != b'=' || *next == b'=') {
            p.out
                .extend(BASE64_STANDARD.decode(text).map_err(|it| format!("invalid input: {it}"))?);
        }
    } else if width == 0 {
        p.print(&BASE64_STANDARD.encode(bytes));
    } else {
        for line in BASE64_STANDARD.encode(bytes).as_bytes().chunks(width) {
            p.out.extend(line.iter().chain(b"\n"));
        }
    }
    Ok(())
}
