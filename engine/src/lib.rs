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
//! | commit several things together | [`Transaction`], [`Store::transact`] |
//! | handle a failure | [`Error`], [`ErrorKind`] |
//! | build a query engine or an exporter on it | [`Scan::part`], [`Table::edit`], [`Table::guard`], [`layout`] |
//!
//! Every call blocks. There is no async runtime, and an idle store runs no thread.

// From the bottom up.
mod disk;

mod catalog;
mod payload;

mod expr;
mod scan;
mod schema;
mod snapshot;

mod commit;
mod transaction;
mod write;

mod maintenance;
mod rescue;

pub mod layout;
mod store;
mod table;
#[doc(hidden)]
pub mod unstable;

// What those share.
mod cache;
mod call;
mod engine;
mod error;
mod options;
mod pipeline;
mod process;
mod rows;

pub use bergy_format::record::Operation;
pub use bergy_format::{Field, FieldId, Type, Version};
pub use call::Progress;
pub use commit::Commit;
pub use error::{Assumption, Conflict, Error, ErrorKind, Result};
pub use expr::{Expr, Key, Operand, Value, col, lit, parse_assignment};
pub use maintenance::{Compacted, Damage, DamagedTable, VacuumOptions, Vacuumed, Verified};
pub use options::{Options, parse_size};
pub use rescue::{Rescued, RescuedTable};
pub use scan::Batches;
pub use schema::TableDef;
pub use snapshot::At;
pub use store::{History, HistoryEntry, Snapshot, Store, TableChange, parse_duration};
pub use table::{Description, Estimate, Scan, Table};
pub use transaction::{Isolation, Transaction, TransactionOptions};
pub use write::Input;
pub use {arrow_array, arrow_schema};
