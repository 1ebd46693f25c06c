//! `iconv`

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{Arguments, Command, Failure, Outcome, Process};

pub(super) const ICONV: Command = Command::streaming(
    "iconv",
    "-f --from-code ENCODING, -t --to-code ENCODING, -c, -o --output FILE",
    "[FILE...]",
    |p, args| Box::pin(iconv(p, args)),
);

#[derive(Clone, Copy)]
enum Charset {
    /// Each byte is the character with the same number, up to this maximum.
    Direct(u8),
    /// UTF-16 that starts with a byte order mark.
    MarkedUtf16,
    /// An encoding of the WHATWG Encoding Standard.
    Web(&'static Encoding),
}

fn charset(name: &str) -> Outcome<Charset> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
    let wanted = plain(name);
    let label = match wanted.as_str() {
        "ascii" | "usascii" => return Ok(Charset::Direct(0x7f)),
        "latin1" | "iso88591" => return Ok(Charset::Direct(0xff)),
        "utf16" => return Ok(Charset::MarkedUtf16),
        "utf8" => "utf-8",
        "utf16le" => "utf-16le",
        "utf16be" => "utf-16be",
        "latin2" => "iso-8859-2",
        "latin9" => "iso-8859-15",
        "cp866" => "ibm866",
        "cp932" | "sjis" => "shift_jis",
        _ => &name.to_ascii_lowercase().replace("cp125", "windows-125"),
    };
    // The WHATWG labels also map some names to another encoding, such as latin5 to windows-1254.
    match Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(found) if plain(found.name()) == plain(label) && found != encoding_rs::ISO_2022_JP => {
            Ok(Charset::Web(found))
        }
        _ => Err(Failure::Unsupported(format!("the encoding {name} is not supported"))),
    }
}

/// Returns whether a character stands for an unused byte of a Windows code page. WHATWG maps those
/// bytes to control characters, and iconv rejects them.
fn is_unassigned(encoding: &'static Encoding, character: char) -> bool {
    encoding.name().starts_with("windows-") && ('\u{80}'..='\u{9f}').contains(&character)
}

impl Charset {
    /// Decodes `bytes`, with `None` for each invalid sequence.
    fn decode(self, mut bytes: &[u8]) -> Vec<Option<char>> {
        let (encoding, mut decoder) = match self {
            Self::Direct(last) => {
                return bytes.iter().map(|&byte| (byte <= last).then_some(byte.into())).collect();
            }
            Self::MarkedUtf16 => (UTF_16LE, UTF_16LE.new_decoder()),
            Self::Web(encoding) => (encoding, encoding.new_decoder_without_bom_handling()),
        };
        let mut characters = Vec::new();
        let mut text = String::with_capacity(1 << 16);
        loop {
            let (result, read) =
                decoder.decode_to_string_without_replacement(bytes, &mut text, true);
            characters
                .extend(text.drain(..).map(|it| (!is_unassigned(encoding, it)).then_some(it)));
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return characters,
                DecoderResult::Malformed(..) => characters.push(None),
                DecoderResult::OutputFull => {}
            }
        }
    }

    /// Appends a character's bytes to `out`. Returns `None` if the encoding lacks the character.
    fn encode(self, character: char, out: &mut Vec<u8>) -> Option<()> {
        let mut units = [0; 2];
        let units = character.encode_utf16(&mut units).iter();
        let mut text = [0; 4];
        let text = character.encode_utf8(&mut text);
        match self {
            Self::Direct(last) => out.push(u8::try_from(character).ok().filter(|it| *it <= last)?),
            Self::Web(it) if it == UTF_8 => out.extend(text.bytes()),
            Self::Web(it) if it == UTF_16BE => out.extend(units.flat_map(|it| it.to_be_bytes())),
            Self::Web(it) if it != UTF_16LE => {
                let (bytes, _, is_unmappable) = it.encode(text);
                if is_unmappable || is_unassigned(it, character) {
                    return None;
                }
                out.extend_from_slice(&bytes);
            }
            _ => out.extend(units.flat_map(|it| it.to_le_bytes())),
        }
        Some(())
    }
}

async fn iconv(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let from_name = args.value("-f").unwrap_or("utf-8");
    let to_name = args.value("-t").unwrap_or("utf-8");
    let lenient_name = to_name.strip_suffix("//IGNORE");
    let skips_errors = args.has("-c") || lenient_name.is_some();
    let from = charset(from_name)?;
    let to = charset(lenient_name.unwrap_or(to_name))?;
    let mut converted = Vec::new();
    let mut problem = None;
    'files: for name in args.inputs() {
        let Some(bytes) = p.read_or_report(name).await? else { continue };
        if matches!(to, Charset::MarkedUtf16) && !bytes.is_empty() {
            to.encode('\u{feff}', &mut converted);
        }
        for (index, character) in from.decode(&bytes).into_iter().enumerate() {
            if character.and_then(|it| to.encode(it, &mut converted)).is_some() || skips_errors {
                continue;
            }
            problem = Some(match character {
                Some(character) => format!("{name}: {to_name} has no {character:?}"),
                None => format!("{name} is not {from_name} after {index} characters"),
            });
            break 'files;
        }
    }
    match args.value("-o") {
        None => p.out.extend(converted),
        // The output may be the input file, so a partial result is never written.
        Some(name) if problem.is_none() && p.status == 0 => p.write(name, converted, false).await?,
        Some(_) => {}
    }
    problem.map_or(Ok(()), |message| Err(message.into()))
}
