//! The names in a store's directory.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bergy_format::FileKey;
use bergy_format::record::Location;
use parking_lot::RwLock;

use super::anchor::Anchor;
use super::{Disk, File, Mode, Stamp, Status, note_sync_site};
use crate::{Error, Result};

pub(crate) const CATALOG: &str = "catalog.redb";
pub(crate) const NEW_CATALOG: &str = "catalog.new";
pub(crate) const RECENT: &str = "recent.redb";
pub(crate) const PUBLISHED: &str = "published";
pub(crate) const LOCK: &str = "lock";
pub(crate) const RESERVE: &str = "reserve";

/// A subdirectory of payload files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Folder {
    pub name: &'static str,
    extension: &'static str,
}

pub(crate) const DATA: Folder = Folder { name: "data", extension: ".parquet" };
pub(crate) const LOG: Folder = Folder { name: "log", extension: ".log" };

/// A data file or a log segment.
pub(crate) type FileName = (Folder, FileKey);

pub(crate) fn file_of(location: Location) -> FileName {
    match location {
        Location::File(file) => (DATA, file.key),
        Location::Log(extent) => (LOG, extent.segment),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StoreDir {
    pub disk: Arc<dyn Disk>,
    pub root: Arc<Path>,
    has_folders: Arc<AtomicBool>,
    pub(super) anchors: Arc<RwLock<Vec<Anchor>>>,
}

impl StoreDir {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the path of a store cannot be empty"));
        }
        let root = disk.absolute(path).map_err(|error| Error::io(path, "find", error))?.into();
        Ok(Self { disk, root, has_folders: Arc::default(), anchors: Arc::default() })
    }

    /// Refuses a place for a copy of `store` that would be lost, moved and copied along with it.
    pub fn check_outside(&self, store: &Self) -> Result<()> {
        let (own, theirs) = (self.real_root(), store.real_root());
        if own.ancestors().skip(1).any(|above| above == theirs) {
            let place = self.root.display();
            return Err(Error::invalid(format!("{place} is inside the store. Name a folder elsewhere")));
        }
        Ok(())
    }

    /// Where the directory is, or would be made.
    fn real_root(&self) -> PathBuf {
        self.root.components().fold(PathBuf::new(), |mut path, part| {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part);
            }
            self.disk.resolve(&path).unwrap_or(path)
        })
    }

    pub fn path(&self, (folder, key): FileName) -> PathBuf {
        self.root.join(folder.name).join(format!("{key}{}", folder.extension))
    }

    /// Microseconds since 1970.
    pub fn now(&self) -> i64 {
        micros(self.disk.now())
    }

    /// Opens a file that should be there.
    pub fn open(&self, path: PathBuf, mode: Mode) -> Result<File> {
        match self.disk.open(&path, mode) {
            Ok(raw) => Ok(File { raw: raw.into(), path, mode }),
            Err(error) if mode == Mode::Create => Err(Error::io(&path, "create", error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing(&path)),
            Err(error) => Err(Error::io(&path, "open", error)),
        }
    }

    /// The error for a file that the catalog names and that is not there. That is damage, unless the store has moved.
    pub fn missing(&self, path: &Path) -> Error {
        self.check_catalog().err().unwrap_or_else(|| Error::reading(path, io::ErrorKind::NotFound.into()))
    }

    pub fn open_if_there(&self, path: PathBuf, mode: Mode) -> Result<Option<File>> {
        Ok(if_there(&path, self.disk.open(&path, mode))?.map(|raw| File { raw: raw.into(), path, mode }))
    }

    /// What the file system says of a file, if it exists.
    pub fn status(&self, path: &Path) -> Result<Option<Status>> {
        if_there(path, self.disk.status(path))
    }

    /// The stamp of a file, if it exists.
    pub fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        if_there(path, self.disk.stamp(path))
    }

    /// The length of a file, if it exists.
    pub fn len(&self, path: PathBuf) -> Result<Option<u64>> {
        Ok(self.status(&path)?.map(|status| status.len))
    }

    pub fn create(&self, name: FileName) -> Result<File> {
        // Archives and version control leave empty folders out. One that is there may not be durable yet either,
        // since whoever made it again may have died before this sync.
        if !self.has_folders.load(SeqCst) {
            self.check_anchors()?;
            for folder in [DATA, LOG].map(|folder| self.root.join(folder.name)) {
                match self.disk.create_dir(&folder) {
                    Ok(()) => self.disk.copy_access(&self.root.join(CATALOG), &folder),
                    Err(error) => {
                        ignore_existing(error).map_err(|error| Error::io(&folder, "create", error))?
                    }
                }
            }
            self.sync(&self.root)?;
            self.has_folders.store(true, SeqCst);
        }
        self.create_file(self.path(name))
    }

    /// Opens a file for writing, and makes it if it is missing. A new one gets the catalog's owner and mode, so that
    /// a write by root or under a strict umask shuts nobody out.
    pub fn create_file(&self, path: PathBuf) -> Result<File> {
        self.check_anchors()?;
        let is_new = self.status(&path)?.is_none();
        let file = self.open(path, Mode::Create)?;
        if is_new {
            self.disk.copy_access(&self.root.join(CATALOG), file.path());
        }
        Ok(file)
    }

    /// The space that removing a payload file would free. One with another name, as in an export, frees none.
    pub fn freeable(&self, name: FileName) -> Result<u64> {
        Ok(self.status(&self.path(name))?.filter(|status| status.links <= 1).map_or(0, |status| status.len))
    }

    /// Removes a payload file that no version needs, and returns the space that this freed. `None` if it was gone, or
    /// if the system refuses while another process has it mapped.
    pub fn discard(&self, name: FileName) -> Result<Option<u64>> {
        let path = self.path(name);
        let bytes = self.freeable(name)?;
        // Without the right to write it, it is only removed.
        let file = self.disk.open(&path, Mode::Write).ok();
        self.check_anchors()?;
        match self.remove(&path) {
            Ok(true) => {}
            Err(error) if error.io_kind() != Some(io::ErrorKind::ResourceBusy) => return Err(error),
            _ => return Ok(None),
        }
        // An idle process that has it open or mapped would keep its space. No pinned version has it, so none reads it.
        if let Some(file) = file.filter(|file| file.status().is_ok_and(|status| status.links == 0)) {
            let _ = file.set_len(0);
        }
        Ok(Some(bytes))
    }

    /// Makes a directory and those above it.
    pub fn create_dirs(&self, path: &Path) -> Result<()> {
        match (self.disk.create_dir(path).or_else(ignore_existing), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                self.create_dirs(parent)?;
                self.disk.create_dir(path).or_else(ignore_existing)
            }
            (result, _) => result,
        }
        .map_err(|error| Error::io(path, "create", error))
    }

    #[track_caller]
    pub fn sync(&self, dir: &Path) -> Result<()> {
        note_sync_site();
        self.disk.sync_dir(dir).map_err(|error| Error::io(dir, "sync", error))
    }

    #[track_caller]
    pub fn sync_folder(&self, folder: Folder) -> Result<()> {
        self.sync(&self.root.join(folder.name))
    }

    /// Makes the store's own name durable, and the names above it, any of which a dead creator may have made.
    #[track_caller]
    pub fn sync_ancestors(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        for above in self.root.ancestors().skip(1) {
            if let Err(error) = self.sync(above) {
                // No creator made a directory that it may not read, or one on a file system without syncs.
                let is_foreign = matches!(
                    error.io_kind(),
                    Some(PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
                );
                return if is_foreign { Ok(()) } else { Err(error) };
            }
        }
        Ok(())
    }

    /// The names in a directory. A missing one has none.
    pub fn names(&self, dir: &Path) -> Result<Vec<String>> {
        match self.disk.list(dir) {
            Ok(names) => Ok(names.iter().map(|name| name.to_string_lossy().into_owned()).collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(Error::io(dir, "list", error)),
        }
    }

    /// The files of the store's own making in both folders.
    pub fn payload_files(&self) -> Result<Vec<FileName>> {
        let mut files = Vec::new();
        for folder in [DATA, LOG] {
            let names = self.names(&self.root.join(folder.name))?;
            let keys = names.iter().filter_map(|name| FileKey::parse(name.strip_suffix(folder.extension)?));
            files.extend(keys.map(|key| (folder, key)));
        }
        files.sort();
        Ok(files)
    }

    /// Says whether there was a file to remove.
    pub fn remove(&self, path: &Path) -> Result<bool> {
        match self.disk.remove(path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(Error::io(path, "remove", error)),
        }
    }
}

/// Microseconds since 1970.
pub(crate) fn micros(time: SystemTime) -> i64 {
    let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -micros(before.duration()), micros)
}

fn if_there<T>(path: &Path, found: io::Result<T>) -> Result<Option<T>> {
    match found {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(Error::io(path, "open", error)),
    }
}

fn ignore_existing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
}
