//! Rows as plain structs, with no Arrow in sight.

use std::collections::BTreeMap;

use bergy::{ErrorKind, TableDef, Type, col};
use serde::{Deserialize, Serialize};

use crate::site::{Layout, Site};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    city: String,
    floor: Option<i16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum State {
    #[default]
    Open,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Note {
    id: u64,
    owner: String,
    score: Option<f64>,
    small: u8,
    state: State,
    labels: Vec<String>,
    place: Option<Place>,
    counts: BTreeMap<String, usize>,
    pages: BTreeMap<i32, String>,
}

fn full(id: u64) -> Note {
    Note {
        id,
        owner: "ada".into(),
        score: Some(0.5),
        small: 255,
        state: State::Done,
        labels: vec!["a".into(), String::new()],
        place: Some(Place { city: "Oslo".into(), floor: Some(-1) }),
        counts: [("views".into(), 3)].into(),
        pages: [(1, "cover".into())].into(),
    }
}

#[test]
fn structs_come_back_as_they_went_in() {
    for layout in Layout::ALL {
        let site = Site::new(layout.tuning());
        let definition = || TableDef::of::<Note>("notes").unwrap().primary_key(["id"]).exist_ok();
        let notes = site.open().create_table(definition()).unwrap();
        notes.append_rows(&[full(1), Note { id: 7, ..Note::default() }, full(u64::MAX)]).unwrap();
        layout.settle(&notes);
        let changed = Note { score: None, ..full(1) };
        notes.upsert_rows(std::slice::from_ref(&changed)).unwrap();
        layout.settle(&notes);

        let notes = site.open().create_table(definition()).unwrap();
        assert_eq!(notes.get::<Note>(1).unwrap(), Some(changed));
        assert_eq!(notes.get::<Note>(7).unwrap(), Some(Note { id: 7, ..Note::default() }));
        assert_eq!(notes.get::<Note>(u64::MAX).unwrap(), Some(full(u64::MAX)));
        assert_eq!(notes.get::<Note>(2).unwrap(), None);
        assert_eq!(notes.scan().filter(col("score").gt(0)).rows::<Note>().unwrap(), [full(u64::MAX)]);
        assert_eq!(notes.scan().filter("state = 'Open' AND place IS NULL").count().unwrap(), 1);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    site: String,
    day: i32,
    value: f32,
}

#[test]
fn a_struct_outlives_new_columns_and_a_wrong_one_is_refused() {
    let store = Site::new(Layout::Log.tuning()).open();
    let table =
        store.create_table(TableDef::of::<Reading>("t").unwrap().primary_key(["site", "day"])).unwrap();
    let reading = |day| Reading { site: "north".into(), day, value: 1.5 };
    table.append_rows(&[reading(1)]).unwrap();
    table.add_column_with_default("unit", Type::String, "kPa").unwrap();
    table.append_rows(&[reading(2)]).unwrap();
    assert_eq!(table.get::<Reading>(("north", 2)).unwrap(), Some(reading(2)));
    assert_eq!(table.scan().filter("unit = 'kPa'").count().unwrap(), 2);
    assert_eq!(table.append_rows::<Reading>(&[]).unwrap().rows_added, 0);

    #[derive(Serialize)]
    struct Misspelt {
        site: &'static str,
        day: i32,
        value: f32,
        units: &'static str,
    }
    let error =
        table.append_rows(&[Misspelt { site: "south", day: 1, value: 0.0, units: "bar" }]).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("units"), "{error}");
    assert_eq!(table.get::<Place>(("north", 1)).unwrap_err().kind(), ErrorKind::InvalidInput);
}
