//! Numbers as people write them, and what it takes to keep every digit.

use std::io::Write;

use super::Mark;

/// The room that some numbers need, and what else is known of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// Digits before the decimal mark.
    pub whole: u32,
    /// Digits after it.
    pub scale: u32,
    flags: u16,
}

impl Needs {
    pub const FINITE: u16 = 1;
    pub const NON_FINITE: u16 = 2;
    /// Written with a decimal mark or a signed exponent.
    pub const FRACTION: u16 = 4;
    pub const BEYOND_LONG: u16 = 8;
    pub const BEYOND_DOUBLE: u16 = 16;
    /// Written as no quantity is: `00810`, or a telephone number's `+4930123456`.
    pub const CODE: u16 = 32;
    /// Grouped as codes are too: `123 456 789`, `192.168.100.200`.
    pub const CODE_GROUPS: u16 = 64;
    pub const BEYOND_INT: u16 = 128;
    const GROUPED: u16 = 256;
    /// Digits on both sides of an `E` and nothing else, which codes such as `12E4` are too.
    pub const BARE_POWER: u16 = 512;
    /// Has one decimal, as `1.9`.
    pub const TENTHS: u16 = 1024;
    /// Has two, of which the last is a zero: `1.10`.
    pub const ROUND_HUNDREDTHS: u16 = 2048;

    #[inline]
    pub fn has(self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Whether the number was nothing but a sign and digits, and so reads the same with either mark.
    #[inline]
    pub fn is_plain_integer(self) -> bool {
        self.flags & !Self::BEYOND_INT == Self::FINITE
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.flags |= other.flags;
    }

    #[inline]
    pub fn of(text: &[u8], mark: Mark) -> Option<Self> {
        match Short::parse(text, mark) {
            Some(short) if short.whole + short.scale <= 15 && !short.padded => {
                let fraction = match short.scale {
                    0 => 0,
                    1 => Self::FRACTION | Self::TENTHS,
                    2 => Self::FRACTION | (u16::from(text.ends_with(b"0")) * Self::ROUND_HUNDREDTHS),
                    _ => Self::FRACTION,
                };
                let wide = if i32::try_from(short.signed()).is_err() { Self::BEYOND_INT } else { 0 };
                Some(Self { whole: short.whole, scale: short.scale, flags: Self::FINITE | fraction | wide })
            }
            _ => Self::of_long(text, mark),
        }
    }

    fn of_long(text: &[u8], mark: Mark) -> Option<Self> {
        let Some(long) = Long::parse(text, mark) else {
            return non_finite(text).map(|_| Self { flags: Self::NON_FINITE, ..Self::default() });
        };
        let mut flags = Self::FINITE | long.flags;
        flags |= match long.scaled(0) {
            Some(whole) if i32::try_from(whole).is_ok() => 0,
            Some(whole) if i64::try_from(whole).is_ok() => Self::BEYOND_INT,
            _ => Self::BEYOND_INT | Self::BEYOND_LONG,
        };
        if !long.float::<f64>().is_some_and(|float| long.survives_as(float)) {
            flags |= Self::BEYOND_DOUBLE;
        }
        let whole = (long.len as i32 + long.exponent).max(0).unsigned_abs();
        Some(Self { whole, scale: long.exponent.min(0).unsigned_abs(), flags })
    }
}

/// The number times 10 to the power of `scale`, if that is a whole number.
#[inline]
pub(crate) fn scaled(text: &[u8], mark: Mark, scale: u32) -> Option<i128> {
    match Short::parse(text, mark) {
        Some(short) if short.scale == scale => Some(short.signed().into()),
        Some(short) if short.scale < scale => {
            i128::from(short.signed()).checked_mul(10i128.checked_pow(scale - short.scale)?)
        }
        _ => Long::parse(text, mark)?.scaled(scale),
    }
}

/// The nearest double.
#[inline]
pub(crate) fn double(text: &[u8], mark: Mark) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    match Short::parse(text, mark) {
        // Both operands are exact, so the quotient is correctly rounded.
        Some(short) if short.whole + short.scale <= 15 => {
            let size = short.digits as f64 / POWERS[short.scale as usize];
            Some(if short.negative { -size } else { size })
        }
        _ => nearest(text, mark),
    }
}

/// The nearest float, unless the number is out of range, or is whole and would lose a digit.
pub(crate) fn nearest<F: Float>(text: &[u8], mark: Mark) -> Option<F> {
    match Long::parse(text, mark) {
        Some(long) => long.float().filter(|&float| long.may_be_rounded() || long.survives_as(float)),
        None => non_finite(text)?.parse().ok(),
    }
}

pub(crate) trait Float: Copy + std::str::FromStr + std::fmt::LowerExp + Into<f64> {
    /// Every number of this many digits comes back from the type unchanged.
    const DIGITS: usize;
}

impl Float for f32 {
    const DIGITS: usize = 6;
}

impl Float for f64 {
    const DIGITS: usize = 15;
}

fn non_finite(text: &[u8]) -> Option<&'static str> {
    let word = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    if word.eq_ignore_ascii_case(b"nan") {
        return Some("NaN");
    }
    let infinite = word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"infinity");
    infinite.then(|| if text.starts_with(b"-") { "-inf" } else { "inf" })
}

impl Mark {
    #[inline]
    fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }
}

/// The common case: a minus sign, up to 18 digits and a decimal mark, and nothing else.
struct Short {
    negative: bool,
    digits: u64,
    whole: u32,
    scale: u32,
    padded: bool,
}

impl Short {
    #[inline(always)]
    fn parse(text: &[u8], mark: Mark) -> Option<Self> {
        let (negative, text) = match text {
            [b'-', rest @ ..] => (true, rest),
            _ => (false, text),
        };
        if text.len() > 18 {
            return None;
        }
        let mut digits = 0u64;
        let mut whole = text.len();
        for (at, &byte) in text.iter().enumerate() {
            if byte.is_ascii_digit() {
                digits = digits * 10 + u64::from(byte - b'0');
            } else if byte == mark.byte() && whole == text.len() && at + 1 < text.len() {
                whole = at;
            } else {
                return None;
            }
        }
        let scale = text.len().saturating_sub(whole + 1) as u32;
        (whole > 0).then(|| Self {
            negative,
            digits,
            whole: whole as u32,
            scale,
            padded: whole > 1 && text[0] == b'0',
        })
    }

    #[inline]
    fn signed(&self) -> i64 {
        if self.negative { -(self.digits as i64) } else { self.digits as i64 }
    }
}

const MOST_DIGITS: usize = 80;

/// Any finite number: `digits` times 10 to the power of `exponent`, with no zero at either end of them.
struct Long {
    negative: bool,
    digits: [u8; MOST_DIGITS],
    len: usize,
    exponent: i32,
    flags: u16,
}

impl Long {
    fn parse(text: &[u8], mark: Mark) -> Option<Self> {
        let (negative, accounting, body) = match text {
            [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (true, false, rest),
            [b'(', rest @ .., b')'] | [rest @ .., b'-'] => (true, true, rest),
            [b'+', rest @ ..] => (false, false, rest),
            _ => (false, false, text),
        };
        let mut long = Self { negative, digits: [0; MOST_DIGITS], len: 0, exponent: 0, flags: 0 };
        let (mantissa, power) = match body.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&body[..at], Some(str::from_utf8(&body[at + 1..]).ok()?.parse::<i16>().ok()?)),
            None => (body, None),
        };
        let (whole, fraction) = match mantissa.iter().position(|&byte| byte == mark.byte()) {
            Some(at) => (&mantissa[..at], Some(&mantissa[at + 1..])),
            None => (mantissa, None),
        };
        let decimals = fraction.unwrap_or_default();
        let grouped = !whole.iter().all(u8::is_ascii_digit);
        let plain = fraction.is_none() && power.is_none();
        if !decimals.iter().all(u8::is_ascii_digit)
            || whole.len() + decimals.len() == 0
            || text.len() > 400
            // (1) and 1- are more often a footnote and a range.
            || (accounting && plain && !grouped)
        {
            return None;
        }
        if grouped {
            long.flags |= Needs::GROUPED | if groups(whole)? && plain { Needs::CODE_GROUPS } else { 0 };
        }
        if !plain {
            let bare = !negative && body.iter().all(u8::is_ascii_alphanumeric);
            long.flags |= if bare { Needs::BARE_POWER } else { Needs::FRACTION };
        }
        if (whole.len() > 1 && whole[0] == b'0') || (plain && text[0] == b'+' && whole.len() >= 7) {
            long.flags |= Needs::CODE;
        }
        let mut zeros = 0;
        for &digit in whole.iter().chain(decimals).filter(|byte| byte.is_ascii_digit()) {
            if digit == b'0' {
                zeros += usize::from(long.len > 0);
            } else {
                long.digits.get_mut(long.len..=long.len + zeros)?.fill(b'0');
                long.len += std::mem::take(&mut zeros) + 1;
                long.digits[long.len - 1] = digit;
            }
        }
        if long.len > 0 {
            long.exponent = i32::from(power.unwrap_or(0)) + zeros as i32 - decimals.len() as i32;
        }
        Some(long)
    }

    fn may_be_rounded(&self) -> bool {
        self.flags & (Needs::FRACTION | Needs::BARE_POWER) != 0
    }

    fn digits(&self) -> &[u8] {
        &self.digits[..self.len]
    }

    fn scaled(&self, scale: u32) -> Option<i128> {
        let shift = 10i128.checked_pow(u32::try_from(self.exponent + scale as i32).ok()?)?;
        let digits = self
            .digits()
            .iter()
            .try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(i128::from(digit - b'0')))?;
        digits.checked_mul(if self.negative { -shift } else { shift })
    }

    fn float<F: Float>(&self) -> Option<F> {
        let mut buffer = [0; MOST_DIGITS + 16];
        let sign = if self.negative { "-" } else { "" };
        let digits = str::from_utf8(self.digits()).ok()?;
        let text = print(&mut buffer, format_args!("{sign}0{digits}e{}", self.exponent))?;
        let float: F = str::from_utf8(text).ok()?.parse().ok()?;
        let wide: f64 = float.into();
        (wide.is_finite() && (wide != 0.0 || self.len == 0)).then_some(float)
    }

    /// Whether `float` prints as these digits again: in its shortest form or, as programs print a
    /// fraction, to the same number of places.
    fn survives_as<F: Float>(&self, float: F) -> bool {
        let prints = |form: std::fmt::Arguments<'_>| {
            print(&mut [0; MOST_DIGITS + 16], form).is_some_and(|text| {
                text.iter()
                    .take_while(|&&byte| byte != b'e')
                    .filter(|byte| byte.is_ascii_digit())
                    .eq(self.digits())
            })
        };
        (self.len <= F::DIGITS && self.exponent > -30)
            || prints(format_args!("{float:e}"))
            || (self.may_be_rounded() && prints(format_args!("{float:.*e}", self.len - 1)))
    }
}

fn print<'a>(buffer: &'a mut [u8], form: std::fmt::Arguments<'_>) -> Option<&'a [u8]> {
    let mut rest = &mut *buffer;
    rest.write_fmt(form).ok()?;
    let left = rest.len();
    Some(&buffer[..buffer.len() - left])
}

/// Checks the thousands marks of a whole part, and tells whether codes are grouped that way too.
fn groups(whole: &[u8]) -> Option<bool> {
    let text = str::from_utf8(whole).ok()?;
    let mark =
        text.chars().find(|c| !c.is_ascii_digit()).filter(|c| ",. '’\u{a0}\u{202f}\u{2009}".contains(*c))?;
    let count = text.split(mark).count();
    let sized = |middle: usize| {
        text.split(mark).enumerate().all(|(index, group)| {
            let sizes = if index == 0 {
                1..=3
            } else if index + 1 == count {
                3..=3
            } else {
                middle..=middle
            };
            sizes.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    // India writes 12,34,567.
    let valid = !text.starts_with('0') && (sized(3) || (mark == ',' && sized(2)));
    valid.then_some(mark == ' ' || (mark == '.' && count == 4))
}
