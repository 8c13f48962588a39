//! Bergy is an embedded transactional table store: Apache Iceberg's guarantees in one directory, with no server.
//!
//! ```
//! use bergy::{Store, TableDef};
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Note {
//!     id: i64,
//!     text: String,
//! }
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open(dir.path())?;
//! let notes = store.create_table(TableDef::of::<Note>("notes")?.primary_key(["id"]).exist_ok())?;
//! let first = notes.upsert_rows(&[Note { id: 7, text: "draft".into() }])?;
//! notes.update([("text", "upper(text)")], "id = 7")?;
//!
//! assert_eq!(notes.get(7)?, Some(Note { id: 7, text: "DRAFT".into() }));
//! assert_eq!(notes.scan().at(first.version).filter("text = 'draft'").count()?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | open a store | [`Store`], [`Options`] |
//! | define, write and change a table | [`TableDef`], [`Table`], [`Input`] |
//! | read | [`Scan`], [`Expr`], [`Snapshot`], [`At`] |
//! | log one row at a time, and ship the changes | [`Appender`], [`Feed`], [`Cursor`] |
//! | commit several things together | [`Transaction`], [`Store::transact`] |
//! | compare, undo, or try changes out | [`Table::diff`], [`Store::revert`], [`Store::create_branch`] |
//! | handle a failure | [`Error`], [`ErrorKind`] |
//! | build a query engine or an exporter on it | [`Scan::part`], [`Table::edit`], [`Table::guard`], [`layout`] |
//!
//! Every call blocks. There is no async runtime, and an idle store runs no thread.

// The layers, from the bottom up. Each imports only those before it, which a test checks.
mod error;

mod process;

mod call;

mod options;

mod pipeline;

mod cache;

mod disk;

mod log;

mod catalog;

mod schema;

mod piece;

mod rows;

mod expr;

mod definition;

mod read;

mod write;

mod commit;

mod transaction;

mod branch;

mod maintenance;

mod admin;

mod api;

#[doc(hidden)]
pub mod unstable;

pub use admin::{Damage, DamagedTable, Rescued, RescuedTable, Verified};
pub use api::{
    Appender, AppenderOptions, BranchInfo, Change, ChangeKind, Cursor, Description, Estimate, Feed, History,
    HistoryEntry, Merge, MergeConflict, MergeOptions, Merged, Outline, Rows, Scan, Snapshot, Store, Table,
    TableChange, Transaction, layout, parse_duration,
};
pub use bergy_format::record::Operation;
pub use bergy_format::{Field, FieldId, Type, Version};
pub use branch::OnConflict;
pub use call::Progress;
pub use commit::Commit;
pub use definition::{Index, TableDef};
pub use error::{Assumption, Conflict, Error, ErrorKind, Result};
pub use expr::{Expr, Key, Operand, Value, col, lit, parse_assignment};
pub use maintenance::{Compacted, DiskUsage, VacuumOptions, Vacuumed};
pub use options::{Options, parse_size};
pub use read::{At, Batches};
pub use transaction::{Isolation, TransactionOptions};
pub use write::Input;
pub use {arrow_array, arrow_schema};
