//! A power cut at every I/O of a logger whose rows expire and are given up for the size cap, and of its backup.
//!
//! One of its writes can make several commits, so what it promises is a rule and not a list of states.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bergy::arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, TimestampSecondArray};
use bergy::unstable::{self, Disk, Tuning};
use bergy::{ErrorKind, Index, Result, Store, TableDef};
use bergy_tests::{Call, Loss, SimDisk, Tap, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::campaign::{self, Checked, ensure};
use crate::sample::{self, MANY, STORE};
use crate::state::{self, BACKUP, Tables};

const CAP: u64 = 2_000_000;
const ROW_BYTES: usize = 20_000;
/// A row is written every hour.
const HOUR: Duration = Duration::from_secs(3600);

fn open(disk: &(impl Disk + Clone)) -> Result<Store> {
    let tuning = Tuning { small_bytes: 32 << 10, segment_bytes: 128 << 10, ..sample::tuning() };
    unstable::open(&sample::options(), STORE, Arc::new(disk.clone()), tuning)
}

fn rows(ids: Range<i64>, disk: &SimDisk) -> RecordBatch {
    let now = disk.now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
    let noise = ids.clone().map(|id| {
        let mut noise = vec![0; ROW_BYTES];
        Rng::with_seed(id as u64).fill(&mut noise);
        noise
    });
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("ts", Arc::new(TimestampSecondArray::from_iter_values(ids.map(|_| now)))),
        ("noise", Arc::new(BinaryArray::from_iter_values(noise))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

struct Moment {
    disk: SimDisk,
    /// The rows that were there before the step, and after it.
    before: Range<i64>,
    after: Range<i64>,
}

fn stored(store: &Store) -> Checked<Range<i64>> {
    let ids = sample::ids(&store.table("r")?)?;
    let range = ids.first().map_or(0..0, |first| *first..first + ids.len() as i64);
    ensure!(ids.iter().copied().eq(range.clone()), "there is a gap in {ids:?}");
    Ok(range)
}

/// The moments of each step in which the store deleted rows by itself.
fn record() -> Checked<Vec<Moment>> {
    let disk = SimDisk::new(5);
    let forks = Arc::new(Mutex::new(Vec::new()));
    let (seen, inner) = (forks.clone(), disk.clone());
    let tap = Tap::new(disk.clone(), move |io| {
        seen.lock().extend(io.call.changes_disk().then(|| inner.fork()));
        Verdict::Proceed
    });
    let store = open(&tap)?;
    store.set_config("max-size", &CAP.to_string())?;
    let table = store.create_table(TableDef::new("r", rows(0..0, &disk).schema()))?;
    table.set_expiry("ts", 1000 * HOUR)?;

    let mut moments = Vec::new();
    let mut step = |work: &dyn Fn(i64) -> Result<()>| -> Checked<bool> {
        let before = stored(&store)?;
        forks.lock().clear();
        work(before.end)?;
        let after = stored(&store)?;
        let has_deleted = after.start > before.start;
        let forks = std::mem::take(&mut *forks.lock()).into_iter().filter(|_| has_deleted);
        moments.extend(forks.map(|disk| Moment { disk, before: before.clone(), after: after.clone() }));
        Ok(has_deleted)
    };
    let log = |next: i64| {
        disk.advance(HOUR);
        table.append(rows(next..next + 1 + next % 2, &disk)).map(drop)
    };
    while !step(&log)? {}
    ensure!(step(&|_| table.set_expiry("ts", 10 * HOUR).and(store.vacuum()).map(drop))?, "nothing expired");
    Ok(moments)
}

fn check(moment: &Moment, rng: &mut Rng) -> Checked {
    let disk = moment.disk.power_cut(Loss::Some, rng.u64(..));
    let store = open(&disk)?;
    let found = stored(&store)?;
    let Moment { before, after, .. } = moment;
    ensure!(
        (before.start..=after.start).contains(&found.start) && [before.end, after.end].contains(&found.end),
        "found {found:?} between {before:?} and {after:?}"
    );
    state::verify(&store)?;
    for next in found.end..found.end + 3 {
        store.table("r")?.append(rows(next..next + 1, &disk))?;
    }
    ensure!(stored(&store)?.end == found.end + 3, "a write after the cut is lost");
    let size: u64 = disk.files().iter().map(|path| disk.status(path).unwrap().len).sum();
    ensure!(size <= CAP, "the directory has {size} bytes");
    Ok(())
}

#[test]
fn a_power_cut_while_rows_expire_or_are_given_up_loses_no_other_row() {
    let moments = record().unwrap();
    let asked = campaign::setting("BERGY_POWER_CUTS");
    // The quick slice is spread over all the moments.
    let cuts = asked.map_or(40, |cuts| (cuts / 20).max(moments.len() as u64));
    campaign::run(cuts, |number, rng| check(&moments[number as usize * moments.len() / cuts as usize], rng));
    campaign::report(cuts, &format!("power cuts, at {} points of expiry and of making room", moments.len()));
}

/// The tables of main and of each branch. There are none where there is no store.
type Lines = BTreeMap<String, Tables>;

fn lines_at(disk: &SimDisk, path: &str) -> Checked<Lines> {
    let store = match sample::open(disk, path, &sample::options().read_only(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Lines::new()),
        opened => opened?,
    };
    state::verify(&store)?;
    let names = store.branches()?.into_iter().map(|branch| branch.name).chain(["main".to_owned()]);
    names.map(|name| Ok((name.clone(), state::tables(&store.branch(&name)?.snapshot()?)?))).collect()
}

fn update_backup(disk: &(impl Disk + Clone)) -> Result<()> {
    sample::open(disk, STORE, &sample::options().read_only(true))?.update_backup(BACKUP).map(drop)
}

/// The disk just before an I/O of an update, and what the backup held before and after that update.
struct Update {
    disk: SimDisk,
    next: Call,
    states: Arc<[Lines; 2]>,
}

fn record_updates() -> Checked<Vec<Update>> {
    let begin: fn(&Store) -> Result<()> = |store| {
        let table = store.create_table(sample::table("t").index(Index::on(["note"])))?;
        table.append(sample::rows(0..MANY, "first"))?;
        store.create_branch("old", None)?.table("t")?.append(sample::rows(100..100 + MANY, "old")).map(drop)
    };
    let go_on: fn(&Store) -> Result<()> = |store| {
        // This seals the log's segment, so the bitmap goes to one that the backup lacks.
        store.compact()?;
        store.table("t")?.clone_as("copy", None)?.delete("id = 1")?;
        store.create_branch("new", None)?.table("t")?.append(sample::rows(200..200 + MANY, "new"))?;
        store.drop_branch("old")?;
        store.vacuum_with(sample::everything()).map(drop)
    };
    let disk = SimDisk::new(6);
    let mut updates = Vec::new();
    for work in [begin, go_on] {
        work(&sample::open(&disk, STORE, &sample::options())?)?;
        let states = Arc::new([lines_at(&disk, BACKUP)?, lines_at(&disk, STORE)?]);
        let moments = Arc::new(Mutex::new(Vec::new()));
        let (seen, inner) = (moments.clone(), disk.clone());
        update_backup(&Tap::new(disk.clone(), move |io| {
            let moment = || Update { disk: inner.fork(), next: io.call, states: states.clone() };
            seen.lock().extend(io.call.changes_disk().then(moment));
            Verdict::Proceed
        }))?;
        updates.append(&mut moments.lock());
    }
    Ok(updates)
}

/// The backup is at its old state or its new one, and the next update brings it to the new one for good.
fn check_update(disk: &SimDisk, states: &[Lines; 2]) -> Checked {
    ensure!(states.contains(&lines_at(disk, BACKUP)?), "the backup is at neither version");
    update_backup(disk)?;
    ensure!(lines_at(&disk.power_cut(Loss::All, 0), BACKUP)? == states[1], "the next update was lost");
    Ok(())
}

#[test]
fn a_power_cut_or_a_kill_at_any_io_of_an_update_leaves_a_backup_that_can_be_updated() {
    let updates = record_updates().unwrap();
    let cuts = (campaign::setting("BERGY_POWER_CUTS").unwrap_or(0) / 50).max(updates.len() as u64);
    campaign::run(cuts, |number, rng| {
        let Update { disk, next, states } = &updates[number as usize % updates.len()];
        check_update(&disk.power_cut(Loss::Some, rng.u64(..)), states)?;
        // A kill leaves changes that the next update can see, and that are not yet durable.
        if matches!(next, Call::Sync | Call::SyncDir) { check_update(&disk.fork(), states) } else { Ok(()) }
    });
    campaign::report(cuts, &format!("power cuts, at each of {} points of a backup's updates", updates.len()));
}
