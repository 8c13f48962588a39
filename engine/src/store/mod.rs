//! The store handle.

mod history;
mod owner;
mod settings;
mod upkeep;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bergy_format::Version;

pub use history::{History, HistoryEntry, TableChange};
use owner::Owner;
pub use settings::parse_duration;

use crate::call::Call;
use crate::commit::first_commit;
use crate::disk::{Disk, StoreDir};
use crate::engine::Engine;
use crate::options::Tuning;
use crate::snapshot::{Hold, View, find_table, missing_table};
use crate::table::Scope;
use crate::transaction::{Rerun, Session, run};
use crate::{At, Commit, Options, Progress, Result, Table, TableDef, Transaction, TransactionOptions};

/// An open store: a directory of tables that any number of threads and processes read and write.
///
/// Handles are cheap to clone. The store closes when the last one, and the last table or transaction from one,
/// is dropped. After a `fork()`, the child reopens it by itself.
#[derive(Clone)]
pub struct Store {
    owner: Arc<Owner>,
    pub(crate) call: Call,
}

/// Every table as of one version, which no vacuum removes while this lives.
#[derive(Clone)]
pub struct Snapshot {
    store: Store,
    view: Arc<View>,
}

impl Store {
    /// Opens the store in the directory `path`, and creates it if it is missing. [`Options`] has the other ways.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    pub(crate) fn open_on(
        options: &Options,
        path: &Path,
        disk: Arc<dyn Disk>,
        tuning: Tuning,
    ) -> Result<Self> {
        let engine = Engine::open(&StoreDir::new(disk, path)?, options, tuning)?;
        Ok(Self { owner: Arc::new(Owner::new(engine)), call: Call::default() })
    }

    pub(crate) fn engine(&self) -> Result<&Arc<Engine>> {
        self.owner.engine()
    }

    /// Its directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.owner.first().dir().root
    }

    /// See [`Options::memory_limit`].
    pub fn memory_limit(&self) -> usize {
        self.owner.first().options.memory_limit
    }

    /// See [`Options::threads`].
    pub fn threads(&self) -> usize {
        self.owner.first().options.threads
    }

    /// See [`Options::read_only`].
    pub fn is_read_only(&self) -> bool {
        self.owner.first().options.read_only
    }

    /// The newest version.
    pub fn version(&self) -> Result<Version> {
        Ok(self.engine()?.catalog.read(|reader| reader.head())?.version)
    }

    /// Does a bounded amount of the maintenance that is due, and closes the store for every handle.
    /// Commits are durable without it.
    pub fn close(&self) -> Result<()> {
        self.owner.close();
        Ok(())
    }

    fn with_call(&self, change: impl FnOnce(&mut Call)) -> Self {
        let mut store = self.clone();
        change(&mut store.call);
        store
    }

    /// A handle whose commits, and those of its tables and transactions, carry this message.
    #[must_use = "the original handle is unchanged"]
    pub fn with_message(&self, message: impl Into<String>) -> Self {
        self.with_call(|call| call.message = Some(message.into()))
    }

    /// A handle whose commit happens exactly once: any later one with this key writes nothing, and returns the
    /// first one's result. Keys are kept for 30 days by default, whatever a vacuum or a restore does.
    #[must_use = "the original handle is unchanged"]
    pub fn with_commit_key(&self, key: impl Into<String>) -> Self {
        self.with_call(|call| call.commit_key = Some(key.into()))
    }

    /// A handle whose long calls and waits report to `monitor`, on the calling thread.
    /// If it returns false, the call fails as interrupted.
    #[must_use = "the original handle is unchanged"]
    pub fn with_monitor(&self, monitor: impl Fn(Progress) -> bool + Send + Sync + 'static) -> Self {
        self.with_call(|call| call.monitor = Some(Arc::new(monitor)))
    }

    /// The table of this name, in any letter case.
    pub fn table(&self, name: &str) -> Result<Table> {
        let mut table = self.snapshot()?.table(name)?;
        table.scope = Scope::Newest;
        Ok(table)
    }

    /// A table as it was, to read: the one that had this name then, or else the one that has it now.
    pub fn table_at(&self, name: &str, at: impl Into<At>) -> Result<Table> {
        let then = self.snapshot_at(at)?;
        then.table(name).or_else(|missing| {
            let old_name = self.table(name).ok().and_then(|now| then.view.name_of(now.id));
            then.table(old_name.ok_or(missing)?)
        })
    }

    /// The names of the tables, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.snapshot()?.table_names()
    }

    /// Commits one statement.
    pub(crate) fn single(
        &self,
        rerun: Rerun,
        statement: impl FnMut(&Arc<Session>) -> Result<()>,
    ) -> Result<Commit> {
        let engine = self.engine()?;
        // A repeat must not read its input, nor fail on the rows that the first commit wrote.
        if let Some(first) = first_commit(engine, &self.call)? {
            return Ok(first);
        }
        match run(engine, &self.call, &TransactionOptions::new(), rerun, statement) {
            Ok(((), published)) => Ok(published.commit),
            Err(error) if error.file().is_some() => Err(error),
            Err(error) => first_commit(engine, &self.call).ok().flatten().ok_or(error),
        }
    }

    /// Creates an empty table.
    pub fn create_table(&self, definition: TableDef) -> Result<Table> {
        let engine = self.engine()?;
        if first_commit(engine, &self.call)?.is_some() {
            return self.table(&definition.name);
        }
        // After a lost race for the name, the next run finds the winner's table.
        let create = |session: &Arc<Session>| session.with(|draft| draft.create(&definition));
        let ((name, id), published) =
            run(engine, &self.call, &TransactionOptions::new(), Rerun::AsAsked, create)?;
        match published.commit.repeated {
            true => self.table(&name),
            false => Ok(Table::new(
                self,
                published.new_tables.get(&id).copied().unwrap_or(id),
                name,
                Scope::Newest,
            )),
        }
    }

    fn change(&self, statement: impl Fn(&Transaction) -> Result<Commit>) -> Result<Commit> {
        self.single(Rerun::Never, |session| statement(&self.lend(session)).map(drop))
    }

    /// A handle on a transaction that the caller goes on to commit.
    fn lend(&self, session: &Arc<Session>) -> Transaction {
        Transaction { session: session.clone(), store: self.clone(), is_lent: true }
    }

    /// Drops a table. Earlier versions still have it, for as long as they are retained.
    pub fn drop_table(&self, name: &str) -> Result<Commit> {
        self.change(|transaction| transaction.drop_table(name))
    }

    /// Renames a table.
    pub fn rename_table(&self, old: &str, new: &str) -> Result<Commit> {
        self.change(|transaction| transaction.rename_table(old, new))
    }

    /// Like [`Table::restore`], and it also brings back a dropped table, in place of any newer one of its name.
    pub fn restore_table(&self, name: &str, to: impl Into<At>) -> Result<Commit> {
        let to = to.into();
        self.change(|transaction| transaction.restore_table(name, to.clone()))
    }

    /// Makes every table as it was at an earlier version, as a new commit. Tables created since are dropped.
    pub fn restore(&self, to: impl Into<At>) -> Result<Commit> {
        let to = to.into();
        self.change(|transaction| transaction.restore(to.clone()))
    }

    /// Begins a serializable transaction.
    pub fn begin(&self) -> Result<Transaction> {
        self.begin_with(TransactionOptions::new())
    }

    /// Begins a transaction.
    pub fn begin_with(&self, options: TransactionOptions) -> Result<Transaction> {
        Ok(Transaction {
            session: Session::begin(self.engine()?, &self.call, &options)?,
            store: self.clone(),
            is_lent: false,
        })
    }

    /// Runs `work` in a transaction and commits it, and after a conflict does both again, up to 10 times.
    pub fn transact<T>(&self, work: impl FnMut(&Transaction) -> Result<T>) -> Result<(T, Commit)> {
        self.transact_with(TransactionOptions::new(), work)
    }

    /// [`Self::transact`] with options. A rerun starts from the newest version.
    pub fn transact_with<T>(
        &self,
        options: TransactionOptions,
        mut work: impl FnMut(&Transaction) -> Result<T>,
    ) -> Result<(T, Commit)> {
        let done =
            run(self.engine()?, &self.call, &options, Rerun::AsAsked, |session| work(&self.lend(session)));
        done.map(|(value, published)| (value, published.commit))
    }

    /// The newest version of every table.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { store: self.clone(), view: View::open(self.engine()?, None, Hold::Version)? })
    }

    /// Every table as it was.
    pub fn snapshot_at(&self, at: impl Into<At>) -> Result<Snapshot> {
        Ok(Snapshot {
            store: self.clone(),
            view: View::open(self.engine()?, Some(&at.into()), Hold::Version)?,
        })
    }
}

impl Snapshot {
    /// Its version.
    pub fn version(&self) -> Version {
        self.view.version
    }

    /// The table that had this name, in any letter case.
    pub fn table(&self, name: &str) -> Result<Table> {
        let directory = &self.view.directory;
        let missing = || self.dropped(name).unwrap_or_else(|| missing_table(directory, name));
        let (name, id) = find_table(directory, name).ok_or_else(missing)?;
        Ok(Table::new(&self.store, id, name, Scope::Snapshot(self.view.clone())))
    }

    /// The names of its tables, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        Ok(self.view.directory.keys().cloned().collect())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("version", &self.version()).finish_non_exhaustive()
    }
}
