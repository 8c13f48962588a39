//! Column statistics in Iceberg's form. A reader prunes by them, so a doubtful one is left out.

use bergy::Type;
use bergy::layout::{ColumnStats, Datum};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Metrics {
    pub field: u32,
    pub nulls: u64,
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl Metrics {
    pub fn new(field: u32, ty: &Type, stats: &ColumnStats) -> Self {
        // Bounds leave NaN out, so a reader for which NaN is the greatest number would lose rows by
        // them. Java orders UUIDs as signed numbers, and the other readers as bytes.
        let trusted = stats.nans == 0 && *ty != Type::Uuid;
        let bound = |datum: &Option<Datum>, zero: f64| match datum.as_ref().filter(|_| trusted)? {
            // Iceberg orders -0.0 below 0.0, and the store does not tell them apart.
            Datum::Float(value) if *value == 0.0 => encode(ty, &Datum::Float(zero)),
            Datum::Bytes(bytes) if matches!(ty, Type::Fixed(size) if bytes.len() != *size as usize) => None,
            Datum::Bytes(bytes) if *ty == Type::String && str::from_utf8(bytes).is_err() => None,
            datum => encode(ty, datum),
        };
        Self {
            field,
            nulls: stats.nulls,
            nans: crate::schema::is_float(ty).then_some(stats.nans),
            lower: bound(&stats.lower, -0.0),
            upper: bound(&stats.upper, 0.0),
        }
    }
}

/// Iceberg's binary form of one value.
pub fn encode(ty: &Type, datum: &Datum) -> Option<Vec<u8>> {
    Some(match (datum, ty) {
        (Datum::Bool(value), _) => vec![u8::from(*value)],
        (Datum::Int(value), Type::Int | Type::Date) => (*value as i32).to_le_bytes().to_vec(),
        (Datum::Int(value), _) => value.to_le_bytes().to_vec(),
        (Datum::Float(value), Type::Float) => (*value as f32).to_le_bytes().to_vec(),
        (Datum::Float(value), _) => value.to_le_bytes().to_vec(),
        (Datum::Decimal(value), _) => value.to_be_bytes()[16 - decimal_bytes(*value)..].to_vec(),
        (Datum::Bytes(bytes), _) => bytes.clone(),
        _ => return None,
    })
}

/// The length of the shortest two's complement form.
pub fn decimal_bytes(value: i128) -> usize {
    let magnitude_bits = 128 - (if value < 0 { !value } else { value }).leading_zeros() as usize;
    magnitude_bits / 8 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_take_the_fewest_bytes() {
        let ty = Type::Decimal { precision: 38, scale: 0 };
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (-1, &[0xff]),
            (127, &[0x7f]),
            (128, &[0, 0x80]),
            (-128, &[0x80]),
            (-129, &[0xff, 0x7f]),
        ];
        for (value, bytes) in cases {
            assert_eq!(encode(&ty, &Datum::Decimal(value)).unwrap(), bytes);
        }
        assert_eq!([i128::MIN, i128::MAX].map(decimal_bytes), [16, 16]);
    }
}
