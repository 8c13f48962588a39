//! Functions that notice when a floating type cannot hold an integer, or that spare it the conversion.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, FieldRef, Fields, Float64Type, Int32Type,
    Int64Type, UInt32Type, UInt64Type, i256,
};
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// Whether a cast can round an integer, at any depth of a nested value.
pub fn may_round(from: &DataType, to: &DataType) -> bool {
    use DataType::{Float32, Float64, Int32, Int64, Struct, UInt32, UInt64};
    match (from, to) {
        (Int64 | UInt64, Float32 | Float64) | (Int32 | UInt32, Float32) => true,
        (Struct(from), Struct(to)) => {
            from.iter().zip(counterparts(from, to)).any(|(field, to)| may_round(field.data_type(), to))
        }
        _ => element(from).zip(element(to)).is_some_and(|(from, to)| may_round(from, to)),
    }
}

fn element(ty: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, List, Map};
    match ty {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// The type that each field of a struct is cast to: that of its namesake, or else of its position.
fn counterparts<'a>(from: &'a Fields, to: &'a Fields) -> impl Iterator<Item = &'a DataType> {
    from.iter()
        .zip(to)
        .map(|(field, same)| to.find(field.name()).map_or(same, |(_, named)| named).data_type())
}

/// The first integer in `values` that a cast to `to` would round.
pub fn first_rounded(values: &dyn Array, to: &DataType) -> Option<i128> {
    if !may_round(values.data_type(), to) {
        return None;
    }
    let in_row = |row: Option<ArrayRef>| first_rounded(&row?, element(to)?);
    match (values.data_type(), to) {
        (DataType::Int32, _) => first_inexact::<Int32Type>(values, to),
        (DataType::Int64, _) => first_inexact::<Int64Type>(values, to),
        (DataType::UInt32, _) => first_inexact::<UInt32Type>(values, to),
        (DataType::UInt64, _) => first_inexact::<UInt64Type>(values, to),
        (DataType::List(_), _) => values.as_list::<i32>().iter().find_map(in_row),
        (DataType::LargeList(_), _) => values.as_list::<i64>().iter().find_map(in_row),
        (DataType::FixedSizeList(..), _) => values.as_fixed_size_list().iter().find_map(in_row),
        (DataType::Map(..), _) => values.as_map().iter().find_map(|row| first_rounded(&row?, element(to)?)),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let mut columns = values.as_struct().columns().iter().zip(counterparts(from, to));
            columns.find_map(|(column, to)| first_rounded(column, to))
        }
        _ => None,
    }
}

fn first_inexact<T: ArrowPrimitiveType<Native: Into<i128>>>(
    values: &dyn Array,
    to: &DataType,
) -> Option<i128> {
    let digits = if *to == DataType::Float32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let is_inexact = |value: &i128| {
        let size = value.unsigned_abs();
        size >> digits != 0 && size >> size.trailing_zeros() >> digits != 0
    };
    values.as_primitive::<T>().iter().flatten().map(Into::into).find(is_inexact)
}

/// Set when arithmetic has rounded an integer, which the connection then warns of.
#[derive(Clone, Debug, Default)]
pub struct Rounded(Arc<AtomicBool>);

impl Rounded {
    pub const WARNING: &str = "floating-point arithmetic rounded a large integer. CAST the integer to \
                               DECIMAL(38,0) for an exact result, or to DOUBLE to accept the rounding";

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, rounded: bool) {
        self.0.store(rounded, Ordering::Relaxed);
    }
}

// DataFusion compares and hashes functions, to share equal calls.
impl PartialEq for Rounded {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Rounded {}

impl Hash for Rounded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// What happens when an integer would be rounded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Response {
    Fail,
    Warn(Rounded),
}

/// `value` as it is, checked for integers that a cast to `to` would round.
pub fn guarded(value: Expr, to: &DataType, response: Response) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    ScalarUDF::from(Guard { to: to.clone(), response, signature }).call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guard {
    to: DataType,
    response: Response,
    signature: Signature,
}

impl ScalarUDFImpl for Guard {
    fn name(&self) -> &str {
        "unrounded"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments.first().cloned().unwrap_or(DataType::Null))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let [value] = arguments.arg_fields else { return internal_err!("one value is needed") };
        Ok(value.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value] = arguments.args.as_slice() else { return internal_err!("one value is needed") };
        match (first_rounded(&value.to_array(1)?, &self.to), &self.response) {
            (None, _) => {}
            (Some(_), Response::Warn(rounded)) => rounded.set(true),
            (Some(integer), Response::Fail) => {
                return exec_err!(
                    "the integer {integer} would be rounded, since a floating type is needed here. \
                     CAST it to DECIMAL(20,0) to keep it, or to DOUBLE to round it"
                );
            }
        }
        Ok(value.clone())
    }
}

/// A decimal that compares as the floating `value` does: with every 64-bit integer, and given `places`, with every
/// decimal that has no more of them.
pub fn comparable(value: Expr, places: Option<u8>) -> Expr {
    ScalarUDF::from(Comparable { places, signature: Signature::any(1, Volatility::Immutable) })
        .call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Comparable {
    places: Option<u8>,
    signature: Signature,
}

impl Comparable {
    /// Past every 64-bit integer.
    const BOUND: f64 = 1e20;

    /// Any fraction becomes a half, which lies between the same two integers. NaN is above all numbers.
    fn tenths(value: f64) -> i128 {
        let value = if value.is_nan() { Self::BOUND } else { value.clamp(-Self::BOUND, Self::BOUND) };
        let half = if value.fract() == 0.0 { 0 } else { 5 };
        value.floor() as i128 * 10 + half
    }

    /// A fraction stands for the digits that it prints as, so that 0.1 equals the decimal 0.1. Those past `places`
    /// become one 5, which lies between the same two decimals.
    fn digits(value: f64, places: u8) -> i256 {
        let bound = 10f64.powi(74 - i32::from(places));
        let value = if value.is_nan() { bound } else { value.clamp(-bound, bound) };
        let text = if value.fract() == 0.0 { format!("{value:.0}") } else { value.to_string() };
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let places = usize::from(places);
        let last = if fraction.len() > places { 5 } else { 0 };
        i256::from_string(&format!("{whole}{fraction:0<places$.places$}{last}")).unwrap_or_default()
    }

    fn data_type(&self) -> DataType {
        self.places.map_or(DataType::Decimal128(22, 1), |places| DataType::Decimal256(76, places as i8 + 1))
    }
}

impl ScalarUDFImpl for Comparable {
    fn name(&self) -> &str {
        "comparable"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value] = arguments.args.as_slice() else { return internal_err!("one value is needed") };
        let doubles = cast(&value.to_array(arguments.number_rows)?, &DataType::Float64)?;
        let (doubles, ty) = (doubles.as_primitive::<Float64Type>(), self.data_type());
        Ok(ColumnarValue::Array(match self.places {
            None => Arc::new(doubles.unary::<_, Decimal128Type>(Self::tenths).with_data_type(ty)),
            Some(places) => Arc::new(
                doubles.unary::<_, Decimal256Type>(|value| Self::digits(value, places)).with_data_type(ty),
            ),
        }))
    }
}
