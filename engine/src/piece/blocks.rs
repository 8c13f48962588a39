//! Checksums for a data file, which Parquet's own writer leaves out: one for each block of its body, and one
//! in the catalog for its trailer, which starts with the others.

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use bergy_format::FileKey;
use bergy_format::record::{BLOCK_BYTES, DataFile};
use bytes::Bytes;
use crc32fast::Hasher;

use super::Meter;
use super::footer::use_type_defined_orders;
use crate::disk::{DATA, File, Mode, StoreDir};
use crate::{Error, Result};

const EARLY_SYNC_BYTES: u64 = 2 << 20;
const WRITE_BYTES: usize = 256 << 10;
const BLOCK: usize = BLOCK_BYTES as usize;

pub(super) struct BlockWriter {
    file: Arc<File>,
    meter: Meter,
    /// Lets the disk work while rows are still being encoded, so that the last sync has little left to do.
    early_sync: Option<JoinHandle<Result<()>>>,
    /// The length at which the next one is due.
    next_sync: u64,
    buffer: Vec<u8>,
    len: u64,
    /// The checksum of the current block.
    hasher: Hasher,
    checksums: Vec<u8>,
    body_len: Option<u64>,
}

impl BlockWriter {
    pub fn new(file: File, meter: &Meter, may_spawn: bool) -> Self {
        Self {
            file: Arc::new(file),
            meter: meter.clone(),
            early_sync: None,
            next_sync: if may_spawn { EARLY_SYNC_BYTES } else { u64::MAX },
            buffer: Vec::new(),
            len: 0,
            hasher: Hasher::new(),
            checksums: Vec::new(),
            body_len: None,
        }
    }

    /// A failed sync is reported only once, so its result must not be lost.
    fn join_early_sync(&mut self) -> Result<()> {
        let stopped = |_| Error::io(self.file.path(), "sync", io::ErrorKind::Interrupted.into());
        self.early_sync.take().map_or(Ok(()), |thread| thread.join().map_err(stopped)?)
    }

    /// Writes what is buffered, and starts a sync if enough has gathered.
    pub fn pause(&mut self) -> Result<()> {
        self.drain()?;
        if self.len >= self.next_sync && self.early_sync.as_ref().is_none_or(JoinHandle::is_finished) {
            self.join_early_sync()?;
            let file = self.file.clone();
            self.early_sync = thread::Builder::new().spawn(move || file.sync()).ok();
            self.next_sync = self.len + EARLY_SYNC_BYTES;
        }
        Ok(())
    }

    fn end_block(&mut self) {
        self.checksums.extend(std::mem::take(&mut self.hasher).finalize().to_le_bytes());
    }

    /// Ends the body. Returns what the trailer must start with.
    pub fn end_body(&mut self) -> Vec<u8> {
        if !self.len.is_multiple_of(BLOCK_BYTES) {
            self.end_block();
        }
        self.body_len = Some(self.len);
        std::mem::take(&mut self.checksums)
    }

    fn drain(&mut self) -> Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        if buffer.is_empty() {
            Ok(())
        } else {
            self.meter.write(&self.file, self.len - buffer.len() as u64, &buffer)
        }
    }

    pub fn finish(&mut self, key: FileKey) -> Result<DataFile> {
        // The whole trailer is still in the buffer, behind the last of the body.
        use_type_defined_orders(&mut self.buffer);
        let body_len = self.body_len.unwrap_or(0);
        let checksum = crc32fast::hash(&self.buffer[self.buffer.len() - (self.len - body_len) as usize..]);
        self.drain()?;
        self.join_early_sync()?;
        self.file.sync()?;
        Ok(DataFile { key, len: self.len, body_len, checksum })
    }
}

impl Drop for BlockWriter {
    /// The file must be closed before it can be removed.
    fn drop(&mut self) {
        let _ = self.join_early_sync();
    }
}

impl Write for BlockWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.body_len.is_some() {
            self.buffer.extend_from_slice(bytes);
            self.len += bytes.len() as u64;
            return Ok(bytes.len());
        }
        let room = BLOCK - (self.len % BLOCK_BYTES) as usize;
        let bytes = &bytes[..bytes.len().min(room)];
        self.hasher.update(bytes);
        self.buffer.extend_from_slice(bytes);
        self.len += bytes.len() as u64;
        if bytes.len() == room {
            self.end_block();
        }
        if self.buffer.len() >= WRITE_BYTES {
            self.drain().map_err(io::Error::other)?;
            self.buffer.reserve(WRITE_BYTES + BLOCK);
        }
        Ok(bytes.len())
    }

    /// Nothing reads the file before [`Self::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads a data file, and gives out no byte unchecked.
pub(super) struct BlockReader {
    pub path: PathBuf,
    pub file: DataFile,
    trailer: Bytes,
    body: Body,
}

enum Body {
    /// With a mark for each block that has been checked.
    Mapped(Bytes, Vec<AtomicBool>),
    Plain(File),
}

impl BlockReader {
    pub fn open(dir: &StoreDir, file: &DataFile, mapped: bool) -> Result<Self> {
        let path = dir.path((DATA, file.key));
        let blocks = file.body_len.div_ceil(BLOCK_BYTES);
        let check_len = |len: u64| match len == file.len && file.body_len.saturating_add(4 * blocks) <= len {
            true => Ok(()),
            false => Err(Error::corrupt(&path, format!("it has {len} bytes, and should have {}", file.len))),
        };
        // A 32-bit process soon runs out of addresses, and some file systems have no maps. The plain open then serves,
        // or says why the file cannot be read at all.
        let map = mapped.then(|| dir.disk.map(&path).ok()).flatten();
        let (trailer, body) = if let Some(map) = map {
            check_len(map.len() as u64)?;
            (
                map.slice(file.body_len as usize..),
                Body::Mapped(map, (0..blocks).map(|_| false.into()).collect()),
            )
        } else {
            let open = dir.open(path.clone(), Mode::Read)?;
            check_len(open.len()?)?;
            (open.read(file.body_len, (file.len - file.body_len) as usize)?.into(), Body::Plain(open))
        };
        if crc32fast::hash(&trailer) != file.checksum {
            return Err(Error::corrupt(&path, "its footer fails its checksum"));
        }
        Ok(Self { path, file: *file, trailer, body })
    }

    fn check(&self, number: usize, block: &[u8]) -> Result<()> {
        match self.trailer[4 * number..][..4] == crc32fast::hash(block).to_le_bytes() {
            true => Ok(()),
            false => Err(Error::corrupt(
                &self.path,
                format!("the block at byte {} fails its checksum", number * BLOCK),
            )),
        }
    }

    /// A range that lies in the body or in the trailer.
    pub fn read(&self, range: Range<usize>) -> Result<Bytes> {
        let body_len = self.file.body_len as usize;
        if range.start >= body_len && range.end <= self.file.len as usize {
            return Ok(self.trailer.slice(range.start - body_len..range.end - body_len));
        }
        if range.end > body_len {
            return Err(Error::corrupt(&self.path, "its footer points outside its body"));
        }
        let blocks = range.start / BLOCK..range.end.div_ceil(BLOCK);
        let span = blocks.start * BLOCK..body_len.min(blocks.end * BLOCK);
        match &self.body {
            Body::Mapped(map, checked) => {
                for (number, block) in blocks.zip(map[span].chunks(BLOCK)) {
                    if !checked[number].load(Relaxed) {
                        self.check(number, block)?;
                        checked[number].store(true, Relaxed);
                    }
                }
                Ok(map.slice(range))
            }
            Body::Plain(file) => {
                let bytes = Bytes::from(file.read(span.start as u64, span.len())?);
                blocks.zip(bytes.chunks(BLOCK)).try_for_each(|(number, block)| self.check(number, block))?;
                Ok(bytes.slice(range.start - span.start..range.end - span.start))
            }
        }
    }

    pub fn check_all(&self) -> Result<()> {
        let len = self.file.body_len as usize;
        (0..len)
            .step_by(WRITE_BYTES)
            .try_for_each(|start| self.read(start..len.min(start + WRITE_BYTES)).map(drop))
    }
}
