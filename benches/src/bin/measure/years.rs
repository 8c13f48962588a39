//! A store that runs for years with nobody tending it.

use std::path::Path;
use std::process::Command;

use bergy::{Options, Store, col};
use bergy_benches::report::Goal;
use bergy_benches::rows::{READING_BYTES, readings, readings_table, ten_readings};
use bergy_benches::{Result, check, disk_use, quantile, timed};

use crate::Run;
use crate::process::{bytes_written, output, sibling};

const FEW_FILES: Goal = Goal::AtMost(199.0);

pub fn commits(run: &mut Run) -> Result<()> {
    let commits = run.scaled(100_000);
    let row_bytes = (commits * 10 * READING_BYTES) as f64;
    for (name, maintained) in [("on", true), ("off", false)] {
        let (dir, before) = (run.dir.join(name), bytes_written(&run.dir)?);
        let mut seconds = fill(&dir, commits, 10, maintained)?;
        let (written, (files, bytes)) = (bytes_written(&run.dir)? - before, disk_use(&dir)?);
        let label = |what| format!("{commits} commits, maintenance {name}: {what}");
        if maintained {
            run.report.goal(label("files"), files as f64, FEW_FILES);
        } else {
            run.report.figure(label("files"), files as f64);
        }
        run.report.figure(label("MB on disk"), bytes as f64 / 1e6);
        run.report.figure(label("bytes on disk per byte of rows"), bytes as f64 / row_bytes);
        run.report.figure(label("bytes written per byte of rows"), written / row_bytes);
        run.report.figure(label("median commit, ms"), quantile(&mut seconds, 0.5) * 1000.0);
        run.report.figure(label("99th percentile, ms"), quantile(&mut seconds, 0.99) * 1000.0);
    }

    fill(&run.dir.join("young"), 100, 10, true)?;
    // The rows of the old store in 100 versions, which tells the cost of versions from the cost of rows.
    fill(&run.dir.join("large"), 100, commits / 10, true)?;
    let [mut young, mut large, mut old] = [(); 3].map(|()| Costs::default());
    // In turns, so that a slow moment of the machine falls on both.
    for round in 0..20 {
        young.sample(&run.dir.join("young"), 100, round)?;
        large.sample(&run.dir.join("large"), commits / 10 * 10, round)?;
        old.sample(&run.dir.join("on"), commits, round)?;
    }
    let costs = [
        ("an open", young.open, large.open, old.open),
        ("a point read", young.read, large.read, old.read),
        ("a commit", young.commit, large.commit, old.commit),
    ];
    for (what, young, large, old) in costs {
        let [young, large, old] = [young, large, old].map(|mut seconds| quantile(&mut seconds, 0.5));
        run.report.figure(format!("{what} at 100 versions, ms"), young * 1000.0);
        run.report.goal(format!("{what} at {commits} versions, over that"), old / young, Goal::AtMost(1.5));
        run.report.goal("  over 100 versions with as many rows", old / large, Goal::AtMost(1.5));
    }
    Ok(())
}

/// Makes a store of this many commits of `each` rows, and returns the seconds of each commit.
fn fill(dir: &Path, commits: u64, each: u64, maintained: bool) -> Result<Vec<f64>> {
    let store = Options::new().auto_maintenance(maintained).open(dir)?;
    let table = readings_table(&store)?;
    let mut seconds = Vec::new();
    for commit in 0..commits {
        let rows = readings(commit * each..(commit + 1) * each)?;
        seconds.push(timed(|| table.append(rows))?.0);
    }
    check("rows committed", table.scan().filter("value >= 0").count()?, commits * each)?;
    store.close()?;
    Ok(seconds)
}

#[derive(Default)]
struct Costs {
    open: Vec<f64>,
    read: Vec<f64>,
    commit: Vec<f64>,
}

impl Costs {
    fn sample(&mut self, dir: &Path, commits: u64, round: u64) -> Result<()> {
        let (seconds, table) = timed(|| Store::open(dir)?.table("readings"))?;
        self.open.push(seconds);
        let mut chance = fastrand::Rng::with_seed(round);
        for _ in 0..20 {
            let scan = table.scan().filter(col("id").eq(chance.u64(..commits * 10) as i64));
            let (seconds, rows) =
                timed(|| scan.run()?.map(|batch| Ok(batch?.num_rows() as u64)).sum::<bergy::Result<u64>>())?;
            check("rows of a point read", rows, 1)?;
            self.read.push(seconds);
        }
        for step in 0..3 {
            let rows = ten_readings(commits + round * 3 + step)?;
            self.commit.push(timed(|| table.append(rows))?.0);
        }
        Ok(())
    }
}

pub fn imports(run: &mut Run) -> Result<()> {
    let (runs, program) = (run.scaled(2000), sibling("bergy")?);
    let (dir, csv) = (run.dir.join("store"), run.dir.join("rows.csv"));
    let mut seconds = Vec::new();
    for number in 0..runs {
        let rows = (number * 10..number * 10 + 10).map(|id| format!("{id},sensor-{},{id}.5\n", id % 50));
        std::fs::write(&csv, format!("id,sensor,value\n{}", rows.collect::<String>()))?;
        seconds.push(timed(|| output(Command::new(&program).arg("import").arg(&dir).arg("t").arg(&csv)))?.0);
    }
    let (files, bytes) = disk_use(&dir)?;
    check("rows imported", Store::open(&dir)?.table("t")?.scan().filter("value > 0").count()?, runs * 10)?;
    run.report.goal(format!("{runs} imports: files"), files as f64, FEW_FILES);
    run.report.figure("MB on disk", bytes as f64 / 1e6);
    run.report.figure("median run, ms", quantile(&mut seconds, 0.5) * 1000.0);
    run.report.figure("99th percentile, ms", quantile(&mut seconds, 0.99) * 1000.0);
    Ok(())
}

pub fn updates(run: &mut Run) -> Result<()> {
    const ROWS: u64 = 10_000;
    let (each, store) = (run.scaled(10_000), Store::open(&run.dir)?);
    store.set_config("retention.age", "0s")?;
    store.set_config("retention.commits", "10")?;
    let table = readings_table(&store)?;
    table.append(readings(0..ROWS)?)?;
    let (mut chance, mut peaks) = (fastrand::Rng::with_seed(1), Vec::new());
    for quarter in 1..=4 {
        let (mut peak, mut catalog) = (0, 0);
        for _ in 0..each {
            let commit = table.update([("value", "value + 1")], col("id").eq(chance.u64(..ROWS) as i64))?;
            check("rows updated", commit.rows_added, 1)?;
            peak = peak.max(disk_use(&run.dir)?.1);
            catalog = catalog.max(std::fs::metadata(run.dir.join("catalog.redb"))?.len());
        }
        run.report.figure(format!("up to {} updates: most MB on disk", quarter * each), peak as f64 / 1e6);
        run.report.figure("  and of the catalog", catalog as f64 / 1e6);
        peaks.push(peak as f64);
    }
    check("rows", table.count()?, ROWS)?;
    // The size rises and falls with maintenance. Steady growth would make this ratio 2.
    let ratio = peaks[2].max(peaks[3]) / peaks[0].max(peaks[1]);
    run.report.goal("the second half's peak over the first's", ratio, Goal::AtMost(1.25));
    Ok(())
}
