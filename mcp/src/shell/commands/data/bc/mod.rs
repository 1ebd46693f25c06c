//! `bc` as a calculator: expressions and variables, but no loops and no functions except `sqrt`.

mod number;

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

use self::number::Number;
use super::{Arguments, Command, Failure, Outcome, Process};
use crate::shell::constant_regex;

pub(super) const BC: Command =
    Command::streaming("bc", "-l --mathlib, -q --quiet", "", |p, args| Box::pin(bc(p, args)));

/// The most characters on a line. A longer number is continued after a backslash.
const LINE_LENGTH: usize = 68;
/// The largest `scale`. It is far above real use, and keeps sums of scales from overflowing.
const MAX_SCALE: i32 = 1_000_000;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"(?s)#[^\n]*|/\*.*?\*/|[0-9A-F.]+|[a-z][a-z0-9_]*|[-+*/%^<>=!]=|&&|\|\||\+\+|--|[^ \t]",
    )
});

/// Returns how tightly an infix operator binds.
fn precedence(token: &str) -> Option<u8> {
    Some(match token {
        "||" => 1,
        "&&" => 2,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => COMPARISON,
        "+" | "-" => SUM,
        "*" | "/" | "%" => 5,
        "^" => POWER,
        _ => return None,
    })
}

const COMPARISON: u8 = 3;
const SUM: u8 = 4;
const POWER: u8 = 6;

struct Calculator<'a> {
    tokens: &'a [&'a str],
    variables: HashMap<&'a str, Number>,
}

fn unsupported(what: &str) -> Failure {
    Failure::Unsupported(format!("{what}; it takes only expressions and sqrt, and awk can do more"))
}

impl<'a> Calculator<'a> {
    fn take(&mut self) -> &'a str {
        self.tokens.split_off_first().copied().unwrap_or("\n")
    }

    fn setting(&self, name: &str) -> u32 {
        self.variables.get(name).and_then(Number::to_integer).unwrap_or(0).unsigned_abs()
    }

    fn expect(&mut self, wanted: &[&str]) -> Outcome {
        match self.take() {
            token if wanted.contains(&token) => Ok(()),
            token => Err(unsupported(&format!("{token:?} is not expected there"))),
        }
    }

    fn apply(&self, left: &Number, operator: &str, right: &Number) -> Outcome<Number> {
        let scale = self.setting("scale");
        let order = || left.compare(right);
        let truth = |holds: bool| Some(u32::from(holds).into());
        let result = match operator {
            "+" => Some(left.plus(right)),
            "-" => Some(left.plus(&right.clone().negated())),
            "*" => Some(left.times(right, scale)),
            "/" => left.divided_by(right, scale),
            "%" => left.remainder(right, scale),
            "^" if right.scale > 0 => return Err("an exponent must be a whole number".into()),
            "^" => left.pow(right.to_integer().ok_or("the exponent is too large")?, scale),
            "==" => truth(order().is_eq()),
            "!=" => truth(order().is_ne()),
            "<" => truth(order().is_lt()),
            "<=" => truth(order().is_le()),
            ">" => truth(order().is_gt()),
            ">=" => truth(order().is_ge()),
            "&&" => truth(!left.is_zero() && !right.is_zero()),
            _ => truth(!left.is_zero() || !right.is_zero()),
        };
        result.ok_or_else(|| "divide by zero".into())
    }

    fn operand(&mut self) -> Outcome<Number> {
        match self.take() {
            "-" => Ok(self.operand()?.negated()),
            "!" => Ok(u32::from(self.expression(COMPARISON)?.is_zero()).into()),
            "(" => {
                let value = self.expression(0)?;
                self.expect(&[")"]).map(|()| value)
            }
            "sqrt" if self.tokens.first() == Some(&"(") => match self.operand()? {
                value if value.is_negative() => Err("square root of a negative number".into()),
                value => Ok(value.square_root(self.setting("scale"))),
            },
            name if name.starts_with(char::is_lowercase) => match self.tokens.first() {
                Some(&"(") => Err(unsupported(&format!("{name}() is not supported"))),
                _ => Ok(self.variables.get(name).cloned().unwrap_or_default()),
            },
            token => Number::parse(token, self.setting("ibase"))
                .ok_or_else(|| unsupported(&format!("{token:?} is not a number"))),
        }
    }

    /// Evaluates as far as operators bind at least as tightly as `lowest`.
    fn expression(&mut self, lowest: u8) -> Outcome<Number> {
        let mut value = self.operand()?;
        while let Some(level) = self.tokens.first().and_then(|token| precedence(token))
            && level >= lowest
        {
            let operator = self.take();
            let right = self.expression(if level == POWER { level } else { level + 1 })?;
            value = self.apply(&value, operator, &right)?;
        }
        Ok(value)
    }

    fn assign(&mut self) -> Outcome {
        let name = self.take();
        let operator = self.take().trim_end_matches('=');
        let mut value = self.expression(SUM)?;
        if !operator.is_empty() {
            let old = self.variables.get(name).cloned().unwrap_or_default();
            value = self.apply(&old, operator, &value)?;
        }
        let allowed = match name {
            "scale" => Some(0..=MAX_SCALE),
            "ibase" | "obase" => Some(2..=16),
            _ => None,
        };
        if allowed.is_some_and(|range| !value.to_integer().is_some_and(|it| range.contains(&it))) {
            return Err(unsupported(&format!("that value of {name} is not supported")));
        }
        self.variables.insert(name, value);
        self.expect(&["\n", ";"])
    }

    fn print(&mut self, out: &mut Vec<u8>) -> Outcome {
        let value = self.expression(0)?;
        self.expect(&["\n", ";"])?;
        let text = value.to_text(self.setting("obase"));
        let text = text.ok_or_else(|| unsupported("a fraction is printed only in base ten"))?;
        out.extend(Vec::from_iter(text.as_bytes().chunks(LINE_LENGTH)).join(&b"\\\n"[..]));
        out.push(b'\n');
        self.variables.insert("last", value);
        Ok(())
    }
}

async fn bc(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    args.exactly::<0>().map_err(|_| unsupported("a file is not supported; redirect it"))?;
    let program = String::from_utf8_lossy(&p.read("-").await?).replace("\\\n", "");
    let tokens = TOKEN.find_iter(&program).map(|token| token.as_str());
    let tokens = Vec::from_iter(tokens.filter(|it| !it.starts_with('#') && !it.starts_with("/*")));
    let settings = [("scale", if args.has("-l") { 20 } else { 0 }), ("ibase", 10), ("obase", 10)];
    let variables = settings.map(|(name, value)| (name, value.into())).into();
    let mut calculator = Calculator { tokens: &tokens, variables };
    loop {
        match calculator.tokens {
            [] | ["quit" | "halt", ..] => return Ok(()),
            ["\n" | ";", rest @ ..] => calculator.tokens = rest,
            [name, "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "^=", ..]
                if name.starts_with(char::is_lowercase) =>
            {
                calculator.assign()?;
            }
            _ => calculator.print(&mut p.out)?,
        }
    }
}
