//! Merging a branch into main: which tables come, go and change their names, and a merge of each that both have.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::record::Operation;
use bergy_format::{TableId, Version};

use super::Context;
use super::conflict::{TableConflict, refuse};
use super::definition::three_way;
use super::rows::OnConflict;
use super::table::{Contents, TableMerge};
use crate::call::CallContext;
use crate::catalog::Reader;
use crate::commit::{Assume, BranchEnd, KeyedLoad};
use crate::read::{Branch, Directory, Hold, PinnedVersion};
use crate::transaction::{Incoming, WriteSet};
use crate::{Error, Result};

/// What a merge would do. Making it changes nothing.
pub(crate) struct MergePlan {
    branch: Branch,
    /// Main where the branch began, and the branch as it is.
    fork: Arc<PinnedVersion>,
    tip: Arc<PinnedVersion>,
    on_conflict: OnConflict,
    dropped: Vec<TableId>,
    renamed: Vec<(TableId, String)>,
    changed: Vec<Incoming>,
    /// By their ids on the branch.
    created: Vec<(TableId, String)>,
    loads: Vec<KeyedLoad>,
    pub conflicts: Vec<TableConflict>,
    pub rows_added: u64,
    pub rows_deleted: u64,
}

impl MergePlan {
    pub fn new(
        writes: &mut WriteSet,
        call: &CallContext,
        name: &str,
        on_conflict: OnConflict,
    ) -> Result<Self> {
        let main = writes.view.versions.clone();
        main.branch.check_is_main("merge a branch")?;
        let versions = main.on_branch(main.find_branch(name)?);
        let tip = versions.pin(None, Hold::Version)?;
        let fork = main.pin(Some(&versions.line()?.fork.into()), Hold::Version)?;
        if fork.version > writes.view.version {
            return Err(Error::invalid(format!(
                "the branch {name:?} starts at version {}, after this transaction's base. Begin a new transaction",
                fork.version
            )));
        }
        let mut plan = Self {
            branch: versions.branch.clone(),
            fork: fork.clone(),
            tip: tip.clone(),
            on_conflict,
            dropped: Vec::new(),
            renamed: Vec::new(),
            changed: Vec::new(),
            created: Vec::new(),
            loads: Vec::new(),
            conflicts: Vec::new(),
            rows_added: 0,
            rows_deleted: 0,
        };
        let mut clones = BTreeMap::new();
        for (name, table) in tip.directory.tables() {
            let (record, _) = tip.table(table)?;
            match record.origin {
                Some(origin) => drop(clones.insert(origin, (table, record.last_write))),
                None => {
                    plan.created.push((table, name.clone()));
                    plan.rows_added += record.rows;
                }
            }
        }
        let context = Context::new(&tip.files, call);
        for (_, table) in fork.directory.tables() {
            match clones.get(&table) {
                Some((_, last_write)) if *last_write == plan.branch.id.first_version() => {}
                Some((clone, _)) => plan.take_changes(&context, writes, table, *clone)?,
                None => plan.take_drop(&context, writes, table)?,
            }
        }
        plan.check_names(writes.names.clone());
        for (load, on_main) in main.catalog.read(|reader| plan.loads_in(reader, &writes.names))? {
            if on_main.is_some() {
                let problem = format!(
                    "both sides added rows with the commit key {:?}, which would count twice unless one side \
                     reverts that commit and forgets the key",
                    load.commit_key
                );
                plan.conflict(&load.table_name, &problem);
            }
            plan.loads.push(load);
        }
        Ok(plan)
    }

    fn conflict(&mut self, table: &str, problem: &str) {
        self.conflicts.push(TableConflict::of_table(table, problem));
    }

    fn take_drop(&mut self, context: &Context, writes: &mut WriteSet, table: TableId) -> Result<()> {
        let Some(name) = writes.name_of(table).cloned() else { return Ok(()) };
        let ours = Contents::seen_by(writes, table)?;
        if self.fork.name_of(table) != Some(&name)
            || ours.differs_from(context, &Contents::at(&self.fork, table)?)?
        {
            self.conflict(&name, "the branch dropped the table, and main changed it");
        } else {
            self.dropped.push(table);
            self.rows_deleted += ours.rows.rows();
        }
        Ok(())
    }

    fn take_changes(
        &mut self,
        context: &Context,
        writes: &mut WriteSet,
        table: TableId,
        clone: TableId,
    ) -> Result<()> {
        let base = Contents::at(&self.fork, table)?;
        let theirs = Contents::at(&self.tip, clone)?;
        let base_name = self.fork.name_of(table).cloned().unwrap_or_default();
        let their_name = self.tip.name_of(clone).cloned().unwrap_or_default();
        let our_name = writes.name_of(table).cloned();
        let is_restored = our_name.is_some() && writes.work(table, "")?.is_restored_after(self.fork.version);
        let Some(our_name) = our_name.filter(|_| !is_restored) else {
            if their_name != base_name || theirs.differs_from(context, &base)? {
                let what =
                    if is_restored { "restored, replaced or changed a column's type in" } else { "dropped" };
                self.conflict(&base_name, &format!("main {what} the table, and the branch changed it"));
            }
            return Ok(());
        };
        match three_way(&base_name, &our_name, &their_name) {
            None => self.conflict(&our_name, "both sides renamed the table"),
            Some(name) if *name != our_name => self.renamed.push((table, name.clone())),
            Some(_) => {}
        }
        let ours = Contents::seen_by(writes, table)?;
        let on_conflict = self.on_conflict;
        let merge = TableMerge {
            context,
            name: &our_name,
            base,
            ours,
            theirs,
            on_conflict,
            operation: Operation::Merge,
        };
        if let Some(incoming) = merge.plan(&mut self.conflicts)? {
            self.rows_added += incoming.add.rows();
            self.rows_deleted += incoming.remove.rows();
            self.changed.push(incoming);
        }
        Ok(())
    }

    /// The branch's loads that the merge brings in, each with the version in which main made it too.
    fn loads_in(&self, reader: Reader<'_>, names: &Directory) -> Result<Vec<(KeyedLoad, Option<Version>)>> {
        let is_unkeyed = |it: &&Incoming| it.definition.primary_key.is_empty() && !it.add.is_empty();
        let tables: BTreeMap<_, _> =
            self.changed.iter().filter(is_unkeyed).map(|it| (it.source, it.table)).collect();
        let mut loads = Vec::new();
        for (commit_key, commit) in reader.keyed_commits_on(self.branch.id)? {
            for table in
                commit.tables.iter().filter_map(|clone| tables.get(clone)).filter(|_| commit.rows_added > 0)
            {
                let table_name = names.name_of(*table).cloned().unwrap_or_default();
                let load = KeyedLoad { commit_key: commit_key.clone(), table: *table, table_name };
                let on_main = load.on_main(reader)?;
                loads.push((load, on_main));
            }
        }
        Ok(loads)
    }

    /// `names` are main's.
    fn check_names(&mut self, mut names: Directory) {
        let freed = self.dropped.iter().chain(self.renamed.iter().map(|(table, _)| table));
        freed.for_each(|table| names.set_name(*table, None));
        for (_, name) in self.renamed.iter().chain(&self.created) {
            if names.find(name).is_some() {
                self.conflicts
                    .push(TableConflict::of_table(name, "each side has its own table of that name"));
            }
        }
    }

    /// Makes the changes in the transaction, which then also ends the branch. Returns the rows added and deleted.
    pub fn apply(&self, writes: &mut WriteSet) -> Result<(u64, u64)> {
        self.check_conflicts(writes)?;
        for table in &self.dropped {
            writes.work(*table, "")?.assume(&self.tip.files, Assume::NoWrites)?;
            writes.drop_table(*table)?;
        }
        for incoming in &self.changed {
            writes.take_in(incoming, Operation::Merge)?;
        }
        writes.rename_together(&self.renamed)?;
        for (table, name) in &self.created {
            writes.clone_version(&self.tip, *table, name, Operation::Create)?;
        }
        writes.keep_pinned(&self.tip);
        let merged_at = Some(self.tip.version);
        writes.end_branch(BranchEnd { branch: self.branch.clone(), merged_at, loads: self.loads.clone() })?;
        Ok((self.rows_added, self.rows_deleted))
    }

    fn check_conflicts(&self, writes: &WriteSet) -> Result<()> {
        let is_settled =
            |conflict: &&TableConflict| conflict.rows.is_some() && self.on_conflict != OnConflict::Fail;
        let open: Vec<_> = self.conflicts.iter().filter(|conflict| !is_settled(conflict)).collect();
        let advice = match open.iter().all(|conflict| conflict.rows.is_some()) {
            true => "A dry run lists every such row. Change them on the branch, or say which side wins",
            false => "Make the sides agree on the table, and merge again",
        };
        refuse(&open, &format!("merge the branch {:?}", self.branch.name), advice, writes.view.version)
    }
}
