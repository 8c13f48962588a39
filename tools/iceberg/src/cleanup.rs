//! Removing the files that no reader can need. Both steps go by a listing, so the next update finishes
//! one that was cut off, and retries a file that could not be removed.

use std::fs;
use std::time::Duration;

use bergy::Result;

use crate::folder::Folder;
use crate::inventory::Inventory;
use crate::names;

/// Removes what an update wrote and never published. `newest` is 0 if nothing was ever published.
pub fn remove_unpublished(folder: &Folder, newest: i64) -> Result<()> {
    // A later metadata file can only be another engine's commit.
    remove_where(folder, |name| {
        let is_unpublished = |sequence| sequence > newest || name.ends_with(".tmp");
        !names::is_metadata(name) && names::written_by(name).is_some_and(is_unpublished)
    })
}

/// Keeps the two newest snapshots, and any that was the newest less than `grace` ago.
pub fn remove_superseded(folder: &Folder, newest: i64, grace: Duration) -> Result<()> {
    let is_recent = |sequence: i64| {
        let published = folder.path(&names::metadata(sequence)).metadata().and_then(|file| file.modified());
        published.is_ok_and(|time| time.elapsed().unwrap_or_default() < grace)
    };
    let mut oldest = newest - 1;
    while is_recent(oldest) && folder.path(&names::metadata(oldest - 1)).exists() {
        oldest -= 1;
    }
    if oldest <= 1 {
        return Ok(());
    }
    // A file passes only from one snapshot to the next, so later ones have no old file that this one lacks.
    let Some(inventory) = Inventory::read(folder, oldest)? else { return Ok(()) };
    let mut in_use = inventory.content();
    in_use.extend(inventory.manifests.iter().map(|manifest| manifest.stored.name.as_str()));
    remove_where(folder, |name| {
        let is_old = names::written_by(name).map_or_else(|| names::is_unnumbered(name), |by| by < oldest);
        is_old && !in_use.contains(name)
    })
}

fn remove_where(folder: &Folder, unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let mut files = folder.files()?;
    files.retain(|name| unwanted(name));
    // Metadata goes first, so that no reader starts on a snapshot that is half gone.
    files.sort_by_key(|name| !names::is_metadata(name));
    for name in files {
        let _ = fs::remove_file(folder.path(&name));
    }
    Ok(())
}
