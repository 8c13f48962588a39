//! From sources to rows: detects each file's format, and cuts it into pieces that parse in parallel.

mod columnar;
mod csv;
mod encoding;
mod file;
mod footer;
mod foreign;
mod gather;
mod json;
mod layout;
mod package;
mod pandas;
mod parquet;
mod partitions;
mod remark;
mod row;
mod sheet;
mod split;
mod text;
mod title;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use self::columnar::Columnar;
use self::csv::Dialect;
use self::file::{InputFile, Packing};
use self::gather::Gatherer;
pub(crate) use self::layout::Layout;
pub(crate) use self::partitions::{Need, PathColumn};
pub(crate) use self::remark::Remark;
use self::sheet::Sheet;
use self::text::Text;
use crate::block::Block;
use crate::error::{Error, Result, printable};
use crate::options::{Format, Source};
use crate::progress::Meter;
use crate::settings::Settings;

/// Some rows of a file.
pub(crate) enum Piece {
    Cells(Block),
    Batch { batch: RecordBatch, first_row: u64 },
}

/// Takes the work of parsing the next piece, to do it on another thread.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Box<dyn FnOnce() -> Result<Piece> + Send>) -> Result<()>;

enum Content {
    Csv(Arc<Dialect>),
    Json,
    Sheet(Box<Sheet>),
    Columnar(Columnar),
}

/// What reading a whole file showed.
pub(crate) struct Detected {
    pub description: String,
    /// What was assumed in decoding its text.
    pub warning: Option<String>,
}

/// A file whose format is known.
pub(crate) struct Input {
    pub name: Arc<str>,
    file: InputFile,
    content: Content,
}

/// `known` holds the columns of the table, if it exists.
pub(crate) fn open(
    sources: &[Source],
    table: &str,
    known: &[String],
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Vec<Input>> {
    if sources.is_empty() {
        return Err(Error::usage("there is nothing to import. Name at least one file"));
    }
    let mut gatherer = Gatherer { table, options: &settings.options, files: Vec::new(), warnings };
    sources.iter().try_for_each(|source| gatherer.source(source))?;
    let mut inputs = Vec::new();
    for file in gatherer.files {
        let content = guarded(&file.name, || detect(&file, known, settings, warnings))?;
        let input = Input { name: file.name.as_str().into(), file, content };
        if let Some(doubt) = input.layout().and_then(|layout| layout.doubt.as_ref()) {
            return Err(Error::input(format!("{}: {doubt}", input.name)));
        }
        let assumed = input.layout().into_iter().flat_map(|layout| &layout.warnings);
        warnings.extend(assumed.map(|warning| format!("{}: {warning}", input.name)));
        let options = &settings.options;
        if input.layout().is_none()
            && (!options.drop_line.is_empty() || options.skip_rows.is_some_and(|rows| rows > 0))
        {
            let name = &input.name;
            warnings
                .push(format!("{name} is imported whole: --skip-rows and --drop-line are for CSV and xlsx"));
        }
        inputs.push(input);
    }
    Ok(inputs)
}

/// Third-party decoders can panic on a damaged file, which is bad input like any other.
fn guarded<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::damaged(name, "it cannot be decoded")))
}

fn detect(
    file: &InputFile,
    known: &[String],
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Content> {
    let (name, meter, given) = (&file.name, Meter::default(), settings.options.format);
    let binary = |format: &Format| matches!(format, Format::Parquet | Format::Arrow | Format::Xlsx);
    if let Some(given) = given
        && file.binary != Some(given).filter(binary)
    {
        let found = file.binary.map_or("text".into(), |format| format.to_string());
        return Err(Error::input(format!("{name} holds {found}, not {given}. Leave out --format")));
    }
    let empty = || {
        let past = if settings.options.skip_rows.is_some() { " past --skip-rows" } else { "" };
        Error::input(format!("{name} is empty{past}: it has no header and no rows"))
    };
    match file.binary {
        Some(Format::Xlsx) => {
            return Ok(Content::Sheet(Sheet::detect(file, known, settings)?.ok_or_else(empty)?.into()));
        }
        Some(format) => {
            return Columnar::detect(file, format, known, settings, warnings).map(Content::Columnar);
        }
        None => {}
    }
    let named = file.extension().parse::<Format>().ok();
    if let Some(format) = named.filter(|named| binary(named) && given.is_none()) {
        let problem = "so it is damaged or misnamed. If it is text, pass --format";
        return Err(Error::input(format!(
            "{name} does not start as a file in {format} format does, {problem}"
        )));
    }
    let mut text = Text::open(file, settings, &meter)?;
    text.fill("quote")?;
    let head = text.window[..text.window.len().min(1024)].trim_ascii_start();
    if given.is_none() {
        let first_line = head.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        let controls =
            first_line.iter().filter(|&&byte| (1..9).contains(&byte) || (14..26).contains(&byte)).count();
        let starts =
            |tag: &&str| head.get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag.as_bytes()));
        let markup = ["<?xml", "<!doctype", "<html", "<table"].iter().any(starts);
        if markup
            || first_line.contains(&0)
            || (controls * 20 > first_line.len() && settings.delimiter.is_none())
        {
            let what = if markup { "HTML or XML" } else { "binary data of an unknown format" };
            return Err(Error::input(format!(
                "{name} holds {what}. Import CSV, JSON, Parquet, Arrow or xlsx"
            )));
        }
    }
    if given
        .map_or_else(|| named == Some(Format::Json) || json::resembles(head), |given| given == Format::Json)
    {
        return Ok(Content::Json);
    }
    Ok(Content::Csv(Dialect::detect(file, &mut text, known, settings)?.ok_or_else(empty)?.into()))
}

impl Input {
    pub fn size(&self) -> u64 {
        self.file.size
    }

    /// For the formats that have a header.
    pub fn layout(&self) -> Option<&Layout> {
        match &self.content {
            Content::Csv(dialect) => Some(&dialect.layout),
            Content::Sheet(sheet) => Some(&sheet.layout),
            _ => None,
        }
    }

    /// For the formats that have types.
    pub fn schema(&self) -> Option<&SchemaRef> {
        match &self.content {
            Content::Columnar(columnar) => Some(columnar.schema()),
            _ => None,
        }
    }

    /// From the outermost folder inwards.
    pub fn path_columns(&self) -> &[PathColumn] {
        &self.file.path_columns
    }

    /// What separates values, which hints at the decimal mark.
    pub fn delimiter(&self) -> Option<u8> {
        match &self.content {
            Content::Csv(dialect) => Some(dialect.delimiter),
            Content::Json => Some(b','),
            _ => None,
        }
    }

    /// Whether a row has shown that the file writes a quote as `\"`.
    pub fn has_backslashes(&self) -> bool {
        matches!(&self.content, Content::Csv(dialect) if dialect.has_backslashes())
    }

    /// What the origin of a row counts.
    pub fn unit(&self) -> &'static str {
        if self.delimiter().is_some() { "line" } else { "row" }
    }

    /// Names a place in the file for a message. Origin 0 is its path.
    pub fn place(&self, origin: u64) -> String {
        if origin == 0 { self.name.to_string() } else { format!("{}, {} {origin}", self.name, self.unit()) }
    }

    /// Emits every piece.
    pub fn read(&self, settings: &Settings, meter: &Meter, emit: Emit<'_>) -> Result<Detected> {
        let mut warning = None;
        let (file, name) = (&self.file, &self.name);
        let found = guarded(name, || match &self.content {
            Content::Csv(dialect) => {
                let mut text = Text::open(file, settings, meter)?;
                dialect.read(name, &mut text, emit)?;
                warning = text.warning.take();
                let (encoding, delimiter) = (text.encoding().name(), char::from(dialect.delimiter));
                let quotes = if dialect.has_backslashes() { "backslash escapes, " } else { "" };
                Ok(format!("CSV, {encoding}, delimiter {delimiter:?}, {quotes}{}", dialect.layout.describe()))
            }
            Content::Json => {
                let mut text = Text::open(file, settings, meter)?;
                json::read(name, &mut text, emit)?;
                warning = text.warning.take();
                Ok(format!("JSON, {}", text.encoding().name()))
            }
            Content::Sheet(sheet) => {
                sheet.read(file, settings, meter, emit)?;
                Ok(format!("xlsx, sheet \"{}\", {}", sheet.name, sheet.layout.describe()))
            }
            Content::Columnar(columnar) => {
                columnar.read(file, settings, meter, emit).map(|()| columnar.format.to_string())
            }
        })?;
        let packing = match file.packing {
            None => "",
            Some(Packing::Gzip) => "gzip, ",
            Some(Packing::Zstd) => "zstd, ",
        };
        Ok(Detected { description: printable(&format!("{name}: {packing}{found}")), warning })
    }
}
