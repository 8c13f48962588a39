//! The export's directory: its lock, and files that are removed again unless they are published.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bergy::{Error, ErrorKind, Result};
use tempfile::TempPath;

use crate::Options;
use crate::location::real_path;
use crate::names::{self, DATA, LOCK, METADATA, VERSION_HINT};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Removes all that it made and did not publish when it is dropped.
pub struct Folder {
    root: PathBuf,
    /// Parents before their children.
    made: Vec<PathBuf>,
    /// Keeps other exports out. It is released after the removal.
    lock: Option<File>,
}

impl Folder {
    /// Makes and locks `dir`. It must be empty, unless this is an update and an export was begun there.
    pub fn open(dir: &Path, store: &Path, options: &Options) -> Result<Self> {
        let dir = std::path::absolute(dir).map_err(failed(dir))?;
        let mut folder = Self { root: PathBuf::new(), made: Vec::new(), lock: None };
        let missing: Vec<_> = dir.ancestors().take_while(|path| !path.exists()).collect();
        missing.into_iter().rev().try_for_each(|path| folder.make_directory(path.to_owned()))?;
        folder.root = real_path(&dir)?;
        if folder.root.starts_with(real_path(store)?) {
            let message =
                format!("cannot export into {dir:?}: it is inside the store. Name a directory elsewhere");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        folder.check_contents(options)?;
        folder.make_directory(folder.path(DATA))?;
        folder.make_directory(folder.path(METADATA))?;
        folder.lock(options)?;
        Ok(folder)
    }

    fn check_contents(&self, options: &Options) -> Result<()> {
        if !self.root.is_dir() {
            return Err(self.in_use(false));
        }
        let top = list(&self.root)?;
        if top.is_empty() {
            return Ok(());
        }
        let files = self.files()?;
        let is_table = files.iter().any(|name| names::is_metadata(name));
        let is_unfinished = top.iter().all(|name| name == DATA || name == METADATA)
            && files.iter().all(|name| name == LOCK || names::written_by(name).is_some());
        let may_update = is_table || is_unfinished;
        if options.update && may_update { Ok(()) } else { Err(self.in_use(may_update)) }
    }

    pub fn in_use(&self, may_update: bool) -> Error {
        let other_way = if may_update { ", or update the export that is there" } else { "" };
        let dir = &self.root;
        let message =
            format!("cannot export into {dir:?}: it is in use. Name a new or empty directory{other_way}");
        Error::new(ErrorKind::InvalidInput, message)
    }

    fn make_directory(&mut self, path: PathBuf) -> Result<()> {
        match fs::create_dir(&path) {
            Ok(()) => self.made.push(path),
            Err(_) if path.is_dir() => {}
            Err(error) => return Err(failed(&path)(error)),
        }
        Ok(())
    }

    fn lock(&mut self, options: &Options) -> Result<()> {
        let path = self.path(LOCK);
        let is_new = !path.exists();
        let opened = File::options().write(true).create(true).truncate(false).open(&path);
        let file = opened.map_err(failed(&path))?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(failed(&path)(error)),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_TIMEOUT => {
                    let message = format!("another export is writing to {:?}. Try again later", self.root);
                    return Err(Error::new(ErrorKind::Busy, message));
                }
                Err(TryLockError::WouldBlock) => options.report(0, 1)?,
            }
            std::thread::sleep(LOCK_POLL);
        }
        self.lock = Some(file);
        self.made.extend(is_new.then_some(path));
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The names of all that is in the two subfolders.
    pub fn files(&self) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for subfolder in [METADATA, DATA].into_iter().filter(|name| self.path(name).is_dir()) {
            files.extend(list(&self.path(subfolder))?.iter().map(|name| format!("{subfolder}/{name}")));
        }
        Ok(files)
    }

    pub fn create(&mut self, name: &str) -> Result<File> {
        let path = self.path(name);
        let file = File::create_new(&path).map_err(failed(&path))?;
        self.made.push(path);
        Ok(file)
    }

    /// Writes and syncs a new file.
    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes).and_then(|()| file.sync_all()).map_err(failed(&self.path(name)))
    }

    pub fn copy(&mut self, name: &str, from: &Path) -> Result<()> {
        let mut source = File::open(from).map_err(failed(from))?;
        let mut file = self.create(name)?;
        io::copy(&mut source, &mut file).and_then(|_| file.sync_all()).map_err(failed(&self.path(name)))
    }

    /// Gives a synced file a second name, so that removing either leaves the other. Where links fail, as
    /// between file systems, it copies.
    pub fn link(&mut self, name: &str, from: &Path) -> Result<()> {
        let path = self.path(name);
        if fs::hard_link(from, &path).is_err() {
            return self.copy(name, from);
        }
        self.made.push(path);
        Ok(())
    }

    /// Makes all new files durable, and then adds the metadata file that names them, whole or not at all.
    pub fn publish(&mut self, sequence: i64, metadata: &[u8]) -> Result<()> {
        let unnamed = self.write_temporary(sequence, "metadata", metadata)?;
        let hint = self.write_temporary(sequence, "hint", sequence.to_string().as_bytes())?;
        // An export that was killed may have made the directories, and not synced them.
        let mut directories = vec![self.path(DATA), self.path(METADATA), self.root.clone()];
        let made_above = self.made.iter().filter(|path| self.root.starts_with(path));
        directories.extend(made_above.filter_map(|path| path.parent().map(Path::to_owned)));
        directories.iter().try_for_each(|directory| sync_directory(directory))?;

        // Another engine would commit under the same name, and must not be overwritten.
        let path = self.path(&names::metadata(sequence));
        unnamed.persist_noclobber(&path).map_err(|refusal| failed(&path)(refusal.error))?;
        self.made.clear();
        self.replace_hint(hint)
    }

    /// Finishes a [`publish`](Self::publish) that was cut off before the hint.
    pub fn repair_hint(&mut self, sequence: i64) -> Result<()> {
        let text = sequence.to_string();
        if fs::read_to_string(self.path(VERSION_HINT)).is_ok_and(|hint| hint == text) {
            return Ok(());
        }
        let hint = self.write_temporary(sequence, "hint", text.as_bytes())?;
        self.replace_hint(hint)
    }

    fn write_temporary(&mut self, sequence: i64, purpose: &str, bytes: &[u8]) -> Result<TempPath> {
        let name = format!("{METADATA}/bergy-{sequence}-{purpose}.tmp");
        self.write(&name, bytes)?;
        let path = self.path(&name);
        TempPath::try_from_path(&path).map_err(failed(&path))
    }

    /// The first sync keeps a power cut from leaving a hint without its metadata file.
    fn replace_hint(&self, hint: TempPath) -> Result<()> {
        let path = self.path(VERSION_HINT);
        sync_directory(&self.path(METADATA))?;
        hint.persist(&path).map_err(|refusal| failed(&path)(refusal.error))?;
        sync_directory(&self.path(METADATA))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Other exports may be waiting on the lock file of a published table.
        let is_published = self.path(VERSION_HINT).exists();
        for path in self.made.iter().rev().filter(|path| !(is_published && path.ends_with(LOCK))) {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

fn list(directory: &Path) -> Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    fs::read_dir(directory).and_then(|entries| entries.map(name).collect()).map_err(failed(directory))
}

fn sync_directory(path: &Path) -> Result<()> {
    // Windows can neither open nor sync a directory.
    if cfg!(unix) {
        File::open(path).and_then(|directory| directory.sync_all()).map_err(failed(path))?;
    }
    Ok(())
}

/// Names the file in an I/O error.
pub fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let kind = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format!("the export failed at {path:?}: {error}"))
    }
}
