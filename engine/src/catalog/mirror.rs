//! Making a backup's records those of its store. They go straight into the checkpoint file, in one transaction, so the
//! backup's own log stays empty. That is how a later update knows that nobody has written to it.

use std::collections::BTreeMap;

use bergy_format::edit::LogPosition;
use bergy_format::keys;

use super::records::{Order, Writer};
use super::write_lock::WriteLock;
use super::{Catalog, CatalogWriter, Reader};
use crate::Result;
use crate::call::Wait;

/// So many records of each catalog are compared at once.
const RECORDS_PER_STEP: usize = 4096;
/// No key starts with this byte.
const END_OF_KEYS: u8 = 0xff;

/// The write lock of a backup.
pub(crate) struct Mirror<'a> {
    catalog: &'a Catalog,
    wait: Wait<'a>,
    _lock: WriteLock<'a>,
}

pub(crate) struct MirrorRecords<'a, 'w> {
    writer: &'a mut Writer<'w>,
    old: LogPosition,
    spare_salt: u64,
}

impl CatalogWriter {
    pub fn mirror<'a>(&'a self, wait: Wait<'a>) -> Result<Mirror<'a>> {
        let lock = self.0.lock_for_writing(wait)?;
        // It repairs the file, if an update was cut short.
        self.0.membership(wait)?;
        Ok(Mirror { catalog: &self.0, wait, _lock: lock })
    }
}

impl Mirror<'_> {
    /// Commits, durably, what `change` does. No edit may follow the checkpoint.
    pub fn commit(&self, change: impl FnOnce(&mut MirrorRecords<'_, '_>) -> Result<()>) -> Result<()> {
        self.catalog.change_checkpoint_file(self.wait, self.wait.limit(), |writer| {
            let old = writer.reader().require(keys::POSITION)?;
            change(&mut MirrorRecords { writer, old, spare_salt: self.catalog.dir.disk.random() })
        })
    }
}

impl MirrorRecords<'_, '_> {
    /// Changes the records that differ from those of `source`.
    pub fn copy(&mut self, source: Reader<'_>) -> Result<()> {
        let mut start = Vec::new();
        while start != [END_OF_KEYS] {
            let mut wanted = BTreeMap::new();
            let mut end = vec![END_OF_KEYS];
            source.scan(start.clone()..vec![END_OF_KEYS], Order::Ascending, |key, stored| {
                if wanted.len() == RECORDS_PER_STEP {
                    end = key.to_vec();
                    return Ok(false);
                }
                wanted.insert(key.to_vec(), stored.to_vec());
                Ok(true)
            })?;
            self.make_equal(start, &end, wanted)?;
            start = end;
        }
        let end: LogPosition = source.require(keys::POSITION)?;
        // Open handles take a new salt for another store. It changes only if the store began as a copy of this folder.
        let salt = if self.old.salt == end.salt { self.spare_salt } else { self.old.salt };
        self.writer.set_position(&LogPosition { sequence: self.old.sequence + 1, ..end.of_backup(salt) })
    }

    /// Leaves exactly `wanted` between the two keys.
    fn make_equal(
        &mut self,
        mut start: Vec<u8>,
        end: &[u8],
        mut wanted: BTreeMap<Vec<u8>, Vec<u8>>,
    ) -> Result<()> {
        loop {
            let mut stale = Vec::new();
            self.writer.reader().scan(start..end.to_vec(), Order::Ascending, |key, stored| {
                match wanted.get(key) {
                    Some(same) if same == stored => drop(wanted.remove(key)),
                    Some(_) => {}
                    None => stale.push(key.to_vec()),
                }
                Ok(stale.len() < RECORDS_PER_STEP)
            })?;
            stale.iter().try_for_each(|key| self.writer.remove(key))?;
            match stale.get(RECORDS_PER_STEP - 1) {
                Some(last) => start = last.clone(),
                None => break,
            }
        }
        wanted.iter().try_for_each(|(key, stored)| self.writer.put_sealed(key, stored))
    }
}
