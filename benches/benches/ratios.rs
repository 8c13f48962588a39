//! Timed work, each against a baseline from the same run. It ends with the ratios and their goals.
//!
//! `cargo bench -p bergy-benches` runs all; add `-- load`, `commit`, `threads`, `delete`, `upsert`, `composite`, `lookup` or `indexed`
//! for one. Under `cargo test` each runs once, on few rows.

use std::cell::{Cell, LazyCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{Int64Array, RecordBatch};
use bergy::{Options, Store, TableDef, col};
use bergy_benches::report::{Goal, Report};
use bergy_benches::rows::{keyed, orders, readings_table, stream, ten_readings, users, users_table};
use bergy_benches::{Result, check, disk_use, quantile, scratch, timed};
use criterion::{BenchmarkId, Criterion, SamplingMode};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// Criterion, keeping each benchmark's times for the ratios.
struct Bench {
    criterion: Criterion,
    scale: f64,
    /// The times of each round.
    times: HashMap<String, Vec<Vec<f64>>>,
    rounds: usize,
    report: Report,
}

impl Bench {
    /// Benchmarks `step`, which returns the seconds that count. Nothing runs unless the filter
    /// selects the name, so set-up belongs in a `LazyCell`.
    fn time(&mut self, group: &str, name: &str, mut step: impl FnMut() -> Result<f64>) {
        let (mut samples, rounds) = (Vec::new(), self.times.entry(format!("{group}/{name}")).or_default());
        let id = BenchmarkId::new(name, rounds.len() + 1);
        let mut benches = self.criterion.benchmark_group(group);
        benches.sampling_mode(SamplingMode::Flat).bench_function(id, |bencher| {
            // Criterion plans by the wall clock, so the set-up must be over before it starts counting.
            if samples.is_empty() {
                samples.push(or_exit(step()));
            }
            bencher.iter_custom(|steps| {
                let before = samples.len();
                samples.extend((0..steps).map(|_| or_exit(step())));
                Duration::from_secs_f64(samples[before..].iter().sum())
            });
        });
        benches.finish();
        rounds.push(samples);
    }

    /// Runs a benchmark and its baseline in turns, so that a slow spell of the machine falls on both.
    fn in_turns(&mut self, mut both: impl FnMut(&mut Self)) {
        (0..self.rounds).for_each(|_| both(self));
    }

    fn median(&mut self, name: &str) -> Option<f64> {
        let mut samples = Some(self.times.get(name)?.concat()).filter(|samples| !samples.is_empty())?;
        let median = quantile(&mut samples, 0.5);
        self.report.figure(format!("{name}, ms"), median * 1000.0);
        Some(median)
    }

    fn ratio(&mut self, over: &str, under: &str, goal: Goal) {
        if let (Some(top), Some(bottom)) = (self.median(over), self.median(under)) {
            self.report.goal(format!("  {over} over {under}"), top / bottom, goal);
        }
    }
}

fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        std::process::exit(1)
    })
}

fn lazy<T>(make: impl FnOnce() -> Result<T>) -> LazyCell<T, impl FnOnce() -> T> {
    LazyCell::new(|| or_exit(make()))
}

/// A bulk append against the parquet crate's own writer, both on two threads.
fn load(bench: &mut Bench) {
    let scale = bench.scale;
    let batches = lazy(|| orders(scale));
    let (our_bytes, their_bytes) = (Cell::new(0), Cell::new(0));
    bench.in_turns(|bench| {
        bench.time("load", "bergy", || {
            let dir = scratch()?;
            let store = Options::new().threads(2).open(dir.path())?;
            let table = store.create_table(TableDef::new("orders", batches[0].schema()))?;
            let (seconds, _) = timed(|| table.append(batches.to_vec()))?;
            let keys = table.scan().run()?.map(|batch| Ok(sum_of_keys(&batch?))).sum::<Result<u64>>()?;
            check("the sum of the keys loaded", keys, batches.iter().map(sum_of_keys).sum())?;
            store.close()?;
            our_bytes.set(disk_use(dir.path())?.1);
            Ok(seconds)
        });
        bench.time("load", "parquet", || {
            let dir = scratch()?;
            let (first, second) = batches.split_at(batches.len() / 2);
            let (seconds, ()) = timed(|| {
                std::thread::scope(|scope| {
                    let other = scope.spawn(|| write_parquet(&dir.path().join("first"), first));
                    write_parquet(&dir.path().join("second"), second)?;
                    other.join().map_err(|_| "a writer panicked")?
                })
            })?;
            their_bytes.set(disk_use(dir.path())?.1);
            Ok(seconds)
        });
    });
    bench.ratio("load/parquet", "load/bergy", Goal::AtLeast(1.5));
    if our_bytes.get() > 0 && their_bytes.get() > 0 {
        let ratio = our_bytes.get() as f64 / their_bytes.get() as f64;
        bench.report.goal("  bytes of the store over those of the Parquet files", ratio, Goal::AtMost(1.0));
    }
}

fn sum_of_keys(orders: &RecordBatch) -> u64 {
    orders.column(0).as_primitive::<Int64Type>().values().iter().map(|key| *key as u64).sum()
}

fn write_parquet(path: &Path, batches: &[RecordBatch]) -> Result<()> {
    let Some(first) = batches.first() else { return Ok(()) };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(File::create(path)?, first.schema(), Some(properties))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?.sync_data()?)
}

/// Times ten-row appends to a new store: the unit that small writes are measured in.
fn small_append(bench: &mut Bench, group: &str) {
    let fixture = lazy(|| {
        let dir = scratch()?;
        Ok((readings_table(&Store::open(dir.path())?)?, dir))
    });
    let mut commits = 0;
    bench.time(group, "small-append", || {
        let (table, batch) = (&fixture.0, ten_readings(commits)?);
        commits += 1;
        let (seconds, commit) = timed(|| table.append(batch))?;
        check("rows appended", commit.rows_added, 10)?;
        Ok(seconds)
    });
}

/// A small commit against its floor: one synced write to a file that has its size.
fn commit(bench: &mut Bench) {
    const LOG_BYTES: u64 = 4 << 20;

    let fixture = lazy(|| {
        let dir = scratch()?;
        let mut log = File::create(dir.path().join("log"))?;
        // Page by page, since the kernel caches one large write in large units, which are slower to sync.
        (0..LOG_BYTES / 4096).try_for_each(|_| log.write_all(&[0; 4096]))?;
        log.sync_all()?;
        Ok((log, dir))
    });
    let mut commits = 0;
    bench.in_turns(|bench| {
        small_append(bench, "commit");
        bench.time("commit", "bare", || {
            let (log, _) = &*fixture;
            let mut log = log;
            commits += 1;
            let (seconds, ()) = timed(|| -> Result<()> {
                log.seek(SeekFrom::Start(commits * 512 % LOG_BYTES))?;
                log.write_all(&[1; 512])?;
                Ok(log.sync_data()?)
            })?;
            Ok(seconds)
        });
    });
    bench.ratio("commit/small-append", "commit/bare", Goal::AtMost(2.0));
}

/// The same number of small commits, from one thread and shared among sixteen.
fn threads(bench: &mut Bench) {
    let commits = 16 * (20.0 * bench.scale).ceil() as u64;
    bench.in_turns(|bench| {
        for (name, threads) in [("one", 1), ("sixteen", 16)] {
            bench.time("threads", name, || {
                let dir = scratch()?;
                let table = readings_table(&Store::open(dir.path())?)?;
                let batches: Vec<_> =
                    (0..commits).map(ten_readings).collect::<std::result::Result<_, _>>()?;
                let (seconds, ()) = timed(|| {
                    std::thread::scope(|scope| -> Result<()> {
                        let write = |share: &[RecordBatch]| {
                            share.iter().try_for_each(|rows| table.append(rows).map(drop))
                        };
                        let shares = batches.chunks(batches.len() / threads);
                        let writers: Vec<_> = shares.map(|share| scope.spawn(move || write(share))).collect();
                        writers
                            .into_iter()
                            .try_for_each(|writer| Ok(writer.join().map_err(|_| "a writer panicked")??))
                    })
                })?;
                check("rows committed", table.count()?, commits * 10)?;
                Ok(seconds)
            });
        }
    });
    bench.ratio("threads/one", "threads/sixteen", Goal::AtLeast(5.0));
}

/// Deleting one row of TPC-H `orders`.
fn delete(bench: &mut Bench) {
    let scale = bench.scale;
    let mut fixture = lazy(|| {
        let (dir, batches) = (scratch()?, orders(scale)?);
        let columns = batches.iter().map(|batch| batch.column(0).as_primitive::<Int64Type>());
        let mut keys: Vec<i64> = columns.flat_map(|keys| keys.values().iter().copied()).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        let table = Store::open(dir.path())?.create_table(TableDef::new("orders", batches[0].schema()))?;
        table.append(batches)?;
        Ok((table, keys, dir))
    });
    bench.time("delete", "one-row", || {
        let (table, keys, _) = &mut *fixture;
        let key = keys.pop().ok_or("no row is left to delete")?;
        let (seconds, commit) = timed(|| table.delete(col("o_orderkey").eq(key)))?;
        check("rows deleted", commit.rows_deleted, 1)?;
        Ok(seconds)
    });
    drop(fixture);
    small_append(bench, "delete");
    bench.ratio("delete/one-row", "delete/small-append", Goal::AtMost(3.0));
}

/// Replacing one row of ten million that have a random text primary key.
fn upsert(bench: &mut Bench) {
    let rows = (10_000_000.0 * bench.scale) as u64;
    let fixture = lazy(|| {
        let dir = scratch()?;
        let definition = TableDef::new("keyed", keyed(0..0, 0)?.schema()).primary_key(["key"]);
        let table = Store::open(dir.path())?.create_table(definition)?;
        table.append(stream(rows, |numbers| keyed(numbers, 0)))?;
        Ok((table, dir))
    });
    let (mut chance, mut value) = (fastrand::Rng::with_seed(1), 0);
    bench.time("upsert", "one-row", || {
        let number = chance.u64(..rows);
        value += 1;
        let (table, row) = (&fixture.0, keyed(number..number + 1, value)?);
        let (seconds, commit) = timed(|| table.upsert(row))?;
        check("rows replaced", commit.rows_deleted, 1)?;
        Ok(seconds)
    });
    drop(fixture);
    small_append(bench, "upsert");
    bench.ratio("upsert/one-row", "upsert/small-append", Goal::AtMost(3.0));
}

/// Deleting 300 keys of two columns, named in a filter, against upserting as many.
fn composite(bench: &mut Bench) {
    const KEYS: usize = 300;
    let rows = (1_500_000.0 * bench.scale) as u64;
    let pairs = |numbers: &[u64]| {
        let column = |part: fn(&u64) -> u64| {
            Arc::new(Int64Array::from_iter_values(numbers.iter().map(|number| part(number) as i64))) as _
        };
        RecordBatch::try_from_iter([("a", column(|n| n % 1000)), ("b", column(|n| n / 1000))])
    };
    let fixture = lazy(|| {
        let dir = scratch()?;
        let definition = TableDef::new("pairs", pairs(&[])?.schema()).primary_key(["a", "b"]);
        let table = Store::open(dir.path())?.create_table(definition)?;
        table.append(stream(rows, |numbers| pairs(&numbers.collect::<Vec<_>>())))?;
        Ok((table, dir))
    });
    let mut chance = fastrand::Rng::with_seed(1);
    bench.in_turns(|bench| {
        for verb in ["delete", "upsert"] {
            bench.time("composite", verb, || {
                let table = &fixture.0;
                let numbers = chance.choose_multiple(0..rows, KEYS);
                let tuples: Vec<_> =
                    numbers.iter().map(|n| format!("({}, {})", n % 1000, n / 1000)).collect();
                let filter = format!("(a, b) IN ({})", tuples.join(", "));
                let batch = pairs(&numbers)?;
                let (seconds, commit) =
                    timed(|| if verb == "delete" { table.delete(filter) } else { table.upsert(&batch) })?;
                check("rows removed", commit.rows_deleted, KEYS as u64)?;
                table.upsert(batch)?;
                Ok(seconds)
            });
        }
    });
    bench.ratio("composite/delete", "composite/upsert", Goal::AtMost(1.5));
}

/// A lookup by a unique index, and the newest 20 rows, against a `get`. Each reads every column.
fn lookups(bench: &mut Bench) {
    let rows = (1_500_000.0 * bench.scale) as u64;
    let fixture = lazy(|| {
        let dir = scratch()?;
        let table = users_table(&Store::open(dir.path())?, rows, true)?;
        Ok((table, dir))
    });
    let mut chance = fastrand::Rng::with_seed(1);
    bench.in_turns(|bench| {
        for (name, expected) in [("get", 1), ("unique", 1), ("newest-20", 20)] {
            bench.time("lookup", name, || {
                let table = &fixture.0;
                let id = chance.u64(..rows);
                let row = users(id..id + 1)?;
                let email = row["email"].as_string::<i32>().value(0);
                let (seconds, batches) = timed(|| {
                    let scan = match name {
                        "get" => table.lookup(id as i64)?,
                        "unique" => table.scan().filter(col("email").eq(email)),
                        _ => table.scan().order_by(["joined DESC"]).limit(20),
                    };
                    scan.run()?.collect::<bergy::Result<Vec<_>>>()
                })?;
                let ids = if expected == 1 { id..id + 1 } else { rows - expected..rows };
                check("the sum of the ids read", batches.iter().map(sum_of_keys).sum(), ids.sum())?;
                Ok(seconds)
            });
        }
    });
    bench.ratio("lookup/unique", "lookup/get", Goal::AtMost(1.5));
    bench.ratio("lookup/newest-20", "lookup/get", Goal::AtMost(5.0));
}

/// Ten rows appended to a table with a primary key, with a unique and a secondary index against with neither.
fn indexed_appends(bench: &mut Bench) {
    let rows = (1_500_000.0 * bench.scale) as u64;
    let fixtures = [("none", false), ("two", true)].map(|(name, is_indexed)| {
        let fixture = lazy(move || {
            let dir = scratch()?;
            Ok((users_table(&Store::open(dir.path())?, rows, is_indexed)?, dir))
        });
        (name, fixture, Cell::new(rows))
    });
    bench.in_turns(|bench| {
        for (name, fixture, next_id) in &fixtures {
            bench.time("indexed", name, || {
                let first = next_id.replace(next_id.get() + 10);
                let table = &fixture.0;
                let batch = users(first..first + 10)?;
                let (seconds, commit) = timed(|| table.append(batch))?;
                check("rows added", commit.rows_added, 10)?;
                Ok(seconds)
            });
        }
    });
    bench.ratio("indexed/two", "indexed/none", Goal::AtMost(1.5));
}

fn main() {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(3))
        .nresamples(2000)
        .configure_from_args();
    let (scale, rounds) =
        if std::env::args().any(|argument| argument == "--bench") { (1.0, 5) } else { (0.002, 1) };
    let mut bench = Bench { criterion, scale, times: HashMap::new(), rounds, report: Report::default() };
    for run in [load, commit, threads, delete, upsert, composite, lookups, indexed_appends] {
        run(&mut bench);
    }
    println!("\n{}", bench.report);
}
