//! Files on Linux, Android, macOS and the BSDs.

use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use super::fork::UnsharedFile;
use super::try_lock_whole;
use crate::disk::{RawFile, Sharing, Status, WHOLE_FILE};

#[derive(Debug)]
pub(super) struct OsFile(UnsharedFile);

impl OsFile {
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        UnsharedFile::open(options, path).map(Self)
    }
}

fn status_of(metadata: &Metadata) -> Status {
    Status { id: (metadata.dev(), metadata.ino()), len: metadata.len(), links: metadata.nlink() }
}

/// The status of `path`, or with an empty one of `file`. The standard library would ask for the file's times too, which
/// has a [cost](crate::disk::Disk::stamp). `None` where the kernel has no `statx`.
#[cfg(target_os = "linux")]
fn untimed_status(file: Option<&fs::File>, path: &Path) -> Option<io::Result<Status>> {
    use std::os::fd::AsFd;

    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
    let (base, flags) = file.map_or((CWD, AtFlags::empty()), |file| (file.as_fd(), AtFlags::EMPTY_PATH));
    match statx(base, path, flags, StatxFlags::INO | StatxFlags::SIZE | StatxFlags::NLINK) {
        Ok(found) => {
            let id = (makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino);
            Some(Ok(Status { id, len: found.stx_size, links: found.stx_nlink.into() }))
        }
        Err(rustix::io::Errno::NOSYS) => None,
        Err(error) => Some(Err(error.into())),
    }
}

#[cfg(not(target_os = "linux"))]
fn untimed_status(_: Option<&fs::File>, _: &Path) -> Option<io::Result<Status>> {
    None
}

impl RawFile for OsFile {
    fn status(&self) -> io::Result<Status> {
        untimed_status(Some(&self.0), Path::new("")).unwrap_or_else(|| Ok(status_of(&self.0.metadata()?)))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(out, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> io::Result<()> {
        self.0.sync_data().or_else(|error| plain_sync(&self.0, error))
    }

    fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<bool> {
        match ranges::try_lock(&self.0, &range, sharing) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported && range == WHOLE_FILE => {
                try_lock_whole(&self.0, sharing)
            }
            result => result,
        }
    }

    fn unlock(&self, range: Range<u64>) -> io::Result<()> {
        match ranges::unlock(&self.0, &range) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported && range == WHOLE_FILE => {
                self.0.unlock()
            }
            result => result,
        }
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.unlock(WHOLE_FILE)
    }

    fn is_locked(&self, range: Range<u64>) -> io::Result<bool> {
        ranges::is_locked(&self.0, &range)
    }
}

/// Locks of an open file description, which other opens in the same process respect too.
#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
mod ranges {
    use std::fs::File;
    use std::io;
    use std::ops::Range;
    use std::os::fd::AsRawFd;

    // The offsets need 64 bits on 32-bit systems too.
    #[cfg(not(any(all(target_os = "linux", target_env = "gnu"), target_os = "android")))]
    use libc::flock as Request;
    #[cfg(any(all(target_os = "linux", target_env = "gnu"), target_os = "android"))]
    use libc::flock64 as Request;

    use crate::disk::Sharing;

    // On 32-bit systems, glibc's plain `fcntl` would read the request as one with narrow offsets.
    #[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "32"))]
    #[allow(unsafe_code)]
    unsafe extern "C" {
        #[link_name = "fcntl64"]
        fn fcntl(file: libc::c_int, command: libc::c_int, ...) -> libc::c_int;
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "32")))]
    use libc::fcntl;

    /// Returns the kind of lock that the system wrote back.
    #[allow(unsafe_code)]
    fn request(file: &File, command: libc::c_int, kind: i32, range: &Range<u64>) -> io::Result<i32> {
        // SAFETY: the struct is plain numbers, for which zeros are valid.
        let mut request: Request = unsafe { std::mem::zeroed() };
        request.l_type = kind as _;
        request.l_whence = libc::SEEK_SET as _;
        request.l_start = range.start as _;
        // A length of zero reaches to the end.
        request.l_len = if range.end > i64::MAX as u64 { 0 } else { (range.end - range.start) as _ };
        // SAFETY: the descriptor is open, and the request outlives the call.
        if unsafe { fcntl(file.as_raw_fd(), command, &raw mut request) } == 0 {
            return Ok(request.l_type.into());
        }
        let error = io::Error::last_os_error();
        let lacks_locks =
            [libc::EINVAL, libc::ENOLCK, libc::ENOTSUP].map(Some).contains(&error.raw_os_error());
        Err(if lacks_locks { io::ErrorKind::Unsupported.into() } else { error })
    }

    #[allow(clippy::useless_conversion, reason = "the constants are narrower on macOS")]
    const KINDS: [i32; 3] = [libc::F_RDLCK as _, libc::F_WRLCK as _, libc::F_UNLCK as _];
    const SHARED: i32 = KINDS[0];
    const EXCLUSIVE: i32 = KINDS[1];
    const FREE: i32 = KINDS[2];

    pub fn try_lock(file: &File, range: &Range<u64>, sharing: Sharing) -> io::Result<bool> {
        let kind = if sharing == Sharing::Shared { SHARED } else { EXCLUSIVE };
        match request(file, libc::F_OFD_SETLK, kind, range) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub fn unlock(file: &File, range: &Range<u64>) -> io::Result<()> {
        request(file, libc::F_OFD_SETLK, FREE, range).map(drop)
    }

    pub fn is_locked(file: &File, range: &Range<u64>) -> io::Result<bool> {
        Ok(request(file, libc::F_OFD_GETLK, EXCLUSIVE, range)? != FREE)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
mod ranges {
    use std::fs::File;
    use std::io::{self, ErrorKind::Unsupported};
    use std::ops::Range;

    pub fn try_lock(_: &File, _: &Range<u64>, _: crate::disk::Sharing) -> io::Result<bool> {
        Err(Unsupported.into())
    }

    pub fn unlock(_: &File, _: &Range<u64>) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn is_locked(_: &File, _: &Range<u64>) -> io::Result<bool> {
        Err(Unsupported.into())
    }
}

/// On macOS the standard library asks the drive to empty its cache, which SMB and some exFAT disks refuse. They get
/// the strongest sync that they have. Any other failure stands: a second sync would hide it.
fn plain_sync(file: &fs::File, error: io::Error) -> io::Result<()> {
    let is_refusal = [libc::ENOTSUP, libc::ENOTTY, libc::EINVAL].map(Some).contains(&error.raw_os_error());
    if cfg!(target_vendor = "apple") && is_refusal { Ok(nix::unistd::fsync(file)?) } else { Err(error) }
}

pub(super) fn sync_dir(path: &Path) -> io::Result<()> {
    let dir = fs::File::open(path)?;
    dir.sync_all().or_else(|error| plain_sync(&dir, error))
}

pub(super) fn status(path: &Path) -> io::Result<Status> {
    untimed_status(None, path).unwrap_or_else(|| Ok(status_of(&fs::metadata(path)?)))
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub(super) fn copy_access(model: &Path, new: &Path) -> io::Result<()> {
    let model = fs::metadata(model)?;
    // Through a descriptor, so that root changes no file that a planted link leads to.
    let mut options = OpenOptions::new();
    std::os::unix::fs::OpenOptionsExt::custom_flags(options.read(true), libc::O_NOFOLLOW);
    let file = options.open(new)?;
    let own = file.metadata()?;
    let mut mode = model.mode() & 0o666;
    if own.is_dir() {
        // Whoever may read the model may search the directory.
        mode |= (mode & 0o444) >> 2 | own.mode() & 0o2000;
    } else if own.nlink() > 1 {
        return Ok(());
    }
    if own.mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    if own.gid() != model.gid() {
        std::os::unix::fs::fchown(&file, None, Some(model.gid()))?;
    }
    if own.uid() != model.uid() {
        std::os::unix::fs::fchown(&file, Some(model.uid()), None)?;
    }
    Ok(())
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) fn shared_file_system(path: &Path) -> Option<String> {
    const FUSE: u32 = 0x6573_5546;
    let name = match nix::sys::statfs::statfs(path).ok()?.filesystem_type().0 as u32 {
        0x6969 => "NFS",
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => "SMB",
        0x0102_1997 => "9p",
        0x786f_4256 => "vboxsf",
        0x7c7c_6673 => "prl_fs",
        0x00c3_6400 => "Ceph",
        0x5346_414f | 0x6b41_4653 => "AFS",
        0x0bd0_0bd0 => "Lustre",
        0x4750_4653 => "GPFS",
        // One on a disk, as for NTFS, has that disk's device number. sshfs and virtiofs have none.
        FUSE if libc::major(fs::metadata(path).ok()?.dev() as _) == 0 => "FUSE, such as sshfs or virtiofs",
        _ => return None,
    };
    Some(name.to_owned())
}

#[cfg(any(target_vendor = "apple", target_os = "freebsd", target_os = "openbsd"))]
pub(super) fn shared_file_system(path: &Path) -> Option<String> {
    let found = nix::sys::statfs::statfs(path).ok()?;
    let name = found.filesystem_type_name();
    ["nfs", "smbfs", "afpfs", "webdav", "macfuse", "virtiofs"].contains(&name).then(|| name.to_owned())
}

#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_vendor = "apple",
    target_os = "freebsd",
    target_os = "openbsd"
)))]
pub(super) fn shared_file_system(_: &Path) -> Option<String> {
    None
}
