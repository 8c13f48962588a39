//! A scratch store, and a connection whose results are text.

use std::sync::Arc;

use bergy::unstable::{OsDisk, Tuning};
use bergy::{Error, ErrorKind, Options, Store, Value};
use bergy_sql::{Connection, Outcome, Statement};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use tempfile::TempDir;

pub struct Db {
    pub sql: Connection,
    pub store: Store,
    folder: Arc<TempDir>,
}

impl Db {
    pub fn new(setup: &str) -> Self {
        Self::with(Options::new(), Tuning::default(), setup)
    }

    pub fn with(options: Options, tuning: Tuning, setup: &str) -> Self {
        let mut db = Self::open(options, tuning, Arc::new(TempDir::new().unwrap()));
        db.run(setup);
        db
    }

    fn open(options: Options, tuning: Tuning, folder: Arc<TempDir>) -> Self {
        let options = options.auto_maintenance(false).threads(2);
        let store =
            bergy::unstable::open(&options, folder.path().join("store"), Arc::new(OsDisk), tuning).unwrap();
        Self { sql: Connection::new(store.clone()).unwrap(), store, folder }
    }

    /// Runs `test` with the rows in the log, in Parquet, compacted, and reopened.
    pub fn everywhere(setup: &str, test: impl Fn(&mut Self)) {
        test(&mut Self::new(setup));
        let parquet = || Self::with(Options::new(), Tuning { small_bytes: 0, ..Tuning::default() }, setup);
        test(&mut parquet());
        let mut compacted = parquet();
        compacted.store.compact().unwrap();
        test(&mut compacted);
        let closed = Self::new(setup);
        closed.store.close().unwrap();
        test(&mut Self::open(Options::new(), Tuning::default(), closed.folder.clone()));
    }

    pub fn another(&self) -> Self {
        let sql = Connection::new(self.store.clone()).unwrap();
        Self { sql, store: self.store.clone(), folder: self.folder.clone() }
    }

    /// The rows of the last statement, with commas between values and spaces between rows.
    pub fn attempt(&mut self, script: &str, parameters: &[Value]) -> Result<String, Error> {
        let mut lines = Vec::new();
        for statement in Statement::parse_all(script)? {
            lines.clear();
            let Outcome::Rows(rows) = self.sql.run(&statement, parameters)? else { continue };
            for batch in rows {
                let (batch, options) = (batch?, FormatOptions::new().with_null("NULL"));
                let columns: Vec<_> =
                    batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
                let line =
                    |row| columns.iter().map(|c| c.value(row).to_string()).collect::<Vec<_>>().join(",");
                lines.extend((0..batch.num_rows()).map(line));
            }
        }
        Ok(lines.join(" "))
    }

    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        match self.attempt(script, &[]) {
            Ok(rows) => rows,
            Err(error) => panic!("{script}: {error}"),
        }
    }

    #[track_caller]
    pub fn gives(&mut self, script: &str, rows: &str) {
        assert_eq!(self.run(script), rows, "{script}");
    }

    /// Fails with `text` in its message, and commits nothing.
    #[track_caller]
    pub fn refuses(&mut self, script: &str, text: &str) -> ErrorKind {
        let before = self.store.version().unwrap();
        let error = self.attempt(script, &[]).expect_err(script);
        assert!(error.to_string().contains(text), "{script}: no {text:?} in: {error}");
        assert_eq!(self.store.version().unwrap(), before, "{script}");
        error.kind()
    }
}
