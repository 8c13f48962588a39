//! Statements about rows. An input is staged with no lock held, since it may be a scan of this very transaction.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, Int64Array, RecordBatch};
use bergy_format::record::Operation;
use bergy_format::{Field, TableId, Type};
use roaring::RoaringTreemap;

use super::Session;
use super::numbering::{RowStager, check_ids_are_kept};
use super::origins::{OriginLookup, inherited_origins, with_origins};
use super::write_set::WriteSet;
use crate::call::CallContext;
use crate::commit::Assume;
use crate::expr::{Binder, Frame, PartitionSet, Predicate, row_text};
use crate::piece::Piece;
use crate::read::{Chunks, ScanLimits, find, ids_of, plan, rows_with_keys};
use crate::read::{Part, Parts, PinnedVersion, origin_fields};
use crate::schema::{ROW_ID, TableSchema, conform_array, conform_batch};
use crate::write::{Intake, Stager, StagerOptions, row_by_row, split_parts};
use crate::{Assumption, Commit, Error, Expr, Input, Result};

/// An input that has been read and written out. A statement that is run again reuses it.
#[derive(Clone)]
pub(crate) struct StagedInput {
    pub(super) schema: Arc<TableSchema>,
    pieces: Vec<Piece>,
    /// The first automatic id that its rows were given.
    pub(super) first_id: Option<i64>,
    /// Keeps that definition from a vacuum.
    _view: Arc<PinnedVersion>,
}

/// The range of an overwrite.
pub(crate) enum Overwritten {
    Matching(Expr),
    Partitions,
}

/// A statement on one table.
pub(crate) struct Statement<'a> {
    pub(super) session: &'a Session,
    pub(super) table: TableId,
    /// The name that the caller knows the table by.
    pub(super) name: &'a str,
    pub(super) call: &'a CallContext,
    pub(super) view: Arc<PinnedVersion>,
    pub(super) schema: Arc<TableSchema>,
    /// The memory that its small pieces may take.
    pub(super) log_bytes: usize,
}

impl Session {
    pub fn statement<'a>(
        &'a self,
        table: TableId,
        name: &'a str,
        call: &'a CallContext,
    ) -> Result<Statement<'a>> {
        self.committer.check_writable()?;
        self.with(|writes| {
            let schema = writes.work(table, name)?.schema.clone();
            Ok(Statement {
                session: self,
                table,
                name,
                call,
                view: writes.view.clone(),
                schema,
                log_bytes: writes.make_room(call)?,
            })
        })
    }
}

impl Statement<'_> {
    pub(super) fn stager(&self) -> RowStager<'_> {
        self.stager_for(&self.schema)
    }

    /// The stager for rows that replace others. Without a primary key, each records the origin of the one it replaces.
    fn updating_stager(&self) -> RowStager<'_> {
        if self.schema.has_key() { self.stager() } else { self.stager_for(&self.schema.with_origins()) }
    }

    fn stager_for(&self, schema: &Arc<TableSchema>) -> RowStager<'_> {
        let files = &self.view.files;
        let log_bytes = self.log_bytes;
        let options = StagerOptions { with_row_ids: false, small_bytes: files.tuning.small_bytes, log_bytes };
        RowStager::new(
            Stager::new(files, schema, options),
            &self.session.committer,
            self.call,
            schema.clone(),
        )
    }

    pub(super) fn staged(&self, stager: RowStager<'_>) -> Result<StagedInput> {
        let (pieces, first_id) = stager.finish()?;
        Ok(StagedInput { schema: self.schema.clone(), pieces, first_id, _view: self.view.clone() })
    }

    pub(super) fn binder(&self) -> Binder<'_> {
        Binder { schema: &*self.schema, now: self.view.files.dir.now() }
    }

    fn bind(&self, filter: &Expr) -> Result<Arc<Predicate>> {
        self.binder().predicate(filter).map(Arc::new)
    }

    /// `range` is what every row must match.
    pub fn stage(&self, input: Input<'_>, range: Option<&Predicate>) -> Result<StagedInput> {
        let mut stager = self.stager();
        let mut intake = Intake::new(&self.schema, self.call, range.is_none());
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
                stager.push(rows)
            })?;
        }
        self.staged(stager)
    }

    /// Removes the rows that `choose` picks, given the visible rows and the new ones, and then adds the new ones.
    pub(super) fn replace(
        &self,
        operation: Operation,
        staged: &StagedInput,
        checks_key: bool,
        choose: impl FnOnce(&mut WriteSet, &Parts) -> Result<Parts>,
    ) -> Result<Commit> {
        let files = &self.view.files;
        let commit = self.session.change(|writes| {
            let new = writes.work(self.table, self.name)?.number(staged.pieces.clone());
            let old = choose(writes, &new)?;
            if !staged.schema.reads_as(&writes.work(self.table, self.name)?.schema) {
                return Err(Error::invalid("the table was given another schema while the rows were written"));
            }
            writes.resident +=
                staged.pieces.iter().filter(|piece| !piece.is_file()).map(Piece::bytes).sum::<u64>() as usize;
            let work = writes.work(self.table, self.name)?;
            work.remove(&self.view, &old)?;
            self.enforce(writes, operation, staged, &new, checks_key)?;
            let work = writes.work(self.table, self.name)?;
            work.add(files, &new)?;
            work.first_id = work.first_id.or(staged.first_id);
            if !new.is_empty() || !old.is_empty() {
                work.did(operation);
            }
            Ok((new.rows(), old.rows()))
        })?;
        Ok(Commit { first_id: staged.first_id, ..commit })
    }

    pub(super) fn rows(&self, writes: &mut WriteSet) -> Result<[Parts; 2]> {
        writes.work(self.table, self.name)?.rows(&self.view)
    }

    pub(super) fn assume(&self, writes: &mut WriteSet, assume: Assume) -> Result<()> {
        writes.work(self.table, self.name)?.assume(&self.view.files, assume)
    }

    pub fn append(&self, input: Input<'_>) -> Result<Commit> {
        self.replace(Operation::Append, &self.stage(input, None)?, true, |_, _| Ok(Parts::default()))
    }

    pub fn overwrite(&self, range: &Overwritten, input: Input<'_>) -> Result<Commit> {
        let filter = if let Overwritten::Matching(filter) = range { Some(self.bind(filter)?) } else { None };
        let staged = self.stage(input, filter.as_deref().filter(|filter| !filter.is_everything()))?;
        let range = filter.map_or_else(|| self.partitions_of(&staged), Ok)?;
        self.replace(Operation::Overwrite, &staged, true, |writes, _| {
            self.assume(writes, Assume::Unchanged(Assumption::RangeUnchanged, range.clone()))?;
            find(&self.view.files, self.call, &self.rows(writes)?, &range)
        })
    }

    /// Matches the partitions that the input has rows in.
    fn partitions_of(&self, input: &StagedInput) -> Result<Arc<Predicate>> {
        let spec = self.schema.definition.spec.clone();
        let types = spec
            .fields
            .iter()
            .filter_map(|field| Some(self.schema.field(field.source)?.ty.clone()))
            .collect();
        let mut partitions = BTreeSet::new();
        for piece in &input.pieces {
            let split = split_parts(&self.view.files, [&Part::whole(piece.clone())])?;
            partitions.extend(split.into_keys().map(|(_, partition)| partition));
        }
        Ok(Predicate::partitions(&self.schema, PartitionSet { spec, types, partitions }))
    }

    /// With no names, the key is the primary key. `statement` is for the message, as in "a merge".
    pub fn match_key(&self, statement: &str, names: Option<&[String]>) -> Result<Vec<Field>> {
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
                "{statement} needs a key. Name the columns to match on, or give table {:?} a primary key when creating it",
                self.name
            ))),
            None => Ok(key),
        }
    }

    pub fn upsert(&self, key: Vec<Field>, staged: &StagedInput) -> Result<Commit> {
        let is_primary = key == self.schema.key_fields();
        self.replace(Operation::Upsert, staged, !is_primary, |writes, new| {
            self.assume(writes, Assume::KeysUnchanged(key.clone(), new.clone()))?;
            rows_with_keys(&self.view.files, self.call, new, &key, &self.rows(writes)?)
        })
    }

    pub fn delete(&self, filter: &Expr) -> Result<Commit> {
        let filter = self.bind(filter)?;
        self.replace(Operation::Delete, &self.staged(self.stager())?, false, |writes, _| {
            writes.read(self.table, &filter);
            find(&self.view.files, self.call, &self.rows(writes)?, &filter)
        })
    }

    pub fn update(&self, assignments: &[(String, Expr)], filter: &Expr) -> Result<Commit> {
        let files = &self.view.files;
        let columns = self.schema.columns();
        let binder = self.binder();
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
        let visible = self.session.with(|writes| {
            writes.read(self.table, &filter);
            self.rows(writes)
        })?;
        let mut stager = self.updating_stager();
        let hidden_columns = if self.schema.has_key() { Vec::new() } else { origin_fields() };
        let mut old = Parts::default();
        for chunk in Chunks::new(
            files,
            plan(&visible, &filter),
            filter.clone(),
            [columns, &hidden_columns].concat(),
            ScanLimits::full(files),
        ) {
            self.call.check_cancelled()?;
            let mut chunk = chunk?;
            let hidden = chunk.arrays.split_off(columns.len());
            let origins = (!hidden.is_empty()).then(|| inherited_origins(&hidden));
            let blame = |error: Error, row| {
                error.context(format!("cannot update the row with {}", row_text(columns, &chunk.arrays, row)))
            };
            row_by_row(&chunk.batch(&self.schema.arrow)?, compute, blame, |rows, first| match &origins {
                Some(origins) => stager.push(with_origins(&rows, origins.slice(first, rows.num_rows()))?),
                None => stager.push(rows),
            })?;
            old.add(files, Part::only(&chunk.piece, chunk.bitmap()))?;
        }
        let sets_key = self
            .schema
            .positions(self.schema.definition.primary_key.clone())?
            .iter()
            .any(|at| values[*at].is_some());
        self.replace(Operation::Update, &self.staged(stager)?, sets_key, |writes, _| {
            self.still_visible(writes, old)
        })
    }

    /// Another thread may have used the transaction since the rows were read.
    pub(super) fn still_visible(&self, writes: &mut WriteSet, rows: Parts) -> Result<Parts> {
        let files = &self.view.files;
        let [stored, staged] = self.rows(writes)?;
        if stored.intersection(files, &rows)?.rows() + staged.intersection(files, &rows)?.rows()
            == rows.rows()
        {
            return Ok(rows);
        }
        // Its own rows may only have been merged into another piece.
        let moved = writes.work(self.table, self.name)?.locate(&self.view, &ids_of(files, &rows)?)?;
        match moved.rows() == rows.rows() {
            true => Ok(moved),
            false => {
                Err(Error::invalid("another statement of this transaction changed the same rows meanwhile"))
            }
        }
    }

    pub fn edit(&self, operation: Operation, input: Input<'_>) -> Result<Commit> {
        let mut stager = self.updating_stager();
        let mut lookup = OriginLookup::new(&self.view.files, &self.session.with(|writes| self.rows(writes))?);
        let mut intake = Intake::new(&self.schema, self.call, true);
        let mut ids = RoaringTreemap::new();
        for batch in input.0 {
            let mut batch = batch?;
            let mut replaced = Int64Array::new_null(batch.num_rows());
            if let Ok(at) = batch.schema_ref().index_of(ROW_ID) {
                let column = conform_array(&batch.remove_column(at), &Type::Long)?;
                replaced = column.as_primitive::<Int64Type>().clone();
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
            let mut taken = 0;
            intake.take(&batch, |rows, _| {
                let replaced = replaced.slice(taken, rows.num_rows());
                taken += rows.num_rows();
                check_ids_are_kept(&self.schema, &rows, &replaced)?;
                if self.schema.has_key() {
                    return stager.push(rows);
                }
                stager.push(with_origins(&rows, lookup.inherited(&replaced)?)?)
            })?;
        }
        self.replace(operation, &self.staged(stager)?, true, |writes, _| {
            let found = writes.work(self.table, self.name)?.locate(&self.view, &ids)?;
            match found.rows() == ids.len() {
                true => Ok(found),
                false => Err(Error::invalid("a row id is not one that a scan of this transaction gives now")),
            }
        })
    }

    pub fn guard(&self, filter: &Expr) -> Result<Commit> {
        let filter = self.bind(filter)?;
        self.session.change(|writes| {
            self.assume(writes, Assume::Unchanged(Assumption::KeysUnchanged, filter)).map(|()| (0, 0))
        })
    }
}
