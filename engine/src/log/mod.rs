//! The log: segments of frames, of which only the tail grows.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::Arc;

use bergy_format::frame::{self, Content, Header, Label};
use bergy_format::record::{Definition, Extent, Head, Tail};
use bergy_format::{DefinitionId, FileKey, TableId, seal};
use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::{File, LOG, Mode, StoreDir};
use crate::options::Tuning;
use crate::{Error, ErrorKind, Result};

/// Few, since an open segment keeps its space after another process has removed it.
const OPEN_SEGMENTS: NonZero<usize> = NonZero::<usize>::MIN.saturating_add(3);

const ZEROS: [u8; 4096] = [0; 4096];

pub(crate) struct Log {
    readers: Mutex<LruCache<FileKey, Arc<File>>>,
    /// The segment that this process last wrote to.
    writer: Mutex<Option<OpenTail>>,
}

struct OpenTail {
    segment: FileKey,
    file: File,
    /// The file is at least this long.
    allocated: u64,
    /// Those that this process has written to it.
    labels: HashSet<(TableId, DefinitionId)>,
}

impl Log {
    pub fn new() -> Self {
        Self { readers: Mutex::new(LruCache::new(OPEN_SEGMENTS)), writer: Mutex::default() }
    }

    /// The checked payload of a frame.
    pub fn read(&self, dir: &StoreDir, extent: &Extent) -> Result<Bytes> {
        let open = || dir.open(dir.path((LOG, extent.segment)), Mode::Read).map(Arc::new);
        let file = self.readers.lock().try_get_or_insert(extent.segment, open)?.clone();
        let bytes = file.read(extent.offset, extent.len as usize)?;
        match frame::read(&bytes) {
            Ok(frame) if frame.checksum == extent.checksum => Ok(Bytes::from(bytes).slice(frame.payload)),
            _ => Err(Error::corrupt(
                file.path(),
                format!("the frame at byte {} fails its checksum", extent.offset),
            )),
        }
    }

    pub fn close_files(&self) {
        self.readers.lock().clear();
        self.writer.lock().take();
    }
}

/// Adds frames for one catalog write transaction. They count only once that commits the new length.
pub(crate) struct LogWriter<'a> {
    end: Option<Tail>,
    segments: u64,
    log: &'a Log,
    dir: &'a StoreDir,
    tuning: &'a Tuning,
    tail: Option<OpenTail>,
    is_new: bool,
    pending: Vec<u8>,
}

impl<'a> LogWriter<'a> {
    pub fn new(log: &'a Log, dir: &'a StoreDir, tuning: &'a Tuning, head: &Head) -> Self {
        Self {
            end: head.tail,
            segments: head.segments,
            log,
            dir,
            tuning,
            tail: None,
            is_new: false,
            pending: Vec::new(),
        }
    }

    pub fn end(&self) -> (Option<Tail>, u64) {
        (self.end, self.segments)
    }

    /// Makes later commits go to a new segment.
    pub fn seal(&mut self) {
        self.end = None;
    }

    pub fn began_segment(&self) -> bool {
        self.is_new && self.segments > 1
    }

    fn open_tail(&mut self) -> Result<(OpenTail, Tail)> {
        let known = self.log.writer.lock().take();
        if let Some(tail) = self.end.filter(|tail| tail.len < self.tuning.segment_bytes) {
            let file = match known.filter(|known| known.segment == tail.segment) {
                Some(known) => return Ok((known, tail)),
                None => self.dir.open(self.dir.path((LOG, tail.segment)), Mode::Write),
            };
            match file {
                Ok(file) => {
                    return Ok((
                        OpenTail { segment: tail.segment, file, allocated: 0, labels: HashSet::new() },
                        tail,
                    ));
                }
                // A lost tail is for readers to report. It need not stop new writes.
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                Err(error) => return Err(error),
            }
        }
        self.segments += 1;
        let segment = FileKey { origin: self.segments, random: self.dir.disk.random() };
        self.is_new = true;
        Ok((
            OpenTail {
                segment,
                file: self.dir.create((LOG, segment))?,
                allocated: 0,
                labels: HashSet::new(),
            },
            Tail { segment, len: 0 },
        ))
    }

    /// Gives a payload its place. [`Self::write`] puts it there.
    pub fn add(&mut self, header: Header, payload: &[u8]) -> Result<Extent> {
        let tail = match self.end.filter(|_| self.tail.is_some()) {
            Some(tail) => tail,
            None => {
                let (open, tail) = self.open_tail()?;
                self.tail = Some(open);
                tail
            }
        };
        let start = self.pending.len();
        let checksum = frame::write(header, payload, &mut self.pending);
        let len = (self.pending.len() - start) as u32;
        self.end = Some(Tail { len: tail.len + u64::from(len), ..tail });
        Ok(Extent { segment: tail.segment, offset: tail.len, len, checksum })
    }

    /// Follows the first rows of a definition in this segment with a label, for a rescue.
    pub fn label(
        &mut self,
        table: TableId,
        name: &str,
        id: DefinitionId,
        definition: &Definition,
    ) -> Result<()> {
        if self.tail.as_mut().is_some_and(|open| open.labels.insert((table, id))) {
            let label = Label { name: name.to_owned(), definition: definition.clone() };
            self.add(Header::new(table, Content::Label(id)), &seal::seal(&[], &label))?;
        }
        Ok(())
    }

    /// Writes the frames added so far, so that the next commit of a group can read them.
    pub fn write(&mut self) -> Result<()> {
        let (Some(open), Some(Tail { len: end, .. }), false) =
            (&mut self.tail, self.end, self.pending.is_empty())
        else {
            return Ok(());
        };
        let offset = end - self.pending.len() as u64;
        if end > open.allocated {
            open.allocated = open.file.len()?;
        }
        open.file.write(offset, &self.pending)?;
        if end > open.allocated {
            let padded = end.next_multiple_of(self.tuning.log_padding.max(1));
            // Page by page: the system caches one large write as one unit, and each later sync pays for all of it.
            let mut at = end;
            while at < padded {
                let next = (at + 1).next_multiple_of(ZEROS.len() as u64).min(padded);
                open.file.write(at, &ZEROS[..(next - at) as usize])?;
                at = next;
            }
            open.allocated = padded;
        }
        self.pending.clear();
        Ok(())
    }

    /// Makes the frames durable. It must come before the catalog commits.
    pub fn sync(mut self) -> Result<()> {
        let Some(open) = &self.tail else { return Ok(()) };
        open.file.sync()?;
        if self.is_new {
            self.dir.sync_folder(LOG)?;
        }
        *self.log.writer.lock() = self.tail.take();
        Ok(())
    }
}

impl Drop for LogWriter<'_> {
    /// A segment that was begun for a commit that failed before its sync belongs to no version.
    fn drop(&mut self) {
        if let Some(OpenTail { segment, .. }) = self.tail.take().filter(|_| self.is_new) {
            let _ = self.dir.remove(&self.dir.path((LOG, segment)));
        }
    }
}
