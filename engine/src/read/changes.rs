//! The rows of a change feed: the differences between successive states of a table.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use arrow_select::filter::filter_record_batch;
use bergy_format::record::Definition;
use bergy_format::values::Policy;
use bergy_format::{ColumnStats, Datum, Field, FieldId, TableId, Type, Version, arrow_schema_of};

use super::{Chunks, Diff, FeedRange, Gaps, Parts, PinnedVersion, ScanLimits, TableState};
use super::{load_schema, plan, without_moved_rows};
use crate::expr::Predicate;
use crate::schema::{TableSchema, constant, fill, retype};
use crate::{Error, Result};

pub(crate) const CHANGE_TYPE: &str = "_change_type";
pub(crate) const COMMIT_VERSION: &str = "_commit_version";
pub(crate) const INSERT: &str = "insert";
const DELETE: &str = "delete";

/// No table's field has an id this high.
const CHANGE_TYPE_ID: FieldId = FieldId(u32::MAX);
const COMMIT_VERSION_ID: FieldId = FieldId(u32::MAX - 1);

type Rows = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) struct Changes {
    start: Arc<PinnedVersion>,
    table: TableId,
    /// The table's columns, and the feed's own two.
    pub columns: Arc<TableSchema>,
    selected: Vec<Field>,
    pub schema: SchemaRef,
    predicate: Arc<Predicate>,
    /// The versions that are still to be read, newest first.
    steps: Vec<Version>,
    /// As of the commit being read.
    state: Option<TableState>,
    /// That commit's changes, last first.
    running: Vec<Rows>,
}

impl Changes {
    /// Every change after `start`, which also pins the later versions, in the columns that the table has at `end`.
    pub fn new(start: &Arc<PinnedVersion>, end: &PinnedVersion, table: TableId, gaps: Gaps) -> Result<Self> {
        let (_, last_schema) = end.table(table)?;
        let state = start.name_of(table).map(|_| start.state(table)).transpose()?;
        let (steps, mut schemas) = start.versions.catalog.read(|reader| {
            let range = FeedRange::find(reader, table, start.version, end.version, gaps)?;
            let schemas = range.definitions.iter().map(|id| load_schema(&start.files, reader, table, *id));
            Ok((range.steps, schemas.collect::<Result<Vec<_>>>()?))
        })?;
        schemas.extend(state.as_ref().map(|state| state.schema.clone()));
        let columns = with_columns(&last_schema, feed_columns(&last_schema, &schemas)?);
        Ok(Self {
            start: start.clone(),
            table,
            selected: columns.columns().to_vec(),
            schema: output_schema(columns.columns()),
            columns,
            predicate: Predicate::everything(),
            steps,
            state,
            running: Vec::new(),
        })
    }

    /// `fields` are among [`Self::columns`].
    pub fn set_columns(&mut self, fields: Vec<Field>) {
        self.schema = output_schema(&fields);
        self.selected = fields;
    }

    /// `predicate` is bound to [`Self::columns`].
    pub fn set_filter(&mut self, predicate: Predicate) {
        self.predicate = Arc::new(predicate);
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(rows) = self.running.last_mut() {
                match rows.next() {
                    Some(Ok(batch)) if batch.num_rows() == 0 => {}
                    Some(batch) => return batch.map(Some),
                    None => drop(self.running.pop()),
                }
                continue;
            }
            let Some(version) = self.steps.pop() else { return Ok(None) };
            self.advance(version)?;
        }
    }

    /// Compares two retained states, so the versions between them may have expired.
    fn advance(&mut self, version: Version) -> Result<()> {
        let files = &self.start.files;
        let (after, touched) = self.start.versions.catalog.read(|reader| {
            let (record, _) = reader.table_record(self.table, version)?;
            TableState::load(files, reader, self.table, record, self.state.as_ref())
        })?;
        let before = self.state.take();
        let nothing = Parts::default();
        let (old_parts, next_row) =
            before.as_ref().map_or((&nothing, Default::default()), |old| (&old.parts, old.record.next_row));
        let diff =
            without_moved_rows(files, Diff::between(files, old_parts, &after.parts, touched)?, next_row)?;
        let old_schema = &before.as_ref().unwrap_or(&after).schema;
        for (kind, rows, schema) in [(INSERT, diff.added, &after.schema), (DELETE, diff.removed, old_schema)]
        {
            if !rows.is_empty() {
                self.running.push(self.read(rows, schema, kind, after.record.last_write)?);
            }
        }
        self.state = Some(after);
        Ok(())
    }

    /// No piece has the feed's own columns, so a scan gives their defaults, and prunes by them too.
    fn read(&self, rows: Parts, written_as: &TableSchema, kind: &str, version: Version) -> Result<Rows> {
        let labelled = |fields: &[Field]| {
            let mut fields = fields.to_vec();
            for field in &mut fields {
                match field.id {
                    CHANGE_TYPE_ID => field.default = Some(Datum::Bytes(kind.as_bytes().into())),
                    COMMIT_VERSION_ID => field.default = Some(Datum::Int(version.0 as i64)),
                    _ => {}
                }
            }
            fields
        };
        let filtered = with_columns(&self.columns, labelled(&self.predicate.fields));
        let predicate = self
            .predicate
            .rebased(&filtered)
            .map_err(|_| Error::internal("a feed's filter lost a column"))?;
        let files = &self.start.files;
        let limits = ScanLimits::full(files);
        let selected = labelled(&self.selected);
        let schema = self.schema.clone();
        let former = |field: &Field| written_as.retyped(&self.columns, field.id);
        if selected.iter().chain(&predicate.fields).all(|field| former(field).is_none()) {
            let chunks = Chunks::new(files, plan(&[rows], &predicate), predicate, selected, limits);
            return Ok(Box::new(chunks.map(move |chunk| chunk?.batch(&schema))));
        }
        // A column had another type, so the filter runs after the conversion, and only the feed's own columns prune.
        let labels = labelled(self.columns.columns().last_chunk::<2>().map_or(&[], |own| own));
        let labels: Vec<_> =
            labels.iter().map(|own| Ok((own.id, ColumnStats::of(&fill(own, 1)?)))).collect::<Result<_>>()?;
        if !predicate
            .by_statistics(|id| labels.iter().find(|(own, _)| *own == id).map(|(_, stats)| (stats, 1)))
            .may_match()
        {
            return Ok(Box::new(std::iter::empty()));
        }
        let wanted = [&selected[..], &predicate.fields].concat();
        let stored = wanted.iter().map(|field| former(field).unwrap_or(field).clone()).collect();
        Ok(Box::new(Chunks::all(files, &rows, stored, limits).map(move |chunk| {
            let mut chunk = chunk?;
            for (array, field) in chunk.arrays.iter_mut().zip(&wanted) {
                *array = retype_or_null(array, &field.ty)?;
            }
            let matches = predicate.matches(chunk.arrays.split_off(selected.len()), chunk.rows)?;
            Ok(filter_record_batch(&chunk.batch(&schema)?, &matches.into())?)
        })))
    }
}

impl Iterator for Changes {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

/// An old value that the column's last type cannot hold is null. An error would stop a cursor there for good.
fn retype_or_null(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    if let Ok(converted) = retype(array, ty, Policy::Assign) {
        return Ok(converted);
    }
    let half = array.len() / 2;
    if half == 0 {
        return constant(None, ty, array.len());
    }
    let first = retype_or_null(&array.slice(0, half), ty)?;
    Ok(concat(&[&first, &retype_or_null(&array.slice(half, array.len() - half), ty)?])?)
}

/// The ids of the feed's own columns mean nothing outside it.
fn output_schema(fields: &[Field]) -> SchemaRef {
    let public = |field: &Field| match field.id {
        CHANGE_TYPE_ID | COMMIT_VERSION_ID => Field::new(&field.name, field.ty.clone()),
        _ => field.clone(),
    };
    arrow_schema_of(&fields.iter().map(public).collect::<Vec<_>>())
}

fn with_columns(schema: &TableSchema, columns: Vec<Field>) -> Arc<TableSchema> {
    TableSchema::new(
        schema.id,
        Definition { columns, former_ids: schema.definition.former_ids.clone(), ..Definition::default() },
    )
}

/// The columns of `last`, able to hold the rows of the `earlier` definitions, and then the feed's own.
fn feed_columns(last: &TableSchema, earlier: &[Arc<TableSchema>]) -> Result<Vec<Field>> {
    let mut fields = last.columns().to_vec();
    for field in &mut fields {
        if [CHANGE_TYPE, COMMIT_VERSION].contains(&field.name.as_str()) {
            let name = &field.name;
            return Err(Error::invalid(format!(
                "the change feed adds a column {name:?}. Rename the table's own"
            )));
        }
        // Rows from before a restore may lack a column that is required at the end, or have it wider.
        field.required = false;
        earlier.iter().for_each(|schema| widen(field, schema.field(field.id).as_slice()));
    }
    for (id, name, ty) in
        [(CHANGE_TYPE_ID, CHANGE_TYPE, Type::String), (COMMIT_VERSION_ID, COMMIT_VERSION, Type::Long)]
    {
        let mut field = Field::new(name, ty);
        field.id = id;
        fields.push(field);
    }
    Ok(fields)
}

/// Makes `field` and its parts as wide as their namesakes by id among `others`.
pub(crate) fn widen(field: &mut Field, others: &[&Field]) {
    let Some(other) = others.iter().find(|other| other.id == field.id) else { return };
    if field.ty.widens_to(&other.ty) {
        field.ty = other.ty.clone();
    }
    field.ty.children_mut().into_iter().for_each(|part| widen(part, &other.ty.children()));
}
