//! Keeping a backup up to date.

use std::path::Path;

use bergy_format::Version;

use super::Store;
use crate::Result;
use crate::admin::update_backup;

impl Store {
    /// Like [`Self::backup`], and the directory may be an earlier backup of this store. Then only what is new is
    /// copied, and what has expired here is removed there. After a power cut it opens at its old version or its new.
    ///
    /// It refuses another store's directory, and a backup that has been written to.
    ///
    /// ```
    /// # let (dir, safe) = (tempfile::tempdir()?, tempfile::tempdir()?);
    /// # let store = bergy::Store::open(dir.path())?;
    /// store.update_backup(&safe)?;
    /// store.tag("audited", None)?;
    /// store.update_backup(&safe)?;
    /// assert_eq!(bergy::Store::open(&safe)?.tags()?, store.tags()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update_backup(&self, directory: impl AsRef<Path>) -> Result<Version> {
        update_backup(self.versions()?, &self.instance()?.options, &self.call, directory.as_ref())
    }
}
