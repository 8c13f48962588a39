"""Seeded random changes and queries, run by `bergy sql` and by DuckDB.

BERGY_BIN names a `bergy` binary that was built with the feature `sql`.
"""

import json
import os
import random
import subprocess

import duckdb
import pytest

COLUMNS = "id BIGINT, n INT, x DOUBLE, price DECIMAL(9,2), Name TEXT, day DATE, flag BOOLEAN"
LAYOUTS = ["", "PARTITIONED BY (month(day))", "PARTITIONED BY (bucket(3, id), flag) SORTED BY (n DESC)"]
CONSTANTS = {
    "id": [str(id) for id in range(24)],
    "n": ["-3", "0", "1", "2", "7", "40"],
    "x": [
        "-1.5",
        "0.0",
        "0.1",
        "7.25",
        "1e300",
        *(f"CAST('{odd}' AS DOUBLE)" for odd in ("NaN", "-inf", "-0.0")),
    ],
    "price": ["-0.01", "0.07", "19.99", "20", "1234.5"],
    "name": ["''", "'a'", "'ab'", "'a%'", "'B'", "'it''s'", "'é;'"],
    "day": ["DATE '1969-12-31'", "DATE '1970-01-01'", "DATE '2026-01-05'", "DATE '2026-02-05'"],
    "flag": ["true", "false"],
}
SEEDS = range(int(os.environ.get("BERGY_SQL_SEEDS", len(LAYOUTS))))
END = "end of the answer"


class Sql:
    """Writes statements that mean the same to both."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def value(self, column):
        return "NULL" if self.random.random() < 0.15 else self.pick(CONSTANTS[column])

    def test(self, table, subqueries):
        column = self.pick(list(CONSTANTS))
        own, negated = f"{table}.{column}", self.pick(["", "NOT "])
        a, b, *more = (self.pick(CONSTANTS[column]) for _ in range(5))
        tests = [
            *(f"{own} {operator} {a}" for operator in ("=", "<>", "<", "<=", ">", ">=")),
            f"{own} IS {negated}NULL",
            f"{own} {negated}BETWEEN {a} AND {b}",
            f"{own} {negated}IN ({', '.join([a, *more, self.value(column)])})",
            f"({own} IS {negated}DISTINCT FROM {self.value(column)})",
            f"{table}.name {negated}LIKE '{self.pick(['a%', '%b', '_', '%'])}'",
            f"{table}.id % 3 = {table}.n",
            f"{table}.id > {table}.n + 5",
            f"{table}.x < {table}.price",
            f"{table}.n < 1.5",
        ]
        if subqueries:
            other, key = f"{self.pick('tu')} AS o", self.pick(["id", "n", "name"])
            where = f"WHERE {self.test('o', False)}"
            tests += [
                f"{table}.{key} {negated}IN (SELECT {key} FROM {other} {where})",
                f"{negated}EXISTS (SELECT 1 FROM {other} {where} AND o.{key} = {table}.{key})",
                f"{table}.n >= (SELECT max(n) FROM {other} {where})",
            ] * 2
        return self.pick(tests)

    def filter(self, table, subqueries=True, depth=2):
        if depth == 0 or self.random.random() < 0.4:
            return self.test(table, subqueries)
        left, right = (self.filter(table, subqueries, depth - 1) for _ in range(2))
        return f"{self.pick(['', '', 'NOT '])}({left} {self.pick(['AND', 'OR'])} {right})"

    def assignments(self, source):
        computed = {
            "n": f"({source}.n + 1) % 50",
            "price": f"{source}.n * 0.25",
            "name": f"upper({source}.name)",
        }
        columns = self.random.sample(list(CONSTANTS), 2)
        return ", ".join(
            f"{c} = {self.pick([self.value(c), computed.get(c, f'{source}.{c}')])}" for c in columns
        )

    def insert(self, table):
        rows = (", ".join(map(self.value, CONSTANTS)) for _ in range(self.random.randint(3, 9)))
        return f"INSERT INTO {table} VALUES " + ", ".join(f"({row})" for row in rows)

    def merge(self, table, other):
        # One source row for each key, so that no target row is matched twice.
        source = (
            f"SELECT id, max(n) AS n, min(x) AS x, max(price) AS price, min(name) AS name, max(day) AS day, \
            bool_or(flag) AS flag FROM {other} WHERE {self.filter(other, False)} GROUP BY id"
        )
        values = ", ".join(f"s.{column}" for column in CONSTANTS)
        clauses = [
            f"MATCHED AND {self.filter(self.pick([table, 's']), False, 1)} THEN DELETE",
            f"MATCHED THEN UPDATE SET {self.assignments('s')}",
            f"NOT MATCHED AND {self.test('s', False)} THEN INSERT (id, name) VALUES (s.id, 'new')",
            f"NOT MATCHED THEN INSERT VALUES ({values})",
            f"NOT MATCHED BY SOURCE AND {self.test(table, False)} THEN UPDATE SET {self.assignments(table)}",
            f"NOT MATCHED BY SOURCE AND {table}.id > 15 AND {self.test(table, False)} THEN DELETE",
        ]
        chosen = sorted(self.random.sample(range(len(clauses)), self.random.randint(1, 4)))
        on = f"{table}.id = s.id" + self.pick(["", "", f" AND {self.test(self.pick([table, 's']), False)}"])
        return f"MERGE INTO {table} USING ({source}) AS s ON {on} " + " ".join(
            f"WHEN {clauses[n]}" for n in chosen
        )

    def change(self):
        table, other = self.random.sample("tu", 2)
        return table, self.pick(
            [
                self.insert(table),
                f"INSERT INTO {table} SELECT * FROM {other} WHERE id < 6 AND {self.filter(other)}",
                f"DELETE FROM {table} WHERE {self.filter(table)} AND {self.filter(table)}",
                f"DELETE FROM {table} USING {other} o WHERE {table}.id = o.id AND {self.filter('o', False)}",
                f"UPDATE {table} SET {self.assignments(table)} WHERE {self.filter(table)}",
                self.merge(table, other),
                self.merge(table, other),
            ]
        )

    def query(self):
        join, side = self.pick(["JOIN", "LEFT JOIN", "FULL JOIN"]), self.pick("tu")
        return self.pick(
            [
                f"SELECT * FROM t WHERE {self.filter('t')}",
                f"SELECT id, x FROM u WHERE {self.filter('u', False, 3)}",
                f"SELECT flag, count(*) AS c, count(x) AS k, sum(n) AS s, sum(price) AS p, min(day) AS d \
                    FROM t WHERE {self.filter('t')} GROUP BY flag",
                f"SELECT t.id, u.name FROM t {join} u ON t.id = u.id WHERE {self.filter(side, False)}",
            ]
        )


class KeyedSql(Sql):
    """Changes of the table `k`, whose key is `id`, from the table `t`."""

    def rows(self, columns, repeats):
        choose = self.random.choices if repeats else self.random.sample
        ids = choose(CONSTANTS["id"], k=self.random.randint(1, 8))
        rows = (", ".join(id if c == "id" else self.value(c) for c in columns) for id in ids)
        return "VALUES " + ", ".join(f"({row})" for row in rows)

    def grouped(self, columns):
        items = ", ".join(c if c == "id" else f"max({c}) AS {c}" for c in columns)
        return f"SELECT {items} FROM t WHERE id IS NOT NULL AND {self.filter('t', False, 1)} GROUP BY id"

    def change(self):
        columns = ["id", *self.random.sample(list(CONSTANTS)[1:], self.random.randint(1, 6))]
        self.random.shuffle(columns)
        listed, query = f"k ({', '.join(columns)})", self.grouped(columns)
        by_position = self.pick([f"{listed} {self.rows(columns, False)}", f"{listed} {query}"])
        # With BY NAME, DuckDB's `excluded` lacks the columns that the query leaves out.
        rows = self.pick([by_position, f"k BY NAME {query}"])
        repeats = f"{listed} {self.rows(columns, True)}"
        where = self.pick(["", f"WHERE {self.test(self.pick(['k', 'excluded']), False)}"])
        column = self.pick([c for c in columns if c != "id"])
        update = self.pick(
            [f"{column} = excluded.{column}", "n = n + excluded.n", "name = coalesce(excluded.name, name)"]
        )
        return self.pick(
            [
                f"INSERT OR IGNORE INTO {rows}",
                f"INSERT INTO {repeats} ON CONFLICT DO NOTHING",
                f"INSERT OR REPLACE INTO {rows}",
                f"INSERT INTO {by_position} ON CONFLICT (id) DO UPDATE SET {update} {where}",
                f"INSERT INTO {by_position} ON CONFLICT DO UPDATE SET {update} {where}",
                f"WITH s AS ({query}) INSERT OR REPLACE INTO k BY NAME FROM s",
                f"WITH s AS ({query}) DELETE FROM k WHERE id IN (SELECT id FROM s)",
                f"WITH s AS ({query}) UPDATE k SET {column} = s.{column} FROM s WHERE s.id = k.id",
                f"MERGE INTO k USING ({query}) AS s USING (id) \
                    WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME",
                f"WITH s AS ({self.grouped(CONSTANTS)}) MERGE INTO k USING s USING (id) \
                    WHEN MATCHED AND s.flag THEN DELETE WHEN MATCHED THEN UPDATE \
                    WHEN NOT MATCHED THEN INSERT",
            ]
        )


def plain(value):
    """Numbers as the text of a double, in which NaN equals itself and -0.0 is 0.0."""
    if value is None or isinstance(value, bool):
        return str(value)
    try:
        return repr(float(value) + 0.0)
    except (TypeError, ValueError):
        return str(value)


def table(rows):
    return sorted([plain(value) for value in row] for row in rows)


def bergy(*arguments, script=None):
    binary = os.environ.get("BERGY_BIN")
    assert binary, "set BERGY_BIN to a bergy that was built with --features sql"
    return subprocess.run([binary, *map(str, arguments)], input=script, capture_output=True, encoding="utf-8")


def agree(store, duck, steps):
    """Each step is a change, which may be empty, and a query."""
    script = "".join(f"{change}; {query}; SELECT '{END}' AS marker;\n" for change, query in steps)
    ran = bergy("sql", store, "--format", "jsonl", script=script)
    answers = ran.stdout.split(json.dumps({"marker": END}, separators=(",", ":")) + "\n")[:-1]
    for (change, query), answer in zip(steps, answers, strict=False):
        if change:
            duck.execute(change)
        ours = table(json.loads(line).values() for line in answer.splitlines())
        assert ours == table(duck.execute(query).fetchall()), f"{change}; {query}"
    assert ran.returncode == 0, f"{steps[len(answers) % len(steps)]}: {ran.stderr.splitlines()[-1]}"
    assert len(answers) == len(steps)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_and_queries_agree_with_duckdb(tmp_path, seed):
    sql, store, duck = Sql(seed), tmp_path / "store", duckdb.connect()
    for name in "tu":
        duck.execute(f"CREATE TABLE {name} ({COLUMNS})")
        bergy("sql", store, f"CREATE TABLE {name} ({COLUMNS}) {LAYOUTS[seed % 3]}").check_returncode()
    for _ in range(3):
        changes = [(name, sql.insert(name)) for name in "tutu"] + [sql.change() for _ in range(12)]
        steps = [(change, f"SELECT * FROM {name}") for name, change in changes]
        start = sql.random.randrange(4, 12)
        steps.insert(start, ("BEGIN", "SELECT 1"))
        steps.insert(
            start + 4, (sql.pick(["COMMIT", "COMMIT", "ROLLBACK"]), "SELECT * FROM t UNION ALL FROM u")
        )
        queries = [("", sql.query()) for _ in range(12)]
        agree(store, duck, steps + queries)
        bergy("compact", store).check_returncode()
        agree(store, duck, queries)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_upserts_agree_with_duckdb(tmp_path, seed):
    sql, duck = KeyedSql(seed), duckdb.connect()
    setup = f"CREATE TABLE t ({COLUMNS}); CREATE TABLE k ({COLUMNS}, PRIMARY KEY (id))"
    changes = [setup, *(sql.insert("t") for _ in range(4)), *(sql.change() for _ in range(30))]
    steps = [(change, "FROM k") for change in changes]
    agree(tmp_path / "store", duck, [*steps, ("", "SELECT flag, name, n FROM k ORDER BY ALL LIMIT 5")])
