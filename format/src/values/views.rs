//! Reading text that comes as Arrow's views.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, StringViewArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::ArrowError;

const INLINE_BYTES: usize = 12;

/// The length of all the text that is not null.
pub fn text_bytes(views: &StringViewArray) -> usize {
    let lengths = views.lengths().map(|len| len as usize);
    match views.nulls() {
        Some(nulls) => lengths.zip(nulls).filter_map(|(len, is_valid)| is_valid.then_some(len)).sum(),
        None => lengths.sum(),
    }
}

/// For each row, bytes that start with its text, and the length of that text.
pub fn view_texts<'a>(views: &'a StringViewArray) -> impl Fn(usize) -> (&'a [u8], usize) {
    let all = &views.views()[..];
    let inline = views.views().inner().as_slice();
    let buffers = views.data_buffers();
    move |row| {
        // From the low end, a view has a length, then either the text or a prefix, a buffer and an offset.
        let view = all[row];
        let len = view as u32 as usize;
        match len <= INLINE_BYTES {
            true => (&inline[size_of::<u128>() * row + 4..], len),
            false => (&buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..], len),
        }
    }
}

/// The same text as a plain string array. Arrow's own cast is several times slower.
pub fn from_views(views: &StringViewArray) -> Result<ArrayRef, ArrowError> {
    const SHORT_BYTES: usize = 32;
    let total = text_bytes(views);
    i32::try_from(total).map_err(|_| ArrowError::OffsetOverflowError(total))?;
    let mut data = vec![0; total + SHORT_BYTES];
    let mut offsets = vec![0; views.len() + 1];
    let text_of = view_texts(views);
    let mut end = 0;
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        let (text, len) = if views.is_valid(row) { text_of(row) } else { (&[][..], 0) };
        // A copy of a fixed size needs no call. The next value overwrites what is too much.
        match (text.first_chunk::<SHORT_BYTES>(), data[end..].first_chunk_mut()) {
            (Some(from), Some(to)) if len <= SHORT_BYTES => *to = *from,
            _ => data[end..end + len].copy_from_slice(&text[..len]),
        }
        end += len;
        *offset = end as i32;
    }
    data.truncate(end);
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        data.into(),
        views.nulls().cloned(),
    )?))
}
