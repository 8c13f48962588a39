//! The ways to import: in a commit of its own, into a new store, inside a transaction, and as a dry run.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy::{Commit, Store, Transaction, Type};

use crate::batches::Rows;
use crate::error::{Error, Result};
use crate::job::{Job, has_row_rules, only_rows, unless_missing};
use crate::options::{Mode, Options, Source};
use crate::pass::Event;
use crate::read;

const PREVIEW_ROWS: usize = 10;

/// The outcome of [`import`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The one commit that holds all the rows.
    pub commit: Commit,
    /// Whether that commit created the table.
    pub created: bool,
    /// How many rows [`Options::keep`] left out.
    pub repeats: u64,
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
    /// The number of rows in all the input, but for those that [`Options::keep`] leaves out.
    pub rows: u64,
    /// What the import would warn of.
    pub warnings: Vec<String>,
}

/// Imports all `sources` into `table` in one commit, which also creates the table if it is missing.
pub fn import(store: &Store, table: &str, sources: &[Source], options: &Options) -> Result<Imported> {
    start(Some(store), table, sources, options, |_| 1)?.finish(store)
}

/// As [`import`], as one statement of `transaction`, whose later reads see the rows. Nothing is published until it
/// commits, and the message and the commit key are its own.
///
/// ```
/// # use bergy_import::{Options, Source, import_in_transaction};
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("prices.csv");
/// # std::fs::write(&file, "item,price\ntea,2.5\n")?;
/// # let store = bergy::Store::open(folder.path().join("shop"))?;
/// let tx = store.begin()?;
/// import_in_transaction(&tx, "prices", &[Source::Path(file)], &Options::default())?;
/// assert_eq!(tx.table("prices")?.scan().filter("price <= 0").count()?, 0);
/// tx.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn import_in_transaction(
    transaction: &Transaction,
    table: &str,
    sources: &[Source],
    options: &Options,
) -> Result<Imported> {
    if options.message.is_some() || options.commit_key.is_some() {
        return Err(Error::usage(
            "a message or a commit key belongs to the whole transaction. Give it there",
        ));
    }
    let existing = unless_missing(transaction.table(table).and_then(|it| it.outline()))?;
    Job::start(table, existing, sources, options.clone(), |_| 1)?.finish_in(transaction)
}

/// `store` is the store if it exists. It gives the table, and the limits that `options` leave open.
fn start<'a>(
    store: Option<&Store>,
    table: &'a str,
    sources: &[Source],
    options: &Options,
    later_passes: impl FnOnce(&[read::Input]) -> u64,
) -> Result<Job<'a>> {
    let mut options = options.clone();
    let mut existing = None;
    if let Some(store) = store {
        options.memory_limit.get_or_insert(store.memory_limit());
        options.threads.get_or_insert(store.threads());
        options.store_path.get_or_insert_with(|| store.path().to_owned());
        options.branch = store.branch_name().map(str::to_owned);
        existing = unless_missing(store.table(table).and_then(|it| it.outline()))?;
    }
    Job::start(table, existing, sources, options, later_passes)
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
    let job = start(None, table, sources, options, |files| 1 + u64::from(unproven(files)))?;
    let rows = unproven(&job.inputs.files).then(|| job.trial_batches()).transpose()?;
    job.rehearse(rows.into_iter().flatten().filter_map(only_rows))?;
    options.check_cancel()?;
    job.finish(&create()?)
}

/// Reads and checks all that [`import`] would, and changes nothing. `store` is the store if it exists.
///
/// Where keys or a filter must be checked against a table, the rows go into a transaction that is then aborted.
pub fn dry_run(store: Option<&Store>, table: &str, sources: &[Source], options: &Options) -> Result<Preview> {
    let job = start(store, table, sources, options, |_| 1)?;
    let (mut detected, mut first_rows, mut rows) = (Vec::new(), None, 0);
    let mut watched = job.trial_batches()?.filter_map(|event| {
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
    let mut unchecked = None;
    let mut replaced = 0;
    match store.zip(job.existing.as_ref()) {
        None => job.rehearse(watched)?,
        Some((store, table)) => {
            let has_constraints = !table.primary_key.is_empty()
                || !table.checks.is_empty()
                || table.indexes.iter().any(|index| index.unique);
            let ruled = has_row_rules(options)
                || has_constraints
                || options.mode.matches_keys()
                || options.mode == Mode::Replace;
            if ruled && store.is_read_only() {
                unchecked =
                    Some("the store is open as read-only, so keys and --where were not checked".into());
                replaced = store.table(&table.name)?.count()?;
            } else if ruled {
                replaced = job.try_out(store, &mut watched)?.rows_deleted;
            }
            watched.try_for_each(|batch| batch.map(drop))?;
        }
    }
    let mut warnings = job.warnings(replaced);
    warnings.extend(unchecked);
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
