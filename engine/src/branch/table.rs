//! The three-way merge of one table: its definition, its rows, and whether those fit each other.

use std::sync::Arc;

use bergy_format::record::{Definition, Operation};
use bergy_format::{Field, TableId};

use super::Context;
use super::conflict::{RowListing, TableConflict};
use super::constraints::breach;
use super::definition::{Obstacle, merge_definitions};
use super::identity::Identity;
use super::rows::{Clash, OnConflict, RowChanges, RowMerge, Side};
use crate::Result;
use crate::read::{Parts, PinnedVersion};
use crate::schema::{TableSchema, same_name};
use crate::transaction::{Incoming, WriteSet};

/// A table as one version has it.
pub(super) struct Contents {
    pub view: Arc<PinnedVersion>,
    pub table: TableId,
    pub schema: Arc<TableSchema>,
    pub rows: Parts,
}

impl Contents {
    pub fn at(view: &Arc<PinnedVersion>, table: TableId) -> Result<Self> {
        let state = view.state(table)?;
        Ok(Self { view: view.clone(), table, schema: state.schema, rows: state.parts })
    }

    /// With the transaction's own writes.
    pub fn seen_by(writes: &mut WriteSet, table: TableId) -> Result<Self> {
        let view = writes.view.clone();
        let work = writes.work(table, "")?;
        let [mut rows, staged] = work.rows(&view)?;
        staged.iter().for_each(|part| rows.insert(part.clone()));
        Ok(Self { view, table, schema: work.schema.clone(), rows })
    }

    pub fn differs_from(&self, context: &Context, base: &Self) -> Result<bool> {
        Ok(self.schema.definition != base.schema.definition
            || Side::since(context, &base.rows, self.rows.clone())?.has_changed())
    }
}

pub(super) struct TableMerge<'a> {
    pub context: &'a Context,
    pub name: &'a str,
    pub base: Contents,
    pub ours: Contents,
    pub theirs: Contents,
    pub on_conflict: OnConflict,
    /// A merge or a revert.
    pub operation: Operation,
}

impl TableMerge<'_> {
    /// What to do to our table. It is nothing if they changed nothing, or if the table as a whole is in conflict.
    pub fn plan(&self, conflicts: &mut Vec<TableConflict>) -> Result<Option<Incoming>> {
        let Self { context, base, ours, theirs, .. } = self;
        let their_side = Side::since(context, &base.rows, theirs.rows.clone())?;
        if !their_side.has_changed() && theirs.schema.definition == base.schema.definition {
            return Ok(None);
        }
        let [base_definition, our_definition, their_definition] =
            [base, ours, theirs].map(|it| &it.schema.definition);
        let definition = match merge_definitions(base_definition, our_definition, their_definition) {
            Ok(definition) => definition,
            Err(obstacle) => return self.blocked(obstacle, conflicts),
        };
        let schema = TableSchema::new(Default::default(), definition.clone());
        let keeps_key =
            [base, ours, theirs].iter().all(|it| it.schema.definition.primary_key == definition.primary_key);
        let merge = RowMerge {
            context,
            identity: Identity::of(if keeps_key { schema.key_fields() } else { Vec::new() }),
            columns: schema.columns(),
            on_conflict: self.on_conflict,
            operation: self.operation,
            upsert_keys: if keeps_key && schema.has_key() { Vec::new() } else { self.upsert_keys(&schema)? },
            ours: Side::since(context, &base.rows, ours.rows.clone())?,
            theirs: their_side,
        };
        let is_rewrite = self.is_rewritten(theirs)?;
        if self.is_rewritten(ours)? || is_rewrite && merge.ours.has_changed() {
            let obstacle =
                "one side wrote every row again under another definition, and the other changed the table";
            return self.blocked(obstacle.to_owned(), conflicts);
        }
        if let Some(obstacle) = self.lost_values(&merge, &definition)? {
            return self.blocked(obstacle, conflicts);
        }

        let (mut changes, clashes) = merge.decide()?;
        let problem = match self.operation {
            Operation::Revert => "a later commit changed or took the key of",
            _ => "both sides changed",
        };
        for (identity, clash) in clashes {
            conflicts.extend(self.row_conflict(&merge, clash, identity, problem)?);
        }
        let keys = self.other_unique_keys(&schema, keeps_key);
        for (clash, key) in merge.separate(&keys, &mut changes)?.into_iter().zip(keys) {
            let problem = "both sides gave the same unique values to";
            conflicts.extend(self.row_conflict(&merge, clash, Identity::Key(key), problem)?);
        }
        if let Some(obstacle) = self.broken_rule(&merge, &changes, &schema)? {
            return self.blocked(obstacle, conflicts);
        }
        if self.operation == Operation::Merge && !is_rewrite {
            merge.skip_unchanged(&mut changes)?;
        }
        let RowChanges { remove, add, .. } = changes;
        Ok(Some(Incoming { table: ours.table, source: theirs.table, definition, is_rewrite, remove, add }))
    }

    fn blocked(&self, obstacle: Obstacle, conflicts: &mut Vec<TableConflict>) -> Result<Option<Incoming>> {
        conflicts.push(TableConflict::of_table(self.name, obstacle));
        Ok(None)
    }

    /// Whether a replace, a change of type or a restore has left a side with rows that cannot be matched to the base's.
    fn is_rewritten(&self, side: &Contents) -> Result<bool> {
        let is_redefined = side.schema.id != self.base.schema.id && side.view.name_of(side.table).is_some();
        Ok(is_redefined && side.view.table(side.table)?.0.epoch > self.base.view.version)
    }

    /// The columns that either side has upserted on since the base. For a revert, that includes the commit itself.
    /// A primary key that came since counts too, as updates under it record no origins.
    fn upsert_keys(&self, schema: &TableSchema) -> Result<Vec<Vec<Field>>> {
        let base = self.base.view.version;
        let mut keys = Vec::from_iter(schema.has_key().then(|| schema.key_fields()));
        for side in
            [&self.ours, &self.theirs].into_iter().filter(|side| side.view.name_of(side.table).is_some())
        {
            for (ids, version) in side.view.table(side.table)?.0.upsert_keys {
                let is_recent = version > base || version == base && self.operation == Operation::Revert;
                let key: Option<Vec<_>> = ids.iter().map(|id| schema.field(*id).cloned()).collect();
                keys.extend(key.filter(|key| is_recent && !keys.contains(key)));
            }
        }
        Ok(keys)
    }

    /// The sets of columns that must stay unique, beside the one by which rows are matched.
    fn other_unique_keys(&self, schema: &TableSchema, keeps_key: bool) -> Vec<Vec<Field>> {
        schema
            .unique_keys()
            .skip(usize::from(keeps_key && schema.has_key()))
            .map(|key| schema.fields(key))
            .collect()
    }

    fn row_conflict(
        &self,
        merge: &RowMerge<'_>,
        clash: Clash,
        identity: Identity,
        problem: &str,
    ) -> Result<Option<TableConflict>> {
        let rows = match clash.count {
            0 => return Ok(None),
            1 => "1 row".to_owned(),
            count => format!("{count} rows"),
        };
        let views = [&self.base, &self.ours, &self.theirs].map(|it| it.view.clone());
        let listing = RowListing {
            context: self.context.clone(),
            clash,
            identity,
            columns: merge.columns.to_vec(),
            views,
        };
        let problem = format!("{problem} {rows} ({})", listing.examples()?);
        Ok(Some(TableConflict { table: self.name.to_owned(), problem, rows: Some(listing) }))
    }

    /// Whether one side wrote to a column that the other has dropped, or has put another in the place of.
    fn lost_values(&self, merge: &RowMerge<'_>, merged: &Definition) -> Result<Option<Obstacle>> {
        // A revert only brings back old rows, which may well have more columns than the table.
        let sides = match self.operation {
            Operation::Revert => &[(&self.theirs, &merge.theirs)][..],
            _ => &[(&self.theirs, &merge.theirs), (&self.ours, &merge.ours)],
        };
        for (contents, side) in sides {
            let is_lost = |field: &&Field| merged.columns.iter().all(|kept| kept.id != field.id);
            for column in contents.schema.columns().iter().filter(is_lost) {
                let name = &column.name;
                if side.has_changed() && merged.columns.iter().any(|kept| same_name(&kept.name, name)) {
                    return Ok(Some(format!(
                        "one side replaced the column {name:?}, and the other changed rows"
                    )));
                }
                if self.operation != Operation::Revert && merge.has_updated(side, column)? {
                    return Ok(Some(format!(
                        "one side dropped the column {name:?}, and the other changed its values"
                    )));
                }
            }
        }
        Ok(None)
    }

    /// Each side's new rows were held only to that side's definition.
    fn broken_rule(
        &self,
        merge: &RowMerge<'_>,
        changes: &RowChanges,
        merged: &Arc<TableSchema>,
    ) -> Result<Option<Obstacle>> {
        let our_rows = merge.only_ours(changes)?;
        let ours_left = self.context.without(&self.ours.rows, &changes.remove)?;
        let unchanged = self.context.without(&ours_left, &our_rows)?;
        // A key that the two sides' new rows share has been settled already.
        for (rows, written_under, others) in
            [(&changes.add, &self.theirs.schema, ours_left), (&our_rows, &self.ours.schema, unchanged)]
        {
            if let Some(obstacle) = breach(self.context, rows, written_under, merged, others)? {
                return Ok(Some(obstacle));
            }
        }
        Ok(None)
    }
}
