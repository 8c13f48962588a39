//! One catalog shared between processes that freeze, die and fork.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bergy::unstable::{Disk, Mode, OsDisk, Sharing};
use bergy::{ErrorKind, Options, Store};
use bergy_tests::{Call, SimDisk, Tap, Verdict};
use tempfile::TempDir;

use crate::campaign::{self, Checked, ensure};
use crate::child::{self, Child};
use crate::sample::{self, MANY, STORE, everything, ids, rows, table};
use crate::{puppet, state};

fn open(dir: &TempDir, options: &Options) -> Store {
    sample::open(&OsDisk, dir, options).unwrap()
}

fn ids_in(store: &Store) -> Vec<i64> {
    ids(&store.table("t").unwrap()).unwrap()
}

/// A store with rows 0 and 1 in table `t`, and the live process that wrote them.
fn store_with_writer() -> (TempDir, Child) {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = puppet::start(dir.path());
    assert_eq!([writer.ask("create"), writer.ask("append 0 2")], ["ok", "ok"]);
    (dir, writer)
}

/// Gives a command, and freezes it at its first sync of `file`, where it holds the lock for writing that.
fn freeze_at_sync(writer: &mut Child, command: &str, file: &str) {
    writer.ask("freeze 0");
    let mut answer = writer.ask(command);
    while !(answer.starts_with("frozen Sync") && answer.ends_with(file)) {
        assert!(answer.starts_with("frozen"), "{answer}");
        answer = writer.ask("step");
    }
}

/// Freezes a commit of the rows from 2 to `end` before its nth I/O, then kills it. False if it has fewer I/Os.
fn freeze_then_kill(nth: u64, end: i64, vacuum_first: bool, is_published: &mut bool) -> Checked<bool> {
    let (dir, mut writer) = store_with_writer();
    // With a second writer alive, the dead one's commit is adopted without a reopen.
    let survivor = open(&dir, &sample::options());
    survivor.table("t")?.append(rows(-1..0, "parent"))?;
    writer.ask(&format!("freeze {nth}"));
    let place = writer.ask(&format!("append 2 {end}"));
    if place == "ok" {
        return Ok(false);
    }
    // The first I/O after the publish point is the note of it.
    *is_published |= place.ends_with("published");
    // redb locks its header against readers for the length of one write of it, which no sync is part of.
    if !(place.starts_with("frozen Write 320 ") && place.ends_with(".redb")) {
        let reader = sample::open(&OsDisk, &dir, &sample::options().lock_timeout(Duration::from_secs(5)));
        let seen = ids_in(&reader.map_err(|error| format!("{place}: {error}"))?);
        ensure!(
            seen == Vec::from_iter(-1..if *is_published { end } else { 2 }),
            "{place}: a reader saw {seen:?}"
        );
    }
    writer.kill();
    if vacuum_first {
        survivor.vacuum_with(everything())?;
    }
    survivor.table("t")?.append(rows(-2..-1, "parent"))?;
    let adopted = survivor.find_commit("2")?.is_some();
    ensure!(ids_in(&survivor) == Vec::from_iter(-2..if adopted { end } else { 2 }), "{place}: wrong rows");
    let again = survivor.table("t")?.with_commit_key("2").append(rows(2..end, "again"))?;
    ensure!(again.repeated == adopted && ids_in(&survivor) == Vec::from_iter(-2..end), "{place}: not once");
    state::verify(&survivor).map(|()| true)
}

#[test]
fn a_writer_frozen_in_a_commit_stops_no_reader_and_its_death_loses_nothing() {
    campaign::run(2, |number, _| {
        let end = [4, 2 + MANY][number as usize];
        let mut nth = 0;
        let mut is_published = false;
        while freeze_then_kill(nth, end, number == 1, &mut is_published)? {
            nth += 1;
        }
        ensure!(nth >= 5 && is_published, "a commit of only {nth} I/Os");
        Ok(())
    });
}

#[test]
fn a_write_behind_a_frozen_writer_times_out_and_works_after_its_death() {
    let (dir, mut writer) = store_with_writer();
    let impatient = sample::options().lock_timeout(Duration::from_millis(500));
    let (has_written, has_not) = (open(&dir, &impatient), open(&dir, &impatient));
    // On a slow machine, opening the catalog can take as long by itself.
    let append = |store: &Store, id: i64| {
        let mut tries = (0..100).map(|_| store.table("t")?.append(rows(id..id + 1, "parent")));
        tries.find(|tried| !matches!(tried, Err(error) if error.kind() == ErrorKind::Busy)).unwrap().unwrap()
    };
    append(&has_written, -1);
    freeze_at_sync(&mut writer, "append 2 4", ".log");
    for store in [&has_written, &has_not] {
        let error = store.table("t").unwrap().append(rows(9..10, "refused")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
        assert_eq!(ids_in(store), [-1, 0, 1]);
    }
    writer.kill();
    // The waits that timed out must not keep the lock once they get it.
    assert_eq!(puppet::start(dir.path()).ask("append 2 3"), "ok");
    append(&has_written, 3);
    append(&has_not, 4);
    assert_eq!(ids_in(&has_written), [-1, 0, 1, 2, 3, 4]);
}

#[test]
fn a_store_held_exclusively_is_busy_until_its_holder_dies() {
    let dir = tempfile::tempdir().unwrap();
    let mut holder = puppet::start(dir.path());
    assert_eq!(["exclusive", "create", "append 0 2"].map(|command| holder.ask(command)), ["ok"; 3]);
    let impatient = sample::options().lock_timeout(Duration::from_millis(100));
    assert_eq!(sample::open(&OsDisk, &dir, &impatient).err().unwrap().kind(), ErrorKind::Busy);
    holder.kill();
    assert_eq!(ids_in(&open(&dir, &sample::options())), [0, 1]);
}

#[test]
fn staged_files_outlive_a_vacuum_but_not_their_writer() {
    let (dir, mut writer) = store_with_writer();
    let store = open(&dir, &sample::options());
    let files_after_vacuum = || {
        store.vacuum_with(everything()).unwrap();
        dir.path().join("data").read_dir().unwrap().count()
    };
    assert_eq!(writer.ask("stage 2 100"), "ok");
    assert_eq!(files_after_vacuum(), 1);
    assert_eq!([writer.ask("commit"), writer.ask("stage 100 200")], ["ok", "ok"]);
    assert_eq!(files_after_vacuum(), 2);
    writer.kill();
    assert_eq!(files_after_vacuum(), 1);
    assert_eq!(ids_in(&store), Vec::from_iter(0..100));
}

#[test]
fn a_read_only_directory_reads_after_every_writer_was_killed() {
    let (dir, mut writer) = store_with_writer();
    assert_eq!(writer.ask("append 2 3"), "ok");
    writer.kill();
    // Permissions would not stop root.
    for refusal in [std::io::ErrorKind::ReadOnlyFilesystem, std::io::ErrorKind::PermissionDenied] {
        let media = Tap::new(OsDisk, move |io| match io.call.changes_disk() || io.call == Call::OpenWrite {
            true => Verdict::Fail(refusal),
            false => Verdict::Proceed,
        });
        for options in [sample::options(), sample::options().read_only(true)] {
            let store = sample::open(&media, &dir, &options).unwrap();
            assert_eq!(ids_in(&store), [0, 1, 2]);
            state::verify(&store).unwrap();
            assert!(store.table("t").unwrap().append(rows(5..6, "refused")).is_err());
        }
    }
}

#[test]
fn opens_succeed_beside_writers_that_open_and_close() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir, &sample::options());
    store.create_table(table("t")).and(store.create_table(table("keyed").primary_key(["id"]))).unwrap();
    store.close().unwrap();
    let mut writer = puppet::start(dir.path());
    assert_eq!(writer.ask("churn 0"), "committed");
    let (mut commits, mut rows) = (0, 0);
    while commits < campaign::setting("BERGY_KILLS").map_or(15, |kills| kills / 4) {
        let now = open(&dir, &sample::options().read_only(true)).table("t").unwrap().count().unwrap();
        assert!(now >= rows);
        rows = now;
        commits += writer.heard().iter().inspect(|answer| assert_eq!(*answer, "committed")).count() as u64;
    }
}

#[test]
fn processes_that_create_one_store_at_once_share_it_though_the_first_is_killed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new");
    let mut first = puppet::start(&path);
    freeze_at_sync(&mut first, "create", "catalog.new");
    let mut others = [(); 3].map(|()| puppet::start(&path));
    for (number, other) in others.iter_mut().enumerate() {
        other.ask("freeze -1");
        other.tell(&format!("create\nappend {number} {}", number + 1));
    }
    first.kill();
    others.iter_mut().for_each(|other| assert_eq!([other.hear(), other.hear()], ["ok", "ok"]));
    assert_eq!(ids_in(&Store::open(&path).unwrap()), [0, 1, 2]);
}

#[test]
#[expect(unsafe_code, reason = "the standard library cannot fork")]
fn both_sides_of_a_fork_write_and_every_commit_is_kept() {
    child::alone(|| {
        let dir = tempfile::tempdir().unwrap();
        // qemu-user cannot start a thread in a child if the parent had a younger one, as maintenance would be.
        let is_emulated = std::env::var_os("BERGY_TEST_RUNNER").is_some();
        let store = if is_emulated { sample::options() } else { Options::new() }.open(dir.path()).unwrap();
        let table = store.create_table(table("t")).unwrap();
        table.append(rows(0..1, "before")).unwrap();
        let staged = store.begin().unwrap();
        staged.table("t").unwrap().append(rows(41..20_000, "staged")).unwrap();
        // SAFETY: the child uses only the store, which is made for this, and leaves by `_exit`.
        let pid = unsafe { libc::fork() };
        let first = if pid == 0 { 1 } else { 21 };
        let written = (first..first + 20).all(|id| table.append(rows(id..id + 1, "after")).is_ok());
        if pid == 0 {
            // None of this may free the parent's locks or remove its files.
            let refused = staged.commit().is_err();
            let vacuumed = store.vacuum_with(everything()).is_ok();
            drop((table, store));
            // SAFETY: ends the process.
            unsafe { libc::_exit(i32::from(!(written && refused && vacuumed))) };
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        assert_eq!((unsafe { libc::waitpid(pid, &raw mut status, 0) }, status, written), (pid, 0, true));
        store.vacuum_with(everything()).unwrap();
        staged.commit().unwrap();
        assert_eq!(ids_in(&store), Vec::from_iter(0..20_000));
        state::verify(&store).unwrap();
    });
}

#[test]
#[expect(unsafe_code, reason = "the standard library cannot fork")]
fn a_forked_child_keeps_no_lock_of_a_parent_that_dies() {
    if let Some(path) = child::role() {
        let store = sample::open(&OsDisk, &path, &sample::options().exclusive(true)).unwrap();
        store.create_table(table("t")).unwrap().append(rows(0..2, "parent")).unwrap();
        // SAFETY: the child only waits for its input to end, and leaves by `_exit`.
        unsafe {
            if libc::fork() == 0 {
                libc::close(libc::STDOUT_FILENO);
                libc::read(libc::STDIN_FILENO, [0u8].as_mut_ptr().cast(), 1);
                libc::_exit(0);
            }
        }
        child::answer("forked");
        return std::thread::sleep(campaign::PATIENCE);
    }
    let dir = tempfile::tempdir().unwrap();
    let mut parent = Child::start(std::thread::current().name().unwrap(), dir.path().to_str().unwrap());
    assert_eq!(parent.hear(), "forked");
    let _input = parent.take_input();
    parent.kill();
    let store = open(&dir, &sample::options().lock_timeout(Duration::from_secs(5)));
    store.table("t").unwrap().append(rows(2..3, "next")).unwrap();
    assert_eq!(ids_in(&store), [0, 1, 2]);
}

#[test]
fn a_reader_that_is_stopped_inside_redb_keeps_no_writer_past_its_time_out() {
    let disk = SimDisk::new(0);
    let options = sample::options().lock_timeout(Duration::from_millis(10));
    let store = sample::open(&disk, STORE, &options).unwrap();
    let table = store.create_table(table("t")).unwrap();
    let patient = sample::open(&disk, STORE, &sample::options().lock_timeout(campaign::PATIENCE)).unwrap();
    // A reader holds redb's header like this, for a moment.
    let stop_in = |name| {
        let file = disk.open(&Path::new(STORE).join(name), Mode::Read).unwrap();
        assert!(file.try_lock(0..320, Sharing::Shared).unwrap());
        file
    };
    let reader = stop_in("recent.redb");
    assert_eq!(table.append(rows(0..1, "refused")).unwrap_err().kind(), ErrorKind::Busy);
    let asked = AtomicUsize::new(0);
    let cancelled = patient.with_monitor(move |_| asked.fetch_add(1, Relaxed) < 20);
    let keeper = store.table("t").unwrap();
    // With no other writer left, the next one starts a new file, and the reader holds nobody up.
    keeper.append(rows(0..1, "first")).unwrap();
    drop(reader);
    let reader = stop_in("recent.redb");
    assert_eq!(
        cancelled.table("t").unwrap().append(rows(9..10, "")).unwrap_err().kind(),
        ErrorKind::Interrupted
    );
    drop(reader);

    // In the checkpoint file it only puts checkpoints off.
    let reader = stop_in("catalog.redb");
    (1..6).for_each(|id| _ = table.append(rows(id..id + 1, "more")).unwrap());
    drop(reader);
    assert_eq!(ids_in(&patient), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn opening_reading_and_closing_change_nothing_on_disk() {
    let disk = SimDisk::new(0);
    sample::open(&disk, STORE, &Options::new())
        .unwrap()
        .create_table(table("t"))
        .unwrap()
        .append(rows(0..2, ""))
        .unwrap();
    let watched = Tap::new(disk, |io| {
        assert!(!io.call.changes_disk() || io.call == Call::Create, "{io:?}");
        Verdict::Proceed
    });
    let store = sample::open(&watched, STORE, &Options::new()).unwrap();
    assert_eq!(ids_in(&store), [0, 1]);
    store.close().unwrap();
}

/// Pages are freed and used again by others all the while, and none may be taken for damage.
#[test]
fn a_catalog_far_larger_than_its_cache_is_shared_by_writers_and_readers() {
    let disk = SimDisk::new(0);
    let open = || sample::open(&disk, STORE, &sample::options().memory_limit(1 << 20)).unwrap();
    let write = |store: &Store, name: &str| {
        for round in 0..3 {
            let table = store.create_table(table(name).partition_by("id")).unwrap();
            table.append(rows(0..300, "wide")).unwrap();
            for id in 300..310 {
                table.append(rows(id..id + 1, "one")).unwrap();
            }
            assert_eq!(table.describe().unwrap().rows, 310, "round {round}");
            store.drop_table(name).unwrap();
            store.vacuum_with(everything()).unwrap();
        }
    };
    let (first, second) = (open(), open());
    std::thread::scope(|scope| {
        let writers = [scope.spawn(|| write(&first, "a")), scope.spawn(|| write(&second, "b"))];
        while !writers.iter().all(|writer| writer.is_finished()) {
            first.snapshot().unwrap().table_names().unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    state::verify(&first).unwrap();
}

/// The catalog's length after 100 commits, and the bytes that the last 10 wrote to it.
fn catalog_cost(with_reader: bool) -> (usize, usize) {
    let (disk, written) = (SimDisk::new(0), Arc::new(AtomicUsize::new(0)));
    let counter = written.clone();
    let watched = Tap::new(disk.clone(), move |io| {
        counter.fetch_add(
            if io.path.extension().is_some_and(|it| it == "redb") { io.bytes } else { 0 },
            Relaxed,
        );
        Verdict::Proceed
    });
    let writer = sample::open(&watched, STORE, &sample::options()).unwrap().create_table(table("t")).unwrap();
    writer.append(rows(0..MANY, "old")).unwrap();
    let reader = sample::open(&disk, STORE, &sample::options()).unwrap();
    let held = with_reader.then(|| {
        let mut history = reader.history().unwrap();
        history.next();
        (reader.begin().unwrap(), reader.table("t").unwrap().scan().run().unwrap(), history)
    });
    for id in 100..200 {
        if id == 190 {
            written.store(0, Relaxed);
        }
        writer.append(rows(id..id + 1, "new")).unwrap();
    }
    if let Some((_, scan, _)) = held {
        assert_eq!(state::lines(scan).unwrap().len() as i64, MANY);
    }
    (disk.map(&Path::new(STORE).join("catalog.redb")).unwrap().len(), written.load(Relaxed))
}

#[test]
fn an_open_scan_does_not_grow_the_catalog_and_a_commit_writes_little_of_it() {
    let ((alone, written), (beside_reader, _)) = (catalog_cost(false), catalog_cost(true));
    assert_eq!(beside_reader, alone);
    assert!(written / 10 < 64 << 10, "a commit wrote {} bytes", written / 10);
}
