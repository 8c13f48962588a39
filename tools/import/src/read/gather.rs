//! Turns sources into files: folders are listed, pipes spooled and archives unpacked.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use zip::ZipArchive;
use zip::result::ZipError;

use super::file::{InputFile, Magic, Place, extension};
use super::foreign::{self, Foreign};
use super::package;
use super::partitions::{Need, PathColumn, path_columns};
use crate::error::{Error, Result, listed};
use crate::options::{Format, Options, Source};
use crate::progress::Meter;

/// Archives inside archives end here, so that one that holds itself does too.
const DEEPEST: usize = 4;

/// Collects the files of some sources.
pub(crate) struct Gatherer<'a> {
    /// The table that they are for.
    pub table: &'a str,
    pub options: &'a Options,
    pub files: Vec<InputFile>,
    pub warnings: &'a mut Vec<String>,
}

/// What a folder holds, as paths within it.
#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    /// What is passed over although it may hold rows.
    left_out: Vec<PathBuf>,
    /// The folders being listed, with links resolved, so that a link to one of them is not followed.
    open_folders: Vec<PathBuf>,
}

impl Gatherer<'_> {
    pub fn source(&mut self, source: &Source) -> Result<()> {
        match source {
            Source::Stdin => {
                self.unpack(InputFile::spool("standard input".into(), io::stdin().lock(), self.options)?, 0)
            }
            Source::Path(path) if path.is_dir() => self.folder(path),
            Source::Path(path) => {
                self.refuse_part_of_a_table(path)?;
                self.file(path, path_columns(path.parent().unwrap_or(path), Need::Optional))
            }
        }
    }

    fn refuse_part_of_a_table(&self, path: &Path) -> Result<()> {
        match foreign::table_around(path) {
            Some((format, root)) => Err(format.refusal(path, &root, self.table, self.options)),
            None => Ok(()),
        }
    }

    fn file(&mut self, path: &Path, path_columns: Vec<PathColumn>) -> Result<()> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::io(&name, error))?;
        let metadata = file.metadata().map_err(|error| Error::io(&name, error))?;
        let file = if metadata.is_file() && metadata.len() > 0 {
            InputFile::new(name, metadata.len(), Place::Path(path.to_owned()))
        } else {
            InputFile::spool(name, file, self.options)?
        };
        self.unpack(InputFile { path_columns, ..file }, 0)
    }

    fn folder(&mut self, root: &Path) -> Result<()> {
        self.refuse_part_of_a_table(root)?;
        let name = root.display().to_string();
        let mut listing = Listing::default();
        self.list(root, Path::new(""), &mut listing)?;
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        if !listing.left_out.is_empty() {
            self.warnings.push(format!(
                "{name}: left out {}, for being empty or having a name that starts with _",
                listed(listing.left_out.iter().map(text))
            ));
        }
        self.keep_data_files(&name, &mut listing.files, text);
        if listing.files.is_empty() {
            return Err(Error::input(format!("{name} is a folder with no data files in it")));
        }
        listing.files.iter().try_for_each(|file| {
            let mut columns = path_columns(root, Need::Optional);
            columns.extend(path_columns(file.parent().unwrap_or(file), Need::Required));
            self.file(&root.join(file), columns)
        })
    }

    /// Adds what lies in `root/inner` to `listing`, in the order of the names.
    fn list(&self, root: &Path, inner: &Path, listing: &mut Listing) -> Result<()> {
        self.options.check_cancel()?;
        let folder = if inner.as_os_str().is_empty() { root.to_owned() } else { root.join(inner) };
        let failed = |error| Error::io(&folder.to_string_lossy(), error);
        match Foreign::of_folder(&folder) {
            // The store may well lie beside the files that go into it.
            Some(Foreign::Bergy) if folder != root => return Ok(()),
            Some(format) => return Err(format.refusal(&folder, &folder, self.table, self.options)),
            None => {}
        }
        let resolved = folder.canonicalize().map_err(failed)?;
        if listing.open_folders.contains(&resolved) {
            return Ok(());
        }
        listing.open_folders.push(resolved);
        let entries = fs::read_dir(&folder).map_err(failed)?.map(|entry| Ok(entry?.file_name()));
        let mut names = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
        names.sort();
        for name in names {
            let path = inner.join(&name);
            let whole = root.join(&path);
            let name = name.to_string_lossy();
            if is_hidden(&name) {
                continue;
            }
            let metadata =
                fs::metadata(&whole).map_err(|error| Error::io(&whole.to_string_lossy(), error))?;
            // `_SUCCESS`, `_metadata` and `_temporary/`. A column's name may start that way too.
            let is_marker = name.starts_with('_') && !name.contains('=');
            if metadata.is_dir() && !is_marker {
                self.list(root, &path, listing)?;
            } else if metadata.is_file() && metadata.len() > 0 && !is_marker {
                listing.files.push(path);
            } else if metadata.is_dir() || is_named_as_data(&name) {
                listing.left_out.push(path);
            }
        }
        listing.open_folders.pop();
        Ok(())
    }

    /// Where some of the members of `container` are named as data, leaves out the others.
    fn keep_data_files<T>(&mut self, container: &str, members: &mut Vec<T>, name: impl Fn(&T) -> String) {
        if members.iter().any(|member| is_named_as_data(&name(member))) {
            let others: Vec<_> = members.extract_if(.., |member| !is_named_as_data(&name(member))).collect();
            if !others.is_empty() {
                let others = listed(others.iter().map(name));
                self.warnings.push(format!("{container}: left out {others}, not named as data"));
            }
        }
    }

    fn unpack(&mut self, mut file: InputFile, depth: usize) -> Result<()> {
        if depth > DEEPEST {
            return Err(Error::input(format!(
                "{} is packed too many times over. Unpack it first",
                file.name
            )));
        }
        match file.magic()? {
            Magic::Text => self.files.push(file),
            Magic::Unreadable(what) => return Err(Error::input(format!("{} is {what}", file.name))),
            Magic::Database(format) => {
                return Err(match &file.place {
                    Place::Path(path) if file.packing.is_none() => {
                        format.refusal(path, path, self.table, self.options)
                    }
                    _ => format.packed_refusal(&file.name),
                });
            }
            // Only text can be read straight from a decompressor: the rest need to seek.
            _ if file.packing.is_some() => {
                let inner =
                    InputFile::spool(file.name.clone(), file.stream(&Meter::default())?, self.options)?;
                self.unpack(InputFile { path_columns: file.path_columns, ..inner }, depth + 1)?;
            }
            Magic::Packed(packing) => {
                file.packing = Some(packing);
                self.unpack(file, depth)?;
            }
            Magic::Binary(format) => self.files.push(InputFile { binary: Some(format), ..file }),
            Magic::Zip => self.unzip(file, depth)?,
        }
        Ok(())
    }

    fn unzip(&mut self, file: InputFile, depth: usize) -> Result<()> {
        let unreadable = |error| match error {
            ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
                Error::input(format!("{} cannot be read ({error}). Unpack it first", file.name))
            }
            _ => Error::damaged(&file.name, error),
        };
        let mut archive = ZipArchive::new(BufReader::new(file.open()?)).map_err(unreadable)?;
        let names = archive.file_names().map(|name| name.map(|name| name.replace('\\', "/")));
        let names: Vec<String> = names.collect::<Result<_, _>>().map_err(unreadable)?;
        if package::is_office_document(&names) {
            self.files.push(package::workbook(file, archive, &names)?);
            return Ok(());
        }
        if let Some(format) = names.iter().find_map(|name| Foreign::of_member(name)) {
            return Err(format.packed_refusal(&file.name));
        }
        let is_listed = |name: &str| !name.ends_with('/') && !name.split('/').any(is_hidden);
        let mut members: Vec<_> = names.iter().enumerate().filter(|(_, name)| is_listed(name)).collect();
        self.keep_data_files(&file.name, &mut members, |(_, name)| name.to_string());
        if members.is_empty() {
            return Err(Error::input(format!("{} is an archive with no files in it", file.name)));
        }
        for (index, name) in members {
            let content = archive.by_index(index).map_err(unreadable)?;
            let mut member = InputFile::spool(format!("{}/{name}", file.name), content, self.options)?;
            member.path_columns.clone_from(&file.path_columns);
            member
                .path_columns
                .extend(Path::new(name).parent().into_iter().flat_map(|it| path_columns(it, Need::Optional)));
            self.unpack(member, depth + 1)?;
        }
        Ok(())
    }
}

/// What file managers, Hadoop and an open spreadsheet leave beside the data.
fn is_hidden(name: &str) -> bool {
    ["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&name)
        || (name.starts_with('.') && !matches!(name, "." | ".."))
        || name.starts_with("~$")
        || name.ends_with("_$folder$")
}

fn is_named_as_data(name: &str) -> bool {
    let extension = extension(name);
    extension.parse::<Format>().is_ok() || ["parq", "pq"].contains(&&*extension)
}
