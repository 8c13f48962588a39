//! What a transaction has done to one table.

use std::sync::Arc;

use bergy_format::record::{Counters, Operation, TableRecord};
use bergy_format::{EntryId, Field, Partition, TableId, Version};
use roaring::RoaringTreemap;
use rpds::ListSync;

use super::staged_rows::StagedRows;
use crate::Result;
use crate::call::CallContext;
use crate::commit::{Actions, Assume, Name, TableProposal};
use crate::piece::{Files, Piece};
use crate::read::{
    Constraint, Diff, Part, Parts, PinnedVersion, TableState, locate, reindexed, without_moved_rows,
};
use crate::schema::TableSchema;
use crate::write::number_staged;

/// Cheap to copy, which is how a failed statement is undone.
#[derive(Clone)]
pub(crate) struct TableWriteSet {
    pub id: TableId,
    /// Its name at the base, or when it was created or last seen.
    pub name: String,
    /// Absent for a table that this transaction creates.
    pub base: Option<TableRecord>,
    /// Loaded when a statement first needs rows, which an append may never do.
    base_state: Option<TableState>,
    /// The published rows that the transaction still sees. Absent while those are the base's.
    stored: Option<Parts>,
    /// The published pieces that it has removed rows from, or has adopted.
    touched: ListSync<EntryId>,
    /// The tables that it has adopted published pieces from.
    sources: Vec<TableId>,
    /// The rows that it has added, and not removed again.
    staged: StagedRows,
    /// For each set of key columns, the rows whose keys no other commit may have changed.
    guarded_keys: Vec<(Vec<Field>, StagedRows)>,
    /// How many provisional ids it has given out.
    staged_ids: u64,
    pub schema: Arc<TableSchema>,
    pub counters: Counters,
    pub new_schemas: Vec<Arc<TableSchema>>,
    operation: Option<Operation>,
    /// A restore or a new definition has taken the place of all its rows.
    pub is_restored: bool,
    /// The first automatic id that it gave out.
    pub first_id: Option<i64>,
    /// Newest first.
    pub assumes: ListSync<Assume>,
}

impl TableWriteSet {
    pub fn new(
        id: TableId,
        name: String,
        base: Option<TableRecord>,
        schema: Arc<TableSchema>,
        counters: Counters,
    ) -> Self {
        Self {
            id,
            name,
            stored: base.is_none().then(Parts::default),
            base,
            base_state: None,
            touched: ListSync::default(),
            sources: Vec::new(),
            staged: StagedRows::default(),
            guarded_keys: Vec::new(),
            staged_ids: 0,
            schema,
            counters,
            new_schemas: Vec::new(),
            operation: None,
            is_restored: false,
            first_id: None,
            assumes: ListSync::default(),
        }
    }

    fn base_state(&mut self, view: &PinnedVersion) -> Result<&TableState> {
        let state = self.base_state.take().map_or_else(|| view.state(self.id), Ok)?;
        Ok(self.base_state.insert(state))
    }

    /// The rows that the transaction sees: the published ones, then its own.
    pub fn rows(&mut self, view: &PinnedVersion) -> Result<[Parts; 2]> {
        let stored =
            self.stored.clone().map_or_else(|| self.base_state(view).map(|state| state.parts.clone()), Ok)?;
        Ok([stored, self.staged.parts.clone()])
    }

    /// Those of the rows that it sees to which some scan of this transaction gave these ids.
    pub fn locate(&mut self, view: &PinnedVersion, ids: &RoaringTreemap) -> Result<Parts> {
        let [stored, staged] = self.rows(view)?;
        let mut found = locate(&view.files, &stored, ids)?;
        for part in locate(&view.files, &staged, &self.staged.present_ids(ids))?.iter() {
            found.insert(part.clone());
        }
        Ok(found)
    }

    pub fn row_count(&self) -> u64 {
        self.staged.parts.rows()
            + self.stored.as_ref().map_or(self.base.as_ref().map_or(0, |base| base.rows), Parts::rows)
    }

    /// Records the kind of a statement that changed something.
    pub fn did(&mut self, operation: Operation) {
        self.operation = Some(match self.operation {
            Some(earlier) if earlier != operation => Operation::Mixed,
            _ => operation,
        });
    }

    /// Gives pieces their ids in this transaction. They are not visible until they are added.
    pub fn number(&mut self, mut pieces: Vec<Piece>) -> Parts {
        number_staged(&mut pieces, &mut self.staged_ids);
        pieces.into_iter().map(Part::whole).collect()
    }

    /// Makes the rows that [`Self::number`] gave last visible.
    pub fn add(&mut self, files: &Arc<Files>, rows: &Parts) -> Result<()> {
        self.staged.add(files, rows, &mut self.staged_ids)
    }

    /// Records an assumption. Those about the same key columns become one, which a rival commit is checked against once.
    pub fn assume(&mut self, files: &Arc<Files>, assume: Assume) -> Result<()> {
        let Assume::KeysUnchanged(key, rows) = assume else {
            self.assumes.push_front_mut(assume);
            return Ok(());
        };
        let known = self.guarded_keys.iter().position(|(own, _)| *own == key);
        let at = known.unwrap_or_else(|| {
            self.guarded_keys.push((key, StagedRows::default()));
            self.guarded_keys.len() - 1
        });
        self.guarded_keys[at].1.add(files, &rows, &mut self.staged_ids)
    }

    pub fn has_assumptions(&self) -> bool {
        !self.assumes.is_empty() || !self.guarded_keys.is_empty()
    }

    /// The added rows, then each set of guarded ones.
    pub(super) fn held_rows(&self) -> impl Iterator<Item = &StagedRows> {
        std::iter::once(&self.staged).chain(self.guarded_keys.iter().map(|(_, rows)| rows))
    }

    /// Moves a partition's newest pieces from memory to data files.
    pub(super) fn spill(&mut self, files: &Arc<Files>, partition: &(u32, Partition)) -> Result<()> {
        self.staged.spill(files, partition, &mut self.staged_ids)?;
        self.guarded_keys
            .iter_mut()
            .try_for_each(|(_, rows)| rows.spill(files, partition, &mut self.staged_ids))
    }

    pub fn remove(&mut self, view: &PinnedVersion, rows: &Parts) -> Result<()> {
        for part in rows.iter() {
            if self.staged.parts.get(part.piece.id).is_some() {
                self.staged.parts.subtract(&view.files, part)?;
            } else {
                let [mut stored, _] = self.rows(view)?;
                stored.subtract(&view.files, part)?;
                self.stored = Some(stored);
                self.touched.push_front_mut(part.piece.id);
            }
        }
        Ok(())
    }

    /// Adds rows that `source` has published. They keep their ids, and their pieces get provisional ones.
    pub fn adopt(&mut self, view: &PinnedVersion, source: TableId, rows: &Parts) -> Result<()> {
        let [mut stored, _] = self.rows(view)?;
        for part in rows.iter() {
            let mut piece = Piece::clone(&part.piece);
            number_staged(std::slice::from_mut(&mut piece), &mut self.staged_ids);
            piece.info.row_ids = part.piece.info.row_ids;
            self.touched.push_front_mut(piece.id);
            stored.insert(Part::only(&Arc::new(piece), part.positions(&view.files)?.clone()));
        }
        self.stored = Some(stored);
        self.sources.push(source);
        Ok(())
    }

    /// A new table with the same definition and rows.
    pub(super) fn into_clone(
        mut self,
        view: &PinnedVersion,
        id: TableId,
        name: &str,
        operation: Operation,
    ) -> Result<Self> {
        let [stored, _] = self.rows(view)?;
        self.sources.insert(0, self.id);
        Ok(Self {
            stored: Some(stored),
            sources: self.sources,
            staged: self.staged,
            staged_ids: self.staged_ids,
            new_schemas: self.new_schemas,
            operation: Some(operation),
            ..Self::new(id, name.to_owned(), None, self.schema, self.counters)
        })
    }

    /// Whether a commit after this version, or this transaction, has restored the table.
    pub fn is_restored_after(&self, version: Version) -> bool {
        self.is_restored || self.base.as_ref().is_some_and(|base| base.epoch > version)
    }

    /// Gives the data files that it sees exactly the indexes of its definition.
    pub(super) fn reindex(&mut self, view: &PinnedVersion, call: &CallContext) -> Result<()> {
        let [stored, staged] = self.rows(view)?;
        self.stored = Some(reindexed(&view.files, call, &self.schema, &stored)?);
        self.staged.parts = reindexed(&view.files, call, &self.schema, &staged)?;
        Ok(())
    }

    pub fn restore(&mut self, state: TableState) {
        self.stored = Some(state.parts);
        self.staged = StagedRows::default();
        self.schema = state.schema;
        self.new_schemas.clear();
        self.is_restored = true;
        self.did(Operation::Restore);
    }

    /// Leaves the table with no rows, under a definition that its old rows need not fit.
    pub fn redefine(&mut self, schema: Arc<TableSchema>, counters: Counters) {
        self.stored = Some(Parts::default());
        self.staged = StagedRows::default();
        self.new_schemas.push(schema.clone());
        self.schema = schema;
        self.counters = counters;
        self.is_restored = self.base.is_some();
    }

    /// The net change from one set of rows to another.
    pub fn net_rows(view: &PinnedVersion, before: &Parts, after: &Parts) -> Result<(u64, u64)> {
        let diff =
            without_moved_rows(&view.files, Diff::between(&view.files, before, after, None)?, u64::MAX)?;
        Ok((diff.added.rows(), diff.removed.rows()))
    }

    /// The net effect of all its statements, and what that assumes.
    ///
    /// A drop and a restore replace the table whole, and anything else is rows removed and added. `name` is what
    /// becomes of the table's name, and `reads` are the filters that it must check.
    pub fn propose(mut self, view: &PinnedVersion, name: Name, reads: Vec<Assume>) -> Result<TableProposal> {
        let is_new = self.base.is_none();
        let is_redefined = self.base.as_ref().is_none_or(|base| base.definition != self.schema.id);
        let is_altered = is_redefined || name != Name::Keep;
        let mut assumes = self.stated_assumptions();
        let mut actions = if name == Name::Remove {
            // Its earlier guards still count: the rows may have been copied elsewhere on the strength of them.
            Actions { operation: Some(Operation::Drop), clear: true, ..Actions::default() }
        } else if self.is_restored {
            self.restore_actions(view, is_altered)?
        } else {
            let actions = self.row_actions(view, is_redefined)?;
            assumes.extend((!actions.remove.is_empty()).then_some(Assume::RowsPresent));
            assumes.extend((!actions.add.is_empty()).then_some(Assume::KeysFree));
            assumes.extend(is_altered.then_some(Assume::SameSchema));
            if is_redefined && !is_new {
                let added = Constraint::added(&view.table(self.id)?.1, &self.schema)?;
                assumes.extend((!added.is_empty()).then_some(Assume::ConstraintsMet(added)));
            }
            actions
        };
        if is_redefined && name != Name::Remove {
            actions.definition = Some((self.schema.id, self.counters));
            actions.new_schemas = std::mem::take(&mut self.new_schemas);
        }
        if is_new && !matches!(self.operation, Some(Operation::Clone | Operation::Branch)) {
            actions.operation = Some(Operation::Create);
        }
        actions.sources = std::mem::take(&mut self.sources);
        actions.name = name;
        actions.first_id = self.first_id;
        assumes.extend(reads);
        let is_about_rows = |assume: &Assume| match assume {
            Assume::SameSchema | Assume::NoWrites => false,
            Assume::KeysFree => self.schema.unique_keys().next().is_some(),
            _ => true,
        };
        let needs_rows = assumes.iter().any(is_about_rows) || !actions.reindex.is_empty();
        let seen = if needs_rows && !is_new { Some(self.base_state(view)?.clone()) } else { None };
        Ok(TableProposal { id: self.id, name: self.name, is_new, seen, assumes, actions })
    }

    /// What its statements assumed. A restore assumes no write at all, which covers the rest.
    fn stated_assumptions(&self) -> Vec<Assume> {
        if self.is_restored {
            return vec![Assume::NoWrites];
        }
        let guards = self
            .guarded_keys
            .iter()
            .map(|(key, rows)| Assume::KeysUnchanged(key.clone(), rows.parts.clone()));
        self.assumes.iter().cloned().chain(guards).collect()
    }

    /// Retires every piece and adds the restored ones again, unless the table would be as it is.
    fn restore_actions(&mut self, view: &PinnedVersion, is_altered: bool) -> Result<Actions> {
        let [stored, staged] = self.rows(view)?;
        let (restored, deleted) = Self::net_rows(view, &self.base_state(view)?.parts, &stored)?;
        let added = restored + staged.rows();
        let mut actions = Actions { operation: self.operation, ..Actions::default() };
        if added > 0 || deleted > 0 || is_altered {
            actions.clear = true;
            actions.net_rows = Some((added, deleted));
            actions.add = stored.iter().chain(staged.iter()).cloned().collect();
        }
        Ok(actions)
    }

    fn row_actions(&self, view: &PinnedVersion, is_redefined: bool) -> Result<Actions> {
        let mut actions =
            Actions { operation: self.operation, add: self.staged.parts.clone(), ..Actions::default() };
        let Some(stored) = &self.stored else { return Ok(actions) };
        let Diff { added, removed } = match &self.base_state {
            Some(base) => {
                Diff::between(&view.files, &base.parts, stored, Some(self.touched.iter().copied().collect()))?
            }
            None => Diff { added: stored.clone(), removed: Parts::default() },
        };
        actions.remove = removed;
        added.iter().for_each(|part| actions.add.insert(part.clone()));
        if let Some(base) = self.base_state.as_ref().filter(|_| is_redefined) {
            let is_reindexed = |piece: &Arc<Piece>| {
                base.parts.get(piece.id).is_some_and(|old| !Arc::ptr_eq(&old.piece, piece))
            };
            actions.reindex = stored.iter().map(|part| part.piece.clone()).filter(is_reindexed).collect();
        }
        Ok(actions)
    }

    pub fn has_changed_rows(&self) -> bool {
        self.is_restored || !self.touched.is_empty() || !self.staged.parts.is_empty()
    }

    pub fn is_written(&self) -> bool {
        self.operation.is_some()
    }
}
