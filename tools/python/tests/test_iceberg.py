"""Other engines read Iceberg exports and agree with Bergy, under filters.

Wrong bounds and wrong partition values pass a full scan, so each table is read under many filters.
"""

import datetime as dt
import json
import math
import re
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from iceberg_readers import (
    READINGS_FILTERS,
    TIMES,
    DuckDB,
    PyIceberg,
    Table,
    agree,
    around,
    linked,
    other_tests,
    plain,
    planned,
    readings,
    sorted_rows,
)
from pyiceberg import expressions
from pyiceberg.table import StaticTable

TYPES = {
    "boolean": (pa.bool_(), [False, False, True, True]),
    "int": (pa.int32(), [-2_000_000_000, -1, 128, 2**31 - 1]),
    "long": (pa.int64(), [-(2**62), -1, 2**31, 2**63 - 1]),
    "float": (pa.float32(), [-(2.0**127), -0.5, 1.5, 2.0**127]),
    "double": (pa.float64(), [-math.inf, -0.1, 5e-324, 1e300]),
    "decimal": (pa.decimal128(9, 2), [Decimal(text) for text in ["-1.29", "-1.28", "1.28", "9999999.99"]]),
    "long decimal": (pa.decimal128(38, 0), [Decimal(n) for n in [-(10**27), -1, 2**63, 10**27]]),
    "date": (pa.date32(), [time.date() for time in TIMES]),
    "time": (pa.time64("us"), sorted(time.time() for time in TIMES)),
    "timestamp": (pa.timestamp("us"), TIMES),
    "timestamptz": (pa.timestamp("us", "UTC"), [time.replace(tzinfo=dt.timezone.utc) for time in TIMES]),
    "timestamp_ns": (pa.timestamp("ns"), TIMES),
    "timestamptz_ns": (pa.timestamp("ns", "UTC"), [time.replace(tzinfo=dt.timezone.utc) for time in TIMES]),
    "string": (pa.string(), ["", "x/y 'z'", "€" * 200 + "a", "€" * 200 + "b"]),
    "uuid": (pa.uuid(), [uuid.UUID(int=n) for n in [1, 2**126, 2**127, 2**128 - 1]]),
    "fixed": (pa.binary(3), [b"\0\0\0", b"\x7f\0\1", b"\x80\0\0", b"\xff\xff\xff"]),
    "binary": (pa.binary(), [b"", b"\0\1", b"\x80" * 40, b"\xff" * 40]),
}


def column_of(kind, values):
    return pa.array([plain(value) if kind == "uuid" else value for value in values], TYPES[kind][0])


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_in_shared_files_and_in_the_log(readers, table, kind):
    values = TYPES[kind][1]
    table.append({"id": [0, 1, 2], "x": column_of(kind, [*values[:2], None])})
    table.append({"id": [3, 4], "x": column_of(kind, values[2:])}, flush=False)
    metadata = table.export()
    agree(readers, table, metadata, [*around("x", *values), *other_tests("x", *values[1:3])])
    # Nanoseconds are written out, into one file with the log's rows.
    assert len(planned(metadata)) == (1 if kind.endswith("_ns") else 2)
    if kind == "uuid":
        assert {pq.read_schema(file).field("x").type for file in (table.folder / "out/data").iterdir()} == {
            pa.uuid()
        }
    else:
        assert len(planned(metadata, "x", "=", values[0])) == 1


TRANSFORMS = [
    *[("x", kind) for kind in TYPES],
    *[(f"{unit}(x)", kind) for unit in ["year", "month", "day"] for kind in ["date", "timestamptz"]],
    *[("hour(x)", kind) for kind in ["timestamp", "timestamp_ns"]],
    *[("bucket(7, x)", kind) for kind in TYPES if kind not in ["boolean", "float", "double"]],
    *[("truncate(10, x)", kind) for kind in ["int", "long", "decimal", "string", "binary"]],
]


def partitioned(readers, table, transform, kind, values):
    """Checks an export that is partitioned so, and says whether its spec has the field."""
    table.append(
        {"id": range(len(values) + 1), "x": column_of(kind, [*values, None])}, "--partition-by", transform
    )
    table.append({"id": [8, 9], "x": column_of(kind, [values[0], None])}, flush=False)
    metadata = table.export()
    filters = [*around("x", values[1]), *[("x", "=", value) for value in values]]
    agree(readers, table, metadata, [*filters, *other_tests("x", values[1], values[0])])
    return not StaticTable.from_metadata(metadata).spec().is_unpartitioned()


# Values that some reader would put in another partition than the standard does.
MISREAD = {
    **{
        (transform, kind): slice(1)
        for transform, kind in TRANSFORMS
        if transform[:3] in ["yea", "mon", "day", "hou"]
    },
    ("truncate(10, x)", "string"): slice(2, None),
}
NEVER_EXPORTED = [
    ("truncate(10, x)", "decimal"),
    *[("x", kind) for kind in ["float", "double", "uuid"]],
    *[("bucket(7, x)", kind) for kind in ["decimal", "long decimal", "time", "uuid", "fixed"]],
]


@pytest.mark.parametrize(("transform", "kind"), TRANSFORMS)
def test_every_transform(readers, table, transform, kind):
    values = list(TYPES[kind][1])
    del values[MISREAD.get((transform, kind), slice(0))]
    assert partitioned(readers, table, transform, kind, values) == ((transform, kind) not in NEVER_EXPORTED)


@pytest.mark.parametrize(("transform", "kind"), MISREAD)
def test_a_partition_field_that_a_reader_would_misread_is_left_out(readers, table, transform, kind):
    assert not partitioned(readers, table, transform, kind, TYPES[kind][1])


def test_nan_and_zeros_are_not_pruned_away(table):
    table.append({"id": [0, 1], "x": [7.5, math.nan]})
    table.append({"id": [2], "x": [0.0]}, flush=False)
    metadata = table.export()
    export = StaticTable.from_metadata(metadata)
    assert export.scan(expressions.IsNaN("x")).to_arrow()["id"].to_pylist() == [1]
    assert len(planned(metadata, "x", ">", 50.0)) == 1
    bounds = [
        (task.file.lower_bounds.get(2), task.file.upper_bounds.get(2)) for task in export.scan().plan_files()
    ]
    assert bounds == [(None, None), (bytes(7) + b"\x80", bytes(8))]


@pytest.mark.parametrize("flush", [True, False])
def test_the_parquet_footers_bounds_hide_no_nan(table, flush):
    table.append({"id": [0, 1], "x": [7.5, math.nan]}, flush=flush)
    metadata = table.export()
    export = StaticTable.from_metadata(metadata)
    assert export.scan(expressions.IsNaN("x")).to_arrow()["id"].to_pylist() == [1]
    assert PyIceberg().ids(metadata, "x", "=", 7.5) == [0]
    # DataFusion 50 skips a file that has statistics for only some columns.
    (file,) = table.folder.glob("out/data/*")
    ids, floats = map(pq.read_metadata(file).row_group(0).column, [0, 1])
    assert ids.is_stats_set == floats.is_stats_set


def test_nested_types(readers, table):
    point = pa.struct([("at", pa.timestamp("ns")), ("tags", pa.list_(pa.string()))])
    rows = {
        "id": [0, 1, 2],
        "list": pa.array([[1, None], [], None]),
        "map": pa.array([[("a", 1.5)], [], None], pa.map_(pa.string(), pa.float64())),
        "struct": pa.array([{"n": 1, "s": "a"}, {"n": None, "s": "b"}, None]),
    }
    table.append(rows)
    points = pa.array([[{"at": TIMES[0], "tags": ["a"]}], [], [None]], pa.list_(point))
    table.append({**rows, "id": [3, 4, 5], "points": points}, "--merge-schema", flush=False)
    agree(readers, table, table.export(), around("id", 1, 4))


@pytest.mark.parametrize("flags", [[], ["--copy"]])
def test_deletes_and_log_rows_under_changed_partitioning(readers, table, flags):
    table.append(readings(range(9)), "--partition-by", "site", "--primary-key", "id")
    table.run("alter", "partition-by", "site, day(ts)")
    table.append(readings(range(9, 15)), flush=False)
    table.run("alter", "partition-by", "--none")
    table.append(readings(range(15, 18)), flush=False)
    table.run("delete", "--where", "id IN (2, 4, 10)")
    table.run("update", "--set", "site = 'w'", "--where", "id IN (3, 16)")
    metadata = table.export(*flags)
    agree(
        readers,
        table,
        metadata,
        [*READINGS_FILTERS, *other_tests("site", "n", "w"), *other_tests("id", 4, 9)],
    )
    export = StaticTable.from_metadata(metadata)
    assert len(export.specs()) == 3
    assert export.schema().identifier_field_names() == {"id"}
    assert export.current_snapshot().summary["total-position-deletes"] == ("0" if flags else "3")


def test_a_large_sorted_file_with_deletes(readers, table):
    table.append(readings(range(40_000)), "--sort-by", "site, ts DESC")
    table.run("delete", "--where", "id % 3 = 1 OR id = 9")
    metadata = table.export()
    agree(readers, table, metadata, around("id", 9, 39_000))
    assert len(linked(metadata)) == len(planned(metadata)) > 0


@pytest.mark.parametrize(
    ("widening", "shared"),
    [(["cost", "decimal(18, 1)"], 3), (["cost", "decimal(20, 1)"], 0), (["share", "double"], 0)],
)
def test_changed_columns_are_rewritten_only_if_parquet_stores_them_otherwise(
    readers, table, widening, shared
):
    shares = {"share": pa.array([0.5] * 6, pa.float32()), "cost": pa.array(range(6), pa.decimal128(4, 1))}
    table.append({**readings(range(6)), **shares}, "--partition-by", "truncate(20, level)")
    for change in [
        ["rename-column", "level", "depth"],
        ["add-column", "level", "string"],
        ["widen-column", "depth", "long"],
        ["widen-column", *widening],
    ]:
        table.run("alter", *change)
    table.append({"id": [6], "depth": [2**40], "level": ["high"]}, flush=False)
    metadata = table.export()
    filters = [*around("depth", 20, 2**40), *around("level", "high"), *around("share", 0.5)]
    agree(readers, table, metadata, [*filters, *around("cost", Decimal("2.0"))])
    assert len(linked(metadata)) == shared


def test_a_dropped_partition_column_and_a_new_one_of_its_name(readers, table):
    table.append(readings(range(6)), "--partition-by", "site, bucket(2, id)")
    table.run("alter", "partition-by", "--none")
    table.run("alter", "drop-column", "site")
    table.run("alter", "add-column", "site", "string")
    table.append({"id": [6], "site": ["e"]}, flush=False)
    agree(readers, table, table.export(), [*READINGS_FILTERS, *around("level", 20)])


def test_a_default_is_written_out(readers, table):
    table.append(readings(range(6)))
    table.run("delete", "--where", "id = 1")
    table.run("alter", "add-column", "tier", "int", "--default", "3")
    table.append({"id": [6, 7], "tier": pa.array([5, None], pa.int32())}, flush=False)
    agree(readers, table, table.export(), around("tier", 3, 5))


def test_odd_column_names(readers, table):
    rows = {"id": [0, 1], "Net Price": [1, 2], "größe": ["a", "b"], "1st": TIMES[1:3], "1st_day": [5, 6]}
    table.append(rows, "--partition-by", '"Net Price", "größe", day("1st")')
    filters = [
        *around("Net Price", 1),
        *around("größe", "a"),
        *around("1st", TIMES[1]),
        *around("1st_day", 5),
    ]
    agree(readers, table, table.export(), filters)


def test_an_empty_table(readers, table):
    table.append(readings(range(3)), "--partition-by", "day(ts)")
    table.run("delete", "--all")
    metadata = table.export()
    agree(readers, table, metadata, around("id", 1))
    assert [reader.rows(metadata).column_names for reader in readers] == [list(readings([]))] * 3


def test_an_old_version_outlives_a_vacuum(readers, table):
    table.append(readings(range(15)), "--partition-by", "site")
    table.run("delete", "--where", "id = 4")
    old = str(json.loads(table.run("history", "--limit", "1", "--format", "jsonl"))["version"])
    table.run("alter", "rename-column", "level", "depth")
    metadata = table.export("--at", old)
    table.run("update", "--set", "depth = 0", "--all")
    table.run("compact")
    table.run("drop")
    table.bergy("vacuum", "store", "--older-than", "0s", "--keep", "0")
    agree(readers, table, metadata, READINGS_FILTERS, at=old)


def test_a_copy_reads_at_its_location_without_the_store(readers, table, tmp_path):
    table.append({**readings(range(15)), "secret": ["hunter2"] * 15}, "--partition-by", "site")
    table.run("alter", "drop-column", "secret")
    rows = sorted_rows(table.scan())
    lake = tmp_path / "lake"
    table.export("--location", lake.as_uri())
    shutil.move(tmp_path / "out", lake)
    shutil.rmtree(tmp_path / "store")
    for reader in readers:
        assert sorted_rows(reader.rows(str(lake / "metadata/v1.metadata.json"))) == rows
    assert sorted_rows(DuckDB().rows(str(lake))) == rows
    assert {tuple(pq.read_schema(file).names) for file in (lake / "data").iterdir()} == {tuple(readings([]))}


@pytest.mark.parametrize("name", ["two é 100%", "two #1"])
def test_odd_folder_names(readers, tmp_path, name):
    table = Table(tmp_path / name)
    table.append(readings(range(6)))
    table.run("delete", "--where", "id = 4")
    agree(readers, table, table.export(), around("id", 4))


def test_the_manuals_readers(readers, table, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/iceberg.md").read_text(encoding="utf-8")
    table.append({"id": [0, 1], "value": [19.5, 20.5]})
    table.run("export-iceberg", "shared")
    monkeypatch.chdir(table.folder)
    names = {}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["rows"]["id"].to_pylist() == [1]
    assert DuckDB().db.sql(re.search("-- DuckDB\n(.*?)```", page, re.DOTALL)[1]).fetchall() == [(1, 20.5)]


def test_purging_an_export_leaves_the_store_whole(table):
    table.append(readings(range(6)))
    (file,) = linked(table.export())
    file.unlink()
    table.bergy("verify", "store")
    assert table.scan().num_rows == 6


def test_a_shared_export_outlives_the_store(readers, table):
    table.append(readings(range(6)))
    table.run("delete", "--where", "id = 4")
    rows = sorted_rows(table.scan())
    metadata = table.export("--update")
    shutil.rmtree(table.folder / "store")
    assert [sorted_rows(reader.rows(metadata)) for reader in readers] == [rows] * 3
