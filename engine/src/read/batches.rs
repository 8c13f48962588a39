use std::fmt;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use arrow_select::concat::concat_batches;

use crate::Result;
use crate::call::CallContext;
use crate::piece::held_bytes;
use crate::process::Process;
use crate::read::PinnedVersion;

/// Smaller batches are joined, since a consumer pays for each.
const SMALL_ROWS: usize = 8192;
const SMALL_BYTES: usize = 256 << 10;

type BatchStream = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A stream of rows. It keeps its version from being vacuumed until it ends or is dropped.
pub struct Batches {
    schema: SchemaRef,
    /// The rows go before the pin.
    running: Option<(BatchStream, Arc<PinnedVersion>)>,
    /// Read, and too large to join the batch before it.
    next: Option<RecordBatch>,
    rows_left: u64,
    call: CallContext,
    process: Process,
}

impl Batches {
    pub(crate) fn new(
        schema: SchemaRef,
        source: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        view: Arc<PinnedVersion>,
        call: &CallContext,
        limit: Option<u64>,
    ) -> Self {
        let (rows_left, process) = (limit.unwrap_or(u64::MAX), Process::current());
        Self {
            schema,
            running: Some((Box::new(source), view)),
            next: None,
            rows_left,
            call: call.clone(),
            process,
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The same stream, for code that takes Arrow's trait. Its errors wrap this library's.
    pub fn into_reader(self) -> Box<dyn RecordBatchReader + Send> {
        let schema = self.schema();
        Box::new(RecordBatchIterator::new(
            self.map(|batch| batch.map_err(|e| ArrowError::ExternalError(e.into()))),
            schema,
        ))
    }

    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        let Some((source, _)) = self.running.as_mut().filter(|_| self.rows_left > 0) else { return Ok(None) };
        let Some(batch) = source.next().transpose()? else { return Ok(None) };
        let rows = self.rows_left.min(batch.num_rows() as u64);
        self.rows_left -= rows;
        Ok(Some(if rows == batch.num_rows() as u64 { batch } else { batch.slice(0, rows as usize) }))
    }

    fn join(&mut self) -> Result<Option<RecordBatch>> {
        self.process.check()?;
        self.call.check_cancelled()?;
        let (mut joined, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < SMALL_ROWS && bytes < SMALL_BYTES {
            let Some(batch) = self.next.take().map_or_else(|| self.pull(), |next| Ok(Some(next)))? else {
                break;
            };
            let size = if batch.num_rows() >= SMALL_ROWS { SMALL_BYTES } else { held_bytes(&batch) };
            if rows > 0 && size >= SMALL_BYTES {
                self.next = Some(batch);
                break;
            }
            (rows, bytes) = (rows + batch.num_rows(), bytes + size);
            joined.push(batch);
        }
        if joined.len() > 1 { Ok(Some(concat_batches(&self.schema, &joined)?)) } else { Ok(joined.pop()) }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.running.as_ref()?;
        let item = self.join().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.running = None;
        }
        item
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("schema", &self.schema).finish_non_exhaustive()
    }
}
