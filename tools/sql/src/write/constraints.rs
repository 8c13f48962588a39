//! Adding and dropping constraints and indexes.

use bergy::{Commit, Error, ErrorKind, Index, Table, TableDef};
use datafusion::sql::sqlparser::ast::{Ident, Spanned};

use super::Counts;
use crate::fault::{Blame, Fault, Result};
use crate::plan::{Planner, find, position};
use crate::syntax::Constraint;

/// The table's own spelling of these columns.
fn resolved(listed: &[Ident], columns: &[String]) -> Result<Vec<String>> {
    let names = || columns.iter().map(String::as_str);
    listed.iter().map(|name| Ok(columns[position(name, names())?].clone())).collect()
}

fn index(name: Option<&Ident>, columns: Vec<String>, unique: bool) -> Index {
    let index = if unique { Index::unique(columns) } else { Index::on(columns) };
    name.into_iter().fold(index, |index, name| index.named(&name.value))
}

/// A check that is given no name is `check_1`, `check_2` and so on.
fn check_name(name: Option<&Ident>, taken: &[String]) -> String {
    let mut numbered = (1..).map(|number| format!("check_{number}"));
    let is_free = |name: &String| !taken.iter().any(|other| other.eq_ignore_ascii_case(name));
    name.map(|name| name.value.clone()).or_else(|| numbered.find(is_free)).unwrap_or_default()
}

/// A new table with these constraints.
pub fn define<'a>(
    mut definition: TableDef,
    columns: &[String],
    constraints: impl IntoIterator<Item = &'a Constraint>,
) -> Result<TableDef> {
    let mut has_key = false;
    let mut checks = Vec::new();
    for constraint in constraints {
        definition = match constraint {
            Constraint::PrimaryKey(key) if has_key => {
                return Err(Fault::invalid(
                    key[0].span,
                    "a table has one primary key. Write PRIMARY KEY (a, b)",
                ));
            }
            Constraint::PrimaryKey(key) => {
                has_key = true;
                definition.primary_key(resolved(key, columns)?)
            }
            Constraint::Index { name, columns: listed, unique } => {
                definition.index(index(name.as_ref(), resolved(listed, columns)?, *unique))
            }
            Constraint::Check { name, condition } => {
                let name = check_name(name.as_ref(), &checks);
                checks.push(name.clone());
                definition.check(name, condition.to_string())
            }
        };
    }
    Ok(definition)
}

/// The names of a table's indexes, and those of its checks.
fn names_in(table: &Table) -> Result<(Vec<String>, Vec<String>)> {
    let outline = table.outline()?;
    let indexes = outline.indexes.into_iter().filter_map(|index| index.name).collect();
    Ok((indexes, outline.checks.into_iter().map(|(name, _)| name).collect()))
}

fn lookup<'a>(name: &Ident, names: &'a [String]) -> Result<Option<&'a String>> {
    Ok(find(name, names.iter().map(String::as_str))?.map(|at| &names[at]))
}

pub fn add(table: &Table, constraint: &Constraint, if_not_exists: bool) -> Result<Counts> {
    let columns: Vec<_> = table.schema()?.fields().iter().map(|field| field.name().clone()).collect();
    let (indexes, checks) = names_in(table)?;
    let staged = match constraint {
        Constraint::PrimaryKey(key) => table.set_primary_key(resolved(key, &columns)?).at(key[0].span),
        Constraint::Index { name: Some(name), .. } if if_not_exists && lookup(name, &indexes)?.is_some() => {
            return Ok(Counts::default());
        }
        Constraint::Index { name, columns: listed, unique } => {
            table.add_index(index(name.as_ref(), resolved(listed, &columns)?, *unique)).at(listed[0].span)
        }
        Constraint::Check { name, condition } => {
            let name = check_name(name.as_ref(), &[indexes, checks].concat());
            table.add_check(&name, &condition.to_string()).at(condition.span())
        }
    };
    Ok(staged?.into())
}

fn dropped(staged: Option<Commit>, what: &str, name: &Ident, if_exists: bool) -> Result<Counts> {
    match staged {
        Some(staged) => Ok(staged.into()),
        None if if_exists => Ok(Counts::default()),
        None => Err(Error::new(ErrorKind::NotFound, format!("there is no {what} {name}"))).at(name.span),
    }
}

/// Drops the check or the index of this name.
pub fn drop(table: &Table, name: &Ident, if_exists: bool) -> Result<Counts> {
    let (indexes, checks) = names_in(table)?;
    let staged = match (lookup(name, &indexes)?, lookup(name, &checks)?) {
        (Some(index), _) => Some(table.drop_index_named(index)?),
        (_, Some(check)) => Some(table.drop_check(check)?),
        _ => None,
    };
    dropped(staged, "constraint", name, if_exists)
}

/// An index's name belongs to its table, so with no table given it is looked for in all.
pub fn drop_index(planner: &Planner, name: &Ident, table: Option<&Ident>, if_exists: bool) -> Result<Counts> {
    let tables = match table {
        Some(table) => vec![table.clone()],
        None => planner.view.table_names()?.into_iter().map(|name| Ident::with_quote('"', name)).collect(),
    };
    let mut found = Vec::new();
    for table in &tables {
        let table = planner.view.table(table)?;
        found.extend(lookup(name, &names_in(&table)?.0)?.map(|index| (table.clone(), index.clone())));
    }
    if let [(first, _), (second, _), ..] = &found[..] {
        let [first, second] = [first, second].map(Table::name);
        let problem =
            format!("tables {first:?} and {second:?} both have such an index. Add ON and the table");
        return Err(Fault::invalid(name.span, problem));
    }
    let staged = found.first().map(|(table, index)| table.drop_index_named(index)).transpose()?;
    dropped(staged, "index", name, if_exists)
}
