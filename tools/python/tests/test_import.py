"""Imports of the files, folders and tables that other libraries write."""

import sqlite3
import warnings
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import deltalake
import duckdb
import lance
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bergy

ROWS = pa.table({"id": [1, 2, 3], "site": ["a/b c%", "é=1", None], "day": [date(2026, 1, 31)] * 3})


def rows_of(table):
    return sorted(table.scan().to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize(
    "write",
    [
        lambda path: pq.write_to_dataset(ROWS, path, ["day", "site"]),
        lambda path: ROWS.to_pandas().to_parquet(path, partition_cols=["day", "site"]),
        lambda path: pl.from_arrow(ROWS).write_parquet(path, partition_by=["day", "site"]),
        lambda path: duckdb.from_arrow(ROWS).write_parquet(path, partition_by=["day", "site"]),
        lambda path: duckdb.from_arrow(ROWS).write_csv(path, partition_by=["day", "site"]),
    ],
    ids=["pyarrow", "pandas", "polars", "duckdb", "duckdb csv"],
)
def test_a_partitioned_folder_gives_the_rows_that_were_written(db, tmp_path, write):
    write(str(tmp_path / "set"))
    db.import_file("t", tmp_path / "set")
    assert rows_of(db.table("t")) == ROWS.to_pylist()


PLAIN = pd.DataFrame({"id": [101, 102, 103], "n": [4, 9, 5], "name": ["x", "y", "z"]})
FRAMES = {
    "no index": PLAIN,
    "evenly spaced": PLAIN.set_index("id"),
    "falling": pd.DataFrame({"n": range(20_000)}, pd.RangeIndex(50_000, -10_000, -3, name="id")),
    "uneven": PLAIN.set_index("n"),
    "filtered": PLAIN.iloc[[2, 0, 1]],
    "unnamed text": PLAIN.set_axis(["a", "b", "c"]),
    "unnamed times": PLAIN.set_axis(pd.date_range("2026-01-01", periods=3)),
    "two levels": PLAIN.set_index(["name", "n"]),
    "one level unnamed": PLAIN.set_index(["name", "n"]).rename_axis([None, "n"]),
    "also a column": PLAIN.set_index("name", drop=False),
    "decimals": PLAIN.assign(cost=[Decimal("1.5"), Decimal("2.25"), None]),
}


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_file_from_pandas_gives_the_table_of_its_frame(db, tmp_path, frame, write):
    getattr(frame, write)(tmp_path / "frame")
    db.import_file("imported", tmp_path / "frame")
    imported = db.table("imported").scan().to_arrow()
    direct = db.create_table("direct", frame).scan().to_arrow()
    assert (imported.schema.names, imported.schema.types) == (direct.schema.names, direct.schema.types)
    assert imported.to_pydict() == direct.to_pydict()


def test_an_index_that_cannot_be_imported_draws_a_warning(db, tmp_path):
    PLAIN.set_index("id").to_parquet(tmp_path / "whole")
    db.create_table("old", {"n": "long", "name": "string"})
    with pytest.warns(bergy.ImportGuessWarning, match='index "id".*no such column'):
        db.import_file("old", tmp_path / "whole")
    pq.write_table(pq.read_table(tmp_path / "whole").slice(1), tmp_path / "part")
    with pytest.warns(bergy.ImportGuessWarning, match='index "id".*part of the frame'):
        db.import_file("new", tmp_path / "part")
    assert db.table("new").scan().to_pylist() == [{"n": 9, "name": "y"}, {"n": 5, "name": "z"}]


def test_periods_are_not_imported_as_their_counts(db, tmp_path):
    pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M")}).to_parquet(tmp_path / "in")
    with pytest.raises(bergy.InvalidInputError, match="to_timestamp"):
        db.import_file("t", tmp_path / "in")


def test_sparks_timestamps_are_right_at_any_depth(db, tmp_path):
    early, near, late = datetime(1, 1, 1), datetime(2026, 1, 31), datetime(9999, 12, 31)
    columns = {
        "n": [1],
        "valid": [{"id": 1, "since": near, "until": late}],
        "visits": [[[near, None, early]]],
        "by_name": pa.array([[("a", late)]], pa.map_(pa.string(), pa.timestamp("us"))),
    }
    table = pa.table(columns)
    pq.write_table(table, tmp_path / "in", use_deprecated_int96_timestamps=True, store_schema=False)
    db.import_file("t", tmp_path / "in")
    assert db.table("t").scan().to_arrow().to_pylist() == table.to_pylist()


def test_a_page_that_fails_its_checksum_is_refused(db, tmp_path):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"n": range(500)}), path, compression="none", write_page_checksum=True)
    assert db.import_file("good", path).rows_added == 500
    damaged = bytearray(path.read_bytes())
    damaged[1000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(bergy.InvalidInputError, match=r"in\.parquet is truncated or damaged.*checksum"):
        db.import_file("bad", path)


def write_sqlite(path, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute('CREATE TABLE "a""b" (id INTEGER)')
        connection.executemany('INSERT INTO "a""b" VALUES (:id)', rows.to_pylist())


def write_duckdb(path, rows):
    with duckdb.connect(path) as connection:
        connection.register("given", rows)
        connection.execute('CREATE TABLE "a""b" AS FROM given')


def write_delta(path, rows):
    deltalake.write_deltalake(path, pa.table({"id": [9]}))
    deltalake.write_deltalake(path, rows, mode="overwrite")


def write_iceberg(path, rows):
    with bergy.open(path + ".store") as store:
        store.create_table("t", rows).export_iceberg(path)


def write_lance(path, rows):
    lance.write_dataset(rows, path)


@pytest.mark.parametrize("write", [write_sqlite, write_duckdb, write_delta, write_iceberg, write_lance])
def test_the_line_in_the_refusal_moves_the_table_in(db, tmp_path, run_python, write):
    rows = pa.table({"id": [1, 2**60 + 1]})
    write(str(tmp_path / "old"), rows)
    with pytest.raises(bergy.InvalidInputError) as refusal:
        db.import_file('a"b', tmp_path / "old")
    run_python(str(refusal.value).partition("with Python: ")[2])
    assert rows_of(db.table('a"b')) == rows.to_pylist()


def test_an_import_in_a_transaction_can_be_checked_before_it_is_published(db, jobs, tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text("id,state,tries\n3,failed,1\n3,done,2\n4,new,0\n")
    before = db.version
    tx = db.transaction()
    tx.import_file("jobs", path, mode="upsert", keep="first")
    assert (tx.table("jobs").count("state = 'failed'"), jobs.count()) == (1, 3)
    tx.abort()
    assert db.version == before
    with db.transaction(message="nightly") as tx, warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(bergy.InvalidInputError, match="whole transaction"):
            tx.import_file("jobs", path, message="mine")
        assert tx.import_file("jobs", [path], mode="upsert", keep="last").rows_added == 2
        tx.import_file("log", path)
    assert (db.version, jobs.count("state = 'done'"), db.table("log").count()) == (before + 1, 1, 3)
