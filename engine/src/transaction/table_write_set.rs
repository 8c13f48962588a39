//! What a transaction has done to one table.

use std::sync::Arc;

use bergy_format::record::{Counters, Operation, TableRecord};
use bergy_format::{EntryId, TableId};
use rpds::ListSync;

use crate::Result;
use crate::commit::{Actions, Assume, Name, TableProposal};
use crate::piece::Piece;
use crate::read::without_moved_rows;
use crate::read::{Diff, Part, Parts, PinnedVersion, TableState};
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
    /// The published pieces that it has removed rows from.
    touched: ListSync<EntryId>,
    staged: Parts,
    staged_ids: u64,
    pub schema: Arc<TableSchema>,
    pub counters: Counters,
    pub new_schemas: Vec<Arc<TableSchema>>,
    operation: Option<Operation>,
    pub is_restored: bool,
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
            staged: Parts::default(),
            staged_ids: 0,
            schema,
            counters,
            new_schemas: Vec::new(),
            operation: None,
            is_restored: false,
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
        Ok([stored, self.staged.clone()])
    }

    pub fn row_count(&self) -> u64 {
        self.staged.rows()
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

    pub fn add(&mut self, rows: &Parts) {
        rows.iter().for_each(|part| self.staged.insert(part.clone()));
    }

    pub fn remove(&mut self, view: &PinnedVersion, rows: &Parts) -> Result<()> {
        for part in rows.iter() {
            if self.staged.get(part.piece.id).is_some() {
                self.staged.subtract(&view.files, part)?;
            } else {
                let [mut stored, _] = self.rows(view)?;
                stored.subtract(&view.files, part)?;
                self.stored = Some(stored);
                self.touched.push_front_mut(part.piece.id);
            }
        }
        Ok(())
    }

    pub fn restore(&mut self, state: TableState) {
        (self.stored, self.staged, self.schema) = (Some(state.parts), Parts::default(), state.schema);
        (self.new_schemas, self.is_restored) = (Vec::new(), true);
        self.did(Operation::Restore);
    }

    /// The net change from one set of rows to another.
    pub fn net_rows(view: &PinnedVersion, before: &Parts, after: &Parts) -> Result<(u64, u64)> {
        let diff =
            without_moved_rows(&view.files, Diff::between(&view.files, before, after, None)?, u64::MAX)?;
        Ok((diff.added.rows(), diff.removed.rows()))
    }

    /// `name` is what becomes of the table's name, and `reads` are the filters that it must check.
    pub fn propose(mut self, view: &PinnedVersion, name: Name, reads: Vec<Assume>) -> Result<TableProposal> {
        let mut assumes: Vec<Assume> = self.assumes.iter().cloned().collect();
        let mut actions = Actions { operation: self.operation, ..Actions::default() };
        let is_new = self.base.is_none();
        let redefined = self.base.as_ref().is_none_or(|base| base.definition != self.schema.id);
        if name == Name::Remove {
            (actions.operation, actions.clear) = (Some(Operation::Drop), true);
            // Its earlier guards still count: the rows may have been copied elsewhere on the strength of them.
            assumes = if self.is_restored { vec![Assume::NoWrites] } else { assumes };
        } else if self.is_restored {
            let [stored, staged] = self.rows(view)?;
            let (added, deleted) = Self::net_rows(view, &self.base_state(view)?.parts, &stored)?;
            let net_rows = (added + staged.rows(), deleted);
            if net_rows != (0, 0) || redefined || name != Name::Keep {
                (actions.clear, actions.net_rows) = (true, Some(net_rows));
                actions.add = stored.iter().chain(staged.iter()).cloned().collect();
            }
            assumes = vec![Assume::NoWrites];
        } else {
            if let (Some(base), Some(stored)) = (&self.base_state, &self.stored) {
                let touched = self.touched.iter().copied().collect();
                actions.remove = Diff::between(&view.files, &base.parts, stored, Some(touched))?.removed;
            }
            actions.add = self.staged.clone();
            assumes.extend((!actions.remove.is_empty()).then_some(Assume::RowsPresent));
            assumes.extend((!actions.add.is_empty() && self.schema.has_key()).then_some(Assume::KeysFree));
            assumes.extend((redefined || name != Name::Keep).then_some(Assume::SameSchema));
        }
        if redefined && name != Name::Remove {
            actions.definition = Some((self.schema.id, self.counters));
            actions.new_schemas = std::mem::take(&mut self.new_schemas);
        }
        actions.operation = if is_new { Some(Operation::Create) } else { actions.operation };
        actions.name = name;
        assumes.extend(reads);
        let about_rows =
            assumes.iter().any(|assume| !matches!(assume, Assume::SameSchema | Assume::NoWrites));
        let seen = if about_rows && !is_new { Some(self.base_state(view)?.clone()) } else { None };
        Ok(TableProposal { id: self.id, name: self.name, is_new, seen, assumes, actions })
    }

    pub fn is_written(&self) -> bool {
        self.operation.is_some()
    }
}
