//! Hands an import's rows to the engine: to commit them, to stage them, or only to have them judged.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy::{Assumption, Commit, ErrorKind, Merge, Store, Table, TableDef, Transaction, lit};

use super::{Job, has_row_rules, unless_missing};
use crate::commit::Imported;
use crate::error::{Error, Result};
use crate::options::Mode;
use crate::{blame, names};

/// An attempt is lost only to a commit that creates the table or changes its schema, or to any write while a
/// column changes its type.
const MOST_ATTEMPTS: usize = 100;

fn lost_schema_race(error: &bergy::Error) -> bool {
    error.conflict().is_some_and(|it| {
        matches!(it.assumption, Assumption::NameFree | Assumption::SameSchema | Assumption::NoWrites)
    })
}

impl Job<'_> {
    /// A handle that carries the options of the commit.
    fn handle(&self, store: &Store) -> Store {
        let mut store = store.clone();
        if let Some(message) = &self.options().message {
            store = store.with_message(message);
        }
        if let Some(key) = &self.options().commit_key {
            store = store.with_commit_key(key);
        }
        match self.options().cancel.clone() {
            Some(cancel) => store.with_monitor(move |_| !cancel()),
            None => store,
        }
    }

    pub fn finish(mut self, store: &Store) -> Result<Imported> {
        let (store, mut attempts) = (self.handle(store), 1..MOST_ATTEMPTS);
        let commit = loop {
            match self.commit(&store) {
                Err(Error::Store(error)) if lost_schema_race(&error) && attempts.next().is_some() => {}
                outcome => break outcome?,
            }
        };
        Ok(self.outcome(commit))
    }

    /// Stages the rows. A failure leaves the transaction as it was.
    pub fn finish_in(self, transaction: &Transaction) -> Result<Imported> {
        let commit = bergy::unstable::atomically(transaction, || {
            let table = match &self.existing {
                Some(_) => transaction.table(self.table)?,
                None => transaction.create_table(self.definition())?,
            };
            self.stage(&table)
        })?;
        Ok(self.outcome(commit))
    }

    fn stage(&self, table: &Table) -> Result<Commit> {
        let table = match self.options().cancel.clone() {
            Some(cancel) => table.with_monitor(move |_| !cancel()),
            None => table.clone(),
        };
        self.change_schema(&table)?;
        self.write(&table, self.rows()?)
    }

    fn outcome(&self, commit: Commit) -> Imported {
        Imported {
            created: self.existing.is_none() && !commit.repeated,
            repeats: self.plan.repeats.get().map_or(0, |repeats| repeats.len()),
            warnings: self.warnings(if commit.repeated { 0 } else { commit.rows_deleted }),
            commit,
        }
    }

    /// Writes `rows` to the existing table, and commits nothing.
    pub fn try_out(&self, store: &Store, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<Commit> {
        let transaction = self.handle(store).begin()?;
        let table = transaction.table(self.table)?;
        self.change_schema(&table)?;
        self.write(&table, rows)
    }

    /// Plans again if the table is not as it was, and makes one attempt to commit.
    fn commit(&mut self, store: &Store) -> Result<Commit> {
        let transaction = store.begin()?;
        let table = unless_missing(transaction.table(self.table))?;
        let schema = table.as_ref().map(Table::schema).transpose()?;
        let planned =
            self.existing.as_ref().map(|it| it.columns.iter().map(bergy::Field::to_arrow).collect());
        if schema.map(|schema| schema.fields().clone()) != planned {
            self.replan(table.as_ref().map(Table::outline).transpose()?)?;
        }
        let rows = self.rows()?;
        let table = match table {
            None => transaction.create_table(self.definition())?,
            Some(table) if self.plan.changes_schema => self.change_schema(&table).map(|()| table)?,
            // On its own, an upsert or a merge is rerun by the engine after a conflict.
            Some(_) => {
                transaction.abort();
                return self.write(&store.table(self.table)?, rows);
            }
        };
        self.write(&table, rows)?;
        self.options().check_cancel()?;
        Ok(transaction.commit()?)
    }

    fn definition(&self) -> TableDef {
        let options = self.options();
        let definition = TableDef::new(self.table, Arc::clone(&self.plan.schema));
        let definition = options.partition_by.iter().fold(definition, |it, part| it.partition_by(part));
        definition.primary_key(&options.primary_key).sort_by(&options.sort_by)
    }

    fn write(&self, table: &Table, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<Commit> {
        let mut failure = None;
        // These modes take their columns from the first batch, and files may differ in theirs.
        let takes_columns = matches!(self.options().mode, Mode::Merge | Mode::InsertMissing | Mode::Replace);
        let rows = takes_columns.then(|| Ok(self.plan.given_columns())).into_iter().chain(rows);
        let input = bergy::Input::stream(rows.map(|batch| {
            batch.map_err(|error| {
                bergy::Error::new(ErrorKind::InvalidInput, failure.insert(error).to_string())
            })
        }));
        let written = match (self.options().mode, &self.options().filter) {
            (Mode::Append, _) => table.append(input),
            (Mode::Overwrite, None) => table.overwrite(input),
            (Mode::Overwrite, Some(filter)) => table.overwrite_where(filter.as_str(), input),
            (Mode::OverwritePartitions, _) => table.overwrite_partitions(input),
            (Mode::Upsert, _) if self.options().on.is_empty() => table.upsert(input),
            (Mode::Upsert, _) => table.upsert_on(&self.options().on, input),
            (Mode::Merge, _) => self.merge(table, input).when_matched_update(lit(true)).execute(),
            (Mode::InsertMissing, _) => self.merge(table, input).execute(),
            (Mode::Replace, _) => table.replace(input),
        };
        written.map_err(|error| failure.unwrap_or_else(|| blame::locate(error, &self.inputs, &self.plan)))
    }

    /// A merge that adds the rows whose keys the table lacks.
    fn merge<'a>(&self, table: &Table, input: bergy::Input<'a>) -> Merge<'a> {
        let merge = table.merge(input).when_not_matched_insert(lit(true));
        if self.options().on.is_empty() { merge } else { merge.on(&self.options().on) }
    }

    /// Lets the engine judge the new table in a scratch store, with as little of `rows` as its rules need.
    pub fn rehearse(&self, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let (options, settings) = (self.options(), &self.inputs.settings);
        let folder = tempfile::tempdir().map_err(Error::temporary)?;
        let mut open =
            bergy::Options::new().auto_maintenance(false).exclusive(true).threads(settings.threads);
        if let Some(limit) = settings.options.memory_limit {
            open = open.memory_limit(limit);
        }
        let store = self.handle(&open.open(folder.path().join("store"))?);
        let transaction = store.begin()?;
        let table = transaction.create_table(self.definition())?;
        let keys = [&options.primary_key[..], &options.on].concat();
        let needed = rows.filter(|batch| batch.is_err() || has_row_rules(options)).map(|batch| {
            batch.and_then(|batch| if options.filter.is_some() { Ok(batch) } else { keys_of(&batch, &keys) })
        });
        self.write(&table, needed).map(drop)
    }
}

/// The columns of `batch` that are among `keys`.
fn keys_of(batch: &RecordBatch, keys: &[String]) -> Result<RecordBatch> {
    let own: Vec<&String> = batch.schema_ref().fields().iter().map(|field| field.name()).collect();
    let indexes: Vec<usize> = names::pair(keys, &own)
        .into_iter()
        .flatten()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    batch.project(&indexes).map_err(|error| Error::Store(error.into()))
}
