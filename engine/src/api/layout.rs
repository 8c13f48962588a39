//! How a version of a table lies on the disk, for tools that hand its files to other readers.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bergy_format::record::Location;
pub use bergy_format::{ColumnStats, Datum, PartitionField, PartitionSpec, Transform};
use bergy_format::{Field, FieldId, Version};

use crate::call::CallContext;
use crate::disk::file_of;
use crate::read::{Chunks, ScanLimits};
use crate::read::{Part, Parts, PinnedVersion};
use crate::schema::TableSchema;
use crate::{Batches, Result, Table};

/// One version of a table. No vacuum removes its files while one of its pieces lives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The version.
    pub version: Version,
    /// The table's columns.
    pub columns: Vec<Field>,
    /// The partitioning of new rows.
    pub spec: PartitionSpec,
    /// The columns of the primary key.
    pub primary_key: Vec<FieldId>,
    /// Its pieces, in the order of a scan.
    pub pieces: Vec<Piece>,
}

/// A run of rows of one partition. In the log, a piece may hold a few rows of many, and then has no partitioning.
#[derive(Clone)]
#[non_exhaustive]
pub struct Piece {
    /// Its Parquet file, unless it is in the log. After compaction, the file may end with a column `_row_id`.
    /// If it has updated rows, a column `_row_origin` follows the table's.
    pub path: Option<PathBuf>,
    /// Its size on the disk.
    pub bytes: u64,
    /// Its rows, deleted ones included.
    pub rows: u64,
    /// The columns that it was written with.
    pub columns: Vec<Field>,
    /// The partitioning that it was written under.
    pub spec: PartitionSpec,
    /// Its value, or null, for each field of that.
    pub partition: Vec<Option<Datum>>,
    /// Statistics of some of its columns, deleted rows included. A bound of zero stands for both signs.
    pub stats: Vec<(FieldId, ColumnStats)>,
    part: Arc<Part>,
    schema: Arc<TableSchema>,
    view: Arc<PinnedVersion>,
    call: CallContext,
}

impl Table {
    /// The files and statistics of the version that the handle reads, without a transaction's own writes.
    pub fn layout(&self) -> Result<Layout> {
        let pinned = self.view()?;
        let reading = self.reading(Some(&pinned.version.into()))?;
        let (view, schema, sources) = (&reading.view, &reading.schema, reading.parts()?);
        let piece = |part: &Arc<Part>| Piece {
            path: part
                .piece
                .location()
                .filter(|_| part.piece.is_file())
                .map(|at| view.files.dir.path(file_of(at))),
            bytes: part.piece.bytes(),
            rows: part.piece.info.rows.into(),
            columns: part
                .piece
                .schema
                .columns()
                .iter()
                .filter(|c| c.id != FieldId::ORIGIN)
                .cloned()
                .collect(),
            spec: part.piece.schema.definition.spec.clone(),
            partition: part.piece.info.partition.clone(),
            stats: part.piece.info.stats.clone(),
            part: part.clone(),
            schema: schema.clone(),
            view: view.clone(),
            call: self.call().clone(),
        };
        Ok(Layout {
            version: view.version,
            columns: schema.columns().to_vec(),
            spec: schema.definition.spec.clone(),
            primary_key: schema.definition.primary_key.clone(),
            pieces: sources
                .iter()
                .flat_map(|parts| parts.partitions.values())
                .flat_map(|group| group.values())
                .map(piece)
                .collect(),
        })
    }
}

impl Piece {
    /// Names its stored rows, deleted ones included. Pieces with one id have the same rows, in any version or store.
    pub fn id(&self) -> String {
        match self.part.piece.location() {
            Some(Location::File(file)) => file.key.to_string(),
            Some(Location::Log(extent)) => {
                format!("{}-{}-{:08x}", extent.segment, extent.offset, extent.checksum)
            }
            // Only a transaction's own writes have no location, and a layout has none of those.
            None => String::new(),
        }
    }

    /// The positions of its deleted rows, in order.
    pub fn deleted(&self) -> Result<Vec<u32>> {
        Ok(self.part.complement(&self.view.files)?.into_iter().collect())
    }

    /// Its live rows, in the columns of the [`Layout`].
    pub fn read(&self) -> Result<Batches> {
        let (files, schema) = (&self.view.files, self.schema.arrow.clone());
        let chunks = Chunks::all(
            files,
            &Parts::from_iter([self.part.clone()]),
            self.schema.columns().to_vec(),
            ScanLimits::full(files),
        );
        Ok(Batches::new(
            schema.clone(),
            chunks.map(move |chunk| chunk?.batch(&schema)),
            self.view.clone(),
            &self.call,
            None,
        ))
    }

    /// Checks all its checksums, which other readers will not.
    pub fn check(&self) -> Result<()> {
        self.view.files.check(&self.part.piece)
    }
}

impl fmt::Debug for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Piece").field("path", &self.path).field("rows", &self.rows).finish_non_exhaustive()
    }
}
