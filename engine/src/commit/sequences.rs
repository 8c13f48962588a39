//! Giving out automatic ids, with no sync and no commit.
//!
//! Writers share a counter for each sequence in the file `sequences`, through the page cache. That file is never synced,
//! and may be lost or stale. The catalog has the highest id that a commit has written, and new ids are above both.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Committer, Proposal};
use crate::Result;
use crate::call::CallContext;
use crate::catalog::{Edit, Reader};
use crate::disk::{File, Lock, LockId};

const SEQUENCES: &str = "sequences";
/// A sequence, its last id, and the checksum of the two.
const SLOT_BYTES: usize = 20;

/// One sequence's slot, locked against every other writer.
struct Counter {
    file: File,
    offset: u64,
    sequence: u64,
    last: i64,
    _lock: Lock,
}

fn decode(slot: &[u8; SLOT_BYTES]) -> Option<(u64, i64)> {
    let (body, checksum) = slot.split_last_chunk()?;
    let sequence = u64::from_le_bytes(*body.first_chunk()?);
    let last = i64::from_le_bytes(*body.last_chunk()?);
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some((sequence, last))
}

impl Counter {
    fn set(self, last: i64) -> Result<()> {
        let mut slot = [self.sequence.to_le_bytes(), last.to_le_bytes()].concat();
        slot.extend(crc32fast::hash(&slot).to_le_bytes());
        self.file.write(self.offset, &slot)
    }
}

impl Committer {
    fn counter(&self, call: &CallContext, sequence: u64) -> Result<Counter> {
        let dir = &self.files.dir;
        let file = dir.create_file(dir.root.join(SEQUENCES))?;
        let try_lock = || self.files.locks.try_take(LockId::Sequences);
        let lock = self.wait(call).poll("another writer to take its ids", try_lock)?;
        let bytes = file.read(0, file.len()? as usize)?;
        let slots = bytes.as_chunks::<SLOT_BYTES>().0;
        let own = slots.iter().map(decode).enumerate().find_map(|(number, slot)| {
            slot.filter(|(owner, _)| *owner == sequence).map(|(_, last)| (number, last))
        });
        let (number, last) = own.unwrap_or((slots.len(), 0));
        Ok(Counter { file, offset: (number * SLOT_BYTES) as u64, sequence, last, _lock: lock })
    }

    /// Takes `count` consecutive ids that are in `allowed` and above every earlier one. Returns the first, if they fit.
    pub fn take_ids(
        &self,
        call: &CallContext,
        sequence: u64,
        count: i64,
        allowed: RangeInclusive<i64>,
    ) -> Result<Option<i64>> {
        let committed = self.versions.catalog.read(|reader| reader.sequence(sequence))?.last;
        let counter = self.counter(call, sequence)?;
        let before = counter.last.max(committed).max(allowed.start().saturating_sub(1));
        let Some(last) = before.checked_add(count).filter(|last| allowed.contains(last)) else {
            return Ok(None);
        };
        counter.set(last).map(|()| Some(before + 1))
    }

    /// Makes later ids exceed one that a caller gave.
    pub fn skip_ids(&self, call: &CallContext, sequence: u64, given: i64) -> Result<()> {
        let counter = self.counter(call, sequence)?;
        if counter.last < given { counter.set(given) } else { Ok(()) }
    }
}

/// Makes the highest ids of the rows that a proposal adds as durable as the rows.
pub(super) fn record_highest_ids(proposal: &Proposal, reader: Reader<'_>, edit: &mut Edit) -> Result<()> {
    let mut highest = BTreeMap::new();
    let added = proposal.tables.iter().flat_map(|table| table.actions.add.iter());
    for (sequence, id) in added.filter_map(|part| part.piece.highest_auto_id()) {
        let last = highest.entry(sequence).or_insert(id);
        *last = id.max(*last);
    }
    for (sequence, last) in highest {
        if last > reader.sequence(sequence)?.last {
            edit.set_sequence(sequence, last)?;
        }
    }
    Ok(())
}
