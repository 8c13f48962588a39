//! The log: segments that hold small payloads, and the edit of each commit. Only the tail segment grows.
//!
//! A write transaction appends a header, its frames and its edit, and syncs once. That makes it durable before the
//! catalog publishes it, so the catalog need not sync: `replay` finds the edits that a crash took from it.

mod frames;
mod replay;
mod witness;
mod writer;

use std::num::NonZero;

use bergy_format::FileKey;
use bergy_format::frame;
use bergy_format::record::Extent;
use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

pub(crate) use frames::payload_of;
pub(crate) use replay::{Replay, has_edit_at};
pub(crate) use witness::Witness;
pub(crate) use writer::{LogWriter, Tail, WrittenEdit};

use crate::disk::{File, LOG, Mode, StoreDir};
use crate::{Error, Result};

const OPEN_SEGMENTS: NonZero<usize> = NonZero::<usize>::MIN.saturating_add(3);

/// Reads frames.
pub(crate) struct Log {
    readers: Mutex<LruCache<FileKey, File>>,
}

impl Log {
    pub fn new() -> Self {
        Self { readers: Mutex::new(LruCache::new(OPEN_SEGMENTS)) }
    }

    /// The checked payload of a frame.
    pub fn read(&self, dir: &StoreDir, extent: &Extent) -> Result<Bytes> {
        let open = || dir.open(dir.path((LOG, extent.segment)), Mode::Read);
        let file = self.readers.lock().try_get_or_insert(extent.segment, open)?.clone();
        let bytes = Bytes::from(file.read(extent.offset, extent.len as usize)?);
        let frame = frame::read(&bytes).ok().filter(|frame| frame.checksum == extent.checksum);
        frame.and_then(|frame| payload_of(&frame, &bytes)).ok_or_else(|| {
            Error::corrupt(file.path(), format!("the frame at byte {} fails its checksum", extent.offset))
        })
    }

    pub fn close_files(&self) {
        self.readers.lock().clear();
    }
}
