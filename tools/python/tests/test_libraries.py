"""pyarrow, pandas, Polars and DuckDB, in and out."""

import weakref
from datetime import date, datetime, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import bergy
from bergy import _polars

ROWS = [{"id": 1, "name": "a name that is longer than a view holds"}, {"id": 2, "name": None}]
FORMS = {
    "table": lambda rows: rows,
    "batch": lambda rows: rows.to_batches()[0],
    "reader": lambda rows: rows.to_reader(),
    "batches": lambda rows: rows.to_batches(1),
    "pandas": lambda rows: rows.to_pandas(),
    "pandas chunks": lambda rows: (batch.to_pandas() for batch in rows.to_batches(1)),
    "polars": pl.DataFrame,
    "polars chunks": lambda rows: [pl.DataFrame(rows).clear(), pl.DataFrame(rows)],
    "lazy polars": lambda rows: pl.DataFrame(rows).lazy(),
    "duckdb": lambda rows: duckdb.connect().from_arrow(rows),
    "columns": lambda rows: rows.to_pydict(),
    "generator of dicts": lambda rows: (row for row in rows.to_pylist()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data(db, form):
    table = db.create_table("t", FORMS[form](pa.Table.from_pylist(ROWS)))
    table.append(FORMS[form](pa.Table.from_pylist(ROWS)))
    assert table.scan().to_pylist() == ROWS * 2


def test_schemas_of_other_libraries(db):
    arrow = db.create_table("a", pa.schema([pa.field("id", pa.int32(), False), ("s", pa.large_string())]))
    assert [(c.type, c.required) for c in arrow.describe().columns] == [("int", True), ("string", False)]
    for number, schema in enumerate([pl.Schema({"id": pl.Int32}), {"id": pl.Int32}, {"id": pa.int32()}]):
        assert db.create_table(f"t{number}", schema).schema.types == [pa.int32()]
    assert db.create_table("s", {"id": pa.struct([("a", pa.int32())])}).count() == 0


def test_pandas_timestamps_categoricals_and_missing_values(db):
    frame = pd.DataFrame(
        {
            "ns": pd.to_datetime([1, None]).as_unit("ns"),
            "zoned": pd.to_datetime(["2026-01-05 12:00", None]).tz_localize("Europe/Berlin").as_unit("ns"),
            "kind": pd.Categorical(["a", None]),
            "n": pd.array([1, None], "Int64"),
        }
    )
    table = db.create_table("t", frame)
    noon = datetime(2026, 1, 5, 11, tzinfo=timezone.utc)
    rows = [{"ns": pd.Timestamp(1), "zoned": noon, "kind": "a", "n": 1}, dict.fromkeys(frame)]
    assert table.scan().to_pylist() == rows
    pd.testing.assert_series_equal(table.scan().to_pandas()["ns"], frame["ns"])

    # pandas holds whole numbers with gaps as floats, and used to hold all times as nanoseconds.
    narrow = db.create_table("narrow", {"zoned": "timestamptz", "n": "int"})
    narrow.append(frame[["zoned"]].assign(n=[1, np.nan]))
    assert narrow.scan().to_pylist() == [{"zoned": noon, "n": 1}, {"zoned": None, "n": None}]


def test_a_pandas_index_is_data_unless_it_only_numbers_the_rows(db):
    frame = pd.DataFrame({"a": [3, 1, 2], "b": [4, 5, 6]})
    cases = [
        (frame.sort_values("a"), ["a", "b"]),
        (frame.set_index("b"), ["b", "a"]),
        (frame.set_index("b", drop=False), ["a", "b"]),
        (frame.rename_axis("row"), ["row", "a", "b"]),
        (frame.set_index("b", append=True), ["b", "a"]),
        (frame.set_axis(pd.date_range("2020", periods=3)), ["index", "a", "b"]),
        (frame.describe(), ["index", "a", "b"]),
    ]
    for number, (given, names) in enumerate(cases):
        assert db.create_table(f"t{number}", given).schema.names == names


def test_pandas_columns_of_several_levels_are_refused(db):
    frame = pd.DataFrame({"a": [1], "v": [2]}).groupby("a").agg({"v": ["sum", "max"]})
    with pytest.raises(bergy.InvalidInputError, match="several levels"):
        db.create_table("t", frame)


def test_a_trip_through_pandas_keeps_every_digit_beside_a_null(db):
    rows = [{"id": 1, "n": 2**60 + 1}, {"id": 2, "n": None}]
    table = db.create_table("t", rows, primary_key=["id"])
    table.upsert(table.scan().to_pandas())
    assert table.scan().to_pylist() == rows


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_lazy_filter_keeps_nanoseconds(db, zone):
    table = db.create_table("t", pa.table({"t": pa.array([0, 1, 1001], pa.timestamp("ns", zone))}))
    times = table.scan().to_polars()["t"]
    assert len(table.scan().to_polars(lazy=True).filter(pl.col("t").is_in(times.implode())).collect()) == 3


def test_polars_types(db):
    frame = pl.DataFrame(
        {
            "kind": pl.Series(["a", None], dtype=pl.Categorical),
            "level": pl.Series(["lo", "hi"], dtype=pl.Enum(["lo", "hi"])),
            "n": pl.Series([1, 2], dtype=pl.UInt32),
            "raw": [b"x" * 20, None],
            "tags": [["a"], []],
            "point": [{"x": "a"}, None],
            "price": [Decimal("1.50"), None],
        }
    )
    table = db.create_table("t", frame)
    table.append(frame.slice(1).with_columns(raw=None))
    assert table.scan().to_polars().to_dicts() == frame.to_dicts() + frame.slice(1).to_dicts()


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128(), pl.List(pl.Struct({"n": pl.Int128}))], ids=str)
def test_a_polars_type_that_arrow_lacks_is_refused_by_name(db, dtype):
    frame = pl.DataFrame({"total": pl.Series([None], dtype=dtype)})
    for given in (frame, frame.lazy(), frame.schema, {"total": dtype}):
        with pytest.raises(bergy.InvalidInputError, match=r"column 'total' holds U?Int128.*Cast it"):
            db.create_table("t", given)


def test_columns_that_are_all_null_fit_any_type(db):
    table = db.create_table("t", {"s": str, "xs": "list<date>", "at": "struct<a: int, b: uuid>"})
    row = {"s": None, "xs": [], "at": {"a": 1, "b": None}}
    for data in (pl.DataFrame([row]), pl.LazyFrame([row]), pd.DataFrame([row]), pa.Table.from_pylist([row])):
        table.append(data)
    assert table.scan().to_pylist() == [row] * 4
    table.overwrite(pd.DataFrame({"s": [np.nan]}))
    table.append(duckdb.connect().sql("SELECT NULL AS s"))
    assert table.count("s IS NULL") == 2


def test_an_empty_result_keeps_its_columns(jobs):
    scan = jobs.scan(where="id < 0")
    assert scan.to_polars().columns == list(scan.to_pandas().columns) == scan.to_arrow().column_names
    assert scan.to_polars(lazy=True).collect().shape == (0, 3)


def test_changing_an_array_after_a_write_changes_no_row(db):
    table = db.create_table("t", {"n": int})
    numbers = np.arange(3)
    table.append(pa.table({"n": numbers}))
    with db.transaction() as tx:
        tx.table("t").append(pa.table({"n": numbers}))
        numbers += 100
        assert tx.table("t").count("n >= 100") == 0
    assert table.scan().to_arrow()["n"].to_pylist() == [0, 1, 2] * 2


def addresses(rows):
    return [buffer.address for column in rows.columns for buffer in column.chunk(0).buffers() if buffer]


def test_rows_go_out_with_no_copy(jobs):
    # Two exports of one result can only share their memory if neither is a copy.
    result = jobs.scan()._native.collect()
    first, second = pa.table(result), pa.table(result)
    assert addresses(first) == addresses(second) != []


def test_rows_come_in_with_no_copy(db):
    table = db.create_table("t", {"n": int})
    held = []

    def batches():
        numbers = np.arange(3)
        alive = weakref.ref(numbers)
        yield pa.record_batch({"n": numbers})
        del numbers
        held.append(alive() is not None)

    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
            return reader.__arrow_c_stream__()

    # While it waits for more rows, the engine alone keeps the caller's own array alive.
    assert table.append(Stream()).rows_added == 3
    assert held == [True]


def test_names_that_polars_reads_as_patterns(db):
    frame = pl.DataFrame({"^a.*$": [1, 2], "ab": ["x", "y"], "*": [[5], [6]]})
    table = db.create_table("t", frame)
    table.append(frame.clear())
    lazy = table.scan().to_polars(lazy=True)
    assert_frame_equal(lazy.collect(), frame)
    assert lazy.filter(pl.nth(0) > 1).select(pl.nth(2)).collect().to_dicts() == [{"*": [6]}]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_new_decimal_column_has_room_for_later_rows(db, form):
    rows = [{"price": Decimal(text)} for text in ["2", "1234567.891"]]
    table = db.create_table("t", form(rows[:1]))
    table.append(form(rows[1:]))
    assert table.scan().to_pylist() == rows
    for number, text in enumerate(["9" * 38, "0." + "1" * 30]):
        rows = [{"price": Decimal(text)}]
        assert db.create_table(f"t{number}", form(rows)).scan().to_pylist() == rows


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
def test_only_an_empty_frame_of_the_right_columns_empties_a_table(jobs, form):
    for columns, problem in [({}, "no columns"), ({"colour": []}, "colour")]:
        for where in [None, "id = 1"]:
            with pytest.raises(bergy.InvalidInputError, match=problem):
                jobs.overwrite(form(columns), where)
    assert jobs.overwrite(form({"id": [], "state": []})).rows_deleted == 3


def test_duckdb_queries_a_scan_by_name_and_feeds_a_write(jobs):
    scan = jobs.scan()  # noqa: F841
    sql = duckdb.connect()
    assert sql.sql("SELECT count(*) FROM scan a JOIN scan b ON a.id < b.id").fetchall() == [(3,)]
    assert sql.sql("SELECT state FROM scan WHERE id = 2").fetchall() == [("new",)]
    jobs.append(sql.sql("SELECT id + 10 AS id, state FROM scan"))
    assert jobs.count("id > 10") == 3


def test_large_data_streams_both_ways(db):
    chunks = (pa.table({"n": np.arange(start, start + 100_000)}) for start in range(0, 600_000, 100_000))
    table = db.create_table("t", chunks)
    copy = db.create_table("copy", table.scan())
    batches = list(copy.scan().to_batches())
    assert len(batches) > 1
    assert np.array_equal(pa.Table.from_batches(batches)["n"], np.arange(600_000))
    assert copy.scan().to_polars(lazy=True).head(200_001).collect()["n"].max() == 200_000


MIXED = pl.DataFrame(
    {
        "n": pl.Series([1, 2, 3, None], dtype=pl.Int32),
        "x": [0.5, float("nan"), -0.0, None],
        'a "s"': ["a", "b'", "", None],
        "ok": [True, False, True, None],
        "day": [date(2026, 1, 5), date(2026, 1, 6), None, None],
        "ns": pl.Series([1, 1000, 1001, None]).cast(pl.Datetime("ns")),
    }
)
n, x, s, ok, day, ns = map(pl.col, MIXED.columns)
PUSHED = [
    n > 1,
    n != 2,
    pl.lit(2) <= n,
    n.is_in([1, 3]),
    n.is_between(1, 3, closed="left"),
    x > 1,
    x == 0,
    x != float("nan"),
    s == "b'",
    s.is_null() | (n == 1),
    (n < 3) & s.str.contains("a"),
    ok,
    ~ok,
    day.is_not_null(),
    day >= date(2026, 1, 6),
]
KEPT = [
    (n == 1) | s.str.contains("b"),
    n + 1 == 3,
    n > x,
    n.is_in([1, None], nulls_equal=True),
    ns <= pl.lit(1001).cast(pl.Datetime("ns")),
]


@pytest.mark.parametrize(
    ("predicate", "pushed"), [(p, True) for p in PUSHED] + [(p, False) for p in KEPT], ids=str
)
def test_lazy_polars_filters_agree_with_eager_ones(db, monkeypatch, predicate, pushed):
    table = db.create_table("t", MIXED)
    read = []
    lazy = table.scan().to_polars(lazy=True)
    monkeypatch.setattr(_polars, "frame", lambda data: read.append(pl.DataFrame(data)) or read[-1])
    assert_frame_equal(lazy.filter(predicate).select("n").collect(), MIXED.filter(predicate).select("n"))
    assert set(read[0].columns) == {"n", *predicate.meta.root_names()}
    assert (sum(map(len, read)) < len(MIXED)) == pushed


def test_lazy_polars_keeps_its_rows_when_no_column_is_used(db):
    eager = pl.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]})
    lazy = db.create_table("t", eager).scan().to_polars(lazy=True)
    other = pl.LazyFrame({"a": [7, 8]})
    for query in [
        lambda rows: rows.with_row_index().select("index"),
        lambda rows: rows.filter(pl.col("b") > 4).with_row_index().select("index"),
        lambda rows: rows.join(other, how="cross").select("a_right"),
        lambda rows: other.join(rows, how="cross").select("a"),
    ]:
        assert_frame_equal(query(lazy).collect(), query(eager.lazy()).collect(), check_row_order=False)


def test_lazy_polars_keeps_the_order_of_limits_and_filters(db):
    table = db.create_table("t", MIXED)
    lazy = table.scan().to_polars(lazy=True)
    assert lazy.head(2).filter(n > 1).collect()["n"].to_list() == [2]
    assert lazy.filter(n > 2).head(1).collect()["n"].to_list() == [3]
    assert lazy.select(pl.len()).collect().item() == 4
    limited = table.scan(where="n <> 1", limit=1).to_polars(lazy=True)
    assert limited.filter(n == 3).collect().is_empty()
    assert limited.head(3).collect()["n"].to_list() == [2]


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_merge_schema_takes_whole_floats_for_a_column_of_integers(db, form):
    table = db.create_table("t", {"n": "long"})
    whole = form({"n": [1.0, None], "more": [0.5, 1.0]})
    table.merge_schema(whole)
    table.append(whole)
    assert table.scan().to_pylist() == [{"n": 1, "more": 0.5}, {"n": None, "more": 1.0}]
    for unfit in (form({"n": [1.5]}), {"n": float}):
        with pytest.raises(bergy.InvalidInputError, match="does not widen"):
            table.merge_schema(unfit)
