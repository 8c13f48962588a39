//! CREATE, ALTER, DROP, DESCRIBE and SHOW.

use bergy::ErrorKind;

use crate::db::Db;

#[test]
fn every_type_can_be_declared_and_filled() {
    let mut db = Db::new("");
    for (declared, stored, value, shown) in [
        ("BOOL", "boolean", "true", "true"),
        ("double precision", "double", "1", "1.0"),
        ("NUMERIC(4, 1)", "decimal(4,1)", "1", "1.0"),
        ("TIME", "time", "'08:30:00'", "08:30:00"),
        ("TIMESTAMP WITH TIME ZONE", "timestamptz", "'2026-01-05 08:00:00+01:00'", "2026-01-05T07:00:00Z"),
        ("TIMESTAMP(9)", "timestamp_ns", "'2026-01-05 08:00:00.000000001'", "2026-01-05T08:00:00.000000001"),
        ("VARCHAR(1)", "string", "12", "12"),
        ("UUID", "uuid", "'00000000-0000-0000-0000-0000000000ff'", "000000000000000000000000000000ff"),
        ("fixed(2)", "fixed(2)", "x'0102'", "0102"),
        ("INT[][]", "list<list<int>>", "[[1], [2, NULL]]", "[[1], [2, NULL]]"),
        ("map<string, list<float>>", "map<string, list<float>>", "MAP {'k': [0.1]}", "{k: [0.1]}"),
        (
            "struct<a: int, b: date>",
            "struct<a: int, b: date>",
            "{b: '2026-01-05'}",
            "{a: NULL, b: 2026-01-05}",
        ),
    ] {
        db.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (n INT, c {declared})"));
        assert_eq!(db.sql.warnings().len(), usize::from(declared == "VARCHAR(1)"));
        assert!(db.run("DESCRIBE t").ends_with(&format!("c,{stored},true,NULL,false")), "{declared}");
        db.run(&format!("INSERT INTO t VALUES (1, {value}), (2, NULL); UPDATE t SET n = n + 1"));
        db.run("MERGE INTO t USING t s ON t.n = s.n + 1 WHEN MATCHED THEN UPDATE SET n = 9 WHEN NOT MATCHED THEN INSERT (c) VALUES (c)");
        db.gives("SELECT c FROM t ORDER BY n", &format!("{shown} NULL NULL"));
        db.gives("CREATE TABLE copy AS FROM t; SELECT c FROM copy WHERE n = 2", shown);
        assert_eq!(db.run("DESCRIBE copy"), db.run("DROP TABLE copy; DESCRIBE t"));
    }
}

#[test]
fn a_table_is_made_from_a_query_in_one_commit() {
    let mut db = Db::new(
        "CREATE TABLE t PRIMARY KEY (ID) PARTITIONED BY (bucket(4, id), \"a b\") SORTED BY (id DESC)
         AS SELECT row_number() OVER () AS id, 'x' AS \"a b\", 1 AS n UNION ALL SELECT 2, 'y', 2.5",
    );
    let described = db.store.table("t").unwrap().describe().unwrap();
    assert_eq!((described.version.0, described.rows), (1, 2));
    assert_eq!(described.partition_by, ["bucket(4, id)", "\"a b\""]);
    assert_eq!(
        (described.primary_key, described.sort_by),
        (vec!["id".to_owned()], vec!["id DESC".to_owned()])
    );
    db.gives("CREATE TABLE IF NOT EXISTS t AS SELECT 7; SELECT sum(n) FROM t", "3.5");
    db.gives("CREATE TABLE u (a INT, PRIMARY KEY (a)) AS VALUES (1); DESCRIBE u", "a,int,false,NULL,true");
    db.refuses("CREATE TABLE t (a INT)", "\"t\"");
    assert_eq!(
        db.refuses("CREATE TABLE v PRIMARY KEY (a) AS SELECT 1 AS a FROM t", "1"),
        ErrorKind::Constraint
    );
}

#[test]
fn a_table_is_altered_and_dropped() {
    Db::everywhere("CREATE TABLE t (id INT NOT NULL, temp INT); INSERT INTO t VALUES (1, 10)", |db| {
        db.gives("ALTER TABLE t ADD COLUMN tier INT DEFAULT 3; SELECT id FROM t WHERE tier = 3", "1");
        db.gives("ALTER TABLE t RENAME TEMP TO celsius; ALTER TABLE t ADD temp TEXT; FROM t", "1,10,3,NULL");
        db.gives("ALTER TABLE t DROP celsius; ALTER TABLE t ADD celsius INT; SELECT celsius FROM t", "NULL");
        db.run("ALTER TABLE t ADD IF NOT EXISTS id TEXT; ALTER TABLE t DROP COLUMN IF EXISTS absent");
        db.run("ALTER TABLE t ALTER id TYPE BIGINT; ALTER TABLE t ALTER COLUMN id DROP NOT NULL");
        db.run("ALTER TABLE t SET PARTITIONED BY (tier); ALTER TABLE t SET SORTED BY (id); ALTER TABLE t RENAME TO u");
        assert!(db.run("DESCRIBE u").starts_with("id,long,true,NULL,false tier,int,true,3,false"));
        assert_eq!(db.store.table("u").unwrap().describe().unwrap().partition_by, ["tier"]);
        db.run("ALTER TABLE u SET PARTITIONED BY ()");
        assert!(db.store.table("u").unwrap().describe().unwrap().partition_by.is_empty());
        db.refuses("ALTER TABLE u ALTER id TYPE INT[]", "column 21");
        db.gives("DROP TABLE U; SHOW TABLES", "");
    });
}

#[test]
fn a_column_takes_any_type() {
    let setup =
        "CREATE TABLE t (id INT PRIMARY KEY, cost TEXT); INSERT INTO t VALUES (1, '1.5'), (2, '$2.25')";
    Db::everywhere(setup, |db| {
        db.refuses("ALTER TABLE t ALTER cost TYPE DECIMAL(5, 2)", "id = 2");
        db.run("ALTER TABLE t ALTER COLUMN cost TYPE DECIMAL(5, 2) USING replace(cost, '$', '')");
        db.gives("ALTER TABLE t ALTER id SET DATA TYPE TEXT; SELECT * FROM t WHERE id = '2'", "2,2.25");
        db.refuses("INSERT INTO t VALUES ('1', 0)", "already has the key");
    });
}

#[test]
fn a_replaced_table_is_the_same_table() {
    let mut db =
        Db::new("CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10)");
    let table = db.store.table("t").unwrap();
    db.gives("CREATE OR REPLACE TABLE T AS SELECT n + 1 AS n, 'x' AS note FROM t; FROM t", "11,x");
    assert!(table.describe().unwrap().primary_key.is_empty());
    assert_eq!(table.history().unwrap().count(), 3);
    db.refuses("CREATE OR REPLACE TABLE t PRIMARY KEY (n) AS SELECT 1 AS n UNION ALL SELECT 1", "twice");
    db.run("BEGIN; CREATE OR REPLACE TABLE t (n TEXT PRIMARY KEY, tier INT DEFAULT 3); INSERT INTO t (n) VALUES ('a')");
    db.gives("COMMIT; FROM t", "a,3");
    assert_eq!(table.describe().unwrap().primary_key, ["n"]);
}

#[test]
fn history_is_newest_first_and_leaves_maintenance_out() {
    let mut db = Db::new(
        "CREATE TABLE history (a INT); INSERT INTO history VALUES (1), (2); UPDATE history SET a = 3 WHERE a = 1",
    );
    db.store.compact().unwrap();
    let rows = db.run("DESCRIBE HISTORY history");
    let without_time = |row: &str| {
        row.split(',').enumerate().filter(|(n, _)| *n != 1).map(|(_, v)| v).collect::<Vec<_>>().join(",")
    };
    let rows: Vec<_> = rows.split(' ').map(without_time).collect();
    assert_eq!(rows, ["3,update,1,1,NULL,NULL", "2,append,2,0,NULL,NULL", "1,create,0,0,NULL,NULL"]);
    db.gives("DESCRIBE history", "a,int,true,NULL,false");
}

#[test]
fn a_type_ends_at_its_last_angle_bracket() {
    for ty in ["struct<m: map<string, int>>", "list<struct<a: list<int>, b: list<list<int>>>>"] {
        let mut db = Db::new(&format!("CREATE TABLE t (id INT, v {ty}, w {ty}[], PRIMARY KEY (id))"));
        let outline = db.store.table("t").unwrap().outline().unwrap();
        let types: Vec<_> = outline.columns.iter().map(|column| column.ty.to_string()).collect();
        assert_eq!(types, ["int", ty, &format!("list<{ty}>")]);
        assert_eq!(outline.primary_key, ["id"]);
        for wrong in ["list<int>>", "map<list<int>>, int>", "list<struct(a list<int>>)"] {
            db.refuses(&format!("CREATE TABLE u (v {wrong})"), ">>");
        }
    }
}
