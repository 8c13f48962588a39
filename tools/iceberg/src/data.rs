//! The export's data and delete files: the store's own where they will do, new ones otherwise.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use bergy::arrow_array::{Int64Array, RecordBatch, StringArray};
use bergy::arrow_schema::{self, DataType};
use bergy::layout::{ColumnStats, Layout, Piece};
use bergy::{Error, ErrorKind, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::Options;
use crate::folder::{Folder, Stored, failed, local_uri};
use crate::metrics::Metrics;
use crate::parquet_file::ParquetFile;
use crate::partition::{Partition, Specs};
use crate::schema::{self, Schema};

/// The field ids that Iceberg reserves for the two columns of a position delete file.
const FILE_PATH_ID: u32 = 2_147_483_546;
const POS_ID: u32 = 2_147_483_545;

const FILE_BYTES: usize = 256 << 20;
const DELETES_PER_BATCH: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Data = 0,
    PositionDeletes = 1,
}

pub struct ContentFile {
    pub content: Content,
    pub stored: Stored,
    pub partition: Partition,
    pub rows: u64,
    pub metrics: Vec<Metrics>,
}

pub fn gather(
    layout: &Layout,
    schema: &Schema,
    specs: &Specs,
    folder: &mut Folder,
    options: &Options,
) -> Result<Vec<ContentFile>> {
    let total = layout.pieces.iter().map(|piece| piece.rows).sum();
    let mut gatherer = Gatherer { schema, folder, options, files: Vec::new(), done: 0, total };
    let wanted: Vec<_> = layout.columns.iter().collect();
    // The log holds many small pieces, so those of one partition are written out together.
    let mut unusable = BTreeMap::<Partition, Vec<&Piece>>::new();
    for piece in &layout.pieces {
        let partition = specs.partition_of(piece);
        let deleted = piece.deleted()?;
        let readable = schema::reads_as_stored(&wanted, &Vec::from_iter(&piece.columns));
        // A copy leaves the machine, and must not take along the rows that its owner deleted.
        let leaks = options.stands_alone() && !deleted.is_empty();
        match &piece.path {
            Some(path) if readable && !leaks => gatherer.reuse(piece, path, partition, &deleted)?,
            _ => unusable.entry(partition).or_default().push(piece),
        }
    }
    for (partition, pieces) in unusable {
        gatherer.write_out(&pieces, &partition)?;
    }
    gatherer.report(total)?;
    Ok(gatherer.files)
}

struct Gatherer<'a> {
    schema: &'a Schema,
    folder: &'a mut Folder,
    options: &'a Options,
    files: Vec<ContentFile>,
    done: u64,
    total: u64,
}

impl Gatherer<'_> {
    fn report(&mut self, done: u64) -> Result<()> {
        self.done = done;
        match &self.options.monitor {
            Some(monitor) if !monitor(done, self.total) => {
                Err(Error::new(ErrorKind::Interrupted, "the export was cancelled, and left nothing behind"))
            }
            _ => Ok(()),
        }
    }

    fn next_name(&self, suffix: &str) -> String {
        format!("data/{:05}{suffix}.parquet", self.files.len())
    }

    fn reuse(&mut self, piece: &Piece, path: &Path, partition: Partition, deleted: &[u32]) -> Result<()> {
        self.report(self.done + piece.rows)?;
        // Other readers know nothing of the store's checksums, so this is the last chance to check.
        piece.check()?;
        let stored = if self.options.stands_alone() {
            self.folder.copy(&self.next_name(""), path)?
        } else {
            Stored { uri: local_uri(path)?, bytes: path.metadata().map_err(failed(path))?.len() }
        };
        if !deleted.is_empty() {
            self.write_deletes(&stored.uri, deleted, partition.clone())?;
        }
        let metrics = piece.stats.iter().filter_map(|(id, stats)| {
            let column = self.schema.columns.iter().find(|column| column.id == *id)?;
            Some(Metrics::new(id.0, &column.ty, stats))
        });
        let metrics = metrics.collect();
        self.files.push(ContentFile { content: Content::Data, stored, partition, rows: piece.rows, metrics });
        Ok(())
    }

    fn write_deletes(&mut self, data_uri: &str, positions: &[u32], partition: Partition) -> Result<()> {
        let field = |name: &str, ty, id: u32| {
            let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]);
            arrow_schema::Field::new(name, ty, false).with_metadata(metadata)
        };
        let fields =
            vec![field("file_path", DataType::Utf8, FILE_PATH_ID), field("pos", DataType::Int64, POS_ID)];
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let mut out = ParquetFile::new(self.folder.new_file(&self.next_name("-deletes"))?, schema.clone())?;
        for chunk in positions.chunks(DELETES_PER_BATCH) {
            let paths = StringArray::from_iter_values(std::iter::repeat_n(data_uri, chunk.len()));
            let positions = Int64Array::from_iter_values(chunk.iter().map(|&position| position.into()));
            out.write(&RecordBatch::try_new(schema.clone(), vec![Arc::new(paths), Arc::new(positions)])?)?;
        }
        // Equal bounds on the path tell a reader which one data file these deletes are for.
        let bound = Some(data_uri.as_bytes().to_vec());
        let metrics =
            vec![Metrics { field: FILE_PATH_ID, nulls: 0, nans: None, lower: bound.clone(), upper: bound }];
        let (content, rows) = (Content::PositionDeletes, out.rows);
        self.files.push(ContentFile { content, stored: out.finish()?, partition, rows, metrics });
        Ok(())
    }

    fn write_out(&mut self, pieces: &[&Piece], partition: &Partition) -> Result<()> {
        let mut open = None;
        for piece in pieces {
            for batch in piece.read()? {
                let batch = self.schema.convert(&batch?)?;
                if batch.num_rows() == 0 {
                    continue;
                }
                self.report(self.done + batch.num_rows() as u64)?;
                let (mut out, mut stats) = match open.take() {
                    Some(open) => open,
                    None => self.start_file()?,
                };
                out.write(&batch)?;
                for (stats, column) in stats.iter_mut().zip(batch.columns()) {
                    stats.iter_mut().for_each(|stats| stats.merge(&ColumnStats::of(column)));
                }
                if out.bytes() < FILE_BYTES {
                    open = Some((out, stats));
                } else {
                    self.finish_file(out, &stats, partition)?;
                }
            }
        }
        open.map_or(Ok(()), |(out, stats)| self.finish_file(out, &stats, partition))
    }

    /// A new data file, and empty statistics for each of its columns that is not nested.
    fn start_file(&mut self) -> Result<(ParquetFile, Vec<Option<ColumnStats>>)> {
        let out = ParquetFile::new(self.folder.new_file(&self.next_name(""))?, self.schema.arrow.clone())?;
        let stats = self.schema.columns.iter().map(|column| (!column.ty.is_nested()).then(Default::default));
        Ok((out, stats.collect()))
    }

    fn finish_file(
        &mut self,
        out: ParquetFile,
        stats: &[Option<ColumnStats>],
        partition: &Partition,
    ) -> Result<()> {
        let columns = self.schema.columns.iter().zip(stats);
        let metrics = columns
            .filter_map(|(column, stats)| Some(Metrics::new(column.id.0, &column.ty, stats.as_ref()?)));
        let (metrics, rows, partition) = (metrics.collect(), out.rows, partition.clone());
        self.files.push(ContentFile {
            content: Content::Data,
            stored: out.finish()?,
            partition,
            rows,
            metrics,
        });
        Ok(())
    }
}
