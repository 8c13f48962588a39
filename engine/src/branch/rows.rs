//! The three-way merge of one table's rows.
//!
//! "Ours" is the state that is written to, and "theirs" the one whose changes since the base it takes in. Only rows
//! that both sides have touched are compared by value, so the cost follows the changes and not the table.

use std::sync::Arc;

use bergy_format::Field;
use bergy_format::record::Operation;

use super::Context;
use super::groups::{Groups, Picked, are_equal, of_side};
use super::identity::Identity;
use crate::Result;
use crate::read::{Diff, Part, Parts};

pub(super) const BASE: usize = 0;
pub(super) const OURS: usize = 1;
pub(super) const THEIRS: usize = 2;

/// What a merge does with a row that both sides have changed, each in its own way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// Fails, and changes nothing.
    #[default]
    Fail,
    /// Leaves the row as main has it.
    Main,
    /// Makes the row as the branch has it.
    Branch,
}

/// One side of a merge.
pub(super) struct Side {
    pub rows: Parts,
    /// Since the base. The removed rows are in the base's pieces.
    pub change: Diff,
}

/// Rows that are in conflict, as the base and each side have them.
#[derive(Clone, Default)]
pub(super) struct Clash {
    /// A row counts once, however many versions it has.
    pub count: u64,
    pub versions: [Parts; 3],
}

pub(super) struct RowMerge<'a> {
    pub context: &'a Context,
    pub identity: Identity,
    /// The columns of the result.
    pub columns: &'a [Field],
    pub on_conflict: OnConflict,
    /// The sets of columns that upserts have matched rows on since the base, where there is no primary key.
    pub upsert_keys: Vec<Vec<Field>>,
    /// For a revert, a later row has taken the key of one that comes back if it is equal in such columns.
    pub operation: Operation,
    pub ours: Side,
    pub theirs: Side,
}

/// What becomes of our rows.
#[derive(Default)]
pub(super) struct RowChanges {
    /// In our pieces.
    pub remove: Parts,
    /// In their pieces.
    pub add: Parts,
    /// Rows that they replaced, and that stay because the new version lost a unique key. In our pieces.
    pub spared: Parts,
}

impl Side {
    pub fn since(context: &Context, base: &Parts, rows: Parts) -> Result<Self> {
        Ok(Self { change: context.net_change(base, &rows)?, rows })
    }

    pub fn has_changed(&self) -> bool {
        !self.change.added.is_empty() || !self.change.removed.is_empty()
    }
}

impl RowMerge<'_> {
    /// Also returns the conflicts, each with what makes its versions those of one row.
    pub fn decide(&self) -> Result<(RowChanges, Vec<(Identity, Clash)>)> {
        let context = self.context;
        let mut removed_by_both =
            self.theirs.change.removed.intersection(&context.files, &self.ours.change.removed)?;
        let removed_by_them = context.without(&self.theirs.change.removed, &removed_by_both)?;
        let mut changes = RowChanges {
            remove: context.follow(&removed_by_them, &self.ours.rows)?,
            add: self.theirs.change.added.clone(),
            spared: Parts::default(),
        };
        if matches!(self.identity, Identity::Origin) {
            // A side that wrote a row again as it was has not changed it, so the other side's change stands.
            let (originals, copies) = self.rewritten(&removed_by_both, &self.theirs.change)?;
            removed_by_both = context.without(&removed_by_both, &originals)?;
            changes.add = context.without(&changes.add, &copies)?;

            let (originals, copies) = self.rewritten(&removed_by_both, &self.ours.change)?;
            removed_by_both = context.without(&removed_by_both, &originals)?;
            changes.remove = context.union(&changes.remove, &copies)?;

            if self.operation == Operation::Revert {
                let back = self.back_already(&removed_by_both, &changes)?;
                let undone = context.versions_of(&self.identity, &back, &removed_by_both)?;
                removed_by_both = context.without(&removed_by_both, &undone)?;
                changes.add = context.without(&changes.add, &back)?;
            }
        }
        let mut clashes = Vec::new();
        for key in &self.upsert_keys {
            let identity = Identity::Key(key.clone());
            let versions = self.upserted(&identity, &removed_by_both, &changes)?;
            removed_by_both = context.without(&removed_by_both, &versions[BASE])?;
            clashes.push((identity.clone(), self.settle(identity, versions, &mut changes)?));
        }
        let versions = self.contested(removed_by_both, &changes)?;
        clashes.push((self.identity.clone(), self.settle(self.identity.clone(), versions, &mut changes)?));
        Ok((changes, clashes))
    }

    /// Those of `base` that a side has replaced by a row with the same key and no origin, and each side's versions of them.
    fn upserted(&self, key: &Identity, base: &Parts, changes: &RowChanges) -> Result<[Parts; 3]> {
        let context = self.context;
        let is_revert = self.operation == Operation::Revert;
        if base.is_empty() && !is_revert {
            return Ok(Default::default());
        }
        let updates = |old: &Parts, added: &Parts| context.versions_of(&Identity::Origin, old, added);
        let our_added = context.without(&self.ours.change.added, &changes.remove)?;
        let sides = [
            base.clone(),
            self.inserted(&self.ours.change, &our_added)?,
            self.inserted(&self.theirs.change, &changes.add)?,
        ];
        let mut picked: [Picked; 3] = Default::default();
        Groups::new(context, sides.to_vec(), key.clone(), &[]).for_each(|group| {
            let [in_base, in_ours, in_theirs] =
                [BASE, OURS, THEIRS].map(|side| !of_side(group, side).is_empty());
            if in_base && (in_ours || in_theirs) || is_revert && in_ours && in_theirs {
                picked.iter_mut().enumerate().for_each(|(side, picked)| picked.add(of_side(group, side)));
            }
        })?;
        let [base, ours, theirs] =
            [BASE, OURS, THEIRS].map(|side| std::mem::take(&mut picked[side]).of(&sides[side]));
        let ours = context.union(&ours, &updates(&base, &our_added)?)?;
        let theirs = context.union(&theirs, &updates(&base, &changes.add)?)?;
        Ok([base, ours, theirs])
    }

    /// Those of `rows` that a side deleted and then added again with the same values, and the rows that it added so.
    fn rewritten(&self, rows: &Parts, change: &Diff) -> Result<(Parts, Parts)> {
        let deleted = self.not_updated(rows, change)?;
        if deleted.is_empty() || change.added.is_empty() {
            return Ok(Default::default());
        }
        self.equal_rows(deleted, self.inserted(change, &change.added)?)
    }

    /// Their versions of those of `rows` that we deleted, where we have since added an equal row.
    fn back_already(&self, rows: &Parts, changes: &RowChanges) -> Result<Parts> {
        let deleted = self.not_updated(rows, &self.ours.change)?;
        let theirs = self.context.versions_of(&self.identity, &deleted, &changes.add)?;
        if theirs.is_empty() {
            return Ok(theirs);
        }
        let ours = self
            .context
            .without(&self.inserted(&self.ours.change, &self.ours.change.added)?, &changes.remove)?;
        Ok(self.equal_rows(theirs, ours)?.0)
    }

    /// Those of `rows` of which a side has no new version.
    fn not_updated(&self, rows: &Parts, change: &Diff) -> Result<Parts> {
        self.context.without(rows, &self.context.versions_of(&self.identity, &change.added, rows)?)
    }

    /// Those of a side's `added` rows that no update made from a row that it removed.
    fn inserted(&self, change: &Diff, added: &Parts) -> Result<Parts> {
        let updates = self.context.versions_of(&Identity::Origin, &change.removed, added)?;
        self.context.without(added, &updates)
    }

    /// The rows of each set that have an equal one in the other. Each row is in one pair at the most.
    fn equal_rows(&self, old: Parts, new: Parts) -> Result<(Parts, Parts)> {
        let mut originals = Picked::default();
        let mut copies = Picked::default();
        Groups::new(self.context, vec![old.clone(), new.clone()], Identity::Values, self.columns).for_each(
            |equal_rows| {
                let old = of_side(equal_rows, 0);
                let new = of_side(equal_rows, 1);
                let pairs = old.len().min(new.len());
                originals.add(&old[..pairs]);
                copies.add(&new[..pairs]);
            },
        )?;
        Ok((originals.of(&old), copies.of(&new)))
    }

    /// The versions of each row that both sides have touched: both removed its base version, or both have a new one.
    fn contested(&self, base: Parts, changes: &RowChanges) -> Result<[Parts; 3]> {
        let context = self.context;
        let versions = |a: &Parts, b: &Parts, among: &Parts| {
            let of = |rows| context.versions_of(&self.identity, rows, among);
            context.union(&of(a)?, &of(b)?)
        };
        // Those of our rows that are already to go have been settled.
        let ours =
            versions(&base, &changes.add, &context.without(&self.ours.change.added, &changes.remove)?)?;
        let theirs = versions(&base, &ours, &changes.add)?;
        Ok([base, ours, theirs])
    }

    /// The three-way rule: a side's version wins if the other side's equals it, or equals the base's.
    fn settle(&self, identity: Identity, sides: [Parts; 3], changes: &mut RowChanges) -> Result<Clash> {
        let context = self.context;

        let mut replaced = Picked::default();
        let mut left_out = Picked::default();
        let mut clashing: [Picked; 3] = Default::default();
        let mut count = 0;
        Groups::new(context, sides.to_vec(), identity, self.columns).for_each(|group| {
            let [base, ours, theirs] = [BASE, OURS, THEIRS].map(|side| of_side(group, side));
            let takes_theirs = if are_equal(theirs, base) || are_equal(theirs, ours) {
                false
            } else if are_equal(ours, base) {
                true
            } else {
                count += 1;
                clashing.iter_mut().zip([base, ours, theirs]).for_each(|(picked, rows)| picked.add(rows));
                self.on_conflict == OnConflict::Branch
            };
            if takes_theirs { replaced.add(ours) } else { left_out.add(theirs) }
        })?;
        changes.remove = context.union(&changes.remove, &replaced.of(&sides[OURS]))?;
        changes.add = context.without(&changes.add, &left_out.of(&sides[THEIRS]))?;
        let versions = [BASE, OURS, THEIRS].map(|side| std::mem::take(&mut clashing[side]).of(&sides[side]));
        Ok(Clash { count, versions })
    }

    /// Leaves alone the rows that would only be replaced by equal ones, as most are after an overwrite.
    ///
    /// Scattered rows cost a page each to read, so it does not look at those, nor at a large load beside a few removals.
    pub fn skip_unchanged(&self, changes: &mut RowChanges) -> Result<()> {
        const MOST_ROWS_READ_FOR_ONE: u64 = 16;
        let is_dense =
            |part: &&Arc<Part>| part.rows * MOST_ROWS_READ_FOR_ONE >= u64::from(part.piece.info.rows);
        let dense: Parts = changes.remove.iter().filter(is_dense).cloned().collect();
        if !(1..=dense.rows() * MOST_ROWS_READ_FOR_ONE).contains(&changes.add.rows()) {
            return Ok(());
        }
        let (old, new) = self.equal_rows(dense, changes.add.clone())?;
        changes.remove = self.context.without(&changes.remove, &old)?;
        changes.add = self.context.without(&changes.add, &new)?;
        Ok(())
    }

    /// Whether a side has given some row of the base another value in this column.
    pub fn has_updated(&self, side: &Side, column: &Field) -> Result<bool> {
        let Diff { added, removed } = &side.change;
        let new = self.context.versions_of(&self.identity, removed, added)?;
        let old = self.context.versions_of(&self.identity, &new, removed)?;
        let mut differs = false;
        Groups::new(self.context, vec![old, new], self.identity.clone(), std::slice::from_ref(column))
            .for_each(|group| differs |= !are_equal(of_side(group, 0), of_side(group, 1)))?;
        Ok(differs)
    }
}
