//! A rescue saves what is intact, and its report owns up to all that is missing or doubtful.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bergy::unstable::{self, Disk};
use bergy::{ErrorKind, Index, Rescued};
use bergy_tests::SimDisk;
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::damage::{Harm, WHOLE, files, harm, harm_any};
use crate::sample::{self, MANY, STORE, rows, table};
use crate::state::{self, Tables};

const SAVED: &str = "/saved";

fn tables(disk: &SimDisk, path: &str) -> Tables {
    state::tables(&sample::open(disk, path, &sample::options()).unwrap().snapshot().unwrap()).unwrap()
}

static HEAD: LazyLock<Tables> = LazyLock::new(|| tables(&WHOLE.fork(), STORE));

fn rescue(disk: &SimDisk) -> Checked<(Rescued, Tables)> {
    let report = unstable::rescue(&sample::options(), STORE, SAVED, Arc::new(disk.clone()))?;
    let saved = tables(disk, SAVED);
    let counts = report.tables.iter().map(|table| (&table.name, table.rows_saved as usize));
    ensure!(
        counts.collect::<BTreeSet<_>>() == saved.iter().map(|(name, rows)| (name, rows.len())).collect(),
        "{report:?}"
    );
    Ok((report, saved))
}

/// True if every table came back whole.
fn check_honesty(report: &Rescued, saved: &Tables, truth: &Tables) -> Checked<bool> {
    let says = |text: &str| report.problems.iter().any(|problem| problem.contains(text));
    let list_is_lost = says("list of tables is lost");
    for name in saved.keys().filter(|name| !truth.contains_key(*name)) {
        ensure!(
            list_is_lost || says(&format!("{name:?}: these rows")),
            "{name} came from nowhere: {report:?}"
        );
    }
    for (name, rows) in truth.iter().filter(|(name, rows)| saved.get(*name) != Some(rows)) {
        let Some(got) = saved.get(name) else {
            ensure!(list_is_lost || says(&format!("{name:?} is lost")), "{name} went missing: {report:?}");
            continue;
        };
        ensure!(says(&format!("table {name:?}:")), "{name} differs, unreported: {report:?}");
        if !says(&format!("{name:?}: its")) {
            let lost = report.tables.iter().find(|table| table.name == *name).unwrap().rows_lost as usize;
            ensure!(got.iter().all(|row| rows.contains(row)), "{name} has wrong rows: {report:?}");
            ensure!(got.len() + lost == rows.len(), "{name} has the wrong count of lost rows: {report:?}");
        }
    }
    Ok(truth.iter().all(|(name, rows)| saved.get(name) == Some(rows)))
}

#[test]
fn a_rescue_after_any_damage_reports_every_table_that_differs() {
    let (count, whole) =
        (campaign::setting("BERGY_DAMAGED").map_or(60, |count| count / 4), AtomicU64::new(0));
    campaign::run(count, |_, rng| {
        let disk = WHOLE.fork();
        let (file, how) = harm_any(&disk, Path::new(STORE), rng);
        let outcome = rescue(&disk).and_then(|(report, saved)| check_honesty(&report, &saved, &HEAD));
        whole.fetch_add(
            outcome.map_err(|problem| format!("{} {how}: {problem}", file.display()))?.into(),
            Relaxed,
        );
        Ok(())
    });
    campaign::report(count, &format!("rescues of damaged stores: {} saved every row", whole.into_inner()));
}

#[test]
fn a_catalog_without_its_header_gives_every_table_back_and_is_left_as_it_was() {
    let (disk, catalog) = (WHOLE.fork(), &files("redb")[0]);
    let mut bytes = disk.map(catalog).unwrap().to_vec();
    bytes[..4096].fill(0);
    sample::put(&disk, catalog, &bytes);
    let (report, saved) = rescue(&disk).unwrap();
    assert_eq!(saved, *HEAD, "{report:?}");
    assert!(report.problems[0].contains("catalog.redb"), "{report:?}");
    let people = sample::open(&disk, SAVED, &sample::options()).unwrap().table("people").unwrap();
    assert_eq!(people.describe().unwrap().primary_key, ["id"]);
    assert!(disk.map(catalog).unwrap() == bytes);
}

#[test]
fn freed_pages_of_the_catalog_bring_back_no_deleted_row() {
    campaign::run(campaign::setting("BERGY_DAMAGED").map_or(4, |count| count / 100), |number, rng| {
        let disk = SimDisk::new(number);
        let store = sample::open(&disk, STORE, &sample::options())?;
        let keyed = store.create_table(table("t").primary_key(["id"]).partition_by("site"))?;
        for step in 0..30 {
            let first = rng.i64(0..20);
            match rng.u8(..10) {
                0 => keyed.compact().map(drop),
                1 => store.vacuum_with(sample::everything()).map(drop),
                2 | 3 => keyed.delete(bergy::col("id").between(first, first + 3)).map(drop),
                _ => keyed.upsert(rows(first..first + rng.i64(1..6), &step.to_string())).map(drop),
            }?;
        }
        let (truth, disk) = (state::tables(&store.snapshot()?)?, disk.fork());
        disk.open(&Path::new(STORE).join("catalog.redb"), unstable::Mode::Write)?.write(0, &[0; 512])?;
        let (report, saved) = rescue(&disk)?;
        ensure!(check_honesty(&report, &saved, &truth)?, "{report:?}");
        Ok(())
    });
}

#[test]
fn without_a_catalog_the_rows_of_the_log_and_of_data_files_are_saved_as_unlisted() {
    let disk = SimDisk::new(0);
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    let keyed = store.create_table(table("t").primary_key(["id"])).unwrap();
    for ids in [0..2, 2..2 + MANY, 100..103] {
        keyed.append(rows(ids, "row")).unwrap();
    }
    let truth = state::tables(&store.snapshot().unwrap()).unwrap();
    let in_log: u64 =
        keyed.layout().unwrap().pieces.iter().filter(|p| p.path.is_none()).map(|p| p.rows).sum();
    keyed.delete("id = 1").unwrap();
    store.close().unwrap();
    disk.remove(&Path::new(STORE).join("catalog.redb")).unwrap();

    let (report, saved) = rescue(&disk.fork()).unwrap();
    assert_eq!(saved, [("t_unlisted".to_owned(), truth["t"].clone())].into(), "{report:?}");
    assert!(report.problems.iter().any(|problem| problem.contains("may have been deleted")), "{report:?}");

    // The file's own checksums still keep damaged rows out.
    let mut data = disk.files();
    data.retain(|path| path.starts_with(Path::new(STORE).join("data")));
    for file in &data {
        disk.open(file, unstable::Mode::Write).unwrap().write(30, b"damage").unwrap();
    }
    let (report, saved) = rescue(&disk).unwrap();
    assert_eq!(saved["t_unlisted"].len() as u64, in_log);
    let name = data[0].file_name().unwrap().to_str().unwrap();
    assert!(report.problems.iter().any(|problem| problem.contains(name)), "{report:?}");
}

#[test]
fn without_a_catalog_rows_of_every_type_are_saved() {
    let disk = WHOLE.fork();
    harm(&disk, &files("redb")[0], Harm::Remove, &mut Rng::with_seed(0));
    let (report, saved) = rescue(&disk).unwrap();
    assert!(report.tables.iter().all(|table| table.rows_lost == 0), "{report:?}");
    for name in ["types", "parts"] {
        assert!(HEAD[name].iter().all(|row| saved[&format!("{name}_unlisted")].contains(row)), "{name}");
    }
    assert!(HEAD["people"].iter().all(|row| saved.values().any(|rows| rows.contains(row))));
}

#[test]
fn a_rescue_saves_branches_and_clones_and_builds_indexes_anew() {
    let disk = SimDisk::new(0);
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    let plain = store.create_table(table("t").index(Index::on(["note"]))).unwrap();
    plain.append(rows(0..MANY, "row")).and(plain.clone_as("copy", None)).unwrap();
    store.create_branch("gone", None).unwrap().table("t").unwrap().append(rows(-2..0, "gone")).unwrap();
    store.drop_branch("gone").unwrap();
    let branch = store.create_branch("fix", None).unwrap();
    // Updated rows of a table with no key carry a hidden column, in a data file and in the log.
    for filter in ["id >= 0", "id = 1"] {
        branch.table("t").unwrap().update([("site", "site + 2")], filter).unwrap();
    }
    let mut truth = state::tables(&store.snapshot().unwrap()).unwrap();
    let fixed = state::tables(&branch.snapshot().unwrap()).unwrap().remove("t").unwrap();
    store.close().unwrap();

    let headless = disk.fork();
    let catalog = Path::new(STORE).join("catalog.redb");
    headless.open(&catalog, unstable::Mode::Write).unwrap().write(0, &[0; 512]).unwrap();
    let (report, saved) = rescue(&headless).unwrap();
    assert!(truth.iter().all(|(name, rows)| saved[name] == *rows), "{report:?}");
    assert!(saved.iter().any(|(name, rows)| name.starts_with("t@") && *rows == fixed), "{report:?}");

    let bare = disk.fork();
    bare.remove(&catalog).unwrap();
    let (report, saved) = rescue(&bare).unwrap();
    let is_saved = |row| saved.values().any(|rows| rows.contains(row));
    assert!(truth["t"].iter().chain(&fixed).all(is_saved), "{report:?}");

    let (report, saved) = rescue(&disk).unwrap();
    truth.insert("t@fix".to_owned(), fixed);
    assert_eq!((saved, report.problems), (truth, vec![]));
    let copy = sample::open(&disk, SAVED, &sample::options()).unwrap().table("copy").unwrap();
    assert_eq!(copy.describe().unwrap().indexes.len(), 1);
}

#[test]
fn a_rescue_needs_a_store_and_an_empty_destination() {
    let disk = Arc::new(WHOLE.fork());
    let kind = |from, to| unstable::rescue(&sample::options(), from, to, disk.clone()).unwrap_err().kind();
    assert_eq!(kind("/nowhere", SAVED), ErrorKind::NotFound);
    assert_eq!(kind(STORE, STORE), ErrorKind::InvalidInput);
    assert_eq!(disk.files(), WHOLE.files());
}
