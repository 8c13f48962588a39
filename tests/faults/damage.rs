//! Damaged and missing files give the right rows, or an error that names the file.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bergy::unstable::{self, Disk, OsDisk, Tuning};
use bergy::{Error, ErrorKind, Store};
use bergy_tests::SimDisk;
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::fixture::{FORMAT_1, FORMAT_2, Fixture};
use crate::sample::{self, STORE, rows};
use crate::state;
use crate::survey::Answer;

const PAGE: usize = 4096;

/// The stored fixture of format 1, unharmed.
pub static WHOLE: LazyLock<SimDisk> = LazyLock::new(|| FORMAT_1.on_new_disk());

/// A stored fixture in the states that are harmed.
pub struct Sample {
    pub fixture: Fixture,
    pub closed: SimDisk,
    /// After its writer was killed, so that the next open has to repair the catalog. Each commit went to a
    /// checkpoint, and without the last it gives another answer.
    killed: SimDisk,
    answers: Vec<Vec<String>>,
}

impl Sample {
    fn of(fixture: Fixture) -> Self {
        let closed = fixture.on_new_disk();
        let store = sample::open(&closed, STORE, &sample::options()).unwrap();
        let answers = (fixture.survey)(&store).into_iter().map(|(_, answer)| answer.unwrap()).collect();
        store.close().unwrap();

        let disk = closed.fork();
        let tuning = Tuning { checkpoint_bytes: 1, ..sample::tuning() };
        let store = unstable::open(&sample::options().exclusive(true), STORE, Arc::new(disk.clone()), tuning)
            .unwrap();
        for age in ["1d", "forever"] {
            store.set_config("retention.age", age).unwrap();
        }
        Self { fixture, closed, killed: disk.fork(), answers }
    }

    fn expected(&self, store: &Store) -> impl Iterator<Item = ((String, Answer), &Vec<String>)> {
        (self.fixture.survey)(store).into_iter().zip(&self.answers)
    }
}

/// One of each format.
pub static SAMPLES: LazyLock<[Sample; 2]> = LazyLock::new(|| [FORMAT_1, FORMAT_2].map(Sample::of));

/// What can befall a file.
#[derive(Clone, Copy, Debug)]
pub enum Harm {
    FlipBit,
    FlipBitNearStart,
    FlipBitNearEnd,
    ZeroSector,
    Scribble,
    Truncate,
    Empty,
    Extend,
    /// It gets the bytes of another file of its kind.
    Swap,
    Remove,
}

/// Flips are the most varied, so they come up most.
const HARMS: [Harm; 16] = {
    use Harm::*;
    let f = FlipBit;
    [
        f,
        f,
        f,
        f,
        f,
        f,
        f,
        FlipBitNearStart,
        FlipBitNearEnd,
        ZeroSector,
        Scribble,
        Truncate,
        Empty,
        Extend,
        Swap,
        Remove,
    ]
};

/// The files of the fixture whose names end so.
pub fn files(ending: &str) -> Vec<PathBuf> {
    WHOLE.files().into_iter().filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

/// The files of the store at `root` that have this extension.
fn files_of(disk: &impl Disk, root: &Path, extension: &str) -> Vec<PathBuf> {
    let folder = match extension {
        "parquet" => root.join("data"),
        "log" => root.join("log"),
        _ => return vec![root.join("catalog.redb")],
    };
    let mut names = disk.list(&folder).unwrap();
    names.sort();
    names.into_iter().map(|name| folder.join(name)).collect()
}

/// Harms one file, and says how, unless that left it as it was.
pub fn harm(disk: &impl Disk, path: &Path, harm: Harm, rng: &mut Rng) -> Option<String> {
    let before = disk.map(path).unwrap().to_vec();
    let mut bytes = before.clone();
    let len = bytes.len();
    // Much of the catalog and the log is padding, so aim near a byte that is not zero.
    let aims = std::iter::repeat_with(|| rng.usize(..len.max(1))).take(10_000);
    let aim = aims.into_iter().find(|at| bytes.get(*at).is_some_and(|byte| *byte != 0)).unwrap_or(0);
    let at = match harm {
        Harm::FlipBitNearStart => rng.usize(..320),
        Harm::FlipBitNearEnd => len.saturating_sub(rng.usize(1..320)),
        _ => aim + rng.usize(..4),
    };
    let at = at.min(len.saturating_sub(1));
    match harm {
        Harm::Remove => return disk.remove(path).map(|()| Some("removed".into())).unwrap(),
        Harm::Extend => bytes.extend(std::iter::repeat_with(|| rng.u8(..)).take(1 + at % 5000)),
        _ if bytes.is_empty() => {}
        Harm::FlipBit | Harm::FlipBitNearStart | Harm::FlipBitNearEnd => bytes[at] ^= 1 << rng.u8(..8),
        Harm::ZeroSector => bytes[at / 512 * 512..(at / 512 * 512 + 512).min(len)].fill(0),
        Harm::Scribble => rng.fill(&mut bytes[at..(at + 1 + at % 64).min(len)]),
        Harm::Truncate => bytes.truncate(at),
        Harm::Empty => bytes.clear(),
        Harm::Swap => {
            let extension = path.extension().map_or("", |extension| extension.to_str().unwrap());
            bytes = WHOLE.map(&rng.choice(files(extension)).unwrap()).unwrap().to_vec();
        }
    }
    sample::put(disk, path, &bytes);
    (bytes != before).then(|| format!("{harm:?} at {at}"))
}

/// Changes the catalog, a data file or a log segment of a copy of the fixture.
pub fn harm_any(disk: &impl Disk, root: &Path, rng: &mut Rng) -> (PathBuf, String) {
    loop {
        let kind = rng
            .choice(["redb", "redb", "redb", "redb", "parquet", "parquet", "parquet", "log", "log"])
            .unwrap();
        let path = rng.choice(files_of(disk, root, kind)).unwrap();
        // The only other catalog is a sound one.
        let kind_of_harm = rng.choice(HARMS).filter(|harm| kind != "redb" || !matches!(harm, Harm::Swap));
        if let Some(how) = kind_of_harm.and_then(|how| harm(disk, &path, how, rng)) {
            return (path, how);
        }
    }
}

fn names(error: &Error, file: &Path) -> Checked {
    let named =
        error.file() == Some(file) && error.to_string().contains(file.file_name().unwrap().to_str().unwrap());
    ensure!(
        named && error.kind() == ErrorKind::Corrupt,
        "{:?} about {:?}: {error}",
        error.kind(),
        error.file()
    );
    Ok(())
}

/// Every answer is right, or an error that names the file. True if there was such an error.
fn question(sample: &Sample, store: &Store, file: &Path) -> Checked<bool> {
    let mut noticed = false;
    for ((question, answer), expected) in sample.expected(store) {
        noticed |= answer.is_err();
        match answer {
            Ok(lines) => ensure!(lines == *expected, "wrong answer for {question}: {lines:?}"),
            Err(error) => names(&error, file).map_err(|problem| format!("{question}: {problem}"))?,
        }
    }
    Ok(noticed)
}

/// True if the damage was reported.
fn examine(
    sample: &Sample,
    disk: impl Disk + Clone,
    root: &Path,
    file: &Path,
    rng: &mut Rng,
) -> Checked<bool> {
    let options = sample::options().memory_maps(rng.bool()).exclusive(rng.u8(..4) == 0);
    let store = match sample::open(&disk, root, &options) {
        Ok(store) => store,
        Err(error) => return names(&error, file).map(|()| true),
    };
    let noticed = question(sample, &store, file)?;
    let reported = match store.verify() {
        Ok(verified) => {
            ensure!(
                verified.damage.iter().all(|damage| damage.file == file),
                "verify blames {:?}",
                verified.damage
            );
            !verified.damage.is_empty()
        }
        Err(error) => names(&error, file).map(|()| true)?,
    };
    ensure!(reported || !noticed, "verify passes, though a read failed");
    if rng.u8(..3) == 0 {
        go_on(sample, &store, file, reported)?;
    }
    Ok(reported)
}

/// The same, and fails at any panic: one that is caught would still print its message.
fn examine_calmly(
    sample: &Sample,
    disk: impl Disk + Clone,
    root: &Path,
    file: &Path,
    rng: &mut Rng,
) -> Checked<bool> {
    match campaign::with_panics(|| examine(sample, disk, root, file, rng)) {
        (Some(outcome), panics) if panics.is_empty() => outcome,
        (_, panics) => Err(format!("a panic at {panics:?}").into()),
    }
}

/// Writes and maintenance on a damaged store work or name the file, and never make wrong rows of the damage.
fn go_on(sample: &Sample, store: &Store, file: &Path, damaged: bool) -> Checked {
    let write = || store.create_table(sample::table("new"))?.append(rows(0..3, "new"));
    let outcomes =
        [write().map(drop), store.compact().map(drop), store.vacuum_with(sample::everything()).map(drop)];
    for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        names(error, file)
            .map_err(|problem| format!("a write, with damage reported: {damaged}: {problem}"))?;
    }
    for ((question, answer), expected) in sample.expected(store) {
        match answer {
            _ if !question.starts_with("rows") => {}
            Ok(lines) => ensure!(lines == *expected, "wrong answer for {question} after writes"),
            Err(error) => names(&error, file)?,
        }
    }
    if outcomes[0].is_ok() {
        match store.table("new").and_then(|table| state::lines(table.scan().run()?)) {
            Ok(lines) => ensure!(lines.len() == 3, "the new rows are lost"),
            Err(error) => names(&error, file)?,
        }
    }
    Ok(())
}

/// Harms a new copy of the fixture. True if the damage was reported.
fn trial(number: u64, rng: &mut Rng) -> Checked<bool> {
    fn on(sample: &Sample, disk: impl Disk + Clone, root: &Path, rng: &mut Rng) -> Checked<bool> {
        let (file, how) = harm_any(&disk, root, rng);
        let outcome = examine_calmly(sample, disk, root, &file, rng);
        outcome.map_err(|problem| format!("{} {how}: {problem}", file.display()).into())
    }
    let sample = &SAMPLES[rng.usize(..2)];
    // Some are on the real disk, where a bad memory map is a signal.
    if number.is_multiple_of(10) {
        let dir = tempfile::tempdir()?;
        sample.fixture.unpack(&OsDisk, dir.path());
        sample::open(&OsDisk, dir.path(), &sample::options())?.close()?;
        return on(sample, OsDisk, dir.path(), rng);
    }
    on(
        sample,
        if number.is_multiple_of(3) { sample.killed.fork() } else { sample.closed.fork() },
        Path::new(STORE),
        rng,
    )
}

#[test]
fn damage_gives_the_right_rows_or_an_error_that_names_the_file() {
    let (count, harmless) = (campaign::setting("BERGY_DAMAGED").unwrap_or(120), AtomicU64::new(0));
    campaign::run(count, |number, rng| {
        // Damage to padding or a free page is checked like any other, but does not count.
        for _ in 0..100 {
            if trial(number, rng)? {
                return Ok(());
            }
            harmless.fetch_add(1, Relaxed);
        }
        Err("no damage is reported".into())
    });
    campaign::report(count, "damaged stores that reported it, and gave no wrong answer");
    campaign::report(harmless.into_inner(), "more whose damage hit unused bytes, and that read right");
}

#[test]
fn damage_to_the_lock_or_the_reserve_does_no_harm() {
    campaign::run(6, |number, rng| {
        let (disk, file) = (WHOLE.fork(), &files(["lock", "reserve"][number as usize % 2])[0]);
        harm(&disk, file, [Harm::Remove, Harm::Empty, Harm::Extend][number as usize / 2], rng);
        let store = sample::open(&disk, STORE, &sample::options())?;
        ensure!(!question(&SAMPLES[0], &store, file)?, "a read failed");
        store.create_table(sample::table("new"))?.append(rows(0..3, "new"))?;
        state::verify(&store)
    });
}

/// Changes the catalog of a store that was closed for an even `number`, and of one whose writer was killed for an odd.
fn examine_catalog(
    sample: &Sample,
    number: u64,
    rng: &mut Rng,
    change: impl FnOnce(&mut Vec<u8>),
) -> Checked<bool> {
    let disk = if number.is_multiple_of(2) { sample.closed.fork() } else { sample.killed.fork() };
    let catalog = &files("redb")[0];
    let mut bytes = disk.map(catalog)?.to_vec();
    change(&mut bytes);
    sample::put(&disk, catalog, &bytes);
    examine_calmly(sample, disk, Path::new(STORE), catalog, rng)
}

/// No checksum of redb's covers them. The first is the flag that says which commit is the newest.
#[test]
fn flipped_flags_and_sizes_in_the_header_of_the_catalog_undo_no_commit() {
    const BYTES: std::ops::Range<usize> = 9..32;
    let bytes = if campaign::setting("BERGY_DAMAGED").is_some() { BYTES.len() } else { 1 };
    campaign::run(bytes as u64 * 16, |number, rng| {
        let flip = |bytes: &mut Vec<u8>| bytes[BYTES.start + number as usize / 16] ^= 1 << (number / 2 % 8);
        SAMPLES.iter().try_for_each(|sample| examine_catalog(sample, number, rng, flip).map(drop))
    });
}

/// Such a length looks like one that redb could have set.
#[test]
fn a_catalog_that_lost_or_gained_whole_pages_gives_no_wrong_answer() {
    campaign::run(campaign::setting("BERGY_DAMAGED").map_or(8, |_| 100), |number, rng| {
        let share = rng.f64() * 1.2;
        let resize = |bytes: &mut Vec<u8>| {
            bytes.resize(((bytes.len() as f64 * share) as usize).next_multiple_of(PAGE), 0)
        };
        SAMPLES.iter().try_for_each(|sample| examine_catalog(sample, number, rng, resize).map(drop))
    });
}

/// The records of a freed page pass their own checksums. A wrong pointer or a lost write brings one back.
#[test]
fn an_older_copy_of_a_catalog_page_is_not_believed() {
    let whole = SAMPLES[0].killed.map(&files("redb")[0]).unwrap();
    // The leaves with the first records, among which is the retention rule that was last changed.
    let copies: Vec<_> = (0..whole.len())
        .step_by(PAGE)
        .filter(|at| whole[*at] == 1 && whole[*at..at + PAGE].windows(5).any(|keys| keys == [0, 1, 3, 4, 5]))
        .collect();
    let reported = AtomicU64::new(0);
    campaign::run(copies.len().pow(2) as u64, |number, rng| {
        let (from, to) = (copies[number as usize / copies.len()], copies[number as usize % copies.len()]);
        let copy = |bytes: &mut Vec<u8>| bytes.copy_within(from..from + PAGE, to);
        reported.fetch_add(examine_catalog(&SAMPLES[0], 1, rng, copy)?.into(), Relaxed);
        Ok(())
    });
    assert!(reported.into_inner() > 0, "no page was replaced by an older one");
}

#[test]
fn a_store_that_lost_its_catalog_is_not_taken_for_a_new_one() {
    for how in [Harm::Remove, Harm::Empty] {
        let (disk, catalog) = (WHOLE.fork(), &files("redb")[0]);
        harm(&disk, catalog, how, &mut Rng::with_seed(0));
        let before = disk.files();
        names(&sample::open(&disk, STORE, &sample::options()).err().unwrap(), catalog).unwrap();
        assert_eq!(disk.files(), before);
    }
}
