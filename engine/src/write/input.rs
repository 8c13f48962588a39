//! Rows as a caller gives them.

use std::error::Error as StdError;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;
use bergy_format::limits;

use crate::call::CallContext;
use crate::piece::batch_bytes;
use crate::schema::{TableSchema, conform_batch, conform_keeping_views, views_are_dense};
use crate::{Batches, Error, Result};

/// The rows of a write: a batch, a vector of batches, an Arrow reader, a scan, or a [stream](Self::stream).
///
/// Columns match by name, in any order or letter case. A missing one takes its default, or null. Another Arrow
/// type is converted if no value changes.
pub struct Input<'a>(pub(crate) Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>, Option<SchemaRef>);

impl<'a> Input<'a> {
    /// Batches that are read once, on the calling thread. An error ends the write, and nothing is committed.
    pub fn stream<E: Into<Box<dyn StdError + Send + Sync>>>(
        batches: impl IntoIterator<Item = std::result::Result<RecordBatch, E>> + 'a,
    ) -> Self {
        Self(Box::new(batches.into_iter().map(|batch| batch.map_err(Error::external))), None)
    }

    /// The columns that it declares, or else those of its first batch, if it has one.
    pub(crate) fn schema(&mut self) -> Result<Option<SchemaRef>> {
        if self.1.is_none()
            && let Some(first) = self.0.next().transpose()?
        {
            self.1 = Some(first.schema());
            let rest = std::mem::replace(&mut self.0, Box::new(std::iter::empty()));
            self.0 = Box::new(std::iter::once(Ok(first)).chain(rest));
        }
        Ok(self.1.clone())
    }
}

impl From<Vec<RecordBatch>> for Input<'_> {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self(Box::new(batches.into_iter().map(Ok)), None)
    }
}

impl From<RecordBatch> for Input<'_> {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<&RecordBatch> for Input<'_> {
    fn from(batch: &RecordBatch) -> Self {
        batch.clone().into()
    }
}

impl From<Batches> for Input<'_> {
    fn from(batches: Batches) -> Self {
        let schema = batches.schema();
        Self(Box::new(batches), Some(schema))
    }
}

impl<'a> From<Box<dyn RecordBatchReader + Send + 'a>> for Input<'a> {
    fn from(reader: Box<dyn RecordBatchReader + Send + 'a>) -> Self {
        let schema = reader.schema();
        Self(Self::stream(reader).0, Some(schema))
    }
}

/// A conversion makes no more than this many rows at once, and about this many bytes.
const SLICE_ROWS: usize = 8192;
const SLICE_BYTES: usize = 4 << 20;
/// A batch of more rows than this has its first row converted alone, to learn how large the results are.
const UNSAMPLED_ROWS: usize = 32;

/// How many rows to convert at once, if `rows` of them came to `bytes`. A result can be far larger than its input,
/// through a long default or constant.
fn rows_per_slice(rows: usize, bytes: usize) -> usize {
    (SLICE_BYTES / bytes.div_ceil(rows.max(1)).max(1)).clamp(1, SLICE_ROWS)
}

/// Converts `batch` slice by slice, and gives each result to `sink` with the number of its first row.
///
/// A slice that fails is halved until it passes or is one row, which `blame` then names. A row that comes out over
/// the size limit fails too.
pub(crate) fn row_by_row(
    batch: &RecordBatch,
    convert: impl Fn(&RecordBatch) -> Result<RecordBatch>,
    blame: impl Fn(Error, usize) -> Error,
    mut sink: impl FnMut(RecordBatch, usize) -> Result<()>,
) -> Result<()> {
    let measured = |slice: &RecordBatch| {
        let converted = convert(slice)?;
        match batch_bytes(&converted) {
            bytes if bytes <= limits::ROW_BYTES => Ok((converted, bytes)),
            bytes => Err(Error::invalid(format!("the row has {bytes} bytes. The limit is 64 MiB"))),
        }
    };
    let sample = (batch.num_rows() > UNSAMPLED_ROWS).then(|| measured(&batch.slice(0, 1)).ok()).flatten();
    let mut step = sample.map_or(UNSAMPLED_ROWS, |(_, bytes)| rows_per_slice(1, bytes));
    let mut start = 0;
    loop {
        let rows = step.min(batch.num_rows() - start);
        let slice = if rows == batch.num_rows() { batch.clone() } else { batch.slice(start, rows) };
        // Rows further on in a dictionary or in views may be much longer than those before.
        if rows > 1 && batch_bytes(&slice) > 2 * SLICE_BYTES {
            step = rows / 2;
            continue;
        }
        match measured(&slice) {
            Ok((converted, bytes)) => {
                sink(converted, start)?;
                start += rows;
                if start == batch.num_rows() {
                    return Ok(());
                }
                step = rows_per_slice(rows, bytes);
            }
            Err(error) => {
                // What fails with no rows at all is not the fault of a row.
                convert(&batch.slice(0, 0))?;
                if rows <= 1 {
                    return Err(blame(error, start));
                }
                step = rows / 2;
            }
        }
    }
}

/// Fits an input's batches to a table, and counts their rows for messages.
pub(crate) struct Intake<'a> {
    schema: &'a TableSchema,
    call: &'a CallContext,
    rows: usize,
    /// The rows go to a stager, and nowhere else.
    only_staged: bool,
}

impl<'a> Intake<'a> {
    pub fn new(schema: &'a TableSchema, call: &'a CallContext, only_staged: bool) -> Self {
        Self { schema: schema.input(), call, rows: 0, only_staged }
    }

    /// `sink` also gets the number of each batch's first row, from 1.
    pub fn take(
        &mut self,
        batch: &RecordBatch,
        mut sink: impl FnMut(RecordBatch, usize) -> Result<()>,
    ) -> Result<()> {
        let first = self.rows + 1;
        self.rows += batch.num_rows();
        let conform =
            if self.only_staged && views_are_dense(batch) { conform_keeping_views } else { conform_batch };
        row_by_row(
            batch,
            |slice| conform(slice, self.schema),
            |error, row| error.at_row(first + row),
            |slice, start| self.call.check_cancelled().and_then(|()| sink(slice, first + start)),
        )
    }
}
