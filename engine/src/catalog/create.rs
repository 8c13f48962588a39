//! Making a store. Its catalog is built under another name, since redb refuses a half-made one for ever.

use std::time::Duration;

use bergy_format::edit::LogPosition;
use bergy_format::record::{Clock, Expired, Head, Retention, StoreRecord};
use bergy_format::{Version, keys};
use redb::Builder;

use super::backend::Backend;
use super::database::redb_error;
use super::records::Writer;
use super::upgrade::{format_record, new_store_id};
use super::{Edit, Item, Reader};
use crate::call::Wait;
use crate::disk::{CATALOG, DATA, LOCK, LOG, Mode, NEW_CATALOG, PUBLISHED, RECENT, RESERVE, StoreDir};
use crate::options::Tuning;
use crate::{Error, ErrorKind, Result};

/// What desktops and file systems put into a folder that its owner thinks empty.
fn is_clutter(name: &str) -> bool {
    const NAMES: [&str; 13] = [
        ".DS_Store",
        ".fseventsd",
        ".Spotlight-V100",
        ".Trashes",
        ".TemporaryItems",
        ".DocumentRevisions-V100",
        ".localized",
        "Thumbs.db",
        "desktop.ini",
        "System Volume Information",
        "$RECYCLE.BIN",
        "lost+found",
        ".directory",
    ];
    NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || name.starts_with("._")
        || name.starts_with(".Trash-")
}

fn exists(dir: &StoreDir) -> Result<bool> {
    Ok(dir.len(dir.root.join(CATALOG))?.is_some())
}

/// Makes sure that the directory is a store. Given a tuning, it creates one that is missing.
pub(crate) fn ensure_store(dir: &StoreDir, tuning: Option<&Tuning>, wait: Wait<'_>) -> Result<()> {
    if exists(dir)? {
        return Ok(());
    }
    if let Err(refusal) = check_vacant(dir) {
        // What was in the way may be a store that another process has just made.
        return if exists(dir)? { Ok(()) } else { Err(refusal) };
    }
    let tuning =
        tuning.ok_or_else(|| Error::not_found(format!("there is no store at {}", dir.root.display())))?;
    let create = || {
        write_new_catalog(dir, |writer| write_first_records(writer, dir, tuning))
            .and_then(|()| install_new_catalog(dir))
    };
    under_creation_lock(dir, wait, || if exists(dir)? { Ok(()) } else { create() })
}

/// Makes a durable store in a vacant directory. `records` fills its catalog, and `files` then adds its payloads.
pub(crate) fn fill_new_store<T>(
    dir: &StoreDir,
    wait: Wait<'_>,
    records: impl FnOnce(&mut NewCatalog<'_, '_>) -> Result<T>,
    files: impl FnOnce(&T) -> Result<()>,
) -> Result<T> {
    check_unused(dir)?;
    under_creation_lock(dir, wait, || {
        check_unused(dir)?;
        let filled =
            write_new_catalog(dir, |writer| records(&mut NewCatalog { writer, dir })).and_then(|made| {
                // Making the first payload syncs the directory. So none outlasts the new catalog's name, which would
                // look like a store that has lost its catalog.
                files(&made)?;
                install_new_catalog(dir).map(|()| made)
            });
        if filled.is_err() {
            // Leaves the folder vacant again, as far as the disk allows.
            let _ = abandon(dir);
        }
        let made = filled?;
        make_durable(dir).map(|()| made)
    })
}

/// Fails unless a copy of a store may go into the directory.
pub(crate) fn check_unused(dir: &StoreDir) -> Result<()> {
    check_vacant(dir).map_err(|error| match error.kind() {
        ErrorKind::Io => error,
        _ => Error::invalid(format!("{} is in use. Name a new or empty folder", dir.root.display())),
    })
}

/// Empties a directory in which a backup was cut short before it became a store.
pub(crate) fn discard_unfinished(dir: &StoreDir, wait: Wait<'_>) -> Result<()> {
    let is_unfinished = || Ok::<_, Error>(dir.len(dir.root.join(NEW_CATALOG))?.is_some() && !exists(dir)?);
    if !is_unfinished()? {
        return Ok(());
    }
    under_creation_lock(dir, wait, || if is_unfinished()? { abandon(dir) } else { Ok(()) })
}

fn abandon(dir: &StoreDir) -> Result<()> {
    dir.payload_files()?.into_iter().try_for_each(|name| dir.remove(&dir.path(name)).map(drop))?;
    [DATA, LOG].into_iter().try_for_each(|folder| dir.sync_folder(folder))?;
    dir.remove(&dir.root.join(NEW_CATALOG)).map(drop)
}

fn under_creation_lock<T>(dir: &StoreDir, wait: Wait<'_>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    for folder in [dir.root.to_path_buf(), dir.root.join(DATA.name), dir.root.join(LOG.name)] {
        dir.create_dirs(&folder)?;
    }
    let lock = dir.open(dir.root.join(LOCK), Mode::Create)?;
    wait.poll("another process to create the store", || Ok(lock.try_lock_creation()?.then_some(())))?;
    let result = work();
    // Dropping it would do, unless a process that is just starting another program shares it.
    let _ = lock.raw.unlock_all();
    result
}

/// Fails unless the directory is missing, or holds nothing that its owner would miss.
fn check_vacant(dir: &StoreDir) -> Result<()> {
    let refuse = |what: String| {
        Error::invalid(format!(
            "{} is not a Bergy store: {what}. Use a new or empty folder",
            dir.root.display()
        ))
    };
    let names = dir.names(&dir.root).map_err(|error| match error.io_kind() {
        Some(std::io::ErrorKind::NotADirectory) => refuse("it is a file, or lies under one".to_owned()),
        _ => error,
    })?;
    let payloads = match dir.payload_files() {
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::NotADirectory) => Vec::new(),
        listed => listed?,
    };
    if !payloads.is_empty() {
        return Err(match names.iter().any(|name| name == NEW_CATALOG) {
            true => Error::not_found(format!(
                "there is no store at {}: a backup into it has not finished. Remove it, and back up again",
                dir.root.display()
            )),
            false => Error::corrupt(&dir.root.join(CATALOG), "it is missing"),
        });
    }
    for name in names {
        let is_folder = [DATA.name, LOG.name].contains(&name.as_str());
        let is_harmless =
            [LOCK, RESERVE, NEW_CATALOG, RECENT, PUBLISHED].contains(&name.as_str()) || is_clutter(&name);
        let is_empty = || match dir.names(&dir.root.join(&name)) {
            Err(error) if error.io_kind() == Some(std::io::ErrorKind::NotADirectory) => Ok(false),
            listed => listed.map(|names| names.iter().all(|name| is_clutter(name))),
        };
        if !(is_harmless || is_folder && is_empty()?) {
            return Err(refuse(format!("it holds other files, such as {name:?}")));
        }
    }
    Ok(())
}

fn write_first_records(writer: &mut Writer<'_>, dir: &StoreDir, tuning: &Tuning) -> Result<()> {
    let clock = Clock::at(dir.now());
    let mut edit = Edit::default();
    edit.steps.push(format_record());
    edit.put(keys::STORE, &StoreRecord { id: new_store_id(dir), names_from: Version(0) })?;
    edit.set_retention(&Retention::default())?;
    edit.set_expired(&Expired::default())?;
    edit.set_head(&Head {
        allowance: tuning.vacuum_allowance(0),
        vacuumed_at: clock.steady,
        clock,
        ..Head::default()
    })?;
    writer.apply(&edit.steps)?;
    writer.set_position(&LogPosition::first(dir.disk.random(), 1))
}

/// The catalog of a copy that is being filled.
pub(crate) struct NewCatalog<'a, 'w> {
    writer: &'a mut Writer<'w>,
    dir: &'a StoreDir,
}

impl NewCatalog<'_, '_> {
    /// Starts, or starts again, a copy of these records. Its log goes on in a segment of its own, with another salt.
    pub fn begin(&mut self, source: Reader<'_>) -> Result<()> {
        self.writer.clear()?;
        let Some(end) = source.log_position()? else { return Ok(()) };
        self.writer.set_position(&end.of_backup(self.dir.disk.random()))
    }

    pub fn copy(&mut self, item: &Item<'_>) -> Result<()> {
        self.writer.put_sealed(item.key, item.stored)
    }
}

fn write_new_catalog<T>(dir: &StoreDir, fill: impl FnOnce(&mut Writer<'_>) -> Result<T>) -> Result<T> {
    const CACHE_BYTES: usize = 4 << 20;
    let path = dir.root.join(NEW_CATALOG);
    dir.remove(&path)?;
    let backend = Backend::new(dir.open(path.clone(), Mode::Create)?.raw, path.clone(), Duration::ZERO);
    let database = Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(backend);
    let database = database.map_err(|error| redb_error(&path, error))?;
    let transaction = database.begin_write().map_err(|error| redb_error(&path, error))?;
    let made = fill(&mut Writer::new(&transaction, &path)?)?;
    transaction.commit().map_err(|error| redb_error(&path, error))?;
    database.close().map_err(|error| redb_error(&path, error))?;
    Ok(made)
}

/// Makes the directory a store. [`make_durable`] must follow before anything relies on it.
fn install_new_catalog(dir: &StoreDir) -> Result<()> {
    let from = dir.root.join(NEW_CATALOG);
    dir.disk.rename(&from, &dir.root.join(CATALOG)).map_err(|error| Error::io(&from, "rename", error))
}

#[track_caller]
pub(crate) fn make_durable(dir: &StoreDir) -> Result<()> {
    dir.sync(&dir.root)?;
    dir.sync_ancestors()
}
