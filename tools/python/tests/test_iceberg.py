"""Other engines read Iceberg exports and agree with Bergy, under filters.

Wrong bounds and wrong partition values pass a full scan, so each table is read under many filters.
The stores are made by the command line: the binary that BERGY_BIN names, or the debug build.
"""

import datetime as dt
import json
import math
import operator
import os
import re
import shutil
import signal
import subprocess
import uuid
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions
from pyiceberg.table import StaticTable

import bergy

BERGY = Path(os.environ.get("BERGY_BIN", Path(__file__).parents[3] / "target/debug/bergy")).absolute()


class Table:
    """The table `t` of a new store. Its column `id` tells the rows apart."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def bergy(self, *arguments):
        command = [BERGY, "--no-auto-maintenance", *arguments]
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        assert ran.returncode == 0, ran.stderr.decode()
        return ran.stdout

    def run(self, command, *arguments):
        return self.bergy(command, "store", "t", *arguments)

    def append(self, rows, *flags, flush=True):
        pq.write_table(pa.table(rows), self.folder / "rows.parquet")
        self.run("import", "rows.parquet", *flags)
        if flush:
            self.run("compact")

    def scan(self, *flags):
        return pq.read_table(pa.BufferReader(self.run("scan", "--format", "parquet", *flags)))

    def ids(self, filters, at=None):
        """The rows of each filter, without the cost of a process for each."""
        with bergy.open(self.folder / "store", read_only=True) as db:
            table = db.snapshot(at)["t"]
            scans = [table.scan("id", sql_filter(*where, sql_literal)) for where in filters]
            return [sorted(row["id"] for row in scan.to_pylist()) for scan in scans]

    def export(self, *flags):
        return self.run("export-iceberg", "out", *flags).decode().rstrip("\n")


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path)


def sql_literal(value):
    if value is None or isinstance(value, bool | int | Decimal):
        return "NULL" if value is None else str(value)
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return "'" + str(value).replace("'", "''") + "'"


def sql_filter(column, sign, value, literal):
    """A sign may start with NOT, and IN takes a tuple."""
    if sign.startswith("NOT "):
        return f"NOT ({sql_filter(column, sign.removeprefix('NOT '), value, literal)})"
    operand = f"({', '.join(map(literal, value))})" if sign == "IN" else literal(value)
    return f'"{column}" {sign} {operand}'


class PyIceberg:
    def rows(self, metadata):
        return StaticTable.from_metadata(metadata).scan().to_arrow()

    def scan(self, metadata, column, sign, value):
        predicates = {
            "=": expressions.EqualTo,
            "!=": expressions.NotEqualTo,
            "<": expressions.LessThan,
            "<=": expressions.LessThanOrEqual,
            ">": expressions.GreaterThan,
            ">=": expressions.GreaterThanOrEqual,
            "IN": expressions.In,
            "IS": lambda column, _: expressions.IsNull(column),
            "IS NOT": lambda column, _: expressions.NotNull(column),
        }
        predicate = predicates[sign.removeprefix("NOT ")](column, value)
        if sign.startswith("NOT "):
            # Iceberg's logic has two values, so the negation alone would match null.
            predicate = ~predicate & expressions.NotNull(column)
        return StaticTable.from_metadata(metadata).scan(predicate, ("id",))

    def ids(self, metadata, column, sign, value):
        return self.scan(metadata, column, sign, value).to_arrow()["id"].to_pylist()


class DuckDB:
    def __init__(self):
        self.db = duckdb.connect(config={"autoinstall_known_extensions": False})
        for name in ["avro", "iceberg"]:
            (extension,) = Path(str(files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension")
            self.db.load_extension(str(extension))
        self.db.execute("SET TimeZone = 'UTC'; SET arrow_lossless_conversion = true")

    def rows(self, metadata):
        return self.db.execute("FROM iceberg_scan(?)", [metadata]).to_arrow_table()

    def ids(self, metadata, column, sign, value):
        where = sql_filter(column, sign, value, lambda value: "NULL" if value is None else "?")
        values = [] if value is None else value if isinstance(value, tuple) else [value]
        query = f"SELECT id FROM iceberg_scan(?) WHERE {where}"
        return [found for (found,) in self.db.execute(query, [metadata, *values]).fetchall()]


def has_transform(metadata):
    return any(
        str(field.transform) != "identity" for field in StaticTable.from_metadata(metadata).spec().fields
    )


class Daft:
    def __init__(self):
        # Daft reads these when it is imported.
        os.environ.update(DO_NOT_TRACK="1", DAFT_RUNNER="native", DAFT_PROGRESS_BAR="0")
        import daft

        self.daft = daft

    def frame(self, metadata):
        return self.daft.read_iceberg(StaticTable.from_metadata(metadata))

    def rows(self, metadata):
        return self.frame(metadata).to_arrow()

    def ids(self, metadata, column, sign, value):
        predicates = {
            "=": operator.eq,
            "!=": operator.ne,
            "<": operator.lt,
            "<=": operator.le,
            ">": operator.gt,
            ">=": operator.ge,
            "IN": lambda column, values: column.is_in(values),
            "IS": lambda column, _: column.is_null(),
            "IS NOT": lambda column, _: column.not_null(),
        }
        frame, operand = self.frame(metadata), self.daft.col(column)
        if sign.startswith("NOT ") and has_transform(metadata):
            # Daft negates its test of the partition too, and so loses rows. This is the manual's way round.
            frame = frame.collect()
        values = list(value) if sign.endswith("IN") else [value]
        if isinstance(values[0], uuid.UUID):
            # Daft compares no UUIDs.
            operand, values = operand.cast(self.daft.DataType.binary()), [value.bytes for value in values]
        elif isinstance(values[0], bytes) and sign.endswith("IN"):
            operand = operand.cast(self.daft.DataType.binary())
        elif isinstance(values[0], bytes):
            values = [self.daft.lit(value).cast(frame.schema()[column].dtype) for value in values]
        predicate = predicates[sign.removeprefix("NOT ")](
            operand, values if sign.endswith("IN") else values[0]
        )
        return (
            frame.where(~predicate if sign.startswith("NOT ") else predicate).select("id").to_pydict()["id"]
        )


@pytest.fixture(scope="module")
def readers():
    return [PyIceberg(), DuckDB(), Daft()]


def plain(value):
    """One spelling for what the readers spell differently, in which NaN equals itself."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, uuid.UUID):
        return value.bytes
    return repr(value) if isinstance(value, float) else value


def sorted_rows(rows):
    return sorted(plain(rows.to_pylist()), key=operator.itemgetter("id"))


def around(column, *values):
    """Filters that fall on each side of each value."""
    comparisons = [(column, sign, value) for value in values for sign in ["=", "<", ">"]]
    return [*comparisons, (column, "IS", None), (column, "IS NOT", None)]


def other_tests(column, value, other):
    """The filters that prune by the inverse of a bound, or by a set."""
    comparisons = [(column, sign, value) for sign in ["!=", "<=", ">=", "NOT <"]]
    return [*comparisons, (column, "IN", (value, other)), (column, "NOT IN", (value, other))]


def agree(readers, table, metadata, filters, at=None):
    rows = sorted_rows(table.scan() if at is None else table.scan("--at", at))
    expected = table.ids(filters, at)
    for reader in readers:
        name = type(reader).__name__
        assert sorted_rows(reader.rows(metadata)) == rows, name
        for where, ids in zip(filters, expected, strict=True):
            assert sorted(reader.ids(metadata, *where)) == ids, (name, where)


def planned(metadata, *where):
    """The data files that PyIceberg would read."""
    scan = PyIceberg().scan(metadata, *where) if where else StaticTable.from_metadata(metadata).scan()
    return [task.file.file_path for task in scan.plan_files()]


TIMES = [
    dt.datetime.fromisoformat(text)
    for text in ["1969-12-31T23:59:59.999999", "1970-01-01T00:20", "2026-01-05T08:00:00.2507", "2027-03-01"]
]

# Four rising values of each type.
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


def readings(ids):
    return {
        "id": list(ids),
        "site": [["n", "s", None][n % 3] for n in ids],
        "ts": [TIMES[2] + dt.timedelta(hours=7 * n) for n in ids],
        "level": pa.array([n * 10 for n in ids], pa.int32()),
    }


READINGS_FILTERS = [*around("id", 4, 13), *around("site", "n"), *around("ts", readings([7])["ts"][0])]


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


def linked(metadata):
    """The data files that are the store's too."""
    paths = [Path(uri.removeprefix("file://")) for uri in planned(metadata)]
    return [path for path in paths if path.stat().st_nlink == 2]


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


CHANGES = [
    ["delete", "--where", "id IN (1, 10)"],
    ["update", "--set", "site = 'w'", "--where", "id = 3"],
    ["delete", "--where", "id = 4"],
    ["alter", "rename-column", "level", "depth"],
    ["alter", "add-column", "note", "string"],
    ["alter", "partition-by", "day(ts)"],
    ["update", "--set", "note = 'seen'", "--where", "id > 7"],
    ["alter", "add-column", "tier", "int", "--default", "3"],
    ["alter", "widen-column", "depth", "long"],
    ["alter", "drop-column", "site"],
    ["compact"],
    ["restore", "--to", "2"],
    ["delete", "--all"],
]


@pytest.mark.parametrize("flags", [[], ["--copy"]])
def test_updates_follow_every_kind_of_change(readers, table, flags):
    table.append(readings(range(9)), "--partition-by", "site")
    table.append(readings(range(9, 15)), flush=False)
    old = table.export(*flags)
    for change in CHANGES:
        old_rows = sorted_rows(table.scan())
        table.run(*change)
        metadata = table.export("--update")
        agree(readers, table, metadata, [("id", "<", 5)])
        # Daft fails on a filter by a partition field that older files lack.
        agree(readers[:2], table, metadata, [("ts", ">", readings([7])["ts"][0])])
        assert sorted_rows(DuckDB().rows(str(table.folder / "out"))) == sorted_rows(table.scan()), change
        assert sorted_rows(PyIceberg().rows(old)) == old_rows, change
        export = StaticTable.from_metadata(metadata)
        for snapshot in export.snapshots()[:-1]:
            assert sorted_rows(export.scan(snapshot_id=snapshot.snapshot_id).to_arrow()) == old_rows, change
        assert {str(file) for file in table.folder.glob("out/metadata/v*.json")} == {old, metadata}
        old = metadata


def test_a_file_with_updated_rows_is_shared_too(readers, table):
    table.append(readings(range(6)))
    table.run("update", "--set", "level = 1", "--where", "id = 2")
    table.run("compact")
    table.run("alter", "add-column", "note", "long")
    agree(readers, table, table.export(), [*around("level", 1), ("note", "IS", None)])
    assert [file.stat().st_nlink for file in table.folder.glob("out/data/*")] == [2]


def test_an_update_keeps_full_manifests(readers, table):
    table.append(readings(range(210)), "--partition-by", "id")
    before = StaticTable.from_metadata(table.export("--update"))
    table.append(readings([210]), flush=False)
    table.run("delete", "--where", "id = 205")
    metadata = table.export("--update")
    old, new = [t.current_snapshot().manifests(t.io) for t in [before, StaticTable.from_metadata(metadata)]]
    assert new[0].manifest_path == old[0].manifest_path
    assert (new[1].added_files_count, new[1].existing_files_count) == (1, 9)
    agree(readers, table, metadata, [("id", ">", 198)])


def test_python_updates_an_export_and_makes_no_tag(tmp_path):
    with bergy.open(tmp_path / "store") as db:
        notes = db.create_table("notes", [{"id": 1}])
        first = notes.export_iceberg(tmp_path / "out", update=True)
        assert notes.export_iceberg(tmp_path / "out", update=True) == first
        notes.append([{"id": 2}])
        assert sorted_rows(PyIceberg().rows(notes.export_iceberg(tmp_path / "out", update=True))) == [
            {"id": 1},
            {"id": 2},
        ]
        assert not db.tags()


def test_follow_keeps_what_a_query_has_begun_on(table):
    table.append(readings(range(3)), flush=False)
    command = [BERGY, "export-iceberg", "store", "t", "out", "--follow"]
    with subprocess.Popen(command, cwd=table.folder, stdout=subprocess.PIPE, text=True) as follower:
        try:
            first = follower.stdout.readline().strip()
            for n in range(3):
                table.run("update", "--set", f"level = {n}", "--all")
                follower.stdout.readline()
                assert DuckDB().rows(str(table.folder / "out"))["level"].to_pylist() == [n] * 3
            assert PyIceberg().rows(first)["level"].to_pylist() == [0, 10, 20]
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == 130


@pytest.mark.skipif(not shutil.which("strace"), reason="strace delivers the kills")
@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("call", ["fsync", "/^unlink", "/^rename", "/^link"])
def test_an_update_can_be_killed_at_any_step(table, earlier, call):
    out, saved = table.folder / "out", table.folder / "saved"
    out.mkdir()
    table.append(readings(range(6)))
    for n in range(earlier):
        table.run("update", "--set", "level = 1", "--where", f"id <= {n}")
        table.export("--update")
    old = sorted_rows(table.scan())
    table.append(readings(range(6, 9)))
    table.run("delete", "--where", "id = 7")
    new = sorted_rows(table.scan())
    shutil.copytree(out, saved)
    duck = DuckDB()
    for step in range(1, 100):
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        kill = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={step}"]
        update = [BERGY, "--read-only", "export-iceberg", "store", "t", "out", "--update"]
        ran = subprocess.run([*kill, *update], cwd=table.folder, capture_output=True, check=False)
        if ran.returncode == 0:
            break
        assert ran.returncode == -signal.SIGKILL, ran.stderr
        if earlier:
            assert sorted_rows(duck.rows(str(out))) in [old, new], step
        assert table.export("--update").endswith(f"v{earlier + 1}.metadata.json")
        assert sorted_rows(duck.rows(str(out))) == new, step
        # Only the files of the two newest snapshots are left.
        inventories = "".join(file.read_text() for file in out.glob("metadata/*-inventory.json"))
        assert all(file.name in inventories for file in out.glob("data/*")), step
        assert not list(out.glob("metadata/*.tmp")), step
    assert step > 1 or (call, earlier) == ("/^unlink", 0)


@pytest.mark.skipif(not shutil.which("strace"), reason="strace shows the order")
def test_an_update_syncs_each_step_before_the_next_so_that_a_power_cut_is_only_a_kill(table):
    table.append(readings(range(6)), flush=False)
    for n in range(3):
        table.run("delete", "--where", f"id = {n}")
        trace = ["strace", "-y", "-o", "trace", "-e", "trace=openat,fsync,/^rename,/^unlink"]
        update = [BERGY, "--read-only", "export-iceberg", "store", "t", "out", "--update"]
        subprocess.run([*trace, *update], cwd=table.folder, capture_output=True, check=True)
    unsynced, steps = set(), []
    for line in (table.folder / "trace").read_text().splitlines():
        paths = [Path(path) for path in re.findall(r'["<](/[^">]*/out/[^">]*)[">]', line)]
        if not paths or paths[0].name == "bergy.lock" or "= -1" in line:
            continue
        if "O_CREAT" in line:
            unsynced |= {paths[0], paths[0].parent}
        elif line.startswith("fsync"):
            unsynced.discard(paths[0])
        elif line.startswith(("rename", "unlink")):
            assert not unsynced, line
            steps.append(paths[-1].name)
            unsynced |= {paths[-1].parent} if line.startswith("rename") else set()
    assert steps[:3] == ["v3.metadata.json", "version-hint.text", "v1.metadata.json"]
