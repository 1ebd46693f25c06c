//! Decimal numbers of any length, with bc's rules for the digits after the point.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

/// A decimal number, whose value is `digits` divided by ten to the power of `scale`. A parameter
/// named `scale` is the value of bc's variable of that name.
#[derive(Clone, Default)]
pub(super) struct Number {
    digits: BigInt,
    pub scale: u32,
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

impl From<u32> for Number {
    fn from(value: u32) -> Self {
        Self { digits: value.into(), scale: 0 }
    }
}

impl Number {
    /// Parses a number. Returns `None` if it is invalid, or has a fraction in a base other than
    /// ten.
    pub fn parse(text: &str, base: u32) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if !fraction.is_empty() && base != 10 {
            return None;
        }
        // A lone digit has its own value in any base, so `ibase=A` always works.
        let base = if text.len() == 1 { 16 } else { base };
        let digits = BigInt::parse_bytes(format!("{whole}{fraction}").as_bytes(), base)?;
        Some(Self { digits, scale: fraction.len().try_into().ok()? })
    }

    /// Formats the number. Returns `None` if it has a fraction and `base` is not ten.
    pub fn to_text(&self, base: u32) -> Option<String> {
        if self.is_zero() {
            return Some("0".into());
        } else if self.scale == 0 {
            return Some(self.digits.to_str_radix(base).to_uppercase());
        } else if base != 10 {
            return None;
        }
        let scale = self.scale as usize;
        let digits = self.digits.magnitude().to_string();
        let digits = "0".repeat(scale.saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        Some(format!("{}{whole}.{fraction}", if self.is_negative() { "-" } else { "" }))
    }

    /// Returns the whole part, if it is small.
    pub fn to_integer(&self) -> Option<i32> {
        self.with_scale(0).digits.try_into().ok()
    }

    pub fn is_zero(&self) -> bool {
        self.digits.sign() == Sign::NoSign
    }

    pub fn is_negative(&self) -> bool {
        self.digits.sign() == Sign::Minus
    }

    /// Drops or adds digits after the point, without rounding.
    fn with_scale(&self, scale: u32) -> Self {
        let factor = power_of_ten(scale.abs_diff(self.scale));
        let digits = if scale < self.scale { &self.digits / factor } else { &self.digits * factor };
        Self { digits, scale }
    }

    pub fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let scale = self.scale.max(other.scale);
        Self { digits: self.with_scale(scale).digits + other.with_scale(scale).digits, scale }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.plus(&other.clone().negated()).digits.cmp(&BigInt::ZERO)
    }

    pub fn times(&self, other: &Self, scale: u32) -> Self {
        let exact = Self { digits: &self.digits * &other.digits, scale: self.scale + other.scale };
        exact.with_scale(exact.scale.min(scale.max(self.scale).max(other.scale)))
    }

    /// Returns `None` for a division by zero.
    pub fn divided_by(&self, other: &Self, scale: u32) -> Option<Self> {
        let dividend = &self.digits * power_of_ten(other.scale + scale);
        let digits = dividend.checked_div(&(&other.digits * power_of_ten(self.scale)))?;
        Some(Self { digits, scale })
    }

    pub fn remainder(&self, other: &Self, scale: u32) -> Option<Self> {
        let multiple = self.divided_by(other, scale)?.times(other, u32::MAX);
        Some(self.plus(&multiple.negated()))
    }

    /// Returns `None` for a division by zero, or a result with too many digits.
    pub fn pow(&self, exponent: i32, scale: u32) -> Option<Self> {
        let count = exponent.unsigned_abs();
        let exact = Self { scale: self.scale.checked_mul(count)?, digits: self.digits.pow(count) };
        if exponent < 0 {
            return Self::from(1).divided_by(&exact, scale);
        }
        Some(exact.with_scale(exact.scale.min(scale.max(self.scale))))
    }

    /// Returns the square root. The number must not be negative.
    pub fn square_root(&self, scale: u32) -> Self {
        if self.compare(&1.into()).is_eq() {
            return 1.into();
        }
        let scale = scale.max(self.scale);
        Self { digits: self.with_scale(2 * scale).digits.sqrt(), scale }
    }
}
