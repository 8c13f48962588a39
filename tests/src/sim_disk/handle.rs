//! One open of a simulated file.

use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;

use bergy::unstable::{BackendError, StorageBackend};

use super::SimDisk;
use super::locks::{self, Lock};

type Result<T> = std::result::Result<T, BackendError>;

#[derive(Debug)]
pub(super) struct Handle {
    pub disk: SimDisk,
    pub file: usize,
    pub owner: u64,
    pub writable: bool,
}

impl Handle {
    fn check_writable(&self) -> Result<()> {
        if self.writable { Ok(()) } else { Err(io::Error::other("the file is not open for writing").into()) }
    }

    fn lock(&self, start: Bound<u64>, end: Bound<u64>, exclusive: bool) -> Lock {
        Lock { file: self.file, owner: self.owner, range: locks::range(start, end), exclusive }
    }

    fn acquire(&self, lock: Lock, wait: bool) -> Result<bool> {
        if lock.exclusive {
            self.check_writable()?;
        }
        let mut state = self.disk.state();
        while state.locks.blocks(&lock) {
            if !wait {
                return Ok(false);
            }
            self.disk.0.unlocked.wait(&mut state);
        }
        state.locks.take(lock);
        // An exclusive lock may just have become a shared one.
        self.disk.0.unlocked.notify_all();
        Ok(true)
    }

    fn release(&self, start: Bound<u64>, end: Bound<u64>) {
        self.disk.state().locks.release(&self.lock(start, end, false));
        self.disk.0.unlocked.notify_all();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release(Bound::Unbounded, Bound::Unbounded);
        self.disk.state().opens.remove(&self.owner);
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> Result<u64> {
        Ok(self.disk.state().files[self.file].content().len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let state = self.disk.state();
        let content = state.files[self.file].content();
        if !out.is_empty() && offset.saturating_add(out.len() as u64) > content.len() {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        content.read(offset, out);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.check_writable()?;
        Arc::make_mut(&mut self.disk.state().files[self.file]).set_len(len);
        Ok(())
    }

    fn sync_data(&self) -> Result<()> {
        Arc::make_mut(&mut self.disk.state().files[self.file]).sync();
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.check_writable()?;
        let mut state = self.disk.state();
        let free = state.capacity.map(|pages| pages.saturating_sub(state.used_pages()));
        let file = Arc::make_mut(&mut state.files[self.file]);
        let fits = free.map_or(data.len(), |free| file.content().room(offset, data.len(), free));
        file.write(offset, &data[..fits]);
        if fits < data.len() { Err(io::Error::from(ErrorKind::StorageFull).into()) } else { Ok(()) }
    }

    fn close(&self) -> Result<()> {
        self.release(Bound::Unbounded, Bound::Unbounded);
        Ok(())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.acquire(self.lock(start, end, true), false)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.acquire(self.lock(start, end, false), false)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.acquire(self.lock(start, end, true), true).map(drop)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.acquire(self.lock(start, end, false), true).map(drop)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.release(start, end);
        Ok(())
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        Ok(self.disk.state().locks.blocks(&self.lock(start, end, true)))
    }
}
