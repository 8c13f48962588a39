//! `replace` and `change_type`, which write every row again under a new definition.

use std::time::Duration;

use bergy::arrow_schema::{DataType, Field};
use bergy::{Assumption, Table, TableDef, Type};

use crate::rows::{collect, from_text, pair_schema, pairs, sorted, sorted_pairs, to_text};
use crate::site::{Layout, Site, pair_table, small_files, vacuum_to_head};

fn texts(batches: bergy::Result<bergy::Batches>) -> Vec<String> {
    let row = |row: Vec<Option<String>>| {
        row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|")
    };
    to_text(&collect(batches.unwrap())).into_iter().map(row).collect()
}

fn rows(table: &Table) -> Vec<String> {
    sorted(texts(table.scan().run()))
}

#[test]
fn a_value_is_converted_only_if_it_stays_the_same() {
    let store = Site::new(small_files()).open();
    let cases = [
        ("long", "10", "double", Some("10.0")),
        ("long", "9007199254740993", "double", None),
        ("long", "3000000000", "int", None),
        ("double", "10.5", "long", None),
        ("double", "0.1", "decimal(38,2)", Some("0.10")),
        ("double", "1.005", "decimal(38,2)", None),
        ("decimal(5,2)", "1.50", "string", Some("1.50")),
        ("string", "1.5", "decimal(5,2)", Some("1.50")),
        ("string", "1.005", "decimal(5,2)", None),
        ("string", "many", "long", None),
        ("string", "2026-01-05", "date", Some("2026-01-05")),
        ("string", "2026-01-05T10:00:00", "date", None),
        ("date", "2026-01-05", "timestamptz", Some("2026-01-05T00:00:00Z")),
        ("uuid", "000000000000000000000000000000ff", "string", Some("00000000-0000-0000-0000-0000000000ff")),
        ("long", "1", "list<long>", None),
    ];
    for (number, (from, value, to, expected)) in cases.into_iter().enumerate() {
        let field = from.parse::<Type>().unwrap().to_arrow("v");
        let given = from_text(&[field], &[vec![Some(value.to_owned())], vec![None]]);
        let table = store.create_table(TableDef::new(format!("t{number}"), given.schema())).unwrap();
        let before = table.append(given).unwrap().version;
        let outcome = table.change_type("v", to.parse().unwrap(), None);
        match expected {
            Some(text) => {
                assert_eq!((outcome.unwrap().rows_added, rows(&table)), (2, vec!["".into(), text.into()]))
            }
            None => {
                assert!(outcome.unwrap_err().to_string().contains("cannot change column \"v\""), "{value}");
                assert_eq!(store.version().unwrap(), before);
            }
        }
    }
}

#[test]
fn the_key_the_layout_and_the_default_follow_the_column() {
    for layout in Layout::ALL {
        let store = Site::new(layout.tuning()).open();
        let definition =
            TableDef::new("t", pair_schema()).primary_key(["id"]).partition_by("truncate(2, id)");
        let table = store.create_table(definition.sort_by(["v DESC"]).default_value("v", 7)).unwrap();
        let before = table.append(pairs([(1, 10), (300, 20)])).unwrap().version;
        layout.settle(&table);
        let error = table.change_type("id", Type::Double, None).unwrap_err();
        assert!(error.to_string().contains("partitioning (truncate(2, id))"), "{error}");
        table.change_type("id", Type::String, None).unwrap();
        table.change_type("v", Type::Double, Some("v / 4.0".into())).unwrap();
        assert_eq!(sorted_pairs(table.scan().at(before)), [(1, 10), (300, 20)]);

        let key = |id: &str| from_text(&[Field::new("id", DataType::Utf8, true)], &[vec![Some(id.into())]]);
        table.append(key("300")).unwrap_err();
        table.append(key("x")).unwrap();
        layout.settle(&table);
        vacuum_to_head(&store);
        assert_eq!(rows(&table), ["1|2.5", "300|5.0", "x|7.0"]);
        assert_eq!(texts(table.scan().filter("id = '300'").run()), ["300|5.0"]);
        assert_eq!(table.describe().unwrap().sort_by, ["v DESC"]);
        assert!(store.verify().unwrap().damage.is_empty());
    }
}

#[test]
fn a_widening_writes_no_row_and_the_same_type_makes_no_commit() {
    let store = Site::new(small_files()).open();
    let table = store.create_table(TableDef::new("t", pair_schema()).column("v", Type::Int)).unwrap();
    table.append(pairs([(1, 1)])).unwrap();
    let commit = table.change_type("v", Type::Long, None).unwrap();
    assert_eq!((commit.version.0, commit.rows_added), (3, 0));
    assert_eq!(table.change_type("v", Type::Long, None).unwrap().version.0, 3);
}

#[test]
fn a_write_that_races_a_change_of_type_is_never_lost() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let begin = || store.begin().unwrap();
    let broken = |tx: bergy::Transaction| tx.commit().unwrap_err().conflict().unwrap().assumption;

    let changing = begin();
    changing.table("t").unwrap().change_type("v", Type::Double, None).unwrap();
    table.append(pairs([(1, 1)])).unwrap();
    assert_eq!(broken(changing), Assumption::NoWrites);

    let appending = begin();
    appending.table("t").unwrap().append(pairs([(2, 2)])).unwrap();
    table.change_type("v", Type::Double, None).unwrap();
    assert_eq!(broken(appending), Assumption::SameTable);
    assert_eq!(rows(&table), ["1|1.0"]);
}

#[test]
fn a_transaction_changes_its_own_rows_too() {
    let store = Site::new(small_files()).open();
    pair_table(&store).append(pairs([(1, 1)])).unwrap();
    let tx = store.begin().unwrap();
    for table in [tx.table("t").unwrap(), tx.create_table(TableDef::new("new", pair_schema())).unwrap()] {
        table.upsert_on(["id"], pairs([(1, 2), (2, 2)])).unwrap();
        table.change_type("v", Type::Boolean, None).unwrap_err();
        table.change_type("v", Type::Double, None).unwrap();
        table.append(pairs([(3, 3)])).unwrap();
        table.replace(table.scan().select(["v", "id"]).filter("id > 1").run().unwrap()).unwrap();
        table.delete("id = 2").unwrap();
    }
    let commit = tx.commit().unwrap();
    assert_eq!((commit.rows_added, commit.rows_deleted), (2, 1));
    for name in ["t", "new"] {
        assert_eq!(rows(&store.table(name).unwrap()), ["3.0|3"]);
    }
}

#[test]
fn an_expiry_follows_its_column() {
    let store = Site::new(small_files()).open();
    let table = store.create_table(TableDef::new("t", pair_schema()).column("day", Type::Date)).unwrap();
    table.set_expiry("day", Duration::from_secs(86_400)).unwrap();
    table.change_type("day", Type::Timestamp, None).unwrap();
    for refused in [table.change_type("day", Type::String, None), table.replace(pairs([(1, 1)]))] {
        assert!(refused.unwrap_err().to_string().contains("Remove the expiry first"));
    }
}
