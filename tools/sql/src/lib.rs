//! SQL for Bergy stores, on DataFusion.
//!
//! A [`Connection`] runs queries, changes and transactions, and blocks as the engine does:
//!
//! ```no_run
//! use bergy_sql::{Connection, Outcome};
//!
//! # fn main() -> bergy::Result<()> {
//! let mut sql = Connection::new(bergy::Store::open("plant")?)?;
//! sql.execute("DELETE FROM readings WHERE sensor = ?", &["s1".into()])?;
//! if let Outcome::Rows(rows) = sql.execute("SELECT avg(value) FROM readings", &[])? {
//!     for batch in rows {
//!         println!("{:?}", batch?);
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A [`Catalog`] lends a snapshot's tables to a DataFusion session of your own.

mod connection;
mod describe;
mod fault;
mod files;
mod plan;
mod run;
mod scan;
mod syntax;
mod values;
mod write;

pub use connection::{Connection, Outcome};
pub use datafusion;
pub use run::Rows;
pub use scan::Catalog;
pub use syntax::{Script, Statement, StatementKind};
