//! Sample rows, and stores tuned so that a few rows meet every boundary.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bergy::unstable::{self, Disk, Mode, Tuning};
use bergy::{Options, Result, Store, Table, TableDef, VacuumOptions};

/// Where the store is on a simulated disk. Both directories have to be made.
pub const STORE: &str = "/plant/store";

/// So many rows go to a Parquet file and not to the log.
pub const MANY: i64 = 60;

/// Rows of `id`, `site` (the id modulo 2) and `note`.
pub fn rows(ids: Range<i64>, note: &str) -> RecordBatch {
    let sites = Int64Array::from_iter_values(ids.clone().map(|id| id % 2));
    let notes = StringArray::from_iter_values(ids.clone().map(|id| format!("{note} {id}")));
    let columns: [(_, ArrayRef, _); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids)), false),
        ("site", Arc::new(sites), true),
        ("note", Arc::new(notes), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// A table for [`rows`].
pub fn table(name: &str) -> TableDef {
    TableDef::new(name, rows(0..0, "").schema())
}

/// The ids in a table, sorted.
pub fn ids(table: &Table) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    for batch in table.scan().select(["id"]).run()? {
        ids.extend(batch?.column(0).as_primitive::<Int64Type>().values());
    }
    ids.sort_unstable();
    Ok(ids)
}

/// Options under which the engine's I/O is the same on every run.
pub fn options() -> Options {
    Options::new().threads(1).auto_maintenance(false)
}

pub fn tuning() -> Tuning {
    Tuning {
        small_bytes: 1200,
        page_rows: 16,
        group_rows: 48,
        file_rows: 200,
        segment_bytes: 3000,
        log_padding: 1024,
        checkpoint_bytes: 9000,
        reserve_bytes: 8192,
    }
}

pub fn open(disk: &(impl Disk + Clone), path: impl AsRef<Path>, options: &Options) -> Result<Store> {
    unstable::open(options, path.as_ref(), Arc::new(disk.clone()), tuning())
}

/// A vacuum that keeps only the head and what is tagged.
pub fn everything() -> VacuumOptions {
    VacuumOptions::new().older_than(std::time::Duration::ZERO).keep(0)
}

/// Makes `bytes` the content of a file whose directory exists.
pub fn put(disk: &impl Disk, path: &Path, bytes: &[u8]) {
    let file = disk.open(path, Mode::Create).unwrap();
    file.set_len(0).unwrap();
    file.write(0, bytes).unwrap();
    file.sync_data().unwrap();
}
