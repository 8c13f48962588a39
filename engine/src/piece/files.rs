//! Opening payloads, through the cache.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bergy_format::record::{Extent, IndexInfo, Location};
use bergy_format::{frame, key_index};
use roaring::RoaringBitmap;

use super::stopwatch::Stopwatch;
use super::{IndexFile, Meter, ParquetFile, Payload, Piece, PieceIndex, Place, Purpose, Room, Rows};
use crate::cache::{Cache, CacheKey};
use crate::disk::{DATA, LOG, Locks, StoreDir, changed_error};
use crate::error::no_panic;
use crate::log::Log;
use crate::options::{Budget, Tuning};
use crate::{Error, Options, Result};

/// All that a scan or a stager needs: a store's payloads, and a budget to work within.
#[derive(Clone)]
pub(crate) struct Files {
    pub dir: StoreDir,
    pub locks: Arc<Locks>,
    pub cache: Arc<Cache>,
    pub log: Arc<Log>,
    pub budget: Budget,
    pub tuning: Tuning,
    pub read_only: bool,
    /// Every write to the data folder goes through it.
    pub meter: Meter,
    pub stopwatch: Stopwatch,
    memory_maps: bool,
    /// The bytes that may still be read, where there is a limit.
    quota: Option<Arc<AtomicI64>>,
}

impl Files {
    pub fn new(dir: &StoreDir, locks: Arc<Locks>, cache: Cache, options: &Options, tuning: Tuning) -> Self {
        Self {
            dir: dir.clone(),
            // With no lock file, no vacuum can see what this process reads.
            memory_maps: options.memory_maps && locks.are_visible(),
            meter: Meter { room: Room::new(dir, locks.clone(), tuning), purpose: Purpose::Write },
            locks,
            cache: Arc::new(cache),
            log: Arc::new(Log::new()),
            budget: Budget { memory_limit: options.memory_limit, threads: options.threads },
            tuning,
            read_only: options.read_only,
            stopwatch: Stopwatch::start(dir.now()),
            quota: None,
        }
    }

    /// The same files for the holder of the write lock, who must not keep others waiting. They refuse every data
    /// file, and frames beyond a small quota.
    pub fn with_quota(&self) -> Arc<Self> {
        const QUOTA_BYTES: i64 = 256 << 10;
        let budget = Budget { threads: 1, ..self.budget };
        Arc::new(Self { budget, quota: Some(Arc::new(AtomicI64::new(QUOTA_BYTES))), ..self.clone() })
    }

    /// The same files for maintenance, which may use more of the size cap, and has nothing given up for it.
    pub fn for_upkeep(&self) -> Arc<Self> {
        Arc::new(Self { meter: Meter { purpose: Purpose::Upkeep, ..self.meter.clone() }, ..self.clone() })
    }

    pub fn is_over_quota(&self) -> bool {
        self.quota.as_ref().is_some_and(|left| left.load(Relaxed) < 0)
    }

    fn charge(&self, bytes: u64) -> Result<()> {
        if let Some(left) = &self.quota {
            left.fetch_sub(bytes.min(u32::MAX.into()) as i64, Relaxed);
        }
        if self.is_over_quota() { Err(Error::internal("a read went over its quota")) } else { Ok(()) }
    }

    pub fn open(&self, piece: &Piece) -> Result<Arc<Payload>> {
        self.charge(if piece.is_file() { u64::MAX } else { piece.bytes() })?;
        let Some(location) = piece.location() else { return self.load(piece).map(Arc::new) };
        if let Some(payload) = self.cached::<Payload>(location)?.filter(|payload| payload.suits(piece)) {
            return Ok(payload);
        }
        let payload = Arc::new(self.load(piece)?);
        if matches!(piece.place, Place::Stored(_)) {
            let index_bytes =
                piece.info.rows as usize * key_index::ENTRY_BYTES * piece.schema.definition.indexes.len();
            let bytes = match &*payload {
                // A frame may be compressed.
                Payload::Rows(_) => {
                    piece.bytes().max(piece.info.raw_bytes) as usize
                        + index_bytes
                        + 256 * piece.schema.columns().len()
                }
                Payload::File(file) => file.memory().max(self.least_file_weight()),
            };
            self.cache.put(CacheKey::Payload(location), payload.clone(), bytes);
        }
        Ok(payload)
    }

    /// A vacuum that could not see this process's pin may have emptied a file, and reading its map would end the process.
    fn is_intact(&self, location: Location) -> Result<bool> {
        let Location::File(file) = location else { return Ok(true) };
        Ok(self.dir.len(self.dir.path((DATA, file.key)))? == Some(file.len))
    }

    /// For a reader that comes back to an open piece after a pause of any length.
    pub fn check_intact(&self, piece: &Piece) -> Result<()> {
        match piece.location() {
            Some(location @ Location::File(file)) if !self.is_intact(location)? => {
                Err(changed_error(&self.dir.path((DATA, file.key))))
            }
            _ => Ok(()),
        }
    }

    fn cached<T: Any + Send + Sync>(&self, location: Location) -> Result<Option<Arc<T>>> {
        let Some(open) = self.cache.get(CacheKey::Payload(location)) else { return Ok(None) };
        if !self.is_intact(location)? {
            self.cache.remove(CacheKey::Payload(location));
            return Ok(None);
        }
        Ok(Some(open))
    }

    /// Bounds how many maps or open files the cache holds.
    fn least_file_weight(&self) -> usize {
        self.cache.budget() / if self.memory_maps { 2048 } else { 64 }
    }

    pub(super) fn open_index(&self, index: &PieceIndex) -> Result<Arc<IndexFile>> {
        self.charge(u64::MAX)?;
        let location = Location::File(index.info.file);
        if let Some(file) = self.cached(location)? {
            return Ok(file);
        }
        let file = Arc::new(IndexFile::open(&self.dir, &index.info, self.memory_maps)?);
        if index.staged.is_none() {
            self.cache.put(CacheKey::Payload(location), file.clone(), self.least_file_weight());
        }
        Ok(file)
    }

    /// Checks every byte of an index on the disk.
    pub fn check_index(&self, index: &IndexInfo) -> Result<()> {
        IndexFile::open(&self.dir, index, self.memory_maps)?.check()
    }

    /// Reads from the disk, whatever the cache holds.
    fn load(&self, piece: &Piece) -> Result<Payload> {
        let rows = |bytes| Rows::decode(bytes, piece).map(Payload::Rows);
        match &piece.place {
            Place::Memory(bytes) => rows(bytes.clone()),
            Place::Stored(Location::Log(extent)) => {
                let payload = self.log.read(&self.dir, extent)?;
                let blame = |why: &str| Error::corrupt(&self.dir.path((LOG, extent.segment)), why);
                no_panic(|| rows(payload).map_err(|error| blame(&error.to_string())), blame)
            }
            Place::Stored(Location::File(file)) | Place::Staged(file, _) => {
                let blame = |why: &str| Error::corrupt(&self.dir.path((DATA, file.key)), why);
                no_panic(|| ParquetFile::open(self, file, piece, self.memory_maps).map(Payload::File), blame)
            }
        }
    }

    /// Checks every byte of a piece on the disk.
    pub fn check(&self, piece: &Piece) -> Result<()> {
        match self.load(piece)? {
            Payload::Rows(_) => Ok(()),
            Payload::File(file) => file.check(),
        }
    }

    pub fn bitmap(&self, extent: &Extent, rows: u32) -> Result<RoaringBitmap> {
        self.charge(extent.len.into())?;
        let damaged = |problem: String| Error::corrupt(&self.dir.path((LOG, extent.segment)), problem);
        let bitmap =
            frame::decode_bitmap(&self.log.read(&self.dir, extent)?).map_err(|e| damaged(e.to_string()))?;
        if bitmap.len() == u64::from(rows) {
            Ok(bitmap)
        } else {
            Err(damaged("a bitmap has the wrong count".into()))
        }
    }
}
