//! A piece, wherever its bytes are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bergy_format::record::{DataFile, Location, PieceInfo, RowIds};
use bergy_format::{ColumnStats, Datum, EntryId, Field, FieldId, FileKey, Partition};
use bytes::Bytes;

use super::PieceIndex;
use crate::disk::{DATA, Lock, StoreDir};
use crate::process::Process;
use crate::schema::TableSchema;

#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub id: EntryId,
    pub info: PieceInfo,
    /// The definition that it was written under.
    pub schema: Arc<TableSchema>,
    pub place: Place,
    /// The indexes that lie beside it. A commit that adds the piece adds them too.
    pub indexes: Vec<PieceIndex>,
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// In the catalog.
    Stored(Location),
    /// A synced file that no version names yet.
    Staged(DataFile, Arc<StagedFile>),
    /// The payload of a frame that is still to be written.
    Memory(Bytes),
}

impl Piece {
    pub fn location(&self) -> Option<Location> {
        match &self.place {
            Place::Stored(location) => Some(*location),
            Place::Staged(file, _) => Some(Location::File(*file)),
            Place::Memory(_) => None,
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self.location(), Some(Location::File(_)))
    }

    /// Its size on the disk.
    pub fn bytes(&self) -> u64 {
        match &self.place {
            Place::Stored(Location::File(file)) | Place::Staged(file, _) => file.len,
            Place::Stored(Location::Log(extent)) => extent.len.into(),
            Place::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// What its index files take on the disk.
    pub fn index_bytes(&self) -> u64 {
        self.indexes.iter().map(|index| index.info.file.len).sum()
    }

    /// The sequence of its automatic ids, and the highest that it holds.
    pub fn highest_auto_id(&self) -> Option<(u64, i64)> {
        let auto = self.schema.definition.auto_id?;
        let Some(Datum::Int(id)) = self.stats(auto.column)?.upper else { return None };
        Some((auto.sequence, id))
    }

    /// Once a commit may name its staged files, only a vacuum may remove them.
    pub fn keep_files(&self) {
        if let Place::Staged(_, file) = &self.place {
            file.keep();
        }
        self.indexes.iter().flat_map(|index| &index.staged).for_each(|file| file.keep());
    }

    pub fn has_id_column(&self) -> bool {
        matches!(self.info.row_ids, RowIds::Column(..))
    }

    /// Its lowest and highest row id.
    pub fn id_bounds(&self) -> (u64, u64) {
        match self.info.row_ids {
            RowIds::From(first) => (first, first.saturating_add(self.info.rows.into()).saturating_sub(1)),
            RowIds::Column(first, last) => (first, last),
        }
    }

    pub fn stats(&self, id: FieldId) -> Option<&ColumnStats> {
        self.info.stats.iter().find(|(own, _)| *own == id).map(|(_, stats)| stats)
    }
}

/// What a writer knows of a piece before it has a place.
pub(crate) struct Summary {
    pub schema: Arc<TableSchema>,
    pub partition: Partition,
    pub with_row_ids: bool,
    pub rows: usize,
    pub raw_bytes: usize,
}

impl Summary {
    /// `stats` gives the statistics of a stored column, by its position.
    pub(super) fn piece(self, place: Place, stats: impl Fn(usize) -> Option<ColumnStats>) -> Piece {
        use bergy_format::Datum::Int;
        /// Statistics of a wide table would otherwise outgrow the rows of a small commit.
        const LEADING_COLUMNS: usize = 64;
        let definition = &self.schema.definition;
        let is_worthwhile = |(at, field): &(usize, &Field)| {
            !field.ty.is_nested()
                && (*at < LEADING_COLUMNS
                    || self.schema.indexed_keys().any(|key| key.contains(&field.id))
                    || definition.auto_id.is_some_and(|auto| auto.column == field.id)
                    || definition.sort_order.iter().any(|sort| sort.source == field.id))
        };
        let columns = definition.columns.iter().enumerate().filter(is_worthwhile);
        let row_ids = match self.with_row_ids.then(|| stats(definition.columns.len())) {
            None => RowIds::From(0),
            Some(Some(ColumnStats { lower: Some(Int(first)), upper: Some(Int(last)), .. })) => {
                RowIds::Column(first as u64, last as u64)
            }
            Some(_) => RowIds::Column(0, u64::MAX),
        };
        let info = PieceInfo {
            definition: self.schema.id,
            rows: self.rows as u32,
            raw_bytes: self.raw_bytes as u64,
            row_ids,
            sorted: false,
            partition: self.partition,
            stats: columns.filter_map(|(at, field)| Some((field.id, stats(at)?))).collect(),
            written: None,
        };
        Piece { id: EntryId(0), info, schema: self.schema, place, indexes: Vec::new() }
    }
}

/// Removes a data file when the last use of it ends, unless a commit may have named it.
#[derive(Debug)]
pub(crate) struct StagedFile {
    dir: StoreDir,
    pub key: FileKey,
    keep: AtomicBool,
    process: Process,
    /// Tells a vacuum that the file's writer is alive.
    _owner: Arc<Lock>,
}

impl StagedFile {
    pub fn new(dir: &StoreDir, origin: u64, owner: Arc<Lock>) -> Arc<Self> {
        let key = FileKey { origin, random: dir.disk.random() };
        Arc::new(Self {
            dir: dir.clone(),
            key,
            keep: false.into(),
            process: Process::current(),
            _owner: owner,
        })
    }

    pub fn keep(&self) {
        self.keep.store(true, SeqCst);
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !self.keep.load(SeqCst) && self.process.is_current() {
            // If this fails, the next vacuum finds an orphan.
            let _ = self.dir.remove(&self.dir.path((DATA, self.key)));
        }
    }
}
