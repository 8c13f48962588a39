//! Sets of rows, as pieces with positions. Copies share structure, so a change costs only its own size.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use bergy_format::record::BitmapInfo;
use bergy_format::{EntryId, Partition};
use roaring::RoaringBitmap;
use rpds::RedBlackTreeMapSync as Map;

use crate::piece::{Files, Piece};
use crate::{Error, Result};

/// A bitmap of the catalog, read when it is first needed.
#[derive(Debug)]
pub(crate) struct Bitmap {
    pub id: EntryId,
    pub info: BitmapInfo,
    positions: OnceLock<RoaringBitmap>,
}

impl Bitmap {
    pub(super) fn new(id: EntryId, info: BitmapInfo) -> Arc<Self> {
        Arc::new(Self { id, info, positions: OnceLock::new() })
    }
}

/// Some rows of one piece: those that its bitmaps leave, or else those at the given positions.
#[derive(Debug)]
pub(crate) struct Part {
    pub piece: Arc<Piece>,
    /// The catalog's bitmaps, where this is a piece as a version has it.
    pub bitmaps: Vec<Arc<Bitmap>>,
    pub rows: u64,
    positions: OnceLock<RoaringBitmap>,
}

/// Past this many positions, a subtraction works on plain bits: splitting runs takes quadratic time.
const FEW: u64 = 256;

pub(super) fn minus(from: &RoaringBitmap, taken: &RoaringBitmap) -> RoaringBitmap {
    let mut rest = from.clone();
    if taken.len() > FEW && from.len().abs_diff(taken.len()) > FEW {
        rest.remove_run_compression();
    }
    rest - taken
}

fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Part {
    pub fn whole(piece: Piece) -> Arc<Self> {
        Self::without(Arc::new(piece), Vec::new())
    }

    pub(super) fn without(piece: Arc<Piece>, bitmaps: Vec<Arc<Bitmap>>) -> Arc<Self> {
        let rows = bitmaps.iter().fold(piece.info.rows, |rows, bitmap| rows.saturating_sub(bitmap.info.rows));
        Arc::new(Self { piece, bitmaps, rows: rows.into(), positions: OnceLock::new() })
    }

    pub fn only(piece: &Arc<Piece>, positions: RoaringBitmap) -> Arc<Self> {
        Arc::new(Self {
            piece: piece.clone(),
            bitmaps: Vec::new(),
            rows: positions.len(),
            positions: positions.into(),
        })
    }

    fn all_positions(&self) -> RoaringBitmap {
        let mut all = RoaringBitmap::new();
        all.insert_range(0..self.piece.info.rows);
        all
    }

    pub fn positions(&self, files: &Files) -> Result<&RoaringBitmap> {
        once(&self.positions, || {
            let mut deleted = RoaringBitmap::new();
            for bitmap in &self.bitmaps {
                deleted |= once(&bitmap.positions, || files.bitmap(&bitmap.info.extent, bitmap.info.rows))?;
            }
            let positions = minus(&self.all_positions(), &deleted);
            match positions.len() == self.rows {
                true => Ok(positions),
                false => Err(Error::corrupt(
                    &files.dir.root.join(crate::disk::CATALOG),
                    "a piece's bitmaps overlap",
                )),
            }
        })
    }

    /// The piece's other rows.
    pub fn complement(&self, files: &Files) -> Result<RoaringBitmap> {
        Ok(minus(&self.all_positions(), self.positions(files)?))
    }

    pub fn is_whole(&self) -> bool {
        self.rows == u64::from(self.piece.info.rows)
    }

    /// The size of its rows in memory.
    pub fn raw_bytes(&self) -> u64 {
        (u128::from(self.piece.info.raw_bytes) * u128::from(self.rows)
            / u128::from(self.piece.info.rows.max(1))) as u64
    }

    fn memory(&self) -> usize {
        let rows = u64::from(self.piece.info.rows);
        let positions = if rows.saturating_sub(self.rows) > FEW { rows / 4 } else { 0 };
        512 + 96 * self.piece.info.stats.len() + 256 * self.bitmaps.len() + positions as usize
    }
}

/// A partitioning's id, and values under it.
pub(crate) type PartitionKey = (u32, Partition);
/// The parts of one partition, in the order of their row ids.
pub(crate) type Group = Map<(u64, EntryId), Arc<Part>>;

/// At most one part of each piece, and none that is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parts {
    by_id: Map<EntryId, Arc<Part>>,
    pub partitions: Map<PartitionKey, Group>,
    rows: u64,
    memory: usize,
}

/// A piece's partition, and its key in that partition's group.
fn position_in_partitions(piece: &Piece) -> (PartitionKey, (u64, EntryId)) {
    ((piece.schema.definition.spec.id, piece.info.partition.clone()), (piece.id_bounds().0, piece.id))
}

impl Parts {
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn len(&self) -> usize {
        self.by_id.size()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Roughly what it takes in memory.
    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn get(&self, piece: EntryId) -> Option<&Arc<Part>> {
        self.by_id.get(&piece)
    }

    /// In the order in which the pieces were added.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Part>> {
        self.by_id.values()
    }

    /// The pieces whose ids are above this one.
    pub(super) fn ids_after(&self, id: EntryId) -> impl Iterator<Item = EntryId> {
        self.by_id.range((Bound::Excluded(id), Bound::Unbounded)).map(|(id, _)| *id)
    }

    /// Takes the place of any part of the same piece.
    pub fn insert(&mut self, part: Arc<Part>) {
        self.remove(part.piece.id);
        if part.rows == 0 {
            return;
        }
        self.rows += part.rows;
        self.memory += part.memory();
        self.by_id.insert_mut(part.piece.id, part.clone());
        let (partition, order) = position_in_partitions(&part.piece);
        match self.partitions.get_mut(&partition) {
            Some(group) => group.insert_mut(order, part),
            None => self.partitions.insert_mut(partition, Group::default().insert(order, part)),
        }
    }

    pub fn remove(&mut self, piece: EntryId) -> Option<Arc<Part>> {
        let part = self.by_id.get(&piece)?.clone();
        self.rows -= part.rows;
        self.memory -= part.memory();
        self.by_id.remove_mut(&piece);
        let (partition, order) = position_in_partitions(&part.piece);
        if self
            .partitions
            .get_mut(&partition)
            .is_some_and(|group| group.remove_mut(&order) && group.is_empty())
        {
            self.partitions.remove_mut(&partition);
        }
        Some(part)
    }

    /// Takes out rows that are all in the set.
    pub fn subtract(&mut self, files: &Files, rows: &Part) -> Result<()> {
        if let Some(own) = self.remove(rows.piece.id).filter(|own| own.rows > rows.rows) {
            self.insert(Part::only(&own.piece, minus(own.positions(files)?, rows.positions(files)?)));
        }
        Ok(())
    }

    /// Adds rows, beside any of the same piece.
    pub fn add(&mut self, files: &Files, rows: Arc<Part>) -> Result<()> {
        let merged = match self.get(rows.piece.id) {
            Some(own) => Part::only(&own.piece, own.positions(files)? | rows.positions(files)?),
            None => rows,
        };
        self.insert(merged);
        Ok(())
    }

    /// The rows that are also in `other`, at the same place.
    pub fn intersection(&self, files: &Files, other: &Self) -> Result<Self> {
        let pairs = other.iter().filter_map(|theirs| Some((self.get(theirs.piece.id)?, theirs)));
        pairs
            .map(|(own, theirs)| Ok(Part::only(&own.piece, own.positions(files)? & theirs.positions(files)?)))
            .collect()
    }
}

impl FromIterator<Arc<Part>> for Parts {
    fn from_iter<I: IntoIterator<Item = Arc<Part>>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.insert(part));
        all
    }
}
