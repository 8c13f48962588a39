"""Bad input raises an exception that says what is wrong, and commits nothing."""

from datetime import datetime, time, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bergy
from bergy import ConstraintError, InvalidInputError, NotFoundError

NOT_TEXT = pa.array([b"\xff"]).view(pa.string())
ENDLESS = []
ENDLESS.append(ENDLESS)

BAD_ROWS = [
    (None, TypeError, "not rows"),
    ("jan.csv", TypeError, "import_file"),
    ([(4, "new")], TypeError, "tuple"),
    ({"id": 4}, InvalidInputError, r"give \[row\]"),
    ({"id": [4], "state": []}, InvalidInputError, "has 0 values"),
    ([{"id": 4}, 5], InvalidInputError, "row 2"),
    ([{4: 4}], InvalidInputError, "must be text"),
    ([{"id": 4, "colour": "red"}], InvalidInputError, "colour"),
    ([{"id": 4}, {"id": "5"}], InvalidInputError, 'row 2, column "id"'),
    ([{"id": 4}, {"id": True}], InvalidInputError, "True"),
    ([{"id": "4"}], InvalidInputError, '"id": it is a long, and the input is a string'),
    ([{"id": 4.5}], InvalidInputError, "id"),
    ([{"id": 2**53 + 1}, {"id": 4.0}], InvalidInputError, "9007199254740993"),
    ([{"id": 2**63}], InvalidInputError, "id"),
    ([{"id": 10**60}], InvalidInputError, "38 digits"),
    ([{"id": Decimal("NaN")}], InvalidInputError, "NaN"),
    ([{"id": 4, "tries": 2**31}], InvalidInputError, "tries"),
    ([{"id": 4, "state": "\ud800"}], InvalidInputError, "Unicode"),
    ([{"id": 4, "state": object()}], InvalidInputError, "object"),
    ([{"id": 4, "state": ENDLESS}], InvalidInputError, "nested"),
    ([{"id": 4, "state": {}}], InvalidInputError, "state"),
    ([{"id": 4, "state": time(tzinfo=timezone.utc)}], InvalidInputError, "zone"),
    ([{"id": 1}], ConstraintError, "1"),
    ([{"id": None}], ConstraintError, "id"),
    (pd.DataFrame({"id": [4, "five"]}), InvalidInputError, "column id"),
    (pd.DataFrame([[4, 5]], columns=["id", "id"]), InvalidInputError, "id"),
    (pa.table([[4], [5]], names=["id", "id"]), InvalidInputError, "id"),
    (pa.chunked_array([[{"id": 4}, None]]), TypeError, "one column"),
    (pa.table({"id": [4], "state": NOT_TEXT}), InvalidInputError, "UTF-8"),
    (
        pa.table({"id": [4, 5], "state": pa.array([b"\xc3", b"\xa9"]).view(pa.string())}),
        InvalidInputError,
        "UTF-8",
    ),
    (
        pa.table({"id": [4], "state": pa.DictionaryArray.from_arrays([0], NOT_TEXT)}),
        InvalidInputError,
        "UTF-8",
    ),
    (pa.table({"id": pa.DictionaryArray.from_arrays([5], [4], safe=False)}), InvalidInputError, "not valid"),
    (pd.DataFrame({"id": pd.period_range("2026", periods=1, freq="M")}), InvalidInputError, "periods"),
    (pl.DataFrame({"id": [object()]}), InvalidInputError, "Python objects"),
    (pl.DataFrame({"id": pl.Series([4], dtype=pl.Int128)}), InvalidInputError, "DataFrame"),
]

BAD_CALLS = [
    (lambda db, t: t.scan(where="id =="), InvalidInputError, "id =="),
    (lambda db, t: t.scan("colour"), bergy.Error, "colour"),
    (lambda db, t: t.scan(limit=-1), InvalidInputError, "limit"),
    (lambda db, t: t.scan(where=pl.col("id") == 1), TypeError, "SQL text"),
    (lambda db, t: t.scan(params=[1]), InvalidInputError, "no filter"),
    (lambda db, t: t.count(at=99), NotFoundError, "99"),
    (lambda db, t: t.count(at="nope"), NotFoundError, "nope"),
    (lambda db, t: t.count(at=-1), InvalidInputError, "version"),
    (lambda db, t: t.count(at=1.5), TypeError, "float"),
    (lambda db, t: t.count(at=datetime(1900, 1, 1)), bergy.Error, "."),
    (lambda db, t: t.delete(None), TypeError, "SQL text"),
    (lambda db, t: t.delete(""), InvalidInputError, "."),
    (lambda db, t: t.delete("id = ?"), InvalidInputError, "."),
    (lambda db, t: t.delete("id = ?", [1, 2]), InvalidInputError, "."),
    (lambda db, t: t.delete("state = ?", "x"), TypeError, "list"),
    (lambda db, t: t.delete("id = ?", [[1, 2]]), InvalidInputError, "list"),
    (lambda db, t: t.update(where="id = 1"), InvalidInputError, "no column"),
    (lambda db, t: t.update({"tries": 1}, {"tries": "2"}), InvalidInputError, "tries"),
    (lambda db, t: t.update("state = 'done'"), TypeError, "values must be a dict"),
    (lambda db, t: t.count("CAST(state AS int) = 1"), InvalidInputError, "value of int type"),
    (lambda db, t: t.count(at=datetime.min), NotFoundError, "no commit yet"),
    (lambda db, t: t.overwrite([{"id": 9}], where="id < 5"), bergy.Error, "filter"),
    (lambda db, t: t.upsert([{"id": 9}], on=[]), InvalidInputError, "."),
    (lambda db, t: t.get(1, 2), InvalidInputError, "key"),
    (lambda db, t: t.add_column("x", "longg"), InvalidInputError, "longg"),
    (lambda db, t: t.add_column("x", list), InvalidInputError, "not a column type"),
    (lambda db, t: t.widen_column("id", "int"), InvalidInputError, "id"),
    (lambda db, t: db.create_table("u", []), InvalidInputError, "column"),
    (lambda db, t: db.create_table("u", [{"x": None}]), InvalidInputError, "x"),
    (lambda db, t: db.create_table("u", [{"x": {1: 2}}]), InvalidInputError, "map"),
    (lambda db, t: db.create_table("u", pa.table({"x": [timedelta(1)]})), InvalidInputError, "x"),
    (
        lambda db, t: db.create_table("u", {"x": [datetime.now(), datetime.now(timezone.utc)]}),
        InvalidInputError,
        "zone",
    ),
    (lambda db, t: db.transaction("read committed"), InvalidInputError, "isolation"),
    (lambda db, t: db.vacuum(7), TypeError, "timedelta"),
    (lambda db, t: db.vacuum(timedelta(-1)), InvalidInputError, "older_than"),
    (lambda db, t: db.wait_for_commit(0, float("nan")), InvalidInputError, "timeout"),
    (lambda db, t: db.set_config("nope", 1), bergy.Error, "nope"),
]


@pytest.mark.parametrize(("rows", "kind", "words"), BAD_ROWS)
def test_bad_rows(db, jobs, rows, kind, words):
    before = db.version
    with pytest.raises(kind, match=words):
        jobs.append(rows)
    assert db.version == before


@pytest.mark.parametrize(("call", "kind", "words"), BAD_CALLS)
def test_bad_arguments(db, jobs, call, kind, words):
    before = db.version
    with pytest.raises(kind, match=words):
        call(db, jobs)
    assert db.version == before


@pytest.mark.parametrize("as_reader", [False, True])
def test_a_source_that_fails_half_way_raises_its_own_exception(db, as_reader):
    table = db.create_table("t", {"n": int})
    batch = pa.record_batch({"n": range(400_000)})

    def batches():
        yield batch
        yield batch
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        table.append(pa.RecordBatchReader.from_batches(batch.schema, batches()) if as_reader else batches())
    assert table.count() == 0
    assert not list(db.path.glob("data/*"))


def test_a_date_beyond_python_is_refused_by_column(db):
    table = db.create_table("t", pa.table({"day": pa.array([3_000_000], pa.date32())}))
    with pytest.raises(InvalidInputError, match="day"):
        table.scan().to_pylist()
    assert "10183" in table._repr_html_()
