//! A file that can be read more than once, and what its first bytes show it to be.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::foreign::Foreign;
use super::partitions::PathColumn;
use crate::error::{Error, Result};
use crate::options::{Format, Options};
use crate::progress::Meter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Gzip,
    Zstd,
}

pub(super) enum Place {
    /// Opened anew for each pass, so that thousands of files need no more descriptors than one.
    Path(PathBuf),
    Spool(File),
}

pub(crate) struct InputFile {
    pub name: String,
    /// Taken once, so that every pass reads the same bytes of a log that still grows.
    pub size: u64,
    pub packing: Option<Packing>,
    /// The format, if the content shows it to be a binary one.
    pub binary: Option<Format>,
    /// What the `key=value` folders above it say of all its rows.
    pub path_columns: Vec<PathColumn>,
    pub(super) place: Place,
}

impl InputFile {
    pub fn open(&self) -> Result<File> {
        match &self.place {
            Place::Path(path) => File::open(path),
            Place::Spool(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
        }
        .map_err(|error| Error::io(&self.name, error))
    }

    /// The content, decompressed.
    pub fn stream<'a>(&self, meter: &'a Meter) -> Result<Box<dyn Read + 'a>> {
        let raw = meter.watch(self.open()?.take(self.size));
        Ok(match self.packing {
            None => Box::new(raw),
            Some(Packing::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(raw)),
            Some(Packing::Zstd) => {
                Box::new(zstd::Decoder::new(raw).map_err(|error| Error::io(&self.name, error))?)
            }
        })
    }

    /// In lower case, and past that of the compression.
    pub fn extension(&self) -> String {
        extension(&self.name)
    }

    pub(super) fn new(name: String, size: u64, place: Place) -> Self {
        Self { name, size, packing: None, binary: None, path_columns: Vec::new(), place }
    }

    pub(super) fn spool(name: String, mut from: impl Read, options: &Options) -> Result<Self> {
        let mut file = tempfile::tempfile().map_err(Error::temporary)?;
        let (mut buffer, mut size) = (vec![0; 256 << 10], 0);
        loop {
            options.check_cancel()?;
            match from.read(&mut buffer) {
                Ok(0) => return Ok(Self::new(name, size, Place::Spool(file))),
                Ok(bytes) => {
                    file.write_all(&buffer[..bytes]).map_err(Error::temporary)?;
                    size += bytes as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::io(&name, error)),
            }
        }
    }

    pub(super) fn magic(&self) -> Result<Magic> {
        let mut head = Vec::new();
        let read = self.stream(&Meter::default())?.take(512).read_to_end(&mut head);
        read.map_err(|error| Error::io(&self.name, error))?;
        Ok(match head.as_slice() {
            [0x1F, 0x8B, ..] => Magic::Packed(Packing::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
                Magic::Packed(Packing::Zstd)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Magic::Zip,
            // A header may start with PAR1 too, but no control character follows that.
            [b'P', b'A', b'R', b'1', rest @ ..] if rest.iter().any(|&byte| byte < 9 || byte == 0x15) => {
                Magic::Binary(Format::Parquet)
            }
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => {
                Magic::Binary(Format::Arrow)
            }
            [0xD0, 0xCF, 0x11, 0xE0, ..] => {
                Magic::Unreadable("an .xls workbook, or one with a password. Save it as plain xlsx or as CSV")
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xFD, b'7', b'z', ..] | [b'7', b'z', 0xBC, ..] => {
                Magic::Unreadable(
                    "compressed with bzip2, xz or 7z. Unpack it first, or use gzip, zstd or zip",
                )
            }
            [b'%', b'P', b'D', b'F', b'-', ..] => Magic::Unreadable("a PDF document. Export the data as CSV"),
            _ if head.starts_with(b"SQLite format 3\0") => Magic::Database(Foreign::Sqlite),
            _ if head.get(8..12) == Some(b"DUCK") && head.get(12..20).is_some_and(|it| it.contains(&0)) => {
                Magic::Database(Foreign::DuckDb)
            }
            _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
                Magic::Unreadable("a tar archive. Unpack it first")
            }
            _ => Magic::Text,
        })
    }
}

pub(super) enum Magic {
    Text,
    Binary(Format),
    Packed(Packing),
    Zip,
    /// What the file is, and the way out.
    Unreadable(&'static str),
    Database(Foreign),
}

pub(super) fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    Path::new(name).extension().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default()
}
