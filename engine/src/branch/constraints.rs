//! Holding the rows of one side of a merge to the rules of the other.

use std::sync::Arc;

use bergy_format::Field;

use super::Context;
use super::definition::Obstacle;
use super::groups::{Groups, Picked, are_equal, of_side};
use super::identity::Identity;
use super::rows::{Clash, OnConflict, RowChanges, RowMerge};
use crate::Result;
use crate::read::{Chunks, Constraint, Parts, ScanLimits};
use crate::schema::TableSchema;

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
    /// Keeps two different rows, one from each side, from sharing any of these unique keys. Returns each key's clashes.
    ///
    /// The losing row becomes what it is on the winning side. That version may hold some key which a further row of the
    /// losing side has taken, so this repeats until nothing clashes. Each round settles some row for good.
    pub fn separate(&self, keys: &[Vec<Field>], changes: &mut RowChanges) -> Result<Vec<Clash>> {
        let mut clashes = vec![Clash::default(); keys.len()];
        let mut is_settled = false;
        while !is_settled {
            is_settled = true;
            for (key, all) in keys.iter().zip(&mut clashes) {
                let clash = self.shared_keys(key, changes)?;
                if clash.count == 0 {
                    continue;
                }
                is_settled = false;
                self.give_to_winner(&clash, changes)?;
                all.count += clash.count;
                for (known, found) in all.versions.iter_mut().zip(&clash.versions) {
                    *known = self.context.union(known, found)?;
                }
            }
        }
        Ok(clashes)
    }

    fn give_to_winner(&self, clash: &Clash, changes: &mut RowChanges) -> Result<()> {
        let context = self.context;
        let [_, ours, theirs] = &clash.versions;
        if self.on_conflict == OnConflict::Branch {
            let kept_by_them = context.follow(&self.ours.change.removed, &self.theirs.rows)?;
            let only_theirs = context.union(&kept_by_them, &self.theirs.change.added)?;
            changes.remove = context.union(&changes.remove, ours)?;
            changes.add = context.union(&changes.add, &self.other_versions(ours, &only_theirs)?)?;
        } else {
            let spared = self.other_versions(theirs, &changes.remove)?;
            changes.add = context.without(&changes.add, theirs)?;
            changes.remove = context.without(&changes.remove, &spared)?;
            changes.spared = context.union(&changes.spared, &spared)?;
        }
        Ok(())
    }

    /// The rows of `among` that are versions of one of `rows`, those on either side of an upsert included.
    fn other_versions(&self, rows: &Parts, among: &Parts) -> Result<Parts> {
        let mut upserted = Picked::default();
        for key in &self.upsert_keys {
            let sides = vec![rows.clone(), among.clone()];
            Groups::new(self.context, sides, Identity::Key(key.clone()), &[]).for_each(|group| {
                if !of_side(group, 0).is_empty() {
                    upserted.add(of_side(group, 1));
                }
            })?;
        }
        self.context.union(&self.context.versions_of(&self.identity, rows, among)?, &upserted.of(among))
    }

    /// The rows of ours that stay and that their side does not have. Only those can break one of its rules.
    pub fn only_ours(&self, changes: &RowChanges) -> Result<Parts> {
        self.context.without(&self.context.union(&self.ours.change.added, &changes.spared)?, &changes.remove)
    }

    /// Where both sides have the very same row, it leaves theirs out.
    ///
    /// A key that only one side repeats is no clash of rows: that side breaks an index which the other has added.
    fn shared_keys(&self, key: &[Field], changes: &mut RowChanges) -> Result<Clash> {
        let ours = &self.only_ours(changes)?;
        if ours.is_empty() || changes.add.is_empty() {
            return Ok(Clash::default());
        }
        let mut repeated = Picked::default();
        let mut our_rows = Picked::default();
        let mut their_rows = Picked::default();
        let mut count = 0;
        let sides = vec![ours.clone(), changes.add.clone()];
        Groups::new(self.context, sides, Identity::Key(key.to_vec()), self.columns).for_each(
            |group| match (of_side(group, 0), of_side(group, 1)) {
                ([], _) | (_, []) => {}
                (ours, theirs) if are_equal(ours, theirs) => repeated.add(theirs),
                (ours, theirs) => {
                    count += 1;
                    our_rows.add(ours);
                    their_rows.add(theirs);
                }
            },
        )?;
        let versions = [Parts::default(), our_rows.of(ours), their_rows.of(&changes.add)];
        changes.add = self.context.without(&changes.add, &repeated.of(&changes.add))?;
        Ok(Clash { count, versions })
    }
}
