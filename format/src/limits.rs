//! What a store refuses to hold.

/// Bytes in one row, and so in one value.
pub const ROW_BYTES: usize = 64 << 20;
/// Columns in a table, nested ones included.
pub const COLUMNS: usize = 4096;
/// Levels of structs, lists and maps inside one column.
pub const NESTING: usize = 16;
/// Bytes in the name of a table, column or tag.
pub const NAME_BYTES: usize = 255;
/// Tables on main, or on one branch.
pub const TABLES: usize = 10_000;
/// Branches that are open at once.
pub const BRANCHES: usize = 1000;
/// Partitions that one write touches.
pub const PARTITIONS_PER_WRITE: usize = 100_000;
/// Bytes in a commit message, a column default or a partition value.
pub const TEXT_BYTES: usize = 64 << 10;
/// Bytes in a commit key.
pub const COMMIT_KEY_BYTES: usize = 1024;
/// Rows in a piece: a key index entry has 24 bits for a position.
pub const PIECE_ROWS: u32 = 1 << 24;
