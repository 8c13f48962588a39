//! The import from end to end: survey, plan, check, and one commit.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy::{Assumption, Commit, Description, ErrorKind, Store, Table, TableDef, Type};

use crate::batches::{Rows, batches};
use crate::error::{Error, Result, listed, printable, quoted};
use crate::options::{Mode, Options, Settings, Source};
use crate::plan::{self, Plan};
use crate::survey::{Event, Inputs, Survey, survey};
use crate::{blame, names, read};

const PREVIEW_ROWS: usize = 10;
/// An attempt is lost only to a commit that creates the table or changes its schema.
const MOST_ATTEMPTS: usize = 100;

/// The outcome of [`import`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The one commit that holds all the rows.
    pub commit: Commit,
    /// Whether that commit created the table.
    pub created: bool,
    /// What was assumed or left as text, each with the option that settles it.
    pub warnings: Vec<String>,
}

/// The outcome of [`dry_run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// What each file was detected as.
    pub detected: Vec<String>,
    /// The name and the type of each column that the table would have.
    pub columns: Vec<(String, String)>,
    /// Up to ten rows of the first file that has any, in that file's columns.
    pub first_rows: RecordBatch,
    /// The number of rows in all the input.
    pub rows: u64,
    /// What the import would warn of.
    pub warnings: Vec<String>,
}

/// Imports all `sources` into `table` in one commit, which also creates the table if it is missing.
pub fn import(store: &Store, table: &str, sources: &[Source], options: &Options) -> Result<Imported> {
    Job::start(Some(store), table, sources, options, |_| 1)?.finish(store)
}

/// As [`import`], where there is no store yet. `create` is called for it only once all the input has been
/// checked, so that bad input leaves nothing behind.
pub fn import_into_new_store(
    create: impl FnOnce() -> bergy::Result<Store>,
    table: &str,
    sources: &[Source],
    options: &Options,
) -> Result<Imported> {
    // The survey proves that text fits the types inferred from it, and nothing else.
    let unproven = |files: &[read::Input]| {
        has_row_rules(options) || !options.types.is_empty() || files.iter().any(|it| it.schema().is_some())
    };
    let job = Job::start(None, table, sources, options, |files| 1 + u64::from(unproven(files)))?;
    let rows = unproven(&job.inputs.files).then(|| batches(&job.inputs, &job.plan, 1)).transpose()?;
    job.rehearse(rows.into_iter().flatten().filter_map(only_rows))?;
    options.check_cancel()?;
    job.finish(&create()?)
}

/// Reads and checks all that [`import`] would, and changes nothing. `store` is the store if it exists.
///
/// Where keys or a filter must be checked against a table, the rows go into a transaction that is then aborted.
pub fn dry_run(store: Option<&Store>, table: &str, sources: &[Source], options: &Options) -> Result<Preview> {
    let job = Job::start(store, table, sources, options, |_| 1)?;
    let (mut detected, mut first_rows, mut rows) = (Vec::new(), None, 0);
    let mut watched = batches(&job.inputs, &job.plan, 1)?.filter_map(|event| {
        match &event {
            Ok((_, Event::End(found))) => detected.push(found.description.clone()),
            Ok((_, Event::Rows(Rows { batch, .. }))) if batch.num_rows() > 0 => {
                rows += batch.num_rows() as u64;
                first_rows.get_or_insert_with(|| batch.slice(0, batch.num_rows().min(PREVIEW_ROWS)));
            }
            _ => {}
        }
        only_rows(event)
    });
    let mut warnings = job.warnings();
    match store.zip(job.existing.as_ref()) {
        None => job.rehearse(watched)?,
        Some((store, table)) => {
            let ruled =
                has_row_rules(options) || !table.primary_key.is_empty() || options.mode == Mode::Upsert;
            if ruled && store.is_read_only() {
                warnings.push("the store is open as read-only, so keys and --where were not checked".into());
            } else if ruled {
                job.try_out(store, &mut watched)?;
            }
            watched.try_for_each(|batch| batch.map(drop))?;
        }
    }
    let schema = &job.plan.schema;
    let spelled = |field: &arrow_schema::FieldRef| -> bergy::Result<_> {
        Ok((field.name().clone(), Type::from_arrow(field)?.to_string()))
    };
    Ok(Preview {
        detected,
        columns: schema.fields().iter().map(spelled).collect::<bergy::Result<_>>()?,
        first_rows: first_rows.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))),
        rows,
        warnings,
    })
}

/// Whether the engine holds the rows to more than their types.
fn has_row_rules(options: &Options) -> bool {
    !options.primary_key.is_empty() || !options.on.is_empty() || options.filter.is_some()
}

fn lost_schema_race(error: &bergy::Error) -> bool {
    error.conflict().is_some_and(|it| matches!(it.assumption, Assumption::NameFree | Assumption::SameSchema))
}

fn only_rows(event: Result<(usize, Event<Rows>)>) -> Option<Result<RecordBatch>> {
    match event {
        Ok((_, Event::Rows(Rows { batch, .. }))) => (batch.num_rows() > 0).then_some(Ok(batch)),
        Ok((_, Event::End(_))) => None,
        Err(error) => Some(Err(error)),
    }
}

fn unless_missing<T>(found: bergy::Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

struct Job<'a> {
    table: &'a str,
    options: &'a Options,
    inputs: Arc<Inputs>,
    survey: Survey,
    /// The table that the plan was made for.
    existing: Option<Description>,
    plan: Arc<Plan>,
    warnings: Vec<String>,
}

impl<'a> Job<'a> {
    fn start(
        store: Option<&Store>,
        table: &'a str,
        sources: &[Source],
        options: &'a Options,
        later_passes: impl FnOnce(&[read::Input]) -> u64,
    ) -> Result<Self> {
        let mut limited = options.clone();
        limited.memory_limit = options.memory_limit.or(store.map(Store::memory_limit));
        limited.threads = options.threads.or(store.map(Store::threads));
        let settings = Settings::new(&limited)?;
        plan::given_types(options)?;
        let existing = store.map(|store| unless_missing(store.table(table).and_then(|it| it.describe())));
        let existing = existing.transpose()?.flatten();
        let columns = existing.as_ref().map(|it| it.columns.as_slice());
        let known: Vec<String> =
            columns.unwrap_or_default().iter().map(|column| column.name.clone()).collect();
        let mut warnings = Vec::new();
        let files = read::open(sources, &known, &settings, &mut warnings)?;
        let inputs = Arc::new(Inputs { later_passes: later_passes(&files), files, settings });
        let survey = survey(&inputs, &mut warnings)?;
        let plan = Arc::new(Plan::new(&inputs, &survey, columns)?);
        let job = Self { table, options, inputs, survey, existing, plan, warnings };
        job.check_key().map(|()| job)
    }

    /// The options that shape a new table may be repeated, so that one command serves every day.
    fn check_key(&self) -> Result<()> {
        let given = &self.options.primary_key;
        match self.existing.as_ref().map(|it| &it.primary_key).filter(|_| !given.is_empty()) {
            Some(key) if key.len() != given.len() || names::pair(given, key).contains(&None) => {
                let has = if key.is_empty() {
                    "no primary key".into()
                } else {
                    format!("the primary key {}", listed(key))
                };
                Err(Error::input(format!(
                    "table {} exists with {has}, which --primary-key cannot change. Leave it out, or name an \
                     upsert's key with --on",
                    quoted(self.table)
                )))
            }
            _ => Ok(()),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = [&self.warnings[..], &self.plan.warnings].concat();
        if let Some(table) = &self.existing {
            let plain =
                |parts: &[String]| parts.join(",").to_lowercase().replace(" asc", "").replace([' ', '"'], "");
            for (option, given, has) in [
                ("--partition-by", &self.options.partition_by, &table.partition_by),
                ("--sort-by", &self.options.sort_by, &table.sort_by),
            ] {
                if !given.is_empty() && plain(given) != plain(has) {
                    warnings.push(format!(
                        "{option} has no effect on a table that exists. `bergy alter` changes it"
                    ));
                }
            }
        }
        warnings.iter().map(|warning| printable(warning)).collect()
    }

    /// A handle that carries the options of the commit.
    fn handle(&self, store: &Store) -> Store {
        let mut store = store.clone();
        if let Some(message) = &self.options.message {
            store = store.with_message(message);
        }
        if let Some(key) = &self.options.commit_key {
            store = store.with_commit_key(key);
        }
        match self.options.cancel.clone() {
            Some(cancel) => store.with_monitor(move |_| !cancel()),
            None => store,
        }
    }

    fn finish(mut self, store: &Store) -> Result<Imported> {
        let (store, mut attempts) = (self.handle(store), 1..MOST_ATTEMPTS);
        let commit = loop {
            match self.commit(&store) {
                Err(Error::Store(error)) if lost_schema_race(&error) && attempts.next().is_some() => {}
                outcome => break outcome?,
            }
        };
        Ok(Imported {
            created: self.existing.is_none() && !commit.repeated,
            commit,
            warnings: self.warnings(),
        })
    }

    /// Writes `rows` to the existing table, and commits nothing.
    fn try_out(&self, store: &Store, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let transaction = self.handle(store).begin()?;
        let table = transaction.table(self.table)?;
        if self.plan.changes_schema {
            table.merge_schema(&self.plan.schema)?;
        }
        self.write(&table, rows).map(|_| transaction.abort())
    }

    /// Plans again if the table is not as it was, and makes one attempt to commit.
    fn commit(&mut self, store: &Store) -> Result<Commit> {
        let transaction = store.begin()?;
        let table = unless_missing(transaction.table(self.table))?;
        let schema = table.as_ref().map(Table::schema).transpose()?;
        let planned =
            self.existing.as_ref().map(|it| it.columns.iter().map(bergy::Field::to_arrow).collect());
        if schema.map(|schema| schema.fields().clone()) != planned {
            self.existing = table.as_ref().map(Table::describe).transpose()?;
            let columns = self.existing.as_ref().map(|it| it.columns.as_slice());
            self.plan = Arc::new(Plan::new(&self.inputs, &self.survey, columns)?);
            self.check_key()?;
        }
        let rows = batches(&self.inputs, &self.plan, self.inputs.later_passes)?.filter_map(only_rows);
        let table = match table {
            None => transaction.create_table(self.definition())?,
            Some(table) if self.plan.changes_schema => {
                table.merge_schema(&self.plan.schema).map(|_| table)?
            }
            // On its own, an upsert is rerun by the engine after a conflict.
            Some(_) => {
                transaction.abort();
                return self.write(&store.table(self.table)?, rows);
            }
        };
        self.write(&table, rows)?;
        self.options.check_cancel()?;
        Ok(transaction.commit()?)
    }

    fn definition(&self) -> TableDef {
        let options = self.options;
        let definition = TableDef::new(self.table, Arc::clone(&self.plan.schema));
        let definition = options.partition_by.iter().fold(definition, |it, part| it.partition_by(part));
        definition.primary_key(&options.primary_key).sort_by(&options.sort_by)
    }

    fn write(&self, table: &Table, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<Commit> {
        let mut failure = None;
        let input = bergy::Input::stream(rows.map(|batch| {
            batch.map_err(|error| {
                bergy::Error::new(ErrorKind::InvalidInput, failure.insert(error).to_string())
            })
        }));
        let written = match (self.options.mode, &self.options.filter) {
            (Mode::Append, _) => table.append(input),
            (Mode::Overwrite, None) => table.overwrite(input),
            (Mode::Overwrite, Some(filter)) => table.overwrite_where(filter.as_str(), input),
            (Mode::OverwritePartitions, _) => table.overwrite_partitions(input),
            (Mode::Upsert, _) if self.options.on.is_empty() => table.upsert(input),
            (Mode::Upsert, _) => table.upsert_on(&self.options.on, input),
        };
        written.map_err(|error| failure.unwrap_or_else(|| blame::locate(error, &self.inputs, &self.plan)))
    }

    /// Lets the engine judge the new table in a scratch store, with as little of `rows` as its rules need.
    fn rehearse(&self, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let (options, settings) = (self.options, &self.inputs.settings);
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
