//! Single values, in the one order that filters, statistics, partitions and keys share.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bincode::{Decode, Encode};

/// A stored value that is not null. Its column's type says what it means.
///
/// NaN sorts above all numbers and equals itself, and -0.0 equals 0.0.
#[derive(Clone, Debug, Encode, Decode)]
#[non_exhaustive]
pub enum Datum {
    /// A boolean.
    Bool(bool),
    /// An int, long, date, time or timestamp, in the units of its type.
    Int(i64),
    /// A float or double.
    Float(f64),
    /// A decimal, without its point.
    Decimal(i128),
    /// Text, a UUID or bytes.
    Bytes(Vec<u8>),
}

/// A borrowed [`Datum`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Cell<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(i128),
    Bytes(&'a [u8]),
}

impl Datum {
    #[doc(hidden)]
    #[inline]
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Bool(v) => Cell::Bool(*v),
            Self::Int(v) => Cell::Int(*v),
            Self::Float(v) => Cell::Float(*v),
            Self::Decimal(v) => Cell::Decimal(*v),
            Self::Bytes(v) => Cell::Bytes(v),
        }
    }
}

/// Gives floats that compare equal the same bits.
#[inline]
fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value + 0.0 }
}

impl Cell<'_> {
    /// An owned copy.
    pub fn to_datum(self) -> Datum {
        match self {
            Self::Bool(v) => Datum::Bool(v),
            Self::Int(v) => Datum::Int(v),
            Self::Float(v) => Datum::Float(canonical(v)),
            Self::Decimal(v) => Datum::Decimal(v),
            Self::Bytes(v) => Datum::Bytes(v.to_vec()),
        }
    }

    /// Appends the bytes that stand for this value in a key. Widening a column does not change them.
    pub fn write_key(self, key: &mut Vec<u8>) {
        match self {
            Self::Bool(v) => key.push(v.into()),
            Self::Int(v) => key.extend(v.to_le_bytes()),
            Self::Float(v) => key.extend(canonical(v).to_le_bytes()),
            Self::Decimal(v) => key.extend(v.to_le_bytes()),
            Self::Bytes(v) => {
                key.extend((v.len() as u32).to_le_bytes());
                key.extend(v);
            }
        }
    }

    /// A quick hash whose high bits are well mixed. It is never stored.
    #[inline(always)]
    pub fn quick_hash(self) -> u64 {
        let bits = match self {
            Self::Bool(v) => v.into(),
            Self::Int(v) => v as u64,
            Self::Float(v) => canonical(v).to_bits().swap_bytes(),
            Self::Decimal(v) => v as u64 ^ (v >> 64) as u64,
            Self::Bytes(v) => return xxhash_rust::xxh3::xxh3_64(v),
        };
        bits.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn rank(self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Decimal(_) => 3,
            Self::Bytes(_) => 4,
        }
    }
}

impl Ord for Cell<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => canonical(*a).total_cmp(&canonical(*b)),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl Ord for Datum {
    fn cmp(&self, other: &Self) -> Ordering {
        self.cell().cmp(&other.cell())
    }
}

impl Hash for Datum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.cell().quick_hash());
    }
}

macro_rules! follow_ord {
    ($($ty:ty),*) => {$(
        impl PartialOrd for $ty {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for $ty {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for $ty {}
    )*};
}
follow_ord!(Datum, Cell<'_>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nan_is_last_and_zero_has_one_sign() {
        assert!(Cell::Float(-f64::NAN) > Cell::Float(f64::INFINITY));
        for (a, b) in [(-0.0, 0.0), (-f64::NAN, f64::NAN)] {
            let mut left = Vec::new();
            let mut right = Vec::new();
            Cell::Float(a).write_key(&mut left);
            Cell::Float(b).write_key(&mut right);
            assert_eq!((Cell::Float(a), left), (Cell::Float(b), right));
        }
    }
}
