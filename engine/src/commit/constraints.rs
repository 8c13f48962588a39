//! Keeping constraints true across commits that did not see each other.
//!
//! Each statement has checked its rows against its own base. What is left is one side's rows against the other side's
//! new keys and new constraints, in either order.

use std::sync::Arc;

use bergy_format::Version;
use bergy_format::record::TableRecord;

use super::validate::Broken;
use super::{Actions, Assume, Proposal, TableProposal};
use crate::call::CallContext;
use crate::catalog::Reader;
use crate::piece::Files;
use crate::read::{Constraint, Parts, TableState, common_key, load_schema};
use crate::schema::TableSchema;
use crate::{Assumption, ErrorKind, Result};

/// Whether the proposal has skipped loading the table, and must now check its rows against a new constraint.
pub(super) fn must_catch_up(
    files: &Files,
    reader: Reader<'_>,
    table: &TableProposal,
    newest: &TableRecord,
    base: Version,
) -> Result<bool> {
    let adds_rows = || table.assumes.iter().any(|assume| matches!(assume, Assume::KeysFree));
    if table.seen.is_some() || newest.altered <= base || !adds_rows() {
        return Ok(false);
    }
    let old = load_schema(files, reader, table.id, reader.table_record(table.id, base)?.0.definition)?;
    let new = load_schema(files, reader, table.id, newest.definition)?;
    Ok(!Constraint::added(&old, &new)?.is_empty())
}

/// Loads the tables for which [`must_catch_up`] is true.
pub(super) fn load_constrained(proposal: &mut Proposal) -> Result<()> {
    let base = &proposal.base;
    for table in proposal.tables.iter_mut().filter(|table| !table.is_new) {
        let is_needed = base.versions.catalog.read(|reader| {
            must_catch_up(&base.files, reader, table, &reader.newest_table_record(table.id)?, base.version)
        })?;
        if is_needed {
            table.seen = Some(base.state(table.id)?);
        }
    }
    Ok(())
}

/// One commit since the base, beside a proposal's actions.
pub(super) struct Rival<'a> {
    pub files: &'a Arc<Files>,
    /// The definition before the commit.
    pub earlier: &'a Arc<TableSchema>,
    pub after: &'a TableState,
    pub added: &'a Parts,
    pub actions: &'a Actions,
}

impl Rival<'_> {
    /// Whether it took a key of the proposal's rows, or added a constraint that they break.
    pub fn against_new_rows(&self) -> Result<Option<Broken>> {
        // The keys are as wide as either side has them.
        let schema = self.actions.new_schemas.last().unwrap_or(&self.after.schema);
        for columns in schema.unique_keys() {
            if let Some(key) = common_key(self.files, &self.actions.add, self.added, &schema.fields(columns))?
            {
                let kind = if columns == schema.definition.primary_key { "primary" } else { "unique" };
                let assumed = format!("that its {kind} keys are free");
                return Ok(Some(Broken(Assumption::KeysFree, assumed, format!("added {key}"))));
            }
        }
        if self.earlier.id == self.after.schema.id {
            return Ok(None);
        }
        let constraints = Constraint::added(self.earlier, &self.after.schema)?;
        let others = [self.rows_left(&Parts::default())?];
        let breach = self.first_breach(&constraints, &self.actions.add, &others)?;
        Ok(breach.map(|(constraint, clause)| {
            let assumed = "that its rows meet the table's constraints".to_owned();
            Broken(Assumption::ConstraintsMet, assumed, format!("added {constraint}, and {clause}"))
        }))
    }

    /// Whether it added a row that breaks one of the constraints which the proposal adds.
    pub fn against_new_constraints(&self, constraints: &[Constraint]) -> Result<Option<Broken>> {
        let others = [self.rows_left(self.added)?, self.actions.add.clone()];
        Ok(self.first_breach(constraints, self.added, &others)?.map(|(constraint, clause)| {
            let assumed = format!("that every row meets {constraint}");
            Broken(Assumption::ConstraintsMet, assumed, format!("wrote rows after which {clause}"))
        }))
    }

    /// The table's rows after the commit, without these and without those that the proposal removes.
    fn rows_left(&self, without: &Parts) -> Result<Parts> {
        let mut rows = self.after.parts.clone();
        for taken in [without, &self.actions.remove] {
            rows.intersection(self.files, taken)?
                .iter()
                .try_for_each(|part| rows.subtract(self.files, part))?;
        }
        Ok(rows)
    }

    /// A constraint that `rows` break, and how.
    fn first_breach<'c>(
        &self,
        constraints: &'c [Constraint],
        rows: &Parts,
        others: &[Parts],
    ) -> Result<Option<(&'c Constraint, String)>> {
        for constraint in constraints {
            match constraint.violation(self.files, &CallContext::default(), rows, others) {
                Ok(None) => {}
                Ok(Some(violation)) => return Ok(Some((constraint, violation.clause()))),
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    return Ok(Some((constraint, "it fails on a row".to_owned())));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
