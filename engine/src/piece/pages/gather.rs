//! The values of an array that are not null, as the writer sees them. `None` says that they are of another kind.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use bergy_format::{Column, Values};

use super::value::{Long, Short};
use crate::schema::view_texts;

#[inline]
fn gather<V>(array: &dyn Array, out: &mut Vec<V>, mut value: impl FnMut(usize) -> V) {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => out.extend(nulls.valid_indices().map(&mut value)),
        None => out.extend((0..array.len()).map(value)),
    }
}

pub(super) fn numbers(array: &dyn Array, out: &mut Vec<i64>) -> Option<()> {
    match Column::of(array).ok()?.values {
        Values::I32(all) => gather(array, out, move |row| all[row].into()),
        Values::I64(all) => gather(array, out, move |row| all[row]),
        Values::I128(all) => gather(array, out, move |row| all[row] as i64),
        Values::F32(all) => gather(array, out, move |row| (all[row].to_bits() as i32).into()),
        Values::F64(all) => gather(array, out, move |row| all[row].to_bits() as i64),
        _ => return None,
    }
    Some(())
}

/// `value` gets bytes that start with those of a row, and how many those are.
#[inline]
fn each_text<'a, V>(
    array: &'a dyn Array,
    out: &mut Vec<V>,
    mut value: impl FnMut(&'a [u8], usize) -> V,
) -> Option<()> {
    if let Some(text_of) = array.as_string_view_opt().map(view_texts) {
        gather(array, out, move |row| {
            let (bytes, len) = text_of(row);
            value(bytes, len)
        });
        return Some(());
    }
    let Values::Bytes { offsets, data } = Column::of(array).ok()?.values else { return None };
    gather(array, out, move |row| {
        value(&data[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize)
    });
    Some(())
}

pub(super) fn longs<'a>(array: &'a dyn Array, out: &mut Vec<Long<'a>>) -> Option<()> {
    each_text(array, out, |bytes, len| Long { bytes, len })
}

pub(super) fn shorts(array: &dyn Array, out: &mut Vec<Short>) -> Option<()> {
    let mut longest = 0;
    each_text(array, out, |bytes, len| {
        longest = len.max(longest);
        Short::new(bytes, len.min(Short::MOST_BYTES))
    })?;
    (longest <= Short::MOST_BYTES).then_some(())
}
