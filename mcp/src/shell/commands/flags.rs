//! Parses a command's arguments as GNU's getopt does, and refuses flags that it has not declared.
//!
//! A declaration reads like `"-r -R --recursive, -t --target-directory DIR, --color [never|auto]"`.
//! Each flag has its names, and then a word for each of its values. Square brackets make a value
//! optional, and a word in lower case lists the only values that are supported.

use std::{ffi::OsString, str::FromStr};

use lexopt::Arg;

use super::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Flags may follow operands.
    Any,
    /// All words from the first operand on are operands.
    FlagsFirst,
}

/// One use of a flag.
#[derive(Clone)]
pub(super) struct Flag {
    /// The first name in its declaration, whichever was typed.
    pub name: &'static str,
    pub values: Vec<String>,
    /// Whether the value is optional, and so must be in the same word as the name.
    pub is_attached: bool,
    /// How many operands came before it.
    pub position: usize,
}

/// The parsed arguments of a command. Its methods take a flag by the first name in its declaration.
#[derive(Clone)]
pub(super) struct Arguments {
    declarations: &'static str,
    /// The flags, in the order given.
    pub flags: Vec<Flag>,
    pub operands: Vec<String>,
}

fn is_name(word: &str) -> bool {
    word.starts_with('-')
}

fn first_name(declaration: &str) -> &str {
    declaration.split(' ').next().unwrap_or_default()
}

/// Returns the first name of each flag.
pub(super) fn summary(declarations: &str) -> String {
    Vec::from_iter(declarations.split_terminator(", ").map(first_name)).join(" ")
}

pub(super) fn unsupported(flag: &str, declarations: &str) -> String {
    match declarations {
        "" => format!("{flag} is not supported, nor any other flag"),
        _ => format!("{flag} is not supported, only {}", summary(declarations)),
    }
}

fn text(word: OsString) -> String {
    word.into_string().unwrap_or_default()
}

fn parse_flag(
    declarations: &'static str,
    typed: &str,
    parser: &mut lexopt::Parser,
) -> Result<Flag, String> {
    let mut candidates = declarations.split(", ");
    let declaration = candidates.find(|it| it.split(' ').any(|name| name == typed));
    let declaration = declaration.ok_or_else(|| unsupported(typed, declarations))?;
    let mut flag =
        Flag { name: first_name(declaration), values: Vec::new(), is_attached: false, position: 0 };
    for placeholder in declaration.split(' ').filter(|word| !is_name(word)) {
        flag.is_attached = placeholder.starts_with('[');
        let value = if flag.is_attached {
            parser.optional_value()
        } else {
            Some(parser.value().map_err(|_| format!("{typed} needs a value"))?)
        };
        let Some(value) = value.map(text) else { continue };
        let choices = placeholder.trim_matches(['[', ']']);
        if !choices.starts_with(char::is_uppercase) && !choices.split('|').any(|it| it == value) {
            return Err(format!("{typed} is not supported with {value:?}, only with {choices}"));
        }
        flag.values.push(value);
    }
    Ok(flag)
}

pub(super) fn parse(
    declarations: &'static str,
    order: Order,
    words: Vec<String>,
) -> Result<Arguments, String> {
    let mut parser = lexopt::Parser::from_args(words);
    parser.set_short_equals(false);
    let mut args = Arguments { declarations, flags: Vec::new(), operands: Vec::new() };
    while let Some(arg) = parser.next().map_err(|cause| cause.to_string())? {
        let typed = match arg {
            Arg::Short(letter) => format!("-{letter}"),
            Arg::Long(name) => format!("--{name}"),
            Arg::Value(operand) => {
                args.operands.push(text(operand));
                if order == Order::FlagsFirst {
                    args.operands.extend(parser.raw_args().into_iter().flatten().map(text));
                }
                continue;
            }
        };
        let flag = parse_flag(declarations, &typed, &mut parser)?;
        args.flags.push(Flag { position: args.operands.len(), ..flag });
    }
    Ok(args)
}

impl Arguments {
    fn uses(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &Flag> {
        debug_assert!(
            self.declarations
                .split(", ")
                .all(|it| { first_name(it) == name || !it.split(' ').any(|other| other == name) }),
            "{name} is not the first name of its flag"
        );
        self.flags.iter().filter(move |flag| flag.name == name)
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.uses(name).next().is_some()
    }

    pub fn count(&self, name: &'static str) -> usize {
        self.uses(name).count()
    }

    pub fn has_any(&self, names: &[&'static str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// Returns whichever of these flags was given last, for flags that override each other.
    pub fn last_of(&self, names: &[&str]) -> Option<&'static str> {
        self.flags.iter().rev().map(|flag| flag.name).find(|name| names.contains(name))
    }

    /// Returns the value of the flag's last use.
    pub fn value(&self, name: &'static str) -> Option<&str> {
        self.values(name).last()
    }

    pub fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.uses(name).flat_map(|flag| &flag.values).map(String::as_str)
    }

    pub fn number<T: FromStr>(&self, name: &'static str) -> Result<Option<T>, Failure> {
        let parse = |value: &str| {
            value.parse().map_err(|_| format!("invalid number for {name}: '{value}'").into())
        };
        self.value(name).map(parse).transpose()
    }

    /// Returns the operands, or `-` for stdin if there are none.
    pub fn inputs(&self) -> Vec<&str> {
        if self.operands.is_empty() {
            return vec!["-"];
        }
        self.operands.iter().map(String::as_str).collect()
    }

    /// Returns the operands, and fails if there are none.
    pub fn required(&self) -> Result<&[String], Failure> {
        if self.operands.is_empty() {
            return Err("missing operand".into());
        }
        Ok(&self.operands)
    }

    /// Returns the operands of a command that takes up to `N`.
    pub fn at_most<const N: usize>(&self) -> Result<[Option<&str>; N], Failure> {
        match self.operands.get(N) {
            Some(extra) => Err(format!("extra operand '{extra}'").into()),
            None => Ok(std::array::from_fn(|index| self.operands.get(index).map(String::as_str))),
        }
    }

    /// Returns the operands of a command that takes exactly `N`.
    pub fn exactly<const N: usize>(&self) -> Result<[&str; N], Failure> {
        let operands = self.at_most::<N>()?;
        if operands.contains(&None) {
            return Err("missing operand".into());
        }
        Ok(operands.map(Option::unwrap_or_default))
    }

    /// Returns the arguments in their plainest form, which bashkit's commands parse best.
    pub fn to_words(&self) -> Vec<String> {
        let mut words = Vec::new();
        for Flag { name, values, is_attached, .. } in &self.flags {
            match &values[..] {
                [value] if name.starts_with("--") => words.push(format!("{name}={value}")),
                [value] if *is_attached => words.push(format!("{name}{value}")),
                _ => words.extend([name.to_string()].into_iter().chain(values.iter().cloned())),
            }
        }
        if self.operands.iter().any(|operand| operand != "-" && operand.starts_with('-')) {
            words.push("--".into());
        }
        words.extend(self.operands.iter().cloned());
        words
    }
}

/// Parses a count with an optional unit, such as `10`, `4K` or `1MB`.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let digits = &text[..text.len() - unit.len()];
    let factor = match unit.as_bytes() {
        [] => 1,
        [b'b'] => 512,
        [prefix, rest @ ..] => {
            let power = b"KMGT".iter().position(|it| *it == prefix.to_ascii_uppercase())? + 1;
            let base: u64 = match rest {
                b"" | b"iB" => 1024,
                b"B" => 1000,
                _ => return None,
            };
            base.pow(power as u32)
        }
    };
    digits.parse::<u64>().ok()?.checked_mul(factor)
}

/// Rewrites a first word such as `-5` as `flag` with that value.
pub(super) fn rewrite_legacy_count(words: &mut [String], flag: &str) {
    if let Some(first) = words.first_mut()
        && let Some(count) = first.strip_prefix('-')
        && count.parse::<u64>().is_ok()
    {
        *first = format!("{flag}{count}");
    }
}
