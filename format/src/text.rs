//! Values as a person writes them.

use chrono::{DateTime, NaiveTime};

use crate::{Cell, Type};

/// Writes a value of the given type.
pub fn datum_text(cell: Cell<'_>, ty: &Type) -> String {
    match (cell, ty) {
        (Cell::Bool(value), _) => value.to_string(),
        (Cell::Int(value), _) => time_text(value, ty).unwrap_or_else(|| value.to_string()),
        (Cell::Float(value), Type::Float) => format!("{:?}", value as f32),
        (Cell::Float(value), _) => format!("{value:?}"),
        (Cell::Decimal(value), Type::Decimal { scale: scale @ 1.., .. }) => {
            let digits = format!("{:0>width$}", value.unsigned_abs(), width = usize::from(*scale) + 1);
            let (whole, fraction) = digits.split_at(digits.len() - usize::from(*scale));
            format!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" })
        }
        (Cell::Decimal(value), _) => value.to_string(),
        (Cell::Bytes(bytes), Type::String) => String::from_utf8_lossy(bytes).into_owned(),
        (Cell::Bytes(bytes), _) => {
            let dash = |at| if *ty == Type::Uuid && [4, 6, 8, 10].contains(&at) { "-" } else { "" };
            bytes.iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", dash(at))).collect()
        }
    }
}

fn time_text(value: i64, ty: &Type) -> Option<String> {
    if *ty == Type::Time {
        let (seconds, micros) =
            (u32::try_from(value / 1_000_000).ok()?, u32::try_from(value % 1_000_000).ok()?);
        return Some(NaiveTime::from_num_seconds_from_midnight_opt(seconds, micros * 1000)?.to_string());
    }
    let nanos = i128::from(value) * i128::from(ty.tick_nanos()?);
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
    let time = DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)?.naive_utc();
    Some(match ty {
        Type::Date => time.date().to_string(),
        Type::Timestamptz | Type::TimestamptzNs => format!("{time:?}Z"),
        _ => format!("{time:?}"),
    })
}

/// Reads 32 hex digits, with or without dashes.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let digits = text.replace('-', "");
    let is_hex = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_hex).map(u128::to_be_bytes)
}
