//! Turns sources into files that can be read more than once: pipes are spooled and archives unpacked.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use crate::error::{Error, Result, listed};
use crate::options::{Format, Options, Source};
use crate::progress::Meter;

/// Archives inside archives end here, so that one that holds itself does too.
const DEEPEST: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Gzip,
    Zstd,
}

enum Place {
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
    place: Place,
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

    fn new(name: String, size: u64, place: Place) -> Self {
        Self { name, size, packing: None, binary: None, place }
    }

    fn spool(name: String, mut from: impl Read, options: &Options) -> Result<Self> {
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

    fn magic(&self) -> Result<Magic> {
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
                Magic::Foreign("an .xls workbook, or one with a password. Save it as plain xlsx or as CSV")
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xFD, b'7', b'z', ..] | [b'7', b'z', 0xBC, ..] => {
                Magic::Foreign("compressed with bzip2, xz or 7z. Unpack it first, or use gzip, zstd or zip")
            }
            [b'%', b'P', b'D', b'F', b'-', ..] => Magic::Foreign("a PDF document. Export the data as CSV"),
            _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
                Magic::Foreign("a tar archive. Unpack it first")
            }
            _ => Magic::Text,
        })
    }
}

enum Magic {
    Text,
    Binary(Format),
    Packed(Packing),
    Zip,
    /// What the file is, and the way out.
    Foreign(&'static str),
}

fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    Path::new(name).extension().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default()
}

/// Collects the files of some sources.
pub(crate) struct Gatherer<'a> {
    pub options: &'a Options,
    pub files: Vec<InputFile>,
    pub warnings: &'a mut Vec<String>,
}

impl Gatherer<'_> {
    pub fn source(&mut self, source: &Source) -> Result<()> {
        let file = match source {
            Source::Stdin => InputFile::spool("standard input".into(), io::stdin().lock(), self.options)?,
            Source::Path(path) => {
                let name = path.display().to_string();
                let file = File::open(path).map_err(|error| Error::io(&name, error))?;
                let metadata = file.metadata().map_err(|error| Error::io(&name, error))?;
                if metadata.is_dir() {
                    return Err(Error::input(format!("{name} is a folder. Name the files in it")));
                } else if metadata.is_file() && metadata.len() > 0 {
                    InputFile::new(name, metadata.len(), Place::Path(path.clone()))
                } else {
                    InputFile::spool(name, file, self.options)?
                }
            }
        };
        self.unpack(file, 0)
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
            Magic::Foreign(what) => return Err(Error::input(format!("{} is {what}", file.name))),
            // Only text can be read straight from a decompressor: the rest need to seek.
            _ if file.packing.is_some() => {
                let inner =
                    InputFile::spool(file.name.clone(), file.stream(&Meter::default())?, self.options)?;
                self.unpack(inner, depth + 1)?;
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
            zip::result::ZipError::UnsupportedArchive(_)
            | zip::result::ZipError::CompressionMethodNotSupported(_) => {
                Error::input(format!("{} cannot be read ({error}). Unpack it first", file.name))
            }
            _ => Error::damaged(&file.name, error),
        };
        let mut archive = ZipArchive::new(BufReader::new(file.open()?)).map_err(unreadable)?;
        let names = archive.file_names().map(|name| name.map(String::from));
        let names: Vec<String> = names.collect::<Result<_, _>>().map_err(unreadable)?;
        let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        if has("xl/workbook.xml") {
            self.files.push(InputFile { binary: Some(Format::Xlsx), ..file });
            return Ok(());
        } else if has("mimetype") || has("[Content_Types].xml") {
            let problem = "is an office document, but no xlsx workbook. Save it as xlsx or as CSV";
            return Err(Error::input(format!("{} {problem}", file.name)));
        }
        let hidden = |part: &str| part == "__MACOSX" || (part.starts_with('.') && part.len() > 2);
        let mut members: Vec<(usize, &String)> = names
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.ends_with('/') && !name.split('/').any(hidden))
            .collect();
        let is_data = |name: &str| extension(name).parse::<Format>().is_ok();
        if members.iter().any(|(_, name)| is_data(name)) {
            let others: Vec<_> =
                members.extract_if(.., |(_, name)| !is_data(name)).map(|(_, name)| name).collect();
            if !others.is_empty() {
                self.warnings.push(format!("{}: left out {}, not named as data", file.name, listed(others)));
            }
        }
        if members.is_empty() {
            return Err(Error::input(format!("{} is an archive with no files in it", file.name)));
        }
        for (index, name) in members {
            let member = archive.by_index(index).map_err(unreadable)?;
            let member = InputFile::spool(format!("{}/{name}", file.name), member, self.options)?;
            self.unpack(member, depth + 1)?;
        }
        Ok(())
    }
}
