"""Reading a table's rows and its past."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

from .. import _arguments as args
from .._arguments import At, Names, Params
from .._results import History, history
from .._scan import Scan
from .handle import TableHandle

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


class Reads(TableHandle):
    def scan(
        self,
        columns: Names | None = None,
        where: str | None = None,
        at: At | None = None,
        limit: int | None = None,
        *,
        params: Params = None,
        order_by: Names | None = None,
        offset: int = 0,
    ) -> Scan:
        """Describe a read. No rows are read until the `Scan` is.

        `order_by` is such as `["ts DESC", "id"]`. Nulls come last, and ties are in the order written.
        """
        native = self._native.scan(
            None if columns is None else args.names(columns),
            args.optional_sql(where, params),
            args.optional_moment(at),
            args.optional_count("limit", limit),
            args.names(order_by),
            args.count("offset", offset),
        )
        return Scan(native, limited=limit is not None or offset > 0)

    def head(self, n: int = 5) -> pa.Table:
        """The first `n` rows, as a pyarrow Table."""
        return self.scan(limit=args.count("n", n)).to_arrow()

    def to_arrow(self) -> pa.Table:
        """All the rows, as `scan().to_arrow()` gives them."""
        return self.scan().to_arrow()

    def to_pandas(self, **options: Any) -> pd.DataFrame:
        """All the rows, as `scan().to_pandas()` gives them."""
        return self.scan().to_pandas(**options)

    @overload
    def to_polars(self, lazy: Literal[False] = False) -> pl.DataFrame: ...
    @overload
    def to_polars(self, lazy: Literal[True]) -> pl.LazyFrame: ...
    def to_polars(self, lazy: bool = False) -> pl.DataFrame | pl.LazyFrame:
        """All the rows, as `scan().to_polars()` gives them."""
        return self.scan().to_polars(lazy=True) if lazy else self.scan().to_polars()

    def get(self, *key: Any) -> dict[str, Any] | None:
        """The row with this primary key, or None. Give a value for each key column, or a tuple of them."""
        parts = key[0] if len(key) == 1 and isinstance(key[0], tuple | list) else key
        rows = self._native.get(list(parts)).to_pylist()
        return rows[0] if rows else None

    def count(self, where: str | None = None, at: At | None = None, *, params: Params = None) -> int:
        """The number of rows. With no filter this reads no data."""
        return self._native.count(args.optional_sql(where, params), args.optional_moment(at))

    def history(self, limit: int | None = None, *, maintenance: bool = False) -> History:
        """The retained versions that changed this table, newest first; with `maintenance`, those too."""
        return history(self._native.history(args.optional_count("limit", limit), maintenance))
