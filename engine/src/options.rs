use std::time::Duration;

use bytesize::ByteSize;

use crate::error::excerpt;
use crate::{Error, Result};

const MIN_MEMORY: usize = 1 << 20;
const MAX_THREADS: usize = 1024;

/// How to open a store.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let store = bergy::Options::new().memory_limit(32 << 20).threads(1).open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) read_only: bool,
    pub(crate) must_exist: bool,
    pub(crate) exclusive: bool,
    pub(crate) memory_limit: usize,
    pub(crate) threads: usize,
    pub(crate) memory_maps: bool,
    pub(crate) lock_timeout: Duration,
    pub(crate) auto_maintenance: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            read_only: false,
            must_exist: false,
            exclusive: false,
            memory_limit: 256 << 20,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory_maps: true,
            lock_timeout: Duration::from_secs(60),
            auto_maintenance: true,
        }
    }
}

impl Options {
    /// The defaults, which suit most programs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses every write. The store must exist.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Fails where there is no store, rather than creating one.
    pub fn must_exist(self, must_exist: bool) -> Self {
        Self { must_exist, ..self }
    }

    /// Keeps every other process out. Commits are faster, and no byte-range locks are needed.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// The bytes that caches and one running operation size themselves to. The default is 256 MiB.
    pub fn memory_limit(self, memory_limit: usize) -> Self {
        Self { memory_limit, ..self }
    }

    /// The threads that one operation uses, the caller's included. The default is one per core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Whether data files are mapped, which is the default. Turn it off for removable media, where a
    /// failed read of a mapped file ends the process.
    pub fn memory_maps(self, memory_maps: bool) -> Self {
        Self { memory_maps, ..self }
    }

    /// How long to wait for another writer before failing as busy. The default is a minute.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Whether flushes, compactions and vacuums start by themselves after writes, which is the default.
    pub fn auto_maintenance(self, auto_maintenance: bool) -> Self {
        Self { auto_maintenance, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.memory_limit < MIN_MEMORY {
            return Err(Error::invalid(format!(
                "a memory limit of {} bytes is below 1 MiB",
                self.memory_limit
            )));
        }
        if !(1..=MAX_THREADS).contains(&self.threads) {
            return Err(Error::invalid(format!("use 1 to {MAX_THREADS} threads, not {}", self.threads)));
        }
        Ok(())
    }
}

/// Reads a number of bytes such as `32MiB`, `1.5 GB` or `64M`, for [`Options::memory_limit`].
///
/// ```
/// assert_eq!(bergy::parse_size("32MiB")?, 32 << 20);
/// assert_eq!(bergy::parse_size("32m")?, 32 << 20);
/// assert_eq!(bergy::parse_size("1.5 GB")?, 1_500_000_000);
/// # Ok::<(), bergy::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<usize> {
    let too_large = |_| Error::invalid(format!("{:?} is more than this machine can address", excerpt(text)));
    usize::try_from(parse_bytes(text)?).map_err(too_large)
}

/// A size on a disk, which may be more than a 32-bit machine can address.
pub(crate) fn parse_bytes(text: &str) -> Result<u64> {
    let wrong = || {
        Error::invalid(format!("{:?} is not a size. Write one such as 32MiB, 500MB or 2GiB", excerpt(text)))
    };
    let spelt = text.trim().trim_start_matches('+');
    // A lone letter is a binary unit here, as in `sort` and `dd`, where the library would read a decimal one.
    let rest_of_unit = match spelt.chars().last() {
        Some('b' | 'B') => "",
        Some('0'..='9' | '.' | 'i' | 'I') => "B",
        _ => "iB",
    };
    let size: ByteSize = format!("{spelt}{rest_of_unit}").parse().map_err(|_| wrong())?;
    // The library stops at its largest number.
    Some(size.as_u64()).filter(|bytes| (1..u64::MAX).contains(bytes)).ok_or_else(wrong)
}

/// How much of the machine one operation takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub memory_limit: usize,
    pub threads: usize,
}

impl Budget {
    /// The size of a row group, and of what one task of a scan reads.
    pub fn chunk_bytes(&self) -> usize {
        (self.memory_limit / 16).min(16 << 20)
    }

    /// How many chunks may be in work at once.
    pub fn chunks_in_flight(&self) -> usize {
        (2 * self.threads - 1).min(self.memory_limit / 2 / self.chunk_bytes())
    }
}

/// Sizes that tests shrink, so that a few rows meet what otherwise takes millions.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A piece up to this size goes to the log. A partition is flushed at 16 times this.
    pub small_bytes: usize,
    /// Rows in a Parquet page.
    pub page_rows: usize,
    /// Rows in a row group.
    pub group_rows: usize,
    /// Rows in a file. One with a key index takes an eighth of this, since the index is sorted in memory.
    pub file_rows: usize,
    /// The length at which a log segment is sealed.
    pub segment_bytes: u64,
    /// The step in which a segment grows. A sync that changes no length is much quicker.
    pub log_padding: u64,
    /// The weight of edits after which a checkpoint is due. A small commit weighs about 2.5 KiB.
    pub checkpoint_bytes: u64,
    /// The size of the reserve file.
    pub reserve_bytes: usize,
}

impl Tuning {
    /// What any commit takes from the allowance between two vacuums, beside its payloads.
    pub(crate) fn commit_cost(&self) -> u64 {
        (self.segment_bytes / 128).max(1)
    }

    /// A vacuum reads the whole catalog, so the more versions it leaves, the longer until the next.
    pub(crate) fn vacuum_allowance(&self, versions: u64) -> u64 {
        self.commit_cost().saturating_mul(256.max(versions / 4))
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            small_bytes: 256 << 10,
            page_rows: 8 << 10,
            group_rows: 128 << 10,
            file_rows: 8 << 20,
            segment_bytes: 8 << 20,
            log_padding: 128 << 10,
            checkpoint_bytes: 640 << 10,
            reserve_bytes: 1 << 20,
        }
    }
}
