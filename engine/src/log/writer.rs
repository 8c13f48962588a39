//! Appending one write transaction to the log.

use std::collections::HashSet;

use bergy_format::edit::{EditHeader, LogPosition, LoggedEdit, Step};
use bergy_format::frame::{Content, Header, Label};
use bergy_format::record::{Definition, Extent};
use bergy_format::{DefinitionId, FileKey, TableId, seal};

use super::frames::Packer;
use super::has_edit_at;
use crate::disk::{File, LOG, Mode, StoreDir, changed_error};
use crate::options::Tuning;
use crate::{Error, Result};

const ZEROS: [u8; 4096] = [0; 4096];

/// What a handle keeps from one of its write transactions to the next.
pub(crate) struct Tail {
    open: Option<OpenSegment>,
    packer: Packer,
}

struct OpenSegment {
    key: FileKey,
    file: File,
    id: (u64, u64),
    /// The file is at least this long.
    allocated: u64,
    /// Those that this handle has written to it.
    labels: HashSet<(TableId, DefinitionId)>,
}

impl Tail {
    pub fn new() -> Self {
        Self { open: None, packer: Packer::new() }
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    /// A cancelled edit's labels will be overwritten.
    pub fn forget_labels(&mut self) {
        self.open.iter_mut().for_each(|open| open.labels.clear());
    }

    /// Opens the segment of `position`. Returns false if earlier commits went to it, and it is missing or cut short.
    pub fn open_at(&mut self, dir: &StoreDir, position: &LogPosition) -> Result<bool> {
        if let Some(open) = self.open.as_mut().filter(|open| open.key == position.segment) {
            let path = open.file.path();
            let status =
                dir.status(path)?.filter(|status| status.id == open.id && status.len >= position.offset);
            open.allocated = status.ok_or_else(|| changed_error(path))?.len;
            return Ok(true);
        }
        let name = (LOG, position.segment);
        let file = match position.offset {
            0 => Some(dir.create(name)?),
            _ => dir.open_if_there(dir.path(name), Mode::Write)?,
        };
        let Some(file) = file else { return Ok(false) };
        let status = file.status()?;
        let segment = OpenSegment {
            key: position.segment,
            file,
            id: status.id,
            allocated: status.len,
            labels: HashSet::new(),
        };
        self.open = Some(segment).filter(|_| status.len >= position.offset);
        Ok(self.open.is_some())
    }
}

/// Gathers a write transaction's frames, and then appends them with its edit.
pub(crate) struct LogWriter<'a> {
    dir: &'a StoreDir,
    tuning: &'a Tuning,
    segment: &'a mut OpenSegment,
    packer: &'a mut Packer,
    start: LogPosition,
    /// Room for the header, then the frames.
    buffer: Vec<u8>,
    /// Frames before this place in the buffer are in the file.
    written: usize,
    new_labels: HashSet<(TableId, DefinitionId)>,
    seals: bool,
    /// The header may be in the file, so a replay may find the edit.
    is_exposed: bool,
}

impl<'a> LogWriter<'a> {
    /// The tail must be open at `start`.
    pub fn new(
        dir: &'a StoreDir,
        tuning: &'a Tuning,
        tail: &'a mut Tail,
        start: LogPosition,
    ) -> Result<Self> {
        Ok(Self {
            dir,
            tuning,
            segment: tail.open.as_mut().ok_or_else(|| Error::internal("the log's tail is not open"))?,
            packer: &mut tail.packer,
            start,
            buffer: vec![0; EditHeader::BYTES],
            written: EditHeader::BYTES,
            new_labels: HashSet::new(),
            seals: false,
            is_exposed: false,
        })
    }

    /// Makes later commits go to a new segment.
    pub fn seal(&mut self) {
        self.seals = self.start.offset > 0;
    }

    pub fn is_sealing(&self) -> bool {
        self.seals
    }

    pub fn began_segment(&self) -> bool {
        self.start.offset == 0 && self.start.segment.origin > 1
    }

    /// Gives a payload its place.
    pub fn add(&mut self, header: Header, payload: &[u8]) -> Result<Extent> {
        let at = self.buffer.len();
        let checksum = self.packer.write(header, payload, &mut self.buffer);
        let len = u32::try_from(self.buffer.len() - at)
            .map_err(|_| Error::invalid("the commit is too large for the log. Split it"))?;
        Ok(Extent { segment: self.start.segment, offset: self.start.offset + at as u64, len, checksum })
    }

    /// Follows the first rows of a definition in this segment with a label, for a rescue.
    pub fn label(
        &mut self,
        table: TableId,
        name: &str,
        id: DefinitionId,
        definition: &Definition,
    ) -> Result<()> {
        if !self.segment.labels.contains(&(table, id)) && self.new_labels.insert((table, id)) {
            let label = Label { name: name.to_owned(), definition: definition.clone() };
            self.add(Header::new(table, Content::Label(id)), &seal::seal(&[], &label))?;
        }
        Ok(())
    }

    /// Writes the frames added so far, so that the next commit of a group can read them.
    pub fn write(&mut self) -> Result<()> {
        if self.written < self.buffer.len() {
            self.segment.file.write(self.start.offset + self.written as u64, &self.buffer[self.written..])?;
            self.written = self.buffer.len();
        }
        Ok(())
    }

    /// Makes the frames and the edit durable, and returns the new end of the log. After a failure, or if the catalog
    /// then does not publish the edit, it must be cancelled.
    pub fn append(&mut self, steps: Vec<Step>) -> Result<LogPosition> {
        let frames = &self.buffer[EditHeader::BYTES..];
        let frames_len = frames.len() as u64;
        let seals = self.seals || self.start.offset + frames_len >= self.tuning.segment_bytes;
        let payload = LoggedEdit { seals, frames_checksum: crc32fast::hash(frames), steps }.encode();
        let frame = self.add(Header::new(TableId(0), Content::Edit), &payload)?;
        let header =
            EditHeader::new(&self.start, frames_len, &self.buffer[self.buffer.len() - frame.len as usize..]);
        self.buffer[..EditHeader::BYTES].copy_from_slice(&header.encode(&self.start));

        // With the header's place on the disk already, a full disk cannot keep it from being cancelled.
        self.extend_to(self.start.offset + EditHeader::BYTES as u64)?;
        self.is_exposed = true;
        self.segment.file.write(self.start.offset, &self.buffer)?;
        let end = self.start.offset + self.buffer.len() as u64;
        if end + EditHeader::BYTES as u64 > self.segment.allocated && !seals {
            self.segment.allocated = self.segment.allocated.max(end);
            // A sync that changes no length is much quicker. The padding is for speed only, so it may be cut short.
            let _ = self
                .extend_to((end + EditHeader::BYTES as u64).next_multiple_of(self.tuning.log_padding.max(1)));
        }
        self.segment.file.sync()?;
        if self.start.offset == 0 {
            self.dir.sync_folder(LOG)?;
        }
        self.dir.check_same(self.segment.file.path(), self.segment.id)?;
        self.segment.labels.extend(self.new_labels.drain());
        Ok(self.start.after(&header, seals, payload.len()))
    }

    /// Writes zeros page by page: the system caches one large write as one unit, and each later sync pays for all of it.
    fn extend_to(&mut self, len: u64) -> Result<()> {
        while self.segment.allocated < len {
            let at = self.segment.allocated;
            let next = (at + 1).next_multiple_of(ZEROS.len() as u64).min(len);
            self.segment.file.write(at, &ZEROS[..(next - at) as usize])?;
            self.segment.allocated = next;
        }
        Ok(())
    }

    /// What is left to do, should the edit not be published.
    pub fn into_written(self) -> Option<WrittenEdit> {
        self.is_exposed.then(|| WrittenEdit { segment: self.segment.file.clone(), offset: self.start.offset })
    }
}

/// The place of an edit that a replay may find.
pub(crate) struct WrittenEdit {
    segment: File,
    offset: u64,
}

impl WrittenEdit {
    /// The edit at the end of the log, if there is one. Only a writer that died or failed leaves one there.
    pub fn at(dir: &StoreDir, end: &LogPosition) -> Result<Option<Self>> {
        if has_edit_at(dir, end)? != Some(true) {
            return Ok(None);
        }
        Ok(Some(Self { segment: dir.open(dir.path((LOG, end.segment)), Mode::Write)?, offset: end.offset }))
    }

    /// Makes sure that no replay finds it.
    pub fn cancel(&self, dir: &StoreDir) -> Result<()> {
        // In files that are no longer the store's, the place may hold another writer's commit.
        dir.check_anchors()?;
        self.segment.write(self.offset, &ZEROS[..EditHeader::BYTES])?;
        self.segment.sync()
    }
}
