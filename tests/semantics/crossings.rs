//! Seeded histories in which branches, reverts, clones, restores and changes of type meet indexes, checks and
//! automatic ids. No model says what each step gives: whatever commits must leave every rule true.

use std::collections::BTreeSet;
use std::sync::Arc;

use bergy::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use bergy::arrow_schema::Schema;
use bergy::{
    ErrorKind, Index, MergeOptions, OnConflict, Result, Store, Table, TableDef, Transaction, Type, Version,
    lit,
};
use fastrand::Rng;

use crate::rows::{collect, to_text};
use crate::seeds;
use crate::site::{Layout, Site, vacuum_to_head};

const COLUMNS: [&str; 3] = ["id", "a", "b"];
/// Few, so that the sides collide.
const VALUES: i64 = 9;

struct World {
    rng: Rng,
    main: Store,
    /// Begun on some line, with a write, and committed steps later.
    slow: Option<Transaction>,
    highest_id: i64,
}

fn rows(table: &Table) -> Vec<Vec<i64>> {
    let text = to_text(&collect(table.scan().select(COLUMNS).run().unwrap()));
    // No write has a null, so one would be a lost value.
    let number = |cell: &Option<String>| cell.as_ref().expect("a value").parse::<f64>().unwrap() as i64;
    text.iter().map(|row| row.iter().map(number).collect()).collect()
}

fn check_rules(table: &Table, value: i64) {
    let rows = rows(table);
    let outline = table.outline().unwrap();
    let unique = outline.indexes.iter().filter(|index| index.unique).map(|index| &index.columns[0]);
    for name in unique.chain(&outline.primary_key) {
        let at = COLUMNS.iter().position(|own| own == name).unwrap();
        let distinct: BTreeSet<_> = rows.iter().map(|row| row[at]).collect();
        assert_eq!(distinct.len(), rows.len(), "{name} repeats in {rows:?}");
    }
    assert!(outline.checks.is_empty() || rows.iter().all(|row| row[1] + row[2] < VALUES + 3), "{rows:?}");
    for (at, name) in COLUMNS.iter().enumerate() {
        let expected = rows.iter().filter(|row| row[at] == value).count() as u64;
        assert_eq!(table.scan().filter(format!("{name} = {value}")).count().unwrap(), expected, "{name}");
    }
}

impl World {
    fn lines(&self) -> Vec<Store> {
        let branches = self.main.branches().unwrap().into_iter();
        branches.map(|branch| self.main.branch(&branch.name).unwrap()).chain([self.main.clone()]).collect()
    }

    fn row(&mut self, id: Option<i64>) -> RecordBatch {
        let cells = [id, Some(self.rng.i64(0..VALUES)), Some(self.rng.i64(0..VALUES))];
        let columns = cells.map(|cell| Arc::new(Int64Array::from(vec![cell])) as ArrayRef);
        RecordBatch::try_from_iter(COLUMNS.into_iter().zip(columns)).unwrap()
    }

    fn write(&mut self, table: &Table) -> Result<()> {
        let id = self.rng.choice(rows(table)).map(|row| row[0]);
        let filter = format!("id = {}", id.unwrap_or(0));
        let column = COLUMNS[self.rng.usize(1..3)];
        let commit = match self.rng.u8(..7) {
            0 => table.delete(filter),
            1 | 2 => table.update([(column, lit(self.rng.i64(0..VALUES)))], filter),
            3 => table.upsert_on(["id"], self.row(id)),
            4 if id.is_some() => {
                table.merge(self.row(id)).on(["id"]).when_matched_update(lit(true)).execute()
            }
            _ => table.append(self.row(None)),
        }?;
        if let Some(id) = commit.first_id {
            assert!(id > std::mem::replace(&mut self.highest_id, id));
        }
        Ok(())
    }

    fn alter(&mut self, table: &Table) -> Result<()> {
        let column = COLUMNS[self.rng.usize(1..3)];
        match self.rng.u8(..10) {
            0..3 => table.add_index(Index::unique([column])),
            3 => table.add_index(Index::on([column])),
            4 => table.drop_index([column]),
            5 | 6 => table.add_check("small", &format!("a + b < {}", VALUES + 3)),
            7 => table.drop_check("small"),
            8 => table.set_primary_key(["id"]),
            _ => table.change_type(column, self.rng.choice([Type::Long, Type::Double]).unwrap(), None),
        }
        .map(drop)
    }

    fn step(&mut self) -> Result<()> {
        let line = self.rng.choice(self.lines()).unwrap();
        let table = line.table("t")?;
        let history: Vec<Version> = line.history()?.take(4).map(|entry| entry.unwrap().version).collect();
        let recent = self.rng.choice(history).unwrap_or(Version(0));
        let winner = self.rng.choice([OnConflict::Main, OnConflict::Branch]).unwrap();
        let options = MergeOptions::new().on_conflict(winner);
        match (self.rng.u8(..40), line.branch_name()) {
            (0..3, None) => self.main.create_branch(&format!("b{}", self.rng.u32(..)), None).map(drop),
            (0..3, Some(name)) => self.main.merge_branch_with(name, options).map(drop),
            (3, Some(name)) if self.lines().len() > 3 => self.main.drop_branch(name),
            (4..8, _) => self.alter(&table),
            (8..10, _) => line.revert(recent).map(drop),
            (10, _) if self.rng.bool() => table.restore(recent).map(drop),
            (11, _) => line.compact().map(drop),
            (12, _) => {
                vacuum_to_head(&self.main);
                Ok(())
            }
            (13, _) => {
                let clone = table.clone_as("copy", None)?;
                assert_eq!(rows(&clone), rows(&table));
                let written = self.write(&clone);
                check_rules(&clone, 1);
                line.drop_table("copy").and(written)
            }
            (14..20, branch) => match self.slow.take() {
                Some(slow) => slow.commit().map(drop),
                None => {
                    let merged = branch.filter(|_| self.rng.u8(..3) == 0);
                    let slow = if merged.is_some() { self.main.begin() } else { line.begin() }?;
                    match merged {
                        Some(name) => drop(slow.merge_branch_with(name, options)?),
                        None if self.rng.u8(..4) == 0 => self.alter(&slow.table("t")?)?,
                        None => {}
                    }
                    self.write(&slow.table("t")?)?;
                    self.slow = Some(slow);
                    Ok(())
                }
            },
            _ => self.write(&table),
        }
    }
}

fn check_history(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let main = Site::new(rng.choice([Layout::Log, Layout::Parquet]).unwrap().tuning()).open();
    let schema = Schema::new(COLUMNS.map(|name| Type::Long.to_arrow(name)).to_vec());
    let mut definition = TableDef::new("t", schema).auto_id("id").primary_key(rng.bool().then_some("id"));
    for column in &COLUMNS[rng.usize(1..4)..] {
        definition = definition.index(Index::unique([column]));
    }
    main.create_table(definition).unwrap();
    let mut world = World { rng, main, slow: None, highest_id: 0 };
    for step in 0..100 {
        if let Err(error) = world.step() {
            use ErrorKind::*;
            assert!(
                matches!(error.kind(), Conflict | Constraint | InvalidInput | NotFound | Expired),
                "{error}"
            );
        }
        for line in world.lines() {
            check_rules(&line.table("t").unwrap(), step % VALUES);
        }
    }
    assert_eq!(world.main.verify().unwrap().damage, []);
}

#[test]
fn whatever_commits_leaves_every_rule_true() {
    let histories = seeds::for_each("BERGY_BRANCH_SEEDS", 6, check_history);
    println!("\ncount: {histories} histories of constraints across branches");
}
