//! What a commit does to tables' properties.

use bergy_format::TableId;
use bergy_format::record::{Clock, Expiry, Head, Properties};

use crate::catalog::{Edit, Reader};
use crate::commit::{Name, TableProposal};
use crate::piece::Files;
use crate::{Error, Result};

const DAY_MICROS: i64 = 86_400_000_000;
const YEAR_MICROS: u64 = 365 * DAY_MICROS as u64;

impl Edit {
    /// Reads the clock for the next head.
    ///
    /// A wrong clock stamps the rows too. So a leap forward by more than a table's age makes its expiry wait a day, in
    /// which the clock may be put right. A leap during that wait does not extend it.
    pub fn observe_clock(&mut self, files: &Files, reader: Reader<'_>, head: &Head) -> Result<Clock> {
        let clock = head.clock.observing(files.dir.now());
        let leap = || files.stopwatch.leap(head.clock.wall, clock.wall);
        if head.shortest_expiry.is_none_or(|age| leap() <= age) {
            return Ok(clock);
        }
        for (table, properties) in reader.all_properties()? {
            let waits_until = match properties.expiry_waits_until.filter(|end| head.clock.steady < *end) {
                _ if properties.expiry.is_none_or(|expiry| leap() <= expiry.age) => continue,
                None => clock.steady.saturating_add(DAY_MICROS),
                // No device sleeps so long, so the leap must not pass for the rest of the wait.
                Some(end) if leap() > YEAR_MICROS => end.saturating_add(clock.steady - head.clock.steady),
                Some(_) => continue,
            };
            self.set_properties(table, &Properties { expiry_waits_until: Some(waits_until), ..properties })?;
        }
        Ok(clock)
    }
}

/// Refuses a change that would leave a table's expiry without its column.
pub(super) fn check_expiry_column(reader: Reader<'_>, table: &TableProposal) -> Result<()> {
    let actions = &table.actions;
    let Some((id, _)) = actions.definition.filter(|_| actions.name != Name::Remove) else { return Ok(()) };
    let expiry = actions.expiry.map_or_else(|| reader.properties(table.id).map(|own| own.expiry), Ok)?;
    let Some(expiry) = expiry else { return Ok(()) };
    let definition = match actions.new_schemas.iter().find(|schema| schema.id == id) {
        Some(schema) => schema.definition.clone(),
        None => reader.definition(table.id, id)?,
    };
    if definition.column_once(expiry.column).is_some_and(|field| Expiry::unit_nanos(&field.ty).is_some()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the rows of table {:?} expire by a column of times that this change takes away. Remove the expiry first",
        table.name
    )))
}

/// Stores the expiries that a version sets or removes.
pub(super) fn set_expiries(
    reader: Reader<'_>,
    changes: &[(TableId, Option<Expiry>)],
    head: &mut Head,
    edit: &mut Edit,
) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut all = reader.all_properties()?;
    for (table, expiry) in changes {
        let properties = all.entry(*table).or_default();
        properties.expiry = *expiry;
        properties.expiry_waits_until.take_if(|_| expiry.is_none());
        edit.set_properties(*table, properties)?;
    }
    head.shortest_expiry = all.values().filter_map(|properties| Some(properties.expiry?.age)).min();
    Ok(())
}
