"""Whatever holds rows or describes columns, as Arrow streams for the native module."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from importlib import import_module
from itertools import chain, groupby, islice
from typing import Any, TypeAlias

from . import _native
from ._errors import InvalidInputError

Source: TypeAlias = tuple[Any, Iterator[Any] | None]
"""An object with `__arrow_c_stream__`, and perhaps an iterator of more."""

_ROWS_PER_BATCH = 65_536
_READ_AHEAD = {"batch_readahead": 4, "fragment_readahead": 1}
_NOTHING: Any = object()
_PYTHON_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    bytes: "binary",
    date: "date",
    time: "time",
    datetime: "timestamp",
}


def library(name: str) -> Any:
    """Import an optional library, or say how to get it."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"this needs {name}. Install it: pip install {name}", name=name) from None


def source(data: Any, table: _native.Table | None = None) -> Source:
    """The rows of `data`. `table` is where they go, and tells what plain Python values mean."""
    if _is(data, "pyarrow", "Table"):
        return data, None  # The commonest, and the tests below would be a good part of a small commit.
    data = _opened(data)
    if _is(data, "pyarrow", "RecordBatchReader"):
        # Pulled from Python, so that an exception in its generator arrives as itself.
        return _native.Data.from_schema(data.schema), iter(data)
    if _is(data, "pandas", "DataFrame"):
        library("pyarrow")
        from . import _pandas

        return _pandas.exportable(data, table), None
    if _is(data, "polars", "LazyFrame"):
        return source(chain([data.clear().collect()], data.collect_batches()), table)
    if _is(data, "polars", "DataFrame"):
        from . import _polars

        return _polars.exportable(data, table), None
    if _is(data, "pyarrow", "ChunkedArray") or _is(data, "pandas", "Series") or _is(data, "polars", "Series"):
        raise TypeError(f"a {type(data).__name__} is one column. Give a table, or a dict of columns")
    if hasattr(data, "__arrow_c_stream__"):
        return data, None
    if isinstance(data, Mapping):
        return _from_columns(data, table), None
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError(
            f"a {type(data).__name__} is not rows. Give a pyarrow, Polars, pandas or DuckDB table, "
            "or a list of dicts. For a file, use import_file"
        )
    streams = _from_items(data, table)
    return next(streams, _native.Data.from_types([])), streams


def partial_source(data: Any, table: _native.Table) -> Source:
    """Like `source`, but a dict that omits a column is kept apart from one that has None there."""
    is_plain = isinstance(data, list | tuple | Iterator) and not _has_rows(data)
    if not is_plain:
        return source(data, table)
    rest = iter(data)
    first = next(rest, _NOTHING)
    if not isinstance(first, Mapping):
        return source([] if first is _NOTHING else chain([first], rest), table)
    # The columns are those of all the rows, where they are all at hand.
    head = [first, *islice(rest, None if isinstance(data, list | tuple) else _ROWS_PER_BATCH)]
    schema = table.schema()
    whole = _batch_of_rows(_checked_rows(head, 0), 0, schema)
    if all(row.keys() == first.keys() for row in head):
        return whole, _alike_rows(rest, schema, len(head))
    return _native.Data.from_schema(whole), _alike_rows(chain(head, rest), schema)


def _alike_rows(rows: Iterator[Any], schema: _native.Data, done: int = 0) -> Iterator[_native.Data]:
    while batch := _checked_rows(list(islice(rows, _ROWS_PER_BATCH)), done):
        for run in (list(run) for _, run in groupby(batch, lambda row: row.keys())):
            yield _batch_of_rows(run, done, schema)
            done += len(run)


def schema_or_source(given: Any) -> Source:
    """A schema, as a source with no rows, or else the rows themselves."""
    if isinstance(given, Mapping) and "polars" in sys.modules:
        from ._polars import check_types

        check_types(given)
    if hasattr(given, "__arrow_c_schema__") and not _has_rows(given):
        return _native.Data.from_schema(given), None
    if isinstance(given, Mapping) and not any(map(is_column, given.values())):
        return _native.Data.from_types([_column(name, kind) for name, kind in given.items()]), None
    return source(given)


def is_in_memory(data: Any) -> bool:
    """Whether these are rows that `source` gives as one stream, and can give again."""
    if isinstance(data, Mapping):
        return any(map(is_column, data.values()))
    if isinstance(data, list | tuple):
        return all(isinstance(row, Mapping) for row in data)
    frames = (
        ("pandas", "DataFrame"),
        ("polars", "DataFrame"),
        ("pyarrow", "Table"),
        ("pyarrow", "RecordBatch"),
    )
    return any(_is(data, module, name) for module, name in frames)


def column_type(kind: Any) -> Any:
    """A type's name, or an Arrow type."""
    if isinstance(kind, str) or hasattr(kind, "__arrow_c_schema__"):
        return kind
    if isinstance(kind, type) and kind in _PYTHON_TYPES:
        return _PYTHON_TYPES[kind]
    if kind is getattr(sys.modules.get("uuid"), "UUID", _NOTHING):
        return "uuid"
    if _is(kind, "polars", "DataType") or _is(kind, "polars.datatypes", "DataTypeClass"):
        return schema_or_source(library("polars").Schema({"column": kind}))[0]
    raise InvalidInputError(
        f'{kind!r} is not a column type. Give a name such as "long" or "decimal(12, 2)", or a pyarrow type'
    )


def _is(value: Any, module: str, name: str) -> bool:
    """`isinstance` with no import: if the library is not loaded, this is not one of its objects."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _opened(data: Any) -> Any:
    """A table of another format as a stream of its live rows. Anything else is returned as it is."""
    if _is(data, "deltalake", "DeltaTable"):
        # Only `scan` applies deletion vectors. Releases without it refuse such tables.
        data = data.scan() if hasattr(data, "scan") else data.to_pyarrow_dataset()
    if _is(data, "pyiceberg.table", "Table") or _is(data, "bergy", "Table"):
        data = data.scan()
    if _is(data, "pyiceberg.table", "DataScan"):
        return _iceberg_rows(data)
    # Lance's datasets and scanners derive from pyarrow's.
    if _is(data, "lance", "LanceDataset"):
        data = data.scanner(**_READ_AHEAD)
    elif _is(data, "pyarrow._dataset", "Dataset"):
        # With threads, pyarrow reads ahead of a slower writer without a bound.
        data = data.scanner(use_threads=False, **_READ_AHEAD)
    is_scanner = _is(data, "pyarrow._dataset", "Scanner") or _is(data, "bergy._dataset.scanner", "Scanner")
    return data.to_reader() if is_scanner else data


def _iceberg_rows(scan: Any) -> Any:
    """One file at a time, since PyIceberg's own stream starts to read them all into memory."""
    if scan.limit is not None:
        return scan.to_arrow_batch_reader()
    projection = scan.projection()
    reader = library("pyiceberg.io.pyarrow").ArrowScan(
        scan.table_metadata, scan.io, projection, scan.row_filter, scan.case_sensitive
    )
    batches = (batch for file in scan.plan_files() for batch in reader.to_record_batches([file]))
    return library("pyarrow").RecordBatchReader.from_batches(projection.as_arrow(), batches)


def _has_rows(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def is_column(value: Any) -> bool:
    is_type = isinstance(value, type) or _is(value, "pyarrow", "DataType") or _is(value, "polars", "DataType")
    return isinstance(value, Iterable) and not is_type and not isinstance(value, str | bytes | Mapping)


def _column(name: str, kind: Any) -> tuple[str, Any, bool]:
    suffix = " not null"
    if isinstance(kind, str) and kind.lower().endswith(suffix):
        return name, kind[: -len(suffix)], True
    return name, column_type(kind), False


def _from_columns(columns: Mapping[str, Any], table: _native.Table | None) -> _native.Data:
    if not all(map(is_column, columns.values())):
        raise InvalidInputError("a dict must hold a list for each column. For one row, give [row]")
    lists = [(name, list(values)) for name, values in columns.items()]
    rows = len(lists[0][1]) if lists else 0
    for name, values in lists:
        if len(values) != rows:
            raise InvalidInputError(
                f"column {name!r} has {len(values)} values, but {lists[0][0]!r} has {rows}"
            )
    return _native.Data.from_columns(lists, rows, 0, table and table.schema())


def _from_items(data: Iterable[Any], table: _native.Table | None) -> Iterator[Any]:
    """Streams from an iterable of dicts, or of anything that `source` takes."""
    rest = iter(data)
    first = next(rest, _NOTHING)
    if first is _NOTHING:
        return
    items = chain([first], rest)
    if isinstance(first, Mapping):
        # A new table takes its types from all the rows, where they are all at hand.
        whole = table is None and isinstance(data, list | tuple)
        yield from _from_rows(items, None if whole else _ROWS_PER_BATCH, table)
        return
    for item in map(_opened, items):
        if not (_has_rows(item) or _is(item, "polars", "LazyFrame")):
            raise TypeError(f"expected dicts or tables, but one item is a {type(item).__name__}")
        stream, more = source(item, table)
        yield stream
        yield from more or ()


def _from_rows(rows: Iterator[Any], size: int | None, table: _native.Table | None) -> Iterator[_native.Data]:
    schema = table and table.schema()
    done = 0
    while batch := list(islice(rows, size)):
        for run in _runs(_checked_rows(batch, done), table):
            yield _batch_of_rows(run, done, schema)
            done += len(run)


def _checked_rows(rows: list[Any], done: int) -> list[Any]:
    """`done` rows came before these."""
    for number, row in enumerate(rows, done + 1):
        if not isinstance(row, dict | Mapping):
            raise InvalidInputError(f"row {number} is a {type(row).__name__}, not a dict")
    return rows


def _batch_of_rows(rows: list[Any], done: int, schema: _native.Data | None) -> _native.Data:
    keys = dict.fromkeys(chain.from_iterable(rows))
    for key in keys:
        if not isinstance(key, str):
            raise InvalidInputError(f"a column's name must be text, not {key!r}")
    columns = [(key, [row.get(key) for row in rows]) for key in keys]
    return _native.Data.from_columns(columns, len(rows), done, schema)


def _runs(rows: list[Any], table: _native.Table | None) -> Iterable[list[Any]]:
    """Split rows so that one which omits a column gets its default, even if its neighbour has a value."""
    keys = rows[0].keys()
    if table is None or all(row.keys() == keys for row in rows):
        return [rows]
    defaulted = table.columns_with_defaults()
    return (list(run) for _, run in groupby(rows, lambda row: [name in row for name in defaulted]))
