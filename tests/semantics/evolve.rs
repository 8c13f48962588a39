//! An application's next version: its structs change, it streams its rows, and it has errors of its own.

use bergy::{ErrorKind, Store, TableDef, Type};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::site::{Layout, Site, manual};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct OldPlace {
    city: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Old {
    id: i32,
    title: String,
    places: Vec<OldPlace>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    city: String,
    floor: Option<i8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct New {
    id: i64,
    title: Option<String>,
    places: Vec<Place>,
    #[serde(default)]
    pinned: bool,
    cost: Decimal,
}

fn old(id: i32) -> Old {
    Old { id, title: "a".into(), places: vec![OldPlace { city: "Oslo".into() }] }
}

fn store_of_old(site: &Site) -> Store {
    let store = site.open();
    let definition = TableDef::of::<Old>("t").unwrap().primary_key(["id"]).evolve();
    store.create_table(definition).unwrap().append_rows(&[old(1)]).unwrap();
    store
}

#[test]
fn a_table_follows_its_struct() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = store_of_old(&site);
    let money = Type::Decimal { precision: 10, scale: 2 };
    let definition = TableDef::of::<New>("t")
        .unwrap()
        .column("cost", money.clone())
        .default_value("cost", 5)
        .primary_key(["id"])
        .evolve();
    let table = store.create_table(definition.clone()).unwrap();
    assert_eq!(table.describe().unwrap().columns[4].ty, money);
    let places = |floor| vec![Place { city: "Oslo".into(), floor }];
    let new = || New { id: 1 << 40, title: None, places: places(Some(2)), pinned: true, cost: Decimal::ONE };
    table.append_rows(&[new()]).unwrap();
    let first = New { id: 1, title: Some("a".into()), places: places(None), pinned: false, cost: 5.into() };
    assert_eq!(table.scan().rows::<New>().unwrap(), [first, new()]);

    // Neither the same program again nor the older one changes anything.
    let version = store.version().unwrap();
    store.create_table(definition.clone()).unwrap();
    store.create_table(TableDef::of::<Old>("t").unwrap().evolve()).unwrap();
    site.open_with(&manual().read_only(true)).create_table(definition).unwrap();
    assert_eq!(store.version().unwrap(), version);
}

#[test]
fn all_that_cannot_evolve_is_named_and_nothing_changes() {
    #[derive(Deserialize)]
    #[allow(dead_code)]
    struct Other {
        id: String,
        title: String,
        fine: Option<i32>,
        needed: i32,
    }
    let store = store_of_old(&Site::new(Layout::Log.tuning()));
    let (_, commit) = store
        .transact(|tx| {
            let error =
                tx.create_table(TableDef::of::<Other>("t")?.primary_key(["title"]).evolve()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            for words in ["\"id\" is an int", "\"places\" is required", "new field \"needed\"", "key is (id)"]
            {
                assert!(error.to_string().contains(words), "{error}");
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(commit.version.0, 2);
    assert_eq!(store.table("t").unwrap().describe().unwrap().columns.len(), 3);
}

#[test]
fn scans_and_changes_stream_as_structs() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Change {
        _change_type: String,
        #[serde(flatten)]
        row: Old,
    }
    let table = store_of_old(&Site::new(Layout::Log.tuning())).table("t").unwrap();
    let before = table.append_rows(&(2..20_000).map(old).collect::<Vec<_>>()).unwrap().version;
    assert!(table.scan().iter::<Old>().unwrap().map(Result::unwrap).eq((1..20_000).map(old)));
    assert!(table.scan().iter::<Place>().unwrap().map(|row| row.is_err()).eq([true]));

    table.delete("id = 7").unwrap();
    let changes: Vec<Change> = table.changes(before, None).unwrap().into_rows().map(Result::unwrap).collect();
    assert_eq!(changes, [Change { _change_type: "delete".into(), row: old(7) }]);
}

#[test]
fn a_transaction_carries_the_callers_error_and_still_retries() {
    #[derive(Debug, PartialEq)]
    enum Own {
        TooMany(u64),
        Store(ErrorKind),
    }
    impl From<bergy::Error> for Own {
        fn from(error: bergy::Error) -> Self {
            Self::Store(error.kind())
        }
    }
    let store = store_of_old(&Site::new(Layout::Log.tuning()));
    let table = store.table("t").unwrap();
    let done = store.try_transact(|tx| {
        let rows = tx.table("t")?.count()?;
        tx.table("t")?.append_rows(&[old(3)])?;
        if rows > 1 {
            return Err(Own::TooMany(rows));
        }
        // A rival makes the first run conflict.
        table.append_rows(&[old(2)])?;
        Ok(())
    });
    assert_eq!(done.unwrap_err(), Own::TooMany(2));
    assert_eq!(table.get::<Old>(3).unwrap(), None);
    let missing = store.try_transact(|tx| Ok::<_, Own>(tx.table("none")?.count()?));
    assert_eq!(missing.unwrap_err(), Own::Store(ErrorKind::NotFound));
}
