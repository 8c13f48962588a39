//! The commit protocol. Payloads are prepared before it starts, so all that is left is to validate and publish.

mod bookkeeping;
mod branches;
mod constraints;
mod group;
mod intervals;
mod outcome;
mod proposal;
mod publish;
mod read_index;
mod reserve;
mod returning;
mod screening;
mod sequences;
mod table_edit;
mod validate;
mod within_cap;

use std::sync::Arc;
use std::time::Duration;

use bergy_format::TableId;

pub(crate) use bookkeeping::{Bookkeeping, CursorUse, cursor_conflict};
pub(crate) use branches::{BranchActions, BranchEnd, KeyedLoad, NewBranch};
use group::Queue;
pub use outcome::Commit;
pub(crate) use outcome::{CommitSummary, Published, TableSummary, Verdict};
pub(crate) use proposal::{Actions, Assume, Name, Proposal, TableProposal};
pub(crate) use reserve::Claim;
use reserve::Reserve;

use crate::cache::Cache;
use crate::call::{CallContext, Wait};
use crate::catalog::{Catalog, CatalogWriter, Edit, Reader, WriteTransaction, ensure_store};
use crate::disk::{Lock, LockId, Locks, StoreDir};
use crate::options::Tuning;
use crate::piece::Files;
use crate::process::Process;
use crate::read::{Branch, Versions};
use crate::{Error, Options, Result};

/// The one way to change a store. Its transactions are on the line of its `versions`.
#[derive(Clone)]
pub(crate) struct Committer {
    pub versions: Arc<Versions>,
    pub files: Arc<Files>,
    writer: Arc<CatalogWriter>,
    queue: Arc<Queue>,
    reserve: Arc<Reserve>,
    read_only: bool,
    lock_timeout: Duration,
    pub process: Process,
}

impl Committer {
    pub fn commit(&self, mut proposal: Proposal) -> Result<Published> {
        /// After so many rounds, the proposal takes the turn of the table that keeps changing under it.
        const POLITE_ROUNDS: u32 = 2;
        let call = proposal.call.clone();
        let versions = proposal.base.versions.clone();
        if !proposal.changes_anything()
            && !proposal.bookkeeping.changes_anything()
            && call.commit_key.is_none()
        {
            return Ok(Published::unchanged(Commit::new(versions.line()?.newest, 0, 0)));
        }
        self.check_writable()?;
        let claim = proposal.claim();
        for round in 1.. {
            if round > 1 {
                constraints::load_constrained(&mut proposal)?;
            }
            // Most of the validation happens here, where it holds nobody up.
            if let Err(conflict) = validate::without_lock(&mut proposal) {
                // The end of a branch drops its tables, which is not what a user needs to hear.
                if !proposal.is_maintenance() && !versions.branch.is_main() {
                    versions.line()?;
                }
                return self.first_commit(&call)?.map(Published::unchanged).ok_or(conflict);
            }
            call.check_cancelled()?;

            let mut submitted = Some(proposal);
            let verdict = self.submit(&call, claim, &mut submitted)?;
            proposal = submitted.ok_or_else(|| Error::internal("a proposal was lost in the queue"))?;
            match verdict {
                Verdict::Published(published) => {
                    remember(&versions, &published);
                    return Ok(published);
                }
                Verdict::AfterTurn(table) if round < POLITE_ROUNDS => self.await_turn(&call, table)?,
                Verdict::Stale(_) if round < POLITE_ROUNDS => {}
                Verdict::AfterTurn(table) | Verdict::Stale(table) => self.add_turn(&mut proposal, table)?,
            }
        }
        Err(Error::internal("a commit ran out of rounds"))
    }

    /// The commit that has already used the call's key.
    pub fn first_commit(&self, call: &CallContext) -> Result<Option<Commit>> {
        let Some(key) = &call.commit_key else { return Ok(None) };
        Ok(self
            .versions
            .catalog
            .read(|reader| self.versions.branch.keyed_commit(reader, key))?
            .as_ref()
            .map(Commit::repeating))
    }

    /// While it is held, other writers of the table wait.
    pub fn take_turn(&self, call: &CallContext, table: TableId) -> Result<Arc<Lock>> {
        self.wait(call).poll(ANOTHER_TURN, || self.files.locks.try_take(LockId::Turn(table))).map(Arc::new)
    }

    fn await_turn(&self, call: &CallContext, table: TableId) -> Result<()> {
        let is_free = || Ok((!self.files.locks.is_held(LockId::Turn(table))?).then_some(()));
        self.wait(call).poll(ANOTHER_TURN, is_free)
    }

    /// A proposal that has one turn does not wait for another, so that two cannot wait for each other.
    fn add_turn(&self, proposal: &mut Proposal, table: TableId) -> Result<()> {
        let turn = match proposal.turns.is_empty() {
            true => Some(self.take_turn(&proposal.call, table)?),
            false => self.files.locks.try_take(LockId::Turn(table))?.map(Arc::new),
        };
        proposal.turns.extend(turn);
        Ok(())
    }

    /// Commits an edit that makes no version, such as a setting or a tag. `build` may run more than once.
    pub fn edit<T>(
        &self,
        call: &CallContext,
        claim: Claim,
        build: impl Fn(Reader<'_>, &mut Edit) -> Result<T>,
    ) -> Result<T> {
        self.write(call, claim, |transaction| {
            let mut edit = Edit::default();
            let outcome = build(transaction.reader(), &mut edit)?;
            transaction.apply(edit).map(|()| outcome)
        })
    }

    /// Makes later commits go to a new segment of the log.
    pub fn seal_segment(&self, call: &CallContext) -> Result<()> {
        self.write(call, Claim::None, |transaction| {
            transaction.log.seal();
            Ok(())
        })
    }

    fn write<T>(
        &self,
        call: &CallContext,
        claim: Claim,
        work: impl Fn(&mut WriteTransaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.check_writable()?;
        self.reserve.spending(claim, || self.writer.write(self.wait(call), &work))
    }

    /// Makes the catalog file hold every commit, so that recovery needs no segment before the tail.
    pub fn checkpoint(&self, call: &CallContext, claim: Claim) -> Result<()> {
        self.check_writable()?;
        let checkpoint = || self.writer.checkpoint(self.wait(call));
        if self.versions.catalog.read(|reader| Ok(reader.first_needed_segment()? < reader.tail_segment()?))? {
            return self.reserve.spending(claim, checkpoint);
        }
        // It would free no segment, so on a full disk it is not worth the reserve.
        match self.reserve.spending(Claim::None, checkpoint) {
            Err(error) if error.kind() == crate::ErrorKind::DiskFull => Ok(()),
            result => result,
        }
    }

    /// Shrinks the catalog file, unless some process is using it just now.
    pub fn compact_catalog(&self) -> Result<()> {
        self.writer.compact()
    }

    /// Fails on a full disk. Work that writes files calls it first, so that it takes no room that the reserve left.
    pub fn fill_reserve(&self) -> Result<()> {
        self.reserve.spending(Claim::None, || Ok(()))
    }
}

/// Spares the next call a read of the catalog.
fn remember(versions: &Versions, published: &Published) {
    let Some(summary) = &published.summary else { return };
    tracing::debug!(version = summary.head.version.0, "committed");
    versions.note_newest(if versions.branch.is_main() {
        summary.head.newest_on_main()
    } else {
        summary.head.version
    });
    for table in &summary.tables {
        versions.note_record(table.id, summary.head.version, &table.after);
    }
}

const ANOTHER_TURN: &str = "another writer's turn on the table to end";

impl Committer {
    /// Opens the store, and creates it if the options allow that.
    pub fn open(dir: &StoreDir, options: &Options, tuning: Tuning) -> Result<Arc<Self>> {
        options.check()?;
        let may_create = !options.must_exist && !options.read_only;
        ensure_store(dir, may_create.then_some(&tuning), CallContext::default().wait(options.lock_timeout))?;
        let locks = Locks::open(dir, options.exclusive, options.read_only)?;
        let files =
            Arc::new(Files::new(dir, locks.clone(), Cache::new(options.memory_limit / 4), options, tuning));
        let (catalog, writer) = Catalog::open(dir, locks, options, tuning)?;
        Ok(Arc::new(Self {
            versions: Versions::new(catalog, files.clone()),
            reserve: Reserve::new(files.clone()).into(),
            files,
            writer: writer.into(),
            queue: Arc::default(),
            read_only: options.read_only,
            lock_timeout: options.lock_timeout,
            process: Process::current(),
        }))
    }

    /// The same store, on another line.
    pub fn on_branch(&self, branch: Branch) -> Arc<Self> {
        Arc::new(Self { versions: self.versions.on_branch(branch), ..self.clone() })
    }

    pub fn wait<'a>(&self, call: &'a CallContext) -> Wait<'a> {
        call.wait(self.lock_timeout)
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.read_only { Err(Error::invalid("the store is open as read-only")) } else { Ok(()) }
    }

    pub fn close(&self) {
        self.writer.close();
        self.files.cache.clear();
        self.files.log.close_files();
    }
}
