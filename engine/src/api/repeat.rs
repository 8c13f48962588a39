//! Telling a retry from a commit key that is used again by mistake.
//!
//! Either way the call writes nothing. But a retry writes to the tables that the first commit changed, and a call
//! that names none of them has most likely lost its write.

use bergy_format::TableId;
use bergy_format::record::{Change, Operation};

use crate::read::{Branch, Hold};
use crate::transaction::Session;
use crate::{At, Commit, Result, Store};

/// A table that a call means to write to.
pub(crate) enum Target {
    Id(TableId),
    /// The table of this name. If there is none, the first commit may have dropped or renamed it.
    Named(String),
    /// A table that it creates under this name.
    New(String),
}

impl Store {
    /// What a transaction has written to, if it has a commit key.
    pub(crate) fn targets(&self, session: &Session) -> Vec<Target> {
        if self.call.commit_key.is_none() {
            return Vec::new();
        }
        let target = |(table, new_name): (TableId, Option<&String>)| {
            new_name.map_or(Target::Id(table), |name| Target::New(name.clone()))
        };
        // A transaction that has ended says so when it is committed.
        session.with(|writes| Ok(writes.written_tables().map(target).collect())).unwrap_or_default()
    }

    /// The tables that a revert of this commit writes to, if the call is a repeat and they are still known.
    pub(crate) fn targets_of_revert(&self, revert: &Commit, reverted: &At) -> Vec<Target> {
        let changes = || {
            let versions = self.versions()?;
            versions
                .catalog
                .read(|reader| Ok(reader.version(versions.find_commit(reader, reverted)?)?.changes))
        };
        let changes: Option<Result<Vec<Change>>> = revert.repeated.then(changes);
        changes.into_iter().flatten().flatten().map(|change| Target::Id(change.table)).collect()
    }

    /// For a repeat of a call that ends a branch: whether that is open, and the key's first commit did something else.
    ///
    /// A job that runs again may have made a new branch of the same name, so being open does not tell.
    pub(crate) fn is_key_of_other_work(&self, branch: &str) -> Result<bool> {
        let Some(key) = &self.call.commit_key else { return Ok(false) };
        self.versions()?.catalog.read(|reader| {
            let Some((open, first)) = Branch::named(reader, branch)?.zip(reader.keyed_commit(key)?) else {
                return Ok(false);
            };
            let is_of_merge = |change: &Change| {
                matches!(
                    change.operation,
                    Operation::Merge | Operation::Mixed | Operation::Create | Operation::Drop
                )
            };
            let record = reader.version_if_kept(first.version)?.filter(|_| !first.tables.is_empty());
            Ok(open.id.first_version() <= first.version
                || record.is_some_and(|it| !it.changes.iter().any(is_of_merge)))
        })
    }

    /// Sets [`Commit::key_used_elsewhere`] if the commit is a repeat, and the first changed none of `targets`.
    pub(crate) fn check_repeat(&self, commit: Commit, targets: &[Target]) -> Result<Commit> {
        let Some(key) = self.call.commit_key.as_ref().filter(|_| commit.repeated) else { return Ok(commit) };
        let versions = self.versions()?;
        let first = versions.catalog.read(|reader| self.line().keyed_commit(reader, key))?;
        let changed = first.map(|first| first.tables).unwrap_or_default();
        if changed.is_empty() || targets.is_empty() {
            return Ok(commit);
        }
        let head = versions.pin(None, Hold::Version)?;
        let was_changed = |name: &str| head.directory.find(name).map(|(_, table)| changed.contains(&table));
        let is_retry = targets.iter().any(|target| match target {
            Target::Id(table) => changed.contains(table),
            Target::Named(name) => was_changed(name).unwrap_or(true),
            Target::New(name) => was_changed(name).unwrap_or(false),
        });
        if !is_retry {
            let version = commit.version.0;
            tracing::warn!(
                ?key,
                version,
                "nothing was written: the commit key was first used on another table"
            );
        }
        Ok(Commit { key_used_elsewhere: !is_retry, ..commit })
    }
}
