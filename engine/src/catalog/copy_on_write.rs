//! A file whose changes stay in memory, so that redb can repair one that must not be written.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pages::PAGE;
use crate::disk::{RawFile, Sharing, Status};

#[derive(Debug)]
pub(super) struct CopyOnWrite {
    file: Arc<dyn RawFile>,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the file still shows through.
    file_len: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl CopyOnWrite {
    pub fn new(file: Arc<dyn RawFile>, len: u64) -> Self {
        Self { file, changes: Mutex::new(Changes { len, file_len: len, pages: BTreeMap::new() }) }
    }

    fn page(&self, changes: &Changes, number: u64) -> io::Result<Vec<u8>> {
        if let Some(page) = changes.pages.get(&number) {
            return Ok(page.clone());
        }
        let mut page = vec![0; PAGE as usize];
        let stored = changes.file_len.saturating_sub(number * PAGE).min(PAGE) as usize;
        if stored > 0 {
            self.file.read(number * PAGE, &mut page[..stored])?;
        }
        Ok(page)
    }
}

/// Splits a span into page numbers, each with its start within the page and its range within the span.
fn pages(offset: u64, len: usize) -> impl Iterator<Item = (u64, usize, Range<usize>)> {
    let end = offset + len as u64;
    (offset / PAGE..end.div_ceil(PAGE)).map(move |number| {
        let from = offset.max(number * PAGE);
        let to = end.min((number + 1) * PAGE);
        (number, (from % PAGE) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

/// Nobody else sees it, so every lock is free.
impl RawFile for CopyOnWrite {
    fn status(&self) -> io::Result<Status> {
        Ok(Status { id: (0, 0), len: self.changes.lock().len, links: 0 })
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let changes = self.changes.lock();
        if offset.saturating_add(out.len() as u64) > changes.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for (number, start, span) in pages(offset, out.len()) {
            out[span.clone()].copy_from_slice(&self.page(&changes, number)?[start..start + span.len()]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut changes = self.changes.lock();
        for (number, start, span) in pages(offset, data.len()) {
            let mut page = self.page(&changes, number)?;
            page[start..start + span.len()].copy_from_slice(&data[span]);
            changes.pages.insert(number, page);
        }
        changes.len = changes.len.max(offset + data.len() as u64);
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut changes = self.changes.lock();
        changes.pages.retain(|number, _| number * PAGE < len);
        changes.len = len;
        changes.file_len = changes.file_len.min(len);
        Ok(())
    }

    fn sync_data(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, _: Range<u64>, _: Sharing) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn unlock_all(&self) -> io::Result<()> {
        Ok(())
    }

    fn is_locked(&self, _: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }
}
