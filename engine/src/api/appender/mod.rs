//! The appender: rows gather in a `buffer`, whose contents become a `group`, which one thread commits. `queue` is what
//! that thread and the callers share.

mod buffer;
mod group;
mod queue;
mod writer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use bergy_format::Version;
use serde::Serialize;

use super::table::Scope;
use crate::piece::batch_bytes;
use crate::rows::Item;
use crate::schema::TableSchema;
use crate::write::Intake;
use crate::{Error, ErrorKind, Input, Result, Table};
use buffer::Buffer;
pub(crate) use queue::Queue;
use queue::{Limits, WhenFull};

/// When an [`Appender`] commits.
#[derive(Clone, Copy, Debug)]
pub struct AppenderOptions {
    max_delay: Duration,
    max_rows: Option<usize>,
}

impl Default for AppenderOptions {
    fn default() -> Self {
        Self { max_delay: Duration::from_secs(1), max_rows: None }
    }
}

impl AppenderOptions {
    /// A delay of one second, and any number of rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// A commit begins when its oldest row has waited this long.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }

    /// A commit begins sooner once it has so many rows. A batch is never split between commits.
    pub fn max_rows(self, rows: usize) -> Self {
        Self { max_rows: Some(rows), ..self }
    }
}

/// Takes rows one at a time from any number of threads, and commits them in order on a thread of its own.
///
/// A row is durable once a later [`flush`](Self::flush) or [`close`](Self::close) has succeeded, or once
/// [`pending_rows`](Self::pending_rows) does not count it. Unless a commit fails, that is at most the delay after its
/// push, plus the time of the commit under way and of its own.
///
/// - A commit also begins when the rows take 16 MiB, a sixteenth of the memory limit, or 1/32 of the size cap.
///   A push waits while that much lies behind a commit that is under way.
/// - A commit that fails keeps its rows, and is tried again each second. The next call returns its error, unless it
///   has gone through by then. It is never written twice.
/// - A row that only the commit can refuse, as for a key that is taken, is left out while the others are written. The
///   next call returns that error, and [`refused`](Self::refused) has the rows.
/// - A push that returns an error has taken nothing.
///
/// Dropping it, or closing the store, commits what it holds. In a forked child it takes no rows and writes nothing.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Reading { sensor: String, value: f64 }
/// # let dir = tempfile::tempdir()?;
/// # let readings = bergy::Store::open(dir.path())?.create_table(bergy::TableDef::of::<Reading>("readings")?)?;
/// let out = readings.appender()?;
/// out.push(&Reading { sensor: "s1".into(), value: 20.5 })?;
/// out.close()?;
/// assert_eq!(readings.count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Appender {
    table: Table,
    queue: Arc<Queue>,
}

impl Table {
    /// An appender that commits each second.
    pub fn appender(&self) -> Result<Appender> {
        self.appender_with(AppenderOptions::new())
    }

    /// An appender. Its commits carry the handle's message.
    pub fn appender_with(&self, options: AppenderOptions) -> Result<Appender> {
        if !matches!(self.scope, Scope::Newest) {
            return Err(Error::invalid("an appender makes commits of its own. Get the table from the store"));
        }
        if self.call().commit_key.is_some() {
            return Err(Error::invalid("an appender makes many commits, so it takes no commit key"));
        }
        if options.max_rows == Some(0) {
            return Err(Error::invalid("an appender's most rows for a commit must be at least 1"));
        }
        self.call().check_labels()?;
        let instance = self.store.instance()?;
        instance.committer.check_writable()?;
        let limits = Limits {
            delay: options.max_delay,
            rows: options.max_rows.unwrap_or(usize::MAX),
            bytes: instance.committer.files.budget.chunk_bytes(),
            room: instance.committer.files.meter.room.clone(),
        };
        let queue = Queue::new(Buffer::new(&self.reading(None)?.schema), limits);
        writer::start(&queue, instance, self)?;
        instance.add_appender(&queue);
        let appender = Appender { table: self.clone(), queue };
        // A close that began before it was added would not stop it.
        self.store.instance().map(|_| appender)
    }
}

impl Appender {
    /// Takes a struct or a map, whose fields match columns by name. One that does not fit them is refused here.
    pub fn push<T: Serialize + ?Sized>(&self, row: &T) -> Result<()> {
        self.push_row(row, WhenFull::Wait(self.table.call())).map(drop)
    }

    /// Like [`Self::push`], but where that would wait, it takes nothing and returns false.
    pub fn try_push<T: Serialize + ?Sized>(&self, row: &T) -> Result<bool> {
        self.push_row(row, WhenFull::Decline)
    }

    fn push_row<T: Serialize + ?Sized>(&self, row: &T, when_full: WhenFull<'_>) -> Result<bool> {
        // Outside the lock, where threads do it side by side.
        let row = &Item::of(row)?;
        self.queue.add(when_full, |buffer| {
            buffer.push(row).or_else(|refusal| {
                // The row may fit the columns that the table has been given since.
                match buffer.follow(&self.table.reading(None)?.schema)? {
                    true => buffer.push(row),
                    false => Err(refusal),
                }
            })
        })
    }

    /// Takes all of these rows, or none. They may fill a quarter of the memory limit.
    pub fn push_batch<'a>(&self, rows: impl Into<Input<'a>>) -> Result<()> {
        self.queue.check_process()?;
        let schema = self.table.reading(None)?.schema;
        let batches = self.conform(&schema, rows.into())?;
        let add = |buffer: &mut Buffer| buffer.push_batches(&schema, batches);
        self.queue.add(WhenFull::Wait(self.table.call()), add).map(drop)
    }

    fn conform(&self, schema: &Arc<TableSchema>, input: Input<'_>) -> Result<Vec<RecordBatch>> {
        let most_bytes = self.table.store.memory_limit() / 4;
        let mut intake = Intake::new(schema, self.table.call(), false);
        let mut batches = Vec::new();
        let mut bytes = 0;
        for batch in input.0 {
            intake.take(&batch?, |rows, _| {
                bytes += batch_bytes(&rows);
                batches.push(rows);
                match bytes <= most_bytes {
                    true => Ok(()),
                    false => Err(Error::invalid(format!(
                        "one push takes at most {most_bytes} bytes, a quarter of the memory limit. Push fewer rows \
                         at once, or append them to the table"
                    ))),
                }
            })?;
        }
        Ok(batches)
    }

    /// Commits every row pushed so far, and returns a version that has them all.
    pub fn flush(&self) -> Result<Version> {
        self.queue.flush(self.table.call())?;
        self.table.store.version()
    }

    /// How many of the rows pushed are not yet durable. They are the newest.
    pub fn pending_rows(&self) -> u64 {
        self.queue.pending_rows()
    }

    /// The rows that were left out, as the last error of that kind reported.
    pub fn refused(&self) -> Vec<RecordBatch> {
        self.queue.refused()
    }

    /// Flushes, and takes no more rows. If the commit fails, the rows are kept, and it can be called again.
    pub fn close(&self) -> Result<()> {
        self.queue.close(self.table.call())
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        if let Err(error) = self.queue.finish() {
            tracing::error!(table = self.table.name(), %error, "an appender was dropped with rows that it could not write");
        }
    }
}

impl fmt::Debug for Appender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Appender").field("table", &self.table.name()).finish_non_exhaustive()
    }
}

/// Whether a write's error is the fault of its rows, so that trying again cannot help.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Constraint | ErrorKind::InvalidInput)
}
