//! Merge: updating, deleting and inserting rows by the keys of a source.
//!
//! `source` keeps the input, and `clauses` binds what the caller asked for. The source is joined to the table by key,
//! and the pairs are sorted into the table's order, so that `pairs` reads each part of the table once whatever the
//! source's order and size. The source's other rows are inserted in their own order.

mod clauses;
mod pairs;
mod rows;
mod source;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use bergy_format::record::Operation;
use bergy_format::{Field, arrow_schema_of};
use roaring::RoaringTreemap;

pub(crate) use clauses::{Action, Clause};
use clauses::{Choice, Choices};
use pairs::Pairs;
use rows::Evaluator;
pub(crate) use source::Source;

use super::Statement;
use crate::commit::Assume;
use crate::piece::Piece;
use crate::read::{KeyJoin, Part, Parts, Sorter, find, rows_with_keys};
use crate::schema::row_id_field;
use crate::write::number_staged;
use crate::{Assumption, Commit, Error, Input, Result};

/// A merge's input: as the caller gave it, or as an earlier run has kept it.
pub(crate) enum MergeInput<'a> {
    Unread(Input<'a>),
    Kept(Box<Source>),
}

/// One run of a merge.
struct Run<'a> {
    statement: &'a Statement<'a>,
    key: &'a [Field],
    source: &'a Source,
}

impl Statement<'_> {
    /// The source, fitted to the table as this statement sees it.
    pub fn merge_source(&self, input: MergeInput<'_>, key: &[Field], clauses: &[Clause]) -> Result<Source> {
        if clauses.is_empty() {
            return Err(Error::invalid(
                "a merge needs a clause, such as when_matched_update or when_not_matched_insert",
            ));
        }
        let copied = clauses.iter().any(Clause::copies_source);
        let source = match input {
            MergeInput::Kept(kept) if kept.fitted_to == self.schema.id => return Ok(*kept),
            MergeInput::Kept(kept) => self.read_source(kept.as_given(), key, copied)?,
            MergeInput::Unread(mut input) => {
                let columns = input.schema()?.map(|schema| Ok(RecordBatch::new_empty(schema)));
                self.read_source(columns.into_iter().chain(input.0), key, copied)?
            }
        };
        // With no rows to match, this only refuses a key that is there twice.
        let mut keys = source.keys.clone();
        number_staged(&mut keys, &mut 0);
        rows_with_keys(&self.view.files, self.call, &keys.into_iter().map(Part::whole).collect(), key, &[])?;
        Ok(source)
    }

    pub fn merge(&self, key: &[Field], source: &Source, clauses: &[Clause]) -> Result<Commit> {
        let files = &self.view.files;
        let choices = Choices::bind(clauses, &self.schema, key, source, files.dir.now())?;
        let visible = self.session.with(|writes| self.rows(writes))?;
        let run = Run { statement: self, key, source };
        let mut stager = self.stager();
        let mut stage = |rows| stager.push(rows);
        let mut join = KeyJoin::new(files, self.call, key, &source.key_positions, &visible);
        let mut old = run.change_matched(&choices.matched, &mut join, &mut stage)?;
        run.insert(&choices.only_in_source, &join.matched_rows, &mut stage)?;
        for part in run.unmatched(&choices.only_in_target, &join, &visible)?.iter() {
            old.add(files, part.clone())?;
        }

        let checks_key = choices.sets_key || key != self.schema.key_fields();
        self.replace(Operation::Merge, &self.staged(stager)?, checks_key, |writes, _| {
            let in_memory = source.keys.iter().filter(|piece| !piece.is_file());
            writes.resident += in_memory.map(Piece::bytes).sum::<u64>() as usize;
            let keys = writes.work(self.table, self.name)?.number(source.keys.clone());
            if !self.still_sees(writes, &visible)? {
                let matched = rows_with_keys(files, self.call, &keys, key, &self.rows(writes)?)?;
                if matched.rows() != join.matched_places.len() {
                    return Err(Error::invalid(
                        "another statement of this transaction wrote the same keys meanwhile",
                    ));
                }
            }
            self.assume(writes, Assume::KeysUnchanged(key.to_vec(), keys))?;
            for clause in &choices.only_in_target.clauses {
                self.assume(writes, Assume::Unchanged(Assumption::RangeUnchanged, clause.condition.clone()))?;
            }
            self.still_visible(writes, old)
        })
    }
}

impl Run<'_> {
    fn evaluator(&self, fields: Vec<Field>) -> Evaluator<'_> {
        let table = &self.statement.schema;
        Evaluator { table, key: self.key, key_positions: &self.source.key_positions, fields }
    }

    /// Runs the join, and returns the rows that are deleted or updated.
    fn change_matched(
        &self,
        choice: &Choice,
        join: &mut KeyJoin<'_>,
        stage: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Parts> {
        let Statement { view, call, .. } = self.statement;
        // A place stands where a row id would, which the sorter orders by.
        let fields = [&choice.source[..], &[row_id_field()]].concat();
        let mut sorter = Sorter::new(&view.files, call, &fields, &[])?;
        join.run(self.source.batches(), &arrow_schema_of(&fields), |pairs| {
            if choice.clauses.is_empty() { Ok(()) } else { sorter.push(&pairs) }
        })?;
        let pairs = Pairs::new(self.evaluator(fields), choice, &join.places);
        let mut removed = RoaringTreemap::new();
        for joined in sorter.finish()? {
            call.check_cancelled()?;
            pairs.apply(joined?, &mut removed, stage)?;
        }
        Ok(join.places.parts(&removed))
    }

    fn insert(
        &self,
        choice: &Choice,
        matched: &RoaringTreemap,
        stage: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        if choice.clauses.is_empty() {
            return Ok(());
        }
        let evaluator =
            Evaluator { table: self.statement.schema.input(), ..self.evaluator(choice.source.clone()) };
        let mut numbers = 0..;
        for batch in self.source.batches() {
            self.statement.call.check_cancelled()?;
            let batch = batch?;
            let is_new: Vec<_> =
                numbers.by_ref().take(batch.num_rows()).map(|row| !matched.contains(row)).collect();
            let new = filter_record_batch(&batch, &BooleanArray::from(is_new))?;
            evaluator.choose(choice, new, |clause, rows| {
                evaluator.values(clause, rows, |rows, values| evaluator.write(rows, values, stage))
            })?;
        }
        Ok(())
    }

    /// The rows that the source lacks and that a clause deletes.
    fn unmatched(&self, choice: &Choice, join: &KeyJoin<'_>, visible: &[Parts]) -> Result<Parts> {
        let Statement { view, call, .. } = self.statement;
        let mut rest = visible.to_vec();
        let mut taken = join.places.parts(&join.matched_places);
        let mut deleted = Parts::default();
        for clause in &choice.clauses {
            for parts in &mut rest {
                taken.iter().try_for_each(|part| parts.subtract(&view.files, part))?;
            }
            taken = find(&view.files, call, &rest, &clause.condition)?;
            taken.iter().try_for_each(|part| deleted.add(&view.files, part.clone()))?;
        }
        Ok(deleted)
    }
}
