//! What the values of a column have in common. Profiles of its parts merge into that of the whole.

use super::{reading, seen};
use crate::block::{Column, Kind};
use crate::nested::{self, MOST_KEYS};
use crate::value::moment::{self, Moment};
use crate::value::number::Needs;
use crate::value::{self, Mark, Order, Spelling};
use crate::{error, names};

/// Values nested deeper than a table's types may be stay JSON text.
const DEEPEST: usize = 15;
/// Once a column is text, only this many more values of a block are read, and only to word a warning.
const SAMPLE: usize = 32;

/// A value to show in a warning.
#[derive(Clone, Debug)]
pub(super) struct Example {
    /// The index of its file, and its line there.
    pub place: (usize, u64),
    pub value: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Profile {
    /// The readings that every value allows.
    pub(super) readings: u8,
    pub(super) seen: u16,
    /// By [`Mark`].
    pub(super) needs: [Needs; 2],
    /// As the first value that allows only one has it, until the profile is settled.
    pub(super) mark: Option<Mark>,
    pub(super) order: Option<Order>,
    /// The first value that has two readings.
    pub(super) unsure: Option<Example>,
    /// That value, if it was given a decimal point which nothing in its file speaks for.
    pub(super) assumed: Option<Example>,
    /// The first value that stands in the way of a type.
    pub(super) odd: Option<Example>,
    /// The first of `NA` and its like.
    pub(super) missing: Option<Example>,
    /// The first value such as `02134`.
    pub(super) code: Option<Example>,
    /// How many more of the values that were read resemble a number or a date than do not.
    pub(super) lean: i64,
    pub(super) element: Option<Box<Profile>>,
    pub(super) fields: Vec<(String, Profile)>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            readings: reading::ANY,
            seen: 0,
            needs: Default::default(),
            mark: None,
            order: None,
            unsure: None,
            assumed: None,
            odd: None,
            missing: None,
            code: None,
            lean: 0,
            element: None,
            fields: Vec::new(),
        }
    }
}

/// Gives a row's file and line.
type Locate<'a> = &'a dyn Fn(usize) -> (usize, u64);

impl Profile {
    /// `given` is what the options say of the spelling.
    pub fn of(column: Column<'_>, given: &Spelling, locate: Locate<'_>) -> Self {
        Self::at_depth(column, given, locate, 0)
    }

    fn at_depth(column: Column<'_>, given: &Spelling, locate: Locate<'_>, depth: usize) -> Self {
        let mut profile = Self::default();
        let mut sample = SAMPLE;
        for (row, (raw, kind)) in column.cells().enumerate().filter(|(_, (_, kind))| *kind != Kind::Null) {
            let text = raw.trim_ascii();
            let example = || Example { place: locate(row), value: error::quoted(text) };
            if text.len() != raw.len() && kind == Kind::Bare {
                profile.seen |= seen::PADDING;
            }
            let open = profile.readings != 0 || sample > 0;
            let readings = if open { profile.read(text, kind, given, &example) } else { 0 };
            if readings == 0 && value::is_missing(text) {
                profile.seen |= if text.is_empty() { 0 } else { seen::MISSING };
                // `None` and `-` are too often meant as text to be worth a warning.
                let telling = || matches!(text, b"NA" | b"N/A" | b"#N/A" | b"NULL" | b"null");
                if profile.missing.is_none() && kind != Kind::String && telling() {
                    profile.missing = Some(example());
                }
                continue;
            }
            profile.seen |= match kind {
                Kind::String => seen::VALUE,
                Kind::Literal => seen::VALUE | seen::UNQUOTED | seen::LITERAL,
                _ => seen::VALUE | seen::UNQUOTED,
            };
            if profile.readings & readings != 0 {
                profile.readings &= readings;
                profile.lean += 1;
            } else if open {
                if profile.odd.is_none() {
                    profile.odd = Some(example());
                }
                (profile.readings, sample) = (0, sample - 1);
                profile.lean += if readings != 0 || resembles_typed(text) { 1 } else { -1 };
            }
        }
        if profile.has(seen::VALUE) && profile.readings & (reading::LIST | reading::STRUCT) != 0 {
            profile.descend(column, given, locate, depth);
        }
        profile
    }

    fn descend(&mut self, column: Column<'_>, given: &Spelling, locate: Locate<'_>, depth: usize) {
        let list = self.readings == reading::LIST;
        let opened = if list { nested::elements(column) } else { nested::fields(column) };
        // As text, objects with repeated or countless keys lose nothing.
        let Some(inner) = opened.ok().filter(|_| depth < DEEPEST).map(|opened| opened.block) else {
            self.readings = 0;
            return;
        };
        let locate = |row: usize| locate(inner.origins[row] as usize);
        let profile = |index| Self::at_depth(inner.column(index), given, &locate, depth + 1);
        if list {
            self.element = Some(profile(0).into());
        }
        for (index, name) in inner.names.iter().enumerate() {
            self.fields.push((name.clone(), profile(index)));
        }
    }

    /// The readings of one value. It tries only those that the column still allows, if there are any.
    #[inline(always)]
    fn read(&mut self, text: &[u8], kind: Kind, given: &Spelling, example: &dyn Fn() -> Example) -> u8 {
        if kind == Kind::Nested {
            return if text.starts_with(b"[") { reading::LIST } else { reading::STRUCT };
        }
        let wanted = if self.readings == 0 { reading::ANY } else { self.readings };
        let mut readings = 0;
        // Dates go first, since the format may be all digits.
        if wanted & reading::DATE != 0 {
            readings = self.read_date(text, given, example);
        }
        if readings == 0 && wanted & reading::NUMBER != 0 {
            readings = self.read_number(text, kind, given.mark, example);
        }
        if readings == 0 && wanted & reading::BOOLEAN != 0 && value::boolean(text).is_some() {
            readings = reading::BOOLEAN;
        }
        if readings == 0
            && wanted & reading::TIME != 0
            && moment::clock(text).is_some_and(|at| at % 1000 == 0)
        {
            self.seen |= if text.len() > 4 { seen::FULL_TIME } else { 0 };
            readings = reading::TIME;
        }
        readings
    }

    #[inline(always)]
    fn read_number(
        &mut self,
        text: &[u8],
        kind: Kind,
        given: Option<Mark>,
        example: &dyn Fn() -> Example,
    ) -> u8 {
        let certain = if kind == Kind::Literal { Some(Mark::Point) } else { given };
        let first = Needs::of(text, certain.unwrap_or(Mark::Point));
        if first.is_some_and(|needs| needs.has(Needs::CODE)) && has_leading_zeros(text) {
            self.code.get_or_insert_with(example);
        }
        if let (Some(needs), reading::POINT) = (first, self.readings) {
            self.needs[Mark::Point as usize].add(needs);
            return reading::POINT;
        }
        let marked = || text.iter().any(|byte| matches!(byte, b'.' | b','));
        let alike = certain.is_some() || first.is_some_and(|needs| needs.is_plain_integer() || !marked());
        let second = if alike { first } else { Needs::of(text, Mark::Comma) };
        let mut readings = 0;
        if let Some(needs) = first {
            self.needs[Mark::Point as usize].add(needs);
            readings |= reading::POINT;
        }
        if let Some(needs) = second {
            self.needs[Mark::Comma as usize].add(needs);
            readings |= reading::COMMA;
        }
        match readings {
            reading::POINT => self.mark = self.mark.or(Some(Mark::Point)),
            reading::COMMA => self.mark = self.mark.or(Some(Mark::Comma)),
            reading::NUMBER if !alike => {
                self.seen |= if text.contains(&b',') { seen::LONE_COMMA } else { 0 };
                self.unsure.get_or_insert_with(example);
            }
            _ => {}
        }
        readings
    }

    #[inline(always)]
    fn read_date(&mut self, text: &[u8], given: &Spelling, example: &dyn Fn() -> Example) -> u8 {
        let Some(moment) = Moment::parse(text, given.date_format.as_deref()) else { return 0 };
        let [day_first, month_first] =
            [Order::DayFirst, Order::MonthFirst].map(|order| moment.days(Some(order)));
        self.seen |= if moment.offset.is_some() { seen::ZONE } else { seen::NO_ZONE };
        if let Some(time) = moment.time {
            self.seen |=
                if time % 1000 == 0 { seen::TIME_OF_DAY } else { seen::TIME_OF_DAY | seen::NANOSECONDS };
        }
        // The days that 64 bits of nanoseconds reach.
        if day_first.or(month_first).is_some_and(|days| days.abs() > 106_750) {
            self.seen |= seen::BEYOND_NANOSECONDS;
        }
        if moment.is_ambiguous() {
            self.unsure.get_or_insert_with(example);
        }
        let (readings, order) = match (day_first, month_first) {
            (Some(_), Some(_)) => return reading::DATE,
            (Some(_), None) => (reading::DAY_FIRST, Order::DayFirst),
            (None, _) => (reading::MONTH_FIRST, Order::MonthFirst),
        };
        self.order = self.order.or(Some(order));
        readings
    }

    pub(super) fn has(&self, flag: u16) -> bool {
        self.seen & flag != 0
    }

    /// Whether every value is null or blank.
    pub fn is_empty(&self) -> bool {
        !self.has(seen::VALUE | seen::MISSING)
    }

    /// Whether the values are as those of a JSON document that wraps its rows, or has a key for each.
    pub fn may_hold_rows(&self) -> bool {
        self.element().is_some_and(|element| !element.fields.is_empty()) || self.field("0").is_some()
    }

    /// Adds the profile of later rows.
    pub fn merge(&mut self, later: &Self) {
        self.readings &= later.readings;
        self.seen |= later.seen;
        self.needs.iter_mut().zip(later.needs).for_each(|(own, later)| own.add(later));
        self.mark = self.mark.or(later.mark);
        self.order = self.order.or(later.order);
        self.lean += later.lean;
        for (own, later) in [
            (&mut self.unsure, &later.unsure),
            (&mut self.assumed, &later.assumed),
            (&mut self.odd, &later.odd),
            (&mut self.missing, &later.missing),
            (&mut self.code, &later.code),
        ] {
            if own.is_none() {
                own.clone_from(later);
            }
        }
        if let Some(later) = &later.element {
            self.element.get_or_insert_default().merge(later);
        }
        Self::merge_named(&mut self.fields, &later.fields);
        if self.fields.len() > MOST_KEYS {
            self.readings = 0;
        }
        if self.readings == 0 {
            (self.fields, self.element) = (Vec::new(), None);
        }
    }

    /// Merges the profiles of the same name, and appends the others.
    pub fn merge_named(own: &mut Vec<(String, Self)>, later: &[(String, Self)]) {
        for (position, (name, profile)) in later.iter().enumerate() {
            let same = |(other, _): &(String, Self)| other == name;
            match own
                .get(position)
                .is_some_and(same)
                .then_some(position)
                .or_else(|| own.iter().position(same))
            {
                Some(index) => own[index].1.merge(profile),
                None => own.push((name.clone(), profile.clone())),
            }
        }
    }

    /// How to read this column's values.
    pub fn spelling(&self, given: &Spelling) -> Spelling {
        Spelling { mark: given.mark.or(self.mark), order: self.order, date_format: given.date_format.clone() }
    }

    pub fn element(&self) -> Option<&Self> {
        self.element.as_deref()
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|(own, _)| own == name).map(|(_, profile)| profile)
    }

    /// For each of this struct's fields, its place among `known`.
    pub(super) fn pair_fields(&self, known: &[&String]) -> Vec<Option<usize>> {
        names::pair(&self.fields.iter().map(|(name, _)| name).collect::<Vec<_>>(), known)
    }
}

/// Whether these are digits that a number would not give back. `07` is too often a month or an hour to count.
pub(crate) fn has_leading_zeros(text: &[u8]) -> bool {
    text.len() > 2 && text[0] == b'0' && text.iter().all(u8::is_ascii_digit)
}

/// A date with a short year or the name of a zone, or a number with a currency or a unit.
fn resembles_typed(text: &[u8]) -> bool {
    let Ok(value) = str::from_utf8(text) else { return false };
    let is_symbol = |c: char| "$€£¥₹%° \u{a0}".contains(c);
    let is_unit = |unit: &str| unit.chars().count() <= 5 && !unit.contains(|c: char| c.is_ascii_digit());
    let number = value.rsplit_once(' ').filter(|(_, unit)| is_unit(unit)).map_or(value, |(number, _)| number);
    let number = number.trim_start_matches('-').trim_matches(is_symbol).as_bytes();
    moment::has_short_year(text)
        || moment::has_zone_name(value)
        || [Mark::Point, Mark::Comma].iter().any(|&mark| Needs::of(number, mark).is_some())
}
