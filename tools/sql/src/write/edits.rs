//! Turns the rows of an UPDATE's or a MERGE's query into the engine's edits.

use std::sync::Arc;

use bergy::{Error, ErrorKind, Input, Operation};
use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use roaring::RoaringTreemap;

use super::Counts;
use super::target::{Row, Target};
use crate::fault::Result;
use crate::plan::Planner;
use crate::scan::ROW_ID;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    Keep,
    Remove,
    Replace,
    Insert,
}

/// Expressions on a join of the target with other rows.
pub struct Edits {
    /// An [`Edit`], as an `Int32`.
    pub edit: Expr,
    pub row: Row,
    /// The columns by which an error names a target row. If empty, others are chosen.
    pub key: Vec<String>,
    /// Whether a target row may appear only once.
    pub match_once: bool,
}

impl Edits {
    pub fn stage(
        self,
        planner: &Planner,
        target: &Target,
        joined: LogicalPlanBuilder,
        operation: Operation,
    ) -> Result<Counts> {
        let first: Vec<_> = target.names().take(3).map(str::to_owned).collect();
        let key = [&self.key, &target.primary_key].into_iter().find(|key| !key.is_empty()).unwrap_or(&first);
        // The id, the new row, the edit, and the key.
        let columns = std::iter::once(target.column(ROW_ID)).chain(self.row).chain([self.edit]);
        let columns = columns.chain(key.iter().map(|name| target.column(name)));
        let plan =
            joined.project(columns.enumerate().map(|(index, column)| column.alias(format!("#{index}"))))?;

        let width = 1 + target.columns.len();
        let fields = target.columns.iter().map(|column| column.to_arrow().with_nullable(true));
        let fields: Vec<_> =
            std::iter::once(Field::new(ROW_ID, DataType::Int64, true)).chain(fields).collect();
        let schema = Arc::new(Schema::new(fields));
        let mut seen = RoaringTreemap::new();
        let mut split = |batch: RecordBatch| -> bergy::Result<Vec<RecordBatch>> {
            let mut ids = batch.column(0).as_primitive::<Int64Type>().iter();
            if self.match_once
                && let Some(row) = ids.position(|id| id.is_some_and(|id| !seen.insert(id as u64)))
            {
                let (table, key) = (target.table.name(), key_text(key, &batch.columns()[width + 1..], row));
                let problem = format!(
                    "the row of table {table:?} with {key} is matched twice. Nothing was changed. \
                     Keep one source row for each key"
                );
                return Err(Error::new(ErrorKind::Constraint, problem));
            }
            let rows = RecordBatch::try_new(schema.clone(), batch.columns()[..width].to_vec())?;
            let mut parts = Vec::new();
            for (edit, columns) in [(Edit::Remove, 0..1), (Edit::Replace, 0..width), (Edit::Insert, 1..width)]
            {
                let chosen = eq(batch.column(width), &Int32Array::new_scalar(edit as i32))?;
                if chosen.true_count() > 0 {
                    parts.push(filter_record_batch(&rows.project(&columns.collect::<Vec<_>>())?, &chosen)?);
                }
            }
            Ok(parts)
        };
        let edits = planner.run(plan.build()?)?.flat_map(move |batch| match batch.and_then(&mut split) {
            Ok(parts) => parts.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        Ok(target.table.edit(operation, Input::stream(edits))?.into())
    }
}

/// `site = 'n', id = 7`.
pub fn key_text(names: &[String], columns: &[ArrayRef], row: usize) -> String {
    let part = |(name, column): (&String, &ArrayRef)| {
        let value: String = array_value_to_string(column, row).unwrap_or_default().chars().take(80).collect();
        match column.data_type() {
            _ if column.is_null(row) => format!("{name} = NULL"),
            DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => format!("{name} = '{value}'"),
            _ => format!("{name} = {value}"),
        }
    };
    names.iter().zip(columns).map(part).collect::<Vec<_>>().join(", ")
}
