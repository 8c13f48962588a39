//! Copying what is intact out of a damaged store. A sound catalog says what that is. Without one, `records` pieces
//! the tables together from the damaged file, and `strays` finds the payloads that no record names.

mod copy;
mod records;
mod salvage;
mod strays;

use std::path::Path;
use std::sync::Arc;

use copy::{Remains, Remnant, shortened};

use super::verify::pin_every_line;
use crate::cache::Cache;
use crate::catalog::check_unused;
use crate::commit::Committer;
use crate::disk::{Disk, Locks, StoreDir};
use crate::options::Tuning;
use crate::piece::Files;
use crate::read::{Part, PinnedVersion};
use crate::{Error, Options, Result};

/// What a rescue saved and lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rescued {
    /// The tables of the new store.
    pub tables: Vec<RescuedTable>,
    /// The damage that it met, and which tables may lack rows or hold old or repeated ones.
    pub problems: Vec<String>,
}

/// What became of one table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RescuedTable {
    /// Its name.
    pub name: String,
    /// Rows in the new store.
    pub rows_saved: u64,
    /// Rows known to be missing. Where the count itself was lost, the problems say so.
    pub rows_lost: u64,
}

pub(crate) fn rescue(
    options: &Options,
    path: &Path,
    destination: &Path,
    disk: Arc<dyn Disk>,
) -> Result<Rescued> {
    let (dir, folder) = (StoreDir::new(disk.clone(), path)?, StoreDir::new(disk, destination)?);
    folder.check_outside(&dir)?;
    check_unused(&folder)?;
    let files = Files::new(
        &dir,
        Locks::open(&dir, true, true)?,
        Cache::new(0),
        &options.clone().memory_maps(false),
        Tuning::default(),
    );
    let mut report = Rescued::default();

    let source = Committer::open(&dir, &options.clone().read_only(true), Tuning::default());
    // The views keep a vacuum from the files until they are copied.
    let views = source.as_ref().map_err(Error::clone).and_then(|source| pin_every_line(&source.versions));
    let tables = match views.as_ref().map_err(Error::clone).and_then(|views| listed(views)) {
        Ok(tables) => tables,
        // Listing the tables reads only the catalog, and the edits in the log.
        Err(error) if error.is_damage() => {
            report.problems.push(error.problem());
            salvage::tables(&files, &mut report.problems)?
        }
        Err(error) => return Err(error),
    };

    let writable = options.clone().read_only(false).must_exist(false);
    let target = Committer::open(&folder, &writable, Tuning::default())?;
    for table in tables {
        report.tables.push(table.copy(&files, &target, &mut report.problems)?);
    }
    target.close();
    report.problems.dedup();
    Ok(report)
}

/// The tables as a sound catalog has them. One that a branch has written to becomes a table `name@branch`.
fn listed(views: &[Arc<PinnedVersion>]) -> Result<Vec<Remains>> {
    let remnant = |part: &Arc<Part>| Remnant {
        piece: part.piece.clone(),
        bitmaps: part.bitmaps.iter().map(|bitmap| bitmap.info).collect(),
    };
    let mut tables = Vec::new();
    for view in views {
        let branch = &view.versions.branch;
        for (name, table) in view.directory.tables() {
            let state = view.state(table)?;
            let name = match branch.is_main() {
                true => name.clone(),
                false if state.record.last_write == branch.id.first_version() => continue,
                false => shortened(&format!("{name}@{}", branch.name)).to_owned(),
            };
            let remnants = state.parts.iter().map(remnant).collect();
            tables.push(Remains {
                name,
                schema: state.schema,
                state: Some(state.record),
                remnants,
                doubt: None,
            });
        }
    }
    Ok(tables)
}
