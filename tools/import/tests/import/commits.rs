//! Modes, races, cancelling, and what a failure leaves behind.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};

use arrow_array::{ArrayRef, Int8Array, RecordBatch, TimestampSecondArray};
use bergy::Store;
use bergy_import::{Error, Mode, Options, dry_run, import_into_new_store};

use crate::desk::{Desk, SMALL_MEMORY, mentions, options, strings};

#[test]
fn each_mode_replaces_its_own_rows() {
    let desk = Desk::new();
    let first = [desk.file("first.csv", "id,site,n\n1,a,0\n2,a,0\n3,b,0\n")];
    let second = [desk.file("second.csv", "id,site,n\n2,a,9\n")];
    for (options, expected) in [
        (options![mode: Mode::Append], &["1|a|0", "2|a|0", "2|a|9", "3|b|0"][..]),
        (options![mode: Mode::Overwrite], &["2|a|9"]),
        (options![mode: Mode::Overwrite, filter: Some("id >= 2".into())], &["1|a|0", "2|a|9"]),
        (options![mode: Mode::OverwritePartitions], &["2|a|9", "3|b|0"]),
        (options![mode: Mode::Upsert, on: strings(&["id"])], &["1|a|0", "2|a|9", "3|b|0"]),
    ] {
        let table = desk.fresh_name();
        desk.load_into(&table, &first, &options![partition_by: strings(&["site"])]);
        let mut rows = desk.load_into(&table, &second, &options).rows;
        rows.sort();
        assert_eq!(rows, expected);
    }
}

#[test]
fn one_command_creates_the_table_and_then_keeps_it_up() {
    let desk = Desk::new();
    let daily = options![
        mode: Mode::Upsert,
        primary_key: strings(&["id"]),
        partition_by: strings(&["bucket(2, id)"]),
        sort_by: strings(&["n DESC"]),
        message: Some("daily".into())
    ];
    let first = desk.import("t", &[desk.file("in.csv", "id,n\n1,1\n")], &daily).unwrap();
    assert_eq!((first.created, first.commit.version.0, first.commit.rows_added), (true, 1, 1));
    let second = desk.import("t", &[desk.file("in.csv", "id,n\n1,2\n")], &daily).unwrap();
    assert_eq!((second.created, second.commit.rows_deleted, second.warnings), (false, 1, vec![]));
    assert_eq!(desk.rows("t"), ["1|2"]);
    assert!(desk.store.history().unwrap().all(|entry| entry.unwrap().message.as_deref() == Some("daily")));
    let other =
        desk.import("t", &[desk.file("in.csv", "id,n\n2,2\n")], &options![partition_by: strings(&["n"])]);
    mentions(&other.unwrap().warnings[0], &["--partition-by", "no effect"]);
}

#[test]
fn a_commit_key_imports_once() {
    let desk = Desk::new();
    let (file, keyed) = ([desk.file("in.csv", "n\n1\n")], options![commit_key: Some("jan".into())]);
    let (first, again) = (desk.import("t", &file, &keyed).unwrap(), desk.import("t", &file, &keyed).unwrap());
    assert_eq!(
        (again.commit.version, again.commit.repeated, again.created),
        (first.commit.version, true, false)
    );
    assert_eq!(desk.rows("t"), ["1"]);
}

#[test]
fn bad_input_does_not_even_create_the_store() {
    let desk = Desk::new();
    let good = "id,n\n1,2.5\n1,3\n";
    for (content, options, word) in [
        ("id,n\n1,2,3\n", Options::default(), "line 2"),
        (good, options![types: vec![("n".into(), "int".into())]], "2.5"),
        (good, options![primary_key: strings(&["id"])], "id"),
        (good, options![primary_key: strings(&["absent"])], "absent"),
        (good, options![partition_by: strings(&["month(n)"])], "month"),
        (good, options![sort_by: strings(&["absent"])], "absent"),
        (good, options![mode: Mode::Upsert], "key"),
        (good, options![mode: Mode::Upsert, on: strings(&["id"])], "id"),
        (good, options![mode: Mode::Overwrite, filter: Some("n > 2.6".into())], "2.6"),
        (good, options![filter: Some("n > 0".into())], "--mode overwrite"),
        (good, options![delimiter: Some("::".into())], "--delimiter"),
        (good, options![encoding: Some("klingon".into())], "klingon"),
        (good, options![date_format: Some("dd/mm".into())], "--date-format"),
    ] {
        let outcome = import_into_new_store(
            || panic!("created a store: {word}"),
            "t",
            &[desk.file("in.csv", content)],
            &options,
        );
        mentions(&outcome.unwrap_err().to_string(), &[word]);
    }
}

#[test]
fn rivals_that_all_find_no_store_all_succeed() {
    let desk = Desk::new();
    let (path, barrier) = (desk.path("new"), Barrier::new(4));
    let files: Vec<_> = (0..4).map(|n| desk.file(&format!("{n}.csv"), format!("n\n{n}\n"))).collect();
    let create = || {
        barrier.wait();
        Store::open(&path)
    };
    let created = std::thread::scope(|scope| {
        let run = |file| {
            import_into_new_store(create, "t", std::slice::from_ref(file), &Options::default()).unwrap()
        };
        let rivals: Vec<_> = files.iter().map(|file| scope.spawn(move || run(file))).collect();
        rivals.into_iter().map(|rival| usize::from(rival.join().unwrap().created)).sum::<usize>()
    });
    assert_eq!((created, Store::open(&path).unwrap().table("t").unwrap().count().unwrap()), (1, 4));
}

#[test]
fn a_table_created_while_the_rows_are_written_is_imported_into() {
    let desk = Desk::new();
    let rival = Mutex::new(Some((desk.store.clone(), desk.definition("t", &[("n", "double")]))));
    let interfere = move |done, total| {
        if let Some((store, definition)) = rival.lock().unwrap().take_if(|_| done == total) {
            store.create_table(definition).unwrap();
        }
    };
    let imported =
        desk.import("t", &[desk.file("in.csv", "n\n1\n")], &options![progress: Some(Arc::new(interfere))]);
    assert!(!imported.unwrap().created);
    assert_eq!(desk.rows("t"), ["1.0"]);
}

#[test]
fn cancelling_at_any_point_commits_nothing() {
    let desk = Desk::new();
    let file = [desk.file("in.csv", format!("n\n{}", "1234567\n".repeat(10_000)))];
    for table in ["new".to_owned(), desk.table(&[("n", "long")])] {
        let before = desk.store.version().unwrap();
        for polls in 0.. {
            let count = AtomicUsize::new(0);
            let cancel = Arc::new(move || count.fetch_add(1, SeqCst) >= polls);
            match desk.import(&table, &file, &options![cancel: Some(cancel), memory_limit: SMALL_MEMORY]) {
                Err(Error::Cancelled) => assert_eq!(desk.store.version().unwrap(), before),
                outcome => {
                    assert!(polls > 5 && outcome.unwrap().commit.rows_added == 10_000);
                    break;
                }
            }
        }
    }
}

#[test]
fn progress_rises_to_its_total() {
    let desk = Desk::new();
    let files = ["a.csv", "b.csv"].map(|name| desk.file(name, format!("n\n{}", "1234567\n".repeat(10_000))));
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reports);
    let report = Arc::new(move |done, total| seen.lock().unwrap().push((done, total)));
    desk.import("t", &files, &options![progress: Some(report), memory_limit: SMALL_MEMORY]).unwrap();
    let reports = reports.lock().unwrap();
    assert!(reports.len() > 8 && reports.is_sorted());
    assert_eq!(reports.last(), Some(&(4 * 80_002, 4 * 80_002)));
}

#[test]
fn a_dry_run_tells_all_and_changes_nothing() {
    let desk = Desk::new();
    let file = [desk.file("in.csv", format!("Report\n\nid;day\n{}", "1;03/04/2026\n".repeat(25)))];
    for store in [None, Some(&desk.store)] {
        let preview = dry_run(store, "t", &file, &Options::default()).unwrap();
        mentions(&preview.detected[0], &["in.csv", "CSV", "UTF-8", "';'", "header on line 3"]);
        assert_eq!(preview.columns, [("id".into(), "long".into()), ("day".into(), "string".into())]);
        assert_eq!((preview.first_rows.num_rows(), preview.rows), (10, 25));
        mentions(&preview.warnings.join("\n"), &["Report", "--date-format"]);
    }
    assert_eq!(desk.store.version().unwrap().0, 0);
    let dated = desk.table(&[("id", "int"), ("day", "date")]);
    mentions(
        &dry_run(Some(&desk.store), &dated, &file, &Options::default()).unwrap_err().to_string(),
        &["line 4"],
    );
}

#[test]
fn what_the_engine_refuses_is_named_by_file_and_line_in_a_dry_run_too() {
    let desk = Desk::new();
    let keyed = options![primary_key: strings(&["id"]), memory_limit: SMALL_MEMORY];
    desk.import("old", &[desk.file("old.csv", "id,n\n-1,0\n")], &keyed).unwrap();
    let long: String = (0..10_000).map(|id| format!("{id},5\n")).collect();
    let within = options![mode: Mode::Overwrite, filter: Some("n = 5".into()), memory_limit: SMALL_MEMORY];
    let on_n = options![mode: Mode::Upsert, on: strings(&["n"])];
    let both = &["old", "new"][..];
    for (tables, options, files, words) in [
        (both, &keyed, vec![format!("id,n\n{long}\n7,1\n")], &["0.csv, line 9 and line 10003", "id = 7"][..]),
        (both, &keyed, vec!["id\n1\n2\n".into(), "ID\n2\n".into()], &["0.csv, line 3 and", "1.csv, line 2"]),
        (&["old"], &keyed, vec!["id\n\n1\n-1\n".into()], &["0.csv, line 4:", "already has", "id = -1"]),
        (both, &keyed, vec!["id,n\n1,1\n,2\n".into()], &["0.csv, line 3", "\"id\""]),
        (both, &on_n, vec!["id,n\n1,1\n2,\n".into()], &["0.csv, line 3:", "null"]),
        (both, &within, vec![format!("id,n\n{long}"), "id,n\n\n-5,6\n".into()], &["1.csv, line 3:", "n = 6"]),
    ] {
        let files: Vec<_> = files.iter().zip(0..).map(|(it, n)| desk.file(&format!("{n}.csv"), it)).collect();
        for table in tables {
            desk.refuses_into(table, &files, options, words);
            mentions(&dry_run(Some(&desk.store), table, &files, options).unwrap_err().to_string(), words);
        }
    }
    let huge = [desk.file("huge.csv", format!("s\nx\n{}\n", "y".repeat(70_000)))];
    desk.refuses_into(
        "new",
        &huge,
        &options![partition_by: strings(&["s"])],
        &["huge.csv, line 3:", "too large"],
    );
    let again = [desk.file("again.csv", "id,n,note\n-1,1,x\n")];
    let upsert = options![mode: Mode::Upsert, merge_schema: true];
    assert_eq!(dry_run(Some(&desk.store), "old", &again, &upsert).unwrap().rows, 1);
    assert_eq!((desk.rows("old"), desk.store.version().unwrap().0), (strings(&["-1|0"]), 1));
    let reader = bergy::Options::new().read_only(true).open(desk.path("store")).unwrap();
    mentions(&dry_run(Some(&reader), "old", &again, &upsert).unwrap().warnings[0], &["not checked"]);
}

#[test]
fn what_the_engine_refuses_in_a_typed_file_is_named_by_row() {
    let desk = Desk::new();
    let file = |name: &str, column: ArrayRef| {
        let batch = RecordBatch::try_from_iter([("v", column)]).unwrap();
        let mut writer = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        writer.write(&batch).unwrap();
        desk.file(name, writer.into_inner().unwrap())
    };
    let small = [file("small.arrow", Arc::new(Int8Array::from(vec![1, 2, 1])))];
    let keyed = options![primary_key: strings(&["v"])];
    desk.refuses_into("t", &small, &keyed, &["small.arrow, row 1 and row 3:", "v = 1"]);
    let far = [file("far.arrow", Arc::new(TimestampSecondArray::from(vec![0, 1 << 50])))];
    desk.refuses_into("t", &far, &Options::default(), &["far.arrow, row 2", "\"v\"", "1125899906842624"]);
}

#[test]
fn a_row_over_the_size_limit_is_named_by_its_place() {
    let desk = Desk::new();
    let column = arrow_array::StringArray::from(vec!["x", "y", &"z".repeat(65 << 20), "x"]);
    let batch = RecordBatch::try_from_iter([("v", Arc::new(column) as ArrayRef)]).unwrap();
    let mut writer = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    let file = [desk.file("huge.arrow", writer.into_inner().unwrap())];
    desk.refuses_into("t", &file, &Options::default(), &["huge.arrow, row 3:", "64 MiB"]);
}
