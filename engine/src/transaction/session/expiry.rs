//! The statement that sets when a table's rows expire.

use std::collections::BTreeMap;
use std::time::Duration;

use bergy_format::TableId;
use bergy_format::record::{Expiry, Operation};
use parking_lot::Mutex;

use super::Session;
use crate::commit::{Assume, Proposal};
use crate::schema::TableSchema;
use crate::{Commit, Error, Result};

/// The expiries that a transaction has set or removed.
#[derive(Default)]
pub(super) struct Expiries(Mutex<BTreeMap<TableId, Option<Expiry>>>);

impl Expiries {
    pub fn add_to(&self, mut proposal: Proposal) -> Proposal {
        let mut expiries = self.0.lock();
        for table in &mut proposal.tables {
            table.actions.expiry = expiries.remove(&table.id);
            table.assumes.extend(table.actions.expiry.map(|_| Assume::SameSchema));
        }
        proposal
    }
}

fn bind(schema: &TableSchema, column: &str, age: Duration) -> Result<Expiry> {
    let field = schema.column(column)?;
    if Expiry::unit_nanos(&field.ty).is_none() {
        return Err(Error::invalid(format!(
            "rows cannot expire by column {:?}, whose type is {}. Name a date or a timestamp",
            field.name, field.ty
        )));
    }
    if age < Duration::from_millis(1) {
        return Err(Error::invalid("rows cannot expire at an age below a millisecond. Give one such as 30d"));
    }
    Ok(Expiry { column: field.id, age: u64::try_from(age.as_micros()).unwrap_or(u64::MAX) })
}

impl Session {
    /// `rule` is a column and an age. Setting the rule that is in force changes nothing.
    pub fn set_expiry(&self, table: TableId, name: &str, rule: Option<(&str, Duration)>) -> Result<Commit> {
        self.change(|writes| {
            let work = writes.work(table, name)?;
            let expiry = rule.map(|(column, age)| bind(&work.schema, column, age)).transpose()?;
            let stored = self.committer.versions.catalog.read(|reader| reader.properties(table))?.expiry;
            let mut expiries = self.expiries.0.lock();
            if *expiries.get(&table).unwrap_or(&stored) != expiry {
                expiries.insert(table, expiry);
                work.did(Operation::Alter);
            }
            Ok((0, 0))
        })
    }
}
