//! Files and changes in FROM, ORDER BY ALL, and a table's definition as SQL.

use bergy::ErrorKind;

use crate::db::Db;

#[test]
fn a_file_is_read_as_an_import_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("prices.csv");
    std::fs::write(&path, "\u{feff}Day;zip;price\r\n31.01.2026;02134;1.234,50\r\n01.02.2026;10115;2,25\r\n")
        .unwrap();
    let file = format!("'{}'", path.display());
    let mut db = Db::new("");
    db.gives(&format!("SELECT prices.day, zip FROM {file} WHERE price > 3"), "2026-01-31,02134");
    db.gives(&format!("SELECT count(*) FROM {file} a, {file} b"), "4");
    db.gives(
        &format!("CREATE TABLE t PRIMARY KEY (zip) AS FROM {file} LIMIT 1; SELECT zip FROM 't'"),
        "02134",
    );
    db.run(&format!("MERGE INTO t USING {file} USING (zip) WHEN NOT MATCHED THEN INSERT *"));
    db.gives("SELECT count(*) FROM t", "2");

    std::fs::write(&path, "a,b\n1,2\n3,4,5\n6,7\n").unwrap();
    db.refuses(&format!("CREATE TABLE u AS FROM {file}"), "line 3");
    assert_eq!(db.refuses("FROM 'no/such.csv'", "no/such.csv"), ErrorKind::NotFound);
}

#[test]
fn table_changes_is_the_change_feed() {
    let mut db = Db::new("CREATE TABLE t (id INT, N INT); INSERT INTO t VALUES (1, 10)");
    db.store.tag("loaded", None).unwrap();
    db.run("UPDATE t SET n = 11; INSERT INTO t VALUES (2, 20)");
    for (query, rows) in [
        ("FROM table_changes('t', 0, 2)", "1,10,insert,2"),
        ("FROM table_changes('T', 'loaded')", "1,10,delete,3 1,11,insert,3 2,20,insert,4"),
        ("SELECT table_changes.n FROM table_changes('t', 1 + 1, now()) WHERE _change_type = 'delete'", "10"),
        ("SELECT count(*) FROM table_changes('t', 2, 3) a JOIN table_changes('t', 0, 2) b USING (id)", "2"),
        ("SELECT count(*) FROM table_changes('t', 4, 4)", "0"),
        ("CREATE TABLE log AS FROM table_changes('t', 3); FROM log", "2,20,insert,4"),
    ] {
        db.gives(query, rows);
    }
    assert_eq!(db.attempt("SELECT id FROM table_changes(?, ?)", &["t".into(), 3.into()]).unwrap(), "2");
    db.refuses("FROM table_changes('t')", "write table_changes(");
    db.refuses("FROM table_changes('t', 3, 2)", "after the end");
    db.refuses("FROM table_changes('t', -1)", "not a version");
    assert_eq!(db.refuses("FROM table_changes('u', 0)", "column 20"), ErrorKind::NotFound);
}

#[test]
fn order_by_all_sorts_by_each_column_in_turn() {
    let mut db = Db::new("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (2, 1), (1, NULL), (1, 3)");
    for (query, rows) in [
        ("FROM t ORDER BY ALL", "1,3 1,NULL 2,1"),
        ("SELECT b, a FROM t ORDER BY all DESC NULLS LAST LIMIT 2", "3,1 1,2"),
        ("SELECT -a, count(*) FROM t GROUP BY ALL ORDER BY ALL", "-2,1 -1,2"),
        ("SELECT a FROM t UNION SELECT 0 ORDER BY ALL", "0 1 2"),
        ("SELECT b, a AS \"all\" FROM t WHERE b > 0 ORDER BY all", "3,1 1,2"),
    ] {
        db.gives(query, rows);
    }
}

#[test]
fn a_definition_makes_the_same_table_again() {
    let mut db = Db::new(
        "BEGIN; CREATE TABLE \"my \"\"t\"\"\" (\"check\" INT DEFAULT -1, \"a b\" TEXT NOT NULL DEFAULT 'it''s',
           ts TIMESTAMPTZ DEFAULT '2026-01-05 08:00', x DOUBLE DEFAULT 'NaN', b BLOB DEFAULT X'00ff',
           d DECIMAL(30,2) DEFAULT 1.5, s STRUCT(\"c d\" INT[], m MAP(TEXT, UUID)), PRIMARY KEY (\"check\", ts))
         PARTITIONED BY (day(ts), bucket(4, \"check\")) SORTED BY (\"a b\" DESC)",
    );
    let definitions = db.sql.table_definitions(None).unwrap();
    db.run("COMMIT");
    let again = Db::new(&definitions.concat());
    let described = |db: &Db| {
        let table = db.store.table("my \"t\"").unwrap().describe().unwrap();
        format!("{:?}", (table.columns, table.primary_key, table.partition_by, table.sort_by))
    };
    assert_eq!(described(&again), described(&db));
    assert_eq!(db.sql.table_definitions(Some("u")).unwrap_err().kind(), ErrorKind::NotFound);
}
