//! A checkpoint: moving the recent records into `catalog.redb`, durably.

use std::sync::Arc;
use std::time::Duration;

use bergy_format::edit::LogPosition;

use super::Catalog;
use super::database::{Database, guarded};
use super::membership::Membership;
use super::records::Writer;
use crate::Result;
use crate::call::Wait;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Checkpoint {
    Plain,
    /// The log then goes on in a new segment, since its tail is lost.
    LeavingSegment,
}

impl Catalog {
    /// The write lock must be held. A crash between the two commits leaves recent records that the checkpoint has too,
    /// which changes no read.
    pub(super) fn checkpoint(&self, membership: &Membership, wait: Wait<'_>, kind: Checkpoint) -> Result<()> {
        let recent = &membership.recent;
        let clearing = recent.begin_write()?;
        let base = self.base()?.database().begin_read()?;
        let mut records = Writer::over(&clearing, recent, &base)?;
        let positions = guarded(self.path(), || self.positions(&mut records, &base))?;
        let end = match kind {
            Checkpoint::Plain if positions.newest == positions.checkpoint => return Ok(()),
            Checkpoint::Plain => positions.newest,
            Checkpoint::LeavingSegment => {
                LogPosition { sequence: positions.newest.sequence + 1, ..positions.newest.in_next_segment() }
            }
        };
        self.change_checkpoint_file(wait, wait.limit(), |target| {
            records.copy_into(target)?;
            target.set_position(&end)
        })?;
        guarded(&recent.path, || records.clear())?;
        drop(records);
        recent.commit(clearing)?;
        drop(base);
        // A large edit has made the file large, and each commit pays for the list of its free pages.
        if positions.backlog() > 2 * self.tuning.checkpoint_bytes {
            recent.compact()?;
        }
        Ok(())
    }

    /// Between processes, the file is open for writing only while it changes. So a crash at any other moment leaves it
    /// with no need of a repair.
    pub(super) fn writable_checkpoint_file(
        &self,
        wait: Wait<'_>,
        patience: Duration,
    ) -> Result<Arc<Database>> {
        match self.checkpoint_file.exclusive {
            true => Ok(self.base()?.database().clone()),
            false => self.checkpoint_file.for_writing(wait, patience, false),
        }
    }

    pub(super) fn change_checkpoint_file(
        &self,
        wait: Wait<'_>,
        patience: Duration,
        change: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let database = self.writable_checkpoint_file(wait, patience)?;
        let mut transaction = database.begin_write()?;
        // A shared file does this anyway. In one phase, a failed sync leaves pages that only the cache holds,
        // the next open adopts them, and a later power cut ruins the file.
        transaction.set_two_phase_commit(true);
        guarded(self.path(), || change(&mut Writer::new(&transaction, self.path())?))?;
        database.commit(transaction)?;
        drop(database);
        self.note_base_stamp()
    }
}
