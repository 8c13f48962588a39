"""One filtered read of a table: the engine applies what it can, and pyarrow the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import pyarrow as pa

from .. import _native
from .._arguments import Sql
from .._errors import InvalidInputError
from .expression import AND, Call, Node, build, columns_of
from .pushdown import joined, to_sql


class Reader:
    """With `compact`, text comes as a dictionary and short decimals in 64 bits, which suits DuckDB."""

    def __init__(self, table: _native.Table, compact: bool = False) -> None:
        stored = table.schema()
        self.table = table
        self.stored: pa.Schema = pa.schema(stored)
        self.schema: pa.Schema = pa.schema(stored.compact_schema()) if compact else self.stored
        self._is_compact = compact

    def read(self, columns: list[str], conditions: list[Node]) -> pa.RecordBatchReader:
        """The rows that meet every condition. Callers do not check them again."""
        self._check([*columns, *columns_of(Call(AND, conditions))])
        translated = [(condition, to_sql(condition, self.stored)) for condition in conditions]
        pushed = [sql for _, sql in translated if sql]
        kept = [condition for condition, sql in translated if not sql]
        scan = self._scan(_with_inputs(columns, kept), joined(AND, pushed) if pushed else None)
        try:
            scan.schema()
        except InvalidInputError:
            # The filter is beyond the engine's limits on size or depth.
            kept = conditions
            scan = self._scan(_with_inputs(columns, kept), None)
        is_compact = self._is_compact and not kept
        rows = pa.RecordBatchReader.from_stream(_Stream(scan.compact_stream if is_compact else scan.stream))
        # Callers read the buffers by the types that they were promised.
        if rows.schema.types != _fields(self.schema if is_compact else self.stored, rows.schema.names).types:
            raise InvalidInputError(
                f"a column of table {self.table.name!r} has changed its type. "
                "Make a new connection or dataset"
            )
        if not kept:
            return rows  # No Python code runs for its batches, so it needs no GIL.
        condition = build(Call(AND, kept), self.stored)
        schema = _fields(self.schema, columns)
        tables = (pa.Table.from_batches([batch]).filter(condition).select(columns) for batch in rows)
        batches = (batch for table in tables for batch in table.to_batches())
        if self._is_compact and columns:
            batches = (batch.cast(schema) for batch in batches)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _scan(self, columns: list[str], where: Sql | None) -> _native.Scan:
        return self.table.scan(columns, where, at=None, limit=None, order_by=[], offset=0)

    def _check(self, names: Iterable[str]) -> None:
        for name in names:
            if self.schema.get_field_index(name) < 0:
                raise InvalidInputError(f"there is no column {name!r}. Use one of: {self.schema.names}")


class _Stream:
    def __init__(self, export: Callable[[], object]) -> None:
        self._export = export

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._export()


def _fields(schema: pa.Schema, names: list[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in names])


def _with_inputs(columns: list[str], conditions: list[Node]) -> list[str]:
    return list(dict.fromkeys([*columns, *columns_of(Call(AND, conditions))]))
