//! Parquet and Arrow IPC, whose columns come typed.

use std::io::{BufReader, Read, Seek};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::file::InputFile;
use super::pandas::{Frame, Target};
use super::{Emit, Piece, parquet};
use crate::error::{Error, Result};
use crate::options::Format;
use crate::progress::Meter;
use crate::settings::Settings;

pub(super) const MOST_BATCH_ROWS: usize = 8192;

pub(super) struct Columnar {
    pub format: Format,
    stored: SchemaRef,
    /// If pandas wrote the file.
    frame: Option<Frame>,
}

impl Columnar {
    /// `known` holds the columns of the table, if it exists.
    pub fn detect(
        file: &InputFile,
        format: Format,
        known: &[String],
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let meter = Meter::default();
        let (stored, rows) = match format {
            Format::Parquet => parquet::describe(file).map(|(schema, rows)| (schema, Some(rows)))?,
            _ => (open_arrow(file, &meter)?.schema(), None),
        };
        let count_rows = || match rows {
            Some(rows) => Ok(rows),
            None => open_arrow(file, &meter)?
                .map(|batch| Ok(batch.map_err(|error| Error::damaged(&file.name, error))?.num_rows() as u64))
                .sum(),
        };
        let target = Target { columns: known, options: &settings.options };
        let frame = Frame::of(&file.name, &stored, &count_rows, target, warnings)?;
        Ok(Self { format, stored, frame })
    }

    /// That of the batches which it emits.
    pub fn schema(&self) -> &SchemaRef {
        self.frame.as_ref().map_or(&self.stored, |frame| &frame.schema)
    }

    pub fn read(&self, file: &InputFile, settings: &Settings, meter: &Meter, emit: Emit<'_>) -> Result<()> {
        let batches: Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>>> = match self.format {
            Format::Parquet => Box::new(parquet::batches(file, &self.stored, settings, meter)?),
            _ => Box::new(open_arrow(file, meter)?),
        };
        let damaged = |error| Error::damaged(&file.name, error);
        let mut first_row = 1;
        for batch in batches {
            let whole = batch.map_err(damaged)?;
            for offset in (0..whole.num_rows()).step_by(MOST_BATCH_ROWS) {
                let mut batch = whole.slice(offset, (whole.num_rows() - offset).min(MOST_BATCH_ROWS));
                if let Some(frame) = &self.frame {
                    batch = frame.rebuild(&batch, first_row - 1).map_err(damaged)?;
                }
                let rows = batch.num_rows() as u64;
                emit(Box::new(move || Ok(Piece::Batch { batch, first_row })))?;
                first_row += rows;
            }
        }
        Ok(())
    }
}

fn open_arrow<'a>(file: &InputFile, meter: &'a Meter) -> Result<Box<dyn RecordBatchReader + 'a>> {
    let mut source = BufReader::new(meter.watch(file.open()?));
    let mut magic = [0; 6];
    source
        .read_exact(&mut magic)
        .and_then(|()| source.rewind())
        .map_err(|error| Error::io(&file.name, error))?;
    let damaged = |error| Error::damaged(&file.name, error);
    Ok(if &magic == b"ARROW1" {
        Box::new(FileReader::try_new(source, None).map_err(damaged)?)
    } else {
        Box::new(StreamReader::try_new(source, None).map_err(damaged)?)
    })
}
