//! What one process holds of an open store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bergy_format::record::Head;

use crate::cache::Cache;
use crate::call::{Call, Wait};
use crate::catalog::{Catalog, Writer, ensure_store};
use crate::commit::Queue;
use crate::disk::{Locks, Mode, RESERVE, StoreDir};
use crate::maintenance::{Background, vacuum_allowance};
use crate::options::Tuning;
use crate::payload::{Files, Log};
use crate::process::Process;
use crate::{Error, ErrorKind, Options, Result};

pub(crate) struct Engine {
    pub options: Options,
    pub tuning: Tuning,
    pub files: Files,
    pub locks: Arc<Locks>,
    pub catalog: Catalog,
    pub queue: Queue,
    pub background: Background,
    pub process: Process,
    has_reserve: AtomicBool,
}

impl Engine {
    pub fn open(dir: &StoreDir, options: &Options, tuning: Tuning) -> Result<Arc<Self>> {
        options.check()?;
        let first =
            Head { allowance: vacuum_allowance(&tuning, 0), vacuumed_at: dir.now(), ..Head::default() };
        let may_create = !options.must_exist && !options.read_only;
        ensure_store(dir, may_create.then_some(&first), Call::default().wait(options.lock_timeout))?;
        let locks = Locks::open(dir, options.exclusive, options.read_only)?;
        let cache = Cache::new(options.memory_limit / 4);
        Ok(Arc::new(Self {
            catalog: Catalog::open(dir, locks.clone(), options)?,
            files: Files { dir: dir.clone(), cache, log: Log::new(), memory_maps: options.memory_maps },
            options: options.clone(),
            tuning,
            locks,
            queue: Queue::default(),
            background: Background::default(),
            process: Process::current(),
            has_reserve: false.into(),
        }))
    }

    pub fn dir(&self) -> &StoreDir {
        &self.files.dir
    }

    pub fn wait<'a>(&self, call: &'a Call) -> Wait<'a> {
        call.wait(self.options.lock_timeout)
    }

    /// The size of a row group, and of what one task of a scan reads.
    pub fn chunk_bytes(&self) -> usize {
        (self.options.memory_limit / 16).min(16 << 20)
    }

    /// How many chunks may be in work at once.
    pub fn chunks_in_flight(&self) -> usize {
        (2 * self.options.threads - 1).min(self.options.memory_limit / 2 / self.chunk_bytes())
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.options.read_only { Err(Error::invalid("the store is open as read-only")) } else { Ok(()) }
    }

    /// Changes a setting or a tag, which makes no version, and may be the way out of a full disk.
    pub fn write_setting<T>(&self, call: &Call, work: impl Fn(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        self.check_writable()?;
        self.using_reserve(|| self.catalog.write(self.wait(call), &work))
    }

    /// For work that leads to free space: on a full disk, it gives up the reserve and tries again.
    pub fn using_reserve<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        work().or_else(|error| {
            if error.kind() != ErrorKind::DiskFull || !self.dir().remove(&self.dir().root.join(RESERVE))? {
                return Err(error);
            }
            self.has_reserve.store(false, SeqCst);
            work()
        })
    }

    /// Other writes call this first, so that they do not use up the room that the reserve left.
    pub fn ensure_reserve(&self) -> Result<()> {
        if self.has_reserve.load(SeqCst) {
            return Ok(());
        }
        let path = self.dir().root.join(RESERVE);
        let file = self.dir().open(path.clone(), Mode::Create)?;
        if file.len()? < self.tuning.reserve_bytes as u64 {
            // Zeros would take no room on a file system that compresses.
            let noise = std::iter::successors(Some(1u64), |n| {
                Some(n.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
            });
            let words: Vec<_> =
                noise.take(self.tuning.reserve_bytes.div_ceil(8)).map(u64::to_le_bytes).collect();
            file.write(0, words.as_flattened()).inspect_err(|_| drop(self.dir().remove(&path)))?;
        }
        self.has_reserve.store(true, SeqCst);
        Ok(())
    }

    pub fn close(&self) {
        self.background.finish();
        self.catalog.close();
        self.files.cache.clear();
        self.files.log.close_files();
    }
}
