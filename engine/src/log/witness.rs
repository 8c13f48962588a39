//! The file `published`, which names the newest edit that was published.
//!
//! A damaged edit at the end of the log looks like one that a power cut tore, unless something else says that it was
//! whole. The file is never synced, so it may lag or be lost. It never names an edit that was not durable.

use bergy_format::edit::LogPosition;

use crate::Result;
use crate::disk::{File, Mode, PUBLISHED, StoreDir};

pub(crate) struct Witness(Option<File>);

impl Witness {
    /// Commits go on without the file, if there is no room for it.
    pub fn open(dir: &StoreDir) -> Self {
        Self(dir.create_file(dir.root.join(PUBLISHED)).ok())
    }

    pub fn record(&self, checkpoint: &LogPosition, published: &LogPosition) {
        if let Some(file) = &self.0 {
            let _ = file.write(0, &checkpoint.witness(published.sequence));
        }
    }

    /// The newest edit that is known to have been published after this checkpoint, or else the checkpoint's own.
    pub(super) fn read(dir: &StoreDir, checkpoint: &LogPosition) -> Result<u64> {
        let Some(file) = dir.open_if_there(dir.root.join(PUBLISHED), Mode::Read)? else {
            return Ok(checkpoint.sequence);
        };
        let bytes = file.read_if_there(0, LogPosition::WITNESS_BYTES)?;
        Ok(bytes.and_then(|bytes| checkpoint.witnessed(&bytes)).unwrap_or(checkpoint.sequence))
    }
}
