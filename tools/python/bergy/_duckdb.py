"""A DuckDB connection with a view for each table. No name is ever part of SQL text."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator

import duckdb
import pyarrow as pa

from . import _native
from ._dataset.duckdb_scan import DuckDBDataset
from ._dataset.reader import Reader


def connect(tables: list[_native.Table], rows: Callable[[_native.Table], int]) -> duckdb.DuckDBPyConnection:
    """`rows` says about how many rows a table has."""
    if not hasattr(pa, "decimal64"):
        raise ImportError("DuckDB on a store needs pyarrow 19 or later. Upgrade it: pip install -U pyarrow")
    connection = duckdb.connect(":memory:")
    # DuckDB fails a query when it cannot hand a join's keys to pyarrow, as with a Bloom filter or a UUID.
    connection.execute("SET disabled_optimizers = 'join_filter_pushdown'")
    for table in tables:
        reader = Reader(table, compact=True)
        if _has_names_alike(pa.struct(reader.schema)):
            warnings.warn(
                f"table {table.name!r} is left out, since it has columns or fields whose names differ only "
                "in case, and DuckDB cannot tell them apart. Rename one",
                stacklevel=4,
            )
            continue
        scan = connection.from_arrow(DuckDBDataset(reader)).select(*_columns(reader.schema))
        scan.union(_estimate(connection, reader.stored, rows(table))).create_view(table.name)
    return connection


def _columns(schema: pa.Schema) -> Iterator[duckdb.Expression]:
    """Every column as it is. A struct is behind a function, through which DuckDB hands no filter down.

    The engine has no filters on structs, and DuckDB fails to translate some.
    """
    for position, field in enumerate(schema, 1):
        column = duckdb.SQLExpression(f"#{position}")
        yield (duckdb.CoalesceOperator(column, column) if pa.types.is_struct(field.type) else column).alias(
            field.name
        )


def _estimate(connection: duckdb.DuckDBPyConnection, schema: pa.Schema, rows: int) -> duckdb.DuckDBPyRelation:
    """No rows, which the planner takes for `rows` of them.

    DuckDB assumes that an Arrow scan has one row, and would build its hash tables from the largest
    tables. A cross product with an empty side ends at once. The limit keeps filters above it, where
    they lower the estimate.
    """
    empty = connection.from_arrow(pa.Table.from_batches([], schema))
    product = connection.table_function("range", [rows]).cross(empty)
    columns = (duckdb.SQLExpression(f"#{position}") for position in range(2, len(schema) + 2))
    return product.select(*columns).limit(rows)


def _has_names_alike(kind: pa.DataType) -> bool:
    fields = [kind.field(index) for index in range(kind.num_fields)]
    # DuckDB ignores the case of ASCII letters only, as `bytes.lower` does.
    distinct = {field.name.encode().lower() for field in fields}
    return len(distinct) < len(fields) or any(_has_names_alike(field.type) for field in fields)
