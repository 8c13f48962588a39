//! `alter`.

use std::time::Duration;

use bergy::{Commit, Index, Store, Type, Value};
use clap::{Args, Subcommand};

use crate::arguments::{CommitFlags, StorePath, expressions, names};
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::terminal::say;
use crate::wording::committed;

/// Change a table's columns, indexes, constraints, name, partitioning or sort order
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
    #[command(name = "change-type")]
    Retype {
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
    /// Refuse nulls in a column
    #[command(after_help = "Example:\n  bergy alter plant readings make-required ts")]
    MakeRequired {
        /// The column
        column: String,
    },
    /// Set what later writes give a column that they leave out
    #[command(after_help = "Example:\n  bergy alter plant readings set-default sensor s1")]
    SetDefault {
        /// The column
        column: String,
        /// Its new default
        #[arg(required_unless_present = "none", allow_negative_numbers = true)]
        value: Option<String>,
        /// Remove the default
        #[arg(long, conflicts_with = "value")]
        none: bool,
    },
    /// Give a table that has no primary key one
    #[command(after_help = "Example:\n  bergy alter plant readings set-primary-key sensor,ts")]
    SetPrimaryKey {
        /// The key's columns
        #[arg(required = true)]
        cols: Vec<String>,
    },
    /// Add an index, which filters with = and IN then use
    #[command(after_help = "Example:\n  bergy alter plant readings add-index sensor,ts --unique")]
    AddIndex {
        /// The index's columns
        #[arg(required = true)]
        cols: Vec<String>,
        /// Refuse two rows that are equal in them
        #[arg(long)]
        unique: bool,
    },
    /// Drop the indexes on these columns
    #[command(after_help = "Example:
  bergy alter plant readings add-index sensor
  bergy alter plant readings drop-index sensor")]
    DropIndex {
        /// The index's columns
        #[arg(required = true)]
        cols: Vec<String>,
    },
    /// Add a condition that no row may make false
    #[command(after_help = "Example:\n  bergy alter plant readings add-check possible \"value > -273.15\"")]
    AddCheck {
        /// Its name
        name: String,
        /// The condition, in SQL
        #[arg(allow_hyphen_values = true)]
        condition: String,
    },
    /// Drop a check
    #[command(after_help = "Example:
  bergy alter plant readings add-check possible \"value > -273.15\"
  bergy alter plant readings drop-check possible")]
    DropCheck {
        /// Its name
        name: String,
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
    /// Delete rows once their time is older than an age
    #[command(after_help = "Example:\n  bergy alter plant readings expire ts 30d")]
    Expire {
        /// A date or a timestamp
        #[arg(required_unless_present = "none", requires = "age")]
        column: Option<String>,
        /// Such as 12h or 30d, from the clock or from the table's newest time, whichever is earlier
        #[arg(value_parser = bergy::parse_duration)]
        age: Option<Duration>,
        /// Stop expiring rows
        #[arg(long, conflicts_with = "column")]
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
            Self::Retype { column, ty, using } => {
                table()?.change_type(&column, ty.parse::<Type>()?, using.map(Into::into))
            }
            Self::MakeOptional { column } => table()?.make_optional(&column),
            Self::MakeRequired { column } => table()?.make_required(&column),
            Self::SetDefault { column, value, .. } => table()?.set_default(&column, Value::from(value)),
            Self::SetPrimaryKey { cols } => table()?.set_primary_key(names(&cols)),
            Self::AddIndex { cols, unique: true } => table()?.add_index(Index::unique(names(&cols))),
            Self::AddIndex { cols, unique: false } => table()?.add_index(Index::on(names(&cols))),
            Self::DropIndex { cols } => table()?.drop_index(names(&cols)),
            Self::AddCheck { name, condition } => table()?.add_check(&name, &condition),
            Self::DropCheck { name } => table()?.drop_check(&name),
            Self::Rename { name } => store.rename_table(table_name, &name),
            Self::PartitionBy { exprs, .. } => table()?.set_partitioning(expressions(&exprs)),
            Self::Expire { column: Some(column), age: Some(age), .. } => table()?.set_expiry(&column, age),
            Self::Expire { .. } => table()?.remove_expiry(),
            Self::SortBy { cols, .. } => table()?.set_sort_order(expressions(&cols)),
        }
    }
}
