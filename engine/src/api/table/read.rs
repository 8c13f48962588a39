//! Scans and lookups.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bergy_format::{Field, arrow_schema_of};
use serde::de::DeserializeOwned;

use super::{Reading, Scope, Table};
use crate::definition::{owned, parse_sort_order};
use crate::expr::{Binder, Predicate};
use crate::piece::Form;
use crate::read::{Chunks, OrderedScan, ScanLimits, count, plan, skip_pieces, skip_rows};
use crate::schema::row_id_field;
use crate::{At, Batches, Error, Expr, Key, Result, col};

/// A read of a table, which can be run any number of times.
///
/// A table with no partitioning and no sort order gives its rows in the order written, updated rows last.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Reading { sensor: String, value: f64 }
/// # let dir = tempfile::tempdir()?;
/// # let readings = bergy::Store::open(dir.path())?.create_table(bergy::TableDef::of::<Reading>("readings")?)?;
/// let commit = readings.append_rows(&[Reading { sensor: "s1".into(), value: 0.5 }])?;
/// for batch in readings.scan().at(commit.version).filter("sensor = 's1'").select(["value"]).run()? {
///     assert_eq!(batch?.num_rows(), 1);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a scan reads nothing until it is run"]
pub struct Scan {
    table: Table,
    at: Option<At>,
    filter: Option<Expr>,
    columns: Option<Vec<String>>,
    order: Vec<String>,
    limit: Option<u64>,
    offset: u64,
    with_row_ids: bool,
    share: Option<(usize, usize)>,
}

/// What a scan's filter cannot rule out without reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// Data files and log extents.
    pub pieces: u64,
    /// Their live rows.
    pub rows: u64,
    /// The size of those rows in memory, with every column.
    pub bytes: u64,
}

impl Table {
    /// Starts a read of every row and column.
    pub fn scan(&self) -> Scan {
        Scan {
            table: self.clone(),
            at: None,
            filter: None,
            columns: None,
            order: Vec::new(),
            limit: None,
            offset: 0,
            with_row_ids: false,
            share: None,
        }
    }

    /// The number of rows, which takes no read of any data.
    pub fn count(&self) -> Result<u64> {
        self.scan().count()
    }

    /// The row with this primary key.
    pub fn get<T: DeserializeOwned>(&self, key: impl Into<Key>) -> Result<Option<T>> {
        Ok(self.lookup_now(key.into())?.rows()?.pop())
    }

    /// Like [`Self::lookup`], for a scan that runs at once. It reads the version in which it found the key's columns.
    pub(crate) fn lookup_now(&self, key: Key) -> Result<Scan> {
        match self.scope {
            Scope::Newest => Self { scope: Scope::Snapshot(self.view()?), ..self.clone() }.lookup(key),
            _ => self.lookup(key),
        }
    }

    /// The scan for the row with this primary key.
    pub fn lookup(&self, key: impl Into<Key>) -> Result<Scan> {
        let (fields, Key(values)) = (self.reading(None)?.schema.key_fields(), key.into());
        if fields.is_empty() {
            return Err(Error::invalid(format!(
                "table {:?} has no primary key. Scan it with a filter",
                self.name()
            )));
        }
        if fields.len() != values.len() {
            let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::invalid(format!(
                "the key is ({}), and {} values are given",
                names.join(", "),
                values.len()
            )));
        }
        Ok(fields
            .into_iter()
            .zip(values)
            .fold(self.scan(), |scan, (field, value)| scan.filter(col(field.name).eq(value))))
    }
}

impl Scan {
    /// Reads the table as it was, with the columns that it had then.
    pub fn at(self, at: impl Into<At>) -> Self {
        Self { at: Some(at.into()), ..self }
    }

    /// Keeps the rows for which `filter` is true, beside any earlier filter.
    pub fn filter(self, filter: impl Into<Expr>) -> Self {
        let filter = filter.into();
        Self { filter: Some(self.filter.map_or(filter.clone(), |earlier| earlier.and(filter))), ..self }
    }

    /// Gives only these columns, in this order.
    pub fn select(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { columns: Some(owned(columns)), ..self }
    }

    /// Sorts the rows by these columns, which need not be selected. `DESC` may follow a column's name. Nulls come last
    /// either way, and rows that tie are in the order written.
    ///
    /// With a [limit](Self::limit), statistics skip what cannot be on the page. A sort that does not fit in memory uses
    /// scratch files: in the store, or for a read-only one in the system's temporary folder.
    pub fn order_by(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { order: owned(columns), ..self }
    }

    /// Leaves out this many rows, before the limit is counted.
    pub fn offset(self, rows: u64) -> Self {
        Self { offset: rows, ..self }
    }

    /// Stops after this many rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Adds a last column `_row_id`, for [`Table::edit`].
    pub fn with_row_ids(self) -> Self {
        Self { with_row_ids: true, ..self }
    }

    /// Reads only share `index` of `count`, on the calling thread, for an engine that has threads of its own.
    /// The shares of one snapshot or transaction together hold every row once.
    pub fn part(self, index: usize, count: usize) -> Self {
        Self { share: Some((index, count)), ..self }
    }

    fn fields(&self, reading: &Reading<'_>) -> Result<Vec<Field>> {
        let mut fields = match &self.columns {
            Some(names) => {
                names.iter().map(|name| reading.schema.column(name).cloned()).collect::<Result<_>>()?
            }
            None => reading.schema.columns().to_vec(),
        };
        fields.extend(self.with_row_ids.then(row_id_field));
        Ok(fields)
    }

    fn order(&self, reading: &Reading<'_>) -> Result<Vec<(Field, bool)>> {
        let keys = parse_sort_order(reading.schema.columns(), &self.order)?;
        Ok(keys
            .iter()
            .filter_map(|key| Some((reading.schema.field(key.source)?.clone(), key.descending)))
            .collect())
    }

    fn predicate(&self, reading: &Reading<'_>) -> Result<Arc<Predicate>> {
        let binder = Binder { schema: &*reading.schema, now: reading.view.files.dir.now() };
        let bind = |filter| binder.predicate(filter).map(Arc::new);
        self.filter.as_ref().map_or_else(|| Ok(Predicate::everything()), bind)
    }

    /// Binds the filter, and records it if a transaction is reading.
    fn start(&self) -> Result<(Reading<'_>, Arc<Predicate>)> {
        let reading = self.table.reading(self.at.as_ref())?;
        let predicate = self.predicate(&reading)?;
        if let Some(session) = reading.session {
            session.with(|writes| {
                writes.read(self.table.id, &predicate);
                Ok(())
            })?;
        }
        Ok((reading, predicate))
    }

    /// The schema of its batches. It also checks the filter and the order.
    pub fn schema(&self) -> Result<SchemaRef> {
        let reading = self.table.reading(self.at.as_ref())?;
        self.predicate(&reading)?;
        self.order(&reading)?;
        Ok(arrow_schema_of(&self.fields(&reading)?))
    }

    /// How much of the machine it takes.
    fn limits(&self, reading: &Reading<'_>) -> Result<ScanLimits> {
        let mut limits = ScanLimits::full(&reading.view.files);
        if let Some((index, count)) = self.share {
            if index >= count {
                return Err(Error::invalid(format!(
                    "there is no share {index} of {count}: they count from 0"
                )));
            }
            limits = ScanLimits { threads: 1, share: (index, count), ..limits };
        }
        // The first few rows should not cost several whole row groups.
        const ROW_BYTES: usize = 1024;
        let wanted_bytes =
            usize::try_from(self.end()).unwrap_or(usize::MAX).max(256).saturating_mul(ROW_BYTES);
        if self.filter.is_none() && self.order.is_empty() && wanted_bytes < limits.chunk_bytes {
            limits = ScanLimits { threads: 1, chunk_bytes: wanted_bytes, ..limits };
        }
        Ok(limits)
    }

    /// How many rows come up to the end of the page.
    fn end(&self) -> u64 {
        self.limit.unwrap_or(u64::MAX).saturating_add(self.offset)
    }

    /// Streams the rows, all from one version.
    pub fn run(&self) -> Result<Batches> {
        self.run_as(Form::Values)
    }

    pub(crate) fn run_as(&self, form: Form) -> Result<Batches> {
        let (reading, predicate) = self.start()?;
        let files = reading.view.files.clone();
        let call = self.table.call();
        let fields = self.fields(&reading)?;
        let order = self.order(&reading)?;
        let limits = self.limits(&reading)?;
        let schema = if fields == reading.schema.columns() {
            reading.schema.arrow.clone()
        } else {
            arrow_schema_of(&fields)
        };
        // A sort works on plain values.
        let form = if order.is_empty() { form } else { Form::Values };
        let schema = form.schema(schema);
        let mut candidates = plan(&reading.parts_for(&predicate)?, &predicate);
        let mut offset = self.offset;
        let batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = if order.is_empty() {
            if self.share.is_none() {
                offset -= skip_pieces(&mut candidates, offset);
            }
            let schema = schema.clone();
            let chunks = Chunks::new(&files, candidates, predicate, fields, limits).in_form(form);
            Box::new(chunks.map(move |chunk| chunk?.batch(&schema)))
        } else {
            let call = call.clone();
            let wanted = self.end();
            Box::new(OrderedScan { files, call, candidates, predicate, fields, order, wanted, limits }.run())
        };
        Ok(Batches::new(schema, skip_rows(batches, offset, call.clone()), reading.view, call, self.limit))
    }

    /// How many rows it gives.
    pub fn count(&self) -> Result<u64> {
        if self.share.is_some() {
            return self.clone().select([""; 0]).run()?.map(|batch| Ok(batch?.num_rows() as u64)).sum();
        }
        let (reading, predicate) = self.start()?;
        self.order(&reading)?;
        let rows = match predicate.is_everything() {
            true => reading.rows,
            false => {
                count(&reading.view.files, self.table.call(), &reading.parts_for(&predicate)?, &predicate)?
            }
        };
        Ok(rows.saturating_sub(self.offset).min(self.limit.unwrap_or(u64::MAX)))
    }

    /// Plans the scan and reads no data. In a transaction, it does not count as a read.
    pub fn estimate(&self) -> Result<Estimate> {
        let reading = self.table.reading(self.at.as_ref())?;
        let predicate = self.predicate(&reading)?;
        let candidates = plan(&reading.parts_for(&predicate)?, &predicate);
        Ok(candidates.iter().fold(Estimate::default(), |sum, candidate| Estimate {
            pieces: sum.pieces + 1,
            rows: sum.rows + candidate.part.rows,
            bytes: sum.bytes + candidate.part.raw_bytes(),
        }))
    }
}
