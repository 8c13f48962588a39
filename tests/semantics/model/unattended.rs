//! Random lives of a store with expiry, a size cap and automatic maintenance.
//!
//! The store deletes rows by itself here, so the model does not predict each state. It checks that every row that has
//! gone was allowed to, and that after a close none is there that should have gone. `BERGY_LIVES` sets how many to run.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bergy::unstable::{self, Disk};
use bergy::{ErrorKind, Options, Store, col};
use fastrand::Rng;

use crate::card::{Card, bulky, bulky_table};
use crate::readings::{HOUR, ids};
use crate::seeds;

const CAP: u64 = 4_000_000;
const ROW_BYTES: usize = 8000;
const STEPS: usize = 150;
const QUICK_LIVES: u64 = 2;
const TABLES: [(&str, Option<u32>); 3] = [("brief", Some(20)), ("long", Some(5000)), ("lasting", None)];

#[derive(Default)]
struct Table {
    age: Option<Duration>,
    /// Ids rise in the order written.
    rows: BTreeMap<i64, Option<SystemTime>>,
    /// No cutoff so far has been later.
    latest_cutoff: Option<SystemTime>,
}

impl Table {
    fn cutoff(&self, now: SystemTime) -> Option<SystemTime> {
        Some((*self.rows.values().flatten().max()?).min(now) - self.age?)
    }
}

#[derive(Default)]
struct Losses {
    expired: u64,
    given_up: u64,
}

struct Life {
    rng: Rng,
    card: Card,
    store: Store,
    tables: BTreeMap<&'static str, Table>,
    next_id: i64,
    /// The rows of `long` under the tag, while there is one.
    tagged: Option<Vec<i64>>,
    /// Rows before this one may have shared a file with a tag, so that giving them up would have freed nothing.
    spared_up_to: i64,
    losses: Losses,
}

impl Life {
    fn append(&mut self, name: &'static str, most_rows: i64) {
        let now = self.card.disk.now();
        let mut rows = Vec::new();
        for id in self.next_id..self.next_id + self.rng.i64(1..=most_rows) {
            let times = [None, Some(now - 30 * HOUR), Some(now + 900 * HOUR)];
            rows.push((id, times.get(self.rng.usize(..40)).copied().unwrap_or(Some(now))));
        }
        self.next_id += most_rows;
        match self.store.table(name).unwrap().append(bulky(rows.clone(), ROW_BYTES)) {
            Ok(_) => self.tables.get_mut(name).unwrap().rows.extend(rows),
            Err(error) => assert!(error.kind() == ErrorKind::DiskFull && self.tagged.is_some(), "{error}"),
        }
    }

    fn step(&mut self) {
        match self.rng.u8(..100) {
            0..=44 => self.append("long", 20),
            45..=69 => self.append("brief", 6),
            70..=72 => self.append("lasting", 2),
            73..=78 => {
                let name = TABLES[self.rng.usize(..3)].0;
                let low = self.next_id - self.rng.i64(0..400);
                self.store.table(name).unwrap().delete(col("id").between(low, low + 9)).unwrap();
                self.tables.get_mut(name).unwrap().rows.retain(|id, _| !(low..=low + 9).contains(id));
            }
            79..=81 if self.tagged.take().is_some() => self.store.delete_tag("kept").unwrap(),
            79 => {
                self.store.tag("kept", None).unwrap();
                self.tagged = Some(ids(&self.store.table_at("long", "kept").unwrap()));
            }
            82..=85 => self.reopen(),
            _ => {
                // A commit sees each step of the clock, so none is a leap.
                self.card.disk.advance(self.rng.u32(1..6) * HOUR);
                self.store.vacuum().unwrap();
            }
        }
    }

    fn reopen(&mut self) {
        self.append("brief", 1);
        self.store.close().unwrap();
        self.store = self.card.open(&Options::new());
        self.check();
        for (name, table) in self.tables.iter().filter(|_| self.tagged.is_none()) {
            let limit =
                table.cutoff(self.card.disk.now()).zip(table.age).map(|(cutoff, age)| cutoff - age / 10);
            assert!(table.rows.values().flatten().all(|time| Some(*time) >= limit), "{name} lags");
        }
    }

    fn check(&mut self) {
        if self.tagged.is_some() {
            self.spared_up_to = self.next_id;
        }
        let stored_rows: usize = self.tables.values().map(|table| table.rows.len()).sum();
        for (name, table) in &mut self.tables {
            table.latest_cutoff = table.latest_cutoff.max(table.cutoff(self.card.disk.now()));
            let actual = ids(&self.store.table(name).unwrap());
            assert!(actual.iter().all(|id| table.rows.contains_key(id)) && actual.is_sorted_by(|a, b| a < b));
            let oldest = actual.iter().find(|id| **id >= self.spared_up_to).copied().unwrap_or(i64::MAX);
            for (id, time) in table.rows.extract_if(.., |id, _| actual.binary_search(id).is_err()) {
                if time.is_some_and(|time| Some(time) < table.latest_cutoff) {
                    self.losses.expired += 1;
                    continue;
                }
                let is_short = self.tagged.is_some() || stored_rows * ROW_BYTES > CAP as usize / 3;
                assert!(
                    table.age.is_some() && id < oldest && is_short,
                    "row {id} of {name} is lost, of {stored_rows}, and {oldest} is not"
                );
                self.losses.given_up += 1;
            }
        }
        if let Some(tagged) = &self.tagged {
            assert_eq!(&ids(&self.store.table_at("long", "kept").unwrap()), tagged);
        }
        assert!(self.card.peak() <= CAP);
    }
}

fn live(seed: u64) -> Losses {
    let card = Card::small();
    let store = card.open(&Options::new());
    store.set_config("max-size", &CAP.to_string()).unwrap();
    let mut tables = BTreeMap::new();
    for (name, hours) in TABLES {
        let age = hours.map(|hours| hours * HOUR);
        let table = bulky_table(&store, name);
        age.map(|age| table.set_expiry("ts", age).unwrap());
        tables.insert(name, Table { age, ..Table::default() });
    }
    let rng = Rng::with_seed(seed);
    let mut life = Life {
        rng,
        card,
        store,
        tables,
        next_id: 0,
        tagged: None,
        spared_up_to: 0,
        losses: Losses::default(),
    };
    for _ in 0..STEPS {
        life.step();
        // In the quick slice no outcome depends on timing. Later seeds race with maintenance.
        if seed < QUICK_LIVES {
            unstable::await_maintenance(&life.store).unwrap();
        }
        life.check();
    }
    life.reopen();
    assert!(life.store.verify().unwrap().damage.is_empty());
    life.losses
}

#[test]
fn the_store_deletes_only_what_has_expired_or_does_not_fit() {
    let total = parking_lot::Mutex::new(Losses::default());
    let lives = seeds::for_each("BERGY_LIVES", QUICK_LIVES, |seed| {
        let losses = live(seed);
        let mut total = total.lock();
        total.expired += losses.expired;
        total.given_up += losses.given_up;
    });
    let Losses { expired, given_up } = total.into_inner();
    assert!(lives < QUICK_LIVES || expired > 0 && given_up > 0, "{expired} expired, {given_up} given up");
    println!(
        "\ncount: {lives} lives under a cap, in which {expired} rows expired and {given_up} were given up"
    );
}
