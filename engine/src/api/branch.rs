//! Branches, merges and reverts.

use std::fmt;

use bergy_format::{BranchId, Version};

use crate::branch::{MergePlan, RowListing, TableConflict, create_branch, drop_branch, revert};
use crate::read::{Branch, MAIN};
use crate::transaction::{Rerun, Session};
use crate::{At, Batches, Commit, Error, OnConflict, Result, Store, Transaction, TransactionOptions};

/// A branch that has not been merged or dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchInfo {
    /// Its name.
    pub name: String,
    /// The version of main that it began from.
    pub fork: Version,
    /// Its newest version.
    pub version: Version,
}

/// How to merge a branch.
#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    on_conflict: OnConflict,
    dry_run: bool,
}

impl MergeOptions {
    /// A merge that fails on any conflict.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which side wins each conflicting row. No side can win a conflict over a table or a column.
    pub fn on_conflict(self, on_conflict: OnConflict) -> Self {
        Self { on_conflict, ..self }
    }

    /// Only reports what it would do, and every conflict.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What a merge did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Merged {
    /// Its commit. A dry run has main's newest version, and the rows that it would add and delete.
    pub commit: Commit,
    /// The conflicts that a dry run found, or that the winning side settled.
    pub conflicts: Vec<MergeConflict>,
}

/// A conflict in one table. If it is over rows, it keeps those from a vacuum until it is dropped.
#[derive(Clone)]
pub struct MergeConflict {
    conflict: TableConflict,
    store: Store,
}

impl MergeConflict {
    /// The table's name.
    pub fn table(&self) -> &str {
        &self.conflict.table
    }

    /// What the two sides did, in words.
    pub fn problem(&self) -> &str {
        &self.conflict.problem
    }

    /// How many rows conflict. It is 0 for a conflict over the table or a column.
    pub fn count(&self) -> u64 {
        self.conflict.rows.as_ref().map_or(0, RowListing::count)
    }

    /// Every conflicting row, in each version that it has. The column `_side` says which: `base`, `main` or `branch`.
    pub fn rows(&self) -> Result<Option<Batches>> {
        self.conflict.rows.as_ref().map(|rows| rows.read(self.store.clone())).transpose()
    }
}

impl fmt::Debug for MergeConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MergeConflict")
            .field("table", &self.table())
            .field("problem", &self.problem())
            .finish()
    }
}

impl Store {
    /// Begins a branch with every table of main's newest version, or of `at`. It copies no data file.
    ///
    /// The handle has every verb. Its commits show only in the branch, until [`Self::merge_branch`] publishes them.
    ///
    /// ```
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Job { id: i64 }
    /// # let dir = tempfile::tempdir()?;
    /// # let store = bergy::Store::open(dir.path())?;
    /// let jobs = store.create_table(bergy::TableDef::of::<Job>("jobs")?)?;
    /// store.create_branch("load", None)?.table("jobs")?.append_rows(&[Job { id: 7 }])?;
    /// assert_eq!(jobs.scan().count()?, 0);
    /// store.merge_branch("load")?;
    /// assert_eq!(jobs.scan().count()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn create_branch(&self, name: &str, at: Option<At>) -> Result<Self> {
        let committer = self.committer()?;
        if committer.first_commit(&self.call)?.is_some() {
            return self.branch(name);
        }
        let published = create_branch(committer, &self.call, name, at.as_ref())?;
        match self.instance()?.after_commit(&published) {
            Commit { repeated: true, .. } => self.branch(name),
            Commit { version, .. } => self.on_branch(Branch { id: BranchId(version.0), name: name.into() }),
        }
    }

    /// The branch of this name, or main for `"main"`. The handle has no message and no commit key.
    pub fn branch(&self, name: &str) -> Result<Self> {
        self.on_branch(if name == MAIN { Branch::main() } else { self.versions()?.find_branch(name)? })
    }

    /// The name of the branch that this handle is on, or `None` on main.
    pub fn branch_name(&self) -> Option<&str> {
        Some(self.line()).filter(|branch| !branch.is_main()).map(|branch| &*branch.name)
    }

    /// Every branch, sorted by name.
    pub fn branches(&self) -> Result<Vec<BranchInfo>> {
        let records = self.versions()?.catalog.read(|reader| reader.branches())?.into_iter();
        let mut branches: Vec<_> = records
            .map(|(_, record)| BranchInfo { name: record.name, fork: record.fork, version: record.newest })
            .collect();
        branches.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(branches)
    }

    /// Discards a branch and its history. The next vacuum frees what only it held.
    pub fn drop_branch(&self, name: &str) -> Result<()> {
        let main = self.on_branch(Branch::main())?;
        if main.committer()?.first_commit(&self.call)?.is_none() {
            self.instance()?.after_commit(&drop_branch(main.committer()?, &self.call, name)?);
        } else if self.is_key_of_other_work(name)? {
            return Err(Error::invalid(format!(
                "the branch {name:?} was not dropped, since another commit has used the commit key. Give it a key of its own"
            )));
        }
        Ok(())
    }

    /// Applies a branch's net change to main in one commit, which also ends the branch. A conflict changes nothing.
    pub fn merge_branch(&self, name: &str) -> Result<Merged> {
        self.merge_branch_with(name, MergeOptions::new())
    }

    /// [`Self::merge_branch`] with a side that wins, or as a dry run.
    pub fn merge_branch_with(&self, name: &str, options: MergeOptions) -> Result<Merged> {
        if options.dry_run {
            let session = Session::begin(self.committer()?, &self.call, &TransactionOptions::new())?;
            return merge(self, &session, name, options);
        }
        let mut conflicts = Vec::new();
        let commit = self.single(Rerun::AsAsked, |session| {
            conflicts = merge(self, session, name, options)?.conflicts;
            Ok(())
        })?;
        let key_used_elsewhere = commit.repeated && self.is_key_of_other_work(name)?;
        Ok(Merged { commit: Commit { key_used_elsewhere, ..commit }, conflicts })
    }

    /// Undoes one commit in all its tables, as a new commit: the rows that it added go, and those that it removed come
    /// back. Later commits stay. It conflicts if one of them changed those rows or took their keys.
    pub fn revert(&self, commit: impl Into<At>) -> Result<Commit> {
        let commit = commit.into();
        let made = self.single(Rerun::AsAsked, |session| {
            session.change(|writes| revert(writes, &self.call, &commit)).map(drop)
        })?;
        self.check_repeat(made, &self.targets_of_revert(&made, &commit))
    }
}

impl Transaction {
    /// Like [`Store::merge_branch`]. The merged rows can be read, and checked, before the commit publishes them.
    pub fn merge_branch(&self, name: &str) -> Result<Merged> {
        self.merge_branch_with(name, MergeOptions::new())
    }

    /// Like [`Store::merge_branch_with`].
    pub fn merge_branch_with(&self, name: &str, options: MergeOptions) -> Result<Merged> {
        merge(&self.store, &self.session, name, options)
    }

    /// Like [`Store::revert`].
    pub fn revert(&self, commit: impl Into<At>) -> Result<Commit> {
        self.session.change(|writes| revert(writes, &self.store.call, &commit.into()))
    }
}

fn merge(store: &Store, session: &Session, name: &str, options: MergeOptions) -> Result<Merged> {
    if !options.dry_run {
        session.committer.check_writable()?;
    }
    let plan = session.with(|writes| {
        let plan = MergePlan::new(writes, &store.call, name, options.on_conflict)?;
        if !options.dry_run {
            writes.atomically(|writes| plan.apply(writes))?;
        }
        Ok(plan)
    })?;
    let conflicts =
        plan.conflicts.into_iter().map(|conflict| MergeConflict { conflict, store: store.clone() });
    Ok(Merged {
        commit: Commit::new(session.base, plan.rows_added, plan.rows_deleted),
        conflicts: conflicts.collect(),
    })
}
