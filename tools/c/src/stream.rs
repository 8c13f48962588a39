//! A scan's rows on their way out: as lines of JSON, or as an Arrow stream.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use bergy::{Batches, Error, Result};
use bergy_binding::catch_panic;
use bergy_import::{Output, Writer};

use crate::error::{Failure, call};
use crate::pointers::{output, required};

/// Rows are turned into text this many at a time.
const TEXT_ROWS: usize = 256;

/// A scan in progress, for one thread at a time. It keeps its version from being vacuumed.
pub struct Reader {
    batches: Batches,
    /// Rows that have been read, and are not yet in `lines`.
    waiting: RecordBatch,
    lines: std::vec::IntoIter<Vec<u8>>,
    /// The row that the caller holds, with its zero byte.
    current: Vec<u8>,
    /// Repeated, so that a scan that failed never looks complete.
    failure: Option<Error>,
}

impl Reader {
    pub(crate) fn new(batches: Batches) -> Self {
        let waiting = RecordBatch::new_empty(batches.schema());
        Self { batches, waiting, lines: Vec::new().into_iter(), current: Vec::new(), failure: None }
    }

    pub(crate) fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        while self.lines.len() == 0 {
            if self.waiting.num_rows() == 0 {
                let Some(batch) = self.batches.next() else { return Ok(None) };
                self.waiting = batch?;
            }
            let count = self.waiting.num_rows().min(TEXT_ROWS);
            self.lines = json_lines(&self.waiting.slice(0, count)).map_err(Error::external)?.into_iter();
            self.waiting = self.waiting.slice(count, self.waiting.num_rows() - count);
        }
        Ok(self.lines.next())
    }
}

/// The same text as the command's `--format jsonl`.
fn json_lines(batch: &RecordBatch) -> std::io::Result<Vec<Vec<u8>>> {
    let mut writer = Writer::new(Vec::new(), batch.schema(), Output::JsonLines)?;
    writer.write(batch)?;
    Ok(writer.finish()?.split(|byte| *byte == b'\n').take(batch.num_rows()).map(<[u8]>::to_vec).collect())
}

/// Gives the next row as a JSON object, or NULL at the end. The text is the reader's, and lasts until its next call.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_reader_next(
    reader: Option<&mut Reader>,
    row: Option<&mut MaybeUninit<*const c_char>>,
) -> Option<Box<Failure>> {
    call(|| {
        let row = output(row, "row")?;
        let reader = required(reader, "reader")?;
        reader.failure.clone().map_or(Ok(()), Err)?;
        let line = reader.next_line().inspect_err(|error| reader.failure = Some(error.clone()))?;
        *row = line.map_or(ptr::null(), |line| {
            reader.current = line;
            reader.current.push(0);
            reader.current.as_ptr().cast()
        });
        Ok(())
    })
}

/// Ends a scan, at any point. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_reader_free(reader: Option<Box<Reader>>) {
    drop_quietly(reader);
}

/// For callers that have no way to hear of a failure.
fn drop_quietly<T>(value: T) {
    let _ = catch_panic(|| {
        drop(value);
        Ok(())
    });
}

pub fn arrow_stream(batches: Batches) -> FFI_ArrowArrayStream {
    let schema = batches.schema();
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(Guarded(Some(batches)), schema)))
}

/// C calls a stream's functions directly, so they need a barrier against panics of their own.
struct Guarded(Option<Batches>);

impl Iterator for Guarded {
    type Item = std::result::Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let failed = |error: Error| ArrowError::ExternalError(error.into());
        catch_panic(|| self.0.as_mut().and_then(Iterator::next).transpose()).map_err(failed).transpose()
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}
