//! `scan` and `count`.

use bergy::Table;
use clap::Args;

use crate::arguments::{StorePath, names};
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::output::{OutputFlags, print};

/// A table as it is, or as it was.
#[derive(Args)]
pub struct TableAt {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// Read the table as it was then
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    at: Option<String>,
}

impl TableAt {
    pub fn open(&self, open: &OpenFlags) -> Result<Table> {
        let store = open.open(&self.store)?;
        Ok(match &self.at {
            Some(at) => store.table_at(&self.table, at.as_str())?,
            None => store.snapshot()?.table(&self.table)?,
        })
    }
}

#[derive(Args)]
struct Rows {
    #[command(flatten)]
    table: TableAt,
    /// Only the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
}

impl Rows {
    fn scan(self, open: &OpenFlags) -> Result<bergy::Scan> {
        let scan = self.table.open(open)?.scan();
        Ok(match self.filter {
            Some(filter) => scan.filter(filter),
            None => scan,
        })
    }
}

/// Print a table's rows, or save them as CSV, JSON Lines or Parquet
#[derive(Args)]
#[command(after_help = "Example:
  bergy scan plant readings --where \"sensor = 's1'\" --columns ts,value --limit 10
  bergy scan plant readings --order-by \"ts DESC\" --limit 20 --offset 1
  bergy scan plant readings --at 1 -o first.parquet")]
pub struct Scan {
    #[command(flatten)]
    rows: Rows,
    /// Only these columns, in this order
    #[arg(long, value_name = "COLS")]
    columns: Vec<String>,
    /// Sort by these columns, each with DESC after it if wanted
    #[arg(long, value_name = "COLS")]
    order_by: Vec<String>,
    /// Leave out the first N rows
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    offset: u64,
    /// At most N rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Scan {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let mut scan = self.rows.scan(open)?.order_by(&self.order_by).offset(self.offset);
        if !self.columns.is_empty() {
            scan = scan.select(names(&self.columns));
        }
        if let Some(limit) = self.limit {
            scan = scan.limit(limit);
        }
        let batches = scan.run()?;
        output.rows(batches.schema(), batches).map(drop)
    }
}

/// Print the number of rows
#[derive(Args)]
#[command(after_help = "Example:\n  bergy count plant readings --where \"value IS NULL\"")]
pub struct Count {
    #[command(flatten)]
    rows: Rows,
}

impl Count {
    pub fn run(self, open: &OpenFlags) -> Result {
        print(self.rows.scan(open)?.count()?)
    }
}
