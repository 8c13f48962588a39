//! Keeping a store's directory under its size cap, with any number of processes.
//!
//! The cap is divided into units, and a process holds a lock for each unit that it may still write. It takes its locks
//! first, then counts everybody's, and then measures the directory. So of two that ask at once, one sees the other.
//! A unit is given back only once the bytes written under it are in the files.

mod space;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use bergy_format::Version;
use parking_lot::Mutex;

pub(crate) use space::{Levels, Space};

use crate::disk::{File, Lock, LockId, Locks, StoreDir};
use crate::options::Tuning;
use crate::{Error, ErrorKind, Result};

const UNITS: u64 = 256;
const NO_CAP: u64 = 0;
/// After so long, a disk that was full may have room again.
const CEILING_MICROS: u64 = 86_400_000_000;

/// Who asks for room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A write that adds data. The store gives things up for it.
    Write,
    /// Maintenance or a delete, which may use more of the cap, since it leads to room being freed.
    Upkeep,
}

/// What gives things up when room runs out. It is maintenance, which lies above this layer.
pub(crate) trait Relief: Send + Sync {
    /// Tries to make room for so many more bytes.
    fn make_room(&self, wanted: u64);
    /// Says what holds the space.
    fn explain(&self) -> Option<String>;
}

pub(crate) struct Room {
    dir: StoreDir,
    locks: Arc<Locks>,
    tuning: Tuning,
    cap: AtomicU64,
    state: Mutex<State>,
    relief: OnceLock<Weak<dyn Relief>>,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    /// What the directory was charged when it was last measured, and what this process has been granted since.
    charged: u64,
    /// What it was charged when the store last made all the room that it could, if that was too little.
    settled: u64,
    /// What it was charged when the disk was full, and the wall clock then.
    ceiling: Option<(u64, i64)>,
}

/// Bytes that this process may write.
struct Lease {
    units: Grant,
    left: u64,
    cap: u64,
    /// What the directory may be charged once every lease has been used.
    level: u64,
}

/// Keeps room taken until the write is done.
#[derive(Clone, Default)]
pub(crate) struct Grant {
    _units: Option<Arc<Vec<Lock>>>,
}

impl Room {
    pub fn new(dir: &StoreDir, locks: Arc<Locks>, tuning: Tuning) -> Arc<Self> {
        let cap = NO_CAP.into();
        Arc::new(Self {
            dir: dir.clone(),
            locks,
            tuning,
            cap,
            state: Mutex::default(),
            relief: OnceLock::new(),
        })
    }

    pub fn set_relief(&self, relief: Weak<dyn Relief>) {
        let _ = self.relief.set(relief);
    }

    /// Each pin passes on what the head says, so a cap holds from the next call of every process.
    pub fn set_cap(&self, cap: Option<u64>) {
        self.cap.store(cap.unwrap_or(NO_CAP), Relaxed);
    }

    pub fn cap(&self) -> Option<u64> {
        Some(self.cap.load(Relaxed)).filter(|cap| *cap != NO_CAP)
    }

    /// Absent if there is no cap.
    pub fn levels(&self) -> Option<Levels> {
        let cap = self.cap()?;
        let ceiling =
            self.state.lock().ceiling.filter(|(_, then)| self.dir.now().abs_diff(*then) < CEILING_MICROS);
        Some(Levels { cap, size: ceiling.map_or(cap, |(charged, _)| charged.min(cap)) })
    }

    pub fn measure(&self) -> Result<Space> {
        Space::measure(&self.dir, &self.tuning)
    }

    /// Whether it is time to make room. Where the last attempt fell short, the directory must have grown since.
    pub fn is_short(&self) -> bool {
        self.levels().is_some_and(|levels| {
            let state = self.state.lock();
            state.charged > levels.alarm().max(state.settled + levels.size / 32)
        })
    }

    /// Notes that the store has made all the room that it wants to, or can.
    pub fn settle(&self, space: &Space, levels: Levels) {
        let mut state = self.state.lock();
        state.charged = space.charged();
        state.settled = if state.charged > levels.alarm() { state.charged } else { 0 };
    }

    /// If this is a full disk's error, the store keeps below its present size for a while.
    pub fn note_failure(&self, error: &Error) {
        if error.kind() == ErrorKind::DiskFull
            && error.file().is_some()
            && self.levels().is_some()
            && let Ok(space) = self.measure()
        {
            let mut state = self.state.lock();
            state.ceiling = Some((space.charged(), self.dir.now()));
            state.charged = space.charged();
            state.settled = 0;
        }
    }

    /// Has maintenance make room, if `error` is one that this can cure. Says whether it tried.
    pub fn relieve(&self, error: &Error, purpose: Purpose, wanted: u64) -> bool {
        let may_help =
            error.kind() == ErrorKind::DiskFull && purpose == Purpose::Write && self.levels().is_some();
        self.relief
            .get()
            .and_then(Weak::upgrade)
            .filter(|_| may_help)
            .map(|relief| relief.make_room(wanted))
            .is_some()
    }

    /// Runs `write`, which adds at most `bytes` to the directory, if the cap has room for them.
    pub fn spending<T>(&self, bytes: u64, purpose: Purpose, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let _grant = match self.levels() {
            Some(levels) => self.take(bytes, purpose, levels)?.ok_or_else(|| refusal(levels))?,
            None => Grant::default(),
        };
        write().inspect_err(|error| self.note_failure(error))
    }

    /// Adds what holds the space to the error of a write that no relief could help.
    pub fn explained(&self, error: Error) -> Error {
        let is_full = error.kind() == ErrorKind::DiskFull && self.levels().is_some();
        match self
            .relief
            .get()
            .and_then(Weak::upgrade)
            .filter(|_| is_full)
            .and_then(|relief| relief.explain())
        {
            Some(holders) => Error::new(ErrorKind::DiskFull, format!("{error}. {holders}")),
            None => error,
        }
    }

    fn take(&self, bytes: u64, purpose: Purpose, levels: Levels) -> Result<Option<Grant>> {
        let limit = if purpose == Purpose::Write { levels.write_limit() } else { levels.upkeep_limit() };
        let mut state = self.state.lock();
        let covers = |lease: &Lease| lease.left >= bytes && lease.cap == levels.cap && lease.level <= limit;
        if !state.lease.as_ref().is_some_and(covers) {
            state.lease = None;
            let unit = levels.cap.div_ceil(UNITS);
            let wanted = bytes.div_ceil(unit).max(1);
            let free =
                (0..UNITS).filter_map(|number| self.locks.try_take(unit_lock(Version(number))).transpose());
            let units = free.take(wanted as usize).collect::<Result<Vec<_>>>()?;
            let leased = self.locks.pins(unit_lock, Version(UNITS))?.len() as u64;
            state.charged = self.measure()?.charged();
            state.settled = state.settled.min(state.charged);
            let level = state.charged + leased * unit;
            if units.len() as u64 == wanted && level <= limit {
                let units = Grant { _units: Some(units.into()) };
                state.lease = Some(Lease { units, left: wanted * unit, cap: levels.cap, level });
            }
        }
        let Some(lease) = &mut state.lease else { return Ok(None) };
        lease.left -= bytes;
        let grant = lease.units.clone();
        state.charged += bytes;
        Ok(Some(grant))
    }
}

/// Units take the lowest numbers among the locks of staged files, whose origins are random.
fn unit_lock(number: Version) -> LockId {
    LockId::Stager(number.0)
}

fn refusal(levels: Levels) -> Error {
    let message = format!(
        "the store is at its max-size of {} bytes. Nothing was written. Raise it, write less at once, or free space",
        levels.cap
    );
    Error::new(ErrorKind::DiskFull, message)
}

/// Writes data files and scratch files within the cap.
#[derive(Clone)]
pub(crate) struct Meter {
    pub room: Arc<Room>,
    pub purpose: Purpose,
}

impl Meter {
    pub fn write(&self, file: &File, offset: u64, bytes: &[u8]) -> Result<()> {
        let len = bytes.len() as u64;
        let write = || self.room.spending(len, self.purpose, || file.write(offset, bytes));
        match write() {
            Err(error) if self.room.relieve(&error, self.purpose, len) => {
                write().map_err(|error| self.room.explained(error))
            }
            result => result,
        }
    }
}
