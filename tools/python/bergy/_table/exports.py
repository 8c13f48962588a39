"""Handing a table to other engines and libraries."""

from __future__ import annotations

from .. import _arguments as args
from .._arguments import At, StrPath
from .._errors import InvalidInputError
from .handle import TableHandle


class Exports(TableHandle):
    def export_iceberg(
        self, dir: StrPath, at: At | None = None, copy: bool = False, location: str | None = None
    ) -> str:
        """Write an Iceberg v2 table in `dir`, and return the path of its metadata file.

        It shares the store's data files and tags its version to keep them. With `copy` it stands
        alone. With `location` it also names its files by that URI, where `dir` will be uploaded.
        """
        if self._store is None:
            raise InvalidInputError(
                "a transaction's table cannot be exported. Commit, and export the store's"
            )
        moment = self._pinned if at is None else args.moment(at)
        return str(self._store.export_iceberg(self.describe().name, args.path(dir), moment, copy, location))
