//! Measuring a store's directory, and the levels that the size cap sets on it.

use std::collections::BTreeMap;

use crate::Result;
use crate::disk::{CATALOG, DATA, FileName, LOG, RECENT, StoreDir};
use crate::options::Tuning;

/// A file takes whole blocks.
const BLOCK_BYTES: u64 = 4096;

/// The lengths of the files in a store's directory.
pub(crate) struct Space {
    pub payloads: BTreeMap<FileName, u64>,
    pub catalog: u64,
    pub recent: u64,
    /// Every file, whoever made it.
    pub total: u64,
    /// What may be added without anybody asking for room.
    headroom: u64,
}

impl Space {
    pub fn measure(dir: &StoreDir, tuning: &Tuning) -> Result<Self> {
        let mut lengths = BTreeMap::new();
        for folder in [dir.root.to_path_buf(), dir.root.join(DATA.name), dir.root.join(LOG.name)] {
            for name in dir.names(&folder)?.into_iter().filter(|name| name != DATA.name && name != LOG.name) {
                // What cannot be measured is not the store's, such as another user's folder.
                let path = folder.join(name);
                lengths.extend(dir.len(path.clone()).ok().flatten().map(|len| (path, len)));
            }
        }
        let len = |path| lengths.get(&path).copied().unwrap_or(0);
        let catalog = len(dir.root.join(CATALOG));
        let recent = len(dir.root.join(RECENT));
        // redb grows a file by doubling it. The recent records are allowed their usual most from the start, so that
        // what is charged does not swing with them, and a checkpoint may move them into the catalog.
        let recent_growth = (2 * recent).max(4 * tuning.checkpoint_bytes) - recent;
        let catalog_growth = catalog + recent_growth + 2 * tuning.checkpoint_bytes;
        Ok(Self {
            payloads: dir.payload_files()?.into_iter().map(|name| (name, len(dir.path(name)))).collect(),
            catalog,
            recent,
            total: lengths.values().sum(),
            headroom: catalog_growth + tuning.log_padding + BLOCK_BYTES * lengths.len() as u64,
        })
    }

    /// What counts against the cap.
    pub fn charged(&self) -> u64 {
        self.total + self.headroom
    }
}

/// Levels of [`Space::charged`], from the top down.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels {
    pub cap: u64,
    /// What the store tries to stay within: the cap, or less where the disk has filled first.
    pub size: u64,
}

impl Levels {
    pub fn of_cap(cap: u64) -> Self {
        Self { cap, size: cap }
    }

    /// Maintenance and deletes stop here. The rest is for settings and vacuums.
    pub fn upkeep_limit(self) -> u64 {
        self.cap - self.cap / 64
    }

    /// Writes that add data stop here.
    pub fn write_limit(self) -> u64 {
        self.cap - self.cap / 16
    }

    /// Above this the next writes are at risk, so even what cursors hold is given up.
    pub fn urgent(self) -> u64 {
        self.size / 32 * 29
    }

    /// Giving up what cursors hold ends here.
    pub fn out_of_danger(self) -> u64 {
        self.size / 32 * 28
    }

    /// Above this the store makes room after a commit.
    pub fn alarm(self) -> u64 {
        self.size / 16 * 13
    }

    /// Making room ends here.
    pub fn target(self) -> u64 {
        self.size / 4 * 3
    }
}
