"""Plain Python values, in and out."""

import math
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

VALUES = {
    "boolean": [True, False],
    "int": [-(2**31), 2**31 - 1],
    "long": [-(2**63), 2**63 - 1],
    "float": [0.5, float("inf")],
    "double": [0.1, -1e300],
    "decimal(38, 2)": [Decimal("-0.05"), Decimal("9" * 36 + ".99")],
    "date": [date.min, date.max],
    "time": [time.min, time.max],
    "timestamp": [datetime.min, datetime.max],
    "timestamptz": [
        datetime(1969, 12, 31, 23, 59, 59, 999999, timezone.utc),
        datetime(2026, 1, 5, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))),
    ],
    "timestamp_ns": [pd.Timestamp("1969-12-31 23:59:59.999999999"), datetime(2026, 1, 5)],
    "timestamptz_ns": [pd.Timestamp(1, tz="UTC"), pd.Timestamp("2026-01-05 00:00:00.000000001+01:00")],
    "string": ["", "é\0😀"],
    "uuid": [UUID(int=1), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")],
    "fixed[2]": [b"\0\0", b"ab"],
    "binary": [b"", b"\xff"],
}
NESTED = {
    "list<int>": [[], [1, None]],
    "list<list<uuid>>": [[[UUID(int=1)], None], [[]]],
    "map<int, list<string>>": [{}, {1: ["a"], 2: None}],
    "struct<a: int, b: struct<c: date>>": [{"a": 1, "b": None}, {"a": None, "b": {"c": date(2026, 1, 5)}}],
}


@pytest.mark.parametrize("kind", VALUES | NESTED)
def test_every_type_comes_back_as_it_went_in(db, kind):
    first, second = (VALUES | NESTED)[kind]
    rows = [{"id": id, "v": value} for id, value in enumerate([first, None, second])]
    table = db.create_table("t", {"id": int, "v": kind})
    table.append(rows[:2])
    table.append(rows[2:])
    table.append([{"id": 3, "v": None}])
    for _ in ("in the log", "in a file"):
        assert table.scan(limit=3).to_pylist() == rows
        assert table.scan(where="id = 2").to_pylist() == rows[2:]
        table.compact()


@pytest.mark.parametrize("kind", VALUES | NESTED)
def test_every_type_survives_a_trip_through_polars(db, kind):
    rows = [{"v": value} for value in (VALUES | NESTED)[kind]]
    table = db.create_table("t", {"v": kind})
    table.append(rows)
    table.append(table.scan().to_polars())
    assert table.scan().to_pylist() == rows * 2


IN_PANDAS = VALUES | NESTED | {kind: [math.nan, -0.0, 2.0**-20] for kind in ("float", "double")}
WRAPPERS = {
    "{}": lambda value: value,
    "list<{}>": lambda value: [value],
    "struct<v: {}>": lambda value: {"v": value},
    "map<string, {}>": lambda value: {"k": value},
    "list<struct<v: {}>>": lambda value: [{"v": value}, None],
}


@pytest.mark.parametrize("kind", IN_PANDAS)
def test_every_type_survives_a_trip_through_pandas(db, kind):
    values = IN_PANDAS[kind]
    kinds = {wrapper: wrapper.format(kind) for wrapper in WRAPPERS}
    table = db.create_table("t", kinds)
    for cells in (values, values[1:], [*values, None], [*values[1:], None], [None], []):
        for gap in ([], [dict.fromkeys(kinds)]):
            table.overwrite([{name: wrap(cell) for name, wrap in WRAPPERS.items()} for cell in cells] + gap)
            table.compact()
            # As text, since NaN is not equal to itself and -0.0 is equal to 0.0.
            before = repr(table.scan().to_pylist())
            table.overwrite(table.scan().to_pandas())
            assert repr(table.scan().to_pylist()) == before


def test_pandas_keeps_numpy_types_where_no_value_changes(db):
    table = db.create_table("t", {"x": [0.5, None], "xs": [[1], [2]], "nan": [math.nan, None]})
    assert list(table.to_pandas().dtypes) == [np.float64, object, pd.ArrowDtype(pa.float64())]
    assert table.to_pandas(types_mapper={pa.float64(): pd.Float64Dtype()}.get)["nan"].dtype == "Float64"
    maps = db.create_table("maps", {"m": "map<string, long>"})
    maps.append([{"m": {"a": 2**53 + 1, "b": None}}])
    assert maps.to_pandas(maps_as_pydicts="strict")["m"].tolist() == [{"a": 2**53 + 1, "b": None}]


@pytest.mark.parametrize("kind", VALUES)
def test_every_value_works_as_a_param(db, kind):
    table = db.create_table("t", {"v": kind})
    table.append({"v": VALUES[kind]})
    for value in VALUES[kind]:
        assert table.scan(where="v = ?", params=[value]).to_pylist() == [{"v": value}]


def test_a_new_table_takes_its_types_from_all_the_rows(db):
    first = {"n": 1, "x": 1, "big": 1, "d": Decimal("1.5"), "id": UUID(int=1), "tags": [], "at": {"a": 1}}
    last = {"x": 0.5, "big": 2**70, "d": Decimal("0.125"), "tags": ["a"], "at": {"b": b""}, "late": True}
    table = db.create_table("t", [first] * 70_000 + [last])
    assert {c.name: c.type.replace(" ", "") for c in table.describe().columns} == {
        "n": "long",
        "x": "double",
        "big": "decimal(38,0)",
        "d": "decimal(38,9)",
        "id": "uuid",
        "tags": "list<string>",
        "at": "struct<a:long,b:binary>",
        "late": "boolean",
    }


def test_numbers_fit_the_column_as_they_were_typed(db):
    table = db.create_table("t", {"price": "decimal(6, 2)", "f": "float", "d": "double", "n": "int"})
    table.append([{"price": 19.99, "f": 0.1, "d": 3, "n": 4.0}])
    assert table.scan().to_pylist() == [
        {"price": Decimal("19.99"), "f": float(np.float32(0.1)), "d": 3.0, "n": 4}
    ]


def test_a_name_in_another_case_still_finds_its_type(db):
    table = db.create_table("t", {"m": "map<int, int>", "f": "float"})
    table.append([{"M": {1: 2}, "F": 0.1}])
    assert table.scan().to_pylist() == [{"m": {1: 2}, "f": float(np.float32(0.1))}]


def test_the_scalars_of_other_libraries(db):
    table = db.create_table("t", {"n": int, "ok": bool, "ts": "timestamp_ns", "xs": "list<double>"})
    table.append(
        [
            {"n": np.int16(1), "ok": np.True_, "ts": np.datetime64(5, "ns"), "xs": np.array([0.5])},
            {"n": pa.scalar(2), "ok": pd.NA, "ts": pd.NaT, "xs": (1, 2)},
        ]
    )
    assert table.scan().to_pylist() == [
        {"n": 1, "ok": True, "ts": pd.Timestamp(5), "xs": [0.5]},
        {"n": 2, "ok": None, "ts": None, "xs": [1.0, 2.0]},
    ]
    assert table.count("n = ?", params=np.array([2])) == 1


def test_the_rows_that_pyarrow_makes_can_be_written_back(db):
    table = db.create_table("t", {"m": "map<string, int>"})
    table.append([{"m": {"a": 1}}])
    table.append(table.scan().to_arrow().to_pylist())
    table.append(table.scan(limit=1).to_pandas())
    table.append(pd.DataFrame({"m": [{"a": 1}]}))
    assert table.scan().to_pylist() == [{"m": {"a": 1}}] * 4


def test_no_other_library_is_imported_or_needed(run_python):
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "pyarrow", "pandas", "polars", "duckdb", "arro3"]))
        import bergy
        table = bergy.open("s").create_table("t", [{"id": 1, "tags": ["a"]}], primary_key="id")
        table.upsert({"id": [2], "tags": [[]]})
        repr(table), table._repr_html_(), repr(table.history())
        print(table.get(1), len(table.scan().to_pylist()))
        try:
            table.scan().to_arrow()
        except ImportError as error:
            print(error)
    """
    assert run_python(script).splitlines() == [
        "{'id': 1, 'tags': ['a']} 2",
        "this needs pyarrow. Install it: pip install pyarrow",
    ]
