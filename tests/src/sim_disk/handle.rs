//! One open of a simulated file.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bergy::unstable::{RawFile, Sharing, Status};

use super::SimDisk;
use super::locks::Lock;

#[derive(Debug)]
pub(super) struct Handle {
    pub disk: SimDisk,
    pub file: usize,
    pub owner: u64,
    pub writable: bool,
}

/// A map keeps its file's space, as an open does.
pub(super) struct Map {
    pub bytes: Vec<u8>,
    pub open: Handle,
}

impl AsRef<[u8]> for Map {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        self.open.disk.state().maps.remove(&self.open.owner);
    }
}

impl Handle {
    fn check_writable(&self) -> io::Result<()> {
        if self.writable { Ok(()) } else { Err(io::Error::other("the file is not open for writing")) }
    }

    fn lock(&self, range: Range<u64>, sharing: Sharing) -> Lock {
        Lock { file: self.file, owner: self.owner, range, exclusive: sharing == Sharing::Exclusive }
    }

    /// On Windows, another open's lock also forbids reading or writing the bytes.
    fn check_unlocked(&self, offset: u64, len: usize, access: Sharing) -> io::Result<()> {
        let state = self.disk.state();
        match state.is_windows && state.locks.blocks(&self.lock(offset..offset + len as u64, access)) {
            true => Err(io::Error::other("another open has locked a part of the file")),
            false => Ok(()),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.disk.state();
        state.locks.release(&self.lock(0..u64::MAX, Sharing::Shared));
        state.opens.remove(&self.owner);
    }
}

impl RawFile for Handle {
    fn status(&self) -> io::Result<Status> {
        Ok(self.disk.state().status(self.file))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.check_unlocked(offset, out.len(), Sharing::Shared)?;
        let state = self.disk.state();
        let content = state.files[self.file].content();
        if !out.is_empty() && offset.saturating_add(out.len() as u64) > content.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        content.read(offset, out);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.check_writable()?;
        self.check_unlocked(offset, data.len(), Sharing::Exclusive)?;
        let mut state = self.disk.state();
        let free = state.capacity.map(|pages| pages.saturating_sub(state.used_pages()));
        let file = Arc::make_mut(&mut state.files[self.file]);
        let fits = free.map_or(data.len(), |free| file.content().room(offset, data.len(), free));
        file.write(offset, &data[..fits]);
        if fits < data.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.check_writable()?;
        Arc::make_mut(&mut self.disk.state().files[self.file]).set_len(len);
        Ok(())
    }

    fn sync_data(&self) -> io::Result<()> {
        Arc::make_mut(&mut self.disk.state().files[self.file]).sync();
        Ok(())
    }

    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<bool> {
        let lock = self.lock(range, sharing);
        if lock.exclusive {
            self.check_writable()?;
        }
        let mut state = self.disk.state();
        let is_free = !state.locks.blocks(&lock);
        if is_free {
            state.locks.take(lock);
        }
        Ok(is_free)
    }

    fn unlock(&self, range: Range<u64>) -> io::Result<()> {
        let lock = self.lock(range, Sharing::Shared);
        let mut state = self.disk.state();
        if state.is_windows && !state.locks.has_exactly(&lock) {
            return Err(io::Error::other("no lock has that range"));
        }
        state.locks.release(&lock);
        Ok(())
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.disk.state().locks.release(&self.lock(0..u64::MAX, Sharing::Shared));
        Ok(())
    }

    fn is_locked(&self, range: Range<u64>) -> io::Result<bool> {
        Ok(self.disk.state().locks.blocks(&self.lock(range, Sharing::Exclusive)))
    }
}
