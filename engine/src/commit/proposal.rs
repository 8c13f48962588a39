//! A commit as a value: assumptions plus actions.

use std::sync::Arc;

use bergy_format::record::{Counters, Expiry, Operation};
use bergy_format::{DefinitionId, EntryId, Field, TableId};
use roaring::RoaringTreemap;

use super::{Bookkeeping, BranchActions, Claim};
use crate::call::CallContext;
use crate::disk::Lock;
use crate::expr::Predicate;
use crate::piece::Piece;
use crate::read::{Constraint, Parts, PinnedVersion, TableState};
use crate::schema::TableSchema;
use crate::{Assumption, Error};

pub(crate) struct Proposal {
    /// Pins the version that it was prepared on, and every later one.
    pub base: Arc<PinnedVersion>,
    pub call: CallContext,
    pub tables: Vec<TableProposal>,
    pub bookkeeping: Bookkeeping,
    pub branches: BranchActions,
    /// It restores the whole store, so it assumes no write to any table.
    pub whole_store: bool,
    /// The turns of tables that it holds.
    pub turns: Vec<Arc<Lock>>,
    /// Set once it can no longer be tried again.
    pub poisoned: Option<Error>,
    /// Versions that it restores from.
    pub _sources: Vec<Arc<PinnedVersion>>,
}

pub(crate) struct TableProposal {
    pub id: TableId,
    pub name: String,
    /// Its id is provisional, and it has no history to conflict with.
    pub is_new: bool,
    /// The table as far as it has been validated. Absent where no assumption is about rows.
    pub seen: Option<TableState>,
    /// Beside these, every proposal assumes that the table was not dropped or restored.
    pub assumes: Vec<Assume>,
    pub actions: Actions,
}

#[derive(Clone)]
pub(crate) enum Assume {
    /// Nobody changed the definition or the name.
    SameSchema,
    /// No user wrote to the table.
    NoWrites,
    /// No matching row was added or removed.
    Unchanged(Assumption, Arc<Predicate>),
    /// No row was added or removed that has the key of one of these rows.
    KeysUnchanged(Vec<Field>, Parts),
    /// The rows being removed were not removed by another.
    RowsPresent,
    /// No row was added that has one of these ids, which are those of rows being brought back.
    RowsAbsent(Arc<RoaringTreemap>),
    /// No row was added that has a primary or unique key of a row being added, and no constraint that those rows break.
    /// Every proposal that adds new rows assumes it. It needs `seen` only if the table had such a key at the base.
    KeysFree,
    /// No row was added that breaks one of these constraints, which the proposal adds.
    ConstraintsMet(Vec<Constraint>),
    /// Every piece being rewritten or folded still has rows.
    InputsPresent,
}

#[derive(Clone, Default)]
pub(crate) struct Actions {
    /// Absent where the table was only read.
    pub operation: Option<Operation>,
    pub name: Name,
    pub new_schemas: Vec<Arc<TableSchema>>,
    pub definition: Option<(DefinitionId, Counters)>,
    /// Sets when its rows expire, or with `Some(None)` that they do not.
    pub expiry: Option<Option<Expiry>>,
    /// Retires every entry, whatever is live at publish: a drop or a restore.
    pub clear: bool,
    /// Validation keeps these pointing at the pieces that hold the rows now.
    pub remove: Parts,
    pub add: Parts,
    /// The tables that stored rows in `add` were read from. The definitions of their pieces are copied from there.
    pub sources: Vec<TableId>,
    /// Pieces whose bitmaps become one.
    pub fold: Vec<EntryId>,
    /// Stored pieces, with the indexes that they are to have. One that has gone by then is passed over.
    pub reindex: Vec<Arc<Piece>>,
    /// The first automatic id that was given to the added rows.
    pub first_id: Option<i64>,
    /// For a restore, the net rows added and deleted.
    pub net_rows: Option<(u64, u64)>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Name {
    #[default]
    Keep,
    Set(String),
    Remove,
}

impl Actions {
    pub fn changes_anything(&self) -> bool {
        let changes_rows = !self.remove.is_empty() || !self.add.is_empty() || !self.fold.is_empty();
        self.operation.is_some() && (changes_rows || self.clear || self.alters())
    }

    /// Whether it changes the table's definition, expiry or name.
    pub fn alters(&self) -> bool {
        self.definition.is_some() || self.expiry.is_some() || self.name != Name::Keep
    }

    pub fn is_maintenance(&self) -> bool {
        self.operation.is_some_and(Operation::is_maintenance)
    }
}

impl Proposal {
    /// A change to one table that the store makes by itself.
    pub fn of_table(base: Arc<PinnedVersion>, call: CallContext, table: TableProposal) -> Self {
        Self {
            base,
            call,
            tables: vec![table],
            branches: BranchActions::default(),
            bookkeeping: Bookkeeping::default(),
            whole_store: false,
            turns: Vec::new(),
            poisoned: None,
            _sources: Vec::new(),
        }
    }

    pub fn changes_anything(&self) -> bool {
        self.changes_tables() || !self.branches.is_empty()
    }

    pub fn changes_tables(&self) -> bool {
        self.tables.iter().any(|table| table.actions.changes_anything())
    }

    pub fn is_maintenance(&self) -> bool {
        self.operations().any(Operation::is_maintenance)
    }

    fn operations(&self) -> impl Iterator<Item = Operation> {
        self.tables.iter().filter_map(|table| table.actions.operation)
    }

    pub fn only_deletes(&self) -> bool {
        self.operations().all(|operation| operation == Operation::Delete)
    }

    /// How much of the reserve it may use on a full disk.
    pub(super) fn claim(&self) -> Claim {
        let only_removes = self.tables.iter().all(|table| table.actions.add.is_empty())
            && self
                .operations()
                .all(|op| matches!(op, Operation::Delete | Operation::Drop | Operation::Overwrite));
        // A vacuum gets nothing back from a piece that keeps some rows.
        let retires_piece = |table: &TableProposal| {
            let live_rows = |piece| Some(table.seen.as_ref()?.parts.get(piece)?.rows);
            table.actions.clear
                || table
                    .actions
                    .remove
                    .iter()
                    .any(|part| part.piece.is_file() && live_rows(part.piece.id) == Some(part.rows))
        };
        match only_removes {
            true if !self.branches.ends.is_empty() || self.tables.iter().any(retires_piece) => Claim::Drop,
            true => Claim::Delete,
            false => Claim::None,
        }
    }

    /// Once a commit may name the staged files, only a vacuum may remove them.
    pub fn keep_files(&self) {
        for actions in self.tables.iter().map(|table| &table.actions) {
            actions
                .add
                .iter()
                .map(|part| &part.piece)
                .chain(&actions.reindex)
                .for_each(|piece| piece.keep_files());
        }
    }
}
