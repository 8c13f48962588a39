//! Random interleavings of transactions, schema changes, restores and maintenance, against a plain model.
//!
//! Both directions are checked: a serializable commit equals its statements run alone at the head, and each
//! conflict names an assumption that the named version really broke. `BERGY_HISTORIES` sets how many to run.

mod calls;
mod plan;
mod rules;
mod run;
mod unattended;
mod world;

use bergy::unstable::Tuning;
use parking_lot::Mutex;

use crate::seeds::{self, attempt};
use crate::site::small_files;
use plan::{KINDS, Step};
use run::{BY_ITSELF, Hits, Maintenance, run};

const STEPS: usize = 50;
/// Twice round the cells of the matrix.
const QUICK_HISTORIES: u64 = 144;

/// Leaves out runs of steps, and then single ones, for as long as the history still fails.
fn shrink(mut steps: Vec<Step>, fails: impl Fn(&[Step]) -> bool) -> Vec<Step> {
    for width in [16, 8, 4, 2, 1, 1, 1] {
        for start in (0..steps.len()).step_by(width).rev() {
            let shorter = [&steps[..start], &steps[steps.len().min(start + width)..]].concat();
            if fails(&shorter) {
                steps = shorter;
            }
        }
    }
    steps
}

fn check(seed: u64) -> Hits {
    let small_bytes = if seed % 7 == 6 { 0 } else { 1 << 20 };
    let tuning = Tuning { small_bytes, page_rows: 2, ..small_files() };
    let steps = plan::history(seed, STEPS);
    let run = |tuning, steps: &[Step]| run(tuning, Maintenance::Scripted, steps);
    attempt(|| run(tuning, &steps)).unwrap_or_else(|_| {
        let steps = shrink(steps, |steps| attempt(|| run(tuning, steps)).is_err());
        let listing: String =
            steps.iter().enumerate().map(|(at, step)| format!("\n{at:3} {step:?}")).collect();
        panic!(
            "seed {seed} shrinks to:{listing}\n{}",
            attempt(|| run(tuning, &steps)).err().unwrap_or_default()
        )
    })
}

fn can_conflict(serializable: bool, later: &str, earlier: &str) -> bool {
    match (later, earlier) {
        ("maintenance", _) => earlier != "append",
        ("append", _) | (_, "maintenance") => false,
        ("delete" | "update", "append") | ("delete", "delete") => serializable,
        _ => true,
    }
}

#[test]
fn commits_are_serial_and_conflicts_are_real() {
    let total = Mutex::new(Hits::new());
    let histories = seeds::for_each("BERGY_HISTORIES", QUICK_HISTORIES, |seed| {
        for (cell, hits) in check(seed) {
            let mut total = total.lock();
            let sum = total.entry(cell).or_default();
            *sum = [sum[0] + hits[0], sum[1] + hits[1]];
        }
    });
    let total = total.into_inner();
    println!("\ncommits/conflicts after {KINDS:?}");
    let (mut cells, mut missed) = (0, Vec::new());
    for (serializable, level) in [(false, "snapshot"), (true, "serializable")] {
        // Maintenance has no level.
        for later in &KINDS[..KINDS.len() - usize::from(serializable)] {
            let row = KINDS.map(|earlier| {
                let [commits, conflicts] =
                    total.get(&(serializable, later, earlier)).copied().unwrap_or_default();
                // A short run must reach each cell, and a long one each verdict that the cell can give.
                let verdict_missing = (commits == 0 && earlier != "maintenance")
                    || (conflicts == 0 && can_conflict(serializable, later, earlier));
                if (histories >= QUICK_HISTORIES && commits + conflicts == 0)
                    || (histories >= 2000 && verdict_missing)
                {
                    missed.push(format!("{later} after {earlier} at {level}"));
                }
                cells += u32::from(commits + conflicts > 0);
                format!("{:>16}", format!("{commits}/{conflicts}"))
            });
            println!("{level:12} {later:11}{}", row.concat());
        }
    }
    assert!(missed.is_empty(), "never hit: {missed:?}");
    println!(
        "count: {histories} model histories of {STEPS} steps or more, which hit {cells} cells of the matrix"
    );
}

/// Segments are tiny, so that flushes and folds are always due. The races are real, so a failure is not shrunk.
#[test]
fn automatic_maintenance_changes_no_answer_and_no_verdict() {
    let commits = Mutex::new(0);
    let histories = seeds::for_each("BERGY_MAINTAINED_HISTORIES", 10, |seed| {
        let small_bytes = if seed % 3 == 2 { 0 } else { 1 << 20 };
        let tuning = Tuning { small_bytes, page_rows: 2, segment_bytes: 256, ..small_files() };
        let hits = run(tuning, Maintenance::Automatic, &plan::history(seed, 2 * STEPS));
        *commits.lock() += hits.get(&BY_ITSELF).map_or(0, |hits| hits[0]);
    });
    let commits = commits.into_inner();
    assert!(histories < 10 || commits > 0, "maintenance never ran");
    println!("\ncount: {histories} model histories beside {commits} commits of automatic maintenance");
}
