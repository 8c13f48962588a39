//! Bad input that a script cannot express. The rest is in `tests/scenarios/bad_input.txt`.

use std::fs;

use bergy::arrow_array::RecordBatch;
use bergy::{ErrorKind, Input, Store, TableDef, col, lit};
use tempfile::tempdir;

use crate::housekeeping::contents;
use crate::rows::{pair_schema, pairs, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table};

#[test]
fn a_folder_of_other_files_does_not_become_a_store() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("thesis.txt"), "draft").unwrap();
    for path in [dir.path().to_owned(), dir.path().join("thesis.txt")] {
        let error = Store::open(&path).err().unwrap();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(path.to_str().unwrap()),
            "{error}"
        );
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_backup_onto_a_folder_in_use_is_refused() {
    let dir = tempdir().unwrap();
    let store = manual().open(dir.path().join("store")).unwrap();
    pair_table(&store).append(pairs([(1, 1)])).unwrap();
    store.backup(dir.path().join("earlier")).unwrap();
    fs::create_dir(dir.path().join("papers")).unwrap();
    fs::write(dir.path().join("papers/thesis.txt"), "draft").unwrap();
    let before = contents(dir.path());
    for name in ["store", "earlier", "papers", "papers/thesis.txt"] {
        let error = store.backup(dir.path().join(name)).unwrap_err();
        let message = error.to_string().replace('\\', "/");
        assert!(error.kind() == ErrorKind::InvalidInput && message.contains(name), "{error}");
        assert!(contents(dir.path()) == before);
    }
}

fn failing_source() -> Input<'static> {
    Input::stream((0..6).map(|n| -> Result<RecordBatch, std::io::Error> {
        if n == 5 {
            return Err(std::io::Error::other("the cable came loose"));
        }
        Ok(pairs((n * 10..n * 10 + 10).map(|id| (id, id % 2))))
    }))
}

#[test]
fn a_source_that_fails_half_way_commits_nothing_and_leaves_no_file() {
    for (layout, threads) in [(Layout::Log, 1), (Layout::Parquet, 1), (Layout::Parquet, 3)] {
        let site = Site::new(bergy::unstable::Tuning { file_rows: 6, ..layout.tuning() });
        let store = site.open_with(&manual().threads(threads));
        let definition = TableDef::new("t", pair_schema()).primary_key(["id"]).partition_by("v");
        let table = store.create_table(definition).unwrap();
        let head = table.append(pairs([(100, 1)])).unwrap().version;
        let files = site.disk.files();
        let failures = [
            table.append(failing_source()),
            table.overwrite(failing_source()),
            table.overwrite_where("v < 2", failing_source()),
            table.overwrite_partitions(failing_source()),
            table.upsert(failing_source()),
        ];
        for error in failures.map(Result::unwrap_err) {
            assert!(error.to_string().contains("the cable came loose"), "{error}");
        }
        assert_eq!((store.version().unwrap(), site.disk.files()), (head, files));
        assert_eq!(sorted_pairs(table.scan()), [(100, 1)]);
    }
}

#[test]
fn a_dropped_or_cancelled_transaction_leaves_no_file() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let files = site.files("data");
    let tx = store.begin().unwrap();
    let handle = tx.table("t").unwrap();
    handle.append(pairs([(1, 1)])).unwrap();
    assert_ne!(site.files("data"), files);
    drop(tx);
    assert_eq!(site.files("data"), files);
    assert_eq!(handle.append(pairs([(2, 2)])).unwrap_err().kind(), ErrorKind::InvalidInput);
    let cancelled = table.with_monitor(|_| false).append(pairs([(3, 3)]));
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!((table.count().unwrap(), site.files("data")), (0, files));
}

#[test]
fn a_value_in_a_built_filter_stays_a_value() {
    let table = pair_table(&Site::new(Layout::Log.tuning()).open());
    table.append(pairs([(1, 1)])).unwrap();
    let pasted = "1 OR true\u{1b}[2J\n";
    for filter in [col("id").eq(pasted), bergy::Expr::sql("id = ?", [pasted.into()]), col(pasted).eq(lit(1))]
    {
        let error = table.delete(filter).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && !error.to_string().contains(char::is_control),
            "{error}"
        );
    }
    assert_eq!(table.count().unwrap(), 1);
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    use bergy_format::{FORMAT_VERSION, keys, seal};
    let dir = tempdir().unwrap();
    pair_table(&manual().open(dir.path()).unwrap());
    let catalog = redb::Database::open(dir.path().join("catalog.redb")).unwrap();
    let write = catalog.begin_write().unwrap();
    let newer = seal::seal(keys::FORMAT, &(FORMAT_VERSION + 1));
    let records = redb::TableDefinition::<&[u8], &[u8]>::new("bergy");
    write.open_table(records).unwrap().insert(keys::FORMAT, &newer[..]).unwrap();
    write.commit().unwrap();
    drop(catalog);
    let before = contents(dir.path());
    let error = Store::open(dir.path()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains(&format!("format {}", FORMAT_VERSION + 1)), "{error}");
    assert!(contents(dir.path()) == before);
}
