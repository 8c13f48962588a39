//! Staying under the size cap. The store gives up history, oldest first; then what cursors hold; then rows that have
//! an expiry. It gives up only what frees bytes.
//!
//! Rows are chosen as if the cursors had been overridden already, but that waits until a write is at risk. So a cursor
//! that keeps up reads past the deletion in time, and misses nothing.

mod evict;
mod survey;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use evict::evict;
use survey::Survey;
pub use usage::DiskUsage;
pub(crate) use usage::disk_usage;

use super::census::{Holder, Uses};
use super::compact::run_task;
use super::expiry::expiring_tables;
use super::retention::Sacrifice;
use super::vacuum::is_futile;
use super::{Task, VacuumOptions, vacuum};
use crate::call::CallContext;
use crate::commit::Committer;
use crate::disk::{FileName, LOG, Lock, LockId};
use crate::piece::{Levels, Relief};
use crate::{Error, ErrorKind, Result};

/// The smallest cap, in reserves. With less, the catalog and the reserve would leave rows less than half.
const RESERVES_IN_CAP: u64 = 30;
const MOST_ROUNDS: usize = 8;
/// How long a commit waits for other maintenance, which makes room itself, before it carries on.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why room is being made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// For writes to come.
    Ahead,
    /// A write of so many bytes has been refused.
    Write(u64),
}

impl Urgency {
    fn bytes(self) -> u64 {
        if let Self::Write(bytes) = self { bytes } else { 0 }
    }
}

/// Makes room for the writes of this process. It does not depend on automatic maintenance.
pub(crate) struct Cap {
    committer: Arc<Committer>,
}

impl Cap {
    pub fn new(committer: Arc<Committer>) -> Arc<Self> {
        let cap = Arc::new(Self { committer });
        cap.committer.files.meter.room.set_relief(Arc::<Self>::downgrade(&cap));
        cap
    }

    /// Makes room if it is short. This is the best moment, since the writer no longer pins a version.
    pub fn after_commit(&self) {
        if self.committer.files.meter.room.is_short() {
            self.try_to_make_room(Urgency::Ahead);
        }
    }

    fn try_to_make_room(&self, urgency: Urgency) {
        let committer = &*self.committer;
        let call = CallContext::default();
        let wait = if urgency == Urgency::Ahead { call.wait(PATIENCE) } else { committer.wait(&call) };
        let alone =
            wait.poll("other maintenance to finish", || committer.files.locks.try_take(LockId::Maintenance));
        if let Err(error) = alone.and_then(|alone| make_room(committer, &alone.into(), urgency)) {
            tracing::warn!(%error, "cannot make room under the size cap");
        }
    }

    /// Refuses a cap that the store could not work in.
    pub fn check(&self, cap: u64) -> Result<()> {
        let Committer { versions, files, .. } = &*self.committer;
        let least = RESERVES_IN_CAP * files.tuning.reserve_bytes as u64;
        if cap < least {
            let advice = format!("Give at least {}MB", least.div_ceil(1_000_000));
            return Err(Error::invalid(format!(
                "a max-size of {cap} bytes is too small to work in. {advice}"
            )));
        }
        let lasting = Survey::take(versions)?.lasting_bytes(&expiring_tables(versions)?);
        if lasting > Levels::of_cap(cap).target() {
            return Err(Error::invalid(format!(
                "a max-size of {cap} bytes is too small to work in: tags, branches and rows that do not expire hold \
                 {lasting}. Raise it, or free some of those first"
            )));
        }
        Ok(())
    }

    /// Brings the store under a cap that has just been stored.
    pub fn enforce(&self) -> Result<()> {
        let committer = &*self.committer;
        committer.files.meter.room.set_cap(committer.versions.head()?.max_size);
        self.try_to_make_room(Urgency::Write(0));
        Ok(())
    }
}

impl Relief for Cap {
    fn make_room(&self, wanted: u64) {
        self.try_to_make_room(Urgency::Write(wanted));
    }

    fn explain(&self) -> Option<String> {
        disk_usage(&self.committer.versions).ok().map(|usage| usage.explanation())
    }
}

/// For maintenance, between its steps. `alone` is the maintenance lock.
pub(super) fn make_room_if_short(committer: &Committer, alone: &Arc<Lock>) -> Result<()> {
    make_room(committer, alone, Urgency::Ahead)
}

fn make_room(committer: &Committer, alone: &Arc<Lock>, urgency: Urgency) -> Result<()> {
    let room = &committer.files.meter.room;
    let Some(levels) = room.levels() else { return Ok(()) };
    let wanted = urgency.bytes();
    // Another thread may just have done all that it could, and nothing is given up for a write that cannot fit.
    if urgency == Urgency::Ahead && !room.is_short() || wanted > levels.cap / 2 {
        return Ok(());
    }
    let squeeze = Squeeze { committer, levels, urgency };
    // Another process may have done it.
    if room.measure()?.charged() + wanted > levels.alarm() {
        squeeze.vacuum_by_the_rules()?;
        for round in 0..MOST_ROUNDS {
            if squeeze.give_up(Holder::Retention)? == 0 {
                break;
            }
            if squeeze.empty_the_log()? {
                squeeze.let_writers_finish()?;
                squeeze.vacuum_by_the_rules()?;
                if squeeze.give_up(Holder::Retention)? == 0 {
                    break;
                }
            }
            // Before any rows go, so that a cursor which is far behind loses what it holds before one that keeps up.
            squeeze.override_cursors_if_urgent()?;
            if evict(committer, alone, levels, urgency)? {
                squeeze.let_writers_finish()?;
            } else if round > 0 {
                break;
            }
        }
        squeeze.override_cursors_if_urgent()?;
    }
    room.settle(&room.measure()?, levels);
    Ok(())
}

struct Squeeze<'a> {
    committer: &'a Committer,
    levels: Levels,
    urgency: Urgency,
}

impl Squeeze<'_> {
    fn vacuum(&self, sacrifice: Sacrifice) -> Result<()> {
        vacuum(self.committer, &CallContext::default(), &VacuumOptions::for_cap(sacrifice)).map(drop)
    }

    /// A vacuum is an edit too, so a futile one for each refused write would use up the room that a drop needs.
    fn vacuum_by_the_rules(&self) -> Result<()> {
        if is_futile(self.committer)? { Ok(()) } else { self.vacuum(Sacrifice::default()) }
    }

    /// Writes that began before the newest version keep the files that it retired. Most end in a moment, but one
    /// that is waiting for room does not.
    fn let_writers_finish(&self) -> Result<()> {
        const MOMENT: Duration = Duration::from_millis(500);
        if self.urgency != Urgency::Ahead {
            return Ok(());
        }
        let Committer { versions, files, .. } = self.committer;
        let newest = versions.head()?.version;
        let have_ended = || Ok(files.locks.pins(LockId::Since, newest)?.is_empty().then_some(()));
        match CallContext::default().wait(MOMENT).poll("writers to finish", have_ended) {
            Err(error) if error.kind() == ErrorKind::Busy => Ok(()),
            result => result,
        }
    }

    fn override_cursors_if_urgent(&self) -> Result<()> {
        let charged = self.committer.files.meter.room.measure()?.charged();
        if charged + self.urgency.bytes() > self.levels.urgent() {
            self.give_up(Holder::Cursor)?;
        }
        Ok(())
    }

    /// Gives up the oldest versions that `holder` or a weaker reason keeps. Returns the bytes that are still too many.
    fn give_up(&self, holder: Holder) -> Result<u64> {
        // Cursors lose no more than it takes to get the next writes in.
        let goal = if holder == Holder::Cursor { self.levels.out_of_danger() } else { self.levels.target() };
        let mut excess = 0;
        for _ in 0..MOST_ROUNDS {
            let survey = Survey::take(&self.committer.versions)?;
            // The catalog has just been compacted, so the next checkpoint doubles it.
            let expected = survey.space.charged() + 2 * survey.space.catalog + self.urgency.bytes();
            excess = expected.saturating_sub(goal);
            match survey.sacrifice(holder, excess, self.levels) {
                Some(sacrifice) => self.vacuum(sacrifice)?,
                None => break,
            }
        }
        Ok(excess)
    }

    /// Moves all that is live out of the log, since one live frame keeps a whole segment. Says whether it was worth it.
    fn empty_the_log(&self) -> Result<bool> {
        let committer = self.committer;
        let survey = Survey::take(&committer.versions)?;
        let tail = committer.versions.catalog.read(|reader| reader.tail_segment())?;
        let is_in_use = |name: &FileName| {
            name.1.origin >= tail || survey.census.files.get(name).is_none_or(Uses::is_live)
        };
        let segments = survey.space.payloads.iter().filter(|(name, _)| name.0 == LOG && is_in_use(name));
        if segments.map(|(_, len)| len).sum::<u64>() <= self.levels.size / 32 {
            return Ok(false);
        }
        let call = CallContext::default();
        let mut steps = vec![committer.seal_segment(&call)];
        for table in committer.versions.all_tables()? {
            let run = |task| run_task(committer, &call, table, task, &mut |_| Ok(()), &|| Ok(()));
            steps.extend([Task::Flush, Task::Fold].map(run));
        }
        // What could not be moved stays, and the other ways of making room go on.
        let is_expected = |error: &Error| {
            matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::Corrupt | ErrorKind::Conflict)
        };
        steps.into_iter().filter_map(Result::err).find(|error| !is_expected(error)).map_or(Ok(true), Err)
    }
}
