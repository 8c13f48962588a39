//! Updating and deleting the rows that the source has matched.
//!
//! Reading scattered rows costs a page for each row and column, and is most of a small merge. So a column is read only
//! for the rows that need it: to test a condition, to tell whether the row changes, or to carry the value over.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use arrow_select::filter::filter_record_batch;
use bergy_format::{Field, Type};
use roaring::RoaringTreemap;

use super::clauses::{Action, BoundClause, Choice};
use super::rows::Evaluator;
use crate::Result;
use crate::piece::Form;
use crate::read::Places;

/// Its batches have the source's columns, the place of the table's row, and the table's columns that the clauses read.
pub(super) struct Pairs<'a> {
    evaluator: Evaluator<'a>,
    choice: &'a Choice,
    places: &'a Places,
    /// The table's columns that a batch ends with.
    read_first: Vec<Field>,
}

impl<'a> Pairs<'a> {
    /// The evaluator's fields are those of the join.
    pub fn new(mut evaluator: Evaluator<'a>, choice: &'a Choice, places: &'a Places) -> Self {
        let used = choice.used();
        let columns = evaluator.table.columns().iter();
        let read_first: Vec<_> = columns.filter(|field| used.contains(&field.id)).cloned().collect();
        evaluator.fields.extend(read_first.iter().cloned());
        Self { evaluator, choice, places, read_first }
    }

    fn places_of<'b>(&self, pairs: &'b RecordBatch) -> &'b [i64] {
        pairs.column(self.choice.source.len()).as_primitive::<Int64Type>().values()
    }

    /// The table's values of a column, if the batch has them.
    fn known<'b>(&self, pairs: &'b RecordBatch, field: &Field) -> Option<&'b ArrayRef> {
        let Evaluator { key, key_positions, fields, .. } = &self.evaluator;
        let in_key = || Some(key_positions[key.iter().position(|own| own.id == field.id)?]);
        fields.iter().position(|own| own.id == field.id).or_else(in_key).map(|at| pairs.column(at))
    }

    /// Takes a batch of the join, in the order of its places. The rows that go are added to `removed`.
    pub fn apply(
        &self,
        mut joined: RecordBatch,
        removed: &mut RoaringTreemap,
        stage: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        while joined.num_rows() > 0 {
            let rows = self.places.fitting(self.places_of(&joined));
            let mut arrays = joined.slice(0, rows).columns().to_vec();
            arrays.extend(self.places.read(
                &self.places_of(&joined)[..rows],
                &self.read_first,
                Form::Values,
            )?);
            let pairs = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?;
            let mut remove =
                |pairs: &RecordBatch| removed.extend(self.places_of(pairs).iter().map(|at| *at as u64));
            self.evaluator.choose(self.choice, pairs, |clause, pairs| {
                if clause.action == Action::Delete {
                    remove(pairs);
                    return Ok(());
                }
                if clause.values.is_empty() {
                    return Ok(());
                }
                self.evaluator.values(clause, pairs, |pairs, values| {
                    let changed = self.changed(clause, pairs, values)?;
                    let pairs = filter_record_batch(pairs, &changed)?;
                    let new = self.whole_rows(clause, &pairs, &filter_record_batch(values, &changed)?)?;
                    remove(&pairs);
                    self.evaluator.write(&pairs, &new, stage)
                })
            })?;
            joined = joined.slice(rows, joined.num_rows() - rows);
        }
        Ok(())
    }

    /// Which rows differ from their new values.
    ///
    /// One difference settles a row, and an update tends to change the same column in every row. So it finds a column in
    /// which the first unsettled row differs, and reads that one alone for the others.
    fn changed(
        &self,
        clause: &BoundClause,
        pairs: &RecordBatch,
        values: &RecordBatch,
    ) -> Result<BooleanArray> {
        let places = self.places_of(pairs);
        let mut unsettled: Vec<usize> = (0..pairs.num_rows()).collect();
        let mut unread = Vec::new();
        for ((at, _), new) in clause.values.iter().zip(values.columns()) {
            let field = &self.evaluator.table.columns()[*at];
            match self.known(pairs, field) {
                Some(old) => {
                    let compare = make_comparator(old, new, SortOptions::default())?;
                    unsettled.retain(|row| compare(*row, *row).is_eq());
                }
                None => unread.push((field, new)),
            }
        }
        // Columns of a fixed width are the quickest to read.
        unread.sort_by_key(|(field, _)| field.ty.data_type().primitive_width().is_none());
        while !unsettled.is_empty() && !unread.is_empty() {
            let mut telling = None;
            for (at, column) in unread.iter().enumerate() {
                if self.unchanged(places, &unsettled[..1], &[*column])?.is_empty() {
                    telling = Some(at);
                    break;
                }
            }
            let next =
                telling.map(|at| vec![unread.remove(at)]).unwrap_or_else(|| std::mem::take(&mut unread));
            unsettled = self.unchanged(places, &unsettled, &next)?;
        }
        let mut changed = vec![true; pairs.num_rows()];
        unsettled.into_iter().for_each(|row| changed[row] = false);
        Ok(changed.into())
    }

    /// Those of `rows` that already have their new values in these columns. The length of a text shows most changes, and is
    /// read without decompressing the text.
    fn unchanged(
        &self,
        places: &[i64],
        rows: &[usize],
        columns: &[(&Field, &ArrayRef)],
    ) -> Result<Vec<usize>> {
        match columns {
            [(Field { ty: Type::String | Type::Binary, .. }, _)] if rows.len() > 1 => {
                let as_long = self.alike(Form::Lengths, places, rows, columns)?;
                self.alike(Form::Values, places, &as_long, columns)
            }
            _ => self.alike(Form::Values, places, rows, columns),
        }
    }

    /// Those of `rows` whose old and new values are equal in this form.
    fn alike(
        &self,
        form: Form,
        places: &[i64],
        rows: &[usize],
        columns: &[(&Field, &ArrayRef)],
    ) -> Result<Vec<usize>> {
        let places: Vec<_> = rows.iter().map(|row| places[*row]).collect();
        let fields: Vec<_> = columns.iter().map(|(field, _)| (*field).clone()).collect();
        let mut same: Vec<_> = rows.iter().copied().enumerate().collect();
        for (old, (_, new)) in self.places.read(&places, &fields, form)?.iter().zip(columns) {
            let compare = make_comparator(old, &form.of(ArrayRef::clone(new))?, SortOptions::default())?;
            same.retain(|(read, row)| compare(*read, *row).is_eq());
        }
        Ok(same.into_iter().map(|(_, row)| row).collect())
    }

    /// The new values, with the old ones of every other column.
    fn whole_rows(
        &self,
        clause: &BoundClause,
        pairs: &RecordBatch,
        values: &RecordBatch,
    ) -> Result<RecordBatch> {
        let columns = self.evaluator.table.columns();
        let mut arrays: Vec<_> = columns.iter().map(|field| self.known(pairs, field).cloned()).collect();
        for ((at, _), new) in clause.values.iter().zip(values.columns()) {
            arrays[*at] = Some(new.clone());
        }
        let missing = columns.iter().zip(&arrays).filter(|(_, array)| array.is_none());
        let missing: Vec<_> = missing.map(|(field, _)| field.clone()).collect();
        let mut read = self.places.read(self.places_of(pairs), &missing, Form::Values)?.into_iter();
        let arrays = arrays.into_iter().filter_map(|array| array.or_else(|| read.next()));
        Ok(RecordBatch::try_from_iter(columns.iter().map(|field| &field.name).zip(arrays))?)
    }
}
