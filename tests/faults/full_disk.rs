//! A disk that fills up.

use std::path::Path;
use std::sync::Arc;

use bergy::unstable::{self, Disk, Mode, Tuning};
use bergy::{ErrorKind, Result, Store};
use bergy_tests::{Loss, SimDisk};
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::sample::{self, STORE, everything, ids, rows, table};
use crate::state;

const BULK_FILES: i64 = 8;
const BULK_ROWS: i64 = 100;

fn open(disk: &SimDisk, exclusive: bool) -> Result<Store> {
    let tuning = Tuning { reserve_bytes: Tuning::default().reserve_bytes, ..sample::tuning() };
    unstable::open(&sample::options().exclusive(exclusive), Path::new(STORE), Arc::new(disk.clone()), tuning)
}

/// A closed store whose table `bulk` takes much more room than the reserve.
fn stocked() -> SimDisk {
    let (disk, mut rng) = (SimDisk::new(0), Rng::with_seed(0));
    let store = open(&disk, false).unwrap();
    store.create_table(table("kept")).unwrap();
    let bulk = store.create_table(table("bulk")).unwrap();
    let note_bytes = 4 * Tuning::default().reserve_bytes / BULK_FILES as usize;
    for file in 0..BULK_FILES {
        let noise: String = (0..note_bytes).map(|_| rng.alphanumeric()).collect();
        let first = file * BULK_ROWS;
        bulk.append(vec![rows(first..first + 1, &noise), rows(first + 1..first + BULK_ROWS, "bulk")])
            .unwrap();
    }
    store.close().unwrap();
    // The store is old enough for the system to have written back the reserve, which needs no sync of its own.
    disk.open(&Path::new(STORE).join("reserve"), Mode::Write).unwrap().sync_data().unwrap();
    disk.sync_dir(Path::new(STORE)).unwrap();
    disk
}

/// Appends until the disk is full, and returns how many rows got in.
fn fill(store: &Store, mut next: i64, rng: &mut Rng) -> Checked<i64> {
    for _ in 0..1000 {
        let count = if rng.bool() { 10 } else { sample::MANY };
        match store.table("kept")?.append(rows(next..next + count, "kept")) {
            Ok(_) => next += count,
            Err(error) if error.kind() == ErrorKind::DiskFull => return Ok(next),
            Err(error) => return Err(format!("a full disk gave {:?}: {error}", error.kind()).into()),
        }
    }
    Err("the disk never filled".into())
}

fn check_kept(store: &Store, count: i64) -> Checked {
    ensure!(
        ids(&store.table("kept")?)? == Vec::from_iter(0..count),
        "the rows are not the {count} committed"
    );
    state::verify(store)
}

fn trial(stocked: &SimDisk, number: u64, rng: &mut Rng) -> Checked {
    let (mut disk, exclusive) = (stocked.fork(), rng.bool());
    disk.set_capacity(Some(disk.used() + rng.u64(..30) * 4096));
    let mut store = open(&disk, exclusive)?;
    let kept = fill(&store, 0, rng)?;
    // Another program takes whatever the failed write gave back.
    let other = disk.open(Path::new("/other"), Mode::Create)?;
    ensure!(other.write(0, &vec![1; 1 << 20]).is_err(), "the disk is not full");
    check_kept(&store, kept)?;
    match rng.u8(..3) {
        0 => {}
        1 => {
            store.close()?;
            store = open(&disk, exclusive)?;
        }
        _ => {
            other.sync_data()?;
            disk.sync_dir(Path::new("/"))?;
            disk = disk.power_cut(Loss::Some, rng.u64(..));
            disk.set_capacity(Some(disk.used()));
            store = open(&disk, exclusive)?;
        }
    }
    check_kept(&store, kept)?;

    let full = disk.used();
    match number % 3 {
        0 => store.drop_table("bulk"),
        1 => store.table("bulk")?.delete(bergy::lit(true)),
        _ => store.table("bulk")?.delete("id > 50"),
    }
    .map_err(|error| format!("the removal: {error}"))?;
    let freed = store.vacuum_with(everything()).map_err(|error| format!("the vacuum: {error}"))?.bytes_freed;
    let reserve = Tuning::default().reserve_bytes as u64;
    ensure!(freed > 2 * reserve && disk.used() + reserve < full, "only {freed} bytes came back");
    let reserve_now = disk.map(&Path::new(STORE).join("reserve"))?.len() as u64;
    ensure!(reserve_now == reserve, "the reserve was not taken again for next time");
    store.table("kept")?.append(rows(kept..kept + sample::MANY, "kept"))?;
    check_kept(&open(&disk.power_cut(Loss::Some, rng.u64(..)), exclusive)?, kept + sample::MANY)
}

#[test]
fn on_a_full_disk_writes_fail_cleanly_reads_go_on_and_space_can_be_freed() {
    let (stocked, count) = (stocked(), campaign::setting("BERGY_FULL_DISKS").unwrap_or(18));
    campaign::run(count, |number, rng| trial(&stocked, number, rng));
    campaign::report(count, "full disks");
}

#[test]
fn a_vacuum_alone_gets_space_back_on_a_full_disk() {
    let disk = stocked();
    open(&disk, false).unwrap().drop_table("bulk").unwrap();
    let full = disk.used();
    disk.set_capacity(Some(full));
    open(&disk, false).unwrap().vacuum_with(everything()).unwrap();
    assert!(disk.used() < full / 2);
}

/// Deletes, settings and a second process that keeps retrying all want the room that a drop and a vacuum need.
#[test]
fn nothing_uses_up_the_way_out_of_a_full_disk() {
    let disk = stocked();
    disk.set_capacity(Some(disk.used() + 200_000));
    let (store, logger) = (open(&disk, false).unwrap(), open(&disk, false).unwrap());
    let mut rng = Rng::with_seed(0);
    let mut kept = fill(&logger, 0, &mut rng).unwrap();
    let message: String = (0..30_000).map(|_| rng.alphanumeric()).collect();
    let bulk = store.with_message(message).table("bulk").unwrap();
    let mut deletes = (1..BULK_ROWS).map(|id| {
        kept = fill(&logger, kept, &mut rng).unwrap();
        let _ = unstable::maintain(&logger);
        bulk.delete(bergy::col("id").eq(id))
    });
    assert_eq!(deletes.find_map(Result::err).unwrap().kind(), ErrorKind::DiskFull);
    drop((store, bulk));

    let store = open(&disk, false).unwrap();
    store.vacuum().and(store.vacuum()).and(store.drop_table("bulk")).unwrap();
    store.vacuum_with(everything()).unwrap();
    logger.table("kept").unwrap().append(rows(kept..kept + 1, "kept")).unwrap();
    check_kept(&store, kept + 1).unwrap();
}

#[test]
fn a_store_that_did_not_fit_can_be_made_once_there_is_room() {
    for pages in (0..40).step_by(3) {
        let disk = SimDisk::new(pages);
        disk.set_capacity(Some(pages * 4096));
        if let Err(error) = open(&disk, false) {
            assert_eq!(error.kind(), ErrorKind::DiskFull, "{error}");
        }
        disk.set_capacity(None);
        let store = open(&disk, false).unwrap();
        store.create_table(table("kept")).unwrap().append(rows(0..3, "kept")).unwrap();
        check_kept(&store, 3).unwrap();
    }
}
