//! A disk around another, real or simulated, that shows each I/O to a function before it happens.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bergy::unstable::{BackendError, Disk, Mode, StorageBackend};
use bytes::Bytes;

/// A kind of I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named after a method of `Disk` or `StorageBackend`")]
pub enum Call {
    OpenRead,
    OpenWrite,
    Create,
    Map,
    Len,
    Read,
    Write,
    SetLen,
    Sync,
    Lock,
    CreateDir,
    SyncDir,
    List,
    Rename,
    Remove,
}

impl Call {
    /// Whether the call can change what a power cut leaves.
    pub fn changes_disk(self) -> bool {
        use Call::*;
        matches!(self, Create | Write | SetLen | Sync | CreateDir | SyncDir | Rename | Remove)
    }
}

/// An I/O that is about to happen.
#[derive(Clone, Copy, Debug)]
pub struct Io<'a> {
    /// What is asked.
    pub call: Call,
    /// The path given, or the one by which the file was opened.
    pub path: &'a Path,
    /// How much is written.
    pub bytes: usize,
}

/// What to do with an I/O.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// Carry it out.
    Proceed,
    /// Report this error instead.
    Fail(ErrorKind),
    /// Report success without doing it. Only a sync can be skipped.
    Skip,
}

type Watcher = dyn Fn(Io<'_>) -> Verdict + Send + Sync;

/// A disk that asks a function about each I/O. The function may block, and may use the inner disk.
#[derive(Clone)]
pub struct Tap {
    inner: Arc<dyn Disk>,
    watcher: Arc<Watcher>,
}

impl std::fmt::Debug for Tap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tap").field(&self.inner).finish()
    }
}

impl Tap {
    /// Puts `watcher` in front of `inner`.
    pub fn new(inner: impl Disk, watcher: impl Fn(Io<'_>) -> Verdict + Send + Sync + 'static) -> Tap {
        Tap { inner: Arc::new(inner), watcher: Arc::new(watcher) }
    }

    /// False if the I/O is to be skipped.
    fn ask(&self, call: Call, path: &Path) -> io::Result<bool> {
        self.ask_about(Io { call, path, bytes: 0 })
    }

    fn ask_about(&self, io: Io<'_>) -> io::Result<bool> {
        match (self.watcher)(io) {
            Verdict::Proceed => Ok(true),
            Verdict::Skip => Ok(false),
            Verdict::Fail(kind) => Err(io::Error::new(kind, "injected fault")),
        }
    }
}

impl Disk for Tap {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn StorageBackend>> {
        let call = match mode {
            Mode::Read => Call::OpenRead,
            Mode::Write => Call::OpenWrite,
            Mode::Create => Call::Create,
        };
        self.ask(call, path)?;
        Ok(Box::new(TappedFile { inner: self.inner.open(path, mode)?, tap: self.clone(), path: path.into() }))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.ask(Call::Map, path)?;
        self.inner.map(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.ask(Call::CreateDir, path)?;
        self.inner.create_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        if self.ask(Call::SyncDir, path)? { self.inner.sync_dir(path) } else { Ok(()) }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.ask(Call::List, path)?;
        self.inner.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.ask(Call::Rename, from)?;
        self.inner.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.ask(Call::Remove, path)?;
        self.inner.remove(path)
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        self.inner.absolute(path)
    }

    fn now(&self) -> SystemTime {
        self.inner.now()
    }

    fn random(&self) -> u64 {
        self.inner.random()
    }
}

#[derive(Debug)]
struct TappedFile {
    inner: Box<dyn StorageBackend>,
    tap: Tap,
    path: PathBuf,
}

impl TappedFile {
    fn after(&self, call: Call) -> io::Result<&dyn StorageBackend> {
        self.tap.ask(call, &self.path).map(|_| &*self.inner)
    }
}

impl StorageBackend for TappedFile {
    fn len(&self) -> Result<u64, BackendError> {
        self.after(Call::Len)?.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.after(Call::Read)?.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.after(Call::SetLen)?.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        if self.tap.ask(Call::Sync, &self.path)? { self.inner.sync_data() } else { Ok(()) }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.tap.ask_about(Io { call: Call::Write, path: &self.path, bytes: data.len() })?;
        self.inner.write(offset, data)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.inner.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.after(Call::Lock)?.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.after(Call::Lock)?.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.after(Call::Lock)?.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.after(Call::Lock)?.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.inner.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.after(Call::Lock)?.query_lock_range(start, end)
    }
}
