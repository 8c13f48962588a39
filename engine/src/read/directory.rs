//! The tables of a version, by name and by id.

use std::sync::Arc;

use bergy_format::{BranchId, TableId, Version};
use rpds::RedBlackTreeMapSync as Map;

use crate::cache::CacheKey;
use crate::catalog::Reader;
use crate::error::excerpt;
use crate::piece::Files;
use crate::{Error, Result};

/// Copies share structure, so a change costs the same however many tables there are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Directory {
    names: Map<TableId, String>,
    /// By the name in lower case: no two tables have names that differ only in case.
    ids: Map<String, TableId>,
}

/// Not `fold_name`: a store may hold two tables whose names differ only in the form of a small sigma.
fn lower_case(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

impl Directory {
    pub fn len(&self) -> usize {
        self.names.size()
    }

    pub fn name_of(&self, table: TableId) -> Option<&String> {
        self.names.get(&table)
    }

    /// The table that has this name in any letter case, with its own spelling.
    pub fn find(&self, name: &str) -> Option<(String, TableId)> {
        let table = *self.ids.get(&lower_case(name))?;
        Some((self.name_of(table)?.clone(), table))
    }

    /// The error for a name that [`Self::find`] does not find.
    pub fn missing(&self, name: &str) -> Error {
        let known = match self.len() {
            0 => "There are no tables".to_owned(),
            _ => format!("The tables are: {}", self.sorted_names().join(", ")),
        };
        Error::not_found(format!("there is no table {:?}. {}", excerpt(name), excerpt(&known)))
    }

    /// In the order of their names.
    pub fn tables(&self) -> Vec<(&String, TableId)> {
        let mut tables: Vec<_> = self.names.iter().map(|(table, name)| (name, *table)).collect();
        tables.sort_unstable();
        tables
    }

    pub fn ids(&self) -> impl Iterator<Item = TableId> {
        self.names.keys().copied()
    }

    pub fn sorted_names(&self) -> Vec<String> {
        self.tables().into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// Names a table, or takes it out. Another table that has the name is taken out.
    pub fn set_name(&mut self, table: TableId, name: Option<&str>) {
        if let Some(old) = self.names.get(&table) {
            self.ids.remove_mut(&lower_case(old));
            self.names.remove_mut(&table);
        }
        if let Some(name) = name {
            let key = lower_case(name);
            if let Some(holder) = self.ids.get(&key) {
                self.names.remove_mut(holder);
            }
            self.ids.insert_mut(key, table);
            self.names.insert_mut(table, name.to_owned());
        }
    }

    /// One line's tables in the directory that the version `written_by` wrote.
    pub fn of_line(
        files: &Files,
        reader: Reader<'_>,
        written_by: Version,
        branch: BranchId,
    ) -> Result<Arc<Self>> {
        if let Some(cached) = files.cache.get(CacheKey::Directory(written_by, branch)) {
            return Ok(cached);
        }
        let directory = match Self::advance_cached(files, reader, written_by, branch)? {
            Some(directory) => directory,
            None => {
                let mut directory = Self::default();
                for (table, name) in reader.table_names(written_by)? {
                    directory.set_name(table, (name.branch == branch).then_some(&name.name));
                }
                directory
            }
        };
        let directory = Arc::new(directory);
        if reader.committed {
            files.cache.put(
                CacheKey::Directory(written_by, branch),
                directory.clone(),
                256 * (1 + directory.len()),
            );
        }
        Ok(directory)
    }

    /// Starts from a recent directory in the cache, and reads only the names of the tables that changed since.
    fn advance_cached(
        files: &Files,
        reader: Reader<'_>,
        written_by: Version,
        branch: BranchId,
    ) -> Result<Option<Self>> {
        const MOST_STEPS_BACK: usize = 16;
        if !reader.has_name_records(written_by)? {
            return Ok(None);
        }
        let mut changed = Vec::new();
        let mut version = written_by;
        for _ in 0..MOST_STEPS_BACK {
            let before = Version(version.0.saturating_sub(1));
            let Some((record, before)) =
                reader.version_if_kept(version)?.zip(reader.version_if_kept(before)?)
            else {
                break;
            };
            if record.branch == branch {
                changed.extend(record.changes.iter().map(|change| change.table));
            }
            version = before.directory;
            if let Some(cached) = files.cache.get::<Self>(CacheKey::Directory(version, branch)) {
                let mut directory = Self::clone(&cached);
                for table in changed {
                    directory.set_name(
                        table,
                        reader.table_name(table, written_by)?.map(|name| name.name).as_deref(),
                    );
                }
                return Ok(Some(directory));
            }
        }
        Ok(None)
    }
}
