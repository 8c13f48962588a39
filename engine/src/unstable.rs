//! Seams for the project's own tools, tests and benchmarks. Nothing here is promised to stay.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::SchemaRef;
pub use bytes::Bytes;

use crate::commit::Verdict;
pub use crate::disk::{Disk, Mode, OsDisk, RawFile, Sharing, Stamp, Status, sync_site};
pub use crate::expr::Lexicon;
pub use crate::maintenance::Task;
use crate::maintenance::{self, Planner};
pub use crate::options::Tuning;
use crate::piece::Form;
pub use crate::piece::footer::use_type_defined_orders;
pub use crate::pipeline::Pipeline;
use crate::read::Hold;
use crate::transaction::{Session, gone};
use crate::{
    Batches, Commit, Error, ErrorKind, Key, Options, Rescued, Result, Scan, Store, Table, Transaction,
};

/// Opens a store on another disk, or with other sizes.
pub fn open(options: &Options, path: impl AsRef<Path>, disk: Arc<dyn Disk>, tuning: Tuning) -> Result<Store> {
    crate::api::open(options, path.as_ref(), disk, tuning)
}

/// [`Options::rescue`] on another disk.
pub fn rescue(
    options: &Options,
    path: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    disk: Arc<dyn Disk>,
) -> Result<Rescued> {
    crate::admin::rescue(options, path.as_ref(), destination.as_ref(), disk)
}

/// Maintenance that is written and not yet committed, if there is any to do.
pub fn prepare(table: &Table, task: Task) -> Result<Option<Transaction>> {
    let committer = table.store.committer()?;
    let base = committer.versions.pin(None, Hold::Base)?;
    base.name_of(table.id).ok_or_else(|| gone(table.name()))?;
    let state = base.state(table.id)?;
    let plan = Planner { files: &committer.files, state: &state }.manual(task);
    if plan.is_empty() {
        return Ok(None);
    }
    let proposal = maintenance::prepare(base, table.call(), (table.id, state), plan, &mut |_| Ok(()))?;
    let session = Session::prepared(committer, proposal);
    Ok(Some(Transaction { session, store: table.store.clone(), is_lent: false }))
}

/// [`Table::lookup`] for a scan that runs at once, which saves it a read of the catalog.
pub fn lookup_now(table: &Table, key: impl Into<Key>) -> Result<Scan> {
    table.lookup_now(key.into())
}

/// [`Scan::run`] for a query engine. Unless the scan sorts, its batches have the [`compact_schema`].
pub fn run_compact(scan: &Scan) -> Result<Batches> {
    scan.run_as(Form::Compact)
}

/// The schema with text as a dictionary, and decimals of up to 18 digits in 64 bits.
pub fn compact_schema(schema: SchemaRef) -> SchemaRef {
    Form::Compact.schema(schema)
}

/// Runs several statements on tables and rows as one, and undoes them all if `work` fails.
/// No other thread may write in the transaction meanwhile.
pub fn atomically<T, E: From<Error>>(
    transaction: &Transaction,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    let savepoint = transaction.session.with(|writes| Ok(writes.savepoint()))?;
    let outcome = work();
    if outcome.is_err() {
        transaction.session.with(|writes| {
            writes.roll_back(savepoint);
            Ok(())
        })?;
    }
    outcome
}

/// One pass of automatic maintenance, on the calling thread.
pub fn maintain(store: &Store) -> Result<()> {
    store.instance()?.scheduler.maintain_all()
}

/// Waits until automatic maintenance has done all that is due, so that what follows does not race with it.
pub fn await_maintenance(store: &Store) -> Result<()> {
    store.instance().map(|instance| instance.scheduler.await_rest())
}

/// Commits transactions of one store as one group, in order. One that is too large to validate under the write
/// lock ends the group, and commits alone.
pub fn commit_together(transactions: Vec<Transaction>) -> Vec<Result<Commit>> {
    let run = || {
        let mut group = transactions.iter().map(|one| one.session.propose()).collect::<Result<Vec<_>>>()?;
        let mut outcomes = Vec::new();
        while let Some(first) = transactions.get(outcomes.len()) {
            let committer = &first.session.committer;
            for verdict in committer.commit_group(committer.wait(&first.store.call), &mut group, |_| {})? {
                let proposal = group.remove(0);
                outcomes.push(verdict.and_then(|verdict| match verdict {
                    Verdict::Published(published) => Ok(published.commit),
                    Verdict::Stale(_) => committer.commit(proposal).map(|published| published.commit),
                    Verdict::AfterTurn(_) => {
                        Err(Error::new(ErrorKind::Busy, "another writer has the table's turn"))
                    }
                }));
            }
        }
        Ok(outcomes)
    };
    run().unwrap_or_else(|error: Error| vec![Err(error); transactions.len()])
}
