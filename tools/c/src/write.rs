//! The verbs that change rows. Each also takes the options `message` and `commit_key`.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use bergy::{Expr, Result, Table, lit};

use crate::db::{CommitInfo, Db, write};
use crate::error::{Failure, invalid};
use crate::json::{self, Object};
use crate::options::Options;
use crate::pointers::{required, text};
use crate::rows::{Rows, Source};

/// The table of a write, which carries the labels that are left in its options.
unsafe fn target(db: Option<&Db>, table: *const c_char, options: Options) -> Result<Table> {
    required(db, "db")?.table(unsafe { text(table, "table") }?, &options.finish_with_labels()?)
}

/// Adds rows.
///
/// Options: message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_append(
    db: Option<&Db>,
    table: *const c_char,
    rows: Option<&Rows>,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let source = unsafe { Source::take(rows) }?;
        let table = unsafe { target(db, table, Options::parse(options)?) }?;
        table.append(source.input(&*table.schema()?)?)
    })
}

/// Adds rows, each in place of any row with its key.
///
/// Options: on (the primary key by default), message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_upsert(
    db: Option<&Db>,
    table: *const c_char,
    rows: Option<&Rows>,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let source = unsafe { Source::take(rows) }?;
        let mut options = unsafe { Options::parse(options) }?;
        let on: Option<Vec<String>> = options.take("on")?;
        let table = unsafe { target(db, table, options) }?;
        let input = source.input(&*table.schema()?)?;
        match on {
            Some(on) => table.upsert_on(on, input),
            None => table.upsert(input),
        }
    })
}

/// Replaces all rows, or those that match a filter.
///
/// Options: where, params, message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_overwrite(
    db: Option<&Db>,
    table: *const c_char,
    rows: Option<&Rows>,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let source = unsafe { Source::take(rows) }?;
        let mut options = unsafe { Options::parse(options) }?;
        let filter = options.filter()?;
        let table = unsafe { target(db, table, options) }?;
        let input = source.replacement(&*table.schema()?)?;
        match filter {
            Some(filter) => table.overwrite_where(filter, input),
            None => table.overwrite(input),
        }
    })
}

/// Replaces each partition that `rows` has a row of.
///
/// Options: message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_overwrite_partitions(
    db: Option<&Db>,
    table: *const c_char,
    rows: Option<&Rows>,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let source = unsafe { Source::take(rows) }?;
        let table = unsafe { target(db, table, Options::parse(options)?) }?;
        table.overwrite_partitions(source.input(&*table.schema()?)?)
    })
}

/// Removes the rows that match a filter.
///
/// Options: where (required), params, message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_delete(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let mut options = unsafe { Options::parse(options) }?;
        let filter = options.filter()?;
        let table = unsafe { target(db, table, options) }?;
        table.delete(filter.ok_or_else(no_filter)?)
    })
}

/// Sets columns in the rows that match a filter.
///
/// Options: values, values_sql, where (required), params, message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_update(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let mut options = unsafe { Options::parse(options) }?;
        let values: Object = options.take_or_default("values")?;
        let formulas: Object = options.take_or_default("values_sql")?;
        let filter = options.filter()?;
        let table = unsafe { target(db, table, options) }?;
        let mut assignments = Vec::new();
        for (column, value) in values.0 {
            assignments.push((column, lit(json::value(value)?)));
        }
        for (column, formula) in formulas.0 {
            let sql: String = json::parse(formula)
                .map_err(|cause| invalid(format!("the SQL for {column:?} is wrong: {cause}")))?;
            assignments.push((column, Expr::sql(sql, [])));
        }
        table.update(assignments, filter.ok_or_else(no_filter)?)
    })
}

fn no_filter() -> bergy::Error {
    invalid("the option \"where\" is missing. For every row, give it as \"true\"")
}
