"""A table as a pyarrow dataset, which hands columns and filters down to the engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from .expression import Call, Node, columns_of, conjuncts, parse
from .reader import Reader

Columns: TypeAlias = Sequence[str] | Mapping[str, pc.Expression] | None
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

    def scanner(self, columns: Columns = None, filter: Filter = None, **options: Any) -> ds.Scanner:
        """A scanner that can be read once."""
        return ds.Scanner.from_batches(self._read(columns, filter), columns=columns, **options)

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        # One batch at a time, since a scanner reads ahead of a slow consumer.
        rows = self._read(columns, filter)
        return (part for batch in rows for part in ds.dataset(batch).to_batches(columns=columns, **options))

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).to_table()

    def head(self, num_rows: int, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).head(num_rows)

    def take(self, indices: Any, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        return self.scanner(columns, filter, **options).take(indices)

    def count_rows(self, filter: Filter = None, **_options: Any) -> int:
        return sum(batch.num_rows for batch in self._read([], filter))

    def get_fragments(self, filter: Filter = None) -> Iterator[ds.Fragment]:
        """A fragment in memory for each batch."""
        return (part for batch in self._read(None, filter) for part in ds.dataset(batch).get_fragments())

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

    def _read(self, columns: Columns, filter: Filter) -> pa.RecordBatchReader:
        """The matching rows, with the stored columns that `columns` is made from."""
        if isinstance(columns, Mapping):
            columns = list(columns_of(Call("make_struct", [parse(value) for value in columns.values()])))
        names = self.schema.names if columns is None else list(dict.fromkeys(columns))
        return self._reader.read(names, self._with(filter))


def _in_memory(dataset: ds.Dataset) -> ds.Dataset:
    return ds.dataset(dataset.to_table()) if isinstance(dataset, Dataset) else dataset
