//! Making, listing and removing tables.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use arrow_schema::{Schema, SchemaRef};
use bergy::{Index, Input, Result, TableDef, Transaction, Type};
use bergy_binding::{create_with_rows, lost_race_for_name};
use serde::Deserialize;
use serde_json::json;

use crate::db::{CommitInfo, Db, Scope, write};
use crate::error::{Failure, call, invalid};
use crate::json::{self, Object};
use crate::options::{Labels, Options};
use crate::pointers::{hand_over, optional_text, output, required, text};
use crate::rows::{Rows, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: String,
    r#type: String,
    #[serde(default)]
    required: bool,
}

fn schema_of(columns: &[Column]) -> Result<SchemaRef> {
    let field = |column: &Column| {
        let ty: Type = column.r#type.parse()?;
        Ok(ty.to_arrow(&column.name).with_nullable(!column.required))
    };
    Ok(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?).into())
}

fn definition(name: &str, schema: &SchemaRef, options: &mut Options) -> Result<TableDef> {
    let mut definition = TableDef::new(name, schema.clone())
        .primary_key(options.take_or_default::<Vec<String>>("primary_key")?)
        .sort_by(options.take_or_default::<Vec<String>>("sort_by")?);
    for expression in options.take_or_default::<Vec<String>>("partition_by")? {
        definition = definition.partition_by(expression);
    }
    for (column, value) in options.take_or_default::<Object>("defaults")?.0 {
        definition = definition.default_value(column, json::value(value)?);
    }
    if let Some(column) = options.take::<String>("auto_id")? {
        definition = definition.auto_id(column);
    }
    for columns in options.take_or_default::<Vec<Vec<String>>>("unique")? {
        definition = definition.index(Index::unique(columns));
    }
    for columns in options.take_or_default::<Vec<Vec<String>>>("indexes")? {
        definition = definition.index(Index::on(columns));
    }
    for (name, sql) in options.take_or_default::<BTreeMap<String, String>>("checks")? {
        definition = definition.check(name, sql);
    }
    Ok(definition)
}

/// Creates a table, with its first rows unless `rows` is NULL.
///
/// Options: columns (an Arrow stream's by default), primary_key, partition_by, sort_by, defaults, auto_id,
/// unique and indexes (arrays of arrays of columns), checks, exist_ok, message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_create_table(
    db: Option<&Db>,
    table: *const c_char,
    rows: Option<&Rows>,
    options: *const c_char,
) -> Option<Box<Failure>> {
    call(|| {
        let source = rows.map(|rows| unsafe { Source::take(Some(rows)) }).transpose()?;
        let name = unsafe { text(table, "table") }?;
        let mut options = unsafe { Options::parse(options) }?;
        let schema = match options.take::<Vec<Column>>("columns")? {
            Some(columns) => schema_of(&columns)?,
            None => source.as_ref().and_then(Source::schema).ok_or_else(|| {
                invalid("the option \"columns\" is missing. Only an Arrow stream brings its own")
            })?,
        };
        let definition = definition(name, &schema, &mut options)?;
        let exist_ok = options.take_or_default("exist_ok")?;
        let labels = options.finish_with_labels()?;
        let input = source.map_or_else(|| Ok(Input::from(Vec::new())), |source| source.input(&schema))?;
        let create =
            |within: &Transaction| create_with_rows(within, name, definition, input, exist_ok).map(drop);
        required(db, "db")?.with(&labels, |scope| match scope {
            Scope::Transaction(transaction) => create(transaction),
            Scope::Store(store) => {
                let transaction = store.begin()?;
                create(&transaction)?;
                match transaction.commit() {
                    Err(error) if exist_ok && lost_race_for_name(&error) => Ok(()),
                    committed => committed.map(drop),
                }
            }
        })
    })
}

/// Drops a table. `bergy_restore` brings it back for as long as its versions are retained.
///
/// Options: message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_drop_table(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let name = unsafe { text(table, "table") }?;
        let labels = unsafe { Options::parse(options) }?.finish_with_labels()?;
        required(db, "db")?.with(&labels, |scope| match scope {
            Scope::Store(store) => store.drop_table(name),
            Scope::Transaction(transaction) => transaction.drop_table(name),
        })
    })
}

/// Renames a table.
///
/// Options: message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_rename_table(
    db: Option<&Db>,
    table: *const c_char,
    new_name: *const c_char,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let old = unsafe { text(table, "table") }?;
        let new = unsafe { text(new_name, "new_name") }?;
        let labels = unsafe { Options::parse(options) }?.finish_with_labels()?;
        required(db, "db")?.with(&labels, |scope| match scope {
            Scope::Store(store) => store.rename_table(old, new),
            Scope::Transaction(transaction) => transaction.rename_table(old, new),
        })
    })
}

/// Makes an old version of a table current again, as a new commit. If `table` is NULL, of every table.
///
/// Options: to (required), message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_restore(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let name = unsafe { optional_text(table, "table") }?;
        let mut options = unsafe { Options::parse(options) }?;
        let to = options.moment("to")?.ok_or_else(|| invalid("the option \"to\" is missing"))?;
        required(db, "db")?.with(&options.finish_with_labels()?, |scope| match (scope, name) {
            (Scope::Store(store), Some(name)) => store.restore_table(name, to),
            (Scope::Store(store), None) => store.restore(to),
            (Scope::Transaction(transaction), Some(name)) => transaction.restore_table(name, to),
            (Scope::Transaction(transaction), None) => transaction.restore(to),
        })
    })
}

/// Gives the tables' names as a JSON array, for `bergy_free`.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_table_names(
    db: Option<&Db>,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Failure>> {
    call(|| {
        let out = output(json, "json")?;
        let names = required(db, "db")?.with(&Labels::default(), |scope| match scope {
            Scope::Store(store) => store.table_names(),
            Scope::Transaction(transaction) => transaction.table_names(),
        })?;
        *out = hand_over(json!(names).to_string())?;
        Ok(())
    })
}

/// Gives a table's definition and size as a JSON object, for `bergy_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_describe(
    db: Option<&Db>,
    table: *const c_char,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Failure>> {
    call(|| {
        let out = output(json, "json")?;
        let about =
            required(db, "db")?.table(unsafe { text(table, "table") }?, &Labels::default())?.describe()?;
        let column =
            |c: &bergy::Field| json!({"name": c.name, "type": c.ty.to_string(), "required": c.required});
        let defaults = about.columns.iter().filter_map(|c| Some((c.name.clone(), c.default_text()?.into())));
        let indexes = |unique| {
            Vec::from_iter(
                about.indexes.iter().filter(|index| index.unique == unique).map(|index| &index.columns),
            )
        };
        let description = json!({
            "name": about.name,
            "version": about.version.0,
            "columns": Vec::from_iter(about.columns.iter().map(column)),
            "primary_key": about.primary_key,
            "partition_by": about.partition_by,
            "sort_by": about.sort_by,
            "defaults": serde_json::Map::from_iter(defaults),
            "auto_id": about.auto_id,
            "unique": indexes(true),
            "indexes": indexes(false),
            "checks": BTreeMap::from_iter(about.checks.iter().cloned()),
            "rows": about.rows,
            "bytes": about.bytes,
        });
        *out = hand_over(description.to_string())?;
        Ok(())
    })
}
