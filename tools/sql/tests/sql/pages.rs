//! `ORDER BY … LIMIT`, which the engine answers from its statistics where it can.

use crate::db::Db;

const SETUP: &str = r#"CREATE TABLE t (id BIGINT, "a, b" TEXT, n INT, x DOUBLE);
    INSERT INTO t SELECT value, 's' || (value % 7), nullif(value % 50, 3), value / 8.0 FROM range(0, 300);
    INSERT INTO t SELECT value, 'r', value % 9, 0 FROM range(300, 400);
    DELETE FROM t WHERE id IN (0, 398)"#;

#[test]
fn a_page_is_the_start_of_the_whole_order() {
    Db::everywhere(SETUP, |db| {
        db.run("BEGIN; UPDATE t SET id = 1000 WHERE id = 17");
        for (query, is_paged) in [
            ("SELECT id FROM t ORDER BY id DESC", true),
            ("SELECT x + 1, n FROM t u WHERE n > 5 ORDER BY u.id", true),
            (r#"SELECT id AS n, n AS id FROM t ORDER BY "a, b" DESC, n"#, true),
            ("SELECT k FROM (SELECT n AS j, id AS k FROM t) v ORDER BY j, k DESC", true),
            ("SELECT id FROM t ORDER BY n DESC NULLS LAST, id", true),
            ("SELECT id FROM t ORDER BY n DESC, id", false),
            ("SELECT id FROM t ORDER BY -id", false),
            ("SELECT id FROM t ORDER BY x DESC, id", false),
            ("SELECT id FROM t WHERE n > 5 AND abs(id) > 90 ORDER BY id", false),
            ("SELECT id FROM (SELECT * FROM t LIMIT 50) ORDER BY id DESC", false),
            ("SELECT id, count(*) OVER () FROM t ORDER BY id", false),
            ("SELECT DISTINCT n FROM t ORDER BY n", false),
        ] {
            let whole = db.run(query);
            let page = format!("{query} LIMIT 4 OFFSET 2");
            db.gives(&page, &whole.split(' ').collect::<Vec<_>>()[2..6].join(" "));
            assert_eq!(db.run(&format!("EXPLAIN {page}")).contains("page=6"), is_paged, "{query}");
        }
        db.gives(
            "WITH c AS (FROM t) SELECT (SELECT id FROM c ORDER BY id LIMIT 1), (SELECT count(*) FROM c)",
            "1,398",
        );
    });
}
