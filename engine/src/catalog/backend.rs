//! What redb sees as its file.

use std::io;
use std::ops::{Bound, Range};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::header::{open_flags, seal_flags};
use super::pages::Checker;
use crate::Error;
use crate::call::CallContext;
use crate::disk::{RawFile, Sharing, note_sync_site};

type Outcome<T> = Result<T, BackendError>;

/// redb holds its own locks for moments, so a very short time-out should not fail for one of those.
pub(super) const LEAST_TIMEOUT: Duration = Duration::from_millis(250);

/// What the owner of a database can see of its backend, and tell it.
#[derive(Debug, Default)]
pub(super) struct BackendState {
    header_writes: AtomicU32,
    is_abandoned: AtomicBool,
}

impl BackendState {
    pub fn begin_commit(&self) {
        self.header_writes.store(0, SeqCst);
    }

    /// redb writes a commit to its header's spare slot, and only with the second write makes that slot the current one.
    pub fn may_have_committed(&self) -> bool {
        self.header_writes.load(SeqCst) >= 2
    }

    /// Makes every later lock and write fail, so that closing the database waits for nobody and changes nothing.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, SeqCst);
    }
}

/// A file that gives redb no damaged page, and no wait without an end.
#[derive(Debug)]
pub(super) struct Backend {
    file: Arc<dyn RawFile>,
    path: PathBuf,
    timeout: Duration,
    /// False for a file that is thrown away after a crash.
    syncs: bool,
    pub state: Arc<BackendState>,
    checker: Checker,
    header_hold: Mutex<HeaderHold>,
    /// A sync that is put off until the header is free. It comes before any later write.
    owes_sync: AtomicBool,
}

/// Whether redb has locked its header against readers. It syncs then too, and no reader should wait for the disk.
#[derive(Clone, Debug)]
enum HeaderHold {
    Free,
    /// Nothing has been written under this lock, so readers may come in during a sync.
    Unused(Range<u64>),
    Used,
}

fn backend_error(error: io::Error) -> BackendError {
    if error.kind() == io::ErrorKind::Unsupported {
        BackendError::Unsupported
    } else {
        BackendError::Io(error)
    }
}

fn range(start: Bound<u64>, end: Bound<u64>) -> Range<u64> {
    let start = match start {
        Bound::Included(at) => at,
        Bound::Excluded(at) => at.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match end {
        Bound::Included(at) => at.saturating_add(1),
        Bound::Excluded(at) => at,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl Backend {
    pub fn new(file: Arc<dyn RawFile>, path: PathBuf, timeout: Duration) -> Self {
        Self {
            file,
            path,
            timeout,
            syncs: true,
            state: Arc::default(),
            checker: Checker::default(),
            header_hold: HeaderHold::Free.into(),
            owes_sync: false.into(),
        }
    }

    pub fn without_syncs(self) -> Self {
        Self { syncs: false, ..self }
    }

    fn check_in_use(&self) -> Outcome<()> {
        match self.state.is_abandoned.load(SeqCst) {
            true => Err(BackendError::Io(io::Error::other("the handle was given up"))),
            false => Ok(()),
        }
    }

    fn begin_change(&self) -> Outcome<()> {
        self.check_in_use()?;
        self.settle_sync()?;
        let mut hold = self.header_hold.lock();
        if let HeaderHold::Unused(_) = *hold {
            *hold = HeaderHold::Used;
        }
        Ok(())
    }

    fn settle_sync(&self) -> Outcome<()> {
        if self.owes_sync.swap(false, SeqCst) {
            note_sync_site();
            self.file.sync_data().map_err(BackendError::Io)?;
        }
        Ok(())
    }

    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> Outcome<bool> {
        self.check_in_use()?;
        self.file.try_lock(range, sharing).map_err(backend_error)
    }

    /// The holder may be a process that was stopped, so this polls, and obeys the time-out and the caller's monitor.
    fn lock(&self, range: Range<u64>, sharing: Sharing) -> Outcome<()> {
        if self.try_lock(range.clone(), sharing)? {
            return Ok(());
        }
        let call = CallContext::of_this_thread();
        let take = || {
            let taken = self.file.try_lock(range.clone(), sharing);
            Ok(taken.map_err(|error| Error::io(&self.path, "lock", error))?.then_some(()))
        };
        let what = "another process to let go of the catalog (one that is stopped never does)";
        call.wait(self.timeout.max(LEAST_TIMEOUT)).spin(what, take).map_err(|error| {
            self.state.abandon();
            BackendError::Io(io::Error::other(error.with_file(&self.path)))
        })
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        self.file.len().map_err(BackendError::Io)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.file.read(offset, out).map_err(BackendError::Io)?;
        match offset {
            0 => open_flags(out).map(|()| self.checker.start(out)),
            _ => self.checker.check(offset, out),
        }
        .map_err(BackendError::Io)
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.begin_change()?;
        self.file.set_len(len).map_err(BackendError::Io)
    }

    fn sync_data(&self) -> Outcome<()> {
        if !self.syncs {
            return Ok(());
        }
        self.owes_sync.store(true, SeqCst);
        let hold = self.header_hold.lock().clone();
        match hold {
            HeaderHold::Free => self.settle_sync(),
            // redb's lock for writers keeps the header as it is meanwhile.
            HeaderHold::Unused(range) => {
                self.file.unlock(range.clone()).map_err(backend_error)?;
                let synced = self.settle_sync();
                self.lock(range, Sharing::Exclusive).and(synced)
            }
            HeaderHold::Used => Ok(()),
        }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        self.begin_change()?;
        if offset > 0 {
            self.checker.forget(offset, data.len());
            return self.file.write(offset, data).map_err(BackendError::Io);
        }
        self.state.header_writes.fetch_add(1, SeqCst);
        let mut header = data.to_vec();
        seal_flags(&mut header);
        self.file.write(0, &header).map_err(BackendError::Io)
    }

    fn close(&self) -> Outcome<()> {
        match self.file.unlock_all() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(BackendError::Io(error)),
            _ => Ok(()),
        }
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.try_lock(range(start, end), Sharing::Exclusive)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.try_lock(range(start, end), Sharing::Shared)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        let range = range(start, end);
        self.lock(range.clone(), Sharing::Exclusive)?;
        if range.start == 0 {
            *self.header_hold.lock() = HeaderHold::Unused(range);
        }
        Ok(())
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.lock(range(start, end), Sharing::Shared)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        let range = range(start, end);
        let frees_header = range.start == 0;
        if frees_header {
            *self.header_hold.lock() = HeaderHold::Free;
        }
        self.file.unlock(range).map_err(backend_error)?;
        if frees_header { self.settle_sync() } else { Ok(()) }
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.is_locked(range(start, end)).map_err(backend_error)
    }
}
