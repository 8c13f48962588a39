//! Building an edit. It is only a value: nothing changes until a write transaction applies it.

use bergy_format::edit::Step;
use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    Definition, Entry, Expired, Head, KeyedCommit, Retention, Sequence, TableName, TableRecord, Tag,
    VersionRecord,
};
use bergy_format::seal::{self, Record};
use bergy_format::{DefinitionId, EntryId, TableId, Version};

use crate::Result;

/// All that one commit does to the catalog.
#[derive(Debug, Default)]
pub(crate) struct Edit {
    pub(super) steps: Vec<Step>,
}

/// Names a record that a walk has found, for its removal.
#[derive(Clone, Debug)]
pub(crate) struct RecordId(pub(super) Vec<u8>);

impl Edit {
    pub(super) fn put(&mut self, key: impl Into<Vec<u8>>, record: &impl Record) -> Result<()> {
        self.steps.push(Step::Put { key: key.into(), body: seal::body(record)? });
        Ok(())
    }

    pub(super) fn remove_key(&mut self, key: impl Into<Vec<u8>>) {
        self.steps.push(Step::Remove { key: key.into() });
    }

    pub fn remove(&mut self, record: &RecordId) {
        self.remove_key(&record.0[..]);
    }

    pub fn set_head(&mut self, head: &Head) -> Result<()> {
        self.put(keys::HEAD, head)
    }

    pub fn set_retention(&mut self, retention: &Retention) -> Result<()> {
        self.put(keys::RETENTION, retention)
    }

    pub fn set_expired(&mut self, expired: &Expired) -> Result<()> {
        self.put(keys::EXPIRED, expired)
    }

    pub fn set_sequence(&mut self, id: u64, last: i64) -> Result<()> {
        self.put(keys::sequence(id), &Sequence { last })
    }

    pub fn set_tag(&mut self, name: &str, version: Version) -> Result<()> {
        self.put(keys::tag(name), &Tag { version })
    }

    pub fn remove_tag(&mut self, name: &str) {
        self.remove_key(keys::tag(name));
    }

    /// Records why automatic maintenance failed, or that it has stopped failing.
    pub fn set_maintenance_failure(&mut self, failure: Option<&String>) -> Result<()> {
        match failure {
            Some(failure) => self.put(keys::FAILURE, failure)?,
            None => self.remove_key(keys::FAILURE),
        }
        Ok(())
    }

    pub fn add_commit_key(&mut self, key: &str, commit: &KeyedCommit) -> Result<()> {
        self.put(keys::commit_key(key), commit)
    }

    pub fn add_version(&mut self, version: Version, record: &VersionRecord) -> Result<()> {
        self.put(keys::version(version), record)
    }

    pub fn add_definition(
        &mut self,
        table: TableId,
        id: DefinitionId,
        definition: &Definition,
    ) -> Result<()> {
        self.put(keys::definition(table, id), definition)
    }

    /// The table must have no live name.
    pub fn add_name(&mut self, table: TableId, name: &TableName) -> Result<()> {
        self.put(keys::name(table, Version::LIVE), name)
    }

    pub fn retire_name(&mut self, table: TableId, until: Version) {
        self.steps.push(Step::Move { from: keys::name(table, Version::LIVE), to: keys::name(table, until) });
    }

    /// Takes the place of a live record that has not been retired.
    pub fn set_table_record(&mut self, table: TableId, record: &TableRecord) -> Result<()> {
        self.put(TableKey::bytes(table, Version::LIVE, TableKey::STATE), record)
    }

    pub fn retire_table_record(&mut self, table: TableId, until: Version) {
        self.retire_entry(table, TableKey::STATE, until);
    }

    pub fn add_entry(&mut self, table: TableId, id: EntryId, entry: &Entry) -> Result<()> {
        self.put(TableKey::bytes(table, Version::LIVE, id), entry)
    }

    pub fn retire_entry(&mut self, table: TableId, id: EntryId, until: Version) {
        let key = |until| TableKey::bytes(table, until, id);
        self.steps.push(Step::Move { from: key(Version::LIVE), to: key(until) });
    }
}
