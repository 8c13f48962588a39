//! Real processes that write with maintenance on, while they are killed and stopped, the clock steps and the disk fills.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bergy::unstable::OsDisk;
use bergy::{Commit, ErrorKind, Options, Result, Store, col};
use bergy_tests::{Tap, Verdict};
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::child::{self, Child};
use crate::puppet::{IDS_PER_WRITER, churned};
use crate::sample::{self, MANY, ids, rows, table};
use crate::state;

const WRITERS: i64 = 3;
/// Each writer deletes what it wrote so many commits ago, so that the store's size levels off.
const KEPT: i64 = 12;
/// A writer that has refused so often in a row, with nothing in its way, is blocked.
const MOST_REFUSALS: u32 = 200;
const DAY: i64 = 86_400;

#[derive(Clone)]
struct Places {
    store: PathBuf,
    /// A link whose target is the number of seconds by which every process's clock is wrong.
    clock: PathBuf,
}

impl Places {
    fn open(&self, options: Options) -> Result<Store> {
        let clock = self.clock.clone();
        let disk = Tap::new(OsDisk, |_| Verdict::Proceed).with_clock(move |now| {
            let error: i64 = fs::read_link(&clock).unwrap().to_str().unwrap().parse().unwrap();
            let step = Duration::from_secs(error.unsigned_abs());
            if error < 0 { now - step } else { now + step }
        });
        sample::open(&disk, &self.store, &options.lock_timeout(Duration::from_millis(300)))
    }

    fn set_clock_error(&self, seconds: i64) -> Checked {
        let next = self.clock.with_extension("next");
        std::os::unix::fs::symlink(seconds.to_string(), &next)?;
        Ok(fs::rename(next, &self.clock)?)
    }
}

fn commit(store: &Store, writer: i64, nth: i64) -> Result<Commit> {
    let (own, new) = (writer * IDS_PER_WRITER, churned(writer, nth));
    let transaction = store.with_commit_key(format!("{writer} {nth}")).begin()?;
    for name in ["t", "keyed"] {
        let table = transaction.table(name)?;
        table.delete(col("id").ge(own).and(col("id").lt(new.start - (KEPT - 1) * MANY)))?;
        table.append(rows(new.clone(), "soak"))?;
    }
    transaction.commit()
}

/// The child. It starts with a commit that may be there already, and answers once for each try.
fn write_for_ever(places: &Places, writer: i64, mut nth: i64) -> ! {
    let mut store = None;
    loop {
        let opened = store.take().map_or_else(|| places.open(Options::new()), Ok);
        match opened.and_then(|opened| commit(store.insert(opened), writer, nth)) {
            Ok(_) => {
                nth += 1;
                child::answer(&nth.to_string());
            }
            Err(error) if [ErrorKind::Busy, ErrorKind::DiskFull].contains(&error.kind()) => {
                child::answer("refused")
            }
            Err(error) => child::answer(&format!("{:?}: {error}", error.kind())),
        }
        if nth % 101 == 100 {
            store = None;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

struct Writer {
    number: i64,
    child: Child,
    acknowledged: i64,
}

impl Writer {
    /// It sends its last acknowledged commit again, which its commit key must keep out.
    fn start(places: &Places, number: i64, acknowledged: i64) -> Writer {
        let first = (acknowledged - 1).max(0);
        let role = format!("{}\n{}\n{number}\n{first}", places.store.display(), places.clock.display());
        Writer {
            number,
            child: Child::start("soak::nothing_is_lost_and_nobody_is_blocked", &role),
            acknowledged,
        }
    }

    /// Whether the answer tells of a new commit.
    fn note(&mut self, answer: &str) -> Checked<bool> {
        let before = self.acknowledged;
        if answer != "refused" {
            let commits: i64 = answer.parse().map_err(|_| format!("writer {} said {answer}", self.number))?;
            self.acknowledged = commits.max(before);
        }
        Ok(self.acknowledged > before)
    }

    fn catch_up(&mut self) -> Checked {
        self.child.heard().iter().try_for_each(|answer| self.note(answer).map(drop))
    }

    fn await_answer(&mut self) -> Checked<bool> {
        self.catch_up()?;
        let answer = self.child.hear();
        self.note(&answer)
    }

    fn await_commit(&mut self) -> Checked {
        for _ in 0..MOST_REFUSALS {
            if self.await_answer()? {
                return Ok(());
            }
        }
        Err(format!("writer {} is blocked", self.number).into())
    }

    fn kill(&mut self) -> Checked {
        self.child.kill().iter().try_for_each(|answer| self.note(answer).map(drop))
    }
}

struct Soak {
    places: Places,
    writers: Vec<Writer>,
    /// Where a file can fill the store's file system, if that is a small one.
    ballast: Option<PathBuf>,
}

impl Soak {
    /// Both tables hold each writer's last commits, whole and once, and none that was acknowledged is missing.
    fn check(&self, options: Options) -> Checked {
        let mut tries = (0..MOST_REFUSALS).map(|_| self.places.open(options.clone())?.snapshot());
        let snapshot = tries.find(|tried| !matches!(tried, Err(error) if error.kind() == ErrorKind::Busy));
        let snapshot = snapshot.ok_or("a reader is blocked")??;
        let found = ids(&snapshot.table("t")?)?;
        ensure!(found == ids(&snapshot.table("keyed")?)?, "a commit is in one table only");
        for Writer { number, acknowledged, .. } in &self.writers {
            let own: Vec<_> = found.iter().copied().filter(|id| id / IDS_PER_WRITER == *number).collect();
            let commits = own.last().map_or(0, |id| id % IDS_PER_WRITER / MANY + 1);
            ensure!(commits >= *acknowledged, "writer {number} has {commits} commits of {acknowledged}");
            let last = (commits - KEPT).max(0)..commits;
            let whole: Vec<_> = last.flat_map(|nth| churned(*number, nth)).collect();
            ensure!(own == whole, "writer {number} has a commit that is partial, doubled or missing");
        }
        Ok(())
    }

    fn replace(&mut self, at: usize) {
        let Writer { number, acknowledged, .. } = self.writers[at];
        self.writers[at] = Writer::start(&self.places, number, acknowledged);
    }

    /// The others answer meanwhile, if only that they timed out.
    fn stop(&mut self, at: usize, rng: &mut Rng) -> Checked {
        self.writers[at].child.signal(libc::SIGSTOP);
        for other in (0..self.writers.len()).filter(|other| *other != at) {
            self.writers[other].await_answer()?;
            self.writers[other].await_answer()?;
        }
        if rng.bool() {
            self.writers[at].child.signal(libc::SIGCONT);
        } else {
            self.writers[at].kill()?;
            self.replace(at);
        }
        Ok(())
    }

    fn kill_all(&mut self, rng: &mut Rng) -> Checked {
        self.writers.iter_mut().try_for_each(Writer::kill)?;
        self.check(Options::new().read_only(rng.bool()))?;
        (0..self.writers.len()).for_each(|at| self.replace(at));
        Ok(())
    }

    fn fill(&mut self, ballast: &Path, rng: &mut Rng) -> Checked {
        let mut file = fs::File::create(ballast)?;
        for size in [1 << 20, 4096] {
            while file.write_all(&vec![1; size]).is_ok() {}
        }
        for _ in 0..rng.u32(1..30) {
            self.writers.iter_mut().try_for_each(|writer| writer.await_answer().map(drop))?;
        }
        if rng.bool() {
            self.kill_all(rng)?;
        }
        self.check(Options::new())?;
        Ok(fs::remove_file(ballast)?)
    }

    fn disturb(&mut self, rng: &mut Rng) -> Checked {
        let at = rng.usize(..self.writers.len());
        std::thread::sleep(Duration::from_micros(rng.u64(..100_000)));
        match (rng.u32(..10), self.ballast.clone()) {
            (0..3, _) => self.writers[at].kill().map(|()| self.replace(at))?,
            (3..6, _) => self.stop(at, rng)?,
            (6, _) => self.kill_all(rng)?,
            (7, Some(ballast)) => self.fill(&ballast, rng)?,
            _ => {
                let to_1970 = -i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs())?;
                let errors = [0, 3600, -3600, 30 * DAY, -30 * DAY, 3650 * DAY, to_1970];
                self.places.set_clock_error(errors[rng.usize(..errors.len())])?;
            }
        }
        self.writers.iter_mut().try_for_each(Writer::await_commit)?;
        self.check(Options::new().read_only(rng.bool()))
    }
}

fn soak(rng: &mut Rng) -> Checked {
    let small = std::env::var_os("BERGY_SMALL_DISK");
    let dir = small.as_ref().map_or_else(tempfile::tempdir, tempfile::tempdir_in)?;
    let outside = tempfile::tempdir()?;
    let places = Places { store: dir.path().join("store"), clock: outside.path().join("clock") };
    places.set_clock_error(0)?;
    let store = places.open(Options::new())?;
    store.create_table(table("t").partition_by("site"))?;
    store.create_table(table("keyed").primary_key(["id"]))?;
    store.set_config("retention.age", "0")?;
    store.set_config("retention.commits", "20")?;
    store.close()?;

    let writers = (0..WRITERS).map(|number| Writer::start(&places, number, 0)).collect();
    let mut soak = Soak { places, writers, ballast: small.map(|_| dir.path().join("ballast")) };
    let length = Duration::from_secs(campaign::setting("BERGY_SOAK_SECONDS").unwrap_or(0));
    let start = Instant::now();
    let mut faults = 0;
    while faults < 10 || start.elapsed() < length {
        soak.disturb(rng).map_err(|problem| format!("at fault {faults}: {problem}"))?;
        faults += 1;
    }
    soak.writers.iter_mut().try_for_each(Writer::kill)?;
    soak.check(Options::new())?;
    let commits: i64 = soak.writers.iter().map(|writer| writer.acknowledged).sum();
    campaign::report(faults, &format!("kills, stops, clock steps and full disks, among {commits} commits"));
    state::verify(&soak.places.open(Options::new())?)
}

#[test]
fn nothing_is_lost_and_nobody_is_blocked() {
    if let Some(role) = child::role() {
        let [store, clock, writer, first] = role.split('\n').collect::<Vec<_>>()[..] else {
            panic!("{role}")
        };
        let places = Places { store: store.into(), clock: clock.into() };
        write_for_ever(&places, writer.parse().unwrap(), first.parse().unwrap());
    }
    campaign::run(1, |_, rng| soak(rng));
}
