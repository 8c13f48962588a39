//! The store handle.

mod backups;
mod history;
mod own_errors;
mod owner;
mod settings;
mod upkeep;
mod waiting;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bergy_format::Version;

pub use history::{History, HistoryEntry, TableChange};
use owner::Owner;
pub use settings::parse_duration;

use crate::api::Instance;
use crate::api::repeat::Target;
use crate::api::table::Scope;
use crate::call::CallContext;
use crate::commit::{Committer, Published};
use crate::read::{Branch, Hold, PinnedVersion, Versions};
use crate::transaction::{Rerun, Session, run};
use crate::{At, Commit, Options, Progress, Result, Table, TableDef, Transaction, TransactionOptions};

/// An open store: a directory of tables that any number of threads and processes read and write.
///
/// Handles are cheap to clone. The store closes when the last one, and the last table or transaction from one,
/// is dropped. After a `fork()`, the child reopens it by itself.
///
/// ```
/// use bergy::{Store, TableDef};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Job {
///     id: i64,
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let store = Store::open(dir.path())?;
/// let queue = store.create_table(TableDef::of::<Job>("queue")?.evolve())?;
/// let done = store.create_table(TableDef::of::<Job>("done")?.evolve())?;
/// let queued = queue.append_rows(&[Job { id: 1 }])?.version;
///
/// // Both tables change in one commit, or neither does.
/// store.transact(|tx| {
///     tx.table("queue")?.delete("id = 1")?;
///     tx.table("done")?.append_rows(&[Job { id: 1 }])
/// })?;
/// assert_eq!((queue.count()?, done.count()?), (0, 1));
/// assert_eq!(store.snapshot_at(queued)?.table("queue")?.count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store {
    owner: Arc<Owner>,
    pub(crate) call: CallContext,
}

/// Every table as of one version, which no vacuum removes while this lives.
#[derive(Clone)]
pub struct Snapshot {
    store: Store,
    view: Arc<PinnedVersion>,
}

impl Store {
    /// Opens the store in the directory `path`, and creates it if it is missing. [`Options`] has the other ways.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    pub(super) fn new(instance: Arc<Instance>) -> Self {
        Self { owner: Arc::new(Owner::new(instance, None)), call: CallContext::default() }
    }

    /// The line that the handle is on.
    pub(crate) fn line(&self) -> &Branch {
        &self.owner.first().committer.versions.branch
    }

    /// A handle on another line, with the same monitor and no labels.
    pub(super) fn on_branch(&self, branch: Branch) -> Result<Self> {
        let main = self.owner.main.as_ref().unwrap_or(&self.owner).clone();
        let owner = match branch.is_main() {
            true => main,
            false => Arc::new(Owner::new(main.instance()?.on_branch(branch), Some(main))),
        };
        Ok(Self { owner, call: self.call.unlabelled() })
    }

    pub(crate) fn instance(&self) -> Result<&Arc<Instance>> {
        self.owner.instance()
    }

    pub(crate) fn committer(&self) -> Result<&Arc<Committer>> {
        Ok(&self.instance()?.committer)
    }

    pub(crate) fn versions(&self) -> Result<&Arc<Versions>> {
        Ok(&self.committer()?.versions)
    }

    /// Runs `work` in a transaction and commits it, and does both again as `rerun` says.
    pub(super) fn run<T>(
        &self,
        options: &TransactionOptions,
        rerun: Rerun,
        work: impl FnMut(&Arc<Session>) -> Result<T>,
    ) -> Result<(T, Published)> {
        let instance = self.instance()?;
        let (value, published) = run(&instance.committer, &self.call, options, rerun, work)?;
        instance.after_commit(&published);
        Ok((value, published))
    }

    /// Its directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.owner.first().committer.files.dir.root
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

    /// The newest version of main, or of the branch that the handle is on.
    pub fn version(&self) -> Result<Version> {
        Ok(self.versions()?.line()?.newest)
    }

    /// Commits what its appenders hold, does a bounded amount of the maintenance that is due, and closes the store for
    /// every handle. Commits are durable without it. On a branch's handle it does nothing.
    pub fn close(&self) -> Result<()> {
        self.owner.close()
    }

    pub(super) fn with_call(&self, change: impl FnOnce(&mut CallContext)) -> Self {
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
        let committer = self.committer()?;
        // A repeat must not read its input, nor fail on the rows that the first commit wrote.
        if let Some(first) = committer.first_commit(&self.call)? {
            return Ok(first);
        }
        match self.run(&TransactionOptions::new(), rerun, statement) {
            Ok(((), published)) => Ok(published.commit),
            Err(error) if error.file().is_some() => Err(error),
            Err(error) => committer.first_commit(&self.call).ok().flatten().ok_or(error),
        }
    }

    /// Creates an empty table. A commit key is spent on the creation, so the table's handle has none.
    pub fn create_table(&self, definition: TableDef) -> Result<Table> {
        let keyless = self.with_call(|call| call.commit_key = None);
        let first = match self.committer()?.first_commit(&self.call)? {
            Some(first) => first,
            None => {
                // After a lost race for the name, the next run finds the winner's table.
                let create = |session: &Arc<Session>| session.create(&definition);
                let ((name, id), published) = self.run(&TransactionOptions::new(), Rerun::AsAsked, create)?;
                if !published.commit.repeated {
                    let id = published.new_tables.get(&id).copied().unwrap_or(id);
                    return Ok(Table::new(&keyless, id, name, Scope::Newest));
                }
                published.commit
            }
        };
        self.check_repeat(first, &[Target::New(definition.name.clone())])?;
        keyless.table(&definition.name).map_err(|missing| {
            missing
                .context(format!("nothing was created, since version {} has this commit key", first.version))
        })
    }

    fn change_table(&self, name: &str, statement: impl Fn(&Transaction) -> Result<Commit>) -> Result<Commit> {
        self.check_repeat(self.change(statement)?, &[Target::Named(name.to_owned())])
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
        self.change_table(name, |transaction| transaction.drop_table(name))
    }

    /// Renames a table.
    pub fn rename_table(&self, old: &str, new: &str) -> Result<Commit> {
        self.change_table(old, |transaction| transaction.rename_table(old, new))
    }

    /// Like [`Table::restore`], and it also brings back a dropped table, in place of any other that has its name now.
    pub fn restore_table(&self, name: &str, to: impl Into<At>) -> Result<Commit> {
        let to = to.into();
        self.change_table(name, |transaction| transaction.restore_table(name, to.clone()))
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
            session: Session::begin(self.committer()?, &self.call, &options)?,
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
        let mut targets = Vec::new();
        let (value, published) = self.run(&options, Rerun::AsAsked, |session| {
            work(&self.lend(session)).inspect(|_| targets = self.targets(session))
        })?;
        Ok((value, self.check_repeat(published.commit, &targets)?))
    }

    /// The newest version of every table.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { store: self.clone(), view: self.versions()?.pin(None, Hold::Version)? })
    }

    /// Every table as it was.
    pub fn snapshot_at(&self, at: impl Into<At>) -> Result<Snapshot> {
        Ok(Snapshot { store: self.clone(), view: self.versions()?.pin_to_read(&at.into())? })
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
        let missing = || self.dropped(name).unwrap_or_else(|| directory.missing(name));
        let (name, id) = directory.find(name).ok_or_else(missing)?;
        Ok(Table::new(&self.store, id, name, Scope::Snapshot(self.view.clone())))
    }

    /// The names of its tables, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        Ok(self.view.directory.sorted_names())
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
