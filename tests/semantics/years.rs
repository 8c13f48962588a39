//! A logger's years on a small card: a clock that starts at 1970 and jumps, power cuts, a second table that is rarely
//! written, and an uplink that goes offline for weeks.
//!
//! Time is compressed into eight commits a day, which leaves the number of expiries as it is. A real logger's
//! maintenance has hours between those, so each commit here waits for it. `BERGY_YEARS` asks for so many years at full
//! size. Without it, two periods of 60 days run at a fiftieth of the size. The store takes half of the first to fill.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::unstable::{self, Disk, Tuning};
use bergy::{Options, Store, Table, col};
use fastrand::Rng;

use crate::card::{Card, bulky, bulky_table};
use crate::readings::{DAY, HOUR};
use crate::rows::{pairs, sorted, sorted_pairs};
use crate::site::pair_table;

const COMMITS_A_DAY: u32 = 8;
const ROW_BYTES: usize = 1000;
const DAYS_BETWEEN_CUTS: u32 = 13;
/// The first comes a day after a power cut, while expiry is waiting already.
const DAYS_BETWEEN_JUMPS: u32 = 40;

struct Scale {
    cap: u64,
    /// The figures of one period are compared with those of another.
    period_days: u32,
    periods: u32,
    expiry_days: u32,
}

/// What one period came to. Sizes are the highest readings.
#[derive(Default)]
struct Figures {
    bytes: u64,
    files: usize,
    catalog: u64,
    commit_times: Vec<Duration>,
    expiries: usize,
    /// How often the cap had overridden the uplink.
    gaps: u32,
}

struct Logger {
    card: Card,
    store: Store,
    /// The true time.
    now: SystemTime,
    next_id: i64,
    rows_per_commit: i64,
    /// The first row that the uplink has not sent.
    next_to_send: i64,
    figures: Figures,
}

fn options() -> Options {
    Options::new().memory_limit(16 << 20)
}

impl Logger {
    fn readings(&self) -> Table {
        self.store.table("readings").unwrap()
    }

    fn rows_from(&self, id: i64) -> i64 {
        self.readings().scan().filter(col("id").ge(id)).count().unwrap() as i64
    }

    fn log(&mut self, clock: SystemTime) {
        self.card.disk.set_time(clock);
        let ids = self.next_id..self.next_id + self.rows_per_commit;
        let rows = bulky(ids.map(|id| (id, Some(clock))), ROW_BYTES);
        let start = Instant::now();
        let version = self.readings().append(rows).unwrap().version;
        self.figures.commit_times.push(start.elapsed());
        self.next_id += self.rows_per_commit;

        unstable::await_maintenance(&self.store).unwrap();
        let later = self.store.history().unwrap().map(Result::unwrap).take_while(|it| it.version > version);
        self.figures.expiries += later.filter(|it| it.message.as_deref() == Some("rows expired")).count();
    }

    /// Sends each row once, unless the cursor has said that it missed some.
    fn upload(&mut self) {
        let uplink = self.readings().cursor("uplink").unwrap();
        let missed = uplink.missed().unwrap();
        if let Some(missed) = &missed {
            uplink.advance(*missed.end()).unwrap();
            self.figures.gaps += 1;
        }
        let end = self.store.version().unwrap();
        let feed =
            uplink.changes().until(end).select(["id"]).filter("_change_type = 'insert'").run().unwrap();
        let ids =
            feed.flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec());
        let sent = sorted(ids.collect());
        let first = if missed.is_some() { self.next_id - sent.len() as i64 } else { self.next_to_send };
        assert!(first >= self.next_to_send && sent.into_iter().eq(first..self.next_id));
        uplink.advance(end).unwrap();
        self.next_to_send = self.next_id;
    }

    /// The power fails in a commit or its maintenance. It boots at 1970, and writes once before it learns the time.
    fn lose_power(mut self, seed: u64) -> Self {
        let before = self.next_id;
        self.card.fail_at_io(Rng::with_seed(seed).i64(1..40));
        self.log(self.now);
        self.figures.bytes = self.figures.bytes.max(self.card.peak());
        let was_interrupted = self.card.cut_power(self.store, seed);
        self.card.disk.set_time(UNIX_EPOCH);
        self.store = self.card.open(&options());
        let kept = self.rows_from(before);
        assert!(kept == self.rows_per_commit || kept == 0 && was_interrupted, "{kept} rows of a commit");
        self.next_id = before + kept;
        // The rows stamped 1970 expire as soon as the clock is right.
        self.log(UNIX_EPOCH + HOUR);
        self
    }

    fn live_through(mut self, day: u32, scale: &Scale) -> Self {
        if (day + 1).is_multiple_of(DAYS_BETWEEN_CUTS) {
            self = self.lose_power(day.into());
        }
        if (day + 1).is_multiple_of(DAYS_BETWEEN_JUMPS) {
            self.log(self.now + 3650 * DAY);
        }
        let first_today = self.next_id;
        for _ in 0..COMMITS_A_DAY {
            self.now += DAY / COMMITS_A_DAY;
            self.log(self.now);
        }
        let settings = self.store.table("t").unwrap();
        assert_eq!(sorted_pairs(settings.scan()), [(0, day.into())]);
        settings.overwrite(pairs([(0, i64::from(day) + 1)])).unwrap();
        unstable::await_maintenance(&self.store).unwrap();
        // Of every three ages, it is offline for two.
        if (day / scale.expiry_days).is_multiple_of(3) {
            self.upload();
        }

        assert_eq!(self.rows_from(first_today), self.next_id - first_today, "day {day}");
        // Neither a wrong clock nor the cap has taken a row that is younger than the age.
        let days = scale.expiry_days.min(day + 1);
        let is_young = col("ts").gt(self.now - days * DAY).and(col("ts").le(self.now));
        let young = self.readings().scan().filter(is_young).count().unwrap() as i64;
        assert!(young >= i64::from(days * COMMITS_A_DAY) * self.rows_per_commit, "day {day}: {young} rows");
        let figures = &mut self.figures;
        figures.bytes = figures.bytes.max(self.card.peak());
        figures.files = figures.files.max(self.card.disk.files().len());
        figures.catalog = figures.catalog.max(self.store.disk_usage().unwrap().catalog);
        assert!(figures.bytes <= scale.cap, "day {day}: {} bytes", figures.bytes);
        self
    }
}

fn start(card: Card, scale: &Scale) -> Logger {
    let now = card.disk.now();
    card.disk.set_time(UNIX_EPOCH);
    let store = card.open(&options());
    store.set_config("max-size", &scale.cap.to_string()).unwrap();
    let readings = bulky_table(&store, "readings");
    readings.set_expiry("ts", scale.expiry_days * DAY).unwrap();
    readings.cursor("uplink").unwrap();
    pair_table(&store).append(pairs([(0, 0)])).unwrap();
    unstable::await_maintenance(&store).unwrap();
    // The live rows take a quarter of the cap.
    let rows_per_commit =
        (scale.cap / 4 / u64::from(scale.expiry_days * COMMITS_A_DAY) / ROW_BYTES as u64) as i64;
    let mut logger = Logger {
        card,
        store,
        now,
        next_id: 0,
        rows_per_commit,
        next_to_send: 0,
        figures: Figures::default(),
    };
    logger.log(UNIX_EPOCH);
    logger
}

#[test]
fn a_logger_stays_level_under_its_cap() {
    let (card, scale) = match std::env::var("BERGY_YEARS").map(|years| years.parse().unwrap()) {
        Ok(periods) => (
            Card::new(Tuning::default()),
            Scale { cap: 200_000_000, period_days: 365, periods, expiry_days: 30 },
        ),
        Err(_) => (Card::small(), Scale { cap: 4_000_000, period_days: 60, periods: 2, expiry_days: 10 }),
    };
    let mut logger = start(card, &scale);
    let mut periods = Vec::new();
    for period in 0..scale.periods {
        for day in period * scale.period_days..(period + 1) * scale.period_days {
            logger = logger.live_through(day, &scale);
        }
        let mut figures = std::mem::take(&mut logger.figures);
        figures.commit_times.sort();
        let Figures { bytes, files, catalog, commit_times, expiries, gaps } = &figures;
        let percentile =
            |percent: usize| commit_times[commit_times.len() * percent / 100].as_secs_f64() * 1e3;
        println!(
            "\ncount: period {} of {} days: at most {:.1} MB, {files} files and {:.2} MB of catalog; {} commits, median \
             {:.2} ms, 99th percentile {:.1} ms; {expiries} expiries; the uplink was overridden {gaps} times",
            period + 1,
            scale.period_days,
            *bytes as f64 / 1e6,
            *catalog as f64 / 1e6,
            commit_times.len(),
            percentile(50),
            percentile(99),
        );
        periods.push(figures);
    }

    assert!(logger.store.verify().unwrap().damage.is_empty());
    assert_eq!(logger.readings().describe().unwrap().maintenance_failure, None);
    let first = &periods[0];
    for (period, figures) in (1..).zip(&periods) {
        // The catalog grows by doubling.
        assert!(
            figures.files <= first.files * 3 / 2 && figures.catalog <= first.catalog * 2,
            "period {period}"
        );
        assert!(figures.expiries >= (scale.period_days / scale.expiry_days) as usize, "period {period}");
    }
    assert!(periods.iter().any(|figures| figures.gaps > 0), "the cap never had to override the uplink");
}
