"""A read, and the forms that it can be taken in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _native
from ._data import library
from ._display import html_table

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_PREVIEW_ROWS = 10


class Scan:
    """Rows that can be read any number of times, from `Table.scan`, `Table.changes` or `Table.diff`.

    Each read sees one version: the newest at that moment, unless the scan has `at` or is of a
    snapshot. It is an Arrow stream, so DuckDB can query it by the name of its variable.
    """

    def __init__(self, native: _native.Scan, limited: bool) -> None:
        self._native = native
        self._limited = limited
        native.schema()  # A wrong column or filter raises here, not inside the library that reads the scan.

    @property
    def schema(self) -> pa.Schema:
        """The columns that a read gives, as a pyarrow schema."""
        return library("pyarrow").schema(self._native.schema())

    def to_arrow(self) -> pa.Table:
        """All the rows as a pyarrow Table."""
        return library("pyarrow").RecordBatchReader.from_stream(self._native.collect()).read_all()

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as pyarrow batches, read as they are asked for, in bounded memory."""
        reader = library("pyarrow").RecordBatchReader
        cursor = self._native.cursor()
        return (batch for data in iter(cursor.next, None) for batch in reader.from_stream(data))

    def to_pandas(self, **options: Any) -> pd.DataFrame:
        """All the rows as a pandas DataFrame. The options go to pyarrow's `Table.to_pandas`.

        No value changes. If a long column has a null, long columns are pandas' nullable `Int64`. A
        column that NumPy's types would change, such as floats with a NaN, has an `ArrowDtype`.
        """
        library("pandas")
        rows = self.to_arrow()
        from . import _pandas

        return _pandas.frame(rows, options)

    @overload
    def to_polars(self, lazy: Literal[False] = False) -> pl.DataFrame: ...
    @overload
    def to_polars(self, lazy: Literal[True]) -> pl.LazyFrame: ...
    def to_polars(self, lazy: bool = False) -> pl.DataFrame | pl.LazyFrame:
        """The rows as a Polars DataFrame, or as a LazyFrame that reads only what its query needs."""
        library("polars")
        from . import _polars

        return (
            _polars.lazy_frame(self._native, self._limited) if lazy else _polars.frame(self._native.collect())
        )

    def to_pylist(self) -> list[dict[str, Any]]:
        """All the rows as dicts. This needs no other library."""
        return self._native.collect().to_pylist()

    def __arrow_c_schema__(self) -> object:
        return self._native.schema().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __repr__(self) -> str:
        return f"<bergy.Scan of {self._native.schema().names}>"

    def _repr_html_(self) -> str:
        return self._html(f"the first {_PREVIEW_ROWS} rows at most")

    def _html(self, caption: str) -> str:
        first = None if self._limited else self._native.narrow(None, None, _PREVIEW_ROWS)
        cursor = (first or self._native).cursor()
        rows: list[list[Any]] = []
        while len(rows) < _PREVIEW_ROWS and (data := cursor.next()):
            rows += data.first_cells(_PREVIEW_ROWS - len(rows))
        return html_table(caption, self._native.schema().names, rows)
