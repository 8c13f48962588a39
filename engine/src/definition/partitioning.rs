//! Partitionings and sort orders as text: `day(ts), bucket(16, id)` and `site, ts DESC`.

use bergy_format::record::SortField;
use bergy_format::{Field, FieldId, PartitionField, Transform};

use crate::error::excerpt;
use crate::schema::{TableSchema, find_column as column};
use crate::{Error, Result};

/// Splits at commas outside brackets and quotes, unless the whole text names a column.
fn split<'a>(columns: &[Field], text: &'a str) -> Vec<&'a str> {
    if column(columns, text, false).is_ok() {
        return vec![text];
    }
    let (mut depth, mut quoted) = (0i32, false);
    let at_comma = |c: char| {
        quoted ^= c == '"';
        depth += if quoted { 0 } else { i32::from(c == '(') - i32::from(c == ')') };
        c == ',' && depth == 0 && !quoted
    };
    text.split(at_comma).map(str::trim).collect()
}

fn named<'a>(columns: &'a [Field], text: &str) -> Result<&'a Field> {
    let at = match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(quoted) => column(columns, &quoted.replace("\"\"", "\""), true),
        None => column(columns, text, false),
    };
    Ok(&columns[at?])
}

pub(super) fn parse_partitioning(columns: &[Field], texts: &[String]) -> Result<Vec<(FieldId, Transform)>> {
    let parse = |text: &str| {
        let (field, transform) = parse_transform(columns, text)?;
        match transform.accepts(&field.ty) {
            true => Ok((field.id, transform)),
            false => Err(Error::invalid(format!(
                "cannot partition by {text}: it is not defined for {}",
                field.ty.with_article()
            ))),
        }
    };
    texts.iter().flat_map(|text| split(columns, text)).map(parse).collect()
}

fn parse_transform<'a>(columns: &'a [Field], text: &str) -> Result<(&'a Field, Transform)> {
    let call = text.strip_suffix(')').and_then(|text| text.split_once('('));
    let (function, arguments) = match (named(columns, text), call) {
        (Err(_), Some(call)) => call,
        (field, _) => return Ok((field?, Transform::Identity)),
    };
    let unknown = || {
        Error::invalid(format!(
            "cannot partition by {:?}. Use a column, year(c), month(c), day(c), hour(c), bucket(N, c) or \
             truncate(N, c), with N above 0",
            excerpt(text)
        ))
    };
    let arguments = split(columns, arguments);
    let (name, transform) = match (function.trim().to_ascii_lowercase().as_str(), arguments.as_slice()) {
        ("identity", [name]) => (name, Transform::Identity),
        ("year" | "years", [name]) => (name, Transform::Year),
        ("month" | "months", [name]) => (name, Transform::Month),
        ("day" | "days", [name]) => (name, Transform::Day),
        ("hour" | "hours", [name]) => (name, Transform::Hour),
        (function @ ("bucket" | "truncate"), [a, b]) => {
            let number = |text: &str| text.parse::<i32>().ok().filter(|n| *n > 0).map(i32::unsigned_abs);
            let (n, name) =
                number(a).map(|n| (n, b)).or_else(|| Some((number(b)?, a))).ok_or_else(unknown)?;
            (name, if function == "bucket" { Transform::Bucket(n) } else { Transform::Truncate(n) })
        }
        _ => return Err(unknown()),
    };
    Ok((named(columns, name)?, transform))
}

pub(crate) fn parse_sort_order(columns: &[Field], texts: &[String]) -> Result<Vec<SortField>> {
    let parse = |text: &str| {
        let (field, descending) = match (named(columns, text), text.rsplit_once(' ')) {
            (Err(_), Some((name, way))) if way.eq_ignore_ascii_case("desc") => {
                (named(columns, name.trim())?, true)
            }
            (Err(_), Some((name, way))) if way.eq_ignore_ascii_case("asc") => {
                (named(columns, name.trim())?, false)
            }
            (field, _) => (field?, false),
        };
        match field.ty.is_nested() {
            true => Err(Error::invalid(format!("cannot sort by {:?}, which is a {}", field.name, field.ty))),
            false => Ok(SortField { source: field.id, descending }),
        }
    };
    texts.iter().flat_map(|text| split(columns, text)).map(parse).collect()
}

fn name_text(schema: &TableSchema, id: FieldId) -> String {
    let name = schema.field(id).map_or("", |field| &field.name);
    match name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

pub(crate) fn partition_text(schema: &TableSchema, field: &PartitionField) -> String {
    let name = name_text(schema, field.source);
    match field.transform {
        Transform::Identity => name,
        Transform::Bucket(n) => format!("bucket({n}, {name})"),
        Transform::Truncate(n) => format!("truncate({n}, {name})"),
        period => format!("{}({name})", format!("{period:?}").to_ascii_lowercase()),
    }
}

pub(crate) fn sort_text(schema: &TableSchema, field: &SortField) -> String {
    format!("{}{}", name_text(schema, field.source), if field.descending { " DESC" } else { "" })
}
