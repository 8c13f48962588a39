//! What a commit does beside changing tables. None of it makes a version.

use std::collections::BTreeMap;

use bergy_format::record::Cursor;
use bergy_format::{BranchId, TableId, Version};

use crate::catalog::{Edit, Reader};
use crate::read::cursor_at;
use crate::{Assumption, Conflict, Error, Result};

#[derive(Default)]
pub(crate) struct Bookkeeping {
    /// The cursors that it has used, by table and name. It assumes that nobody else has moved any of them.
    pub cursors: BTreeMap<(TableId, String), CursorUse>,
    pub forgotten_keys: Vec<String>,
}

/// A version is absent where the cursor does not exist.
pub(crate) struct CursorUse {
    /// For messages.
    pub table_name: String,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Bookkeeping {
    pub fn changes_anything(&self) -> bool {
        !self.forgotten_keys.is_empty() || self.cursors.values().any(|cursor| cursor.before != cursor.after)
    }

    pub(super) fn validate(&self, reader: Reader<'_>) -> Result<()> {
        for ((table, name), used) in &self.cursors {
            if reader.cursor(*table, name)?.map(|cursor| cursor.version) != used.before {
                return Err(cursor_conflict(&used.table_name, name, reader.head()?.version));
            }
        }
        Ok(())
    }

    /// `new_tables` has the lasting id of each table that the commit creates, by its provisional one.
    pub(super) fn apply(
        &self,
        reader: Reader<'_>,
        branch: BranchId,
        new_tables: &BTreeMap<TableId, TableId>,
        edit: &mut Edit,
    ) -> Result<()> {
        for ((table, name), used) in self.cursors.iter().filter(|(_, used)| used.before != used.after) {
            match (used.after, new_tables.get(table)) {
                (None, _) => edit.remove_cursor(*table, name),
                (Some(version), Some(new)) => {
                    edit.set_cursor(*new, name, &Cursor { version, anchor: version })?
                }
                (Some(version), None) if reader.has_table(*table)? => {
                    let cursor = cursor_at(reader, *table, reader.cursor(*table, name)?, version)?;
                    edit.set_cursor(*table, name, &cursor)?;
                }
                // The table has been dropped, and its cursors with it.
                (Some(_), None) => {}
            }
        }
        self.forgotten_keys.iter().for_each(|key| edit.forget_commit_key(branch, key));
        Ok(())
    }
}

pub(crate) fn cursor_conflict(table: &str, cursor: &str, newest: Version) -> Error {
    let message = format!(
        "conflict on table {table:?}: another writer has made, moved or deleted the cursor {cursor:?} since this \
         transaction began. Nothing was written. Read the cursor again and retry"
    );
    let conflict =
        Conflict { table: table.to_owned(), assumption: Assumption::CursorUnmoved, version: newest };
    Error::conflicting(conflict, message)
}
