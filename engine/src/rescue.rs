//! Copying what is intact out of a damaged store.

use std::path::Path;
use std::sync::Arc;

use bergy_format::TableId;

use crate::disk::{Disk, OsDisk, StoreDir};
use crate::options::Tuning;
use crate::scan::{Chunks, Pace};
use crate::snapshot::{Hold, View};
use crate::table::Scope;
use crate::{Error, Input, Options, Result, Store, Table, schema};

/// What a rescue saved and lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rescued {
    /// The tables of the new store.
    pub tables: Vec<RescuedTable>,
    /// The damage that it met.
    pub problems: Vec<String>,
}

/// What became of one table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RescuedTable {
    /// Its name.
    pub name: String,
    /// Rows in the new store.
    pub rows_saved: u64,
    /// Rows that could not be read.
    pub rows_lost: u64,
}

impl Options {
    /// Copies the newest rows that can still be read from the store at `path` into a new store at `destination`,
    /// with no history, and says what was lost.
    pub fn rescue(&self, path: impl AsRef<Path>, destination: impl AsRef<Path>) -> Result<Rescued> {
        rescue(self, path.as_ref(), destination.as_ref(), Arc::new(OsDisk))
    }
}

pub(crate) fn rescue(
    options: &Options,
    path: &Path,
    destination: &Path,
    disk: Arc<dyn Disk>,
) -> Result<Rescued> {
    let tuning = Tuning { checked_catalog_bytes: 0, ..Tuning::default() };
    let source =
        Store::open_on(&options.clone().read_only(true).memory_maps(false), path, disk.clone(), tuning)?;
    let view = View::open(source.engine()?, None, Hold::Version)?;
    let folder = StoreDir::new(disk.clone(), destination)?;
    if !folder.names(&folder.root)?.is_empty() {
        return Err(Error::invalid(format!(
            "{} is in use. Name a new or empty folder",
            folder.root.display()
        )));
    }
    let target = Store::open_on(
        &options.clone().read_only(false).must_exist(false),
        destination,
        disk,
        Tuning::default(),
    )?;
    let mut report = Rescued::default();
    for (name, table) in view.directory.iter() {
        match copy_table(&view, *table, name, &target, &mut report.problems) {
            Ok(table) => report.tables.push(table),
            Err(error) if error.file().is_some_and(|file| file.starts_with(source.path())) => {
                report.problems.push(format!("table {name:?} is lost: {}", error.problem()));
            }
            Err(error) => return Err(error),
        }
    }
    report.problems.dedup();
    Ok(report)
}

fn copy_table(
    view: &View,
    table: TableId,
    name: &str,
    target: &Store,
    problems: &mut Vec<String>,
) -> Result<RescuedTable> {
    let state = view.state(table)?;
    let chunks =
        Chunks::all(&view.engine, &state.parts, state.schema.columns().to_vec(), Pace::full(&view.engine));
    let readable = chunks.filter_map(|chunk| {
        chunk.inspect_err(|error| problems.push(format!("table {name:?}: {}", error.problem()))).ok()
    });
    let transaction = target.begin()?;
    let definition = schema::Draft::new(state.schema.definition.clone(), state.record.counters);
    let id = transaction.session.with(|draft| draft.create_from(name, definition))?;
    let copy = Table::new(target, id, name.to_owned(), Scope::Transaction(transaction.session.clone()));
    copy.append(Input::stream(readable.map(|chunk| chunk.batch(&state.schema.arrow))))?;
    let rows_saved = transaction.commit()?.rows_added;
    Ok(RescuedTable {
        name: name.to_owned(),
        rows_saved,
        rows_lost: state.record.rows.saturating_sub(rows_saved),
    })
}
