//! The schema of pieces that record where their updated rows come from.

use std::sync::Arc;

use super::TableSchema;

impl TableSchema {
    /// The same with the hidden column of origins at the end.
    pub fn with_origins(self: &Arc<Self>) -> Arc<Self> {
        if self.has_origins() {
            return self.clone();
        }
        Self::new(self.id.with_origins(), self.definition.clone().with_origins())
    }

    pub fn has_origins(&self) -> bool {
        self.id.has_origins()
    }
}
