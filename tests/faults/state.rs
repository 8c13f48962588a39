//! All that a user can see of a store, in a form that can be compared.

use std::collections::BTreeMap;

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use bergy::{Batches, BranchInfo, ErrorKind, Outline, Result, Snapshot, Store};
use bergy_tests::SimDisk;

use crate::campaign::{Checked, ensure};
use crate::sample;

/// The commit key that workloads use.
pub const KEY: &str = "once";
/// Where workloads put a backup.
pub const BACKUP: &str = "/safe/backup";

/// The rows of each table, as sorted lines.
pub type Tables = BTreeMap<String, Vec<String>>;

/// A line for each row, in the order given.
pub fn lines(batches: Batches) -> Result<Vec<String>> {
    let (mut lines, schema) = (Vec::new(), batches.schema());
    let options = FormatOptions::new().with_null("null");
    for batch in batches {
        let batch = batch?;
        let mut rows = vec![String::new(); batch.num_rows()];
        for (field, column) in schema.fields().iter().zip(batch.columns()) {
            let values = ArrayFormatter::try_new(column, &options)?;
            for (at, row) in rows.iter_mut().enumerate() {
                row.extend([field.name(), "="]);
                values.value(at).write(row)?;
                row.push(';');
            }
        }
        lines.append(&mut rows);
    }
    Ok(lines)
}

pub fn sorted_lines(batches: Batches) -> Result<Vec<String>> {
    let mut lines = lines(batches)?;
    lines.sort_unstable();
    Ok(lines)
}

pub fn tables(snapshot: &Snapshot) -> Result<Tables> {
    let read = |name: String| Ok((name.clone(), sorted_lines(snapshot.table(&name)?.scan().run()?)?));
    snapshot.table_names()?.into_iter().map(read).collect()
}

fn rules(store: &Store) -> Result<BTreeMap<String, String>> {
    let mut rules = BTreeMap::new();
    for name in store.table_names()? {
        let Outline { indexes, checks, .. } = store.table(&name)?.outline()?;
        if !indexes.is_empty() || !checks.is_empty() {
            rules.insert(name, format!("{indexes:?} {checks:?}"));
        }
    }
    Ok(rules)
}

/// Fails unless `verify` finds the store whole.
pub fn verify(store: &Store) -> Checked {
    let damage = store.verify()?.damage;
    ensure!(damage.is_empty(), "verify found {damage:?}");
    Ok(())
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub tables: Tables,
    tagged: BTreeMap<String, Tables>,
    branches: BTreeMap<String, Tables>,
    /// The indexes and the checks of each table that has any.
    rules: BTreeMap<String, String>,
    config: Vec<(String, String)>,
    key_is_used: bool,
    pub backup: Option<Tables>,
}

impl State {
    pub fn of(store: &Store, disk: &SimDisk) -> Checked<State> {
        let tagged = |(name, version)| Ok((name, tables(&store.snapshot_at(version)?)?));
        let branch = |BranchInfo { name, .. }| Ok((name.clone(), tables(&store.branch(&name)?.snapshot()?)?));
        let backup = match sample::open(&disk.fork(), BACKUP, &sample::options().must_exist(true)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => {
                let backup = opened?;
                verify(&backup)?;
                Some(tables(&backup.snapshot()?)?)
            }
        };
        Ok(State {
            tables: tables(&store.snapshot()?)?,
            tagged: store.tags()?.into_iter().map(tagged).collect::<Result<_>>()?,
            branches: store.branches()?.into_iter().map(branch).collect::<Result<_>>()?,
            rules: rules(store)?,
            config: store.config()?,
            key_is_used: store.find_commit(KEY)?.is_some(),
            backup,
        })
    }

    /// Short enough for a failure's message.
    pub fn outline(&self) -> String {
        let rows: Vec<_> = self.tables.iter().map(|(name, rows)| (name, rows.len())).collect();
        let (tags, key, backup) = (self.tagged.keys(), self.key_is_used, self.backup.is_some());
        let branches = self.branches.keys();
        format!("rows {rows:?}, tags {tags:?}, branches {branches:?}, key used: {key}, backup: {backup}")
    }
}
