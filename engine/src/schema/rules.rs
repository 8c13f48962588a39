//! What a definition asks of writes: keys, indexes, defaults and automatic ids.

use bergy_format::{Field, FieldId};

use super::TableSchema;

impl TableSchema {
    pub fn fields(&self, ids: &[FieldId]) -> Vec<Field> {
        ids.iter().filter_map(|id| self.field(*id).cloned()).collect()
    }

    /// The columns of the primary key, if there is one, and then those of each unique index.
    pub fn unique_keys(&self) -> impl Iterator<Item = &[FieldId]> {
        let unique = self.definition.indexes.iter().filter(|index| index.unique);
        self.primary_key().into_iter().chain(unique.map(|index| &index.columns[..]))
    }

    /// The columns of the primary key, if there is one, and then those of every index.
    pub fn indexed_keys(&self) -> impl Iterator<Item = &[FieldId]> {
        self.primary_key().into_iter().chain(self.definition.indexes.iter().map(|index| &index.columns[..]))
    }

    fn primary_key(&self) -> Option<&[FieldId]> {
        self.has_key().then_some(&self.definition.primary_key)
    }

    /// The schema that new rows are fitted to. It has the defaults of writes, and an automatic id may be null.
    pub fn input(&self) -> &Self {
        let auto_id = self.definition.auto_id.and_then(|auto| self.position(auto.column));
        if auto_id.is_none() && self.definition.write_defaults.is_empty() {
            return self;
        }
        self.input.get_or_init(|| {
            let mut definition = self.definition.clone();
            definition.columns = self.columns_as_written();
            definition.write_defaults.clear();
            definition.auto_id = None;
            if let Some(at) = auto_id {
                definition.columns[at].required = false;
            }
            Self::new(self.id, definition)
        })
    }
}
