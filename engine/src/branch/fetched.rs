//! Rows that have been read, to be given out in any order.

use std::collections::HashMap;

use arrow_array::{Array, ArrayRef};
use arrow_select::interleave::interleave;
use bergy_format::EntryId;

use super::groups::Row;
use crate::read::Chunk;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Fetched {
    chunks: Vec<Vec<ArrayRef>>,
    /// From a row's side, piece and position, to its chunk and its offset there.
    places: HashMap<(usize, EntryId, u32), (usize, usize)>,
    /// About how much memory it holds.
    pub bytes: usize,
}

impl Fetched {
    /// `arrays` are the columns to keep of the chunk's rows.
    pub fn add(&mut self, side: usize, chunk: &Chunk, arrays: &[ArrayRef]) {
        const BYTES_PER_PLACE: usize = 80;
        for (offset, position) in chunk.positions().enumerate() {
            self.places.insert((side, chunk.piece.id, position), (self.chunks.len(), offset));
        }
        self.bytes += BYTES_PER_PLACE * chunk.rows;
        self.bytes += arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        self.chunks.push(arrays.to_vec());
    }

    /// The columns of these rows, of which there is at least one.
    pub fn take<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Result<Vec<ArrayRef>> {
        let place = |row: &Row| self.places.get(&(row.side, row.piece, row.position)).copied();
        let order: Option<Vec<_>> = rows.map(place).collect();
        let order = order.ok_or_else(|| Error::internal("a row could not be read a second time"))?;
        let column = |at: usize| {
            let arrays: Vec<&dyn Array> = self.chunks.iter().map(|arrays| arrays[at].as_ref()).collect();
            Ok(interleave(&arrays, &order)?)
        };
        (0..self.chunks.first().map_or(0, Vec::len)).map(column).collect()
    }
}
