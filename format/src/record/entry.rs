//! Entries: the records that name payloads.

use bincode::{Decode, Encode};

use super::are_counts;
use crate::seal::{Context, Record};
use crate::tagged::record;
use crate::{ColumnStats, DefinitionId, EntryId, FieldId, FileKey, Partition, Version, limits};

/// Bytes of a data file that share one checksum.
pub const BLOCK_BYTES: u64 = 16 << 10;

record! {
    /// A piece, a bitmap or an index. Tags 1 and 2 are kept for the key id and the nonce of an encrypted payload.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Entry {
        /// The version that added it.
        pub from: Version,
        /// What it is.
        pub body: EntryBody,
    }
    tagged {}
}

impl Record for Entry {
    fn is_sound(&self) -> bool {
        let place = match self.body.location() {
            Location::File(file) => [file.len, file.body_len],
            Location::Log(extent) => [extent.offset, extent.len.into()],
        };
        are_counts(place)
            && are_counts([self.from.0])
            && match &self.body {
                EntryBody::Piece(_, info) => info.is_sound(),
                EntryBody::Bitmap(bitmap) => bitmap.rows <= limits::PIECE_ROWS,
                EntryBody::Index(index) => index.entries <= limits::PIECE_ROWS && !index.columns.is_empty(),
            }
    }
}

/// The kinds of entry.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[bincode(decode_context = "Context")]
pub enum EntryBody {
    /// A run of rows of one partition, or in the log a mixed one.
    Piece(Location, PieceInfo),
    /// Rows deleted from a piece.
    Bitmap(BitmapInfo),
    /// An index over the rows of a piece.
    Index(IndexInfo),
}

/// The first fields of an [`Entry`], which are much quicker to decode than its statistics.
#[derive(Encode, Decode)]
#[bincode(decode_context = "Context")]
pub struct EntryStart {
    _from: Version,
    body: BodyStart,
}

#[derive(Encode, Decode)]
#[bincode(decode_context = "Context")]
enum BodyStart {
    Piece {
        _location: Location,
        definition: DefinitionId,
        _sizes: (u32, u64),
        _order: (RowIds, bool),
        partition: Partition,
    },
    Bitmap,
    Index,
}

impl Record for EntryStart {}

impl EntryStart {
    /// The definition and the partition, if the entry is a piece.
    pub fn partition(&self) -> Option<(DefinitionId, &Partition)> {
        match &self.body {
            BodyStart::Piece { definition, partition, .. } => Some((*definition, partition)),
            BodyStart::Bitmap | BodyStart::Index => None,
        }
    }
}

impl EntryBody {
    /// Where its payload is.
    pub fn location(&self) -> Location {
        match self {
            Self::Piece(location, _) => *location,
            Self::Bitmap(bitmap) => Location::Log(bitmap.extent),
            Self::Index(index) => Location::File(index.file),
        }
    }
}

/// Where a payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Location {
    /// A Parquet file.
    File(DataFile),
    /// A frame of the log.
    Log(Extent),
}

impl Location {
    /// What the payload takes on the disk.
    pub fn bytes(self) -> u64 {
        match self {
            Self::File(file) => file.len,
            Self::Log(extent) => extent.len.into(),
        }
    }
}

/// A Parquet file: a body that is checked by the block, then a trailer that is checked whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct DataFile {
    /// Its name.
    pub key: FileKey,
    /// Its length.
    pub len: u64,
    /// Where the trailer starts, with the checksums of the body's blocks.
    pub body_len: u64,
    /// The checksum of the trailer.
    pub checksum: u32,
}

/// A frame of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Extent {
    /// The segment that holds it.
    pub segment: FileKey,
    /// Where it starts there.
    pub offset: u64,
    /// Its length.
    pub len: u32,
    /// The CRC that it starts with.
    pub checksum: u32,
}

record! {
    /// What a piece holds.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct PieceInfo {
        /// The definition that it was written under.
        pub definition: DefinitionId,
        /// Its rows, deleted ones included.
        pub rows: u32,
        /// Their size in memory.
        pub raw_bytes: u64,
        /// Their ids.
        pub row_ids: RowIds,
        /// Whether they are in the definition's sort order.
        pub sorted: bool,
        /// Their partition, under the definition's spec. A mixed piece has rows of many, and no values here.
        pub partition: Partition,
        /// Statistics of some of the columns.
        pub stats: Vec<(FieldId, ColumnStats)>,
    }
    tagged {
        /// The version that wrote the newest of the rows, wherever maintenance has moved them since.
        1 => pub written: Option<Version>,
    }
}

impl PieceInfo {
    fn is_sound(&self) -> bool {
        let (lowest, highest) = match self.row_ids {
            RowIds::From(first) => (first, first),
            RowIds::Column(lowest, highest) => (lowest, highest),
        };
        (1..=limits::PIECE_ROWS).contains(&self.rows)
            && lowest <= highest
            && are_counts([highest, self.raw_bytes])
            && are_counts(self.stats.iter().flat_map(|(_, stats)| [stats.nulls, stats.nans]))
    }
}

/// The ids of a piece's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum RowIds {
    /// A row's id is this plus its position.
    From(u64),
    /// The piece has a last column of ids, between these two inclusive.
    Column(u64, u64),
}

/// Rows deleted from a piece. The live bitmaps of one piece share no position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct BitmapInfo {
    /// The piece.
    pub piece: EntryId,
    /// How many positions it holds.
    pub rows: u32,
    /// The frame that holds them.
    pub extent: Extent,
}

record! {
    /// An index over some columns of a piece, deleted rows included. It is retired with its piece, or before.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct IndexInfo {
        /// The piece.
        pub piece: EntryId,
        /// In the order in which their values are hashed.
        pub columns: Vec<FieldId>,
        /// How many rows it lists: those with no null in the columns.
        pub entries: u32,
        /// How many different hashes those have.
        pub hashes: u32,
        /// A data file with no rows, whose body ends with the entries.
        pub file: DataFile,
    }
    tagged {}
}
