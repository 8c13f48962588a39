//! The one seam to the outside: files, locks, the clock and randomness.

mod dir;
mod file;
mod locks;
mod os;
mod site;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use redb::StorageBackend;

pub(crate) use dir::{CATALOG, DATA, FileName, LOCK, LOG, NEW_CATALOG, RESERVE, StoreDir, file_of, micros};
pub(crate) use file::{File, io_of};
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

/// A file system, with the clock and the randomness that go with it.
pub trait Disk: Debug + Send + Sync + 'static {
    /// Opens a file. A write may extend it. Its locks belong to this open, and end when it is dropped.
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn StorageBackend>>;
    /// Maps a whole file that will never change.
    fn map(&self, path: &Path) -> io::Result<Bytes>;
    /// Makes one directory.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes a directory's entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
    /// Renames a file.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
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
