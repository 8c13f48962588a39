//! Damaged and missing files give the right rows, or an error that names the file.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bergy::unstable::{self, Disk, OsDisk, Tuning};
use bergy::{Error, ErrorKind, Store};
use bergy_tests::SimDisk;
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::sample::{self, STORE, rows};
use crate::survey::survey;
use crate::{fixture, state};

/// The stored fixture, unharmed.
pub static WHOLE: LazyLock<SimDisk> = LazyLock::new(|| {
    let disk = SimDisk::new(1);
    fixture::unpack(&disk, Path::new(STORE));
    disk
});

/// The same after its writer was killed, so that the next open has to recover the catalog.
static KILLED: LazyLock<SimDisk> = LazyLock::new(|| {
    let disk = WHOLE.fork();
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    store.set_config("retention.age", "forever").unwrap();
    disk.fork()
});

static ANSWERS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let store = sample::open(&WHOLE.fork(), STORE, &sample::options()).unwrap();
    survey(&store).into_iter().map(|(_, answer)| answer.unwrap()).collect()
});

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

/// Harms one file, and says how.
pub fn harm(disk: &impl Disk, path: &Path, harm: Harm, rng: &mut Rng) -> String {
    let mut bytes = disk.map(path).unwrap().to_vec();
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
        Harm::Remove => return disk.remove(path).map(|()| "removed".into()).unwrap(),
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
    format!("{harm:?} at {at}")
}

/// Harms a random file of a copy of the fixture.
pub fn harm_any(disk: &impl Disk, root: &Path, rng: &mut Rng) -> (PathBuf, String) {
    let kinds =
        ["redb", "redb", "redb", "redb", "parquet", "parquet", "parquet", "log", "log", "lock", "reserve"];
    let kind = rng.choice(kinds).unwrap();
    let path = root.join(rng.choice(files(kind)).unwrap().strip_prefix(STORE).unwrap());
    let how = harm(disk, &path, rng.choice(HARMS).unwrap(), rng);
    (path, how)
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
fn question(store: &Store, file: &Path) -> Checked<bool> {
    let mut noticed = false;
    for ((question, answer), expected) in survey(store).into_iter().zip(ANSWERS.iter()) {
        noticed |= answer.is_err();
        match answer {
            Ok(lines) => ensure!(lines == *expected, "wrong answer for {question}: {lines:?}"),
            Err(error) => names(&error, file).map_err(|problem| format!("{question}: {problem}"))?,
        }
    }
    Ok(noticed)
}

/// True if the damage was reported.
fn examine(disk: impl Disk, root: &Path, file: &Path, rng: &mut Rng) -> Checked<bool> {
    let options = sample::options().memory_maps(rng.bool()).exclusive(rng.u8(..4) == 0);
    // With nothing checked at open, the catalog is read as a large one is.
    let checked_catalog_bytes = if rng.bool() { 0 } else { Tuning::default().checked_catalog_bytes };
    let tuning = Tuning { checked_catalog_bytes, ..sample::tuning() };
    let store = match unstable::open(&options, root, Arc::new(disk), tuning) {
        Ok(store) => store,
        Err(error) => return names(&error, file).map(|()| true),
    };
    let noticed =
        question(&store, file).map_err(|problem| format!("checked {checked_catalog_bytes}: {problem}"))?;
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
        go_on(&store, file, reported)?;
    }
    Ok(reported)
}

/// Writes and maintenance on a damaged store work or name the file, and never make wrong rows of the damage.
fn go_on(store: &Store, file: &Path, damaged: bool) -> Checked {
    let write = || store.create_table(sample::table("new"))?.append(rows(0..3, "new"));
    let outcomes =
        [write().map(drop), store.compact().map(drop), store.vacuum_with(sample::everything()).map(drop)];
    for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        names(error, file)
            .map_err(|problem| format!("a write, with damage reported: {damaged}: {problem}"))?;
    }
    for ((question, answer), expected) in survey(store).into_iter().zip(ANSWERS.iter()) {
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

#[test]
fn damage_gives_the_right_rows_or_an_error_that_names_the_file() {
    let (count, reported) = (campaign::setting("BERGY_DAMAGED").unwrap_or(200), AtomicU64::new(0));
    campaign::run(count, |number, rng| {
        // Some are on the real disk, where a bad memory map is a signal.
        let dir = (number % 10 == 0).then(tempfile::tempdir).transpose()?;
        let (file, how, outcome);
        if let Some(dir) = &dir {
            fixture::unpack(&OsDisk, dir.path());
            (file, how) = harm_any(&OsDisk, dir.path(), rng);
            outcome = examine(OsDisk, dir.path(), &file, rng);
        } else {
            let disk = if number % 3 == 0 { KILLED.fork() } else { WHOLE.fork() };
            (file, how) = harm_any(&disk, Path::new(STORE), rng);
            outcome = examine(disk, Path::new(STORE), &file, rng);
        }
        let outcome = outcome.map_err(|problem| format!("{} {how}: {problem}", file.display()))?;
        reported.fetch_add(u64::from(outcome), Relaxed);
        Ok(())
    });
    let reported = reported.into_inner();
    assert!(reported > count / 3, "most of the damage missed");
    campaign::report(count, &format!("damaged stores: {reported} reported it, and the rest read right"));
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
