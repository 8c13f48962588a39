//! The export's directory: its files, their URIs, and their removal if the export fails.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bergy::{Error, ErrorKind, Result};

const SUBFOLDERS: [&str; 2] = ["data", "metadata"];

/// Removes all that it made when it is dropped unfinished.
pub struct Folder {
    root: PathBuf,
    /// The URI under which readers will find `root`.
    location: String,
    /// Parents before their children.
    made: Vec<PathBuf>,
}

/// A file being written.
pub struct NewFile {
    pub file: File,
    pub path: PathBuf,
    uri: String,
}

/// A whole file, as metadata refers to it.
pub struct Stored {
    pub uri: String,
    pub bytes: u64,
}

impl Folder {
    pub fn create(dir: &Path, location: Option<&str>, store: &Path) -> Result<Self> {
        let location = location.map(check_location).transpose()?;
        let dir = std::path::absolute(dir).map_err(failed(dir))?;
        let mut folder = Self { root: PathBuf::new(), location: String::new(), made: Vec::new() };
        let missing: Vec<_> = dir.ancestors().take_while(|path| !path.exists()).collect();
        // A path that goes back through `..` comes to exist along with an earlier one.
        missing
            .into_iter()
            .rev()
            .filter(|path| !path.exists())
            .try_for_each(|path| folder.make_directory(path.to_owned()))?;
        folder.root = real_path(&dir)?;
        if folder.root.starts_with(real_path(store)?) {
            let message =
                format!("cannot export into {dir:?}: it is inside the store. Name a directory elsewhere");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if !dir.is_dir() || fs::read_dir(&dir).map_err(failed(&dir))?.next().is_some() {
            let message = format!("cannot export into {dir:?}: it is in use. Name a new or empty directory");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        folder.location = location.map_or_else(|| local_uri(&dir), Ok)?;
        SUBFOLDERS.iter().try_for_each(|name| folder.make_directory(folder.root.join(name)))?;
        Ok(folder)
    }

    fn make_directory(&mut self, path: PathBuf) -> Result<()> {
        fs::create_dir(&path).map_err(failed(&path))?;
        self.made.push(path);
        Ok(())
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn new_file(&mut self, name: &str) -> Result<NewFile> {
        let path = self.path(name);
        let file = File::create_new(&path).map_err(failed(&path))?;
        self.made.push(path.clone());
        Ok(NewFile { file, path, uri: format!("{}/{name}", self.location) })
    }

    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<Stored> {
        let mut new = self.new_file(name)?;
        new.file.write_all(bytes).map_err(failed(&new.path))?;
        new.finish()
    }

    pub fn copy(&mut self, name: &str, from: &Path) -> Result<Stored> {
        let mut new = self.new_file(name)?;
        io::copy(&mut File::open(from).map_err(failed(from))?, &mut new.file).map_err(failed(&new.path))?;
        new.finish()
    }

    /// Makes the names of the files durable, and keeps them.
    pub fn finish(mut self) -> Result<()> {
        // Windows can neither open nor sync a directory.
        if cfg!(unix) {
            let mut parents: Vec<_> = self.made.iter().filter_map(|path| path.parent()).collect();
            parents.dedup();
            for parent in parents {
                File::open(parent).and_then(|parent| parent.sync_all()).map_err(failed(parent))?;
            }
        }
        self.made.clear();
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for path in self.made.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

impl NewFile {
    pub fn finish(self) -> Result<Stored> {
        let bytes =
            self.file.sync_all().and_then(|()| self.file.metadata()).map_err(failed(&self.path))?.len();
        Ok(Stored { uri: self.uri, bytes })
    }
}

fn check_location(location: &str) -> Result<String> {
    let trimmed = location.trim_end_matches('/');
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let is_uri = trimmed.split_once(":/").is_some_and(|(scheme, _)| is_scheme(scheme));
    if (is_uri || trimmed.starts_with('/')) && !trimmed.contains(char::is_control) {
        return Ok(trimmed.to_owned());
    }
    let message = format!("the location {location:?} is not absolute: write a URI such as s3://bucket/table");
    Err(Error::new(ErrorKind::InvalidInput, message))
}

/// Without links or `..`, which some readers resolve and some do not.
fn real_path(path: &Path) -> Result<PathBuf> {
    // On Windows the canonical form is a `\\?\` path, which no reader takes.
    if cfg!(windows) { std::path::absolute(path) } else { fs::canonicalize(path) }.map_err(failed(path))
}

/// How Iceberg's readers name a file of this machine.
pub fn local_uri(path: &Path) -> Result<String> {
    let path = real_path(path)?;
    let Some(text) = path.to_str() else {
        let message =
            format!("Iceberg cannot name {path:?}, which is not Unicode: export a copy to another place");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    };
    let text = text.replace(std::path::MAIN_SEPARATOR, "/");
    // Readers decode no percent signs, yet some cut a URI at these two. All take a bare path.
    if text.contains(['#', '?']) {
        return Ok(text);
    }
    Ok(format!("file:///{}", text.trim_start_matches('/')))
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
