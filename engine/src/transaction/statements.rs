//! Statements about rows. An input is staged with no lock held, since it may be a scan of this very transaction.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use bergy_format::record::Operation;
use bergy_format::{Field, Type};
use roaring::RoaringTreemap;

use super::Session;
use super::draft::Draft;
use crate::call::Call;
use crate::commit::Assume;
use crate::expr::{Frame, PartitionSet, Predicate, row_text};
use crate::payload::Piece;
use crate::scan::{Chunks, Pace, find, locate, plan};
use crate::schema::{ROW_ID, TableSchema, conform_array, conform_batch};
use crate::snapshot::{Part, Parts, View};
use crate::write::{Intake, Stager, Staging, first_key, key_filter, row_by_row, rows_with_keys};
use crate::{Assumption, Commit, Error, Expr, Input, Result, Table};

/// An input that has been read and written out. A statement that is run again reuses it.
#[derive(Clone)]
pub(crate) struct Staged {
    schema: Arc<TableSchema>,
    pieces: Vec<Piece>,
    /// Keeps that definition from a vacuum.
    _view: Arc<View>,
}

/// The range of an overwrite.
pub(crate) enum Overwritten {
    Matching(Expr),
    Partitions,
}

/// A statement on one table.
pub(crate) struct Statement<'a> {
    session: &'a Session,
    table: &'a Table,
    call: &'a Call,
    view: Arc<View>,
    schema: Arc<TableSchema>,
    resident: usize,
}

impl Session {
    pub fn statement<'a>(&'a self, table: &'a Table) -> Result<Statement<'a>> {
        self.engine.check_writable()?;
        self.with(|draft| {
            let schema = draft.work(table.id, table.name())?.schema.clone();
            Ok(Statement {
                session: self,
                table,
                call: table.call(),
                view: draft.view.clone(),
                schema,
                resident: draft.resident,
            })
        })
    }
}

impl Statement<'_> {
    fn stager(&self) -> Stager {
        let engine = &self.session.engine;
        let log_bytes = engine.chunk_bytes().saturating_sub(self.resident);
        Stager::new(
            engine,
            &self.schema,
            Staging { with_row_ids: false, small_bytes: engine.tuning.small_bytes, log_bytes },
        )
    }

    fn staged(&self, stager: Stager) -> Result<Staged> {
        Ok(Staged { schema: self.schema.clone(), pieces: stager.finish()?, _view: self.view.clone() })
    }

    fn bind(&self, filter: &Expr) -> Result<Arc<Predicate>> {
        self.schema.binder(&self.session.engine).predicate(filter).map(Arc::new)
    }

    /// `range` is what every row must match.
    pub fn stage(&self, input: Input<'_>, range: Option<&Predicate>) -> Result<Staged> {
        let (mut stager, mut intake) = (self.stager(), Intake::new(&self.schema, self.call, range.is_none()));
        for batch in input.0 {
            intake.take(&batch?, |rows, first| {
                if let Some(range) = range {
                    let positions = self.schema.positions(range.fields.iter().map(|field| field.id))?;
                    let arrays = rows.project(&positions)?.columns().to_vec();
                    if let Some(row) =
                        range.matches(arrays.clone(), rows.num_rows())?.iter().position(|inside| !inside)
                    {
                        return Err(Error::constraint(format!(
                            "the row with {} is outside the filter {}. Leave it out, or widen the filter",
                            row_text(&range.fields, &arrays, row),
                            range.text
                        ))
                        .at_row(first + row));
                    }
                }
                stager.push_input(rows, first)
            })?;
        }
        self.staged(stager)
    }

    /// Removes the rows that `choose` picks, given the visible rows and the new ones, and then adds the new ones.
    fn replace(
        &self,
        operation: Operation,
        staged: &Staged,
        checks_key: bool,
        choose: impl FnOnce(&mut Draft, &Parts) -> Result<Parts>,
    ) -> Result<Commit> {
        let engine = &self.session.engine;
        self.session.change(|draft| {
            let work = draft.work(self.table.id, self.table.name())?;
            if !staged.schema.reads_as(&work.schema) {
                return Err(Error::invalid(
                    "the table was restored to another schema while the rows were written",
                ));
            }
            let new = work.number(staged.pieces.clone());
            let old = choose(draft, &new)?;
            draft.resident +=
                staged.pieces.iter().filter(|piece| !piece.is_file()).map(Piece::bytes).sum::<u64>() as usize;
            let work = draft.work(self.table.id, self.table.name())?;
            work.remove(&self.view, &old)?;
            if checks_key && work.schema.has_key() {
                let key = work.schema.key_fields();
                let taken = rows_with_keys(engine, self.call, &new, &key, &work.rows(&self.view)?)?;
                if let Some(values) = first_key(engine, &taken, &key)?
                    && !self.session.is_repeat()?
                {
                    // The caller learns that this row exists, and may act on that.
                    draft.read(self.table.id, &key_filter(&key, &values)?);
                    let (table, text) = (self.table.name(), row_text(&key, &values, 0));
                    let message =
                        format!("table {table:?} already has the key {text}. Upsert to replace its row");
                    return Err(Error::constraint(message).of_key(&key, &values, 0));
                }
            }
            work.add(&new);
            if !new.is_empty() || !old.is_empty() {
                work.did(operation);
            }
            Ok((new.rows(), old.rows()))
        })
    }

    fn rows(&self, draft: &mut Draft) -> Result<[Parts; 2]> {
        draft.work(self.table.id, self.table.name())?.rows(&self.view)
    }

    fn assume(&self, draft: &mut Draft, assume: Assume) -> Result<()> {
        draft.work(self.table.id, self.table.name())?.assumes.push_front_mut(assume);
        Ok(())
    }

    pub fn append(&self, input: Input<'_>) -> Result<Commit> {
        self.replace(Operation::Append, &self.stage(input, None)?, true, |_, _| Ok(Parts::default()))
    }

    pub fn overwrite(&self, range: &Overwritten, input: Input<'_>) -> Result<Commit> {
        let filter = if let Overwritten::Matching(filter) = range { Some(self.bind(filter)?) } else { None };
        let staged = self.stage(input, filter.as_deref().filter(|filter| !filter.is_everything()))?;
        let range = filter.unwrap_or_else(|| {
            let spec = self.schema.definition.spec.clone();
            let types = spec
                .fields
                .iter()
                .filter_map(|field| Some(self.schema.field(field.source)?.ty.clone()))
                .collect();
            let partitions = staged.pieces.iter().map(|piece| piece.info.partition.clone()).collect();
            Predicate::partitions(&self.schema, PartitionSet { spec, types, partitions })
        });
        self.replace(Operation::Overwrite, &staged, true, |draft, _| {
            self.assume(draft, Assume::Unchanged(Assumption::RangeUnchanged, range.clone()))?;
            find(&self.session.engine, self.call, &self.rows(draft)?, &range)
        })
    }

    /// With no names, the key is the primary key.
    pub fn upsert_key(&self, names: Option<&[String]>) -> Result<Vec<Field>> {
        let mut key = match names {
            Some(names) => {
                names.iter().map(|name| self.schema.column(name).cloned()).collect::<Result<_>>()?
            }
            None => self.schema.key_fields(),
        };
        let primary = &self.schema.definition.primary_key;
        key.sort_by_key(|field| (primary.iter().position(|id| *id == field.id), field.id));
        key.dedup();
        match key.iter().find(|field| field.ty.is_nested()) {
            Some(field) => Err(Error::invalid(format!(
                "column {:?} is a {}, which cannot be in a key",
                field.name, field.ty
            ))),
            None if key.is_empty() => Err(Error::invalid(format!(
                "an upsert needs a key. Name the columns to match on, or give table {:?} a primary key when creating it",
                self.table.name()
            ))),
            None => Ok(key),
        }
    }

    pub fn upsert(&self, key: Vec<Field>, staged: &Staged) -> Result<Commit> {
        let is_primary = key == self.schema.key_fields();
        self.replace(Operation::Upsert, staged, !is_primary, |draft, new| {
            self.assume(draft, Assume::KeysUnchanged(key.clone(), new.clone()))?;
            rows_with_keys(&self.session.engine, self.call, new, &key, &self.rows(draft)?)
        })
    }

    pub fn delete(&self, filter: &Expr) -> Result<Commit> {
        let filter = self.bind(filter)?;
        self.replace(Operation::Delete, &self.staged(self.stager())?, false, |draft, _| {
            draft.read(self.table.id, &filter);
            find(&self.session.engine, self.call, &self.rows(draft)?, &filter)
        })
    }

    pub fn update(&self, assignments: &[(String, Expr)], filter: &Expr) -> Result<Commit> {
        let (engine, columns) = (&self.session.engine, self.schema.columns());
        let binder = self.schema.binder(engine);
        let mut values = vec![None; columns.len()];
        for (name, value) in assignments {
            let at = crate::schema::find_column(columns, name, false)?;
            if values[at].replace(binder.assignment(&columns[at], value)?).is_some() {
                return Err(Error::invalid(format!("column {name:?} is set twice")));
            }
        }
        if assignments.is_empty() {
            return Err(Error::invalid("an update needs a column to set"));
        }
        let compute = |rows: &RecordBatch| {
            let frame = Frame::new(columns, rows.columns().to_vec(), rows.num_rows());
            let column = |(at, field): (usize, &Field)| match &values[at] {
                Some(value) => {
                    value.evaluate(&frame).map_err(|error| error.context(format!("column {:?}", field.name)))
                }
                None => Ok(rows.column(at).clone()),
            };
            let named = columns.iter().enumerate().map(|entry| Ok((&entry.1.name, column(entry)?)));
            conform_batch(&RecordBatch::try_from_iter(named.collect::<Result<Vec<_>>>()?)?, &self.schema)
        };

        let filter = self.bind(filter)?;
        let visible = self.session.with(|draft| {
            draft.read(self.table.id, &filter);
            self.rows(draft)
        })?;
        let (mut stager, mut old) = (self.stager(), Parts::default());
        for chunk in
            Chunks::new(engine, plan(&visible, &filter), filter.clone(), columns.to_vec(), Pace::full(engine))
        {
            self.call.go_on()?;
            let chunk = chunk?;
            let blame = |error: Error, row| {
                error.context(format!("cannot update the row with {}", row_text(columns, &chunk.arrays, row)))
            };
            row_by_row(&chunk.batch(&self.schema.arrow)?, compute, blame, |rows, _| stager.push(rows))?;
            old.add(&engine.files, Part::only(&chunk.piece, chunk.bitmap()))?;
        }
        let sets_key = self
            .schema
            .positions(self.schema.definition.primary_key.clone())?
            .iter()
            .any(|at| values[*at].is_some());
        self.replace(Operation::Update, &self.staged(stager)?, sets_key, |draft, _| {
            self.still_visible(draft, old)
        })
    }

    /// Another thread may have used the transaction since the rows were read.
    fn still_visible(&self, draft: &mut Draft, rows: Parts) -> Result<Parts> {
        let files = &self.session.engine.files;
        let [stored, staged] = self.rows(draft)?;
        match stored.intersection(files, &rows)?.rows() + staged.intersection(files, &rows)?.rows()
            == rows.rows()
        {
            true => Ok(rows),
            false => {
                Err(Error::invalid("another statement of this transaction changed the same rows meanwhile"))
            }
        }
    }

    pub fn edit(&self, operation: Operation, input: Input<'_>) -> Result<Commit> {
        let (mut stager, mut intake, mut ids) =
            (self.stager(), Intake::new(&self.schema, self.call, true), RoaringTreemap::new());
        for batch in input.0 {
            let mut batch = batch?;
            if let Ok(at) = batch.schema_ref().index_of(ROW_ID) {
                let column = conform_array(&batch.remove_column(at), &Type::Long)?;
                let before = ids.len();
                ids.extend(column.as_primitive::<Int64Type>().iter().flatten().map(|id| id as u64));
                if ids.len() - before < (column.len() - column.null_count()) as u64
                    && operation != Operation::Delete
                {
                    return Err(Error::constraint(
                        "a row of the table is matched twice. Keep one source row for each",
                    ));
                }
                if batch.num_columns() == 0 {
                    continue;
                }
            }
            if operation == Operation::Delete {
                return Err(Error::invalid(format!("a delete takes only the column {ROW_ID}")));
            }
            intake.take(&batch, |rows, _| stager.push(rows))?;
        }
        self.replace(operation, &self.staged(stager)?, true, |draft, _| {
            let found = self.rows(draft)?.map(|rows| locate(&self.session.engine, &rows, &ids));
            let found: Parts = found
                .into_iter()
                .collect::<Result<Vec<_>>>()?
                .iter()
                .flat_map(Parts::iter)
                .cloned()
                .collect();
            match found.rows() == ids.len() {
                true => Ok(found),
                false => Err(Error::invalid("a row id is not one that a scan of this transaction gives now")),
            }
        })
    }

    pub fn guard(&self, filter: &Expr) -> Result<Commit> {
        let filter = self.bind(filter)?;
        self.session.change(|draft| {
            self.assume(draft, Assume::Unchanged(Assumption::KeysUnchanged, filter)).map(|()| (0, 0))
        })
    }
}
