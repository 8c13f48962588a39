//! The workloads that faults interrupt. Each opens the store as the one before left it, and closes it.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bergy::unstable::{self, Disk, Task};
use bergy::{ErrorKind, Index, Options, Progress, Result, Store, Type, Version};
use bergy_tests::{Call, SimDisk, Tap, Verdict};
use parking_lot::Mutex;

use crate::sample::{self, MANY, STORE, everything, rows, table};
use crate::state::{BACKUP, KEY, State};

/// What a step is expected to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Changes what a user sees, all at once.
    Write,
    /// Changes nothing that a user sees.
    Quiet,
    /// The same, and may list directories.
    Cleanup,
    /// Makes a new store or updates a backup, so it may look into a directory and rename its catalog into place.
    Copy,
}

pub struct Step {
    pub name: &'static str,
    pub kind: Kind,
    pub run: fn(&Store) -> Result<()>,
}

macro_rules! steps {
    ($($kind:ident $name:literal: |$store:ident| $body:expr;)*) => {
        &[$(Step { name: $name, kind: Kind::$kind, run: |$store| $body.map(drop) }),*]
    };
}

const SCRIPT: [&[Step]; 8] = [
    steps! {
        Write "create": |s| s.create_table(table("plain"));
        Write "small append": |s| s.table("plain")?.append(rows(0..3, "first"));
        Write "large append": |s| s.table("plain")?.append(rows(100..100 + MANY, "large"));
        Write "create and fill": |s| s.transact(|tx| {
            tx.create_table(table("keyed").primary_key(["id"]).sort_by(["note"]))?.append(rows(0..MANY, "key"))?;
            tx.create_table(table("parted").partition_by("site"))?.append(rows(0..4, "part"))
        });
    },
    steps! {
        Write "delete": |s| s.table("plain")?.delete("id = 1 OR id BETWEEN 110 AND 119");
        Write "update": |s| s.table("plain")?.update([("site", "site + 2")], "id IN (2, 130)");
        Write "upsert": |s| s.table("keyed")?.upsert(rows(MANY - 2..MANY + 2, "upserted"));
        Write "keyed append": |s| s.with_commit_key(KEY).table("plain")?.append(rows(3..5, "once"));
    },
    steps! {
        Write "overwrite a range": |s| s.table("plain")?.overwrite_where("id >= 150", rows(150..153, "range"));
        Write "overwrite partitions": |s| s.table("parted")?.overwrite_partitions(rows(7..8, "odd"));
        Write "group commit": |s| group_commit(s);
        Quiet "read": |s| crate::state::tables(&s.snapshot()?);
    },
    steps! {
        Write "add a column": |s| s.table("parted")?.add_column_with_default("tier", Type::Long, 3);
        Quiet "fold": |s| maintain(s, "plain", Task::Fold);
        Quiet "flush": |s| maintain(s, "plain", Task::Flush);
        Quiet "compact": |s| s.table("keyed")?.compact();
    },
    steps! {
        Write "tag": |s| s.tag("good", None);
        Write "overwrite": |s| s.table("plain")?.overwrite(rows(500..500 + MANY, "whole"));
        Write "drop": |s| s.drop_table("parted");
        Write "restore a table": |s| s.restore_table("parted", "good");
        Write "rename": |s| s.rename_table("keyed", "renamed");
        Write "restore the store": |s| s.restore("good");
    },
    steps! {
        Quiet "compact all": |s| s.compact();
        Cleanup "vacuum around a tag": |s| s.vacuum_with(everything());
        Write "delete the tag": |s| s.delete_tag("good");
        Write "set the retention": |s| s.set_config("retention.commits", "2");
        Cleanup "vacuum": |s| s.vacuum_with(everything());
    },
    steps! {
        Write "delete again": |s| s.table("keyed")?.delete("id < 5");
        Write "append again": |s| s.table("plain")?.append(rows(5..7, "late"));
        Cleanup "automatic maintenance": |s| unstable::maintain(s);
        Cleanup "abandon a backup": |s| abandon_backup(s);
        Copy "backup": |s| s.backup(BACKUP);
    },
    steps! {
        Write "append to the tail": |s| s.table("plain")?.append(rows(7..9, "later"));
        Copy "extend the backup": |s| s.update_backup(BACKUP);
        Write "replace the files": |s| s.table("plain")?.overwrite(rows(900..900 + MANY, "new"));
        Cleanup "vacuum again": |s| s.vacuum_with(everything());
        Copy "update the backup": |s| s.update_backup(BACKUP);
    },
];

/// Indexes, automatic ids and branches, on a store of their own.
const BRANCHING: [&[Step]; 3] = [
    steps! {
        Write "append with ids": |s| s.table("users")?.append(rows(0..MANY, "numbered").project(&[1, 2])?);
        Write "add an index": |s| s.table("users")?.add_index(Index::unique(["note"]));
        Write "create a branch": |s| s.create_branch("fix", None);
        Write "upsert on the branch": |s| s.branch("fix")?.table("users")?.upsert(rows(3..5, "fixed"));
    },
    steps! {
        Write "merge the branch": |s| s.with_commit_key(KEY).merge_branch("fix");
        Write "revert the merge": |s| s.revert(s.version()?);
        Write "clone": |s| s.table("users")?.clone_as("copy", None);
    },
    steps! {
        Write "create another branch": |s| s.create_branch("trial", None);
        Write "change a type there": |s| s.branch("trial")?.table("copy")?.change_type("site", Type::Double, None);
        Write "drop the branch": |s| s.drop_branch("trial");
        Write "drop the index": |s| s.table("users")?.drop_index(["note"]);
        Cleanup "vacuum after the branch": |s| s.vacuum_with(everything());
    },
];

fn branching() -> [Workload; 3] {
    let disk = SimDisk::new(6);
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    let users = store.create_table(table("users").primary_key(["id"]).auto_id("id")).unwrap();
    users.append(rows(0..MANY, "first")).unwrap();
    store.close().unwrap();
    BRANCHING.map(|steps| rehearse(&disk, steps, false))
}

/// For a store that came out of an archive without its empty folders.
const UNPACKED: &[Step] = steps! {
    Write "first file": |s| s.table("plain")?.append(rows(0..MANY, "large"));
    Write "first frame": |s| s.table("plain")?.append(rows(-2..0, "small"));
};

fn unpacked_store() -> SimDisk {
    let (original, copy) = (SimDisk::new(2), SimDisk::new(3));
    sample::open(&original, STORE, &sample::options()).unwrap().create_table(table("plain")).unwrap();
    let catalog = Path::new(STORE).join("catalog.redb");
    let folders: Vec<_> = catalog.ancestors().skip(1).collect();
    folders.iter().rev().skip(1).for_each(|folder| copy.create_dir(folder).unwrap());
    sample::put(&copy, &catalog, &original.map(&catalog).unwrap());
    folders.iter().for_each(|folder| copy.sync_dir(folder).unwrap());
    copy
}

/// For a store of format 1, which its first write upgrades.
const UPGRADED: &[Step] = steps! {
    Write "upgrade": |s| s.table("people")?.upsert(rows(40..43, "upgraded"));
};

fn store_of_format_1() -> SimDisk {
    let disk = SimDisk::new(4);
    crate::fixture::FORMAT_1.unpack(&disk, Path::new(STORE));
    disk.files()
        .iter()
        .flat_map(|file| file.ancestors().skip(1))
        .for_each(|folder| disk.sync_dir(folder).unwrap());
    disk
}

/// For a store whose open has to recover a commit.
const RECOVERED: &[Step] = steps! {
    Write "write after a kill": |s| s.table("plain")?.append(rows(7..9, "next"));
};

/// A writer was killed just before the sync of its second commit, which may have begun a segment.
fn after_kill(begins_segment: bool) -> Workload {
    let disk = SimDisk::new(5);
    let killed = Arc::new(Mutex::new(None));
    let (noted, inner) = (killed.clone(), disk.clone());
    let tap = Tap::new(disk.clone(), move |io| {
        if io.call == Call::Sync {
            *noted.lock() = Some(inner.fork());
        }
        Verdict::Proceed
    });
    let store = sample::open(&tap, STORE, &sample::options()).unwrap();
    let plain = store.create_table(table("plain")).unwrap();
    if begins_segment {
        store.compact().unwrap();
    }
    let before = promise_of(&store, &disk);
    plain.append(rows(0..2, "unsynced")).unwrap();
    let killed = killed.lock().take().unwrap();
    Workload { before_open: before, ..rehearse(&killed, RECOVERED, false) }
}

/// Interrupts a backup in its last file. It reports the same steps as `verify`.
fn abandon_backup(store: &Store) -> Result<()> {
    let last = Arc::new(AtomicU64::new(0));
    let noted = last.clone();
    let note = move |progress: Progress| {
        noted.fetch_max(progress.done, Relaxed);
        true
    };
    store.with_monitor(note).verify()?;
    let reached = AtomicU64::new(0);
    let stop_late =
        move |progress: Progress| reached.fetch_max(progress.done, Relaxed) < last.load(Relaxed).max(1);
    let error = store.with_monitor(stop_late).backup(BACKUP).expect_err("it was interrupted");
    if error.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(error) }
}

fn group_commit(store: &Store) -> Result<()> {
    let member = |number| {
        let transaction = store.begin()?;
        match number {
            0 => transaction.table("plain")?.append(rows(200..202, "group")),
            1 => transaction.table("keyed")?.delete("id = 9"),
            _ => transaction.table("parted")?.append(rows(200..200 + MANY, "group")),
        }
        .map(|_| transaction)
    };
    let verdicts = unstable::commit_together((0..3).map(member).collect::<Result<_>>()?);
    let errors = || {
        verdicts.iter().enumerate().filter_map(|(number, verdict)| Some((number, verdict.as_ref().err()?)))
    };
    if errors().count() == verdicts.len() {
        let worst = errors().max_by_key(|(_, error)| error.kind() == ErrorKind::OutcomeUnknown);
        return Err(worst.unwrap().1.clone());
    }
    // A read that failed refuses only the member that needed it, which then goes alone.
    errors().try_for_each(|(number, _)| member(number)?.commit().map(drop))
}

fn maintain(store: &Store, table: &str, task: Task) -> Result<bergy::Commit> {
    unstable::prepare(&store.table(table)?, task)?.expect("the task has work to do").commit()
}

/// What must be found after a fault: one of these states, at this version or a later one.
#[derive(Clone)]
pub struct Promise {
    pub states: Vec<Arc<State>>,
    pub version: Version,
}

impl Promise {
    /// The promise while going from this to `next`.
    pub fn or(&self, next: &Promise) -> Promise {
        Promise { states: [&self.states[..], &next.states].concat(), version: self.version }
    }
}

pub struct Workload {
    pub steps: &'static [Step],
    pub exclusive: bool,
    /// Whether its open makes the store.
    pub creates: bool,
    /// What may still be found until its open has returned.
    pub before_open: Promise,
    /// What holds before each step, and after the last, as a run with no fault showed.
    pub promises: Vec<Promise>,
    start: SimDisk,
}

impl Workload {
    pub fn options(&self) -> Options {
        sample::options().exclusive(self.exclusive)
    }

    /// A disk to run it on.
    pub fn disk(&self) -> SimDisk {
        self.start.fork()
    }
}

/// Every workload, with the catalog shared and with it exclusive.
pub static WORKLOADS: LazyLock<Vec<Workload>> = LazyLock::new(|| {
    let script = |exclusive| {
        let disk = SimDisk::new(1);
        SCRIPT.map(|steps| rehearse(&disk, steps, exclusive))
    };
    [
        rehearse(&unpacked_store(), UNPACKED, false),
        after_kill(false),
        after_kill(true),
        rehearse(&store_of_format_1(), UPGRADED, false),
        rehearse(&store_of_format_1(), UPGRADED, true),
    ]
    .into_iter()
    .chain(branching())
    .chain(script(false))
    .chain(script(true))
    .collect()
});

fn promise_of(store: &Store, disk: &SimDisk) -> Promise {
    Promise { states: vec![Arc::new(State::of(store, disk).unwrap())], version: store.version().unwrap() }
}

fn rehearse(disk: &SimDisk, steps: &'static [Step], exclusive: bool) -> Workload {
    let promise = |store: &Store| promise_of(store, disk);
    let start = disk.fork();
    let store = sample::open(disk, STORE, &sample::options().exclusive(exclusive)).unwrap();
    let mut promises = vec![promise(&store)];
    for step in steps {
        (step.run)(&store).unwrap_or_else(|error| panic!("{}: {error}", step.name));
        let after = promise(&store);
        let changed = promises.last().unwrap().states != after.states;
        assert_eq!(changed, matches!(step.kind, Kind::Write | Kind::Copy), "{}", step.name);
        promises.push(after);
    }
    store.close().unwrap();
    Workload {
        steps,
        exclusive,
        creates: start.files().is_empty(),
        before_open: promises[0].clone(),
        promises,
        start,
    }
}
