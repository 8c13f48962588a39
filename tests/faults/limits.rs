//! What is just inside a limit works, and what is past it is refused, in little memory and with few open files.

use std::sync::Arc;

use bergy::arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, new_null_array};
use bergy::arrow_schema::{ArrowError, DataType, Field, Schema};
use bergy::{ErrorKind, Expr, Input, Options, Result, Store, TableDef, col};
use bergy_tests::SimDisk;

use crate::child::alone;
use crate::sample::{self, STORE, rows, table};

const MIB: usize = 1 << 20;

enum Cap {
    MemoryMib(libc::rlim_t),
    OpenFiles(libc::rlim_t),
}

#[expect(unsafe_code, reason = "the standard library cannot set limits")]
fn capped(cap: Cap, body: impl FnOnce()) {
    alone(|| {
        let (resource, most) = match cap {
            Cap::MemoryMib(mib) => (libc::RLIMIT_DATA, mib << 20),
            Cap::OpenFiles(files) => (libc::RLIMIT_NOFILE, files),
        };
        // SAFETY: the limit outlives the call.
        assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) }, 0);
        body();
    });
}

fn store() -> Store {
    sample::open(&SimDisk::new(0), STORE, &sample::options()).unwrap()
}

/// The error states the limit, and does not repeat the whole input.
#[track_caller]
fn assert_refused<T>(outcome: Result<T>, limit: &str) {
    let error = outcome.err().expect("it was accepted");
    let text = error.to_string();
    assert!(text.len() < 1000, "a message of {} bytes", text.len());
    assert!(error.kind() == ErrorKind::InvalidInput && text.replace(',', "").contains(limit), "{text}");
}

fn column(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("c", values, true)]).unwrap()
}

#[test]
fn a_value_may_have_64_mib() {
    capped(Cap::MemoryMib(768), || {
        let dir = tempfile::tempdir().unwrap();
        let store = sample::options().open(dir.path()).unwrap();
        let value = |len| column(Arc::new(BinaryArray::from_vec(vec![&vec![7; len]])));
        let table = store.create_table(TableDef::new("t", value(0).schema())).unwrap();
        assert_refused(table.append(value(64 * MIB + 1)), "64 MiB");
        assert_eq!(table.count().unwrap(), 0);
        let largest = value(64 * MIB - 64);
        table.append(&largest).unwrap();
        assert!(table.scan().run().unwrap().next().unwrap().unwrap().columns() == largest.columns());
    });
}

#[test]
fn a_table_may_have_4096_columns() {
    capped(Cap::MemoryMib(512), || {
        let fields =
            |count| Vec::from_iter((0..count).map(|at| Field::new(format!("c{at}"), DataType::Int64, true)));
        let store = store();
        let create = |fields: Vec<Field>| store.create_table(TableDef::new("t", Schema::new(fields)));
        assert_refused(create(fields(4097)), "4096");
        assert_refused(create(fields(200_000)), "4096");
        assert_refused(create(vec![Field::new_struct("s", fields(4096), true)]), "4096");
        let table = create(fields(4096)).unwrap();
        assert_refused(table.add_column("more", bergy::Type::Int), "4096");
        let values: ArrayRef = Arc::new(Int64Array::from(vec![5]));
        table
            .append(RecordBatch::try_new(Arc::new(Schema::new(fields(4096))), vec![values; 4096]).unwrap())
            .unwrap();
        assert_eq!(table.scan().filter("c4095 = 5").count().unwrap(), 1);
    });
}

#[test]
fn types_may_nest_16_deep() {
    capped(Cap::MemoryMib(128), || {
        let nested = |depth| (0..depth).fold(DataType::Int64, |inner, _| DataType::new_list(inner, true));
        let store = store();
        let create = |depth| {
            store.create_table(TableDef::new("t", Schema::new(vec![Field::new("c", nested(depth), true)])))
        };
        assert_refused(create(17), "16");
        assert_refused(create(1000), "16");
        assert!("list<".repeat(200_000).parse::<bergy::Type>().is_err());
        let table = create(16).unwrap();
        table.append(column(new_null_array(&nested(16), 2))).unwrap();
        table.compact().unwrap();
        assert_eq!(crate::state::lines(table.scan().run().unwrap()).unwrap(), ["c=null;"; 2]);
    });
}

#[test]
fn filters_have_a_greatest_depth_and_length() {
    capped(Cap::MemoryMib(256), || {
        let table = store().create_table(table("t")).unwrap();
        table.append(rows(0..3, "row")).unwrap();
        let count = |filter: Expr| table.scan().filter(filter).count();
        let wrapped =
            |open: &str, close: &str, depth| format!("{}id = 1{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(count(wrapped("(", ")", 30).into()).unwrap(), 1);
        assert_eq!(count(wrapped("NOT ", "", 30).into()).unwrap(), 1);
        assert_eq!(count(wrapped("id = 0 OR ", "", 2000).into()).unwrap(), 2);
        assert_eq!(count(format!("id IN ({}2)", "7, ".repeat(50_000)).into()).unwrap(), 1);
        for (open, close) in [("NOT (", ")"), ("- (", ")"), ("id = 1 AND (id = 2 OR (", "))")] {
            assert_refused(count(wrapped(open, close, 100).into()), "64");
        }
        for (open, close) in
            [("(", ")"), ("NOT ", ""), ("1 + ", ""), ("", " IS NULL"), ("", "::int"), ("id = 0 OR ", "")]
        {
            assert_refused(count(wrapped(open, close, 100_000).into()), "");
        }
        assert_refused(count(format!("note = '{}'", "x".repeat(MIB)).into()), "1 MiB");
        assert_refused(
            count((0..100_000).fold(col("id").eq(1), |inner, _| !inner.or(col("id").eq(2)))),
            "64",
        );
    });
}

#[test]
fn names_may_have_255_bytes() {
    let store = store();
    assert_refused(store.create_table(table(&"é".repeat(128))), "255");
    let table = store.create_table(table(&"n".repeat(255))).unwrap();
    assert_refused(table.rename_column("note", &"n".repeat(MIB)), "255");
    assert_refused(store.tag(&"n".repeat(256), None), "255");
}

#[test]
fn a_write_over_too_many_partitions_is_refused_before_its_input_ends() {
    capped(Cap::MemoryMib(512), || {
        let dir = tempfile::tempdir().unwrap();
        let table = Store::open(dir.path()).unwrap().create_table(table("t").partition_by("id")).unwrap();
        let endless = (0..).map(|batch| Ok::<_, ArrowError>(rows(batch * 60_000..(batch + 1) * 60_000, "")));
        assert_refused(table.append(Input::stream(endless)), "100000");
        assert_eq!(table.count().unwrap(), 0);
        assert_eq!(dir.path().join("data").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn ten_thousand_partitions_need_only_256_open_files() {
    capped(Cap::OpenFiles(256), || {
        let dir = tempfile::tempdir().unwrap();
        // Left to itself, the engine would put such small pieces in the log. Plain reads keep files open.
        let options = Options::new().auto_maintenance(false).memory_maps(false);
        let tuning = bergy::unstable::Tuning { small_bytes: 0, ..Default::default() };
        let disk = std::sync::Arc::new(bergy::unstable::OsDisk);
        let store = bergy::unstable::open(&options, dir.path(), disk, tuning).unwrap();
        let table = store.create_table(table("t").partition_by("id")).unwrap();
        table.append(rows(0..10_000, "row")).unwrap();
        assert_eq!(table.describe().unwrap().files, 10_000);
        assert_eq!(sample::ids(&table).unwrap(), Vec::from_iter(0..10_000));
        crate::state::verify(&store).unwrap();
    });
}

#[test]
fn a_size_has_the_value_of_its_unit_in_any_spelling() {
    let binary = [
        ("k", 1_u64 << 10),
        ("KiB", 1 << 10),
        ("m", 1 << 20),
        ("M", 1 << 20),
        ("mib", 1 << 20),
        ("G", 1 << 30),
    ];
    let decimal = [("", 1), ("B", 1), ("kB", 1000), ("mb", 1_000_000), ("GB", 1_000_000_000)];
    for (unit, bytes) in binary.into_iter().chain(decimal) {
        for (number, halves) in [("2", 4), (" +2 ", 4), ("02.", 4), ("1.5 ", 3)] {
            let text = format!("{number}{unit} ");
            assert_eq!(bergy::parse_size(&text).ok(), Some((bytes * halves / 2) as usize), "{text}");
        }
    }
    for wrong in ["", "0", "0.5", "-1MiB", "MiB", "3 bags", "inf", "1e3", "1,5GB", "99999999999TiB"] {
        assert!(bergy::parse_size(wrong).is_err(), "{wrong}");
    }
}
