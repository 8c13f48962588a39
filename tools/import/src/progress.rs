//! Progress over all passes, and the cancel check.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::options::Options;

impl Options {
    pub(crate) fn check_cancel(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(|cancel| cancel()) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Counts the bytes of one file in one pass. The default reports to nobody.
#[derive(Default)]
pub(crate) struct Meter {
    report: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    before: u64,
    size: u64,
    total: u64,
    done: AtomicU64,
}

impl Meter {
    /// For `size` bytes that follow `before` of `total`.
    pub fn new(options: &Options, before: u64, size: u64, total: u64) -> Self {
        Self { report: options.progress.clone(), before, size, total, done: AtomicU64::new(0) }
    }

    pub fn advance(&self, bytes: u64) {
        if let Some(report) = &self.report {
            let done = self.done.fetch_add(bytes, Relaxed).saturating_add(bytes).min(self.size);
            report((self.before + done).min(self.total), self.total);
        }
    }

    pub fn watch<R>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, meter: self }
    }
}

pub(crate) struct Metered<'a, R> {
    inner: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&bytes| self.meter.advance(bytes as u64))
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
