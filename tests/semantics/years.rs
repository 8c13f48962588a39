//! A logger's years on a small card: a clock that starts at 1970 and jumps, power cuts, a second table that is rarely
//! written, and an uplink that goes offline for weeks.
//!
//! Time is compressed into four commits a day, which leaves the number of expiries as it is. `BERGY_YEARS` asks for so
//! many years at full size. Without it, two periods of 40 days run at a fiftieth of the size.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bergy::unstable::{Disk, Tuning};
use bergy::{Options, Store, col};

use crate::card::{Card, bulky, bulky_table};
use crate::readings::{DAY, HOUR};
use crate::rows::pairs;
use crate::site::pair_table;

const COMMITS_A_DAY: u32 = 4;
const ROW_BYTES: usize = 1000;

struct Scale {
    cap: u64,
    /// The figures of one period are compared with those of another.
    period_days: u32,
    periods: u32,
    expiry_days: u32,
}

/// The highest readings of one period.
#[derive(Debug, Default)]
struct Figures {
    bytes: u64,
    files: usize,
    catalog: u64,
    commit_times: Vec<Duration>,
}

struct Logger {
    card: Card,
    store: Store,
    /// The true time.
    now: SystemTime,
    next_id: i64,
    rows_per_commit: i64,
    /// How often the uplink was overridden.
    gaps: u32,
}

fn options() -> Options {
    Options::new().memory_limit(16 << 20)
}

impl Logger {
    fn log(&mut self, clock: SystemTime) -> Duration {
        self.card.disk.set_time(clock);
        let rows =
            bulky((self.next_id..self.next_id + self.rows_per_commit).map(|id| (id, Some(clock))), ROW_BYTES);
        let start = Instant::now();
        self.store.table("readings").unwrap().append(rows).unwrap();
        self.next_id += self.rows_per_commit;
        start.elapsed()
    }

    fn upload(&mut self) {
        let uplink = self.store.table("readings").unwrap().cursor("uplink").unwrap();
        if let Some(missed) = uplink.missed().unwrap() {
            uplink.advance(*missed.end()).unwrap();
            self.gaps += 1;
        }
        uplink.advance(self.store.version().unwrap()).unwrap();
    }

    /// It boots at 1970, and writes once before it learns the time.
    fn lose_power(mut self, seed: u64) -> Self {
        self.card.cut_power(self.store, seed);
        self.store = self.card.open(&options());
        self.log(UNIX_EPOCH + HOUR);
        self
    }
}

fn run(card: Card, scale: &Scale) -> (Vec<Figures>, u32) {
    let now = card.disk.now();
    card.disk.set_time(UNIX_EPOCH);
    let store = card.open(&options());
    store.set_config("max-size", &scale.cap.to_string()).unwrap();
    bulky_table(&store, "readings").set_expiry("ts", scale.expiry_days * DAY).unwrap();
    pair_table(&store);
    // The live rows take a quarter of the cap.
    let rows_per_commit = scale.cap / 4 / u64::from(scale.expiry_days * COMMITS_A_DAY) / ROW_BYTES as u64;
    let mut logger =
        Logger { card, store, now, next_id: 0, rows_per_commit: rows_per_commit as i64, gaps: 0 };
    logger.upload();
    logger.log(UNIX_EPOCH);

    let mut periods = Vec::new();
    for period in 0..scale.periods {
        let mut figures = Figures::default();
        for day in period * scale.period_days..(period + 1) * scale.period_days {
            if day % 13 == 12 {
                figures.bytes = figures.bytes.max(logger.card.peak());
                logger = logger.lose_power(day.into());
            }
            if day % 37 == 36 {
                logger.log(logger.now + 3650 * DAY);
            }
            let first_today = logger.next_id;
            for _ in 0..COMMITS_A_DAY {
                logger.now += DAY / COMMITS_A_DAY;
                figures.commit_times.push(logger.log(logger.now));
            }
            logger.store.table("t").unwrap().overwrite(pairs([(0, day.into())])).unwrap();
            // Of every four ages, it is offline for two.
            if day / scale.expiry_days % 4 < 2 {
                logger.upload();
            }

            let today = logger.store.table("readings").unwrap().scan().filter(col("id").ge(first_today));
            assert_eq!(today.count().unwrap() as i64, logger.next_id - first_today, "day {day}");
            figures.bytes = figures.bytes.max(logger.card.peak());
            figures.files = figures.files.max(logger.card.disk.files().len());
            figures.catalog = figures.catalog.max(logger.store.disk_usage().unwrap().catalog);
            assert!(figures.bytes <= scale.cap, "day {day}: {} bytes", figures.bytes);
        }
        figures.commit_times.sort();
        periods.push(figures);
    }
    assert!(logger.store.verify().unwrap().damage.is_empty());
    (periods, logger.gaps)
}

#[test]
fn a_logger_stays_level_under_its_cap() {
    let (card, scale) = match std::env::var("BERGY_YEARS").map(|years| years.parse().unwrap()) {
        Ok(periods) => (
            Card::new(Tuning::default()),
            Scale { cap: 200_000_000, period_days: 365, periods, expiry_days: 30 },
        ),
        Err(_) => (Card::small(), Scale { cap: 4_000_000, period_days: 40, periods: 2, expiry_days: 10 }),
    };
    let (periods, gaps) = run(card, &scale);
    let median = |figures: &Figures| figures.commit_times[figures.commit_times.len() / 2].as_secs_f64();
    let first = &periods[0];
    for (period, figures) in (1..).zip(&periods) {
        let Figures { bytes, files, catalog, .. } = figures;
        let slower = median(figures) / median(first);
        println!(
            "\ncount: period {period} of {} days: at most {bytes} bytes, {files} files and {catalog} bytes of catalog; \
             a commit takes {slower:.2} times as long as in the first",
            scale.period_days
        );
        // The catalog grows by doubling.
        assert!(*files <= first.files * 3 / 2 && *catalog <= first.catalog * 2, "period {period}");
    }
    assert!(gaps > 0, "the cap never had to override the uplink");
}
