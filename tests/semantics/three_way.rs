//! Seeded histories with branches, reverts and diffs, against a plain three-way merge of maps.

use std::collections::BTreeMap;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::{At, ErrorKind, MergeOptions, OnConflict, Store, Table, TableDef, Version};
use fastrand::Rng;

use crate::rows::{pair_schema, pairs, sorted_pairs};
use crate::seeds;
use crate::site::{Layout, Site, vacuum_to_head};

/// Each row's `id` and `v`, by what makes it the same row: its key, or else a number that only the model knows.
type Rows = BTreeMap<i64, (i64, i64)>;

/// Returns the merged rows, and how many conflict.
fn three_way(base: &Rows, ours: &Rows, theirs: &Rows, winner: OnConflict) -> (Rows, u64) {
    let mut merged = Rows::new();
    let mut conflicts = 0;
    let mut rows: Vec<_> = [base, ours, theirs].iter().flat_map(|side| side.keys().copied()).collect();
    rows.sort_unstable();
    rows.dedup();
    for row in rows {
        let [base, ours, theirs] = [base, ours, theirs].map(|side| side.get(&row));
        let is_conflict = ours != base && theirs != base && ours != theirs;
        conflicts += u64::from(is_conflict);
        let chosen = if ours == base || is_conflict && winner == OnConflict::Branch { theirs } else { ours };
        merged.extend(chosen.map(|values| (row, *values)));
    }
    (merged, conflicts)
}

fn values(rows: &Rows) -> Vec<(i64, i64)> {
    let mut values: Vec<_> = rows.values().copied().collect();
    values.sort_unstable();
    values
}

struct Line {
    store: Store,
    table: Table,
    /// Main's rows at the fork.
    base: Rows,
    rows: Rows,
}

struct World {
    rng: Rng,
    has_key: bool,
    main: Line,
    branches: BTreeMap<String, Line>,
    /// Main's retained commits, each with the rows before and after it.
    commits: Vec<(Version, Rows, Rows)>,
    next_number: i64,
}

impl World {
    fn number(&mut self) -> i64 {
        self.next_number += 1;
        self.next_number
    }

    fn some_branch(&mut self) -> Option<String> {
        self.rng.choice(self.branches.keys()).cloned()
    }

    /// With a key, ids are few, so that the sides collide. With none, each is new, and may be on two rows.
    fn write(&mut self, branch: Option<&String>) {
        let fresh = [self.number(), self.number()];
        let (rng, has_key) = (&mut self.rng, self.has_key);
        let Line { table, rows, .. } =
            branch.map_or(&mut self.main, |name| self.branches.get_mut(name).unwrap());
        let id = rng.choice(rows.values()).map_or(0, |(id, _)| *id);
        let v = rng.i64(0..3);
        let of_id: Vec<_> = rows.iter().filter(|(_, row)| row.0 == id).map(|(row, _)| *row).collect();
        match rng.u8(0..6) {
            0 | 1 if has_key => {
                let id = rng.i64(0..8);
                table.upsert(pairs([(id, v)])).unwrap();
                rows.insert(id, (id, v));
            }
            0 | 1 => {
                let copies = &fresh[..rng.usize(1..3)];
                table.append(pairs(copies.iter().map(|_| (fresh[0], v)))).unwrap();
                rows.extend(copies.iter().map(|row| (*row, (fresh[0], v))));
            }
            2 => {
                table.delete(format!("id = {id}")).unwrap();
                rows.retain(|_, row| row.0 != id);
            }
            3 if of_id.len() == 1 => {
                table.upsert_on(["id"], pairs([(id, v)])).unwrap();
                rows.insert(of_id[0], (id, v));
            }
            4 if has_key => {
                table.overwrite(pairs(values(rows))).unwrap();
            }
            _ => {
                table.update([("v", v.to_string())], format!("id = {id}")).unwrap();
                rows.extend(of_id.iter().map(|row| (*row, (id, v))));
            }
        }
    }

    fn fork(&mut self) {
        let old = self.rng.choice(&self.commits).filter(|_| self.rng.bool()).cloned();
        let name = format!("b{}", self.number());
        let store = self.main.store.create_branch(&name, old.as_ref().map(|commit| commit.0.into())).unwrap();
        let rows = old.map_or_else(|| self.main.rows.clone(), |(_, _, after)| after);
        self.branches
            .insert(name, Line { table: store.table("t").unwrap(), store, base: rows.clone(), rows });
    }

    fn merge(&mut self, name: &str) {
        let winner = self.rng.choice([OnConflict::Fail, OnConflict::Main, OnConflict::Branch]).unwrap();
        let branch = &self.branches[name];
        let (merged, conflicts) = three_way(&branch.base, &self.main.rows, &branch.rows, winner);
        let options = MergeOptions::new().on_conflict(winner);
        let dry_run = self.main.store.merge_branch_with(name, options.dry_run(true)).unwrap();
        assert_eq!(dry_run.conflicts.iter().map(|conflict| conflict.count()).sum::<u64>(), conflicts);
        match self.main.store.merge_branch_with(name, options) {
            Ok(done) => {
                assert!(conflicts == 0 || winner != OnConflict::Fail);
                assert_eq!(done.commit.rows_added, dry_run.commit.rows_added);
                assert_eq!(done.commit.rows_deleted, dry_run.commit.rows_deleted);
                self.main.rows = merged;
                self.branches.remove(name);
            }
            Err(error) => assert!(error.kind() == ErrorKind::Conflict && conflicts > 0, "{error}"),
        }
    }

    fn revert(&mut self) {
        let Some((version, before, after)) = self.rng.choice(&self.commits) else { return };
        let (merged, conflicts) = three_way(after, &self.main.rows, before, OnConflict::Fail);
        match self.main.store.revert(*version) {
            Ok(_) => assert_eq!(conflicts, 0),
            Err(error) => return assert!(error.kind() == ErrorKind::Conflict && conflicts > 0, "{error}"),
        }
        self.main.rows = merged;
    }

    /// Applying the diff to main's rows must give the branch's, and no row may be on both sides of it.
    fn check_diff(&self, name: &str) {
        let mut rows = values(&self.main.rows);
        let wanted = values(&self.branches[name].rows);
        let surplus = |a: &[(i64, i64)], b: &[(i64, i64)], row| {
            let count = |rows: &[(i64, i64)]| rows.iter().filter(|other| **other == row).count();
            count(a) > count(b)
        };
        for batch in self.main.table.diff("main", Some(At::from(name))).unwrap() {
            let batch = batch.unwrap();
            let kinds = batch.column(2).as_string::<i32>();
            let cell = |column: usize, row| batch.column(column).as_primitive::<Int64Type>().value(row);
            for at in 0..batch.num_rows() {
                let row = (cell(0, at), cell(1, at));
                if matches!(kinds.value(at), "insert" | "update_postimage") {
                    assert!(surplus(&wanted, &rows, row));
                    rows.push(row);
                } else {
                    assert!(surplus(&rows, &wanted, row));
                    rows.remove(rows.iter().position(|other| *other == row).unwrap());
                }
            }
        }
        rows.sort_unstable();
        assert_eq!(rows, wanted);
    }

    fn step(&mut self) {
        let branch = self.some_branch();
        let before = self.main.rows.clone();
        let version = self.main.store.version().unwrap();
        match (self.rng.u8(0..24), &branch) {
            (0..7, Some(name)) => self.write(Some(name)),
            (7..9, Some(name)) => self.merge(name),
            (9, Some(name)) => self.check_diff(name),
            (10, Some(name)) => _ = self.branches[name].store.compact().unwrap(),
            (11, Some(name)) if self.branches.len() > 2 => {
                self.main.store.drop_branch(name).unwrap();
                self.branches.remove(name);
            }
            (12..14, _) => self.fork(),
            (14..16, _) => self.revert(),
            (16, _) => {
                self.main.store.compact().unwrap();
                return;
            }
            (17, _) => {
                vacuum_to_head(&self.main.store);
                self.commits.clear();
            }
            _ => self.write(None),
        }
        let newest = self.main.store.version().unwrap();
        if newest != version {
            self.commits.push((newest, before, self.main.rows.clone()));
        }
        for line in self.branches.values().chain([&self.main]) {
            assert_eq!(sorted_pairs(line.table.scan()), values(&line.rows));
        }
    }
}

fn check_history(seed: u64, has_key: bool) {
    let mut rng = Rng::with_seed(seed);
    let store = Site::new(rng.choice([Layout::Log, Layout::Parquet]).unwrap().tuning()).open();
    let mut definition = TableDef::new("t", pair_schema()).primary_key(has_key.then_some("id"));
    if rng.bool() {
        definition = definition.partition_by("bucket(2, id)");
    }
    let table = store.create_table(definition).unwrap();
    let main = Line { store, table, base: Rows::new(), rows: Rows::new() };
    let mut world =
        World { rng, has_key, main, branches: BTreeMap::new(), commits: Vec::new(), next_number: 0 };
    (0..80).for_each(|_| world.step());
    assert_eq!(world.main.store.verify().unwrap().damage, []);
}

#[test]
fn histories_with_a_key_agree_with_the_model() {
    let histories = seeds::for_each("BERGY_BRANCH_SEEDS", 6, |seed| check_history(seed, true));
    println!("\ncount: {histories} histories with branches and a key");
}

#[test]
fn histories_with_no_key_agree_with_the_model() {
    let histories = seeds::for_each("BERGY_BRANCH_SEEDS", 6, |seed| check_history(seed, false));
    println!("\ncount: {histories} histories with branches and no key");
}

#[test]
fn a_revert_takes_a_row_that_came_back_with_equal_values_for_the_same() {
    let store = Site::new(Layout::Log.tuning()).open();
    let table = store.create_table(TableDef::new("t", pair_schema())).unwrap();
    table.append(pairs([(1, 0)])).unwrap();
    let upsert = table.upsert_on(["id"], pairs([(1, 1)])).unwrap().version;
    let branch = store.create_branch("b", None).unwrap();
    branch.table("t").unwrap().update([("v", "0")], "id = 1").unwrap();
    let undo = store.revert(upsert).unwrap().version;
    table.update([("v", "2")], "id = 1").unwrap();
    store.merge_branch_with("b", MergeOptions::new().on_conflict(OnConflict::Branch)).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 0)]);
    store.revert(undo).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 1)]);
}

#[test]
fn a_revert_has_nothing_to_do_where_a_merge_brought_the_old_values_back() {
    let store = Site::new(Layout::Log.tuning()).open();
    let table = store.create_table(TableDef::new("t", pair_schema())).unwrap();
    table.append(pairs([(1, 1)])).unwrap();
    store.create_branch("b", None).unwrap().table("t").unwrap().update([("v", "0")], "id = 1").unwrap();
    table.upsert_on(["id"], pairs([(1, 0)])).unwrap();
    let update = table.update([("v", "1")], "id = 1").unwrap().version;
    store.merge_branch("b").unwrap();
    store.revert(update).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 0)]);
}
