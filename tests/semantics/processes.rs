//! Real processes on a real directory, with default settings. A test starts copies of itself as workers.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bergy::{Isolation, Options, Store, TableDef, TransactionOptions, col};
use tempfile::tempdir;

use crate::rows::{pair_schema, pairs, pairs_in, sorted_pairs};
use crate::site::{manual, pair_table, vacuum_to_head};

const WORKER: &str = "BERGY_WORKER";
const STORE: &str = "BERGY_WORKER_STORE";
const READY: &str = "the worker is ready";

struct Worker(Child);

impl Worker {
    /// Runs the current test again in a new process, where [`as_worker`] takes over.
    fn start(number: i64, store: &Path) -> Worker {
        let mut command = bergy_tests::this_test_binary().unwrap();
        command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        command
            .env(WORKER, number.to_string())
            .env(STORE, store)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Worker(command.spawn().unwrap())
    }

    fn wait_until_ready(&mut self) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(READY)), "the worker ended early");
    }

    /// Closes the worker's input, which tells it to go on or to stop, and waits for its success.
    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success(), "a worker failed");
    }
}

/// In a worker, does the work and returns true.
fn as_worker(work: impl FnOnce(i64, Store)) -> bool {
    let Ok(number) = std::env::var(WORKER) else { return false };
    work(number.parse().unwrap(), Store::open(std::env::var_os(STORE).unwrap()).unwrap());
    true
}

fn wait_for_parent() {
    println!("{READY}");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

/// Repeats `work` on another thread for as long as `main` runs.
fn meanwhile(mut work: impl FnMut() + Send, main: impl FnOnce()) {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            work();
            while !done.load(Ordering::Relaxed) {
                work();
            }
        });
        let outcome = crate::seeds::attempt(main);
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn on_four_threads(process: i64, work: impl Fn(i64) + Sync) {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let work = &work;
            scope.spawn(move || work(process * 4 + thread));
        }
    });
}

/// Each transfer also writes its two halves to a ledger, so that a lost commit shows.
fn transfer(store: &Store, level: Isolation, from: i64, to: i64, amount: i64) {
    let options = TransactionOptions::new().isolation(level).retries(u32::MAX);
    let moves = [(from, -amount), (to, amount)];
    let transferred = store.transact_with(options, |tx| {
        let accounts = tx.table("accounts")?;
        for (id, change) in moves {
            let (_, balance) = pairs_in(accounts.lookup(id)?.run()?)[0];
            accounts.upsert(pairs([(id, balance + change)]))?;
        }
        tx.table("ledger")?.append(pairs(moves))
    });
    transferred.unwrap();
}

fn audit(store: &Store) -> usize {
    let snapshot = store.snapshot().unwrap();
    let accounts = sorted_pairs(snapshot.table("accounts").unwrap().scan());
    let ledger = sorted_pairs(snapshot.table("ledger").unwrap().scan());
    assert_eq!(accounts.iter().map(|(_, balance)| balance).sum::<i64>(), 2000);
    let balance = |id| 100 + ledger.iter().filter(|entry| entry.0 == id).map(|entry| entry.1).sum::<i64>();
    assert_eq!(accounts, (0..20).map(|id| (id, balance(id))).collect::<Vec<_>>());
    ledger.len() / 2
}

#[test]
fn money_moves_between_accounts_and_every_sum_is_right() {
    const TRANSFERS: usize = 6;
    if as_worker(|process, store| {
        on_four_threads(process, |thread| {
            let mut rng = fastrand::Rng::with_seed(thread as u64);
            let level = if thread % 2 == 0 { Isolation::Serializable } else { Isolation::Snapshot };
            for _ in 0..TRANSFERS {
                let from = rng.i64(0..20);
                transfer(&store, level, from, (from + rng.i64(1..20)) % 20, rng.i64(1..50));
            }
        });
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let accounts = store.create_table(TableDef::new("accounts", pair_schema()).primary_key(["id"])).unwrap();
    accounts.append(pairs((0..20).map(|id| (id, 100)))).unwrap();
    store.create_table(TableDef::new("ledger", pair_schema())).unwrap();
    let reader = Options::new().read_only(true).open(dir.path()).unwrap();
    let workers: Vec<Worker> = (0..4).map(|number| Worker::start(number, dir.path())).collect();
    let sum = || {
        audit(&reader);
        vacuum_to_head(&store);
        std::thread::sleep(Duration::from_millis(20));
    };
    meanwhile(sum, || workers.into_iter().for_each(Worker::finish));
    assert_eq!(audit(&reader), 16 * TRANSFERS);
    assert!(store.verify().unwrap().damage.is_empty());
}

#[test]
fn appenders_to_a_new_store_never_conflict() {
    if as_worker(|process, store| {
        on_four_threads(process, |thread| {
            store.create_table(TableDef::new("t", pair_schema()).exist_ok()).unwrap();
            for n in 0..10 {
                // An explicit transaction is never replayed, so it would show any conflict.
                let tx = store.begin().unwrap();
                tx.table("t").unwrap().append(pairs([(thread, n)])).unwrap();
                tx.commit().unwrap();
            }
        });
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let workers: Vec<Worker> = (0..4).map(|number| Worker::start(number, &dir.path().join("new"))).collect();
    workers.into_iter().for_each(Worker::finish);
    std::fs::rename(dir.path().join("new"), dir.path().join("moved")).unwrap();
    let table = Store::open(dir.path().join("moved")).unwrap().table("t").unwrap();
    let expected: Vec<_> = (0..16).flat_map(|thread| (0..10).map(move |n| (thread, n))).collect();
    assert_eq!(sorted_pairs(table.scan()), expected);
}

#[test]
fn a_long_update_finishes_while_others_keep_updating_its_rows() {
    if as_worker(|_, store| {
        let table = store.table("t").unwrap();
        let bump = || _ = table.update([("v", "v + 1")], "id = 0").unwrap();
        bump();
        meanwhile(bump, wait_for_parent);
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let table = pair_table(&store);
    table.append(pairs((0..1000).map(|id| (id, 0)))).unwrap();
    let mut workers: Vec<Worker> = (0..2).map(|number| Worker::start(number, dir.path())).collect();
    workers.iter_mut().for_each(Worker::wait_until_ready);
    // Each attempt dawdles until another commit has landed, so only one that holds the turn can win.
    let watcher = store.clone();
    let slow = table.with_monitor(move |_| {
        watcher.wait_for_commit(watcher.version().unwrap(), Some(Duration::from_millis(200))).is_ok()
    });
    assert_eq!(slow.update([("v", "v + 1000000")], "true").unwrap().rows_added, 1000);
    workers.into_iter().for_each(Worker::finish);
    let history = table.history().unwrap().map(Result::unwrap);
    let bumps = history.filter(|entry| entry.changes[0].rows_added == 1).count() as i64;
    assert_eq!(sorted_pairs(table.scan().filter(col("v").ne(1_000_000))), [(0, 1_000_000 + bumps)]);
}

#[test]
fn a_scan_outlives_a_vacuum_in_another_process() {
    const ROWS: i64 = 100_000;
    if as_worker(|_, store| {
        let scan = store.table("t").unwrap().scan().part(0, 1).run().unwrap();
        wait_for_parent();
        assert!(pairs_in(scan).into_iter().eq((0..ROWS).map(|id| (id, id))));
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let store = manual().open(dir.path()).unwrap();
    let table = pair_table(&store);
    for ids in [0..10, 10..ROWS] {
        table.append(pairs(ids.map(|id| (id, id)))).unwrap();
    }
    let mut reader = Worker::start(0, dir.path());
    reader.wait_until_ready();
    table.overwrite(pairs([(0, 1)])).unwrap();
    table.compact().unwrap();
    assert!(vacuum_to_head(&store).held_by_readers > 0);
    reader.finish();
    let report = vacuum_to_head(&store);
    assert!(report.bytes_freed > 0 && report.held_by_readers == 0, "{report:?}");
}

#[test]
fn staged_files_outlive_a_vacuum_in_another_process() {
    const ROWS: i64 = 200_000;
    if as_worker(|_, store| {
        let tx = store.begin().unwrap();
        tx.table("t").unwrap().append(pairs((0..ROWS).map(|id| (id, id)))).unwrap();
        wait_for_parent();
        tx.commit().unwrap();
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let store = manual().open(dir.path()).unwrap();
    let table = pair_table(&store);
    let mut writer = Worker::start(0, dir.path());
    writer.wait_until_ready();
    assert!(std::fs::read_dir(dir.path().join("data")).unwrap().next().is_some(), "nothing was staged");
    table.append(pairs([(ROWS, ROWS)])).unwrap();
    vacuum_to_head(&store);
    writer.finish();
    assert!(sorted_pairs(table.scan()).into_iter().eq((0..=ROWS).map(|id| (id, id))));
}

#[test]
fn wait_for_commit_wakes_for_another_process_but_not_for_maintenance() {
    if as_worker(|_, store| {
        let start = store.version().unwrap();
        println!("{READY}");
        let seen = store.wait_for_commit(start, None).unwrap().unwrap();
        let table = store.table("t").unwrap();
        assert_eq!(pairs_in(table.changes(start, Some(seen.into())).unwrap()), [(3, 3)]);
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let store = manual().open(dir.path()).unwrap();
    let table = pair_table(&store);
    table.append(pairs([(1, 1)])).unwrap();
    let start = table.append(pairs([(2, 2)])).unwrap().version;
    let mut waiter = Worker::start(0, dir.path());
    waiter.wait_until_ready();
    table.compact().unwrap();
    assert_eq!(store.wait_for_commit(start, Some(Duration::from_millis(100))).unwrap(), None);
    let commit = table.append(pairs([(3, 3)])).unwrap();
    assert_eq!(store.wait_for_commit(start, Some(Duration::ZERO)).unwrap(), Some(commit.version));
    waiter.finish();
}

#[test]
fn a_backup_beside_writers_is_one_version() {
    if as_worker(|process, store| {
        let mut n = 0;
        let work = || {
            n += 1;
            transfer(&store, Isolation::Serializable, n % 20, (n + process + 1) % 20, n);
            store.compact().unwrap();
            vacuum_to_head(&store);
        };
        meanwhile(work, wait_for_parent);
    }) {
        return;
    }
    let dir = tempdir().unwrap();
    let path = dir.path().join("store");
    let store = Store::open(&path).unwrap();
    let accounts = store.create_table(TableDef::new("accounts", pair_schema()).primary_key(["id"])).unwrap();
    accounts.append(pairs((0..20).map(|id| (id, 100)))).unwrap();
    store.create_table(TableDef::new("ledger", pair_schema())).unwrap();
    let workers: Vec<Worker> = (0..2).map(|number| Worker::start(number, &path)).collect();
    for round in 0..4 {
        store.wait_for_commit(store.version().unwrap(), Some(Duration::from_secs(60))).unwrap().unwrap();
        let target = dir.path().join(format!("backup {round}"));
        let version = store.backup(&target).unwrap();
        let copy = manual().must_exist(true).open(&target).unwrap();
        assert_eq!(copy.version().unwrap(), version);
        let transfers = audit(&copy);
        transfer(&copy, Isolation::Serializable, 0, 1, 1);
        assert_eq!(audit(&copy), transfers + 1);
        assert!(copy.verify().unwrap().damage.is_empty());
    }
    workers.into_iter().for_each(Worker::finish);
}
