//! Arithmetic, casts and scalar functions over whole arrays.

use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, PrimitiveArray, StringArray};
use arrow_schema::DataType;
use bergy_format::values::{Policy, convert};
use bergy_format::{Column, Type, datum_text, limits};

use super::Arithmetic;
use crate::error::excerpt;
use crate::schema::strict_cast;
use crate::{Error, Result};

/// A constant, so that the linker can drop the code behind a test of it.
pub(super) const HAS_FUNCTIONS: bool = cfg!(feature = "functions");

pub(super) fn not_built() -> Error {
    Error::invalid(
        "this program has no arithmetic, LIKE or parts of dates. Build bergy with its feature functions",
    )
}

pub(super) fn compute(a: &ArrayRef, operator: Arithmetic, b: &ArrayRef) -> Result<ArrayRef> {
    if !HAS_FUNCTIONS {
        return Err(not_built());
    }
    let kernel = match operator {
        Arithmetic::Add => numeric::add,
        Arithmetic::Sub => numeric::sub,
        Arithmetic::Mul => numeric::mul,
        Arithmetic::Div => numeric::div,
        Arithmetic::Rem => numeric::rem,
    };
    Ok(kernel(a, b)?)
}

/// SQL's `CAST`. Unlike a conversion into a column, it also drops a fraction or a time of day.
pub(super) fn cast(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    match (array.data_type(), ty) {
        (DataType::Utf8, Type::Uuid) | (DataType::Float64, Type::Float) => {
            Ok(convert(array, ty, Policy::Assign)?)
        }
        (DataType::FixedSizeBinary(16), Type::String) => {
            let texts = Column::of(array)?.iter().map(|cell| cell.map(|cell| datum_text(cell, &Type::Uuid)));
            Ok(Arc::new(texts.collect::<StringArray>()))
        }
        _ => {
            // The message names the type as the filter did, and not as Arrow does.
            strict_cast(array, &ty.data_type()).map_err(|error| {
                Error::invalid(error.to_string().replace(&ty.data_type().to_string(), &ty.to_string()))
            })
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    /// `||`, which is null if a part is.
    Join,
    /// Leaves out null parts.
    Concat,
    Lower,
    Upper,
    Trim,
    TrimStart,
    TrimEnd,
    Replace,
    Substring,
    Length,
    Abs,
    Round,
    Floor,
    Ceil,
}

impl Function {
    pub fn named(name: &str, arguments: usize) -> Result<Self> {
        Ok(match (name, arguments) {
            ("||", 2) => Self::Join,
            ("concat", 1..) => Self::Concat,
            ("lower", 1) => Self::Lower,
            ("upper", 1) => Self::Upper,
            ("trim", 1) => Self::Trim,
            ("ltrim", 1) => Self::TrimStart,
            ("rtrim", 1) => Self::TrimEnd,
            ("replace", 3) => Self::Replace,
            ("substr" | "substring", 2 | 3) => Self::Substring,
            ("length" | "char_length", 1) => Self::Length,
            ("abs", 1) => Self::Abs,
            ("round", 1 | 2) => Self::Round,
            ("floor", 1) => Self::Floor,
            ("ceil" | "ceiling", 1) => Self::Ceil,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no function {} that takes {arguments} arguments. Use coalesce, nullif, concat, lower, \
                     upper, trim, ltrim, rtrim, replace, substr, length, abs, round, floor, ceil, now, year, \
                     month, day, hour, minute, second, date_part, date_trunc or list_contains",
                    excerpt(name)
                )));
            }
        })
    }

    /// The type of an argument, or `None` for any number.
    pub fn parameter(self, at: usize) -> Option<Type> {
        match (self, at) {
            (Self::Abs | Self::Round | Self::Floor | Self::Ceil, 0) => None,
            (Self::Round | Self::Substring, 1..) => Some(Type::Long),
            _ => Some(Type::String),
        }
    }

    pub fn takes_any_as_text(self) -> bool {
        matches!(self, Self::Join | Self::Concat)
    }

    pub fn result(self, first: Option<&Type>) -> Type {
        first.filter(|_| self != Self::Length).cloned().unwrap_or(Type::Long)
    }

    /// The arguments have the types that [`Self::parameter`] asks for.
    pub fn apply(self, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let rows = 0..arguments[0].len();
        let text = |at: usize, row| {
            Some(arguments[at].as_string::<i32>()).filter(|a| a.is_valid(row)).map(|a| a.value(row))
        };
        let whole = |at: usize, row, absent| match arguments.get(at).map(AsArray::as_primitive::<Int64Type>) {
            Some(array) => array.is_valid(row).then(|| array.value(row)),
            None => Some(absent),
        };
        let value = |row| {
            Some(match self {
                Self::Concat => (0..arguments.len()).filter_map(|at| text(at, row)).collect(),
                Self::Join => [text(0, row)?, text(1, row)?].concat(),
                Self::Lower => text(0, row)?.to_lowercase(),
                Self::Upper => text(0, row)?.to_uppercase(),
                Self::Trim => text(0, row)?.trim_matches(' ').to_owned(),
                Self::TrimStart => text(0, row)?.trim_start_matches(' ').to_owned(),
                Self::TrimEnd => text(0, row)?.trim_end_matches(' ').to_owned(),
                Self::Replace => replace(text(0, row)?, text(1, row)?, text(2, row)?),
                _ => {
                    let start = whole(1, row, 1)?;
                    let length = whole(2, row, i64::MAX)?;
                    let count = start.saturating_add(length).saturating_sub(start.max(1)).max(0);
                    text(0, row)?.chars().skip(start.max(1) as usize - 1).take(count as usize).collect()
                }
            })
        };
        match self {
            Self::Length => Ok(Arc::new(
                rows.map(|row| Some(text(0, row)?.chars().count() as i64)).collect::<Int64Array>(),
            )),
            Self::Abs | Self::Round | Self::Floor | Self::Ceil => {
                self.on_numbers(&arguments[0], |row| whole(1, row, 0))
            }
            _ => {
                let mut total = 0;
                let bounded = |text: Option<String>| {
                    let len = text.as_ref().map_or(0, String::len);
                    total += len;
                    let fits = len <= limits::ROW_BYTES && total <= i32::MAX as usize;
                    if fits {
                        Ok(text)
                    } else {
                        Err(Error::invalid("the text would be longer than the limit of 64 MiB"))
                    }
                };
                Ok(Arc::new(rows.map(value).map(bounded).collect::<Result<StringArray>>()?))
            }
        }
    }

    fn on_numbers(self, array: &ArrayRef, digits: impl Fn(usize) -> Option<i64>) -> Result<ArrayRef> {
        if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
            let results =
                floats.iter().enumerate().map(|(row, value)| Some(self.on_float(value?, digits(row)?)));
            return Ok(Arc::new(results.collect::<PrimitiveArray<Float64Type>>()));
        }
        let scale = if let DataType::Decimal128(_, scale) = array.data_type() { *scale } else { 0 };
        let exact = strict_cast(array, &DataType::Decimal128(38, scale))?;
        let result = |(row, value): (usize, Option<i128>)| match value.zip(digits(row)) {
            Some((value, digits)) => self.on_exact(value, i64::from(scale).saturating_sub(digits)).map(Some),
            None => Some(None),
        };
        let results = exact.as_primitive::<Decimal128Type>().iter().enumerate().map(result);
        let results = results.collect::<Option<PrimitiveArray<Decimal128Type>>>();
        let results = results.ok_or_else(|| Error::invalid("the result overflows"))?;
        strict_cast(&results.with_precision_and_scale(38, scale)?, array.data_type())
    }

    fn on_float(self, value: f64, digits: i64) -> f64 {
        match self {
            Self::Abs => value.abs(),
            Self::Floor => value.floor(),
            Self::Ceil => value.ceil(),
            _ => {
                let factor = 10f64.powi(digits.clamp(-300, 300) as i32);
                Some((value * factor).round() / factor).filter(|rounded| rounded.is_finite()).unwrap_or(value)
            }
        }
    }

    /// Works on a number's digits, of which the last `spare` become zeros.
    fn on_exact(self, value: i128, spare: i64) -> Option<i128> {
        let step = 10i128.pow(spare.clamp(0, 38) as u32);
        match self {
            Self::Abs => value.checked_abs(),
            Self::Floor => value.checked_sub(value.rem_euclid(step)),
            Self::Ceil => value.checked_add(value.checked_neg()?.rem_euclid(step)),
            _ => Some(value.checked_add(step / 2 * value.signum())? / step * step),
        }
    }
}

/// Stops just past the limit on a value, since nested calls grow text exponentially.
fn replace(text: &str, from: &str, to: &str) -> String {
    let most = if from.is_empty() { 0 } else { limits::ROW_BYTES / to.len().max(1) + 1 };
    text.replacen(from, to, most)
}
