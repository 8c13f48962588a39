//! `alter`.

use bergy::{Commit, Store, Type};
use clap::{Args, Subcommand};

use crate::arguments::{CommitFlags, StorePath, expressions};
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::terminal::say;
use crate::wording::committed;

/// Change a table's columns, name, partitioning or sort order
#[derive(Args)]
#[command(
    subcommand_value_name = "CHANGE",
    subcommand_help_heading = "Changes",
    disable_help_subcommand = true
)]
#[command(after_help = "Example:
  bergy alter plant readings add-column unit string --default C
  bergy alter plant readings rename-column value celsius")]
pub struct Alter {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    #[command(subcommand)]
    change: Change,
    #[command(flatten)]
    commit: CommitFlags,
}

#[derive(Subcommand)]
enum Change {
    /// Add a column
    #[command(
        after_help = "Example:\n  bergy alter plant readings add-column cost \"decimal(9, 2)\" --default 0.25"
    )]
    AddColumn {
        /// The new column's name
        column: String,
        /// Such as boolean, int, long, double, decimal(9, 2), date, timestamptz, string or list<int>
        #[arg(value_name = "TYPE")]
        ty: String,
        /// The value in old rows, and in new ones that leave the column out [default: null]
        #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
        default: Option<String>,
    },
    /// Rename a column
    #[command(after_help = "Example:\n  bergy alter plant readings rename-column value celsius")]
    RenameColumn {
        /// The column
        column: String,
        /// Its new name
        name: String,
    },
    /// Drop a column
    #[command(after_help = "Example:\n  bergy alter plant readings drop-column sensor")]
    DropColumn {
        /// The column
        column: String,
    },
    /// Widen int to long, float to double, or a decimal to more digits
    #[command(after_help = "Example:
  bergy alter plant readings add-column batch int
  bergy alter plant readings widen-column batch long")]
    WidenColumn {
        /// The column
        column: String,
        /// Its new type
        #[arg(value_name = "TYPE")]
        ty: String,
    },
    /// Give a column any other type, which writes every row again
    #[command(after_help = "Example:
  bergy alter plant readings change-type value \"decimal(9, 1)\" --using \"round(value, 1)\"")]
    ChangeType {
        /// The column
        column: String,
        /// Its new type
        #[arg(value_name = "TYPE")]
        ty: String,
        /// SQL that computes the new value from the old row [default: the value, which must not change]
        #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
        using: Option<String>,
    },
    /// Let a required column hold nulls
    #[command(after_help = "Example:\n  bergy alter plant readings make-optional sensor")]
    MakeOptional {
        /// The column
        column: String,
    },
    /// Rename the table
    #[command(after_help = "Example:\n  bergy alter plant readings rename measurements")]
    Rename {
        /// Its new name
        name: String,
    },
    /// Set how new rows are partitioned
    #[command(
        after_help = "Example:\n  bergy alter plant readings partition-by \"day(ts), bucket(4, sensor)\""
    )]
    PartitionBy {
        /// Any of COL, year(COL), month(COL), day(COL), hour(COL), bucket(N, COL) and truncate(N, COL)
        #[arg(required_unless_present = "none")]
        exprs: Vec<String>,
        /// Stop partitioning
        #[arg(long, conflicts_with = "exprs")]
        none: bool,
    },
    /// Set the order that compaction keeps
    #[command(after_help = "Example:\n  bergy alter plant readings sort-by \"sensor, ts DESC\"")]
    SortBy {
        /// Columns, each with DESC after it if wanted
        #[arg(required_unless_present = "none")]
        cols: Vec<String>,
        /// Stop sorting
        #[arg(long, conflicts_with = "cols")]
        none: bool,
    },
}

impl Alter {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        let commit = self.change.apply(&store, &self.table)?;
        say(committed(&commit, &format!("altered {:?}", self.table)));
        Ok(())
    }
}

impl Change {
    fn apply(self, store: &Store, table_name: &str) -> bergy::Result<Commit> {
        let table = || store.table(table_name);
        match self {
            Self::AddColumn { column, ty, default: None } => {
                table()?.add_column(&column, ty.parse::<Type>()?)
            }
            Self::AddColumn { column, ty, default: Some(value) } => {
                table()?.add_column_with_default(&column, ty.parse::<Type>()?, value)
            }
            Self::RenameColumn { column, name } => table()?.rename_column(&column, &name),
            Self::DropColumn { column } => table()?.drop_column(&column),
            Self::WidenColumn { column, ty } => table()?.widen_column(&column, ty.parse::<Type>()?),
            Self::ChangeType { column, ty, using } => {
                table()?.change_type(&column, ty.parse::<Type>()?, using.map(Into::into))
            }
            Self::MakeOptional { column } => table()?.make_optional(&column),
            Self::Rename { name } => store.rename_table(table_name, &name),
            Self::PartitionBy { exprs, .. } => table()?.set_partitioning(expressions(&exprs)),
            Self::SortBy { cols, .. } => table()?.set_sort_order(expressions(&cols)),
        }
    }
}
