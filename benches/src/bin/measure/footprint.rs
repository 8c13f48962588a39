//! What an embedded store costs its host.

use std::time::Duration;

use bergy::{Input, Options, Store, Table};
use bergy_benches::report::Goal;
use bergy_benches::rows::{READING_BYTES, readings, readings_table, stream, ten_readings};
use bergy_benches::{Result, check};

use crate::Run;
use crate::process::{background_switches, bytes_passed, bytes_written};

pub fn idle(run: &mut Run) -> Result<()> {
    let table = readings_table(&Store::open(&run.dir)?)?;
    // Enough of each kind of work to start every thread that a store has.
    table.append(stream(run.scaled(1_000_000), readings))?;
    for commit in 0..run.scaled(2000) {
        table.append(ten_readings(commit)?)?;
    }
    table.delete("id = 5")?;
    table.scan().run()?.try_for_each(|batch| batch.map(drop))?;

    // Maintenance may still be finishing what the writes began.
    std::thread::sleep(Duration::from_secs(3));
    let (seconds, before) = (run.scaled(30), background_switches()?);
    std::thread::sleep(Duration::from_secs(seconds));
    let switches = background_switches()?.abs_diff(before) as f64;
    run.report.goal(
        format!("times that a thread of the store ran in {seconds} s"),
        switches,
        Goal::AtMost(0.0),
    );
    Ok(())
}

pub fn wear(run: &mut Run) -> Result<()> {
    let commits = run.scaled(2000);
    run.report.figure("bytes of rows in a commit", (10 * READING_BYTES) as f64);
    for (name, exclusive) in [("default", false), ("exclusive", true)] {
        let store = Options::new().exclusive(exclusive).open(run.dir.join(name))?;
        let table = readings_table(&store)?;
        let before = (bytes_passed()?, bytes_written(&run.dir)?);
        for commit in 0..commits {
            table.append(ten_readings(commit)?)?;
        }
        check("rows committed", table.count()?, commits * 10)?;
        store.close()?;
        let each = |bytes: f64| bytes / 1024.0 / commits as f64;
        run.report.figure(
            format!("{name}: KiB to the kernel per commit"),
            each((bytes_passed()? - before.0) as f64),
        );
        run.report
            .figure(format!("{name}: KiB to the disk per commit"), each(bytes_written(&run.dir)? - before.1));
    }
    Ok(())
}

/// The rival's own small commit counts too, so a ratio is a little over 1. A payload written twice makes it 2.
pub fn retry(run: &mut Run) -> Result<()> {
    let rows = run.scaled(2_000_000);
    for (name, write) in
        [("an append that lost a race", append as Write), ("an upsert that was run again", upsert)]
    {
        let [alone, raced] = [false, true].map(|raced| -> Result<f64> {
            let store =
                Options::new().auto_maintenance(false).open(run.dir.join(format!("{name} {raced}")))?;
            let table = readings_table(&store)?;
            table.append(readings(0..10)?)?;
            let before = bytes_passed()?;
            write(&store, &table, rows, raced)?;
            Ok((bytes_passed()? - before) as f64)
        });
        let alone = alone?;
        run.report.figure(format!("{name}: MB written with no rival"), alone / 1e6);
        run.report.goal("  with one, over that", raced? / alone, Goal::AtMost(1.1));
    }
    Ok(())
}

type Write = fn(&Store, &Table, u64, bool) -> Result<()>;

fn append(store: &Store, table: &Table, rows: u64, raced: bool) -> Result<()> {
    let tx = store.begin()?;
    tx.table(table.name())?.append(stream(rows, readings))?;
    if raced {
        table.append(readings(0..10)?)?;
    }
    check("rows appended", tx.commit()?.rows_added, rows)
}

fn upsert(_: &Store, table: &Table, rows: u64, raced: bool) -> Result<()> {
    let (head, tail) = (readings(0..rows - 1)?, readings(rows - 1..rows)?);
    // The rival changes one of the same keys while the input is being read.
    let rival = std::iter::once_with(|| {
        if raced {
            table.update([("value", "-1")], "id = 0")?;
        }
        Ok::<_, bergy::Error>(tail)
    });
    table.upsert_on(["id"], Input::stream(std::iter::once(Ok(head)).chain(rival)))?;
    check("rows with the upsert's values", table.scan().filter("value >= 0").count()?, rows)?;
    check("rows", table.count()?, rows)
}
