//! Real processes, killed at random while they write, compact and vacuum.

use std::path::Path;
use std::time::Duration;

use bergy::Store;
use bergy::unstable::OsDisk;
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::child::Child;
use crate::puppet::{self, IDS_PER_WRITER, churned};
use crate::sample::{self, everything, ids, rows, table};
use crate::state;

const AT_ONCE: usize = 3;
const KILLS_PER_STORE: u64 = 8;

struct Writer {
    child: Child,
    acknowledged: i64,
}

impl Writer {
    fn start(store: &Path, number: usize, rng: &mut Rng) -> Writer {
        let mut child = puppet::start(store);
        if rng.bool() {
            assert_eq!(child.ask("automatic"), "ok");
        }
        child.tell(&format!("churn {number}"));
        Writer { child, acknowledged: 0 }
    }

    fn note(&mut self, answers: Vec<String>) -> Checked {
        ensure!(answers.iter().all(|answer| answer == "committed"), "a writer said {answers:?}");
        self.acknowledged += answers.len() as i64;
        Ok(())
    }

    fn await_a_new_commit(&mut self) -> Checked {
        let mut answers = self.child.heard();
        answers.push(self.child.hear());
        self.note(answers)
    }

    fn kill(&mut self) -> Checked {
        let answers = self.child.kill();
        self.note(answers)
    }
}

/// Both tables hold every acknowledged commit, and any other whole or not at all.
fn check(store: &Store, writers: &[Writer], living: &[usize]) -> Checked {
    let snapshot = store.snapshot()?;
    let found = ids(&snapshot.table("t")?)?;
    ensure!(found == ids(&snapshot.table("keyed")?)?, "a commit is in one table only");
    for (number, writer) in writers.iter().enumerate() {
        let own: Vec<_> =
            found.iter().copied().filter(|id| id.div_euclid(IDS_PER_WRITER) == number as i64).collect();
        let commits = own.last().map_or(0, |id| id % IDS_PER_WRITER / sample::MANY + 1);
        let whole: Vec<_> = (0..commits).flat_map(|nth| churned(number as i64, nth)).collect();
        ensure!(own == whole, "writer {number} has a commit that is partial, doubled or missing");
        let most = if living.contains(&number) { i64::MAX } else { writer.acknowledged + 1 };
        ensure!(
            (writer.acknowledged..=most).contains(&commits),
            "{commits} commits of {}",
            writer.acknowledged
        );
    }
    Ok(())
}

fn trial(rng: &mut Rng) -> Checked {
    let dir = tempfile::tempdir()?;
    let open = || sample::open(&OsDisk, dir.path(), &sample::options());
    open()?.transact(|tx| {
        tx.create_table(table("t")).and(tx.create_table(table("keyed").primary_key(["id"])))
    })?;
    let mut writers: Vec<_> = (0..AT_ONCE).map(|number| Writer::start(dir.path(), number, rng)).collect();
    let mut living: Vec<_> = (0..AT_ONCE).collect();
    while !living.is_empty() {
        // Nobody stays blocked by the last kill.
        living.iter().try_for_each(|&number| writers[number].await_a_new_commit())?;
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        writers[living.swap_remove(rng.usize(..living.len()))].kill()?;
        check(&open()?, &writers, &living)?;
        if (writers.len() as u64) < KILLS_PER_STORE {
            living.push(writers.len());
            writers.push(Writer::start(dir.path(), writers.len(), rng));
        }
    }
    let store = open()?;
    store.table("t")?.append(rows(-1..0, "parent"))?;
    store.table("keyed")?.append(rows(-1..0, "parent"))?;
    store.vacuum_with(everything())?;
    check(&store, &writers, &[])?;
    let needed = store.table("t")?.describe()?.files + store.table("keyed")?.describe()?.files;
    let files = dir.path().join("data").read_dir()?.count() as u64;
    ensure!(files == needed, "{files} data files are left, and {needed} are needed");
    state::verify(&store)
}

#[test]
fn killed_writers_lose_no_commit_and_block_nobody() {
    let stores = campaign::setting("BERGY_KILLS").unwrap_or(16).div_ceil(KILLS_PER_STORE);
    campaign::run(stores, |_, rng| trial(rng));
    campaign::report(stores * KILLS_PER_STORE, "kills of real processes");
}
