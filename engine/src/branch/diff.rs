//! The net change of a table between two versions, by value.

use std::iter::{once, once_with};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bergy_format::{Datum, Field, TableId, Type};

use super::Context;
use super::groups::{Groups, Row, are_equal, of_side};
use super::identity::Identity;
use super::listing::{Lines, Listing, listing_schema};
use crate::Result;
use crate::call::CallContext;
use crate::read::{CHANGE_TYPE, Chunks, Diff, INSERT, Parts, PinnedVersion, ScanLimits, widen};
use crate::schema::{TableSchema, constant};
use crate::transaction::gone;

const OLD: usize = 0;
const NEW: usize = 1;

const DELETE: &str = "delete";

pub(super) type Rows = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A table at one end of a diff.
pub(crate) struct Endpoint {
    pub view: Arc<PinnedVersion>,
    /// Absent where the version has no such table.
    pub schema: Option<Arc<TableSchema>>,
    pub rows: Parts,
}

impl Endpoint {
    /// `family` is the table's id on main, or its own if it was created on a branch.
    pub fn at(view: Arc<PinnedVersion>, family: TableId) -> Result<Self> {
        let state = view.member_of(family)?.map(|table| view.state(table)).transpose()?;
        let schema = state.as_ref().map(|state| state.schema.clone());
        Ok(Self { view, schema, rows: state.map(|state| state.parts).unwrap_or_default() })
    }
}

/// The rows must be read while both versions are pinned. `name` is for a message.
pub(crate) fn diff(
    call: &CallContext,
    name: &str,
    start: &Endpoint,
    end: &Endpoint,
) -> Result<(SchemaRef, Rows)> {
    let last = end.schema.as_ref().or(start.schema.as_ref()).ok_or_else(|| gone(name))?;
    let first = start.schema.as_ref().unwrap_or(last);
    let mut columns = last.columns().to_vec();
    columns.iter_mut().for_each(|field| widen(field, first.field(field.id).as_slice()));
    // Old values need not fit a column's new type, so they get a column of their own.
    let retyped = last.columns().iter().filter_map(|field| first.retyped(last, field.id));
    for mut former in retyped.cloned() {
        former.name = format!("{} ({})", former.name, former.ty);
        columns.push(former);
    }
    let schema = listing_schema(&columns, CHANGE_TYPE)?;

    let key = &last.definition.primary_key;
    let key = match *key == first.definition.primary_key {
        true => key.iter().filter_map(|id| columns.iter().find(|field| field.id == *id)).cloned().collect(),
        false => Vec::new(),
    };
    let comparison =
        Comparison { context: Context::new(&end.view.files, call), columns, key, schema: schema.clone() };
    let states = (start.rows.clone(), end.rows.clone());
    // Nothing is read until the first batch is asked for, since a caller may want only the schema.
    let start =
        move || comparison.run(&states.0, &states.1).unwrap_or_else(|error| Box::new(once(Err(error))));
    Ok((schema, Box::new(once_with(start).flatten())))
}

struct Comparison {
    context: Context,
    columns: Vec<Field>,
    /// Empty unless both ends have the same primary key.
    key: Vec<Field>,
    schema: SchemaRef,
}

impl Comparison {
    fn run(self, start: &Parts, end: &Parts) -> Result<Rows> {
        let Self { context, columns, key, schema } = self;
        let Diff { added, removed } = context.net_change(start, end)?;
        if removed.is_empty() {
            return Ok(all_labelled(&context, &added, columns, schema, INSERT));
        }
        if added.is_empty() {
            return Ok(all_labelled(&context, &removed, columns, schema, DELETE));
        }
        let groups = |identity| Groups::new(&context, vec![removed, added], identity, &columns);
        Ok(Box::new(match key.is_empty() {
            true => Listing::new(groups(Identity::Values), schema, surplus),
            false => Listing::new(groups(Identity::Key(key)), schema, change_of_key),
        }))
    }
}

fn all_labelled(
    context: &Context,
    rows: &Parts,
    columns: Vec<Field>,
    schema: SchemaRef,
    label: &str,
) -> Rows {
    let label = Datum::Bytes(label.as_bytes().into());
    let chunks = Chunks::all(&context.files, rows, columns, ScanLimits::full(&context.files));
    Box::new(chunks.map(move |chunk| {
        let mut chunk = chunk?;
        chunk.arrays.push(constant(Some(&label), &Type::String, chunk.rows)?);
        chunk.batch(&schema)
    }))
}

/// Of equal rows, those that one side has more of.
fn surplus(group: &[Row], lines: &mut Lines) {
    let old = of_side(group, OLD);
    let new = of_side(group, NEW);
    lines.extend(old.iter().skip(new.len()).map(|row| (*row, DELETE)));
    lines.extend(new.iter().skip(old.len()).map(|row| (*row, INSERT)));
}

fn change_of_key(group: &[Row], lines: &mut Lines) {
    match (of_side(group, OLD), of_side(group, NEW)) {
        (old, new) if are_equal(old, new) => {}
        ([old], [new]) => lines.extend([(*old, "update_preimage"), (*new, "update_postimage")]),
        _ => surplus(group, lines),
    }
}
