//! `backup`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bergy::{ErrorKind, Store, Version};
use clap::{Args, ValueHint};

use crate::arguments::StorePath;
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::open::{MAIN, OpenFlags};
use crate::progress::Bar;
use crate::terminal::say;

/// Under `--follow`, a pause lets a burst of commits make one update. It grows with the time that an update takes.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_PER_UPDATE: u32 = 4;
/// Tags, cursors, settings, maintenance and branches end no wait for a commit, so they are looked for this often.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Make a consistent copy of a store, or bring one up to date, while others go on writing
#[derive(Args)]
#[command(
    after_help = "Example:\n  bergy backup plant plant-backup\n  bergy backup plant plant-backup --update"
)]
pub struct Backup {
    #[command(flatten)]
    store: StorePath,
    /// Where the copy goes: a new or empty directory, or with --update an earlier backup of this store
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// Copy only what the backup in DIR lacks, or begin one
    #[arg(long)]
    update: bool,
    /// Keep updating after each commit, until Ctrl-C. Implies --update
    #[arg(long)]
    follow: bool,
}

impl Backup {
    pub fn run(self, open: &OpenFlags) -> Result {
        // A backup covers every branch, and its version is main's.
        let store = open.open(&self.store)?.branch(MAIN)?;
        let mut version = self.copy(&store)?;
        self.announce(version);
        if !self.follow {
            return Ok(());
        }
        let watched = store.with_monitor(|_| interrupt::go_on());
        let mut pause = LEAST_PAUSE;
        loop {
            sleep(pause)?;
            watched.wait_for_commit(version, Some(LONGEST_WAIT))?;
            let start = Instant::now();
            match self.copy(&store) {
                Ok(next) if next == version => {}
                Ok(next) => {
                    version = next;
                    self.announce(version);
                }
                Err(error) if error.kind() == ErrorKind::Busy => say(format!("warning: {error}")),
                Err(error) => return Err(error.into()),
            }
            pause = LEAST_PAUSE.max(start.elapsed() * PAUSE_PER_UPDATE);
        }
    }

    fn copy(&self, store: &Store) -> bergy::Result<Version> {
        let bar = Bar::new("copying");
        let store = bar.watch(store);
        if self.update || self.follow { store.update_backup(&self.dir) } else { store.backup(&self.dir) }
    }

    fn announce(&self, version: Version) {
        say(format!("backed up version {version} to {:?}", self.dir));
    }
}

/// A sleep that Ctrl-C ends.
fn sleep(span: Duration) -> Result {
    let end = Instant::now() + span;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        if interrupt::pressed() {
            return Err(Failure::Interrupted);
        }
        std::thread::sleep(left.min(LEAST_PAUSE));
    }
    Ok(())
}
