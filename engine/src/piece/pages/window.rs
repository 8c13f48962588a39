//! A column cut into runs of as many rows as a page may have. One run at a time stays in the processor's cache.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::hybrid;

/// Adds the values of an array that are not null. `None` says that they are of another kind.
pub(super) type Gather<'a, V> = fn(&'a dyn Array, &mut Vec<V>) -> Option<()>;

pub(super) struct Window {
    arrays: Vec<ArrayRef>,
    pub rows: usize,
    pub nulls: usize,
    /// `None` if no row is null.
    valid: Option<BooleanBuffer>,
}

impl Window {
    pub fn all(arrays: &[&ArrayRef], most_rows: usize) -> Vec<Self> {
        let (mut windows, mut slices, mut rows) = (Vec::new(), Vec::new(), 0);
        for array in arrays {
            let mut done = 0;
            while done < array.len() {
                let len = (most_rows.max(1) - rows).min(array.len() - done);
                slices.push(array.slice(done, len));
                (done, rows) = (done + len, rows + len);
                if rows >= most_rows {
                    windows.push(Self::new(std::mem::take(&mut slices), std::mem::take(&mut rows)));
                }
            }
        }
        windows.extend((rows > 0).then(|| Self::new(slices, rows)));
        windows
    }

    fn new(arrays: Vec<ArrayRef>, rows: usize) -> Self {
        let nulls = arrays.iter().map(|array| array.null_count()).sum();
        let valid = (nulls > 0).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            for array in &arrays {
                match array.nulls() {
                    Some(nulls) => valid.append_buffer(nulls.inner()),
                    None => valid.append_n(array.len(), true),
                }
            }
            valid.finish()
        });
        Self { arrays, rows, nulls, valid }
    }

    /// Replaces `out` with the values that are not null.
    pub fn values<'a, V>(&'a self, gather: Gather<'a, V>, out: &mut Vec<V>) -> Option<()> {
        out.clear();
        self.arrays.iter().try_for_each(|array| gather(array, out))
    }

    /// The row of the value that comes `values` after the row `start`, or else the end.
    pub fn skip(&self, start: usize, values: usize) -> usize {
        let rest = self.rows - start;
        let rows = self
            .valid
            .as_ref()
            .map_or(Some(values), |valid| valid.slice(start, rest).set_indices().nth(values));
        start + rows.unwrap_or(rest)
    }

    /// Which of some rows have a value, as a page of an optional column starts.
    pub fn put_levels(&self, rows: Range<usize>, body: &mut Vec<u8>) {
        let mut levels = Vec::new();
        match &self.valid {
            Some(valid) => {
                let valid = valid.slice(rows.start, rows.len());
                hybrid::encode(&valid.iter().map(u32::from).collect::<Vec<_>>(), 1, &mut levels);
            }
            None => hybrid::put_run(1, rows.len(), 1, &mut levels),
        }
        body.extend_from_slice(&(levels.len() as u32).to_le_bytes());
        body.append(&mut levels);
    }
}
