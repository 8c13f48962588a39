//! Many pieces, much data, and little memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use bergy::{Options, Scan, TableDef, col};
use bergy_benches::report::Goal;
use bergy_benches::rows::{readings, readings_table, stream};
use bergy_benches::{Result, check, quantile, timed};
use tpchgen::csv::LineItemCsv;
use tpchgen::generators::LineItemGenerator;

use crate::Run;
use crate::process::{output, peak_memory};

const MEMORY_LIMIT: usize = 32 << 20;

pub fn planning(run: &mut Run) -> Result<()> {
    let pieces = run.scaled(100_000);
    let options = Options::new().auto_maintenance(false);
    let store = options.clone().open(&run.dir)?;
    let table = store.create_table(TableDef::new("t", readings(0..0)?.schema()).partition_by("id"))?;
    // The tiny partitions of a larger commit would share one piece.
    for start in (0..pieces).step_by(10) {
        table.append(readings(start..pieces.min(start + 10))?)?;
    }
    store.close()?;

    let middle = col("id").eq((pieces / 2) as i64);
    let mut samples = [const { Vec::new() }; 6];
    for _ in 0..7 {
        for (place, expected) in [(0, pieces), (3, 1)] {
            let scan = options.clone().open(&run.dir)?.table("t")?.scan();
            // A filter that every piece passes, so that no stored total can answer.
            let scan = scan.filter(if expected == 1 { middle.clone() } else { col("id").ge(0) });
            for samples in &mut samples[place..place + 3] {
                let (seconds, estimate) = timed(|| scan.estimate())?;
                check("pieces planned", estimate.pieces, expected)?;
                samples.push(seconds);
            }
        }
    }
    let [all_first, _, all_later, one_first, one_second, one_later] =
        samples.map(|mut samples| quantile(&mut samples, 0.5));
    for (when, all, one) in
        [("after an open", all_first, one_first), ("the third time", all_later, one_later)]
    {
        run.report.figure(format!("planning all {pieces} pieces {when}, ms"), all * 1000.0);
        run.report.goal("planning one partition, over that", one / all, Goal::AtMost(0.1));
    }
    run.report.figure("planning one partition the second time, which loads all, ms", one_second * 1000.0);
    Ok(())
}

pub fn tenfold(run: &mut Run) -> Result<()> {
    let rows = run.scaled(5_000_000);
    let [small, large] = [rows, rows * 10].map(|rows| {
        let mut child = Command::new(std::env::current_exe()?);
        phases(child.arg("tenfold-child").arg(run.dir.join(rows.to_string())).arg(rows.to_string()))
    });
    for (small, large) in small?.into_iter().zip(large?) {
        let name = small.name;
        run.report.figure(format!("{name} of {rows} rows, ms"), small.seconds * 1000.0);
        run.report.goal(
            "  of ten times as many, over that",
            large.seconds / small.seconds,
            Goal::AtMost(12.0),
        );
        run.report.figure("  peak anonymous MiB", small.mebibytes);
        // "The same memory", with the fifth to spare that the time has.
        run.report.goal(
            "  for ten times as many, over that",
            large.mebibytes / small.mebibytes,
            Goal::AtMost(1.2),
        );
    }
    Ok(())
}

pub fn tenfold_child(dir: &Path, rows: u64) -> Result<()> {
    let table = readings_table(&Options::new().auto_maintenance(false).open(dir)?)?;
    phase("load", || check("rows loaded", table.append(stream(rows, readings))?.rows_added, rows))?;
    phase("scan", || check("rows scanned", read(&table.scan())?, rows))?;
    // Every file loses rows, so that the compaction has all of them to write again.
    let deleted = table.delete("sensor = 'sensor-00'")?.rows_deleted;
    phase("compaction", || Ok(table.compact().map(drop)?))?;
    check("deleted rows left", table.describe()?.deleted_rows, 0)?;
    check("rows left", read(&table.scan())?, rows - deleted)
}

pub fn memory(run: &mut Run) -> Result<()> {
    let csv = run.dir.join("lineitem.csv");
    let (mut file, mut rows) = (BufWriter::new(File::create(&csv)?), 0_u64);
    writeln!(file, "{}", LineItemCsv::header())?;
    for item in LineItemGenerator::new(run.scale, 1, 1).iter() {
        writeln!(file, "{}", LineItemCsv::new(item))?;
        rows += 1;
    }
    file.flush()?;
    // The generator keeps 300 MiB of text, so the work needs a process of its own.
    let mut child = Command::new(std::env::current_exe()?);
    for phase in phases(child.arg("memory-child").arg(run.dir.join("store")).arg(csv).arg(rows.to_string()))?
    {
        run.report.goal(
            format!("{} of {rows} rows: peak anonymous MiB", phase.name),
            phase.mebibytes,
            Goal::AtMost(96.0),
        );
        run.report.figure("  seconds", phase.seconds);
    }
    Ok(())
}

pub fn memory_child(dir: &Path, csv: PathBuf, rows: u64) -> Result<()> {
    let store = Options::new().memory_limit(MEMORY_LIMIT).open(dir)?;
    phase("import", || {
        let mut options = bergy_import::Options::default();
        options.memory_limit = Some(MEMORY_LIMIT);
        let sources = [bergy_import::Source::Path(csv)];
        let imported = bergy_import::import(&store, "lineitem", &sources, &options)?;
        check("rows imported", imported.commit.rows_added, rows)
    })?;
    let table = store.table("lineitem")?;
    phase("update", || {
        let (filter, change) = ("l_linenumber <= 2", [("l_quantity", "l_quantity + 100")]);
        let updated = table.update(change, filter)?.rows_added;
        check("rows updated", table.scan().filter("l_quantity > 100").count()?, updated)?;
        check("rows that match", table.scan().filter(filter).count()?, updated)
    })?;
    phase("compaction", || Ok(table.compact().map(drop)?))?;
    check("deleted rows left", table.describe()?.deleted_rows, 0)?;
    phase("scan", || check("rows scanned", read(&table.scan())?, rows))
}

fn read(scan: &Scan) -> Result<u64> {
    scan.run()?.map(|batch| Ok(batch?.num_rows() as u64)).sum()
}

struct Phase {
    name: String,
    seconds: f64,
    mebibytes: f64,
}

/// In a child: does the work, and prints the line that [`phases`] reads.
fn phase(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (mebibytes, (seconds, ())) = peak_memory(|| timed(work))?;
    println!("{name} {seconds} {mebibytes}");
    Ok(())
}

fn phases(child: &mut Command) -> Result<Vec<Phase>> {
    let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, seconds, peak] => {
            Ok(Phase { name: name.into(), seconds: seconds.parse()?, mebibytes: peak.parse()? })
        }
        _ => Err(format!("the child printed {line:?}").into()),
    };
    output(child)?.lines().map(parse).collect()
}
