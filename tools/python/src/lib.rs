//! `bergy._native`: the engine behind the Python package.
//!
//! The Python modules own the public names, the docstrings and the friendly arguments. This one
//! takes plain positional values, and returns tuples in the order of the result classes' fields.

mod appender;
mod branch;
mod call;
mod columns;
mod data;
mod error;
mod feed;
mod import;
mod invoke;
mod ipc;
mod merge;
mod objects;
mod scalar;
mod scan;
mod store;
mod table;
mod transaction;

/// The system allocator hands each large buffer back at once, and a third of a scan then goes to page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        appender::Appender,
        data::Data,
        feed::FeedCursor,
        ipc::schema_metadata,
        merge::MergeAction,
        scan::{Cursor, Scan},
        store::{Snapshot, Store},
        table::Table,
        transaction::Transaction,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
