//! The real disk. What differs between operating systems is in `unix` and `windows`.
#![allow(clippy::disallowed_methods)]

#[cfg(unix)]
mod fork;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod watch;

use std::ffi::OsString;
use std::fs::{self, OpenOptions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

use super::{Disk, Mode, RawFile, Sharing, Stamp, Status};

/// The operating system's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn RawFile>> {
        let mut options = OpenOptions::new();
        options.read(true).write(mode != Mode::Read).create(mode == Mode::Create);
        Ok(Box::new(system::OsFile::open(&options, path)?))
    }

    fn status(&self, path: &Path) -> io::Result<Status> {
        system::status(path)
    }

    fn stamp(&self, path: &Path) -> io::Result<Stamp> {
        let metadata = fs::metadata(path)?;
        Ok((metadata.len(), metadata.modified()?))
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let file = fs::File::open(path)?;
        // SAFETY: only finished data files are mapped. The store never changes one, and empties one only when no
        // pinned version has it, so that nobody reads the map any more.
        let map = unsafe { memmap2::Mmap::map(&file)? };
        Ok(Bytes::from_owner(map))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        system::sync_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        // Systems differ in the error that they give for a file.
        let unlisted = |error| if path.is_file() { io::ErrorKind::NotADirectory.into() } else { error };
        fs::read_dir(path).map_err(unlisted)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        system::remove(path)
    }

    fn copy_access(&self, model: &Path, new: &Path) {
        // A process that may not do this still has a file that it can use.
        let _ = system::copy_access(model, new);
    }

    fn shared_file_system(&self, path: &Path) -> Option<String> {
        system::shared_file_system(path)
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn watch(&self, dir: &Path) -> io::Result<Box<dyn super::Watch>> {
        watch::watch(dir)
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        std::path::absolute(path)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        std::fs::canonicalize(path)
    }

    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn random(&self) -> u64 {
        // The standard library seeds each thread from the system once. A forked child goes on from its parent's seed.
        RandomState::new().hash_one((std::process::id(), self.now()))
    }
}

/// The lock that serves where a file system has no byte-range locks.
#[cfg_attr(windows, expect(dead_code, reason = "every lock there is on a range"))]
fn try_lock_whole(file: &fs::File, sharing: Sharing) -> io::Result<bool> {
    match if sharing == Sharing::Shared { file.try_lock_shared() } else { file.try_lock() } {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
