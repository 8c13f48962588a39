//! Finding the newest records. While a writer lives, they are in `recent.redb`. With none, they are the checkpoint's,
//! and those of any edits that a crash left after it in the log.

use std::sync::Arc;

use bergy_format::edit::LogPosition;

use super::backend::LEAST_TIMEOUT;
use super::checkpoint_file::Base;
use super::database::{Database, ReadTable, guarded};
use super::recent::{FileId, apply_replay};
use super::records::ReadTransaction;
use super::{Catalog, Reader};
use crate::call::CallContext;
use crate::disk::changed_error;
use crate::log::{Replay, has_edit_at};
use crate::{Error, ErrorKind, Result};

/// What the log held after a checkpoint, when no writer was there.
pub(super) struct Replayed {
    checkpoint: LogPosition,
    end: LogPosition,
    /// The records of its edits, if it had any.
    recent: Option<Arc<Database>>,
}

impl Catalog {
    /// Runs `work` on the newest commit. It may run again, if the catalog had to be reopened under it.
    pub fn read<T>(&self, mut work: impl FnMut(Reader<'_>) -> Result<T>) -> Result<T> {
        self.process.check()?;
        self.dir.check_catalog()?;
        let mut may_retry = true;
        loop {
            let mut is_unsettled = true;
            let result = self.begin_read().and_then(|(transaction, base)| {
                is_unsettled = matches!(base, Base::RepairedInMemory(_));
                guarded(self.path(), || work(transaction.reader()))
            });
            // Another thread's failure may have spoilt a handle, or another process may have repaired the file.
            let Err(error) = &result else { return result };
            let is_passing = self.remove_recent_if_damaged(error)
                || matches!(error.kind(), ErrorKind::Io | ErrorKind::Corrupt) && is_unsettled;
            if !(self.forget_failed(error) && is_passing && std::mem::take(&mut may_retry)) {
                return result;
            }
        }
    }

    /// The log has all its edits, and its writers may be idle for long, so a reader that may write does as they would.
    fn remove_recent_if_damaged(&self, error: &Error) -> bool {
        let is_damaged = error.kind() == ErrorKind::Corrupt && error.file() == Some(&self.recent_file.path);
        if is_damaged
            && !self.checkpoint_file.read_only
            && let Ok(_lock) = self.lock_for_writing(CallContext::of_this_thread().wait(LEAST_TIMEOUT))
        {
            self.after_failure(error);
            return true;
        }
        false
    }

    fn begin_read(&self) -> Result<(ReadTransaction, Base)> {
        let call = CallContext::of_this_thread();
        call.wait(self.timeout.max(LEAST_TIMEOUT)).poll("a writer to open or close the store", || {
            let seen = self.state()?.seen;
            let base = self.base()?;
            // The recent records come first. A checkpoint after that moment only moves some of them into the base.
            let transaction = match self.live_recent()? {
                Recent::Live(recent) => {
                    self.lay(Some(recent.begin_read()?), base.database().begin_read()?)?
                }
                Recent::Changing => return Ok(None),
                Recent::Absent => match self.begin_without_writers(base.database())? {
                    Some(transaction) => transaction,
                    None => return Ok(None),
                },
            };
            if let Some(position) = guarded(self.path(), || transaction.reader().log_position())? {
                self.check_progress(seen, &position)?;
            }
            Ok(Some((transaction, base)))
        })
    }

    fn lay(&self, recent: Option<ReadTable>, base: ReadTable) -> Result<ReadTransaction> {
        let position = |table: &ReadTable| guarded(&table.database.path, || table.reader().log_position());
        let Some(newest) = recent.as_ref().map_or(Ok(None), position)? else {
            return Ok(ReadTransaction { recent: None, base });
        };
        let checkpoint = self.check_base(position(&base)?, &newest)?;
        Ok(ReadTransaction { recent: recent.filter(|_| newest.sequence > checkpoint.sequence), base })
    }

    /// Fails if the checkpoint is not one that the recent records can lie over, since its file was overwritten.
    pub(super) fn check_base(
        &self,
        checkpoint: Option<LogPosition>,
        newest: &LogPosition,
    ) -> Result<LogPosition> {
        let fits = |base: &LogPosition| base.salt == newest.salt && base.sequence >= newest.checkpoint;
        checkpoint.filter(fits).ok_or_else(|| changed_error(self.path()))
    }

    /// Fails if the store has gone back behind what this handle had `seen`, since its files were overwritten.
    pub(super) fn check_progress(&self, seen: Option<LogPosition>, position: &LogPosition) -> Result<()> {
        if seen.is_some_and(|seen| seen.salt != position.salt || seen.sequence > position.sequence) {
            return Err(changed_error(self.path()));
        }
        let mut state = self.state.lock();
        if state.seen.is_none_or(|seen| seen.sequence < position.sequence) {
            state.seen = Some(*position);
        }
        Ok(())
    }

    fn live_recent(&self) -> Result<Recent> {
        if self.checkpoint_file.exclusive {
            let own = self.state()?.membership.as_ref().map(|membership| membership.recent.clone());
            return Ok(own.map_or(Recent::Absent, Recent::Live));
        }
        let Some(id) = self.recent_file.live()? else {
            // An open file would keep its space.
            self.state()?.followed = None;
            return Ok(Recent::Absent);
        };
        if let Some((_, recent)) = self.state()?.followed.as_ref().filter(|(known, _)| *known == id) {
            return Ok(Recent::Live(recent.clone()));
        }
        self.follow(id)
    }

    fn follow(&self, id: FileId) -> Result<Recent> {
        let opened = self.recent_file.for_reading(id);
        // The number of a file that was removed may have gone to a new one, which is still being filled.
        if self.recent_file.live()? != Some(id) {
            return Ok(Recent::Changing);
        }
        let Some(recent) = opened? else { return Ok(Recent::Changing) };
        let mut state = self.state()?;
        state.followed = Some((id, recent.clone()));
        state.replayed = None;
        Ok(Recent::Live(recent))
    }

    /// `None` if a writer has come, or may have.
    fn begin_without_writers(&self, database: &Arc<Database>) -> Result<Option<ReadTransaction>> {
        let base = database.begin_read()?;
        let position = |base: &ReadTable| guarded(self.path(), || base.reader().log_position());
        let Some(checkpoint) = position(&base)? else {
            return Ok(Some(ReadTransaction { recent: None, base }));
        };
        let known = self.state()?.replayed.clone().filter(|known| known.checkpoint == checkpoint);
        let lay = |replayed: &Replayed, base| {
            let recent = replayed.recent.as_ref().map(Database::begin_read).transpose()?;
            Ok(Some(ReadTransaction { recent, base }))
        };
        if let Some(known) = &known
            && has_edit_at(&self.dir, &known.end)? == Some(false)
        {
            return lay(known, base);
        }

        // A writer that came meanwhile may have written an edit that is not published, or removed a segment. What
        // two replays agree on, with no writer between them, is what any recovery will find.
        let replay = Replay::from(&self.dir, checkpoint)?;
        if !matches!(self.live_recent()?, Recent::Absent)
            || position(&database.begin_read()?)? != Some(checkpoint)
        {
            return Ok(None);
        }
        if let Some(known) = known.filter(|known| known.end == replay.end && replay.damage.is_none()) {
            return lay(&known, base);
        }
        if !replay.edits.is_empty() || replay.damage.is_some() {
            let again = Replay::from(&self.dir, checkpoint)?;
            if again.end != replay.end || again.damage.is_some() != replay.damage.is_some() {
                return Ok(None);
            }
            again.damage.map_or(Ok(()), Err)?;
            if self.try_recover()? {
                return Ok(None);
            }
            replay.try_sync_last_edit(&self.dir);
        }
        let recent = (!replay.edits.is_empty()).then(|| self.recent_file.in_memory()).transpose()?;
        recent.iter().try_for_each(|recent| apply_replay(recent, &base, &replay))?;
        let replayed = Arc::new(Replayed { checkpoint, end: replay.end, recent });
        self.state()?.replayed = Some(replayed.clone());
        lay(&replayed, base)
    }
}

enum Recent {
    Live(Arc<Database>),
    /// Its writers are just coming or going.
    Changing,
    Absent,
}
