//! The second pass: turns the pieces of the input into batches of the table's types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow_schema::{DataType, FieldRef, Schema};
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take;

use crate::block::{Column, Fault, Kind, Span};
use crate::convert::{Reader, require};
use crate::error::{Error, Result, quoted};
use crate::export::{self, Cells};
use crate::infer::has_leading_zeros;
use crate::pass::{Event, Inputs, Pass};
use crate::plan::{Plan, Route};
use crate::read::Piece;
use crate::value::{Mark, Spelling};

pub(crate) struct Rows {
    pub batch: RecordBatch,
    /// The line or row of its file that each row came from.
    pub origins: Vec<u64>,
}

impl Rows {
    fn only(self, kept: Vec<bool>) -> Result<Self> {
        let origins =
            self.origins.iter().zip(&kept).filter(|(_, kept)| **kept).map(|(&origin, _)| origin).collect();
        let batch = filter_record_batch(&self.batch, &kept.into()).map_err(bergy::Error::from)?;
        Ok(Self { batch, origins })
    }
}

/// Each batch has the columns of its own file, so that the table fills in its defaults for the rest.
pub(crate) fn batches(
    inputs: &Arc<Inputs>,
    plan: &Arc<Plan>,
    pass: u64,
) -> Result<impl Iterator<Item = Result<(usize, Event<Rows>)>> + use<>> {
    let events = converted(inputs, plan, pass)?;
    let plan = Arc::clone(plan);
    let mut rows_before = 0;
    Ok(events.map(move |event| match (event?, plan.repeats.get()) {
        ((file, Event::Rows(rows)), Some(repeats)) => {
            let numbers = rows_before..rows_before + rows.origins.len() as u64;
            rows_before = numbers.end;
            Ok((file, Event::Rows(rows.only(numbers.map(|row| !repeats.contains(row)).collect())?)))
        }
        (event, _) => Ok(event),
    }))
}

fn converted(inputs: &Arc<Inputs>, plan: &Arc<Plan>, pass: u64) -> Result<Pass<Rows>> {
    let (shared, plan) = (Arc::clone(inputs), Arc::clone(plan));
    inputs.pass(pass, 0, move |file, piece| {
        let (routes, given) = (&plan.routes[file], &shared.settings.spelling);
        let refuse = |route: &Route, origin: u64, fault: Fault| {
            route.refused.get_or_init(|| ());
            let column = quoted(format!("{}{}", route.source, fault.path));
            let could_drift =
                !shared.settings.options.merge_schema && plan.may_drift.contains(route.target.name());
            let hint = if could_drift {
                ". --merge-schema changes the type of a column that is not in the key"
            } else {
                ""
            };
            Error::input(format!(
                "{}, column {column}: {}{hint}",
                shared.files[file].place(origin),
                fault.problem
            ))
        };
        let checked = |route: &Route, array: ArrayRef| require(&route.target, &array, None).map(|()| array);
        let (rows, arrays): (usize, Result<Vec<ArrayRef>>) = match &piece {
            Piece::Cells(block) => {
                let positions: HashMap<&String, usize> = block.names.iter().zip(0..).collect();
                let read = routes.iter().map(|route| match positions.get(&route.source) {
                    Some(&index) => {
                        let (column, profile) = (block.column(index), route.profile.as_ref());
                        checked(
                            route,
                            Reader { column, profile, given, verbatim: route.verbatim }
                                .read(&route.target)?,
                        )
                    }
                    None => checked(route, new_null_array(route.target.data_type(), block.rows())),
                });
                let arrays = first_fault(read).map_err(|(index, fault)| {
                    refuse(&routes[index], block.origins.get(fault.row).copied().unwrap_or(0), fault)
                });
                (block.rows(), arrays)
            }
            Piece::Batch { batch, first_row } => {
                let schema = shared.files[file].schema().unwrap_or(batch.schema_ref());
                let columns = routes.iter().zip(schema.fields()).zip(batch.columns());
                let read = columns.map(|((route, field), array)| {
                    checked(
                        route,
                        if route.direct {
                            Arc::clone(array)
                        } else {
                            retype(field, array, route, *first_row, given)?
                        },
                    )
                });
                let arrays = first_fault(read)
                    .map_err(|(index, fault)| refuse(&routes[index], first_row + fault.row as u64, fault));
                (batch.num_rows(), arrays)
            }
        };
        let mut arrays = arrays?;
        let constants = &plan.constants[file];
        for (_, value) in constants {
            arrays.push(take(value, &UInt32Array::from(vec![0; rows]), None).map_err(bergy::Error::from)?);
        }
        let targets =
            routes.iter().map(|route| &route.target).chain(constants.iter().map(|(field, _)| field));
        let field = |(target, array): (&FieldRef, &ArrayRef)| {
            target.as_ref().clone().with_data_type(array.data_type().clone())
        };
        let schema = Arc::new(Schema::new(targets.zip(&arrays).map(field).collect::<Vec<_>>()));
        let batch = RecordBatch::try_new_with_options(
            schema,
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )
        .map_err(|error| Error::damaged(&shared.files[file].name, error))?;
        let origins = match piece {
            Piece::Cells(block) => block.origins,
            Piece::Batch { first_row, .. } => (first_row..).take(rows).collect(),
        };
        Ok(Rows { batch, origins })
    })
}

/// The arrays, or else the fault on the earliest row with the index of its column.
fn first_fault(
    columns: impl Iterator<Item = Result<ArrayRef, Fault>>,
) -> Result<Vec<ArrayRef>, (usize, Fault)> {
    let (mut arrays, mut faults) = (Vec::new(), Vec::new());
    for (index, column) in columns.enumerate() {
        match column {
            Ok(array) => arrays.push(array),
            Err(fault) => faults.push((index, fault)),
        }
    }
    faults.into_iter().min_by_key(|(_, fault)| fault.row).map_or(Ok(arrays), Err)
}

/// Reads a typed column as another type. It goes by way of text, since Arrow's casts round and truncate.
fn retype(
    field: &FieldRef,
    array: &ArrayRef,
    route: &Route,
    first_row: u64,
    given: &Spelling,
) -> Result<ArrayRef, Fault> {
    let target = &route.target;
    let is_bytes =
        |it: &DataType| matches!(it, DataType::Binary | DataType::LargeBinary | DataType::BinaryView);
    let (from, to) = (array.data_type(), target.data_type());
    // Some Parquet writers do not mark their text as text.
    if (is_bytes(from) && *to == DataType::Utf8 && !export::is_uuid(field))
        || (from.is_string() && is_bytes(to))
    {
        let cast = arrow_cast::cast(array, to)?;
        return match (0..array.len()).find(|&row| cast.is_null(row) && array.is_valid(row)) {
            Some(row) => {
                Err(Fault::new(row, "the bytes are not UTF-8 text. Import them into a binary column"))
            }
            None => Ok(cast),
        };
    }
    let mut cells = Cells::new(field, array).map_err(|error| Fault::new(0, error.to_string()))?;
    let kind = if cells.is_text() { Kind::String } else { Kind::Literal };
    let (mut text, mut spans) = (Vec::new(), Vec::with_capacity(array.len()));
    for row in 0..array.len() {
        let start = text.len();
        if cells.is_null(row) {
            spans.push(Span::NULL);
        } else {
            cells.text(row, &mut text).map_err(|error| Fault::new(row, error.to_string()))?;
            spans.push(Span::new(start, text.len(), kind));
            if to.is_numeric() && !route.verbatim && has_leading_zeros(&text[start..]) {
                route.code.get_or_init(|| (first_row + row as u64, quoted(&text[start..])));
            }
        }
        if text.len() > i32::MAX as usize {
            return Err(Fault::new(
                row,
                "the values are too long to convert. Write the file in smaller batches",
            ));
        }
    }
    let given = Spelling { mark: given.mark.or(Some(Mark::Point)), ..given.clone() };
    Reader { column: Column { text: &text, spans: &spans }, profile: None, given: &given, verbatim: true }
        .read(target)
}
