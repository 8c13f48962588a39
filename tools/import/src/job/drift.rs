//! Type drift: a column that held `10` yesterday, and is given `10.5` today.
//!
//! A change of type writes the whole table again, so `--merge-schema` makes one only for a value that does not fit.
//! The files' types alone do not tell: `10.0` fits a long.

use std::sync::Arc;

use bergy::{Table, Type};

use super::Job;
use crate::batches::batches;
use crate::error::{Result, quoted};
use crate::plan::Plan;

impl Job<'_> {
    /// Reads the input for as long as a column may still have to change, and plans again for each that must.
    pub(super) fn find_drift(&mut self) -> Result<()> {
        let Some(table) = self.existing.as_ref().filter(|_| self.options().merge_schema) else {
            return Ok(());
        };
        // A fraction in a key is more likely a mistake than a new kind of key.
        let may_drift =
            |plan: &Plan, name: &String| plan.may_drift.contains(name) && !table.primary_key.contains(name);
        while self.plan.may_drift.iter().any(|name| may_drift(&self.plan, name)) {
            let Some(error) = batches(&self.inputs, &self.plan, 1)?.find_map(Result::err) else { break };
            let refused = self.plan.routes.iter().flatten().filter(|route| route.refused.get().is_some());
            let names = refused.map(|route| route.target.name()).filter(|name| may_drift(&self.plan, name));
            let mut drifted = self.plan.drifted.clone();
            drifted.extend(names.cloned());
            if drifted == self.plan.drifted {
                return Err(error);
            }
            self.plan = Arc::new(Plan::new(&self.inputs, &self.survey, Some(&table.columns), drifted)?);
        }
        Ok(())
    }

    /// Each column that changes its type, with the new one.
    fn new_types(&self) -> impl Iterator<Item = (&bergy::Field, Type)> {
        let columns = self.existing.iter().flat_map(|table| &table.columns).zip(self.plan.schema.fields());
        let drifted = columns.filter(|(column, _)| self.plan.drifted.contains(&column.name));
        drifted.filter_map(|(column, field)| Some((column, Type::from_arrow(field).ok()?)))
    }

    /// Gives the table the columns of the plan.
    pub(super) fn change_schema(&self, table: &Table) -> Result<()> {
        for (column, ty) in self.new_types() {
            table.change_type(&column.name, ty, None)?;
        }
        if self.plan.changes_schema {
            table.merge_schema(&self.plan.schema)?;
        }
        Ok(())
    }

    pub(super) fn drift_warnings(&self) -> impl Iterator<Item = String> {
        self.new_types().map(|(column, ty)| {
            format!(
                "column {} changes from {} to {ty}, to hold the input's values. For another type, `bergy alter` has change-type",
                quoted(&column.name),
                column.ty
            )
        })
    }
}
