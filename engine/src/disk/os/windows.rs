//! Files on Windows. Its locks are mandatory, are freed only by the very range that was taken, and cannot be queried.
#![allow(unsafe_code)]

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, Prefix};

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, GetFileInformationByHandle,
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use crate::disk::{RawFile, Sharing, Status};

#[derive(Debug)]
pub(super) struct OsFile {
    file: File,
    locks: Mutex<Vec<Range<u64>>>,
}

/// The low and the high half.
fn halves(number: u64) -> (u32, u32) {
    (number as u32, (number >> 32) as u32)
}

fn is(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

fn status_of(file: &File) -> io::Result<Status> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `found` outlives the call.
    if unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut found) } == 0 {
        return Err(io::Error::last_os_error());
    }
    let whole = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    Ok(Status {
        id: (found.dwVolumeSerialNumber.into(), whole(found.nFileIndexHigh, found.nFileIndexLow)),
        len: whole(found.nFileSizeHigh, found.nFileSizeLow),
        links: found.nNumberOfLinks.into(),
    })
}

impl OsFile {
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        Ok(Self { file: options.open(path)?, locks: Mutex::default() })
    }

    fn release(&self, range: &Range<u64>) -> io::Result<()> {
        let (start_low, start_high) = halves(range.start);
        let (len_low, len_high) = halves(range.end - range.start);
        // SAFETY: the handle is open.
        match unsafe { UnlockFile(self.file.as_raw_handle(), start_low, start_high, len_low, len_high) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl RawFile for OsFile {
    fn status(&self) -> io::Result<Status> {
        status_of(&self.file)
    }

    fn read(&self, mut offset: u64, mut out: &mut [u8]) -> io::Result<()> {
        while !out.is_empty() {
            let read = self.file.seek_read(out, offset)?;
            if read == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            out = &mut out[read..];
            offset += read as u64;
        }
        Ok(())
    }

    fn write(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let written = self.file.seek_write(bytes, offset)?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            bytes = &bytes[written..];
            offset += written as u64;
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync_data(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<bool> {
        let flags =
            LOCKFILE_FAIL_IMMEDIATELY | if sharing == Sharing::Shared { 0 } else { LOCKFILE_EXCLUSIVE_LOCK };
        let (start_low, start_high) = halves(range.start);
        let (len_low, len_high) = halves(range.end - range.start);
        let mut start = OVERLAPPED::default();
        start.Anonymous.Anonymous.Offset = start_low;
        start.Anonymous.Anonymous.OffsetHigh = start_high;
        // SAFETY: the handle is open. The call does not wait, so nothing uses `start` after it returns.
        if unsafe { LockFileEx(self.file.as_raw_handle(), flags, 0, len_low, len_high, &raw mut start) } != 0
        {
            self.locks.lock().push(range);
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        if is(&error, &[ERROR_LOCK_VIOLATION]) { Ok(false) } else { Err(error) }
    }

    fn unlock(&self, range: Range<u64>) -> io::Result<()> {
        let mut locks = self.locks.lock();
        if let Some(at) = locks.iter().position(|held| *held == range) {
            locks.swap_remove(at);
        }
        self.release(&range)
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.locks.lock().drain(..).try_for_each(|range| self.release(&range))
    }

    /// It takes the range for a moment. So two who ask at once may see each other, and a lock may have to be retried.
    fn is_locked(&self, range: Range<u64>) -> io::Result<bool> {
        if self.try_lock(range.clone(), Sharing::Exclusive)? {
            self.unlock(range).map(|()| false)
        } else {
            Ok(true)
        }
    }
}

pub(super) fn sync_dir(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all()
}

pub(super) fn status(path: &Path) -> io::Result<Status> {
    status_of(&OpenOptions::new().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    const IN_USE: [u32; 3] = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE];
    fs::remove_file(path).map_err(|error| {
        if is(&error, &IN_USE) { io::Error::new(io::ErrorKind::ResourceBusy, error) } else { error }
    })
}

/// A new file inherits its directory's access list.
pub(super) fn copy_access(_: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn shared_file_system(path: &Path) -> Option<String> {
    // This also turns a mapped drive into the share that it stands for.
    let path = fs::canonicalize(path).ok()?;
    let Component::Prefix(prefix) = path.components().next()? else { return None };
    matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..)).then(|| "SMB".to_owned())
}
