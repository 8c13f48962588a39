//! Rows that wait on the disk because they do not fit in memory. Nothing here is synced or outlives its process.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use super::{Files, Meter, StagedFile, slices};
use crate::disk::{DATA, File, LockId};
use crate::{Error, Result};

/// A reader holds one block at a time, which is this share of the memory limit.
const BLOCKS_IN_MEMORY: usize = 256;

/// A queue of batches in a file. As an iterator, it gives them back in order.
pub(crate) struct Scratch {
    file: File,
    meter: Meter,
    len: u64,
    block_bytes: usize,
    blocks: VecDeque<Block>,
    /// Last, so that the file is closed before it is removed.
    _staged: Option<Arc<StagedFile>>,
}

impl Files {
    /// A name for a new file in the data folder, which no vacuum removes while the result lives.
    pub(super) fn stage_file(&self) -> Result<Arc<StagedFile>> {
        let origin = self.dir.disk.random() >> 8;
        Ok(StagedFile::new(&self.dir, origin, self.locks.share(LockId::Stager(origin))?.into()))
    }
}

/// One compressed Arrow stream.
struct Block {
    offset: u64,
    len: usize,
    checksum: u32,
}

impl Scratch {
    /// The file is in the store, or for a read-only store in the system's temporary folder.
    pub fn create(files: &Files) -> Result<Self> {
        let dir = &files.dir;
        let staged = (!files.read_only).then(|| files.stage_file()).transpose()?;
        let file = match &staged {
            Some(staged) => dir.create((DATA, staged.key))?,
            None => {
                // No vacuum looks there, so the file loses its name at once.
                let path = std::env::temp_dir().join(format!("bergy-{:016x}", dir.disk.random()));
                let file = dir.create_file(path.clone())?;
                dir.remove(&path)?;
                file
            }
        };
        let block_bytes = files.budget.memory_limit / BLOCKS_IN_MEMORY;
        Ok(Self {
            file,
            meter: files.meter.clone(),
            len: 0,
            block_bytes,
            blocks: VecDeque::new(),
            _staged: staged,
        })
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for (rows, _) in slices(batch, usize::MAX, self.block_bytes) {
            let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
            stream.write(&rows)?;
            let bytes = zstd::bulk::compress(&stream.into_inner()?, 1).map_err(Error::internal)?;
            self.meter.write(&self.file, self.len, &bytes)?;
            let checksum = crc32fast::hash(&bytes);
            self.blocks.push_back(Block { offset: self.len, len: bytes.len(), checksum });
            self.len += bytes.len() as u64;
        }
        Ok(())
    }

    /// The batches in order, which stay in the queue.
    pub fn replay(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.blocks.iter().map(|block| self.read(block))
    }

    fn read(&self, block: &Block) -> Result<RecordBatch> {
        let bytes = self.file.read(block.offset, block.len)?;
        if crc32fast::hash(&bytes) != block.checksum {
            return Err(Error::corrupt(self.file.path(), "a block of scratch rows fails its checksum"));
        }
        let stream = zstd::decode_all(&bytes[..]).map_err(Error::internal)?;
        let batch = StreamReader::try_new(&stream[..], None)?.next().transpose()?;
        batch.ok_or_else(|| Error::internal("a block of scratch rows is empty"))
    }
}

impl Iterator for Scratch {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.blocks.pop_front()?;
        Some(self.read(&block))
    }
}
