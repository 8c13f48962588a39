//! Dates and times as people write them.

use chrono::format::{Item, Parsed};
use chrono::{Datelike, NaiveDate, Timelike};

use super::Order;

pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// The calendar repeats every 400 years, which takes chrono to the years that Arrow reaches.
const CYCLE_DAYS: i64 = 146_097;

fn days(year: i64, month: u32, day: u32) -> Option<i64> {
    let date = NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month, day)?;
    Some(i64::from(date.to_epoch_days()) + year.div_euclid(400) * CYCLE_DAYS)
}

/// The year, month and day of a day counted from 1970-01-01.
pub(crate) fn calendar(days: i64) -> (i64, u32, u32) {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).unwrap_or_default();
    (i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * 400, date.month(), date.day())
}

/// A date with an optional time. It has one reading for each [`Order`], most often the same one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    day_first: Option<i64>,
    month_first: Option<i64>,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    #[inline]
    fn on(days: i64) -> Self {
        Self { day_first: Some(days), month_first: Some(days), time: None, offset: None }
    }

    /// Days since 1970-01-01. With no order given, only a date that has a single reading has any.
    #[inline]
    pub fn days(&self, order: Option<Order>) -> Option<i64> {
        match order {
            Some(Order::DayFirst) => self.day_first,
            Some(Order::MonthFirst) => self.month_first,
            None if self.is_ambiguous() => None,
            None => self.day_first.or(self.month_first),
        }
    }

    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        matches!((self.day_first, self.month_first), (Some(one), Some(other)) if one != other)
    }

    /// Units of `nanos` nanoseconds since 1970-01-01, in UTC if there is an offset.
    #[inline]
    pub fn ticks(&self, order: Option<Order>, nanos: i64) -> Option<i64> {
        let within = self.time.unwrap_or(0) - i64::from(self.offset.unwrap_or(0)) * SECOND;
        (i128::from(self.days(order)?) * i128::from(DAY / nanos) + i128::from(within / nanos)).try_into().ok()
    }

    /// Given a format, reads that and the forms that need none, but never guesses at another order.
    #[inline]
    pub fn parse(text: &[u8], format: Option<&[Item<'static>]>) -> Option<Self> {
        if let Some(format) = format {
            return Self::formatted(text, format).or_else(|| Self::general(text, false));
        }
        if let &[a, b, c, d, b'-', e, f, b'-', g, h, ref rest @ ..] = text
            && [a, b, c, d, e, f, g, h].iter().all(u8::is_ascii_digit)
        {
            let two = |tens: u8, ones: u8| u32::from(tens - b'0') * 10 + u32::from(ones - b'0');
            let date = Self::on(days(i64::from(two(a, b) * 100 + two(c, d)), two(e, f), two(g, h))?);
            return if rest.is_empty() { Some(date) } else { date.with_time(Scanner(rest)) };
        }
        Self::general(text, true)
    }

    /// `20260115`, which is a date only in a column known to hold dates.
    pub fn compact(text: &[u8]) -> Option<Self> {
        let mut scanner = Scanner(text);
        let date = scanner.number(8, 8)?;
        Self::on(days(i64::from(date / 10_000), date / 100 % 100, date % 100)?).with_time(scanner)
    }

    fn formatted(text: &[u8], format: &[Item<'static>]) -> Option<Self> {
        let mut parsed = Parsed::new();
        let rest =
            chrono::format::parse_and_remainder(&mut parsed, str::from_utf8(text).ok()?, format.iter())
                .ok()?;
        // %Y would take the 26 of 15/01/26 for the first century.
        if parsed.year().is_some_and(|year| year < 100) {
            return None;
        }
        if parsed.hour_mod_12().is_none() && parsed.timestamp().is_none() {
            let date = parsed.to_naive_date().ok()?;
            return Self::on(date.to_epoch_days().into()).with_time(Scanner(rest.as_bytes()));
        }
        let offset = parsed.offset().or(parsed.timestamp().map(|_| 0));
        let at =
            parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok().filter(|_| rest.is_empty())?;
        let time = i64::from(at.num_seconds_from_midnight()) * SECOND + i64::from(at.nanosecond());
        Some(Self { time: Some(time), offset, ..Self::on(at.date().to_epoch_days().into()) })
    }

    fn general(text: &[u8], any_order: bool) -> Option<Self> {
        if text.get(8) == Some(&b'T')
            && text[0].is_ascii_digit()
            && let Some(moment) = Self::compact(text)
        {
            return Some(moment);
        }
        let mut scanner = Scanner(text);
        if scanner.name(&WEEKDAYS).is_some() {
            scanner.separator()?;
        }
        let first = scanner.part()?;
        let joined = scanner.joins(first);
        let separator = scanner.gap(joined)?;
        let second = scanner.part()?;
        let same = scanner.gap(joined)? == separator;
        if let (Part::Month(month), Part::Small(day), Some(b':')) = (first, second, scanner.0.get(2)) {
            return Self::year_last(month, day, scanner);
        }
        let third = scanner.part()?;
        scanner.take("日".as_bytes());
        let date = match (first, second, third) {
            (Part::Year(year), Part::Small(month), Part::Small(day)) if same => {
                Self::on(days(year, month, day)?)
            }
            (Part::Year(year), Part::Month(month), Part::Small(day))
            | (Part::Small(day), Part::Month(month), Part::Year(year))
            | (Part::Month(month), Part::Small(day), Part::Year(year)) => Self::on(days(year, month, day)?),
            (Part::Small(one), Part::Small(two), Part::Year(year)) if same && any_order => {
                let day_first = days(year, two, one);
                let month_first = days(year, one, two);
                day_first.or(month_first)?;
                Self { day_first, month_first, time: None, offset: None }
            }
            _ => return None,
        };
        date.with_time(scanner)
    }

    /// The rest of `Thu Jan 15 08:30:00 UTC 2026`, as C and `date` print it. The zone is optional.
    fn year_last(month: u32, day: u32, mut scanner: Scanner<'_>) -> Option<Self> {
        let time = Some(scanner.clock(false)?);
        scanner.spaces();
        let offset = if scanner.digits_ahead() > 0 { None } else { Some(scanner.zone()?) };
        scanner.spaces();
        let date = Self::on(days(scanner.number(4, 4)?.into(), month, day)?);
        scanner.0.is_empty().then_some(Self { time, offset, ..date })
    }

    fn with_time(self, mut scanner: Scanner<'_>) -> Option<Self> {
        if scanner.0.is_empty() {
            return Some(self);
        }
        let compact = scanner.take(b"T");
        if !compact && ![&b", "[..], b" ", b"t", b":", b"_"].iter().any(|gap| scanner.take(gap)) {
            return None;
        }
        scanner.spaces();
        let time = Some(scanner.clock(compact)?);
        scanner.spaces();
        let offset = if scanner.0.is_empty() { None } else { Some(scanner.zone()?) };
        scanner.spaces();
        // A zone's name adds nothing to an offset.
        let ends = match scanner.0 {
            [] => true,
            [b'(', name @ .., b')'] | [b'[', name @ .., b']'] => {
                is_known_zone(name) || name.ends_with(b" Time")
            }
            name => is_known_zone(name),
        };
        ends.then_some(Self { time, offset, ..self })
    }
}

/// A time of day, as nanoseconds since midnight.
pub(crate) fn clock(text: &[u8]) -> Option<i64> {
    let mut scanner = Scanner(text);
    scanner.clock(false).filter(|_| scanner.0.is_empty())
}

/// Whether `text` starts as a date whose year has two digits, and so has no certain century or place.
pub(crate) fn has_short_year(text: &[u8]) -> bool {
    let mut scanner = Scanner(text);
    let mut parts = || {
        let first = scanner.part()?;
        let joined = scanner.joins(first);
        scanner.gap(joined)?;
        let second = scanner.part()?;
        scanner.gap(joined)?;
        scanner.number(2, 2)?;
        let ends = matches!(scanner.0.first(), None | Some(b' '));
        Some(
            ends && !matches!(first, Part::Year(_)) && matches!(second, Part::Month(_) | Part::Small(1..=31)),
        )
    };
    parts().unwrap_or(false)
}

/// Whether `text` is a date and time but for a name such as `CST`, which stands for several offsets.
pub(crate) fn has_zone_name(text: &str) -> bool {
    let is_name = |word: &&str| {
        is_zone_name(word.as_bytes()) || word.contains('/') && word.starts_with(char::is_alphabetic)
    };
    let dated = |rest: String| Moment::parse(rest.as_bytes(), None).is_some_and(|it| it.time.is_some());
    let without = |name| dated(text.replacen(&format!(" {name}"), "", 1));
    text.len() < 80 && text.split(' ').filter(is_name).any(without)
}

/// Any other word after a time, such as a log's `ERROR`, is content and must not be dropped.
fn is_known_zone(name: &[u8]) -> bool {
    const REGIONS: &str =
        "Africa America Antarctica Arctic Asia Atlantic Australia Etc Europe Indian Pacific US";
    const SHORT: &str = "UTC GMT ACDT ACST ADT AEDT AEST AKDT AKST AST AWST BST CAT CDT CEST CET CST EAT EDT EEST \
        EET EST HDT HKT HST IDT IST JST KST MDT MSK MST NDT NST NZDT NZST PDT PKT PST SAST SST WAT WEST WET WIB \
        WIT WITA";
    let (known, word) = memchr::memchr(b'/', name).map_or((SHORT, name), |slash| (REGIONS, &name[..slash]));
    !name.contains(&b' ') && known.split(' ').any(|zone| zone.as_bytes() == word)
}

fn is_zone_name(word: &[u8]) -> bool {
    (3..=5).contains(&word.len()) && word.iter().all(u8::is_ascii_uppercase)
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy)]
enum Part {
    Year(i64),
    Month(u32),
    /// One or two digits.
    Small(u32),
}

/// The text that is still to read.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn take(&mut self, word: &[u8]) -> bool {
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    fn take_any_case(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn spaces(&mut self) {
        while self.take(b" ") || self.take("\u{202f}".as_bytes()) || self.take("\u{a0}".as_bytes()) {}
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// Up to `most` digits, and at most nine.
    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.digits_ahead().min(most));
        (digits.len() >= least).then(|| {
            self.0 = rest;
            digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
        })
    }

    /// One of `names` or its first three or more letters, numbered from 1.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let starts =
            |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let index = names.iter().position(starts).filter(|_| word.len() >= 3)?;
        self.0 = rest;
        Some(index as u32 + 1)
    }

    fn part(&mut self) -> Option<Part> {
        match self.digits_ahead() {
            0 if self.take(b"+") => Some(Part::Year(self.number(5, 7)?.into())),
            0 if self.take(b"-") => Some(Part::Year(-i64::from(self.number(4, 7)?))),
            0 => self.name(&MONTHS).map(Part::Month),
            1 | 2 => {
                let small = self.number(1, 2)?;
                ["st", "nd", "rd", "th"].iter().any(|ordinal| self.take_any_case(ordinal));
                Some(Part::Small(small))
            }
            4 => Some(Part::Year(self.number(4, 4)?.into())),
            _ => None,
        }
    }

    /// Whether a month's name follows the day at once, as in `15JAN2026`.
    fn joins(&self, first: Part) -> bool {
        matches!(first, Part::Small(_)) && self.0.first().is_some_and(u8::is_ascii_alphabetic)
    }

    fn gap(&mut self, joined: bool) -> Option<u8> {
        if joined { Some(0) } else { self.separator() }
    }

    fn separator(&mut self) -> Option<u8> {
        if self.take("年".as_bytes()) || self.take("月".as_bytes()) {
            return Some(0);
        }
        let (&separator, rest) = self.0.split_first().filter(|(byte, _)| b"-/._, ".contains(byte))?;
        self.0 = rest;
        self.spaces();
        Some(separator)
    }

    fn clock(&mut self, may_be_compact: bool) -> Option<i64> {
        let compact = may_be_compact && self.digits_ahead() == 6;
        let mut hour = self.number(1, 2)?;
        if !compact && !self.take(b":") {
            return None;
        }
        let minute = self.number(2, 2)?;
        let mut second = 0;
        let mut nanos = 0;
        if compact || self.take(b":") {
            second = self.number(2, 2)?;
            if self.take(b".") || self.take(b",") {
                let places = self.digits_ahead().min(9);
                nanos = self.number(1, 9)? * 10u32.pow(9 - places as u32);
                while self.take(b"0") {}
            }
        }
        self.spaces();
        let afternoon = self.take_any_case("pm") || self.take_any_case("p.m.");
        if afternoon || self.take_any_case("am") || self.take_any_case("a.m.") {
            hour = (hour <= 12).then_some(hour % 12 + if afternoon { 12 } else { 0 })?;
        }
        (hour < 24 && minute < 60 && second < 60)
            .then(|| i64::from(hour * 3600 + minute * 60 + second) * SECOND + i64::from(nanos))
    }

    fn zone(&mut self) -> Option<i32> {
        let named = ["z", "utc", "ut", "gmt"].iter().any(|name| self.take_any_case(name));
        let sign = if self.take(b"+") {
            1
        } else if self.take(b"-") {
            -1
        } else {
            return named.then_some(0);
        };
        let hours = self.number(1, 2)?;
        let minutes = if self.take(b":") { self.number(2, 2)? } else { self.number(2, 2).unwrap_or(0) };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}
