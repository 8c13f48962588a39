use std::collections::BTreeSet;

use bergy_format::{Field, Version};

use super::{Reading, Table};
use crate::definition::{partition_text, sort_text};
use crate::expr::Predicate;
use crate::read::Parts;
use crate::write::split_parts;
use crate::{Index, Result};

/// A table's definition and size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Its name.
    pub name: String,
    /// The version described.
    pub version: Version,
    /// Its columns, each with the default that a write gives it.
    pub columns: Vec<Field>,
    /// Its partitioning, part by part.
    pub partition_by: Vec<String>,
    /// The columns of its primary key.
    pub primary_key: Vec<String>,
    /// Its column of automatic ids.
    pub auto_id: Option<String>,
    /// Its secondary and unique indexes.
    pub indexes: Vec<Index>,
    /// The name and the condition of each check.
    pub checks: Vec<(String, String)>,
    /// Its sort order, column by column.
    pub sort_by: Vec<String>,
    /// Its rows.
    pub rows: u64,
    /// Deleted rows that its pieces still hold, until a compaction.
    pub deleted_rows: u64,
    /// Partitions that have rows.
    pub partitions: u64,
    /// Its Parquet files.
    pub files: u64,
    /// Its runs of rows in the log.
    pub log_extents: u64,
    /// Its bitmaps of deleted rows.
    pub bitmaps: u64,
    /// What all those and its indexes take on the disk. Older versions are not counted.
    pub bytes: u64,
    /// Why the store's automatic maintenance failed, if it has not succeeded since.
    pub maintenance_failure: Option<String>,
}

/// A table's definition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// Its name.
    pub name: String,
    /// Its columns, each with the default that a write gives it.
    pub columns: Vec<Field>,
    /// Its partitioning, part by part.
    pub partition_by: Vec<String>,
    /// The columns of its primary key.
    pub primary_key: Vec<String>,
    /// Its column of automatic ids.
    pub auto_id: Option<String>,
    /// Its secondary and unique indexes.
    pub indexes: Vec<Index>,
    /// The name and the condition of each check.
    pub checks: Vec<(String, String)>,
    /// Its sort order, column by column.
    pub sort_by: Vec<String>,
}

impl Table {
    /// The table's definition. It costs the same however large the table is, and is not a read in a transaction.
    pub fn outline(&self) -> Result<Outline> {
        self.outline_of(&self.reading(None)?)
    }

    fn outline_of(&self, reading: &Reading<'_>) -> Result<Outline> {
        let schema = &reading.schema;
        let definition = &schema.definition;
        Ok(Outline {
            name: self.present_name(reading)?,
            columns: schema.columns_as_written(),
            partition_by: definition.spec.fields.iter().map(|field| partition_text(schema, field)).collect(),
            primary_key: schema.key_fields().into_iter().map(|field| field.name).collect(),
            auto_id: definition.auto_id.and_then(|auto| Some(schema.field(auto.column)?.name.clone())),
            indexes: definition.indexes.iter().map(|index| Index::of(schema, index)).collect(),
            checks: definition.checks.iter().map(|check| (check.name.clone(), check.sql.clone())).collect(),
            sort_by: definition.sort_order.iter().map(|field| sort_text(schema, field)).collect(),
        })
    }

    /// The table's definition and size. In a transaction it counts the rows, and so is a read of them all.
    pub fn describe(&self) -> Result<Description> {
        let reading = self.reading(None)?;
        if let Some(session) = reading.session {
            session.with(|writes| {
                writes.read(self.id, &Predicate::everything());
                Ok(())
            })?;
        }
        let outline = self.outline_of(&reading)?;
        let sources = reading.parts()?;
        let parts = || sources.iter().flat_map(Parts::iter);
        let bitmaps = || parts().flat_map(|part| &part.bitmaps);
        let mixed = split_parts(&reading.view.files, parts().filter(|part| part.piece.schema.is_mixed()))?;
        let unmixed = sources
            .iter()
            .flat_map(|parts| &parts.partitions)
            .filter(|(_, group)| group.first().is_some_and(|(_, part)| !part.piece.schema.is_mixed()));
        let partitions: BTreeSet<_> = unmixed.map(|(partition, _)| partition).chain(mixed.keys()).collect();
        let files = parts().filter(|part| part.piece.is_file()).count() as u64;
        Ok(Description {
            name: outline.name,
            version: reading.view.version,
            columns: outline.columns,
            partition_by: outline.partition_by,
            primary_key: outline.primary_key,
            auto_id: outline.auto_id,
            indexes: outline.indexes,
            checks: outline.checks,
            sort_by: outline.sort_by,
            rows: reading.rows,
            deleted_rows: parts().map(|part| u64::from(part.piece.info.rows) - part.rows).sum(),
            partitions: partitions.len() as u64,
            files,
            log_extents: parts().count() as u64 - files,
            bitmaps: bitmaps().count() as u64,
            bytes: parts()
                .map(|part| part.piece.bytes() + part.piece.index_bytes())
                .chain(bitmaps().map(|b| b.info.extent.len.into()))
                .sum(),
            maintenance_failure: self.store.instance()?.scheduler.failure()?,
        })
    }

    fn present_name(&self, reading: &Reading<'_>) -> Result<String> {
        let name = match reading.session {
            Some(session) => session.with(|writes| Ok(writes.name_of(self.id).cloned()))?,
            None => reading.view.name_of(self.id).cloned(),
        };
        Ok(name.unwrap_or_else(|| self.name().to_owned()))
    }
}
