//! The records of the catalog. Their fields are stored in the order declared, so the order is part of the format.

use std::collections::BTreeMap;
use std::fmt;

use bincode::{Decode, Encode};

use crate::seal::Depth;
use crate::{
    ColumnStats, DefinitionId, EntryId, Field, FieldId, FileKey, Partition, PartitionSpec, TableId, Version,
};

/// Bytes of a data file that share one checksum.
pub const BLOCK_BYTES: u64 = 16 << 10;

/// Where the store stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Head {
    /// The newest version.
    pub version: Version,
    /// The newest version that is not maintenance.
    pub last_write: Version,
    /// The version that wrote the current directory.
    pub directory: Version,
    /// The last table id given out.
    pub last_table: u32,
    /// The segment that takes the next frame, unless a new one is due.
    pub tail: Option<Tail>,
    /// How many segments have been started.
    pub segments: u64,
    /// Roughly the bytes that may be written before a vacuum is due.
    pub allowance: u64,
    /// When the last vacuum ran, in microseconds since 1970.
    pub vacuumed_at: i64,
}

/// The end of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Tail {
    /// The segment.
    pub segment: FileKey,
    /// Its committed length. Later bytes are garbage.
    pub len: u64,
}

/// How long history is kept. `None` is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Retention {
    /// Seconds for which every version is kept.
    pub age: Option<u64>,
    /// How many of each table's newest user commits are kept, whatever their age.
    pub commits: u64,
    /// Seconds for which a commit key is kept.
    pub commit_keys: Option<u64>,
}

impl Default for Retention {
    fn default() -> Self {
        const DAY: u64 = 86_400;
        Self { age: Some(7 * DAY), commits: 100, commit_keys: Some(30 * DAY) }
    }
}

/// The version of each tag.
pub type Tags = BTreeMap<String, Version>;
/// The tables of a version, by name.
pub type Directory = BTreeMap<String, TableId>;

/// The versions that are marked as expired, as sorted ranges with both ends included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Expired(pub Vec<(Version, Version)>);

impl Expired {
    /// The range that holds `version`.
    pub fn range_of(&self, version: Version) -> Option<(Version, Version)> {
        let at = self.0.partition_point(|(_, last)| *last < version);
        self.0.get(at).copied().filter(|(first, _)| *first <= version)
    }

    /// Whether `version` is expired.
    pub fn contains(&self, version: Version) -> bool {
        self.range_of(version).is_some()
    }
}

/// What the first commit with a key did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct KeyedCommit {
    pub version: Version,
    /// Microseconds since 1970.
    pub time: i64,
    pub rows_added: u64,
    pub rows_deleted: u64,
}

/// One commit.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct VersionRecord {
    /// The clock as observed, in microseconds since 1970.
    pub time: i64,
    /// The version that wrote its directory.
    pub directory: Version,
    /// The writer's message.
    pub message: Option<String>,
    /// The writer's commit key.
    pub commit_key: Option<String>,
    /// One for each table that it changed.
    pub changes: Vec<Change>,
}

/// What a commit did to one table.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct Change {
    pub table: TableId,
    pub name: String,
    pub operation: Operation,
    pub rows_added: u64,
    pub rows_deleted: u64,
}

/// What a commit did to a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum Operation {
    /// Created it, perhaps with rows.
    #[default]
    Create,
    /// Added rows.
    Append,
    /// Replaced a range of rows.
    Overwrite,
    /// Removed rows.
    Delete,
    /// Changed rows.
    Update,
    /// Replaced or added rows by key.
    Upsert,
    /// Ran a SQL `MERGE`.
    Merge,
    /// Did several kinds of thing in one transaction.
    Mixed,
    /// Changed its schema, partitioning or sort order.
    Alter,
    /// Changed its name.
    Rename,
    /// Dropped it.
    Drop,
    /// Made an earlier state current.
    Restore,
    /// Moved rows from the log to Parquet files.
    Flush,
    /// Merged pieces.
    Compact,
    /// Merged or moved bitmaps of deleted rows.
    Fold,
}

impl Operation {
    /// Whether the operation leaves every row as it was.
    pub fn is_maintenance(self) -> bool {
        matches!(self, Self::Flush | Self::Compact | Self::Fold)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}

/// A table's columns and the rules over them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[bincode(decode_context = "Depth")]
#[allow(missing_docs)]
pub struct Definition {
    pub columns: Vec<Field>,
    pub spec: PartitionSpec,
    pub primary_key: Vec<FieldId>,
    pub sort_order: Vec<SortField>,
}

/// One column of a sort order. Nulls come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct SortField {
    pub source: FieldId,
    pub descending: bool,
}

/// The ids that a table's definitions have used. A restore rewinds none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct Counters {
    pub definitions: u32,
    pub fields: u32,
    pub partition_fields: u32,
}

/// A table, from one commit that changed it until the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TableRecord {
    /// The version that wrote this state.
    pub from: Version,
    /// What that version did.
    pub operation: Operation,
    /// Whether that version's transaction did nothing but delete, in any table.
    pub only_deletes: bool,
    /// The table's newest user commit.
    pub last_write: Version,
    /// The user commit before that, or 0.
    pub previous_write: Version,
    /// Its newest drop or restore, or 0.
    pub epoch: Version,
    /// Its newest change of definition or name.
    pub altered: Version,
    /// Its definition.
    pub definition: DefinitionId,
    /// The ids that its definitions have used.
    pub counters: Counters,
    /// The next row id to give out.
    pub next_row: u64,
    /// The last entry id given out.
    pub last_entry: EntryId,
    /// Its live rows.
    pub rows: u64,
    /// Its live entries.
    pub entries: Tally,
}

/// The count and digest of a set of entries, by which a lost one is noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct Tally {
    pub count: u64,
    pub digest: u64,
}

impl Tally {
    /// The tally of one entry.
    pub fn of(id: EntryId) -> Self {
        Self { count: 1, digest: xxhash_rust::xxh3::xxh3_64(&id.0.to_le_bytes()) }
    }

    /// Adds the entries of `other`.
    pub fn add(&mut self, other: Self) {
        *self = Self {
            count: self.count.wrapping_add(other.count),
            digest: self.digest.wrapping_add(other.digest),
        };
    }

    /// Takes away the entries of `other`.
    pub fn remove(&mut self, other: Self) {
        self.add(Self { count: other.count.wrapping_neg(), digest: other.digest.wrapping_neg() });
    }
}

/// A piece or a bitmap.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Entry {
    /// The version that added it.
    pub from: Version,
    /// What it is.
    pub body: EntryBody,
}

/// The kinds of entry.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum EntryBody {
    /// A run of rows of one partition.
    Piece(Location, PieceInfo),
    /// Rows deleted from a piece.
    Bitmap(BitmapInfo),
}

impl EntryBody {
    /// Where its payload is.
    pub fn location(&self) -> Location {
        match self {
            Self::Piece(location, _) => *location,
            Self::Bitmap(bitmap) => Location::Log(bitmap.extent),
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
#[allow(missing_docs)]
pub struct Extent {
    pub segment: FileKey,
    pub offset: u64,
    pub len: u32,
    pub checksum: u32,
}

/// What a piece holds.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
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
    /// Their partition, under the definition's spec.
    pub partition: Partition,
    /// Statistics of some of the columns.
    pub stats: Vec<(FieldId, ColumnStats)>,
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
