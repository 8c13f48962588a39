//! From a profile to a type, or to text and the reason why.

use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};

use super::profile::{Example, Profile};
use super::{reading, seen};
use crate::error::quoted;
use crate::names;
use crate::value::number::Needs;
use crate::value::{Mark, Order, Spelling};

const MOST_PRECISION: u32 = 38;
const DATE_WORDS: [&str; 7] = ["date", "day", "at", "datetime", "timestamp", "datum", "fecha"];
const VERSION_WORDS: [&str; 4] = ["version", "ver", "revision", "firmware"];

/// Decides the decimal mark and the date order of each column of one file. Each comes with the profile
/// that its column has in all the files together.
pub(crate) fn settle_file(columns: Vec<(&mut Profile, &Profile)>, delimiter: Option<u8>) {
    let shown =
        |only: u8| columns.iter().any(|(own, _)| own.readings == only && own.number_type(false).is_some());
    let marks = (shown(reading::POINT), shown(reading::COMMA));
    for (own, whole) in columns {
        own.settle(whole, delimiter, marks);
    }
}

/// Why a column that might have had a type stays text.
enum Doubt<'a> {
    Mark(&'a Example),
    Order(&'a Example),
    Odd(&'a Example),
    Missing(&'a Example),
    Said(&'static str),
    None,
}

impl Profile {
    /// Afterwards the profile merges with those of files that spell their values in another way.
    fn settle(&mut self, whole: &Self, delimiter: Option<u8>, marks: (bool, bool)) {
        let guess = match (self.has(seen::LONE_COMMA), delimiter, marks) {
            (false, Some(b','), _) | (_, _, (true, false)) => Some(Mark::Point),
            (true, _, (false, true)) | (false, Some(b';'), (false, true)) => Some(Mark::Comma),
            (false, _, (false, false)) if delimiter != Some(b';') => Some(Mark::Point),
            _ => None,
        };
        let (mark, order) = match whole.readings {
            reading::POINT => (Some(Mark::Point), None),
            // Between commas, 1.234 has a decimal point whatever other files do.
            reading::COMMA if delimiter != Some(b',') || guess.is_none() => (Some(Mark::Comma), None),
            reading::DAY_FIRST => (guess, Some(Order::DayFirst)),
            reading::MONTH_FIRST => (guess, Some(Order::MonthFirst)),
            _ => (guess, None),
        };
        let supported = whole.readings == reading::POINT
            || marks == (true, false)
            || (delimiter == Some(b',') && !marks.1);
        if self.readings == reading::NUMBER && mark == Some(Mark::Point) && !supported {
            self.assumed.clone_from(&self.unsure);
        }
        self.mark = self.mark.or(mark);
        self.order = self.order.or(order);
        if self.readings != reading::ANY {
            if let Some(mark) = self.mark.filter(|_| self.readings & reading::NUMBER != 0) {
                (self.readings, self.unsure, self.needs) =
                    (reading::NUMBER, None, [self.needs[mark as usize]; 2]);
            } else if self.order.is_some() && self.readings & reading::DATE != 0 {
                (self.readings, self.unsure) = (reading::DATE, None);
            }
        }
        let nothing = Self::default();
        if let Some(element) = &mut self.element {
            element.settle(whole.element().unwrap_or(&nothing), delimiter, marks);
        }
        for (name, field) in &mut self.fields {
            field.settle(whole.field(name).unwrap_or(&nothing), delimiter, marks);
        }
    }

    fn needs(&self) -> Needs {
        self.needs[usize::from(self.readings == reading::COMMA)]
    }

    fn number_type(&self, mark_given: bool) -> Option<DataType> {
        let needs = self.needs();
        let fraction = needs.has(Needs::FRACTION | Needs::BARE_POWER | Needs::NON_FINITE);
        if needs.has(Needs::CODE)
            || !needs.has(Needs::FINITE)
            || (needs.has(Needs::CODE_GROUPS) && !fraction && !mark_given)
        {
            return None;
        }
        match (fraction, needs.has(Needs::BEYOND_LONG), needs.has(Needs::BEYOND_DOUBLE)) {
            (false, false, _) => Some(DataType::Int64),
            (true, _, false) => Some(DataType::Float64),
            // The widest precision, so that later files fit too.
            _ => (needs.whole + needs.scale <= MOST_PRECISION && !needs.has(Needs::NON_FINITE))
                .then_some(DataType::Decimal128(MOST_PRECISION as u8, needs.scale as i8)),
        }
    }

    /// Whether the numbers were text in their file, and have `flag`.
    fn is_written(&self, flag: u16) -> bool {
        !self.has(seen::LITERAL) && self.needs().has(flag)
    }

    /// Why a column of numbers may not mean what it reads as.
    fn misgiving(&self, path: &str) -> Option<String> {
        let needs = self.needs();
        if needs.whole == 5 && ends_in(path, &DATE_WORDS) {
            let advice = "If so, format those cells as dates and export them again";
            Some(format!("holds numbers that may be a spreadsheet's serial dates. {advice}"))
        } else if self.is_written(Needs::TENTHS) && needs.has(Needs::ROUND_HUNDREDTHS) && needs.scale == 2 {
            let advice = format!("If they are versions or the like, pass --type {path}=string");
            Some(format!("is read as numbers, so that 1.10 is the same as 1.1. {advice}"))
        } else {
            None
        }
    }

    fn scalar_type(&self, path: &str, given: &Spelling) -> Result<DataType, Doubt<'_>> {
        let plain = || self.missing.as_ref().map_or(Doubt::None, Doubt::Missing);
        let strings = !self.has(seen::UNQUOTED);
        match (self.readings, &self.unsure) {
            (0, _) if self.lean >= 0 && !self.needs().has(Needs::CODE) => Err(self.odd.as_ref().map_or(
                Doubt::Said("its values are of several kinds. --type names the one to read them as"),
                Doubt::Odd,
            )),
            (reading::BOOLEAN, _) if !strings => Ok(DataType::Boolean),
            (reading::TIME, _) if self.has(seen::FULL_TIME) => Ok(DataType::Time64(TimeUnit::Microsecond)),
            (reading::NUMBER, Some(example)) => Err(Doubt::Mark(example)),
            (reading::NUMBER, None) => match self.number_type(given.mark.is_some()) {
                Some(_) if strings => {
                    Err(Doubt::Said("its numbers are JSON strings. --type reads them as numbers"))
                }
                Some(_) if self.is_written(Needs::BARE_POWER) && !self.needs().has(Needs::FRACTION) => {
                    Err(Doubt::Said("values of the form 12E4 may be codes. --type reads them as numbers"))
                }
                Some(_) if self.is_written(Needs::FRACTION) && ends_in(path, &VERSION_WORDS) => {
                    Err(Doubt::Said("version 1.10 is not 1.1. --type reads its values as numbers"))
                }
                Some(number) => Ok(number),
                None if self.needs().has(Needs::CODE) || !self.needs().has(Needs::FINITE) => Err(plain()),
                None if self.needs().has(Needs::CODE_GROUPS) => Err(Doubt::Said(
                    "its digits are grouped as codes are. If they are numbers, pass --decimal",
                )),
                None => {
                    Err(Doubt::Said("no number type holds all its digits. --type can round them to a double"))
                }
            },
            (reading::DATE, Some(example)) => Err(Doubt::Order(example)),
            (reading::DATE, None) if !self.has(seen::TIME_OF_DAY) => Ok(DataType::Date32),
            (reading::DATE, None) if self.has(seen::ZONE) && self.has(seen::NO_ZONE) => Err(Doubt::Said(
                "some of its times have a zone and some have none. --type with timestamptz takes those for UTC",
            )),
            (reading::DATE, None) if self.has(seen::NANOSECONDS) && self.has(seen::BEYOND_NANOSECONDS) => {
                Err(Doubt::Said("it has nanoseconds, and years that no nanosecond timestamp reaches"))
            }
            (reading::DATE, None) => {
                let unit =
                    if self.has(seen::NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                Ok(DataType::Timestamp(unit, self.has(seen::ZONE).then(|| "UTC".into())))
            }
            _ => Err(plain()),
        }
    }

    /// The type that keeps every value of a settled profile. Adds to `doubts` why any part stays text:
    /// the place of an example, if there is one, and the warning.
    pub fn data_type(
        &self,
        path: &str,
        given: &Spelling,
        doubts: &mut Vec<(Option<(usize, u64)>, String)>,
    ) -> DataType {
        if let Some(element) = &self.element {
            let element = element.data_type(&format!("{path}[]"), given, doubts);
            return DataType::List(Arc::new(Field::new("element", element, true)));
        }
        let nameable = |(name, _): &(String, Self)| (1..=names::LONGEST).contains(&name.len());
        if !self.fields.is_empty() && self.fields.iter().all(nameable) {
            let field = |(name, profile): &(String, Self)| {
                Field::new(name, profile.data_type(&format!("{path}.{name}"), given, doubts), true)
            };
            return DataType::Struct(self.fields.iter().map(field).collect());
        }
        let (example, reason) = match self.scalar_type(path, given) {
            Ok(data_type) => {
                let misgiving = self.misgiving(path).filter(|_| data_type.is_numeric());
                doubts.extend(misgiving.map(|it| (None, format!("column {} {it}", quoted(path)))));
                return data_type;
            }
            Err(Doubt::None) => return DataType::Utf8,
            Err(Doubt::Said(reason)) => (None, reason),
            Err(Doubt::Mark(example)) => (
                Some(example),
                "may have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,",
            ),
            Err(Doubt::Order(example)) => (
                Some(example),
                "may be day first or month first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y",
            ),
            Err(Doubt::Odd(example)) => (
                Some(example),
                "is not plainly a number or a date like the rest. Correct it, or pass --null, --date-format, \
                 --skip-rows or --drop-line",
            ),
            Err(Doubt::Missing(example)) => {
                (Some(example), "stays as it is. If it means null, pass it to --null")
            }
        };
        let value = example.map_or(String::new(), |example| format!("{} ", example.value));
        doubts.push((
            example.map(|it| it.place),
            format!("column {} is kept as text: {value}{reason}", quoted(path)),
        ));
        DataType::Utf8
    }

    /// `field`, which [`Self::data_type`] gave, with each part that holds only nulls as `known` has it.
    pub fn with_known_parts(&self, field: &Field, known: &Field) -> Field {
        let data_type = match (field.data_type(), known.data_type(), &self.element) {
            _ if self.is_empty() => return known.clone().with_name(field.name()).with_nullable(true),
            (DataType::List(own), DataType::List(known), Some(element)) => {
                DataType::List(element.with_known_parts(own, known).into())
            }
            (DataType::Struct(own), DataType::Struct(known), _) => {
                let pairs = self.pair_fields(&known.iter().map(|field| field.name()).collect::<Vec<_>>());
                let parts = own.iter().zip(&self.fields).zip(pairs).map(|((own, (_, profile)), pair)| {
                    pair.map_or_else(|| own.clone(), |at| profile.with_known_parts(own, &known[at]).into())
                });
                DataType::Struct(parts.collect())
            }
            (same, ..) => same.clone(),
        };
        field.clone().with_data_type(data_type)
    }

    /// `field` as a schema merge must widen it for these values. `infer` gives the type of a new part.
    pub fn widen(&self, field: &Field, infer: &mut dyn FnMut(&str, &Self) -> DataType) -> Field {
        let (needs, numbers) = (self.needs(), self.readings == reading::NUMBER);
        let data_type = match (field.data_type(), &self.element) {
            (DataType::Int32, _) if numbers && needs.has(Needs::BEYOND_INT) => DataType::Int64,
            (&DataType::Decimal128(precision, scale), _) if numbers => {
                let needed = (needs.whole + u32::from(scale.unsigned_abs())).min(MOST_PRECISION);
                DataType::Decimal128(precision.max(needed as u8), scale)
            }
            (DataType::List(inner), Some(element)) => DataType::List(element.widen(inner, infer).into()),
            (DataType::Struct(known), _) => {
                let mut fields = known.to_vec();
                let pairs = self.pair_fields(&known.iter().map(|field| field.name()).collect::<Vec<_>>());
                for ((name, profile), pair) in self.fields.iter().zip(pairs) {
                    match pair {
                        Some(index) => fields[index] = profile.widen(&known[index], infer).into(),
                        None => fields.push(Field::new(name, infer(name, profile), true).into()),
                    }
                }
                DataType::Struct(fields.into())
            }
            (same, _) => same.clone(),
        };
        field.clone().with_data_type(data_type)
    }

    /// The narrowest decimal that holds its values, if they are numbers that one can hold.
    pub fn decimal_type(&self) -> Option<DataType> {
        let needs = self.needs();
        let precision = (needs.whole + needs.scale).max(1);
        (self.readings == reading::NUMBER && precision <= MOST_PRECISION)
            .then_some(DataType::Decimal128(precision as u8, needs.scale as i8))
    }

    /// The file, line and text of a value such as `1.234` whose point may have marked thousands.
    pub fn assumed_point(&self) -> Option<((usize, u64), &str)> {
        self.assumed.as_ref().map(|example| (example.place, example.value.as_str()))
    }

    /// The file, line and text of a value such as `02134` that goes into a number, at any depth of `data_type`.
    pub fn code_read_as_number(&self, data_type: &DataType) -> Option<((usize, u64), &str)> {
        match data_type {
            DataType::List(element) => self.element()?.code_read_as_number(element.data_type()),
            DataType::Struct(parts) => {
                parts.iter().find_map(|part| self.field(part.name())?.code_read_as_number(part.data_type()))
            }
            _ if data_type.is_numeric() => self.code.as_ref().map(|it| (it.place, it.value.as_str())),
            _ => None,
        }
    }

    /// Whether some unquoted value had spaces around it.
    pub fn is_padded(&self) -> bool {
        self.has(seen::PADDING)
    }
}

/// Whether the last word of a name such as `order_date` or `appVersion` is one of `words`.
fn ends_in(name: &str, words: &[&str]) -> bool {
    let last = name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let hump = &last[last.rfind(char::is_uppercase).unwrap_or(0)..];
    words.iter().any(|word| last.eq_ignore_ascii_case(word) || hump.eq_ignore_ascii_case(word))
}
