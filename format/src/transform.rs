//! Iceberg's partition transforms.

use bincode::{Decode, Encode};

use crate::{Cell, Datum, FieldId, Type};

const HOUR_NANOS: i64 = 3_600_000_000_000;

/// How a column's value becomes a partition value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// Years since 1970.
    Year,
    /// Months since January 1970.
    Month,
    /// Days since 1970-01-01.
    Day,
    /// Hours since 1970-01-01.
    Hour,
    /// A hash, modulo this count.
    Bucket(u32),
    /// A number floored to a multiple of this width, or this many characters or bytes.
    Truncate(u32),
}

/// One part of a table's partitioning.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub struct PartitionField {
    /// The column that it is computed from.
    pub source: FieldId,
    /// Its own id, from 1000.
    pub id: u32,
    /// How it is computed.
    pub transform: Transform,
}

impl PartitionField {
    #[doc(hidden)]
    pub fn new(source: FieldId, id: u32, transform: Transform) -> Self {
        Self { source, id, transform }
    }
}

/// A table's partitioning. With no fields, the table is one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub struct PartitionSpec {
    /// Differs between the partitionings of one table.
    pub id: u32,
    /// Its parts.
    pub fields: Vec<PartitionField>,
}

/// A value, or null, for each field of a [`PartitionSpec`].
pub type Partition = Vec<Option<Datum>>;

impl Transform {
    /// Whether the transform is defined for columns of this type.
    pub fn accepts(self, ty: &Type) -> bool {
        let positive = |n: u32| (1..=i32::MAX as u32).contains(&n);
        match self {
            Self::Identity => !ty.is_nested(),
            Self::Year | Self::Month | Self::Day => ty.tick_nanos().is_some(),
            Self::Hour => ty.tick_nanos().is_some() && *ty != Type::Date,
            Self::Bucket(n) => {
                positive(n) && !ty.is_nested() && !matches!(ty, Type::Boolean | Type::Float | Type::Double)
            }
            Self::Truncate(n) => {
                positive(n)
                    && matches!(
                        ty,
                        Type::Int | Type::Long | Type::Decimal { .. } | Type::String | Type::Binary
                    )
            }
        }
    }

    /// The partition value, or `None` if it would not fit its type.
    #[doc(hidden)]
    #[inline]
    pub fn apply<'a>(self, value: Cell<'a>, ty: &Type) -> Option<Cell<'a>> {
        let int = |value: i64| i32::try_from(value).ok().map(|_| Cell::Int(value));
        let periods = |ticks: i64, nanos: i64| ticks.checked_div_euclid(nanos / ty.tick_nanos()?);
        match (self, value) {
            (Self::Identity, _) => Some(value),
            (Self::Year, Cell::Int(t)) => int(months(periods(t, 24 * HOUR_NANOS)?)?.div_euclid(12)),
            (Self::Month, Cell::Int(t)) => int(months(periods(t, 24 * HOUR_NANOS)?)?),
            (Self::Day, Cell::Int(t)) => int(periods(t, 24 * HOUR_NANOS)?),
            (Self::Hour, Cell::Int(t)) => int(periods(t, HOUR_NANOS)?),
            (Self::Bucket(n), _) => int((hash(value, ty)? & 0x7fff_ffff).checked_rem(n)?.into()),
            (Self::Truncate(width), Cell::Int(v)) => {
                let floor = v.checked_sub(v.checked_rem_euclid(width.into())?)?;
                if *ty == Type::Int { int(floor) } else { Some(Cell::Int(floor)) }
            }
            (Self::Truncate(width), Cell::Decimal(v)) => {
                v.checked_sub(v.checked_rem_euclid(width.into())?).map(Cell::Decimal)
            }
            (Self::Truncate(width), Cell::Bytes(bytes)) => {
                let mut starts =
                    (0..bytes.len()).filter(|at| *ty != Type::String || bytes[*at] & 0xc0 != 0x80);
                Some(Cell::Bytes(&bytes[..starts.nth(width as usize).unwrap_or(bytes.len())]))
            }
            _ => None,
        }
    }
}

/// Months since January 1970. Whole 400-year cycles are set aside, since dates outreach the calendar library.
fn months(days: i64) -> Option<i64> {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let cycles = days.div_euclid(DAYS_IN_400_YEARS);
    let date = chrono::NaiveDate::from_epoch_days(days.rem_euclid(DAYS_IN_400_YEARS) as i32)?;
    let year = chrono::Datelike::year(&date);
    let month = chrono::Datelike::month0(&date);
    Some((cycles * 400 + i64::from(year) - 1970) * 12 + i64::from(month))
}

fn hash(value: Cell<'_>, ty: &Type) -> Option<u32> {
    let murmur = |bytes: &[u8]| Some(mur3::murmurhash3_x86_32(bytes, 0));
    match value {
        // Nanoseconds hash as their microseconds do.
        Cell::Int(v) if ty.tick_nanos() == Some(1) => murmur(&v.div_euclid(1000).to_le_bytes()),
        Cell::Int(v) => murmur(&v.to_le_bytes()),
        Cell::Decimal(v) => {
            let spare_bits = if v < 0 { v.leading_ones() } else { v.leading_zeros() } - 1;
            murmur(&v.to_be_bytes()[spare_bits as usize / 8..])
        }
        Cell::Bytes(bytes) => murmur(bytes),
        Cell::Bool(_) | Cell::Float(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_floor() {
        let all = |micros| {
            [Transform::Year, Transform::Month, Transform::Day, Transform::Hour]
                .map(|transform| transform.apply(Cell::Int(micros), &Type::Timestamp).unwrap())
        };
        assert_eq!(all(-1), [-1, -1, -1, -1].map(Cell::Int));
        assert_eq!(all(-2 * 86_400_000_000), [-1, -1, -2, -48].map(Cell::Int));
        assert_eq!(all(1_510_871_468_000_000), [47, 574, 17_486, 419_686].map(Cell::Int));
    }

    #[test]
    fn truncation_floors_and_counts_code_points() {
        let truncate = |width, value, ty| Transform::Truncate(width).apply(value, ty);
        assert_eq!(truncate(10, Cell::Int(1), &Type::Int), Some(Cell::Int(0)));
        assert_eq!(truncate(10, Cell::Int(-1), &Type::Int), Some(Cell::Int(-10)));
        assert_eq!(truncate(10, Cell::Int(i32::MIN.into()), &Type::Int), None);
        assert_eq!(
            truncate(2, Cell::Bytes("é€x".as_bytes()), &Type::String),
            Some(Cell::Bytes("é€".as_bytes()))
        );
    }

    #[test]
    fn hashes_are_icebergs() {
        let uuid = crate::parse_uuid("f79c3e09-677c-4bbd-a479-3f349cb785e7").unwrap();
        for (value, ty, expected) in [
            (Cell::Int(34), Type::Int, 2017239379),
            (Cell::Int(34), Type::Long, 2017239379),
            (Cell::Decimal(1420), Type::Decimal { precision: 4, scale: 2 }, -500754589),
            (Cell::Int(17_486), Type::Date, -653330422),
            (Cell::Int(81_068_000_000), Type::Time, -662762989),
            (Cell::Int(1_510_871_468_000_000), Type::Timestamp, -2047944441),
            (Cell::Int(1_510_871_468_000_000_001), Type::TimestampNs, -2047944441),
            (Cell::Bytes(b"iceberg"), Type::String, 1210000089),
            (Cell::Bytes(&uuid), Type::Uuid, 1488055340),
            (Cell::Bytes(&[0, 1, 2, 3]), Type::Binary, -188683207),
        ] {
            assert_eq!(hash(value, &ty).map(|hash| hash as i32), Some(expected), "{ty}");
        }
        assert_eq!(Transform::Bucket(16).apply(Cell::Int(17_486), &Type::Date), Some(Cell::Int(10)));
    }
}
