//! What redb sees as its file.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::header::{open_flags, seal_flags};
use super::pages::{Checker, PAGE};
use crate::disk::note_sync_site;

type Outcome<T> = Result<T, BackendError>;

/// How far a commit came. It cannot take effect before a header write has been followed by a sync.
#[derive(Debug, Default)]
pub(super) struct CommitProgress {
    header_written: AtomicBool,
    synced: AtomicBool,
}

impl CommitProgress {
    pub fn reset(&self) {
        self.header_written.store(false, SeqCst);
        self.synced.store(false, SeqCst);
    }

    pub fn may_have_committed(&self) -> bool {
        self.synced.load(SeqCst)
    }
}

/// The catalog file, which gives redb no damaged page.
#[derive(Debug)]
pub(super) struct Backend {
    file: Box<dyn StorageBackend>,
    pub exposure: Arc<CommitProgress>,
    checker: Checker,
}

impl Backend {
    pub fn new(file: Box<dyn StorageBackend>) -> Self {
        Self { file, exposure: Arc::default(), checker: Checker::default() }
    }
}

macro_rules! forward_locks {
    ($($name:ident -> $ty:ty),*) => {$(
        fn $name(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<$ty> {
            self.file.$name(start, end)
        }
    )*};
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.file.read(offset, out)?;
        match offset {
            0 => open_flags(out).map(|()| self.checker.start(out)),
            _ => self.checker.check(offset, out),
        }
        .map_err(BackendError::Io)
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.file.set_len(len)
    }

    fn sync_data(&self) -> Outcome<()> {
        self.exposure.synced.fetch_or(self.exposure.header_written.load(SeqCst), SeqCst);
        note_sync_site();
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        if offset > 0 {
            self.checker.forget(offset, data.len());
            return self.file.write(offset, data);
        }
        self.exposure.header_written.store(true, SeqCst);
        let mut header = data.to_vec();
        seal_flags(&mut header);
        self.file.write(0, &header)
    }

    fn close(&self) -> Outcome<()> {
        self.file.close()
    }

    forward_locks! {
        try_lock_range -> bool, try_lock_shared_range -> bool, query_lock_range -> bool,
        lock_range -> (), lock_shared_range -> (), unlock_range -> ()
    }
}

/// A file that cannot be written, with redb's recovery kept in memory on top of it.
#[derive(Debug)]
pub(super) struct Overlay {
    file: Box<dyn StorageBackend>,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the file still shows through.
    file_len: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub fn new(file: Box<dyn StorageBackend>, len: u64) -> Self {
        Self { file, changes: Mutex::new(Changes { len, file_len: len, pages: BTreeMap::new() }) }
    }

    fn page(&self, changes: &Changes, number: u64) -> Outcome<Vec<u8>> {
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
fn pages(offset: u64, len: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let end = offset + len as u64;
    (offset / PAGE..end.div_ceil(PAGE)).map(move |number| {
        let (from, to) = (offset.max(number * PAGE), end.min((number + 1) * PAGE));
        (number, (from % PAGE) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

impl StorageBackend for Overlay {
    fn len(&self) -> Outcome<u64> {
        Ok(self.changes.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        let changes = self.changes.lock();
        if offset.saturating_add(out.len() as u64) > changes.len {
            return Err(BackendError::Io(std::io::ErrorKind::UnexpectedEof.into()));
        }
        for (number, start, span) in pages(offset, out.len()) {
            out[span.clone()].copy_from_slice(&self.page(&changes, number)?[start..start + span.len()]);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        let mut changes = self.changes.lock();
        changes.pages.retain(|number, _| number * PAGE < len);
        (changes.len, changes.file_len) = (len, changes.file_len.min(len));
        Ok(())
    }

    fn sync_data(&self) -> Outcome<()> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        let mut changes = self.changes.lock();
        for (number, start, span) in pages(offset, data.len()) {
            let mut page = self.page(&changes, number)?;
            page[start..start + span.len()].copy_from_slice(&data[span]);
            changes.pages.insert(number, page);
        }
        changes.len = changes.len.max(offset + data.len() as u64);
        Ok(())
    }
}
