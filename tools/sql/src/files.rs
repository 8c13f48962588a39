//! The files that a statement reads, as in `FROM 'sales.csv'`. Each is imported into a scratch store, so it
//! has the types that an import gives it, and can be scanned many times in bounded memory.

use std::collections::HashMap;

use bergy::{Error, ErrorKind, Store, Table};
use bergy_import::Source;
use tempfile::TempDir;

use crate::run::GoOn;

/// The files of one statement, which are each read once. Dropping this removes their copies.
#[derive(Default)]
pub struct Files {
    tables: HashMap<String, Table>,
    scratch: Option<Scratch>,
}

/// The store closes before its folder goes.
struct Scratch {
    store: Store,
    _folder: TempDir,
}

impl Files {
    /// The rows of the file at `path`, and the importer's warnings if this call read it. `limits` lends its
    /// threads and its memory limit.
    pub fn read(&mut self, path: &str, limits: &Store, go_on: &GoOn) -> bergy::Result<(Table, Vec<String>)> {
        if let Some(table) = self.tables.get(path) {
            return Ok((table.clone(), Vec::new()));
        }
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(Scratch::new(limits)?),
        };
        let go_on = go_on.clone();
        let mut options = bergy_import::Options::default();
        options.cancel = Some(std::sync::Arc::new(move || !go_on()));
        let name = format!("file_{}", self.tables.len() + 1);
        let imported = bergy_import::import(&scratch.store, &name, &[Source::Path(path.into())], &options)
            .map_err(engine_error)?;
        let table = scratch.store.snapshot()?.table(&name)?;
        self.tables.insert(path.to_owned(), table.clone());
        Ok((table, imported.warnings))
    }
}

impl Scratch {
    fn new(limits: &Store) -> bergy::Result<Self> {
        let folder = TempDir::with_prefix("bergy-sql-").map_err(|cause| {
            let problem = format!("cannot make a folder in {:?}: {cause}. Set TMPDIR", std::env::temp_dir());
            Error::new(ErrorKind::Io, problem)
        })?;
        let options = bergy::Options::new().exclusive(true).auto_maintenance(false);
        let options = options.threads(limits.threads()).memory_limit(limits.memory_limit());
        Ok(Self { store: options.open(folder.path().join("store"))?, _folder: folder })
    }
}

fn engine_error(error: bergy_import::Error) -> Error {
    use bergy_import::Error::{Cancelled, Io, Store};
    let kind = match &error {
        Store(error) => return error.clone(),
        Cancelled => ErrorKind::Interrupted,
        Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => ErrorKind::NotFound,
        Io { .. } => ErrorKind::Io,
        _ => ErrorKind::InvalidInput,
    };
    Error::new(kind, error.to_string())
}
