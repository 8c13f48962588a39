"""A read of a dataset, with the methods of pyarrow's `Scanner`.

pyarrow's own reads ahead without a bound, on threads that crash Python if it exits meanwhile.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from .expression import Node, columns_of, parse
from .reader import Reader

Columns: TypeAlias = Sequence[str] | Mapping[str, pc.Expression] | None


class Scanner:
    def __init__(
        self, reader: Reader, columns: Columns, conditions: list[Node], batch_size: int | None = None
    ) -> None:
        self._reader = reader
        self._conditions = conditions
        self._columns = reader.schema.names if columns is None else columns
        self._options = {} if batch_size is None else {"batch_size": batch_size}

    @property
    def dataset_schema(self) -> pa.Schema:
        return self._reader.schema

    @property
    def projected_schema(self) -> pa.Schema:
        return ds.dataset([], schema=self.dataset_schema).scanner(columns=self._columns).projected_schema

    def to_reader(self) -> pa.RecordBatchReader:
        stored = list(self._columns)
        if isinstance(self._columns, Mapping):
            stored = [name for value in self._columns.values() for name in columns_of(parse(value))]
        rows = self._reader.read(list(dict.fromkeys(stored)), self._conditions)
        if rows.schema.names == self._columns and not self._options:
            return rows
        tables = (ds.dataset(batch).to_table(columns=self._columns, **self._options) for batch in rows)
        batches = (batch for table in tables for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(self.projected_schema, batches)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        return (batch for batch in self.to_reader())

    def to_table(self) -> pa.Table:
        return self.to_reader().read_all()

    def head(self, num_rows: int) -> pa.Table:
        rows = self.to_reader()
        batches = []
        while num_rows > 0 and (batch := next(rows, None)) is not None:
            batches.append(batch.slice(0, num_rows))
            num_rows -= batch.num_rows
        return pa.Table.from_batches(batches, rows.schema)

    def take(self, indices: Any) -> pa.Table:
        return self.to_table().take(indices)

    def count_rows(self) -> int:
        return sum(batch.num_rows for batch in self._reader.read([], self._conditions))
