//! The Parquet files that an export writes itself: position deletes, and rows that it cannot take as stored.

use std::collections::HashMap;
use std::sync::Arc;

use bergy::arrow_array::{Int64Array, RecordBatch, StringArray};
use bergy::arrow_schema::{self, DataType};
use bergy::layout::{ColumnStats, Piece};
use bergy::{Field, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::file::properties::EnabledStatistics;

use crate::data::Progress;
use crate::draft::Draft;
use crate::inventory::{Stored, WrittenFile};
use crate::metrics::Metrics;
use crate::parquet_file::ParquetFile;
use crate::schema::{Schema, is_float};

/// The field ids that Iceberg reserves for the two columns of a position delete file.
const FILE_PATH_ID: u32 = 2_147_483_546;
const POS_ID: u32 = 2_147_483_545;

const FILE_BYTES: usize = 256 << 20;
const DELETES_PER_BATCH: usize = 8192;

pub fn position_deletes(data_uri: &str, positions: &[u32], draft: &mut Draft) -> Result<Stored> {
    let field = |name: &str, ty, id: u32| {
        let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
        arrow_schema::Field::new(name, ty, false).with_metadata(metadata)
    };
    let fields =
        vec![field("file_path", DataType::Utf8, FILE_PATH_ID), field("pos", DataType::Int64, POS_ID)];
    let schema = Arc::new(arrow_schema::Schema::new(fields));
    let mut out = ParquetFile::new(draft, "-deletes.parquet", schema.clone(), EnabledStatistics::Page)?;
    for chunk in positions.chunks(DELETES_PER_BATCH) {
        let paths = StringArray::from_iter_values(std::iter::repeat_n(data_uri, chunk.len()));
        let positions = Int64Array::from_iter_values(chunk.iter().map(|&position| position.into()));
        out.write(&RecordBatch::try_new(schema.clone(), vec![Arc::new(paths), Arc::new(positions)])?)?;
    }
    out.finish(draft)
}

/// Equal bounds on the path tell a reader which one data file a delete file is for.
pub fn path_metrics(data_uri: &str) -> Metrics {
    let bound = Some(data_uri.as_bytes().to_vec());
    Metrics { field: FILE_PATH_ID, nulls: 0, nans: None, lower: bound.clone(), upper: bound }
}

pub fn live_rows<'a>(
    pieces: impl Iterator<Item = &'a Piece> + Clone,
    schema: &Schema,
    draft: &mut Draft,
    progress: &mut Progress,
) -> Result<Vec<WrittenFile>> {
    // Readers would skip NaNs by a float's bounds, and DataFusion 50 skips a file that has bounds for only
    // some columns. The manifest still has the file's bounds.
    let statistics =
        if pieces.clone().any(may_hold_nans) { EnabledStatistics::None } else { EnabledStatistics::Page };
    let mut files = Vec::new();
    let mut open = None;
    for piece in pieces {
        for batch in piece.read()? {
            let batch = schema.convert(&batch?)?;
            if batch.num_rows() == 0 {
                continue;
            }
            progress.advance(batch.num_rows() as u64)?;
            let mut file = open.take().map_or_else(|| DataFile::new(schema, statistics, draft), Ok)?;
            file.write(&batch)?;
            if file.out.bytes() < FILE_BYTES {
                open = Some(file);
            } else {
                files.push(file.finish(schema, draft)?);
            }
        }
    }
    files.extend(open.map(|file| file.finish(schema, draft)).transpose()?);
    Ok(files)
}

fn may_hold_nans(piece: &Piece) -> bool {
    let has_none = |column: &Field| piece.stats.iter().any(|(id, stats)| *id == column.id && stats.nans == 0);
    !piece.columns.iter().filter(|column| is_float(&column.ty)).all(has_none)
}

struct DataFile {
    out: ParquetFile,
    /// For each column that is not nested.
    stats: Vec<Option<ColumnStats>>,
}

impl DataFile {
    fn new(schema: &Schema, statistics: EnabledStatistics, draft: &mut Draft) -> Result<Self> {
        let out = ParquetFile::new(draft, ".parquet", schema.arrow.clone(), statistics)?;
        let stats = schema.columns.iter().map(|column| (!column.ty.is_nested()).then(Default::default));
        Ok(Self { out, stats: stats.collect() })
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (stats, column) in self.stats.iter_mut().zip(batch.columns()) {
            stats.iter_mut().for_each(|stats| stats.merge(&ColumnStats::of(column)));
        }
        self.out.write(batch)
    }

    fn finish(self, schema: &Schema, draft: &Draft) -> Result<WrittenFile> {
        let columns = schema.columns.iter().zip(&self.stats);
        let metrics = columns
            .filter_map(|(column, stats)| Some(Metrics::new(column.id.0, &column.ty, stats.as_ref()?)));
        Ok(WrittenFile { rows: self.out.rows, metrics: metrics.collect(), stored: self.out.finish(draft)? })
    }
}
