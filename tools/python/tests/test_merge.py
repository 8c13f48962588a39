"""merge, replace and change_type."""

import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bergy


def rows(table):
    return sorted(tuple(row.values()) for row in table.scan().to_pylist())


@pytest.fixture
def t(db):
    schema = {"id": "long", "name": "string", "ts": "long", "tier": "int"}
    table = db.create_table("t", schema, primary_key="id", defaults={"tier": 1})
    table.append(
        [{"id": 1, "name": "a", "ts": 5}, {"id": 2, "name": "b", "ts": 5}, {"id": 3, "name": "c", "ts": 5}]
    )
    return table


@pytest.mark.parametrize("make", [dict, pa.table, pd.DataFrame, pl.DataFrame])
def test_the_first_clause_that_fits_is_taken(t, make):
    data = make({"id": [1, 2, 3, 4, 5], "ts": [9, 6, 4, 1, 1], "op": ["D", "U", "U", "I", "D"]})
    commit = (
        t.merge(data, message="changes")
        .when_matched_delete(where="source.op = 'D'")
        .when_matched_update(where="source.ts > target.ts")
        .when_not_matched_insert(where="op <> ?", params=["D"])
        .execute(commit_key="once")
    )
    assert (commit.rows_added, commit.rows_deleted) == (2, 2)
    assert rows(t) == [(2, "b", 6, 1), (3, "c", 5, 1), (4, None, 1, 1)]
    assert (t.history()[0].message, t.history()[0].commit_key) == ("changes", "once")


def test_a_dict_that_omits_a_column_leaves_it(t):
    data = [{"id": 1, "name": None}, {"id": 2, "tier": 7}, {"id": 3}, {"id": 4, "name": "d"}]
    for given in (data, iter(data)):
        t.merge(given).when_matched_update().when_not_matched_insert().execute()
        assert rows(t) == [(1, None, 5, 1), (2, "b", 5, 7), (3, "c", 5, 1), (4, "d", None, 1)]
    assert len(t.history()) == 3


def test_values_are_computed_and_a_range_is_synced(t):
    (
        t.merge({"id": [1, 9], "ts": ["10", "20"]})
        .when_matched_update(
            values={"name": "it's"}, values_sql={"ts": "target.ts + CAST(source.ts AS long)"}
        )
        .when_not_matched_insert(values_sql={"name": ("ts || ?", ["!"])})
        .when_not_matched_by_source_delete(where="target.id < 3")
        .execute()
    )
    assert rows(t) == [(1, "it's", 15, 1), (3, "c", 5, 1), (9, "20!", None, 1)]
    t.merge([]).when_matched_update("source.ts > 0").when_not_matched_by_source_delete("id = 9").execute()
    assert t.count() == 2


def test_bad_input_names_its_cause_and_commits_nothing(t):
    one = [{"id": 1, "ts": 1}]
    spent = t.merge(iter(one)).when_matched_delete("false")
    spent.execute()
    for merge, words in [
        (t.merge(one * 2).when_matched_update(), "id = 1 would be written twice"),
        (t.merge([*one, {"id": None}]).when_matched_update(), "row 2"),
        (t.merge([*one, {"id": 2, "ts": 1.5}]).when_matched_update(), "row 2.*1.5"),
        (t.merge([{"ts": 1}]).when_matched_update(), "the source lacks"),
        (t.merge([{"id": 1, "nmae": "x"}]).when_matched_update(), 'no column "nmae"'),
        (t.merge(one), "needs a clause"),
        (t.merge(one).when_matched_update().when_matched_delete("source.ts = 1"), "clause 2.*never apply"),
        (t.merge(one).when_matched_update("ts > 1"), "both target and source"),
        (t.merge(one).when_not_matched_insert("target.ts > 1"), "clause 1"),
        (t.merge(one).when_matched_update(values={}), "needs a column"),
        (t.merge(one).when_matched_update(values_sql={"ts": "1 / (source.ts - 1)"}), "row with id = 1"),
        (t.merge(one).when_matched_update(values={"id": 2}), "already has the key id = 2"),
        (t.merge(one).when_matched_update(values={"id": None}), "cannot be null"),
        (spent, "read its source already"),
    ]:
        with pytest.raises(bergy.Error, match=words):
            merge.execute()
    assert len(t.history()) == 2


def test_a_replace_keeps_the_table_and_its_feed(db, t):
    before = db.version
    t.replace(pa.table({"ts": [0.5], "ID": [7], "new": pa.array([None], pa.date32())}))
    about = t.describe()
    assert [(c.name, c.type) for c in about.columns] == [("ts", "double"), ("id", "long"), ("new", "date")]
    assert about.primary_key == ["id"]
    assert t.scan(at=before).to_pylist()[0]["name"] == "a"
    feed = [(row["_change_type"], row["id"], row["ts"]) for row in t.changes(before).to_pylist()]
    assert feed == [("delete", 1, 5.0), ("delete", 2, 5.0), ("delete", 3, 5.0), ("insert", 7, 0.5)]
    for data, words in [({"ts": [1]}, "primary key"), ([], "at least one column")]:
        with pytest.raises(bergy.InvalidInputError, match=words):
            t.replace(data)


@pytest.mark.parametrize("frame", [pa.Table.from_pylist, pl.DataFrame, list])
def test_a_replace_keeps_the_type_of_a_part_that_holds_only_nulls(db, frame):
    t = db.create_table("nested", [{"s": {"a": 1, "b": "x"}, "l": [{"c": 0.5}], "e": [1], "n": 1}])
    types = [column.type for column in t.describe().columns]
    rows = [{"s": {"a": 2, "b": None}, "l": [{"c": None}], "e": [], "n": None}]
    t.replace(frame(rows))
    assert [column.type for column in t.describe().columns] == types
    t.append(frame([{name.upper(): value for name, value in rows[0].items()}]))
    assert t.scan().to_pylist() == rows * 2
    with pytest.raises(bergy.InvalidInputError, match="only nulls"):
        t.replace(frame([{"s": {"a": 2, "new": None}}]))


def test_a_replace_keeps_the_type_of_null_values_in_maps_and_fixed_lists(db):
    t = db.create_table("nested", {"m": "map<string, long>", "l": "list<date>"})
    maps = pa.array([[("k", None)]], pa.map_(pa.string(), pa.null()))
    t.replace(pa.table({"m": maps, "l": pa.array([[None]], pa.list_(pa.null(), 1))}))
    assert [column.type for column in t.describe().columns] == ["map<string, long>", "list<date>"]
    assert t.scan().to_pylist() == [{"m": {"k": None}, "l": [None]}]


CONDITIONS = {
    "MATCHED": [None, "source.n > target.n", "source.op = 'D'", "target.s IS NULL OR source.n % 2 = 0"],
    "NOT MATCHED": [None, "source.op <> 'D'", "source.n > 2"],
    "NOT MATCHED BY SOURCE": ["target.n < 2", "target.s = 'x' AND target.b = 1"],
}
CLAUSES = [
    ("when_matched_update", "MATCHED", None, "UPDATE SET n = source.n, s = source.s"),
    ("when_matched_update", "MATCHED", {"m": "target.m + source.n"}, "UPDATE SET m = target.m + source.n"),
    ("when_matched_delete", "MATCHED", None, "DELETE"),
    (
        "when_not_matched_insert",
        "NOT MATCHED",
        None,
        "INSERT (a, b, n, s) VALUES (source.a, source.b, source.n, source.s)",
    ),
    (
        "when_not_matched_insert",
        "NOT MATCHED",
        {"m": "source.n * 2"},
        "INSERT (a, b, m) VALUES (source.a, source.b, source.n * 2)",
    ),
    ("when_not_matched_by_source_delete", "NOT MATCHED BY SOURCE", None, "DELETE"),
]


@pytest.mark.parametrize("seed", range(6))
def test_seeded_merges_agree_with_duckdb(db, seed):
    rng = random.Random(seed)
    keys = [(a, b) for a in range(12) for b in range(3)]
    has_key = seed % 2 == 0
    t = db.create_table(
        "t",
        {"a": "long", "b": "int", "n": "long", "m": "long", "s": "string"},
        partition_by="b" if seed % 3 == 0 else None,
        primary_key=["a", "b"] if has_key else None,
        defaults={"m": 7},
    )
    duck = duckdb.connect()
    duck.execute("CREATE TABLE t (a BIGINT, b INT, n BIGINT, m BIGINT DEFAULT 7, s TEXT)")

    def frame(chosen):
        return pa.table(
            {
                "a": pa.array([a for a, _ in chosen], pa.int64()),
                "b": pa.array([b for _, b in chosen], pa.int32()),
                "n": pa.array([rng.choice([None, 0, 1, 2, 3, 4]) for _ in chosen], pa.int64()),
                "s": pa.array([rng.choice([None, "x", "y"]) for _ in chosen], pa.string()),
                "op": pa.array([rng.choice([None, "D", "U"]) for _ in chosen], pa.string()),
            }
        )

    first = frame(rng.sample(keys, 20) if has_key else [*rng.choices(keys, k=30), (None, 1)]).drop(["op"])
    t.append(first)
    duck.execute("INSERT INTO t BY NAME FROM first")
    for _ in range(12):
        data = frame(rng.sample(keys, rng.randrange(15)))
        chosen = [(clause, rng.choice(CONDITIONS[clause[1]])) for clause in rng.choices(CLAUSES, k=4)]
        closed, clauses = set(), []
        for clause, where in chosen:
            if clause[1] not in closed:
                clauses.append((clause, where))
                closed.update([clause[1]] if where is None else [])
        reads_op = any("op" in (where or "") for _, where in clauses)
        merge = t.merge(data if reads_op else data.drop(["op"]), on=["a", "b"])
        sql = "MERGE INTO t target USING data source ON target.a = source.a AND target.b = source.b"
        for (method, kind, values, action), where in clauses:
            getattr(merge, method)(where, **({"values_sql": values} if values else {}))
            sql += f" WHEN {kind} {f'AND ({where})' if where else ''} THEN {action}"
        merge.execute()
        duck.execute(sql)
        got = sorted((tuple(row.values()) for row in t.scan().to_pylist()), key=repr)
        assert got == sorted(duck.execute("FROM t").fetchall(), key=repr), sql
        if rng.random() < 0.3:
            t.compact()
