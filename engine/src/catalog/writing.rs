//! A commit with one sync: append the edit to the log, sync the log, and publish by committing `recent.redb`.

use std::sync::Arc;
use std::time::Duration;

use bergy_format::edit::LogPosition;

use super::checkpoint::Checkpoint;
use super::database::{ReadTable, guarded};
use super::membership::Membership;
use super::records::Writer;
use super::{Catalog, State, WriteTransaction};
use crate::call::{CallContext, Wait};
use crate::disk::PUBLISHED;
use crate::log::{LogWriter, Tail, WrittenEdit};
use crate::{Error, ErrorKind, Result};

/// The right to change the catalog.
pub(crate) struct CatalogWriter(pub(super) Arc<Catalog>);

/// Where the log stands as a write transaction begins.
pub(super) struct Positions {
    pub checkpoint: LogPosition,
    pub newest: LogPosition,
}

impl Positions {
    /// What a recovery would have to replay.
    pub fn backlog(&self) -> u64 {
        self.newest.weight.saturating_sub(self.checkpoint.weight)
    }
}

enum Attempt<T> {
    Done(T, Positions),
    /// Nothing was done, since this checkpoint must come first.
    After(Checkpoint),
}

impl CatalogWriter {
    /// Runs `work` as the store's one writer, and commits what it changed.
    pub fn write<T>(
        &self,
        wait: Wait<'_>,
        work: impl FnOnce(&mut WriteTransaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let catalog = &self.0;
        let mut work = Some(work);
        catalog.as_writer(wait, |membership, tail| {
            let mut allows_backlog = false;
            loop {
                match catalog.transact(membership, tail, allows_backlog, &mut work)? {
                    Attempt::Done(outcome, positions) => {
                        catalog.checkpoint_if_due(membership, &positions);
                        return Ok(outcome);
                    }
                    Attempt::After(kind) => match catalog.checkpoint(membership, wait, kind) {
                        // On a full disk the log cannot grow far, and this commit may be the one that makes room.
                        Err(error) if error.kind() == ErrorKind::DiskFull && kind == Checkpoint::Plain => {
                            catalog.forget_failed(&error);
                            allows_backlog = true;
                        }
                        result => result?,
                    },
                }
            }
        })
    }

    pub fn checkpoint(&self, wait: Wait<'_>) -> Result<()> {
        self.0.as_writer(wait, |membership, _| self.0.checkpoint(membership, wait, Checkpoint::Plain))
    }

    /// Shrinks the checkpoint file, unless some process is writing or reading just now.
    pub fn compact(&self) -> Result<()> {
        let call = CallContext::default();
        let wait = call.wait(Duration::ZERO);
        let compact = |_: &Membership, _: &mut Tail| {
            self.0.writable_checkpoint_file(wait, Duration::ZERO)?.compact()?;
            self.0.note_base_stamp()
        };
        match self.0.as_writer(wait, compact) {
            Err(error) if error.kind() == ErrorKind::Busy => Ok(()),
            result => result,
        }
    }

    pub fn close(&self) {
        let catalog = &self.0;
        if catalog.state.lock().membership.is_some() {
            // A clean close spares the next open a recovery, which is not worth a long wait.
            let call = CallContext::default();
            let wait = call.wait(catalog.timeout.min(Duration::from_secs(5)));
            if let Err(error) = catalog.as_writer(wait, |membership, _| catalog.retire(membership, wait)) {
                tracing::debug!(%error, "closed without a checkpoint");
            }
        }
        let state =
            std::mem::replace(&mut *catalog.state.lock(), State { is_closed: true, ..State::default() });
        drop(state);
        catalog.writer.try_lock().iter_mut().for_each(|writer| writer.tail.close());
        catalog.dir.release_anchors();
    }
}

impl Catalog {
    fn as_writer<T>(
        &self,
        wait: Wait<'_>,
        work: impl FnOnce(&Membership, &mut Tail) -> Result<T>,
    ) -> Result<T> {
        let mut lock = self.lock_for_writing(wait)?;
        let result = wait.on_this_thread(|| work(&*self.membership(wait)?, lock.tail()));
        result.inspect_err(|error| self.after_failure(error))
    }

    /// The write lock must be held.
    pub(super) fn after_failure(&self, error: &Error) {
        let names_recent = error.file() == Some(&self.recent_file.path);
        // With no writer left, the next read settles an unknown outcome from the log.
        if names_recent || error.kind() == ErrorKind::OutcomeUnknown {
            self.leave();
        }
        if names_recent && error.kind() == ErrorKind::Corrupt {
            // Every writer then makes or joins a new one.
            let _ = self.dir.check_anchors().and_then(|()| self.dir.remove(&self.recent_file.path));
        }
        self.forget_failed(error);
    }

    /// Checks that the recent records belong on the checkpoint, and drops them if it has passed them.
    pub(super) fn positions(&self, records: &mut Writer<'_>, base: &ReadTable) -> Result<Positions> {
        let seen = self.state()?.seen;
        let newest =
            records.reader().log_position()?.ok_or_else(|| crate::disk::changed_error(self.path()))?;
        let checkpoint = self.check_base(base.reader().log_position()?, &newest)?;
        if checkpoint.sequence > newest.sequence {
            records.clear()?;
        }
        let newest = if checkpoint.sequence >= newest.sequence { checkpoint } else { newest };
        self.check_progress(seen, &newest)?;
        Ok(Positions { checkpoint, newest })
    }

    fn transact<T>(
        &self,
        membership: &Membership,
        tail: &mut Tail,
        allows_backlog: bool,
        work: &mut Option<impl FnOnce(&mut WriteTransaction<'_>) -> Result<T>>,
    ) -> Result<Attempt<T>> {
        /// Checkpoints that keep failing must not let the next open grow slow without bound.
        const MOST_CHECKPOINTS_MISSED: u64 = 16;
        let recent = &membership.recent;
        let mut publication = recent.begin_write()?;
        if membership.file.is_none() {
            publication.set_durability(redb::Durability::None).map_err(|error| recent.error(error))?;
        }
        let base = self.base()?.database().begin_read()?;
        let mut records = Writer::over(&publication, recent, &base)?;
        let mut positions = guarded(self.path(), || self.positions(&mut records, &base))?;
        if positions.backlog() > MOST_CHECKPOINTS_MISSED * self.tuning.checkpoint_bytes && !allows_backlog {
            return Ok(Attempt::After(Checkpoint::Plain));
        }
        // A lost tail is for readers to report. It need not stop new writes.
        if !tail.open_at(&self.dir, &positions.newest)? {
            return Ok(Attempt::After(Checkpoint::LeavingSegment));
        }
        let log = LogWriter::new(&self.dir, &self.tuning, tail, positions.newest)?;
        let mut transaction = WriteTransaction { records, log, steps: Vec::new() };
        let work = work.take().ok_or_else(|| Error::internal("a write ran twice"))?;
        let outcome = guarded(self.path(), || {
            let reader = transaction.reader();
            reader.check_features(&reader.head()?.write_features, "writing")?;
            work(&mut transaction)
        })?;
        let (mut records, mut log, steps) = transaction.into_parts();
        if steps.is_empty() && !log.is_sealing() {
            return Ok(Attempt::Done(outcome, positions));
        }

        let logged = log.append(steps).and_then(|end| {
            let end = LogPosition { checkpoint: positions.checkpoint.sequence, ..end };
            self.dir.check_anchors()?;
            guarded(&recent.path, || records.set_position(&end)).map(|()| end)
        });
        let written = log.into_written();
        drop(records);
        let mut may_be_published = false;
        let published = logged.and_then(|end| {
            let committed = recent.commit(publication);
            may_be_published = recent.backend.may_have_committed() || membership.file.is_none();
            committed.map(|()| end)
        });
        match published {
            Ok(end) => {
                membership.witness.record(&positions.checkpoint, &end);
                positions.newest = end;
                self.state.lock().seen = Some(end);
                Ok(Attempt::Done(outcome, positions))
            }
            // Recovery would bring back an edit that is in the log, unless it is durably cancelled.
            Err(error) if !may_be_published && written.is_none_or(|edit| edit.cancel(&self.dir).is_ok()) => {
                tail.forget_labels();
                Err(error)
            }
            Err(error) => Err(outcome_unknown(&error)),
        }
    }

    /// A commit that returned is safe in the log, so a failure here is only noted.
    fn checkpoint_if_due(&self, membership: &Membership, positions: &Positions) {
        let backlog = positions.backlog();
        let mut state = self.state.lock();
        if backlog < self.tuning.checkpoint_bytes || positions.newest.weight < state.next_checkpoint {
            return;
        }
        state.next_checkpoint = positions.newest.weight + self.tuning.checkpoint_bytes / 2;
        drop(state);
        let call = CallContext::default();
        if let Err(error) = self.checkpoint(membership, call.wait(Duration::ZERO), Checkpoint::Plain) {
            tracing::warn!(%error, "a checkpoint failed");
            self.after_failure(&error);
        }
    }

    /// The last writer to close leaves a checkpoint with all commits, and nothing to recover.
    fn retire(&self, membership: &Membership, wait: Wait<'_>) -> Result<()> {
        if let Some((id, _)) = &membership.file
            && self.locks.is_held_elsewhere(super::recent::lock_of(*id))?
        {
            self.leave();
            return Ok(());
        }
        self.checkpoint(membership, wait, Checkpoint::Plain)?;
        // An edit that a dead writer never published has read as absent, so the next open must not find it.
        let end = self.state()?.seen;
        if let Some(edit) = end.map_or(Ok(None), |end| WrittenEdit::at(&self.dir, &end))? {
            edit.cancel(&self.dir)?;
        }
        self.leave();
        [&self.recent_file.path, &self.dir.root.join(PUBLISHED)]
            .iter()
            .try_for_each(|path| self.dir.remove(path).map(drop))
    }
}

fn outcome_unknown(cause: &Error) -> Error {
    let message = format!(
        "it is not known whether the commit took effect: {cause}. It is whole or absent. \
         Repeat it with the same commit key, or look at the history after the next write"
    );
    let error = Error::new(ErrorKind::OutcomeUnknown, message);
    cause.file().into_iter().fold(error, Error::with_file)
}
