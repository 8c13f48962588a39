//! A disk around another, real or simulated, that shows each I/O to a function before it happens.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bergy::unstable::{Disk, Mode, RawFile, Sharing, Stamp, Status};
use bytes::Bytes;

/// A kind of I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named after a method of `Disk` or `RawFile`")]
pub enum Call {
    OpenRead,
    OpenWrite,
    Create,
    Map,
    Status,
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
type Clock = dyn Fn(SystemTime) -> SystemTime + Send + Sync;

/// A disk that asks a function about each I/O. The function may block, and may use the inner disk.
#[derive(Clone)]
pub struct Tap {
    inner: Arc<dyn Disk>,
    watcher: Arc<Watcher>,
    clock: Arc<Clock>,
}

impl std::fmt::Debug for Tap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tap").field(&self.inner).finish()
    }
}

impl Tap {
    /// Puts `watcher` in front of `inner`.
    pub fn new(inner: impl Disk, watcher: impl Fn(Io<'_>) -> Verdict + Send + Sync + 'static) -> Tap {
        Tap { inner: Arc::new(inner), watcher: Arc::new(watcher), clock: Arc::new(|now| now) }
    }

    /// Has `clock` turn the inner disk's time into the time that the store sees.
    pub fn with_clock(self, clock: impl Fn(SystemTime) -> SystemTime + Send + Sync + 'static) -> Tap {
        Tap { clock: Arc::new(clock), ..self }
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
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn RawFile>> {
        let call = match mode {
            Mode::Read => Call::OpenRead,
            Mode::Write => Call::OpenWrite,
            Mode::Create => Call::Create,
        };
        self.ask(call, path)?;
        Ok(Box::new(TappedFile { inner: self.inner.open(path, mode)?, tap: self.clone(), path: path.into() }))
    }

    fn status(&self, path: &Path) -> io::Result<Status> {
        self.ask(Call::Status, path)?;
        self.inner.status(path)
    }

    fn stamp(&self, path: &Path) -> io::Result<Stamp> {
        self.ask(Call::Status, path)?;
        self.inner.stamp(path)
    }

    fn copy_access(&self, model: &Path, new: &Path) {
        self.inner.copy_access(model, new);
    }

    fn shared_file_system(&self, path: &Path) -> Option<String> {
        self.inner.shared_file_system(path)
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
        (self.clock)(self.inner.now())
    }

    fn random(&self) -> u64 {
        self.inner.random()
    }
}

#[derive(Debug)]
struct TappedFile {
    inner: Box<dyn RawFile>,
    tap: Tap,
    path: PathBuf,
}

impl TappedFile {
    fn after(&self, call: Call) -> io::Result<&dyn RawFile> {
        self.tap.ask(call, &self.path).map(|_| &*self.inner)
    }
}

impl RawFile for TappedFile {
    fn status(&self) -> io::Result<Status> {
        self.after(Call::Status)?.status()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.after(Call::Read)?.read(offset, out)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.tap.ask_about(Io { call: Call::Write, path: &self.path, bytes: data.len() })?;
        self.inner.write(offset, data)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.after(Call::SetLen)?.set_len(len)
    }

    fn sync_data(&self) -> io::Result<()> {
        if self.tap.ask(Call::Sync, &self.path)? { self.inner.sync_data() } else { Ok(()) }
    }

    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<bool> {
        self.after(Call::Lock)?.try_lock(range, sharing)
    }

    fn unlock(&self, range: Range<u64>) -> io::Result<()> {
        self.inner.unlock(range)
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.inner.unlock_all()
    }

    fn is_locked(&self, range: Range<u64>) -> io::Result<bool> {
        self.after(Call::Lock)?.is_locked(range)
    }
}
