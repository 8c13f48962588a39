//! Becoming one of the store's writers. The first after all others have gone recovers, and later ones join it.

use std::sync::Arc;

use super::Catalog;
use super::checkpoint_file::Base;
use super::database::{Database, guarded};
use super::recent::{FileId, apply_replay, lock_of};
use super::records::Writer;
use super::upgrade::upgrade;
use crate::call::{CallContext, Wait};
use crate::disk::{File, Lock, Mode, cannot_write};
use crate::log::{Replay, Witness};
use crate::{Error, ErrorKind, Result};

/// What a writer holds from its first write until it closes.
pub(super) struct Membership {
    /// The id of `recent.redb`, and the lock that vouches for it. In exclusive mode there is no such file.
    pub file: Option<(FileId, Lock)>,
    pub recent: Arc<Database>,
    pub witness: Witness,
    /// An open checkpoint file keeps exclusive processes out, which would write the log behind this one's back.
    _base: Arc<Database>,
    /// This does the same for exclusive readers. An exclusive writer needs none.
    _writer_lock: Option<File>,
}

/// The `recent` and the `file` of a [`Membership`].
type RecentRecords = (Arc<Database>, Option<(FileId, Lock)>);

impl Drop for Membership {
    fn drop(&mut self) {
        // redb would commit once more as it closes, and nobody needs that.
        self.recent.backend.abandon();
    }
}

impl Catalog {
    /// The write lock must be held.
    pub(super) fn membership(&self, wait: Wait<'_>) -> Result<Arc<Membership>> {
        self.reopen_base_if_written()?;
        let known = self.state()?.membership.clone();
        if let Some(known) = known {
            // A `recent.redb` that was removed is no loss: the log has its edits.
            let now = || Ok::<_, Error>(self.dir.status(&self.recent_file.path)?.map(|status| status.id));
            if known.file.as_ref().map_or(Ok(true), |(id, _)| now().map(|now| now == Some(*id)))? {
                return Ok(known);
            }
            self.leave();
        }
        let base = self.prepare_base(wait)?;
        let is_shared = !self.checkpoint_file.exclusive;
        let writer_lock = is_shared.then(|| self.checkpoint_file.lock_as_writer(wait)).transpose()?;
        let joined = if is_shared { self.join()? } else { None };
        let (recent, file) = joined.map_or_else(|| self.recover(&base), Ok)?;
        let witness = Witness::open(&self.dir);
        let membership =
            Arc::new(Membership { file, recent, witness, _base: base, _writer_lock: writer_lock });
        let mut state = self.state()?;
        state.membership = Some(membership.clone());
        state.replayed = None;
        Ok(membership)
    }

    pub(super) fn leave(&self) {
        let membership = self.state.lock().membership.take();
        drop(membership);
    }

    /// Recovers for a reader that has found edits and no writer, so that no power cut takes back what it reads.
    /// Returns false if it may not write, or if another process is in the way.
    pub(super) fn try_recover(&self) -> Result<bool> {
        if self.checkpoint_file.read_only {
            return Ok(false);
        }
        let call = CallContext::default();
        let recover = || {
            let wait = call.wait(std::time::Duration::ZERO);
            let _lock = self.lock_for_writing(wait)?;
            self.membership(wait)
        };
        match recover() {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Busy || cannot_write(&error) => Ok(false),
            // A handle whose lock file was replaced can still read. One on a failing disk must not show what may be lost.
            Err(_) if self.dir.check_anchors().is_err_and(|changed| changed.io_kind().is_none()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Makes the checkpoint file fit to build on: repaired, durable, and of this format.
    fn prepare_base(&self, wait: Wait<'_>) -> Result<Arc<Database>> {
        if let Base::RepairedInMemory(_) = self.base()? {
            self.state()?.base = None;
            // It fails with the reason, if the file still cannot be written.
            self.checkpoint_file.for_writing(wait, self.timeout, true)?;
        }
        let Base::Open(base) = self.base()? else {
            return Err(Error::corrupt(self.path(), "it cannot be repaired"));
        };
        let records = base.begin_read()?;
        let (head, position) =
            guarded(self.path(), || Ok((records.reader().head()?, records.reader().log_position()?)))?;
        drop(records);
        // The creator may have died before it could do this. The directory itself is synced before its first file is made.
        if head.version.0 == 0 {
            self.dir.sync_ancestors()?;
        }
        if position.is_none() {
            self.change_checkpoint_file(wait, self.timeout, |writer: &mut Writer<'_>| {
                upgrade(writer, &self.dir)
            })?;
        }
        Ok(base)
    }

    /// `None` unless another writer is there.
    fn join(&self) -> Result<Option<RecentRecords>> {
        let Some(id) = self.recent_file.live()? else { return Ok(None) };
        let lock = self.locks.share(lock_of(id))?;
        // If the others died just before that, a reader may have replayed an edit that the file lacks.
        if !self.locks.is_held_elsewhere(lock_of(id))? {
            return Ok(None);
        }
        let Some(file) = self.recent_file.open(id, Mode::Write)? else { return Ok(None) };
        let recent = match self.recent_file.for_writing(file) {
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(None),
            opened => opened?,
        };
        Ok(Some((recent, Some((id, lock)))))
    }

    /// Makes new recent records from the log.
    fn recover(&self, base: &Arc<Database>) -> Result<RecentRecords> {
        let records = base.begin_read()?;
        let checkpoint = guarded(self.path(), || records.reader().log_position())?;
        let replay = Replay::from(
            &self.dir,
            checkpoint.ok_or_else(|| records.reader().corrupt("a record is missing"))?,
        )?;
        replay.damage.clone().map_or(Ok(()), Err)?;
        replay.make_last_edit_durable(&self.dir)?;

        // Readers may still have the old file open, so the new one is another file under the same name.
        self.dir.remove(&self.recent_file.path)?;
        let (recent, id) = match self.checkpoint_file.exclusive {
            true => (self.recent_file.in_memory()?, None),
            false => {
                let file = self.dir.create_file(self.recent_file.path.clone()).map_err(advise_exclusive)?;
                let id = file.status()?.id;
                (self.recent_file.for_writing(file)?, Some(id))
            }
        };
        apply_replay(&recent, &records, &replay)?;
        let file = id.map(|id| self.locks.share(lock_of(id)).map(|lock| (id, lock))).transpose()?;
        Ok((recent, file))
    }
}

/// The reserve frees bytes, which does not help a file system that has no room for one more file.
fn advise_exclusive(error: Error) -> Error {
    match error.kind() {
        ErrorKind::DiskFull => error.context("an exclusive open can drop and vacuum with no new file"),
        _ => error,
    }
}
