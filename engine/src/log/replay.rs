//! Reading the edits that follow a checkpoint, and telling a torn end of the log from a damaged one.

use bergy_format::edit::{EditHeader, LogPosition, LoggedEdit};
use bergy_format::frame;
use bytes::Bytes;

use super::{Witness, payload_of};
use crate::disk::{File, LOG, Mode, StoreDir};
use crate::{Error, Result};

/// The edits after a checkpoint. Writers keep them few.
pub(crate) struct Replay {
    pub edits: Vec<LoggedEdit>,
    pub end: LogPosition,
    /// The last edit, if nothing says that its writer finished its sync.
    unconfirmed: Option<(LogPosition, EditHeader)>,
    /// Set if an edit that was durable cannot be read.
    pub damage: Option<Error>,
}

fn open_segment(dir: &StoreDir, position: &LogPosition) -> Result<Option<File>> {
    dir.open_if_there(dir.path((LOG, position.segment)), Mode::Read)
}

fn read_header(file: &File, position: &LogPosition) -> Result<Option<EditHeader>> {
    let bytes = file.read_if_there(position.offset, EditHeader::BYTES)?;
    let header = bytes.and_then(|bytes| EditHeader::decode(&bytes, position));
    Ok(header.filter(|header| header.sequence == position.sequence + 1))
}

/// Whether an edit seems to start at `position`. `None` if its segment is not there up to that place.
pub(crate) fn has_edit_at(dir: &StoreDir, position: &LogPosition) -> Result<Option<bool>> {
    let Some(file) = open_segment(dir, position)? else { return Ok(None) };
    let bytes = file.read_if_there(position.offset, EditHeader::BYTES)?;
    Ok(bytes.map(|bytes| EditHeader::decode(&bytes, position).is_some()))
}

/// The edit that follows `position`, if it is whole, and the position after it. Its frames are not read.
fn read_edit(file: &File, position: &LogPosition) -> Result<Option<(EditHeader, LoggedEdit, LogPosition)>> {
    let Some(header) = read_header(file, position)? else { return Ok(None) };
    let offset = position.offset + EditHeader::BYTES as u64 + header.frames_len;
    let Some(bytes) = file.read_if_there(offset, header.edit_len as usize)? else { return Ok(None) };
    if EditHeader::new(position, header.frames_len, &bytes) != header {
        return Ok(None);
    }
    let bytes = Bytes::from(bytes);
    let payload = frame::read(&bytes).ok().and_then(|frame| payload_of(&frame, &bytes));
    Ok(payload.and_then(|payload| {
        let edit = LoggedEdit::decode(&payload)?;
        let end = position.after(&header, edit.seals, payload.len());
        Some((header, edit, end))
    }))
}

impl Replay {
    pub fn from(dir: &StoreDir, checkpoint: LogPosition) -> Result<Self> {
        let published = Witness::read(dir, &checkpoint)?;
        let mut replay = Self { edits: Vec::new(), end: checkpoint, unconfirmed: None, damage: None };
        let mut file = open_segment(dir, &checkpoint)?;
        while let Some((header, edit, end)) =
            file.as_ref().map_or(Ok(None), |file| read_edit(file, &replay.end))?
        {
            if edit.seals {
                file = open_segment(dir, &end)?;
            }
            replay.unconfirmed = (header.sequence > published).then_some((replay.end, header));
            replay.edits.push(edit);
            replay.end = end;
        }
        replay.drop_torn_edit(dir)?;
        if published > replay.end.sequence || has_later_edit(dir, &replay.end)? {
            let problem = format!("a commit at byte {} cannot be read", replay.end.offset);
            replay.damage = Some(Error::corrupt(&dir.path((LOG, replay.end.segment)), problem));
        }
        Ok(replay)
    }

    /// Only the last edit can have frames that never reached the disk: each earlier one was synced before the next.
    fn drop_torn_edit(&mut self, dir: &StoreDir) -> Result<()> {
        let Some(((start, header), edit)) = self.unconfirmed.zip(self.edits.last()) else { return Ok(()) };
        let read = |file: File| {
            file.read_if_there(start.offset + EditHeader::BYTES as u64, header.frames_len as usize)
        };
        let frames = open_segment(dir, &start)?.map_or(Ok(None), read)?;
        if frames.is_none_or(|frames| crc32fast::hash(&frames) != edit.frames_checksum) {
            self.edits.pop();
            self.end = start;
            self.unconfirmed = None;
        }
        Ok(())
    }

    /// Makes the last edit durable, since its writer may have died before its sync. The bytes are written again,
    /// because after a failed sync the system keeps them in its cache and takes them for written.
    pub fn make_last_edit_durable(&self, dir: &StoreDir) -> Result<()> {
        let Some((start, header)) = self.unconfirmed else { return Ok(()) };
        let file = dir.open(dir.path((LOG, start.segment)), Mode::Write)?;
        file.write(start.offset, &file.read(start.offset, header.len() as usize)?)?;
        file.sync()?;
        if start.offset == 0 {
            dir.sync_folder(LOG)?;
        }
        Ok(())
    }

    /// The same for a handle that may not write, so that no power cut takes back what it reads. A sync changes no byte
    /// and, on Unix, needs only the right to read. Where it is refused, as on read-only media, reads go on without it.
    pub fn try_sync_last_edit(&self, dir: &StoreDir) {
        let Some((start, _)) = self.unconfirmed else { return };
        if let Ok(Some(segment)) = open_segment(dir, &start) {
            let _for_a_reader = segment.sync().and_then(|()| dir.sync_folder(LOG));
        }
    }
}

/// Whether the log has the header of an edit later than the one that should start at `end`. A writer begins an edit
/// only when the one before is durable, so that one is then damaged, and was not torn.
fn has_later_edit(dir: &StoreDir, end: &LogPosition) -> Result<bool> {
    for start in [*end, end.in_next_segment()] {
        let Some(file) = open_segment(dir, &start)? else { continue };
        let len = file.len()?.saturating_sub(start.offset) as usize;
        let bytes = file.read_if_there(start.offset, len)?.unwrap_or_default();
        if EditHeader::find_later(&bytes, &start) {
            return Ok(true);
        }
    }
    Ok(false)
}
