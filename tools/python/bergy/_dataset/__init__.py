"""A table as a pyarrow dataset, which hands columns and filters down to the engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from .expression import Node, conjuncts, parse
from .reader import Reader
from .scanner import Columns, Scanner

Filter: TypeAlias = pc.Expression | None


class Dataset(ds.UnionDataset):  # type: ignore[misc]
    """The rows of one table, from `Table.to_pyarrow_dataset`.

    pyarrow's C++ code cannot call these methods. It sees the base class, which holds an unreadable
    file: so it raises an error, where with no base it would crash and with an empty one find no rows.
    """

    def __init__(self, reader: Reader, conditions: Sequence[Node] = ()) -> None:
        ipc = ds.IpcFileFormat()
        unreadable = ds.FileSystemDataset([ipc.make_fragment(pa.py_buffer(b""))], reader.schema, ipc)
        super().__init__(reader.schema, [unreadable])
        self._reader = reader
        self._conditions = list(conditions)

    def filter(self, expression: pc.Expression) -> Dataset:
        return Dataset(self._reader, self._with(expression))

    def scanner(
        self, columns: Columns = None, filter: Filter = None, batch_size: int | None = None, **_tuning: Any
    ) -> Scanner:
        """The store's own options set the threads and the memory, so pyarrow's are passed over."""
        return Scanner(self._reader, columns, self._with(filter), batch_size)

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        return self.scanner(columns, filter, **options).to_batches()

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).to_table()

    def head(self, num_rows: int, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).head(num_rows)

    def take(self, indices: Any, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).take(indices)

    def count_rows(self, filter: Filter = None, **options: Any) -> int:
        return self.scanner([], filter, **options).count_rows()

    def get_fragments(self, filter: Filter = None) -> Iterator[ds.Fragment]:
        """A fragment in memory for each batch."""
        return (part for batch in self.to_batches(None, filter) for part in ds.dataset(batch).get_fragments())

    def sort_by(self, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).sort_by(*arguments, **options)

    def join(self, right_dataset: ds.Dataset, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).join(_in_memory(right_dataset), *arguments, **options)

    def join_asof(self, right_dataset: ds.Dataset, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).join_asof(_in_memory(right_dataset), *arguments, **options)

    def replace_schema(self, schema: pa.Schema) -> ds.Dataset:
        return _in_memory(self).replace_schema(schema)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Bergy dataset cannot be pickled. Open the store in the other process")

    def __repr__(self) -> str:
        return f"<bergy dataset of table {self._reader.table.name!r}>"

    def _with(self, filter: Filter) -> list[Node]:
        return self._conditions + ([] if filter is None else conjuncts(parse(filter)))


def _in_memory(dataset: ds.Dataset) -> ds.Dataset:
    return ds.dataset(dataset.to_table()) if isinstance(dataset, Dataset) else dataset
