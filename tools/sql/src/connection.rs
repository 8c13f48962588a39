//! Runs statements one after another, and holds the transaction that is open between them.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bergy::{Assumption, Commit, Isolation, Snapshot, Store, Transaction, TransactionOptions, Value};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::fault::{Fault, Result, invalid, panicked};
use crate::files::Files;
use crate::plan::{self, Call, Planner, Rounded, View};
use crate::run::{Rows, Runner, STACK_BYTES, Workers};
use crate::syntax::{Command, Read, Statement, Write};
use crate::{describe, write};

/// A SQL session on a store. Dropping it rolls back an open transaction.
///
/// Commits take the message, commit key and monitor of the store handle that it was made from.
pub struct Connection {
    store: Store,
    session: SessionState,
    runner: Runner,
    open: Option<Open>,
    /// Those of the last statement, and then [`Rounded::WARNING`], which counts only if `rounded` is set.
    warnings: Vec<String>,
    rounded: Rounded,
    _workers: Workers,
    /// What the rows of the last statement may still be reading.
    files: Files,
}

/// What `BEGIN` began.
enum Open {
    ReadOnly(Snapshot),
    Writing(Transaction),
}

/// What a statement did.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<'connection> {
    /// It has rows to read.
    Rows(Rows<'connection>),
    /// It committed: a write by itself, or `COMMIT`.
    Committed(Commit),
    /// It wrote inside a transaction, which has yet to commit.
    #[non_exhaustive]
    Staged {
        /// Rows inserted or updated.
        rows_added: u64,
        /// Rows deleted or updated.
        rows_deleted: u64,
    },
    /// It began a transaction, or ended one without a commit.
    Done,
}

impl Connection {
    /// Queries use as many threads as the store, and spill to the temporary directory at its memory limit.
    pub fn new(store: Store) -> bergy::Result<Self> {
        let (runner, workers) = Runner::new(&store)?;
        let rounded = Rounded::default();
        Ok(Self {
            session: plan::session(&store, rounded.clone()),
            store,
            runner,
            open: None,
            warnings: Vec::new(),
            rounded,
            _workers: workers,
            files: Files::default(),
        })
    }

    /// Has `go_on` asked, many times a second, while a statement runs or waits. If it says no, the
    /// statement fails as interrupted. It replaces the store handle's monitor.
    #[must_use]
    pub fn with_monitor(mut self, go_on: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let go_on = Arc::new(go_on);
        self.runner.go_on = go_on.clone();
        self.store = self.store.with_monitor(move |_| go_on());
        self
    }

    /// Runs one statement, with a value for each `?`, or for each of `$1`, `$2`, ….
    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> bergy::Result<Outcome<'_>> {
        match Statement::parse_all(sql)?.as_slice() {
            [statement] => self.run(statement, parameters),
            all => {
                Err(invalid(format!("one statement is needed, not {}. Use Statement::parse_all", all.len())))
            }
        }
    }

    /// Runs a parsed statement. One that fails changes nothing, and an open transaction goes on; but
    /// a `COMMIT` that fails ends it.
    pub fn run(&mut self, statement: &Statement, parameters: &[Value]) -> bergy::Result<Outcome<'_>> {
        self.files = Files::default();
        self.rounded.set(false);
        let call =
            Call { parameters, warnings: statement.warnings.clone().into(), files: RefCell::default() };
        let dispatch = AssertUnwindSafe(|| self.dispatch(statement, &call));
        let outcome = stacker::grow(STACK_BYTES, || catch_unwind(dispatch));
        let outcome = outcome.unwrap_or_else(|_| Err(panicked().into()));
        self.warnings = call.warnings.into_inner();
        self.warnings.push(Rounded::WARNING.to_owned());
        if matches!(outcome, Ok(Outcome::Rows(_))) {
            self.files = call.files.into_inner();
        }
        outcome.map_err(|fault| statement.explain(fault))
    }

    /// Whether a `BEGIN` is waiting for its `COMMIT` or `ROLLBACK`.
    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// Where the last statement may not have done what was meant, as with the length of a `VARCHAR(20)` or
    /// with `2^3`. A query's warnings are complete once its rows have been read.
    pub fn warnings(&self) -> &[String] {
        match self.warnings.split_last() {
            Some((_, others)) if !self.rounded.is_set() => others,
            _ => &self.warnings,
        }
    }

    /// The `CREATE TABLE` statement of one table or of all, as the next statement would see them.
    pub fn table_definitions(&self, table: Option<&str>) -> bergy::Result<Vec<String>> {
        let newest;
        let view = match &self.open {
            Some(Open::Writing(open)) => View::Transaction(open),
            Some(Open::ReadOnly(snapshot)) => View::Snapshot(snapshot),
            None => {
                newest = self.store.snapshot()?;
                View::Snapshot(&newest)
            }
        };
        let names = table.map_or_else(|| view.table_names(), |name| Ok(vec![name.to_owned()]))?;
        let define =
            |name: String| describe::definition(&view.table(&Ident::new(name)).map_err(|fault| fault.error)?);
        names.into_iter().map(define).collect()
    }

    fn dispatch(&mut self, statement: &Statement, call: &Call) -> Result<Outcome<'static>> {
        if call.parameters.len() != statement.parameters {
            let (needed, given) = (statement.parameters, call.parameters.len());
            return Err(misuse(format!(
                "the number of parameters is {needed}, but that of their values is {given}"
            )));
        }
        match (&statement.command, &self.open) {
            (Command::Read(read), None) => self.read(read, View::Snapshot(&self.store.snapshot()?), call),
            (Command::Read(read), Some(Open::ReadOnly(snapshot))) => {
                self.read(read, View::Snapshot(snapshot), call)
            }
            (Command::Read(read), Some(Open::Writing(open))) => {
                self.read(read, View::Transaction(open), call)
            }
            (Command::Write(write), None) => self.write_alone(write, call).map(Outcome::Committed),
            (Command::Write(_), Some(Open::ReadOnly(_))) => Err(misuse("the transaction is READ ONLY")),
            (Command::Write(write), Some(Open::Writing(open))) => {
                let counts = self.stage(write, open, call)?;
                Ok(Outcome::Staged { rows_added: counts.added, rows_deleted: counts.deleted })
            }
            (Command::Begin { .. }, Some(_)) => {
                Err(misuse("a transaction is open. COMMIT or ROLLBACK it first"))
            }
            (&Command::Begin { isolation, read_only }, None) => self.begin(isolation, read_only),
            (Command::Commit | Command::Rollback, None) => {
                Err(misuse("no transaction is open. Start one with BEGIN"))
            }
            (ending, Some(_)) => match (ending, self.open.take()) {
                (Command::Commit, Some(Open::Writing(open))) => Ok(Outcome::Committed(open.commit()?)),
                _ => Ok(Outcome::Done),
            },
        }
    }

    fn begin(&mut self, isolation: Isolation, read_only: bool) -> Result<Outcome<'static>> {
        self.open = Some(match read_only {
            true => Open::ReadOnly(self.store.snapshot()?),
            false => Open::Writing(self.store.begin_with(TransactionOptions::new().isolation(isolation))?),
        });
        Ok(Outcome::Done)
    }

    fn planner<'a>(&'a self, view: View<'a>, call: &'a Call<'a>) -> Planner<'a> {
        Planner::new(&self.store, &self.runner, &self.session, view, call)
    }

    fn read(&self, read: &Read, view: View, call: &Call) -> Result<Outcome<'static>> {
        let planner = self.planner(view, call);
        Ok(Outcome::Rows(match read {
            Read::Query(query) => planner.run(planner.query(query)?)?,
            Read::Explain { query, analyze } => planner
                .run(LogicalPlanBuilder::from(planner.query(query)?).explain(false, *analyze)?.build()?)?,
            Read::Describe(name) => Rows::of(describe::columns(&view.table(name)?)?),
            Read::History(name) => Rows::of(describe::history(&view.table(name)?)?),
            Read::Tables => Rows::of(describe::tables(view.table_names()?)?),
        }))
    }

    fn stage(&self, write: &Write, transaction: &Transaction, call: &Call) -> Result<write::Counts> {
        write::stage(&self.planner(View::Transaction(transaction), call), transaction, write)
    }

    /// A write as a transaction of its own.
    fn write_alone(&self, write: &Write, call: &Call) -> Result<Commit> {
        self.transact(TransactionOptions::new().retries(0), write, call).or_else(|fault| {
            match fault.error.conflict() {
                // The busy table, whose turn is needed, may be one that the statement only reads.
                Some(conflict) if may_rerun(write) && conflict.assumption != Assumption::SameTable => {
                    self.transact(TransactionOptions::new().turn(&conflict.table), write, call)
                }
                _ => Err(fault),
            }
        })
    }

    fn transact(&self, options: TransactionOptions, write: &Write, call: &Call) -> Result<Commit> {
        // The engine passes on only the error, so the place waits here.
        let mut place = None;
        let result = self.store.transact_with(options, |transaction| {
            self.stage(write, transaction, call).map_err(|fault| {
                place = Some(fault.place);
                fault.error
            })
        });
        match (result, place) {
            (Ok((_, commit)), _) => Ok(commit),
            (Err(error), Some(place)) => Err(Fault { error, place }),
            (Err(error), None) => Err(error.into()),
        }
    }
}

/// Whether the write still means the same on rows that another commit has changed.
fn may_rerun(write: &Write) -> bool {
    match write {
        Write::Insert(insert) => !insert.overwrite,
        Write::With(_, change) => may_rerun(change),
        Write::Delete(_) | Write::Update(..) | Write::Merge(_) | Write::Create(_) => true,
        Write::Alter(..) | Write::DropIndex { .. } | Write::Drop { .. } => false,
    }
}

fn misuse(problem: impl std::fmt::Display) -> Fault {
    Fault::invalid(Span::empty(), problem)
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Connection to {:?}", self.store.path())
    }
}
