//! From text to statements.
//!
//! sqlparser reads queries and expressions. The statements around them have a grammar of their own
//! here, which holds only what is carried out, so any other clause is a syntax error at its place.

mod change;
mod clauses;
mod constraints;
mod definition;
mod grammar;
mod insert;
mod script;
mod tokens;

use std::sync::Arc;

use bergy::{Error, Isolation};
use datafusion::sql::sqlparser::ast::{Ident, Query, With};
use datafusion::sql::sqlparser::tokenizer::Span;

pub use self::change::{Action, Assignment, Change, Clause, Join, Matching, Merge, Side};
pub use self::constraints::Constraint;
pub use self::definition::{Alteration, ColumnDefinition, Create};
pub use self::insert::{Columns, Conflict, Insert, Resolution};
pub use self::script::Script;
use self::script::Source;
use crate::fault::Fault;

/// One parsed statement, which a [`Connection`](crate::Connection) can run many times.
#[derive(Debug)]
pub struct Statement {
    pub(crate) command: Command,
    pub(crate) parameters: usize,
    pub(crate) warnings: Vec<String>,
    span: Span,
    source: Arc<Source>,
}

/// What a [`Statement`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatementKind {
    /// `SELECT`, `EXPLAIN`, `DESCRIBE` or `SHOW TABLES`.
    Read,
    /// `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    Change,
    /// `CREATE TABLE`.
    Create,
    /// `ALTER TABLE`.
    Alter,
    /// `DROP TABLE`.
    Drop,
    /// `BEGIN`.
    Begin,
    /// `COMMIT`.
    Commit,
    /// `ROLLBACK`.
    Rollback,
    /// `CREATE INDEX`.
    CreateIndex,
    /// `DROP INDEX`.
    DropIndex,
}

#[derive(Debug)]
pub enum Command {
    Read(Read),
    Write(Box<Write>),
    Begin { isolation: Isolation, read_only: bool },
    Commit,
    Rollback,
}

#[derive(Debug)]
pub enum Read {
    Query(Box<Query>),
    Explain { query: Box<Query>, analyze: bool },
    Describe(Ident),
    History(Ident),
    Tables,
}

#[derive(Debug)]
pub enum Write {
    Insert(Box<Insert>),
    Delete(Change),
    Update(Change, Vec<Assignment>),
    Merge(Box<Merge>),
    /// One of the four above, after a WITH.
    With(With, Box<Write>),
    Create(Create),
    Alter(Ident, Alteration),
    DropIndex {
        name: Ident,
        table: Option<Ident>,
        if_exists: bool,
    },
    Drop {
        table: Ident,
        if_exists: bool,
    },
}

impl Statement {
    /// Parses statements that are separated by semicolons. One error fails them all.
    pub fn parse_all(text: &str) -> bergy::Result<Vec<Self>> {
        Source::new(text.to_owned(), 0).parse()
    }

    /// What it does.
    pub fn kind(&self) -> StatementKind {
        match &self.command {
            Command::Read(_) => StatementKind::Read,
            Command::Write(write) => match **write {
                Write::Create(_) => StatementKind::Create,
                Write::Alter(_, Alteration::CreateIndex { .. }) => StatementKind::CreateIndex,
                Write::Alter(..) => StatementKind::Alter,
                Write::DropIndex { .. } => StatementKind::DropIndex,
                Write::Drop { .. } => StatementKind::Drop,
                _ => StatementKind::Change,
            },
            Command::Begin { .. } => StatementKind::Begin,
            Command::Commit => StatementKind::Commit,
            Command::Rollback => StatementKind::Rollback,
        }
    }

    pub(crate) fn explain(&self, fault: Fault) -> Error {
        self.source.explain(fault, self.span)
    }
}
