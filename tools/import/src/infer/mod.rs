//! Types from the whole input: a profile of each column, and the type that it comes to.

mod profile;
mod verdict;

pub(crate) use profile::{Profile, has_leading_zeros};
pub(crate) use verdict::settle_file;

/// The readings that a value allows, as bits.
mod reading {
    pub const BOOLEAN: u8 = 1;
    pub const POINT: u8 = 2;
    pub const COMMA: u8 = 4;
    pub const DAY_FIRST: u8 = 8;
    pub const MONTH_FIRST: u8 = 16;
    pub const TIME: u8 = 32;
    pub const LIST: u8 = 64;
    pub const STRUCT: u8 = 128;
    pub const NUMBER: u8 = POINT | COMMA;
    pub const DATE: u8 = DAY_FIRST | MONTH_FIRST;
    pub const ANY: u8 = u8::MAX;
}

/// What some value of a column showed, as bits.
mod seen {
    pub const VALUE: u16 = 1;
    /// A number or a boolean that was not a JSON string.
    pub const UNQUOTED: u16 = 2;
    pub const TIME_OF_DAY: u16 = 4;
    pub const ZONE: u16 = 8;
    pub const NO_ZONE: u16 = 16;
    pub const NANOSECONDS: u16 = 32;
    pub const BEYOND_NANOSECONDS: u16 = 64;
    /// A number such as `1,234`, whose comma may be either mark.
    pub const LONE_COMMA: u16 = 128;
    pub const PADDING: u16 = 256;
    /// A time that cannot be a score or a lap time, as `1:23` can.
    pub const FULL_TIME: u16 = 512;
    /// `NA` or its like.
    pub const MISSING: u16 = 1024;
    /// A value that its format had typed, so that it is no code.
    pub const LITERAL: u16 = 2048;
}
