"""Handing a table to other engines and libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _arguments as args
from .._arguments import At, StrPath
from .._data import library
from .._errors import InvalidInputError
from .handle import TableHandle

if TYPE_CHECKING:
    import pyarrow.dataset as ds


class Exports(TableHandle):
    def to_pyarrow_dataset(self) -> ds.Dataset:
        """A pyarrow dataset that reads only the columns and rows that a query asks for.

        It stays at the version that the table has now; a transaction's sees its later writes. In its
        filters NaN equals itself and is above every number, as in Bergy's and DuckDB's.
        """
        library("pyarrow")
        from .._dataset import Dataset
        from .._dataset.reader import Reader

        table = self._native
        if self._store is not None and self._pinned is None:
            about = self.describe()
            table = self._store.snapshot(about.version).table(about.name)
        return Dataset(Reader(table))

    def export_iceberg(
        self,
        dir: StrPath,
        at: At | None = None,
        copy: bool = False,
        location: str | None = None,
        *,
        update: bool = False,
    ) -> str:
        """Write an Iceberg v2 table in `dir`, and return the path of its metadata file.

        It has hard links to the store's data files, and tags its version. With `copy` it stands
        alone. With `location` it also names its files by that URI, where `dir` will be uploaded.
        With `update` it begins an export or adds a snapshot to one, and makes no tag.
        """
        if self._store is None:
            raise InvalidInputError(
                "a transaction's table cannot be exported. Commit, and export the store's"
            )
        moment = self._pinned if at is None else args.moment(at)
        name = self.describe().name
        return str(self._store.export_iceberg(name, args.path(dir), moment, (copy, location, update)))
