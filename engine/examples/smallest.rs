//! The smallest useful program that embeds the engine: it appends a row and counts with a filter.
//!
//! ```text
//! export CHRONO_TZ_TIMEZONE_FILTER='^UTC$'
//! cargo run --profile small -p bergy --no-default-features --features time-zone-filter --example smallest -- STORE
//! ```

use std::sync::Arc;

use bergy::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use bergy::{Store, TableDef, col};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: smallest STORE")?;
    let rows = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1])) as ArrayRef)])?;
    let table = Store::open(path)?.create_table(TableDef::new("t", rows.schema()).exist_ok())?;
    table.append(rows)?;
    println!("{}", table.scan().filter(col("n").gt(0)).count()?);
    Ok(())
}
