//! The change feed.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bergy_format::{Datum, DefinitionId, Field, TableId, Type, Version, arrow_schema_of};

use super::{Scope, Table};
use crate::catalog::Reader;
use crate::read::{Chunks, ScanLimits, without_moved_rows};
use crate::read::{Diff, Directory, Hold, PinnedVersion, TableState, expired_error, load_schema};
use crate::schema::constant;
use crate::transaction::was_another_table;
use crate::{At, Batches, Error, Result, Store};

const CHANGE_TYPE: &str = "_change_type";
const COMMIT_VERSION: &str = "_commit_version";

impl Table {
    /// The rows that were added and removed after `from`, up to and including `to` or the version that the handle
    /// reads, in commit order.
    ///
    /// They have the columns of that last version, then `_change_type` (`delete` or `insert`; an update is both, in
    /// that order) and `_commit_version`. Maintenance never shows. Version 0 stands for the beginning.
    ///
    /// It is refused if the table's name was another table's at `from`, since that table's rows would never show as
    /// deleted. A transaction's own writes have no version yet, so once it has changed the table's rows, `to` is required.
    pub fn changes(&self, from: impl Into<At>, to: Option<At>) -> Result<Batches> {
        let start = self.store.versions()?.pin(Some(&from.into()), Hold::AndLater)?;
        self.check_feed_is_whole(&start, to.as_ref())?;
        let end = self.reading(Some(&to.map_or_else(|| self.view().map(|view| view.version.into()), Ok)?))?;
        if start.version > end.view.version {
            return Err(Error::invalid(format!(
                "the start, version {}, is after the end, version {}",
                start.version, end.view.version
            )));
        }
        let mut fields = end.schema.columns().to_vec();
        if let Some(clash) =
            fields.iter().find(|field| [CHANGE_TYPE, COMMIT_VERSION].contains(&field.name.as_str()))
        {
            return Err(Error::invalid(format!(
                "the change feed adds a column {:?}. Rename the table's own",
                clash.name
            )));
        }
        let (commits, schemas) = start.versions.catalog.read(|reader| {
            let (commits, mut definitions) = commits(reader, self.id, start.version, end.view.version)?;
            if start.name_of(self.id).is_some() {
                definitions.insert(reader.table_record(self.id, start.version)?.0.definition);
            }
            let load = |id| load_schema(&start.files, reader, self.id, id);
            Ok((commits, definitions.into_iter().map(load).collect::<Result<Vec<_>>>()?))
        })?;
        for field in &mut fields {
            // Rows from before a restore may lack a column that is required now, or have it wider.
            field.required = false;
            schemas.iter().for_each(|schema| widen(field, schema.field(field.id).as_slice()));
        }
        let extra = [(CHANGE_TYPE, Type::String), (COMMIT_VERSION, Type::Long)]
            .map(|(name, ty)| Field::new(name, ty));
        let schema = arrow_schema_of(&[&fields[..], &extra].concat());
        let mut feed = Feed {
            commits,
            state: start.name_of(self.id).map(|_| start.state(self.id)).transpose()?,
            table: self.id,
            start: start.clone(),
            fields,
            schema: schema.clone(),
            running: Vec::new(),
            _store: self.store.clone(),
        };
        Ok(Batches::new(
            schema,
            std::iter::from_fn(move || feed.next().transpose()),
            start,
            self.call(),
            None,
        ))
    }

    /// Refuses a feed that would leave out changes which its caller can see under the table's name.
    fn check_feed_is_whole(&self, start: &PinnedVersion, to: Option<&At>) -> Result<()> {
        let name = self.name();
        let names = match &self.scope {
            Scope::Transaction(session) => session.with(|writes| {
                if to.is_none() && writes.has_changed_rows(self.id) {
                    let base = writes.view.version;
                    return Err(Error::invalid(format!(
                        "this transaction has written to table {name:?}, and a change feed holds only commits. \
                         Commit first, or end the feed at version {base}"
                    )));
                }
                Ok(writes.names.clone())
            })?,
            _ => Directory::clone(&self.view()?.directory),
        };
        if was_another_table(name, self.id, &names, &start.directory) {
            return Err(Error::invalid(format!(
                "at version {}, {name:?} was another table, which this one has replaced, so no changes lead from \
                 there to here. Read the table whole, and follow its changes from the version that you read",
                start.version
            )));
        }
        Ok(())
    }
}

/// Makes `field` and its parts as wide as their namesakes by id among `others`.
fn widen(field: &mut Field, others: &[&Field]) {
    let Some(other) = others.iter().find(|other| other.id == field.id) else { return };
    if field.ty.widens_to(&other.ty) {
        field.ty = other.ty.clone();
    }
    field.ty.children_mut().into_iter().for_each(|part| widen(part, &other.ty.children()));
}

/// The table's user commits in the range, newest first, and the definitions that they left.
fn commits(
    reader: Reader<'_>,
    table: TableId,
    from: Version,
    to: Version,
) -> Result<(Vec<Version>, BTreeSet<DefinitionId>)> {
    let expired = reader.expired_for(table)?;
    let mut commits = Vec::new();
    let mut definitions = BTreeSet::new();
    let mut next = reader.table_record(table, to)?.0.last_write;
    while next > from {
        if expired.contains(next) {
            return Err(expired_error(format!("the range includes version {next}, which")));
        }
        commits.push(next);
        let (record, _) = reader.table_record(table, next)?;
        definitions.insert(record.definition);
        next = record.previous_write.min(Version(next.0 - 1));
    }
    Ok((commits, definitions))
}

struct Feed {
    /// Keeps the catalog open.
    _store: Store,
    start: Arc<PinnedVersion>,
    table: TableId,
    fields: Vec<Field>,
    schema: SchemaRef,
    commits: Vec<Version>,
    /// As of the commit being read.
    state: Option<TableState>,
    /// Its changes, last first.
    running: Vec<(&'static str, Chunks)>,
}

impl Feed {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let (Some((kind, chunks)), Some(state)) = (self.running.last_mut(), &self.state) {
                let Some(mut chunk) = chunks.next().transpose()? else {
                    self.running.pop();
                    continue;
                };
                chunk.arrays.push(constant(
                    Some(&Datum::Bytes(kind.as_bytes().into())),
                    &Type::String,
                    chunk.rows,
                )?);
                chunk.arrays.push(constant(
                    Some(&Datum::Int(state.record.from.0 as i64)),
                    &Type::Long,
                    chunk.rows,
                )?);
                return chunk.batch(&self.schema).map(Some);
            }
            let Some(version) = self.commits.pop() else { return Ok(None) };
            self.advance(version)?;
        }
    }

    /// Compares two retained states, so the maintenance between them may have expired.
    fn advance(&mut self, version: Version) -> Result<()> {
        let files = &self.start.files;
        let (after, touched) = self.start.versions.catalog.read(|reader| {
            let (record, _) = reader.table_record(self.table, version)?;
            TableState::load(files, reader, self.table, record, self.state.as_ref())
        })?;
        let (parts, next_row) =
            self.state.take().map(|old| (old.parts, old.record.next_row)).unwrap_or_default();
        let diff = without_moved_rows(files, Diff::between(files, &parts, &after.parts, touched)?, next_row)?;
        let read = |rows| Chunks::all(files, rows, self.fields.clone(), ScanLimits::full(files));
        self.running = vec![("insert", read(&diff.added)), ("delete", read(&diff.removed))];
        self.state = Some(after);
        Ok(())
    }
}
