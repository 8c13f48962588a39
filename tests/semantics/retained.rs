//! No maintenance step changes any retained version or its change feed.

use std::collections::BTreeMap;

use bergy::unstable::{self, Task, Tuning};
use bergy::{At, ErrorKind, Result, Store, Table, TableDef, Transaction, Type, VacuumOptions, Version, col};
use fastrand::Rng;

use crate::rows::{TextRow, pair_schema, pairs, sorted, to_text};
use crate::seeds;
use crate::site::{Site, head_only, run_task, small_files};

/// What one user commit read as, straight after it was made.
struct Record {
    previous: Version,
    rows: Vec<TextRow>,
    feed: Vec<TextRow>,
}

struct Life {
    rng: Rng,
    store: Store,
    table: Table,
    /// With no partitioning and no sort order, the order of a scan must hold too.
    in_order: bool,
    records: BTreeMap<Version, Record>,
    pending: Option<Transaction>,
}

impl Life {
    fn rows(&self, version: Version) -> Result<Vec<TextRow>> {
        let rows = to_text(&self.table.scan().at(version).with_row_ids().run()?.collect::<Result<Vec<_>>>()?);
        Ok(if self.in_order { rows } else { sorted(rows) })
    }

    fn feed(&self, from: Version, to: Version) -> Result<Vec<TextRow>> {
        Ok(sorted(to_text(&self.table.changes(from, Some(At::from(to)))?.collect::<Result<Vec<_>>>()?)))
    }

    fn write(&mut self) {
        let (rng, table, previous) = (&mut self.rng, &self.table, self.store.version().unwrap());
        let low = rng.i64(0..24);
        let high = low + rng.i64(0..8);
        let (range, rows) = (col("id").between(low, high), pairs((low..=high).map(|id| (id, rng.i64(0..9)))));
        let commit = match rng.u8(..12) {
            0..=3 if table.describe().unwrap().primary_key.is_empty() => table.append(rows),
            0..=4 => table.upsert_on(["id"], rows),
            5 | 6 => table.delete(col("id").is_in([low, high])),
            7 | 8 => table.update([("v", "v + 1")], range),
            9 => table.overwrite_where(range, rows),
            10 => table
                .restore(rng.choice(self.records.keys().copied().collect::<Vec<_>>()).unwrap_or(previous)),
            _ if table.schema().unwrap().fields().len() > 2 => table.drop_column("extra"),
            _ => table.add_column_with_default("extra", Type::Long, low),
        };
        let version = commit.unwrap().version;
        if version > previous {
            let (rows, feed) = (self.rows(version).unwrap(), self.feed(previous, version).unwrap());
            self.records.insert(version, Record { previous, rows, feed });
            if self.rng.u8(..8) == 0 {
                self.store.tag(&format!("v{version}"), None).unwrap();
            }
        }
    }

    /// Takes one step, and says how many of the newest commits it must leave.
    fn maintain(&mut self) -> usize {
        let task = [Task::Flush, Task::Compact, Task::Fold][self.rng.usize(..3)];
        match (self.rng.u8(..8), self.pending.take()) {
            (_, Some(pending)) => {
                if let Err(error) = pending.commit() {
                    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
                }
            }
            (0..=2, None) => drop(run_task(&self.table, task)),
            (3 | 4, None) => self.pending = unstable::prepare(&self.table, task).unwrap(),
            (5, None) => unstable::maintain(&self.store).unwrap(),
            (6, None) => drop(self.store.vacuum_with(VacuumOptions::new()).unwrap()),
            (_, None) => {
                let keep = self.rng.usize(..6);
                self.store.vacuum_with(head_only().keep(keep as u64)).unwrap();
                return keep;
            }
        }
        usize::MAX
    }

    fn check(&mut self, keep: usize) {
        let tags: Vec<Version> = self.store.tags().unwrap().into_iter().map(|(_, version)| version).collect();
        let mut expired = Vec::new();
        for (age, (version, record)) in self.records.iter().rev().enumerate() {
            match self.rows(*version) {
                Ok(rows) => assert_eq!(rows, record.rows, "version {version}"),
                Err(error) => {
                    assert!(
                        error.kind() == ErrorKind::Expired && age >= keep && !tags.contains(version),
                        "{error}"
                    );
                    expired.push(*version);
                    continue;
                }
            }
            match self.feed(record.previous, *version) {
                Ok(feed) => assert_eq!(feed, record.feed, "the feed of version {version}"),
                Err(error) => {
                    let start = self.rows(record.previous).map_err(|error| error.kind());
                    assert_eq!(
                        (error.kind(), start),
                        (ErrorKind::Expired, Err(ErrorKind::Expired)),
                        "{error}"
                    );
                }
            }
        }
        self.records.retain(|version, _| !expired.contains(version));
    }
}

fn live(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let site = Site::new(Tuning {
        small_bytes: [0, 80, 1 << 20, 1 << 20][rng.usize(..4)],
        page_rows: 2,
        group_rows: 4,
        file_rows: rng.usize(8..40),
        segment_bytes: 4 << 10,
        ..small_files()
    });
    let plain = TableDef::new("t", pair_schema());
    let definition = match seed % 4 {
        0 | 1 => plain,
        2 => plain.sort_by(["v DESC"]),
        _ => plain.partition_by("truncate(12, id)"),
    };
    let store = site.open();
    let table =
        store.create_table(if rng.bool() { definition.primary_key(["id"]) } else { definition }).unwrap();
    let mut life =
        Life { rng, store, table, in_order: seed % 4 < 2, records: BTreeMap::new(), pending: None };
    for _ in 0..7 {
        (0..life.rng.u8(1..4)).for_each(|_| life.write());
        let head = life.rows(life.store.version().unwrap()).unwrap();
        let keep = life.maintain();
        assert_eq!(life.rows(life.store.version().unwrap()).unwrap(), head);
        life.check(keep);
    }
    let damage = life.store.verify().unwrap().damage;
    assert!(damage.is_empty(), "{damage:?}");
}

#[test]
fn maintenance_changes_no_retained_version_and_no_feed() {
    seeds::for_each("BERGY_TABLES", 16, live);
}
