//! The parts of dates and times: `year(ts)` and its kin, `extract` and `date_trunc`. Instants are read in UTC.

use std::sync::Arc;

use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use bergy_format::Type;
use chrono::{Datelike, NaiveDate};

use super::bind::Typed;
use super::functions::{HAS_FUNCTIONS, not_built};
use super::{Binder, Expr, Node, Value};
use crate::error::excerpt;
use crate::schema::strict_cast;
use crate::{Error, Result};

const SECOND_NANOS: i64 = 1_000_000_000;
const DAY_NANOS: i64 = 86_400 * SECOND_NANOS;

/// A function of one date or time.
#[derive(Clone, Debug)]
pub(crate) enum Calendar {
    Part(DatePart),
    /// Seconds since 1970, for a type whose tick has this many nanoseconds.
    Epoch(i64),
    /// The start of the period that a value of this type is in.
    Truncate(Period, Type),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Period {
    Months(u32),
    /// From Monday.
    Week,
    Nanos(i64),
}

/// The part that a function of this name gives.
pub(super) fn part_named(name: &str) -> Option<DatePart> {
    Some(match name {
        "year" => DatePart::Year,
        "isoyear" => DatePart::YearISO,
        "quarter" => DatePart::Quarter,
        "month" => DatePart::Month,
        "week" => DatePart::WeekISO,
        "day" | "dayofmonth" => DatePart::Day,
        "dow" | "dayofweek" => DatePart::DayOfWeekSunday0,
        "isodow" => DatePart::DayOfWeekMonday1,
        "doy" | "dayofyear" => DatePart::DayOfYear,
        "hour" => DatePart::Hour,
        "minute" => DatePart::Minute,
        "second" => DatePart::Second,
        _ => return None,
    })
}

fn period_named(name: &str) -> Option<Period> {
    Some(match name {
        "year" => Period::Months(12),
        "quarter" => Period::Months(3),
        "month" => Period::Months(1),
        "week" => Period::Week,
        "day" => Period::Nanos(DAY_NANOS),
        "hour" => Period::Nanos(3600 * SECOND_NANOS),
        "minute" => Period::Nanos(60 * SECOND_NANOS),
        "second" => Period::Nanos(SECOND_NANOS),
        "millisecond" => Period::Nanos(1_000_000),
        "microsecond" => Period::Nanos(1000),
        _ => return None,
    })
}

/// The unit that a function's first argument names, in lower case and in the singular.
pub(super) fn unit_of(argument: &Expr) -> Result<String> {
    match argument.literal() {
        Some(Value::Text(unit)) => Ok(unit.to_lowercase().trim_end_matches('s').to_owned()),
        _ => Err(Error::invalid("the unit comes first, in quotes, as in date_trunc('month', ts)")),
    }
}

impl Binder<'_> {
    pub(super) fn date_part(&self, unit: &str, time: &Expr) -> Result<Typed> {
        let time = self.bind(time, Some(&Type::Timestamp))?;
        let (function, ty) = match (part_named(unit), time.ty.tick_nanos()) {
            (Some(part), Some(_)) => (Calendar::Part(part), Type::Long),
            (Some(part @ (DatePart::Hour | DatePart::Minute | DatePart::Second)), _)
                if time.ty == Type::Time =>
            {
                (Calendar::Part(part), Type::Long)
            }
            (None, Some(tick)) if unit == "epoch" => (Calendar::Epoch(tick), Type::Double),
            (None, _) if unit != "epoch" => {
                return Err(Error::invalid(format!(
                    "a time has no part {:?}. Use year, isoyear, quarter, month, week, day, dow, isodow, doy, hour, \
                     minute, second or epoch",
                    excerpt(unit)
                )));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "{} has no {unit}. Cast it first",
                    time.ty.with_article()
                )));
            }
        };
        Ok(Typed { node: Node::Calendar(time.node.into(), function), ty })
    }

    pub(super) fn date_trunc(&self, unit: &str, time: &Expr) -> Result<Typed> {
        let period = period_named(unit).ok_or_else(|| {
            Error::invalid(format!(
                "date_trunc has no unit {:?}. Use year, quarter, month, week, day, hour, minute, second, \
                 millisecond or microsecond",
                excerpt(unit)
            ))
        })?;
        let Typed { node, ty } = self.bind(time, Some(&Type::Timestamp))?;
        if ty.tick_nanos().is_none() {
            return Err(Error::invalid(format!(
                "date_trunc takes a date or timestamp, not {}",
                ty.with_article()
            )));
        }
        Ok(Typed { node: Node::Calendar(node.into(), Calendar::Truncate(period, ty.clone())), ty })
    }
}

impl Calendar {
    pub(super) fn apply(&self, times: &ArrayRef) -> Result<ArrayRef> {
        let ticks = || strict_cast(times, &DataType::Int64);
        match self {
            Self::Part(_) if !HAS_FUNCTIONS => Err(not_built()),
            Self::Part(part) => strict_cast(&date_part(times, *part)?, &DataType::Int64),
            Self::Epoch(tick) => {
                let seconds =
                    |ticks: i64| (i128::from(ticks) * i128::from(*tick)) as f64 / SECOND_NANOS as f64;
                Ok(Arc::new(ticks()?.as_primitive::<Int64Type>().unary::<_, Float64Type>(seconds)))
            }
            Self::Truncate(period, ty) => {
                let tick = ty.tick_nanos().unwrap_or(1);
                let out_of_range = || {
                    Error::invalid(format!("date_trunc gives a time that {} cannot hold", ty.with_article()))
                };
                let starts: Int64Array = ticks()?
                    .as_primitive::<Int64Type>()
                    .try_unary(|ticks| period.start(ticks, tick).ok_or_else(out_of_range))?;
                strict_cast(&starts, times.data_type())
            }
        }
    }
}

impl Period {
    /// The first tick of the period that holds `ticks`, each of which has `tick` nanoseconds.
    fn start(self, ticks: i64, tick: i64) -> Option<i64> {
        let ticks_a_day = DAY_NANOS / tick;
        let day = ticks.div_euclid(ticks_a_day);
        let first_day = match self {
            Self::Nanos(nanos) => return ticks.checked_sub(ticks.rem_euclid((nanos / tick).max(1))),
            // 1970-01-01 was a Thursday.
            Self::Week => day - (day + 3).rem_euclid(7),
            Self::Months(months) => {
                let date = NaiveDate::from_epoch_days(day.try_into().ok()?)?;
                let month = date.month0() / months * months + 1;
                NaiveDate::from_ymd_opt(date.year(), month, 1)?.to_epoch_days().into()
            }
        };
        first_day.checked_mul(ticks_a_day)
    }
}
