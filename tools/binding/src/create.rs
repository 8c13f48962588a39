//! Creating a table and its first rows in one commit.

use bergy::{Assumption, Error, Input, Result, Table, TableDef, Transaction};

/// Creates the table `name` and appends `rows`, or does neither. With `exist_ok`, a table that exists is
/// returned, and gets no rows.
pub fn create_with_rows(
    transaction: &Transaction,
    name: &str,
    definition: TableDef,
    rows: Input,
    exist_ok: bool,
) -> Result<Table> {
    if exist_ok && transaction.table(name).is_ok() {
        return transaction.create_table(definition.exist_ok());
    }
    let table = transaction.create_table(definition)?;
    match table.append(rows) {
        Ok(_) => Ok(table),
        Err(error) => transaction.drop_table(name).and(Err(error)),
    }
}

/// Whether a commit failed because another one created the table first, which `exist_ok` forgives.
pub fn lost_race_for_name(error: &Error) -> bool {
    error.conflict().is_some_and(|conflict| conflict.assumption == Assumption::NameFree)
}
