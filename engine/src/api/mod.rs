//! The public handles. They own what a process holds of an open store, and tell maintenance of each commit.

mod appender;
mod branch;
mod instance;
pub mod layout;
mod open;
mod repeat;
pub(crate) mod store;
pub(crate) mod table;
mod transaction;

pub use appender::{Appender, AppenderOptions};
pub use branch::{BranchInfo, MergeConflict, MergeOptions, Merged};
pub(crate) use instance::Instance;
pub(crate) use open::open;
pub use store::{History, HistoryEntry, Snapshot, Store, TableChange, parse_duration};
pub use table::{Change, ChangeKind, Cursor, Description, Estimate, Feed, Merge, Outline, Rows, Scan, Table};
pub use transaction::Transaction;
