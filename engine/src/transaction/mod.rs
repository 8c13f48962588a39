//! Transactions. Every write is one: a single statement is a transaction that runs by itself.

mod cloning;
mod constraints;
mod merge;
mod numbering;
mod origins;
mod redefine;
mod retry;
mod session;
mod staged_rows;
mod statements;
mod table_write_set;
mod tables;
mod write_set;

pub(crate) use cloning::Incoming;
pub(crate) use merge::{Action, Clause, MergeInput};
pub(crate) use retry::{Rerun, run};
pub(crate) use session::Session;
pub(crate) use statements::{Overwritten, StagedInput, Statement};
pub(crate) use tables::was_another_table;
pub(crate) use write_set::{WriteSet, gone};

use crate::At;

/// What a transaction checks when it commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// What it wrote and what it read. The result is as if transactions ran one after another.
    #[default]
    Serializable,
    /// Only what it wrote. Two transactions may each act on what the other has just changed.
    Snapshot,
}

/// How to run a transaction.
#[derive(Clone, Debug)]
pub struct TransactionOptions {
    isolation: Isolation,
    at: Option<At>,
    retries: u32,
    turn: Option<String>,
}

impl Default for TransactionOptions {
    fn default() -> Self {
        Self { isolation: Isolation::default(), at: None, retries: 10, turn: None }
    }
}

impl TransactionOptions {
    /// Serializable, on the newest version, with 10 retries.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to check at commit.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Starts from an older version. It commits only if its assumptions have held ever since.
    pub fn at(self, base: impl Into<At>) -> Self {
        Self { at: Some(base.into()), ..self }
    }

    /// How often [`Store::transact_with`](crate::Store::transact_with) runs its closure again after a conflict.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Has [`Store::transact_with`](crate::Store::transact_with) retry as a single statement on this table does: after a few conflicts it
    /// takes the table's turn, and other writers of the table wait until it is done.
    pub fn turn(self, table: impl Into<String>) -> Self {
        Self { turn: Some(table.into()), ..self }
    }
}
