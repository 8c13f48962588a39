//! File import, kept responsive to Ctrl-C.

use std::io::ErrorKind::{NotFound, StorageFull};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};

use bergy::{Error, ErrorKind};
use bergy_import::{Options, Source};
use pyo3::prelude::*;

use crate::call::{SIGNAL_INTERVAL, proceed, thread_failed};

/// The keywords of `Store.import_file`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ImportOptions {
    mode: String,
    #[pyo3(item("where"))]
    filter: Option<String>,
    on: Vec<String>,
    keep: Option<String>,
    primary_key: Vec<String>,
    partition_by: Vec<String>,
    sort_by: Vec<String>,
    merge_schema: bool,
    format: Option<String>,
    delimiter: Option<String>,
    decimal: Option<char>,
    encoding: Option<String>,
    skip_rows: Option<usize>,
    drop_line: Vec<u64>,
    no_header: bool,
    pad_rows: bool,
    null: Vec<String>,
    date_format: Option<String>,
    #[pyo3(item("type"))]
    types: Vec<(String, String)>,
    sheet: Option<String>,
    message: Option<String>,
    commit_key: Option<String>,
}

impl ImportOptions {
    fn parse(self) -> Result<Options, bergy_import::Error> {
        let mut options = Options::default();
        options.mode = self.mode.parse()?;
        options.filter = self.filter;
        options.on = self.on;
        options.keep = self.keep.map(|keep| keep.parse()).transpose()?;
        options.primary_key = self.primary_key;
        options.partition_by = self.partition_by;
        options.sort_by = self.sort_by;
        options.merge_schema = self.merge_schema;
        options.format = self.format.map(|format| format.parse()).transpose()?;
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.encoding = self.encoding;
        options.skip_rows = self.skip_rows;
        options.drop_line = self.drop_line;
        options.no_header = self.no_header;
        options.pad_rows = self.pad_rows;
        options.null = self.null;
        options.date_format = self.date_format;
        options.types = self.types;
        options.sheet = self.sheet;
        options.message = self.message;
        options.commit_key = self.commit_key;
        Ok(options)
    }
}

/// What an import takes from its store. A transaction keeps a copy, so that it holds no store once it has ended.
pub struct StoreSettings {
    path: PathBuf,
    memory_limit: usize,
    threads: usize,
}

impl From<&bergy::Store> for StoreSettings {
    fn from(store: &bergy::Store) -> Self {
        Self { path: store.path().to_owned(), memory_limit: store.memory_limit(), threads: store.threads() }
    }
}

/// Runs `work` on a thread of its own: the importer polls for cancellation from its workers, and
/// only the calling thread can look for signals.
pub fn run<T: Send>(
    store: &StoreSettings,
    files: Vec<PathBuf>,
    options: ImportOptions,
    work: impl FnOnce(&[Source], &Options) -> Result<T, bergy_import::Error> + Send,
) -> bergy::Result<T> {
    let sources: Vec<_> = files.into_iter().map(Source::Path).collect();
    let cancelled = Arc::new(AtomicBool::new(false));
    let mut options = options.parse().map_err(engine_error)?;
    options.memory_limit = Some(store.memory_limit);
    options.threads = Some(store.threads);
    options.store_path = Some(store.path.clone());
    let flag = cancelled.clone();
    options.cancel = Some(Arc::new(move || flag.load(Ordering::Relaxed)));

    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, move || sender.send(work(&sources, &options)).is_ok())
            .map_err(thread_failed)?;
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return result.map_err(engine_error),
                Err(RecvTimeoutError::Timeout) => cancelled.store(!proceed(), Ordering::Relaxed),
                Err(error) => return Err(thread_failed(error)),
            }
        }
    })
}

fn engine_error(error: bergy_import::Error) -> Error {
    let kind = match &error {
        bergy_import::Error::Store(error) => return error.clone(),
        bergy_import::Error::Cancelled => ErrorKind::Interrupted,
        bergy_import::Error::Io { source, .. } => match source.kind() {
            NotFound => ErrorKind::NotFound,
            StorageFull => ErrorKind::DiskFull,
            _ => ErrorKind::Io,
        },
        _ => ErrorKind::InvalidInput,
    };
    Error::new(kind, error.to_string())
}
