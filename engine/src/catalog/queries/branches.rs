//! The records of branches.

use std::collections::BTreeMap;

use bergy_format::record::{BranchRecord, Definition, Head, KeyedCommit, SharedIds, TableName};
use bergy_format::{BranchId, DefinitionId, TableId, Version, keys};

use crate::Result;
use crate::catalog::Edit;
use crate::catalog::records::{Order, Reader};

impl Reader<'_> {
    /// Absent once it has been merged or dropped.
    pub fn branch(&self, id: BranchId) -> Result<Option<BranchRecord>> {
        self.get(&keys::branch(id))
    }

    /// Oldest first.
    pub fn branches(&self) -> Result<Vec<(BranchId, BranchRecord)>> {
        let mut branches = Vec::new();
        self.scan(keys::all(keys::BRANCH), Order::Ascending, |key, stored| {
            let id = keys::version_in(key).ok_or_else(|| self.malformed_key())?;
            branches.push((BranchId(id.0), self.decode(key, stored)?));
            Ok(true)
        })?;
        if branches.len() != self.head()?.branches as usize {
            return Err(self.corrupt("a branch is missing"));
        }
        Ok(branches)
    }

    /// The branch of every table that is not main's, also where that branch has ended.
    pub fn branch_tables(&self) -> Result<BTreeMap<TableId, BranchId>> {
        let mut tables = BTreeMap::new();
        self.scan(keys::all(keys::NAME), Order::Ascending, |key, stored| {
            let TableName { branch, .. } = self.decode(key, stored)?;
            if branch != BranchId::MAIN {
                tables.insert(keys::table_in(key).ok_or_else(|| self.malformed_key())?, branch);
            }
            Ok(true)
        })?;
        Ok(tables)
    }

    /// Absent unless a branch has cloned this table of main since the store last had no branch.
    pub fn shared_ids(&self, head: &Head, table: TableId) -> Result<Option<SharedIds>> {
        if head.branches == 0 { Ok(None) } else { self.get(&keys::shared_ids(table)) }
    }

    pub fn keyed_commit_on(&self, branch: BranchId, key: &str) -> Result<Option<KeyedCommit>> {
        self.get(&keys::commit_key_on(branch, key))
    }

    pub fn definition_if_kept(&self, table: TableId, id: DefinitionId) -> Result<Option<Definition>> {
        self.get(&keys::definition(table, id))
    }
}

impl Edit {
    pub fn set_branch(&mut self, id: BranchId, record: &BranchRecord) -> Result<()> {
        self.put(keys::branch(id), record)
    }

    /// If main has taken the branch's rows at some version, it takes its commit keys too.
    pub fn remove_branch(&mut self, reader: Reader<'_>, id: BranchId, merged: Option<Version>) -> Result<()> {
        self.remove_key(keys::branch(id));
        let prefix = keys::commit_key_on(id, "");
        reader.scan(
            prefix.clone()..keys::commit_key_on(BranchId(id.0 + 1), ""),
            Order::Ascending,
            |key, stored| {
                self.remove_key(key);
                let text = String::from_utf8_lossy(key.strip_prefix(&prefix[..]).unwrap_or_default());
                if let Some(version) = merged
                    && reader.keyed_commit(&text)?.is_none()
                {
                    self.add_commit_key(
                        &text,
                        &KeyedCommit { version, tables: Vec::new(), ..reader.decode(key, stored)? },
                    )?;
                }
                Ok(true)
            },
        )
    }

    pub fn add_commit_key_on(&mut self, branch: BranchId, key: &str, commit: &KeyedCommit) -> Result<()> {
        self.put(keys::commit_key_on(branch, key), commit)
    }

    pub fn set_shared_ids(&mut self, table: TableId, ids: &SharedIds) -> Result<()> {
        self.put(keys::shared_ids(table), ids)
    }

    pub fn remove_all_shared_ids(&mut self, reader: Reader<'_>) -> Result<()> {
        reader.scan(keys::all(keys::SHARED_IDS), Order::Ascending, |key, _| {
            self.remove_key(key);
            Ok(true)
        })
    }
}
