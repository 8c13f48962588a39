//! Statements that write. Each is one call of the engine inside a transaction, fed by a query.

mod assign;
mod change;
mod constraints;
mod define;
mod edits;
mod insert;
mod keys;
mod merge;
mod target;
mod upsert;

use bergy::Transaction;

use crate::fault::Result;
use crate::plan::Planner;
use crate::syntax::Write;

/// The rows that a statement added and deleted.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub added: u64,
    pub deleted: u64,
}

impl From<bergy::Commit> for Counts {
    fn from(staged: bergy::Commit) -> Self {
        Self { added: staged.rows_added, deleted: staged.rows_deleted }
    }
}

/// Stages the statement in the planner's transaction, which a failure leaves as it was.
pub fn stage(planner: &Planner, transaction: &Transaction, write: &Write) -> Result<Counts> {
    match write {
        Write::Insert(statement) => insert::insert(planner, statement),
        Write::Delete(rows) => change::delete(planner, rows),
        Write::Update(rows, assignments) => change::update(planner, rows, assignments),
        Write::Merge(statement) => merge::merge(planner, statement),
        Write::With(queries, change) => {
            planner.define(queries)?;
            stage(planner, transaction, change)
        }
        Write::Create(statement) => define::create(planner, transaction, statement),
        Write::Alter(table, alteration) => define::alter(planner, transaction, table, alteration),
        Write::DropIndex { name, table, if_exists } => {
            constraints::drop_index(planner, name, table.as_ref(), *if_exists)
        }
        Write::Drop { table, if_exists } => define::drop(planner, transaction, table, *if_exists),
    }
}
