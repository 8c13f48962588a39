//! Opening a store, and rescuing one.

use std::path::Path;
use std::sync::Arc;

use super::{Instance, Store};
use crate::admin::rescue;
use crate::disk::{Disk, OsDisk, StoreDir};
use crate::options::Tuning;
use crate::{Options, Rescued, Result};

pub(crate) fn open(options: &Options, path: &Path, disk: Arc<dyn Disk>, tuning: Tuning) -> Result<Store> {
    let store = Store::new(Instance::open(&StoreDir::new(disk, path)?, options, tuning)?);
    store.warnings().iter().for_each(|warning| tracing::warn!(warning));
    Ok(store)
}

impl Options {
    /// Opens the store in the directory `path`, and creates it if it is missing.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        open(self, path.as_ref(), Arc::new(OsDisk), Tuning::default())
    }

    /// Copies the newest rows that can still be read from the store at `path` into a new store at `destination`,
    /// with no history, and says what was lost.
    ///
    /// It works with a damaged or missing catalog too. Rows that the catalog no longer accounts for go to tables
    /// of their own, whose names end in `_unlisted`, since they may have been deleted or may be there twice.
    pub fn rescue(&self, path: impl AsRef<Path>, destination: impl AsRef<Path>) -> Result<Rescued> {
        rescue(self, path.as_ref(), destination.as_ref(), Arc::new(OsDisk))
    }
}

impl Store {
    /// What is risky about where the store is, such as a network file system. It is usually empty.
    pub fn warnings(&self) -> Vec<String> {
        let Ok(committer) = self.committer() else { return Vec::new() };
        let dir = &committer.files.dir;
        let warn = |name| {
            format!(
                "{:?} is on a shared file system ({name}), where locks and cached writes may not reach other machines. \
                 Use the store from one machine only, or move it to a local disk",
                dir.root
            )
        };
        dir.disk.shared_file_system(&dir.root).map(warn).into_iter().collect()
    }
}
