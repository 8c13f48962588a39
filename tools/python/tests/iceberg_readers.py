"""A table made by the command line, and the engines that read its exports.

The command is the binary that BERGY_BIN names, or the debug build.
"""

import datetime as dt
import operator
import os
import subprocess
import uuid
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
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


def readings(ids):
    return {
        "id": list(ids),
        "site": [["n", "s", None][n % 3] for n in ids],
        "ts": [TIMES[2] + dt.timedelta(hours=7 * n) for n in ids],
        "level": pa.array([n * 10 for n in ids], pa.int32()),
    }


READINGS_FILTERS = [*around("id", 4, 13), *around("site", "n"), *around("ts", readings([7])["ts"][0])]


def linked(metadata):
    """The data files that are the store's too."""
    paths = [Path(uri.removeprefix("file://")) for uri in planned(metadata)]
    return [path for path in paths if path.stat().st_nlink == 2]
