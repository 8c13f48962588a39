//! Writing what remains of one table into the new store.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use bergy_format::record::{BitmapInfo, Definition, RowIds, TableRecord};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::RescuedTable;
use crate::call::CallContext;
use crate::commit::Committer;
use crate::definition::DefinitionBuilder;
use crate::piece::{Files, Payload, Piece, Selection};
use crate::read::Hold;
use crate::schema::{TableSchema, row_id_field};
use crate::transaction::Session;
use crate::{Input, Result, TableDef, TransactionOptions};

/// A piece, and what was deleted from it.
pub(super) struct Remnant {
    pub piece: Arc<Piece>,
    pub bitmaps: Vec<BitmapInfo>,
}

pub(super) struct Remains {
    pub name: String,
    pub schema: Arc<TableSchema>,
    /// Absent where only the columns are known. Row ids mean nothing then.
    pub state: Option<TableRecord>,
    pub remnants: Vec<Remnant>,
    /// What may be wrong with these rows, unless they are known to be the table's.
    pub doubt: Option<&'static str>,
}

impl Remnant {
    fn rows(&self) -> u64 {
        self.bitmaps.iter().fold(self.piece.info.rows, |rows, bitmap| rows.saturating_sub(bitmap.rows)).into()
    }

    /// Fails if it is not known which rows were deleted, rather than bring them back.
    fn open(&self, files: &Files) -> Result<(Arc<Payload>, RoaringBitmap)> {
        let deleted = self.bitmaps.iter().try_fold(RoaringBitmap::new(), |all, bitmap| {
            files.bitmap(&bitmap.extent, bitmap.rows).map(|positions| all | positions)
        });
        Ok((files.open(&self.piece)?, deleted?))
    }

    /// The live rows of one row group. Those whose ids are in `seen` are left out, and the rest are added to it.
    fn read(
        &self,
        (payload, deleted): &(Arc<Payload>, RoaringBitmap),
        group: usize,
        schema: &TableSchema,
        mut seen: Option<&mut RoaringTreemap>,
    ) -> Result<RecordBatch> {
        let positions = payload.groups()[group].0.clone();
        let all = Selection { group, start: positions.start, mask: BooleanBuffer::new_set(positions.len()) };
        let columns = payload.read(&self.piece, &schema.columns().iter().collect::<Vec<_>>(), &all)?;
        let ids: Vec<u64> = match self.piece.info.row_ids {
            RowIds::From(first) => {
                positions.clone().map(|position| first.wrapping_add(position.into())).collect()
            }
            RowIds::Column(..) => {
                let ids = payload.read(&self.piece, &[&row_id_field()], &all)?;
                let ids = ids.iter().filter_map(|ids| ids.as_primitive_opt::<Int64Type>());
                ids.flat_map(|ids| ids.values()).map(|id| *id as u64).collect()
            }
        };
        let keep =
            |(position, id)| seen.as_mut().is_none_or(|seen| seen.insert(id)) && !deleted.contains(position);
        let kept = BooleanArray::from(positions.zip(ids).map(keep).collect::<BooleanBuffer>());
        // A column may have become required since a null was written there.
        let names = schema.columns().iter().map(|field| &field.name);
        Ok(filter_record_batch(&RecordBatch::try_from_iter(names.zip(columns))?, &kept)?)
    }
}

impl Remains {
    /// Damage goes to `problems`. An error is the new store's.
    pub fn copy(
        mut self,
        files: &Files,
        target: &Arc<Committer>,
        problems: &mut Vec<String>,
    ) -> Result<RescuedTable> {
        let taken = target.versions.pin(None, Hold::Version)?.directory.clone();
        let mut name = self.name.clone();
        for number in 2.. {
            if taken.find(&name).is_none() {
                break;
            }
            name = format!("{}_{number}", shortened(&self.name));
        }
        problems.extend(self.doubt.map(|doubt| format!("table {name:?}: {doubt}")));

        // A piece that was replaced shares row ids with its successor, which knows better.
        let mut seen = (self.doubt.is_some() && self.state.is_some()).then(RoaringTreemap::new);
        match seen {
            Some(_) => self.remnants.sort_by_key(|remnant| std::cmp::Reverse(remnant.piece.id)),
            None => self.remnants.sort_by_key(|remnant| remnant.piece.id_bounds()),
        }
        let groups = self.remnants.iter().flat_map(|remnant| {
            let open = remnant.open(files).map(Arc::new);
            let groups = open.as_ref().map_or(1, |open| open.0.groups().len());
            (0..groups).map(move |group| (remnant, open.clone(), group))
        });
        let readable = groups.filter_map(|(remnant, open, group)| {
            let batch = open.and_then(|open| remnant.read(&open, group, &self.schema, seen.as_mut()));
            batch.inspect_err(|error| problems.push(format!("table {name:?}: {}", error.problem()))).ok()
        });

        let call = CallContext::default();
        let session = Session::begin(target, &call, &TransactionOptions::new())?;
        let builder = self.builder()?;
        let id = session.with(|writes| writes.create(&name, builder))?;
        session.statement(id, &name, &call)?.append(Input::stream(readable.map(Result::Ok)))?;
        let rows_saved = session.commit(None)?.commit.rows_added;
        let rows =
            self.state.map_or_else(|| self.remnants.iter().map(Remnant::rows).sum(), |state| state.rows);
        Ok(RescuedTable { name, rows_saved, rows_lost: rows.saturating_sub(rows_saved) })
    }

    fn builder(&self) -> Result<DefinitionBuilder> {
        let Some(state) = &self.state else { return TableDef::new("", self.schema.arrow.clone()).builder() };
        let mut definition: Definition = self.schema.definition.clone();
        if self.doubt.is_some() {
            // An old row may have the key of a new one, or be older than a rule.
            definition.primary_key.clear();
            definition.indexes.iter_mut().for_each(|index| index.unique = false);
            definition.checks.clear();
            for field in &mut definition.columns {
                let is_required = |remnant: &Remnant| {
                    remnant.piece.schema.field(field.id).map_or(field.default.is_some(), |old| old.required)
                };
                field.required = field.required && self.remnants.iter().all(is_required);
            }
        }
        Ok(DefinitionBuilder::new(definition, state.counters))
    }
}

/// Leaves room for a suffix within the limit on names.
pub(super) fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(200)]
}
