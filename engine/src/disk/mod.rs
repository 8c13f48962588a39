//! The one seam to the outside: files, locks, the clock and randomness.

mod anchor;
mod dir;
mod file;
mod locks;
mod os;
mod site;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

pub(crate) use anchor::changed_error;
pub(crate) use dir::{
    CATALOG, DATA, FileName, LOCK, LOG, NEW_CATALOG, PUBLISHED, RECENT, RESERVE, StoreDir, file_of, micros,
};
pub(crate) use file::File;
pub(crate) use locks::{Lock, LockId, Locks, cannot_write};
pub use os::OsDisk;
pub(crate) use site::note_sync_site;
pub use site::sync_site;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// To read.
    Read,
    /// To read and write.
    Write,
    /// To read and write, made if missing, and never truncated.
    Create,
}

/// Whether a lock admits others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// It admits other shared locks, and needs only the right to read.
    Shared,
    /// It admits none.
    Exclusive,
}

/// The range of a lock on a whole file, which works also where there are no byte-range locks.
pub const WHOLE_FILE: Range<u64> = 0..u64::MAX;

/// What the file system says of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its device and its number there. No other file has these for as long as it is open.
    pub id: (u64, u64),
    /// Its length.
    pub len: u64,
    /// How many names it has.
    pub links: u64,
}

/// What changes when a file is written: its length, and the time of that write.
pub type Stamp = (u64, SystemTime);

/// An open file. Its locks belong to this open, never wait, and end when it is dropped or its process dies.
#[expect(clippy::len_without_is_empty, reason = "it is no collection")]
pub trait RawFile: Debug + Send + Sync + 'static {
    /// What the file system says of it.
    fn status(&self) -> io::Result<Status>;
    /// Its length.
    fn len(&self) -> io::Result<u64> {
        Ok(self.status()?.len)
    }
    /// Fills `out`, or fails.
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`, which may extend it.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts it short, or extends it with zeros.
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Makes its bytes and its length durable.
    fn sync_data(&self) -> io::Result<()>;
    /// Takes a lock, unless another open has one in its way.
    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<bool>;
    /// Frees a lock that was taken with this very range.
    fn unlock(&self, range: Range<u64>) -> io::Result<()>;
    /// Frees all its locks.
    fn unlock_all(&self) -> io::Result<()>;
    /// Whether another open has a lock in a range where this one has none.
    fn is_locked(&self, range: Range<u64>) -> io::Result<bool>;
}

/// Notice of writes to the files of one directory, by any process.
pub trait Watch: Send {
    /// Sleeps until a file has been written since the last call, and says whether one has. It gives up after `limit`,
    /// or at a signal.
    fn wait(&mut self, limit: std::time::Duration) -> io::Result<bool>;
}

/// A file system, with the clock and the randomness that go with it.
pub trait Disk: Debug + Send + Sync + 'static {
    /// Opens a file.
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn RawFile>>;
    /// What the file system says of the file that has this name.
    fn status(&self, path: &Path) -> io::Result<Status>;
    /// The stamp of the file that has this name. Once a file's time has been asked for, Linux records its next write to
    /// the nanosecond, and the next sync then costs one more write to the disk. So no other call asks for it.
    fn stamp(&self, path: &Path) -> io::Result<Stamp>;
    /// Maps a whole file that will not change while a version needs it.
    fn map(&self, path: &Path) -> io::Result<Bytes>;
    /// Makes one directory.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes a directory's entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
    /// Renames a file.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file. Where a file in use cannot be removed, the error is `ResourceBusy`.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Gives a new file or directory the owner and the mode of the file `model`, as far as this process may.
    fn copy_access(&self, _model: &Path, _new: &Path) {}
    /// The name of the file system, if other hosts may use it and would not see this one's locks or cache.
    fn shared_file_system(&self, _path: &Path) -> Option<String> {
        None
    }
    /// Begins to watch a directory, where the system can.
    fn watch(&self, _dir: &Path) -> io::Result<Box<dyn Watch>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// A path that means the same after the working directory changes.
    fn absolute(&self, path: &Path) -> io::Result<PathBuf>;
    /// An existing path, with its links followed.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.absolute(path)
    }
    /// The wall clock, which may be wrong and may jump.
    fn now(&self) -> SystemTime;
    /// A number that no other process draws, forked ones included.
    fn random(&self) -> u64;
}
