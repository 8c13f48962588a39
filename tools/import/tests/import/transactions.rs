//! An import as one statement of a transaction.

use bergy_import::{Mode, Options, import_in_transaction};

use crate::desk::{Desk, mentions, options, strings};

#[test]
fn rows_are_seen_inside_and_published_only_by_the_commit() {
    let desk = Desk::new();
    let keyed = options![primary_key: strings(&["id"]), mode: Mode::Upsert, merge_schema: true];
    let tx = desk.store.begin().unwrap();
    assert!(import_in_transaction(&tx, "t", &[desk.file("a.csv", "id\n1\n2\n")], &keyed).unwrap().created);
    let second = import_in_transaction(&tx, "t", &[desk.file("b.csv", "id,v\n2,x\n")], &keyed).unwrap();
    assert_eq!((second.created, second.commit.rows_deleted), (false, 1));
    assert_eq!(tx.table("t").unwrap().count().unwrap(), 2);
    assert!(desk.store.table_names().unwrap().is_empty());
    assert_eq!(tx.commit().unwrap().version.0, 1);
    assert_eq!(desk.rows("t"), ["1|∅", "2|x"]);
}

#[test]
fn an_import_that_fails_leaves_the_transaction_as_it_was() {
    let desk = Desk::new();
    let definition = desk.definition("t", &[("id", "int"), ("day", "date")]).primary_key(["id"]);
    let schema = desk.store.create_table(definition).unwrap().schema().unwrap();
    let tx = desk.store.begin().unwrap();
    import_in_transaction(&tx, "t", &[desk.file("good.csv", "id\n1\n")], &Options::default()).unwrap();
    let merging = options![primary_key: strings(&["id"]), merge_schema: true];
    for (table, text, words) in [
        ("new", "id\n1\n1\n", "line 3"),
        ("t", "id,day,more\n5000000000,soon,x\n", "\"soon\""),
        ("t", "id,more\n1,x\n", "line 2"),
    ] {
        let error = import_in_transaction(&tx, table, &[desk.file("bad.csv", text)], &merging).unwrap_err();
        mentions(&error.to_string(), &["bad.csv", words]);
    }
    let labelled = options![commit_key: Some("once".into())];
    let error = import_in_transaction(&tx, "t", &[desk.file("more.csv", "id\n2\n")], &labelled).unwrap_err();
    mentions(&error.to_string(), &["whole transaction"]);
    tx.commit().unwrap();
    assert_eq!(desk.store.table_names().unwrap(), ["t"]);
    assert_eq!(desk.store.table("t").unwrap().schema().unwrap(), schema);
    assert_eq!(desk.rows("t"), ["1|∅"]);
}
