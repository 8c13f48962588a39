//! Everything that an open transaction has read and written.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::TableId;
use rpds::RedBlackTreeMapSync;

use super::Isolation;
use super::staged_rows::StagedRows;
use super::table_write_set::TableWriteSet;
use crate::call::CallContext;
use crate::commit::{Assume, Bookkeeping, BranchActions, BranchEnd, Name, Proposal};
use crate::expr::Predicate;
use crate::read::{Directory, PinnedVersion};
use crate::{Assumption, Error, Result};

pub(crate) struct WriteSet {
    pub view: Arc<PinnedVersion>,
    /// By which the check of a new constraint is cancelled.
    pub(super) call: CallContext,
    pub names: Directory,
    pub bookkeeping: Bookkeeping,
    pub(super) tables: RedBlackTreeMapSync<TableId, TableWriteSet>,
    isolation: Isolation,
    reads: BTreeMap<TableId, Vec<Arc<Predicate>>>,
    /// Bytes of the small pieces that wait in memory. Some may have gone since it was last counted.
    pub(super) resident: usize,
    pub(super) new_tables: u32,
    /// It restores the whole store.
    pub(super) whole_store: bool,
    /// Versions that it restores from.
    pub(super) sources: Vec<Arc<PinnedVersion>>,
    /// The branches that it merges or drops.
    pub(super) ended_branches: Vec<BranchEnd>,
}

/// What a transaction had written at some moment.
pub(crate) struct Savepoint {
    names: Directory,
    tables: RedBlackTreeMapSync<TableId, TableWriteSet>,
    resident: usize,
    whole_store: bool,
    ended_branches: usize,
}

pub(crate) fn gone(name: &str) -> Error {
    Error::not_found(format!(
        "the table {name:?} does not exist at this version: it was dropped, or not yet created"
    ))
}

impl WriteSet {
    pub fn new(view: Arc<PinnedVersion>, call: &CallContext, isolation: Isolation) -> Self {
        Self {
            names: Directory::clone(&view.directory),
            view,
            call: call.clone(),
            tables: RedBlackTreeMapSync::default(),
            bookkeeping: Bookkeeping::default(),
            isolation,
            reads: BTreeMap::new(),
            resident: 0,
            new_tables: 0,
            whole_store: false,
            sources: Vec::new(),
            ended_branches: Vec::new(),
        }
    }

    pub fn find(&self, name: &str) -> Result<(String, TableId)> {
        self.names.find(name).ok_or_else(|| self.names.missing(name))
    }

    pub fn name_of(&self, table: TableId) -> Option<&String> {
        self.names.name_of(table)
    }

    /// A table that the transaction sees. `name` is for the message if it does not.
    pub fn work(&mut self, table: TableId, name: &str) -> Result<&mut TableWriteSet> {
        let name = self.name_of(table).ok_or_else(|| gone(name))?.clone();
        self.work_even_if_dropped(table, name)
    }

    pub(super) fn work_even_if_dropped(
        &mut self,
        table: TableId,
        name: String,
    ) -> Result<&mut TableWriteSet> {
        if !self.tables.contains_key(&table) {
            let (record, schema) = self.view.table(table)?;
            let counters = self.view.counters(table, &record)?;
            self.tables
                .insert_mut(table, TableWriteSet::new(table, name.clone(), Some(record), schema, counters));
        }
        self.tables.get_mut(&table).ok_or_else(|| gone(&name))
    }

    /// The tables that it has written to, each with its name if the transaction creates it.
    pub fn written_tables(&self) -> impl Iterator<Item = (TableId, Option<&String>)> {
        let written = self.tables.values().filter(|work| work.is_written());
        written.map(|work| (work.id, self.name_of(work.id).filter(|_| work.base.is_none())))
    }

    pub fn has_changed_rows(&self, table: TableId) -> bool {
        self.tables.get(&table).is_some_and(TableWriteSet::has_changed_rows)
    }

    /// A read counts even if its statement then fails, since the failure tells the caller something.
    pub fn read(&mut self, table: TableId, filter: &Arc<Predicate>) {
        if self.isolation == Isolation::Serializable {
            let reads = self.reads.entry(table).or_default();
            if !reads.last().is_some_and(|last| last.is_everything()) {
                reads.push(filter.clone());
            }
        }
    }

    /// Runs a statement, and undoes all but its reads if it fails.
    pub fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let savepoint = self.savepoint();
        work(self).inspect_err(|_| self.roll_back(savepoint))
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint {
            names: self.names.clone(),
            tables: self.tables.clone(),
            resident: self.resident,
            whole_store: self.whole_store,
            ended_branches: self.ended_branches.len(),
        }
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        self.names = to.names;
        self.tables = to.tables;
        self.resident = to.resident;
        self.whole_store = to.whole_store;
        self.ended_branches.truncate(to.ended_branches);
    }

    /// Returns the memory that the next statement's small pieces may take.
    ///
    /// Where little is left, it first frees half by writing the fullest partitions to data files. Otherwise every
    /// later statement would make a file of its own.
    pub(super) fn make_room(&mut self, call: &CallContext) -> Result<usize> {
        let files = self.view.files.clone();
        let budget = files.budget.chunk_bytes();
        if self.resident + files.tuning.small_bytes.min(budget / 4) <= budget {
            return Ok(budget - self.resident);
        }
        let mut spillable = BTreeMap::new();
        for work in self.tables.values() {
            for (partition, bytes) in work.held_rows().flat_map(StagedRows::spillable) {
                *spillable.entry((work.id, partition.clone())).or_insert(0) += bytes;
            }
        }
        let mut by_size: Vec<_> = spillable.into_iter().map(|(place, bytes)| (bytes, place)).collect();
        by_size.sort_unstable();
        self.resident =
            self.tables.values().flat_map(TableWriteSet::held_rows).map(StagedRows::resident_bytes).sum();
        while self.resident > budget / 2
            && let Some((bytes @ 1.., (table, partition))) = by_size.pop()
        {
            call.check_cancelled()?;
            self.atomically(|writes| {
                writes.tables.get_mut(&table).map_or(Ok(()), |work| work.spill(&files, &partition))
            })?;
            self.resident -= bytes;
        }
        Ok(budget.saturating_sub(self.resident))
    }

    /// What it would commit. One that wrote nothing proposes nothing, so its reads cannot conflict.
    pub fn propose(mut self, call: CallContext) -> Result<Proposal> {
        let mut tables = Vec::new();
        if self.bookkeeping.changes_anything()
            || self.tables.values().any(TableWriteSet::is_written)
            || !self.ended_branches.is_empty()
        {
            // A failed statement leaves its read, and not its table.
            for table in self.reads.keys().copied().collect::<Vec<_>>() {
                if let Some(name) = self.view.name_of(table).cloned() {
                    self.work_even_if_dropped(table, name)?;
                }
            }
            for work in self.tables.values() {
                let name = match (self.view.name_of(work.id), self.name_of(work.id)) {
                    (None, None) => continue,
                    (Some(_), None) => Name::Remove,
                    (before, Some(name)) if before != Some(name) => Name::Set(name.clone()),
                    _ => Name::Keep,
                };
                let reads = self.reads.remove(&work.id).unwrap_or_default();
                let reads: Vec<_> = reads
                    .into_iter()
                    .map(|read| Assume::Unchanged(Assumption::ReadUnchanged, read))
                    .collect();
                if work.is_written() || !reads.is_empty() || work.has_assumptions() {
                    tables.push(work.clone().propose(&self.view, name, reads)?);
                }
            }
        }
        Ok(Proposal {
            base: self.view,
            call,
            tables,
            branches: BranchActions { begins: None, ends: self.ended_branches },
            whole_store: self.whole_store,
            bookkeeping: self.bookkeeping,
            turns: Vec::new(),
            poisoned: None,
            _sources: self.sources,
        })
    }
}
