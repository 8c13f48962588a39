//! The records of cursors, and other bookkeeping.

use std::ops::Range;

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{Cursor, Operation, TableRecord};
use bergy_format::{BranchId, TableId, Version};

use crate::Result;
use crate::catalog::Edit;
use crate::catalog::records::{Order, Reader};

impl Reader<'_> {
    pub fn cursor(&self, table: TableId, name: &str) -> Result<Option<Cursor>> {
        self.get(&keys::cursor(table, name))
    }

    /// One table's cursors, sorted by name.
    pub fn cursors(&self, table: TableId) -> Result<Vec<(String, Cursor)>> {
        let found =
            self.cursors_in(keys::cursor(table, "")..keys::cursor(TableId(table.0.saturating_add(1)), ""))?;
        Ok(found.into_iter().map(|(_, name, cursor)| (name, cursor)).collect())
    }

    /// The cursors that hold versions. A dropped table's do not, since nobody could advance or delete them.
    pub fn holding_cursors(&self) -> Result<Vec<(TableId, Cursor)>> {
        let mut holding = Vec::new();
        for (table, _, cursor) in self.cursors_in(keys::all(keys::CURSOR))? {
            holding.extend(self.has_table(table)?.then_some((table, cursor)));
        }
        Ok(holding)
    }

    /// Whether the newest version has the table.
    pub fn has_table(&self, table: TableId) -> Result<bool> {
        let newest = self.get::<TableRecord>(&TableKey::bytes(table, Version::LIVE, TableKey::STATE))?;
        Ok(newest.is_some_and(|newest| newest.operation != Operation::Drop))
    }

    fn cursors_in(&self, records: Range<Vec<u8>>) -> Result<Vec<(TableId, String, Cursor)>> {
        let mut cursors = Vec::new();
        self.scan(records, Order::Ascending, |key, stored| {
            let (table, name) = keys::parse_cursor(key).ok_or_else(|| self.malformed_key())?;
            cursors.push((table, name.to_owned(), self.decode(key, stored)?));
            Ok(true)
        })?;
        Ok(cursors)
    }
}

impl Edit {
    pub fn set_cursor(&mut self, table: TableId, name: &str, cursor: &Cursor) -> Result<()> {
        self.put(keys::cursor(table, name), cursor)
    }

    pub fn forget_commit_key(&mut self, branch: BranchId, key: &str) {
        self.remove_key(keys::commit_key_on(branch, key));
    }

    pub fn remove_cursor(&mut self, table: TableId, name: &str) {
        self.remove_key(keys::cursor(table, name));
    }
}
