//! A pass of automatic maintenance. It ends: nothing that it writes makes more work due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bergy_format::TableId;
use bergy_format::record::Properties;
use parking_lot::Mutex;

use super::bounds::Damaged;
use super::cap::make_room_if_short;
use super::expiry::{expire, expire_all};
use super::scheduler::{Due, is_vacuum_due};
use super::step::{Step, damage_in, report};
use super::{VacuumOptions, vacuum};
use crate::call::CallContext;
use crate::commit::{Claim, Committer};
use crate::disk::{Lock, LockId};
use crate::error::no_panic;
use crate::read::{Hold, TableState};
use crate::{Error, ErrorKind, Result};

/// What a step costs at the least, so that their number is bounded too.
const STEP_BYTES: u64 = 1 << 20;
const MOST_STEPS: usize = 1000;
/// What is still live this many segments behind the tail is moved, so that its segment can go.
const OLD_SEGMENTS: u64 = 4;
const NO_LIMIT: u64 = u64::MAX;

pub(super) struct Worker {
    committer: Arc<Committer>,
    /// The bytes that may still be rewritten. It has no bound until the store closes.
    budget: Arc<AtomicU64>,
    /// Kept here too, since what failed may also keep it from being stored.
    failure: Mutex<Option<String>>,
    /// Only the holder of the maintenance lock uses it.
    memory: Mutex<Memory>,
}

/// What earlier passes of this process have learnt.
#[derive(Default)]
struct Memory {
    damaged: BTreeMap<TableId, Damaged>,
    /// What the live bitmaps of each table take in the log.
    bitmap_bytes: BTreeMap<TableId, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vacuum {
    IfDue,
    Always,
}

fn bitmap_bytes(state: &TableState) -> u64 {
    state.parts.iter().flat_map(|part| &part.bitmaps).map(|bitmap| u64::from(bitmap.info.extent.len)).sum()
}

impl Worker {
    pub fn new(committer: Arc<Committer>) -> Self {
        Self {
            committer,
            budget: Arc::new(NO_LIMIT.into()),
            failure: Mutex::default(),
            memory: Mutex::default(),
        }
    }

    /// From now on it rewrites at most so many bytes in all.
    pub fn limit(&self, bytes: u64) {
        self.budget.store(bytes.min(NO_LIMIT - 1), SeqCst);
    }

    pub fn failure(&self) -> Result<Option<String>> {
        let own = self.failure.lock().clone();
        own.map_or_else(|| self.stored_failure(), |own| Ok(Some(own)))
    }

    fn stored_failure(&self) -> Result<Option<String>> {
        self.committer.versions.catalog.read(|reader| reader.maintenance_failure())
    }

    pub fn pass(&self, due: &Due) -> Result<()> {
        self.recorded(due, Vacuum::IfDue)
    }

    /// It also tries damaged pieces again.
    pub fn pass_over_everything(&self) -> Result<()> {
        self.memory.lock().damaged.clear();
        self.recorded(&Due { all_tables: true, ..Due::default() }, Vacuum::Always)
    }

    fn recorded(&self, due: &Due, vacuum: Vacuum) -> Result<()> {
        match no_panic(|| self.run(due, vacuum), |why| Error::internal(why)) {
            Ok(false) => Ok(()),
            Ok(true) => self.record(None),
            Err(error) => {
                tracing::warn!(%error, "automatic maintenance failed");
                let _ = self.record(Some(error.to_string()));
                Err(error)
            }
        }
    }

    fn record(&self, failure: Option<String>) -> Result<()> {
        self.failure.lock().clone_from(&failure);
        if self.stored_failure()? == failure {
            return Ok(());
        }
        self.committer.edit(&CallContext::default(), Claim::None, |_, edit| {
            edit.set_maintenance_failure(failure.as_ref())
        })
    }

    /// Returns whether it did all that was due. One table's failure stops neither the others nor the vacuum.
    fn run(&self, due: &Due, when: Vacuum) -> Result<bool> {
        let committer = &*self.committer;
        let call = CallContext::default();
        // Only a pass over every table shows that an earlier failure is over.
        let is_for_all = due.all_tables || self.failure()?.is_some();

        // Expiry may wait for a writer's turn, so it does not hold the lock.
        let mut results = Vec::new();
        if is_for_all || due.expiry {
            results.push(expire_all(committer, &call));
        } else if committer.versions.head()?.shortest_expiry.is_some() {
            results.extend(due.tables.iter().map(|table| expire(committer, &call, *table)));
        }

        // Whoever holds it is doing the same work.
        let alone = committer.files.locks.try_take(LockId::Maintenance)?.map(Arc::new);
        if let Some(alone) = &alone {
            let tables: Vec<_> = match is_for_all {
                true => committer.versions.all_tables()?,
                false => due.tables.iter().copied().collect(),
            };
            let memory = &mut *self.memory.lock();
            let old_segment = self.old_segment(&tables, memory)?;
            for table in tables {
                results.push(self.maintain(alone, table, old_segment, memory));
            }
            // Commits go on asking for a vacuum until one has begun, and one is enough.
            if when == Vacuum::Always || is_vacuum_due(&committer.versions.head()?) {
                results.push(vacuum(committer, &call, &VacuumOptions::automatic()).map(drop));
            }
        }
        results.into_iter().collect::<Result<()>>().map(|()| alone.is_some())
    }

    /// The newest segment from which what is live is moved. It is fixed for a pass, so nothing moves twice in one.
    ///
    /// Bitmaps move to the tail and fill segments of their own. Twice as many are allowed for, or moving some would
    /// make the others old.
    fn old_segment(&self, tables: &[TableId], memory: &mut Memory) -> Result<u64> {
        let Committer { versions, files, .. } = &*self.committer;
        let named = BTreeSet::from_iter(versions.all_tables()?);
        memory.bitmap_bytes.retain(|table, _| named.contains(table));
        for table in tables {
            let Some(view) = versions.pin_table(*table, Hold::Version)? else { continue };
            // A table that cannot be loaded reports that when its turn comes.
            memory.bitmap_bytes.extend(view.state(*table).ok().map(|state| (*table, bitmap_bytes(&state))));
        }
        let filled = 2 * memory.bitmap_bytes.values().sum::<u64>() / files.tuning.segment_bytes.max(1);
        Ok(versions.catalog.read(|reader| reader.tail_segment())?.saturating_sub(OLD_SEGMENTS + filled))
    }

    /// Keeps the list of the table's damaged pieces up to date, so that every process reports them.
    fn maintain(
        &self,
        alone: &Arc<Lock>,
        table: TableId,
        old_segment: u64,
        memory: &mut Memory,
    ) -> Result<()> {
        let Committer { versions, files, .. } = &*self.committer;
        let listed = versions.catalog.read(|reader| reader.properties(table))?.damaged;
        let damaged = memory.damaged.entry(table).or_default();
        for piece in &listed {
            if !damaged.contains_key(piece) {
                let step = Step::begin(&self.committer, table, damaged)?;
                damaged.extend(step.and_then(|step| damage_in(files, step.state.parts.get(*piece)?)));
            }
        }
        self.take_steps(alone, table, old_segment, damaged)?;
        if !listed.iter().eq(damaged.keys()) {
            self.committer.edit(&CallContext::default(), Claim::None, |reader, edit| {
                let damaged = damaged.keys().copied().collect();
                edit.set_properties(table, &Properties { damaged, ..reader.properties(table)? })
            })?;
        }
        report(damaged)
    }

    fn take_steps(
        &self,
        alone: &Arc<Lock>,
        table: TableId,
        old_segment: u64,
        damaged: &mut Damaged,
    ) -> Result<()> {
        for _ in 0..MOST_STEPS {
            make_room_if_short(&self.committer, alone)?;
            let Some(step) = Step::begin(&self.committer, table, damaged)? else { break };
            let most_bytes = self.budget.load(SeqCst);
            let plan = step.planner().automatic(&step.bounds, old_segment, most_bytes);
            let cost = plan.bytes().max(STEP_BYTES);
            if plan.is_empty() || cost > most_bytes {
                break;
            }
            self.committer.fill_reserve()?;
            // A close cancels a step that is too large for it, and the next plan keeps within its bound.
            let left = self.budget.clone();
            let call = CallContext {
                monitor: Some(Arc::new(move |_| cost <= left.load(SeqCst))),
                ..CallContext::default()
            };
            match step.run(&self.committer, &call, plan, damaged, &mut |_| call.check_cancelled()) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => drop(outcome?),
            }
            let spend = |left: u64| (left < NO_LIMIT).then(|| left.saturating_sub(cost));
            let _ = self.budget.fetch_update(SeqCst, SeqCst, spend);
        }
        Ok(())
    }
}
