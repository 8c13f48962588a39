//! Rows a second through an appender.

use bergy::{Store, TableDef};
use bergy_benches::report::Goal;
use bergy_benches::{Result, check, timed};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::Run;

const SENSORS: u64 = 50;

#[derive(Serialize, Deserialize)]
struct Reading {
    ts: DateTime<Utc>,
    sensor: String,
    value: f64,
}

/// Each struct is made and pushed by itself, and the time runs until the last is durable.
pub fn appender(run: &mut Run) -> Result<()> {
    let rows = run.scaled(10_000_000);
    let sensors: Vec<_> = (0..SENSORS).map(|number| format!("sensor-{number:02}")).collect();
    let start = DateTime::<Utc>::from(std::time::SystemTime::now());
    for threads in [1, 4] {
        let store = Store::open(run.dir.join(format!("threads-{threads}")))?;
        let table = store.create_table(TableDef::of::<Reading>("readings")?)?;
        let out = table.appender()?;
        let push_share = |thread: u64| {
            (thread..rows).step_by(threads).try_for_each(|row| {
                out.push(&Reading {
                    ts: start + TimeDelta::milliseconds(row as i64),
                    sensor: sensors[(row % SENSORS) as usize].clone(),
                    value: (row % 1000) as f64 / 8.0,
                })
            })
        };
        let (seconds, ()) = timed(|| {
            std::thread::scope(|scope| {
                let workers: Vec<_> =
                    (0..threads as u64).map(|thread| scope.spawn(move || push_share(thread))).collect();
                workers.into_iter().try_for_each(|worker| -> Result<()> {
                    Ok(worker.join().map_err(|_| "a thread panicked")??)
                })
            })?;
            Result::Ok(out.close()?)
        })?;
        check("rows written", table.count()?, rows)?;
        let what = format!("million rows a second, from {threads} threads");
        run.report.goal(what, rows as f64 / seconds / 1e6, Goal::AtLeast(1.0));
    }
    Ok(())
}
