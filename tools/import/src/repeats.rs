//! Finds the rows that `--keep` leaves out, in bounded memory.
//!
//! Keys are spread by their hash over buckets, which spill to temporary files. All rows of one key meet in one
//! bucket, in the order of the input, and a bucket with too many keys for the memory is spread again.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use arrow_array::RecordBatch;
use roaring::RoaringTreemap;
use tempfile::SpooledTempFile;

use crate::error::{Error, Result};
use crate::export::Cells;
use crate::options::{Keep, Options};

const BUCKETS: usize = 32;
/// What a key costs in a hash map beside its bytes.
const ENTRY_BYTES: usize = 80;

/// The numbers, from 0, of the rows of `batches` that lose to another with the same values in the columns `key`.
pub(crate) fn find(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    key: &[String],
    keep: Keep,
    options: &Options,
    memory: usize,
) -> Result<RoaringTreemap> {
    let mut buckets = Buckets::new(memory / 2);
    let mut rows_before = 0;
    for batch in batches {
        let batch = batch?;
        spread_keys(&batch, key, rows_before, &mut buckets)?;
        rows_before += batch.num_rows() as u64;
    }
    let mut finder = Finder { keep, options, memory: memory / 2, losers: RoaringTreemap::new() };
    finder.settle_all(buckets)?;
    Ok(finder.losers)
}

/// A key is the text of its values, which is the same however a file has typed them.
fn spread_keys(batch: &RecordBatch, key: &[String], rows_before: u64, buckets: &mut Buckets) -> Result<()> {
    let cells = |name: &String| {
        let (index, field) = batch.schema_ref().fields().find(name)?;
        Some(Cells::new(field, batch.column(index)).map_err(bergy::Error::from))
    };
    let mut columns = key.iter().map(|name| cells(name).transpose()).collect::<Result<Vec<_>, _>>()?;
    let mut bytes = Vec::new();
    for row in 0..batch.num_rows() {
        bytes.clear();
        for column in &mut columns {
            let start = bytes.len();
            match column.as_mut().filter(|cells| !cells.is_null(row)) {
                Some(cells) => {
                    cells.text(row, &mut bytes).map_err(|error| Error::input(error.to_string()))?;
                    if cells.data_type.is_floating() && &bytes[start..] == b"-0.0" {
                        bytes.remove(start);
                    }
                    // UTF-8 has neither of these bytes.
                    bytes.push(0xFF);
                }
                None => bytes.push(0xFE),
            }
        }
        buckets.push(&bytes, rows_before + row as u64).map_err(Error::temporary)?;
    }
    Ok(())
}

/// Each holds records of a row's number, its key's length, and the key.
struct Buckets {
    files: Vec<BufWriter<SpooledTempFile>>,
    hasher: RandomState,
}

impl Buckets {
    fn new(memory: usize) -> Self {
        let files = (0..BUCKETS).map(|_| BufWriter::new(SpooledTempFile::new(memory / BUCKETS))).collect();
        Self { files, hasher: RandomState::new() }
    }

    fn push(&mut self, key: &[u8], row: u64) -> io::Result<()> {
        let file = &mut self.files[self.hasher.hash_one(key) as usize % BUCKETS];
        file.write_all(&row.to_le_bytes())?;
        file.write_all(&(key.len() as u64).to_le_bytes())?;
        file.write_all(key)
    }
}

/// Calls `visit` with each key and row from the start, while it returns true. Tells whether it reached the end.
fn each_record(
    bucket: &mut SpooledTempFile,
    mut visit: impl FnMut(&[u8], u64) -> io::Result<bool>,
) -> io::Result<bool> {
    bucket.rewind()?;
    let mut reader = BufReader::new(bucket);
    let mut numbers = [[0; 8]; 2];
    let mut key = Vec::new();
    while !reader.fill_buf()?.is_empty() {
        reader.read_exact(numbers.as_flattened_mut())?;
        let [row, length] = numbers.map(u64::from_le_bytes);
        key.resize(length as usize, 0);
        reader.read_exact(&mut key)?;
        if !visit(&key, row)? {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Finder<'a> {
    keep: Keep,
    options: &'a Options,
    memory: usize,
    losers: RoaringTreemap,
}

impl Finder<'_> {
    fn settle_all(&mut self, buckets: Buckets) -> Result<()> {
        for file in buckets.files {
            self.options.check_cancel()?;
            let mut bucket = file.into_inner().map_err(|error| Error::temporary(error.into_error()))?;
            if !self.settle(&mut bucket).map_err(Error::temporary)? {
                let mut smaller = Buckets::new(0);
                each_record(&mut bucket, |key, row| smaller.push(key, row).map(|()| true))
                    .map_err(Error::temporary)?;
                drop(bucket);
                self.settle_all(smaller)?;
            }
        }
        Ok(())
    }

    /// False if the bucket's keys do not fit in memory. The losers found until then lose in any case.
    fn settle(&mut self, bucket: &mut SpooledTempFile) -> io::Result<bool> {
        let mut winners: HashMap<Box<[u8]>, u64> = HashMap::new();
        let mut used = 0;
        each_record(bucket, |key, row| {
            if let Some(winner) = winners.get_mut(key) {
                self.losers.insert(if self.keep == Keep::Last {
                    std::mem::replace(winner, row)
                } else {
                    row
                });
            } else {
                winners.insert(key.into(), row);
                used += key.len() + ENTRY_BYTES;
            }
            // One key cannot be spread, however long it is.
            Ok(used <= self.memory || winners.len() == 1)
        })
    }
}
