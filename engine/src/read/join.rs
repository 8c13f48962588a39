//! Pairing the rows of an input with the stored rows that have their keys.
//!
//! The join reads only key columns. It gives each stored row as a [place](Places), from which the caller reads just the
//! columns and the rows that it turns out to need.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, new_empty_array};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use arrow_select::interleave::interleave_record_batch;
use bergy_format::{Cell, Column, EntryId, Field};
use foldhash::HashMap;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{Candidate, Chunk, Chunks, Part, Parts, ScanLimits, plan};
use crate::call::CallContext;
use crate::expr::{KeySet, Predicate};
use crate::piece::{Files, Form, Piece, batch_bytes};
use crate::{Error, Result};

/// Numbers stored rows. A place has the number of a piece in its high half and a position in its low half, so places
/// in rising order are read in one pass.
pub(crate) struct Places {
    files: Arc<Files>,
    pieces: Vec<Arc<Piece>>,
    numbers: HashMap<EntryId, i64>,
}

fn piece_number(place: i64) -> usize {
    (place >> 32) as usize
}

impl Places {
    fn of(&mut self, chunk: &Chunk) -> Vec<i64> {
        let number = *self.numbers.entry(chunk.piece.id).or_insert_with(|| {
            self.pieces.push(chunk.piece.clone());
            self.pieces.len() as i64 - 1
        });
        chunk.positions().map(|position| number << 32 | i64::from(position)).collect()
    }

    pub fn parts(&self, places: &RoaringTreemap) -> Parts {
        let part = |(number, positions): (u32, &RoaringBitmap)| {
            Part::only(&self.pieces[number as usize], positions.clone())
        };
        places.bitmaps().map(part).collect()
    }

    /// How many of the leading places can be read whole within a chunk's memory. It is at least one.
    pub fn fitting(&self, places: &[i64]) -> usize {
        let mut bytes = 0;
        let fits = |place: &&i64| {
            let info = &self.pieces[piece_number(**place)].info;
            bytes += info.raw_bytes / u64::from(info.rows.max(1));
            bytes <= self.files.budget.chunk_bytes() as u64
        };
        places.iter().take_while(fits).count().max(1)
    }

    /// One array for each of `fields`. The places must rise.
    pub fn read(&self, places: &[i64], fields: &[Field], form: Form) -> Result<Vec<ArrayRef>> {
        if places.is_empty() || fields.is_empty() {
            return Ok(fields
                .iter()
                .map(|field| new_empty_array(&form.data_type(&field.ty.data_type())))
                .collect());
        }
        let candidate = |places: &[i64]| {
            let positions = places.iter().map(|place| *place as u32).collect();
            Candidate { part: Part::only(&self.pieces[piece_number(places[0])], positions), certain: true }
        };
        let candidates =
            places.chunk_by(|a, b| piece_number(*a) == piece_number(*b)).map(candidate).collect();
        let limits = ScanLimits::full(&self.files);
        let chunks = Chunks::new(&self.files, candidates, Predicate::everything(), fields.to_vec(), limits);
        let chunks = chunks.in_form(form).collect::<Result<Vec<_>>>()?;
        let column = |at: usize| concat(&chunks.iter().map(|chunk| &*chunk.arrays[at]).collect::<Vec<_>>());
        (0..fields.len()).map(|at| Ok(column(at)?)).collect()
    }
}

/// An input's keys must be distinct, and none may be null.
pub(crate) struct KeyJoin<'a> {
    call: &'a CallContext,
    /// As the table has them.
    key: &'a [Field],
    /// Where the input has those columns.
    key_positions: &'a [usize],
    targets: &'a [Parts],
    pub places: Places,
    /// The input's rows that have a partner, numbered from 0.
    pub matched_rows: RoaringTreemap,
    /// The places of the stored rows that have one.
    pub matched_places: RoaringTreemap,
}

/// As many of the input's rows as are joined at once.
#[derive(Default)]
struct Block {
    batches: Vec<RecordBatch>,
    /// The number of each batch's first row in the input.
    first_rows: Vec<u64>,
    /// With what its keys take in a hash table and in a filter.
    bytes: usize,
}

fn columns(arrays: &[ArrayRef]) -> Result<Vec<Column<'_>>> {
    arrays.iter().map(|array| Ok(Column::of(array)?)).collect()
}

fn key_bytes(columns: &[Column<'_>], row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    columns.iter().filter_map(|column| column.get(row)).for_each(|cell| cell.write_key(&mut bytes));
    bytes
}

impl<'a> KeyJoin<'a> {
    pub fn new(
        files: &Arc<Files>,
        call: &'a CallContext,
        key: &'a [Field],
        key_positions: &'a [usize],
        targets: &'a [Parts],
    ) -> Self {
        Self {
            call,
            key,
            key_positions,
            targets,
            places: Places { files: files.clone(), pieces: Vec::new(), numbers: HashMap::default() },
            matched_rows: RoaringTreemap::new(),
            matched_places: RoaringTreemap::new(),
        }
    }

    /// Gives `sink` a row for each pair, in no order: the input's columns and then the place, as `schema` has them.
    pub fn run(
        &mut self,
        input: impl Iterator<Item = Result<RecordBatch>>,
        schema: &SchemaRef,
        mut sink: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        const BYTES_PER_KEY_VALUE: usize = 128;
        const COPIES_OF_A_KEY: usize = 3;
        let mut block = Block::default();
        let mut rows = 0;
        for batch in input {
            let batch = batch?;
            block.bytes += batch_bytes(&batch)
                + COPIES_OF_A_KEY * batch_bytes(&batch.project(self.key_positions)?)
                + BYTES_PER_KEY_VALUE * self.key.len() * batch.num_rows();
            block.first_rows.push(rows);
            rows += batch.num_rows() as u64;
            block.batches.push(batch);
            if block.bytes > self.places.files.budget.memory_limit / 4 {
                self.join(&std::mem::take(&mut block), schema, &mut sink)?;
            }
        }
        self.join(&block, schema, &mut sink)
    }

    fn join(
        &mut self,
        block: &Block,
        schema: &SchemaRef,
        sink: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut by_key = HashMap::default();
        let mut values = Vec::new();
        for (number, batch) in block.batches.iter().enumerate() {
            let keys = batch.project(self.key_positions)?;
            let keys = columns(keys.columns())?;
            for row in 0..batch.num_rows() {
                by_key.insert(key_bytes(&keys, row), (number, row));
                values.extend(keys.iter().filter_map(|column| column.get(row)).map(Cell::to_datum));
            }
        }
        if by_key.is_empty() {
            return Ok(());
        }
        let files = self.places.files.clone();
        let batches: Vec<_> = block.batches.iter().collect();
        // One row of the input may have any number of partners.
        let most_pairs = (files.budget.chunk_bytes() / block.bytes.div_ceil(by_key.len())).max(1);
        let filter = Predicate::keys(self.key, KeySet::new(self.key.len(), values));
        let candidates = plan(self.targets, &filter);
        for chunk in Chunks::new(&files, candidates, filter, self.key.to_vec(), ScanLimits::full(&files)) {
            self.call.check_cancelled()?;
            let chunk = chunk?;
            let keys = columns(&chunk.arrays)?;
            let partners: Option<Vec<_>> =
                (0..chunk.rows).map(|row| by_key.get(&key_bytes(&keys, row)).copied()).collect();
            let partners =
                partners.ok_or_else(|| Error::internal("a join found a key that it did not seek"))?;
            let places = self.places.of(&chunk);
            self.matched_places.extend(places.iter().map(|place| *place as u64));
            self.matched_rows
                .extend(partners.iter().map(|(batch, row)| block.first_rows[*batch] + *row as u64));
            for (partners, places) in partners.chunks(most_pairs).zip(places.chunks(most_pairs)) {
                let mut arrays = interleave_record_batch(&batches, partners)?.columns().to_vec();
                arrays.push(Arc::new(Int64Array::from(places.to_vec())));
                sink(RecordBatch::try_new(schema.clone(), arrays)?)?;
            }
        }
        Ok(())
    }
}
