//! Submitting a proposal within the size cap.

use super::{Claim, Committer, Name, Proposal, Verdict, validate};
use crate::Result;
use crate::call::CallContext;
use crate::piece::{Place, Purpose};
use crate::read::{Hold, Part};

/// What a commit, a piece and a column's statistics may add to the log and the catalog, with redb's slack.
const COMMIT_BYTES: u64 = 4096;
const ENTRY_BYTES: u64 = 1024;
const COLUMN_BYTES: u64 = 256;

impl Proposal {
    /// An upper bound on what publishing it adds to the directory. Its data files are there already.
    fn bytes_to_publish(&self) -> u64 {
        let bitmap =
            |rows: u64, part: &Part| ENTRY_BYTES + (2 * rows).min(u64::from(part.piece.info.rows) / 4);
        let deleted = |part: &Part| u64::from(part.piece.info.rows) - part.rows;
        let mut bytes = COMMIT_BYTES + 4 * self.call.message.as_ref().map_or(0, String::len) as u64;
        for table in &self.tables {
            let actions = &table.actions;
            let live = |piece| table.seen.as_ref()?.parts.get(piece);
            for part in actions.add.iter() {
                let frame = if matches!(part.piece.place, Place::Memory(_)) { part.piece.bytes() } else { 0 };
                bytes +=
                    frame + COLUMN_BYTES * part.piece.info.stats.len() as u64 + bitmap(deleted(part), part);
            }
            let indexed = actions.add.iter().map(|part| &part.piece).chain(&actions.reindex);
            bytes += indexed.map(|piece| ENTRY_BYTES * piece.indexes.len() as u64).sum::<u64>();
            for part in actions.remove.iter() {
                let is_retired = live(part.piece.id).is_some_and(|live| live.rows == part.rows);
                bytes += bitmap(if is_retired { 0 } else { part.rows }, part);
            }
            let folded = actions.fold.iter().filter_map(|piece| live(*piece));
            bytes += folded.map(|part| bitmap(deleted(part), part)).sum::<u64>();
            bytes += actions
                .new_schemas
                .iter()
                .map(|schema| COLUMN_BYTES * schema.columns().len() as u64)
                .sum::<u64>();
        }
        bytes
    }
}

impl Committer {
    /// Where the cap or the disk has no room for a write, the store gives things up and tries once more.
    pub(super) fn submit(
        &self,
        call: &CallContext,
        claim: Claim,
        proposal: &mut Option<Proposal>,
    ) -> Result<Verdict> {
        let room = &self.files.meter.room;
        let submit = |proposal: &mut Option<Proposal>| {
            self.reserve.spending(claim, || self.queue.submit(self, call, proposal))
        };
        // Dropping whole files is the way out, so it is never refused.
        let Some(own) = proposal.as_ref().filter(|_| room.levels().is_some() && claim != Claim::Drop) else {
            return submit(proposal);
        };
        let bytes = own.bytes_to_publish();
        let is_upkeep = claim != Claim::None || own.tables.iter().any(|table| table.actions.is_maintenance());
        let purpose = if is_upkeep { Purpose::Upkeep } else { Purpose::Write };
        match room.spending(bytes, purpose, || submit(proposal)) {
            Err(error) if room.relieve(&error, purpose, bytes) => {
                // Rows that were given up just now are in the proposal's base, which keeps their files.
                if proposal.as_mut().map_or(Ok(false), |own| self.move_base(own))? {
                    room.relieve(&error, purpose, bytes);
                }
                room.spending(bytes, purpose, || submit(proposal)).map_err(|error| room.explained(error))
            }
            result => result,
        }
    }

    /// Pins the newest version in place of the base, if no later check could tell the difference. Says whether it did.
    fn move_base(&self, proposal: &mut Proposal) -> Result<bool> {
        let newest = self.versions.pin(None, Hold::Base)?;
        let base = proposal.base.version;
        let is_plain = |table: &super::TableProposal| {
            let record = self.versions.catalog.read(|reader| reader.newest_table_record(table.id));
            table.actions.name == Name::Keep
                && !table.actions.clear
                && !table.assumes.iter().any(|assume| matches!(assume, super::Assume::NoWrites))
                && record.is_ok_and(|record| record.epoch <= base && record.altered <= base)
        };
        if newest.version == base || proposal.whole_store || !proposal.tables.iter().all(is_plain) {
            return Ok(false);
        }
        validate::without_lock(proposal)?;
        proposal.base = newest;
        Ok(true)
    }
}
