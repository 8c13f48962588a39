//! Keeping a forked child from holding its parent's locks.
//!
//! A lock lasts until the last descriptor of its open is closed, and a child inherits them all. So a child that
//! outlived its parent would block every other process. In the child, each of the store's descriptors is therefore
//! pointed at `/dev/null`. The numbers stay taken, since the child still has the objects that own them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::process::remember_id;

type Descriptors = MutexGuard<'static, BTreeSet<RawFd>>;

static DESCRIPTORS: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// Held by the thread that forks, so that the child sees no open or close half done.
    static FORKING: Cell<Option<Descriptors>> = const { Cell::new(None) };
}

fn descriptors() -> Descriptors {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|forking| forking.set(Some(descriptors())));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

extern "C" fn in_child() {
    remember_id();
    let Ok(Some(descriptors)) = FORKING.try_with(Cell::take) else { return };
    // SAFETY: these calls are allowed between a fork and an exec. Each descriptor in the set is open, and stays so.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if null < 0 {
            return;
        }
        for descriptor in descriptors.iter() {
            libc::dup2(null, *descriptor);
            libc::fcntl(*descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        libc::close(null);
    }
}

/// A file whose open no forked child shares.
#[derive(Debug)]
pub(super) struct UnsharedFile(ManuallyDrop<File>);

impl UnsharedFile {
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are plain functions that stay loaded, and they cannot unwind.
        HANDLERS.call_once(|| unsafe {
            if libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) == 0 {
                remember_id();
            }
        });
        let mut descriptors = descriptors();
        let file = options.open(path)?;
        descriptors.insert(file.as_raw_fd());
        Ok(Self(ManuallyDrop::new(file)))
    }
}

impl std::ops::Deref for UnsharedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for UnsharedFile {
    /// No fork comes between leaving the set and closing. Before, a child would keep its locks. After, its number may
    /// go to a file that is not the store's.
    fn drop(&mut self) {
        let mut descriptors = descriptors();
        descriptors.remove(&self.0.as_raw_fd());
        // SAFETY: nothing uses the file after this.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
