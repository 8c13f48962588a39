//! Notice of writes to a directory's files, from inotify.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::disk::Watch;

pub(super) fn watch(dir: &Path) -> io::Result<Box<dyn Watch>> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
    inotify.add_watch(dir, AddWatchFlags::IN_MODIFY)?;
    Ok(Box::new(inotify))
}

impl Watch for Inotify {
    fn wait(&mut self, limit: Duration) -> io::Result<bool> {
        // Rounded up, or the last millisecond of a wait would be a busy loop.
        let timeout = PollTimeout::try_from(limit.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) | Err(Errno::EINTR) => Ok(false),
            Ok(_) => Ok(self.read_events().map(|_| true)?),
            Err(error) => Err(error.into()),
        }
    }
}
