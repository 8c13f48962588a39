//! A place for a store, and the ways in which its rows can lie there.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bergy::unstable::{self, Disk, Task, Tuning};
use bergy::{Options, Store, Table, TableDef, VacuumOptions, Vacuumed};
use bergy_tests::SimDisk;

use crate::rows::pair_schema;

/// Where rows are when a test looks at them. No answer may depend on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Log,
    /// Written straight to Parquet, in pages of two rows.
    Parquet,
    /// Flushed after every commit.
    Flushed,
    /// Compacted after every commit.
    Compacted,
    /// Opened anew after every commit, as if each came from another process.
    Reopened,
}

impl Layout {
    pub const ALL: [Layout; 5] =
        [Layout::Log, Layout::Parquet, Layout::Flushed, Layout::Compacted, Layout::Reopened];

    pub fn tuning(self) -> Tuning {
        let mut tuning = Tuning { page_rows: 2, group_rows: 6, ..small_files() };
        if self == Layout::Parquet {
            tuning.small_bytes = 0;
        }
        tuning
    }

    /// Moves a table's rows to where this layout keeps them.
    pub fn settle(self, table: &Table) {
        match self {
            Layout::Flushed => drop(run_task(table, Task::Flush)),
            Layout::Compacted => drop(table.compact().unwrap()),
            Layout::Log | Layout::Parquet | Layout::Reopened => {}
        }
    }
}

/// Defaults, but for the sizes that make a new store slow to create.
pub fn small_files() -> Tuning {
    Tuning { segment_bytes: 16 << 10, log_padding: 1 << 10, reserve_bytes: 1 << 10, ..Tuning::default() }
}

/// Nothing happens unless the test asks for it.
pub fn manual() -> Options {
    Options::new().threads(1).auto_maintenance(false)
}

/// Commits one maintenance task. False if it had nothing to do.
pub fn run_task(table: &Table, task: Task) -> bool {
    unstable::prepare(table, task).unwrap().map(|prepared| prepared.commit().unwrap()).is_some()
}

pub fn head_only() -> VacuumOptions {
    VacuumOptions::new().keep(0).older_than(Duration::ZERO)
}

pub fn vacuum_to_head(store: &Store) -> Vacuumed {
    store.vacuum_with(head_only()).unwrap()
}

/// Creates the table `t`, for [`crate::rows::pairs`].
pub fn pair_table(store: &Store) -> Table {
    store.create_table(TableDef::new("t", pair_schema())).unwrap()
}

/// A store's directory on a simulated disk.
pub struct Site {
    pub disk: SimDisk,
    tuning: Tuning,
}

impl Site {
    const PATH: &str = "/store";

    pub fn new(tuning: Tuning) -> Site {
        Site { disk: SimDisk::new(0), tuning }
    }

    pub fn open(&self) -> Store {
        self.open_with(&manual())
    }

    pub fn open_with(&self, options: &Options) -> Store {
        unstable::open(options, Self::PATH, Arc::new(self.disk.clone()), self.tuning).unwrap()
    }

    pub fn files(&self, folder: &str) -> BTreeSet<OsString> {
        self.disk.list(&Path::new(Self::PATH).join(folder)).unwrap().into_iter().collect()
    }
}
