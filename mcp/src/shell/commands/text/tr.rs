//! `tr`, which like GNU's works on bytes and not on characters.

use bstr::ByteSlice;

use super::{Arguments, Command, Drains, Failure, Outcome, Process};
use crate::shell::escape::unescape;

pub(super) const TR: Command = Command::streaming(
    "tr",
    "-c -C --complement, -d --delete, -s --squeeze-repeats, -t --truncate-set1",
    "SET [SET]",
    |p, args| Box::pin(tr(p, args)),
)
.draining_stdin(Drains::Always)
.with_flags_first();

fn class(name: &[u8]) -> Outcome<Vec<u8>> {
    let is_member: fn(&u8) -> bool = match name {
        b"alnum" => u8::is_ascii_alphanumeric,
        b"alpha" => u8::is_ascii_alphabetic,
        b"blank" => |byte| b" \t".contains(byte),
        b"cntrl" => u8::is_ascii_control,
        b"digit" => u8::is_ascii_digit,
        b"graph" => u8::is_ascii_graphic,
        b"lower" => u8::is_ascii_lowercase,
        b"print" => |byte| (b' '..=b'~').contains(byte),
        b"punct" => u8::is_ascii_punctuation,
        b"space" => |byte| b" \t\n\x0b\x0c\r".contains(byte),
        b"upper" => u8::is_ascii_uppercase,
        b"xdigit" => u8::is_ascii_hexdigit,
        _ => return Err(format!("invalid character class '{}'", name.as_bstr()).into()),
    };
    Ok((0..=u8::MAX).filter(is_member).collect())
}

/// Parses the first byte of `text`, which may be a backslash sequence. Returns the byte and the
/// rest.
pub(in crate::shell::commands) fn next_byte(text: &[u8]) -> Option<(u8, &[u8])> {
    match text {
        [b'\\', digits @ ..] if matches!(digits, [b'0'..=b'7', ..]) => {
            let most = if digits[0] > b'3' { 2 } else { 3 };
            let len = digits.iter().take(most).take_while(|it| (b'0'..=b'7').contains(it)).count();
            let value = digits[..len].iter().fold(0, |value, digit| value * 8 + (digit - b'0'));
            Some((value, &digits[len..]))
        }
        [b'\\', letter, rest @ ..] => {
            let control = b"abtnvfr".iter().position(|it| it == letter);
            Some((control.map_or(*letter, |index| 7 + index as u8), rest))
        }
        [byte, rest @ ..] => Some((*byte, rest)),
        [] => None,
    }
}

fn parse_set(text: &str) -> Outcome<Vec<u8>> {
    let bytes = unescape(text);
    let mut remaining = &bytes[..];
    let mut set = Vec::new();
    while let Some((first, rest)) = next_byte(remaining) {
        if let Some((name, rest)) =
            remaining.strip_prefix(b"[:").and_then(|it| it.split_once_str(":]"))
        {
            set.extend(class(name)?);
            remaining = rest;
        } else if remaining.starts_with(b"[") && is_repeat_or_equivalence(rest) {
            return Err(Failure::Unsupported(format!("[c*n] and [=c=] are not supported: {text}")));
        } else if let Some((last, rest)) = rest.strip_prefix(b"-").and_then(next_byte) {
            if last < first {
                return Err(format!("a range in '{text}' is in reverse order").into());
            }
            set.extend(first..=last);
            remaining = rest;
        } else {
            set.push(first);
            remaining = rest;
        }
    }
    Ok(set)
}

/// Returns whether `text`, which follows an opening bracket, is `[c*n]` or `[=c=]`.
fn is_repeat_or_equivalence(text: &[u8]) -> bool {
    let is_repeat =
        next_byte(text).is_some_and(|(_, rest)| rest.starts_with(b"*") && rest.contains(&b']'));
    is_repeat || (text.starts_with(b"=") && text.contains_str("=]"))
}

async fn tr(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let deletes = args.has("-d");
    let squeezes = args.has("-s");
    let (first, second) = match args.at_most()? {
        [Some(first), Some(second)] if squeezes || !deletes => (first, Some(parse_set(second)?)),
        [Some(first), None] if deletes != squeezes => (first, None),
        _ => return Err("it takes two sets, or one with either -d or -s".into()),
    };
    let mut first = parse_set(first)?;
    if args.has("-c") {
        first = (0..=u8::MAX).filter(|byte| !first.contains(byte)).collect();
    }

    // `None` deletes a byte.
    let mut table: [Option<u8>; 256] = std::array::from_fn(|byte| Some(byte as u8));
    if deletes {
        first.iter().for_each(|&byte| table[usize::from(byte)] = None);
    } else if let Some(second) = &second {
        if args.has("-t") {
            first.truncate(second.len());
        }
        for (index, &byte) in first.iter().enumerate() {
            let replacement = second.get(index).or(second.last());
            table[usize::from(byte)] = Some(*replacement.ok_or("the second set is empty")?);
        }
    }
    let mut is_squeezed = [false; 256];
    for &byte in second.as_ref().unwrap_or(&first) {
        is_squeezed[usize::from(byte)] = squeezes;
    }

    let mut previous = None;
    while let Some(chunk) = p.read_chunk().await? {
        for byte in chunk.into_iter().filter_map(|byte| table[usize::from(byte)]) {
            if previous.replace(byte) != Some(byte) || !is_squeezed[usize::from(byte)] {
                p.out.push(byte);
            }
        }
        p.flush().await?;
    }
    Ok(())
}
