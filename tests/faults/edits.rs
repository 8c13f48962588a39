//! The edits in the log: one sync makes a commit, a failed commit stays away, and damage drops none in silence.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bergy::unstable::{self, Disk, Tuning};
use bergy::{ErrorKind, Store};
use bergy_tests::{Call, Loss, SimDisk, Tap, Verdict};
use parking_lot::Mutex;

use crate::campaign::{self, ensure};
use crate::damage::{Harm, harm};
use crate::sample::{self, STORE, ids, rows, table};

/// With the sizes that users have.
fn open(disk: &(impl Disk + Clone), exclusive: bool) -> bergy::Result<Store> {
    unstable::open(&sample::options().exclusive(exclusive), STORE, Arc::new(disk.clone()), Tuning::default())
}

fn ids_in(store: &Store) -> Vec<i64> {
    ids(&store.table("t").unwrap()).unwrap()
}

fn append(store: &Store, id: i64) -> bergy::Result<bergy::Commit> {
    store.table("t")?.append(rows(id..id + 1, "row"))
}

fn tail(disk: &SimDisk) -> PathBuf {
    disk.files().into_iter().rfind(|path| path.starts_with(Path::new(STORE).join("log"))).unwrap()
}

#[test]
fn a_commit_takes_one_sync_and_checkpoints_add_under_a_tenth() {
    const COMMITS: u64 = 600;
    for exclusive in [false, true] {
        let syncs = Arc::new(AtomicU64::new(0));
        let counter = syncs.clone();
        let disk = Tap::new(SimDisk::new(0), move |io| {
            counter.fetch_add(matches!(io.call, Call::Sync | Call::SyncDir).into(), Relaxed);
            Verdict::Proceed
        });
        let table = open(&disk, exclusive).unwrap().create_table(table("t")).unwrap();
        syncs.store(0, Relaxed);
        (0..COMMITS as i64).for_each(|id| _ = table.append(rows(id..id + 1, "row")).unwrap());
        assert!((COMMITS + 2..COMMITS + COMMITS / 20).contains(&syncs.load(Relaxed)), "{syncs:?}");
    }
}

#[test]
fn a_clean_close_leaves_nothing_to_recover() {
    let disk = SimDisk::new(0);
    let store = open(&disk, false).unwrap();
    store.create_table(table("t")).and_then(|_| append(&store, 1)).unwrap();
    store.close().unwrap();
    let names: Vec<_> = disk.files().into_iter().filter(|path| *path != tail(&disk)).collect();
    assert_eq!(names, ["catalog.redb", "lock", "reserve"].map(|name| Path::new(STORE).join(name)));
}

/// Fails a commit after its edit is durable, cuts the power, and says whether the commit came back.
fn comes_back(skips_later_syncs: bool) -> bool {
    let disk = SimDisk::new(0);
    let (is_armed, is_logged) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
    let armed = is_armed.clone();
    let tap = Tap::new(disk.clone(), move |io| match io.call {
        _ if !armed.load(Relaxed) => Verdict::Proceed,
        Call::Sync if is_logged.swap(true, Relaxed) && skips_later_syncs => Verdict::Skip,
        Call::Write if is_logged.load(Relaxed) && io.path.ends_with("recent.redb") => {
            Verdict::Fail(std::io::ErrorKind::StorageFull)
        }
        _ => Verdict::Proceed,
    });
    let store = open(&tap, false).unwrap();
    store.create_table(table("t")).and_then(|_| append(&store, 1)).unwrap();
    is_armed.store(true, Relaxed);
    assert_eq!(append(&store, 2).unwrap_err().kind(), ErrorKind::DiskFull);
    ids_in(&open(&disk.power_cut(Loss::All, 0), false).unwrap()) == [1, 2]
}

#[test]
fn a_commit_that_failed_after_its_sync_is_cancelled_durably() {
    assert!(!comes_back(false));
    assert!(comes_back(true), "the test would not notice the lack of that sync");
}

/// Kills a writer just before its sync, reads its commit without the right to write, and cuts the power.
/// Says whether the commit is still there.
fn outlasts_its_reader(starts_segment: bool, skipped: Option<Call>) -> bool {
    let disk = SimDisk::new(0);
    let killed = Arc::new(Mutex::new(None));
    let (live, moment) = (disk.clone(), killed.clone());
    let writer = Tap::new(disk, move |io| {
        if io.call == Call::Sync && io.path.extension().is_some_and(|extension| extension == "log") {
            *moment.lock() = Some(live.fork());
        }
        Verdict::Proceed
    });
    let store = open(&writer, false).unwrap();
    if !starts_segment {
        store.create_table(table("other")).unwrap();
    }
    store.create_table(table("t")).unwrap();
    let killed: SimDisk = killed.lock().take().unwrap();

    let media = Tap::new(killed.clone(), move |io| match Some(io.call) == skipped {
        true => Verdict::Skip,
        false => Verdict::Proceed,
    });
    sample::open(&media, STORE, &sample::options().read_only(true)).unwrap().table("t").unwrap();
    open(&killed.power_cut(Loss::All, 0), false).unwrap().table("t").is_ok()
}

#[test]
fn no_power_cut_takes_back_what_a_read_only_handle_has_read() {
    assert!(outlasts_its_reader(false, None));
    assert!(outlasts_its_reader(true, None));
    assert!(!outlasts_its_reader(false, Some(Call::Sync)), "the test would not notice the lack of a sync");
    assert!(!outlasts_its_reader(true, Some(Call::SyncDir)), "the test would not notice the lack of a sync");
}

/// A store whose writer was killed after commits of the ids 0 to 5, none of which is in a checkpoint.
fn killed() -> SimDisk {
    let disk = SimDisk::new(0);
    let store = open(&disk, false).unwrap();
    store.create_table(table("t")).unwrap();
    (0..6).for_each(|id| _ = append(&store, id).unwrap());
    disk.fork()
}

#[test]
fn damage_to_an_edit_is_reported_and_never_drops_a_commit() {
    let (killed, reported) = (killed(), AtomicU64::new(0));
    let count = campaign::setting("BERGY_DAMAGED").map_or(60, |count| count / 4);
    campaign::run(count, |_, rng| {
        use Harm::*;
        let (disk, segment) = (killed.fork(), tail(&killed));
        let kind =
            rng.choice([FlipBit, FlipBit, FlipBit, ZeroSector, Scribble, Truncate, Empty, Remove]).unwrap();
        let how = harm(&disk, &segment, kind, rng);
        let options = sample::options().read_only(rng.bool()).exclusive(rng.bool());
        match sample::open(&disk, STORE, &options).and_then(|store| ids(&store.table("t")?)) {
            Ok(found) => ensure!(found == [0, 1, 2, 3, 4, 5], "{how:?} left {found:?}"),
            Err(error) => {
                ensure!(
                    error.kind() == ErrorKind::Corrupt && error.file() == Some(&segment),
                    "{how:?}: {error}"
                );
                reported.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    });
    assert!(reported.into_inner() > count / 2);
    campaign::report(count, "logs with a damaged edit");
}

/// After a power cut, the file that names the newest commit may be gone.
#[test]
fn a_later_edit_shows_that_an_earlier_one_was_damaged_and_a_rescue_saves_the_rows() {
    let disk = killed().power_cut(Loss::All, 0);
    assert!(
        !disk.files().iter().any(|path| path.ends_with("published") && disk.status(path).unwrap().len > 0)
    );
    let mut bytes = disk.map(&tail(&disk)).unwrap().to_vec();
    let fourth_edit =
        bytes.as_chunks::<8>().0.iter().position(|word| u64::from_le_bytes(*word) == 4).unwrap();
    bytes[8 * fourth_edit + 9] ^= 1;
    sample::put(&disk, &tail(&disk), &bytes);
    assert_eq!(open(&disk, false).unwrap_err().file(), Some(&*tail(&disk)));

    let report = unstable::rescue(&sample::options(), STORE, "/saved", Arc::new(disk.clone())).unwrap();
    let saved = sample::open(&disk, "/saved", &sample::options()).unwrap();
    assert_eq!(ids_in(&saved), [0, 1], "{report:?}");
    assert_eq!(ids(&saved.table("t_unlisted").unwrap()).unwrap(), [2, 3, 4, 5]);
}

#[test]
fn a_damaged_payload_after_the_checkpoint_stops_only_its_own_table() {
    let disk = SimDisk::new(0);
    let store = open(&disk, false).unwrap();
    store.create_table(table("harmed")).unwrap().append(rows(0..1, "unmistakable")).unwrap();
    store.create_table(table("t")).and_then(|_| append(&store, 7)).unwrap();
    let disk = disk.fork();
    let mut bytes = disk.map(&tail(&disk)).unwrap().to_vec();
    let at = bytes.windows(12).position(|window| window == b"unmistakable").unwrap();
    bytes[at] ^= 1;
    sample::put(&disk, &tail(&disk), &bytes);
    let store = open(&disk, false).unwrap();
    assert_eq!(ids_in(&store), [7]);
    assert_eq!(ids(&store.table("harmed").unwrap()).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_lost_tail_does_not_stop_new_writes() {
    let disk = killed();
    open(&disk, false).unwrap().close().unwrap();
    disk.remove(&tail(&disk)).unwrap();
    let store = open(&disk, false).unwrap();
    store.create_table(table("new")).unwrap().append(rows(0..2, "new")).unwrap();
    let store = open(&disk.power_cut(Loss::All, 0), false).unwrap();
    assert_eq!(ids(&store.table("new").unwrap()).unwrap(), [0, 1]);
    assert_eq!(ids(&store.table("t").unwrap()).unwrap_err().kind(), ErrorKind::Corrupt);
}
