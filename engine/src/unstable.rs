//! Seams for the project's own tests and benchmarks. Nothing here is promised to stay.

use std::path::Path;
use std::sync::Arc;

pub use bytes::Bytes;
pub use redb::{BackendError, StorageBackend};

use crate::commit::{Verdict, commit_group};
pub use crate::disk::{Disk, Mode, OsDisk, sync_site};
pub use crate::maintenance::Task;
use crate::maintenance::{self, Planner};
pub use crate::options::Tuning;
use crate::snapshot::{Hold, View};
use crate::transaction::{Session, gone};
use crate::{Commit, Error, ErrorKind, Options, Rescued, Result, Store, Table, Transaction};

/// Opens a store on another disk, or with other sizes.
pub fn open(options: &Options, path: impl AsRef<Path>, disk: Arc<dyn Disk>, tuning: Tuning) -> Result<Store> {
    Store::open_on(options, path.as_ref(), disk, tuning)
}

/// [`Options::rescue`] on another disk.
pub fn rescue(
    options: &Options,
    path: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    disk: Arc<dyn Disk>,
) -> Result<Rescued> {
    crate::rescue::rescue(options, path.as_ref(), destination.as_ref(), disk)
}

/// Maintenance that is written and not yet committed, if there is any to do.
pub fn prepare(table: &Table, task: Task) -> Result<Option<Transaction>> {
    let engine = table.store.engine()?;
    let base = View::open(engine, None, Hold::Base)?;
    base.name_of(table.id).ok_or_else(|| gone(table.name()))?;
    let state = base.state(table.id)?;
    let plan = Planner { engine, state: &state }.manual(task);
    if plan.is_empty() {
        return Ok(None);
    }
    let proposal = maintenance::prepare(base, table.call(), (table.id, state), plan, &mut |_| Ok(()))?;
    Ok(Some(Transaction { session: Session::prepared(proposal), store: table.store.clone(), is_lent: false }))
}

/// One pass of automatic maintenance, on the calling thread.
pub fn maintain(store: &Store) -> Result<()> {
    maintenance::maintain_all(store.engine()?)
}

/// Commits transactions of one store as one group, in order.
pub fn commit_together(transactions: Vec<Transaction>) -> Vec<Result<Commit>> {
    let run = || {
        let mut group = transactions.iter().map(|one| one.session.propose()).collect::<Result<Vec<_>>>()?;
        let Some(first) = transactions.first() else { return Ok(Vec::new()) };
        commit_group(&first.session.engine, &first.store.call, &mut group, |_| {})
    };
    let commit = |verdict| match verdict? {
        Verdict::Published(published) => Ok(published.commit),
        Verdict::AfterTurn(_) => Err(Error::new(ErrorKind::Busy, "another writer has the table's turn")),
    };
    run().map_or_else(
        |error: Error| vec![Err(error); transactions.len()],
        |all| all.into_iter().map(commit).collect(),
    )
}
