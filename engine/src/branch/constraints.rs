//! Holding the rows of one side of a merge to the rules of the other.

use std::sync::Arc;

use bergy_format::Field;

use super::Context;
use super::definition::Obstacle;
use super::groups::{Groups, Picked, are_equal, of_side};
use super::identity::Identity;
use super::rows::{Clash, OnConflict, RowChanges, RowMerge};
use crate::expr::{Binder, Relations};
use crate::read::{Chunks, Constraint, Parts, ScanLimits, find};
use crate::schema::TableSchema;
use crate::{Result, col, lit};

/// A rule of `merged` that some of `rows` break, alone or beside `others`. They are known to meet those of `own`.
pub(super) fn breach(
    context: &Context,
    rows: &Parts,
    own: &Arc<TableSchema>,
    merged: &Arc<TableSchema>,
    others: Parts,
) -> Result<Option<Obstacle>> {
    if rows.is_empty() || own.definition == merged.definition {
        return Ok(None);
    }
    for column in merged.columns() {
        let name = &column.name;
        let before = own.field(column.id);
        if before
            .is_some_and(|old| old.ty != column.ty && !old.ty.widens_to(&column.ty) && !column.ty.is_nested())
        {
            return Ok(Some(format!("one side wrote rows with another type in the column {name:?}")));
        }
        if column.required && before.is_none_or(|old| !old.required) && has_null(context, rows, column)? {
            return Ok(Some(format!(
                "one side requires the column {name:?}, and the other wrote a null there"
            )));
        }
    }
    let others = [others];
    for constraint in Constraint::added(own, merged)? {
        if let Some(violation) = constraint.violation(&context.files, &context.call, rows, &others)? {
            return Ok(Some(format!(
                "one side has {constraint}, and with the other's rows {}",
                violation.clause()
            )));
        }
    }
    Ok(None)
}

/// The rows that have no null in `key`. The others equal no row.
fn with_whole_key(context: &Context, rows: &Parts, key: &[Field]) -> Result<Parts> {
    let filter = key.iter().fold(lit(true), |filter, field| filter.and(col(&field.name).is_not_null()));
    let predicate = Binder { schema: &Relations::plain(key), now: 0 }.predicate(&filter)?;
    find(&context.files, &context.call, std::slice::from_ref(rows), &predicate.into())
}

fn has_null(context: &Context, rows: &Parts, column: &Field) -> Result<bool> {
    for chunk in Chunks::all(&context.files, rows, vec![column.clone()], ScanLimits::full(&context.files)) {
        context.call.check_cancelled()?;
        if chunk?.arrays[0].null_count() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl RowMerge<'_> {
    /// Keeps two different rows, one from each side, from sharing a unique key.
    ///
    /// The losing row becomes what it is on the winning side. That version may hold a key which a further row of the
    /// losing side has taken, so this repeats until nothing clashes. Each round settles some row for good.
    pub fn separate(&self, key: &[Field], changes: &mut RowChanges) -> Result<Clash> {
        let context = self.context;
        let mut all = Clash::default();
        let mut our_rows = self.ours.change.added.clone();
        loop {
            let ours = context.without(&our_rows, &changes.remove)?;
            let clash = self.shared_keys(key, &ours, changes)?;
            let [_, ours, theirs] = &clash.versions;
            if clash.count == 0 {
                return Ok(all);
            }
            if self.on_conflict == OnConflict::Branch {
                changes.remove = context.union(&changes.remove, ours)?;
                changes.add = context
                    .union(&changes.add, &context.versions_of(&self.identity, ours, &self.theirs.rows)?)?;
            } else {
                let spared = context.versions_of(&self.identity, theirs, &changes.remove)?;
                changes.add = context.without(&changes.add, theirs)?;
                changes.remove = context.without(&changes.remove, &spared)?;
                our_rows = context.union(&our_rows, &spared)?;
            }
            all.count += clash.count;
            for (known, found) in all.versions.iter_mut().zip(&clash.versions) {
                *known = context.union(known, found)?;
            }
        }
    }

    /// Where both sides have the very same row, it leaves theirs out.
    fn shared_keys(&self, key: &[Field], ours: &Parts, changes: &mut RowChanges) -> Result<Clash> {
        if ours.is_empty() || changes.add.is_empty() {
            return Ok(Clash::default());
        }
        let mut repeated = Picked::default();
        let mut our_rows = Picked::default();
        let mut their_rows = Picked::default();
        let mut count = 0;
        let sides =
            vec![with_whole_key(self.context, ours, key)?, with_whole_key(self.context, &changes.add, key)?];
        Groups::new(self.context, sides, Identity::Key(key.to_vec()), self.columns).for_each(
            |group| match (of_side(group, 0), of_side(group, 1)) {
                (ours, theirs) if are_equal(ours, theirs) => repeated.add(theirs),
                (ours, theirs) if group.len() > 1 => {
                    count += 1;
                    our_rows.add(ours);
                    their_rows.add(theirs);
                }
                _ => {}
            },
        )?;
        let versions = [Parts::default(), our_rows.of(ours), their_rows.of(&changes.add)];
        changes.add = self.context.without(&changes.add, &repeated.of(&changes.add))?;
        Ok(Clash { count, versions })
    }
}
