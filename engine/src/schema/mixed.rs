//! Mixed pieces: log extents that hold rows of many partitions.
//!
//! The catalog gives such a piece no partition values. In memory it has a schema with no partitioning, so pruning,
//! overwrites and maintenance treat it as they treat any piece of an older partitioning.

use std::sync::Arc;

use bergy_format::PartitionSpec;
use bergy_format::record::PieceInfo;

use super::TableSchema;

/// Above the id of every partitioning of a table, and within the range of Iceberg's.
const MIXED_SPEC_ID: u32 = 1 << 30;

impl TableSchema {
    /// The schema of this definition's mixed pieces.
    pub fn mixed(&self) -> Arc<Self> {
        let build = || {
            let mut definition = self.definition.clone();
            let mut no_partitioning = PartitionSpec::default();
            no_partitioning.id = MIXED_SPEC_ID;
            let spec = std::mem::replace(&mut definition.spec, no_partitioning);
            Arc::new(Self { mixed_spec: Some(spec), ..Self::unshared(self.id, definition) })
        };
        self.mixed.get_or_init(build).clone()
    }

    pub fn is_mixed(&self) -> bool {
        self.mixed_spec.is_some()
    }

    /// The definition as the catalog has it, also where this is the schema of a mixed piece.
    pub fn unmixed(self: &Arc<Self>) -> Arc<Self> {
        let Some(spec) = &self.mixed_spec else { return self.clone() };
        let mut definition = self.definition.clone();
        definition.spec = spec.clone();
        Self::new(self.id, definition)
    }

    /// The schema of a stored piece that was written under this definition.
    pub fn of_piece(self: &Arc<Self>, info: &PieceInfo) -> Arc<Self> {
        let is_mixed = info.partition.is_empty() && !self.definition.spec.fields.is_empty();
        if is_mixed { self.mixed() } else { self.clone() }
    }
}
