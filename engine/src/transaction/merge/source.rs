//! The input of a merge, which is read once and kept, since a merge goes through it twice and may be run again.
//!
//! Its first batch has all its columns, and a later one may lack some. Such a column is null to an expression, and is
//! not copied to the table. So each kept row ends with its *gaps*: the positions of the columns that it lacks.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{DataType, Schema};
use bergy_format::record::Definition;
use bergy_format::{DefinitionId, Field, FieldId, Type, arrow_schema_of};

use crate::piece::{Piece, Scratch, batch_bytes};
use crate::schema::{TableSchema, resolve};
use crate::transaction::Statement;
use crate::write::{Intake, Stager, StagerOptions};
use crate::{Error, Result};

/// No table has this definition. Pieces of it are never published.
const SCRATCH_DEFINITION: DefinitionId = DefinitionId(0);

pub(crate) struct Source {
    /// The definition of the table that it was fitted to.
    pub(super) fitted_to: DefinitionId,
    /// Its own columns. An input with no batch at all has none.
    pub(super) fields: Vec<Field>,
    /// For each, the position of the table's column of that name.
    pub(super) targets: Vec<Option<usize>>,
    /// Where it has the columns of the key.
    pub(super) key_positions: Vec<usize>,
    /// Its keys alone, against which later commits are checked.
    pub(super) keys: Vec<Piece>,
    /// These come before `held`.
    spilled: Option<Scratch>,
    held: Vec<RecordBatch>,
}

/// The column of gaps. No field that an expression can name has its id.
pub(super) fn gaps_field() -> Field {
    Field::new("", Type::Binary)
}

/// Whether a row with these gaps lacks the source's column at `position`.
pub(super) fn lacks(gaps: &[u8], position: usize) -> bool {
    gaps.get(position) == Some(&1)
}

/// Empty for a batch with every column, and otherwise a byte for each of `fields`.
fn gaps_of(batch: &RecordBatch, fields: &[Field]) -> Result<Vec<u8>> {
    let known = || fields.iter().map(|field| field.name.as_str());
    let mut gaps = vec![1; fields.len()];
    for (position, given) in batch.schema_ref().fields().iter().enumerate() {
        let in_place = fields.get(position).filter(|field| field.name == *given.name()).map(|_| position);
        let Some(at) = in_place.or_else(|| resolve(known().zip(0..), given.name())) else {
            return Err(Error::invalid(format!(
                "column {:?} comes late in the merge's source, which began with {}. Give it from the start",
                given.name(),
                names(fields)
            )));
        };
        gaps[at] = 0;
    }
    Ok(if gaps.contains(&1) { gaps } else { Vec::new() })
}

impl Source {
    /// The input again, for a table that has been altered since.
    pub(super) fn as_given(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        let restore = |batch: Result<RecordBatch>| {
            let batch = batch?;
            let gaps = batch.column(self.fields.len()).as_binary::<i32>().value(0);
            Ok(batch.project(&(0..self.fields.len()).filter(|at| !lacks(gaps, *at)).collect::<Vec<_>>())?)
        };
        std::iter::once(Ok(RecordBatch::new_empty(arrow_schema_of(&self.fields))))
            .chain(self.batches().map(restore))
    }

    /// None is empty, and the rows of each have the same gaps.
    pub(super) fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.spilled.iter().flat_map(Scratch::replay).chain(self.held.iter().cloned().map(Ok))
    }
}

/// The columns of `input`, and for each the table's of that name.
///
/// A column takes the table's type if it is in the key, or if it is `copied` to the table as it is. Any other keeps its
/// own, so that an expression can convert it.
fn columns_of(
    input: &Schema,
    table: &TableSchema,
    key: &[Field],
    copied: bool,
) -> Result<(Vec<Field>, Vec<Option<usize>>)> {
    let mut fields = Vec::new();
    let mut targets = Vec::new();
    for (id, given) in (1..).zip(input.fields()) {
        let names = table.columns().iter().map(|column| column.name.as_str());
        let at = resolve(names.zip(0..), given.name());
        let column: Option<&Field> = at.map(|at: usize| &table.columns()[at]);
        let name = column.map_or(given.name(), |column| &column.name);
        if fields.iter().any(|field: &Field| field.name == *name) {
            return Err(Error::invalid(format!("column {name:?} is given twice")));
        }
        let is_key = column.is_some_and(|column| key.contains(column));
        let is_untyped = given.data_type() == &DataType::Null;
        let ty = match column {
            Some(column) if is_key || copied || is_untyped => column.ty.clone(),
            None if is_untyped => Type::String,
            _ => Type::from_arrow(given)?,
        };
        let mut field = Field::new(name, ty);
        field.id = FieldId(id);
        field.required = is_key;
        fields.push(field);
        targets.push(at);
    }
    Ok((fields, targets))
}

fn names(fields: &[Field]) -> String {
    fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
}

impl Statement<'_> {
    pub(super) fn read_source(
        &self,
        input: impl Iterator<Item = Result<RecordBatch>>,
        key: &[Field],
        copied: bool,
    ) -> Result<Source> {
        let mut source = Source {
            fitted_to: self.schema.id,
            fields: Vec::new(),
            targets: Vec::new(),
            key_positions: Vec::new(),
            keys: Vec::new(),
            spilled: None,
            held: Vec::new(),
        };
        let is_nothing = |batch: &RecordBatch| batch.num_columns() == 0 && batch.num_rows() == 0;
        let mut input = input.filter(|batch| !batch.as_ref().is_ok_and(is_nothing));
        let Some(first) = input.next().transpose()? else { return Ok(source) };
        (source.fields, source.targets) = columns_of(first.schema_ref(), &self.schema, key, copied)?;
        for column in key {
            let at = source.fields.iter().position(|field| field.name == column.name);
            source.key_positions.push(at.ok_or_else(|| {
                Error::invalid(format!(
                    "the merge matches on column {:?}, which the source lacks. Its columns are {}",
                    column.name,
                    names(&source.fields)
                ))
            })?);
        }
        self.fill(&mut source, key, std::iter::once(Ok(first)).chain(input))?;
        Ok(source)
    }

    fn fill(
        &self,
        source: &mut Source,
        key: &[Field],
        input: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        /// What Arrow spends on an array beside its values.
        const ARRAY_BYTES: usize = 192;
        let files = &self.view.files;
        let primary_key = source.key_positions.iter().map(|at| source.fields[*at].id).collect();
        let definition = Definition { columns: source.fields.clone(), primary_key, ..Definition::default() };
        let schema = TableSchema::new(SCRATCH_DEFINITION, definition);
        let kept_schema = arrow_schema_of(&[&source.fields[..], &[gaps_field()]].concat());
        let key_schema = self.key_schema(key);
        let staging = StagerOptions {
            with_row_ids: false,
            small_bytes: files.tuning.small_bytes,
            log_bytes: self.log_bytes,
        };
        let mut keys = Stager::new(files, &key_schema, staging);
        let mut intake = Intake::new(&schema, self.call, false);
        let mut held_bytes = 0;
        for batch in input {
            let batch = batch?;
            if batch.num_rows() == 0 {
                continue;
            }
            let gaps = gaps_of(&batch, &source.fields)?;
            intake.take(&batch, |rows, _| {
                let key_columns = rows.project(&source.key_positions)?.columns().to_vec();
                keys.push(RecordBatch::try_new(key_schema.arrow.clone(), key_columns)?)?;
                let mut arrays = rows.columns().to_vec();
                arrays.push(Arc::new(BinaryArray::from_iter_values(std::iter::repeat_n(
                    &gaps,
                    rows.num_rows(),
                ))));
                let rows = RecordBatch::try_new(kept_schema.clone(), arrays)?;
                held_bytes += batch_bytes(&rows) + ARRAY_BYTES * rows.num_columns();
                source.held.push(rows);
                if held_bytes > files.budget.memory_limit / 8 {
                    let mut spilled = source.spilled.take().map_or_else(|| Scratch::create(files), Ok)?;
                    source.held.drain(..).try_for_each(|rows| spilled.push(rows))?;
                    source.spilled = Some(spilled);
                    held_bytes = 0;
                }
                Ok(())
            })?;
        }
        source.keys = keys.finish()?;
        Ok(())
    }

    /// The key's columns alone. Such pieces have the table's key index if they have its columns.
    fn key_schema(&self, key: &[Field]) -> Arc<TableSchema> {
        let mut primary_key = self.schema.definition.primary_key.clone();
        if !primary_key.iter().all(|id| key.iter().any(|field| field.id == *id)) {
            primary_key.clear();
        }
        TableSchema::new(
            SCRATCH_DEFINITION,
            Definition { columns: key.to_vec(), primary_key, ..Definition::default() },
        )
    }
}
