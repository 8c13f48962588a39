"""DuckDB on a store, and tables as pyarrow datasets."""

import math
import os
import pickle
import random
import re
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import bergy
from bergy._dataset.expression import parse
from bergy._dataset.reader import Reader

FLOATS = [-math.inf, -1.5, -0.0, 0.0, 0.1, 2.0, math.inf, math.nan, -math.nan]
NANOS = [-2000, -1001, -1000, -999, -1, 0, 1, 999, 1000, 1001, 10**18]
MICROS = [-(10**17), -1, 0, 1, 10**15, 10**18]
COLUMNS = {
    "ok": pa.array([True, False]),
    "i": pa.array([-(2**31), 0, 1, 2, 7, 2**31 - 1], pa.int32()),
    "n": pa.array([-(2**63), 0, 2, 2**53, 2**53 + 1, 2**63 - 1]),
    "f": pa.array(FLOATS, pa.float32()),
    "x": pa.array(FLOATS),
    "price": pa.array([Decimal("-0.05"), Decimal(0), Decimal("1.50")], pa.decimal128(12, 2)),
    "wide": pa.array([Decimal("-0.05"), Decimal(0), Decimal("9" * 36)], pa.decimal128(38, 2)),
    "day": pa.array([-800_000, -1, 0, 20_000, 4_000_000], pa.date32()),
    "clock": pa.array([time.min, time(12), time.max]),
    "ts": pa.array(MICROS, pa.timestamp("us")),
    "tz": pa.array(MICROS, pa.timestamp("us", "UTC")),
    "ns": pa.array(NANOS, pa.timestamp("ns")),
    "nz": pa.array(NANOS, pa.timestamp("ns", "UTC")),
    'a "s".?': pa.array(["", "a", "a'b", "ab", "?", "é😀", "x" * 40, "x" * 40 + "y"]),
    "u": pa.array([UUID(int=bits).bytes for bits in (0, 1, 2**127, 2**128 - 1)], pa.uuid()),
    "two": pa.array([b"\0\0", b"ab", b"\xff\0"], pa.binary(2)),
    "raw": pa.array([b"", b"a", b"ab", b"\xff"]),
    "at": pa.array([{"k": k, "s": s} for k in (None, 1, 2) for s in (None, "a")]),
    "spot": pa.array([{"x": x} for x in [*FLOATS, None]]),
    "tags": pa.array([[], [1], [1, None]]),
    "m": pa.array([[], [("a", 1)]], pa.map_(pa.string(), pa.int32())),
}
FAR = re.compile(r"'(\d{5}-|.*\(BC\))")
OPERANDS = ['"' + name.replace('"', '""') + '"' for name in COLUMNS] + ['"at".k', '"at".s', "spot.x"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Every type, in a file with deleted rows and in the log, as the view `t` and as DuckDB's table `own`."""
    chance = random.Random(1)
    picks = {
        name: values.take([chance.choice([None, *range(len(values))]) for _ in range(200)])
        for name, values in COLUMNS.items()
    }
    rows = pa.table({"id": range(200), **picks})
    with bergy.open(tmp_path_factory.mktemp("mixed"), auto_maintenance=False) as db:
        table = db.create_table("t", rows[:150])
        table.compact()
        table.append(rows[150:])
        table.delete("id % 10 = 0")
        con = db.duckdb()
        con.from_arrow(rows).filter("id % 10 <> 0").create("own")
        yield con


def literals(con, operand):
    """Each value of the operand as SQL, and some that lie between."""
    query = f"SELECT DISTINCT {operand}::VARCHAR AS v, typeof({operand}) FROM own WHERE v NOT NULL ORDER BY v"
    found = con.sql(query).fetchall()
    kind = found[0][1]
    more = {
        "INTEGER": ["1.5", "5000000000"],
        "BIGINT": ["0.5"],
        "FLOAT": ["0.1::DOUBLE", "1"],
        "BLOB": ["'a'"],
    }
    return ["'" + text.replace("'", "''") + f"'::{kind}" for text, _ in found] + more.get(kind, [])


def agree(con, query):
    assert sorted(con.sql(query.replace("$t", "t")).fetchall()) == sorted(
        con.sql(query.replace("$t", "own")).fetchall()
    ), query


def test_every_type_reads_as_in_a_table_of_duckdbs_own(mixed):
    assert mixed.sql("FROM t").types == mixed.sql("FROM own").types
    agree(mixed, "SELECT r::VARCHAR FROM $t r")


@pytest.mark.parametrize("operand", OPERANDS)
def test_each_comparison_and_join_agrees_with_duckdb(mixed, operand):
    for value in literals(mixed, operand):
        for operator in ("=", "<>", "<", "<=", ">", ">="):
            agree(mixed, f"SELECT id FROM $t WHERE {operand} {operator} {value}")
    for few in ("id = 3", "id < 5", "id < 100"):
        keys = f"SELECT {operand} AS key FROM own WHERE {few}"
        agree(mixed, f"SELECT id FROM $t JOIN ({keys}) ON {operand} = key")
        agree(mixed, f"SELECT id FROM $t WHERE {operand} IN ({keys})")


def test_seeded_filters_agree_with_duckdb(mixed):
    chance = random.Random(2)
    values = {operand: literals(mixed, operand) for operand in OPERANDS}

    def condition(depth, operand):
        a, b, c = chance.choices(values[operand], k=3)
        if depth and chance.random() < 0.7:
            left, right = (
                condition(depth - 1, chance.choice([operand, chance.choice(OPERANDS)])) for _ in "lr"
            )
            return chance.choice([f"({left} AND {right})"] * 3 + [f"({left} OR {right})", f"(NOT {left})"])
        comparison = f"{chance.choice(['=', '<>', '<', '<=', '>', '>='])} {a}"
        # DuckDB fails on a list of dates or times that Python has only some objects for.
        b, c = (a if FAR.match(a) or FAR.match(other) else other for other in (b, c))
        others = [f"IN ({a}, {b}, {c})", f"IN ({a}, NULL)", f"NOT IN ({a}, {b})"]
        if "STRUCT" not in a and "MAP" not in a and not a.endswith("[]"):
            others.append(f"BETWEEN {a} AND {b}")
        nulls = ["IS NULL", "IS NOT NULL", f"IS DISTINCT FROM {a}"]
        return f"({operand} {chance.choice([comparison] * 4 + others + nulls)})"

    refused, filters = [], int(os.environ.get("BERGY_DUCKDB_FILTERS", "300"))
    for _ in range(filters):
        where = condition(2, chance.choice(OPERANDS))
        try:
            agree(mixed, f"SELECT id FROM $t WHERE {where}")
        except duckdb.Error as error:
            refused.append((where, str(error)[:300]))
    # DuckDB cannot hand these two down, and the manual says so.
    assert [pair for pair in refused if not re.search("write x IS NOT NULL|DISTINCT_FROM", pair[1])] == []
    assert len(refused) < filters / 60


def test_whole_structs_are_compared_within_an_or(mixed):
    agree(mixed, """SELECT id FROM $t WHERE "at" = {k: 1, s: NULL} OR "at" <> {k: 2, s: 'a'}""")


def test_a_filter_that_duckdb_garbles_is_refused(mixed):
    with pytest.raises(duckdb.Error, match="write x IS NOT NULL"):
        mixed.sql("SELECT f FROM t WHERE x <= 'NaN'").fetchall()


def test_a_filter_beyond_the_engines_limits_is_still_applied(db):
    table = db.create_table("t", {"x": [1.0, math.nan, None, 5000.0]})
    field = pc.field("x")
    condition = field > 2
    for _ in range(100):
        condition = ~(~condition | (field == 1))
    assert table.to_pyarrow_dataset().count_rows(condition) == 2


@pytest.fixture
def scans(monkeypatch):
    """The columns, filter and parameters of each scan that the engine is asked for."""
    asked = []

    class Spy:
        def __init__(self, table):
            self.table = table

        def scan(self, columns, filter, **rest):
            asked.append((columns, filter))
            return self.table.scan(columns, filter, **rest)

    made = Reader.__init__

    def spied(reader, table, **options):
        made(reader, table, **options)
        reader.table = Spy(table)

    monkeypatch.setattr(Reader, "__init__", spied)
    return asked


def test_columns_and_filters_reach_the_engine_as_parameters(db, jobs, scans):
    con = db.duckdb()
    assert con.execute("SELECT id FROM jobs WHERE state = ?", ["x' OR true"]).fetchall() == []
    assert scans.pop() == (["id", "state"], ('("state" = ?)', ["x' OR true"]))
    assert con.sql("SELECT tries FROM jobs WHERE id IN (2, 9)").fetchall() == [(0,)]
    columns, (_, values) = scans.pop()
    assert (columns, set(values)) == (["id", "tries"], {2, 9})


@pytest.mark.parametrize("tables", ["small, large", "large, small"])
def test_a_join_builds_its_hash_table_from_the_smaller_table(db, scans, tables):
    db.create_table("small", {"a": [5, 6]})
    db.create_table("large", {"b": range(10_000)})
    assert db.duckdb().sql(f"SELECT count(*) FROM {tables} WHERE a = b").fetchall() == [(2,)]
    assert [columns for columns, _ in scans] == [["a"], ["b"]]


def test_a_connection_stays_at_its_version(db, jobs):
    before = db.version
    con, dataset, snapshot = db.duckdb(), jobs.to_pyarrow_dataset(), db.snapshot()
    jobs.delete("id > 1")
    jobs.drop_column("state")
    for old in (db.duckdb(at=before), snapshot.duckdb()):
        assert old.sql("SELECT count(state) FROM jobs").fetchall() == [(3,)]
    del old, snapshot
    jobs.compact()
    db.vacuum(older_than="0s", keep=1)
    assert con.cursor().sql("SELECT count(a.state) FROM jobs a, jobs b WHERE a.id < b.id").fetchall() == [
        (3,)
    ]
    assert dataset.count_rows() == 3
    assert db.duckdb().sql("FROM jobs").fetchall() == [(1, 0)]


def test_a_transactions_connection_sees_its_writes_and_feeds_them(db, jobs):
    other = db.create_table("other", {"n": int})
    with db.transaction() as tx:
        tx.create_table("staged", {"n": [1]})
        con = tx.duckdb()
        other.append({"n": [1]})  # No conflict: the transaction never reads this table.
        tx["jobs"].append(con.sql("SELECT id + 10 * n AS id FROM jobs, staged"))
        assert con.sql("SELECT count(*) FROM jobs").fetchall() == [(6,)]
        assert tx["jobs"].to_pyarrow_dataset().count_rows() == 6
        tx["jobs"].widen_column("tries", "long")
        with pytest.raises(duckdb.Error, match="changed its type"):
            con.sql("SELECT tries FROM jobs").fetchall()
    assert jobs.count() == 6


def test_what_a_transaction_read_through_duckdb_must_still_hold(db, jobs):
    tx = db.transaction()
    assert tx.duckdb().sql("SELECT count(*) FROM jobs WHERE state = 'done'").fetchall() == [(0,)]
    tx.create_table("report", {"done": [0]})
    jobs.append([{"id": 4, "state": "done"}])
    with pytest.raises(bergy.ConflictError):
        tx.commit()


def test_names_are_never_sql(db):
    names = ['a"; DROP VIEW b; --', "main.b", "b", "select", "it's", "é", "range", "empty"]
    for name in names:
        db.create_table(name, {name: [name], "#1": [1], "*": [2]})
    con = db.duckdb()
    for name in names:
        rows = con.sql('FROM "' + name.replace('"', '""') + '"').to_arrow_table()
        assert rows.to_pylist() == [{name: name, "#1": 1, "*": 2}]


def test_names_that_differ_only_in_case_are_left_out(db, jobs):
    db.create_table("fields", {"v": "list<struct<a: int, A: int>>"})
    db.create_table("columns", {"n": int, "N": int})
    with pytest.warns(UserWarning, match="differ only in case") as caught:
        assert db.duckdb().sql("SHOW TABLES").fetchall() == [("jobs",)]
    assert len(caught) == 2


def test_a_process_exits_with_a_query_half_read(run_python):
    script = """
        import bergy
        import pyarrow.compute as pc
        db = bergy.open("s")
        db.create_table("t", {"at": [{"n": n} for n in range(100_000)]})
        con, dataset = db.duckdb(), db["t"].to_pyarrow_dataset()
        rows = dataset.scanner(filter=pc.field("at", "n") > 5).to_reader()
        rows.read_next_batch()
        print(con.execute('SELECT "at".n FROM t WHERE "at".n > 5').fetchone()[0], len(dataset.head(2)))
    """
    assert run_python(script) == "6 2"


ROWS = pa.table(
    {
        "n": pa.array([1, 2, 3, None], pa.int32()),
        "f": pa.array([0.1, 2, None, 0], pa.float32()),
        "s": ["a", "b'", None, ""],
        "ok": [True, None, False, True],
        "ts": [datetime(2026, 1, day, tzinfo=timezone.utc) for day in (1, 2, 3, 4)],
        "day": [date(2026, 1, 1), None, date(2026, 1, 3), date(2026, 1, 4)],
        "at": [{"k": 1}, {"k": None}, None, {"k": 2}],
    }
)
n, f, s, ok, ts, day, _ = map(pc.field, ROWS.column_names)
FILTERS = [
    n > 1,
    pc.scalar(2) <= n,
    n > 1.5,
    n < 2**40,
    n == pa.scalar(None, pa.int32()),
    f == 0.1,
    f > 0.1,
    f > n,
    ~n.isin([1, 3]),
    ~n.isin([1, None]),
    n.isin(pa.array([], pa.int32())),
    f.isin([0, 2]),
    ~((n > 1) | (s == "a")),
    (n > 1) & pc.match_substring(s, "'"),
    ~ok,
    s.is_null() | ~n.is_valid(),
    f.is_null(nan_is_null=True),
    ts >= datetime(2026, 1, 2, tzinfo=timezone.utc),
    day < date(2026, 1, 4),
    pc.field("at", "k") == 1,
    pc.field("at").is_null(),
    (n + 1).cast(pa.string()) == "3",
    pc.scalar(True),
    pc.scalar(False),
]


@pytest.mark.parametrize("filter", FILTERS, ids=range(len(FILTERS)))
def test_a_dataset_filters_as_pyarrow_does(db, filter):
    ours, theirs = db.create_table("t", ROWS).to_pyarrow_dataset(), ds.dataset(ROWS)
    assert ours.to_table(["s"], filter).to_pylist() == theirs.to_table(["s"], filter).to_pylist()
    assert ours.filter(filter).count_rows() == theirs.count_rows(filter)


def test_nan_is_above_every_number_in_a_dataset(db):
    dataset = db.create_table("t", {"x": [1.0, math.nan, None]}).to_pyarrow_dataset()
    assert dataset.count_rows(pc.field("x") > 2) == dataset.count_rows(pc.field("x") + 1 > 3) == 1
    assert duckdb.connect().sql("SELECT count(*) FROM dataset WHERE x > 2").fetchall() == [(1,)]


def test_the_methods_of_a_dataset(jobs, tmp_path):
    dataset = jobs.to_pyarrow_dataset()
    late = pc.field("id") > 1
    doubled = {"twice": pc.field("id") * 2}
    assert dataset.schema == jobs.schema
    assert dataset.to_table(doubled, late).to_pydict() == {"twice": [4, 6]}
    assert [len(batch) for batch in dataset.to_batches(doubled, late, batch_size=1)] == [1, 1]
    assert dataset.head(1, ["id"], late) == dataset.take([1], ["id"])
    assert sum(fragment.count_rows() for fragment in dataset.get_fragments(late)) == 2
    assert dataset.sort_by([("id", "descending")]).head(1)["id"].to_pylist() == [3]
    assert dataset.join(dataset.filter(late), "id", join_type="left semi").count_rows() == 2
    assert pl.scan_pyarrow_dataset(dataset).filter(pl.col("id") > 1).collect().height == 2
    assert dataset.partition_expression.equals(pc.scalar(True))
    ds.write_dataset(dataset.scanner().to_reader(), tmp_path / "out", format="parquet")
    assert ds.dataset(tmp_path / "out").count_rows() == 3


def test_what_a_dataset_cannot_do_is_an_error(jobs):
    dataset = jobs.to_pyarrow_dataset()
    with pytest.raises(bergy.InvalidInputError, match="no column 'colour'"):
        dataset.to_table(filter=pc.field("colour") == 1)
    with pytest.raises(bergy.InvalidInputError, match="by its name"):
        dataset.to_table(filter=pc.field(0) == 1)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(dataset)
    with pytest.raises(pa.ArrowInvalid):
        ds.Scanner.from_dataset(dataset).to_table()


def test_small_batches_do_not_pile_up_large_dictionaries(db):
    table = db.create_table("t", {"p": "long", "k": "long", "s": "string"}, partition_by="p")
    for p in range(8):
        table.append({"p": [p] * 40, "k": [0] + [1] * 3 + [2] * 36, "s": ["x" * 450_000] + ["ok"] * 39})
    table.compact()
    batches = list(Reader(table._native, compact=True).read(["s"], [parse(pc.field("k") == 1)]))
    assert [text for batch in batches for text in batch["s"].to_pylist()] == ["ok"] * 24
    assert max(batch.nbytes for batch in batches) < 500_000
